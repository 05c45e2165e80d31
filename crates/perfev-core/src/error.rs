use std::{fmt, io};

/// The step of opening an event that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpenStep {
    /// The `perf_event_open` call.
    Open,
    /// Mapping the ring or the control page.
    Map,
    /// Mapping the AUX area.
    MapAux,
}

/// Why an event did not open. Nothing is left open or mapped.
#[derive(Debug)]
pub struct OpenError {
    step: OpenStep,
    cause: io::Error,
    kernel_attr_size: Option<u32>,
}

impl OpenError {
    pub(crate) fn new(step: OpenStep, cause: io::Error) -> Self {
        Self {
            step,
            cause,
            kernel_attr_size: None,
        }
    }

    /// A refusal by this crate, which has no errno.
    pub(crate) fn invalid(step: OpenStep, why: &'static str) -> Self {
        Self::new(step, io::Error::new(io::ErrorKind::InvalidInput, why))
    }

    pub(crate) fn with_kernel_attr_size(self, kernel_attr_size: Option<u32>) -> Self {
        Self {
            kernel_attr_size,
            ..self
        }
    }

    /// The step that failed.
    #[must_use]
    pub fn step(&self) -> OpenStep {
        self.step
    }

    /// The errno, if the kernel refused.
    #[must_use]
    pub fn raw_os_error(&self) -> Option<i32> {
        self.cause.raw_os_error()
    }

    /// How many bytes of attr the kernel knows, if it refused because a later field was set.
    #[must_use]
    pub fn kernel_attr_size(&self) -> Option<u32> {
        self.kernel_attr_size
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = match self.step {
            OpenStep::Open => "open the event",
            OpenStep::Map => "map the event",
            OpenStep::MapAux => "map the AUX area",
        };
        write!(f, "cannot {step}: {}", self.cause)
    }
}

impl std::error::Error for OpenError {}

/// Keeps the errno, and drops the step.
impl From<OpenError> for io::Error {
    fn from(error: OpenError) -> Self {
        error.cause
    }
}

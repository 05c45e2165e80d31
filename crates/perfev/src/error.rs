use std::{fmt, io};

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) const FEWER_DESCRIPTORS: &str =
    "raise the limit with `ulimit -n`, or watch fewer events, threads or CPUs";

/// The class of an [`Error`]. Kinds are stable; the wording of messages is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request contradicts itself, or could only give a wrong number.
    InvalidInput,
    /// This machine has no hardware PMU, like most virtual machines.
    NoPmu,
    /// This machine cannot count the event.
    UnsupportedEvent,
    /// The kernel, the PMU or the operating system lacks an option or a feature.
    Unsupported,
    /// The paranoid level, a missing capability or a sandbox forbids it.
    PermissionDenied,
    /// The thread, process, cgroup, CPU or program does not exist, or no longer does.
    TargetNotFound,
    /// Descriptors, locked memory or breakpoints have run out.
    ResourceLimit,
    /// The group's members cannot all be counted or read at once.
    GroupTooLarge,
    /// Another event has the PMU to itself.
    Busy,
    /// A pinned event could not be put on the PMU.
    NotScheduled,
    /// The event was enabled but never on the PMU, so there is no count.
    NeverRan,
    /// The event was on the PMU for part of the time, so there is only an estimate.
    TimeShared,
    /// A record, or a file in sysfs or procfs, does not decode.
    Malformed,
    /// Anything else. Do not match on it: such errors may get kinds of their own.
    Other,
}

/// What went wrong, with which event and target, and how to fix it.
///
/// It converts to [`io::Error`] with its whole message. An `io::Error` cannot hold an errno as
/// well, so downcast to get that:
///
/// ```
/// use perfev::{Builder, Error, ErrorKind, Target, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let nobody = Target::thread(1 << 30);
/// let error = Builder::new(Software::PAGE_FAULTS).target(nobody).build().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::TargetNotFound);
///
/// let error = std::io::Error::from(error);
/// assert_eq!(error.downcast::<Error>().unwrap().raw_os_error(), Some(libc::ESRCH));
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

// Deriving this would add a fifth to the time of a clean build.
impl std::error::Error for Error {}

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    event: Option<String>,
    target: Option<String>,
    cause: String,
    hint: Option<String>,
    errno: Option<i32>,
}

impl Error {
    /// An error for crates that add event sources or wrap this one.
    #[cold]
    #[must_use]
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details {
            kind,
            event: None,
            target: None,
            cause,
            hint: None,
            errno: None,
        }))
    }

    /// Adds the way to fix it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds the name of the event.
    #[must_use]
    pub fn with_event(mut self, event: impl Into<String>) -> Self {
        self.0.event = Some(event.into());
        self
    }

    /// Adds the errno that [`raw_os_error`](Self::raw_os_error) gives.
    #[must_use]
    pub fn with_raw_os_error(self, errno: i32) -> Self {
        self.with_errno(Some(errno))
    }

    pub(crate) fn with_target(mut self, target: impl fmt::Display) -> Self {
        self.0.target = Some(target.to_string());
        self
    }

    pub(crate) fn with_errno(mut self, errno: Option<i32>) -> Self {
        self.0.errno = errno;
        self
    }

    #[cold]
    pub(crate) fn invalid(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, cause).with_hint(hint)
    }

    /// A failed call that needs no more explanation than "cannot `action`".
    #[cold]
    pub(crate) fn io(action: impl fmt::Display, error: &io::Error) -> Self {
        let errno = error.raw_os_error();
        let kind = match error.kind() {
            _ if matches!(errno, Some(libc::EMFILE | libc::ENFILE)) => ErrorKind::ResourceLimit,
            io::ErrorKind::OutOfMemory => ErrorKind::ResourceLimit,
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            io::ErrorKind::InvalidInput => ErrorKind::InvalidInput,
            io::ErrorKind::Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        let text = error.to_string();
        let reason = text.split(" (os error").next().unwrap_or_default();
        let error = Self::new(kind, format!("cannot {action}: {reason}")).with_errno(errno);
        match errno {
            Some(libc::EMFILE) => error.with_hint(FEWER_DESCRIPTORS),
            _ => error,
        }
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// The class of the error.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The errno, if the kernel refused.
    #[must_use]
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.errno
    }

    /// The name of the event, if the error concerns one.
    #[must_use]
    pub fn event(&self) -> Option<&str> {
        self.0.event.as_deref()
    }

    /// The [target](crate::Target) in words, if the error concerns one.
    #[must_use]
    pub fn target(&self) -> Option<&str> {
        self.0.target.as_deref()
    }

    /// What went wrong, without the event, the target and the hint.
    #[must_use]
    pub fn reason(&self) -> &str {
        &self.0.cause
    }

    /// The way to fix it, if there is one.
    #[must_use]
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.event(), self.target()) {
            (Some(event), Some(target)) => write!(f, "{event} on {target}: ")?,
            (Some(subject), None) | (None, Some(subject)) => write!(f, "{subject}: ")?,
            (None, None) => {}
        }
        f.write_str(self.reason())?;
        if let Some(errno) = self.raw_os_error() {
            write!(f, " (os error {errno})")?;
        }
        self.hint()
            .iter()
            .try_for_each(|hint| write!(f, "; {hint}"))
    }
}

/// Shows the whole message, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::GroupTooLarge => io::ErrorKind::InvalidInput,
            ErrorKind::NoPmu | ErrorKind::UnsupportedEvent | ErrorKind::Unsupported => {
                io::ErrorKind::Unsupported
            }
            ErrorKind::PermissionDenied => io::ErrorKind::PermissionDenied,
            ErrorKind::TargetNotFound => io::ErrorKind::NotFound,
            ErrorKind::Busy | ErrorKind::NotScheduled => io::ErrorKind::ResourceBusy,
            ErrorKind::Malformed => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<perfev_record::ParseError> for Error {
    #[cold]
    fn from(error: perfev_record::ParseError) -> Self {
        let kind = match error.kind() {
            perfev_record::ParseErrorKind::Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::Malformed,
        };
        Self::new(kind, error.to_string())
    }
}

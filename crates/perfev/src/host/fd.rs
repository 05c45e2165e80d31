//! Opening one event, and the descriptor that comes of it.

use std::fs::File;
use std::sync::Arc;
use std::{fmt, io};

use perfev_core::{Attr, Descriptor, OpenError, OpenStep, Reach};

use super::Host;

/// What one descriptor watches. Without a thread, that is everything or a cgroup on its CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scope<'a> {
    pub(crate) thread: Option<u32>,
    pub(crate) cpu: Option<u32>,
    pub(crate) cgroup: Option<&'a File>,
}

impl Scope<'_> {
    pub(crate) const fn this_thread() -> Self {
        Self::thread(0)
    }

    pub(crate) const fn thread(tid: u32) -> Self {
        Self {
            thread: Some(tid),
            cpu: None,
            cgroup: None,
        }
    }

    pub(crate) const fn cpu(cpu: Option<u32>) -> Self {
        Self {
            thread: None,
            cpu,
            cgroup: None,
        }
    }
}

impl<'a> From<Scope<'a>> for perfev_core::Scope<'a> {
    #[inline]
    fn from(scope: Scope<'a>) -> Self {
        match (scope.thread, scope.cpu, scope.cgroup) {
            (Some(tid), Some(cpu), _) => Self::thread(tid).on_cpu(cpu),
            (Some(tid), None, _) => Self::thread(tid),
            (None, Some(cpu), Some(cgroup)) => Self::cgroup(cgroup, cpu),
            (None, Some(cpu), None) => Self::cpu(cpu),
            (None, None, _) => unreachable!("a plan for CPUs gives every lane a CPU"),
        }
    }
}

/// Why one event did not open.
#[derive(Debug)]
pub(crate) struct Refusal {
    step: OpenStep,
    cause: io::Error,
}

impl Refusal {
    pub(crate) fn step(&self) -> OpenStep {
        self.step
    }

    pub(crate) fn raw_os_error(&self) -> Option<i32> {
        self.cause.raw_os_error()
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        let step = OpenStep::Open;
        Self { step, cause }
    }
}

impl From<OpenError> for Refusal {
    fn from(error: OpenError) -> Self {
        let step = error.step();
        let cause = match error.raw_os_error() {
            Some(_) => error.into(),
            None => io::Error::other(error),
        };
        Self { step, cause }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

/// An open event. A simulated one holds no [`Descriptor`], so it cannot reach a real call.
#[derive(Clone, Debug)]
pub(crate) enum Fd {
    Real(Arc<Descriptor>),
    /// A group's first event, behind a leader that its driver demands.
    Led(Arc<super::led::Led>),
    /// A later member that is that leader, and so cannot stop by itself.
    Moved(Arc<Self>),
    #[cfg(any(test, feature = "mock"))]
    Simulated(Arc<super::described::Simulated>),
}

impl Host {
    #[inline]
    pub(crate) fn open(
        &self,
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Fd>,
    ) -> Result<Fd, Refusal> {
        #[cfg(any(test, feature = "mock"))]
        if let Some(machine) = &self.described {
            return Ok(machine.open(attr, scope, leader)?);
        }
        self.open_in_core(leader, |leader| {
            Descriptor::open(attr, scope.into(), leader)
        })
        .map(|descriptor| Fd::Real(Arc::new(descriptor)))
    }

    /// For what core opens and maps in one step, which only the real machine can do.
    #[inline]
    pub(crate) fn open_in_core<T>(
        &self,
        leader: Option<&Fd>,
        open: impl FnOnce(Option<&Descriptor>) -> Result<T, OpenError>,
    ) -> Result<T, Refusal> {
        if !self.is_real() {
            return Err(only_counts().into());
        }
        let leader = leader.map(Fd::real).transpose()?;
        Ok(open(leader.map(|leader| &**leader))?)
    }
}

fn only_counts() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "a mock machine only counts")
}

#[cold]
fn leads() -> io::Error {
    let cause = "its driver has it lead, so it stops only with its group";
    io::Error::new(io::ErrorKind::Unsupported, cause)
}

impl Fd {
    /// The descriptor, if reading and switching it is all that this does.
    pub(crate) fn plain(&self) -> Option<Arc<Descriptor>> {
        match self {
            Self::Real(descriptor) => Some(Arc::clone(descriptor)),
            _ => None,
        }
    }

    /// For every call that a described machine does not answer.
    #[inline]
    pub(crate) fn real(&self) -> io::Result<&Arc<Descriptor>> {
        match self {
            Self::Real(descriptor) => Ok(descriptor),
            Self::Led(led) => led.own.real(),
            Self::Moved(head) => head.real(),
            #[cfg(any(test, feature = "mock"))]
            Self::Simulated(_) => Err(only_counts()),
        }
    }

    #[inline]
    pub(crate) fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        match self {
            Self::Real(descriptor) => descriptor.read(words),
            Self::Led(led) => led.read(words),
            Self::Moved(head) => head.read(words),
            #[cfg(any(test, feature = "mock"))]
            Self::Simulated(event) => event.read(words),
        }
    }

    #[inline]
    pub(crate) fn switch(&self, on: bool) -> io::Result<()> {
        match self {
            Self::Real(descriptor) if on => descriptor.enable(Reach::Event),
            Self::Real(descriptor) => descriptor.disable(Reach::Event),
            Self::Led(led) => led.switch(on),
            Self::Moved(_) if on => Ok(()),
            Self::Moved(_) => Err(leads()),
            #[cfg(any(test, feature = "mock"))]
            Self::Simulated(event) => event.switch(on),
        }
    }

    pub(crate) fn id(&self) -> io::Result<u64> {
        match self {
            Self::Real(descriptor) => descriptor.id(),
            Self::Led(led) => led.own.id(),
            Self::Moved(head) => head.id(),
            #[cfg(any(test, feature = "mock"))]
            Self::Simulated(event) => Ok(event.id),
        }
    }
}

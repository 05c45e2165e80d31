//! Waiting for rings.

use std::ffi::c_int;
use std::io;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::{Descriptor, os};

/// No `u32` token is this one.
const STOP: u64 = u64::MAX;

/// What a watched event reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Readiness {
    /// Its ring reached the wake-up mark. This is reported once.
    Readable,
    /// Its task and all that inherited it have exited, or it has no ring. Records may remain.
    HungUp,
    /// It is pinned and could not be scheduled, or its PMU was removed.
    Failed,
}

/// Waits for any of several events. Its own descriptor is readable when a wait would not block.
#[derive(Debug)]
pub struct Poller {
    epoll: os::Fd,
    stopper: Stopper,
}

impl Poller {
    /// A poller that watches nothing yet. It takes two descriptors.
    pub fn new() -> io::Result<Self> {
        let (epoll, wake) = (os::epoll_create()?, os::eventfd_create()?);
        os::epoll_watch(&epoll, &wake, Some(STOP))?;
        let stopper = Stopper(Arc::new(StopState {
            stopped: AtomicBool::new(false),
            wake,
        }));
        Ok(Self { epoll, stopper })
    }

    /// Watches an event, which [`wait`](Self::wait) will report under `token`.
    pub fn add(&self, event: &Descriptor, token: u32) -> io::Result<()> {
        os::epoll_watch(&self.epoll, &event.0, Some(token.into()))
    }

    /// Stops watching an event. One that has hung up ends every wait until it is removed.
    pub fn remove(&self, event: &Descriptor) -> io::Result<()> {
        os::epoll_watch(&self.epoll, &event.0, None)
    }

    /// The handle that ends this poller's waits; clone it for other threads.
    #[must_use]
    pub fn stopper(&self) -> &Stopper {
        &self.stopper
    }

    /// Blocks until it can `report` some events, the poller is stopped or `timeout` has passed.
    /// A signal does not end the wait.
    pub fn wait(
        &self,
        timeout: Option<Duration>,
        mut report: impl FnMut(u32, Readiness),
    ) -> io::Result<()> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut report = |token, readiness| {
            if let Ok(token) = u32::try_from(token) {
                report(token, readiness);
            }
        };
        loop {
            let milliseconds = deadline.map_or(-1, |deadline| {
                let left = deadline.saturating_duration_since(Instant::now());
                c_int::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(c_int::MAX)
            });
            match os::epoll_wait(&self.epoll, milliseconds, &mut report) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) if milliseconds == c_int::MAX => {}
                result => return result.map(drop),
            }
        }
    }
}

#[cfg(unix)]
impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

#[cfg(unix)]
impl AsRawFd for Poller {
    fn as_raw_fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }
}

/// Ends waits from another thread or a signal handler.
#[derive(Clone, Debug)]
pub struct Stopper(Arc<StopState>);

#[derive(Debug)]
struct StopState {
    stopped: AtomicBool,
    wake: os::Fd,
}

impl Stopper {
    /// Ends the current wait and every later one. It is async-signal-safe.
    pub fn stop(&self) {
        if !self.0.stopped.swap(true, Ordering::AcqRel) {
            os::eventfd_raise(&self.0.wake);
        }
    }

    /// Whether [`stop`](Self::stop) has been called.
    #[must_use]
    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Ordering::Acquire)
    }
}

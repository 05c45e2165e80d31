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

/// Waits for any of several events.
///
/// ```
/// use perfev_core::{Attr, Poller, Readiness, Ring, RingSize, Scope, sys};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
/// attr.set_exclude_kernel(true).set_sample_period(1).set_wakeup_events(1);
/// let ring = Ring::open(&attr, Scope::this_thread(), None, RingSize::at_least(1).unwrap())?;
/// let poller = Poller::new()?;
/// poller.add(ring.descriptor(), 7)?;
///
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// let mut reports = Vec::new();
/// poller.wait(None, |token, readiness| reports.push((token, readiness)))?;
/// assert_eq!(reports, [(7, Readiness::Readable)]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Its own descriptor can join another event loop. The kernel gives each wake-up to the first poll
/// that sees it, so when that descriptor is readable, read every ring: a wait may no longer say
/// which was [`Readable`](Readiness::Readable).
#[derive(Debug)]
pub struct Poller {
    epoll: os::Fd,
    stopper: Stopper,
}

impl Poller {
    /// A poller that watches nothing yet. It takes two descriptors.
    ///
    /// # Errors
    ///
    /// `EMFILE` at the limit of descriptors.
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
    ///
    /// # Errors
    ///
    /// `EEXIST` if it is watched already.
    pub fn add(&self, event: &Descriptor, token: u32) -> io::Result<()> {
        os::epoll_watch(&self.epoll, &event.fd, Some(token.into()))
    }

    /// Stops watching an event. One that has hung up ends every wait until it is removed.
    ///
    /// # Errors
    ///
    /// `ENOENT` if it is not watched.
    pub fn remove(&self, event: &Descriptor) -> io::Result<()> {
        os::epoll_watch(&self.epoll, &event.fd, None)
    }

    /// The handle that ends this poller's waits; clone it for other threads.
    #[must_use]
    pub fn stopper(&self) -> &Stopper {
        &self.stopper
    }

    /// Blocks until it can `report` some events, the poller is stopped or `timeout` has passed.
    /// A signal does not end the wait.
    ///
    /// # Errors
    ///
    /// Where a sandbox denies `epoll_wait`.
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

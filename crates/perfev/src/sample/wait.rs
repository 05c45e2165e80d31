//! Waiting for records, and noticing when no more can come.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perfev_core::{Descriptor, Poller, Readiness};

use super::sources::Sources;
use crate::host::Host;
use crate::open::explain;
use crate::{Error, ErrorKind, Result};

/// How often a wait reads the pinned events.
const PIN_INTERVAL: Duration = Duration::from_millis(100);

/// Why [`Sampler::wait`](super::Sampler::wait) returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wake {
    /// There are records to read.
    Ready,
    /// The time has passed. Records below the wake-up mark may be there.
    TimedOut,
    /// The sampler's [`Stopper`](super::Stopper) was used. Disable it and read what is left.
    Stopped,
    /// Every watched task has exited, and every record has been read.
    Ended,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) poller: Poller,
    /// Each ring's writers that have not hung up. Any of them reports the ring's readiness, so
    /// only the last is watched.
    writers: Vec<Vec<Arc<Descriptor>>>,
    live_rings: usize,
}

fn failed(error: io::Error) -> Error {
    Error::io("wait for records", &error)
}

impl Waiter {
    pub(super) fn new(writers: Vec<Vec<Arc<Descriptor>>>) -> Result<Self> {
        let poller = Poller::new().map_err(|error| match error.raw_os_error() {
            Some(libc::EMFILE) => {
                let needed = writers.iter().map(Vec::len).sum::<usize>() + 2;
                explain::descriptor_limit(needed, &Host::current())
            }
            _ => failed(error),
        })?;
        for (ring, writers) in writers.iter().enumerate() {
            writers
                .last()
                .map_or(Ok(()), |writer| poller.add(writer, ring as u32))
                .map_err(failed)?;
        }
        let live_rings = writers.iter().filter(|writers| !writers.is_empty()).count();
        Ok(Self {
            poller,
            writers,
            live_rings,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.live_rings == 0
    }

    /// Waits once, and follows up every hang-up.
    pub(super) fn poll(&mut self, mut timeout: Option<Duration>) -> Result<Polled> {
        let mut polled = Polled::default();
        while !self.has_ended() {
            let mut hung_up = Vec::new();
            let report = |ring, readiness| match readiness {
                Readiness::HungUp => hung_up.push(ring),
                Readiness::Readable => polled.is_woken = true,
                _ => polled.has_failed = true,
            };
            self.poller.wait(timeout, report).map_err(failed)?;
            if hung_up.is_empty() {
                break;
            }
            // Starting to watch a descriptor polls it, which uses up its ring's wake-up.
            polled.is_woken = true;
            hung_up
                .into_iter()
                .try_for_each(|ring| self.watch_next(ring))
                .map_err(failed)?;
            timeout = Some(Duration::ZERO);
        }
        Ok(polled)
    }

    fn watch_next(&mut self, ring: u32) -> io::Result<()> {
        let writers = &mut self.writers[ring as usize];
        if self.live_rings == 1 && writers.len() == 1 {
            // The last hang-up stays, so that the user's own poll does not block before the end.
            self.live_rings = 0;
            return Ok(());
        }
        writers
            .pop()
            .map_or(Ok(()), |gone| self.poller.remove(&gone))?;
        self.live_rings -= usize::from(writers.is_empty());
        writers
            .last()
            .map_or(Ok(()), |next| self.poller.add(next, ring))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Polled {
    /// Whether a ring may have reached its wake-up mark.
    is_woken: bool,
    has_failed: bool,
}

impl Polled {
    pub(super) fn woken_or_error(self) -> Result<bool> {
        if self.has_failed {
            let cause = "a pinned event could not be scheduled, or its PMU was removed";
            return Err(Error::new(ErrorKind::NotScheduled, cause)
                .with_hint("close or unpin other events, then enable it again"));
        }
        Ok(self.is_woken)
    }
}

/// Notices a pinned event that has lost its place, by reading it. Polling does not show that on
/// Linux 6.12, for one, nor on any kernel for a descriptor that is not being watched.
#[derive(Debug)]
pub(super) struct PinWatch {
    /// `None` if no event is pinned.
    due: Option<Instant>,
}

impl PinWatch {
    pub(super) fn new(sources: &Sources) -> Self {
        Self {
            due: sources.pinned().next().map(|_| Instant::now()),
        }
    }

    /// Reads them if that is due, and tells how long until it next is. After an error it stays due.
    pub(super) fn check(&mut self, sources: &Sources) -> Result<Option<Duration>> {
        let Some(due) = &mut self.due else {
            return Ok(None);
        };
        let now = Instant::now();
        if now >= *due {
            sources
                .pinned()
                .try_for_each(|counter| counter.reading().map(drop))?;
            *due = now + PIN_INTERVAL;
        }
        Ok(Some(*due - now))
    }
}

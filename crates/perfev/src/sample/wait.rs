//! Waiting for records, and noticing when no more can come.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use perfev_core::{Descriptor, Poller, Readiness};

use crate::{Error, ErrorKind, Result};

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
                crate::explain::descriptor_limit(writers.iter().map(Vec::len).sum::<usize>() + 2)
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

    /// Waits once, and follows up every hang-up. Returns whether a ring reached its wake-up mark.
    pub(super) fn poll(&mut self, mut timeout: Option<Duration>) -> Result<bool> {
        let mut is_ready = false;
        while !self.has_ended() {
            let (mut hung_up, mut has_failed) = (Vec::new(), false);
            let report = |ring, readiness| match readiness {
                Readiness::HungUp => hung_up.push(ring),
                Readiness::Readable => is_ready = true,
                _ => has_failed = true,
            };
            self.poller.wait(timeout, report).map_err(failed)?;
            if has_failed {
                let cause = "a pinned event could not be scheduled, or its PMU was removed";
                return Err(Error::new(ErrorKind::NotScheduled, cause)
                    .with_hint("close or unpin other events, then enable it again"));
            }
            if hung_up.is_empty() {
                break;
            }
            hung_up
                .into_iter()
                .try_for_each(|ring| self.watch_next(ring))
                .map_err(failed)?;
            timeout = Some(Duration::ZERO);
        }
        Ok(is_ready)
    }

    fn watch_next(&mut self, ring: u32) -> io::Result<()> {
        let writers = &mut self.writers[ring as usize];
        writers
            .pop()
            .map_or(Ok(()), |gone| self.poller.remove(&gone))?;
        self.live_rings -= usize::from(writers.is_empty());
        writers
            .last()
            .map_or(Ok(()), |next| self.poller.add(next, ring))
    }
}

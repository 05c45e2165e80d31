//! When each thread ran, was preempted and was blocked.

pub(crate) mod recorder;
mod waits;

use std::time::Duration;

pub use self::waits::Waits;
use crate::track::stacks::StackId;
use crate::track::tasks::Thread;

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// On a CPU.
    Running,
    /// Taken off its CPU while it could still run.
    Preempted,
    /// Asleep or waiting, until it is on a CPU again. Switch records do not show the wake-up, so
    /// this includes the wait for a CPU after it.
    Blocked,
}

/// A stretch of time in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// What the thread was doing.
    pub state: State,
    /// When it began, in nanoseconds on the records' clock.
    pub start: u64,
    /// How long it lasted.
    pub duration: Duration,
    /// Where the thread left the CPU.
    pub(crate) stack: Option<StackId>,
}

/// One thread's time, from its first switch record or exec to its exit or the recording's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeline {
    thread: Thread,
    times: Times,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Times {
    running: u64,
    preempted: Waits,
    blocked: Waits,
    still_waiting: Option<u64>,
    gaps: u64,
    spans: Vec<Span>,
}

impl Timeline {
    /// The thread, under its last name.
    #[must_use]
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// Its time on a CPU.
    #[must_use]
    pub fn running(&self) -> Duration {
        Duration::from_nanos(self.times.running)
    }

    /// Its spans in [`State::Preempted`]. Kernels before 4.17 report these as blocked.
    #[must_use]
    pub fn preempted(&self) -> &Waits {
        &self.times.preempted
    }

    /// Its spans in [`State::Blocked`].
    #[must_use]
    pub fn blocked(&self) -> &Waits {
        &self.times.blocked
    }

    /// If it was blocked when the profile ended, for how long it had been. That span is among
    /// [`Self::blocked`].
    #[must_use]
    pub fn still_waiting(&self) -> Option<Duration> {
        self.times.still_waiting.map(Duration::from_nanos)
    }

    /// How many spans were left out, because a switch record was lost or out of order.
    #[must_use]
    pub fn gaps(&self) -> u64 {
        self.times.gaps
    }

    /// Every span in order. Empty unless [`Options::keep_samples`](crate::Options::keep_samples)
    /// was set.
    #[must_use]
    pub fn spans(&self) -> &[Span] {
        &self.times.spans
    }
}

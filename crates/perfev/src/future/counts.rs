use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::Builder;
use crate::event::Event;

/// The exact counts of a future's polls, indexed in the order of its meter's events.
#[derive(Clone, PartialEq)]
pub struct PollCounts {
    builders: Arc<[Builder]>,
    counts: Box<[u64]>,
    polls: u64,
}

impl PollCounts {
    pub(super) fn zero(builders: &Arc<[Builder]>) -> Self {
        Self {
            builders: Arc::clone(builders),
            counts: vec![0; builders.len()].into(),
            polls: 0,
        }
    }

    pub(super) fn add_poll(&mut self, before: &[u64], after: &[u64]) {
        for ((count, before), after) in self.counts.iter_mut().zip(before).zip(after) {
            *count += after.saturating_sub(*before);
        }
        self.polls += 1;
    }

    /// The count of the first event with this [name](Event::name), such as `page-faults`.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<u64> {
        self.iter()
            .find_map(|(event, count)| (event.name() == name).then_some(count))
    }

    /// Each event with its count.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Event, u64)> {
        let events = self.builders.iter().map(Builder::as_event);
        events.zip(self.counts.iter().copied())
    }

    /// How many times the future was polled.
    #[must_use]
    pub fn polls(&self) -> u64 {
        self.polls
    }
}

/// # Panics
///
/// If the meter has no event at that index.
impl Index<usize> for PollCounts {
    type Output = u64;

    fn index(&self, index: usize) -> &u64 {
        &self.counts[index]
    }
}

/// For example, `polls=2 page-faults=1000`.
impl fmt::Display for PollCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "polls={}", self.polls)?;
        self.iter()
            .try_for_each(|(event, count)| write!(f, " {event}={count}"))
    }
}

impl fmt::Debug for PollCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PollCounts({self})")
    }
}

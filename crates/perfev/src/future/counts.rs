use std::fmt;
use std::ops::{Add, AddAssign, Index};
use std::sync::Arc;

use super::meter::Events;
use crate::Builder;
use crate::event::Event;

/// The exact counts of a future's polls or of a closure, indexed in the order of the meter's events.
///
/// Counts of the same events add up with `+` and `+=`.
#[derive(Clone)]
pub struct PollCounts {
    events: Arc<Events>,
    counts: Box<[u64]>,
    polls: u64,
}

impl PollCounts {
    pub(super) fn zero(events: &Arc<Events>) -> Self {
        Self {
            events: Arc::clone(events),
            counts: vec![0; events.builders.len()].into(),
            polls: 0,
        }
    }

    pub(super) fn add_stretch(&mut self, counts: impl Iterator<Item = u64>) {
        for (total, count) in self.counts.iter_mut().zip(counts) {
            *total = total.saturating_add(count);
        }
        self.polls += 1;
    }

    /// The sum, or `None` if `other` has other events.
    #[must_use]
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        let mut sum = (self.events.builders == other.events.builders).then(|| self.clone())?;
        sum.add_stretch(other.counts.iter().copied());
        sum.polls = self.polls.saturating_add(other.polls);
        Some(sum)
    }

    /// The count of the first event with this name as typed, such as `faults:k`, or else with this
    /// standard name, such as `page-faults`.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<u64> {
        let find = |name_of: fn(&Event) -> &str| {
            self.iter()
                .find_map(|(event, count)| (name_of(event) == name).then_some(count))
        };
        find(Event::name).or_else(|| find(Event::spelling))
    }

    /// Each event with its count.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Event, u64)> {
        let events = self.events.builders.iter().map(Builder::as_event);
        events.zip(self.counts.iter().copied())
    }

    /// How many times the future was polled. A closure or a lap counts as one.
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

impl PartialEq for PollCounts {
    fn eq(&self, other: &Self) -> bool {
        (&self.events.builders, &self.counts, self.polls)
            == (&other.events.builders, &other.counts, other.polls)
    }
}

/// # Panics
///
/// If `other` has other events.
impl AddAssign<&Self> for PollCounts {
    #[track_caller]
    fn add_assign(&mut self, other: &Self) {
        *self = self
            .checked_add(other)
            .expect("counts that add up are of the same events");
    }
}

/// # Panics
///
/// If `other` has other events.
impl Add<&Self> for PollCounts {
    type Output = Self;

    #[track_caller]
    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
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

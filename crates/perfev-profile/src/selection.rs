//! Which samples count, by time and CPU.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A point in a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moment {
    /// A time on the records' clock, in nanoseconds.
    At(u64),
    /// This long after the first record that has a time.
    AfterStart(Duration),
}

impl Moment {
    fn time(self, start: u64) -> u64 {
        match self {
            Self::At(time) => time,
            Self::AfterStart(delay) => {
                start.saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX))
            }
        }
    }
}

/// The part of a recording to keep; by default all of it.
///
/// A sample that lacks a field which is asked about is left out. Timelines and blocked time are
/// cut to the times, and are not affected by the CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    from: Option<Moment>,
    to: Option<Moment>,
    cpus: Option<Vec<u32>>,
}

impl Selection {
    /// Everything.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Nothing before this moment.
    #[must_use]
    pub fn since(mut self, moment: Moment) -> Self {
        self.from = Some(moment);
        self
    }

    /// Nothing after this moment.
    #[must_use]
    pub fn until(mut self, moment: Moment) -> Self {
        self.to = Some(moment);
        self
    }

    /// Only samples on these CPUs.
    #[must_use]
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = u32>) -> Self {
        let mut cpus: Vec<_> = cpus.into_iter().collect();
        cpus.sort_unstable();
        self.cpus = Some(cpus);
        self
    }

    pub(crate) fn window(&self, start: u64) -> RangeInclusive<u64> {
        self.from.map_or(0, |from| from.time(start))..=self.to.map_or(u64::MAX, |to| to.time(start))
    }

    pub(crate) fn keeps(&self, start: u64, time: Option<u64>, cpu: Option<u32>) -> bool {
        let is_in_time = self.from.or(self.to).is_none()
            || time.is_some_and(|time| self.window(start).contains(&time));
        is_in_time
            && self
                .cpus
                .as_ref()
                .is_none_or(|cpus| cpu.is_some_and(|cpu| cpus.binary_search(&cpu).is_ok()))
    }
}

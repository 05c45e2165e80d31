//! A count with its times, and how to scale and add such counts.

use std::fmt;
use std::iter::Sum;
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// How far a [`Reading`] can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accuracy {
    /// The event counted for all of the time that it was enabled and its target ran.
    Exact,
    /// It shared the PMU with other events, so the true count has to be estimated.
    Estimated,
    /// It was enabled but never on the PMU. Its count of 0 means nothing.
    NeverRan,
}

/// A count in any state: exact, partial or missing.
///
/// ```
/// use perfev::{Accuracy, Reading};
///
/// let third = Reading::new(100, 300, 100);
/// assert_eq!((third.count(), third.scaled()), (100, Some(300)));
/// assert_eq!(third.accuracy(), Accuracy::Estimated);
///
/// assert_eq!(Reading::new(0, 300, 0).scaled(), None);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reading {
    pub(super) count: u64,
    /// The scaled counts of the parts that ran.
    estimate: u64,
    running: u64,
    /// For how long it should have been counting, and was not.
    missed: u64,
    /// The share of `missed` that belongs to parts that never ran.
    unseen: u64,
    lost: Option<u64>,
}

/// `value * numerator / denominator`, saturating. The denominator is not 0.
fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let scaled = u128::from(value) * u128::from(numerator) / u128::from(denominator);
    u64::try_from(scaled).unwrap_or(u64::MAX)
}

impl Reading {
    /// A reading from one descriptor's values, such as a sample's. Times are in nanoseconds.
    #[inline]
    #[must_use]
    pub fn new(count: u64, time_enabled: u64, time_running: u64) -> Self {
        Self::of_part(
            count,
            time_running,
            time_enabled.saturating_sub(time_running),
            None,
        )
    }

    #[inline]
    pub(super) fn of_part(count: u64, running: u64, missed: u64, lost: Option<u64>) -> Self {
        let (estimate, unseen) = match (missed, running) {
            (0, _) => (count, 0),
            (_, 0) => (0, missed),
            _ => (scale(count, running.saturating_add(missed), running), 0),
        };
        Self {
            count,
            estimate,
            running,
            missed,
            unseen,
            lost,
        }
    }

    /// What was counted, which is the whole only if the reading [is exact](Self::is_exact).
    #[inline]
    #[must_use]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The count if it is exact, otherwise an estimate of the whole; `None` if it never ran.
    ///
    /// Each task or CPU is scaled by its own times. One that never ran is taken to be average.
    #[must_use]
    pub fn scaled(&self) -> Option<u64> {
        let enabled = self.running.saturating_add(self.missed);
        match self.accuracy() {
            Accuracy::NeverRan => None,
            _ if self.unseen == 0 => Some(self.estimate),
            _ => Some(scale(
                self.estimate,
                enabled,
                enabled.saturating_sub(self.unseen).max(1),
            )),
        }
    }

    /// The count, if it is exact.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TimeShared`] or [`ErrorKind::NeverRan`].
    #[inline]
    pub fn exact(&self) -> Result<u64> {
        if self.is_exact() {
            Ok(self.count)
        } else {
            Err(self.inexact())
        }
    }

    #[cold]
    fn inexact(&self) -> Error {
        match self.scaled() {
            None => Error::new(ErrorKind::NeverRan, "it never ran: other events held the PMU's counters")
                .with_hint("count fewer events at once, or stop the other users of the PMU, such as the NMI watchdog"),
            Some(_) => Error::new(ErrorKind::TimeShared, format!("it shared the PMU, so its count is only {self}"))
                .with_hint("count fewer events at once, or accept the estimate from reading()"),
        }
    }

    /// What was counted between `earlier` and this reading of the same counter, scaled by the times
    /// between them. `None` if `earlier` is the later one, or a reset lies between them.
    ///
    /// A counter of several threads or CPUs is scaled as a whole here; [`Snapshot`](crate::Snapshot)s
    /// scale each part.
    #[must_use]
    pub fn checked_sub(&self, earlier: &Self) -> Option<Self> {
        Some(Self::of_part(
            self.count.checked_sub(earlier.count)?,
            self.running.checked_sub(earlier.running)?,
            self.missed.saturating_sub(earlier.missed),
            self.lost
                .map(|lost| lost.saturating_sub(earlier.lost.unwrap_or(0))),
        ))
    }

    /// How far the reading can be trusted.
    #[inline]
    #[must_use]
    pub fn accuracy(&self) -> Accuracy {
        match (self.missed, self.running) {
            (0, _) => Accuracy::Exact,
            (_, 0) => Accuracy::NeverRan,
            _ => Accuracy::Estimated,
        }
    }

    /// Whether nothing was missed. A target that did not run at all has an exact count of 0.
    #[inline]
    #[must_use]
    pub fn is_exact(&self) -> bool {
        self.missed == 0
    }

    /// For how long the event should have been counting, summed over its tasks or CPUs. A task
    /// adds time only while it runs.
    #[must_use]
    pub fn time_enabled(&self) -> Duration {
        Duration::from_nanos(self.running.saturating_add(self.missed))
    }

    /// For how long it was counting.
    #[must_use]
    pub fn time_running(&self) -> Duration {
        Duration::from_nanos(self.running)
    }

    /// How many of its records were lost, if it was opened with
    /// [`ReadFormat::LOST`](crate::ReadFormat::LOST), as a sampler's events are.
    #[must_use]
    pub fn lost(&self) -> Option<u64> {
        self.lost
    }
}

/// Adds the readings of separate tasks, CPUs or spans of time, each scaled by itself.
impl std::ops::Add for Reading {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            estimate: self.estimate.saturating_add(other.estimate),
            running: self.running.saturating_add(other.running),
            missed: self.missed.saturating_add(other.missed),
            unseen: self.unseen.saturating_add(other.unseen),
            lost: [self.lost, other.lost]
                .into_iter()
                .flatten()
                .reduce(u64::saturating_add),
        }
    }
}

impl Sum for Reading {
    fn sum<I: Iterator<Item = Self>>(readings: I) -> Self {
        readings.fold(Self::default(), |sum, reading| sum + reading)
    }
}

/// The count, with a remark unless it is exact.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scaled() {
            None => f.pad("<never ran>"),
            Some(count) if self.is_exact() => fmt::Display::fmt(&count, f),
            Some(estimate) => {
                let share = 100.0 * self.time_running().div_duration_f64(self.time_enabled());
                f.pad(&format!(
                    "about {estimate} (counted {share:.1}% of the time)"
                ))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_that_never_ran_has_no_number() {
        let reading = Reading::new(0, 500, 0);
        assert_eq!(
            (reading.accuracy(), reading.scaled()),
            (Accuracy::NeverRan, None)
        );
        assert_eq!(reading.exact().unwrap_err().kind(), ErrorKind::NeverRan);
        assert_eq!(reading.to_string(), "<never ran>");
    }

    #[test]
    fn running_longer_than_enabled_is_exact() {
        let reading = Reading::new(7, 100, 101);
        assert_eq!((reading.exact().unwrap(), reading.scaled()), (7, Some(7)));
        assert_eq!(
            (reading.accuracy(), format!("{reading:>3}")),
            (Accuracy::Exact, "  7".into())
        );
    }

    #[test]
    fn a_count_within_one_tick_of_the_clock_is_kept() {
        assert_eq!(Reading::new(7, 0, 0).scaled(), Some(7));
    }

    #[test]
    fn a_time_shared_count_is_marked_as_an_estimate() {
        let reading = Reading::new(100, 300, 100);
        assert_eq!((reading.count(), reading.scaled()), (100, Some(300)));
        assert_eq!(reading.exact().unwrap_err().kind(), ErrorKind::TimeShared);
        assert_eq!(reading.to_string(), "about 300 (counted 33.3% of the time)");
    }

    #[test]
    fn scaling_neither_rounds_nor_wraps() {
        assert_eq!(
            Reading::new(1 << 50, 1 << 41, 1 << 40).scaled(),
            Some(1 << 51)
        );
        assert_eq!(
            Reading::new((1 << 60) + 1, 3, 1).scaled(),
            Some((3 << 60) + 3)
        );
        assert_eq!(Reading::new(u64::MAX, u64::MAX, 1).scaled(), Some(u64::MAX));
    }

    #[test]
    fn parts_are_scaled_before_they_are_added() {
        let sum = Reading::new(1000, 100, 100) + Reading::new(10, 100, 10);
        assert_eq!((sum.count(), sum.scaled()), (1010, Some(1100)));
        assert_eq!(
            (sum.time_enabled().as_nanos(), sum.time_running().as_nanos()),
            (200, 110)
        );
    }

    #[test]
    fn a_part_that_never_ran_is_not_taken_for_zero() {
        let sum = Reading::new(1000, 100, 100) + Reading::new(0, 50, 0);
        assert_eq!(
            (sum.accuracy(), sum.scaled()),
            (Accuracy::Estimated, Some(1500))
        );
    }

    #[test]
    fn a_difference_is_scaled_by_its_own_times() {
        let (first, second) = (Reading::new(100, 300, 100), Reading::new(150, 400, 200));
        assert_eq!(second.checked_sub(&first).unwrap().exact().unwrap(), 50);
        let third = Reading::new(160, 500, 210);
        assert_eq!(third.checked_sub(&second).unwrap().scaled(), Some(100));
        assert_eq!(first.checked_sub(&second), None);
    }

    #[test]
    fn a_sum_adds_the_losses_that_are_known() {
        let losing = |lost| Reading::of_part(5, 1, 0, lost);
        let sum: Reading = [Some(2), None, Some(40)].map(losing).into_iter().sum();
        assert_eq!((sum.exact().unwrap(), sum.lost()), (15, Some(42)));
        assert_eq!((losing(None) + losing(None)).lost(), None);
    }
}

//! The lengths of many waits, in bounded memory.

use std::collections::BTreeMap;
use std::time::Duration;

/// Lengths are kept to this many significant bits, which is within 0.2%.
const PRECISION_BITS: u32 = 10;

/// How often and how long a thread was off the CPU for one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    count: u64,
    total: u64,
    min: u64,
    max: u64,
    by_length: BTreeMap<u64, u64>,
}

impl Waits {
    pub(crate) fn add(&mut self, nanoseconds: u64) {
        self.min = if self.count == 0 {
            nanoseconds
        } else {
            self.min.min(nanoseconds)
        };
        self.max = self.max.max(nanoseconds);
        self.count += 1;
        self.total = self.total.saturating_add(nanoseconds);
        let dropped = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(PRECISION_BITS);
        *self
            .by_length
            .entry(nanoseconds >> dropped << dropped)
            .or_default() += 1;
    }

    /// The number of waits.
    #[must_use]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    #[must_use]
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total)
    }

    /// The shortest, if there was any.
    #[must_use]
    pub fn min(&self) -> Option<Duration> {
        (self.count > 0).then_some(Duration::from_nanos(self.min))
    }

    /// The longest, if there was any.
    #[must_use]
    pub fn max(&self) -> Option<Duration> {
        (self.count > 0).then_some(Duration::from_nanos(self.max))
    }

    /// The length that `percent` of the waits do not exceed (nearest rank), at most 0.2% short.
    /// `None` if there was no wait, or `percent` is not from 0 to 100.
    #[must_use]
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        if !(0.0..=100.0).contains(&percent) {
            return None;
        }
        let rank = (percent * self.count as f64 / 100.0).ceil() as u64;
        if rank >= self.count {
            return self.max();
        }
        let mut seen = 0;
        let (&length, _) = self.by_length.iter().find(|&(_, &count)| {
            seen += count;
            seen >= rank
        })?;
        Some(Duration::from_nanos(length.max(self.min)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_the_stated_error_in_bounded_memory() {
        let mut waits = Waits::default();
        assert_eq!(waits.percentile(50.0), None);
        (1..=100_000).for_each(|microseconds| waits.add(microseconds * 1000));
        for percent in [1.0, 50.0, 90.0, 99.0] {
            let ratio = waits.percentile(percent).unwrap().as_secs_f64() / (percent / 1000.0);
            assert!((0.998..=1.0).contains(&ratio), "{percent}: {ratio}");
        }
        assert_eq!(waits.percentile(0.0), Some(Duration::from_micros(1)));
        assert_eq!(waits.percentile(100.0), Some(Duration::from_millis(100)));
        assert_eq!(waits.percentile(f64::NAN), None);
        assert!(waits.by_length.len() < 5000);
    }
}

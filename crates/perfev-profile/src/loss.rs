//! What is missing from a recording.

use std::fmt;

use perfev_record::Record;

/// What the kernel says that it dropped or held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// Records of any kind that found their ring full.
    pub records: u64,
    /// Samples that events reported as lost. perf also writes each event's total this way, so
    /// these may be among `records` too.
    pub samples: u64,
    /// How often the kernel paused an event for sampling too fast.
    pub throttles: u64,
}

impl Loss {
    /// Whether nothing is known to be missing.
    #[must_use]
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            records: self.records.saturating_sub(earlier.records),
            samples: self.samples.saturating_sub(earlier.samples),
            throttles: self.throttles.saturating_sub(earlier.throttles),
        }
    }

    pub(crate) fn note(&mut self, record: &Record<'_>) {
        match record {
            Record::Lost(lost) => self.records = self.records.saturating_add(lost.count()),
            Record::LostSamples(lost) if !lost.is_filtered() => {
                self.samples = self.samples.saturating_add(lost.count())
            }
            Record::Throttle(_) => self.throttles += 1,
            _ => {}
        }
    }
}

/// For example `12 records lost, throttled 3 times`, or `0 samples lost`.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.records, self.samples) {
            (0, samples) => write!(f, "{samples} samples lost")?,
            (records, 0) => write!(f, "{records} records lost")?,
            (records, samples) => write!(
                f,
                "{records} records lost by the rings' count, {samples} samples by the events'"
            )?,
        }
        match self.throttles {
            0 => Ok(()),
            times => write!(f, ", throttled {times} times"),
        }
    }
}

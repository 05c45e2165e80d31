use std::fmt;

use crate::Notice;

/// What a [`Recorder`](crate::Recorder) has written, over all of its files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub(crate) samples: u64,
    pub(crate) lost: u64,
    pub(crate) discarded: u64,
    pub(crate) throttled: u64,
    pub(crate) bytes: u64,
    pub(crate) notices: Vec<Notice>,
}

impl Summary {
    /// The samples.
    #[must_use]
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The records that did not fit the rings. Larger rings or fewer samples help.
    #[must_use]
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The samples that a PMU's driver discarded before they reached a ring.
    #[must_use]
    pub fn discarded(&self) -> u64 {
        self.discarded
    }

    /// How often the kernel paused an event for sampling too fast.
    #[must_use]
    pub fn throttled(&self) -> u64 {
        self.throttled
    }

    /// The bytes that have been written out.
    #[must_use]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The notices that were not [taken](crate::Recorder::take_notices) before.
    #[must_use]
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// How many of the samplers' losses no record has told of. Their total includes the discarded.
    pub(crate) fn unannounced(&self, total: u64) -> u64 {
        total.saturating_sub(self.lost.saturating_add(self.discarded))
    }
}

/// As `120 samples, 0 lost, 9032 bytes`, where the lost include the discarded.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.samples == 1 { "" } else { "s" };
        let lost = self.lost.saturating_add(self.discarded);
        write!(
            f,
            "{} sample{plural}, {lost} lost, {} bytes",
            self.samples, self.bytes
        )
    }
}

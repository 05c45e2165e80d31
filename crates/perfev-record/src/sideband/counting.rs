//! Records about the events themselves: losses, throttling and late results.

use super::Side;
use crate::cursor::Cursor;
use crate::raw::misc;
use crate::{Callchain, ReadValues};

side_record! {
    /// Records of any type were dropped because the ring was full.
    Lost
}

impl Lost<'_> {
    /// The event that wrote to the ring next. The losses may be those of any event on the ring.
    #[inline]
    #[must_use]
    pub fn id(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// How many records were dropped.
    #[inline]
    #[must_use]
    pub fn count(&self) -> u64 {
        self.0.body().u64(8)
    }
}

side_record! {
    /// Samples were dropped by the hardware or a filter. Recording tools also write one to state an
    /// event's total losses.
    LostSamples
}

impl LostSamples<'_> {
    /// How many samples were dropped.
    #[inline]
    #[must_use]
    pub fn count(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// Whether `perf record --filter` dropped them on purpose, so that they are no loss.
    #[inline]
    #[must_use]
    pub fn is_filtered(&self) -> bool {
        self.0.has(misc::LOST_SAMPLES_BPF)
    }
}

side_record! {
    /// The kernel paused an event that sampled too often, or let it resume. Newer kernels pause its
    /// whole group, and write this for the leader alone.
    Throttle
}

impl Throttle<'_> {
    /// When it happened.
    #[inline]
    #[must_use]
    pub fn time(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// The opened event.
    #[inline]
    #[must_use]
    pub fn id(&self) -> u64 {
        self.0.body().u64(8)
    }

    /// The event's inherited copy.
    #[inline]
    #[must_use]
    pub fn stream_id(&self) -> u64 {
        self.0.body().u64(16)
    }
}

side_record! {
    /// The final value of an inherited counter, written when its thread exits.
    Read
}

impl<'a> Read<'a> {
    leading_task!();

    /// The values.
    #[inline]
    #[must_use]
    pub fn values(&self) -> ReadValues<'a> {
        let body = self.0.body();
        let format = self.0.layout.read_format();
        ReadValues::read(&mut Cursor::new(body.rest(8), body.endian), format)
            .unwrap_or(ReadValues::EMPTY)
    }
}

side_record! {
    /// The user frames of the earlier samples whose [`Callchain::deferred_cookie`] matches.
    CallchainDeferred
}

impl<'a> CallchainDeferred<'a> {
    /// The value that ties this record to those samples.
    #[inline]
    #[must_use]
    pub fn cookie(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// The frames.
    #[inline]
    #[must_use]
    pub fn callchain(&self) -> Callchain<'a> {
        let body = self.0.body();
        let entries = Cursor::new(body.rest(8), body.endian).counted_words();
        Callchain::new(entries.unwrap_or_default(), body.endian, true)
    }
}

//! Records about hardware traces in the AUX area.

use perfev_sys as sys;

use super::Side;

flag_set! {
    /// The state of a stretch of AUX data.
    AuxFlag(u64) {
        /// The area filled up, and tracing stopped.
        TRUNCATED = sys::PERF_AUX_FLAG_TRUNCATED,
        /// The data is a snapshot of an area that is overwritten.
        OVERWRITE = sys::PERF_AUX_FLAG_OVERWRITE,
        /// The data has gaps.
        PARTIAL = sys::PERF_AUX_FLAG_PARTIAL,
        /// Samples were dropped because they overlapped.
        COLLISION = sys::PERF_AUX_FLAG_COLLISION,
    }
}

side_record! {
    /// New data is in the AUX area.
    Aux
}

impl Aux<'_> {
    /// Where it starts, as a position that has not been reduced to the area's size.
    #[inline]
    #[must_use]
    pub fn offset(&self) -> u64 {
        self.0.body().u64(0)
    }

    /// Its length in bytes.
    #[inline]
    #[must_use]
    pub fn size(&self) -> u64 {
        self.0.body().u64(8)
    }

    /// Its state. The bits of [`Self::format`] are kept, without names.
    #[inline]
    #[must_use]
    pub fn flags(&self) -> AuxFlag {
        AuxFlag::from_bits_retain(self.0.body().u64(16))
    }

    /// The PMU's own number for the format of the data.
    #[inline]
    #[must_use]
    pub fn format(&self) -> u8 {
        (self.flags().bits() >> 8) as u8
    }
}

side_record! {
    /// Instruction tracing began for a thread.
    ItraceStart
}

impl ItraceStart<'_> {
    leading_task!();
}

side_record! {
    /// The hardware's id for an event whose samples go to the AUX area.
    AuxOutputHwId
}

impl AuxOutputHwId<'_> {
    /// The id that the AUX data uses. [`Self::sample_id`] names the event.
    #[inline]
    #[must_use]
    pub fn hw_id(&self) -> u64 {
        self.0.body().u64(0)
    }
}

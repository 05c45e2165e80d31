//! Decides when a waiting record is safe to yield in time order.

use perfev_record::order::Sorter;

use super::blocks::{Blocks, Slot};
use crate::limits;

#[derive(Debug, Default)]
pub(super) struct Schedule {
    waiting: Sorter<Slot>,
    /// No record still to be read should be older than this.
    watermark: u64,
    newest: u64,
    newest_at_last_round: u64,
    has_rounds: bool,
    chosen_limit: Option<usize>,
    last_yielded: u64,
    late: u64,
}

impl Schedule {
    pub(super) fn set_limit(&mut self, bytes: usize) {
        self.chosen_limit = Some(bytes);
    }

    /// How many records came after others with a later time.
    pub(super) fn late(&self) -> u64 {
        self.late
    }

    #[inline(always)]
    pub(super) fn push(&mut self, time: u64, slot: Slot, blocks: &mut Blocks) {
        blocks.hold(slot);
        self.newest = self.newest.max(time);
        self.waiting.push(time, slot);
    }

    /// The oldest record, if nothing older can follow.
    #[inline(always)]
    pub(super) fn pop_due(&mut self) -> Option<Slot> {
        self.pop(self.watermark)
    }

    /// The oldest record, if the waiting ones take too much memory.
    pub(super) fn pop_excess(&mut self, blocks: &Blocks) -> Option<Slot> {
        let default = if self.has_rounds {
            limits::SORT_BYTES
        } else {
            limits::SORT_BYTES_WITHOUT_ROUNDS
        };
        let held = blocks.bytes_in_use() + self.waiting.bytes_held();
        (held > self.chosen_limit.unwrap_or(default)).then(|| self.pop(u64::MAX))?
    }

    #[inline(always)]
    fn pop(&mut self, watermark: u64) -> Option<Slot> {
        let (time, slot) = self.waiting.pop(watermark)?;
        self.late += u64::from(time < self.last_yielded);
        self.last_yielded = self.last_yielded.max(time);
        Some(slot)
    }

    /// A round drains each ring once. A ring drained early in the round may since have received
    /// records older than the last ring's newest, but none older than the previous round's.
    pub(super) fn finish_round(&mut self) {
        self.has_rounds = true;
        self.watermark = self.newest_at_last_round;
        self.newest_at_last_round = self.newest;
    }

    /// Makes records wait again, after [`finish`](Self::finish).
    pub(super) fn resume(&mut self) {
        self.watermark = 0;
    }

    /// Lets every waiting record go.
    pub(super) fn finish(&mut self) {
        self.watermark = u64::MAX;
    }
}

//! Merging the rings in time order.
//!
//! The kernel stamps a record and publishes it a moment later, so an earlier record can still turn
//! up in one ring after a later one was read from another. Whatever a drain saw was stamped before
//! that drain; once the delay has passed, everything stamped before then has been published too.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::time::{Duration, Instant};

use perfev_record::order::{Queue, Release};
use perfev_record::{Endian, Layouts, RawRecord, Record};

use super::batch::{Batch, Tally};
use crate::Result;

/// Beyond this many bytes of waiting records, the delay gives way.
const MAX_HELD: usize = 32 << 20;
/// What the queue needs to keep a record in its place. For a short one, that is the larger part.
const BOOKKEEPING: usize = 56;
/// Drains this close together share an entry, which bounds the list of them.
const DRAIN_SPAN: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Merger {
    pub(super) queue: Queue<()>,
    delay: Duration,
    /// When each recent drain ended at the latest, and the newest time seen until then.
    drains: VecDeque<(Instant, u64)>,
    newest: u64,
    /// Records up to this time may be released.
    settled: u64,
    pub(super) order: Order,
}

#[derive(Debug, Default)]
pub(super) struct Order {
    last_released: u64,
    pub(super) late: u64,
}

impl Merger {
    pub(super) fn new(delay: Duration) -> Self {
        Self {
            queue: Queue::new(),
            delay,
            drains: VecDeque::new(),
            newest: 0,
            settled: 0,
            order: Order::default(),
        }
    }

    /// How long until some held record can be released, if any is held.
    pub(super) fn next_release(&self) -> Option<Duration> {
        let oldest = self.queue.oldest()?;
        match self.drains.iter().find(|&&(_, newest)| newest >= oldest) {
            Some((ended, _)) if oldest > self.settled => {
                let due = ended
                    .saturating_duration_since(Instant::now())
                    .saturating_add(self.delay);
                Some(due.saturating_sub(ended.elapsed()))
            }
            _ => Some(Duration::ZERO),
        }
    }

    /// Copies the batch's records in. `began` is a moment before the batch was taken.
    pub(super) fn drain(&mut self, mut batch: Batch<'_>, began: Instant) -> Result<()> {
        let held = self.queue.bytes_held() + self.queue.len() * BOOKKEEPING;
        let is_full = held > MAX_HELD;
        // If the reader has left that much, the rest stays in the rings, where losses are counted.
        if held > 2 * MAX_HELD {
            self.settled = self.newest;
            return Ok(());
        }
        let layouts = batch.layouts;
        for raw in batch.raw_records() {
            let raw = raw?;
            let time = layouts.time(raw).unwrap_or(self.newest);
            self.newest = self.newest.max(time);
            self.queue.push(time, (), raw.bytes());
        }
        while let Some(&(ended, newest)) = self.drains.front()
            && (is_full || began.saturating_duration_since(ended) >= self.delay)
        {
            self.settled = newest;
            self.drains.pop_front();
        }
        if self.drains.capacity() == 0 {
            // Enough for the default delay, so that later drains allocate nothing.
            self.drains.reserve(128);
        }
        let now = Instant::now();
        match self.drains.back_mut() {
            Some((ended, newest)) if *ended >= now || *newest == self.newest => {
                *newest = self.newest
            }
            _ => self.drains.push_back((now + DRAIN_SPAN, self.newest)),
        }
        Ok(())
    }

    /// With `everything`, nothing more can arrive.
    pub(super) fn release<'m>(
        &'m mut self,
        everything: bool,
        layouts: &'m Layouts,
        tally: &'m mut Tally,
    ) -> Merged<'m> {
        if everything {
            self.settled = self.newest;
            self.drains.clear();
        }
        let records = self.queue.release(self.settled);
        Merged {
            records,
            order: &mut self.order,
            layouts,
            tally,
        }
    }
}

/// The iterator of [`Sampler::merged`](super::Sampler::merged): records in time order, each with
/// the index of its event. Those that are not read come again.
///
/// The records borrow the sampler, so they can be kept until its next use:
///
/// ```
/// fn earliest(sampler: &mut perfev::Sampler) -> Option<u64> {
///     let (_, record) = sampler.merged().ok()?.next()?.ok()?;
///     let time = record.time();
///     sampler.merged().ok()?.next();
///     time
/// }
/// ```
///
/// ```compile_fail,E0499
/// fn earliest(sampler: &mut perfev::Sampler) -> Option<u64> {
///     let (_, record) = sampler.merged().ok()?.next()?.ok()?;
///     sampler.merged().ok()?.next();
///     record.time()
/// }
/// ```
#[derive(Debug)]
#[must_use = "records are released only as the iterator yields them"]
pub struct Merged<'s> {
    records: Release<'s, ()>,
    order: &'s mut Order,
    layouts: &'s Layouts,
    tally: &'s mut Tally,
}

impl<'s> Iterator for Merged<'s> {
    type Item = Result<(usize, Record<'s>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let held = self.records.next()?;
        self.order.late += u64::from(held.time() < self.order.last_released);
        self.order.last_released = self.order.last_released.max(held.time());
        let raw = RawRecord::new(held.bytes(), Endian::NATIVE)
            .inspect(|&raw| self.tally.note(raw, self.layouts));
        Some(
            raw.and_then(|raw| self.layouts.parse(raw))
                .map_err(Into::into),
        )
    }
}

impl FusedIterator for Merged<'_> {}

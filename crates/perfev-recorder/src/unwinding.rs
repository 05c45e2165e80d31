//! Turns samples with stack memory into samples with call chains (feature `profile`).

use std::ops::Range;

use perfev::record::{Endian, Layouts, RawRecord, Record, RecordKind, SampleFlag};
use perfev_data::BuildId;
use perfev_profile::{Options, Tracker};

use crate::Result;

#[derive(Debug)]
struct Waiting {
    time: u64,
    buffer: usize,
    bytes: Range<usize>,
}

/// Rings are read one after another, so a sample may come before the mapping that it needs. Records
/// therefore wait until they are no later than the last round's, and are then taken in order.
#[derive(Debug)]
pub(crate) struct Unwinding {
    tracker: Tracker,
    /// Those of the kernel's records, unlike the recording's.
    layouts: Layouts,
    waiting: Vec<Waiting>,
    /// This round's records, and the last's.
    buffers: [Vec<u8>; 2],
    current: usize,
    /// The latest time before this round, and in all.
    settled: u64,
    latest: u64,
    sample: Vec<u8>,
}

impl Unwinding {
    pub fn new(layouts: Layouts) -> Self {
        Self {
            tracker: Tracker::new(Options::new()),
            layouts,
            waiting: Vec::new(),
            buffers: Default::default(),
            current: 0,
            settled: 0,
            latest: 0,
            sample: Vec::new(),
        }
    }

    pub fn learn(&mut self, ids: &[BuildId]) {
        for id in ids {
            self.tracker.add_build_id(id.path(), id.id());
        }
    }

    /// Takes a copy of the record, if unwinding needs it.
    pub fn add(&mut self, raw: RawRecord<'_>) {
        use RecordKind as Kind;
        if matches!(
            raw.kind(),
            Kind::SAMPLE | Kind::MMAP2 | Kind::COMM | Kind::FORK | Kind::EXIT
        ) {
            let (time, buffer) = (
                self.layouts.time(raw).unwrap_or(0),
                &mut self.buffers[self.current],
            );
            self.latest = self.latest.max(time);
            self.waiting.push(Waiting {
                time,
                buffer: self.current,
                bytes: buffer.len()..buffer.len() + raw.bytes().len(),
            });
            buffer.extend_from_slice(raw.bytes());
        }
    }

    /// Gives `write` the samples that are due at the end of a round; all of them if it is the last.
    pub fn release(
        &mut self,
        is_last: bool,
        mut write: impl FnMut(RawRecord<'_>) -> Result<()>,
    ) -> Result<()> {
        let settled = std::mem::replace(&mut self.settled, self.latest);
        self.waiting.sort_by_key(|record| record.time);
        let due = self
            .waiting
            .partition_point(|record| is_last || record.time <= settled);
        for Waiting { buffer, bytes, .. } in self.waiting.drain(..due) {
            let raw = RawRecord::new(&self.buffers[buffer][bytes], Endian::NATIVE)?;
            match self.layouts.parse(raw)?.1 {
                Record::Sample(sample) if sample.sample_type().contains(SampleFlag::STACK_USER) => {
                    self.sample.clear();
                    sample.encode_unwound(self.tracker.unwind(&sample), &mut self.sample);
                    write(RawRecord::new(&self.sample, Endian::NATIVE)?)?;
                }
                Record::Sample(_) => write(raw)?,
                record => self.tracker.push(0, &record),
            }
        }
        self.current ^= 1;
        self.buffers[self.current].clear();
        Ok(())
    }
}

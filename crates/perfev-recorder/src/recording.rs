//! One file or stream: the kernel's records, and those that it takes to read them.

use perfev::record::encode::{Encoder, Mapping};
use perfev::record::{AttrFlag, CpuMode, EncodeError, Endian, RawRecord, Record, RecordKind};
use perfev_data::{BuildId, Event, Writer};

use crate::binaries::{Binaries, ids};
use crate::output::Sink;
use crate::threads::Born;
use crate::{Error, Result, Summary, kernel};

/// The `pid` of what belongs to no process.
const NO_PROCESS: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Recording<'w> {
    writer: Writer<Sink<'w>>,
    name: String,
    /// Whether a record has been added since the last round.
    is_in_round: bool,
}

/// What the records have said so far, over all files.
#[derive(Debug)]
pub(crate) struct Seen {
    pub(crate) binaries: Binaries,
    #[cfg(feature = "profile")]
    pub(crate) unwinding: Option<crate::unwinding::Unwinding>,
    pub(crate) summary: Summary,
    /// Kept only where later files have to describe them.
    pub(crate) born: Option<Born>,
    /// Losses that a file has told of before the kernel did.
    pub(crate) foretold: u64,
}

impl<'w> Recording<'w> {
    pub(crate) fn new(writer: Writer<Sink<'w>>, name: String) -> Self {
        Self {
            writer,
            name,
            is_in_round: false,
        }
    }

    /// Adds the kernel's mappings if any event needs them, and tells whether they are hidden.
    pub(crate) fn describe_kernel(&mut self) -> Result<bool> {
        let excludes = |event: &Event| event.attr().flags().contains(AttrFlag::EXCLUDE_KERNEL);
        if self.writer.metadata().events().iter().all(excludes) {
            return Ok(false);
        }
        if let Some(build_id) = ids::of_kernel() {
            self.write(|writer| writer.add_build_id(build_id))?;
        }
        let regions = kernel::regions();
        for region in &regions {
            let name = region.name.as_bytes();
            let mapping = Mapping::new(region.start, region.len, region.page_offset, name);
            self.make_up(0, |encoder| {
                encoder
                    .task(NO_PROCESS, 0)
                    .cpu_mode(CpuMode::KERNEL)
                    .mmap(&mapping)
            })?;
        }
        Ok(regions.is_empty())
    }

    /// Says whether a thread is blocked or runs at `time`. The kernel gives its own switches no mode.
    pub(crate) fn add_state(
        &mut self,
        pid: u32,
        tid: u32,
        time: u64,
        is_blocked: bool,
    ) -> Result<()> {
        let events = self.writer.metadata().events();
        let switches = |event: &Event| event.attr().flags().contains(AttrFlag::CONTEXT_SWITCH);
        self.make_up(events.iter().position(switches).unwrap_or(0), |encoder| {
            encoder.task(pid, tid).time(time).cpu_mode(CpuMode::KERNEL);
            match is_blocked {
                true => encoder.switch_out(false),
                false => encoder.switch_in(),
            }
        })
    }

    /// Says up to when threads that have not woken are known to wait.
    pub(crate) fn add_end_of_waits(&mut self, time: u64) -> Result<()> {
        self.add_state(NO_PROCESS, NO_PROCESS, time, false)
    }

    /// Adds the part of the samplers' `total` of losses that no record has told of.
    pub(crate) fn add_unannounced(&mut self, total: u64, seen: &mut Seen) -> Result<()> {
        let count = seen.summary.unannounced(total);
        seen.foretold += count;
        self.add_loss(count, seen)
    }

    /// Adds the kernel's record of a loss, less what an earlier file has told of.
    #[cold]
    fn add_rest_of_loss(&mut self, raw: RawRecord<'_>, seen: &mut Seen) -> Result<()> {
        let Record::Lost(lost) = self.writer.metadata().layouts().parse(raw)?.1 else {
            return Ok(());
        };
        let rest = lost.count().saturating_sub(seen.foretold);
        seen.foretold -= lost.count() - rest;
        self.add_loss(rest, seen)
    }

    fn add_loss(&mut self, count: u64, seen: &mut Seen) -> Result<()> {
        seen.summary.lost += count;
        match count {
            0 => Ok(()),
            _ => self.make_up(0, |encoder| encoder.lost(count)),
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, raw: RawRecord<'_>, seen: &mut Seen) -> Result<()> {
        if raw.kind() == RecordKind::SAMPLE {
            seen.summary.samples += 1;
            seen.binaries.note_sample(raw);
        } else if raw.kind() == RecordKind::LOST && seen.foretold > 0 {
            return self.add_rest_of_loss(raw, seen);
        } else {
            self.note_side_record(raw, seen)?;
        }
        self.is_in_round = true;
        #[cfg(feature = "profile")]
        if let Some(unwinding) = &mut seen.unwinding {
            unwinding.add(raw);
            if raw.kind() == RecordKind::SAMPLE {
                return Ok(());
            }
        }
        self.write(|writer| writer.write(raw))
    }

    /// Writes the samples that have waited long enough to be unwound, or with `is_last` all.
    #[cfg(feature = "profile")]
    pub(crate) fn add_unwound(&mut self, seen: &mut Seen, is_last: bool) -> Result<()> {
        let Some(unwinding) = &mut seen.unwinding else {
            return Ok(());
        };
        unwinding.release(is_last, |raw| {
            self.is_in_round = true;
            self.write(|writer| writer.write(raw))
        })
    }

    fn note_side_record(&mut self, raw: RawRecord<'_>, seen: &mut Seen) -> Result<()> {
        if matches!(raw.kind(), RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE) {
            return Ok(());
        }
        let summary = &mut seen.summary;
        let record = self.writer.metadata().layouts().parse(raw)?.1;
        let ids = seen.binaries.note(&record);
        #[cfg(feature = "profile")]
        seen.unwinding
            .iter_mut()
            .for_each(|unwinding| unwinding.learn(&ids));
        match record {
            Record::Lost(lost) => summary.lost += lost.count(),
            Record::LostSamples(lost) => summary.discarded += lost.count(),
            Record::Throttle(_) => summary.throttled += 1,
            record => seen.born.iter_mut().for_each(|born| born.note(&record)),
        }
        self.add_ids(ids)
    }

    pub(crate) fn add_ids(&mut self, ids: Vec<BuildId>) -> Result<()> {
        self.write(|writer| ids.into_iter().try_for_each(|id| writer.add_build_id(id)))
    }

    /// Marks that every ring has been emptied once more.
    pub(crate) fn finish_round(&mut self) -> Result<()> {
        match std::mem::take(&mut self.is_in_round) {
            true => self.write(Writer::finish_round),
            false => Ok(()),
        }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.write(Writer::flush)
    }

    pub(crate) fn bytes_written(&self) -> u64 {
        self.writer.bytes_written()
    }

    /// Completes it, and returns its length.
    pub(crate) fn finish(self) -> Result<u64> {
        let outcome = self.writer.finish();
        outcome.map_err(|cause| Error::cannot_go_on(&self.name, cause))
    }

    /// Writes a record of our own, as if from the event with this index.
    fn make_up(
        &mut self,
        index: usize,
        encode: impl FnOnce(&mut Encoder<'_>) -> Result<(), EncodeError>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let event = &self.writer.metadata().events()[index];
        encode(Encoder::new(event.layout(), &mut bytes).id(event.ids()[0]))
            .map_err(|cause| Error::cannot_go_on(&self.name, std::io::Error::other(cause)))?;
        let raw = RawRecord::new(&bytes, Endian::NATIVE)?;
        self.write(|writer| writer.write(raw))
    }

    #[inline]
    fn write(
        &mut self,
        write: impl FnOnce(&mut Writer<Sink<'w>>) -> perfev_data::Result<()>,
    ) -> Result<()> {
        write(&mut self.writer).map_err(|cause| Error::cannot_go_on(&self.name, cause))
    }
}

#[cfg(test)]
mod tests {
    use perfev::record::encode::AttrBuilder;
    use perfev_data::Metadata;

    use super::*;

    /// Only a PMU's driver discards samples, so the records are made up.
    #[test]
    fn discarded_samples_are_counted_once_and_not_as_a_rings_loss() {
        let attr = AttrBuilder::new(0, 0).to_bytes(Endian::NATIVE);
        let event = Event::new("cycles", &attr, Endian::NATIVE, [1]).unwrap();
        let mut bytes = Vec::new();
        Encoder::new(event.layout(), &mut bytes)
            .lost_samples(7)
            .unwrap();
        let mut metadata = Metadata::new(Endian::NATIVE);
        metadata.add_event(event).unwrap();
        let writer = Writer::pipe(Sink::stream(std::io::sink()), metadata).unwrap();

        let mut recording = Recording::new(writer, String::new());
        let mut seen = Seen {
            binaries: Binaries::new(None, perfev::SampleFlag::empty(), false),
            summary: Summary::default(),
            born: None,
            foretold: 0,
            #[cfg(feature = "profile")]
            unwinding: None,
        };
        recording
            .add(RawRecord::new(&bytes, Endian::NATIVE).unwrap(), &mut seen)
            .unwrap();
        let summary = seen.summary;
        assert_eq!((summary.lost(), summary.discarded()), (0, 7));
        assert_eq!([7, 10].map(|total| summary.unannounced(total)), [0, 3]);
        assert_eq!(summary.to_string(), "0 samples, 7 lost, 0 bytes");
    }
}

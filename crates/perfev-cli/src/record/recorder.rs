//! Copies records from the rings to the recording, and keeps count.

use std::fmt;
use std::fs::File;
use std::io;

use anyhow::Result;
use perfev::Sampler;
use perfev::record::encode::{Encoder, Mapping};
use perfev::record::{AttrFlag, CpuMode, EncodeError, Endian, RawRecord, Record, RecordKind};
use perfev_data::Writer;

use super::build_ids::{self, BuildIds};
use super::kernel;
use crate::terminal;

/// The `pid` of the kernel's own mappings.
const NO_PROCESS: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    samples: u64,
    lost: u64,
    throttled: u64,
    bytes: u64,
}

impl Totals {
    pub fn show(&self, destination: &str) {
        if self.lost > 0 {
            terminal::warning(format_args!(
                "{} records did not fit the rings; raise -m, or take fewer samples with -F or -c",
                self.lost
            ));
        }
        if self.throttled > 0 {
            terminal::warning(format_args!(
                "the kernel paused sampling {} times for being too frequent; lower -F or raise -c",
                self.throttled
            ));
        }
        terminal::note(format_args!("{self}, written to {destination}"));
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.samples == 1 { "" } else { "s" };
        write!(
            f,
            "{} sample{plural}, {} lost, {} bytes",
            self.samples, self.lost, self.bytes
        )
    }
}

#[derive(Debug)]
pub struct Recorder {
    writer: Writer<File>,
    /// What to say first if the writer fails.
    cannot_write: String,
    build_ids: BuildIds,
    totals: Totals,
}

impl Recorder {
    pub fn new(writer: Writer<File>, cannot_write: String) -> Result<Self> {
        let mut recorder = Self {
            writer,
            cannot_write,
            build_ids: BuildIds::default(),
            totals: Totals::default(),
        };
        let events = recorder.writer.metadata().events();
        if events
            .iter()
            .any(|event| !event.attr().flags().contains(AttrFlag::EXCLUDE_KERNEL))
        {
            recorder.describe_kernel()?;
        }
        Ok(recorder)
    }

    fn describe_kernel(&mut self) -> Result<()> {
        if let Some(build_id) = build_ids::of_kernel() {
            self.write(|writer| writer.add_build_id(build_id))?;
        }
        let regions = kernel::regions();
        if regions.is_empty() {
            terminal::warning(
                "kernel functions will have no names: kernel.kptr_restrict hides their addresses",
            );
        }
        for kernel::Region {
            name,
            start,
            len,
            page_offset,
        } in regions
        {
            let mapping = Mapping::new(start, len, page_offset, name.as_bytes());
            self.make_up(|encoder| {
                encoder
                    .task(NO_PROCESS, 0)
                    .cpu_mode(CpuMode::KERNEL)
                    .mmap(&mapping)
            })?;
        }
        Ok(())
    }

    pub fn totals(&self) -> Totals {
        Totals {
            bytes: self.writer.bytes_written(),
            ..self.totals
        }
    }

    /// Empties every ring once, which makes a round.
    pub fn drain(&mut self, samplers: &mut [Sampler]) -> Result<()> {
        let mut is_empty = true;
        for sampler in samplers {
            for raw in sampler.batch().raw_records() {
                let raw = raw?;
                if raw.kind() == RecordKind::SAMPLE {
                    self.totals.samples += 1;
                } else {
                    self.note_side_record(raw)?;
                }
                self.write(|writer| writer.write(raw))?;
                is_empty = false;
            }
        }
        if is_empty {
            Ok(())
        } else {
            self.write(Writer::finish_round)
        }
    }

    fn note_side_record(&mut self, raw: RawRecord<'_>) -> Result<()> {
        if !matches!(
            raw.kind(),
            RecordKind::MMAP2 | RecordKind::LOST | RecordKind::THROTTLE
        ) {
            return Ok(());
        }
        let mut build_id = None;
        match self.writer.metadata().layouts().parse(raw)?.1 {
            Record::Mmap(mapping) => build_id = self.build_ids.of_mapping(&mapping),
            Record::Lost(lost) => self.totals.lost += lost.count(),
            _ => self.totals.throttled += 1,
        }
        build_id.map_or(Ok(()), |build_id| {
            self.write(|writer| writer.add_build_id(build_id))
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write(Writer::flush)
    }

    /// Stops the events, saves what is left and completes the recording.
    pub fn finish(mut self, samplers: &mut [Sampler]) -> Result<Totals> {
        samplers.iter_mut().try_for_each(Sampler::disable)?;
        self.drain(samplers)?;

        // The kernel announces a loss only along with the next record that fits.
        let lost = samplers
            .iter()
            .map(Sampler::lost)
            .sum::<perfev::Result<u64>>()?;
        let unannounced = lost.saturating_sub(self.totals.lost);
        if unannounced > 0 {
            self.totals.lost = lost;
            self.make_up(|encoder| encoder.lost(unannounced))?;
        }
        let bytes = self
            .writer
            .finish()
            .map_err(|error| failure(error, &self.cannot_write))?;
        Ok(Totals {
            bytes,
            ..self.totals
        })
    }

    /// Writes a record of our own, as if from the first event.
    fn make_up(
        &mut self,
        encode: impl FnOnce(&mut Encoder<'_>) -> Result<(), EncodeError>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let event = &self.writer.metadata().events()[0];
        encode(Encoder::new(event.layout(), &mut bytes).id(event.ids()[0]))?;
        let raw = RawRecord::new(&bytes, Endian::NATIVE)?;
        self.write(|writer| writer.write(raw))
    }

    #[inline]
    fn write(
        &mut self,
        write: impl FnOnce(&mut Writer<File>) -> perfev_data::Result<()>,
    ) -> Result<()> {
        write(&mut self.writer).map_err(|error| failure(error, &self.cannot_write))
    }
}

/// As an `io::Error`, a closed pipe ends the program quietly.
#[cold]
fn failure(error: perfev_data::Error, cannot_write: &str) -> anyhow::Error {
    let context = format!("{cannot_write} any more; it keeps the records written so far");
    anyhow::Error::new(io::Error::from(error)).context(context)
}

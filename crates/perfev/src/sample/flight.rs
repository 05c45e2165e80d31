//! Rings that keep only their latest records.

use std::ops::Range;

use perfev_core::OverwriteRing;
use perfev_record::{Endian, Layouts, RawRecord, RawRecords, Record};

use super::SampledEvent;
use super::sources::Sources;
use crate::{Caveat, Error, Result};

/// Events whose rings overwrite their oldest records, so that they need no reader until something
/// interesting has happened.
///
/// ```
/// use perfev::{Builder, SampleFlag, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut recorder = Builder::new(Software::PAGE_FAULTS)
///     .sample_period(1)
///     .sample(SampleFlag::TIME | SampleFlag::ADDR)
///     .enabled(true)
///     .build_flight_recorder(4096)?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
///
/// let latest = recorder.snapshot()?;
/// assert!(!latest.is_empty());
/// for item in latest.records() {
///     let (_event, record) = item?;
///     println!("{record}");
/// }
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Debug)]
pub struct FlightRecorder {
    sources: Sources,
    rings: Vec<OverwriteRing>,
}

impl FlightRecorder {
    pub(super) fn new(mut sources: Sources, rings: Vec<OverwriteRing>) -> Result<Self> {
        sources.start_if_asked()?;
        Ok(Self { sources, rings })
    }

    /// The events, in the order in which they were added.
    #[must_use]
    pub fn events(&self) -> &[SampledEvent] {
        &self.sources.events
    }

    /// The ways in which the records fall short of the target. Usually there are none.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        self.sources.caveats()
    }

    /// Starts every event.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`](crate::Counter::enable).
    pub fn enable(&mut self) -> Result<()> {
        self.sources.switch(true)
    }

    /// Stops every event. Their records stay.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`](crate::Counter::enable).
    pub fn disable(&mut self) -> Result<()> {
        self.sources.switch(false)
    }

    /// Copies what the rings hold, while the events go on. The rings keep their records.
    ///
    /// Each ring is paused for its copy, and a later [`Record::Lost`] counts what it missed. Since
    /// old side records are overwritten too, every snapshot begins by
    /// [describing what exists](super::SamplerBuilder::describe_existing). A process that has
    /// exited can no longer be described.
    ///
    /// # Errors
    ///
    /// If the kernel refuses to pause a ring, or procfs cannot be read.
    pub fn snapshot(&mut self) -> Result<Recording> {
        self.sources.check_process()?;
        let (mut bytes, mut lap, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for ring in &mut self.rings {
            ring.snapshot(&mut lap)
                .map_err(|error| Error::io("pause a ring to copy it", &error))?;
            records.extend(ranges(&lap, bytes.len()).into_iter().rev());
            bytes.extend(&lap);
        }
        let layouts = self.sources.layouts.clone();
        let time = |range: &Range<usize>| {
            layouts.time(RawRecord::new(&bytes[range.clone()], Endian::NATIVE).ok()?)
        };
        if records.iter().all(|range| time(range).is_some()) {
            records.sort_by_cached_key(time);
        }
        let start = bytes.len();
        self.sources.describe_existing(&mut bytes)?;
        records.splice(..0, ranges(&bytes[start..], start));
        Ok(Recording {
            layouts,
            bytes,
            records,
        })
    }
}

/// Where the records in `bytes` lie, counting from `offset`.
fn ranges(bytes: &[u8], mut offset: usize) -> Vec<Range<usize>> {
    let range = |raw: RawRecord<'_>| {
        let start = offset;
        offset += raw.bytes().len();
        start..offset
    };
    RawRecords::new(bytes, Endian::NATIVE)
        .flatten()
        .map(range)
        .collect()
}

/// The records that a [`FlightRecorder`] held at one moment, or those that describe
/// [what exists](super::Sampler::existing).
#[derive(Clone, Debug)]
pub struct Recording {
    layouts: Layouts,
    bytes: Vec<u8>,
    records: Vec<Range<usize>>,
}

impl Recording {
    pub(super) fn in_order(layouts: Layouts, bytes: Vec<u8>) -> Self {
        Self {
            layouts,
            records: ranges(&bytes, 0),
            bytes,
        }
    }

    /// The records, each with the index of its event: in time order if all have a time, and
    /// otherwise ring by ring, oldest first.
    pub fn records(
        &self,
    ) -> impl DoubleEndedIterator<Item = Result<(usize, Record<'_>)>> + ExactSizeIterator {
        let parse = |range: &Range<usize>| {
            self.layouts
                .parse(RawRecord::new(&self.bytes[range.clone()], Endian::NATIVE)?)
        };
        self.records.iter().map(move |range| Ok(parse(range)?))
    }

    /// The same, undecoded, for copying to a file.
    pub fn raw_records(&self) -> impl DoubleEndedIterator<Item = RawRecord<'_>> {
        let raw = |range: &Range<usize>| RawRecord::new(&self.bytes[range.clone()], Endian::NATIVE);
        self.records.iter().flat_map(raw)
    }

    /// How many records there are.
    #[must_use]
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }
}

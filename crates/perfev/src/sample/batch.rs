//! Reading the rings one after another, without copying.

use std::iter::FusedIterator;

use perfev_core::FramingError;
use perfev_record::{AuxFlag, Endian, Layouts, ParseError, RawRecord, Record, RecordKind};

use crate::{Error, ErrorKind, Result};

/// Whole records that come before those in the rings.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub(super) bytes: Vec<u8>,
    pub(super) read: usize,
}

/// Too short for a record, so that reading notices it where it checks anyway.
const FORKED: &[u8] = b"forked";

impl Backlog {
    #[cold]
    pub(super) fn of_forked_child() -> Self {
        Self {
            bytes: FORKED.to_vec(),
            read: 0,
        }
    }

    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.read..]
    }
}

/// What the records delivered so far have said about those that were not.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) lost: u64,
    /// Samples that a PMU's driver discarded, which the kernel's own count of losses leaves out.
    pub(super) discarded: u64,
    pub(super) throttled: u64,
    /// Traces that were cut short since the AUX areas were last drained.
    pub(super) truncated: u64,
    /// The gaps in the trace before that.
    pub(super) gaps: u64,
}

impl Tally {
    #[inline(always)]
    pub(super) fn note(&mut self, raw: RawRecord<'_>, layouts: &Layouts) {
        if raw.kind() != RecordKind::SAMPLE {
            self.note_side_record(raw.bytes(), layouts);
        }
    }

    // Takes a slice, which is passed in registers; a `RawRecord` would be stored for every sample.
    #[cold]
    fn note_side_record(&mut self, record: &[u8], layouts: &Layouts) {
        let Ok(raw) = RawRecord::new(record, Endian::NATIVE) else {
            return;
        };
        if raw.kind() == RecordKind::THROTTLE {
            self.throttled += 1;
        } else if raw.kind() == RecordKind::LOST
            && let Ok((_, Record::Lost(lost))) = layouts.parse(raw)
        {
            self.lost = self.lost.saturating_add(lost.count());
        } else if raw.kind() == RecordKind::LOST_SAMPLES
            && let Ok((_, Record::LostSamples(lost))) = layouts.parse(raw)
        {
            self.discarded = self.discarded.saturating_add(lost.count());
        } else if raw.kind() == RecordKind::AUX
            && let Ok((_, Record::Aux(aux))) = layouts.parse(raw)
        {
            self.truncated += u64::from(aux.flags().contains(AuxFlag::TRUNCATED));
        }
    }
}

/// The records that a [`Sampler`](super::Sampler) held at one moment, borrowed from its rings.
///
/// They come ring by ring, so records of different CPUs are not in time order. Dropping the batch
/// frees the space of those that were read; the rest come again.
///
/// ```
/// fn keep(sampler: &mut perfev::Sampler) -> Option<u64> {
///     let mut batch = sampler.batch();
///     let record = batch.records().next()?.ok()?;
///     let time = record.time();
///     drop(batch);
///     time
/// }
/// ```
///
/// A record cannot outlive its batch:
///
/// ```compile_fail,E0505
/// fn keep(sampler: &mut perfev::Sampler) -> Option<u64> {
///     let mut batch = sampler.batch();
///     let record = batch.records().next()?.ok()?;
///     drop(batch);
///     record.time()
/// }
/// ```
#[derive(Debug)]
#[must_use = "a batch frees only the records that are read from it"]
pub struct Batch<'s> {
    pub(super) rings: perfev_core::Batch<'s>,
    pub(super) backlog: &'s mut Backlog,
    pub(super) layouts: &'s Layouts,
    pub(super) tally: &'s mut Tally,
}

impl Batch<'_> {
    /// The records not yet read. An error stands for one record that does not decode.
    #[inline]
    pub fn records(&mut self) -> Records<'_> {
        Records(self.indexed_records())
    }

    /// The same, each with the index of its [event](super::Sampler::events).
    #[inline]
    pub fn indexed_records(&mut self) -> IndexedRecords<'_> {
        IndexedRecords(self.raw_records())
    }

    /// The same, undecoded, for copying to a file.
    #[inline]
    pub fn raw_records(&mut self) -> RawRecords<'_> {
        RawRecords {
            backlog: &self.backlog.bytes[self.backlog.read..],
            backlog_read: &mut self.backlog.read,
            rings: self.rings.records(),
            layouts: self.layouts,
            tally: self.tally,
        }
    }
}

/// The iterator of [`Batch::raw_records`].
#[derive(Debug)]
#[must_use = "records are read only as the iterator yields them"]
pub struct RawRecords<'b> {
    backlog: &'b [u8],
    backlog_read: &'b mut usize,
    rings: perfev_core::Records<'b>,
    layouts: &'b Layouts,
    tally: &'b mut Tally,
}

impl<'b> RawRecords<'b> {
    #[inline(always)]
    fn next_in_backlog(&mut self) -> &'b [u8] {
        let record = first_record(self.backlog);
        self.backlog = &self.backlog[record.len()..];
        *self.backlog_read += record.len();
        record
    }
}

/// The first record, or everything if there is no whole one.
#[cold]
fn first_record(bytes: &[u8]) -> &[u8] {
    RawRecord::split_first(bytes, Endian::NATIVE).map_or(bytes, |(record, _)| record.bytes())
}

#[cold]
fn no_record(bytes: &[u8], error: ParseError) -> Error {
    match bytes {
        FORKED => super::sources::forked(),
        _ => error.into(),
    }
}

#[cold]
fn damaged(error: FramingError) -> Error {
    Error::new(ErrorKind::Malformed, error.to_string())
}

impl<'b> Iterator for RawRecords<'b> {
    type Item = Result<RawRecord<'b>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = match self.backlog {
            [] => match self.rings.next()? {
                Ok(bytes) => bytes,
                Err(error) => return Some(Err(damaged(error))),
            },
            _ => self.next_in_backlog(),
        };
        Some(match RawRecord::new(bytes, Endian::NATIVE) {
            Ok(raw) => {
                self.tally.note(raw, self.layouts);
                Ok(raw)
            }
            Err(error) => Err(no_record(bytes, error)),
        })
    }
}

/// The iterator of [`Batch::indexed_records`].
#[derive(Debug)]
#[must_use = "records are read only as the iterator yields them"]
pub struct IndexedRecords<'b>(RawRecords<'b>);

impl<'b> Iterator for IndexedRecords<'b> {
    type Item = Result<(usize, Record<'b>)>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // No closure: the compiler would not inline it, and the record would go through memory.
        Some(match self.0.next()? {
            Ok(raw) => self.0.layouts.parse(raw).map_err(Error::from),
            Err(error) => Err(error),
        })
    }
}

/// The iterator of [`Batch::records`].
#[derive(Debug)]
#[must_use = "records are read only as the iterator yields them"]
pub struct Records<'b>(IndexedRecords<'b>);

impl<'b> Iterator for Records<'b> {
    type Item = Result<Record<'b>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(_, record)| record))
    }
}

impl FusedIterator for RawRecords<'_> {}
impl FusedIterator for IndexedRecords<'_> {}
impl FusedIterator for Records<'_> {}

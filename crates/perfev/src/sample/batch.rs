//! Reading the rings one after another, without copying.

use std::iter::FusedIterator;

use perfev_core::FramingError;
use perfev_record::{Endian, Layouts, RawRecord, Record, RecordKind};

use crate::{Error, ErrorKind, Result};

/// Whole records that come before those in the rings.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub(super) bytes: Vec<u8>,
    pub(super) read: usize,
}

impl Backlog {
    pub(super) fn unread(&self) -> &[u8] {
        &self.bytes[self.read..]
    }
}

/// What the records delivered so far have said about those that were not.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) lost: u64,
    pub(super) throttled: u64,
}

impl Tally {
    #[inline]
    pub(super) fn note(&mut self, raw: RawRecord<'_>, layouts: &Layouts) {
        if raw.kind() != RecordKind::SAMPLE {
            self.note_side_record(raw, layouts);
        }
    }

    fn note_side_record(&mut self, raw: RawRecord<'_>, layouts: &Layouts) {
        if raw.kind() == RecordKind::THROTTLE {
            self.throttled += 1;
        } else if raw.kind() == RecordKind::LOST
            && let Ok((_, Record::Lost(lost))) = layouts.parse(raw)
        {
            self.lost = self.lost.saturating_add(lost.count());
        }
    }
}

/// The records that a [`Sampler`](super::Sampler) held at one moment, borrowed from its rings.
///
/// They come ring by ring, so records of different CPUs are not in time order. Dropping the batch
/// frees the space of those that were read; the rest come again. A record cannot outlive its batch:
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
pub struct RawRecords<'b> {
    backlog: &'b [u8],
    backlog_read: &'b mut usize,
    rings: perfev_core::Records<'b>,
    layouts: &'b Layouts,
    tally: &'b mut Tally,
}

impl<'b> RawRecords<'b> {
    #[cold]
    fn next_in_backlog(&mut self) -> &'b [u8] {
        let split = RawRecord::split_first(self.backlog, Endian::NATIVE);
        let (record, rest) = split.map_or((self.backlog, &[][..]), |(record, rest)| {
            (record.bytes(), rest)
        });
        self.backlog = rest;
        *self.backlog_read += record.len();
        record
    }
}

#[cold]
fn damaged(error: FramingError) -> Error {
    Error::new(ErrorKind::Malformed, error.to_string())
}

impl<'b> Iterator for RawRecords<'b> {
    type Item = Result<RawRecord<'b>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = match self.backlog {
            [] => match self.rings.next()? {
                Ok(bytes) => bytes,
                Err(error) => return Some(Err(damaged(error))),
            },
            _ => self.next_in_backlog(),
        };
        let raw = RawRecord::new(bytes, Endian::NATIVE);
        Some(
            raw.inspect(|&raw| self.tally.note(raw, self.layouts))
                .map_err(Error::from),
        )
    }
}

/// The iterator of [`Batch::indexed_records`].
#[derive(Debug)]
pub struct IndexedRecords<'b>(RawRecords<'b>);

impl<'b> Iterator for IndexedRecords<'b> {
    type Item = Result<(usize, Record<'b>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(
            self.0
                .next()?
                .and_then(|raw| Ok(self.0.layouts.parse(raw)?)),
        )
    }
}

/// The iterator of [`Batch::records`].
#[derive(Debug)]
pub struct Records<'b>(IndexedRecords<'b>);

impl<'b> Iterator for Records<'b> {
    type Item = Result<Record<'b>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map(|(_, record)| record))
    }
}

impl FusedIterator for RawRecords<'_> {}
impl FusedIterator for IndexedRecords<'_> {}
impl FusedIterator for Records<'_> {}

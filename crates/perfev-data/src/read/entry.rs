use std::io::{self, Read};

use perfev_record::tracepoint::Format;
use perfev_record::{ParseError, ParseErrorKind, RawRecord, Record, RecordKind};

use super::blocks::{Blocks, Slot};
use super::framer::Framer;
use crate::wire::Input;
use crate::{Event, Metadata, kind};

/// Stands for no event, and is never an index.
const NO_EVENT: usize = usize::MAX;

/// A record of a recording, with its event. It borrows the [`Reader`](crate::Reader), so copy what
/// you need before reading on:
///
/// ```
/// # fn two(reader: &mut perfev_data::Reader<std::fs::File>) -> perfev_data::Result<()> {
/// let first = reader.next_entry()?.map(|entry| entry.record().time());
/// let second = reader.next_entry()?;
/// println!("{first:?} {second:?}");
/// # Ok(()) }
/// ```
///
/// ```compile_fail,E0499
/// # fn two(reader: &mut perfev_data::Reader<std::fs::File>) -> perfev_data::Result<()> {
/// let first = reader.next_entry()?.map(|entry| entry.record());
/// let second = reader.next_entry()?;
/// println!("{first:?} {second:?}");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    record: Record<'a>,
    event: usize,
    offset: u64,
    metadata: &'a Metadata,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub(super) fn decode(
        slot: Slot,
        blocks: &'a Blocks,
        metadata: &'a Metadata,
    ) -> Result<Self, ParseError> {
        let raw = blocks.record(slot, metadata.endian())?;
        let (event, record) = if raw.kind().is_kernel() {
            let (event, layout) = match metadata.layouts().find(raw) {
                Ok(found) => found,
                Err(cause) => (NO_EVENT, layout_for_stray(raw, metadata, cause)?),
            };
            (event, layout.parse(raw)?)
        } else {
            (NO_EVENT, Record::Unknown(raw))
        };
        Ok(Self {
            record,
            event,
            offset: slot.offset,
            metadata,
        })
    }

    /// The record. Those of the recording tool are [`Record::Unknown`]; see [`kind`].
    #[must_use]
    #[inline]
    pub fn record(&self) -> Record<'a> {
        self.record
    }

    /// The event that wrote it. Every sample has one.
    ///
    /// Records of the recording tool have none, and nor have side records with an unlisted id.
    #[must_use]
    #[inline]
    pub fn event(&self) -> Option<&'a Event> {
        self.metadata.events().get(self.event)
    }

    /// The index of [`event`](Self::event) in [`Metadata::events`].
    #[must_use]
    #[inline]
    pub fn event_index(&self) -> Option<usize> {
        (self.event != NO_EVENT).then_some(self.event)
    }

    /// Its offset in the input, or that of the compressed record in which it ends.
    #[must_use]
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The recording's metadata, as far as it has been read.
    #[must_use]
    #[inline]
    pub fn metadata(&self) -> &'a Metadata {
        self.metadata
    }

    /// The format of a sample's raw data, if its event is a tracepoint.
    #[must_use]
    pub fn tracepoint_format(&self) -> Option<&'a Format> {
        self.metadata.tracepoint_format(self.event()?)
    }

    /// The fields of an [`AUXTRACE`](kind::AUXTRACE) record. Its data is next to be had from
    /// [`Reader::aux_data`](crate::Reader::aux_data).
    #[must_use]
    pub fn aux_trace(&self) -> Option<AuxTrace> {
        Some(self.record.raw())
            .filter(|raw| raw.kind() == kind::AUXTRACE)
            .and_then(AuxTrace::decode)
    }
}

impl std::fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry")
            .field("offset", &self.offset)
            .field("event", &self.event().map(Event::name))
            .field("record", &self.record)
            .finish()
    }
}

/// A mapping or a name is worth having even if its event is unknown. A sample is not, since
/// nobody could say what it measured.
#[cold]
fn layout_for_stray<'a>(
    raw: RawRecord<'_>,
    metadata: &'a Metadata,
    cause: ParseError,
) -> Result<&'a perfev_record::Layout, ParseError> {
    let is_stray = cause.kind() == ParseErrorKind::UnknownEvent && raw.kind() != RecordKind::SAMPLE;
    metadata.layouts().get(0).filter(|_| is_stray).ok_or(cause)
}

/// A piece of hardware trace, such as Intel PT or Arm SPE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AuxTrace {
    /// The length of its data.
    pub size: u64,
    /// Its position in its buffer's trace, as `AUX` records count it.
    pub offset: u64,
    /// A time stamp or other reference that orders it among the buffers.
    pub reference: u64,
    /// The index of its buffer.
    pub index: u32,
    /// The thread traced, if the buffer was a thread's.
    pub tid: Option<u32>,
    /// The CPU traced, if the buffer was a CPU's.
    pub cpu: Option<u32>,
}

impl AuxTrace {
    pub(crate) fn decode(raw: RawRecord<'_>) -> Option<Self> {
        let mut body = Input::new(raw.body(), raw.endian());
        let known = |id| (id != u32::MAX).then_some(id);
        Some(Self {
            size: body.u64()?,
            offset: body.u64()?,
            reference: body.u64()?,
            index: body.u32()?,
            tid: known(body.u32()?),
            cpu: known(body.u32()?),
        })
    }
}

/// The data of an [`AuxTrace`]; see [`Reader::aux_data`](crate::Reader::aux_data).
#[derive(Debug)]
pub struct AuxData<'a, R>(pub(super) &'a mut Framer<R>);

impl<R: Read> Read for AuxData<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let piece = self.0.payload_piece(buffer.len())?;
        buffer[..piece.len()].copy_from_slice(piece);
        Ok(piece.len())
    }
}

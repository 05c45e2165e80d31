//! Cuts the input into records, unpacking compressed ones on the way.

use std::io::Read;

use perfev_record::{Endian, Layouts, ParseErrorKind, RawRecord, RecordKind};

use super::blocks::{Blocks, Slot, Window};
use super::inflate::Inflater;
use super::skip::{SeekBy, Skipper};
use super::source::Source;
use crate::wire::{self, Input};
use crate::{Error, ErrorKind, Result, Warning, kind};

/// No tool numbers its records higher, and any text does.
const LAST_KIND: u32 = 0xffff;

const MAX_TRAILING_TEXT_BYTES: usize = 64 << 10;

/// Where the records end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// At this offset.
    Until(u64),
    /// Where the stream does.
    Pipe,
    /// Nobody knows, as the recorder never wrote it down.
    Unfinished,
}

/// What comes next in the input.
pub(super) enum Framed {
    Record,
    End(Option<Warning>),
}

#[derive(Debug)]
struct Compressed {
    inflater: Inflater,
    /// Whichever of the input's window and the unpacked one is not being framed.
    parked: Window,
    /// What is left of the current record: compressed bytes, then padding.
    payload: usize,
    padding: usize,
    /// The offset after the current record.
    resume_at: u64,
}

#[derive(Debug)]
pub(super) struct Framer<R> {
    source: Source<R>,
    endian: Endian,
    extent: Extent,
    pub(super) blocks: Blocks,
    window: Window,
    /// The offset of the window's first byte, or of the record being unpacked.
    offset: u64,
    /// The offset of the source's next byte.
    source_offset: u64,
    compressed: Option<Compressed>,
    is_unpacking: bool,
    /// Bytes that follow the last record outside its size, and have not been read.
    payload_left: u64,
}

impl<R> Framer<R> {
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }
}

impl<R: Read> Framer<R> {
    /// Frames `source`, whose next byte is at `offset`.
    pub(super) fn new(source: R, endian: Endian, offset: u64, extent: Extent) -> Self {
        let mut blocks = Blocks::default();
        Self {
            source: Source::new(source),
            endian,
            extent,
            window: blocks.window(),
            blocks,
            offset,
            source_offset: offset,
            compressed: None,
            is_unpacking: false,
            payload_left: 0,
        }
    }

    /// `None` once a thread has it, which never happens to a stream.
    pub(super) fn source(&mut self) -> Option<&mut impl Read> {
        match &mut self.source {
            Source::Here(source) => Some(source),
            Source::Ahead(_) => None,
        }
    }

    pub(super) fn read_ahead(&mut self)
    where
        R: Send + 'static,
    {
        if !self.is_unpacking {
            let (unframed, left) = (self.blocks.bytes(&self.window), self.bytes_left());
            self.source.read_ahead(unframed, left, self.endian);
        }
    }

    pub(super) fn skip_stacks(&mut self, seek_by: SeekBy<R>, layouts: &Layouts) {
        if !self.is_unpacking && !self.has_payload() {
            let (format, unframed) = (
                (layouts.clone(), self.endian),
                self.blocks.bytes(&self.window),
            );
            self.source
                .skip_stacks(Skipper::new(seek_by, format, unframed));
        }
    }

    /// The most that the source may still give.
    fn bytes_left(&self) -> u64 {
        match self.extent {
            Extent::Until(end) => end - self.source_offset,
            Extent::Pipe | Extent::Unfinished => u64::MAX,
        }
    }

    /// The common case of [`peek`](Self::peek): a kernel record that is in memory already.
    #[inline]
    pub(super) fn peek_buffered(&self) -> Option<(Slot, RawRecord<'_>)> {
        self.peeked()
            .filter(|(_, raw)| raw.kind().is_kernel() && self.payload_left == 0)
    }

    /// The record that [`peek`](Self::peek) found.
    #[inline]
    pub(super) fn peeked(&self) -> Option<(Slot, RawRecord<'_>)> {
        let (raw, _) = RawRecord::split_first(self.blocks.bytes(&self.window), self.endian).ok()?;
        Some((self.window.slot(self.offset), raw))
    }

    /// Moves past the record that was peeked at. Its slot stays valid until the next peek.
    #[inline]
    pub(super) fn consume(&mut self, bytes: usize) {
        self.window.consume(bytes);
        if !self.is_unpacking {
            self.offset += bytes as u64;
        }
    }

    /// Reads until the next record is whole.
    pub(super) fn peek(&mut self) -> Result<Framed> {
        while !self.payload_piece(usize::MAX)?.is_empty() {}
        loop {
            let bytes = self.blocks.bytes(&self.window);
            let kind = Input::new(bytes, self.endian).u32();
            if kind.is_some_and(|kind| kind > LAST_KIND) {
                return self.end_in_garbage();
            }
            let split = RawRecord::split_first(bytes, self.endian);
            match split.map(|(raw, _)| (raw.kind(), raw.bytes().len())) {
                Ok((kind @ (kind::COMPRESSED | kind::COMPRESSED2), size)) => {
                    self.begin_unpacking(kind, size)?
                }
                Ok(_) => return Ok(Framed::Record),
                Err(cause) if cause.kind() != ParseErrorKind::Truncated => {
                    return Err(self.damaged(cause));
                }
                Err(_) if self.fill()? => {}
                Err(_) if self.is_unpacking => self.end_unpacking(),
                Err(_) => return self.end_of_input(),
            }
        }
    }

    /// Declares that `bytes` follow the record just consumed. Unless read, they are skipped.
    pub(super) fn expect_payload(&mut self, bytes: u64) {
        self.payload_left = bytes;
    }

    pub(super) fn has_payload(&self) -> bool {
        self.payload_left > 0
    }

    /// Up to `most` bytes of the payload; none once it has ended.
    pub(super) fn payload_piece(&mut self, most: usize) -> Result<&[u8]> {
        let most = usize::try_from(self.payload_left).map_or(most, |left| left.min(most));
        if most > 0 && self.window.len() == 0 && !self.fill()? {
            return Err(self.cut("the data that follows a record"));
        }
        let len = most.min(self.window.len());
        let piece = self.window.slot(self.offset);
        self.consume(len);
        self.payload_left -= len as u64;
        Ok(self.blocks.piece(piece, len))
    }

    /// Extends the window. Returns whether there was more.
    fn fill(&mut self) -> Result<bool> {
        let left = self.bytes_left();
        let filled = match &mut self.compressed {
            Some(compressed) if self.is_unpacking => {
                self.blocks
                    .fill(&mut self.window, false, |blocks, block, kept| {
                        let mut input = &blocks.bytes(&compressed.parked)[..compressed.payload];
                        let produced = compressed.inflater.inflate(&mut input, &mut block[kept..]);
                        compressed.parked.consume(compressed.payload - input.len());
                        compressed.payload = input.len();
                        produced
                    })
            }
            _ => {
                let is_repeated = self.source.repeats(self.window.len());
                self.blocks
                    .fill(&mut self.window, is_repeated, |_, block, kept| {
                        let count = self.source.fill(block, kept, left)?;
                        self.source_offset += count as u64;
                        Ok(count)
                    })
            }
        };
        filled
            .map(|count| count > 0)
            .map_err(|error| error.at(self.offset))
    }

    fn begin_unpacking(&mut self, kind: RecordKind, size: usize) -> Result<()> {
        if self.is_unpacking {
            return Err(self.damaged("a compressed record lies inside another"));
        }
        let body = &self.blocks.bytes(&self.window)[RawRecord::HEADER_SIZE..size];
        let mut body = Input::new(body, self.endian);
        let payload = match kind {
            kind::COMPRESSED2 => body.u64().and_then(|len| body.bytes(len)),
            _ => body.bytes(body.rest().len()),
        };
        let too_long = || self.damaged("compressed data is longer than its record");
        let (payload, padding) = (payload.ok_or_else(too_long)?.len(), body.rest().len());

        let (inflater, unpacked) = match self.compressed.take() {
            Some(earlier) => (earlier.inflater, earlier.parked),
            None => (
                Inflater::new().map_err(|error| error.at(self.offset))?,
                self.blocks.window(),
            ),
        };
        self.window.consume(size - payload - padding);
        let parked = std::mem::replace(&mut self.window, unpacked);
        let resume_at = self.offset + size as u64;
        self.compressed = Some(Compressed {
            inflater,
            parked,
            payload,
            padding,
            resume_at,
        });
        self.is_unpacking = true;
        Ok(())
    }

    /// Returns to the input. The start of a record may stay behind for the next payload to finish.
    fn end_unpacking(&mut self) {
        if let Some(compressed) = &mut self.compressed {
            std::mem::swap(&mut self.window, &mut compressed.parked);
            self.window.consume(compressed.padding);
            self.offset = compressed.resume_at;
        }
        self.is_unpacking = false;
    }

    fn end_of_input(&self) -> Result<Framed> {
        let is_cut = match self.extent {
            Extent::Until(end) => self.source_offset < end,
            Extent::Pipe => false,
            Extent::Unfinished => return Err(unfinished(self.offset)),
        };
        if self.window.len() > 0 {
            Err(self.cut("a record"))
        } else if is_cut {
            Err(self.cut("the records"))
        } else if self
            .compressed
            .as_ref()
            .is_some_and(|compressed| compressed.parked.len() > 0)
        {
            Err(self.cut("a record that was compressed"))
        } else {
            Ok(Framed::End(None))
        }
    }

    /// `perf record -o - >file 2>&1` leaves perf's last words after the records.
    fn end_in_garbage(&mut self) -> Result<Framed> {
        if self.extent != Extent::Pipe || self.is_unpacking {
            return Err(self.damaged("these bytes are no record"));
        }
        while self.window.len() <= MAX_TRAILING_TEXT_BYTES {
            if !self.fill()? {
                if !wire::is_text(self.blocks.bytes(&self.window)) {
                    break;
                }
                let bytes = self.window.len() as u64;
                return Ok(Framed::End(Some(Warning::TrailingText {
                    offset: self.offset,
                    bytes,
                })));
            }
        }
        Err(self.damaged("these bytes are no record; did another program write to the stream?"))
    }

    fn damaged(&self, why: impl std::fmt::Display) -> Error {
        Error::malformed(why).at(self.offset)
    }

    fn cut(&self, inside: &str) -> Error {
        match self.extent {
            Extent::Unfinished => unfinished(self.offset),
            Extent::Until(end) if self.source_offset == end => {
                self.damaged(format!("the section of records ends inside {inside}"))
            }
            _ => truncated(self.source_offset, inside),
        }
    }
}

pub(super) fn truncated(offset: u64, inside: &str) -> Error {
    let message = format!("the input ends inside {inside}; it was cut, or copied too early");
    Error::new(ErrorKind::Truncated, message).at(offset)
}

pub(super) fn unfinished(offset: u64) -> Error {
    let message = "the recorder was killed, ran out of space or is still running, \
                   or its output was cut; the records up to here are whole";
    Error::new(ErrorKind::Unfinished, message).at(offset)
}

//! From a source to a reader that stands before the first record.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use super::framer::{Extent, Framer, truncated, unfinished};
use super::sections::{self, Seekable, Streamed};
use super::{Order, Reader};
use crate::header::{FileHeader, PIPE_HEADER_BYTES, Preamble};
use crate::{Error, ErrorKind, Metadata, Mode, Result};

impl Reader<File> {
    /// Opens the recording at `path`, which may be a named pipe, or a directory from
    /// `perf record --kcore`.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.join("data.0").is_file() {
            return Err(sections::split_over_files());
        }
        let inside = path.join("data");
        Self::new(File::open(if inside.is_file() { &inside } else { path })?)
    }
}

impl<'a> Reader<Cursor<&'a [u8]>> {
    /// Reads a recording from memory.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    pub fn from_slice(bytes: &'a [u8]) -> Result<Self> {
        Self::new(Cursor::new(bytes))
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Reads the recording that begins at the position of `source`, which needs no buffering.
    /// If seeking fails, as on a pipe, it is read as by [`from_stream`](Self::from_stream).
    ///
    /// # Errors
    ///
    /// If the source fails or holds no recording, or the header or the events are damaged. Later
    /// faults wait until the records before them have been read.
    pub fn new(mut source: R) -> Result<Self> {
        let Ok(base) = source.stream_position() else {
            return Self::from_stream(source);
        };
        let (preamble, start) = read_header(&mut source)?;
        let len = source.seek(SeekFrom::End(0))?.saturating_sub(base);

        let mut reader = if preamble.mode == Mode::Pipe {
            source.seek(SeekFrom::Start(base + PIPE_HEADER_BYTES as u64))?;
            Self::for_pipe(source, &preamble)
        } else {
            let header = FileHeader::parse(&start, &preamble)?;
            let mut file = Seekable {
                source: &mut source,
                base,
                len,
            };
            let mut metadata = sections::read_events(&mut file, &header)?;
            let mut warnings = Vec::new();
            let fault = match extent(&header) {
                Extent::Unfinished => None,
                _ => {
                    sections::read_features(&mut file, &header, &mut metadata, &mut warnings).err()
                }
            };
            if header.data.offset > len {
                return Err(truncated(len, "the description of its events"));
            }
            source.seek(SeekFrom::Start(base + header.data.offset))?;
            let mut reader = Self::for_file(source, &header, metadata);
            reader.ending.fault = fault.or(reader.ending.fault);
            reader.warnings = warnings;
            reader
        };
        reader.input_len = Some(len);
        reader.read_leading_metadata()
    }
}

impl<R: Read> Reader<R> {
    /// Reads a recording from a source that cannot seek, and needs no buffering.
    ///
    /// File mode keeps its features after the records, so from a stream they join the
    /// [`metadata`](Self::metadata) only at the end. Until then, events may have only generic
    /// names and tracepoints no formats.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new); also [`Unsupported`](ErrorKind::Unsupported) for a file that
    /// describes its events after its records.
    pub fn from_stream(mut source: R) -> Result<Self> {
        let (preamble, start) = read_header(&mut source)?;
        if preamble.mode == Mode::Pipe {
            return Self::for_pipe(source, &preamble).read_leading_metadata();
        }
        let header = FileHeader::parse(&start, &preamble)?;
        let mut streamed = Streamed::begin(&mut source, header.clone(), start)?;
        let metadata = sections::read_events(&mut streamed, &header)?;
        let mut reader = Self::for_file(source, &header, metadata);
        reader.streamed = Some(streamed);
        reader.read_leading_metadata()
    }

    fn for_pipe(source: R, preamble: &Preamble) -> Self {
        let framer = Framer::new(
            source,
            preamble.endian,
            PIPE_HEADER_BYTES as u64,
            Extent::Pipe,
        );
        Self::assemble(Mode::Pipe, framer, Metadata::new(preamble.endian))
    }

    fn for_file(source: R, header: &FileHeader, metadata: Metadata) -> Self {
        let framer = Framer::new(source, header.endian, header.data.offset, extent(header));
        let mut reader = Self::assemble(Mode::File, framer, metadata);
        if header.data.size == 0 || header.is_marked_unfinished() {
            reader.ending.fault = Some(unfinished(header.data.end()));
        }
        reader
    }

    fn assemble(mode: Mode, framer: Framer<R>, metadata: Metadata) -> Self {
        Self {
            framer,
            metadata,
            order: Order::Time,
            schedule: Default::default(),
            ending: Default::default(),
            inband: Default::default(),
            streamed: None,
            warnings: Vec::new(),
            mode,
            input_len: None,
        }
    }

    fn read_leading_metadata(mut self) -> Result<Self> {
        if !self.peek_past_metadata() && self.metadata.events().is_empty() {
            let message = "the recorder stopped before it described any event";
            let nothing = || Error::new(ErrorKind::Unfinished, message).at(self.framer.offset());
            return Err(self.ending.fault.take().unwrap_or_else(nothing));
        }
        Ok(self)
    }
}

/// Reads the header of either mode, and no further.
fn read_header(source: &mut impl Read) -> Result<(Preamble, Vec<u8>)> {
    let mut start = Vec::new();
    source
        .take(PIPE_HEADER_BYTES as u64)
        .read_to_end(&mut start)?;
    let preamble = Preamble::parse(&start)?;
    source
        .take((preamble.header_bytes - start.len()) as u64)
        .read_to_end(&mut start)?;
    Ok((preamble, start))
}

/// perf writes the size of the records last of all.
fn extent(header: &FileHeader) -> Extent {
    match header.data.size {
        0 => Extent::Unfinished,
        _ => Extent::Until(header.data.end()),
    }
}

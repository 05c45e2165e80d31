mod deflate;
mod describe;
mod file;

use std::fmt;
use std::io::{self, Seek, Write};

use deflate::Deflater;
use file::FileState;
use perfev_record::{RawRecord, RecordKind};

use crate::wire::Output;
use crate::{AuxTrace, BuildId, Error, Feature, Metadata, Mode, Result, kind};

/// Records are written out once this many bytes of them have gathered.
const BUFFER_BYTES: usize = 256 << 10;

/// How finely the buffer can be cut when only part of it fits the disk.
const BOUNDARY_BYTES: usize = 1024;

/// Settings for a [`Writer`].
///
/// ```no_run
/// # let metadata = perfev_data::Metadata::new(perfev_data::record::Endian::NATIVE);
/// let writer = perfev_data::WriterOptions::new().compression(3).pipe(std::io::stdout(), metadata)?;
/// # Ok::<(), perfev_data::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriterOptions {
    level: Option<u8>,
}

impl WriterOptions {
    /// No compression.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Compresses the kernel's records with zstd at `level`, from 1 (fastest) to 22.
    pub fn compression(&mut self, level: u8) -> &mut Self {
        self.level = Some(level);
        self
    }

    /// Begins a recording in file mode, at the position of `sink`, which needs no buffering.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io); [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad
    /// level, no events, several without ids of their own, or a file opened for appending;
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for compression without the `zstd` feature;
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) for more metadata than a reader takes.
    pub fn file<W: Write + Seek>(&self, sink: W, metadata: Metadata) -> Result<Writer<W>> {
        let mut writer = self.writer(sink, metadata)?;
        let features = describe::features(&writer.metadata, Mode::File, self.level)?;
        let file = FileState::begin(&mut writer.sink, &writer.metadata, &features)?;
        writer.bytes_written = file.len();
        writer.file = Some(file);
        Ok(writer)
    }

    /// Begins a recording in pipe mode. `sink` needs no buffering.
    ///
    /// # Errors
    ///
    /// As [`file`](Self::file); also [`InvalidInput`](crate::ErrorKind::InvalidInput) for a
    /// feature above 64 KiB or an event with more than about 8,000 ids, which fit no record.
    pub fn pipe<W: Write>(&self, sink: W, metadata: Metadata) -> Result<Writer<W>> {
        let mut writer = self.writer(sink, metadata)?;
        writer.buffer = describe::pipe_prologue(&writer.metadata, self.level)?;
        writer.flush()?;
        Ok(writer)
    }

    fn writer<W: Write>(&self, sink: W, mut metadata: Metadata) -> Result<Writer<W>> {
        describe::check(&metadata)?;
        metadata.complete_tracepoints()?;
        Ok(Writer {
            sink,
            metadata,
            file: None,
            level: self.level,
            deflater: self.level.map(Deflater::new).transpose()?,
            buffer: Vec::new(),
            boundaries: Vec::new(),
            next_boundary: 0,
            first_sample: u64::MAX,
            last_sample: 0,
            bytes_written: 0,
            failure: None,
        })
    }
}

/// Writes a recording.
///
/// A file is valid at every moment: if the program is killed or the disk fills up, it opens with
/// its metadata and all that was written out, and a [`Reader`](crate::Reader) calls it unfinished.
/// So it does any recording, in either mode, whose writer is dropped without
/// [`finish`](Self::finish). Records are written out when 256 KiB have gathered, on
/// [`flush`](Self::flush), and on drop.
///
/// perf refuses a tracepoint without its format, so one that the metadata lacks is written with only
/// the fields that all tracepoints have. Its samples keep their raw data.
///
/// ```
/// use std::io::Cursor;
///
/// use perfev_data::record::encode::{AttrBuilder, Encoder, SampleFields};
/// use perfev_data::record::{Endian, RawRecord, SampleFlag};
/// use perfev_data::{Event, Metadata, Reader, Writer};
///
/// let attr = AttrBuilder::new(1, 0).sample_type(SampleFlag::IP).to_bytes(Endian::NATIVE);
/// let event = Event::new("cpu-clock", &attr, Endian::NATIVE, [1])?;
/// let mut sample = Vec::new();
/// Encoder::new(event.layout(), &mut sample).sample(&SampleFields::new().ip(0x1234))?;
///
/// let mut metadata = Metadata::new(Endian::NATIVE);
/// metadata.add_event(event)?;
/// let mut file = Cursor::new(Vec::new());
/// let mut writer = Writer::file(&mut file, metadata)?;
/// writer.write(RawRecord::new(&sample, Endian::NATIVE)?)?;
/// writer.finish()?;
///
/// let mut reader = Reader::from_slice(file.get_ref())?;
/// assert_eq!(reader.next_entry()?.unwrap().record().raw().bytes(), sample);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer<W: Write> {
    sink: W,
    metadata: Metadata,
    file: Option<FileState<W>>,
    level: Option<u8>,
    deflater: Option<Deflater>,
    buffer: Vec<u8>,
    /// Some of the places in the buffer where a record ends.
    boundaries: Vec<usize>,
    next_boundary: usize,
    first_sample: u64,
    last_sample: u64,
    bytes_written: u64,
    /// After a failure the output has a gap, so nothing more may follow.
    failure: Option<io::ErrorKind>,
}

impl<W: Write + Seek> Writer<W> {
    /// Begins an uncompressed recording in file mode.
    ///
    /// # Errors
    ///
    /// As [`WriterOptions::file`].
    pub fn file(sink: W, metadata: Metadata) -> Result<Self> {
        WriterOptions::new().file(sink, metadata)
    }
}

impl<W: Write> Writer<W> {
    /// Begins an uncompressed recording in pipe mode.
    ///
    /// # Errors
    ///
    /// As [`WriterOptions::pipe`].
    pub fn pipe(sink: W, metadata: Metadata) -> Result<Self> {
        WriterOptions::new().pipe(sink, metadata)
    }

    /// The events and features being written.
    #[must_use]
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The length of the recording, as far as it has been written out.
    #[must_use]
    pub fn bytes_written(&self) -> u64 {
        self.bytes_written
    }

    /// Adds a record of the kernel, or one that a [`Reader`](crate::Reader) yielded.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if its byte order is not the metadata's,
    /// or it is of a [`kind`] that the writer makes itself or that needs
    /// [`write_aux_trace`](Self::write_aux_trace). After an [`Io`](crate::ErrorKind::Io) error,
    /// nothing more is written.
    #[inline]
    pub fn write(&mut self, record: RawRecord<'_>) -> Result<()> {
        if !record.kind().is_kernel() || record.endian() != self.metadata.endian() {
            return self.write_unusual(record);
        }
        if record.kind() == RecordKind::SAMPLE
            && let Some(time) = self.metadata.layouts().time(record)
        {
            self.first_sample = self.first_sample.min(time);
            self.last_sample = self.last_sample.max(time);
        }
        match &mut self.deflater {
            None => self.buffer.extend_from_slice(record.bytes()),
            Some(deflater) => {
                if deflater.push(record.bytes()) {
                    self.pack()?;
                }
            }
        }
        self.end_record()
    }

    #[cold]
    fn write_unusual(&mut self, record: RawRecord<'_>) -> Result<()> {
        self.check_endian(record)?;
        match record.kind() {
            kind::AUXTRACE => Err(Error::invalid("an AUXTRACE record needs `write_aux_trace`")),
            kind::ATTR
            | kind::TRACING_DATA
            | kind::FEATURE
            | kind::COMPRESSED
            | kind::COMPRESSED2
            | RecordKind(0x1_0000..) => Err(Error::invalid(format!(
                "records of kind {} cannot be added",
                record.kind()
            ))),
            _ => self.write_uncompressed(&[record.bytes()]),
        }
    }

    /// Adds an [`AUXTRACE`](kind::AUXTRACE) record with its data.
    ///
    /// # Errors
    ///
    /// As [`write`](Self::write); also if the record is of another kind or states another size.
    pub fn write_aux_trace(&mut self, record: RawRecord<'_>, data: &[u8]) -> Result<()> {
        self.check_endian(record)?;
        let size = AuxTrace::decode(record).map(|trace| trace.size);
        if record.kind() != kind::AUXTRACE || size != Some(data.len() as u64) {
            return Err(Error::invalid(
                "not an AUXTRACE record with the size of this data",
            ));
        }
        self.write_uncompressed(&[record.bytes(), data])
    }

    /// Marks that every ring has been drained once more, which lets readers sort in little memory.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io).
    pub fn finish_round(&mut self) -> Result<()> {
        let record = describe::round_record(0, self.metadata.endian());
        self.write_uncompressed(&[&record])
    }

    /// Adds the build id of a file that turned up while recording.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io).
    pub fn add_build_id(&mut self, build_id: BuildId) -> Result<()> {
        let record = build_id.encode(self.metadata.endian())?;
        if self.metadata.add_build_id(build_id) {
            self.write_uncompressed(&[&record])?;
        }
        Ok(())
    }

    /// Writes out every record added so far. It does not wait for the disk.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io). A file then keeps the records that fitted.
    pub fn flush(&mut self) -> Result<()> {
        self.pack()?;
        self.write_out()
    }

    /// Completes the recording and returns its length.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io). A file then stays valid, but unfinished.
    pub fn finish(mut self) -> Result<u64> {
        if self.file.is_none() {
            let end = describe::round_record(kind::END_MARK, self.metadata.endian());
            self.write_uncompressed(&[&end])?;
        }
        self.flush()?;
        let Some(file) = &mut self.file else {
            return Ok(self.bytes_written);
        };
        let mut features = describe::features(&self.metadata, Mode::File, self.level)?;
        if self.first_sample <= self.last_sample {
            let mut times = Output::new(self.metadata.endian());
            times.u64(self.first_sample).u64(self.last_sample);
            features.insert(Feature::SAMPLE_TIME, times.finish());
        }
        Ok(file.finish(&mut self.sink, &features)?)
    }

    fn check_endian(&self, record: RawRecord<'_>) -> Result<()> {
        if record.endian() != self.metadata.endian() {
            return Err(Error::invalid(
                "the record's byte order is not the recording's",
            ));
        }
        Ok(())
    }

    fn write_uncompressed(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.pack()?;
        parts
            .iter()
            .for_each(|part| self.buffer.extend_from_slice(part));
        self.end_record()
    }

    fn pack(&mut self) -> Result<()> {
        let Some(deflater) = &mut self.deflater else {
            return Ok(());
        };
        deflater.pack(self.metadata.endian(), &mut self.buffer)
    }

    #[inline]
    fn end_record(&mut self) -> Result<()> {
        if self.buffer.len() < self.next_boundary {
            return Ok(());
        }
        self.boundaries.push(self.buffer.len());
        self.next_boundary = self.buffer.len() + BOUNDARY_BYTES;
        if self.buffer.len() < BUFFER_BYTES && self.failure.is_none() {
            return Ok(());
        }
        self.write_out()
    }

    fn write_out(&mut self) -> Result<()> {
        let outcome = match (self.failure, &mut self.file) {
            (Some(kind), _) => Err(io::Error::new(kind, "an earlier write failed")),
            _ if self.buffer.is_empty() => Ok(()),
            (None, Some(file)) => {
                let outcome = file.append(&mut self.sink, &mut self.buffer, &self.boundaries);
                self.bytes_written = file.len();
                outcome
            }
            (None, None) => (self
                .sink
                .write_all(&self.buffer)
                .and_then(|()| self.sink.flush()))
            .map(|()| self.bytes_written += self.buffer.len() as u64),
        };
        self.buffer.clear();
        self.boundaries.clear();
        self.next_boundary = 0;
        self.failure = outcome.as_ref().err().map(io::Error::kind);
        Ok(outcome?)
    }
}

impl<W: Write> Drop for Writer<W> {
    fn drop(&mut self) {
        // Whoever wants to hear of a failure calls `finish` or `flush`.
        _ = self.flush();
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("bytes_written", &self.bytes_written)
            .finish_non_exhaustive()
    }
}

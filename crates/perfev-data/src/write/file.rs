//! File mode, kept valid at every moment.
//!
//! The table of features must directly follow the records, so each append moves it. The features
//! themselves lie before the records until the file is finished. An append first writes
//! everything that lies beyond the old table, which is where a full disk strikes. Only then does
//! it overwrite the old table, while the header briefly lists no features.

use std::io::{self, Seek, SeekFrom, Write};

use super::describe::{self, Features};
use crate::header::{FILE_HEADER_BYTES, FileHeader, Section};
use crate::wire::Output;
use crate::{Error, Metadata, Mode, Result};

pub(super) struct FileState<W> {
    /// Lets the writer's type ask for `Write` alone.
    seek: fn(&mut W, SeekFrom) -> io::Result<u64>,
    base: u64,
    header: FileHeader,
    table: Vec<u8>,
}

impl<W: Write + Seek> FileState<W> {
    /// Writes a valid file with no kernel records yet.
    pub(super) fn begin(sink: &mut W, metadata: &Metadata, features: &Features) -> Result<Self> {
        let endian = metadata.endian();
        let here = |out: &Output| (FILE_HEADER_BYTES + out.len()) as u64;
        let mut out = Output::new(endian);
        let mut entries = Output::new(endian);
        for (event, attr) in metadata
            .events()
            .iter()
            .zip(describe::attrs(metadata, Mode::File)?)
        {
            let ids = Section {
                offset: here(&out),
                size: size_of_val(event.ids()) as u64,
            };
            ids.encode(entries.bytes(&attr));
            out.words(event.ids());
        }
        let attrs = Section {
            offset: here(&out),
            size: entries.len() as u64,
        };
        out.bytes(&entries.finish());
        let (table, payloads) = lay_out(features, here(&out), Output::new(endian));
        out.bytes(&payloads).align();

        let mut records = describe::name_records(metadata)?;
        if records.is_empty() {
            // A size of zero would tell readers that the table is missing.
            records.extend(describe::round_record(0, endian));
        }
        let mut header = FileHeader {
            endian,
            entry_bytes: attrs.size / metadata.events().len() as u64,
            attrs,
            data: Section {
                offset: here(&out),
                size: records.len() as u64,
            },
            event_types: Section::default(),
            features: [0; 4],
        };
        header.set_features(features.keys().copied());
        header.mark_unfinished(true);

        let base = sink.stream_position()?;
        sink.write_all(&[header.encode(), out.bytes(&records).bytes(&table).finish()].concat())?;
        // A file that was opened for appending takes every seek, and ignores it.
        sink.seek(SeekFrom::Start(base))?;
        sink.write_all(&header.encode())?;
        sink.flush()?;
        if sink.stream_position()? > base + FILE_HEADER_BYTES as u64 {
            return Err(Error::invalid(
                "the output only appends; open it for plain writing, or use pipe mode",
            ));
        }
        Ok(Self {
            seek: W::seek,
            base,
            header,
            table,
        })
    }
}

impl<W: Write> FileState<W> {
    pub(super) fn len(&self) -> u64 {
        self.header.data.end() + self.table.len() as u64
    }

    /// Appends `records`. If they do not all fit, it keeps those up to one of the `boundaries`.
    pub(super) fn append(
        &mut self,
        sink: &mut W,
        records: &mut Vec<u8>,
        boundaries: &[usize],
    ) -> io::Result<()> {
        let outcome = self.append_all(sink, records);
        if outcome.is_err() {
            let reached = (self.seek)(sink, SeekFrom::End(0)).unwrap_or(0);
            let room = reached.saturating_sub(self.base + self.len());
            if let Some(&fits) = boundaries
                .iter()
                .rfind(|&&boundary| boundary as u64 <= room)
            {
                records.truncate(fits);
                // The first failure is the one to report, whether or not this succeeds.
                _ = self.append_all(sink, records);
            }
        }
        outcome
    }

    fn append_all(&mut self, sink: &mut W, records: &mut Vec<u8>) -> io::Result<()> {
        let len = records.len();
        let mut header = self.header.clone();
        header.data.size += len as u64;
        records.extend_from_slice(&self.table);
        let outcome = self.replace_table(sink, records, header);
        records.truncate(len);
        outcome
    }

    /// Writes the final features after the records, where perf puts them. Returns the file's length.
    pub(super) fn finish(&mut self, sink: &mut W, features: &Features) -> io::Result<u64> {
        let mut header = self.header.clone();
        header.set_features(features.keys().copied());
        header.mark_unfinished(false);
        let start = header.data.end() + (features.len() * Section::BYTES) as u64;
        let (table, payloads) = lay_out(features, start, Output::new(header.endian));
        let len = start + payloads.len() as u64;
        self.replace_table(sink, &[table, payloads].concat(), header)?;
        (self.seek)(sink, SeekFrom::Start(self.base + len))?;
        Ok(len)
    }

    /// Writes `bytes`, which are no shorter than the table, in its place, and then `header`.
    fn replace_table(&mut self, sink: &mut W, bytes: &[u8], header: FileHeader) -> io::Result<()> {
        let start = self.header.data.end();
        let (over_table, beyond) = bytes.split_at(self.table.len());
        let without_features = FileHeader {
            features: [0; 4],
            ..self.header.clone()
        };
        for (offset, bytes) in [
            (self.len(), beyond),
            (0, &without_features.encode()),
            (start, over_table),
            (0, &header.encode()),
        ] {
            (self.seek)(sink, SeekFrom::Start(self.base + offset))?;
            sink.write_all(bytes)?;
        }
        sink.flush()?;
        self.header = header;
        Ok(())
    }
}

/// The table and the bytes of `features`, if the latter are written at `start`.
fn lay_out(features: &Features, start: u64, mut table: Output) -> (Vec<u8>, Vec<u8>) {
    let mut payloads = Vec::new();
    for bytes in features.values() {
        let offset = start + payloads.len() as u64;
        Section {
            offset,
            size: bytes.len() as u64,
        }
        .encode(&mut table);
        payloads.extend_from_slice(bytes);
    }
    (table.finish(), payloads)
}

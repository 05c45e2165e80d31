//! The sections of file mode that hold metadata.

use std::io::{Read, Seek, SeekFrom};

use super::framer::truncated;
use crate::header::{FileHeader, Section};
use crate::wire::Input;
use crate::{Error, ErrorKind, Event, Feature, Metadata, Result, Warning, limits};

const MIN_ATTR_BYTES: usize = 64;
const EVENT_TYPE_BYTES: usize = 72;

/// Somewhere to get sections from.
pub(super) trait Sections {
    /// Fails unless the section is there, without allocating for it.
    fn check(&self, section: Section, name: &str) -> Result<()>;

    fn read_checked(&mut self, section: Section) -> Result<Vec<u8>>;

    fn read(&mut self, section: Section, name: &str) -> Result<Vec<u8>> {
        if section.size == 0 {
            return Ok(Vec::new());
        }
        self.check(section, name)?;
        self.read_checked(section)
            .map_err(|error| error.at(section.offset))
    }
}

/// A recording that begins at `base` in its source.
pub(super) struct Seekable<'a, R> {
    pub(super) source: &'a mut R,
    pub(super) base: u64,
    pub(super) len: u64,
}

impl<R: Read + Seek> Sections for Seekable<'_, R> {
    fn check(&self, section: Section, name: &str) -> Result<()> {
        if section.end() > self.len {
            return Err(truncated(
                self.len,
                &format!("or before the section of {name}"),
            ));
        }
        Ok(())
    }

    fn read_checked(&mut self, section: Section) -> Result<Vec<u8>> {
        self.source
            .seek(SeekFrom::Start(self.base + section.offset))?;
        let mut bytes = vec![0; section.size as usize];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// What a stream held before its records and, once they have been read, after them.
#[derive(Debug)]
pub(super) struct Streamed {
    pub(super) header: FileHeader,
    before: Vec<u8>,
    after: Option<Vec<u8>>,
}

impl Streamed {
    /// Reads on from `start`, which holds the header, up to the records.
    pub(super) fn begin(source: impl Read, header: FileHeader, start: Vec<u8>) -> Result<Self> {
        if header.data.offset > limits::METADATA_BYTES {
            return Err(Error::limit("bytes before the records", limits::METADATA_BYTES).at(40));
        }
        let mut before = start;
        source
            .take(header.data.offset - before.len() as u64)
            .read_to_end(&mut before)?;
        if (before.len() as u64) < header.data.offset {
            return Err(truncated(
                before.len() as u64,
                "the description of its events",
            ));
        }
        Ok(Self {
            header,
            before,
            after: None,
        })
    }

    /// Reads what follows the records.
    pub(super) fn end(&mut self, source: impl Read) -> Result<()> {
        let after = self.after.insert(Vec::new());
        if source.take(limits::METADATA_BYTES + 1).read_to_end(after)? as u64
            > limits::METADATA_BYTES
        {
            let error = Error::limit("bytes after the records", limits::METADATA_BYTES);
            return Err(error.at(self.header.data.end()));
        }
        Ok(())
    }

    fn find(&self, section: Section) -> Option<&[u8]> {
        let (kept, start) = match section.offset.checked_sub(self.header.data.end()) {
            Some(start) => (self.after.as_ref()?, start),
            None => (&self.before, section.offset),
        };
        Input::new(
            kept.get(usize::try_from(start).ok()?..)?,
            self.header.endian,
        )
        .bytes(section.size)
    }
}

impl Sections for Streamed {
    fn check(&self, section: Section, name: &str) -> Result<()> {
        if self.find(section).is_some() {
            return Ok(());
        }
        match self
            .after
            .as_ref()
            .map(|after| self.header.data.end() + after.len() as u64)
        {
            Some(len) if section.end() > len => {
                Err(truncated(len, &format!("or before the section of {name}")))
            }
            _ => {
                let message = format!(
                    "the section of {name} cannot be reached without seeking; \
                     save the stream to a file"
                );
                Err(Error::new(ErrorKind::Unsupported, message).at(section.offset))
            }
        }
    }

    fn read_checked(&mut self, section: Section) -> Result<Vec<u8>> {
        Ok(self.find(section).unwrap_or_default().to_vec())
    }
}

pub(super) fn read_events(sections: &mut impl Sections, header: &FileHeader) -> Result<Metadata> {
    let FileHeader { endian, attrs, .. } = *header;
    let attr_bytes = usize::try_from(header.entry_bytes)
        .ok()
        .and_then(|bytes| bytes.checked_sub(Section::BYTES))
        .filter(|bytes| (MIN_ATTR_BYTES..=limits::ATTR_BYTES).contains(bytes))
        .filter(|_| attrs.size > 0 && attrs.size.is_multiple_of(header.entry_bytes));
    let Some(attr_bytes) = attr_bytes else {
        let (size, each) = (attrs.size, header.entry_bytes);
        let message = format!("{size} bytes cannot be a list of events of {each} bytes each");
        return Err(Error::malformed(message).at(16));
    };
    if attrs.size / header.entry_bytes > limits::EVENTS as u64 {
        return Err(Error::limit("events", limits::EVENTS).at(24));
    }

    let mut metadata = Metadata::new(endian);
    let entries = sections.read(attrs, "events")?;
    let offsets = (attrs.offset..).step_by(attr_bytes + Section::BYTES);
    for (entry, offset) in entries
        .chunks_exact(attr_bytes + Section::BYTES)
        .zip(offsets)
    {
        let (attr, ids) = entry.split_at(attr_bytes);
        let ids = Section::parse(&mut Input::new(ids, endian), "event ids", offset)?;
        metadata
            .check_room_for_ids(ids.size / 8)
            .map_err(|error| error.at(offset))?;
        let ids = Input::new(&sections.read(ids, "event ids")?, endian).words();
        Event::unnamed(attr, endian, ids)
            .and_then(|event| metadata.add_event(event))
            .map_err(|error| error.in_file_at(offset))?;
    }

    // Only a fallback for names, so the records are worth reading without it.
    if header.event_types.size <= (limits::EVENTS * EVENT_TYPE_BYTES) as u64 {
        let types = sections
            .read(header.event_types, "event types")
            .unwrap_or_default();
        for entry in types.chunks_exact(EVENT_TYPE_BYTES) {
            metadata.add_event_type(entry);
        }
    }
    metadata.resolve_names();
    Ok(metadata)
}

/// Reads every feature that is whole, and returns the first fault.
pub(super) fn read_features(
    sections: &mut impl Sections,
    header: &FileHeader,
    metadata: &mut Metadata,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let size = (header.features().count() * Section::BYTES) as u64;
    let table = sections.read(
        Section {
            offset: header.data.end(),
            size,
        },
        "features",
    )?;
    let mut table = Input::new(&table, header.endian);

    let mut room = limits::METADATA_BYTES;
    let mut outcome = Ok(());
    for (feature, offset) in header
        .features()
        .zip((header.data.end()..).step_by(Section::BYTES))
    {
        let name = format!("the feature {feature}");
        let read = Section::parse(&mut table, &name, offset).and_then(|section| {
            if section.size > room {
                sections.check(section, &name)?;
                warnings.push(Warning::FeatureTooLarge {
                    feature,
                    bytes: section.size,
                });
                return Ok(());
            }
            let bytes = sections.read(section, &name)?;
            room -= section.size;
            metadata
                .set_feature(feature, bytes)
                .map_err(|error| error.in_file_at(section.offset))
        });
        outcome = outcome.and(read);
    }
    metadata.resolve_names();
    // Version 0 is a directory too, but its one file has all the records.
    let version = metadata.feature(Feature::DIR_FORMAT).unwrap_or_default();
    if version.iter().any(|&byte| byte != 0) {
        return Err(split_over_files());
    }
    outcome
}

pub(super) fn split_over_files() -> Error {
    let message = "recordings that `perf record --threads` spreads over a directory are not read; \
                   join one with `perf inject -i DIRECTORY -o - >FILE`";
    Error::new(ErrorKind::Unsupported, message)
}

//! Metadata that arrives among the records: all of it in pipe mode, and simpleperf's formats.

use std::io::Read;

use perfev_record::{AttrView, RawRecord, RecordKind};

use super::framer::Framer;
use crate::wire::{self, Input};
use crate::{BuildId, Error, Event, Feature, Metadata, Result, kind, limits};

#[derive(Debug, Default)]
pub(super) struct Inband {
    bytes_taken: u64,
    changes: u32,
    names_are_stale: bool,
    split: Split,
    /// Whether the writer has promised to mark the end, and not yet done so.
    pub(super) awaits_end: bool,
}

/// simpleperf cuts records above 64 KiB into pieces.
#[derive(Debug, Default)]
enum Split {
    #[default]
    None,
    TracingData(Vec<u8>),
    Other,
}

/// What a tool's record turned out to be.
pub(super) enum Taken {
    Metadata,
    /// Tracing data of this length follows it.
    TracingDataFollows(u64),
    /// Something for the caller.
    No,
}

impl Inband {
    /// Adds the record to `metadata` if it belongs there. A refused record may be offered again.
    pub(super) fn take(&mut self, raw: RawRecord<'_>, metadata: &mut Metadata) -> Result<Taken> {
        let mut body = Input::new(raw.body(), raw.endian());
        let too_short = || too_short(raw.kind());
        match raw.kind() {
            kind::ATTR => _ = metadata.add_event(event(raw)?)?,
            kind::EVENT_TYPE => metadata.add_event_type(raw.body()).ok_or_else(too_short)?,
            kind::TRACING_DATA | kind::SIMPLEPERF_TRACING_DATA => {
                let len = body.u32().ok_or_else(too_short)?;
                // simpleperf counts the data in the record's size, and perf does not.
                match body.bytes(len) {
                    Some(data) => metadata.set_feature(Feature::TRACING_DATA, data.to_vec())?,
                    None => return Ok(Taken::TracingDataFollows(len.into())),
                }
            }
            kind::FEATURE => {
                let feature = u8::try_from(body.u64().ok_or_else(too_short)?);
                // An empty feature only marks the end of the features.
                if let (Ok(feature), false) = (feature, body.rest().is_empty()) {
                    metadata.set_feature(Feature(feature), body.rest().to_vec())?;
                }
            }
            kind::BUILD_ID => {
                metadata.add_build_id(BuildId::decode(raw).ok_or_else(too_short)?);
                return self
                    .charge(raw.bytes().len() as u64)
                    .map(|()| Taken::Metadata);
            }
            kind::EVENT_UPDATE if body.u64() == Some(kind::UPDATE_NAME) => {
                let id = body.u64().ok_or_else(too_short)?;
                if !metadata.name_event(id, wire::text(body.rest())) {
                    return Ok(Taken::No);
                }
                return self
                    .charge(raw.bytes().len() as u64)
                    .map(|()| Taken::Metadata);
            }
            kind::FINISHED_ROUND if matches!(raw.misc(), kind::BEGIN_MARK | kind::END_MARK) => {
                self.awaits_end = raw.misc() == kind::BEGIN_MARK;
                return Ok(Taken::Metadata);
            }
            kind::SIMPLEPERF_SPLIT | kind::SIMPLEPERF_SPLIT_END => {
                if !self.take_piece(raw, metadata)? {
                    return Ok(Taken::No);
                }
            }
            _ => return Ok(Taken::No),
        }
        self.names_are_stale = true;
        self.charge(raw.bytes().len() as u64)
            .map(|()| Taken::Metadata)
    }

    fn take_piece(&mut self, raw: RawRecord<'_>, metadata: &mut Metadata) -> Result<bool> {
        if raw.kind() == kind::SIMPLEPERF_SPLIT_END {
            let Split::TracingData(joined) = std::mem::take(&mut self.split) else {
                return Ok(false);
            };
            // The joined record has a header and a length of its own.
            let data = joined.get(RawRecord::HEADER_SIZE + 4..).unwrap_or_default();
            return metadata
                .set_feature(Feature::TRACING_DATA, data.to_vec())
                .map(|()| true);
        }
        if matches!(self.split, Split::None) {
            self.split = match Input::new(raw.body(), raw.endian()).u32().map(RecordKind) {
                Some(kind::SIMPLEPERF_TRACING_DATA) => Split::TracingData(Vec::new()),
                _ => Split::Other,
            };
        }
        let Split::TracingData(joined) = &mut self.split else {
            return Ok(false);
        };
        joined.extend_from_slice(raw.body());
        Ok(true)
    }

    pub(super) fn take_tracing_data(
        &mut self,
        len: u64,
        framer: &mut Framer<impl Read>,
        metadata: &mut Metadata,
    ) -> Result<()> {
        self.charge(len)?;
        framer.expect_payload(len);
        let mut data = Vec::new();
        while let piece @ [_, ..] = framer.payload_piece(usize::MAX)? {
            data.extend_from_slice(piece);
        }
        self.names_are_stale = true;
        metadata.set_feature(Feature::TRACING_DATA, data)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.bytes_taken += bytes;
        if self.bytes_taken > limits::METADATA_BYTES {
            return Err(Error::limit("bytes of metadata", limits::METADATA_BYTES));
        }
        Ok(())
    }

    /// Brings the events' names up to date, after a run of metadata records.
    pub(super) fn settle(&mut self, metadata: &mut Metadata) -> Result<()> {
        if std::mem::take(&mut self.names_are_stale) {
            self.changes += 1;
            if self.changes > limits::METADATA_CHANGES {
                return Err(Error::limit(
                    "changes of metadata",
                    limits::METADATA_CHANGES,
                ));
            }
            metadata.resolve_names();
        }
        Ok(())
    }
}

fn event(raw: RawRecord<'_>) -> Result<Event> {
    let size = AttrView::new(raw.body(), raw.endian())
        .map_err(Error::malformed)?
        .size();
    let mut body = Input::new(raw.body(), raw.endian());
    let attr = body.bytes(size).ok_or_else(|| too_short(raw.kind()))?;
    Event::unnamed(attr, raw.endian(), body.words())
}

pub(super) fn too_short(kind: RecordKind) -> Error {
    let name = kind::name(kind).unwrap_or_default();
    Error::malformed(format!(
        "a record of kind {name} is too short for its fields"
    ))
}

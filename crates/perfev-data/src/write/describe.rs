//! Turns metadata into the features and records that perf expects.

use std::collections::BTreeMap;

use perfev_record::{Endian, SampleFlag};

use super::deflate;
use crate::wire::Output;
use crate::{Error, Event, Feature, Metadata, Mode, Result, header, kind, limits};

/// perf 6.1 looks for the ids of a piped event after an attr of its own size, which is this.
/// Newer ones go by the stored size.
const PIPE_ATTR_BYTES: u32 = 128;

const ZSTD: u32 = 1;

pub(super) type Features = BTreeMap<Feature, Vec<u8>>;

/// Refuses metadata with which the records could not be read back.
pub(super) fn check(metadata: &Metadata) -> Result<()> {
    let has_id = |event: &Event| {
        let fields = event.layout().sample_type();
        fields.intersects(SampleFlag::IDENTIFIER | SampleFlag::ID) && !event.ids().is_empty()
    };
    let owns_its_ids = |(index, event): (usize, &Event)| {
        let mut ids = event.ids().iter();
        ids.all(|&id| metadata.event_index(id) == Some(index))
    };
    match metadata.events() {
        [] => Err(Error::invalid("a recording needs at least one event")),
        [_] => Ok(()),
        events if events.iter().all(has_id) && events.iter().enumerate().all(owns_its_ids) => {
            Ok(())
        }
        _ => Err(Error::invalid(
            "to tell several events apart, each needs ids of its own and the sample field IDENTIFIER",
        )),
    }
}

/// Every event's attr, at the smallest size that holds the settings of all.
pub(super) fn attrs(metadata: &Metadata, mode: Mode) -> Result<Vec<Vec<u8>>> {
    let floor = if mode == Mode::Pipe {
        PIPE_ATTR_BYTES
    } else {
        0
    };
    let size = metadata
        .events()
        .iter()
        .map(|event| event.attr().min_size())
        .fold(floor, u32::max);
    let encode = |event: &Event| {
        let mut bytes = Vec::new();
        event
            .attr()
            .encode(metadata.endian(), size, &mut bytes)
            .map_err(Error::invalid)?;
        Ok(bytes)
    };
    metadata.events().iter().map(encode).collect()
}

/// The features to write. Those that describe a particular file's layout are made anew.
pub(super) fn features(metadata: &Metadata, mode: Mode, level: Option<u8>) -> Result<Features> {
    let endian = metadata.endian();
    let mut features: Features = metadata
        .features()
        .map(|(feature, bytes)| (feature, bytes.to_vec()))
        .collect();
    for stale in [
        Feature::AUXTRACE,
        Feature::DIR_FORMAT,
        Feature::COMPRESSED,
        Feature::BUILD_ID,
        Feature::SAMPLE_TIME,
    ] {
        features.remove(&stale);
    }

    let attrs = attrs(metadata, mode)?;
    let mut out = Output::new(endian);
    out.count(attrs.len())
        .count(attrs.first().map_or(0, Vec::len));
    for (event, attr) in metadata.events().iter().zip(&attrs) {
        out.bytes(attr)
            .count(event.ids().len())
            .string(event.name())
            .words(event.ids());
    }
    features.insert(Feature::EVENT_DESC, out.finish());

    if mode == Mode::File && !metadata.build_ids().is_empty() {
        features.insert(Feature::BUILD_ID, build_id_records(metadata)?);
    }
    if mode == Mode::File && endian == Endian::Big {
        // A little-endian perf finds its way in the bitmap by this bit, and else drops all features.
        features
            .entry(Feature::HOSTNAME)
            .or_insert_with(|| out.string("").finish());
    }
    if let Some(level) = level {
        let (version, unknown_ratio) = (0, 0);
        out.u32(version)
            .u32(ZSTD)
            .u32(level.into())
            .u32(unknown_ratio);
        features.insert(
            Feature::COMPRESSED,
            out.u32(deflate::MAX_UNPACKED_BYTES).finish(),
        );
    }
    if metadata.events().iter().any(|event| {
        event
            .layout()
            .sample_type()
            .contains(SampleFlag::BRANCH_STACK)
    }) {
        features.insert(Feature::BRANCH_STACK, Vec::new());
    }
    if features
        .values()
        .map(|bytes| bytes.len() as u64)
        .sum::<u64>()
        > limits::METADATA_BYTES
    {
        return Err(Error::limit("bytes of metadata", limits::METADATA_BYTES));
    }
    Ok(features)
}

fn build_id_records(metadata: &Metadata) -> Result<Vec<u8>> {
    let records = metadata
        .build_ids()
        .iter()
        .map(|build_id| build_id.encode(metadata.endian()));
    Ok(records.collect::<Result<Vec<_>>>()?.concat())
}

/// Records that name the events, so that the names outlive a cut that takes the features.
pub(super) fn name_records(metadata: &Metadata) -> Result<Vec<u8>> {
    let mut out = Output::new(metadata.endian());
    for event in metadata.events() {
        let Some(&id) = event.ids().first() else {
            continue;
        };
        let mut body = Output::new(metadata.endian());
        body.u64(kind::UPDATE_NAME)
            .u64(id)
            .c_string(event.name().as_bytes());
        out.record(kind::EVENT_UPDATE, 0, &body.finish())
            .ok_or_else(|| Error::invalid("an event's name is longer than a record"))?;
    }
    Ok(out.finish())
}

/// A round marker, with a `misc` of 0 or one of the marks.
pub(super) fn round_record(misc: u16, endian: Endian) -> Vec<u8> {
    let mut out = Output::new(endian);
    out.record(kind::FINISHED_ROUND, misc, &[])
        .expect("an empty body fits")
        .finish()
}

/// Everything in pipe mode before the first record.
pub(super) fn pipe_prologue(metadata: &Metadata, level: Option<u8>) -> Result<Vec<u8>> {
    let endian = metadata.endian();
    let too_large = |what: String| {
        Error::invalid(format!(
            "pipe mode has no room for {what}; write a file instead"
        ))
    };
    let mut out = Output::new(endian);
    out.bytes(&header::pipe_header(endian));
    for (event, attr) in metadata.events().iter().zip(attrs(metadata, Mode::Pipe)?) {
        let body = Output::new(endian).bytes(&attr).words(event.ids()).finish();
        out.record(kind::ATTR, 0, &body)
            .ok_or_else(|| too_large(format!("an event with {} ids", event.ids().len())))?;
    }

    let mut features = features(metadata, Mode::Pipe, level)?;
    let tracing_data = features.remove(&Feature::TRACING_DATA).unwrap_or_default();
    for (&feature, bytes) in features.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let body = Output::new(endian)
            .u64(feature.0.into())
            .bytes(bytes)
            .finish();
        // perf tells some features' versions by their length, so there is no padding.
        let written = out.unpadded_record(kind::FEATURE, 0, &body);
        // The name records below stand in for event descriptions that are too long.
        if written.is_none() && feature != Feature::EVENT_DESC {
            return Err(too_large(format!(
                "the {} bytes of the feature {feature}",
                bytes.len()
            )));
        }
    }
    // perf ends its features with an empty one, numbered after the last that it knows. It reads on
    // without that mark, and no number suits every perf: 6.1 takes only 32, which 7.3 tries to parse.

    if !tracing_data.is_empty() {
        out.u32(kind::TRACING_DATA.0).u16(0).u16(16);
        let padded = Output::new(endian).bytes(&tracing_data).align().finish();
        out.count(padded.len()).u32(0).bytes(&padded);
    }
    Ok(out
        .bytes(&name_records(metadata)?)
        .bytes(&build_id_records(metadata)?)
        .bytes(&round_record(kind::BEGIN_MARK, endian))
        .finish())
}

//! Lengths and counts that a recording claims, and the reader must not believe.

use std::io::{self, Read};

use perfev_data::record::encode::AttrBuilder;
use perfev_data::{ErrorKind, Feature, Metadata, Mode, Order, Reader, limits};

use crate::allocator::watch;
use crate::support::{ENDIAN, Outcome, data_end, get_u64, recording, set_u64, tool_record};

/// Reads `bytes` both ways in little memory, and gives the errors' kinds and texts.
fn refusals(bytes: &[u8]) -> [(ErrorKind, String); 2] {
    let (outcomes, usage) = watch(|| {
        [
            Outcome::of_slice(bytes, Order::File),
            Outcome::of_opened(Reader::from_stream(bytes), Order::File),
        ]
    });
    assert!(usage.peak_bytes < 1 << 20, "{usage:?}");
    outcomes.map(|outcome| (outcome.kind().unwrap(), outcome.error.unwrap().to_string()))
}

#[test]
fn a_section_of_2_to_the_60_bytes_is_an_error_at_once() {
    let file = recording((Mode::File, false), 1);
    let first_ids = get_u64(&file, 24) + get_u64(&file, 16) - 8;
    for size_at in [32, 48, first_ids, data_end(&file) + 8] {
        let mut bytes = file.clone();
        set_u64(&mut bytes, size_at, 1 << 60);
        assert!(Reader::from_slice(&bytes).map_or(true, |reader| reader.known_fault().is_some()));
        for (kind, text) in refusals(&bytes) {
            assert_eq!(kind, ErrorKind::Malformed);
            assert!(text.contains("1152921504606846976 bytes"), "{text}");
        }
    }
}

#[test]
fn sections_beyond_the_end_or_the_limits_are_not_allocated() {
    let file = recording((Mode::File, false), 1);
    let entry_bytes = get_u64(&file, 16);
    let first_ids = get_u64(&file, 24) + entry_bytes - 8;
    for (size_at, size, kind) in [
        (
            32,
            (limits::EVENTS + 1) * entry_bytes,
            ErrorKind::LimitExceeded,
        ),
        (32, limits::EVENTS * entry_bytes, ErrorKind::Truncated),
        (first_ids, (limits::IDS + 1) * 8, ErrorKind::LimitExceeded),
        (first_ids, limits::IDS * 8, ErrorKind::Truncated),
        (data_end(&file) + 8, 200 << 20, ErrorKind::Truncated),
        (data_end(&file) + 8, 2000 << 20, ErrorKind::Truncated),
    ] {
        let mut bytes = file.clone();
        set_u64(&mut bytes, size_at, size as u64);
        assert_eq!(refusals(&bytes)[0].0, kind, "{size} at {size_at}");
    }
}

#[test]
fn payloads_that_are_not_there_are_not_allocated() {
    let pipe = recording((Mode::Pipe, false), 1);
    let aux_trace = [&(1_u64 << 60).to_le_bytes()[..], &[0; 32]].concat();
    for (record, kind) in [
        (
            tool_record(66, &(200_u32 << 20).to_le_bytes()),
            ErrorKind::Truncated,
        ),
        (
            tool_record(66, &u32::MAX.to_le_bytes()),
            ErrorKind::LimitExceeded,
        ),
        (tool_record(71, &aux_trace), ErrorKind::Truncated),
        (tool_record(71, &[]), ErrorKind::Malformed),
        (tool_record(83, &[0xff; 16]), ErrorKind::Malformed),
    ] {
        let kinds = refusals(&[&pipe[..], &record].concat()).map(|refusal| refusal.0);
        assert_eq!(kinds, [kind; 2]);
    }
}

#[test]
fn metadata_may_change_only_so_often() {
    let change = [
        tool_record(65, b"\0\0\0\0\0\0\0\0name\0\0\0\0"),
        tool_record(68, &[]),
    ]
    .concat();
    let pipe = recording((Mode::Pipe, false), 1);
    let with_changes = |count: u32| [pipe.clone(), change.repeat(count as usize)].concat();
    let allowed = with_changes(limits::METADATA_CHANGES - 1);
    assert_eq!(Outcome::of_slice(&allowed, Order::File).kind(), None);
    assert_eq!(
        refusals(&with_changes(limits::METADATA_CHANGES))[0].0,
        ErrorKind::LimitExceeded
    );
}

/// The same bytes for ever.
struct Endless(io::Cursor<Vec<u8>>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.position() == self.0.get_ref().len() as u64 {
            self.0.set_position(0);
        }
        self.0.read(buffer)
    }
}

#[test]
fn a_stream_of_endless_metadata_is_refused() {
    let attr = AttrBuilder::new(1, 0).to_bytes(ENDIAN);
    let name = [&2_u64.to_le_bytes()[..], &1_u64.to_le_bytes(), &[0; 65_000]].concat();
    let feature = [&200_u64.to_le_bytes()[..], &[0; 65_000]].concat();
    let pipe = recording((Mode::Pipe, false), 1);
    for (record, words) in [
        (tool_record(64, &attr), "65536 events"),
        (tool_record(78, &name), "bytes of metadata"),
        (tool_record(80, &feature), "bytes of metadata"),
    ] {
        let stream = pipe.chain(Endless(io::Cursor::new(record)));
        let outcome = Outcome::of_opened(Reader::from_stream(stream), Order::Time);
        assert_eq!(
            (outcome.records.len(), outcome.kind()),
            (4, Some(ErrorKind::LimitExceeded))
        );
        assert!(outcome.error.unwrap().to_string().contains(words));
    }
}

/// Zeros, which a sparse file gives for nothing, are valid items of many times their size.
#[test]
fn features_with_millions_of_empty_items_are_not_decoded() {
    const BYTES: usize = 32 << 20;
    let tracing = b"\x17\x08Dtracing0.6\0\0\x08\0\0\0\0header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0";
    for (feature, start) in [
        (Feature::CMDLINE, &[][..]),
        (Feature::EVENT_DESC, &[]),
        (Feature::GROUP_DESC, &[]),
        (Feature::PMU_MAPPINGS, &[]),
        (Feature::CPU_TOPOLOGY, &[]),
        (Feature::HYBRID_TOPOLOGY, &[]),
        (Feature::SIMPLEPERF_META_INFO, &[]),
        (Feature::TRACING_DATA, tracing),
    ] {
        let mut bytes = vec![0; BYTES];
        let start = [start, &2_000_000_u32.to_le_bytes()].concat();
        bytes[..start.len()].copy_from_slice(&start);
        let (outcome, usage) = watch(|| Metadata::new(ENDIAN).set_feature(feature, bytes));
        assert_eq!(
            outcome.unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{feature}"
        );
        assert!(usage.peak_bytes < 1 << 20, "{feature}: {usage:?}");
    }
}

#[test]
fn a_list_of_four_billion_cpus_is_damage() {
    let with_cpus = |list: &str| {
        let len = (list.len() as u32).to_le_bytes();
        let bytes = [&[1, 0, 0, 0, 0, 0, 0, 0][..], &len, list.as_bytes()].concat();
        Metadata::new(ENDIAN).set_feature(Feature::HYBRID_TOPOLOGY, bytes)
    };
    assert!(with_cpus("0-8191").is_ok() && with_cpus("0-4294967295").is_err());
}

#[cfg(feature = "zstd")]
mod compression {
    use super::*;

    fn with_payload(payload: &[u8]) -> Vec<u8> {
        [recording((Mode::Pipe, false), 1), tool_record(81, payload)].concat()
    }

    #[test]
    fn a_decompression_bomb_is_refused() {
        let filler = tool_record(1000, &[0; 65_528 - 8]).repeat(2_000);
        let bomb = with_payload(&zstd::bulk::compress(&filler, 1).unwrap());
        assert_eq!(refusals(&bomb)[0].0, ErrorKind::LimitExceeded);
    }

    #[test]
    fn a_window_of_a_gibibyte_is_refused() {
        let frame_header = [0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 0, 0, 0];
        let (kind, text) = &refusals(&with_payload(&frame_header))[0];
        assert_eq!(*kind, ErrorKind::LimitExceeded);
        assert!(text.contains("too much memory"), "{text}");
    }

    #[test]
    fn compressed_records_do_not_nest() {
        let nested = zstd::bulk::compress(&tool_record(81, b"more"), 1).unwrap();
        assert!(
            refusals(&with_payload(&nested))[0]
                .1
                .contains("inside another")
        );
    }
}

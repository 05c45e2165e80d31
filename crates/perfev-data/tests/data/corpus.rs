//! Public recordings by perf and simpleperf, against values that independent readers agreed on.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use perfev_data::record::{EventType, Record, RecordKind};
use perfev_data::{ErrorKind, Feature, Metadata, Order, Reader, Warning, kind};
use perfev_testkit::{Need, corpus, require};
use serde_json::{Value, json};

use crate::support::{Outcome, Trickle, flavours, record_with};

fn path(name: &str) -> PathBuf {
    corpus().unwrap().join("files").join(name)
}

fn metadata(name: &str) -> Metadata {
    Reader::open(path(name)).unwrap().metadata().clone()
}

fn names(metadata: &Metadata) -> Vec<&str> {
    metadata.events().iter().map(|event| event.name()).collect()
}

/// The name, bytes and expected values of each file that this build can read.
fn files() -> impl Iterator<Item = (String, Vec<u8>, Value)> {
    let text = std::fs::read(corpus().unwrap().join("expected.json")).unwrap();
    let expected: BTreeMap<String, Value> = serde_json::from_slice(&text).unwrap();
    assert!(!expected.is_empty());
    let readable = expected
        .into_iter()
        .filter(|(name, _)| cfg!(feature = "zstd") || !name.contains("zstd"));
    readable.map(|(name, values)| {
        let bytes = std::fs::read(path(&name)).unwrap();
        (name, bytes, values)
    })
}

fn check_totals(name: &str, mut reader: Reader<impl Read>, expected: &Value) {
    let mut counts = BTreeMap::<String, u64>::new();
    let mut period_sum = 0;
    while let Some(entry) = reader
        .next_entry()
        .unwrap_or_else(|error| panic!("{name}: {error}"))
    {
        let record = entry.record();
        if record.kind().is_kernel() {
            assert!(!matches!(record, Record::Unknown(_)), "{name}: {record}");
            assert!(entry.event().is_some(), "{name}: {record}");
            *counts.entry(record.kind().to_string()).or_default() += 1;
        }
        if let Record::Sample(sample) = record {
            period_sum += sample.recorded_period().unwrap_or(0);
        }
    }
    assert_eq!(json!(counts), expected["records"], "{name}");
    if let Some(expected) = expected["period_sum"].as_u64() {
        assert_eq!(period_sum, expected, "{name}");
    }
}

#[test]
fn every_file_gives_the_expected_totals_in_both_orders() {
    require!(Need::Corpus);
    for (name, bytes, expected) in files() {
        check_totals(&name, Reader::open(path(&name)).unwrap(), &expected);
        check_totals(
            &name,
            Reader::from_slice(&bytes).unwrap().with_order(Order::File),
            &expected,
        );
    }
}

#[test]
fn every_file_reads_from_a_stream_that_cannot_seek() {
    require!(Need::Corpus);
    for (name, bytes, expected) in files() {
        check_totals(
            &name,
            Reader::from_stream(Trickle(&bytes, 61)).unwrap(),
            &expected,
        );
        let mut streamed = Reader::from_stream(&bytes[..]).unwrap();
        Outcome::of(&mut streamed);
        assert_eq!(
            names(streamed.metadata()),
            names(&metadata(&name)),
            "{name}"
        );
    }
}

/// Encoding a record from its decoded fields alone shows that none was skipped or misplaced.
#[test]
fn every_field_of_every_record_is_decoded_with_its_own_events_layout() {
    require!(Need::Corpus);
    for (name, bytes, _) in files() {
        let mut reader = Reader::from_slice(&bytes).unwrap();
        while let Some(entry) = reader.next_entry().unwrap() {
            let (Record::Sample(sample), Some(event)) = (entry.record(), entry.event()) else {
                assert_ne!(entry.record().kind(), RecordKind::SAMPLE, "{name}");
                assert!(!entry.record().to_string().is_empty());
                continue;
            };
            assert_eq!(sample.sample_type(), event.attr().sample_type(), "{name}");
            assert!(
                sample.id().is_none_or(|id| event.ids().contains(&id)),
                "{name}"
            );
            let mut encoded = Vec::new();
            entry
                .record()
                .encode(entry.metadata().endian(), &mut encoded)
                .unwrap();
            assert_eq!(
                encoded.len(),
                sample.raw().bytes().len(),
                "{name}: {}",
                entry.record()
            );
            if let Some(format) = entry.tracepoint_format() {
                let decode = |data| format.decode(data, entry.metadata().endian()).unwrap();
                let common_type = sample
                    .raw_data()
                    .map(|data| decode(data).get("common_type"));
                assert!(common_type.is_none_or(|id| id.unwrap().as_u64() == Some(format.id())));
            }
        }
    }
}

#[test]
fn time_order_is_a_stable_sort_of_file_order() {
    require!(Need::Corpus);
    for (name, bytes, _) in files() {
        let timed = |order| {
            let mut reader = Reader::from_slice(&bytes).unwrap().with_order(order);
            let mut records = Vec::new();
            while let Some(entry) = reader.next_entry().unwrap() {
                if let (Record::Sample(sample), Some(time)) =
                    (entry.record(), entry.record().time())
                {
                    records.push((time, sample.raw().bytes().to_vec()));
                }
            }
            records
        };
        let mut expected = timed(Order::File);
        expected.sort_by_key(|record| record.0);
        assert!(timed(Order::Time) == expected, "{name}");
    }
}

#[test]
fn rewriting_preserves_every_kernel_record_and_the_metadata() {
    require!(Need::Corpus);
    for (name, bytes, _) in files() {
        let (original, before) = (Outcome::of_slice(&bytes, Order::File), metadata(&name));
        for flavour in flavours() {
            let copy = record_with(flavour, before.clone(), |writer| {
                let mut reader = Reader::from_slice(&bytes).unwrap().with_order(Order::File);
                while let Some(entry) = reader.next_entry().unwrap() {
                    if entry.record().kind().is_kernel() {
                        writer.write(entry.record().raw()).unwrap();
                    }
                }
            });
            let mut reader = Reader::from_slice(&copy).unwrap().with_order(Order::File);
            let copied = Outcome::of(&mut reader);
            assert_eq!(copied.kind(), None, "{name} as {flavour:?}");
            assert!(
                copied.contents() == original.contents(),
                "{name} as {flavour:?}"
            );
            let after = reader.metadata();
            assert_eq!(names(after), names(&before), "{name} as {flavour:?}");
            assert_eq!(
                after.build_ids(),
                before.build_ids(),
                "{name} as {flavour:?}"
            );
            // The writer adds the formats that the original lacks.
            let lacking = before.events().iter().filter(|event| {
                EventType(event.attr().event_type()) == EventType::TRACEPOINT
                    && before.tracepoint_format(event).is_none()
            });
            assert_eq!(
                after.tracepoints().count(),
                before.tracepoints().count() + lacking.count(),
                "{name} as {flavour:?}"
            );
            assert_eq!(after.cpu_topology(), before.cpu_topology());
        }
    }
}

#[test]
#[cfg(not(feature = "zstd"))]
fn compressed_records_ask_for_the_zstd_feature() {
    require!(Need::Corpus);
    let opened = Reader::open(path("pipe-zstd2-dwarf-6.16.data"));
    let error = Outcome::of_opened(opened, Order::Time).error.unwrap();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("`zstd` feature"), "{error}");
}

#[test]
fn text_after_the_last_record_is_a_warning() {
    require!(Need::Corpus);
    let mut reader = Reader::open(path("pipe-zstd2-trailing-text-6.16.data")).unwrap();
    if Outcome::of(&mut reader).kind() == Some(ErrorKind::Unsupported) && !cfg!(feature = "zstd") {
        return;
    }
    let warnings = reader.warnings();
    assert!(matches!(
        warnings[..],
        [Warning::TrailingText {
            offset: 31_808,
            bytes: 143,
            ..
        }]
    ));
    assert!(warnings[0].to_string().contains("143 bytes"));
}

#[test]
fn tracing_data_is_read_after_inside_and_across_records() {
    require!(Need::Corpus);
    for (name, events) in [
        ("pipe-tracepoints-6.6.data", 10),
        ("tracepoints-6.6.data", 10),
        ("simpleperf-tracepoint.data", 1),
        ("simpleperf-tracepoint-dynamic.data", 1),
        ("simpleperf-split-records.data", 200),
    ] {
        let metadata = metadata(name);
        let mut with_format = 0;
        for event in metadata.events() {
            if let Some(format) = metadata.tracepoint_format(event) {
                assert!(
                    event.name().ends_with(format.name()),
                    "{name}: {}",
                    event.name()
                );
                with_format += 1;
            }
        }
        assert_eq!(with_format, events, "{name}");
    }
}

#[test]
fn events_are_named_wherever_the_recorder_kept_the_names() {
    require!(Need::Corpus);
    assert_eq!(
        names(&metadata("simpleperf-offcpu.data")),
        ["cpu-clock", "sched:sched_switch"]
    );
    assert_eq!(names(&metadata("pipe-throttled-3.4.data")), ["cycles"]);
    assert_eq!(names(&metadata("pipe-features-4.16.data")), ["cpu-clock"]);
    assert_eq!(
        names(&metadata("hybrid-5.15.data")),
        ["cpu_core/cycles:ppp/", "cpu_atom/cycles:ppp/", "dummy:HG"]
    );
}

/// The values are those that `perf report --header-only -I` and `perf buildid-list` print.
#[test]
fn features_have_the_values_that_perf_shows() {
    require!(Need::Corpus);
    let hybrid = metadata("hybrid-5.15.data");
    assert_eq!(hybrid.arch().unwrap(), "x86_64");
    assert_eq!(hybrid.os_release().unwrap(), "5.15.140-21013-ge5249718105d");
    assert_eq!(hybrid.cpu_count().unwrap().online, 12);
    let kinds = hybrid.hybrid_topology().unwrap();
    let kinds: Vec<_> = kinds
        .iter()
        .map(|pmu| format!("{} {}", pmu.name, pmu.cpus))
        .collect();
    assert_eq!(kinds, ["cpu_core 0-3", "cpu_atom 4-11"]);
    let topology = hybrid.cpu_topology().unwrap();
    assert_eq!(
        (
            topology.sockets.len(),
            topology.dies.len(),
            topology.cores.len()
        ),
        (1, 1, 10)
    );
    assert_eq!(
        (topology.cpus[2].core, topology.cpus[2].socket),
        (Some(4), Some(0))
    );
    assert!(
        hybrid
            .pmu_mappings()
            .unwrap()
            .iter()
            .any(|pmu| pmu.event_type == 7 && pmu.name == "cpu_atom")
    );
    assert_eq!(hybrid.feature(Feature::CACHE).unwrap().len(), 5508);
    let paths: Vec<_> = hybrid.build_ids().iter().map(|id| id.path()).collect();
    assert_eq!(paths, [&b"[kernel.kallsyms]"[..], b"[vdso]"]);

    let groups = metadata("group-desc-4.14.data").groups().unwrap();
    assert_eq!(
        (groups.len(), &groups[0].name, &groups[0].events),
        (1, &None, &(0..2))
    );
    assert_eq!(metadata("remmap-3.2.data").numa_nodes().unwrap().len(), 2);
    assert_eq!(metadata("sleep-6.16.data").clock().unwrap().id, 1);
}

#[test]
fn hardware_trace_is_read_skipped_and_rewritten() {
    require!(Need::Corpus);
    fn traces(mut reader: Reader<impl Read>) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut traces = Vec::new();
        while let Some(entry) = reader.next_entry().unwrap() {
            let (trace, record) = (entry.aux_trace(), entry.record().raw().bytes().to_vec());
            assert_eq!(trace.is_some(), entry.record().kind() == kind::AUXTRACE);
            let mut data = Vec::new();
            reader.aux_data().read_to_end(&mut data).unwrap();
            assert_eq!(data.len() as u64, trace.map_or(0, |trace| trace.size));
            traces.extend(trace.map(|_| (record, data)));
        }
        traces
    }

    let name = "intel-pt-4.14.data";
    let found = traces(Reader::open(path(name)).unwrap());
    assert_eq!(found.len(), 2);
    // Every Intel PT trace begins with a synchronisation packet.
    assert!(
        found
            .iter()
            .all(|(_, data)| data.starts_with(&[0x02, 0x82, 0x02, 0x82]))
    );
    for flavour in flavours() {
        let copy = record_with(flavour, metadata(name), |writer| {
            for (record, data) in &found {
                let raw = perfev_data::record::RawRecord::new(record, crate::support::ENDIAN);
                writer.write_aux_trace(raw.unwrap(), data).unwrap();
            }
        });
        assert!(traces(Reader::from_slice(&copy).unwrap()) == found);
    }
}

#[test]
fn both_kinds_of_mapping_record_have_one_view() {
    require!(Need::Corpus);
    let mut reader = Reader::open(path("branch-4.14.data")).unwrap();
    let (mut mappings, mut hits) = (Vec::new(), BTreeMap::new());
    while let Some(entry) = reader.next_entry().unwrap() {
        match entry.record() {
            Record::Mmap(map) => mappings.push((map.addr(), map.len(), map.raw().kind())),
            Record::Sample(sample) => {
                let ip = sample.ip().unwrap();
                let map = mappings
                    .iter()
                    .rfind(|(addr, len, _)| ip.wrapping_sub(*addr) < *len);
                *hits.entry(map.unwrap().2).or_insert(0) += 1;
            }
            _ => {}
        }
    }
    assert_eq!(
        hits.into_keys().collect::<Vec<_>>(),
        [RecordKind::MMAP, RecordKind::MMAP2]
    );
}

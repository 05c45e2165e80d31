//! What the writer makes.

use std::fs::File;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};

use perfev_data::record::encode::AttrBuilder;
use perfev_data::record::{CpuMode, Endian, RawRecord, SampleFlag};
use perfev_data::{
    BuildId, Error, ErrorKind, Event, Feature, Metadata, Mode, Order, Reader, Writer, WriterOptions,
};
use perfev_testkit::{Need, require};

use crate::support::{
    ENDIAN, Outcome, begin, flavours, metadata, perf_script, record_with, recording, round, sample,
    tool_record, write_all,
};

#[test]
fn metadata_comes_back_as_it_was_given() {
    for flavour in flavours() {
        let bytes = recording(flavour, 2);
        let reader = Reader::from_slice(&bytes).unwrap();
        let found = reader.metadata();
        assert_eq!(reader.mode(), flavour.0);
        assert_eq!(
            found.compression().map(|used| used.level),
            flavour.1.then_some(1)
        );
        assert_eq!(
            (found.events()[0].name(), found.events()[0].ids()),
            ("my-clock", &[1, 2][..])
        );
        assert_eq!(
            found.tracepoint_format(&found.events()[1]).unwrap().name(),
            "tick"
        );
        assert_eq!(found.hostname().unwrap(), "box");
        assert_eq!(found.groups(), metadata().groups());
        assert_eq!(found.build_ids(), metadata().build_ids());
        assert_eq!(
            found.sample_times(),
            (flavour.0 == Mode::File).then_some(110..=220)
        );
    }
}

#[test]
fn perf_reads_every_flavour_with_names_and_tracepoint_fields() {
    require!(Need::Tool("perf"));
    for flavour in flavours() {
        let text = perf_script(&recording(flavour, 3));
        assert_eq!(text.matches("app demo:tick: count=42").count(), 3, "{text}");
        assert_eq!(text.matches("app my-clock:").count(), 3, "{text}");
    }
}

#[test]
fn the_attr_is_as_small_as_the_settings_and_perf_allow() {
    let size = |mode, attr: AttrBuilder| {
        let mut metadata = Metadata::new(ENDIAN);
        metadata
            .add_event(Event::new("e", &attr.to_bytes(ENDIAN), ENDIAN, []).unwrap())
            .unwrap();
        let bytes = record_with((mode, false), metadata, |_| {});
        assert_eq!(Outcome::of_slice(&bytes, Order::Time).kind(), None);
        Reader::from_slice(&bytes).unwrap().metadata().events()[0]
            .attr()
            .size()
    };
    assert_eq!(size(Mode::File, AttrBuilder::new(1, 0)), 64);
    assert_eq!(
        size(Mode::File, AttrBuilder::new(1, 0).sample_regs_user(1)),
        96
    );
    assert_eq!(size(Mode::Pipe, AttrBuilder::new(1, 0)), 128);
}

#[test]
fn large_records_survive_compression_however_well_they_shrink() {
    let metadata = metadata();
    // Not at all, by a quarter, and to almost nothing.
    for mask in [u64::MAX, 0x3f3f_3f3f_3f3f_3f3f, 0] {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        let mut noise = std::iter::repeat_with(|| {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state & mask
        });
        let mut records = Vec::new();
        for time in 1..=20 {
            let frames: Vec<_> = noise.by_ref().take(8_180).collect();
            sample(&metadata, time, &frames, &mut records);
        }
        for flavour in flavours() {
            let bytes = record_with(flavour, metadata.clone(), |w| {
                write_all(w, &records).unwrap()
            });
            let read = Outcome::of_slice(&bytes, Order::Time).records;
            assert!(
                read.into_iter()
                    .map(|record| record.1)
                    .collect::<Vec<_>>()
                    .concat()
                    == records
            );
            if perfev_testkit::needs_met(&[Need::Tool("perf")]) {
                let text = perf_script(&bytes);
                assert_eq!(text.matches("my-clock:").count(), 20, "{flavour:?}: {text}");
            }
        }
    }
}

#[test]
#[cfg(feature = "zstd")]
fn the_dullest_records_stay_within_the_limit_on_expansion() {
    let record = tool_record(9, &[&1_u64.to_le_bytes()[..], &[0; 65_512]].concat());
    let count = 1_000;
    let bytes = record_with((Mode::Pipe, true), metadata(), |writer| {
        (0..count).for_each(|_| write_all(writer, &record).unwrap());
    });
    let start = recording((Mode::Pipe, true), 0).len() - 16;
    let packed: usize = perfev_data::record::RawRecords::new(&bytes[start..], ENDIAN)
        .map(|raw| raw.unwrap().body().len())
        .sum();
    let ratio = (count * record.len() / packed) as u64;
    assert!(
        (1_000..perfev_data::limits::EXPANSION_RATIO).contains(&ratio),
        "{ratio}"
    );
}

#[test]
fn a_feature_keeps_its_length() {
    let mut metadata = metadata();
    metadata
        .set_feature(Feature::CLN_SIZE, vec![64, 0, 0, 0])
        .unwrap();
    for flavour in flavours() {
        let bytes = record_with(flavour, metadata.clone(), |_| {});
        let reader = Reader::from_slice(&bytes).unwrap();
        assert_eq!(
            reader.metadata().feature(Feature::CLN_SIZE).unwrap(),
            [64, 0, 0, 0]
        );
    }
}

#[test]
fn perf_finds_the_features_of_a_big_endian_file_without_a_host_name() {
    require!(Need::Tool("perf"));
    let mut metadata = Metadata::new(Endian::Big);
    let attr = AttrBuilder::new(1, 0).to_bytes(Endian::Big);
    metadata
        .add_event(Event::new("e", &attr, Endian::Big, [1]).unwrap())
        .unwrap();
    metadata.set_os_release("9.9.9");
    let file = tempfile::NamedTempFile::new().unwrap();
    Writer::file(file.as_file(), metadata)
        .unwrap()
        .finish()
        .unwrap();
    let mut perf = std::process::Command::new("perf");
    let output = perf
        .args(["report", "--header-only", "-i"])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("9.9.9"),
        "{output:?}"
    );
}

#[test]
fn what_the_format_cannot_hold_is_refused() {
    fn refused<T>(result: Result<T, Error>) -> bool {
        result.is_err_and(|error| error.kind() == ErrorKind::InvalidInput)
    }
    let with_events = |count, ids: u64| {
        let mut metadata = Metadata::new(ENDIAN);
        let event = Event::new(
            "e",
            &AttrBuilder::new(1, 0).to_bytes(ENDIAN),
            ENDIAN,
            1..=ids,
        );
        let event = event.unwrap();
        (0..count).for_each(|_| _ = metadata.add_event(event.clone()).unwrap());
        metadata
    };
    assert!(refused(Writer::pipe(io::sink(), with_events(0, 1))));
    assert!(refused(Writer::pipe(io::sink(), with_events(2, 1))));
    assert!(refused(Writer::pipe(io::sink(), with_events(1, 9_000))));
    let attr = AttrBuilder::new(1, 0).sample_type(SampleFlag::IDENTIFIER);
    let event = |name| Event::new(name, &attr.to_bytes(ENDIAN), ENDIAN, [1]);
    assert!(refused(event("a\0b")));
    let mut shared_id = metadata();
    shared_id.add_event(event("e").unwrap()).unwrap();
    assert!(refused(Writer::pipe(io::sink(), shared_id)));
    assert!(refused(BuildId::new(&[b'a'; 4096], &[1], CpuMode::USER)));
    assert!(refused(
        WriterOptions::new()
            .compression(23)
            .pipe(io::sink(), metadata())
    ));
    assert!(refused(
        metadata().set_feature(Feature::CMDLINE, vec![1, 0, 0, 0])
    ));
    assert!(refused(metadata().add_group(None, 1..2)));
    assert!(refused(BuildId::new(b"/a", &[0; 21], CpuMode::USER)));

    let mut writer = Writer::pipe(io::sink(), metadata()).unwrap();
    assert!(refused(writer.write(
        RawRecord::new(&[0, 0, 0, 9, 0, 0, 0, 8], Endian::Big).unwrap()
    )));
    for kind in [64, 71, 81] {
        assert!(refused(writer.write(
            RawRecord::new(&tool_record(kind, &[]), ENDIAN).unwrap()
        )));
    }
}

#[test]
fn a_build_id_matches_its_file_alone() {
    let id = BuildId::new(b"/a", &[7; 16], CpuMode::USER).unwrap();
    assert!(
        id.matches(&[7; 16]) && !id.matches(&[7; 15]) && !id.matches(&[7; 17]) && !id.matches(&[])
    );
    assert!(
        BuildId::new(b"/a", &[7; 20], CpuMode::USER)
            .unwrap()
            .matches(&[7; 32])
    );
}

#[test]
fn the_public_types_cross_threads() {
    fn is_send_and_sync<T: Send + Sync>() {}
    is_send_and_sync::<(
        Reader<File>,
        Writer<File>,
        Error,
        perfev_data::AuxData<'_, File>,
    )>();
    fn is_plain<T: Send + Sync + Clone + UnwindSafe + RefUnwindSafe>() {}
    is_plain::<(
        Metadata,
        perfev_data::Entry<'_>,
        perfev_data::Warning,
        WriterOptions,
    )>();
}

fn without_formats(name: &str) -> Metadata {
    let (given, mut bare) = (metadata(), Metadata::new(ENDIAN));
    let [clock, tick] = given.events() else {
        unreachable!()
    };
    bare.add_event(clock.clone()).unwrap();
    bare.add_event(Event::new(name, tick.attr().bytes(), ENDIAN, [3]).unwrap())
        .unwrap();
    bare
}

#[test]
fn a_tracepoint_without_its_format_gets_one_that_perf_reads() {
    for (flavour, name) in flavours().zip(
        ["demo:tick", "a b", "demo:tick/period=1/k", "9:\n"]
            .iter()
            .cycle(),
    ) {
        let mut sink = io::Cursor::new(Vec::new());
        let mut writer = begin(flavour, without_formats(name), &mut sink).unwrap();
        write_all(&mut writer, &round(&metadata(), 0)).unwrap();
        writer.finish().unwrap();

        let reader = Reader::from_slice(sink.get_ref()).unwrap();
        let tick = &reader.metadata().events()[1];
        assert_eq!(tick.name(), *name);
        assert!(
            reader
                .metadata()
                .tracepoint_format(tick)
                .unwrap()
                .field("count")
                .is_none()
        );
        if Need::Tool("perf").is_met() {
            let text = perf_script(sink.get_ref());
            assert_eq!(text.matches("app ").count(), 2, "{text}");
        }
    }
}

#[test]
fn a_clock_and_the_pmus_come_back_as_they_were_given() {
    let (mut given, wall_time) = (metadata(), std::time::Duration::new(1_700_000_000, 5));
    given.set_clock(4, 99, wall_time);
    given.set_pmu_mappings(&[(1, "software"), (8, "cpu_atom")]);
    let mut bytes = Vec::new();
    Writer::pipe(&mut bytes, given).unwrap().finish().unwrap();

    let reader = Reader::from_slice(&bytes).unwrap();
    let clock = reader.metadata().clock().unwrap();
    assert_eq!((clock.id, clock.time, clock.wall_time), (4, 99, wall_time));
    let pmus = reader.metadata().pmu_mappings().unwrap();
    assert_eq!(
        (pmus.len(), pmus[1].event_type, &*pmus[1].name),
        (2, 8, "cpu_atom")
    );
}

#[test]
fn a_newer_perf_reads_a_pipe_without_complaint() {
    require!(NewerPerf);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, recording((Mode::Pipe, false), 3)).unwrap();
    let mut perf = perfev_testkit::newer_perf();
    perf.args(["script", "-F", "comm,event", "-i", "-"]);
    let output = perf.stdin(File::open(&file).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(
        String::from_utf8_lossy(&output.stdout)
            .matches("app")
            .count(),
        6
    );
}

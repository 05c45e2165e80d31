//! What the writer makes, also when it is stopped halfway.

use std::fs::File;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::process::Command;

use perfev_data::record::encode::AttrBuilder;
use perfev_data::record::{CpuMode, Endian, RawRecord};
use perfev_data::{
    BuildId, Error, ErrorKind, Event, Feature, Metadata, Mode, Order, Reader, Writer, WriterOptions,
};
use perfev_testkit::{Need, require};

use crate::support::{
    ENDIAN, Outcome, flavours, metadata, record_with, recording, round, sample, tool_record,
    write_all,
};

/// A file that holds only so much, and remembers each state it has been in.
#[derive(Default)]
struct Disk {
    file: Cursor<Vec<u8>>,
    capacity: Option<u64>,
    states: Vec<Vec<u8>>,
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self
            .capacity
            .map_or(u64::MAX, |all| all.saturating_sub(self.file.position()));
        if room == 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let count = self
            .file
            .write(&bytes[..(bytes.len() as u64).min(room) as usize])?;
        self.states.push(self.file.get_ref().clone());
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Disk {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

fn perf_script(bytes: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut perf = Command::new("perf");
    perf.args([
        "script",
        "-F",
        "sw:comm,event",
        "-F",
        "trace:comm,event,trace",
        "-i",
    ]);
    if Mode::detect(bytes) == Some(Mode::Pipe) {
        perf.arg("-").stdin(File::open(&file).unwrap());
    } else {
        perf.arg(file.path());
    }
    let output = perf.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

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
fn large_incompressible_records_survive_compression() {
    let metadata = metadata();
    let mut records = Vec::new();
    let mut noise = (1..).map(|n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(n as u32));
    for time in 1..=20 {
        sample(
            &metadata,
            time,
            &noise.by_ref().take(8_180).collect::<Vec<_>>(),
            &mut records,
        );
    }
    for flavour in flavours() {
        let bytes = record_with(flavour, metadata.clone(), |w| {
            write_all(w, &records).unwrap()
        });
        let outcome = Outcome::of_slice(&bytes, Order::Time);
        assert!(
            outcome
                .records
                .into_iter()
                .flat_map(|record| record.1)
                .eq(records.iter().copied())
        );
    }
}

#[test]
fn a_file_opens_after_any_write_with_all_that_was_flushed() {
    let metadata = metadata();
    let mut disk = Disk::default();
    let mut writer = Writer::file(&mut disk, metadata.clone()).unwrap();
    for number in 0..3 {
        write_all(&mut writer, &round(&metadata, number)).unwrap();
        writer.flush().unwrap();
    }
    writer.finish().unwrap();

    let (finished, unfinished) = disk.states.split_last().unwrap();
    let mut counts = Vec::new();
    for state in unfinished {
        let mut reader = Reader::from_slice(state).unwrap();
        assert_eq!(reader.metadata().events()[0].name(), "my-clock");
        let outcome = Outcome::of(&mut reader);
        assert_eq!(outcome.kind(), Some(ErrorKind::Unfinished));
        counts.push(outcome.records.len());
    }
    counts.dedup();
    assert_eq!(counts, [0, 4, 8, 12]);
    assert_eq!(Outcome::of_slice(finished, Order::Time).kind(), None);
}

#[test]
fn a_full_disk_leaves_a_file_with_the_records_that_fitted() {
    let metadata = metadata();
    let mut disk = Disk {
        capacity: Some(50_000),
        ..Disk::default()
    };
    let mut writer = Writer::file(&mut disk, metadata.clone()).unwrap();
    let error = (0..).find_map(|number| write_all(&mut writer, &round(&metadata, number)).err());
    assert_eq!(
        error.unwrap().io_error().unwrap().kind(),
        io::ErrorKind::StorageFull
    );
    assert!(write_all(&mut writer, &round(&metadata, 0)).is_err());
    assert!(writer.finish().is_err());

    let outcome = Outcome::of_slice(disk.file.get_ref(), Order::File);
    assert_eq!(outcome.kind(), Some(ErrorKind::Unfinished));
    assert!(outcome.records.last().unwrap().2 > 48_000);
    if perfev_testkit::needs_met(&[Need::Tool("perf")]) {
        let ticks = outcome
            .records
            .iter()
            .filter(|record| record.0 == Some(1))
            .count();
        assert_eq!(
            perf_script(disk.file.get_ref()).matches("count=42").count(),
            ticks
        );
    }
}

#[test]
fn dropping_the_writer_keeps_its_records_and_late_build_ids() {
    let metadata = metadata();
    let late = BuildId::new(b"/lib/late.so", &[9; 20], CpuMode::USER).unwrap();
    let mut sink = Cursor::new(Vec::new());
    let mut writer = Writer::file(&mut sink, metadata.clone()).unwrap();
    write_all(&mut writer, &round(&metadata, 0)).unwrap();
    writer.add_build_id(late.clone()).unwrap();
    drop(writer);

    let mut reader = Reader::from_slice(sink.get_ref()).unwrap();
    assert_eq!(Outcome::of(&mut reader).records.len(), 4);
    assert_eq!(reader.metadata().build_ids().last(), Some(&late));
}

#[test]
fn a_recording_may_begin_anywhere_in_its_file() {
    let mut sink = Cursor::new(vec![0xaa; 1000]);
    sink.set_position(1000);
    let mut writer = Writer::file(&mut sink, metadata()).unwrap();
    write_all(&mut writer, &round(&metadata(), 0)).unwrap();
    writer.finish().unwrap();
    sink.set_position(1000);
    let outcome = Outcome::of_opened(Reader::new(sink), Order::Time);
    assert_eq!((outcome.records.len(), outcome.kind()), (4, None));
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
        Metadata,
        Error,
        perfev_data::Entry<'_>,
    )>();
}

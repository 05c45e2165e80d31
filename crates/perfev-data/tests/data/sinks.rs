//! The writer on outputs that are full, closed, slow or abandoned.

use std::fs::File;
use std::io::{self, Cursor, Seek, SeekFrom, Write};

use perfev_data::record::CpuMode;
use perfev_data::{BuildId, Error, ErrorKind, Mode, Order, Reader, Writer};
use perfev_testkit::{Need, Reluctant};

use crate::support::{
    Outcome, begin, flavours, metadata, perf_script, recording, round, write_all,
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

/// Writes what [`recording`] does, a round at a time.
fn record(flavour: (Mode, bool), sink: impl Write + Seek) -> Result<u64, Error> {
    let metadata = metadata();
    let mut writer = begin(flavour, metadata.clone(), sink)?;
    for number in 0..3 {
        write_all(&mut writer, &round(&metadata, number))?;
        writer.finish_round()?;
        writer.flush()?;
    }
    writer.finish()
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
fn short_and_interrupted_writes_change_nothing() {
    for flavour in flavours() {
        let mut sink = Cursor::<Vec<u8>>::default();
        record(flavour, &mut Reluctant::new(&mut sink)).unwrap();
        assert!(sink.into_inner() == recording(flavour, 3), "{flavour:?}");
    }
}

#[test]
fn an_output_that_ends_anywhere_gives_an_error_and_no_recording_that_seems_whole() {
    for flavour in flavours() {
        let bytes = recording(flavour, 3);
        let whole = Outcome::of_slice(&bytes, Order::File).records;
        for capacity in (0..bytes.len() as u64).rev().step_by(3) {
            let mut disk = Disk {
                capacity: Some(capacity),
                ..Disk::default()
            };
            let error = io::Error::from(record(flavour, &mut disk).unwrap_err());
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            let outcome = Outcome::of_slice(disk.file.get_ref(), Order::File);
            assert!(
                whole.starts_with(&outcome.records),
                "{flavour:?} {capacity}"
            );
            assert!(
                outcome.error.is_some() || outcome.records.is_empty(),
                "{flavour:?} {capacity}"
            );
        }
    }
}

#[test]
fn a_closed_pipe_is_an_error_from_then_on() {
    let (reading, writing) = io::pipe().unwrap();
    let mut writer = Writer::pipe(writing, metadata()).unwrap();
    drop(reading);
    // Another test's child may hold the other end for a moment, until its exec.
    let records = round(&metadata(), 0);
    let first = std::iter::repeat_with(|| write_all(&mut writer, &records)).find_map(Result::err);
    for error in [
        first,
        write_all(&mut writer, &records).err(),
        writer.finish().err(),
    ] {
        assert_eq!(
            io::Error::from(error.unwrap()).kind(),
            io::ErrorKind::BrokenPipe
        );
    }
}

#[test]
fn a_writer_that_is_dropped_leaves_an_unfinished_recording() {
    for flavour in flavours() {
        let mut sink = Cursor::new(Vec::new());
        let mut writer = begin(flavour, metadata(), &mut sink).unwrap();
        write_all(&mut writer, &round(&metadata(), 0)).unwrap();
        drop(writer);
        let outcome = Outcome::of_slice(sink.get_ref(), Order::Time);
        assert_eq!(
            (outcome.records.len(), outcome.kind()),
            (4, Some(ErrorKind::Unfinished))
        );
    }
}

#[test]
fn a_file_that_only_appends_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let appending = File::options().append(true).open(&file).unwrap();
    let error = Writer::file(appending, metadata()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(record((Mode::File, false), io::empty()).is_ok());
}

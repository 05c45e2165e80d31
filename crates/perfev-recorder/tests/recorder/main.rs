//! The recorder as a program uses it. The command's tests cover what flags can reach.

#![cfg(target_os = "linux")]

#[cfg(feature = "profile")]
mod leaves;
#[cfg(feature = "profile")]
mod own_profile;

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use perfev::{HeldCommand, Record, Target};
use perfev_data::Reader;
use perfev_recorder::{Error, Notice, Output, Rate, Recorder, RecorderBuilder};
use perfev_testkit::{Pages, require};

fn faults() -> RecorderBuilder {
    let mut settings = Recorder::builder();
    settings
        .events(&"page-faults".parse().unwrap())
        .rate(Rate::Period(1))
        .data_addresses(true)
        .target(Target::this_thread());
    settings
}

/// How many samples fell in each of `regions`. Each must lie in code that the recording maps.
fn hits<const N: usize>(bytes: &[u8], regions: [&Pages; N]) -> [usize; N] {
    let mut reader = Reader::from_slice(bytes).unwrap();
    let (mut code, mut hits) = (Vec::new(), [0; N]);
    while let Some(entry) = reader.next_entry().unwrap() {
        match entry.record() {
            Record::Mmap(map) if map.is_executable() => {
                code.push(map.addr()..map.addr() + map.len())
            }
            Record::Sample(sample) => {
                assert!(
                    code.iter()
                        .any(|range| range.contains(&sample.ip().unwrap()))
                );
                for (count, pages) in hits.iter_mut().zip(regions) {
                    *count += usize::from(pages.addresses().contains(&sample.addr().unwrap()));
                }
            }
            _ => {}
        }
    }
    hits
}

fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

#[test]
fn a_thread_of_its_own_records_the_process_until_it_is_stopped() {
    require!(PerfEvents);
    perfev_testkit::isolated(|| {
        let (mut bytes, pages) = (Vec::new(), Pages::new(300));
        let mut settings = faults();
        let recorder = settings
            .target(Target::this_process())
            .start(Output::stream(&mut bytes));
        let recorder = recorder.unwrap();
        let stopper = recorder.stopper().clone();
        let summary = thread::scope(|scope| {
            let recording = scope.spawn(|| recorder.run());
            scope.spawn(|| pages.touch()).join().unwrap();
            stopper.stop();
            recording.join().unwrap().unwrap()
        });
        assert_eq!((summary.lost(), summary.bytes()), (0, bytes.len() as u64));
        assert_eq!(hits(&bytes, [&pages]), [300]);
    });
}

#[test]
fn running_ends_with_the_command() {
    require!(PerfEvents, Tool("true"));
    let (mut bytes, held) = (
        Vec::new(),
        HeldCommand::spawn(Command::new("true")).unwrap(),
    );
    let recorder = faults()
        .target(held.target())
        .start(Output::stream(&mut bytes))
        .unwrap();
    let mut child = held.release().unwrap();
    assert!(recorder.run().unwrap().samples() > 10 && child.wait().unwrap().success());
    hits(&bytes, []);
}

#[test]
fn each_file_of_a_series_has_its_own_samples_and_every_mapping() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let (first, second) = (Pages::new(100), Pages::new(200));
    let mut recorder = faults()
        .start(Output::series(directory.path().join("a")))
        .unwrap();
    first.touch();
    let path = recorder.rotate().unwrap();
    second.touch();
    let summary = recorder.finish().unwrap();
    let [.., Notice::FileFinished { path: last, .. }] = summary.notices() else {
        panic!("{summary:?}");
    };
    assert_eq!(hits(&read(&path), [&first, &second]), [100, 0]);
    assert_eq!(hits(&read(last), [&first, &second]), [0, 200]);
    assert_eq!(
        summary.bytes(),
        (read(&path).len() + read(last).len()) as u64
    );
}

#[test]
fn a_flight_recorder_that_is_never_polled_writes_its_latest_samples_on_demand() {
    require!(PerfEvents);
    perfev_testkit::pin_to_cpu(perfev_testkit::allowed_cpus()[0]);
    let directory = tempfile::tempdir().unwrap();
    let (early, filler, late) = (Pages::new(10), Pages::new(1100), Pages::new(50));
    let output = Output::series(directory.path().join("a"));
    let mut recorder = faults()
        .overwrite(true)
        .ring_bytes(64 << 10)
        .start(output)
        .unwrap();
    early.touch();
    let first = recorder.rotate().unwrap();
    filler.touch();
    late.touch();
    let second = recorder.rotate().unwrap();
    assert_eq!(hits(&read(&first), [&early, &late]), [10, 0]);
    assert_eq!(hits(&read(&second), [&early, &late]), [0, 50]);
}

#[test]
fn a_stream_that_fails_is_an_error_with_its_cause_and_cannot_rotate() {
    require!(PerfEvents);
    struct Closed;
    impl Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut recorder = faults()
        .start(Output::stream(Closed).named("the socket"))
        .unwrap();
    assert!(matches!(recorder.rotate(), Err(Error::Settings(_))));
    let error = recorder.poll(Duration::ZERO).unwrap_err();
    assert_eq!(error.to_string(), "cannot write to the socket");
    assert_eq!(io::Error::from(error).kind(), io::ErrorKind::BrokenPipe);
    assert!(recorder.finish().is_err());
}

/// The samples, and the total of the records of losses.
fn samples_and_losses(path: &Path) -> (u64, u64) {
    let (mut reader, mut totals) = (Reader::open(path).unwrap(), (0, 0));
    while let Some(entry) = reader.next_entry().unwrap() {
        match entry.record() {
            Record::Sample(_) => totals.0 += 1,
            Record::Lost(lost) => totals.1 += lost.count(),
            _ => {}
        }
    }
    totals
}

/// A thread that does each job when it is told to, and nothing in between.
fn with_worker(test: impl FnOnce(Target, &dyn Fn(fn()))) {
    let ((jobs, queue), (report, done)) = (mpsc::channel::<fn()>(), mpsc::channel());
    let worker = thread::spawn(move || {
        // A loss is announced in the ring where it happened.
        perfev_testkit::pin_to_cpu(perfev_testkit::allowed_cpus()[0]);
        report.send(perfev_testkit::gettid()).unwrap();
        for job in queue {
            job();
            report.send(0).unwrap();
        }
    });
    test(Target::thread(done.recv().unwrap()), &|job| {
        jobs.send(job).unwrap();
        done.recv().unwrap();
    });
    drop(jobs);
    worker.join().unwrap();
}

#[test]
fn a_loss_is_in_the_file_that_it_belongs_to_and_in_no_other() {
    require!(PerfEvents, KernelHas(perfev_testkit::Feature::LostCount));
    with_worker(|target, run| {
        let directory = tempfile::tempdir().unwrap();
        let output = Output::series(directory.path().join("a"));
        let mut settings = faults();
        let mut recorder = settings
            .target(target)
            .ring_bytes(64 << 10)
            .start(output)
            .unwrap();
        run(|| Pages::new(3000).touch());
        let (samples, lost) = samples_and_losses(&recorder.rotate().unwrap());
        assert!(lost > 1000 && samples + lost >= 3000);

        // Only now does the kernel announce it.
        run(|| Pages::new(5).touch());
        let later = samples_and_losses(&recorder.rotate().unwrap());
        assert!(later.0 >= 5 && later.1 == 0, "{later:?}");
        assert_eq!(recorder.finish().unwrap().lost(), lost);
    });
}

#[test]
fn a_flight_recorder_that_lost_side_records_finds_the_names_again() {
    require!(PerfEvents, KernelHas(perfev_testkit::Feature::LostCount));
    with_worker(|target, run| {
        let directory = tempfile::tempdir().unwrap();
        let output = Output::series(directory.path().join("a"));
        let mut recorder = faults()
            .target(target)
            .overwrite(true)
            .start(output)
            .unwrap();
        run(|| {
            // More than the 1 MiB of the ring for side records.
            let mut comm = std::fs::File::create("/proc/thread-self/comm").unwrap();
            (0..30_000).for_each(|_| comm.write_all(b"early").unwrap());
            comm.write_all(b"latest").unwrap();
        });
        let path = recorder.rotate().unwrap();
        let (mut reader, mut is_named) = (Reader::open(&path).unwrap(), false);
        while let Some(entry) = reader.next_entry().unwrap() {
            is_named |= matches!(entry.record(), Record::Comm(comm) if comm.name() == "latest");
        }
        let lost = samples_and_losses(&path).1;
        assert!(is_named && lost > 0);
        run(|| std::fs::write("/proc/thread-self/comm", "again").unwrap());
        assert_eq!(recorder.finish().unwrap().lost(), lost);
    });
}

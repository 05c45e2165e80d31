//! Rings that keep only their latest records.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perfev::sample::Recording;
use perfev::{HeldCommand, Record, Sampler};
use perfev_testkit::{Pages, isolated, lab_guest, page_size, require};

use crate::support::*;

fn addresses(recording: &Recording) -> Vec<u64> {
    let records = recording.records();
    records.flat_map(|item| address(item.unwrap().1)).collect()
}

#[test]
fn a_snapshot_holds_the_latest_records_and_leaves_them_there() {
    require!(PerfEvents);
    let mut recorder = faults().build_flight_recorder(0).unwrap();
    assert!(recorder.snapshot().unwrap().is_empty());
    let room = page_size() / 32;
    for count in [room / 4, 5 * room + 3] {
        let pages = Pages::new(count);
        recorder.enable().unwrap();
        pages.touch();
        recorder.disable().unwrap();

        let found = addresses(&recorder.snapshot().unwrap());
        assert_eq!(addresses(&recorder.snapshot().unwrap()), found);
        let found = within(&pages, &found);
        assert!(found.len() >= count.min(room - 8));
        assert!(each_page(&pages).ends_with(&found));
    }
}

#[test]
fn a_snapshot_merges_events_and_rings_in_time_order() {
    require!(PerfEvents);
    let workers = Worker::spread(2);
    let mut builder = Sampler::builder();
    builder
        .event(&faults())
        .event(&minor_faults())
        .target(all_of(&workers));
    let mut recorder = builder
        .ring_bytes(64 << 10)
        .build_flight_recorder()
        .unwrap();
    recorder.enable().unwrap();
    let turns: Vec<_> = workers
        .iter()
        .cycle()
        .take(10)
        .map(|w| w.touch(5))
        .collect();
    let expected: Vec<_> = turns.iter().flat_map(|pages| each_page(pages)).collect();

    let mut found = [Vec::new(), Vec::new()];
    for item in recorder.snapshot().unwrap().records() {
        let (event, record) = item.unwrap();
        found[event].extend(address(record).filter(|address| expected.contains(address)));
    }
    assert_eq!(found, [expected.clone(), expected]);
}

#[test]
fn snapshots_of_a_running_writer_hold_only_whole_records() {
    require!(PerfEvents);
    let (worker, pages) = (Worker::new(), Arc::new(Pages::new(61)));
    // 40 bytes, so that each lap cuts the records of the one before in another place.
    let mut builder = faults();
    builder
        .sample(perfev::SampleFlag::CPU)
        .target(worker.target());
    let mut recorder = builder.build_flight_recorder(0).unwrap();
    let stop = Arc::new(AtomicBool::new(false));
    let (stopped, theirs) = (Arc::clone(&stop), Arc::clone(&pages));
    let (started, has_started) = std::sync::mpsc::channel();
    worker.start(move || {
        for round in (0..).take_while(|_| !stopped.load(Relaxed)) {
            theirs.touch();
            theirs.reset();
            if round == 1 {
                started.send(()).unwrap();
            }
        }
    });
    has_started.recv().unwrap();
    recorder.enable().unwrap();

    let (mut newest, mut advances, mut damaged) = (None, 0, Vec::new());
    for _ in 0..200_000 {
        let recording = recorder.snapshot().unwrap();
        let before = newest;
        for item in recording.records() {
            match item {
                Ok((_, record))
                    if record.tid() == Some(worker.tid) && record.cpu() < Some(1 << 16) =>
                {
                    newest = newest.max(record.time());
                }
                other => damaged.push(format!("{other:?}")),
            }
        }
        advances += u32::from(newest > before);
        if advances == if lab_guest().is_some() { 5 } else { 50 } {
            break;
        }
    }
    stop.store(true, Relaxed);
    assert_eq!(damaged, [""; 0]);
    assert!(advances >= 5);
}

#[test]
fn a_snapshot_names_a_command_whose_own_records_are_overwritten() {
    require!(PerfEvents, Tool("sh"));
    isolated(|| {
        let mut command = Command::new("sh");
        command
            .args(["-c", "echo; read line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let held = HeldCommand::spawn(command).unwrap();
        let mut builder = faults();
        builder.target(held.target()).comm(true);
        let mut recorder = builder.build_flight_recorder(0).unwrap();
        assert!(recorder.snapshot().unwrap().is_empty());
        let mut child = held.release().unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();

        let recording = recorder.snapshot().unwrap();
        child.wait().unwrap();
        assert!(recording.records().any(|item| {
            let (_, record) = item.unwrap();
            record.time() == Some(0) && matches!(record, Record::Comm(comm) if comm.name() == "sh")
        }));
    });
}

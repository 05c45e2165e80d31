//! Targets that are killed, at every stage.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use perfev::events::Software;
use perfev::{
    Builder, ErrorKind, HeldCommand, Record, SampleFlag, Sampler, SamplerBuilder, Target, Wake,
};
use perfev_testkit::{isolated, lab_guest, open_descriptors, require};

use crate::child::Child;
use crate::support::*;

/// A process of idle threads. Told a number, it touches that many pages and answers their address.
fn victim() -> Child {
    let mut child = Child::fork(|line| {
        let workers = Worker::spread(3);
        line.send(0);
        loop {
            let pages = workers[0].touch(line.receive() as usize);
            line.send(pages.addresses().start);
        }
    });
    child.line.receive();
    child
}

/// Makes it touch 100 pages, and returns their addresses.
fn make_work(child: &mut Child) -> Vec<u64> {
    child.line.send(100);
    let start = child.line.receive();
    let addresses = (start..).step_by(perfev_testkit::page_size());
    addresses.take(100).collect()
}

#[track_caller]
fn assert_holds(mut found: Vec<u64>, expected: &[u64]) {
    found.retain(|address| expected.contains(address));
    found.sort_unstable();
    assert_eq!(found, expected);
}

/// Samples in a group, beside an event that describes what exists.
fn everything(target: Target) -> SamplerBuilder {
    let mut tracker = Builder::new(Software::DUMMY);
    tracker.comm(true).mmap2(true).mmap_data(true);
    let mut builder = Sampler::builder();
    builder
        .group([faults().enabled(true), &Builder::new(Software::TASK_CLOCK)])
        .event(tracker.sample(SampleFlag::TIME).enabled(true))
        .target(target)
        .ring_bytes(64 << 10);
    builder
}

fn read_to_the_end(sampler: &mut Sampler, merges: bool) -> Vec<u64> {
    let mut found = Vec::new();
    while sampler.wait(None).unwrap() != Wake::Ended {
        match merges {
            true => found.extend(
                sampler
                    .merged()
                    .unwrap()
                    .flat_map(|item| address(item.unwrap().1)),
            ),
            false => found.extend(read(sampler, address)),
        }
    }
    assert_eq!(
        (found.len() as u64, sampler.lost().unwrap()),
        (produced(sampler), 0)
    );
    found
}

#[test]
fn a_target_killed_before_the_open_is_not_found() {
    require!(PerfEvents);
    isolated(|| {
        let child = victim();
        let targets = [child.target(), Target::thread(child.pid)];
        let check = || {
            for builder in targets.clone().map(everything) {
                let errors = [builder.build().err(), builder.build_flight_recorder().err()];
                let kinds = errors.map(|error| error.unwrap().kind());
                assert_eq!(kinds, [ErrorKind::TargetNotFound; 2]);
            }
        };
        child.kill();
        child.wait_until_dead();
        check();
        drop(child);
        check();
    });
}

/// Moves the moment of the kill through the attach and the listing of what exists.
fn kill_while_opening(rounds: u32) {
    let descriptors = open_descriptors();
    let span = {
        let (child, began) = (victim(), Instant::now());
        everything(child.target()).build().unwrap();
        began.elapsed().min(Duration::from_millis(50))
    };
    let (mut opened, mut refused) = (0, 0);
    for round in 0..rounds {
        let child = victim();
        let builder = everything(match round % 3 {
            0 => child.target(),
            1 => child.target().with_children(),
            _ => Target::thread(child.pid),
        });
        let result = thread::scope(|scope| {
            scope.spawn(move || {
                thread::sleep(span * round / rounds);
                // This reaps it too, which takes its files in procfs away.
                drop(child);
            });
            if round % 4 == 3 {
                let recording = builder.build_flight_recorder()?.snapshot().unwrap();
                recording.records().for_each(|item| _ = item.unwrap());
            } else {
                read_to_the_end(&mut builder.build()?, round % 4 == 1);
            }
            Ok::<_, perfev::Error>(())
        });
        match result {
            Ok(()) => opened += 1,
            Err(error) if error.kind() == ErrorKind::TargetNotFound => refused += 1,
            Err(error) => panic!("round {round}: {error:?}"),
        }
    }
    println!("{opened} opened, {refused} not found, kills within {span:?}");
    assert_eq!(open_descriptors(), descriptors);
}

#[test]
fn a_target_killed_during_the_open_is_not_found_or_read_to_its_end() {
    require!(PerfEvents);
    isolated(|| kill_while_opening(if lab_guest().is_some() { 12 } else { 60 }));
}

#[test]
#[ignore = "it takes minutes"]
fn so_is_a_target_killed_at_any_of_ten_thousand_moments() {
    require!(PerfEvents);
    isolated(|| kill_while_opening(10_000));
}

#[test]
fn a_target_killed_during_a_wait_leaves_all_its_records() {
    require!(PerfEvents);
    isolated(|| {
        for merges in [false, true] {
            let mut child = victim();
            let mut builder = everything(child.target());
            let mut sampler = builder.merge_delay(Duration::MAX).build().unwrap();
            let expected = make_work(&mut child);
            thread::scope(|scope| {
                scope.spawn(|| {
                    thread::sleep(Duration::from_millis(20));
                    child.kill();
                });
                assert_holds(read_to_the_end(&mut sampler, merges), &expected);
            });
            // Nothing that can be done to a sampler minds that its target is gone.
            sampler.pause().and(sampler.resume()).unwrap();
            sampler.disable().and(sampler.set_period(0, 5)).unwrap();
            sampler.enable().unwrap();
            assert_eq!(sampler.wait(None).unwrap(), Wake::Ended);
        }
    });
}

#[test]
fn a_flight_recorder_keeps_the_last_records_of_a_killed_target() {
    require!(PerfEvents);
    isolated(|| {
        let mut child = victim();
        let mut recorder = everything(child.target()).build_flight_recorder().unwrap();
        let expected = make_work(&mut child);
        drop(child);
        let recording = recorder.snapshot().unwrap();
        let records = || recording.records().map(|item| item.unwrap().1);
        assert_holds(records().flat_map(address).collect(), &expected);
        let exits = records().filter(|record| matches!(record, Record::Exit(_)));
        assert_eq!(exits.count(), 4);
    });
}

#[test]
fn a_command_killed_while_it_is_held_ends_the_wait() {
    require!(PerfEvents, Tool("true"));
    isolated(|| {
        let held = HeldCommand::spawn(Command::new("true")).unwrap();
        let mut sampler = everything(held.target()).build().unwrap();
        drop(held);
        assert_eq!(read_to_the_end(&mut sampler, true), []);
    });
}

#[cfg(feature = "tokio")]
#[test]
fn a_stream_ends_after_the_last_record_of_a_killed_target() {
    use crate::stream::{addresses, block_on};

    require!(PerfEvents);
    isolated(|| {
        for (merges, delay) in [(false, 0), (false, 20), (true, 0), (true, 20)] {
            let mut child = victim();
            let mut builder = everything(child.target());
            let sampler = builder.merge_delay(Duration::MAX).build().unwrap();
            let expected = make_work(&mut child);
            let killer = thread::spawn(move || {
                thread::sleep(Duration::from_millis(delay));
                drop(child);
            });
            let found = block_on(async {
                let stream = match merges {
                    true => sampler.into_merged_stream(),
                    false => sampler.into_stream(),
                };
                addresses(&mut stream.unwrap()).await
            });
            assert_holds(found, &expected);
            killer.join().unwrap();
        }
    });
}

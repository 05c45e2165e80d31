//! A process that keeps starting threads, read through rings that are too small for it.

use std::time::{Duration, Instant};
use std::{fs, thread};

use perfev::events::Software;
use perfev::{Builder, Record, SampleFlag, Sampler, Wake};
use perfev_testkit::{Feature, Pages, isolated, page_size, require};

use crate::allocator::usage_of;
use crate::child::{Child, Line};
use crate::support::*;

/// Each thread has a record of its start, of its new name and of its exit.
const SIDE_RECORDS: u64 = 3;

/// More samples than a ring of one page holds, since each has 40 bytes.
fn pages_per_thread() -> usize {
    page_size() / 32
}

/// Starts threads that start threads, at a quarter of a core, and reports how many.
fn churn(line: &mut Line, length: Duration) {
    let work = || {
        rename_thread(b"brief");
        Pages::new(pages_per_thread()).touch();
    };
    line.send(0);
    line.receive();
    let (began, mut threads) = (Instant::now(), 0);
    // A busy machine may get few rounds done, but it must do some while the rings are read.
    while threads < 40 || began.elapsed() < length {
        let round = Instant::now();
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let inner = thread::spawn(work);
                    work();
                    inner.join().unwrap();
                });
            }
        });
        threads += 4;
        if threads == 20 {
            line.send(threads);
        }
        thread::sleep((3 * round.elapsed()).min(Duration::from_millis(20)));
    }
    line.send(threads);
}

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon"));
    let number = line.unwrap().split_whitespace().nth(1);
    number.unwrap().parse().unwrap()
}

fn follow(length: Duration, merges: bool) {
    let mut child = Child::fork(|line| churn(line, length));
    child.line.receive();
    let mut tracker = Builder::new(Software::DUMMY);
    let mut sampler = Sampler::builder()
        .event(faults().enabled(true))
        .event(tracker.comm(true).sample(SampleFlag::TIME).enabled(true))
        .target(child.target())
        .describe_existing(false)
        .ring_bytes(0)
        .build()
        .unwrap();
    child.line.send(0);
    // Nothing is read during the first threads, so some loss is certain.
    child.line.receive();

    let (mut delivered, mut announced, mut latest, mut late) = ([0; 2], 0, 0, 0);
    let mut take = |item: perfev::Result<(usize, Record<'_>)>| {
        let (event, record) = item.unwrap();
        let time = record.time().unwrap();
        late += u64::from(merges && time < latest);
        latest = latest.max(time);
        match record {
            Record::Lost(lost) => announced += lost.count(),
            _ => delivered[event] += 1,
        }
    };
    let (began, mut resident) = (Instant::now(), Vec::with_capacity(11));
    let usage = usage_of(|| {
        while sampler.wait(None).unwrap() != Wake::Ended {
            match merges {
                true => sampler.merged().unwrap().for_each(&mut take),
                false => sampler.batch().indexed_records().for_each(&mut take),
            }
            if resident.len() < 11 && began.elapsed() >= length / 10 * resident.len() as u32 {
                resident.push(resident_kib());
            }
            thread::sleep(Duration::from_millis(1));
        }
    });

    let (threads, lost) = (child.line.receive(), sampler.lost().unwrap());
    println!(
        "{threads} threads, {delivered:?} delivered, {lost} lost, {late} late, {usage:?}, KiB: {resident:?}"
    );
    let lost_by = |event: usize| {
        let reading = sampler.events()[event].counter().reading().unwrap();
        reading.lost().unwrap()
    };
    // The first thread only exits.
    assert_eq!(delivered[1] + lost_by(1), SIDE_RECORDS * threads + 1);
    assert_eq!(delivered[0] + lost_by(0), produced(&sampler));
    assert!(produced(&sampler) >= threads * pages_per_thread() as u64);
    assert_eq!(lost, lost_by(0) + lost_by(1));
    assert!(lost > 0 && announced <= lost && delivered[0] > 0);
    assert_eq!(sampler.out_of_order(), late);
    // A merge holds the rings of about 100 turns, and its bookkeeping multiplies their size.
    let rings = sampler.events()[0].ids().len() * sampler.ring_bytes();
    let limit = (64 << 10) + if merges { 1024 * rings } else { 0 };
    assert!(usage.peak_bytes < limit as isize, "{usage:?}");
}

#[test]
fn every_record_of_short_lived_threads_is_delivered_or_counted() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    for merges in [false, true] {
        isolated(|| follow(Duration::from_millis(200), merges));
    }
}

#[test]
#[ignore = "it takes ten minutes"]
fn memory_stays_flat_for_ten_minutes_ring_by_ring() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    isolated(|| follow(Duration::from_secs(600), false));
}

#[test]
#[ignore = "it takes ten minutes"]
fn memory_stays_flat_for_ten_minutes_merged() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    isolated(|| follow(Duration::from_secs(600), true));
}

//! Several rings in time order.

use std::time::Duration;

use perfev::events::Software;
use perfev::{Builder, Sampler, Target, Wake};
use perfev_testkit::{Feature, Pages, isolated, lab_guest, require};

use crate::allocator::usage_of;
use crate::support::*;

const FOR_EVER: Duration = Duration::from_secs(1 << 20);

fn delayed(delay: Duration, target: Target) -> Sampler {
    let mut builder = Sampler::builder();
    builder.event(&faults()).target(target).ring_bytes(RING);
    let mut sampler = builder.merge_delay(delay).build().unwrap();
    sampler.enable().unwrap();
    sampler
}

fn merged_addresses(sampler: &mut Sampler) -> Vec<u64> {
    let records = sampler.merged().unwrap();
    records.flat_map(|item| address(item.unwrap().1)).collect()
}

#[test]
fn turns_on_different_cpus_come_in_the_order_in_which_they_were_taken() {
    require!(PerfEvents, TwoCpus);
    let workers = Worker::spread(2);
    let mut sampler = delayed(FOR_EVER, all_of(&workers));
    let mut turns = Vec::new();
    for worker in workers.iter().cycle().take(20) {
        turns.push(worker.touch(5));
        if turns.len() % 7 == 0 {
            assert_eq!(merged_addresses(&mut sampler), []);
        }
    }
    sampler.disable().unwrap();
    assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);

    let expected: Vec<_> = turns.iter().flat_map(|pages| each_page(pages)).collect();
    let mut found = merged_addresses(&mut sampler);
    found.retain(|address| expected.contains(address));
    assert_eq!((found, sampler.out_of_order()), (expected, 0));
}

#[test]
fn held_records_end_a_wait_once_their_delay_has_passed() {
    require!(PerfEvents);
    let worker = Worker::new();
    let mut sampler = delayed(Duration::from_millis(20), worker.target());
    let pages = worker.touch(10);
    assert_eq!(merged_addresses(&mut sampler), []);
    assert_eq!(sampler.wait(PATIENCE).unwrap(), Wake::Ready);
    assert_each_page_once(&pages, &merged_addresses(&mut sampler));
}

#[test]
fn batches_and_merges_take_turns_without_loss() {
    require!(PerfEvents);
    let worker = Worker::new();
    let mut sampler = delayed(FOR_EVER, worker.target());
    let held = worker.touch(10);
    assert_eq!(merged_addresses(&mut sampler), []);
    let in_ring = worker.touch(10);
    sampler.disable().unwrap();

    let mut batch = sampler.batch();
    let mut found: Vec<_> = batch
        .records()
        .take(4)
        .flat_map(|r| address(r.unwrap()))
        .collect();
    drop(batch);
    found.extend(
        sampler
            .merged()
            .unwrap()
            .take(4)
            .flat_map(|item| address(item.unwrap().1)),
    );
    found.extend(read(&mut sampler, address));
    assert_eq!(found.len() as u64, produced(&sampler));
    assert_eq!(within(&held, &found), each_page(&held));
    assert_eq!(within(&in_ring, &found), each_page(&in_ring));
}

#[test]
fn memory_is_bounded_whatever_the_delay_and_whether_or_not_records_are_taken() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    for (takes_records, limit_mib) in [(true, 36), (false, 68)] {
        let worker = Worker::new();
        let mut sampler = Sampler::builder()
            .event(faults().sample_stack_user(30 << 10).target(worker.target()))
            .ring_bytes(RING)
            .merge_delay(FOR_EVER)
            .build()
            .unwrap();
        sampler.enable().unwrap();
        let mut delivered = 0;
        // 90 MiB of samples.
        let usage = usage_of(|| {
            for _ in 0..384 {
                worker.touch(8);
                match takes_records {
                    true => delivered += merged_addresses(&mut sampler).len() as u64,
                    false => drop(sampler.merged().unwrap()),
                }
            }
        });
        assert!(usage.peak_bytes < (limit_mib << 20) * 16 / 15, "{usage:?}");

        drop(worker);
        while sampler.wait(None).unwrap() != Wake::Ended {
            delivered += merged_addresses(&mut sampler).len() as u64;
        }
        let lost = sampler.lost().unwrap();
        assert_eq!(delivered + lost, produced(&sampler));
        assert_eq!(lost > 500, !takes_records);
        assert_eq!(sampler.out_of_order(), 0);
    }
}

#[test]
fn a_busy_process_is_accounted_for_in_time_order() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    isolated(|| {
        let rounds = if lab_guest().is_some() { 10 } else { 250 };
        let workers = Worker::spread(4);
        // Long enough that not even a stalled virtual CPU publishes a record too late.
        let mut sampler = delayed(Duration::from_secs(2), Target::this_process());
        let stopper = sampler.stopper().clone();
        let supervisor = Worker::new();
        supervisor.start(move || {
            for worker in &workers {
                worker.start(move || (0..rounds).for_each(|_| Pages::new(100).touch()));
            }
            drop(workers);
            stopper.stop();
        });

        let (mut delivered, mut latest, mut is_last) = (0, 0, false);
        while !is_last {
            is_last = sampler.wait(None).unwrap() == Wake::Stopped;
            if is_last {
                sampler.disable().unwrap();
            }
            for item in sampler.merged().unwrap() {
                let (_, record) = item.unwrap();
                assert!(record.time().unwrap() >= latest);
                latest = record.time().unwrap();
                delivered += u64::from(sample(record).is_some());
            }
        }
        assert!(produced(&sampler) >= 4 * 100 * rounds);
        assert_eq!(delivered + sampler.lost().unwrap(), produced(&sampler));
    });
}

#[test]
fn a_member_needs_a_time_only_if_it_writes_records() {
    require!(PerfEvents);
    let merges = |member: &Builder| {
        let mut sampler = Sampler::builder()
            .group([&faults(), member])
            .ring_bytes(0)
            .build()
            .unwrap();
        sampler.merged().is_ok()
    };
    let clock = || Builder::new(Software::TASK_CLOCK);
    assert!(merges(&clock()));
    assert!(!merges(clock().sample_period(1 << 20)));
    assert!(!merges(clock().comm(true)));
}

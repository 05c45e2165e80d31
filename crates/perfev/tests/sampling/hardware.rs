//! Overflow sampling on a PMU.

use std::thread;
use std::time::Duration;

use perfev::events::{Hardware, Software};
use perfev::{Builder, ErrorKind, Record, SampleFlag, Sampler, Wake};
use perfev_testkit::{
    allowed_cpus, cycle_counters, cycles_per_instruction, instruction_loop, pin_to_cpu, require,
};

use crate::support::*;

const PERIOD: u64 = 100_000;

fn cycles() -> Builder {
    let mut builder = Builder::new(Hardware::CPU_CYCLES);
    builder
        .sample_period(PERIOD)
        .sample(SampleFlag::IP | SampleFlag::CPU);
    builder
}

/// Runs for this many periods and a half, on `cpu`.
fn run_periods(periods: u64, cpu: u32) {
    instruction_loop((periods * PERIOD + PERIOD / 2) / (2 * cycles_per_instruction(cpu)));
}

#[test]
fn cycle_sampling_delivers_every_sample() {
    require!(ExactInstructions);
    let mut sampler = cycles().build_sampler(RING).unwrap();
    while_enabled(&mut sampler, || run_periods(200, 0));
    let start = instruction_loop as *const () as u64;
    let ips = read(&mut sampler, |record| sample(record)?.ip());
    assert_eq!(ips.len(), 200);
    assert!(ips.iter().all(|ip| (start..start + 256).contains(ip)));
    assert_eq!((sampler.lost().unwrap(), sampler.throttled()), (0, 0));
}

#[test]
fn each_cycle_sample_reads_its_group() {
    require!(ExactInstructions);
    let mut sampler = Sampler::builder()
        .group([
            cycles().sample(SampleFlag::READ),
            &Builder::new(Hardware::INSTRUCTIONS),
        ])
        .build()
        .unwrap();
    while_enabled(&mut sampler, || run_periods(20, 0));
    let counts = read(&mut sampler, |record| {
        Some(sample(record)?.read()?.get(1)?.value())
    });
    assert_eq!(counts.len(), 20);
    for (periods, count) in (1..).zip(counts) {
        assert!(
            (count * cycles_per_instruction(0)).abs_diff(periods * PERIOD) < PERIOD / 20,
            "{count} after {periods} periods"
        );
    }
}

#[test]
fn a_pinned_event_that_loses_its_place_fails_the_wait_and_can_return() {
    require!(ExactInstructions);
    let worker = Worker::new();
    // Older pinned events come first, and these take every counter.
    let mut rival = Builder::new(Hardware::CPU_CYCLES);
    rival.target(worker.target()).pinned(true);
    let mut rivals: Vec<_> = (0..cycle_counters())
        .map(|_| rival.build().unwrap())
        .collect();
    let mut sampler = Sampler::builder()
        .event(cycles().pinned(true))
        .event(Builder::new(Software::DUMMY).context_switch(true))
        .target(worker.target())
        .build()
        .unwrap();
    let work = || instruction_loop(5 * PERIOD / cycles_per_instruction(0));
    let samples = |sampler: &mut Sampler| read(sampler, |record| sample(record)?.ip()).len();
    sampler.enable().unwrap();
    worker.run(work);
    assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::TimedOut);

    let error = thread::scope(|scope| {
        let waiter = scope.spawn(|| sampler.wait(PATIENCE));
        thread::sleep(Duration::from_millis(20));
        rivals.iter_mut().for_each(|rival| rival.enable().unwrap());
        worker.run(work);
        waiter.join().unwrap().unwrap_err()
    });
    assert_eq!(error.kind(), ErrorKind::NotScheduled, "{error}");
    assert!(sampler.wait(NO_TIME).is_err());
    assert_eq!(samples(&mut sampler), 10);

    drop(rivals);
    sampler.enable().unwrap();
    worker.run(work);
    assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::TimedOut);
    assert_eq!(samples(&mut sampler), 10);
}

#[test]
fn both_kinds_of_core_are_sampled_and_side_records_come_once() {
    require!(HybridWithExtendedTypes, ChangeSysctl);
    let mut builder = Sampler::builder();
    builder.event(cycles().comm(true)).describe_existing(false);
    let mut sampler = builder.build().unwrap();
    let cpus = allowed_cpus();
    for (&cpu, periods) in cpus.iter().zip([20, 60]) {
        pin_to_cpu(cpu);
        while_enabled(&mut sampler, || {
            rename_thread(format!("on-{cpu}").as_bytes());
            run_periods(periods, cpu);
        });
    }
    let mut names = Vec::new();
    let sampled = read(&mut sampler, |record| {
        if let Record::Comm(comm) = record {
            names.push(comm.name().to_string());
        }
        sample(record)?.cpu()
    });
    assert_eq!(names, [0, 1].map(|index| format!("on-{}", cpus[index])));
    for (cpu, expected) in cpus.iter().zip([20, 60]) {
        let samples = sampled.iter().filter(|&sampled| sampled == cpu).count();
        assert!(samples.abs_diff(expected) <= 2, "{samples} on CPU {cpu}");
    }
}

#[test]
fn a_kernel_that_could_sample_only_one_kind_of_core_is_refused() {
    require!(HybridWithoutExtendedTypes);
    let error = cycles().build_sampler(RING).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

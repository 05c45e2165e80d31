//! Trials of the cores' PMUs, on a loop of two instructions.

use std::num::NonZeroU64;
use std::time::Duration;

use perfev_core::workload;

use super::software::count_samples;
use super::{Attempt, Figures, Obstacle, Trial};
use crate::event::Hardware;
use crate::host::{CoreKind, Host};
use crate::{Builder, Counter, Group, ReadMethod, SampleFlag};

/// Long enough that the instructions around it do not matter.
const LOOP_INSTRUCTIONS: u64 = 10_000_000;

fn run_loop() {
    workload::two_instruction_loop(const { NonZeroU64::new(LOOP_INSTRUCTIONS / 2).unwrap() });
}

/// The events of one kind of core.
struct Events {
    instructions: Builder,
    cycles: Builder,
}

pub(super) fn trials(host: &Host) -> Vec<Trial> {
    let trial = |name, kind: Option<&CoreKind>, attempt| Trial {
        name,
        pmu: kind.map(|kind| kind.name.clone()),
        attempt,
    };
    if !workload::HAS_LOOP {
        let reason = "this architecture has no loop of known length";
        return vec![trial("instructions", None, Err(Obstacle(reason.into())))];
    }
    let kinds = host.hybrid_kinds().unwrap_or_default();
    let mut each_kind: Vec<_> = kinds.iter().map(Some).collect();
    each_kind.extend(kinds.is_empty().then_some(None));

    let mut trials = Vec::new();
    for kind in each_kind {
        match prepare(kind) {
            Ok(events) => trials.extend([
                trial("instructions", kind, counter(&events)),
                trial("hardware group", kind, group(&events)),
                trial("user-space reads", kind, user_reads(&events)),
                trial("time-sharing", kind, time_sharing(&events)),
                trial("cycle samples", kind, samples(&events)),
            ]),
            Err(obstacle) => trials.push(trial("instructions", kind, Err(obstacle))),
        }
    }
    if !kinds.is_empty() {
        trials.push(trial("all kinds of core", None, all_kinds(&kinds)));
    }
    trials
}

/// Moves to a core of this kind, and finds its events.
fn prepare(kind: Option<&CoreKind>) -> Result<Events, Obstacle> {
    let mut events = Events {
        instructions: Builder::new(Hardware::INSTRUCTIONS),
        cycles: Builder::new(Hardware::CPU_CYCLES),
    };
    if let Some(kind) = kind {
        move_to(kind)?;
        // By their codes, since older kernels cannot send a generic event to one PMU.
        let is_arm = cfg!(target_arch = "aarch64");
        let codes = if is_arm { [0x08, 0x11] } else { [0xc0, 0x3c] };
        let [instructions, cycles] =
            codes.map(|code| format!("{}/event={code}/", kind.name).parse());
        events.instructions = instructions.map_err(crate::Error::from)?;
        events.cycles = cycles.map_err(crate::Error::from)?;
    }
    events.instructions.build()?;
    Ok(events)
}

fn move_to(kind: &CoreKind) -> Result<(), Obstacle> {
    let moved = kind.cpus.iter().any(|cpu| workload::stay_on(cpu).is_ok());
    let reason = || Obstacle(format!("this process may run on no CPU of {}", kind.name));
    moved.then_some(()).ok_or_else(reason)
}

fn counter(events: &Events) -> Attempt {
    let mut counter = events.instructions.build()?;
    counter.enable()?;
    run_loop();
    counter.disable()?;
    Ok(Figures::within(1, LOOP_INSTRUCTIONS, counter.read()?))
}

/// Cycles stand between the two, so that members that are mixed up show.
fn group(events: &Events) -> Attempt {
    let mut group = Group::new()?;
    let first = group.add(&events.instructions)?;
    let _cycles = group.add(&events.cycles)?;
    let last = group.add(&events.instructions)?;
    group.enable()?;
    run_loop();
    group.disable()?;
    let counts = group.read()?;
    Ok(Figures::worst(
        1,
        LOOP_INSTRUCTIONS,
        [counts[&first], counts[&last]],
    ))
}

fn user_reads(events: &Events) -> Attempt {
    let counter = events.instructions.clone().enabled(true).build_local()?;
    if counter.read_method() != ReadMethod::UserSpace {
        return Err(Obstacle("counters are read through the kernel here".into()));
    }
    let before = counter.read()?;
    run_loop();
    let counted = counter.read()?.saturating_sub(before);
    Ok(Figures::within(1, LOOP_INSTRUCTIONS, counted))
}

fn time_sharing(events: &Events) -> Attempt {
    const EVENTS: u64 = 16;
    /// The kernel rotates them by one at most every 10 ms, and each must have its turn.
    const DURATION: Duration = Duration::from_millis(200);
    let open = |_| events.instructions.clone().enabled(true).build();
    let counters = (0..EVENTS).map(open).collect::<Result<Vec<_>, _>>()?;
    let snapshots = || {
        counters
            .iter()
            .map(Counter::snapshot)
            .collect::<Result<Vec<_>, _>>()
    };

    let before = snapshots()?;
    let mut expected = 0;
    // By the counters' own clock, which stands while other programs have the CPU.
    while (&counters[0].snapshot()? - &before[0]).time_enabled() < DURATION {
        run_loop();
        expected += LOOP_INSTRUCTIONS;
    }
    let mut sum = 0;
    let mut is_shared = false;
    for (after, before) in snapshots()?.iter().zip(&before) {
        let reading = after.since(before)?;
        is_shared |= !reading.is_exact();
        sum += reading.scaled().map_or_else(|| reading.exact(), Ok)?;
    }
    if !is_shared {
        return Err(Obstacle(format!(
            "the PMU has a counter for each of {EVENTS} events"
        )));
    }
    Ok(Figures::within(5, expected, sum / EVENTS))
}

fn samples(events: &Events) -> Attempt {
    const PERIOD: u64 = 1_000_000;
    const PERIODS: u64 = 100;
    let mut sampled = events.cycles.clone();
    sampled.sample_period(PERIOD).sample(SampleFlag::IP);
    let mut sampler = sampled.build_sampler(64 << 10)?;
    let mut cycles = events.cycles.build()?;
    sampler.enable()?;
    cycles.enable()?;
    // No core retires 16 instructions in a cycle, so a counter that stands cannot hang this.
    for _ in 0..16 * PERIODS * PERIOD / LOOP_INSTRUCTIONS {
        if cycles.read()? < PERIODS * PERIOD {
            run_loop();
        }
    }
    cycles.disable()?;
    sampler.disable()?;
    let samples = count_samples(&mut sampler);
    if sampler.throttled() > 0 {
        return Err(Obstacle(
            "the kernel throttled them; see kernel.perf_event_max_sample_rate".into(),
        ));
    }
    Ok(Figures::within(
        5,
        (cycles.read()? / PERIOD).max(PERIODS),
        samples,
    ))
}

fn all_kinds(kinds: &[CoreKind]) -> Attempt {
    let counter = Builder::new(Hardware::INSTRUCTIONS).enabled(true).build()?;
    for kind in kinds {
        move_to(kind)?;
        run_loop();
    }
    Ok(Figures::within(
        1,
        kinds.len() as u64 * LOOP_INSTRUCTIONS,
        counter.read()?,
    ))
}

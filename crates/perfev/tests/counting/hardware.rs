//! Hardware counters, mostly on the lab's PMU, where a loop's instruction count is exact.

use perfev::events::{Hardware, Software};
use perfev::{Accuracy, Builder, Counter, ErrorKind, Group, LocalGroup, ReadMethod, Target};
use perfev_testkit::{
    Need, allowed_cpus, assert_instructions, cycles_per_instruction, forbid_user_reads,
    instruction_counters, instruction_loop, pin_to_cpu, require,
};

fn instructions() -> Builder {
    Builder::new(Hardware::INSTRUCTIONS)
}

/// How much more `measure` gives for 2,000,000 iterations than for 1,000,000.
fn extra(mut measure: impl FnMut(u64) -> u64) -> u64 {
    // Page faults repeat instructions, so the first run only faults the code in.
    let [_, short, long] = [1, 1_000_000, 2_000_000].map(&mut measure);
    long - short
}

/// Counters that take every counter of instructions for good.
fn hogs() -> Vec<Counter> {
    (0..instruction_counters())
        .map(|_| instructions().pinned(true).enabled(true).build().unwrap())
        .collect()
}

#[test]
fn a_counter_is_exact() {
    require!(UniformPmu);
    let cpu = allowed_cpus()[0];
    pin_to_cpu(cpu);
    for target in [Target::this_thread(), Target::this_thread().on([cpu])] {
        let mut counter = instructions().target(target).build().unwrap();
        let measure = |iterations| {
            counter.reset().and_then(|()| counter.enable()).unwrap();
            instruction_loop(iterations);
            counter.disable().and_then(|()| counter.read()).unwrap()
        };
        assert_instructions(extra(measure), 2_000_000);
    }
}

#[test]
fn a_group_is_exact_and_keeps_its_members_apart() {
    require!(ExactInstructions);
    let mut group = Group::new().unwrap();
    let faults = group.add(&Builder::new(Software::PAGE_FAULTS)).unwrap();
    let retired = group.add(&instructions()).unwrap();
    let cycles = group.add(&Builder::new(Hardware::CPU_CYCLES)).unwrap();
    for (member, rate) in [(&retired, 1), (&cycles, cycles_per_instruction(0))] {
        let measure = |iterations| {
            group.reset().and_then(|()| group.enable()).unwrap();
            instruction_loop(iterations);
            group.disable().unwrap();
            group.read().unwrap()[member]
        };
        assert_eq!(extra(measure), rate * 2_000_000);
    }
    assert_eq!(faults.read().unwrap(), 0);
}

#[test]
fn a_local_counter_is_exact_with_and_without_user_access() {
    require!(ExactInstructions, UserReads, ChangeSysctl);
    for method in [ReadMethod::UserSpace, ReadMethod::SystemCall] {
        let _forbidden = (method == ReadMethod::SystemCall).then(forbid_user_reads);
        let counter = instructions().enabled(true).build_local().unwrap();
        assert_eq!(counter.read_method(), method);
        let measure = |iterations| {
            let before = counter.read().unwrap();
            instruction_loop(iterations);
            counter.read().unwrap() - before
        };
        assert_eq!(extra(measure), 2_000_000);
    }
}

#[test]
fn a_local_group_is_exact() {
    require!(ExactInstructions, UserReads);
    // Each counter is a register of its own. Only on AMD do cycles need one of these.
    let mut events = vec![instructions(); instruction_counters()];
    events.truncate(events.len() - usize::from(Need::AmdPmu.is_met()));
    events.insert(0, Builder::new(Hardware::CPU_CYCLES));
    let mut group = LocalGroup::open(&events).unwrap();
    group.enable().unwrap();
    assert_eq!(group.read_method(), ReadMethod::UserSpace);
    for member in 0..events.len() {
        let measure = |iterations| {
            group.reset().unwrap();
            instruction_loop(iterations);
            group.read().unwrap()[member]
        };
        let rate = if member == 0 {
            cycles_per_instruction(0)
        } else {
            1
        };
        assert_eq!(extra(measure), rate * 2_000_000);
    }
    assert!(
        group
            .reading()
            .unwrap()
            .iter()
            .all(|reading| reading.is_exact() && reading.count() > 4_000_000)
    );
}

#[test]
fn user_space_reads_lie_between_the_kernels() {
    require!(UniformPmu, UserReads);
    let mut counter = instructions()
        .pinned(true)
        .enabled(true)
        .build_local()
        .unwrap();
    let mut last = counter.reading().unwrap();
    for _ in 0..20 {
        instruction_loop(100_000);
        assert_eq!(counter.read_method(), ReadMethod::UserSpace);
        let (count, in_user_space) = (counter.read().unwrap(), counter.reading().unwrap());
        counter.disable().unwrap();
        assert_eq!(counter.read_method(), ReadMethod::SystemCall);
        let from_kernel = counter.reading().unwrap();
        counter.enable().unwrap();

        let counts = [
            last.count() + 200_000,
            count,
            in_user_space.count(),
            from_kernel.count(),
        ];
        assert!(
            counts.is_sorted() && from_kernel.count() < count + 50_000,
            "{counts:?}"
        );
        // 200,000 instructions take at least 20 µs, which a page's stale time would not show.
        let times = [
            last.time_running() + std::time::Duration::from_micros(20),
            in_user_space.time_running(),
            from_kernel.time_running(),
        ];
        assert!(times.is_sorted(), "{times:?}");
        last = from_kernel;
    }
}

#[test]
fn twice_as_many_events_as_counters_estimate_within_one_percent() {
    require!(ExactInstructions, UserReads);
    let mut counters: Vec<_> = (2..2 * instruction_counters())
        .map(|_| instructions().build().unwrap())
        .collect();
    counters.push(instructions().one_cpu(0).build().unwrap());
    let mut local = instructions().build_local().unwrap();
    counters
        .iter_mut()
        .for_each(|counter| counter.enable().unwrap());
    local.enable().unwrap();
    instruction_loop(100_000_000);
    let mut readings = vec![local.reading().unwrap()];
    readings.extend(counters.iter().map(|counter| counter.reading().unwrap()));

    for reading in readings {
        assert_eq!(reading.accuracy(), Accuracy::Estimated);
        assert!(
            reading.scaled().unwrap().abs_diff(200_000_000) < 2_000_000,
            "{reading}"
        );
        assert!(reading.count() < 150_000_000, "{reading:?}");
    }
    for result in counters.iter().map(Counter::read).chain([local.read()]) {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TimeShared);
    }
}

#[test]
fn a_starved_group_never_ran() {
    require!(ExactInstructions);
    let hogs = hogs();
    let mut group = Group::new().unwrap();
    let member = group.add(&instructions()).unwrap();
    let local = instructions().enabled(true).build_local().unwrap();
    group.enable().unwrap();
    instruction_loop(1_000_000);

    for result in [
        group.read().map(drop),
        member.read().map(drop),
        local.read().map(drop),
    ] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::NeverRan);
    }
    let reading = group.reading().unwrap().get(&member).unwrap().reading();
    assert_eq!(
        (reading.accuracy(), reading.scaled()),
        (Accuracy::NeverRan, None)
    );

    // Once there is room, a reset leaves the starved time behind.
    drop(hogs);
    group
        .disable()
        .and_then(|()| group.reset())
        .and_then(|()| group.enable())
        .unwrap();
    instruction_loop(1_000_000);
    assert!(group.read().unwrap()[&member] > 2_000_000);
}

#[test]
fn many_switches_do_not_hide_that_a_later_run_was_starved() {
    require!(ExactInstructions);
    let mut counter = instructions().one_cpu(0).build().unwrap();
    let mut run = || {
        counter.reset().and_then(|()| counter.enable()).unwrap();
        instruction_loop(1000);
        counter.disable().and_then(|()| counter.read())
    };
    (0..200).for_each(|_| assert!(run().unwrap() > 2000));
    let _hogs = hogs();
    assert_eq!(run().unwrap_err().kind(), ErrorKind::NeverRan);
}

#[test]
fn a_pinned_event_without_room_says_so_and_recovers() {
    require!(ExactInstructions);
    let hogs = hogs();
    let mut seventh = instructions().pinned(true).enabled(true).build().unwrap();
    let error = seventh.read().unwrap_err();
    assert!(
        error.kind() == ErrorKind::NotScheduled
            && error.to_string().contains("could not be scheduled"),
        "{error}"
    );

    drop(hogs);
    seventh.enable().unwrap();
    instruction_loop(1000);
    assert!(seventh.reading().unwrap().count() > 2000);
}

#[test]
fn a_group_beyond_the_pmus_counters_is_too_large() {
    require!(ExactInstructions);
    let counters = instruction_counters();
    for inherit in [false, true] {
        let mut group = Group::builder().inherit(inherit).build_group().unwrap();
        let results: Vec<_> = (0..=counters)
            .map(|_| {
                group
                    .add(&instructions())
                    .map(drop)
                    .map_err(|error| error.kind())
            })
            .collect();
        assert_eq!(
            results,
            [vec![Ok(()); counters], vec![Err(ErrorKind::GroupTooLarge)]].concat()
        );
    }
}

#[test]
fn an_event_that_the_pmu_lacks_is_not_a_missing_pmu() {
    require!(ExactInstructions);
    let (event, name) = if Need::IntelPmu.is_met() {
        (Hardware::STALLED_CYCLES_BACKEND, "stalled-cycles-backend")
    } else if Need::AmdPmu.is_met() {
        (Hardware::BUS_CYCLES, "bus-cycles")
    } else {
        (Hardware::REF_CPU_CYCLES, "ref-cycles")
    };
    let error = Builder::new(event).build().unwrap_err();
    assert_eq!(
        (error.kind(), error.event()),
        (ErrorKind::UnsupportedEvent, Some(name)),
        "{error}"
    );
}

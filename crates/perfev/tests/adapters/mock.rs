//! Unchanged code on a scripted machine. None of this needs the kernel.

use std::time::Duration;

use perfev::events::{Cache, CacheId, CacheOp, CacheResult, Hardware, Software};
use perfev::mock::Machine;
use perfev::{Builder, CounterSet, Counts, Error, ErrorKind, Group, Meter, Reading, Target};

fn cycles() -> Builder {
    Builder::new(Hardware::CPU_CYCLES)
}

#[test]
fn every_kind_of_handle_gets_the_scripted_counts() {
    let machine = Machine::install();
    machine
        .count(Hardware::CPU_CYCLES, 300)
        .count(Software::PAGE_FAULTS, 7);
    let list = "cycles,faults".parse().unwrap();

    let local = cycles().enabled(true).build_local().unwrap();
    assert_eq!([local.read().unwrap(), local.read().unwrap()], [300, 600]);

    let mut group = Group::new().unwrap();
    let members =
        [cycles(), Builder::new(Software::TASK_CLOCK)].map(|event| group.add(&event).unwrap());
    group.enable().unwrap();
    group.disable().unwrap();
    let data = group.read().unwrap();
    assert_eq!(
        members.each_ref().map(|member| data[member]),
        [300, 1_000_000]
    );

    let mut set = CounterSet::open(&list, &Target::threads([1, 2])).unwrap();
    let counts = set.measure(|| ()).unwrap().1;
    let exact = counts
        .iter()
        .map(|count| count.reading().unwrap().exact().unwrap());
    assert_eq!(Vec::from_iter(exact), [600, 14]);

    let counts = Meter::from_list(&list).unwrap().measure(|| ()).1.unwrap();
    assert_eq!([counts[0], counts[1]], [300, 7]);
}

#[test]
fn time_sharing_takes_a_whole_group_and_ends_on_request() {
    let machine = Machine::install();
    machine
        .count(Hardware::CPU_CYCLES, 400)
        .count(Software::PAGE_FAULTS, 8);
    let mut group = Group::new().unwrap();
    for event in [cycles(), Builder::new(Software::PAGE_FAULTS)] {
        group.add(&event).unwrap();
    }
    let meter = Meter::new([Hardware::CPU_CYCLES]).unwrap();
    machine.time_share(0.25);
    group.enable().unwrap();
    let data = group.reading().unwrap();
    let readings = data
        .iter()
        .map(|entry| (entry.value(), entry.reading().scaled()));
    assert_eq!(Vec::from_iter(readings), [(100, Some(400)), (2, Some(8))]);
    assert_eq!(
        meter.measure(|| ()).1.unwrap_err().kind(),
        ErrorKind::TimeShared
    );

    machine.time_share(0.0);
    let failure = |event: &mut Builder| {
        event
            .enabled(true)
            .build()
            .unwrap()
            .read()
            .unwrap_err()
            .kind()
    };
    assert_eq!(failure(&mut cycles()), ErrorKind::NeverRan);
    assert_eq!(failure(cycles().pinned(true)), ErrorKind::NotScheduled);
    machine.time_share(1.0);
    assert_eq!(meter.measure(|| ()).1.unwrap()[0], 400);
}

#[test]
fn refusals_come_with_their_kind_and_errno() {
    let machine = Machine::install();
    let failure = |event: Builder| {
        let error = event
            .build()
            .and_then(|counter| counter.read())
            .unwrap_err();
        (error.kind(), error.raw_os_error())
    };
    let misses = Cache {
        which: CacheId::LL,
        operation: CacheOp::READ,
        result: CacheResult::MISS,
    };
    machine.without(misses);
    assert_eq!(
        failure(Builder::new(misses)),
        (ErrorKind::UnsupportedEvent, Some(libc::ENOENT))
    );
    machine.fail_reads(libc::EIO);
    assert_eq!(failure(cycles()).1, Some(libc::EIO));
    machine.without_pmu();
    assert_eq!(failure(cycles()), (ErrorKind::NoPmu, Some(libc::ENOENT)));
    machine.deny(libc::EACCES);
    assert_eq!(
        failure(cycles()),
        (ErrorKind::PermissionDenied, Some(libc::EACCES))
    );
}

#[test]
fn a_simulated_event_never_reaches_a_real_call() {
    let _machine = Machine::install();
    let counter = cycles().build().unwrap();
    assert!(counter.descriptors().is_empty());
    assert_eq!(
        counter.set_filter("a > 1").unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    let error = cycles().sample_period(1000).build_sampler(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
}

#[test]
fn a_machine_is_its_threads_own_until_it_is_dropped() {
    let count = || {
        cycles()
            .enabled(true)
            .build()
            .and_then(|counter| counter.read())
            .ok()
    };
    let outer = Machine::install();
    outer.count(Hardware::CPU_CYCLES, u64::MAX);
    let inner = Machine::install();
    inner.count(Hardware::CPU_CYCLES, 2);
    assert_eq!(count(), Some(2));
    drop(inner);
    assert_eq!(count(), Some(u64::MAX));
    assert_ne!(std::thread::spawn(count).join().unwrap(), Some(u64::MAX));
    drop(outer);
    assert_ne!(count(), Some(u64::MAX));
}

#[test]
fn results_and_errors_can_be_made_by_hand() {
    let busy = Error::new(ErrorKind::Busy, "it is taken").with_raw_os_error(libc::EBUSY);
    let results = [
        Ok(Reading::new(50, 9, 9)),
        Ok(Reading::new(100, 9, 9)),
        Err(busy),
    ];
    let events = "cycles,instructions,branches".parse().unwrap();
    let counts = Counts::from_results(&events, results, Duration::from_secs(1));
    let [_, instructions, branches] = counts.iter().as_slice() else {
        panic!("{counts}");
    };
    assert_eq!(instructions.metric().unwrap().value(), 2.0);
    assert_eq!(
        branches.reading().unwrap_err().raw_os_error(),
        Some(libc::EBUSY)
    );
}

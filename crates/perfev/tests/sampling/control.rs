//! Changing a sampler that is open.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use perfev::events::{Breakpoint, Software};
use perfev::{Builder, ErrorKind, Record, SampleFlag, Sampler};
use perfev_testkit::{Feature, Pages, Sysctl, isolated, require, spin};

use crate::support::*;

#[test]
fn what_falls_in_a_pause_is_counted_as_lost() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    let workers = Worker::spread(2);
    let mut sampler = faults()
        .target(all_of(&workers))
        .build_sampler(RING)
        .unwrap();
    let touch_all = || [0, 1].map(|index| workers[index].touch(50));
    sampler.enable().unwrap();
    let before = touch_all();
    sampler.pause().unwrap();
    let during = touch_all();
    sampler.resume().unwrap();
    let after = touch_all();
    sampler.disable().unwrap();

    let found = read(&mut sampler, address);
    before
        .iter()
        .chain(&after)
        .for_each(|pages| assert_each_page_once(pages, &found));
    during
        .iter()
        .for_each(|pages| assert_eq!(within(pages, &found), []));
    assert_eq!(
        found.len() as u64 + sampler.lost().unwrap(),
        produced(&sampler)
    );
}

#[test]
fn a_new_period_is_used_and_reported() {
    require!(PerfEvents);
    let mut builder = faults();
    builder.sample_period(10).sample(SampleFlag::PERIOD);
    let mut sampler = builder.build_sampler(RING).unwrap();
    let refusal = |sampler: &mut Sampler| sampler.set_period(0, 50).unwrap_err().kind();
    sampler.enable().unwrap();
    assert_eq!(refusal(&mut sampler), ErrorKind::InvalidInput);
    touch(&mut sampler, 100);
    assert_eq!(refusal(&mut sampler), ErrorKind::InvalidInput);
    read(&mut sampler, address);

    sampler.set_period(0, 50).unwrap();
    touch(&mut sampler, 1000);
    let periods = read(&mut sampler, |record| sample(record)?.period());
    assert!((20..=22).contains(&periods.len()), "{}", periods.len());
    assert!(periods.iter().all(|&period| period == 50));
    assert_eq!(sampler.events()[0].attr().sample_period(), 50);
}

#[test]
fn a_clocks_period_changes_while_it_runs() {
    require!(PerfEvents);
    let mut builder = Builder::new(Software::TASK_CLOCK);
    builder
        .sample_period(1_000_000)
        .sample(SampleFlag::PERIOD)
        .enabled(true);
    let mut sampler = builder.build_sampler(RING).unwrap();
    sampler.set_period(0, 2_000_000).unwrap();
    spin(Duration::from_millis(20));
    sampler.disable().unwrap();
    // A timer that is late skips samples, but none adds any.
    let samples = read(&mut sampler, |record| sample(record)?.period()).len() as u64;
    assert!(
        (1..=produced(&sampler) / 2_000_000 + 2).contains(&samples),
        "{samples}"
    );
}

#[test]
fn a_period_that_cannot_hold_is_refused() {
    require!(PerfEvents);
    let mut sampler = Sampler::builder()
        .event(faults().sample(SampleFlag::PERIOD))
        .event(Builder::new(Software::CPU_CLOCK).sample_period(1_000_000))
        .event(Builder::new(Software::DUMMY).comm(true))
        .build()
        .unwrap();
    for (index, period) in [(0, 2), (1, 0), (1, 9_999), (1, 1 << 63), (2, 5), (3, 5)] {
        let error = sampler.set_period(index, period).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.hint().is_some(), "{error}");
    }
}

#[test]
fn sampling_stops_after_the_number_asked_for() {
    require!(PerfEvents);
    let mut sampler = faults().build_sampler(RING).unwrap();
    for limit in [25, 1, 7] {
        let pages = Pages::new(100);
        sampler.enable_for(limit).unwrap();
        pages.touch();
        assert_eq!(read(&mut sampler, address).len(), limit as usize);
    }
    let pages = touch(&mut sampler, 100);
    assert_each_page_once(&pages, &read(&mut sampler, address));

    assert_eq!(
        sampler.enable_for(0).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    let mut inheriting = faults().inherit(true).build_sampler(0).unwrap();
    assert_eq!(
        inheriting.enable_for(5).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn a_filter_passes_only_matching_hits() {
    require!(Tracefs);
    let mut builder = Builder::new(tracepoint("task:task_rename"));
    let mut sampler = builder.sample(SampleFlag::RAW).build_sampler(RING).unwrap();
    let counter = sampler.events()[0].counter();
    for bad in ["no_such_field == 1", "((", "a\0b"] {
        assert_eq!(
            counter.set_filter(bad).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
    counter.set_filter(r#"newcomm ~ "keep*""#).unwrap();
    while_enabled(&mut sampler, || {
        for name in ["keep-1", "skip-1", "skip-2", "keep-2", "keep-3"] {
            rename_thread(name.as_bytes());
        }
    });
    let has_kept = |payload: &[u8]| payload.windows(5).any(|part| part == b"keep-");
    let found = read(&mut sampler, |record| {
        sample(record)?.raw_data().map(has_kept)
    });
    assert_eq!(found, [true; 3]);
}

fn watch(variable: &AtomicU64) -> Breakpoint {
    Breakpoint::write(variable.as_ptr() as u64, 8)
}

#[test]
fn a_watchpoint_moves_and_keeps_its_state() {
    require!(Breakpoints);
    let variables = [const { AtomicU64::new(0) }; 2];
    let write_both = || {
        variables[0].store(1, SeqCst);
        (0..10).for_each(|_| variables[1].store(1, SeqCst));
    };
    let mut sampler = Builder::new(watch(&variables[0]))
        .build_sampler(RING)
        .unwrap();
    let move_to = |sampler: &Sampler, to| sampler.events()[0].counter().move_breakpoint(to);
    let hits = |sampler: &mut Sampler| {
        write_both();
        read(sampler, |record| sample(record).map(drop)).len()
    };
    let impossible = Breakpoint::write(variables[0].as_ptr() as u64, 77);

    sampler.enable().unwrap();
    assert_eq!(
        move_to(&sampler, impossible).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(hits(&mut sampler), 1);
    move_to(&sampler, watch(&variables[1])).unwrap();
    assert_eq!(hits(&mut sampler), 10);

    sampler.disable().unwrap();
    move_to(&sampler, impossible).unwrap_err();
    assert_eq!(hits(&mut sampler), 0);
    sampler.set_period(0, 2).unwrap();
    move_to(&sampler, watch(&variables[0])).unwrap();
    assert_eq!(hits(&mut sampler), 0);
    assert_eq!(produced(&sampler), 11);
}

#[test]
fn each_overflow_sends_sigtrap_with_the_users_data() {
    static TRAPS: AtomicU64 = AtomicU64::new(0);
    extern "C" fn on_trap(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        const TRAP_PERF: i32 = 6;
        /// The start of a `siginfo_t` with that code.
        #[repr(C)]
        struct Trap {
            numbers: [i32; 3],
            address: usize,
            data: libc::c_ulong,
        }
        // SAFETY: the kernel passes 128 aligned bytes.
        let (code, trap) = unsafe { ((*info).si_code, &*info.cast::<Trap>()) };
        if code == TRAP_PERF && trap.data == 0xbeef {
            TRAPS.fetch_add(1, SeqCst);
        }
    }
    require!(PerfEvents, KernelHas(Feature::Sigtrap));
    isolated(|| {
        handle(libc::SIGTRAP, on_trap);
        let mut builder = faults();
        builder
            .sample_period(50)
            .sigtrap(true)
            .sig_data(0xbeef)
            .remove_on_exec(true);
        let mut sampler = builder.build_sampler(RING).unwrap();
        touch(&mut sampler, 510);
        assert_eq!(
            (TRAPS.load(SeqCst), read(&mut sampler, address).len()),
            (10, 10)
        );
    });
}

#[test]
fn throttling_is_reported() {
    // Elsewhere an emulator's timers fire as its host's load allows.
    require!(ChangeSysctl, ExactInstructions);
    // The rate cannot be set while this is 0, as it is in the lab.
    let _limit = Sysctl::set("kernel.perf_cpu_time_max_percent", 25);
    let _rate = Sysctl::set("kernel.perf_event_max_sample_rate", 250);
    let mut builder = Builder::new(Software::CPU_CLOCK);
    let mut sampler = builder.sample_period(200_000).build_sampler(RING).unwrap();
    while_enabled(&mut sampler, || spin(Duration::from_millis(40)));
    let throttles = read(&mut sampler, |record| {
        matches!(record, Record::Throttle(_)).then_some(())
    });
    assert!(!throttles.is_empty());
    assert_eq!(sampler.throttled(), throttles.len() as u64);
    assert_eq!(sampler.lost().unwrap(), 0);
}

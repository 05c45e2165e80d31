use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use perfev::events::{Breakpoint, Event, Software};
use perfev::{Builder, ErrorKind, ReadFormat, ReadMethod, Target};
use perfev_testkit::{Pages, isolated, require, spin};

use crate::support::{Worker, assert_about, faults, touch, warm_count};

#[test]
fn page_faults_are_counted_exactly() {
    require!(PerfEvents);
    isolated(|| {
        let pages = Pages::new(1000);
        let mut with_extras = faults();
        with_extras.read_format(ReadFormat::ID | ReadFormat::GROUP);
        for builder in [faults(), with_extras] {
            assert_eq!(
                warm_count(
                    &mut builder.build().unwrap(),
                    || pages.reset(),
                    || pages.touch()
                ),
                1000
            );
        }
    });
}

#[test]
fn nothing_is_counted_while_disabled() {
    require!(PerfEvents);
    let mut counter = faults().build().unwrap();
    touch(500);
    assert_eq!(
        (
            counter.read().unwrap(),
            counter.reading().unwrap().time_enabled()
        ),
        (0, Duration::ZERO)
    );
    for round in 1..=2 {
        counter.enable().unwrap();
        touch(500);
        counter.disable().unwrap();
        touch(500);
        assert_about(counter.read().unwrap(), round * 500);
    }
}

#[test]
fn reset_clears_the_times_too() {
    require!(PerfEvents);
    let mut clock = Builder::new(Software::TASK_CLOCK)
        .enabled(true)
        .build()
        .unwrap();
    spin(Duration::from_millis(5));
    clock.disable().unwrap();
    assert!(clock.reading().unwrap().time_running() >= Duration::from_millis(4));
    clock.reset().unwrap();
    assert_eq!(clock.reading().unwrap(), perfev::Reading::default());
}

#[test]
fn reset_forgets_threads_that_have_exited() {
    require!(PerfEvents);
    let mut counter = faults().inherit(true).enabled(true).build().unwrap();
    for _ in 0..5 {
        counter.reset().unwrap();
        thread::spawn(|| touch(1000)).join().unwrap();
        assert_about(counter.read().unwrap(), 1000);
    }
}

#[test]
fn without_inherit_a_spawned_thread_is_left_out() {
    require!(PerfEvents);
    let counter = faults().enabled(true).build().unwrap();
    thread::spawn(|| touch(1000)).join().unwrap();
    assert_about(counter.read().unwrap(), 0);
}

#[test]
fn a_given_thread_is_counted_alone_and_keeps_its_count_after_exit() {
    require!(PerfEvents);
    let (watched, other) = (Worker::start(), Worker::start());
    let counter = faults()
        .target(Target::thread(watched.tid))
        .enabled(true)
        .build()
        .unwrap();
    watched.run(|| touch(300));
    other.run(|| touch(1000));
    touch(1000);
    watched.exit();
    assert_about(counter.read().unwrap(), 300);
}

#[test]
fn context_switches_count_with_default_options() {
    require!(KernelMode);
    let counter = Builder::new(Software::CONTEXT_SWITCHES)
        .enabled(true)
        .build()
        .unwrap();
    for _ in 0..20 {
        thread::sleep(Duration::from_millis(
            if perfev_testkit::lab_guest().is_some() {
                50
            } else {
                10
            },
        ));
    }
    assert!(counter.read().unwrap() >= 20, "{:?}", counter.reading());
}

#[test]
fn every_software_event_opens() {
    require!(
        KernelMode,
        KernelHas(perfev_testkit::Feature::CgroupSwitches)
    );
    assert_eq!(Software::ALL.len(), 12);
    for &event in Software::ALL {
        assert_eq!(
            Builder::new(event).build().unwrap().read().unwrap(),
            0,
            "{event:?}"
        );
    }
}

#[inline(never)]
extern "C" fn watched_function(value: u64) -> u64 {
    black_box(value) + 1
}

#[test]
fn an_execute_breakpoint_counts_calls() {
    require!(Breakpoints);
    let function = black_box(watched_function as extern "C" fn(u64) -> u64);
    let calls = Builder::new(Breakpoint::execute(function as usize as u64))
        .enabled(true)
        .build()
        .unwrap();
    assert_eq!((0..37).fold(0, |sum, _| function(sum)), 37);
    assert_eq!(calls.read().unwrap(), 37);
}

#[test]
fn a_watchpoint_counts_writes_and_not_reads() {
    require!(Breakpoints);
    let cell = AtomicU64::new(0);
    let writes = Builder::new(Breakpoint::write(cell.as_ptr() as u64, 8))
        .enabled(true)
        .build()
        .unwrap();
    for _ in 0..5 {
        black_box(&cell).store(cell.load(Ordering::SeqCst) + 1, Ordering::SeqCst);
    }
    assert_eq!(writes.read().unwrap(), 5);
}

#[test]
fn users_can_define_events_and_set_raw_fields() {
    require!(PerfEvents);
    let defined = Builder::new(Event::new(1, 2).with_name("mine"));
    let mut raw = Builder::new(Software::CONTEXT_SWITCHES);
    raw.attr_mut().set_config(2).set_exclude_kernel(true);
    for (mut builder, name) in [(defined, "mine"), (raw, "page-faults")] {
        let counter = builder.enabled(true).build().unwrap();
        touch(500);
        assert_about(counter.read().unwrap(), 500);
        assert_eq!(counter.event().name(), name);
    }
}

#[test]
fn a_local_counter_falls_back_to_the_system_call() {
    require!(PerfEvents);
    let mut counter = faults().enabled(true).build_local().unwrap();
    touch(300);
    counter.reset().unwrap();
    touch(500);
    assert_about(counter.read().unwrap(), 500);
    assert_eq!(counter.read_method(), ReadMethod::SystemCall);

    for builder in [
        faults().inherit(true),
        faults().target(Target::this_process()),
        faults().one_cpu(0),
    ] {
        assert_eq!(
            builder.build_local().unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

#[test]
fn a_threads_events_switch_together() {
    require!(PerfEvents);
    let counters = [faults().build().unwrap(), faults().build().unwrap()];
    perfev::enable_owned_events().unwrap();
    touch(200);
    perfev::disable_owned_events().unwrap();
    touch(200);
    counters
        .iter()
        .for_each(|counter| assert_about(counter.read().unwrap(), 200));
}

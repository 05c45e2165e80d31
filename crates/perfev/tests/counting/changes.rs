//! Changes to a group that is running, or that something else has switched.

use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use perfev::events::{Breakpoint, Software, Tracepoint};
use perfev::{Builder, Counter, ErrorKind, Group, HeldCommand, Target};
use perfev_testkit::{Pages, gettid, isolated, require};

use crate::support::{assert_about, faults};

fn writes(cell: &AtomicU64) -> Breakpoint {
    Breakpoint::write(cell.as_ptr() as u64, 8)
}

fn clock_group(target: Target) -> Group {
    let mut clock = Builder::new(Software::TASK_CLOCK);
    clock.target(target).build_group().unwrap()
}

#[test]
fn a_member_of_another_pmu_starts_at_once_however_it_is_started() {
    require!(PerfEvents);
    let ways: [fn(&mut Group) -> Counter; 3] = [
        |group| {
            group.enable().unwrap();
            group.add(&faults()).unwrap()
        },
        |group| {
            let mut member = group.add(&faults()).unwrap();
            member.disable().unwrap();
            group.enable().unwrap();
            member.enable().unwrap();
            member
        },
        |group| {
            let member = group.add(&faults()).unwrap();
            perfev::disable_owned_events().unwrap();
            perfev::enable_owned_events().unwrap();
            member
        },
    ];
    isolated(|| {
        for start in ways.iter().cycle().take(30) {
            let (pages, mut group) = (Pages::new(100), clock_group(Target::this_thread()));
            let member = start(&mut group);
            pages.touch();
            assert_about(member.read().unwrap(), 100);
        }
    });
}

#[test]
fn a_moved_member_starts_at_once_even_without_a_free_register() {
    require!(Breakpoints);
    let cells = [const { AtomicU64::new(0) }; 2];
    let mut group = clock_group(Target::this_thread());
    let member = group.add(&Builder::new(writes(&cells[0]))).unwrap();
    group.enable().unwrap();
    member.move_breakpoint(writes(&cells[1])).unwrap();
    (0..100).for_each(|value| cells[1].store(value, SeqCst));
    assert_eq!(member.read().unwrap(), 100);

    let mut group = Builder::new(writes(&cells[0])).build_group().unwrap();
    let spare = || Builder::new(writes(&cells[0])).build().ok();
    let _all_registers = Vec::from_iter(std::iter::from_fn(spare));
    let pages = Pages::new(100);
    group.enable().unwrap();
    let member = group.add(&faults()).unwrap();
    pages.touch();
    assert!(member.read().unwrap() >= 100);
}

#[test]
fn starting_a_member_loses_nothing_of_the_others() {
    require!(Breakpoints);
    let (cell, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let (tid, steps) = (AtomicU64::new(0), Barrier::new(2));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            tid.store(gettid().into(), SeqCst);
            steps.wait();
            steps.wait();
            (0..)
                .take_while(|_| !stop.load(SeqCst))
                .map(|value| cell.store(value, SeqCst))
                .count()
        });
        steps.wait();
        let mut group = clock_group(Target::thread(tid.load(SeqCst) as u32));
        let steady = group.add(&Builder::new(writes(&cell))).unwrap();
        let mut switched = group.add(&faults()).unwrap();
        group.enable().unwrap();
        steps.wait();
        for _ in 0..200 {
            switched.disable().unwrap();
            switched.enable().unwrap();
        }
        stop.store(true, SeqCst);
        assert_eq!(writer.join().unwrap() as u64, steady.read().unwrap());
    });
}

#[test]
fn a_breakpoint_that_moves_keeps_the_state_that_owned_switches_gave_it() {
    require!(Breakpoints);
    let cells = [const { AtomicU64::new(0) }; 2];
    let counter = Builder::new(writes(&cells[0])).build().unwrap();
    perfev::enable_owned_events().unwrap();
    counter.move_breakpoint(writes(&cells[1])).unwrap();
    cells[1].store(1, SeqCst);
    assert_eq!(counter.read().unwrap(), 1);
    perfev::disable_owned_events().unwrap();
    counter.move_breakpoint(writes(&cells[0])).unwrap();
    cells[0].store(1, SeqCst);
    assert_eq!(counter.read().unwrap(), 1);
}

#[test]
fn a_breakpoint_that_moves_after_exec_keeps_its_state() {
    require!(Breakpoints, Tool("sh"));
    // Whether it is disabled before the exec, which then enables it, and after.
    for (before, after) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo; read line; exit 0"]);
        shell
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped());
        let held = HeldCommand::spawn(shell).unwrap();
        let mut breakpoint = Builder::new(Breakpoint::write(0x1000, 8));
        let mut counter = breakpoint.target(held.target()).build().unwrap();
        if before {
            counter.disable().unwrap();
        }
        let mut child = held.release().unwrap();
        std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        if after {
            counter.disable().unwrap();
        }
        counter
            .move_breakpoint(Breakpoint::write(0x2000, 8))
            .unwrap();
        counter.reset().unwrap();
        child.wait().unwrap();
        assert_eq!(
            counter.reading().unwrap().time_enabled().is_zero(),
            after,
            "{before} {after}"
        );
    }
}

#[test]
fn a_filter_that_races_with_a_new_member_is_kept_or_the_member_refused() {
    require!(Tracefs);
    let event = Builder::new(Tracepoint::with_name("syscalls:sys_enter_getppid").unwrap());
    let _spares_the_slow_last_close = event.build().unwrap();
    for _ in 0..200 {
        let target = Target::this_thread().with_children();
        let mut group = Group::builder().target(target).build_group().unwrap();
        let (filtered, start) = (group.add(&event).unwrap(), Barrier::new(2));
        let added = thread::scope(|scope| {
            scope.spawn(|| {
                start.wait();
                filtered.set_filter("common_pid == 0").unwrap();
            });
            start.wait();
            group.add(&faults())
        });
        assert!(
            added
                .err()
                .is_none_or(|error| error.kind() == ErrorKind::InvalidInput)
        );
        group.enable().unwrap();
        std::hint::black_box(std::os::unix::process::parent_id());
        assert_eq!(filtered.read().unwrap(), 0);
    }
}

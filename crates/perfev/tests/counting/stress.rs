//! Many openings, dying targets, signals and shortages.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use perfev::events::{EventList, Hardware, Software};
use perfev::{Builder, CounterSet, ErrorKind, Group, HeldCommand, LocalGroup, Result, Target};
use perfev_testkit::{Isolated, Limit, isolated, lab_guest, open_descriptors, require};

use crate::support::{assert_about, faults, touching_command, waiting_child};

/// Emulation is slow.
fn rounds(on_a_host: u32) -> u32 {
    if lab_guest().is_some() { 3 } else { on_a_host }
}

/// Opens a handle, and gives the way to enable it and read its count.
type Open = fn(&Target) -> Result<Box<dyn FnMut() -> Result<u64>>>;

const HANDLES: [(&str, Open); 4] = [
    ("counter", |target| {
        let mut counter = faults().target(target.clone()).build()?;
        Ok(Box::new(move || {
            counter.enable().and_then(|()| counter.read())
        }))
    }),
    ("group", |target| {
        let mut group = Group::builder().target(target.clone()).build_group()?;
        group.add(&Builder::new(Software::TASK_CLOCK))?;
        let member = group.add(&faults())?;
        Ok(Box::new(move || {
            group.enable().and_then(|()| Ok(group.read()?[&member]))
        }))
    }),
    ("set", |target| {
        let mut set = CounterSet::open(&"{task-clock,faults},minor-faults".parse()?, target)?;
        Ok(Box::new(move || {
            set.enable().and_then(|()| set.read()?["faults"].exact())
        }))
    }),
    ("sampler", |target| {
        let mut sampler = faults()
            .target(target.clone())
            .sample_period(100)
            .build_sampler(4096)?;
        Ok(Box::new(move || {
            sampler
                .enable()
                .and_then(|()| sampler.events()[0].counter().read())
        }))
    }),
];

#[track_caller]
fn assert_no_leak(name: &str, cycles: u32, mut cycle: impl FnMut()) {
    let held = || {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        (open_descriptors(), maps.matches("[perf_event]").count())
    };
    let before = held();
    (0..cycles).for_each(|_| cycle());
    assert_eq!(
        held(),
        before,
        "descriptors and mappings after {cycles} times {name}"
    );
}

/// What starts or attaches to a process gets a fiftieth of the cycles.
fn open_and_close(cycles: u32) {
    // The first and last events of a kind make the kernel patch its code.
    let _anchor = faults().build().unwrap();
    let few = cycles.div_ceil(50);
    for (name, open) in HANDLES {
        assert_no_leak(name, cycles, || {
            _ = open(&Target::this_thread()).unwrap()().unwrap()
        });
        assert_no_leak(name, few, || {
            _ = open(&Target::this_process()).unwrap()().unwrap()
        });
    }
    assert_no_leak("local", cycles, || drop(faults().build_local().unwrap()));
    assert_no_leak("no such event", cycles, || {
        Builder::new(Software(999)).build().unwrap_err();
    });
    let second_is_missing = Target::threads([perfev_testkit::gettid(), 1 << 30]);
    for (name, open) in HANDLES {
        assert_no_leak(name, cycles, || assert!(open(&second_is_missing).is_err()));
    }
    assert_no_leak("held", few, || {
        drop(HeldCommand::spawn(touching_command(1)).unwrap())
    });
}

#[test]
fn opening_and_closing_leaks_nothing() {
    require!(PerfEvents);
    isolated(|| open_and_close(rounds(100)));
}

#[test]
#[ignore = "takes over two minutes of CPU time"]
fn a_hundred_thousand_cycles_leak_nothing() {
    require!(PerfEvents);
    isolated(|| open_and_close(100_000));
}

#[test]
fn the_pages_of_local_counters_are_unmapped() {
    require!(HardwarePmu);
    isolated(|| {
        let [real, missing] = [
            Builder::new(Hardware::INSTRUCTIONS),
            Builder::new(Software(999)),
        ];
        assert_no_leak("local", 100, || drop(real.build_local().unwrap()));
        assert_no_leak("local group", 100, || {
            drop(LocalGroup::open([&real, &missing]).unwrap_err())
        });
    });
}

fn kill(pid: u32) {
    // SAFETY: takes no pointer. The process is a child that has not been waited for.
    assert_eq!(unsafe { libc::kill(pid as i32, libc::SIGKILL) }, 0);
}

fn kill_to_zombie(pid: u32) {
    kill(pid);
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    while !(status().contains("zombie") && status().contains("Threads:\t1\n")) {
        thread::sleep(Duration::from_micros(100));
    }
}

#[track_caller]
fn assert_is_gone(open: Open, target: &Target) {
    let error = open(target).map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TargetNotFound, "{error}");
}

#[test]
fn a_process_killed_before_it_is_enabled_counts_nothing() {
    require!(PerfEvents);
    for (name, open) in HANDLES {
        let mut child = waiting_child(1000);
        let target = Target::process(child.id());
        let [mut as_zombie, mut once_reaped] = [(); 2].map(|()| open(&target).unwrap());
        kill_to_zombie(child.id());
        assert_is_gone(open, &target);
        assert_eq!(as_zombie().unwrap(), 0, "{name}");
        child.wait().unwrap();
        assert_is_gone(open, &target);
        assert_eq!(once_reaped().unwrap(), 0, "{name}");
    }
}

#[test]
fn a_process_killed_while_it_counts_keeps_its_count() {
    require!(PerfEvents);
    for (name, open) in HANDLES {
        let mut child = waiting_child(20_000);
        let mut count = open(&Target::process(child.id())).unwrap();
        assert_about(count().unwrap(), 0);
        drop(child.stdin.take());
        while count().unwrap() < 1000 {
            thread::sleep(Duration::from_micros(100));
        }
        kill_to_zombie(child.id());
        let last = count().unwrap();
        child.wait().unwrap();
        assert!((1000..20_090).contains(&last), "{name}: {last}");
        assert_eq!(count().unwrap(), last, "{name}");
    }
}

fn kill_during_attaches(rounds: u32) {
    for (round, (name, open)) in (0..rounds).flat_map(|round| HANDLES.map(|handle| (round, handle)))
    {
        let mut child = waiting_child(1);
        let target = match round % 2 {
            0 => Target::process(child.id()),
            _ => Target::process(child.id()).with_children(),
        };
        let killer = thread::spawn(move || {
            thread::sleep(Duration::from_micros((round * 37 % 2000).into()));
            child.kill().and_then(|()| child.wait()).unwrap();
        });
        let error = loop {
            match open(&target) {
                Ok(mut count) => assert_about(count().unwrap(), 0),
                Err(error) => break error,
            }
        };
        killer.join().unwrap();
        assert_eq!(error.kind(), ErrorKind::TargetNotFound, "{name}: {error}");
    }
}

#[test]
fn a_process_killed_during_an_attach_is_counted_or_gone() {
    require!(PerfEvents);
    kill_during_attaches(rounds(10));
}

#[test]
#[ignore = "starts thousands of processes"]
fn thousands_of_processes_killed_during_an_attach_are_counted_or_gone() {
    require!(OrdinaryUser);
    kill_during_attaches(1000);
}

#[test]
fn a_command_killed_while_held_counts_nothing() {
    require!(PerfEvents);
    for (name, open) in HANDLES {
        let held = HeldCommand::spawn(touching_command(1000)).unwrap();
        let mut count = open(&held.target()).unwrap();
        kill_to_zombie(held.id());
        assert_is_gone(open, &held.target());
        let status = held.release().unwrap().wait().unwrap();
        assert_eq!(
            (status.signal(), count().unwrap()),
            (Some(libc::SIGKILL), 0),
            "{name}"
        );

        let held = HeldCommand::spawn(touching_command(1000)).unwrap();
        let (target, mut count) = (held.target(), open(&held.target()).unwrap());
        drop(held);
        assert_is_gone(open, &target);
        assert_eq!(count().unwrap(), 0, "{name}");
    }
}

/// Runs `work` while signals keep arriving at the calling thread, with no `SA_RESTART`.
fn under_signals(work: impl FnOnce()) {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn ignore(_: i32) {}
    // SAFETY: all zeroes is an action without flags, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ignore as *const () as usize;
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
    }
    let (pid, tid) = (std::process::id(), perfev_testkit::gettid());
    let pause = Duration::from_micros(if lab_guest().is_some() { 5000 } else { 20 });
    let sender = thread::spawn(move || {
        while !IS_DONE.load(Ordering::Relaxed) {
            // SAFETY: takes no pointer.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, libc::SIGUSR1) };
            thread::sleep(pause);
        }
    });
    work();
    IS_DONE.store(true, Ordering::Relaxed);
    sender.join().unwrap();
}

/// A shell that replaces itself so many times. An open has to wait for each `exec` to end.
fn restless_child(times: u32) -> Child {
    let script = r#"[ $1 -gt 0 ] && exec sh -c "$0" "$0" $(($1 - 1))"#;
    Command::new("sh")
        .args(["-c", script, script, &times.to_string()])
        .spawn()
        .unwrap()
}

#[test]
fn signals_make_no_call_fail() {
    require!(PerfEvents, Tool("sh"));
    isolated(|| {
        under_signals(|| {
            for (_, open) in HANDLES {
                let mut child = waiting_child(1000);
                let mut count = open(&Target::process(child.id())).unwrap();
                count().unwrap();
                child.wait().unwrap();
                assert_about(count().unwrap(), 1000);
            }
            let held = HeldCommand::spawn(touching_command(1)).unwrap();
            assert!(held.release().unwrap().wait().unwrap().success());

            let mut child = restless_child(rounds(200));
            let mut builder = faults();
            builder.target(Target::thread(child.id()));
            let error = std::iter::repeat_with(|| builder.build())
                .find_map(Result::err)
                .unwrap();
            child.wait().unwrap();
            assert_eq!(error.kind(), ErrorKind::TargetNotFound, "{error}");
        });
    });
}

#[test]
fn a_seccomp_filter_is_named_whichever_errno_it_gives() {
    use libc::{EACCES, EINTR, EINVAL, ENODEV, ENOENT, ENOSYS, EPERM};
    require!(OrdinaryUser);
    for errno in [EPERM, EACCES, ENOSYS, EINVAL, ENOENT, ENODEV, EINTR] {
        Isolated::new().fail_perf_event_open(errno).run(|| {
            let mut errors = vec![faults().build_local().unwrap_err()];
            for target in [Target::this_thread(), Target::this_process()] {
                errors.extend(HANDLES.map(|(_, open)| open(&target).map(drop).unwrap_err()));
            }
            for error in errors {
                assert!(error.reason().contains("seccomp"), "{error}");
                assert_eq!(
                    (error.kind(), error.raw_os_error()),
                    (ErrorKind::PermissionDenied, Some(errno))
                );
            }
        });
    }
}

#[test]
fn with_any_number_of_descriptors_left_an_open_works_or_names_the_limit() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 64).run(|| {
        let before = open_descriptors();
        let hoard = || std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect::<Vec<_>>();
        let is_refused = |result: Result<()>| {
            result.is_err_and(|error| {
                assert_eq!(error.kind(), ErrorKind::ResourceLimit, "{error}");
                assert!(error.to_string().contains("ulimit -n"), "{error}");
                true
            })
        };
        let own_cpu = perfev_testkit::allowed_cpus()[0];
        for (name, open) in HANDLES {
            for target in [Target::this_thread(), Target::this_process().on([own_cpu])] {
                let mut hoard = hoard();
                while is_refused(open(&target).map(drop)) {
                    assert!(hoard.pop().is_some(), "{name} on {target}");
                }
            }
        }
        let hoard = hoard();
        assert!(is_refused(
            faults().target(Target::cgroup("no/such")).build().map(drop)
        ));
        assert!(is_refused(
            HeldCommand::spawn(touching_command(1)).map(drop)
        ));
        drop(hoard);
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn an_oversized_group_is_refused_before_anything_opens() {
    let mut events = EventList::new();
    events.push_group(vec![faults().into(); EventList::MAX_EVENTS]);
    // Were the kernel asked, the error would be the filter's.
    Isolated::new().deny_perf_event_open().run(|| {
        for error in [
            CounterSet::open(&events, &Target::this_thread()).unwrap_err(),
            LocalGroup::open(&vec![faults(); Group::MAX_EVENTS + 1]).unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::GroupTooLarge, "{error}");
        }
    });
}

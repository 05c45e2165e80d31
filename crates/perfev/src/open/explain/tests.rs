//! The same errno has different causes on different machines.

use libc::{E2BIG, EACCES, EBUSY, EINVAL, EMFILE, ENOENT, ENOSPC, ENOSYS, EOPNOTSUPP, EPERM};
use perfev_core::Attr;
use perfev_sys::{PERF_TYPE_BREAKPOINT, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE};

use crate::host::Scope;
use crate::host::described::Call;
use crate::host::script::{Script, machine};
use crate::{Builder, ErrorKind, Target};

/// Whether the kernel refuses an event, given its scope and its group so far.
type Rule = fn(&Attr, Scope<'_>, &[Attr]) -> bool;

const PARANOID: &str = "proc/sys/kernel/perf_event_paranoid";
const STATUS: &str = "proc/thread-self/status";

#[track_caller]
fn assert_explains(
    (events, target): (&str, Target),
    (errno, rule, files): (i32, Rule, &[(&str, &str)]),
    (kind, words): (ErrorKind, &str),
) {
    let root = machine(&[&[("sys/devices/system/cpu/online", "0-1")], files].concat());
    let script = Script::at(root.path()).refusing(move |call| match call {
        Call::Open(attr, scope, group) => rule(attr, scope, group).then_some(errno),
        _ => None,
    });
    let opened = script.run(|| {
        let mut builders = events
            .split(' ')
            .map(|event| event.parse::<Builder>().unwrap());
        let mut group = builders.next().unwrap().target(target).build_group()?;
        builders.try_for_each(|member| group.add(&member).map(drop))
    });
    let error = opened.unwrap_err();
    assert_eq!(
        (error.kind(), error.raw_os_error()),
        (kind, Some(errno)),
        "{error}"
    );
    assert!(error.to_string().contains(words), "{error}");
}

fn own(events: &str) -> (&str, Target) {
    (events, Target::this_thread())
}

#[test]
fn a_denial_names_the_privilege_that_is_lacking() {
    let denied = |what, refusal, words| {
        assert_explains(what, refusal, (ErrorKind::PermissionDenied, words));
    };
    let (usual, filtered) = (
        [(PARANOID, "2")],
        [(PARANOID, "2"), (STATUS, "Seccomp:\t2")],
    );
    let everything: Rule = |_, _, _| true;
    denied(
        own("faults"),
        (EACCES, everything, &[(PARANOID, "3")][..]),
        "paranoid=2",
    );
    denied(own("faults"), (EPERM, everything, &filtered), "seccomp");
    denied(own("faults"), (ENOSYS, everything, &filtered), "seccomp");
    let kernel_mode: Rule = |attr, _, _| !attr.exclude_kernel();
    denied(own("faults:k"), (EACCES, kernel_mode, &usual), "paranoid=1");
    let cpus: Rule = |_, scope, _| scope.thread.is_none();
    denied(
        ("faults", Target::system()),
        (EACCES, cpus, &usual),
        "paranoid=0",
    );
    let stranger: Rule = |_, scope, _| scope.thread == Some(1);
    denied(
        ("faults", Target::thread(1)),
        (EACCES, stranger, &usual),
        "another user",
    );
}

#[test]
fn a_missing_event_is_told_from_a_missing_pmu_and_a_missing_call() {
    let hardware: Rule = |attr, _, _| attr.event_type() == PERF_TYPE_HARDWARE;
    assert_explains(
        own("cycles"),
        (ENOENT, hardware, &[]),
        (ErrorKind::NoPmu, "task-clock"),
    );
    let cache: Rule = |attr, _, _| attr.event_type() == PERF_TYPE_HW_CACHE;
    let lacking = (ErrorKind::UnsupportedEvent, "perfev list");
    assert_explains(own("LLC-loads"), (ENOENT, cache, &[]), lacking);
    let no_call = (ErrorKind::Unsupported, "CONFIG_PERF_EVENTS");
    assert_explains(own("cycles"), (ENOSYS, |_, _, _| true, &[]), no_call);
}

#[test]
fn a_refused_option_is_named() {
    let precise: Rule = |attr, _, _| attr.precise_ip() > 0;
    let blamed = (ErrorKind::Unsupported, "precis");
    assert_explains(own("cycles:upp"), (EOPNOTSUPP, precise, &[]), blamed);
    let long: Rule = |attr, _, _| attr.config3() != 0;
    let old = [("proc/sys/kernel/osrelease", "6.1.0")];
    let blamed = (
        ErrorKind::Unsupported,
        "config3, which came with Linux 6.3; this is 6.1.0",
    );
    assert_explains(own("cycles/config3=1/"), (E2BIG, long, &old), blamed);
}

#[test]
fn a_shortage_names_what_ran_out() {
    let third: Rule = |_, _, group| group.len() == 2;
    let three = own("cycles instructions branches");
    assert_explains(
        three,
        (EINVAL, third, &[]),
        (ErrorKind::GroupTooLarge, "split"),
    );
    let breakpoint: Rule = |attr, _, _| attr.event_type() == PERF_TYPE_BREAKPOINT;
    let registers = (ErrorKind::ResourceLimit, "debug register");
    assert_explains(own("mem:0x1000/8:w"), (ENOSPC, breakpoint, &[]), registers);
    let hardware: Rule = |attr, _, _| attr.event_type() == PERF_TYPE_HARDWARE;
    assert_explains(
        own("cycles"),
        (EBUSY, hardware, &[]),
        (ErrorKind::Busy, "to itself"),
    );
    let limits = [("proc/thread-self/limits", "Max open files  64  4096  files")];
    let descriptors = (
        ErrorKind::ResourceLimit,
        "2 descriptors besides those already open, and RLIMIT_NOFILE is 64",
    );
    assert_explains(
        ("faults", Target::system()),
        (EMFILE, |_, _, _| true, &limits),
        descriptors,
    );
}

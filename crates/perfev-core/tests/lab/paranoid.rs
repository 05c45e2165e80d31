//! What an ordinary user may open at each level of `perf_event_paranoid`.

use std::fs;
use std::io::ErrorKind;

use perfev_core::Scope;
use perfev_sys::PERF_SAMPLE_RAW;
use perfev_testkit::{Isolated, Need, Paranoid, require};

use crate::support::{
    GETPPID, call_getppid, counts, getppid_kprobe, open, refusal, tracepoint, user_faults,
};

/// Asserts that an ordinary user can open exactly the `allowed` events at `level`.
fn assert_allows(level: i32, allowed: &[&str]) {
    require!(
        Need::ChangeSysctl,
        Need::SystemWide,
        Need::Tracefs,
        Need::Kprobes
    );
    let mut kernel_faults = user_faults();
    kernel_faults.set_exclude_kernel(false);
    let mut payloads = tracepoint("sched/sched_switch");
    payloads.set_sample_type(PERF_SAMPLE_RAW);
    let own = Scope::this_thread();
    let events = [
        ("user mode", user_faults(), own),
        ("kernel mode", kernel_faults, own),
        ("tracepoint", tracepoint(GETPPID), own),
        ("whole CPU", user_faults(), Scope::cpu(0)),
        ("scheduler payloads", payloads, own),
        ("kprobe", getppid_kprobe(), own),
        ("root's process", user_faults(), Scope::thread(1)),
    ];

    let _level = Paranoid::set(level);
    Isolated::new().ordinary_user().run(|| {
        let opened = events.iter().filter(|(name, attr, scope)| {
            let refusal = refusal(attr, *scope);
            assert!(
                matches!(refusal, None | Some(libc::EACCES | libc::EPERM)),
                "{name}: {refusal:?}"
            );
            refusal.is_none()
        });
        assert_eq!(opened.map(|event| event.0).collect::<Vec<_>>(), allowed);
    });
    for (name, attr, scope) in &events {
        assert_eq!(refusal(attr, *scope), None, "root cannot open {name}");
    }
}

#[test]
fn level_3_allows_nothing() {
    assert_allows(3, &[]);
}

#[test]
fn level_2_allows_user_mode() {
    assert_allows(2, &["user mode"]);
}

#[test]
fn level_1_adds_kernel_mode_and_tracepoints() {
    assert_allows(1, &["user mode", "kernel mode", "tracepoint"]);
}

#[test]
fn level_0_adds_whole_cpus() {
    assert_allows(0, &["user mode", "kernel mode", "tracepoint", "whole CPU"]);
}

#[test]
fn level_minus_1_adds_payloads_but_neither_kprobes_nor_other_users() {
    assert_allows(
        -1,
        &[
            "user mode",
            "kernel mode",
            "tracepoint",
            "whole CPU",
            "scheduler payloads",
        ],
    );
}

#[test]
fn an_ordinary_user_can_count_a_tracepoint_but_not_look_up_its_id() {
    require!(Need::ChangeSysctl, Need::Tracefs);
    let attr = tracepoint(GETPPID);
    let _level = Paranoid::set(1);
    Isolated::new().ordinary_user().run(|| {
        let id = fs::read(format!("/sys/kernel/tracing/events/{GETPPID}/id"));
        assert_eq!(id.unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(counts(&[&open(&attr)], || call_getppid(37)), [37]);
    });
}

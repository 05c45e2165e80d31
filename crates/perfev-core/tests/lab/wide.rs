//! Events on whole CPUs and on cgroups.

use std::fs::File;
use std::time::Duration;
use std::{process, thread};

use perfev_core::{Descriptor, Ring, RingSize, Scope};
use perfev_sys::{
    PERF_COUNT_SW_DUMMY, PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_SWITCH_CPU_WIDE, PERF_SAMPLE_TID,
    PERF_TYPE_SOFTWARE,
};
use perfev_testkit::{Cgroup, Need, gettid, pin_to_cpu, require};

use crate::support::{
    GETPPID, call_getppid, counts, refusal, tracepoint, u32_at, user_faults, user_mode,
};

fn getppid_calls(scope: Scope<'_>) -> Descriptor {
    Descriptor::open(&tracepoint(GETPPID), scope, None).unwrap()
}

fn call_from_a_thread_on(cpu: u32, times: u64) {
    let caller = thread::spawn(move || {
        pin_to_cpu(cpu);
        call_getppid(times);
    });
    caller.join().unwrap();
}

#[test]
fn each_cpu_counts_what_any_task_does_on_it() {
    require!(Need::SystemWide, Need::Tracefs, Need::TwoCpus);
    let counted = counts(
        &[&getppid_calls(Scope::cpu(0)), &getppid_calls(Scope::cpu(1))],
        || {
            call_from_a_thread_on(0, 37);
            call_from_a_thread_on(1, 100);
        },
    );
    assert_eq!(counted, [37, 100]);
}

#[test]
fn a_cpu_that_does_not_exist_is_refused() {
    require!(Need::SystemWide);
    assert_eq!(
        refusal(&user_faults(), Scope::cpu(100_000)),
        Some(libc::EINVAL)
    );
}

#[test]
fn a_cpu_reports_a_sleeper_switching_out_and_in_again() {
    require!(Need::SystemWide);
    // The header, the other task's pid and tid, then this task's pid.
    const OWN_TID: usize = 20;
    pin_to_cpu(0);
    let mut attr = user_mode(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attr.set_context_switch(true)
        .set_sample_id_all(true)
        .set_sample_type(PERF_SAMPLE_TID);
    let mut ring = Ring::open(
        &attr,
        Scope::cpu(0),
        None,
        RingSize::at_least(1 << 18).unwrap(),
    )
    .unwrap();
    counts(&[ring.descriptor()], || {
        thread::sleep(Duration::from_millis(200))
    });

    let mut batch = ring.batch();
    let records: Vec<_> = batch.records().map(Result::unwrap).collect();
    assert!(
        records
            .iter()
            .all(|record| u32_at(record, 0) == PERF_RECORD_SWITCH_CPU_WIDE)
    );
    let (own, others): (Vec<&[u8]>, Vec<_>) = records
        .iter()
        .partition(|record| u32_at(record, OWN_TID) == gettid());
    let is_out = |record: &&[u8]| {
        u16::from_ne_bytes([record[4], record[5]]) & PERF_RECORD_MISC_SWITCH_OUT != 0
    };
    let directions: Vec<_> = own.iter().map(is_out).collect();
    assert!(!directions.is_empty() && !others.is_empty());
    assert!(
        directions.chunks(2).all(|pair| pair == [true, false]),
        "{directions:?}"
    );
}

#[test]
fn a_cgroup_counts_a_process_only_while_it_is_a_member() {
    require!(Need::Cgroups, Need::Tracefs);
    pin_to_cpu(0);
    let cgroups = [Cgroup::new(), Cgroup::new(), Cgroup::new()];
    let events = cgroups.each_ref().map(|cgroup| {
        let directory = File::open(cgroup.path()).unwrap();
        getppid_calls(Scope::cgroup(&directory, 0))
    });
    let counted = counts(&events.each_ref(), || {
        call_getppid(5);
        for (cgroup, calls) in cgroups.iter().zip([37, 100]) {
            cgroup.add_process(process::id());
            call_getppid(calls);
        }
    });
    assert_eq!(counted, [37, 100, 0]);
}

#[test]
fn a_directory_that_is_no_cgroup_is_refused() {
    require!(Need::Cgroups);
    let directory = File::open("/tmp").unwrap();
    assert_eq!(
        refusal(&user_faults(), Scope::cgroup(&directory, 0)),
        Some(libc::EBADF)
    );
}

//! On aarch64, a function that calls nothing has its caller only in the link register.

use std::collections::BTreeSet;

use perfev::Target;
use perfev_recorder::profile::Profile;
use perfev_recorder::{CallGraph, Output, Rate, Recorder, SelfProfiler};
use perfev_testkit::{Need, isolated, require};

// In assembly, since compilers differ in which functions get a frame.
#[cfg(target_arch = "aarch64")]
std::arch::global_asm!(
    ".macro caller name, callee
        .globl \\name
        .type \\name, %function
    \\name:
        .cfi_startproc
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov x29, sp
        bl \\callee
        ldp x29, x30, [sp], 16
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        .cfi_endproc
        .size \\name, . - \\name
    .endm
        caller outer, middle
        caller middle, leaf
        .type leaf, %function
    leaf:
        .cfi_startproc
    1:  subs x0, x0, 1
        b.ne 1b
        ret
        .cfi_endproc
        .size leaf, . - leaf"
);

/// Runs 100 million instructions in `leaf`.
fn work() {
    #[cfg(target_arch = "aarch64")]
    {
        unsafe extern "C" {
            safe fn outer(rounds: u64);
        }
        outer(50_000_000);
    }
}

#[track_caller]
fn assert_callers(profile: &Profile, method: CallGraph) {
    let innermost = profile
        .view(0)
        .stacks()
        .map(|stack| {
            let frames = stack.frames().take(3);
            frames.map(|frame| frame.function()).collect::<Vec<_>>()
        })
        .filter(|frames| frames[0] == "leaf")
        .collect::<BTreeSet<_>>();
    assert_eq!(
        innermost,
        BTreeSet::from([vec!["leaf", "middle", "outer"]]),
        "{method:?}"
    );
}

#[test]
fn a_recording_has_the_caller_of_a_leaf_without_a_frame() {
    require!(Need::Guest("aarch64"));
    for method in [
        CallGraph::FRAME_POINTERS,
        CallGraph::DWARF,
        CallGraph::UNWOUND,
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let recorder = Recorder::builder()
            .events(&"instructions:u".parse().unwrap())
            .rate(Rate::Period(10_000_000))
            .target(Target::this_thread())
            .call_graph(method)
            .start(Output::file(&file).unwrap())
            .unwrap();
        work();
        recorder.finish().unwrap();
        assert_callers(&Profile::open(&file).unwrap(), method);
    }
}

#[test]
fn its_own_profile_has_the_caller_of_a_leaf_without_a_frame() {
    require!(Need::Guest("aarch64"));
    isolated(|| {
        for method in [CallGraph::FRAME_POINTERS, CallGraph::DWARF] {
            let mut settings = SelfProfiler::builder();
            settings.call_graph(method).debug_info(false);
            let profiler = settings.start().unwrap();
            work();
            assert_callers(&profiler.take().unwrap(), method);
        }
    });
}

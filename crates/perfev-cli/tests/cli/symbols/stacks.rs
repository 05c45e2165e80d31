//! Stacks that unwinding finds hard.

#![cfg(target_arch = "x86_64")]

use std::fs;

use perfev_testkit::{Need, require};

use super::{Bench, CHAIN, PERFEV, assert_hottest, build, stacks};

#[test]
fn a_go_program_has_whole_stacks() {
    require!(Need::PerfEvents, Need::Tool("go"));
    let bench = Bench::new();
    let source = "package main\nvar sink int
        \n//go:noinline\nfunc leaf(n int) { for i := 0; i < n; i++ { sink += i } }
        \n//go:noinline\nfunc middle(n int) { leaf(n); sink++ }
        func main() { middle(100000000); sink++ }\n";
    fs::write(bench.path("main.go"), source).unwrap();
    let mut go = bench.command("go", "build -o program main.go");
    crate::support::succeed(go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go")));
    bench.record(PERFEV, "--call-graph dwarf -- ./program");
    assert_hottest(&bench, "", ";runtime.main;main.main;main.middle;main.leaf");
}

#[test]
fn c_with_only_debug_frame_has_whole_stacks() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("objcopy"));
    let bench = Bench::new();
    let source = format!("{CHAIN} void dropped(void) {{ sink++; }}");
    let flags = "-g -gz -fno-asynchronous-unwind-tables -ffunction-sections -Wl,--gc-sections";
    build(&bench, "program", &source, flags);
    bench.record(PERFEV, "--call-graph dwarf -- ./program");
    assert_hottest(&bench, "", ";main;middle;leaf");

    bench.run("objcopy", "--only-keep-debug program program.debug");
    bench.run("objcopy", "-S --add-gnu-debuglink=program.debug program");
    assert_hottest(&bench, "", ";main;middle;leaf");
}

#[test]
fn a_signal_handler_returns_to_restore_rt() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    let source = "#include <signal.h>
        volatile long sink;
        void handler(int signal) { for (long i = 0; i < 60000000; i++) sink += i; }
        int main(void) { signal(SIGUSR1, handler); raise(SIGUSR1); sink++; }";
    for flags in ["", "-static"] {
        build(&bench, "program", source, flags);
        bench.record(PERFEV, "--call-graph dwarf -- ./program");
        assert_hottest(&bench, "", ";__restore_rt;handler");
    }
    // Without any symbol, the unwind table still marks it.
    build(&bench, "program", source, "-static -s");
    bench.record(PERFEV, "--call-graph dwarf -- ./program");
    assert_eq!(
        stacks(&bench, "")[0].rsplit(';').nth(1),
        Some("__restore_rt")
    );
}

#[test]
fn a_task_that_was_just_cloned_has_no_caller() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    // The word on top of the new stack is the address of `child`. The child has no page of the
    // C library yet, so its first instruction, in the middle of clone, is a page fault.
    let source = "#define _GNU_SOURCE
        #include <sched.h>
        #include <signal.h>
        #include <sys/wait.h>
        static char stack[65536];
        int child(void *unused) { return 0; }
        int main(void) { for (int i = 0; i < 20; i++) waitpid(clone(child, stack + 60000, SIGCHLD, 0), 0, 0); }";
    build(&bench, "program", source, "");
    bench.perfev("record -e page-faults:u -c 1 --call-graph dwarf,1024 -- ./program");
    let stacks = stacks(&bench, "--no-inline");
    let mut in_clone = stacks
        .iter()
        .filter(|stack| stack.contains("clone") && !stack.contains(";main"));
    let callers = |stack: &String| stack.split("clone").next().unwrap().matches(';').count() - 1;
    assert!(in_clone.clone().count() > 0, "{stacks:#?}");
    assert!(in_clone.all(|stack| callers(stack) == 0), "{stacks:#?}");
}

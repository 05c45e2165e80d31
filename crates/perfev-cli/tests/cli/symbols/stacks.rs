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

/// Every round makes 50 page faults in `touch`, below 200 calls of `down`.
const DEEP: &str = "#include <sys/mman.h>
    #include <sys/wait.h>
    #include <unistd.h>
    volatile int sink;
    __attribute__((noinline)) void touch(volatile char *p) { for (int n = 0; n < 50; n++) p[n << 16] = 1; }
    __attribute__((noinline)) void down(int n, char *p) { n > 1 ? down(n - 1, p) : touch(p); sink++; }
    int main(void) {
        for (int round = 0; round < 3; round++, wait(0), usleep(60000))
            if (!fork()) {
                char *p = mmap(0, 50 << 16, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                madvise(p, 50 << 16, MADV_NOHUGEPAGE);
                down(200, p);
                _exit(0);
            }
    }";

#[test]
fn unwinding_while_recording_stores_whole_call_chains_for_both_readers() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    let bench = Bench::new();
    build(&bench, "program", DEEP, "");
    let record = |flags: &str| {
        bench.perfev(&format!("record -N -c 1 -m 4M {flags} -- env ./program"));
        let folded = bench.perfev("report --format folded -e page-faults");
        let mut lines = folded.lines().filter(|line| line.contains(";touch "));
        (lines.next().unwrap().to_owned(), lines.count())
    };
    let later = record("-e page-faults:u --call-graph dwarf,4096");
    let large = fs::metadata(bench.path("perf.data")).unwrap().len();
    assert!(
        later
            .0
            .ends_with(&format!(";main{};touch 150", ";down".repeat(200))),
        "{later:?}"
    );
    for more in [
        "-e page-faults:u -d",
        "-e {page-faults,minor-faults}:uS",
        "-e page-faults:u,cpu-clock/period=900000000/u -z",
        "-e page-faults:u",
    ] {
        assert_eq!(
            record(&format!("{more} --call-graph unwind,4096")),
            later,
            "{more}"
        );
    }
    assert!(fs::metadata(bench.path("perf.data")).unwrap().len() < large / 3);
    let theirs = bench.run("perf", "script --max-stack 999 -F ip,sym");
    let samples = theirs
        .split("\n\n")
        .filter(|sample| sample.contains(" touch\n"));
    let is_whole =
        |sample: &&str| sample.matches(" down\n").count() == 200 && sample.contains(" main\n");
    assert_eq!(samples.filter(is_whole).count(), 150);

    let (cut, _) = record("-e page-faults:u --call-graph unwind,256");
    assert!(cut.starts_with("program;[cut];down;"), "{cut}");
}

#[test]
fn a_stack_beyond_the_largest_copy_gets_no_advice_to_copy_more() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    let source = "int main(void) {
        volatile char frame[1 << 17];
        for (long i = 0; i < 60000000; i++) frame[i % sizeof frame] = 1;
    }";
    build(&bench, "program", source, "");
    bench.record(PERFEV, "--call-graph dwarf,65528 -- ./program");
    let (_, advice, _) = bench.output(PERFEV, "report");
    assert!(
        advice.contains("which is the kernel's limit") && !advice.contains("dwarf,"),
        "{advice}"
    );
}

//! A program that spends 75% and 25% in two functions is reported so, however it was built.

use perfev_testkit::{Need, require};

use super::fixtures::{Bench, PERFEV, WITH_FRAME_POINTERS, share};

const WITHOUT_FRAME_POINTERS: &str = "-fomit-frame-pointer";
const DWARF: &str = "--call-graph dwarf,2048";
const NEEDS: [Need; 3] = [Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf")];

/// Compares with the truth and with `perf report`. `outermost` must be in nearly every stack.
fn assert_shares(bench: &Bench, outermost: &str) {
    let ours = bench.perfev("report");
    let perfs = bench.run("perf", "report --stdio --no-children -g none --sort sym");
    for (function, truth) in [("heavy", 75.0), ("light", 25.0)] {
        let own = share(&ours, function, 0);
        assert!((own - truth).abs() < 3.0, "{ours}");
        assert!(
            (own - share(&perfs, function, 0)).abs() < 0.02,
            "{ours}\n{perfs}"
        );
    }
    for caller in ["work", outermost] {
        assert!(
            share(&ours, caller, 1) > 97.0 && share(&ours, caller, 0) < 1.0,
            "{ours}"
        );
    }
}

fn assert_hot_stacks(bench: &Bench, is_right: impl Fn(&str) -> bool) {
    let folded = bench.perfev("report --format folded");
    let hot: Vec<_> = folded
        .lines()
        .filter(|line| line.contains(";heavy"))
        .collect();
    assert!(!hot.is_empty() && hot.into_iter().all(is_right), "{folded}");
}

fn check(tool: &str, flags: &str, call_graph: &str) {
    let bench = Bench::new();
    bench.compile("app", flags);
    bench.record(tool, &format!("{call_graph} -- ./app"));
    assert_shares(
        &bench,
        if call_graph == DWARF {
            "_start"
        } else {
            "main"
        },
    );
}

#[test]
fn with_frame_pointers_in_a_pie() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    check(PERFEV, &format!("{WITH_FRAME_POINTERS} -fPIE -pie"), "-g");
}

#[test]
fn with_frame_pointers_at_a_fixed_address_recorded_by_perf() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    check(
        "perf",
        &format!("{WITH_FRAME_POINTERS} -fno-pie -no-pie"),
        "-g",
    );
}

#[test]
fn without_frame_pointers_at_a_fixed_address() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    check(
        PERFEV,
        &format!("{WITHOUT_FRAME_POINTERS} -fno-pie -no-pie"),
        DWARF,
    );
}

#[test]
fn without_frame_pointers_in_a_pie_recorded_by_perf() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    check(
        "perf",
        &format!("{WITHOUT_FRAME_POINTERS} -fPIE -pie"),
        DWARF,
    );
}

#[test]
fn through_a_shared_library_after_a_fork() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    let bench = Bench::new();
    bench.compile(
        "libhot.so",
        &format!("{WITHOUT_FRAME_POINTERS} -DLIBRARY -shared -fPIC"),
    );
    bench.compile(
        "app",
        &format!("{WITHOUT_FRAME_POINTERS} -DCALLER -L. -lhot -Wl,-rpath,$ORIGIN"),
    );
    bench.record(PERFEV, &format!("{DWARF} -- ./app fork"));
    assert_shares(&bench, "_start");
    assert!(share(&bench.perfev("report --sort dso"), "libhot.so", 0) > 97.0);
}

#[test]
fn after_fork_and_exec_of_a_program_at_the_same_addresses() {
    require!(NEEDS[0], NEEDS[1], NEEDS[2]);
    let bench = Bench::new();
    bench.compile("launcher", "-no-pie -Dheavy=wrong -Dlight=also_wrong");
    bench.compile("app", &format!("{WITH_FRAME_POINTERS} -no-pie"));
    bench.record(PERFEV, "-g -- ./launcher exec ./app");
    assert_shares(&bench, "main");
}

#[test]
fn a_stack_deeper_than_its_copy_is_marked_as_cut() {
    require!(NEEDS[0], NEEDS[1]);
    let bench = Bench::new();
    bench.compile("app", WITHOUT_FRAME_POINTERS);
    bench.record(PERFEV, &format!("{DWARF} -- ./app descend"));
    assert_hot_stacks(&bench, |stack| {
        stack.starts_with("app;[cut];descend;descend;")
    });
    assert!(bench.perfev("report").contains("with a cut stack"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn unwinding_passes_through_a_signal_handler() {
    require!(NEEDS[0], NEEDS[1]);
    let bench = Bench::new();
    bench.compile("app", WITHOUT_FRAME_POINTERS);
    bench.perfev("record -e cpu-clock:u -F 200 --call-graph dwarf,32768 -- ./app signal");
    assert_hot_stacks(&bench, |stack| {
        stack.starts_with("app;_start;") && stack.contains(";main;")
    });
}

#[test]
fn a_rebuilt_or_missing_binary_is_one_warning() {
    require!(NEEDS[0], NEEDS[1]);
    let bench = Bench::new();
    bench.compile("app", "");
    bench.record(PERFEV, "-N -- ./app descend");
    let assert_warns = |reason| {
        let (table, warnings, status) = bench.output(PERFEV, "report");
        let about_app: Vec<_> = warnings
            .lines()
            .filter(|line| line.contains("/app:"))
            .collect();
        assert!(
            matches!(about_app[..], [line] if line.contains(reason)),
            "{warnings}"
        );
        assert!(
            status == Some(0) && table.contains(" app+0x") && !table.contains("heavy"),
            "{table}"
        );
    };
    bench.compile("app", "-O1");
    assert_warns("build id");
    std::fs::remove_file(bench.path("app")).unwrap();
    assert_warns("not found");
}

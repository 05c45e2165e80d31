//! `--sched` and `--off-cpu` on a thread that is kept waiting 20 times for 10 ms.

use perfev_testkit::{Need, require};

use super::fixtures::{Bench, PERFEV, rows, share};

fn assert_twenty_sleeps(tool: &str, option: &str) {
    let bench = Bench::new();
    bench.compile("app", "");
    bench.record(tool, &format!("{option} -- ./app doze"));
    let table = bench.perfev("report --sched --comm app");
    let [_, _, heading, row] = &rows(&table)[..] else {
        panic!("{table}")
    };
    let blocked = heading.iter().position(|&title| title == "Blocked");
    let [total, times, _, median] =
        [0, 1, 2, 3].map(|column| row[blocked.unwrap() + column].parse::<f64>().unwrap());
    // Reading the program from disk can add waits.
    assert!(
        total >= 200.0 && (20.0..40.0).contains(&times) && median >= 10.0,
        "{table}"
    );
}

#[test]
fn twenty_sleeps_are_twenty_blocked_spans_of_at_least_their_length() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    assert_twenty_sleeps(PERFEV, "--off-cpu");
}

#[test]
fn perfs_switch_events_give_the_same_timeline() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    assert_twenty_sleeps("perf", "--switch-events");
}

#[test]
fn blocked_time_is_charged_to_the_function_that_sleeps() {
    require!(Need::KernelMode, Need::Tool("gcc"));
    let bench = Bench::new();
    bench.compile("app", "-fomit-frame-pointer");
    bench.record(PERFEV, "--off-cpu --call-graph dwarf -- ./app doze");
    let folded = bench.perfev("report --off-cpu --format folded");
    let in_doze = folded.lines().filter(|line| line.contains(";main;doze;"));
    let nanoseconds: u64 = in_doze
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum();
    assert!(nanoseconds >= 200_000_000, "{folded}");
    let table = bench.perfev("report --off-cpu");
    assert!(
        !table.contains(" schedule\n") && table.contains(" doze\n"),
        "{table}"
    );
}

#[test]
fn without_samples_at_the_switch_blocked_time_has_no_stack_and_says_why() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    bench.compile("app", "");
    bench.record(PERFEV, "--switch-events -- ./app doze");
    let (table, warnings, _) = bench.output(PERFEV, "report --off-cpu");
    assert!(
        share(&table, "stack]", 0) == 100.0 && warnings.contains("CAP_PERFMON"),
        "{table}{warnings}"
    );
}

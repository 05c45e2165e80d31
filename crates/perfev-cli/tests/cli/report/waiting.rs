//! `--sched` and `--off-cpu` on a thread that sleeps 20 times for 10 ms.

use perfev_testkit::{Need, require};

use super::fixtures::{Bench, PERFEV, rows, share};

/// A sleep's timer starts just before its thread leaves the CPU, so a stall in between shortens
/// the span; and reading the program from disk can add one. Neither happens every time.
const ATTEMPTS: usize = 10;

fn assert_twenty_sleeps(tool: &str, option: &str) {
    let bench = Bench::new();
    bench.compile("app", "");
    let mut table = String::new();
    for _ in 0..ATTEMPTS {
        bench.record(tool, &format!("{option} -- ./app doze"));
        table = bench.perfev("report --sched");
        let [_, _, heading, row] = &rows(&table)[..] else {
            panic!("{table}")
        };
        let blocked = heading
            .iter()
            .position(|&title| title == "Blocked")
            .unwrap();
        assert_eq!((heading[blocked + 2], row.last()), ("Min", Some(&"app")));
        if row[blocked + 1] == "20" && row[blocked + 2].parse::<f64>().unwrap() >= 10.0 {
            return;
        }
    }
    panic!("{table}");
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
    assert!(nanoseconds >= 180_000_000, "{folded}");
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

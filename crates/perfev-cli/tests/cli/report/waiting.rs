//! `--sched` and `--off-cpu` on threads whose waits are known.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use perfev_testkit::{Need, allowed_cpus, require};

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

/// After a line of input it deadlocks, or runs on each of two CPUs.
const OBEDIENT: &str = r#"
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__attribute__((noinline)) void deadlock(void) { for (;;) pthread_mutex_lock(&lock); }
void spin_on(const char *cpu, long microseconds) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(atoi(cpu), &set);
    sched_setaffinity(0, sizeof set, &set);
    for (long start = clock(); clock() - start < microseconds;) {}
}
int main(int count, char **cpus) {
    puts("ready"), fflush(stdout);
    getchar();
    if (count == 1) deadlock();
    spin_on(cpus[1], 20000), usleep(1000), spin_on(cpus[2], 300000), spin_on(cpus[1], 20000);
}"#;

/// It has said that it is ready, and acts once its input has a line.
struct Obedient(Child);

impl Obedient {
    fn start(bench: &Bench, arguments: &str) -> Self {
        fs::write(bench.path("obedient.c"), OBEDIENT).unwrap();
        bench.run("gcc", "-pthread obedient.c -o obedient");
        let mut command = bench.command(bench.path("obedient").to_str().unwrap(), arguments);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self(child)
    }

    /// Records it for as long as a shell script runs, in which `$1` is its directory in /proc.
    fn record(&self, bench: &Bench, options: &str, script: &str) {
        fs::write(bench.path("script"), script).unwrap();
        let pid = self.0.id();
        bench.record(
            PERFEV,
            &format!("--off-cpu {options} -p {pid} -- sh script /proc/{pid}"),
        );
    }
}

impl Drop for Obedient {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The only thread's milliseconds in a column of `--sched`, and the table.
fn milliseconds(bench: &Bench, title: &str) -> (f64, String) {
    let table = bench.perfev("report --sched");
    let [_, _, heading, row] = &rows(&table)[..] else {
        panic!("{table}")
    };
    let column = heading.iter().position(|&known| known == title).unwrap();
    (row[column].parse().unwrap(), table)
}

#[test]
fn a_thread_asleep_throughout_waits_for_the_whole_recording() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("sleep"));
    let bench = Bench::new();
    let asleep = "until grep -q sleeping $1/status; do sleep 0.01; done";
    Obedient::start(&bench, "").record(&bench, "", &format!("{asleep}; sleep 0.3"));
    let (blocked, table) = milliseconds(&bench, "Blocked");
    assert!(
        blocked >= 290.0 && table.contains("(still waiting, for "),
        "{table}"
    );
}

#[test]
fn a_deadlock_has_its_stack_and_its_time_up_to_the_end() {
    require!(Need::KernelMode, Need::Tool("gcc"), Need::Tool("sleep"));
    let bench = Bench::new();
    let locked = "until grep -q futex $1/wchan; do sleep 0.01; done";
    let script = format!("echo >$1/fd/0; {locked}; sleep 0.3");
    Obedient::start(&bench, "").record(&bench, "--call-graph dwarf", &script);
    let table = bench.perfev("report --off-cpu --under deadlock --limit 1");
    let row = &rows(&table)[3];
    assert!(
        row[2].parse::<f64>().unwrap() >= 290.0 && row.ends_with(&["still", "waiting"]),
        "{table}"
    );
    assert!(
        bench
            .perfev("report --off-cpu --format svg")
            .contains("<title>[still waiting] (")
    );
}

#[test]
fn running_on_a_cpu_that_is_not_sampled_is_not_waiting() {
    require!(
        Need::PerfEvents,
        Need::TwoCpus,
        Need::Tool("gcc"),
        Need::Tool("sleep")
    );
    let (bench, cpus) = (Bench::new(), allowed_cpus());
    let script = "echo >$1/fd/0; until grep -q zombie $1/status; do sleep 0.01; done";
    let mover = Obedient::start(&bench, &format!("{} {}", cpus[0], cpus[1]));
    mover.record(&bench, &format!("-C {}", cpus[0]), script);
    let (running, table) = milliseconds(&bench, "Running");
    assert!(running >= 330.0, "{table}");
}

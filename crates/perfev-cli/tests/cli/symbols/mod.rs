//! Names and stacks of real programs, from `record` to `report`.

mod stacks;

use std::fs;

use crate::report::fixtures::{Bench, PERFEV};

/// Spends its time in `main`, `middle` and `leaf`: as many rounds as its argument says.
const CHAIN: &str = "#include <stdlib.h>
    volatile unsigned long sink;
    __attribute__((noinline)) void leaf(long n) { for (long i = 0; i < n; i++) sink += i; }
    __attribute__((noinline)) void middle(long n) { leaf(n); sink++; }
    int main(int c, char **v) { middle(c > 1 ? atol(v[1]) : 60000000); sink++; }";

fn build(bench: &Bench, name: &str, source: &str, flags: &str) {
    fs::write(bench.path("source.c"), source).unwrap();
    bench.run(
        "gcc",
        &format!("-O1 -w -Wl,--build-id source.c -o {name} {flags}"),
    );
}

/// The folded stacks, the heaviest first.
fn stacks(bench: &Bench, arguments: &str) -> Vec<String> {
    let folded = bench.run(PERFEV, &format!("report --format folded {arguments}"));
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.parse::<u64>().unwrap()));
    lines.iter().map(|(stack, _)| (*stack).to_owned()).collect()
}

#[track_caller]
fn assert_hottest(bench: &Bench, arguments: &str, end: &str) {
    let stacks = stacks(bench, arguments);
    let hottest = &stacks[0];
    assert!(
        hottest.ends_with(end) && !hottest.contains("[cut]"),
        "{stacks:#?}"
    );
}

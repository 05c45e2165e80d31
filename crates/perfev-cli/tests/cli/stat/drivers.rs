//! `stat` on Intel's and AMD's drivers, beside a recent perf.

use std::process::Command;

use perfev::events::available;
use perfev_testkit::{Need, allowed_cpus, core_pmus, newer_perf, pin_to_cpu, require};

use super::workload::running;
use super::stat;
use crate::support::{run, succeed};

/// One line of output: the kind of core if it names one, the bare event, and its count.
#[derive(Debug)]
struct Row(Option<String>, String, Option<f64>);

fn rows(tool: &mut Command, events: &str) -> Vec<Row> {
    pin_to_cpu(0);
    let turns = |cpu| format!("pin:{cpu} loop:3000000 ");
    let steps = String::from_iter((0..core_pmus().len()).map(turns));
    let said = run(running(tool.args(["-x;", "-e", events]), &steps)).stderr;
    let row = |line: &str| {
        let [value, _, name, ..] = line.split(';').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (kind, name) = match name.split_once('/') {
            Some((pmu, rest)) if pmu.starts_with("cpu") => (Some(pmu), rest),
            _ => (None, name),
        };
        let kind = kind.filter(|&kind| kind != "cpu").map(str::to_owned);
        let name = name.split([':', '/']).next()?.to_ascii_lowercase();
        Some(Row(kind, name, value.parse().ok()))
    };
    said.lines().filter_map(row).collect()
}

/// Where perfev counts on every kind of core, its count is the sum of perf's.
fn assert_as_perf(events: &str) {
    let ours = rows(&mut stat(""), events);
    let perfs = rows(newer_perf().args(["stat", "--no-scale"]), events);
    assert!(!ours.is_empty(), "{events}");
    for Row(kind, name, count) in &ours {
        let is_same = |row: &&Row| row.1 == *name && (kind.is_none() || row.0 == *kind);
        let expected: f64 = perfs.iter().filter(is_same).filter_map(|row| row.2).sum();
        assert!(
            count.is_some_and(|count| (count - expected).abs() <= expected / 100.0 + 10.0),
            "{name} of {events}:\n{ours:?}\n{perfs:?}"
        );
    }
}

#[test]
fn every_listed_core_event_counts_what_perf_counts() {
    require!(Need::HardwarePmu, Need::NewerPerf, Need::Lab);
    let catalog = available();
    let patterns = core_pmus().into_iter().map(|pmu| format!("{pmu}/*"));
    for pattern in ["hw".into(), "cache".into()].into_iter().chain(patterns) {
        let in_user_mode = |name: &str| format!("{name}{}u", if name.ends_with('/') { "" } else { ":" });
        let names = Vec::from_iter(catalog.matching(&pattern).map(|e| in_user_mode(e.name())));
        // Few enough that none is time-shared: two registers serve the last-level cache.
        names.chunks(2).for_each(|few| assert_as_perf(&few.join(",")));
    }
}

const LISTS: [&str; 40] = [
    "cycles:u,instructions:u",
    "{cycles,instructions}:u",
    "{instructions,cycles}:u",
    "{cycles:u,instructions:u}",
    "{cycles:u,instructions}:u",
    "{cycles,instructions,branches}:u",
    "{cycles,instructions,branches,branch-misses}:u",
    "{cycles,instructions}:u,{branches,branch-misses}:u",
    "{cycles,instructions}:u,branches:u",
    "branches:u,{cycles,instructions}:u",
    "ipc{cycles,instructions}:u",
    "{instructions}:u",
    "{cycles,instructions}:uD",
    "{cycles,instructions}:uW",
    "{cycles,instructions}:uS",
    "{cycles,instructions}:uP",
    "{cycles,instructions}:uH",
    "{cycles,instructions}:uI",
    "{cache-references,cache-misses}:u",
    "{L1-dcache-loads,instructions}:u",
    "{L1-dcache-load-misses,instructions}:u",
    "{dTLB-loads,dTLB-load-misses}:u",
    "{branch-loads,branch-load-misses}:u",
    "{dummy,instructions}:u",
    "{instructions,alignment-faults}:u",
    "{alignment-faults,cycles,instructions}:u",
    "instructions:uD,cycles:uD",
    "instructions:uh",
    "instructions:uP",
    "instructions:uH,cycles:uI",
    "cpu-cycles:u,branch-instructions:u",
    "instructions/name=retired/u",
    "cycles/period=1000000/u",
    "r00c0:u",
    "{rc0,rc4}:u",
    "{cycles,rc0}:u",
    "PMU/event=0xc0/u",
    "{PMU/event=0xc0/,PMU/event=0xc4/}:u",
    "PMU/instructions/u,PMU/branch-misses/u",
    "{PMU/cpu-cycles/,PMU/instructions/}:u",
];

const TOP_DOWN_LISTS: [&str; 7] = [
    "topdown-retiring:u",
    "slots:u,topdown-retiring:u",
    "topdown-be-bound:u,instructions:u,topdown-fe-bound:u",
    "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}:u",
    "{topdown-retiring,slots}:u",
    "{instructions,topdown-retiring}:u",
    "{PMU/topdown-retiring/,PMU/slots/}:u,cycles:u",
];

#[test]
fn typed_lists_count_what_perf_counts() {
    require!(Need::HardwarePmu, Need::NewerPerf, Need::Lab);
    let top_down = TOP_DOWN_LISTS.iter().filter(|_| Need::TopDownSlots.is_met());
    for list in LISTS.iter().chain(top_down) {
        assert_as_perf(&list.replace("PMU", &core_pmus()[0]));
    }
}

#[test]
fn a_hybrid_s_counts_say_which_kind_they_are_of() {
    require!(Need::Guest("alderlake"));
    let table = |flags: &str| succeed(running(&mut stat(flags), "loop:100000")).stderr;
    pin_to_cpu(allowed_cpus()[0]);
    let detailed = table("-d");
    assert!(
        detailed.contains("cpu_core/L1-dcache-load-misses/") && !detailed.contains("not supported"),
        "{detailed}"
    );
    for flags in ["-x, -e slots", "-j -e slots"] {
        assert!(table(flags).contains("cpu_core/slots/"), "{flags}");
    }
    let elsewhere = table("-e cpu_atom/cycles/");
    assert!(elsewhere.contains("did not run on cpu_atom"), "{elsewhere}");
    assert!(table("-e rc0").contains("different events"));
}

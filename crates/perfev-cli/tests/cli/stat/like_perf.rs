//! On Intel's and AMD's drivers, `stat` counts what the newest perf counts.

use std::collections::BTreeMap;
use std::process::{Child, Command};

use perfev_testkit::{Need, allowed_cpus, core_pmus, newer_perf, pin_to_cpu, require};
use serde_json::Value;

use super::stat;
use super::workload::{Waiting, start_with_cat};
use crate::support::{Outcome, perfev, succeed};

/// For every driver, in user mode. `PMU` stands for the first core PMU.
const LISTS: &str = "
    cpu-cycles:u,branch-instructions:u  {cycles,instructions}:u
    {instructions,cycles,branches,branch-misses}  {cycles,instructions},{branches,branch-misses}
    cycles:D,instructions  {cycles,instructions}:D  {cycles,instructions,branches}:W
    {cycles,instructions}:S  {cycles,instructions}:e  instructions:H  instructions:uH,cycles:H
    instructions:I  instructions:uP  {cycles,instructions}:P
    {cache-references,cache-misses}:u  L1-dcache-loads,L1-dcache-load-misses:u
    {dTLB-loads,dTLB-load-misses},iTLB-load-misses  stalled-cycles-backend,cycles
    r00c0:u  r1234,r4321:u  PMU/event=0x24,umask=0x3f,cmask=1,inv,edge/
    PMU/config=0x412e,name=misses/u  {PMU/cpu-cycles/,PMU/instructions/}:u
    PMU/instructions,period=100000/";

/// Faults and the kernel's work differ from run to run, so both tools watch one. Each list fits twice.
const LISTS_FOR_ONE_RUN: &str = "
    page-faults,instructions  {page-faults,instructions}:u  {instructions,page-faults,cycles}
    {PMU/event=0xc0,name=a/,PMU/event=0xc4,name=b/,page-faults}:u
    cycles,instructions  cycles:u,instructions:k  cycles:k,instructions:u  instructions:uk
    {cycles,instructions}  {cycles,instructions}:k  {cycles:u,instructions:k}  cycles:P
    {cycles,instructions}:u,cache-misses:k  {r00c0,r0155}:k  PMU/event=0xc0/
    PMU/event=0xc0/u,PMU/r1234/k  PMU/instructions/u,PMU/cpu-cycles/k";

const INTEL_LISTS: &str = "
    ref-cycles:u,bus-cycles  {cycles,instructions,ref-cycles}:u  LLC-loads,LLC-load-misses";

const AMD_LISTS: &str = "
    r1000001a0:u  {cpu/event=0x1a0,umask=0x1e/,cycles}:u  cpu/event=0x1a0,umask=1,cmask=6/";

const TOP_DOWN_LISTS: &str = "
    {slots,topdown-retiring,topdown-bad-spec}
    slots,topdown-retiring  {topdown-retiring,slots}  topdown-fe-bound,cycles
    {slots,topdown-be-bound}:u,instructions  mem-stores";

const HYBRID_LISTS: &str = "
    cpu_atom/cycles/u,cpu_core/instructions/  {cpu_atom/cycles/,cpu_atom/instructions/}
    {cpu_core/cycles/,instructions}  cpu_atom/topdown-retiring/,cpu_core/topdown-be-bound/";

/// Where the two differ by design on a hybrid: our list, then how perf is told the same.
#[rustfmt::skip]
const ON_A_HYBRID: &[(&str, &str)] = &[
    // perf counts a software member only while the first kind of core runs the group.
    ("{page-faults,instructions}:u", "page-faults:u,instructions:u"),
    ("{instructions,page-faults,cycles}", "{instructions,cycles},page-faults"),
    // perf sends a raw code to the big cores alone.
    ("r00c0:u", "cpu_core/r00c0/u,cpu_atom/r00c0/u"),
    ("r1234,r4321:u", "cpu_core/r1234/,cpu_atom/r1234/,cpu_core/r4321/u,cpu_atom/r4321/u"),
    ("{r00c0,r0155}:k", "cpu_core/r00c0/k,cpu_atom/r00c0/k,cpu_core/r0155/k,cpu_atom/r0155/k"),
    // perf counts members on the other kind too, where their leader does not.
    ("{cpu_core/cycles/,instructions}", "{cpu_core/cycles/,cpu_core/instructions/}"),
    ("{slots,topdown-retiring,topdown-bad-spec}", "cpu_core/topdown-retiring/,cpu_core/topdown-bad-spec/"),
    ("slots,topdown-retiring", "cpu_core/topdown-retiring/"),
    ("{topdown-retiring,slots}", "cpu_core/topdown-retiring/"),
    ("{slots,topdown-be-bound}:u,instructions", "{slots,cpu_core/topdown-be-bound/}:u,instructions"),
];

/// An event's name without its PMU and modifiers, which the two tools write in their own ways.
fn bare(name: &str) -> &str {
    let name = name.split_once('/').map_or(name, |(_, terms)| terms);
    name.split(['/', ':']).next().unwrap()
}

/// Each event's count over all kinds of core, or `None` where there is no count at all.
type Counts = Result<BTreeMap<String, Option<f64>>, String>;

/// Attaches each tool, with its list, to one run of some work on every CPU.
fn count<const N: usize>(tools: [(&mut Command, &str); N]) -> [Counts; N] {
    let mut steps = "touch:200 loop:1000000".to_owned();
    if Need::HybridPmu.is_met() {
        steps += " pin:1 touch:100 loop:500000";
    }
    let workload = Waiting::start("", &steps);
    let pid = workload.pid().to_string();
    let tools =
        tools.map(|(tool, list)| start_with_cat(tool.args(["-x", ";", "-e", list, "-p", &pid])));
    drop(workload);
    tools.map(read_counts)
}

fn read_counts(tool: Child) -> Counts {
    let outcome = Outcome::from(tool.wait_with_output().unwrap());
    if outcome.code != Some(0) {
        return Err(outcome.stderr);
    }
    let mut counts = BTreeMap::new();
    for line in outcome.stderr.lines() {
        if let [count, _, name, _, _, ..] = line.split(';').collect::<Vec<_>>()[..]
            && !name.is_empty()
        {
            let sum: &mut Option<f64> = counts.entry(bare(name).to_owned()).or_default();
            if let Ok(count) = count.parse::<f64>() {
                *sum = Some(sum.unwrap_or(0.0) + count);
            }
        }
    }
    Ok(counts)
}

/// How the two tools differ on `list`, if they do.
fn difference(list: &str) -> Option<String> {
    let other = ON_A_HYBRID
        .iter()
        .find(|(ours, _)| *ours == list && Need::HybridPmu.is_met());
    let for_perf = other.map_or(list, |(_, theirs)| theirs);
    // Otherwise perf scales each kind of core's count as if it had been time-shared.
    let (mut perf, mut perfev) = (newer_perf(), stat(""));
    perf.args(["stat", "--no-scale"]);
    let [theirs, ours] = if LISTS_FOR_ONE_RUN
        .replace("PMU", &core_pmus()[0])
        .split_whitespace()
        .any(|other| other == list)
    {
        count([(&mut perf, for_perf), (&mut perfev, list)])
    } else {
        let [theirs] = count([(perf.arg("--all-user"), for_perf)]);
        let [ours] = count([(perfev.arg("--all-user"), list)]);
        [theirs, ours]
    };
    let agree = |(name, ours): (&String, &Option<f64>)| match (
        ours,
        theirs.as_ref().ok().and_then(|all| all.get(name)),
    ) {
        (Some(ours), Some(Some(theirs))) => (ours - theirs).abs() <= theirs / 100.0,
        (None, Some(None)) => true,
        _ => false,
    };
    // perf also prints the `slots` that it adds.
    let is_whole = |ours: &BTreeMap<_, _>| {
        let mut theirs = theirs.iter().flat_map(BTreeMap::keys);
        theirs.all(|name| ours.contains_key(name) || name == "slots")
    };
    let same = ours.as_ref().is_ok_and(|ours| {
        ours.values().any(Option::is_some) && ours.iter().all(agree) && is_whole(ours)
    });
    (!same).then(|| format!("{list}\n    perf:   {theirs:?}\n    perfev: {ours:?}\n"))
}

#[track_caller]
fn assert_alike(lists: &[String]) {
    // Each workload starts where this thread is.
    pin_to_cpu(allowed_cpus()[0]);
    let differences: String = lists.iter().filter_map(|list| difference(list)).collect();
    assert!(differences.is_empty(), "\n{differences}");
}

#[test]
fn every_listed_core_event_counts_as_in_perf() {
    require!(Lab, HardwarePmu, NewerPerf);
    let listing = succeed(&mut perfev("list --json")).stdout;
    let events = listing
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let pmus = core_pmus();
    let names = events.filter_map(|event| {
        let name = event["name"].as_str()?;
        let is_of_a_core = pmus.iter().any(|pmu| name.starts_with(&format!("{pmu}/")));
        (event["kind"] == "hw" || event["kind"] == "cache" || is_of_a_core).then(|| name.to_owned())
    });
    let names: Vec<_> = names.collect();
    assert!(names.len() >= 20, "{listing}");
    // Three at a time, and no neighbours: only two events of the outer caches fit Intel's PMU.
    let runs = names.len().div_ceil(3);
    let list = |first| {
        names[first..]
            .iter()
            .step_by(runs)
            .cloned()
            .collect::<Vec<_>>()
            .join(",")
    };
    assert_alike(&(0..runs).map(list).collect::<Vec<_>>());
}

#[test]
fn typed_lists_count_as_in_perf() {
    require!(Lab, HardwarePmu, NewerPerf);
    let particular = [
        (Need::IntelPmu, INTEL_LISTS),
        (Need::AmdPmu, AMD_LISTS),
        (Need::TopDownSlots, TOP_DOWN_LISTS),
        (Need::HybridPmu, HYBRID_LISTS),
    ];
    let particular = particular.into_iter().filter(|(need, _)| need.is_met());
    let lists = [LISTS, LISTS_FOR_ONE_RUN]
        .into_iter()
        .chain(particular.map(|(_, lists)| lists));
    let pmu = &core_pmus()[0];
    let lists = lists.flat_map(str::split_whitespace);
    let lists: Vec<_> = lists.map(|list| list.replace("PMU", pmu)).collect();
    assert!(lists.len() >= 40);
    assert_alike(&lists);
}

//! The same strings through `perf stat -vv`, which prints each attr that it opens.

use std::collections::HashMap;
use std::process::Command;

use perfev::events::{EventList, Modes};
use perfev_testkit::{Need, require};

const GENERIC: &str = "
    cycles cpu-cycles instructions cache-references cache-misses branches branch-instructions
    branch-misses bus-cycles stalled-cycles-frontend idle-cycles-frontend stalled-cycles-backend
    idle-cycles-backend ref-cycles
    cpu-clock task-clock page-faults faults context-switches cs cpu-migrations migrations minor-faults
    major-faults alignment-faults emulation-faults dummy cgroup-switches
    L1-dcache-loads L1-dcache-load-misses L1-dcache-stores L1-dcache-prefetch-misses
    L1-icache-load-misses L1-icache-prefetches LLC-loads LLC-store-misses dTLB-load-misses dTLB-stores
    iTLB-loads branch-loads branch-load-misses node-prefetches l1d-write-miss L1-data-read-access
    Data-TLB-misses i-tlb btb-refs LLC-speculative-read
    r1a8 r00c0 rffffffffff software/config=2/ software/config=5,config1=7,config2=0x10/
    page-faults/name=x/ cycles/config=1/";

const MODIFIED: &str = "
    cycles:u cycles:k cycles:h cycles:uk cycles:ukh cycles:G cycles:H cycles:GH cycles:I cycles:p
    cycles:upp cycles:kppp cycles:D cycles:e r1a8:uH LLC-misses:k software/config=2/u
    faults/period=1000/k
    {faults,minor-faults} {faults,cs}:k {faults:k,task-clock}:u {faults,cs:p}:Dp {faults:H,cs}:G
    {faults,cs}:eI named{faults,dummy}:u faults:u,{cs,migrations}:kh";

const BREAKPOINTS: &str = "
    mem:0x1000 mem:4096:w mem:0x1000/8:rw mem:0x1000/2:wr mem:0x1000/1:w:u mem:0x1000:r mem:0x1000:u";

/// The fields of each attr that perf tried to open. It leaves out those that are zero.
fn attrs_of_perf(text: &str) -> Vec<HashMap<String, u64>> {
    let output = Command::new("perf")
        .args(["stat", "-vv", "-e", text, "true"])
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let field = |line: &str| {
        let (name, value) = line
            .trim()
            .split_once("  ")
            .or_else(|| line.trim().rsplit_once(' '))?;
        let name = name.trim_end_matches([' ', '}']).rsplit(' ').next()?;
        let value = value.split_whitespace().next()?;
        let value = value
            .strip_prefix("0x")
            .map_or(value.parse(), |hex| u64::from_str_radix(hex, 16));
        Some((name.to_owned(), value.ok()?))
    };
    let attr = |block: &str| {
        block
            .lines()
            .take_while(|line| !line.starts_with('-'))
            .filter_map(field)
            .collect()
    };
    let attrs: Vec<_> = log.split("perf_event_attr:").skip(1).map(attr).collect();
    assert!(!attrs.is_empty(), "perf opened nothing for {text}: {log}");
    attrs
}

fn compare(text: &str) {
    let list: EventList = text.parse().unwrap();
    let theirs = attrs_of_perf(text);
    assert!(theirs.len() >= list.len(), "{text}");
    for (entry, theirs) in list.entries().zip(theirs) {
        let builder = entry.builder().unwrap();
        let (attr, modes) = (builder.attr(), builder.as_event().modes());
        // The two deliberate differences are defaults: perf counts every mode, but not in guests.
        let is_default = !entry.has_mode_modifier();
        if is_default {
            let defaults = (modes == Modes::Separate, modes != Modes::Unfiltered);
            assert_eq!(
                (attr.exclude_kernel(), attr.exclude_hv()),
                defaults,
                "{text}"
            );
        }
        let mut ours = vec![
            ("type", attr.event_type().into()),
            ("config", attr.config()),
            ("config1", attr.config1()),
            ("config2", attr.config2()),
            ("bp_type", attr.bp_type().into()),
            ("exclude_user", attr.exclude_user().into()),
            (
                "exclude_kernel",
                (attr.exclude_kernel() && !is_default).into(),
            ),
            ("exclude_hv", (attr.exclude_hv() && !is_default).into()),
            ("exclude_idle", attr.exclude_idle().into()),
            ("exclude_host", attr.exclude_host().into()),
            ("precise_ip", attr.precise_ip().into()),
            ("pinned", attr.pinned().into()),
            ("exclusive", attr.exclusive().into()),
        ];
        if text
            .rsplit_once(':')
            .is_some_and(|(_, modifiers)| modifiers.contains(['G', 'H']))
        {
            ours.push(("exclude_guest", attr.exclude_guest().into()));
        } else {
            assert!(!attr.exclude_guest(), "{text}");
        }
        for (name, value) in ours {
            assert_eq!(
                value,
                theirs.get(name).copied().unwrap_or(0),
                "{name} of {entry} in {text}"
            );
        }
    }
}

// With a PMU, newer versions of perf replace generic events with the PMU's own. Without the
// privilege for kernel mode, perf opens each event a second time.

#[test]
fn generic_names_encode_as_in_perf() {
    require!(Need::Tool("perf"), Need::NoHardwarePmu, Need::KernelMode);
    GENERIC.split_whitespace().for_each(compare);
}

#[test]
fn modifiers_and_groups_encode_as_in_perf() {
    require!(Need::Tool("perf"), Need::NoHardwarePmu, Need::KernelMode);
    MODIFIED.split_whitespace().for_each(compare);
}

#[test]
fn breakpoints_encode_as_in_perf() {
    require!(Need::Tool("perf"), Need::KernelMode);
    BREAKPOINTS.split_whitespace().for_each(compare);
    // Some versions of perf send a length that Arm refuses.
    if cfg!(target_arch = "x86_64") {
        compare("mem:0x1000:x");
    }
}

#[test]
fn events_of_sysfs_encode_as_in_perf() {
    require!(Need::Tool("perf"), Need::KernelMode, Need::Pmu("msr"));
    ["msr/tsc/", "tsc", "msr/event=0x4/", "msr/config=1/"]
        .into_iter()
        .for_each(compare);
}

#[test]
fn tracepoints_encode_as_in_perf() {
    require!(Need::Tool("perf"), Need::KernelMode, Need::Tracefs);
    [
        "sched:sched_switch",
        "syscalls:sys_enter_write:u",
        "sched:sched_switc?:k",
    ]
    .into_iter()
    .for_each(compare);
}

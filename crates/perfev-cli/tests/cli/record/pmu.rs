//! What only a CPU's own PMU can record.

use std::fs;
use std::process::Command;

use perfev_data::Reader;
use perfev_data::record::{Record, SampleBranchFlag};
use perfev_testkit::require;

use super::event_names;
use crate::recordings::Scratch;
use crate::support::{PERFEV, run, succeed};

const BUSY: &str = "i=0; while [ $i -lt 300 ]; do i=$((i+1)); done";

fn record_busy(scratch: &Scratch, options: &str) -> String {
    succeed(
        scratch
            .perfev(&format!("record {options} -- sh -c"))
            .arg(BUSY),
    )
    .stderr
}

/// For each sample in user mode, whether its process has a mapping there.
fn are_mapped(scratch: &Scratch) -> Vec<bool> {
    let script = succeed(&mut scratch.perfev("script")).stdout;
    let of_shell = script.lines().filter(|line| line.contains("/u:"));
    of_shell
        .map(|line| !line.ends_with("([unknown])") && !line.trim_start().starts_with(':'))
        .collect()
}

#[test]
fn a_command_that_execs_on_one_kind_of_core_is_named_on_the_other() {
    require!(HybridWithExtendedTypes, IntelPmu, SystemWide);
    let first_cpu = |pmu| {
        let cpus = fs::read_to_string(format!("/sys/bus/event_source/devices/{pmu}/cpus")).unwrap();
        cpus.trim()
            .parse::<perfev::CpuSet>()
            .unwrap()
            .iter()
            .next()
            .unwrap()
    };
    perfev_testkit::pin_to_cpu(first_cpu("cpu_core"));
    let moving = format!(
        "taskset -p {:x} $$ >/dev/null; {BUSY}",
        1_u128 << first_cpu("cpu_atom")
    );
    for options in [
        "-e cpu_atom/cycles/u",
        "-e cpu_atom/cycles/u,cpu_atom/instructions/u",
        "-e cpu_atom/cycles/u,cpu_core/cycles/u",
        "-a -e cpu_atom/cycles/u",
    ] {
        let scratch = Scratch::new();
        succeed(
            scratch
                .perfev(&format!("record -c 200000 {options} -- sh -c"))
                .arg(&moving),
        );
        let mapped = are_mapped(&scratch);
        assert!(
            mapped.len() > 5 && !mapped.contains(&false),
            "{options}: {mapped:?}"
        );
    }
}

#[test]
fn the_default_event_is_as_precise_as_the_cpu_can() {
    require!(PreciseSamples, IntelPmu);
    let scratch = Scratch::new();
    record_busy(&scratch, "-c 200000");
    let reader = Reader::open(scratch.path("perf.data")).unwrap();
    assert!(reader.metadata().events()[0].attr().precise_ip() >= 2);
    assert!(event_names(&scratch) == ["cycles"] && !scratch.samples().is_empty());
}

#[test]
fn branches_and_calls_come_from_the_cpus_records() {
    require!(BranchStacks, IntelPmu);
    for (options, kinds) in [
        ("-b", SampleBranchFlag::ANY),
        ("-j u", SampleBranchFlag::ANY | SampleBranchFlag::USER),
        (
            "-j any_call,u",
            SampleBranchFlag::ANY_CALL | SampleBranchFlag::USER,
        ),
        (
            "--call-graph lbr",
            SampleBranchFlag::CALL_STACK | SampleBranchFlag::USER,
        ),
    ] {
        let scratch = Scratch::new();
        record_busy(&scratch, &format!("-e cycles:u -c 200000 {options}"));
        let mut reader = Reader::open(scratch.path("perf.data")).unwrap();
        assert!(
            reader.metadata().events()[0]
                .attr()
                .branch_sample_type()
                .contains(kinds)
        );
        let mut branches = 0;
        while let Some(entry) = reader.next_entry().unwrap() {
            if let Record::Sample(sample) = entry.record() {
                branches += sample.branch_stack().unwrap().len();
            }
        }
        assert!(branches > 0, "{options}");
    }
}

#[test]
fn loads_have_their_addresses_and_latencies() {
    require!(Guest("icelake"));
    let scratch = Scratch::new();
    record_busy(&scratch, "-e mem-loads:upp -c 5000 -d -W");
    let samples = scratch.records("SAMPLE");
    let has_all = |sample: &serde_json::Value| {
        ["addr", "weight", "data_source"]
            .iter()
            .all(|key| !sample[key].is_null())
    };
    assert!(
        !samples.is_empty() && samples.iter().all(has_all),
        "{samples:?}"
    );
}

#[test]
fn a_weak_group_that_does_not_fit_is_sampled_apart() {
    require!(HardwarePmu);
    let (scratch, group) = (
        Scratch::new(),
        format!("{{{}}}", ["instructions:u"; 34].join(",")),
    );
    let refused = run(&mut scratch.perfev(&format!("record -c 900000 -e {group} -- true")));
    assert!(
        refused.code == Some(1) && refused.stderr.contains("too large"),
        "{refused:?}"
    );
    let said = record_busy(&scratch, &format!("-c 900000 -e {group}:W"));
    assert!(said.contains("sampled apart"), "{said}");
    assert_eq!(event_names(&scratch).len(), 34);
}

#[test]
fn hardware_traces_are_refused() {
    require!(PerfEvents, Root, Tool("unshare"), Tool("mount"));
    for (pmu, event) in [
        ("intel_pt", "intel_pt//u"),
        ("arm_spe_0", "arm_spe//"),
        ("cs_etm", "page-faults,cs_etm/name=x/"),
    ] {
        let scratch = Scratch::new();
        fs::create_dir_all(scratch.path(&format!("pmus/{pmu}/format"))).unwrap();
        fs::write(scratch.path(&format!("pmus/{pmu}/type")), "4000\n").unwrap();
        let script = format!(
            "mount --bind pmus /sys/bus/event_source/devices && exec \"$0\" record -e {event} -- true"
        );
        let mut command = Command::new("unshare");
        let outcome = run(command
            .args(["-m", "sh", "-c", &script, PERFEV])
            .current_dir(scratch.path("")));
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains("does not record hardware traces"),
            "{outcome:?}"
        );
        assert!(!scratch.path("perf.data").exists());
    }
}

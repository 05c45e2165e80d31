//! Lab guests have no cargo, so these call the probe in the order that harness does.

use std::collections::HashMap;

use harness::Value;
use harness::probe::Probe;
use harness_probe_perf::PerfProbe;
use perfev_testkit::{instruction_counters, instruction_loop, require};

fn probe(events: &str) -> PerfProbe {
    let mut probe = PerfProbe::default();
    probe.init(serde_json::from_value(serde_json::json!({ "events": events })).unwrap());
    probe
}

fn iteration(probe: &mut PerfProbe, turns: u64) -> HashMap<String, Value> {
    probe.begin("loop", 0, false);
    instruction_loop(turns);
    probe.end("loop", 0, false);
    probe.report()
}

#[test]
fn each_iteration_has_its_exact_instructions() {
    require!(ExactInstructions);
    let mut probe = probe("PERF_COUNT_HW_INSTRUCTIONS");
    let [_, short, long] = [1, 1, 10_000_001].map(|turns| {
        let report = iteration(&mut probe, turns);
        assert_eq!(report["PERF_COUNT_HW_INSTRUCTIONS.scaled"].to_string(), "0");
        u64::try_from(report["PERF_COUNT_HW_INSTRUCTIONS"]).unwrap()
    });
    assert_eq!(long - short, 20_000_000);
}

#[test]
fn time_shared_counts_are_scaled_and_flagged() {
    require!(ExactInstructions);
    let events = 2 * instruction_counters();
    let report = iteration(&mut probe(&"instructions,".repeat(events)), 150_000_000);
    assert_eq!(report.len(), 2 * events);
    for (key, value) in report {
        if key.ends_with(".scaled") {
            assert_eq!(value.to_string(), "1", "{key}");
        } else {
            let count = u64::try_from(value).unwrap();
            assert!((270_000_000..330_000_000).contains(&count), "{key} {count}");
        }
    }
}

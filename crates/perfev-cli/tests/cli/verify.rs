//! `perfev doctor --verify`.

use perfev_testkit::{Isolated, Miscount, require};
use serde_json::{Value, json};

use crate::support::{PERFEV, perfev, run};

#[test]
fn a_bug_report_has_the_machine_the_checks_and_each_trials_figures() {
    require!(PerfEvents);
    let outcome = run(&mut perfev("doctor --verify --json"));
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["passed"], outcome.code == Some(0));
    assert_eq!(report["checks"][0]["name"], "perf_event_open");
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert!(report["machine"].as_str().unwrap().contains(release.trim()));
    let trial = &report["trials"][0];
    let expected = json!({
        "name": "page faults", "pmu": null, "outcome": "right", "expected": 2000,
        "measured": trial["measured"].as_u64().unwrap(), "tolerance": 20, "reason": null,
    });
    assert_eq!(*trial, expected);
}

#[test]
fn verifying_nothing_is_no_success() {
    let mut confined = Isolated::new().deny_perf_event_open().command(PERFEV);
    let outcome = run(confined.args(["doctor", "--verify"]));
    assert_eq!(outcome.code, Some(1));
    assert!(
        outcome.stdout.contains("0 right, 0 wrong") && outcome.stdout.contains("seccomp"),
        "{outcome:?}"
    );
}

#[test]
fn a_pmu_that_miscounts_fails() {
    require!(Guest("zen4"));
    let verify = || run(&mut perfev("doctor --verify"));
    let (sound, broken) = (verify(), Miscount::LoseEvents.during(verify));
    assert_eq!((sound.code, broken.code), (Some(0), Some(1)));
    assert!(
        sound.stdout.contains("8 right, 0 wrong, 0 skipped"),
        "{sound:?}"
    );
    assert!(
        broken.stdout.contains("WRONG    instructions"),
        "{broken:?}"
    );
}

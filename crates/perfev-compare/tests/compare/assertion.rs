//! The call for a `#[test]`, run as `cargo test` runs it.

use std::process::Command;
use std::{env, fs};

use perfev_testkit::require;

use crate::touch;

/// It starts itself as the user's test, with the pages to touch in its environment.
#[test]
fn a_test_fails_until_its_baseline_is_updated() {
    require!(PerfEvents);
    if let Ok(pages) = env::var("PAGES") {
        let work = touch(pages.parse().unwrap());
        let events = "page-faults,minor-faults";
        return perfev_compare::assert_baseline(
            "base.json",
            "touch",
            events,
            "1%, minor-faults=5",
            work,
        );
    }
    let directory = tempfile::tempdir().unwrap();
    let failure = |pages: &str, update: &str| {
        let output = Command::new(env::current_exe().unwrap())
            .args([
                "--exact",
                "assertion::a_test_fails_until_its_baseline_is_updated",
            ])
            .envs([("PAGES", pages), ("PERFEV_UPDATE_BASELINE", update)])
            .current_dir(&directory)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(said.contains("running 1 test"), "{said}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        (!output.status.success()).then_some(said)
    };
    let said = failure("1000", "").unwrap();
    assert!(said.contains("no baseline") && said.contains("PERFEV_UPDATE_BASELINE=1"));
    assert_eq!(failure("1000", "1"), None);
    assert_eq!(failure("1005", "0"), None);

    let said = failure("1020", "false").unwrap();
    let parts = [
        "page-faults of \"touch (",
        "old 1,000, new 1,020, change +2.0%",
        "limit 1%",
    ];
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
    assert!(!said.contains("minor-faults"), "{said}");
    assert_eq!(failure("1020", "1"), None);
    assert_eq!(failure("1020", ""), None);
    let stored = fs::read_to_string(directory.path().join("base.json")).unwrap();
    assert!(stored.contains("\"median\": 1020,") && !stored.contains("wall-time"));
}

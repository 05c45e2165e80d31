//! Stored results.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{fs, thread};

use perfev::Result;
use perfev_compare::{Baseline, Comparison, Findings, Obstacle, WALL_TIME};
use perfev_testkit::require;
use serde_json::Value;

use crate::{of_faults, touch};

/// As release 0.1.1 writes it. Every later release must open it.
const FORMAT_1: &str = include_str!("format-1.json");

fn against(path: &Path, name: &str, pages: usize) -> Result<Comparison<'static>> {
    let comparison = of_faults().closure(name, touch(pages));
    let comparison = comparison.max_increase("1".parse()?);
    Ok(comparison.baseline(Baseline::open(path)?))
}

fn measured(name: &str, pages: usize) -> Findings {
    let comparison = of_faults().closure(name, touch(pages));
    comparison.for_baseline().run().unwrap()
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_first_format_opens_however_it_was_saved_again() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("baseline.json");
    for text in [
        FORMAT_1.to_owned(),
        FORMAT_1.replace('\n', "\r\n"),
        FORMAT_1.replace('\n', "\r"),
        FORMAT_1.replace("  ", "\t").replace('\n', "\n\n"),
        FORMAT_1.replace(" 1000,", " 1.0e3,"),
        format!("\u{feff}{FORMAT_1}"),
        serde_json::from_str::<Value>(FORMAT_1).unwrap().to_string(),
    ] {
        fs::write(&path, &text).unwrap();
        let comparison = against(&path, "touch", 1100).unwrap();
        let findings = comparison.accept_other_machines().run().unwrap();
        let failed: Vec<_> = findings.regressions().map(ToString::to_string).collect();
        assert!(
            failed.len() == 1 && failed[0].contains("old 1,000, new 1,100"),
            "{failed:?}"
        );
        let time = findings
            .row("touch", WALL_TIME)
            .unwrap()
            .reference()
            .unwrap();
        assert_eq!(
            (
                time.median(),
                time.trimmed_mean(),
                time.spread(),
                time.runs()
            ),
            (2000000.5, 2000100.25, 3000.0, 10)
        );
        assert!(findings.notes()[0].contains("another kind of machine: s390x"));
    }
}

#[test]
fn a_stored_time_leaves_room_for_the_machine_to_drift() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("baseline.json");
    fs::write(&path, FORMAT_1).unwrap();
    let comparison = against(&path, "touch", 1000).unwrap();
    let findings = comparison.accept_other_machines().run().unwrap();
    let room = |quantity| {
        let change = findings.row("touch", quantity).unwrap().change().unwrap();
        (100.0 + change.interval().1) / (100.0 + change.percent())
    };
    assert!(
        room(WALL_TIME) > 1.499 && room("page-faults") < 1.1,
        "{findings}"
    );
}

#[test]
fn each_machine_keeps_its_own_results() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("baseline.json");
    fs::write(&path, FORMAT_1).unwrap();
    let error = against(&path, "touch", 1000).unwrap().run().unwrap_err();
    assert!(error.to_string().contains("another kind of machine"));

    measured("touch", 2000).save(&path).unwrap();
    let comparison = against(&path, "touch", 2000).unwrap();
    let findings = comparison.accept_other_machines().run().unwrap();
    assert!(findings.regressions().count() == 0 && findings.notes().is_empty());
    let section = &FORMAT_1[FORMAT_1.find("    {").unwrap()..FORMAT_1.rfind("\n  ]").unwrap()];
    assert!(fs::read_to_string(&path).unwrap().contains(section));
}

#[test]
fn what_the_baseline_lacks_or_counted_otherwise_is_an_error() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/baseline.json");
    assert_eq!(
        Baseline::open(&path).unwrap_err().obstacle(),
        Obstacle::NoBaseline
    );
    measured("a", 100).save(&path).unwrap();
    let with = |name, events: &str| {
        let comparison = against(&path, name, 200).unwrap().skip_unavailable();
        comparison.events(events.parse().unwrap()).run()
    };
    for (name, events, message) in [
        ("b", "page-faults", "lacks \"b\", and has [\"a\"]"),
        (
            "a",
            "page-faults,minor-faults",
            "minor-faults: the baseline lacks it",
        ),
        (
            "a",
            "minor-faults/name=page-faults/",
            "counted \"page-faults:u\"",
        ),
    ] {
        let error = with(name, events).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(with("a", "faults:u").unwrap().regressions().count(), 1);
}

#[test]
fn parallel_writers_lose_nothing_and_readers_see_whole_files() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let (path, link) = (directory.path().join("file"), directory.path().join("link"));
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("file", &link).unwrap();
    let all: Vec<_> = (10..42)
        .rev()
        .map(|name| measured(&name.to_string(), 1))
        .collect();
    thread::scope(|scope| {
        for findings in &all {
            scope.spawn(|| {
                findings.save(&link).unwrap();
                assert_eq!(json(&path)["version"], 1);
            });
        }
    });
    let text = fs::read_to_string(&path).unwrap();
    let places: Vec<_> = (10..42)
        .map(|name| text.find(&format!("\"{name}\"")).unwrap())
        .collect();
    assert!(places.is_sorted());
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    assert!(link.is_symlink());
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_file_that_is_no_baseline_is_named_and_left_alone() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("baseline.json");
    let findings = measured("a", 1);
    for (text, message) in [
        (
            FORMAT_1.replace("\"version\": 1", "\"version\": 2"),
            "format 2",
        ),
        (
            FORMAT_1.replace("\"runs\": 10", "\"runs\": 0"),
            "impossible",
        ),
        (
            FORMAT_1.replace("\"mean\": 1000", "\"mean\": -1"),
            "impossible",
        ),
        (FORMAT_1.replace("  ],", "<<<<<<< HEAD"), "line 26"),
        (FORMAT_1[..200].to_owned(), "EOF"),
        ("{\"name\": \"package\"}".to_owned(), "version"),
        ("[".repeat(100_000), "no baseline"),
    ] {
        fs::write(&path, &text).unwrap();
        for error in [
            Baseline::open(&path).unwrap_err(),
            findings.save(&path).unwrap_err(),
        ] {
            assert!(error.to_string().contains(message), "{error}");
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    assert!(
        findings
            .save("/dev/null")
            .unwrap_err()
            .to_string()
            .contains("regular")
    );
    assert!(
        Baseline::open("/dev/zero")
            .unwrap_err()
            .to_string()
            .contains("64 MiB")
    );
}

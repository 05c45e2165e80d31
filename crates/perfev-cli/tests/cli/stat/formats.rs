//! The table, CSV and JSON.

use std::fs;
use std::process::Command;

use perfev_testkit::require;
use serde_json::Value;

use super::workload::Waiting;
use super::{MISSING, csv_of, parse_csv, stat};
use crate::support::{run, succeed};

/// The output with each number as `#`, followed by its count of decimals.
fn shape(output: &str) -> String {
    let mut shape = String::new();
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = output;
    while let Some(start) = rest.find(is_numeric) {
        let end = rest[start..]
            .find(|c| !is_numeric(c))
            .map_or(rest.len(), |len| start + len);
        let decimals = rest[start..end]
            .split_once('.')
            .map_or(0, |(_, tail)| tail.len());
        shape += &format!("{}#{decimals}", &rest[..start]);
        rest = &rest[end..];
    }
    (shape + rest)
        .replace("K/sec", "/sec")
        .replace("M/sec", "/sec")
}

#[test]
fn csv_has_perfs_columns_and_json_its_keys() {
    require!(PerfEvents);
    let events = format!("-e task-clock:u,page-faults:u,{MISSING}u");
    for (flags, expected) in [
        (
            "-x,",
            "#2,msec,task-clock:u,#0,#2,#3,CPUs utilized\n\
             #0,,page-faults:u,#0,#2,#3,/sec\n\
             <not supported>,,software/config=#0/u,#0,#2,,\n",
        ),
        (
            "-x; -r 2",
            "#2;msec;task-clock:u;#2%;#0;#2;#3;CPUs utilized\n",
        ),
        (
            "-x\\t -I 100000",
            "     #9\t#2\tmsec\ttask-clock:u\t#0\t#2\t#3\tCPUs utilized\n",
        ),
        (
            "-j -r 2",
            r##"{"counter-value" : "#6", "unit" : "msec", "event" : "task-clock:u", "variance" : #2, "event-runtime" : #0, "pcnt-running" : #2, "metric-value" : #6, "metric-unit" : "CPUs utilized"}"##,
        ),
        (
            "-j -I 100000",
            r##"{"interval" : #9, "counter-value" : "#6", "unit""##,
        ),
    ] {
        let outcome = succeed(&mut stat(&format!("{flags} {events} true")));
        assert!(
            shape(&outcome.stderr).starts_with(expected),
            "{flags}: {outcome:?}"
        );
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn the_installed_perf_prints_the_same_csv() {
    require!(PerfEvents, Tool("perf"));
    for flags in ["", "-r 2"] {
        let flags = format!("-x, -e page-faults:u,{MISSING}u {flags} true");
        let mut perf = Command::new("perf");
        perf.arg("stat")
            .args(flags.split_whitespace())
            .env("LC_ALL", "C");
        let [ours, theirs] = [stat(&flags), perf].map(|mut tool| shape(&succeed(&mut tool).stderr));
        assert_eq!(ours, theirs);
    }
}

#[test]
fn a_name_with_commas_is_one_field() {
    require!(PerfEvents);
    let rows = csv_of(&mut stat(
        "-x, -e software/config=2,config1=0/u,page-faults true",
    ));
    assert_eq!(rows[0][2], "software/config=2,config1=0/u");
    assert_eq!([rows[0].len(), rows[1].len()], [7, 7]);
}

#[test]
fn a_threads_name_stays_text() {
    require!(PerfEvents);
    let output = |format: &str| {
        let mut target = Waiting::start(r#"name:=a,"b"\"#, "");
        let flags = format!("{format} -e page-faults --per-thread -t {}", target.tid);
        (target.measure(&mut stat(&flags)).stderr, target.tid)
    };
    let (csv, tid) = output("-x,");
    assert_eq!(parse_csv(&csv)[0][0], format!(r#"'=a,"b"\-{tid}"#));
    let (json, tid) = output("-j");
    let row: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(row["thread"], format!(r#"=a,"b"\-{tid}"#));
}

#[test]
fn the_table_has_the_usual_events_and_the_reason_for_each_gap() {
    require!(NoHardwarePmu);
    let table = succeed(&mut stat("-d true")).stderr;
    let line = |event| table.lines().find(|line| line.contains(event)).unwrap();
    assert!(line("task-clock").contains("CPUs utilized"), "{table}");
    for event in ["cycles", "instructions", "branch-misses", "LLC-load-misses"] {
        assert!(
            line(event).trim_start().starts_with("<not supported>"),
            "{table}"
        );
    }
    assert_eq!(table.matches("no hardware PMU").count(), 1, "{table}");
    assert!(
        !table.contains('\x1b') && !table.contains("dTLB"),
        "{table}"
    );
}

#[test]
fn an_interval_in_which_the_target_slept_is_not_counted() {
    require!(PerfEvents);
    let target = Waiting::start("", "");
    let status = || fs::read_to_string(format!("/proc/{}/status", target.tid)).unwrap();
    while !status().contains("S (sleeping)") {
        std::thread::yield_now();
    }
    let flags = format!("-e task-clock:u -I 10 --interval-count 3 -t {}", target.tid);
    let rows = csv_of(stat(&flags).arg("-x,"));
    assert_eq!(rows.len(), 3);
    assert_eq!(
        rows[2][1..],
        [
            "<not counted>",
            "msec",
            "task-clock:u",
            "0",
            "100.00",
            "",
            ""
        ]
    );
    assert!(
        succeed(&mut stat(&flags))
            .stderr
            .contains("the target did not run")
    );
}

#[test]
fn a_file_takes_the_counts_and_survives_a_mistake() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let write = |flags: &str| {
        let outcome =
            run(stat(&format!("-o counts -e faults {flags} true")).current_dir(&directory));
        assert_eq!(
            outcome.stderr.is_empty(),
            outcome.code == Some(0),
            "{outcome:?}"
        );
        fs::read_to_string(directory.path().join("counts")).unwrap()
    };
    let first = write("-x,");
    assert!(
        first.starts_with("# started on ") && first.lines().nth(1) == Some(""),
        "{first}"
    );
    assert_eq!(write("-x, -p 1073741824"), first);
    assert_eq!(parse_csv(&write("-x, --append")).len(), 2);
    assert!(serde_json::from_str::<Value>(&write("-j")).unwrap()["event"].is_string());
}

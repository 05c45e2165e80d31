//! `perfev stat`, on workloads with known counts.

mod counts;
mod formats;
mod habits;
mod lab;
mod lifetime;
mod like_perf;
mod metrics;
mod prometheus;
mod targets;
mod terms;
pub mod workload;

use std::process::Command;

use crate::support::{perfev, succeed};

/// No kernel has this event.
const MISSING: &str = "software/config=999/";

fn stat(flags: &str) -> Command {
    perfev(&format!("stat {flags}"))
}

/// Splits CSV with a reader that is not ours. It refuses rows of different lengths.
fn parse_csv(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .comment(Some(b'#'))
        .from_reader(text.as_bytes());
    let fields = |record: csv::Result<csv::StringRecord>| {
        record.unwrap().iter().map(str::to_owned).collect()
    };
    reader.records().map(fields).collect()
}

fn csv_of(command: &mut Command) -> Vec<Vec<String>> {
    parse_csv(&succeed(command).stderr)
}

/// Starting a program and its threads adds some faults, and never quite the same number.
#[track_caller]
fn assert_near(count: u64, expected: u64) {
    assert!(
        count.abs_diff(expected) < 90,
        "counted {count}, expected about {expected}"
    );
}

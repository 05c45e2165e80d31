//! Probes on programs that start threads and children.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use perfev_testkit::{Isolated, Need, require};

use super::workload::{Waiting, running, start_with_cat};
use super::{csv_of, parse_csv, stat};
use crate::support::{PERFEV, perfev, run, succeed};

/// The workload calls it once for each step that touches pages.
const STEPS: &str = "touch:1 thread:1 thread:1 exec:touch:1+thread:1";

/// A probe on the workload, through a link that no other test's definition names.
fn probe(directory: &Path) -> String {
    let link = directory.join("workload");
    symlink(env::current_exe().unwrap(), &link).unwrap();
    format!("uprobe:{}:perfev_test_touch", link.display())
}

fn is_defined(directory: &Path) -> bool {
    let definitions = fs::read("/sys/kernel/tracing/uprobe_events").unwrap();
    String::from_utf8_lossy(&definitions).contains(directory.to_str().unwrap())
}

#[test]
fn a_uprobe_counts_and_samples_across_threads_and_leaves_nothing() {
    require!(Need::Uprobes, Need::Tracefs);
    let directory = tempfile::tempdir().unwrap();
    let flags = format!("-e {}", probe(directory.path()));
    assert_eq!(csv_of(running(stat(&flags).arg("-x,"), STEPS))[0][0], "5");

    let mut target = Waiting::start("", "thread:1 touch:1");
    let said = target.measure(&mut stat(&format!("-x, {flags} -p {}", target.pid())));
    assert_eq!(parse_csv(&said.stderr)[0][0], "2");

    let mut record = perfev(&format!("record {flags}"));
    let said = succeed(running(record.current_dir(&directory), STEPS)).stderr;
    assert!(said.contains(" 5 samples"), "{said}");
    assert!(!is_defined(directory.path()));
}

#[test]
fn the_probe_of_a_killed_run_is_cleared_by_the_next() {
    require!(Need::Uprobes, Need::Tracefs);
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut killed = start_with_cat(&mut stat(&format!("-e {}", probe(first.path()))));
    assert!(is_defined(first.path()));
    killed.kill().unwrap();
    killed.wait_with_output().unwrap();
    succeed(stat(&format!("-e {}", probe(second.path()))).arg("true"));
    assert!(!is_defined(first.path()));
}

#[test]
fn an_ordinary_user_is_told_the_privilege_that_a_probe_needs() {
    require!(Need::Uprobes, Need::OrdinaryUser);
    let mut stat = Isolated::new().ordinary_user().command(PERFEV);
    let said = run(stat.args(["stat", "-e", "uprobe:/bin/sh:0x1000", "true"])).stderr;
    assert!(said.contains("CAP_SYS_ADMIN"), "{said}");
}

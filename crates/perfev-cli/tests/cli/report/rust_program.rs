//! The shares of a workload that needs no compiler: this test binary. So it runs in a guest too.

use std::time::Duration;

use perfev_testkit::{Need, lab_guest, require, spin};

use super::fixtures::{Bench, PERFEV, share};

const IS_WORKLOAD: &str = "PERFEV_TEST_IS_WORKLOAD";

#[inline(never)]
fn heavy() {
    spin(Duration::from_micros(7500));
}

#[inline(never)]
fn light() {
    spin(Duration::from_micros(2500));
}

#[inline(never)]
fn work() {
    for _ in 0..40 {
        heavy();
        light();
    }
}

#[test]
fn unwinding_finds_three_quarters_and_one_quarter_in_a_rust_program() {
    if std::env::var_os(IS_WORKLOAD).is_some() {
        return work();
    }
    require!(Need::PerfEvents);
    if lab_guest().is_some() {
        // Only there is an emulator's clock free of its host's load.
        require!(Need::ExactInstructions);
    }
    let (bench, test) = (Bench::new(), std::thread::current());
    let name = test
        .name()
        .filter(|&name| name != "main")
        .unwrap_or("unwinding_finds_three_quarters");
    let mut record = bench.command(PERFEV, "record -F 2000 --call-graph dwarf,2048 --");
    let recorded = record
        .arg(std::env::current_exe().unwrap())
        .arg(name)
        .env(IS_WORKLOAD, "1")
        .output()
        .unwrap();
    assert!(
        recorded.status.success(),
        "{}",
        String::from_utf8_lossy(&recorded.stderr)
    );

    // Starting the test binary costs something too, so compare within `work`.
    let table = bench.perfev("report");
    let total = |function| {
        share(&table, function, 1) * 100.0 / share(&table, "cli::report::rust_program::work", 1)
    };
    assert!(
        (total("cli::report::rust_program::heavy") - 75.0).abs() < 3.0
            && (total("cli::report::rust_program::light") - 25.0).abs() < 3.0,
        "{table}"
    );
    assert!(
        share(&table, "cli::report::rust_program::work", 1) > 50.0,
        "{table}"
    );
}

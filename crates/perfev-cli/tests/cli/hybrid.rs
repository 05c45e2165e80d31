//! What the command says and records on Intel's hybrid driver.

use perfev_testkit::{Need, pin_to_cpu, require};

use crate::stat::workload::running;
use crate::support::{perfev, succeed};

/// What the command says of a workload that stays on the big core.
fn said(arguments: &str) -> String {
    pin_to_cpu(0);
    let directory = tempfile::tempdir().unwrap();
    let mut command = perfev(arguments);
    succeed(running(command.current_dir(&directory), "loop:3000000")).stderr
}

#[test]
fn a_count_of_one_kind_of_core_says_so_in_every_format() {
    require!(Need::Guest("alderlake"));
    let detailed = said("stat -d");
    assert!(
        detailed.contains("cpu_core/L1-dcache-load-misses/") && !detailed.contains("not supported"),
        "{detailed}"
    );
    for flags in ["stat -x, -e slots", "stat -j -e slots"] {
        assert!(said(flags).contains("cpu_core/slots/"), "{flags}");
    }
    let elsewhere = said("stat -e cpu_atom/cycles/");
    assert!(elsewhere.contains("did not run on cpu_atom"), "{elsewhere}");
    assert!(said("stat -e rc0").contains("different events"));
}

#[test]
fn precise_groups_and_loads_with_their_source_are_recorded() {
    require!(Need::Guest("alderlake"));
    for flags in [
        "-e {cycles,instructions}:PS -c 100003",
        "-d -e mem-loads:P -c 2003",
    ] {
        let said = said(&format!("record {flags}"));
        assert!(
            said.contains(" samples") && !said.contains(" 0 samples"),
            "{said}"
        );
    }
}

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
    let compared = succeed(&mut perfev("compare -r 2 -e slots true")).stderr;
    assert!(
        compared.contains("slots counts only while the work is on cpu_core"),
        "{compared}"
    );
}

#[test]
fn a_kind_of_core_outside_the_target_has_no_tree() {
    require!(Need::Guest("alderlake"));
    let tree = succeed(&mut perfev(
        "stat --topdown -M retiring -C 1 taskset 2 true",
    ))
    .stderr;
    assert!(
        tree.contains("cpu_atom, 100.0%") && !tree.contains("cpu_core"),
        "{tree}"
    );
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

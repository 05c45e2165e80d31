//! What only a guest may do: hardware counters, whole CPUs and cgroups.

use std::fs;

use perfev_testkit::{Cgroup, allowed_cpus, cycles_per_instruction, instruction_counters, require};

use super::prometheus::value;
use super::workload::{Waiting, running, start_with_cat};
use super::{csv_of, parse_csv, stat};
use crate::support::{Outcome, perfev, succeed};

#[test]
fn instructions_are_counted() {
    require!(ExactInstructions);
    let [short, long] = ["loop:1000000", "loop:6000000"].map(|steps| {
        let rows = csv_of(running(&mut stat("-x, -e {cycles,instructions}:u"), steps));
        let ratio = format!("{:.3}", 1.0 / cycles_per_instruction(0) as f64);
        assert_eq!(rows[1][4..], ["100.00", &ratio, "insn per cycle"]);
        rows[1][0].parse::<u64>().unwrap()
    });
    // The start of a dynamically linked program with two threads varies a little.
    assert!(
        (long - short).abs_diff(10_000_000) < 5_000,
        "{short} and {long}"
    );
}

#[test]
fn time_shared_counts_are_scaled_and_marked() {
    require!(ExactInstructions);
    let events = format!(
        "-e {}",
        "instructions:u,".repeat(instruction_counters() * 3 / 2)
    );
    for row in csv_of(running(stat(&events).arg("-x,"), "loop:100000000")) {
        let (estimate, percent): (f64, f64) = (row[0].parse().unwrap(), row[4].parse().unwrap());
        assert!(
            (estimate / 2e8 - 1.0).abs() < 0.1 && (50.0..85.0).contains(&percent),
            "{row:?}"
        );
    }
    let table = succeed(running(&mut stat(&events), "loop:50000000")).stderr;
    assert!(
        table.contains("%)") && table.contains("instructions:u: estimated"),
        "{table}"
    );
}

#[test]
fn each_cpu_has_its_rows_and_its_series() {
    require!(SystemWide);
    let cpus = allowed_cpus();
    let last = cpus[cpus.len() - 1];
    let directory = tempfile::tempdir().unwrap();
    let steps = format!("pin:{last} touch:3000");

    let rows = csv_of(running(
        &mut stat("-x, -a -A -e page-faults,cpu-clock"),
        &steps,
    ));
    let order: Vec<_> = rows
        .iter()
        .map(|row| format!("{} {}", row[0], row[3]))
        .collect();
    let of_event = |event| cpus.iter().map(move |cpu| format!("CPU{cpu} {event}"));
    assert_eq!(
        order,
        Vec::from_iter(["page-faults", "cpu-clock"].into_iter().flat_map(of_event))
    );
    assert!(rows[cpus.len() - 1][1].parse::<u64>().unwrap() >= 3000);

    let mut export = stat(&format!("-C {last} -e page-faults --prometheus cpu.prom"));
    succeed(running(export.current_dir(&directory), &steps));
    let text = fs::read_to_string(directory.path().join("cpu.prom")).unwrap();
    assert!(
        value(
            &text,
            &format!("perfev_events_total{{event=\"page-faults\",cpu=\"{last}\"}}")
        ) >= 3000.0
    );
}

#[test]
fn stat_and_record_warn_of_a_cpu_that_went_offline() {
    require!(SystemWide, TwoCpus, ChangeSysctl);
    perfev_testkit::pin_to_cpu(0);
    let directory = tempfile::tempdir().unwrap();
    let off_and_on = "cd /sys/devices/system/cpu/cpu1 && echo 0 > online && echo 1 > online";
    for command in ["stat", "stat -x,", "stat -I 100000", "record"] {
        for (script, warnings) in [("true", 0), (off_and_on, 1)] {
            let mut command = perfev(&format!("{command} -a -e page-faults -- sh -c"));
            let said = succeed(command.arg(script).current_dir(&directory)).stderr;
            assert_eq!(said.matches("went offline").count(), warnings, "{said}");
        }
    }
}

/// Runs `stat` while two cgroups take 1,000 and 3,000 faults. `A` and `B` stand for their names.
fn on_two_cgroups(flags: &str) -> ([String; 2], String) {
    let cgroups = [Cgroup::new(), Cgroup::new()];
    let targets = ["touch:1000", "touch:3000"].map(|steps| Waiting::start("", steps));
    for (cgroup, target) in cgroups.iter().zip(&targets) {
        cgroup.add_process(target.pid());
    }
    let names = [0, 1].map(|index| cgroups[index].name().to_owned());
    let stat = start_with_cat(&mut stat(&flags.replace("A,B", &names.join(","))));
    drop(targets);
    (
        names,
        Outcome::from(stat.wait_with_output().unwrap()).stderr,
    )
}

#[test]
fn cgroups_pair_with_events_or_take_them_all() {
    require!(Cgroups);
    let summary = |csv: &str| -> Vec<_> {
        let thousands = |row: &[String]| row[0].parse::<u64>().unwrap() / 1000;
        parse_csv(csv)
            .iter()
            .map(|row| format!("{} {} {}", thousands(row), row[2], row[3]))
            .collect()
    };
    let ([a, b], csv) = on_two_cgroups("-x, -e faults,minor-faults -G A,B");
    assert_eq!(
        summary(&csv),
        [format!("1 faults {a}"), format!("3 minor-faults {b}")]
    );

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("cgroups.prom");
    let flags = format!(
        "-x, -e faults --for-each-cgroup A,B --prometheus {}",
        file.display()
    );
    let ([a, b], csv) = on_two_cgroups(&flags);
    assert_eq!(
        summary(&csv),
        [format!("1 faults {a}"), format!("3 faults {b}")]
    );
    let series = format!("perfev_events_total{{event=\"faults\",cgroup=\"{b}\"}}");
    assert_eq!(
        value(&fs::read_to_string(file).unwrap(), &series).to_string(),
        parse_csv(&csv)[1][0]
    );
}

//! What each flag adds to a recording.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use perfev_data::Reader;
use perfev_testkit::{Isolated, Limit, Need, require};

use super::workload::{costs, expected, record, with_faulter};
use super::{distinct, has_mapping};
use crate::live::{FAULTS, attach, eventually, shell, signal, tell};
use crate::recordings::{Scratch, number};
use crate::support::{PERFEV, run, succeed};

#[test]
fn data_addresses_lie_in_the_recorded_mappings_of_data() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    let found = record(
        &scratch,
        "-e page-faults:u -c 1 -W --sample-cpu -- ./faulter alone",
    );
    assert_eq!(found, expected("page-faults:u", 1));
    let first = &scratch.records("SAMPLE")[0];
    assert!(
        !first["cpu"].is_null() && !first["weight"].is_null() && first["addr"].is_null(),
        "{first}"
    );

    succeed(&mut scratch.perfev("record -e page-faults:u -c 1 -d -- ./faulter alone"));
    let page = perfev_testkit::page_size() as u64;
    let mappings = scratch.records("MMAP2");
    let of_heavy = mappings
        .iter()
        .find(|map| number(&map["len"]) == 60 * page && map["filename"] == "//anon");
    let start = number(&of_heavy.unwrap()["addr"]);
    let addresses: Vec<_> = scratch
        .records("SAMPLE")
        .iter()
        .map(|sample| number(&sample["addr"]))
        .collect();
    let pages: Vec<_> = (0..60).rev().map(|index| start + index * page).collect();
    assert!(addresses.windows(60).any(|run| run == pages));
}

#[test]
fn a_chosen_clock_stamps_the_records_and_is_related_to_wall_time() {
    require!(PerfEvents);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for (name, id) in [
        ("realtime", 0),
        ("monotonic", 1),
        ("CLOCK_MONOTONIC_RAW", 4),
        ("boot", 7),
    ] {
        let (scratch, before) = (Scratch::new(), now());
        succeed(&mut scratch.perfev(&format!("{FAULTS} -k {name} -- true")));
        let (after, time) = (now(), scratch.samples()[0].1);
        let clock = Reader::open(scratch.path("perf.data"))
            .unwrap()
            .metadata()
            .clock()
            .unwrap();
        let wall_time = time - clock.time + clock.wall_time.as_nanos() as u64;
        assert!(
            clock.id == id && (before..after).contains(&wall_time),
            "{name}"
        );
        if Need::Tool("perf").is_met() {
            let date = format!("{} ", scratch.perf_script("-F tod").lines().next().unwrap());
            let seconds = succeed(Command::new("date").args(["+%s", "-d", &date])).stdout;
            let seconds: u64 = seconds.trim().parse().unwrap();
            assert!(
                (before / 1_000_000_000..=after / 1_000_000_000).contains(&seconds),
                "{date}"
            );
        }
    }
}

#[test]
fn a_filter_is_for_the_events_before_it() {
    require!(Tracefs, Root);
    let scratch = Scratch::new();
    let mut recorder = scratch.perfev(
        "record -e syscalls:sys_enter_write --filter count>2 --filter count<5 \
         -e syscalls:sys_exit_write -- sh -c",
    );
    succeed(recorder.arg("echo 1; echo 12; (echo 123); echo 1234"));
    let samples = scratch.records("SAMPLE");
    let field = |name| {
        Vec::from_iter(
            samples
                .iter()
                .filter_map(|sample| sample["fields"][name].as_u64()),
        )
    };
    assert_eq!(
        (field("count"), field("ret")),
        (vec![3, 4], vec![2, 3, 4, 5])
    );
}

#[test]
fn nothing_is_sampled_during_a_delay() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev(&format!(
        "{FAULTS} -D 3600000 --switch-events -- sleep 0.01"
    )));
    assert!(scratch.samples().is_empty() && scratch.records("SWITCH").is_empty());
    assert_eq!(scratch.records("COMM")[0]["name"], "sleep");
}

#[test]
fn after_a_delay_what_began_during_it_is_sampled_and_named() {
    require!(PerfEvents, Tool("gcc"), Tool("mkfifo"));
    let scratch = with_faulter();
    succeed(
        Command::new("mkfifo")
            .args(["go", "done"])
            .current_dir(scratch.path("")),
    );
    let mut recorder = scratch
        .perfev("record -e page-faults:u -c 1 -D 300 --switch-events -- ./faulter fork wait");
    let mut recorder = recorder.spawn().unwrap();
    // The thread's state is written once sampling has begun.
    eventually(|| !scratch.records("SWITCH").is_empty());
    fs::write(scratch.path("go"), "").unwrap();
    fs::read(scratch.path("done")).unwrap();
    assert!(recorder.wait().unwrap().success());
    let script = succeed(&mut scratch.perfev("script")).stdout;
    assert_eq!(costs(&script), expected("page-faults:u", 1));
}

#[test]
fn a_thread_that_exits_leaves_its_count() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    perfev_testkit::pin_to_cpu(perfev_testkit::allowed_cpus()[0]);
    // On one CPU the kernel often swaps the events of the two threads.
    for _ in 0..8 {
        succeed(&mut scratch.perfev("record -s -e page-faults:u -c 1 -- ./faulter thread"));
        let of_thread = |kind| {
            let mut records = scratch.records(kind);
            records.retain(|record| record["pid"] != record["tid"]);
            records
        };
        let value = |read: &serde_json::Value| number(&read["read"]["values"][0]["value"]);
        let counted: u64 = of_thread("READ").iter().map(value).sum();
        assert!(counted >= 80);
        assert_eq!(counted, of_thread("SAMPLE").len() as u64);
    }
}

#[test]
fn quiet_leaves_only_errors() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    assert_eq!(succeed(&mut scratch.perfev("record -q -- true")).stderr, "");
    assert!(
        run(&mut scratch.perfev("record -q -- ./typo"))
            .stderr
            .contains("typo")
    );
}

#[test]
fn a_thread_that_sleeps_throughout_has_a_wait_from_the_start_to_the_end() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let mut shell = shell();
    // A child from before the attach is not watched, so nothing is known of its waits.
    tell(&mut shell, "exec 3<&0; cat <&3 >/dev/null & kill -STOP $!");
    let status = format!("/proc/{}/status", shell.id());
    eventually(|| fs::read_to_string(&status).unwrap().contains("sleeping"));
    let mut recorder = attach(&scratch, &format!("--off-cpu -p {}", shell.id()));
    signal("-INT", recorder.id());
    assert!(recorder.wait().unwrap().success());
    tell(&mut shell, "kill -9 $!");
    shell.wait().unwrap();

    let switches = scratch.records("SWITCH");
    let [out, end] = &switches[..] else {
        panic!("{switches:?}")
    };
    assert!(out["tid"] == shell.id() && out["direction"] == "out" && out["preempted"] == false);
    assert!(end["direction"] == "in" && number(&end["time"]) > number(&out["time"]));
    assert!(has_mapping(&scratch, shell.id()));
}

#[test]
fn switches_are_recorded_on_the_cpus_that_are_not_sampled() {
    require!(PerfEvents, TwoCpus, Tool("taskset"));
    let (scratch, cpus) = (Scratch::new(), perfev_testkit::allowed_cpus());
    perfev_testkit::pin_to_cpu(cpus[1]);
    let mut shell = shell();
    let mut recorder = attach(
        &scratch,
        &format!("--off-cpu -C {} -p {}", cpus[0], shell.id()),
    );
    tell(&mut shell, "sleep 0.01");
    shell.wait().unwrap();
    assert!(recorder.wait().unwrap().success());
    assert!(scratch.samples().is_empty());
    assert!(distinct(&scratch.records("SWITCH"), "cpu").contains(&cpus[1].into()));
    assert!(distinct(&scratch.records("SWITCH"), "tid").len() >= 3);
}

#[test]
fn an_ordinary_user_has_room_for_the_extra_rings_of_a_delay_or_a_flight_recorder() {
    // Only root can become a user whose allowance of locked memory no other test is using.
    require!(Root, OrdinaryUser, Paranoid(2));
    for options in [
        "-D 1",
        "--overwrite",
        "-e minor-faults/inherit/ --no-inherit -m 256K",
    ] {
        let limited = Isolated::new()
            .ordinary_user()
            .limit(Limit::LockedMemory, 0);
        let (scratch, mut command) = (Scratch::new(), limited.command(PERFEV));
        command.args(format!("{FAULTS} {options} -o - -- true").split(' '));
        scratch.record(command);
        assert_eq!(scratch.records("COMM")[0]["event"], "dummy", "{options}");
    }
}

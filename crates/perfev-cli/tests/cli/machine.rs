//! `perfev list` and `perfev doctor`.

use std::process::Command;

use perfev_testkit::{Isolated, require};
use serde_json::Value;

use crate::support::{PERFEV, closed_pipe, perfev, run, succeed};

fn listed(pattern: &str) -> Vec<String> {
    let text = succeed(perfev("list").arg(pattern)).stdout;
    let name = |line: &str| line.split_whitespace().next().unwrap().to_owned();
    text.lines().map(name).collect()
}

#[test]
fn a_pattern_narrows_the_list() {
    assert_eq!(listed("M*-faults"), ["minor-faults", "major-faults"]);
    let json = succeed(&mut perfev("list --json page-faults")).stdout;
    let event: Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
    assert_eq!(event["aliases"][0], "faults");

    let nothing = run(&mut perfev("list no-such-event"));
    assert_eq!((nothing.code, &*nothing.stdout), (Some(1), ""));
}

#[test]
fn every_listed_software_event_can_be_given_to_stat() {
    require!(PerfEvents);
    let names = listed("sw");
    let csv = succeed(perfev("stat -x, -e").args([&names.join(","), "true"])).stderr;
    assert!(
        names.len() >= 9 && csv.lines().count() == names.len(),
        "{csv}"
    );
}

#[test]
fn tracepoints_are_listed() {
    require!(Tracefs);
    assert!(listed("sched:*").contains(&"sched:sched_switch".into()));
}

#[test]
fn the_list_says_what_it_lacks() {
    require!(NoHardwarePmu);
    let outcome = succeed(&mut perfev("list"));
    assert!(
        outcome.stderr.contains("no hardware PMU"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn the_doctor_names_a_sandbox_and_its_fix() {
    let confined = || Isolated::new().deny_perf_event_open().command(PERFEV);
    let text = succeed(confined().arg("doctor")).stdout;
    assert!(
        text.contains("missing  seccomp") && text.contains("--cap-add PERFMON"),
        "{text}"
    );

    let json = succeed(confined().args(["doctor", "--json"])).stdout;
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report["checks"][0]["name"], "perf_event_open");
    assert_eq!(report["checks"][0]["status"], "missing");
}

#[test]
fn a_closed_pipe_ends_them_quietly() {
    for arguments in ["list", "doctor", "doctor --json"] {
        assert_eq!(succeed(perfev(arguments).stdout(closed_pipe())).stderr, "");
    }
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    require!(Tool("script"));
    let on_terminal = |no_color: &str| {
        let mut script = Command::new("script");
        script.args(["-qec", "\"$PERFEV\" doctor", "/dev/null"]);
        script.envs([
            ("PERFEV", PERFEV),
            ("SHELL", "/bin/sh"),
            ("TERM", "xterm"),
            ("NO_COLOR", no_color),
        ]);
        succeed(&mut script).stdout
    };
    assert!(on_terminal("").contains('\x1b'));
    assert!(!on_terminal("1").contains('\x1b'));
    assert!(!succeed(&mut perfev("doctor")).stdout.contains('\x1b'));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            succeed(perfev("completions").arg(shell))
                .stdout
                .contains("per-thread")
        );
    }
}

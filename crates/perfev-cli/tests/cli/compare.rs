//! `perfev compare`, on commands with known counts.

use std::fs;
use std::os::unix::process::CommandExt;

use perfev_testkit::require;
use serde_json::Value;

use crate::recordings::Scratch;
use crate::stat::workload::line;
use crate::support::{Outcome, closed_pipe, run, succeed};

fn compare(scratch: &Scratch, flags: &str, commands: &[&str]) -> Outcome {
    run(scratch.perfev(&format!("compare {flags}")).args(commands))
}

#[test]
fn a_change_is_shown_as_a_table_as_json_and_as_markdown() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let flags = "-r 10 -n old -n new --json out.json --markdown out.md";
    let outcome = compare(&scratch, flags, &[&line("touch:1000"), &line("touch:3000")]);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let markdown = fs::read_to_string(scratch.path("out.md")).unwrap();
    for text in [&outcome.stdout, &markdown] {
        for quantity in ["page-faults", "peak-memory"] {
            let last = text
                .lines()
                .rfind(|line| line.contains(&format!(" {quantity} ")));
            assert!(last.unwrap().contains("worse"), "{text}");
        }
    }

    let json: Value = serde_json::from_slice(&fs::read(scratch.path("out.json")).unwrap()).unwrap();
    let more = |name: &str| {
        let mut all = json["subjects"][1]["quantities"].as_array().unwrap().iter();
        let row = all.find(|row| row["name"] == name).unwrap();
        let median = |side: &str| row[side]["median"].as_f64().unwrap();
        median("statistics") - median("reference")
    };
    assert!((more("page-faults") - 2000.0).abs() < 20.0, "{json}");
    let pages = more("peak-memory") / rustix::param::page_size() as f64;
    assert!((pages - 2000.0).abs() < 300.0, "{json}");
}

#[test]
fn a_baseline_gates_each_command_and_is_not_replaced_by_a_regression() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let with = |flags: &str, pages: u32| {
        let flags = format!("-e page-faults --max-runs 80 -n small -n large {flags}");
        let large = line(&format!("touch:{pages}"));
        compare(&scratch, &flags, &[&line("touch:1000"), &large])
    };
    assert_eq!(with("--save base", 3000).code, Some(0));
    let saved = fs::read(scratch.path("base")).unwrap();
    let gate = "--baseline base --max-increase 1";
    let passed = with(gate, 3000);
    assert_eq!(passed.code, Some(0), "{passed:?}");

    let failed = with(&format!("{gate} --save ./base"), 3070);
    assert_eq!(failed.code, Some(3), "{failed:?}");
    let errors: Vec<_> = failed.stderr.matches("error: page-faults of").collect();
    assert!(errors.len() == 1 && failed.stderr.contains("\"large\": old 3,"));
    assert_eq!(fs::read(scratch.path("base")).unwrap(), saved);
    assert_eq!(
        with(&format!("{gate} --max-increase page-faults=5"), 3070).code,
        Some(0)
    );
}

#[test]
fn time_and_memory_are_gated_only_when_asked() {
    require!(PerfEvents, Tool("sleep"), Tool("dd"));
    let scratch = Scratch::new();
    // The kernel takes the faults of dd's buffer.
    let dd = |size| format!("dd if=/dev/zero of=/dev/null count=1 bs={size}M");
    for (commands, quantity) in [
        (["sleep 0", "sleep 0.1"], "wall-time"),
        ([&*dd(10), &*dd(20)], "peak-memory"),
    ] {
        let flags = "-e page-faults --max-increase 30";
        assert_eq!(compare(&scratch, flags, &commands).code, Some(0));
        let outcome = compare(&scratch, &format!("{flags},{quantity}=30"), &commands);
        assert_eq!(outcome.code, Some(3), "{outcome:?}");
    }
}

#[test]
fn without_a_pmu_the_usual_gate_checks_faults_and_says_what_it_skips() {
    require!(NoHardwarePmu);
    let scratch = Scratch::new();
    let commands = [&*line("touch:1000"), &*line("touch:2000")];
    let usual = compare(&scratch, "--max-increase 1", &commands);
    assert!(usual.code == Some(3) && usual.stderr.contains("instructions is not checked"));
    let named = "--max-increase 1 -e instructions,page-faults";
    assert_eq!(compare(&scratch, named, &commands).code, Some(1));
    let skipped = compare(&scratch, &format!("{named} --skip-unavailable"), &commands);
    assert_eq!(skipped.code, Some(3), "{skipped:?}");
}

#[test]
fn a_commands_instructions_are_gated() {
    require!(ExactInstructions);
    let scratch = Scratch::new();
    let flags = "-e instructions --max-increase 0.05 --min-runs 3 -w 0";
    for (iterations, code) in [(10_000_000, 0), (10_011_000, 3)] {
        let new = line(&format!("loop:{iterations}"));
        let outcome = compare(&scratch, flags, &[&line("loop:10000000"), &new]);
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
    }
}

#[test]
fn what_cannot_be_checked_never_passes() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev("compare -r 2 --save base true"));
    let text = fs::read_to_string(scratch.path("base")).unwrap();
    fs::write(
        scratch.path("other"),
        text.replace("\"cpu\": \"", "\"cpu\": \"not "),
    )
    .unwrap();
    fs::write(scratch.path("notes"), "my notes").unwrap();
    for (arguments, code, message) in [
        ("--baseline none true", 1, "--save"),
        ("--baseline base env", 1, "lacks \"env\""),
        ("--baseline other true", 1, "--accept-other-machines"),
        (
            "--baseline other --accept-other-machines true",
            0,
            "another kind",
        ),
        ("--save notes true", 1, "no baseline"),
        ("true false", 1, "--show-output"),
        ("-p false true", 1, "--prepare failed"),
        ("true no-such-program", 127, "PATH"),
        ("ls -l", 2, "in quotes"),
        ("-- ls -l", 127, "in quotes"),
        ("--max-incraese 1 true", 2, "--max-increase"),
        ("true /dev/null", 126, "cannot run"),
        ("--max-increase 1 true", 2, "nothing to compare with"),
        ("--max-increase 0,5 true true", 2, "with a point"),
        ("--max-increase wal-time=5 true true", 2, "wall-time"),
        ("-e page-fualts true", 2, "page-faults"),
        ("-n a -n b true", 2, "more names"),
        ("--json /dev/full true", 1, "No space left"),
    ] {
        let outcome = compare(&scratch, &format!("-r 2 {arguments}"), &[]);
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(message),
            "{arguments}: {outcome:?}"
        );
    }
    let mut gate = scratch.perfev("compare -e faults --max-increase 1 true");
    assert_eq!(
        run(gate.arg(line("touch:500")).stdout(closed_pipe())).code,
        Some(3)
    );
}

#[test]
fn each_run_is_prepared_and_ctrl_c_shows_the_runs_so_far() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let mut command = scratch.perfev("compare --save base --prepare");
    command.args(["echo >> runs", "[ $(wc -l < runs) -lt 6 ] || kill -INT 0"]);
    let outcome = run(command.process_group(0));
    assert_eq!(outcome.code, Some(130), "{outcome:?}");
    assert!(outcome.stdout.contains("(4 runs)"), "{outcome:?}");
    assert!(!scratch.path("base").exists());
}

//! Full disks, closed pipes, sandboxes and targets that die.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use perfev_testkit::{Isolated, Limit, require};

use crate::live::{FAULTS, MANY_FAULTS, attach, eventually, shell, signal, tell};
use crate::recordings::Scratch;
use crate::support::{Outcome, PERFEV, perfev, run, succeed};

fn full_disk() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}

#[test]
fn every_command_fails_on_a_full_disk_and_says_so() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev(&format!("{FAULTS} -g --switch-events -- sleep 0.01")));
    for arguments in [
        "stat -o - -- true",
        "stat -o - -j -I 1 -- true",
        "stat -o /dev/full -- true",
        "list",
        "doctor",
        "doctor --json",
        "completions bash",
        "record -o - -- true",
        "record -o /dev/full -- true",
        "dump",
        "dump --json",
        "dump --header",
        "dump --stats --json",
        "report",
        "report --sched",
        "report --format folded",
        "report --format flamegraph",
        "report --format pprof",
        "report --format firefox -o /dev/full",
        "script",
    ] {
        let outcome = run(scratch.perfev(arguments).stdout(full_disk()));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("No space left"),
            "{arguments}: {outcome:?}"
        );
    }
}

#[test]
fn the_command_outlives_a_recording_that_fails() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let log = scratch.path("log");
    let mut recorder = Isolated::new()
        .limit(Limit::FileSize, 60_000)
        .command(PERFEV);
    let mut recorder = recorder
        .args(FAULTS.split(' '))
        .arg("-o")
        .arg(scratch.path("perf.data"))
        .args([
            "--",
            "sh",
            "-c",
            &format!("{MANY_FAULTS}; read line; echo done"),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(File::create(&log).unwrap())
        .spawn()
        .unwrap();
    eventually(|| fs::read_to_string(&log).unwrap().contains("goes on"));
    drop(recorder.stdin.take());
    let outcome = Outcome::from(recorder.wait_with_output().unwrap());
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "done\n"));
}

#[test]
fn a_reader_that_leaves_neither_ends_the_command_nor_hides_its_status() {
    require!(PerfEvents);
    let mut recorder = perfev(&format!("{FAULTS} -o - -- sh -c"))
        .arg(format!(
            "read line; {MANY_FAULTS}; sleep 0.5; echo done; exit 3"
        ))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The mapping of libc shows that the command has started.
    let (mut stream, mut seen) = (recorder.stdout.take().unwrap(), Vec::<u8>::new());
    while !seen.windows(4).any(|bytes| bytes == b"libc") {
        let mut buffer = [0; 4096];
        let len = stream.read(&mut buffer).unwrap();
        assert!(len > 0);
        seen.extend(&buffer[..len]);
    }
    drop(stream);
    let outcome = Outcome::from(recorder.wait_with_output().unwrap());
    assert_eq!((outcome.code, &*outcome.stderr), (Some(3), "done\n"));
}

#[test]
fn a_target_that_is_killed_leaves_a_whole_recording() {
    require!(PerfEvents);
    for flag in ["-p", "-t"] {
        let scratch = Scratch::new();
        let mut shell = shell();
        let mut recorder = attach(&scratch, &format!("{flag} {}", shell.id()));
        tell(&mut shell, "env true");
        signal("-KILL", shell.id());
        assert!(recorder.wait().unwrap().success());
        shell.wait().unwrap();
        succeed(&mut scratch.perfev("dump --stats"));
        let exits = scratch.records("EXIT");
        assert!(exits.iter().any(|exit| exit["pid"] == shell.id()), "{flag}");
    }

    let scratch = Scratch::new();
    let outcome = run(scratch
        .perfev(&format!("{FAULTS} -- sh -c"))
        .arg("kill -9 $$"));
    assert_eq!(outcome.code, Some(137));
    succeed(&mut scratch.perfev("dump --stats"));
    assert!(scratch.samples().len() > 10);
}

#[test]
fn a_target_that_is_already_dead_is_refused() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    let mut shell = shell();
    signal("-KILL", shell.id());
    let status = format!("/proc/{}/status", shell.id());
    eventually(|| fs::read_to_string(&status).unwrap().contains("zombie"));
    for command in ["stat -p", "stat -t", "record -p", "record -t"] {
        let outcome = run(&mut scratch.perfev(&format!("{command} {}", shell.id())));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(&shell.id().to_string()),
            "{command}: {outcome:?}"
        );
    }
    assert!(!scratch.path("perf.data").exists());
    shell.wait().unwrap();
}

#[test]
fn in_a_sandbox_record_says_why_and_runs_nothing() {
    let scratch = Scratch::new();
    let mut confined = Isolated::new().deny_perf_event_open().command(PERFEV);
    confined
        .args(["record", "-o"])
        .arg(scratch.path("perf.data"));
    let outcome = run(confined.args(["--", "echo", "ran"]));
    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), ""));
    assert!(outcome.stderr.contains("seccomp"), "{outcome:?}");
    assert!(!scratch.path("perf.data").exists());
}

//! Exit codes, signals, limits and mistakes.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use perfev_testkit::{Isolated, require};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::workload::{Waiting, finish, start_with_cat};
use super::{assert_near, parse_csv, stat};
use crate::support::{PERFEV, closed_pipe, run, succeed};

#[test]
fn the_exit_code_is_the_commands() {
    require!(PerfEvents);
    for (script, code) in [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)] {
        for flags in ["", "-r 2", "-I 100000"] {
            let outcome = run(stat(&format!("-x, -e faults {flags} sh -c")).arg(script));
            assert_eq!(outcome.code, Some(code), "{outcome:?}");
            assert_eq!(parse_csv(&outcome.stderr).len(), 1);
        }
    }
    for (program, code) in [("/no/such/program", 127), ("/dev/null", 126)] {
        let outcome = run(stat("--").arg(program));
        assert_eq!(outcome.code, Some(code));
        assert!(outcome.stderr.contains(program) && !outcome.stderr.contains("task-clock"));
    }
}

#[test]
fn a_signal_prints_the_counts_so_far_and_ends_the_command() {
    require!(PerfEvents);
    type Send = fn(Pid, Signal) -> rustix::io::Result<()>;
    let as_ctrl_c: Send = kill_process_group;
    for (send, signal, code) in [
        (as_ctrl_c, Signal::INT, 130),
        (kill_process, Signal::TERM, 143),
    ] {
        let stat = start_with_cat(stat("-x, -e faults").process_group(0));
        send(Pid::from_child(&stat), signal).unwrap();
        // This returns only once `cat` has closed its output.
        let outcome = finish(stat);
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert!(parse_csv(&outcome.stderr)[0][0].parse::<u64>().unwrap() > 0);
    }
}

#[test]
fn an_interrupted_run_is_left_out_of_the_mean() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let third_run_interrupts = "echo >> runs; [ $(wc -l < runs) -lt 3 ] || kill -INT $PPID";
    let outcome = run(stat("-r 9 sh -c")
        .arg(third_run_interrupts)
        .current_dir(&directory));
    assert_eq!(outcome.code, Some(130), "{outcome:?}");
    assert!(outcome.stderr.contains("(2 of 9 runs)"), "{outcome:?}");
}

#[test]
fn counting_ends_when_the_process_exits_and_the_intervals_add_up() {
    require!(PerfEvents);
    let mut target = Waiting::start("", "touch:1000 thread:2000");
    let mut stat = stat(&format!("-x, -e faults -I 5 -p {}", target.pid()));
    let mut stat = stat.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(stat.stderr.take().unwrap()).lines();
    lines.next();
    target.release();
    let count = |line: std::io::Result<String>| parse_csv(&line.unwrap())[0][1].parse::<u64>().ok();
    assert_near(lines.filter_map(count).sum(), 3000);
    assert!(stat.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_neither_ends_the_command_nor_hides_its_status() {
    require!(PerfEvents);
    for flags in ["sh -c", "-I 1 sh -c"] {
        let outcome = run(stat(flags)
            .arg("sleep 0.05; echo done; exit 3")
            .stderr(closed_pipe()));
        assert_eq!((outcome.code, &*outcome.stdout), (Some(3), "done\n"));
    }
}

#[test]
fn the_descriptor_limit_is_raised_for_perfev_alone() {
    require!(PerfEvents);
    let events = "faults,".repeat(60);
    let script =
        format!("ulimit -S -n 40; exec \"$0\" stat -x, -r 2 -e {events} sh -c 'ulimit -n'");
    let outcome = succeed(Command::new("sh").args(["-c", &script, PERFEV]));
    assert_eq!(outcome.stdout, "40\n40\n");
    assert_eq!(parse_csv(&outcome.stderr).len(), 60);
}

#[test]
fn a_mistake_is_explained_and_the_command_does_not_run() {
    require!(PerfEvents);
    for (flags, code, message) in [
        ("-e task-clock,page-fualts", 2, "page-faults"),
        ("-e page-fualts", 2, "^^^^^^^^^^^"),
        ("-A", 2, "add -a"),
        ("--per-thread", 2, "add -p"),
        ("-r 0", 2, "--repeat"),
        ("-r 2 -I 10", 2, "cannot be used with"),
        ("-x \"", 2, "separator"),
        ("-C 1-0", 2, "--cpu"),
        ("-e faults -G a,b", 2, "--for-each-cgroup"),
        ("-e {faults,cs} -G a,b", 2, "same cgroup"),
        ("-p 1073741824", 1, "no process 1073741824"),
        ("-o /no/such/file", 1, "cannot write /no/such/file"),
        (
            "--prometheus /no/such/file",
            1,
            "cannot replace /no/such/file",
        ),
    ] {
        let outcome = run(&mut stat(&format!("{flags} -- echo ran")));
        assert_eq!(
            (outcome.code, &*outcome.stdout),
            (Some(code), ""),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains(message), "{outcome:?}");
    }
    assert!(run(&mut stat("")).stderr.contains("nothing to measure"));
}

#[test]
fn a_sandbox_is_named() {
    let mut confined = Isolated::new().deny_perf_event_open().command(PERFEV);
    let outcome = run(confined.args(["stat", "true"]));
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("seccomp"), "{outcome:?}");
}

//! Ctrl-C, once and twice, under `stat` and `record`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use perfev_testkit::require;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

use crate::live::{MANY_FAULTS, eventually};
use crate::recordings::Scratch;
use crate::support::{Outcome, PERFEV, succeed};

const TOOLS: [&str; 3] = [
    "stat -x, -e faults",
    "stat -x, -e faults -I 100000",
    "record -e faults -c 1",
];

/// Ends a script: says who it is, and idles without a child that could outlive it.
const IDLE: &str = "echo $$ > started; mv started pid; while :; do sleep 0.05; done";

/// Returns once the script idles, with the script's pid.
fn start(scratch: &Scratch, tool: &mut Command, script: &str) -> (Child, Pid) {
    let tool = tool.args(["--", "sh", "-c", &format!("{script}; {IDLE}")]);
    (tool.spawn().unwrap(), idling(scratch))
}

fn idling(scratch: &Scratch) -> Pid {
    eventually(|| scratch.path("pid").exists());
    let pid = fs::read_to_string(scratch.path("pid")).unwrap();
    Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
}

/// Tests that a script started with `&` ignore SIGINT, and so would what they start.
fn interruptible(scratch: &Scratch, program: &str) -> Command {
    let mut command = Command::new("env");
    command
        .args(["--default-signal=INT", program])
        .env("PERFEV_CACHE_SIZE", "0")
        .current_dir(scratch.path(""));
    command
}

/// As a shell's job: the leader of a group of its own.
fn job(scratch: &Scratch, tool: &str) -> Command {
    let mut job = interruptible(scratch, PERFEV);
    job.args(tool.split_whitespace())
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    job
}

fn ctrl_c(job: &Child) {
    kill_process_group(Pid::from_child(job), Signal::INT).unwrap();
}

fn outcome(job: Child) -> Outcome {
    job.wait_with_output().unwrap().into()
}

fn has_exited(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero()));
    test_kill_process(pid).is_err() || status.is_ok_and(|status| status.contains("zombie"))
}

#[test]
fn the_command_finishes_after_ctrl_c_and_is_measured_to_its_end() {
    require!(PerfEvents);
    let save = format!("trap 'sleep 1.5; {MANY_FAULTS}; echo saved; exit 7' INT");
    let jobs = TOOLS.map(|tool| {
        let scratch = Scratch::new();
        let (job, _) = start(&scratch, &mut job(&scratch, tool), &save);
        ctrl_c(&job);
        (tool, scratch, job)
    });
    for (tool, scratch, job) in jobs {
        let outcome = outcome(job);
        assert_eq!((outcome.code, &*outcome.stdout), (Some(7), "saved\n"));
        if tool.starts_with("record") {
            let names = scratch.records("COMM");
            assert_eq!(
                names.iter().filter(|comm| comm["name"] == "env").count(),
                100
            );
        } else {
            let count = outcome.stderr.rsplit(',').nth(6).unwrap();
            assert!(count.parse::<u64>().unwrap() > 5000, "{outcome:?}");
        }
    }
}

/// Under `script` there is a terminal, and perfev leads no group.
#[test]
fn a_terminals_ctrl_c_is_waited_out_and_explained() {
    require!(PerfEvents, Tool("script"));
    let scratch = Scratch::new();
    let saver = format!("trap 'until [ -e go ]; do sleep 0.05; done; exit 7' INT; {IDLE}");
    let line = "trap : INT; \"$PERFEV\" stat -e faults -- sh -c \"$SAVER\"; exit $?";
    let mut terminal = interruptible(&scratch, "script")
        .args(["-qec", line, "/dev/null"])
        .envs([("PERFEV", PERFEV), ("SAVER", &saver), ("SHELL", "/bin/sh")])
        .stdin(Stdio::piped())
        .stdout(File::create(scratch.path("screen")).unwrap())
        .spawn()
        .unwrap();
    let screen = || fs::read_to_string(scratch.path("screen")).unwrap();
    idling(&scratch);
    let mut keyboard = terminal.stdin.take().unwrap();
    keyboard.write_all(b"\x03").unwrap();
    eventually(|| screen().contains("Ctrl-C again"));
    assert!(!screen().contains("elapsed"));
    fs::write(scratch.path("go"), "").unwrap();
    assert_eq!(terminal.wait().unwrap().code(), Some(7), "{}", screen());
    assert!(screen().contains("elapsed"));
}

#[test]
fn a_second_ctrl_c_ends_both_and_keeps_the_results() {
    require!(PerfEvents);
    for tool in TOOLS {
        let scratch = Scratch::new();
        let stubborn = "trap 'touch interrupted' INT; trap '' TERM";
        let (mut job, command) = start(&scratch, &mut job(&scratch, tool), stubborn);
        ctrl_c(&job);
        eventually(|| scratch.path("interrupted").exists());
        sleep(Duration::from_millis(600));
        assert!(job.try_wait().unwrap().is_none() && !has_exited(command));
        ctrl_c(&job);
        let outcome = outcome(job);
        assert!(
            outcome.code == Some(130) && has_exited(command),
            "{outcome:?}"
        );
        if tool.starts_with("record") {
            succeed(&mut scratch.perfev("dump --stats"));
        } else {
            assert!(outcome.stderr.contains(",faults"), "{outcome:?}");
        }
    }
}

#[test]
fn a_second_signal_ends_both_while_the_output_blocks() {
    require!(PerfEvents);
    let wide = format!("stat -o - -j -I 1 -e {}", "faults,".repeat(50));
    for (tool, signal) in [
        (&*wide, Signal::INT),
        ("record -o - -e faults -c 1 --call-graph dwarf", Signal::INT),
        (&*wide, Signal::TERM),
    ] {
        let scratch = Scratch::new();
        let (mut unread, output) = io::pipe().unwrap();
        let mut tool = job(&scratch, tool);
        tool.stdout(output).stderr(Stdio::null());
        let (mut job, command) = start(&scratch, &mut tool, "exec > /dev/null; trap '' INT TERM");
        drop(tool);
        // A full pipe has a partly used page or more to spare.
        eventually(|| rustix::io::ioctl_fionread(&unread).unwrap() > 32 << 10);
        sleep(Duration::from_millis(300));
        eventually(|| {
            kill_process_group(Pid::from_child(&job), signal).unwrap();
            job.try_wait().unwrap().is_some()
        });
        assert_eq!(job.wait().unwrap().code(), Some(128 + signal.as_raw()));
        eventually(|| has_exited(command));
        unread.read_to_end(&mut Vec::new()).unwrap();
    }
}

/// As scripts do: `perfev record -- sleep 100 & ...; kill -INT $!`.
#[test]
fn sigint_for_perfev_alone_still_ends_the_measurement() {
    require!(PerfEvents);
    // `cat` would have died of it; the shell might be handling it.
    for (command, leads_group) in [("cat", true), ("sh", false)] {
        let scratch = Scratch::new();
        let mut tool = scratch.perfev(&format!("{} -- {command}", TOOLS[0]));
        if leads_group {
            tool.process_group(0);
        }
        let pipes = tool.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut job = pipes.stderr(Stdio::piped()).spawn().unwrap();
        let mut input = job.stdin.take().unwrap();
        input.write_all(b"echo\n").unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&job), Signal::INT).unwrap();
        let outcome = outcome(job);
        assert_eq!(outcome.code, Some(130), "{outcome:?}");
        assert!(outcome.stderr.contains(",faults"), "{outcome:?}");
    }
}

//! This test program as a workload.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, io, thread};

use perfev_testkit::{Pages, gettid, instruction_loop};

use crate::support::Outcome;

const STEPS: &str = "PERFEV_TEST_STEPS";
const ARGUMENTS: [&str; 3] = [
    "--exact",
    "stat::workload::follows_its_steps",
    "--nocapture",
];

/// Ends a command line of perfev or perf with the workload.
pub fn running<'a>(tool: &'a mut Command, steps: &str) -> &'a mut Command {
    tool.arg("--").arg(env::current_exe().unwrap());
    tool.args(ARGUMENTS).env(STEPS, steps)
}

/// The workload as one string, which needs no shell.
pub fn line(steps: &str) -> String {
    let program = env::current_exe().unwrap();
    let (program, arguments) = (program.display(), ARGUMENTS.join(" "));
    format!("env '{STEPS}={steps}' '{program}' {arguments}")
}

/// A process that has started, and waits before its steps.
pub struct Waiting {
    child: Child,
    /// The thread that will take the steps.
    pub tid: u32,
}

impl Waiting {
    pub fn start(preparation: &str, steps: &str) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(ARGUMENTS)
            .env(STEPS, format!("{preparation} wait:0 {steps}"));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stderr.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let tid = line.trim().parse().unwrap();
        Self { child, tid }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// It stays a zombie until it is dropped.
    pub fn release(&mut self) {
        drop(self.child.stdin.take());
    }

    /// Runs `stat` from before the steps until the process has exited.
    pub fn measure(&mut self, stat: &mut Command) -> Outcome {
        let stat = start_with_cat(stat);
        self.release();
        finish(stat)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.release();
        self.child.wait().unwrap();
    }
}

/// Gives `stat` the command `cat`, and returns once that runs, which means that counting does.
pub fn start_with_cat(stat: &mut Command) -> Child {
    stat.args(["--", "cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut stat = stat.spawn().unwrap();
    stat.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    if stat.stdout.as_mut().unwrap().read_exact(&mut [0]).is_err() {
        panic!("{:?}", finish(stat));
    }
    stat
}

/// Waits with the input still open, so that `cat` does not end by itself.
pub fn finish(mut stat: Child) -> Outcome {
    let _input = stat.stdin.take();
    stat.wait_with_output().unwrap().into()
}

/// As a workload, it takes the steps in its environment. As a test, it checks that one can.
#[test]
fn follows_its_steps() {
    let Ok(steps) = env::var(STEPS) else {
        let waiting = Waiting::start("name:ready", "touch:1");
        let name = fs::read_to_string(format!("/proc/{}/comm", waiting.tid));
        return assert_eq!(name.unwrap(), "ready\n");
    };
    for step in steps.split_whitespace() {
        let (verb, argument) = step.split_once(':').unwrap();
        let touch = || Pages::new(argument.parse().unwrap()).touch();
        match verb {
            "touch" => touch(),
            "thread" => thread::scope(|scope| _ = scope.spawn(touch)),
            "loop" => instruction_loop(argument.parse().unwrap()),
            "pin" => perfev_testkit::pin_to_cpu(argument.parse().unwrap()),
            "name" => fs::write("/proc/thread-self/comm", argument).unwrap(),
            "exec" => {
                let mut again = Command::new(env::current_exe().unwrap());
                let steps = argument.replace('+', " ");
                panic!("{}", again.args(ARGUMENTS).env(STEPS, steps).exec());
            }
            "spin" => perfev_testkit::spin(Duration::from_millis(argument.parse().unwrap())),
            "ask" => {
                fs::write("requests", format!("{argument}\n")).unwrap();
                let mut ack = [0; 5];
                fs::File::open("acks")
                    .unwrap()
                    .read_exact(&mut ack)
                    .unwrap();
                assert_eq!(&ack, b"ack\n\0");
            }
            "sleep" => thread::sleep(Duration::from_millis(argument.parse().unwrap())),
            "wait" => {
                io::stderr()
                    .write_all(format!("{}\n", gettid()).as_bytes())
                    .unwrap();
                io::stdin().read_to_end(&mut Vec::new()).unwrap();
            }
            _ => panic!("unknown step {step}"),
        }
    }
    std::process::exit(0);
}

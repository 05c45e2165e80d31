//! Steering a recorder and its target while they run.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::recordings::Scratch;
use crate::support::succeed;

pub const FAULTS: &str = "record -e page-faults -c 1";

/// Starts a hundred programs, for several thousand page faults.
pub const MANY_FAULTS: &str = "for i in $(seq 100); do env true; done";

pub fn signal(name: &str, pid: u32) {
    succeed(Command::new("kill").args([name, &pid.to_string()]));
}

pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A shell that runs each line it is given, and has finished starting.
pub fn shell() -> Child {
    let mut shell = Command::new("sh")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    tell(&mut shell, "true");
    shell
}

pub fn tell(shell: &mut Child, line: &str) {
    writeln!(shell.stdin.as_mut().unwrap(), "{line}; echo").unwrap();
    BufReader::new(shell.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
}

/// A recorder without a command, once it is recording.
pub fn attach(scratch: &Scratch, options: &str) -> Child {
    let log = scratch.path("log");
    let mut recorder = scratch.perfev(&format!("{FAULTS} {options}"));
    let mut recorder = recorder
        .stderr(fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    eventually(|| {
        let said = fs::read_to_string(&log).unwrap();
        assert!(recorder.try_wait().unwrap().is_none(), "{said}");
        said.contains("Ctrl-C")
    });
    recorder
}

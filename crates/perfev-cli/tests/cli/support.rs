//! Running the command.

use std::process::{Command, Stdio};

pub const PERFEV: &str = env!("CARGO_BIN_EXE_perfev");

/// The command with these space-separated arguments.
pub fn perfev(arguments: &str) -> Command {
    let mut command = Command::new(PERFEV);
    command
        .args(arguments.split_whitespace())
        .env("PERFEV_CACHE_SIZE", "0")
        .stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

pub fn run(command: &mut Command) -> Outcome {
    command.output().unwrap().into()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Outcome {
    let outcome = run(command);
    assert_eq!(outcome.code, Some(0), "{command:?}: {}", outcome.stderr);
    outcome
}

/// A pipe that nobody reads any more.
pub fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

//! Errors as messages and exit codes.

use std::fmt;
use std::io;
use std::process::ExitCode;

use crate::terminal;

pub const FAILURE: u8 = 1;
const USAGE: u8 = 2;
pub const REGRESSION: u8 = 3;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;
pub const INTERRUPTED: u8 = 130;

/// An error with an exit code of its own.
#[derive(Debug)]
struct Coded {
    code: u8,
    message: String,
}

impl fmt::Display for Coded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Coded {}

pub fn with_code(code: u8, message: impl fmt::Display) -> anyhow::Error {
    let message = message.to_string();
    Coded { code, message }.into()
}

/// A mistake on the command line. It exits as those that clap finds do.
pub fn usage(message: impl fmt::Display) -> anyhow::Error {
    with_code(USAGE, message)
}

/// Whether the reader of our output has gone, as `head` does when it has enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref().map(io::Error::kind);
        let kind = kind.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind());
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}

/// For where an exit code matters even when nobody reads the output.
pub fn unless_pipe_closed(result: anyhow::Result<()>) -> anyhow::Result<()> {
    match result {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        other => other,
    }
}

/// Prints the error that ends the program.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    terminal::error(format_args!("{error:#}"));
    let coded = error.downcast_ref::<Coded>();
    coded.map_or(FAILURE, |coded| coded.code).into()
}

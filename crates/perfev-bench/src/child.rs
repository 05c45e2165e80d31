//! Work that this program does in a process of its own, to be recorded or to have its memory measured.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::faults::Faults;
use crate::{Work, files};

const THREADS: usize = 4;

/// What to do. Each job prints the two numbers of a [`Work`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Job {
    /// Causes this many page faults. The checksum is the CPU time it took, in nanoseconds.
    Faults,
    /// Sums the samples of this recording in time order, with perfev-data.
    ReadOurs,
    /// The same with linux-perf-data.
    ReadPeer,
}

/// This program, told to do `job`.
///
/// # Errors
///
/// If it cannot find itself.
pub fn command(job: Job, argument: impl AsRef<OsStr>) -> Result<Command> {
    let name = job.to_possible_value().context("a job without a name")?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["--job", name.get_name()]).arg(argument);
    Ok(command)
}

/// Does `job`, and returns the line to print.
///
/// # Errors
///
/// If the job fails.
pub fn run(job: Job, argument: &str) -> Result<String> {
    let Work { items, checksum } = match job {
        Job::Faults => cause_faults(argument.parse()?),
        Job::ReadOurs => files::read_ours(perfev_data::Reader::open(argument)?)?,
        Job::ReadPeer => files::read_peer(argument.as_ref())?,
    };
    Ok(format!("{items} {checksum}"))
}

/// Reads what a job printed.
///
/// # Errors
///
/// If it is something else.
pub fn parse(line: &str) -> Result<Work> {
    let (items, checksum) = line
        .trim()
        .split_once(' ')
        .context("the job printed nothing")?;
    Ok(Work {
        items: items.parse()?,
        checksum: checksum.parse()?,
    })
}

fn cause_faults(count: usize) -> Work {
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| Faults::new().cause(count / THREADS));
        }
    });
    Work {
        items: count as u64,
        checksum: crate::Clock::ProcessCpu.now().as_nanos() as u64,
    }
}

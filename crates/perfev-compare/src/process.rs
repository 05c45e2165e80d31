//! One run of a command, with its time and its peak memory.
//!
//! At `exec`, Linux notes the size of the memory that the process leaves as part of its peak. A
//! child that is spawned the quick way leaves ours, and a held one, which is forked, only our anonymous pages.

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::{Obstacle, Result};

/// The kernel's sizes are approximate, and a forked child touches some code before its `exec`.
const SLACK: u64 = 4 << 20;
/// Anonymous memory up to this is about what the smallest programs need too.
const NEGLIGIBLE: u64 = 2 << 20;

pub(crate) struct Exit {
    pub(crate) wall_time: Duration,
    pub(crate) peak_memory: Option<u64>,
}

pub(crate) fn run(name: &str, start: impl FnOnce() -> io::Result<Child>) -> Result<Exit> {
    let started = Instant::now();
    let ended = start().and_then(wait);
    let wall_time = started.elapsed();
    match ended {
        Ok((status, peak_memory)) if status.success() => Ok(Exit {
            wall_time,
            peak_memory,
        }),
        Ok((status, _)) => {
            let cause = format!("{name:?} failed ({status})");
            Err(Obstacle::CommandFailed.error(cause, None))
        }
        Err(error) => {
            let cause = format!("cannot run {name:?}: {error}");
            Err(match error.kind() {
                io::ErrorKind::NotFound => {
                    Obstacle::CommandNotFound.error(cause, Some("check its name and PATH"))
                }
                _ => Obstacle::CommandNotStarted.error(cause, None),
            })
        }
    }
}

#[cfg(target_os = "linux")]
fn wait(mut child: Child) -> io::Result<(ExitStatus, Option<u64>)> {
    loop {
        match wait4::Wait4::wait4(&mut child) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            ended => return ended.map(|ended| (ended.status, Some(ended.rusage.maxrss))),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn wait(mut child: Child) -> io::Result<(ExitStatus, Option<u64>)> {
    Ok((child.wait()?, None))
}

/// Whether a peak is the command's own, and not what it took over from this process.
pub(crate) fn is_own_peak(peak: u64, was_forked: bool) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let key = if was_forked { "RssAnon:" } else { "VmHWM:" };
    let ours = status.lines().find_map(|line| {
        let kibibytes = line.strip_prefix(key)?.strip_suffix("kB")?;
        Some(kibibytes.trim().parse::<u64>().ok()? << 10)
    });
    ours.is_some_and(|ours| peak > ours + SLACK || was_forked && ours <= NEGLIGIBLE)
}

//! One run of a command, with its time and its peak memory.
//!
//! At `exec`, Linux notes the size of the memory that the process leaves as part of its peak. A
//! child that is spawned the quick way leaves ours, and a held one, which is forked, only a part of it.

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::{Obstacle, Result};

/// The kernel's sizes are approximate, and a child touches some more code on its way to `exec`.
const SLACK: u64 = 512 << 10;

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

/// The highest peak that a command may owe to this process: as the held child with this id, or as
/// one that has just been spawned.
pub(crate) fn inherited_peak(held: Option<u32>) -> u64 {
    let status =
        |task: &str| fs::read_to_string(format!("/proc/{task}/status")).unwrap_or_default();
    let field = |status: &str, key: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(key))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    let ours = status("self");
    // In the /proc of another PID namespace, the id is not our child's.
    let childs = held.map(|id| status(&id.to_string()));
    let childs = childs.filter(|childs| field(childs, "PPid:") == field(&ours, "Pid:"));
    field(&childs.unwrap_or(ours), "VmHWM:").map_or(u64::MAX, |kibibytes| (kibibytes << 10) + SLACK)
}

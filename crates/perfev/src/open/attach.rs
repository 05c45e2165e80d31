//! Attaching to processes that go on running.
//!
//! A thread born after its parent's events opened inherits them, one born before does not, and
//! nothing shows which happened. So events open only on threads listed beforehand, which rules out
//! counting one twice. If at some later moment only those threads are alive, every thread born
//! from then on inherits. Otherwise everything is closed, which takes the inherited copies along,
//! and the attach starts over.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{io, thread};

use perfev_core::current_thread_id;

use super::Opener;
use super::descriptors::{Attempt, Job};
use crate::event::Software;
use crate::host::{Host, Scope, tasks, trial};
use crate::{Error, ErrorKind, Result};

/// How long to wait for a process to stop starting threads.
const PATIENCE: Duration = Duration::from_secs(1);
/// A thread that has run for this many nanoseconds has finished any `clone` that it had begun.
const CLONE_TIME: u64 = 2_000_000;
const PAUSE: Duration = Duration::from_micros(500);

/// Returns the descriptors, and whether they are sure to cover every thread.
pub(super) fn attach(
    job: &Job<'_>,
    pids: &[u32],
    opener: &mut dyn Opener,
) -> Result<(Attempt, bool)> {
    let leader = &job.groups[0].requests[0];
    let describe = |error: Error| leader.describe(error, job.target);
    let processes = Processes::find(pids, job.target.children, job.host).map_err(describe)?;
    let inherits = job
        .groups
        .iter()
        .any(|group| group.requests[0].attr.inherit());
    let deadline = Instant::now() + PATIENCE;
    loop {
        let listed = processes
            .census()
            .map_err(|error| describe(Error::io("list its threads", &error)))?;
        if listed.threads.is_empty() {
            return Err(describe(gone("the process has exited".into())));
        }
        let threads: Vec<_> = listed.threads.iter().copied().collect();
        let attempt = job.open_all(&threads, true, opener)?;
        let is_complete = if inherits {
            clones_have_finished(&threads, deadline, job.host)
                .and_then(|finished| Ok(finished && processes.only_has(&listed.threads)?))
                .map_err(|error| {
                    describe(Error::io("look for threads that began meanwhile", &error))
                })?
        } else {
            listed.threads.len() >= listed.count
        };
        if is_complete || Instant::now() >= deadline {
            return Ok((attempt, is_complete));
        }
        drop(attempt);
        opener.discard();
        thread::sleep(PAUSE);
    }
}

fn gone(cause: String) -> Error {
    Error::new(ErrorKind::TargetNotFound, cause)
        .with_errno(Some(libc::ESRCH))
        .with_hint("check the pid")
}

struct Processes<'h> {
    host: &'h Host,
    roots: Vec<u32>,
    children: bool,
}

struct Census {
    /// How many threads there were, each process's at one moment before the listing.
    count: usize,
    threads: BTreeSet<u32>,
}

impl<'h> Processes<'h> {
    fn find(pids: &[u32], children: bool, host: &'h Host) -> Result<Self> {
        let is_own = host.has_own_procfs();
        if !is_own.map_err(|error| Error::io("read /proc/self/status", &error))? {
            let cause =
                "its threads cannot be listed: /proc is missing, or of another PID namespace";
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(
                "mount procfs in this namespace, or name threads with Target::threads",
            ));
        }
        let process = |&pid: &u32| {
            host.status_number(pid, "Tgid")
                .map_err(|error| match tasks::is_gone(&error) {
                    true => gone(format!("there is no process {pid}")),
                    false => Error::io(format_args!("read /proc/{pid}/status"), &error),
                })
        };
        let roots: BTreeSet<_> = pids.iter().map(process).collect::<Result<_>>()?;
        Ok(Self {
            host,
            roots: roots.into_iter().collect(),
            children,
        })
    }

    fn census(&self) -> io::Result<Census> {
        let host = self.host;
        let pids = if self.children {
            host.with_descendants(&self.roots)?
        } else {
            self.roots.clone()
        };
        let mut census = Census {
            count: 0,
            threads: BTreeSet::new(),
        };
        for pid in pids {
            census.count += tasks::unless_gone(host.status_number(pid, "Threads"))? as usize;
            census
                .threads
                .extend(tasks::unless_gone(host.threads(pid))?);
        }
        Ok(census)
    }

    /// Whether there is a moment at which only `known` threads are alive. A listing can miss
    /// threads but the count cannot, so the known ones that outlive the count must make it up.
    fn only_has(&self, known: &BTreeSet<u32>) -> io::Result<bool> {
        // Looking again is cheaper than attaching again, and short-lived threads go away.
        for _ in 0..4 {
            let now = self.census()?;
            if now.threads.intersection(known).count() >= now.count {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A `clone` inherits events early and shows its thread late. One that had begun before the events
/// opened would add an unwatched thread after the last listing, so wait for any such to end.
fn clones_have_finished(threads: &[u32], deadline: Instant, host: &Host) -> io::Result<bool> {
    // Opening alone can use the time up, with many threads on many CPUs.
    let deadline = deadline.max(Instant::now() + PATIENCE / 4);
    // No sleep inside `clone` is interruptible.
    let may_be_cloning = |tid| match host.status(tid, "State") {
        Ok(state) => state.starts_with(['R', 'D']),
        Err(error) => !tasks::is_gone(&error),
    };
    let mut attr = trial::dummy();
    attr.set_config(Software::TASK_CLOCK.0).set_disabled(false);
    let own = current_thread_id();
    let mut suspects = Vec::new();
    // Keeps a descriptor free for the reads of procfs that follow.
    let spare = std::fs::File::open(host.path("proc/self"))?;
    for &tid in threads
        .iter()
        .filter(|&&tid| tid != own && may_be_cloning(tid))
    {
        match host.open(&attr, Scope::thread(tid), None) {
            Ok(clock) => suspects.push((tid, clock)),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            Err(_) => return Ok(false),
        }
    }
    drop(spare);
    while !suspects.is_empty() && Instant::now() < deadline {
        thread::sleep(PAUSE);
        suspects.retain(|(tid, clock)| {
            let mut ran = [0];
            (clock.read(&mut ran).is_err() || ran[0] < CLONE_TIME) && may_be_cloning(*tid)
        });
    }
    Ok(suspects.is_empty())
}

#[cfg(test)]
#[path = "attach_tests.rs"]
mod tests;

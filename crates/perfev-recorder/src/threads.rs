//! The threads that the events watch, and whether they sleep.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use perfev::record::Record;

use crate::host;

/// The threads that were born to the target and have not been seen to exit.
#[derive(Debug, Default)]
pub(crate) struct Born {
    /// Each one's process.
    threads: BTreeMap<u32, u32>,
}

impl Born {
    pub(crate) fn note(&mut self, record: &Record<'_>) {
        match record {
            // What describes an existing thread has time 0, and that thread may not be watched.
            Record::Fork(task) if task.time() != 0 => {
                self.threads.insert(task.tid(), task.pid());
            }
            Record::Exit(task) => _ = self.threads.remove(&task.tid()),
            _ => {}
        }
    }

    /// Forgets those whose exit was lost, or was read from another ring before their birth.
    pub(crate) fn forget_the_dead(&mut self) {
        self.threads
            .retain(|tid, pid| fs::exists(format!("/proc/{pid}/task/{tid}")).unwrap_or(true));
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = u32> {
        self.threads.keys().copied()
    }

    pub(crate) fn processes(&self) -> Vec<u32> {
        let pids: BTreeSet<_> = self.threads.values().copied().collect();
        pids.into_iter().collect()
    }
}

/// Whether the thread waits for something other than a CPU, unless it has exited.
pub(crate) fn is_blocked(pid: u32, tid: u32) -> Option<bool> {
    let state = host::find_line(&format!("/proc/{pid}/task/{tid}/status"), "State:")?;
    (!state.starts_with(['Z', 'X'])).then(|| !state.starts_with('R'))
}

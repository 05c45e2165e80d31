//! Threads that are born while an event that inherits is being enabled or disabled.
//!
//! A new thread copies its parent's state first, and joins the event's list of copies later. A
//! switch in between passes it by, and it would stay off, or on, for good.

use std::process;

use crate::host::{Host, Scope, trial};
use crate::target::Tasks;
use crate::{Result, Target};

/// Runs `switch` on counters, and again for the threads of other processes that it passed by. That
/// is not done within the target, where it would itself be counted.
pub(crate) fn despite_births(
    target: &Target,
    host: &Host,
    mut switch: impl FnMut() -> Result<()>,
) -> Result<()> {
    switch()?;
    match &target.tasks {
        Tasks::Processes(pids) if !pids.contains(&process::id()) => {
            wait_for_births(pids, target.children, host);
            switch()
        }
        _ => Ok(()),
    }
}

/// Returns once the threads that these processes were starting have joined their events' lists, so
/// that a second switch reaches them. A task that cannot be listed or opened is passed over.
pub(crate) fn wait_for_births(pids: &[u32], with_children: bool, host: &Host) {
    let family = with_children
        .then(|| host.with_descendants(pids).ok())
        .flatten();
    let dummy = trial::dummy();
    for &pid in family.as_deref().unwrap_or(pids) {
        for tid in host.threads(pid).unwrap_or_default() {
            // Opening an event on a thread takes the lock that it holds while its events are copied.
            host.refusal(&dummy, Scope::thread(tid));
        }
    }
}

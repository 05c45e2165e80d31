//! Threads that are born while a sampler is being enabled or disabled.
//!
//! A new thread copies its parent's state first, and joins the event's list of copies later. A
//! switch in between passes it by, and it would stay off, or on, for good.

use std::{io, process};

use perfev_core::Scope;

use super::SampledEvent;
use crate::Target;
use crate::open::{probe, tasks};
use crate::target::Tasks;

/// Returns once the threads that were copying `event` have joined its list, so that a second switch
/// reaches them. A task that cannot be listed or opened is passed over.
pub(super) fn wait_for(target: &Target, event: &SampledEvent, follows_children: bool) {
    let dummy = probe::dummy();
    for pid in processes(target, event, follows_children).unwrap_or_default() {
        for tid in tasks::threads(pid).unwrap_or_default() {
            // Opening an event on a thread takes the lock that it holds while its events are copied.
            probe::refusal(&dummy, Scope::thread(tid));
        }
    }
}

fn processes(
    target: &Target,
    event: &SampledEvent,
    follows_children: bool,
) -> io::Result<Vec<u32>> {
    let mut roots = match &target.tasks {
        Tasks::ThisThread => vec![process::id()],
        Tasks::Processes(pids) => pids.clone(),
        _ => {
            let process_of = |tid| tasks::status_number(tid, "Tgid").ok();
            event.threads().into_iter().filter_map(process_of).collect()
        }
    };
    roots.sort_unstable();
    roots.dedup();
    match follows_children {
        true => tasks::with_descendants(&roots),
        false => Ok(roots),
    }
}

//! Switching every event that a thread opened, which the kernel does behind the handles' backs.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use perfev_core::current_thread_id;

use super::shared::Shared;
use super::switching::start_member;
use crate::{Error, Result};

thread_local! {
    /// The groups and breakpoints that this thread has opened events of, with its id at the time.
    static OPENED: RefCell<Vec<(u32, Weak<Shared>)>> = const { RefCell::new(Vec::new()) };
}

/// Lets `shared` hear of this thread's switches.
pub(super) fn register(shared: &Arc<Shared>) {
    let entry = (current_thread_id(), Arc::downgrade(shared));
    _ = OPENED.try_with(|opened| {
        let mut opened = opened.borrow_mut();
        if opened.len() == opened.capacity() {
            opened.retain(|(_, shared)| shared.strong_count() > 0);
        }
        if opened.last().is_none_or(|last| !last.1.ptr_eq(&entry.1)) {
            opened.push(entry);
        }
    });
}

/// Calls `visit` with each registered event that this thread owns. A forked child owns none.
fn for_each_owned(mut visit: impl FnMut(&Shared, usize) -> Result<()>) -> Result<()> {
    let own = current_thread_id();
    let visit_all = |opened: &RefCell<Vec<(u32, Weak<Shared>)>>| {
        let opened = opened.borrow();
        let ours = opened.iter().filter(|(owner, _)| *owner == own);
        for shared in ours.filter_map(|(_, shared)| shared.upgrade()) {
            let len = shared.with(|state| state.group().requests.len());
            // The leader comes last, so that a group that was off starts whole.
            (0..len)
                .rev()
                .filter(|&member| shared.with(|state| state.owner(member)) == own)
                .try_for_each(|member| visit(&shared, member))?;
        }
        Ok(())
    };
    OPENED.try_with(visit_all).unwrap_or(Ok(()))
}

/// Enables every event that the calling thread opened, whatever it watches.
///
/// That includes other libraries' events, members that were disabled by themselves, and those that
/// wait for an `exec`.
///
/// # Errors
///
/// Outside Linux, or if a seccomp filter denies `prctl`.
pub fn enable_owned_events() -> Result<()> {
    for_each_owned(|shared, member| {
        if member == 0 {
            shared.note_switch(true);
        } else if shared.with(|state| state.group().requests[member].attr.disabled()) {
            // The kernel would enable it after its leader, when it starts late.
            shared.switch_once(member, true)?;
            start_member(shared, member)?;
        }
        Ok(())
    })?;
    perfev_core::enable_owned_events()
        .map_err(|error| Error::io("enable this thread's events", &error))
}

/// Disables every event that the calling thread opened, whatever it watches.
///
/// That includes each member of a group, which [`Group::enable`](crate::Group::enable) does not
/// undo: use [`enable_owned_events`].
///
/// # Errors
///
/// As for [`enable_owned_events`].
pub fn disable_owned_events() -> Result<()> {
    perfev_core::disable_owned_events()
        .map_err(|error| Error::io("disable this thread's events", &error))?;
    for_each_owned(|shared, member| shared.switch_once(member, false))
}

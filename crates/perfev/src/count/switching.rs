//! Enabling and disabling, so that every task and every member follows at once.

use std::{io, process};

use perfev_core::Attr;

use super::Counter;
use super::shared::Shared;
use crate::event::Encoding;
use crate::host::{Host, Scope, tasks, trial};
use crate::open::{OpenGroup, Request};
use crate::target::Tasks;
use crate::{Result, Target};

/// The processes in which threads may have inherited a group.
#[derive(Debug)]
pub(super) struct Followed {
    host: Host,
    /// `None` where procfs cannot tell.
    pids: Option<Vec<u32>>,
    with_children: bool,
    is_outside: bool,
}

impl Followed {
    pub(super) fn by(group: &OpenGroup, target: &Target) -> Option<Self> {
        let (attr, host) = (&group.requests[0].attr, &group.host);
        if !attr.inherit() {
            return None;
        }
        let pids = match &target.tasks {
            Tasks::ThisThread => Some(vec![process::id()]),
            Tasks::Command { pid, .. } => Some(vec![*pid]),
            Tasks::Processes(pids) => Some(pids.clone()),
            _ => host.has_own_procfs().unwrap_or(false).then(|| {
                let threads = group.shape.threads.iter();
                let process_of = |&tid| host.status_number(tid, "Tgid").ok();
                let mut pids = Vec::from_iter(threads.filter_map(process_of));
                pids.sort_unstable();
                pids.dedup();
                pids
            }),
        };
        Some(Self {
            host: host.clone(),
            is_outside: pids
                .as_ref()
                .is_some_and(|pids| !pids.contains(&process::id())),
            pids,
            with_children: target.children || !attr.inherit_thread(),
        })
    }

    /// Whether the calling process is none of them, so that its work is not counted.
    pub(super) fn is_outside(&self) -> bool {
        self.is_outside
    }

    fn threads(&self) -> io::Result<Vec<u32>> {
        let is_listed = |_: &_| self.host.has_own_procfs().unwrap_or(false);
        let roots = self.pids.as_ref().filter(is_listed);
        let mut pids = roots.ok_or(io::ErrorKind::Unsupported)?.clone();
        if self.with_children {
            pids = self.host.with_descendants(&pids)?;
        }
        let mut threads = Vec::new();
        for pid in pids {
            threads.extend(tasks::unless_gone(self.host.threads(pid))?);
        }
        Ok(threads)
    }

    /// Returns once the threads that were being started have joined their events' lists. A task
    /// that cannot be listed or opened is passed over.
    fn wait_for_births(&self) {
        for tid in self.threads().unwrap_or_default() {
            // Opening an event on a thread takes the lock that it holds while its events are copied.
            self.host.refusal(&trial::dummy(), Scope::thread(tid));
        }
    }
}

/// Where threads that are born during a switch are waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Births {
    /// For counts, to which the wait would add within the caller's own process.
    InOtherProcesses,
    Anywhere,
}

/// Switches events of one target: on in their order, and off in reverse.
///
/// A new thread copies its parent's state first, and joins the event's list of copies later. A
/// switch in between passes it by, so one more follows once such threads have joined.
pub(crate) fn switch_together<'a>(
    events: impl DoubleEndedIterator<Item = &'a Counter> + Clone,
    on: bool,
    births: Births,
) -> Result<()> {
    let switch = |event: &Counter| event.shared.switch_once(event.member, on);
    let pass = || match on {
        true => events.clone().try_for_each(switch),
        false => events.clone().rev().try_for_each(switch),
    };
    pass()?;
    let followed = events.clone().filter_map(|event| event.shared.followed());
    let minded = followed.filter(|followed| followed.is_outside || births == Births::Anywhere);
    if let Some(widest) = minded.max_by_key(|followed| followed.with_children) {
        widest.wait_for_births();
        pass()?;
    }
    let mut members = events.filter(|event| on && !event.is_leader());
    members.try_for_each(|event| start_member(&event.shared, event.member))
}

/// Starts a member that was enabled, added or moved while its group may be running.
///
/// The kernel reschedules only the member's own PMU, but keeps a group of software events with its
/// leader's. So the member would miss everything until the task's next context switch, and still
/// look exact. Opening one more event of the leader's PMU reschedules that, and stops nothing.
pub(super) fn start_member(shared: &Shared, member: usize) -> Result<()> {
    let needed = shared.with(|state| {
        let group = state.group();
        let (leader, own) = (&group.requests[0], &group.requests[member]);
        let is_late = (shared.is_on() || leader.attr.enable_on_exec())
            && group.requests.iter().all(Request::is_software)
            && !share_a_pmu(&leader.attr, &own.attr);
        is_late.then(|| {
            (
                passing_copy(&leader.attr),
                group.shape.clone(),
                group.host.clone(),
            )
        })
    });
    let Some((attr, shape, host)) = needed else {
        return Ok(());
    };
    let reschedule = |scope| match host.open(&attr, scope, None) {
        Ok(_) => true,
        Err(refusal) => matches!(refusal.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)),
    };
    let cpus = shape.plan.lanes.iter().filter(|_| shape.threads.is_empty());
    let is_started = cpus.map(|lane| Scope::cpu(lane.cpu)).all(reschedule)
        && match shared.followed().map(Followed::threads) {
            Some(Ok(threads)) => threads.into_iter().map(Scope::thread).all(reschedule),
            Some(Err(_)) => false,
            None => shape
                .threads
                .iter()
                .copied()
                .map(Scope::thread)
                .all(reschedule),
        };
    if is_started || !shared.is_on() {
        return Ok(());
    }
    // No descriptor or debug register is free. The other members then pause for a moment.
    shared.switch_once(0, false)?;
    shared.switch_once(0, true)
}

/// Each clock is a PMU of its own.
fn share_a_pmu(one: &Attr, other: &Attr) -> bool {
    let (one, other) = (Encoding::of(one), Encoding::of(other));
    one.event_type == other.event_type && (one == other || !(one.is_clock() || other.is_clock()))
}

/// The same event, enabled, without any effect on its target.
fn passing_copy(leader: &Attr) -> Attr {
    let mut attr = leader.clone();
    attr.set_disabled(false).set_enable_on_exec(false);
    attr.set_inherit(false).set_inherit_thread(false);
    attr.set_freq(false).set_sample_period(0).set_sigtrap(false);
    attr
}

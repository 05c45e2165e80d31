//! A machine that a test describes: its files, its refusals and its counts.

use std::cell::RefCell;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fmt, io};

use perfev_core::Attr;
use perfev_sys as sys;

use super::{Fd, Host, Scope};

thread_local!(static INSTALLED: RefCell<Option<Arc<dyn Machine>>> = const { RefCell::new(None) });

/// A call that a machine may refuse.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Call<'a> {
    /// With the group's earlier events, leader first.
    #[cfg_attr(
        not(test),
        expect(dead_code, reason = "mocks refuse by the event alone")
    )]
    Open(&'a Attr, Scope<'a>, &'a [Attr]),
    Read,
    Switch,
}

/// What happens between two calls on a running group. The group runs for as long as its least
/// lucky event, and sees that share of each `count`. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gain {
    pub(crate) count: u64,
    pub(crate) enabled: u64,
    pub(crate) running: u64,
}

pub(crate) trait Machine: Send + Sync + RefUnwindSafe {
    /// Where a file of sysfs or procfs is. It is asked before each read, so files can change on cue.
    fn path(&self, relative: &Path) -> PathBuf;

    /// The errno of a call that fails.
    fn refusal(&self, call: Call<'_>) -> Option<i32>;

    fn gain(&self, attr: &Attr, cpu: Option<u32>) -> Gain;
}

impl fmt::Debug for dyn Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a described machine")
    }
}

/// Makes `machine` the calling thread's [`Host::current`], and returns the one before.
pub(crate) fn install(machine: Option<Arc<dyn Machine>>) -> Option<Arc<dyn Machine>> {
    INSTALLED.try_with(|slot| slot.replace(machine)).ok()?
}

impl Host {
    pub(super) fn installed() -> Option<Arc<dyn Machine>> {
        INSTALLED.try_with(|slot| slot.borrow().clone()).ok()?
    }
}

/// One event on a described machine.
#[derive(Debug)]
pub(crate) struct Simulated {
    pub(super) id: u64,
    machine: Arc<dyn Machine>,
    /// Its group's events, leader first.
    group: Arc<Mutex<Vec<Member>>>,
}

#[derive(Debug)]
struct Member {
    id: u64,
    event: Weak<Simulated>,
    attr: Attr,
    cpu: Option<u32>,
    total: Gain,
}

impl dyn Machine {
    pub(super) fn open(
        self: &Arc<Self>,
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Fd>,
    ) -> io::Result<Fd> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let group = match leader {
            Some(Fd::Simulated(leader)) => Arc::clone(&leader.group),
            _ => Arc::default(),
        };
        let event = Arc::new(Simulated {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            machine: Arc::clone(self),
            group,
        });
        let mut members = event.members();
        let earlier = Vec::from_iter(members.iter().map(|member| member.attr.clone()));
        event.allow(Call::Open(attr, scope, &earlier))?;
        // No `exec` happens here, so it is taken as done.
        let mut attr = attr.clone();
        attr.set_disabled(attr.disabled() && !attr.enable_on_exec());
        members.push(Member {
            id: event.id,
            event: Arc::downgrade(&event),
            attr,
            cpu: scope.cpu,
            total: Gain::default(),
        });
        drop(members);
        Ok(Fd::Simulated(event))
    }
}

impl Simulated {
    fn members(&self) -> MutexGuard<'_, Vec<Member>> {
        let mut members = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        members.retain(|member| member.event.strong_count() > 0);
        members
    }

    fn allow(&self, call: Call<'_>) -> io::Result<()> {
        let errno = self.machine.refusal(call);
        errno.map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    /// Brings the group up to the moment of `call`, and finds this event in it.
    fn run_until(&self, call: Call<'_>) -> io::Result<(MutexGuard<'_, Vec<Member>>, usize)> {
        self.allow(call)?;
        let mut members = self.members();
        if !members[0].attr.disabled() {
            let gain = |member: &Member| match member.attr.disabled() {
                true => None,
                false => Some(self.machine.gain(&member.attr, member.cpu)),
            };
            let gains = Vec::from_iter(members.iter().map(gain));
            let least = gains.iter().flatten().min_by_key(|gain| gain.running);
            let Gain {
                enabled, running, ..
            } = least.copied().unwrap_or_default();
            for (Member { total, .. }, gain) in members.iter_mut().zip(gains) {
                let whole = u128::from(gain.map_or(0, |gain| gain.count));
                let seen = (whole * u128::from(running)).checked_div(enabled.into());
                total.count = total.count.saturating_add(seen.unwrap_or(whole) as u64);
                total.enabled += enabled;
                total.running += running;
            }
        }
        let own = members.iter().position(|member| member.id == self.id);
        Ok((members, own.unwrap_or(0)))
    }

    pub(super) fn switch(&self, on: bool) -> io::Result<()> {
        let (mut members, own) = self.run_until(Call::Switch)?;
        members[own].attr.set_disabled(!on);
        Ok(())
    }

    pub(super) fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        let (members, own) = self.run_until(Call::Read)?;
        let (attr, times) = (&members[own].attr, members[0].total);
        if attr.pinned() && times.running < times.enabled {
            return Ok(0);
        }
        let field = |bit, word| (attr.read_format() & bit != 0).then_some(word);
        let times = [
            field(sys::PERF_FORMAT_TOTAL_TIME_ENABLED, times.enabled),
            field(sys::PERF_FORMAT_TOTAL_TIME_RUNNING, times.running),
        ];
        let values = |member: &Member| {
            let id = field(sys::PERF_FORMAT_ID, member.id);
            [
                Some(member.total.count),
                id,
                field(sys::PERF_FORMAT_LOST, 0),
            ]
        };
        let mut all = match field(sys::PERF_FORMAT_GROUP, members.len() as u64) {
            Some(len) => [Some(len)]
                .into_iter()
                .chain(members.iter().flat_map(values))
                .collect(),
            None => values(&members[own]).to_vec(),
        };
        all.splice(1..1, times);
        let all = Vec::from_iter(all.into_iter().flatten());
        let room = words.get_mut(..all.len());
        room.ok_or_else(|| io::Error::from_raw_os_error(libc::ENOSPC))?
            .copy_from_slice(&all);
        Ok(all.len())
    }
}

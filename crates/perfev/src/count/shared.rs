//! The state behind the handles to one group: switching it, reading it, and its baselines.

use std::panic::UnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::snapshot::Moment;
use super::values::{Part, Surplus, Values};
use super::{Reading, Snapshot};
use crate::host::Fd;
use crate::open::plan::Timing;
use crate::open::{self, OpenGroup, Request, TIMES};
use crate::target::Tasks;
use crate::{Error, ErrorKind, ReadFormat, Result, Target};

/// Words before the first member's in a group read: the size, and the two times.
pub(super) const GROUP_HEADER: usize = 3;

#[derive(Debug)]
pub(super) struct Shared {
    state: LazyLock<Mutex<State>, Box<dyn FnOnce() -> Mutex<State> + Send + UnwindSafe>>,
    /// Tells this group's counters from all others.
    pub(super) serial: u64,
    /// Counts resets, so that a copy of the baselines can be checked without the lock.
    pub(super) resets: AtomicU64,
    pub(super) is_enabled: AtomicBool,
    /// Whether it has been enabled or changed, so that opening it again would lose something.
    pub(super) is_in_use: AtomicBool,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) group: OpenGroup,
    pub(super) target: Target,
    members: Vec<Member>,
    /// Room for one read.
    words: Vec<u64>,
    reads: u64,
    /// One for each run of slots that are timed together, if the plan has such.
    surpluses: Vec<Surplus>,
    /// Whether the leader has been disabled since the last read, and stands still.
    has_just_stopped: bool,
    /// Whether it follows processes' new threads, and no set or sampler sees to switching those.
    pub(super) minds_births: bool,
}

#[derive(Debug)]
struct Member {
    /// Each slot's latest values, then each slot's values at the last reset. The kernel's own
    /// reset would keep the times, and the counts of children that have exited.
    values: Vec<Values>,
    resets: u64,
}

impl Member {
    fn latest_and_baseline(&self) -> (&[Values], &[Values]) {
        self.values.split_at(self.values.len() / 2)
    }
}

impl Shared {
    /// `make` runs when the state is first needed, which a lone descriptor may never come to.
    pub(super) fn new(
        make: impl FnOnce() -> (OpenGroup, Target) + Send + UnwindSafe + 'static,
    ) -> Arc<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let make_state = || {
            let (group, target) = make();
            let mut state = State {
                minds_births: group.requests[0].attr.inherit()
                    && matches!(target.tasks, Tasks::Processes(_)),
                group,
                target,
                members: Vec::new(),
                words: Vec::new(),
                reads: 0,
                surpluses: Vec::new(),
                has_just_stopped: false,
            };
            state.make_room();
            Mutex::new(state)
        };
        Arc::new(Self {
            state: LazyLock::new(Box::new(make_state)),
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            resets: AtomicU64::new(0),
            is_enabled: AtomicBool::new(false),
            is_in_use: AtomicBool::new(false),
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // The state is whole between any two statements that could panic.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn note_switch(&self, on: bool) {
        self.is_enabled.store(on, Ordering::Relaxed);
        if on {
            self.is_in_use.store(true, Ordering::Relaxed);
        }
    }

    /// `direct` is the leader's only descriptor, if it needs no lock. Whatever runs after enabling
    /// and before disabling is counted, so that path is short. The general one explains a failure.
    #[inline]
    pub(super) fn switch(&self, member: usize, direct: Option<&Fd>, on: bool) -> Result<()> {
        match direct {
            Some(leader) if self.switch_directly(leader, on) => Ok(()),
            _ => self.switch_all(member, on),
        }
    }

    #[inline]
    fn switch_directly(&self, leader: &Fd, on: bool) -> bool {
        if on {
            self.note_switch(true);
            leader.switch(true).is_ok()
        } else {
            let result = leader.switch(false);
            self.note_switch(false);
            result.is_ok()
        }
    }

    fn switch_all(&self, member: usize, on: bool) -> Result<()> {
        if member == 0 {
            self.note_switch(on);
        }
        let mut state = self.lock();
        if !state.minds_births {
            return state.switch(member, on);
        }
        open::despite_births(&state.target.clone(), &state.group.host.clone(), || {
            state.switch(member, on)
        })
    }

    /// Resets one member, or without one all of them.
    pub(super) fn reset(&self, only: Option<usize>) -> Result<()> {
        let mut state = self.lock();
        state.read(only.unwrap_or(0))?;
        for (index, member) in state.members.iter_mut().enumerate() {
            if only.is_none_or(|only| only == index) {
                let slots = member.values.len() / 2;
                member.values.copy_within(..slots, slots);
                member.resets += 1;
            }
        }
        self.resets.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

impl State {
    /// Sizes the buffers after members were added, so that reads never allocate.
    pub(super) fn make_room(&mut self) {
        let (members, slots) = (self.group.requests.len(), self.group.shape.slots());
        self.members.resize_with(members, || Member {
            values: vec![Values::default(); 2 * slots],
            resets: 0,
        });
        self.words.resize(GROUP_HEADER + 3 * members, 0);
        let runs = self.slots_timed_together().map_or(0, |len| slots / len);
        self.surpluses.resize(runs, Surplus::default());
    }

    fn slots_timed_together(&self) -> Option<usize> {
        let plan = &self.group.shape.plan;
        match plan.timing {
            Timing::Pooled => Some(plan.lanes.len()),
            Timing::Witnessed => Some(1),
            Timing::Own | Timing::Always => None,
        }
    }

    /// Whether it has been running without its handles' knowledge, as it can after an `exec`.
    pub(super) fn has_run(&mut self) -> bool {
        self.read(0).is_err() || self.members[0].values.iter().any(|slot| slot.enabled > 0)
    }

    /// Replaces the group, which has never counted, or after an error leaves it as it was.
    pub(super) fn reopen(&mut self, requests: Vec<Request>) -> Result<()> {
        // The group may have moved to another thread since it opened on "this" one.
        let mut target = self.target.clone();
        if target.tasks == Tasks::ThisThread {
            target.tasks = Tasks::Threads(self.group.shape.threads.clone());
        }
        self.group =
            open::groups(vec![requests], &target, &self.group.host, &mut open::Plain)?.remove(0);
        self.members.clear();
        self.surpluses.clear();
        self.make_room();
        Ok(())
    }

    /// The leader, if it is all there is to read and switch, and its values need no correction.
    pub(super) fn sole_descriptor(&self, format: ReadFormat) -> Option<Fd> {
        let group = &self.group;
        match &group.descriptors[0][..] {
            _ if self.target.awaits_exec() || self.minds_births => None,
            [only]
                if group.shape.plan.timing == Timing::Own
                    && group.requests[0].read_format() == format =>
            {
                Some(only.clone())
            }
            _ => None,
        }
    }

    pub(super) fn first_baseline(&self, member: usize) -> Values {
        self.members[member].latest_and_baseline().1[0]
    }

    pub(super) fn describe(&self, member: usize, error: Error) -> Error {
        match &self.group.requests[member] {
            leader if leader.is_dummy() && self.members.len() > 1 => {
                error.with_event("the group").with_target(&self.target)
            }
            request => request.describe(error, &self.target),
        }
    }

    pub(super) fn failed(&self, member: usize, action: &str, error: &io::Error) -> Error {
        self.describe(member, Error::io(action, error))
    }

    /// Only the leader is switched for a whole group: the kernel's group flag would start members
    /// of other PMUs late. Witnesses are on for less time than what they time, never more.
    fn switch(&mut self, member: usize, on: bool) -> Result<()> {
        let attr = &mut self.group.requests[member].attr;
        match member {
            0 if on && self.target.awaits_exec() => return Ok(()),
            0 => self.has_just_stopped = !on && !attr.enable_on_exec(),
            // It stays so if the group opens afresh.
            _ => _ = attr.set_disabled(!on),
        }
        let witnesses = if member == 0 {
            &self.group.witnesses[..]
        } else {
            &[]
        };
        let mut all = self.group.descriptors[member].iter().chain(witnesses);
        match on {
            true => all
                .try_for_each(|descriptor| descriptor.switch(true))
                .map_err(|e| self.failed(member, "enable it", &e)),
            false => all
                .rev()
                .try_for_each(|descriptor| descriptor.switch(false))
                .map_err(|e| self.failed(member, "disable it", &e)),
        }
    }

    /// Refreshes every member's values. Errors name `member`.
    pub(super) fn read(&mut self, member: usize) -> Result<()> {
        self.reads += 1;
        // In the order of disabling, so that the last lane's time lies within every other's.
        (0..self.group.shape.slots())
            .rev()
            .try_for_each(|slot| self.read_slot(slot))
            .map_err(|error| self.describe(member, error))?;
        self.cancel_surpluses();
        Ok(())
    }

    fn cancel_surpluses(&mut self) {
        let stands_still = std::mem::take(&mut self.has_just_stopped);
        let Some(len) = self.slots_timed_together() else {
            return;
        };
        for (run, surplus) in self.surpluses.iter_mut().enumerate() {
            let slots = run * len..(run + 1) * len;
            if stands_still {
                surplus.settle(&self.members[0].values[slots.clone()]);
            }
            for member in &mut self.members {
                for values in &mut member.values[slots.clone()] {
                    values.enabled = values.enabled.saturating_add(surplus.total);
                }
            }
        }
    }

    fn read_slot(&mut self, slot: usize) -> Result<()> {
        let Self {
            group,
            members,
            words,
            ..
        } = self;
        let stay = match group.witnesses.get(slot) {
            Some(witness) => Some(decode(read_words(witness, words)?, TIMES, 0).running),
            None => None,
        };
        let correct = |values: Values| values.corrected(group.shape.plan.timing, stay);
        let format = group.requests[0].read_format();
        let read = read_words(&group.descriptors[0][slot], words)?;
        if !format.contains(ReadFormat::GROUP) || read[0] == members.len() as u64 {
            for (index, member) in members.iter_mut().enumerate() {
                member.values[slot] = correct(decode(read, format, index));
            }
            return Ok(());
        }
        // The kernel takes a group apart when its CPU goes offline, and at `remove_on_exec`.
        for (index, member) in members.iter_mut().enumerate() {
            let read = read_words(&group.descriptors[index][slot], words)?;
            member.values[slot] = correct(decode(read, group.requests[index].read_format(), 0));
        }
        Ok(())
    }

    /// From the latest [`read`](Self::read).
    pub(super) fn reading(&self, member: usize) -> Reading {
        let (latest, baseline) = self.members[member].latest_and_baseline();
        Part::default().between(&self.group.shape, baseline, latest)
    }

    /// From the latest [`read`](Self::read).
    pub(super) fn snapshot(&self, member: usize, at: Instant) -> Snapshot {
        let (latest, baseline) = self.members[member].latest_and_baseline();
        Snapshot::new(Moment {
            shape: Arc::clone(&self.group.shape),
            member,
            values: latest.to_vec(),
            baseline: baseline.to_vec(),
            resets: self.members[member].resets,
            sequence: self.reads,
            at,
        })
    }
}

fn read_words<'w>(descriptor: &Fd, words: &'w mut [u64]) -> Result<&'w [u64]> {
    let mut deadline = None;
    loop {
        match descriptor.read(words) {
            Ok(len) if len >= GROUP_HEADER => return Ok(&words[..len]),
            Ok(_) => {
                return Err(Error::new(
                    ErrorKind::NotScheduled,
                    "it is pinned and could not be scheduled: the PMU has no free counter",
                )
                .with_hint("close or unpin other events, then enable and reset it"));
            }
            // An exiting child's copy of the group loses its members one by one.
            Err(error)
                if error.raw_os_error() == Some(libc::ECHILD)
                    && Instant::now()
                        < *deadline
                            .get_or_insert_with(|| Instant::now() + Duration::from_secs(5)) =>
            {
                thread::sleep(Duration::from_micros(50));
            }
            Err(error) => return Err(Error::io("read it", &error)),
        }
    }
}

/// `format` has both times, which are the second and third word with or without `GROUP`.
fn decode(words: &[u64], format: ReadFormat, member: usize) -> Values {
    let (has_id, has_lost) = (
        format.contains(ReadFormat::ID),
        format.contains(ReadFormat::LOST),
    );
    let (count, extras) = match format.contains(ReadFormat::GROUP) {
        true => {
            let start = GROUP_HEADER + member * (1 + usize::from(has_id) + usize::from(has_lost));
            (words[start], start + 1)
        }
        false => (words[0], GROUP_HEADER),
    };
    let lost = has_lost.then(|| words[extras + usize::from(has_id)]);
    Values {
        count,
        enabled: words[1],
        running: words[2],
        lost,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Host;
    use crate::open::Shape;
    use crate::open::plan::{Lane, Plan};

    #[test]
    fn a_read_is_decoded_in_the_kernels_order() {
        let (id, lost, group) = (ReadFormat::ID, ReadFormat::LOST, ReadFormat::GROUP);
        // The last member counted 7 and lost 5, in 80 of 90 ns. Ids start at 100.
        let reads: [(ReadFormat, usize, &[u64]); 7] = [
            (TIMES, 0, &[7, 90, 80]),
            (lost, 0, &[7, 90, 80, 5]),
            (id | lost, 0, &[7, 90, 80, 100, 5]),
            (group, 2, &[3, 90, 80, 1, 2, 7]),
            (group | id, 1, &[2, 90, 80, 1, 100, 7, 101]),
            (group | lost, 1, &[2, 90, 80, 1, 0, 7, 5]),
            (group | id | lost, 1, &[2, 90, 80, 1, 100, 0, 7, 101, 5]),
        ];
        for (format, member, words) in reads {
            let expected = Values {
                lost: format.contains(lost).then_some(5),
                ..Values::new(7, 90, 80)
            };
            assert_eq!(
                decode(words, format | TIMES, member),
                expected,
                "{format:?}"
            );
        }
    }

    /// A group of two events on three threads and two CPUs, without descriptors.
    fn described(timing: Timing) -> Arc<Shared> {
        let request = Request::leader(
            &crate::Group::builder(),
            &Target::default(),
            &Host::current(),
        )
        .unwrap();
        let lanes = [0, 1]
            .map(|cpu| Lane {
                cpu: Some(cpu),
                pmu: None,
            })
            .into();
        let plan = Plan {
            lanes,
            pmus: Vec::new(),
            timing,
        };
        let group = OpenGroup {
            requests: vec![request; 2],
            shape: Arc::new(Shape {
                plan,
                threads: vec![1, 2, 3],
            }),
            descriptors: vec![Vec::new(); 2],
            witnesses: Vec::new(),
            cpus: None,
            host: Host::current(),
        };
        Shared::new(|| (group, Target::default()))
    }

    #[test]
    fn surpluses_are_cancelled_by_task_or_by_slot_once_the_group_stands_still() {
        for (timing, settled) in [
            (Timing::Pooled, [12, 12, 20, 20, 33, 33]),
            (Timing::Witnessed, [11, 10, 10, 20, 13, 20]),
            (Timing::Own, [10; 6]),
        ] {
            let shared = described(timing);
            let read = || {
                let mut state = shared.lock();
                for member in &mut state.members {
                    let slots = [11, 1, 0, 20, 13, 20].map(|running| Values::new(0, 10, running));
                    member.values[..6].copy_from_slice(&slots);
                }
                state.cancel_surpluses();
                let (latest, _) = state.members[1].latest_and_baseline();
                Vec::from_iter(latest.iter().map(|slot| slot.enabled))
            };
            shared.switch(0, None, true).unwrap();
            assert_eq!(read(), [10; 6]);
            shared.switch(0, None, false).unwrap();
            assert_eq!([read(), read()], [settled; 2], "{timing:?}");
        }
    }
}

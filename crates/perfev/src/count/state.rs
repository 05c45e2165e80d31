//! What is known of one open group, and every change to it.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use perfev_core::{Attr, Descriptor, current_thread_id};
use perfev_record::ReadValues;
use perfev_sys::PERF_TYPE_BREAKPOINT;

use super::snapshot::Moment;
use super::values::{Part, Surplus, Values};
use super::{Reading, Snapshot};
use crate::event::Event;
use crate::host::Fd;
use crate::open::plan::Timing;
use crate::open::{OpenGroup, TIMES};
use crate::{Error, ErrorKind, ReadFormat, Result, Target};

#[derive(Debug)]
pub(super) struct State {
    group: OpenGroup,
    target: Target,
    members: Vec<Member>,
    /// Room for one read.
    words: Vec<u64>,
    reads: u64,
    /// One for each run of slots that are timed together, if the plan has such.
    surpluses: Vec<Surplus>,
    /// Whether the leader has been disabled since the last read, and stands still.
    has_just_stopped: bool,
    /// Whether the descriptors hold what opening them again would lose, such as a filter.
    is_in_use: bool,
    /// Counts the changes to the requests.
    edits: u64,
    /// For each slot of a breakpoint with `enable_on_exec`, whether it was disabled after the `exec`.
    is_past_exec: Vec<bool>,
}

#[derive(Debug)]
struct Member {
    /// Each slot's latest values, then each slot's values at the last reset. The kernel's own
    /// reset would keep the times, and the counts of children that have exited.
    values: Vec<Values>,
    resets: u64,
    /// The thread that opened its descriptors.
    owner: u32,
}

impl Member {
    fn latest_and_baseline(&self) -> (&[Values], &[Values]) {
        self.values.split_at(self.values.len() / 2)
    }
}

impl State {
    pub(super) fn new(group: OpenGroup, target: Target) -> Self {
        let mut state = Self {
            group,
            target,
            members: Vec::new(),
            words: Vec::new(),
            reads: 0,
            surpluses: Vec::new(),
            has_just_stopped: false,
            is_in_use: false,
            edits: 0,
            is_past_exec: Vec::new(),
        };
        state.make_room();
        state
    }

    pub(super) fn group(&self) -> &OpenGroup {
        &self.group
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    pub(super) fn owner(&self, member: usize) -> u32 {
        self.members[member].owner
    }

    pub(super) fn edits(&self) -> u64 {
        self.edits
    }

    /// Sizes the buffers after members were added, so that reads never allocate.
    fn make_room(&mut self) {
        let (members, slots) = (self.group.requests.len(), self.group.shape.slots());
        self.members.resize_with(members, || Member {
            values: vec![Values::default(); 2 * slots],
            resets: 0,
            owner: current_thread_id(),
        });
        // The kernel has a new member a moment before this does.
        self.words
            .resize(ReadFormat::all().size(members + 2) / 8, 0);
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

    /// Whether opening the group again would lose something. It can run unasked, after an `exec`.
    pub(super) fn is_in_use(&mut self) -> bool {
        self.is_in_use
            || self.read(&mut 0).is_err()
            || self.members[0].values.iter().any(|slot| slot.enabled > 0)
    }

    /// Takes the last member of `grown`, a copy of this group that was extended in place.
    pub(super) fn extend(&mut self, mut grown: OpenGroup) {
        self.group.requests.extend(grown.requests.pop());
        self.group.descriptors.extend(grown.descriptors.pop());
        self.group.requests[0].caveats = grown.requests.swap_remove(0).caveats;
        self.make_room();
    }

    /// Replaces a group that is not [in use](Self::is_in_use), and returns it for closing.
    pub(super) fn replace(&mut self, group: OpenGroup) -> Self {
        std::mem::replace(self, Self::new(group, self.target.clone()))
    }

    /// The leader, if there is no other slot and its values need no correction.
    pub(super) fn lone_descriptor(&self) -> Option<&Fd> {
        let (group, leader) = (&self.group, &self.group.requests[0]);
        let is_plain = group.shape.plan.timing == Timing::Own
            && leader.read_format() - ReadFormat::GROUP == TIMES
            && !leader.attr.enable_on_exec();
        match &group.descriptors[0][..] {
            [only] if is_plain => Some(only),
            _ => None,
        }
    }

    pub(super) fn reset(&mut self, only: Option<usize>) {
        for (index, member) in self.members.iter_mut().enumerate() {
            if only.is_none_or(|only| only == index) {
                let slots = member.values.len() / 2;
                member.values.copy_within(..slots, slots);
                member.resets += 1;
            }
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
    pub(super) fn switch(&mut self, member: usize, on: bool) -> Result<()> {
        let attr = &mut self.group.requests[member].attr;
        match member {
            0 if on && self.target.awaits_exec() => return Ok(()),
            0 if on => (self.is_in_use, self.has_just_stopped) = (true, false),
            0 if attr.enable_on_exec() => self.note_execs(),
            0 => self.has_just_stopped = true,
            _ => {
                // It stays so if the group opens afresh.
                attr.set_disabled(!on);
                self.edits += 1;
            }
        }
        let witnesses = self.group.witnesses.iter().filter(|_| member == 0);
        let mut all = self.group.descriptors[member].iter().chain(witnesses);
        let (result, action) = match on {
            true => (all.try_for_each(|fd| fd.switch(true)), "enable it"),
            false => (all.rev().try_for_each(|fd| fd.switch(false)), "disable it"),
        };
        result.map_err(|error| self.failed(member, action, &error))
    }

    /// Before a breakpoint is disabled, asks whether its `exec` is still to come and enable it.
    /// The kernel clears `enable_on_exec` then, and refuses an attr that differs from its own.
    fn note_execs(&mut self) {
        let attr = &self.group.requests[0].attr;
        if attr.event_type() == PERF_TYPE_BREAKPOINT {
            let differs = |fd: &Fd| fd.real().and_then(|fd| fd.modify_attributes(attr)).is_err();
            self.is_past_exec = self.group.descriptors[0].iter().map(differs).collect();
        }
    }

    /// Makes a change to each of a member's descriptors, which its request does not record.
    pub(super) fn change_each(
        &mut self,
        member: usize,
        action: &str,
        mut change: impl FnMut(&Descriptor) -> io::Result<()>,
    ) -> Result<()> {
        for descriptor in &self.group.descriptors[member] {
            let changed = descriptor.real().and_then(|descriptor| change(descriptor));
            changed.map_err(|error| self.failed(member, action, &error))?;
            self.is_in_use = true;
        }
        Ok(())
    }

    pub(super) fn set_period(&mut self, member: usize, period: u64) -> Result<()> {
        let action = format!("set its period to {period}");
        self.change_each(member, &action, |descriptor| descriptor.set_period(period))?;
        // Moving a breakpoint takes an attr that equals the kernel's.
        self.group.requests[member].attr.set_sample_period(period);
        Ok(())
    }

    /// After an error the old breakpoint stays.
    pub(super) fn move_breakpoint(
        &mut self,
        member: usize,
        to: Event,
        leader_is_on: bool,
    ) -> Result<()> {
        let old = &self.group.requests[member].attr;
        let is_on = if member == 0 {
            leader_is_on
        } else {
            !old.disabled()
        };
        // The kernel applies `disabled`, and wants the rest to equal its own copy.
        let modify = |attr: &Attr| {
            let mut slots = self.group.descriptors[member].iter().enumerate();
            slots.try_for_each(|(slot, descriptor)| {
                let (descriptor, mut attr) = (descriptor.real()?, attr.clone());
                let may_fire = attr.enable_on_exec() && self.is_past_exec.get(slot) != Some(&true);
                attr.set_enable_on_exec(may_fire).set_disabled(!is_on);
                match descriptor.modify_attributes(&attr) {
                    // It has fired, and has not been disabled since.
                    Err(_) if may_fire => descriptor
                        .modify_attributes(attr.set_enable_on_exec(false).set_disabled(false)),
                    result => result,
                }
            })
        };
        let mut new = old.clone();
        to.configure(&mut new);
        if let Err(error) = modify(&new) {
            // The kernel disables it before it looks at the new one, and does not undo that.
            _ = modify(old);
            return Err(self.failed(member, &format!("move it to {to}"), &error));
        }
        let request = &mut self.group.requests[member];
        (request.event, request.attr) = (to, new);
        self.edits += 1;
        Ok(())
    }

    /// Refreshes every member's values. `done` counts the slots read, so that a retry can go on.
    pub(super) fn read(&mut self, done: &mut usize) -> Result<()> {
        // In the order of disabling, so that the last lane's time lies within every other's.
        for slot in (0..self.group.shape.slots()).rev().skip(*done) {
            self.read_slot(slot)?;
            *done += 1;
        }
        self.reads += 1;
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
            Some(witness) => read_values(witness, TIMES, words)?.time_running(),
            None => None,
        };
        let values = |read: ReadValues<'_>, member| {
            Values::of(&read, member).corrected(group.shape.plan.timing, stay)
        };
        let leader = &group.descriptors[0][slot];
        let read = read_values(leader, group.requests[0].read_format(), words)?;
        if read.len() >= members.len() {
            for (index, member) in members.iter_mut().enumerate() {
                member.values[slot] = values(read, index);
            }
            return Ok(());
        }
        // The kernel takes a group apart when its CPU goes offline, and at `remove_on_exec`.
        for (index, member) in members.iter_mut().enumerate() {
            let format = group.requests[index].read_format();
            member.values[slot] = values(
                read_values(&group.descriptors[index][slot], format, words)?,
                0,
            );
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

fn read_values<'w>(
    descriptor: &Fd,
    format: ReadFormat,
    words: &'w mut [u64],
) -> Result<ReadValues<'w>> {
    match descriptor.read(words) {
        Ok(0) => Err(Error::new(
            ErrorKind::NotScheduled,
            "it is pinned and could not be scheduled: the PMU has no free counter",
        )
        .with_hint("close or unpin other events, then enable and reset it")),
        Ok(len) => Ok(ReadValues::from_words(&words[..len], format)?),
        Err(error) => Err(Error::io("read it", &error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Host;
    use crate::open::plan::{Lane, Plan};
    use crate::open::{Request, Shape};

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
            let read = ReadValues::from_words(words, format | TIMES).unwrap();
            assert_eq!(Values::of(&read, member), expected, "{format:?}");
        }
    }

    /// A group of two events on three threads and two CPUs, without descriptors.
    fn described(timing: Timing) -> State {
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
        State::new(group, Target::default())
    }

    #[test]
    fn surpluses_are_cancelled_by_task_or_by_slot_once_the_group_stands_still() {
        for (timing, settled) in [
            (Timing::Pooled, [12, 12, 20, 20, 33, 33]),
            (Timing::Witnessed, [11, 10, 10, 20, 13, 20]),
            (Timing::Own, [10; 6]),
        ] {
            let mut state = described(timing);
            let read = |state: &mut State| {
                for member in &mut state.members {
                    let slots = [11, 1, 0, 20, 13, 20].map(|running| Values::new(0, 10, running));
                    member.values[..6].copy_from_slice(&slots);
                }
                state.cancel_surpluses();
                let (latest, _) = state.members[1].latest_and_baseline();
                Vec::from_iter(latest.iter().map(|slot| slot.enabled))
            };
            state.switch(0, true).unwrap();
            assert_eq!(read(&mut state), [10; 6]);
            state.switch(0, false).unwrap();
            assert_eq!(
                [read(&mut state), read(&mut state)],
                [settled; 2],
                "{timing:?}"
            );
        }
    }
}

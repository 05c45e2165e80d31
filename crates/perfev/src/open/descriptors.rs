//! Carrying out plans, one task after another.

use std::fs::File;
use std::sync::Arc;

use perfev_core::Attr;

use super::explain::{self, Failure};
use super::hotplug::OpenedCpus;
use super::plan::{Lane, Placements, Plan, Timing};
use super::quirks::{self, Head};
use super::{Opener, Plain, Request, Site, TIMES};
use crate::host::{Fd, Host, Refusal, Scope, trial};
use crate::{Result, Target};

/// A task that keeps starting threads may do so between any two members of a group.
const GROUP_ATTEMPTS: usize = 100;
/// An open waits for its task's `exec`, and a signal ends that wait whatever `SA_RESTART` says.
const INTERRUPTED_ATTEMPTS: usize = 10_000;

/// The descriptors of each member: slot `i` is task `i / lanes` in lane `i % lanes`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) plan: Plan,
    /// Empty if the events watch CPUs.
    pub(crate) threads: Vec<u32>,
}

impl Shape {
    pub(crate) fn slots(&self) -> usize {
        self.threads.len().max(1) * self.plan.lanes.len()
    }

    pub(crate) fn slot(&self, slot: usize) -> (Option<u32>, Lane) {
        let lanes = &self.plan.lanes;
        (
            self.threads.get(slot / lanes.len()).copied(),
            lanes[slot % lanes.len()],
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OpenGroup {
    pub(crate) requests: Vec<Request>,
    pub(crate) shape: Arc<Shape>,
    /// By member, then by slot.
    pub(crate) descriptors: Vec<Vec<Fd>>,
    /// One per slot under [`Timing::Witnessed`].
    pub(crate) witnesses: Vec<Fd>,
    /// If its descriptors are tied to CPUs.
    pub(crate) cpus: Option<Arc<OpenedCpus>>,
    pub(crate) host: Host,
}

impl OpenGroup {
    /// What a plan would have made of [`alone`](super::alone)'s result.
    pub(crate) fn alone(request: Request, descriptor: Fd, thread: u32, host: Host) -> Self {
        let plan = Plan {
            lanes: vec![Lane {
                cpu: None,
                pmu: None,
            }],
            pmus: Vec::new(),
            timing: Timing::Own,
        };
        Self {
            requests: vec![request],
            shape: Arc::new(Shape {
                plan,
                threads: vec![thread],
            }),
            descriptors: vec![vec![descriptor]],
            witnesses: Vec::new(),
            cpus: None,
            host,
        }
    }
}

pub(super) struct Planned {
    pub(super) requests: Vec<Request>,
    pub(super) plan: Plan,
    pub(super) placements: Placements,
    pub(super) head: Option<Head>,
}

impl Planned {
    /// How many events the kernel's group has.
    fn in_kernel(&self) -> usize {
        let is_added = self.head.as_ref().is_some_and(|head| head.moved.is_none());
        self.requests.len() + usize::from(is_added)
    }

    /// A member's request, and its attr in one lane.
    fn member(&self, member: usize, lane: Lane) -> (&Request, Attr) {
        let request = &self.requests[member];
        let mut attr = request.attr.clone();
        if let Some(instance) = lane.pmu.and_then(|pmu| self.placements[member].get(pmu)) {
            instance.encoding.apply(&mut attr);
        }
        if member == 0 && self.head.is_some() {
            quirks::give_up_the_lead(&mut attr);
        }
        (request, attr)
    }
}

pub(super) struct Job<'t> {
    pub(super) groups: Vec<Planned>,
    pub(super) target: &'t Target,
    pub(super) host: &'t Host,
    pub(super) cgroup: Option<File>,
    pub(super) cpus: Option<Arc<OpenedCpus>>,
}

/// One group's descriptors so far.
struct Table {
    descriptors: Vec<Vec<Fd>>,
    witnesses: Vec<Fd>,
}

impl Table {
    fn truncate(&mut self, slots: usize) {
        self.descriptors
            .iter_mut()
            .rev()
            .for_each(|member| member.truncate(slots));
        self.witnesses.truncate(slots);
    }
}

pub(super) struct Attempt {
    threads: Vec<u32>,
    tables: Vec<Table>,
}

type Opened<'a, T> = Result<T, Box<Failure<'a>>>;

impl Job<'_> {
    /// Opens every group on each of `threads`, or without any on the CPUs.
    pub(super) fn open_all(
        &self,
        threads: &[u32],
        skip_exited: bool,
        opener: &mut dyn Opener,
    ) -> Result<Attempt> {
        self.try_open_all(threads, skip_exited, opener)
            .map_err(|failure| {
                opener.discard();
                self.explain(&failure, threads.len(), opener.ring_bytes())
            })
    }

    fn explain(
        &self,
        failure: &Failure<'_>,
        threads: usize,
        ring_bytes: Option<usize>,
    ) -> crate::Error {
        let per_task = self.groups.iter().map(|group| {
            let witnesses = usize::from(group.plan.timing == Timing::Witnessed);
            group.plan.lanes.len() * (group.in_kernel() + witnesses)
        });
        let needs = explain::Needs {
            descriptors: per_task.sum::<usize>() * threads.max(1),
            rings: self
                .groups
                .iter()
                .map(|group| group.plan.lanes.len())
                .max()
                .unwrap_or(1),
            ring_bytes: ring_bytes.unwrap_or(0),
        };
        failure.request.describe(
            explain::refusal(failure, self.target, needs, self.host),
            self.target,
        )
    }

    fn try_open_all(
        &self,
        threads: &[u32],
        skip_exited: bool,
        opener: &mut dyn Opener,
    ) -> Opened<'_, Attempt> {
        let table = |group: &Planned| Table {
            descriptors: vec![Vec::new(); group.requests.len()],
            witnesses: Vec::new(),
        };
        let mut attempt = Attempt {
            threads: Vec::new(),
            tables: self.groups.iter().map(table).collect(),
        };
        let mut last_exit = None;
        for index in 0..threads.len().max(1) {
            let thread = threads.get(index).copied();
            let mut groups = self.groups.iter().zip(&mut attempt.tables);
            match groups.try_for_each(|(group, table)| self.open_task(group, table, thread, opener))
            {
                Ok(()) => attempt.threads.extend(thread),
                Err(failure) if skip_exited && failure.is_exit() => {
                    for (group, table) in self.groups.iter().zip(&mut attempt.tables) {
                        table.truncate(attempt.threads.len() * group.plan.lanes.len());
                    }
                    last_exit = Some(failure);
                }
                Err(failure) => return Err(failure),
            }
        }
        match last_exit {
            Some(failure) if attempt.threads.is_empty() => Err(failure),
            _ => Ok(attempt),
        }
    }

    fn open_task<'a>(
        &'a self,
        group: &'a Planned,
        table: &mut Table,
        thread: Option<u32>,
        opener: &mut dyn Opener,
    ) -> Opened<'a, ()> {
        for &lane in &group.plan.lanes {
            let slot = table.descriptors[0].len();
            // A child born before the last member opens has a part of the group, which then fails
            // to grow with EINVAL or to be read with ECHILD.
            let may_race = group.in_kernel() > 1 && group.requests[0].attr.inherit();
            for attempts_left in (0..GROUP_ATTEMPTS).rev() {
                let result = self.open_slot(group, table, thread, lane, opener);
                let raced = may_race
                    && attempts_left > 0
                    && match &result {
                        Ok(()) => has_partial_copy(&table.descriptors[0][slot], &group.requests),
                        Err(failure) => {
                            failure.is_member && failure.error.raw_os_error() == Some(libc::EINVAL)
                        }
                    };
                if !raced {
                    result?;
                    break;
                }
                table.truncate(slot);
            }
        }
        Ok(())
    }

    fn open_slot<'a>(
        &'a self,
        group: &'a Planned,
        table: &mut Table,
        thread: Option<u32>,
        lane: Lane,
        opener: &mut dyn Opener,
    ) -> Opened<'a, ()> {
        let scope = self.scope(thread, lane);
        let (mut head, mut moved) = (None, None);
        if let Some(planned) = &group.head {
            let mut attr = planned.request.attr.clone();
            if let Some(encoding) = lane.pmu.and_then(|pmu| planned.encodings.get(pmu)) {
                encoding.apply(&mut attr);
            }
            head = Some(self.open_one((&planned.request, attr), scope, None, &mut Plain)?);
            moved = planned.moved;
        }
        for member in 0..group.requests.len() {
            let first = table.descriptors[0].last().filter(|_| member > 0);
            let leader = head.as_ref().or(first);
            let mut open = || self.open_one(group.member(member, lane), scope, leader, opener);
            let descriptor = match head.clone() {
                Some(head) if moved == Some(member) => Fd::Moved(head.into()),
                Some(head) if member == 0 => {
                    open()?.led_by(head, group.requests[0].read_format(), moved)
                }
                _ => open()?,
            };
            table.descriptors[member].push(descriptor);
        }
        if group.plan.timing == Timing::Witnessed {
            let request = &group.requests[0];
            let witness =
                self.open_one((request, witness(&request.attr)), scope, None, &mut Plain)?;
            table.witnesses.push(witness);
        }
        Ok(())
    }

    fn open_one<'a>(
        &'a self,
        (request, attr): (&'a Request, Attr),
        scope: Scope<'a>,
        leader: Option<&Fd>,
        opener: &mut dyn Opener,
    ) -> Opened<'a, Fd> {
        let site = Site {
            request,
            host: self.host,
            scope,
            leader: leader.map(Fd::leader_in_kernel),
        };
        uninterrupted(|| opener.open(&attr, site)).map_err(|error| {
            Box::new(Failure {
                error,
                request,
                attr,
                scope,
                is_member: leader.is_some(),
            })
        })
    }

    fn scope(&self, thread: Option<u32>, lane: Lane) -> Scope<'_> {
        Scope {
            thread,
            cpu: lane.cpu,
            cgroup: self.cgroup.as_ref(),
        }
    }

    /// Opens the last event of this job's one group in every slot of `open`.
    pub(super) fn extend(&self, open: &mut OpenGroup) -> Result<()> {
        let group = &self.groups[0];
        let member = group.requests.len() - 1;
        let in_slot = |(slot, leader): (usize, &Fd)| {
            let (thread, lane) = open.shape.slot(slot);
            let scope = self.scope(thread, lane);
            self.open_one(group.member(member, lane), scope, Some(leader), &mut Plain)
        };
        let descriptors: Opened<'_, Vec<_>> = open.descriptors[0]
            .iter()
            .enumerate()
            .map(in_slot)
            .collect();
        let descriptors = descriptors.map_err(|failure| {
            let needs = explain::Needs {
                descriptors: open.shape.slots() * (open.requests.len() + 1),
                rings: 0,
                ring_bytes: 0,
            };
            failure.request.describe(
                explain::refusal(&failure, self.target, needs, self.host),
                self.target,
            )
        })?;
        open.descriptors.push(descriptors);
        open.requests.push(group.requests[member].clone());
        open.requests[0].caveats = group.requests[0].caveats.clone();
        Ok(())
    }

    pub(super) fn finish(self, attempt: Attempt) -> Vec<OpenGroup> {
        let open = |(group, table): (Planned, Table)| OpenGroup {
            cpus: self
                .cpus
                .clone()
                .filter(|_| group.plan.lanes[0].cpu.is_some()),
            requests: group.requests,
            shape: Arc::new(Shape {
                plan: group.plan,
                threads: attempt.threads.clone(),
            }),
            descriptors: table.descriptors,
            witnesses: table.witnesses,
            host: self.host.clone(),
        };
        self.groups
            .into_iter()
            .zip(attempt.tables)
            .map(open)
            .collect()
    }
}

/// The limit is for a seccomp filter, which can give any errno for ever.
fn uninterrupted<T>(mut open: impl FnMut() -> Result<T, Refusal>) -> Result<T, Refusal> {
    for _ in 1..INTERRUPTED_ATTEMPTS {
        match open() {
            Err(error) if error.raw_os_error() == Some(libc::EINTR) => {}
            result => return result,
        }
    }
    open()
}

fn has_partial_copy(leader: &Fd, group: &[Request]) -> bool {
    let mut words = vec![0; group[0].read_format().size(group.len()) / 8];
    leader
        .read(&mut words)
        .is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
}

/// A dummy event that starts, ends and is inherited together with `leader`.
fn witness(leader: &Attr) -> Attr {
    let mut attr = trial::dummy();
    attr.set_read_format(TIMES.bits());
    attr.set_inherit(leader.inherit())
        .set_inherit_thread(leader.inherit_thread());
    attr.set_enable_on_exec(leader.enable_on_exec())
        .set_remove_on_exec(leader.remove_on_exec());
    attr
}

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::shared::GROUP_HEADER;
use super::values::Values;
use super::{Counter, Reading, Snapshot};
use crate::event::Software;
use crate::host::{Fd, Host};
use crate::open::{self, Opener, Request, TIMES};
use crate::{Builder, Caveat, Error, ReadFormat, Result, Target};

/// Events that count over exactly the same time, so that their ratios mean something.
///
/// The kernel puts a group on the PMU whole or not at all. Members share the group's target, and
/// stay in it when their [`Counter`]s are dropped.
///
/// ```
/// use perfev::{Builder, Group, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut group = Group::new()?;
/// let time = group.add(&Builder::new(Software::TASK_CLOCK))?;
/// let faults = group.add(&Builder::new(Software::PAGE_FAULTS))?;
///
/// group.enable()?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// group.disable()?;
///
/// let counts = group.read()?;
/// assert!(counts[&faults] > 0 && counts[&time] > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
pub struct Group {
    leader: Counter,
    /// One for each event, the leader first.
    entries: Vec<GroupEntry>,
    /// 1 if the leader is a dummy, which results leave out.
    hidden: usize,
    direct: Option<Direct>,
}

/// What it takes to use a group of single descriptors without its lock.
struct Direct {
    leader: Fd,
    words: Vec<u64>,
    baselines: Vec<Values>,
    /// The number of resets when the baselines were copied.
    resets: u64,
}

impl Builder {
    /// Opens a [`Group`] that this event leads. Its members share this target.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_group(&self) -> Result<Group> {
        Group::open(self)
    }
}

impl Group {
    /// The most events that a group holds, its leader included: as many as the kernel returns in
    /// one read whatever the options. A PMU's counters run out far sooner.
    pub const MAX_EVENTS: usize = open::MAX_GROUP;

    /// An empty, disabled group on the calling thread.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new() -> Result<Self> {
        Self::builder().build_group()
    }

    /// The builder of a leader that counts nothing. Set a target or options on it, then call
    /// [`build_group`](Builder::build_group).
    #[must_use]
    pub fn builder() -> Builder {
        Builder::new(Software::DUMMY)
    }

    pub(crate) fn open(leader: &Builder) -> Result<Self> {
        let mut group = Self::open_with(&[leader], &leader.target, &mut open::Plain)?;
        group.hidden = usize::from(group.leader.shared.lock().group.requests[0].is_dummy());
        Ok(group)
    }

    pub(super) fn open_with(
        builders: &[&Builder],
        target: &Target,
        opener: &mut dyn Opener,
    ) -> Result<Self> {
        let host = &Host::current();
        let mut requests = Request::group(builders, target, host)?;
        requests[0].add_read_format(ReadFormat::GROUP);
        let leader = Counter::lead(
            open::groups(vec![requests], target, host, opener)?.remove(0),
            target,
        );
        let mut group = Self {
            leader,
            entries: Vec::new(),
            hidden: 0,
            direct: None,
        };
        group.list_new_members()?;
        group.leader.start_if_asked()?;
        Ok(group)
    }

    /// Opens a member. Its own target is the default or the same as the group's.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::build`], and [`GroupTooLarge`](crate::ErrorKind::GroupTooLarge). The
    /// group is unchanged after an error.
    ///
    /// A group that inherits, or that spans kinds of core, is opened afresh with its new member. So
    /// adding to it is [`InvalidInput`](crate::ErrorKind::InvalidInput) once it has been enabled or
    /// given a filter or a BPF program. Its old and new descriptors are both open for a moment, and
    /// its events get new [ids](Counter::id).
    pub fn add(&mut self, member: &Builder) -> Result<Counter> {
        let shared = Arc::clone(&self.leader.shared);
        let mut guard = shared.lock();
        let state = &mut *guard;
        Request::check_room(&state.group.requests, &state.target)?;
        let request = Request::member(member, &state.group.requests[0], &state.target)?;
        if open::try_extend(&mut state.group, &request, &state.target)? {
            state.make_room();
        } else if shared.is_in_use.load(Ordering::Relaxed) || state.has_run() {
            let cause = "this group must open afresh to take a member, and it is in use already";
            let error = Error::invalid(
                cause,
                "add every member before enabling the group or setting filters",
            );
            return Err(request.describe(error, &state.target));
        } else {
            let mut requests = state.group.requests.clone();
            requests[0]
                .caveats
                .retain(|&caveat| caveat != Caveat::ThreadsMayBeMissing);
            requests.push(request);
            state.reopen(requests)?;
            self.entries.clear();
        }
        drop(guard);
        self.list_new_members()?;
        Ok(self.leader.sibling(self.entries.len() - 1))
    }

    fn list_new_members(&mut self) -> Result<()> {
        let state = self.leader.shared.lock();
        for (member, descriptors) in state
            .group
            .descriptors
            .iter()
            .enumerate()
            .skip(self.entries.len())
        {
            let id = descriptors[0]
                .id()
                .map_err(|error| state.failed(member, "get its id", &error))?;
            self.entries.push(GroupEntry {
                id,
                reading: Reading::default(),
            });
        }
        self.direct = state
            .sole_descriptor(TIMES | ReadFormat::GROUP)
            .map(|leader| Direct {
                leader,
                words: vec![0; GROUP_HEADER + self.entries.len()],
                baselines: vec![Values::default(); self.entries.len()],
                resets: u64::MAX,
            });
        Ok(())
    }

    /// The leader, whose count is in the group's results unless it is a dummy.
    #[must_use]
    pub fn leader(&self) -> &Counter {
        &self.leader
    }

    /// Starts every member at once.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`].
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        self.switch(true)
    }

    /// Stops every member at once.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`].
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        self.switch(false)
    }

    #[inline]
    fn switch(&mut self, on: bool) -> Result<()> {
        let direct = self.direct.as_ref().map(|direct| &direct.leader);
        self.leader.shared.switch(0, direct, on)
    }

    /// Sets every count and both times to zero.
    ///
    /// # Errors
    ///
    /// As for [`Counter::reading`].
    pub fn reset(&mut self) -> Result<()> {
        self.leader.shared.reset(None)
    }

    /// Every member's exact count.
    ///
    /// # Errors
    ///
    /// As for [`Counter::read`].
    #[inline]
    pub fn read(&mut self) -> Result<GroupData<'_>> {
        self.refresh()?;
        for entry in &self.entries[self.hidden..] {
            entry
                .reading
                .exact()
                .map_err(|error| self.leader.describe(error))?;
        }
        Ok(self.data())
    }

    /// Every member's count in any state. Ratios hold even if the group was time-shared.
    ///
    /// # Errors
    ///
    /// As for [`Counter::reading`].
    #[inline]
    pub fn reading(&mut self) -> Result<GroupData<'_>> {
        self.refresh()?;
        Ok(self.data())
    }

    /// A snapshot of each member from one read, in the order of [`GroupData::iter`].
    ///
    /// # Errors
    ///
    /// As for [`Counter::reading`].
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        Ok(self.leader.group_snapshots()?.split_off(self.hidden))
    }

    /// The ways in which the counts fall short of the target, as for [`Counter::caveats`].
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        self.leader.caveats()
    }

    #[inline]
    fn data(&self) -> GroupData<'_> {
        GroupData {
            serial: self.leader.shared.serial,
            hidden: self.hidden,
            entries: Cow::Borrowed(&self.entries),
        }
    }

    /// Each member's values at its last reset, if the group has single descriptors.
    #[inline]
    pub(super) fn direct_baselines(&mut self) -> Option<&[Values]> {
        let direct = self.direct.as_mut()?;
        if direct.resets != self.leader.shared.resets.load(Ordering::Relaxed) {
            direct.copy_baselines(&self.leader);
        }
        Some(&direct.baselines)
    }

    #[inline]
    fn refresh(&mut self) -> Result<()> {
        self.direct_baselines();
        if let Some(Direct {
            leader,
            words,
            baselines,
            ..
        }) = &mut self.direct
            && leader.read(words).is_ok_and(|len| len == words.len())
            && let [_, enabled, running, ref counts @ ..] = words[..]
        {
            for ((entry, &count), baseline) in self.entries.iter_mut().zip(counts).zip(baselines) {
                entry.reading = Values::new(count, enabled, running).since(baseline);
            }
            return Ok(());
        }
        self.refresh_all()
    }

    fn refresh_all(&mut self) -> Result<()> {
        let mut state = self.leader.shared.lock();
        state.read(0)?;
        for (member, entry) in self.entries.iter_mut().enumerate() {
            entry.reading = state.reading(member);
        }
        Ok(())
    }
}

impl Direct {
    #[cold]
    fn copy_baselines(&mut self, leader: &Counter) {
        let state = leader.shared.lock();
        self.resets = leader.shared.resets.load(Ordering::Relaxed);
        for (member, baseline) in self.baselines.iter_mut().enumerate() {
            *baseline = state.first_baseline(member);
        }
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self.entries.len() - self.hidden;
        f.debug_struct("Group")
            .field("leader", &self.leader)
            .field("members", &members)
            .finish_non_exhaustive()
    }
}

/// The counts from one read of a [`Group`]. Index it with a member's [`Counter`].
///
/// It borrows the group, so that a read allocates nothing. To keep it across the next read, call
/// [`into_owned`](Self::into_owned):
///
/// ```
/// fn twice(group: &mut perfev::Group) -> perfev::Result<bool> {
///     let first = group.read()?.into_owned();
///     Ok(group.read()?.len() == first.len())
/// }
/// ```
///
/// ```compile_fail,E0499
/// fn twice(group: &mut perfev::Group) -> perfev::Result<bool> {
///     let first = group.read()?;
///     Ok(group.read()?.len() == first.len())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct GroupData<'a> {
    serial: u64,
    hidden: usize,
    entries: Cow<'a, [GroupEntry]>,
}

impl GroupData<'_> {
    /// The entry of `member`, or `None` if it was not in the group at the time.
    #[inline]
    #[must_use]
    pub fn get(&self, member: &Counter) -> Option<&GroupEntry> {
        self.entries
            .get(member.member)
            .filter(|_| member.shared.serial == self.serial)
    }

    /// The entries in the order in which the members were added.
    #[inline]
    pub fn iter(&self) -> std::slice::Iter<'_, GroupEntry> {
        self.entries[self.hidden..].iter()
    }

    /// How many entries there are.
    #[must_use]
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether the group has no members.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// For how long the group should have been counting.
    #[must_use]
    pub fn time_enabled(&self) -> std::time::Duration {
        self.entries[0].reading.time_enabled()
    }

    /// For how long it was counting.
    #[must_use]
    pub fn time_running(&self) -> std::time::Duration {
        self.entries[0].reading.time_running()
    }

    /// A copy that does not borrow the group.
    #[must_use]
    pub fn into_owned(self) -> GroupData<'static> {
        GroupData {
            serial: self.serial,
            hidden: self.hidden,
            entries: Cow::Owned(self.entries.into_owned()),
        }
    }
}

/// The member's [`value`](GroupEntry::value).
///
/// # Panics
///
/// If the counter was not in the group at the time of the read.
impl Index<&Counter> for GroupData<'_> {
    type Output = u64;

    #[inline]
    #[track_caller]
    fn index(&self, member: &Counter) -> &u64 {
        &self
            .get(member)
            .expect("the counter is a member of the group that was read")
            .reading
            .count
    }
}

impl<'a> IntoIterator for &'a GroupData<'_> {
    type Item = &'a GroupEntry;
    type IntoIter = std::slice::Iter<'a, GroupEntry>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// One member's part of a [`GroupData`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupEntry {
    id: u64,
    reading: Reading,
}

impl GroupEntry {
    /// What was counted. After [`Group::read`] it is exact.
    #[inline]
    #[must_use]
    pub fn value(&self) -> u64 {
        self.reading.count()
    }

    /// The count with its times and its estimate.
    #[inline]
    #[must_use]
    pub fn reading(&self) -> Reading {
        self.reading
    }

    /// The member's [`id`](Counter::id).
    #[inline]
    #[must_use]
    pub fn id(&self) -> u64 {
        self.id
    }
}

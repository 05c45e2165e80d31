use std::borrow::Cow;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use perfev_core::Descriptor;

use super::state::State;
use super::switching::start_member;
use super::values::Values;
use super::{Counter, Reading, Snapshot, owned};
use crate::event::Software;
use crate::host::Host;
use crate::open::{self, Opener, Request, TIMES};
use crate::target::Tasks;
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
    leader: Arc<Descriptor>,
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
        let mut group = Group::open_with(&[self], &self.target, &mut open::Plain)?;
        group.hidden = usize::from(group.leader.with_request(Request::is_dummy));
        Ok(group)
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

    pub(super) fn open_with(
        builders: &[&Builder],
        target: &Target,
        opener: &mut dyn Opener,
    ) -> Result<Self> {
        let host = &Host::current();
        let mut requests = Request::group(builders, target, host)?;
        requests[0].add_read_format(ReadFormat::GROUP);
        let group = open::groups(vec![requests], target, host, opener)?.remove(0);
        let leader = Counter::lead(group, target, target.command_watch(host));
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
        let shared = &self.leader.shared;
        // Opening takes long, so it works on a copy. Members may be changed meanwhile.
        let is_reopened = loop {
            let (mut group, mut target, edits) =
                shared.with(|state| (state.group().clone(), state.target().clone(), state.edits()));
            Request::check_room(&group.requests, &target)?;
            let request = Request::member(member, &group.requests[0], &target)?;
            if open::try_extend(&mut group, &request, &target)? {
                shared.with(|state| state.extend(group));
                break false;
            }
            let check_unused = |state: &mut State| match shared.is_on() || state.is_in_use() {
                true => Err(request.describe(in_use(), state.target())),
                false => Ok(()),
            };
            shared.with(check_unused)?;
            // The group may have moved to another thread since it opened on "this" one.
            if target.tasks == Tasks::ThisThread {
                target.tasks = Tasks::Threads(group.shape.threads.clone());
            }
            let caveats = &mut group.requests[0].caveats;
            caveats.retain(|&caveat| caveat != Caveat::ThreadsMayBeMissing);
            group.requests.push(request.clone());
            let fresh = open::groups(vec![group.requests], &target, &group.host, &mut open::Plain)?;
            let replaced = shared.with(|state| {
                check_unused(state)?;
                let fresh = fresh.into_iter().next().filter(|_| state.edits() == edits);
                Ok::<_, Error>(fresh.map(|fresh| state.replace(fresh)))
            });
            if replaced?.is_some() {
                break true;
            }
        };
        owned::register(shared);
        if is_reopened {
            self.entries.clear();
        }
        self.list_new_members()?;
        let member = self.entries.len() - 1;
        start_member(&self.leader.shared, member)?;
        Ok(self.leader.sibling(member))
    }

    fn list_new_members(&mut self) -> Result<()> {
        let len = self
            .leader
            .shared
            .with(|state| state.group().requests.len());
        for member in self.entries.len()..len {
            self.entries.push(GroupEntry {
                id: self.leader.sibling(member).id()?,
                reading: Reading::default(),
            });
        }
        self.direct = self.leader.shared.lone_descriptor().map(|leader| Direct {
            leader,
            words: vec![0; (TIMES | ReadFormat::GROUP).size(len) / 8],
            baselines: vec![Values::default(); len],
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
        match &self.direct {
            Some(direct) if self.leader.shared.switch_alone(&direct.leader, on) => Ok(()),
            _ => self.leader.switch_all(on),
        }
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
            serial: self.leader.shared.serial(),
            hidden: self.hidden,
            entries: Cow::Borrowed(&self.entries),
        }
    }

    /// Each member's values at its last reset, if the group has single descriptors.
    #[inline]
    pub(super) fn direct_baselines(&mut self) -> Option<&[Values]> {
        let direct = self.direct.as_mut()?;
        self.leader
            .shared
            .update_baselines(&mut direct.baselines, &mut direct.resets);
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
        self.leader.shared.read(0, |state| {
            for (member, entry) in self.entries.iter_mut().enumerate() {
                entry.reading = state.reading(member);
            }
        })
    }
}

fn in_use() -> Error {
    Error::invalid(
        "this group must open afresh to take a member, and it is in use already",
        "add every member before enabling the group or setting filters",
    )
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
            .filter(|_| member.shared.serial() == self.serial)
    }

    /// The entries in the order in which the members were added.
    #[inline]
    pub fn iter(&self) -> std::slice::Iter<'_, GroupEntry> {
        self.entries[self.hidden..].iter()
    }

    /// The leader's entry. That of [`Group::new`]'s dummy counts nothing.
    #[inline]
    #[must_use]
    pub fn leader(&self) -> &GroupEntry {
        &self.entries[0]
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

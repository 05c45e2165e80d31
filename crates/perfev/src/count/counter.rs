use std::sync::Arc;
use std::time::Instant;
use std::{fmt, slice};

use perfev_core::Descriptor;

use super::shared::Shared;
use super::values::Values;
use super::{Births, Reading, Snapshot, owned, switch_together};
use crate::event::Event;
use crate::host::{ExecWatch, Host};
use crate::open::{self, OpenGroup, Opener, Request, TIMES};
use crate::{Builder, Caveat, Error, ReadFormat, Result, Target};

/// One event, counted on every thread, CPU and kind of core of its target.
///
/// It comes from [`Builder::build`], or as a member from [`Group::add`](crate::Group::add). Its
/// counts stay readable after the target has exited.
///
/// ```
/// use perfev::{Builder, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut faults = Builder::new(Software::PAGE_FAULTS).build()?;
/// faults.enable()?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// faults.disable()?;
/// assert!(faults.read()? > 0);
///
/// faults.reset()?;
/// assert_eq!(faults.read()?, 0);
/// # Ok::<(), perfev::Error>(())
/// ```
pub struct Counter {
    pub(super) shared: Arc<Shared>,
    pub(super) member: usize,
    /// With one descriptor and no other handle, that descriptor and its baseline.
    pub(super) direct: Option<(Arc<Descriptor>, Values)>,
}

impl Builder {
    /// Opens a [`Counter`].
    ///
    /// # Errors
    ///
    /// Nothing stays open after an error. The usual kinds are [`NoPmu`], [`UnsupportedEvent`],
    /// [`Unsupported`], [`PermissionDenied`], [`TargetNotFound`], [`ResourceLimit`] and
    /// [`InvalidInput`].
    ///
    /// [`NoPmu`]: crate::ErrorKind::NoPmu
    /// [`UnsupportedEvent`]: crate::ErrorKind::UnsupportedEvent
    /// [`Unsupported`]: crate::ErrorKind::Unsupported
    /// [`PermissionDenied`]: crate::ErrorKind::PermissionDenied
    /// [`TargetNotFound`]: crate::ErrorKind::TargetNotFound
    /// [`ResourceLimit`]: crate::ErrorKind::ResourceLimit
    /// [`InvalidInput`]: crate::ErrorKind::InvalidInput
    pub fn build(&self) -> Result<Counter> {
        let (host, target) = (Host::current(), &self.target);
        let request = Request::boxed_leader(self, target, &host)?;
        let alone = (!is_breakpoint(&request) && !request.attr.inherit())
            .then(|| open::alone(&request, target, &host));
        let Some((descriptor, thread)) = alone.flatten() else {
            return Counter::open_with(*request, target, &host, &mut open::Plain);
        };
        let starts_enabled = request.starts_enabled;
        let mut counter = Counter {
            direct: descriptor.plain().map(|plain| (plain, Values::default())),
            shared: Shared::alone(request, descriptor, thread, host),
            member: 0,
        };
        if starts_enabled {
            counter.enable()?;
        }
        Ok(counter)
    }
}

fn is_breakpoint(request: &Request) -> bool {
    request.attr.event_type() == perfev_sys::PERF_TYPE_BREAKPOINT
}

impl Counter {
    pub(super) fn open_with(
        request: Request,
        target: &Target,
        host: &Host,
        opener: &mut dyn Opener,
    ) -> Result<Self> {
        let group = open::groups(vec![vec![request]], target, host, opener)?.remove(0);
        let mut counter = Self::lead(group, target, target.command_watch(host));
        counter.direct = counter
            .shared
            .lone_descriptor()
            .filter(|_| counter.with_request(Request::read_format) == TIMES)
            .map(|leader| (leader, Values::default()));
        counter.start_if_asked()?;
        Ok(counter)
    }

    /// The handle to an open group's leader.
    pub(super) fn lead(group: OpenGroup, target: &Target, execs: Option<Arc<ExecWatch>>) -> Self {
        let leader = &group.requests[0];
        let minds_state = leader.read_format().contains(ReadFormat::GROUP) || is_breakpoint(leader);
        let shared = Shared::new(group, target, execs);
        if minds_state {
            owned::register(&shared);
        }
        Self {
            shared,
            member: 0,
            direct: None,
        }
    }

    /// A handle to another event of this counter's group.
    pub(crate) fn sibling(&self, member: usize) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            member,
            direct: None,
        }
    }

    /// A handle to each event of an open group, leader first.
    pub(crate) fn each(group: OpenGroup, target: &Target) -> Vec<Self> {
        let members = 0..group.requests.len();
        let leader = Self::lead(group, target, None);
        members.map(|member| leader.sibling(member)).collect()
    }

    pub(super) fn with_request<T>(&self, look: impl FnOnce(&Request) -> T) -> T {
        self.shared
            .with(|state| look(&state.group().requests[self.member]))
    }

    pub(crate) fn starts_enabled(&self) -> bool {
        self.with_request(|request| request.starts_enabled)
    }

    pub(super) fn start_if_asked(&mut self) -> Result<()> {
        if self.starts_enabled() {
            self.enable()
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.member == 0
    }

    /// Starts counting, or goes on. A member of a group counts while both it and the group are
    /// enabled, and is enabled from the start. Its times are the group's.
    ///
    /// A [pinned](Builder::pinned) event that found no room tries again. The kernel keeps no record
    /// of the time that it has missed, so [`reset`](Self::reset) it afterwards.
    ///
    /// # Errors
    ///
    /// If the kernel refuses, as it does once the event's PMU has been removed.
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        self.switch(true)
    }

    /// Stops counting, and keeps the count.
    ///
    /// # Errors
    ///
    /// As for [`enable`](Self::enable).
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        self.switch(false)
    }

    #[inline]
    fn switch(&mut self, on: bool) -> Result<()> {
        match &self.direct {
            Some((leader, _)) if self.shared.switch_alone(leader, on) => Ok(()),
            _ => self.switch_all(on),
        }
    }

    /// It also explains a failure of the short way.
    #[inline(never)]
    pub(super) fn switch_all(&self, on: bool) -> Result<()> {
        switch_together([self].into_iter(), on, Births::InOtherProcesses)
    }

    /// Sets the count and both times to zero, including what exited children have added.
    ///
    /// # Errors
    ///
    /// As for [`reading`](Self::reading).
    pub fn reset(&mut self) -> Result<()> {
        self.shared.reset(Some(self.member))?;
        if let Some((_, baseline)) = &mut self.direct {
            self.shared.copy_baselines(slice::from_mut(baseline));
        }
        Ok(())
    }

    /// The exact count.
    ///
    /// # Errors
    ///
    /// [`TimeShared`](crate::ErrorKind::TimeShared) or [`NeverRan`](crate::ErrorKind::NeverRan) if
    /// there is none, and those of [`reading`](Self::reading).
    #[inline]
    pub fn read(&self) -> Result<u64> {
        self.reading()?
            .exact()
            .map_err(|error| self.describe(error))
    }

    /// The count in any state, with its times and an estimate where it was time-shared.
    ///
    /// # Errors
    ///
    /// [`NotScheduled`](crate::ErrorKind::NotScheduled) for a pinned event that found no room.
    #[inline]
    pub fn reading(&self) -> Result<Reading> {
        if let Some((descriptor, baseline)) = &self.direct {
            let mut words = [0; 3];
            if let Ok(3) = descriptor.read(&mut words) {
                let [count, enabled, running] = words;
                return Ok(Values::new(count, enabled, running).since(baseline));
            }
        }
        self.read_all()
    }

    fn read_all(&self) -> Result<Reading> {
        self.shared
            .read(self.member, |state| state.reading(self.member))
    }

    /// The state now, to subtract from a later one or to split by CPU, thread or kind of core.
    ///
    /// # Errors
    ///
    /// As for [`reading`](Self::reading).
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.shared.read(self.member, |state| {
            state.snapshot(self.member, Instant::now())
        })
    }

    /// A snapshot of each event of this counter's group, leader first, from one read.
    pub(crate) fn group_snapshots(&self) -> Result<Vec<Snapshot>> {
        self.shared.read(self.member, |state| {
            let (members, at) = (0..state.group().requests.len(), Instant::now());
            members.map(|member| state.snapshot(member, at)).collect()
        })
    }

    /// A snapshot that tells the CPUs and threads even if the counter cannot be read.
    pub(crate) fn outline(&self) -> Snapshot {
        self.shared
            .with(|state| state.snapshot(self.member, Instant::now()))
    }

    /// The event.
    #[must_use]
    pub fn event(&self) -> Event {
        self.with_request(|request| request.event.clone())
    }

    /// The ways in which the count falls short of its target. Usually there are none.
    ///
    /// Some can arise at any time, so ask after reading.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = self.caveats_at_opening();
        if self.have_cpus_changed() == Some(true) {
            caveats.push(Caveat::CpusChanged);
        }
        let inherits = self.shared.followed().is_some();
        caveats.extend(self.shared.execs().and_then(|execs| execs.caveat(inherits)));
        caveats
    }

    pub(crate) fn caveats_at_opening(&self) -> Vec<Caveat> {
        self.shared
            .with(|state| state.group().requests[0].caveats.clone())
    }

    /// `None` if it does not depend on the CPUs.
    pub(crate) fn have_cpus_changed(&self) -> Option<bool> {
        let cpus = |group: &OpenGroup| Some((group.cpus.clone()?, group.host.clone()));
        let (cpus, host) = self.shared.with(|state| cpus(state.group()))?;
        Some(cpus.have_changed(&host))
    }

    #[cold]
    pub(crate) fn describe(&self, error: Error) -> Error {
        self.shared.with(|state| state.describe(self.member, error))
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, slots) = self
            .shared
            .with(|state| (state.target().to_string(), state.group().shape.slots()));
        f.debug_struct("Counter")
            .field(
                "event",
                &self.with_request(|request| request.name().to_owned()),
            )
            .field("target", &target)
            .field("descriptors", &slots)
            .finish_non_exhaustive()
    }
}

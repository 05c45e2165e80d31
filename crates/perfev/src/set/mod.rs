//! A list of named events, opened, switched and read together.

mod count;
mod counts;
#[cfg(any(test, feature = "mock"))]
mod made;
mod metric;
mod opening;
mod table;

use std::sync::Arc;
use std::time::{Duration, Instant};

use perfev_core::Attr;

pub use count::Count;
use count::{Label, Outcome};
pub use counts::Counts;
pub use metric::Metric;
use opening::{Opened, Tolerance};
#[cfg(all(test, feature = "serde"))]
pub(crate) use table::tests::counts_of;

use crate::count::{Births, switch_together};
use crate::host::{ExecWatch, Host};
use crate::spec::EventList;
use crate::{Caveat, Counter, ErrorKind, Result, Target};

/// Counts a list of events, and reports them by name, with units and derived metrics.
///
/// ```
/// use perfev::{CounterSet, Target};
/// # perfev_testkit::require!(PerfEvents);
///
/// let events = "{cycles,instructions},page-faults,task-clock".parse()?;
/// let mut set = CounterSet::open_available(&events, &Target::this_thread())?;
/// let (_, counts) = set.measure(|| std::hint::black_box(vec![1u8; 1 << 20]))?;
///
/// assert!(counts["page-faults"].exact()? > 0);
/// println!("{counts}");
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// Events in braces count over exactly the same time. Other events are enabled one after another,
/// so each sees a little of the enabling and disabling of those that follow it in the list.
#[derive(Debug)]
pub struct CounterSet {
    /// For each entry of the list. That of an open event is filled in by each read.
    entries: Vec<(Arc<Label>, Outcome)>,
    /// Each group's leader, and the entry of each of its events.
    groups: Vec<(Counter, Vec<usize>)>,
    caveats: Vec<Caveat>,
    target: Target,
    /// With whether the events follow children.
    execs: Option<(Arc<ExecWatch>, bool)>,
    /// What had been counted at the last reset.
    baseline: Option<Counts>,
    time_counted: Duration,
    enabled_at: Option<Instant>,
}

impl CounterSet {
    /// Opens every event of the list on `target`, disabled.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`](crate::Builder::build), if any event fails.
    pub fn open(events: &EventList, target: &Target) -> Result<Self> {
        Self::open_with(events, target, Tolerance::None)
    }

    /// Opens those events that this machine and user can count. The [`Count`] of each of the others
    /// has its [error](Count::error), and its group goes on without it.
    ///
    /// # Errors
    ///
    /// If nothing can be counted on the target, or descriptors run out.
    pub fn open_available(events: &EventList, target: &Target) -> Result<Self> {
        Self::open_with(events, target, Tolerance::MissingEvents)
    }

    fn open_with(events: &EventList, target: &Target, tolerance: Tolerance) -> Result<Self> {
        let host = &Host::current();
        let Opened { groups, refusals } = opening::open(events, target, host, tolerance)?;
        let entries = events.entries().map(Label::of);
        let mut set = Self {
            entries: entries.map(|label| (label, Outcome::WallClock)).collect(),
            groups: Vec::with_capacity(groups.len()),
            caveats: Vec::new(),
            target: target.clone(),
            execs: None,
            baseline: None,
            time_counted: Duration::ZERO,
            enabled_at: None,
        };
        for (entry, error) in refusals {
            set.entries[entry].1 = Outcome::Failed(error);
        }
        let listed = Vec::from_iter(events.entries());
        for (group, entries) in groups {
            if let Some(kind) = &group.requests[0].core_kind {
                for &entry in &entries {
                    set.entries[entry].0 = Label::on(listed[entry], Some(kind.clone()));
                }
            }
            let leader = Counter::each(group, target).swap_remove(0);
            for caveat in leader.caveats_at_opening() {
                if !set.caveats.contains(&caveat) {
                    set.caveats.push(caveat);
                }
            }
            if leader.starts_enabled() || target.awaits_exec() {
                set.enabled_at.get_or_insert_with(Instant::now);
            }
            set.groups.push((leader, entries));
        }
        let attr = set
            .groups
            .iter()
            .map(|(leader, _)| leader.attr())
            .max_by_key(Attr::inherit);
        set.execs = attr.and_then(|attr| Some((target.exec_watch(&attr, host)?, attr.inherit())));
        set.switch(true, Counter::starts_enabled)?;
        Ok(set)
    }

    /// Sets a [filter](Counter::set_filter) on the event at this place among the list's entries.
    /// One that did not open keeps its own error.
    ///
    /// # Errors
    ///
    /// As for [`Counter::set_filter`], and if the place holds no event of the kernel's.
    pub fn set_filter(&self, entry: usize, filter: &str) -> Result<()> {
        let mut groups = self.groups.iter();
        let member = groups.find_map(|(leader, entries)| {
            Some(leader.sibling(entries.iter().position(|&each| each == entry)?))
        });
        match (member, self.entries.get(entry)) {
            (Some(member), _) => member.set_filter(filter),
            (None, Some((_, Outcome::Failed(_)))) => Ok(()),
            _ => Err(crate::Error::invalid(
                format!("entry {entry} of the list is no event of the kernel's"),
                "filter a tracepoint or a probe",
            )),
        }
    }

    /// Starts counting, or goes on. On a [held command](crate::HeldCommand) it only restarts the
    /// wall clock, since the events switch on at `exec`. Likewise, the first call leaves events
    /// with [`enable_on_exec`](crate::Builder::enable_on_exec) to wait for it.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`].
    pub fn enable(&mut self) -> Result<()> {
        if self.target.awaits_exec() {
            self.enabled_at = Some(Instant::now());
            return Ok(());
        }
        let is_first = self.enabled_at.is_none() && self.time_counted.is_zero();
        self.enabled_at.get_or_insert_with(Instant::now);
        self.switch(true, |leader| !(is_first && leader.attr().enable_on_exec()))
    }

    /// Stops counting, and keeps the counts.
    ///
    /// # Errors
    ///
    /// As for [`Counter::disable`].
    pub fn disable(&mut self) -> Result<()> {
        self.switch(false, |_| true)?;
        self.time_counted = self.elapsed();
        self.enabled_at = None;
        Ok(())
    }

    fn switch(&self, on: bool, is_due: impl Fn(&Counter) -> bool + Copy) -> Result<()> {
        let leaders = self.groups.iter().map(|(leader, _)| leader);
        switch_together(
            leaders.filter(move |leader| is_due(leader)),
            on,
            Births::InOtherProcesses,
        )
    }

    fn elapsed(&self) -> Duration {
        self.time_counted + self.enabled_at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Sets every count and the elapsed time to zero. It neither starts nor stops counting.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn reset(&mut self) -> Result<()> {
        self.baseline = Some(self.read_since_opening()?);
        Ok(())
    }

    /// What has been counted since the set was opened or reset. For a span, see [`Counts::since`].
    ///
    /// # Errors
    ///
    /// If the kernel refuses a read. A pinned event that found no room fails only its own
    /// [`Count`].
    pub fn read(&self) -> Result<Counts> {
        let counts = self.read_since_opening()?;
        match &self.baseline {
            Some(baseline) => counts.since(baseline),
            None => Ok(counts),
        }
    }

    fn read_since_opening(&self) -> Result<Counts> {
        let mut entries = self.entries.clone();
        let mut outlines = Vec::new();
        let started = || {
            self.execs
                .iter()
                .try_for_each(|(execs, _)| execs.check_start())
        };
        for (leader, members) in &self.groups {
            match leader
                .group_snapshots()
                .and_then(|all| started().map(|()| all))
            {
                Ok(snapshots) => {
                    outlines.push(snapshots[0].clone());
                    for (&entry, snapshot) in members.iter().zip(snapshots) {
                        entries[entry].1 = Outcome::between(None, snapshot)?;
                    }
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotScheduled | ErrorKind::NeverRan) =>
                {
                    outlines.push(leader.outline());
                    for &entry in members {
                        entries[entry].1 = Outcome::Failed(error.clone());
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Counts::new(
            entries,
            outlines,
            self.elapsed(),
            self.caveats(),
        ))
    }

    /// The ways in which the counts fall short of the target, as for [`Counter::caveats`].
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = self.caveats.clone();
        let mut leaders = self.groups.iter().map(|(leader, _)| leader);
        if leaders.find_map(Counter::have_cpus_changed) == Some(true) {
            caveats.push(Caveat::CpusChanged);
        }
        caveats.extend(
            self.execs
                .as_ref()
                .and_then(|(execs, inherits)| execs.caveat(*inherits)),
        );
        caveats
    }

    /// Counts while `work` runs, and nothing from before. The set ends up disabled, even if `work`
    /// panics.
    ///
    /// What is counted is the set's target, whichever thread calls this.
    ///
    /// ```
    /// use perfev::{CounterSet, HeldCommand};
    /// # perfev_testkit::require!(PerfEvents, Tool("true"));
    ///
    /// let held = HeldCommand::spawn(std::process::Command::new("true"))?;
    /// let mut set = CounterSet::open(&"page-faults".parse()?, &held.target())?;
    /// let (status, counts) = set.measure(|| held.release()?.wait())?;
    /// assert!(status?.success() && counts["page-faults"].exact()? > 0);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`enable`](Self::enable) and [`read`](Self::read).
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Counts)> {
        if self.enabled_at.is_some() {
            self.disable()?;
        }
        let before = self.read()?;
        let guard = DisableOnDrop(self);
        guard.0.enable()?;
        let output = work();
        std::mem::forget(guard);
        self.disable()?;
        Ok((output, self.read()?.since(&before)?))
    }
}

struct DisableOnDrop<'a>(&'a mut CounterSet);

impl Drop for DisableOnDrop<'_> {
    fn drop(&mut self) {
        // Another error or a panic is already on its way to the caller.
        let _ = self.0.disable();
    }
}

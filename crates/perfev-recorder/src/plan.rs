//! From settings to open samplers.

use perfev::events::{Entry, EventList, Software};
use perfev::sample::SampledEvent;
use perfev::{Builder, Counter, CpuSet, ErrorKind, FlightRecorder, Sampler, SamplerBuilder};

use crate::fields::Fields;
use crate::{CallGraph, Error, Notice, Rate, RecorderBuilder, Result};

/// What every user may lock for each CPU.
const SMALLEST_RING_BYTES: usize = 512 << 10;

/// Larger rings are tried first, since they ride out the moments when the recorder has no CPU.
const RING_BYTES: usize = 2 << 20;
const DWARF_RING_BYTES: usize = 4 << 20;
const RING_BYTES_OVER_ALL_CPUS: usize = 256 << 20;

/// For the rings of the event that follows names and mappings, if that is an extra one.
const TRACKER_BYTES: usize = 1 << 20;
const SMALLEST_TRACKER_BYTES: usize = 16 << 10;

/// Waking at this mark, or at a quarter of a small ring, leaves most of the ring as headroom.
const WAKE_AT_BYTES: usize = 256 << 10;

/// Open events, all still disabled.
#[derive(Debug)]
pub(crate) struct Opened {
    /// The one with the user's events first, unless those are in `flight`. The last reports names
    /// and mappings.
    pub(crate) samplers: Vec<Sampler>,
    pub(crate) flight: Option<FlightRecorder>,
    /// The name of each of the user's groups, in order.
    pub(crate) group_names: Vec<Option<String>>,
    pub(crate) notices: Vec<Notice>,
    _anchor: Option<Counter>,
}

impl Opened {
    /// The user's events, then the recorder's own.
    pub(crate) fn events(&self) -> impl Iterator<Item = &SampledEvent> {
        let overwritten = self.flight.iter().flat_map(FlightRecorder::events);
        overwritten.chain(self.samplers.iter().flat_map(Sampler::events))
    }

    /// The same, in their groups.
    pub(crate) fn groups(&self) -> Vec<Vec<&SampledEvent>> {
        let events: Vec<_> = self.events().collect();
        let groups = events.chunk_by(|_, next| !next.is_leader());
        groups.map(<[_]>::to_vec).collect()
    }

    /// The sampler that reports names and mappings.
    pub(crate) fn tracker(&self) -> &Sampler {
        &self.samplers[self.samplers.len() - 1]
    }
}

pub(crate) fn open(settings: &RecorderBuilder) -> Result<Opened> {
    check(settings)?;
    let mut plan = Plan::new(settings)?;
    if !plan.groups.is_empty() {
        return plan.open();
    }
    plan.groups = vec![default_event("cycles", "P", settings)?];
    match plan.open() {
        Err(Error::Events(error)) if is_missing(&error) && !needs_pmu(settings) => {
            plan.groups = vec![default_event("cpu-clock", "", settings)?];
            plan.notices.push(Notice::SamplesClock);
            plan.open()
        }
        outcome => outcome,
    }
}

fn check(settings: &RecorderBuilder) -> Result<()> {
    let fault = if settings.call_graph == Some(CallGraph::Lbr) && !settings.branches.is_empty() {
        "the CPU keeps either calls or branches; take call chains by frame pointers or unwinding"
    } else if settings.off_cpu && settings.overwrite {
        "waits cannot be recorded in rings that overwrite: each CPU's would forget other switches"
    } else if matches!(settings.rate, Some(Rate::Hertz(0) | Rate::Period(0))) {
        "a rate of 0 takes no samples"
    } else {
        return Ok(());
    };
    Err(Error::settings(fault))
}

fn is_missing(error: &perfev::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NoPmu | ErrorKind::UnsupportedEvent | ErrorKind::Unsupported
    )
}

fn needs_pmu(settings: &RecorderBuilder) -> bool {
    settings.call_graph == Some(CallGraph::Lbr) || !settings.branches.is_empty()
}

/// It follows perf's rule: kernel mode where that is permitted, and otherwise `:u` in its name.
fn default_event(name: &str, precision: &str, settings: &RecorderBuilder) -> Result<Group> {
    let (modes, suffix) = match settings.only_mode.is_some() || is_kernel_permitted() {
        true => ("ukh", ""),
        false => ("u", ":u"),
    };
    let list: EventList = format!("{name}/name='{name}{suffix}'/{modes}{precision}").parse()?;
    Ok(Group {
        entries: list.entries().cloned().collect(),
        ..Group::default()
    })
}

fn is_kernel_permitted() -> bool {
    let probe = Builder::new(Software::DUMMY).include_kernel().build();
    !probe.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

pub(crate) fn kernel_lacks_build_ids() -> bool {
    let probe = Builder::new(Software::DUMMY).build_id(true).build();
    probe.is_err_and(|error| error.kind() == ErrorKind::Unsupported)
}

#[derive(Clone, Debug, Default)]
struct Group {
    entries: Vec<Entry>,
    name: Option<String>,
    filter: Option<String>,
    may_split: bool,
}

struct Plan<'a> {
    settings: &'a RecorderBuilder,
    groups: Vec<Group>,
    online: CpuSet,
    ring_bytes: usize,
    tracker_bytes: usize,
    is_kernel_recent: bool,
    /// Whether an event of its own reports names and mappings, and not the user's first.
    has_tracker: bool,
    has_stacks_of_waits: bool,
    notices: Vec<Notice>,
}

impl<'a> Plan<'a> {
    fn new(settings: &'a RecorderBuilder) -> Result<Self> {
        let online = CpuSet::online()?;
        let share = RING_BYTES_OVER_ALL_CPUS / online.len().next_power_of_two();
        let largest = match settings.call_graph {
            Some(CallGraph::Dwarf(_)) => DWARF_RING_BYTES,
            // Stacks are larger, and reading a binary's tables holds the rings up.
            Some(CallGraph::Unwound(_)) => 4 * DWARF_RING_BYTES,
            _ => RING_BYTES,
        };
        let groups = settings.events.iter().map(|wanted| Group {
            entries: wanted.group.entries().to_vec(),
            name: wanted.group.name().map(str::to_owned),
            filter: wanted.filter.clone(),
            may_split: wanted.group.is_weak() && wanted.group.entries().len() > 1,
        });
        let has_stacks_of_waits = settings.off_cpu && is_kernel_permitted();
        let lacks_stacks = settings.off_cpu && !has_stacks_of_waits;
        Ok(Self {
            settings,
            groups: groups.collect(),
            online,
            ring_bytes: (settings.ring_bytes).unwrap_or(share.clamp(SMALLEST_RING_BYTES, largest)),
            tracker_bytes: share.min(TRACKER_BYTES),
            is_kernel_recent: true,
            has_tracker: settings.overwrite || !settings.delay.is_zero(),
            has_stacks_of_waits,
            notices: Vec::from_iter(lacks_stacks.then_some(Notice::NoStacksOfWaits)),
        })
    }

    /// Opens the events, giving up the extras that the user did not ask for if they are in the way.
    fn open(&mut self) -> Result<Opened> {
        loop {
            match self.try_open() {
                Ok(opened) if self.has_tracker || self.sees_everything(&opened.samplers[0]) => {
                    return self.set_filters(&opened).map(|()| opened);
                }
                Ok(_) => self.has_tracker = true,
                Err(Error::Events(error)) if self.gives_way(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The kernel reports a mapping only to the events of its task on the CPU where it is made. So
    /// the first event will not do if it is for some CPUs or one kind of core, if others follow
    /// children that it does not, or if it is pinned and can lose its place.
    fn sees_everything(&self, sampler: &Sampler) -> bool {
        let mut events = sampler.events().iter();
        events
            .find(|event| event.attr().task())
            .is_some_and(|first| {
                let descriptors = first.counter().descriptors();
                let cpus: Option<CpuSet> = descriptors.iter().map(|each| each.cpu()).collect();
                let inherits = |event: &SampledEvent| event.attr().inherit();
                cpus.is_none_or(|cpus| cpus == self.online)
                    && (inherits(first) || !sampler.events().iter().any(inherits))
                    && !first.attr().pinned()
            })
    }

    fn gives_way(&mut self, error: &perfev::Error) -> bool {
        // Beside the tracker's, half of what a user may lock is left, less the control pages.
        let smallest = SMALLEST_RING_BYTES >> u32::from(self.has_tracker);
        let may_shrink = self.settings.ring_bytes.is_none() && self.ring_bytes > smallest;
        let tracker_may_shrink = self.has_tracker && self.tracker_bytes > SMALLEST_TRACKER_BYTES;
        match error.kind() {
            ErrorKind::ResourceLimit if may_shrink => {
                self.ring_bytes /= 2;
                self.tracker_bytes = self.tracker_bytes.min(self.ring_bytes / 2);
            }
            ErrorKind::ResourceLimit if tracker_may_shrink => self.tracker_bytes /= 2,
            ErrorKind::Unsupported if self.is_kernel_recent && kernel_lacks_build_ids() => {
                self.is_kernel_recent = false;
            }
            ErrorKind::GroupTooLarge => return self.split_weak_group(error.event()),
            _ => return false,
        }
        true
    }

    fn split_weak_group(&mut self, blamed: Option<&str>) -> bool {
        let is_blamed = |entry: &Entry| blamed.is_none_or(|name| name == entry.name());
        let is_culprit = |group: &Group| group.may_split && group.entries.iter().any(is_blamed);
        let Some(index) = self.groups.iter().position(is_culprit) else {
            return false;
        };
        let Group {
            entries, filter, ..
        } = self.groups[index].clone();
        let leader = entries[0].name().to_owned();
        self.notices.push(Notice::GroupSplit { leader });
        let alone = |entry| Group {
            entries: vec![entry],
            filter: filter.clone(),
            ..Group::default()
        };
        self.groups
            .splice(index..=index, entries.into_iter().map(alone));
        true
    }

    fn try_open(&self) -> Result<Opened> {
        let settings = self.settings;
        let fields = Fields {
            settings,
            is_kernel_recent: self.is_kernel_recent,
            needs_ids: self.has_tracker,
        };
        let groups = self.groups.iter().map(|group| fields.group(&group.entries));
        let mut groups = groups.collect::<Result<Vec<_>>>()?;
        if self.has_stacks_of_waits {
            groups.push(vec![fields.stacks_of_waits()?]);
        }
        let inherits = groups.iter().any(|group| group[0].attr().inherit());
        let mut dummy = fields.own_event(Software::DUMMY);
        dummy.inherit(inherits);
        if !self.has_tracker {
            let first = fields.track_tasks(&mut groups[0][0]);
            first.context_switch(settings.has_switches());
        } else if settings.overwrite && settings.switches {
            groups.push(vec![dummy.clone().context_switch(true).clone()]);
        }

        // The tracker comes first, so that no task inherits the others without it.
        let tracker = self.has_tracker.then(|| {
            fields
                .track_tasks(&mut dummy)
                .context_switch(settings.has_switches() && !settings.overwrite);
            sampler(&mut [vec![dummy]], self.tracker_bytes)
                .target(settings.target.clone().on(self.online.clone()))
                .build()
        });
        let tracker = tracker.transpose()?;

        let mut main = sampler(&mut groups, self.ring_bytes);
        main.target(settings.target.clone())
            .start_at_exec(settings.delay.is_zero());
        let (main, flight) = match settings.overwrite {
            true => (None, Some(main.build_flight_recorder()?)),
            false => (Some(main.build()?), None),
        };
        Ok(Opened {
            samplers: main.into_iter().chain(tracker).collect(),
            flight,
            group_names: self.groups.iter().map(|group| group.name.clone()).collect(),
            notices: self.notices.clone(),
            _anchor: settings
                .thread_counts
                .then(|| anchor(settings))
                .transpose()?,
        })
    }

    fn set_filters(&self, opened: &Opened) -> Result<()> {
        for (group, events) in self.groups.iter().zip(opened.groups()) {
            if let Some(filter) = &group.filter {
                let mut counters = events.iter().map(|event| event.counter());
                counters.try_for_each(|counter| counter.set_filter(filter))?;
            }
        }
        Ok(())
    }
}

/// The kernel swaps a task's events with a child's copies of them, and a child that exits with the
/// originals reports no count. It does not once the task has an event that the child lacks.
fn anchor(settings: &RecorderBuilder) -> perfev::Result<Counter> {
    let mut dummy = Builder::new(Software::DUMMY);
    dummy.target(settings.target.clone()).inherit(false).build()
}

fn sampler(groups: &mut [Vec<Builder>], ring_bytes: usize) -> SamplerBuilder {
    groups[0][0].wakeup_watermark((ring_bytes / 4).clamp(1, WAKE_AT_BYTES));
    let mut sampler = Sampler::builder();
    sampler.ring_bytes(ring_bytes);
    for group in groups {
        sampler.group(&*group);
    }
    sampler
}

//! What is compared, and the values that its runs have given.

use std::process::Command;
use std::time::{Duration, Instant};

use perfev::events::{Entry, EventList};
use perfev::{Builder, Count, CounterSet, Counts, CpuSet, Error, ErrorKind, HeldCommand, Target};

use crate::limits::is_same;
use crate::process::Exit;
use crate::{PEAK_MEMORY, Result, WALL_TIME, invalid, process};

/// A small command's memory shows only if it is forked, which is slower, so only this often.
const FORKED_RUNS: usize = 10;
/// With more, perfev sees that the kernel has ended the events only of a command that was held.
const MAX_WATCHED_CPUS: usize = 32;
/// The first pays for cold code and any may be interrupted, so the least of them is the overhead.
const EMPTY_RUNS: usize = 5;

pub(crate) enum Work<'a> {
    Closure(Box<dyn FnMut() + 'a>),
    Command(Box<dyn FnMut() -> Command + 'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Nanoseconds,
    Bytes,
    Events,
}

/// One quantity of one subject.
#[derive(Debug)]
pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) unit: Unit,
    /// The event in its standard spelling, with its modes.
    pub(crate) event: Option<String>,
    pub(crate) values: Vec<u64>,
    /// Why some run gave no value. The others' are then left out too.
    pub(crate) failure: Option<Error>,
    /// Why some value is not exact.
    pub(crate) doubt: Option<String>,
    /// The only kind of core that counts it, where its name does not say so.
    pub(crate) core_kind: Option<String>,
}

impl Series {
    fn new(name: &str, unit: Unit) -> Self {
        Self {
            name: name.to_owned(),
            unit,
            event: None,
            values: Vec::new(),
            failure: None,
            doubt: None,
            core_kind: None,
        }
    }

    fn of_event(entry: &Entry, builder: &Builder) -> Self {
        let is_clock = builder.as_event().unit() == "msec";
        let mut explicit = builder.clone();
        explicit.exclude_kernel(builder.attr().exclude_kernel());
        Self {
            event: Some(Entry::from(explicit).to_string()),
            ..Self::new(
                entry.name(),
                if is_clock {
                    Unit::Nanoseconds
                } else {
                    Unit::Events
                },
            )
        }
    }

    fn add(&mut self, count: &Count, counts: &Counts, overhead: u64) {
        if let Some(error) = count.error() {
            self.failure.get_or_insert(error);
            return;
        }
        if self.core_kind.is_none() && count.qualified_name() != count.name() {
            self.core_kind = count.core_kind().map(str::to_owned);
        }
        let reading = count.reading().unwrap_or_default();
        if !reading.is_exact() {
            self.doubt = Some(
                "it is estimated, since the PMU's counters were shared; count fewer events".into(),
            );
        } else if let Some(caveat) = counts.caveats().first() {
            self.doubt = Some(caveat.to_string());
        }
        let value = reading.scaled().map(|value| value.saturating_sub(overhead));
        self.values.extend(value);
    }
}

pub(crate) struct Subject<'a> {
    pub(crate) name: String,
    work: Work<'a>,
    /// Wall time, a command's peak memory, and then the events.
    pub(crate) series: Vec<Series>,
    /// Whether this process's memory has hidden the command's.
    is_small: bool,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(name: String, work: Work<'a>, events: &Events) -> Self {
        let mut series = vec![Series::new(WALL_TIME, Unit::Nanoseconds)];
        if matches!(work, Work::Command(_)) {
            series.push(Series::new(PEAK_MEMORY, Unit::Bytes));
        }
        for (entry, refusal) in events.all.entries().zip(&events.refusals) {
            series.extend(entry.builder().map(|builder| Series {
                failure: refusal.clone(),
                ..Series::of_event(entry, builder)
            }));
        }
        Self {
            name,
            work,
            series,
            is_small: false,
        }
    }

    pub(crate) fn wants_fork(&self) -> bool {
        self.is_small
            && self.series[1].failure.is_none()
            && self.series[1].values.len() < FORKED_RUNS
    }

    /// Forgets the runs so far.
    pub(crate) fn end_warm_up(&mut self) {
        self.series.iter_mut().for_each(|each| each.values.clear());
    }

    pub(crate) fn run(&mut self, events: &mut Events, forks: bool) -> Result<()> {
        let (wall_time, counts, overheads) = match &mut self.work {
            Work::Closure(closure) => {
                let (wall_time, counts) = events.count_closure(closure)?;
                (wall_time, counts, &events.overheads[..])
            }
            Work::Command(make) => {
                let forks = forks || events.must_hold;
                let (exit, held_peak, counts) = events.count_command(&self.name, make(), forks)?;
                self.add_peak(exit.peak_memory, held_peak);
                (exit.wall_time, counts, &[][..])
            }
        };
        let nanoseconds = u64::try_from(wall_time.as_nanos());
        self.series[0].values.push(nanoseconds.unwrap_or(u64::MAX));
        let Some(counts) = counts else {
            return Ok(());
        };
        for (index, count) in counts.iter().enumerate() {
            let overhead = overheads.get(index).copied().unwrap_or(0);
            let own = self
                .series
                .iter_mut()
                .filter(|each| each.name == count.name());
            own.for_each(|series| series.add(count, &counts, overhead));
        }
        Ok(())
    }

    /// `held_peak` is what the command began with, if it was held.
    fn add_peak(&mut self, peak: Option<u64>, held_peak: Option<u64>) {
        let series = &mut self.series[1];
        match (peak, held_peak) {
            (None, _) => {
                let cause = "this system does not report it";
                series.failure = Some(Error::new(ErrorKind::Unsupported, cause));
            }
            (Some(peak), Some(held_peak)) => {
                if peak <= held_peak {
                    let cause = "it is only an upper bound, since the process that starts the command hides it";
                    series.doubt = Some(cause.into());
                }
                series.values.push(peak);
            }
            (Some(peak), None) => {
                self.is_small = self.is_small || peak <= process::inherited_peak(None);
                series.values.extend((!self.is_small).then_some(peak));
            }
        }
    }
}

/// The events, and the counters that runs need.
pub(crate) struct Events {
    all: EventList,
    /// For each of `all`, why it cannot be counted here.
    refusals: Vec<Option<Error>>,
    available: EventList,
    /// One for all closures, so that a pool which one of them starts counts for each.
    for_closures: Option<CounterSet>,
    /// What an empty closure counts, for each available event.
    overheads: Vec<u64>,
    /// It stays open until the next has opened: an event's first open and last close are slow.
    last_commands: Option<CounterSet>,
    must_hold: bool,
}

impl Events {
    pub(crate) fn probe(all: EventList) -> Result<Self> {
        let mut names = vec![WALL_TIME, PEAK_MEMORY];
        for entry in all.entries() {
            let name = entry.name();
            if entry.is_duration_time() {
                let cause = format!("{name} is {WALL_TIME}, which is always measured");
                return Err(invalid(cause, "leave it out").into());
            }
            if names.iter().any(|known| is_same(known, name)) {
                let cause = format!("two quantities are named {name:?}");
                return Err(invalid(cause, "tell them apart with name=").into());
            }
            names.push(name);
        }
        let trial = CounterSet::open_available(&all, &Target::this_thread());
        let refusals: Vec<_> = match trial.and_then(|set| set.read()) {
            Ok(counts) => counts.iter().map(Count::error).collect(),
            Err(error) => vec![Some(error); all.len()],
        };
        let mut available = all.clone();
        if refusals.iter().any(Option::is_some) {
            available = EventList::new();
            let mut refused = refusals.iter().map(Option::is_some);
            for group in all.groups() {
                let entries = group.entries().iter().cloned();
                available.push_group(entries.filter(|_| refused.next() == Some(false)));
            }
        }
        Ok(Self {
            all,
            refusals,
            available,
            for_closures: None,
            overheads: Vec::new(),
            last_commands: None,
            must_hold: !CpuSet::online().is_ok_and(|cpus| cpus.len() <= MAX_WATCHED_CPUS),
        })
    }

    fn open(&self, target: &Target, is_for_command: bool) -> Result<Option<CounterSet>> {
        let mut events = self.available.clone();
        for builder in events.entries_mut().filter_map(Entry::builder_mut) {
            let is_kept_to_one_thread = builder.chosen_inherit() == Some(false);
            if is_kept_to_one_thread && is_for_command {
                let cause = "a command is counted through inheritance";
                let error = invalid(cause, "leave out no-inherit");
                return Err(error.with_event(builder.as_event().name()).into());
            }
            builder.inherit(!is_kept_to_one_thread);
            builder.enable_on_exec(is_for_command);
        }
        let open = || CounterSet::open(&events, target);
        Ok((!events.is_empty()).then(open).transpose()?)
    }

    /// Each run has counters of its own, so a process that an earlier one left behind is not seen.
    fn count_command(
        &mut self,
        name: &str,
        mut command: Command,
        holds: bool,
    ) -> Result<(Exit, Option<u64>, Option<Counts>)> {
        let mut held_peak = None;
        let exit = if holds {
            let held = HeldCommand::spawn(command)?;
            self.last_commands = self.open(&held.target(), true)?;
            held_peak = Some(process::inherited_peak(Some(held.id())));
            process::run(name, || Ok(held.release()?))?
        } else {
            self.last_commands = self.open(&Target::this_thread(), true)?;
            process::run(name, || command.spawn())?
        };
        let counts = self.last_commands.as_ref().map(CounterSet::read);
        Ok((exit, held_peak, counts.transpose()?))
    }

    fn count_closure(&mut self, work: &mut dyn FnMut()) -> Result<(Duration, Option<Counts>)> {
        if self.for_closures.is_none() && !self.available.is_empty() {
            self.for_closures = self.open(&Target::this_thread(), false)?;
            self.overheads = vec![u64::MAX; self.available.len()];
            for _ in 0..EMPTY_RUNS {
                let (_, counts) = measure(self.for_closures.as_mut(), &mut || ())?;
                for (least, count) in self.overheads.iter_mut().zip(counts.iter().flatten()) {
                    *least = count.exact().unwrap_or(0).min(*least);
                }
            }
        }
        measure(self.for_closures.as_mut(), work)
    }
}

/// Never inlined, so that every closure has the same instructions around it.
#[inline(never)]
fn measure(
    set: Option<&mut CounterSet>,
    work: &mut dyn FnMut(),
) -> Result<(Duration, Option<Counts>)> {
    let work = std::hint::black_box(work);
    let mut timed = || {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    match set {
        Some(set) => Ok(set
            .measure(timed)
            .map(|(time, counts)| (time, Some(counts)))?),
        None => Ok((timed(), None)),
    }
}

//! Which events a meter counts, and counting stretches of synchronous code.

use std::rc::Rc;
use std::sync::Arc;

use super::PollCounts;
use super::thread::{Start, ThreadCounters};
use crate::event::{Event, Software};
use crate::spec::{Entry, EventList};
use crate::{Builder, Error, ErrorKind, ReadMethod, Result};

#[derive(Debug)]
pub(super) struct Events {
    /// Each event has its name as typed.
    pub(super) builders: Vec<Builder>,
    /// Where a dummy stands in for `duration_time`.
    pub(super) wall_clocks: Box<[usize]>,
    unavailable: Vec<Error>,
}

/// Counts closures, stretches of code and [futures](super), on whichever thread runs them.
///
/// ```
/// # perfev_testkit::require!(PerfEvents);
/// let meter = perfev::Meter::available(&"instructions,page-faults".parse()?)?;
/// let (_buffer, counts) = meter.measure(|| std::hint::black_box(vec![1u8; 1 << 20]));
/// assert!(counts?.get("page-faults").unwrap() > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// A thread opens the events when it first uses the meter, and so does a forked child. Clones share
/// those counters. Once the meter, its clones, its marks and its futures are gone, each thread
/// closes them when it next uses a meter, or exits.
#[derive(Clone, Debug)]
pub struct Meter {
    pub(super) events: Arc<Events>,
}

impl Meter {
    /// A meter for these events, which must fit on the PMU together. For events of several types,
    /// use [`from_list`](Self::from_list) or convert each into an [`Event`].
    ///
    /// # Errors
    ///
    /// As for [`LocalGroup::open`](crate::LocalGroup::open): the events are tried at once.
    pub fn new(events: impl IntoIterator<Item = impl Into<Event>>) -> Result<Self> {
        Self::from_builders(events.into_iter().map(Builder::new))
    }

    /// Like [`new`](Self::new), with options such as kernel mode.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new). Each must watch the calling thread, without `inherit`.
    pub fn from_builders(builders: impl IntoIterator<Item = Builder>) -> Result<Self> {
        let entries = Vec::from_iter(builders.into_iter().map(Entry::from));
        Self::open(&Vec::from_iter(&entries), Vec::new())
    }

    /// A meter for a list, whose events become one group and keep their names as typed.
    ///
    /// # Errors
    ///
    /// As for [`from_builders`](Self::from_builders).
    pub fn from_list(events: &EventList) -> Result<Self> {
        Self::open(&Vec::from_iter(events.entries()), Vec::new())
    }

    /// Like [`from_list`](Self::from_list), without the events that this machine lacks, forbids or
    /// has no counter left for. [`unavailable`](Self::unavailable) says which, and why.
    ///
    /// # Errors
    ///
    /// The first event's, if none can be counted.
    pub fn available(events: &EventList) -> Result<Self> {
        let (mut kept, mut unavailable) = (Vec::new(), Vec::new());
        for entry in events.entries() {
            kept.push(entry);
            match Self::open(&kept, Vec::new()) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::InvalidInput => return Err(error),
                Err(error) => {
                    kept.pop();
                    unavailable.push(error.with_event(entry.name()));
                }
            }
        }
        match unavailable.first() {
            Some(error) if kept.is_empty() => Err(error.clone()),
            _ => Self::open(&kept, unavailable),
        }
    }

    fn open(entries: &[&Entry], unavailable: Vec<Error>) -> Result<Self> {
        let named = |entry: &&Entry| {
            let clock = || Builder::new(Event::from(Software::DUMMY).with_unit(1.0, "ns"));
            let mut builder = entry.builder().cloned().unwrap_or_else(clock);
            builder.event = builder.event.with_name(entry.name().to_owned());
            builder
        };
        let is_clock = |&place: &usize| entries[place].is_duration_time();
        let events = Arc::new(Events {
            builders: entries.iter().map(named).collect(),
            wall_clocks: (0..entries.len()).filter(is_clock).collect(),
            unavailable,
        });
        ThreadCounters::open(&events)?;
        Ok(Self { events })
    }

    /// The names of the events that it counts, in the order of their counts.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        let builders = self.events.builders.iter();
        builders.map(|builder| builder.event.name())
    }

    /// Why [`available`](Self::available) left events out. Each error names its [event](Error::event).
    #[must_use]
    pub fn unavailable(&self) -> &[Error] {
        &self.events.unavailable
    }

    /// Runs `work`, and returns its result with what the calling thread counted meanwhile. A
    /// failure to count never keeps it from running.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Result<PollCounts>) {
        let mut mark = self.mark();
        let output = work();
        let counts = mark.as_mut().map_err(|error| error.clone());
        (output, counts.and_then(Mark::counts))
    }

    /// Marks this moment on the calling thread.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn mark(&self) -> Result<Mark> {
        let counters = ThreadCounters::of(&self.events)?;
        let mut totals: Box<[u64]> = vec![0; self.events.builders.len()].into();
        let (meter, lap) = (self.clone(), totals.clone());
        let start = counters.start(&mut totals)?;
        Ok(Mark {
            meter,
            counters,
            start,
            totals,
            lap,
        })
    }

    /// How the calling thread's counts would be read now.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn read_method(&self) -> Result<ReadMethod> {
        Ok(ThreadCounters::of(&self.events)?.read_method())
    }
}

/// A moment on one thread, from [`Meter::mark`]. It is to counts what an `Instant` is to time.
#[derive(Debug)]
pub struct Mark {
    meter: Meter,
    counters: Rc<ThreadCounters>,
    start: Start,
    totals: Box<[u64]>,
    lap: Box<[u64]>,
}

impl Mark {
    /// The counts since the mark, in the order of [`Meter::names`]. The mark moves here, also after
    /// an error. It takes one read, and allocates nothing.
    ///
    /// # Errors
    ///
    /// [`TimeShared`](ErrorKind::TimeShared) if the events lost the PMU since the mark, and
    /// [`InvalidInput`](ErrorKind::InvalidInput) if the process is a child forked since then.
    #[inline(always)]
    pub fn lap(&mut self) -> Result<&[u64]> {
        let advance = |now: &[u64]| {
            let (laps, totals) = (&mut self.lap[..now.len()], &mut self.totals[..now.len()]);
            for ((lap, total), &now) in laps.iter_mut().zip(totals).zip(now) {
                (*lap, *total) = (now.saturating_sub(*total), now);
            }
        };
        match self.counters.finish(self.start, advance) {
            Ok(()) => Ok(&self.lap),
            Err(error) => Err(self.recover(error)),
        }
    }

    #[cold]
    fn recover(&mut self, error: Error) -> Error {
        // If this fails too, so will the next lap.
        if let Ok(mark) = self.meter.mark() {
            *self = mark;
        }
        error
    }

    /// Like [`lap`](Self::lap), with the events' names.
    ///
    /// # Errors
    ///
    /// As for [`lap`](Self::lap).
    pub fn counts(&mut self) -> Result<PollCounts> {
        self.lap()?;
        let mut counts = PollCounts::zero(&self.meter.events);
        counts.add_stretch(self.lap.iter().copied());
        Ok(counts)
    }
}

/// One event on every thread that reads it, behind a handle that threads share.
///
/// Each thread reads a counter of its own, in user space where a [`LocalCounter`] would. It opens
/// at that thread's first read, so subtract reads made on one thread.
///
/// ```
/// use perfev::{Builder, PerThreadCounter, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let faults = PerThreadCounter::open(&Builder::new(Software::PAGE_FAULTS))?;
/// let work = || {
///     let before = faults.read()?;
///     std::hint::black_box(vec![1u8; 1 << 20]);
///     Ok::<_, perfev::Error>(faults.read()? - before)
/// };
/// assert!(std::thread::scope(|scope| scope.spawn(work).join()).unwrap()? > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// [`LocalCounter`]: crate::LocalCounter
#[derive(Clone, Debug)]
pub struct PerThreadCounter(Meter);

impl PerThreadCounter {
    /// Tries the event on the calling thread.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build_local`].
    pub fn open(event: &Builder) -> Result<Self> {
        Meter::from_builders([event.clone()]).map(Self)
    }

    /// The calling thread's exact count since its first read.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open) at a thread's first read, and those of
    /// [`Counter::read`](crate::Counter::read).
    #[inline]
    pub fn read(&self) -> Result<u64> {
        let mut total = [0];
        ThreadCounters::of(&self.0.events)?.read(&mut total)?;
        Ok(total[0])
    }
}

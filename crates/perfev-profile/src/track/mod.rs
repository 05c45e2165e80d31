//! Follows tasks and mappings, and gives each sample its thread and stack.

mod counters;
mod deferred;
pub(crate) mod places;
pub(crate) mod procfs;
mod recent;
pub(crate) mod stacks;
pub(crate) mod tasks;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::{fmt, io};

use perfev_record::{CallchainDeferred, Context, Record, Sample, SampleFlag};

use self::counters::Counters;
use self::deferred::{Deferred, Waiting};
use self::places::Places;
use self::recent::Chained;
use self::stacks::{Chain, StackId, Stacks};
use self::tasks::{Thread, ThreadId};
use crate::detail::{DetailId, Details, Labels, Split};
use crate::event::{Event, Unit};
use crate::loss::Loss;
use crate::module::Module;
use crate::options::Options;
use crate::selection::Selection;
use crate::unwind::Unwinder;

/// A sample with its thread and stack worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrackedSample {
    /// The index that [`Tracker::add_event`] returned.
    pub event: usize,
    /// The key for [`Tracker::thread`].
    pub thread: ThreadId,
    /// The key for [`Tracker::stack`].
    pub stack: StackId,
    /// How much of the event the sample stands for; 1 if neither it nor its event says.
    pub period: u64,
    /// In nanoseconds, if recorded.
    pub time: Option<u64>,
    /// The CPU, if recorded.
    pub cpu: Option<u32>,
    pub(crate) detail: DetailId,
}

/// One address of a stack, as a module and an offset. A [`Symbolizer`](crate::Symbolizer)
/// names it.
///
/// It borrows its tracker, so keep its [`index`](Self::index) or its frames:
///
/// ```
/// # fn end(tracker: &mut perfev_profile::Tracker, stack: perfev_profile::StackId) {
/// let innermost = tracker.stack(stack).next().map(|location| location.index());
/// tracker.flush();
/// println!("{innermost:?}");
/// # }
/// ```
///
/// ```compile_fail,E0502
/// # fn end(tracker: &mut perfev_profile::Tracker, stack: perfev_profile::StackId) {
/// let innermost = tracker.stack(stack).next();
/// tracker.flush();
/// println!("{innermost:?}");
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Location<'a> {
    index: u32,
    tracker: &'a Tracker,
}

impl fmt::Debug for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Location")
            .field("module", &self.module().path())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}

impl<'a> Location<'a> {
    /// A tracker numbers its locations from 0 without gaps, so this can index a cache.
    #[must_use]
    #[inline]
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The module that holds the address.
    #[must_use]
    pub fn module(&self) -> &'a Module {
        self.shared_module()
    }

    /// The offset in the module's file; the address itself where there is no file.
    #[must_use]
    pub fn offset(&self) -> u64 {
        self.place().offset
    }

    pub(crate) fn shared_module(&self) -> &'a Arc<Module> {
        self.tracker.places.modules.get(self.place().module)
    }

    pub(crate) fn place(&self) -> places::Place {
        self.tracker.stacks.locations.values()[self.index()]
    }
}

/// Turns records into samples with threads and stacks, one at a time.
///
/// Use it to stream samples; [`Profiler`](crate::Profiler) wraps it to add them up. Records must
/// come in time order, or a sample may meet the mappings of another moment.
///
/// ```
/// use perfev_profile::record::Record;
/// use perfev_profile::{Symbolizer, Tracker};
///
/// fn print_innermost(records: &[Record<'_>]) {
///     let (mut tracker, mut symbolizer) = (Tracker::default(), Symbolizer::default());
///     let event = tracker.add_event("cpu-clock");
///     for record in records {
///         tracker.push(event, record);
///         for sample in tracker.samples() {
///             for location in tracker.stack(sample.stack).take(1) {
///                 println!("{:?}: {}", sample.time, symbolizer.frames(location)[0]);
///             }
///         }
///     }
/// }
/// ```
pub struct Tracker {
    pub(crate) options: Options,
    pub(crate) events: Vec<Event>,
    pub(crate) places: Places,
    pub(crate) stacks: Stacks,
    pub(crate) loss: Loss,
    unwinder: Unwinder,
    deferred: Deferred,
    counters: Counters,
    pub(crate) details: Details,
    selection: Option<Selection>,
    /// The first and the latest time of any record; 0 until there is one.
    times: (u64, u64),
    #[cfg(feature = "data")]
    pub(crate) build_ids_learnt: usize,
    chain: Chain,
    ready: Vec<TrackedSample>,
}

impl fmt::Debug for Tracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracker")
            .field("events", &self.events)
            .field("loss", &self.loss)
            .finish_non_exhaustive()
    }
}

impl Default for Tracker {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Tracker {
    /// A tracker that knows no events or tasks yet.
    #[must_use]
    pub fn new(options: Options) -> Self {
        Self {
            places: Places::new(options.clone()),
            options,
            events: Vec::new(),
            stacks: Stacks::default(),
            loss: Loss::default(),
            unwinder: Unwinder::default(),
            deferred: Deferred::default(),
            counters: Counters::default(),
            details: Details::default(),
            selection: None,
            times: (0, 0),
            #[cfg(feature = "data")]
            build_ids_learnt: 0,
            chain: Chain::default(),
            ready: Vec::new(),
        }
    }

    /// Adds an event and returns its index. Indices count from 0.
    pub fn add_event(&mut self, event: impl Into<Event>) -> usize {
        let (event, index) = (event.into(), self.events.len());
        self.counters.add_event(&event, index);
        self.events.push(event);
        index
    }

    /// Gives the build id of a recorded path, as a perf.data header does. A mapping record's
    /// own build id takes precedence.
    pub fn add_build_id(&mut self, path: impl AsRef<[u8]>, build_id: &[u8]) {
        self.places.modules.add_build_id(path.as_ref(), build_id);
    }

    /// Reads a running process's mappings and thread names from `/proc`. The kernel reports
    /// only what changes once sampling has begun.
    ///
    /// # Errors
    /// If the process is gone, or its `/proc` entry may not be read.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        procfs::attach(&mut self.places, pid)
    }

    /// Leaves out the samples from now on that are not in `selection`.
    pub fn select(&mut self, selection: Selection) {
        self.selection = Some(selection).filter(|selection| *selection != Selection::default());
    }

    /// Takes the next record, which belongs to `event`. [`Self::samples`] then holds the samples
    /// that it completed.
    ///
    /// # Panics
    /// If the record is a sample and `event` did not come from [`Self::add_event`].
    #[inline]
    pub fn push(&mut self, event: usize, record: &Record<'_>) {
        self.track(event, record);
        self.apply_selection();
    }

    /// As [`Self::push`], but may keep samples at a switch that are not selected.
    #[inline]
    pub(crate) fn track(&mut self, event: usize, record: &Record<'_>) {
        self.ready.clear();
        match record {
            Record::Sample(sample) => self.sample(event, sample),
            _ => self.side_record(record),
        }
    }

    #[inline]
    pub(crate) fn apply_selection(&mut self) {
        if let Some(selection) = &self.selection {
            self.ready
                .retain(|sample| selection.keeps(self.times.0, sample.time, sample.cpu));
        }
    }

    /// The first and the latest time of the records so far, selected or not.
    #[must_use]
    pub fn times(&self) -> Option<RangeInclusive<u64>> {
        (self.times.0 != 0).then_some(self.times.0..=self.times.1)
    }

    /// Records that were made up for what already existed have the time 0.
    #[inline]
    pub(crate) fn note_time(&mut self, time: u64) {
        if self.times.0 == 0 {
            self.times.0 = time;
        }
        self.times.1 = self.times.1.max(time);
    }

    /// Frees the unwind tables, which are read again if they are needed.
    pub(crate) fn free_unwinder(&mut self) {
        self.unwinder = Unwinder::default();
    }

    /// The times that are selected.
    pub(crate) fn window(&self) -> RangeInclusive<u64> {
        (self.selection.as_ref()).map_or(0..=u64::MAX, |selection| selection.window(self.times.0))
    }

    /// The leader of a group whose members' counts had to be left out.
    pub(crate) fn unread_leader(&self) -> Option<&Event> {
        Some(&self.events[self.counters.unread_leader?])
    }

    /// Unwinds a sample's registers and stack into the entries of an ordinary call chain, for
    /// [`Sample::encode_unwound`]. Push the other records, but not the sample.
    ///
    /// A cut chain ends in the address `0xffff_ffff_ffff_f000`, which is read back as `[cut]`.
    pub fn unwind(&mut self, sample: &Sample<'_>) -> &[u64] {
        self.chain.unwound(sample, &mut self.unwinder, &self.places)
    }

    /// Ends the stream: [`Self::samples`] then holds those whose deferred call chain never came.
    pub fn flush(&mut self) {
        self.ready.clear();
        let waiting = self.deferred.take_all();
        self.release(waiting, None);
        self.apply_selection();
    }

    /// The samples that the last record completed.
    ///
    /// A sample record usually gives one. It gives one for each member whose counter grew if it
    /// reads a group, and none if its call chain is deferred: the chain's record then gives it.
    #[must_use]
    #[inline]
    pub fn samples(&self) -> &[TrackedSample] {
        &self.ready
    }

    /// A sample's thread.
    ///
    /// # Panics
    /// May panic if the id is another tracker's.
    #[must_use]
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.places.tasks.threads.values()[id.index()]
    }

    /// A sample's stack, innermost first and never empty. A cut one ends in the marker `[cut]`.
    ///
    /// # Panics
    /// May panic if the id is another tracker's.
    #[inline]
    pub fn stack(
        &self,
        id: StackId,
    ) -> impl DoubleEndedIterator<Item = Location<'_>> + ExactSizeIterator {
        self.stacks
            .stacks
            .slices()
            .get(id.0)
            .iter()
            .map(|&index| self.location(index))
    }

    /// The location of a kernel address, such as one in a tracepoint's fields.
    pub fn locate_in_kernel(&mut self, address: u64) -> Location<'_> {
        let place = self.places.find(u32::MAX, Context::KERNEL, address, false);
        let index = self.stacks.locations.intern(place);
        self.location(index)
    }

    /// What the kernel has said that it dropped.
    #[must_use]
    pub fn loss(&self) -> Loss {
        self.loss
    }

    #[inline]
    pub(crate) fn location(&self, index: u32) -> Location<'_> {
        Location {
            index,
            tracker: self,
        }
    }

    fn side_record(&mut self, record: &Record<'_>) {
        self.note_time(record.time().unwrap_or(0));
        let tasks = &mut self.places.tasks;
        if let Record::Mmap(mmap) = record
            && self.details.splits.contains(&Split::DataMapping)
        {
            tasks.map_data(mmap);
        }
        match record {
            Record::Mmap(mmap) => self.places.mmap(mmap),
            Record::Ksymbol(symbol) => self.places.ksymbol(symbol),
            Record::Comm(comm) => {
                if comm.is_exec() {
                    tasks.exec(comm.pid(), comm.tid());
                }
                tasks.rename(comm.pid(), comm.tid(), comm.name().as_bytes());
            }
            // perf makes these up for tasks that already ran, and lists their own mappings.
            Record::Fork(task) if task.is_exec() => {}
            Record::Fork(task) => tasks.fork((task.pid(), task.tid()), (task.ppid(), task.ptid())),
            Record::Exit(task) => {
                tasks.exit(task.pid(), task.tid());
                self.details.set_labels(task.tid(), Labels::new());
                let waiting = self.deferred.take(task.tid());
                self.release(waiting, None);
            }
            Record::CallchainDeferred(user) => {
                let waiting = self.deferred.take(record.tid().unwrap_or(u32::MAX));
                self.release(waiting, Some(user));
            }
            _ => self.loss.note(record),
        }
    }

    fn sample(&mut self, event: usize, sample: &Sample<'_>) {
        self.note_time(sample.time().unwrap_or(0));
        // Counters and waits carry over into the selection from samples outside it.
        if let Some(selection) = &self.selection
            && !selection.keeps(self.times.0, sample.time(), sample.cpu())
            && sample.read().is_none()
            && !self.events[event].fires_at_switch()
        {
            return;
        }
        let (pid, tid) = (
            sample.pid().unwrap_or(u32::MAX),
            sample.tid().unwrap_or(u32::MAX),
        );
        let (thread, version) = self.places.tasks.sampled(pid, tid);
        // Generated code changes with the sample's time.
        let chained = Chained::of(sample, event, (version, self.places.version))
            .filter(|_| self.options.callers && !self.places.has_jitdumps());
        let repeated = (chained.as_ref()).and_then(|chained| self.stacks.last_chains.get(chained));
        let (stack, cookie) = match repeated {
            Some(stack) => (stack, None),
            None => self.find_stack((sample, event), (pid, version), chained),
        };
        let tracked = TrackedSample {
            event,
            thread,
            stack,
            period: sample.period().unwrap_or(1),
            time: sample.time(),
            cpu: sample.cpu(),
            detail: self.details.of_sample(sample, &self.places.tasks),
        };
        let is_weighed = sample.read().is_some_and(|values| {
            (self.counters).weigh((sample, values), tracked, &self.events, &mut self.ready)
        });
        if !is_weighed {
            if sample.period().is_none() {
                // Each sample weighs 1, which is no time.
                self.events[event].unit = Unit::Count;
            }
            self.ready.push(tracked);
        }
        if let Some(cookie) = cookie {
            self.defer(tid, cookie);
        }
    }

    /// A deferred sample gets a cookie, and its stack only when it is released.
    #[inline(never)]
    fn find_stack(
        &mut self,
        (sample, event): (&Sample<'_>, usize),
        process: (u32, u64),
        chained: Option<Chained<'_>>,
    ) -> (StackId, Option<u64>) {
        let (chain, places) = (&mut self.chain, &mut self.places);
        let cookie = chain.take((sample, &self.events[event]), &mut self.unwinder, places);
        let stack = match cookie {
            Some(_) => return (StackId(0), cookie),
            None if sample.sample_type().contains(SampleFlag::STACK_USER) => {
                self.stacks.intern_rare(chain, process, places)
            }
            None => self.stacks.intern(chain, process, places),
        };
        if let Some(chained) = chained {
            self.stacks.last_chains.set(&chained, stack);
        }
        (stack, None)
    }

    #[cold]
    fn defer(&mut self, tid: u32, cookie: u64) {
        if !self.ready.is_empty() {
            let waiting = Waiting {
                samples: self.ready.drain(..).collect(),
                cookie,
                chain: self.chain.clone(),
            };
            self.deferred.hold(tid, waiting);
        }
        if self.deferred.is_full() {
            self.flush();
        }
    }

    fn release(&mut self, waiting: Vec<Waiting>, user: Option<&CallchainDeferred<'_>>) {
        for Waiting {
            samples,
            cookie,
            mut chain,
        } in waiting
        {
            let sample = samples[0];
            let user = user
                .filter(|user| user.cookie() == cookie)
                .map(|user| user.callchain().iter());
            chain.complete(user, self.events[sample.event].max_stack);
            let pid = self.thread(sample.thread).pid();
            let process = (pid, self.places.tasks.version(pid));
            let stack = self.stacks.intern(&mut chain, process, &mut self.places);
            self.ready.extend(
                samples
                    .into_iter()
                    .map(|sample| TrackedSample { stack, ..sample }),
            );
        }
    }
}

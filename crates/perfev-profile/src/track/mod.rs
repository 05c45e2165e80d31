//! Follows tasks and mappings, and gives each sample its thread and stack.

mod deferred;
pub(crate) mod places;
pub(crate) mod procfs;
pub(crate) mod stacks;
pub(crate) mod tasks;

use std::sync::Arc;
use std::{fmt, io};

use hashbrown::HashMap;
use perfev_record::{CallchainDeferred, Record, Sample};

use self::deferred::{Deferred, Waiting};
use self::places::Places;
use self::stacks::{Chain, StackId, Stacks};
use self::tasks::{Thread, ThreadId};
use crate::event::Event;
use crate::loss::Loss;
use crate::module::Module;
use crate::options::Options;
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
    event_of_id: HashMap<u64, usize>,
    /// The last value of each sampled counter, by id and, where inherited, by thread.
    counters: HashMap<(u64, u32), u64>,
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
            options,
            events: Vec::new(),
            places: Places::default(),
            stacks: Stacks::default(),
            loss: Loss::default(),
            unwinder: Unwinder::default(),
            deferred: Deferred::default(),
            event_of_id: HashMap::new(),
            counters: HashMap::new(),
            chain: Chain::default(),
            ready: Vec::new(),
        }
    }

    /// Adds an event and returns its index. Indices count from 0.
    pub fn add_event(&mut self, event: impl Into<Event>) -> usize {
        let (event, index) = (event.into(), self.events.len());
        self.event_of_id
            .extend(event.ids.iter().map(|&id| (id, index)));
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

    /// Takes the next record, which belongs to `event`. [`Self::samples`] then holds the samples
    /// that it completed.
    ///
    /// # Panics
    /// If the record is a sample and `event` did not come from [`Self::add_event`].
    #[inline]
    pub fn push(&mut self, event: usize, record: &Record<'_>) {
        self.ready.clear();
        match record {
            Record::Sample(sample) => self.sample(event, sample),
            _ => self.side_record(record),
        }
    }

    /// Ends the stream: [`Self::samples`] then holds those whose deferred call chain never came.
    pub fn flush(&mut self) {
        self.ready.clear();
        let waiting = self.deferred.take_all();
        self.release(waiting, None);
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
        let tasks = &mut self.places.tasks;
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
        let (pid, tid) = (
            sample.pid().unwrap_or(u32::MAX),
            sample.tid().unwrap_or(u32::MAX),
        );
        let (thread, version) = self.places.tasks.sampled(pid, tid);
        let cookie = self.chain.read(sample, self.events[event].max_stack);
        self.chain
            .unwind(sample, &mut self.unwinder, &self.places, &self.options);
        self.chain.start_at(sample);
        // A deferred sample gets its stack when it is released.
        let stack = if cookie.is_none() {
            self.stacks
                .intern(&mut self.chain, (pid, version), &mut self.places)
        } else {
            StackId(0)
        };
        let period = sample.period().unwrap_or(1);
        let tracked = TrackedSample {
            event,
            thread,
            stack,
            period,
            time: sample.time(),
            cpu: sample.cpu(),
        };
        if !self.weigh_by_counters(sample, tracked, tid) {
            self.ready.push(tracked);
        }
        if let Some(cookie) = cookie {
            self.defer(tid, cookie);
        }
    }

    /// Makes a sample for each counter that the record reads. False if it reads none we know.
    fn weigh_by_counters(&mut self, sample: &Sample<'_>, leader: TrackedSample, tid: u32) -> bool {
        let Some(values) = sample.read() else {
            return false;
        };
        let mut is_known = false;
        for value in values.iter() {
            let Some((&id, &event)) = value
                .id()
                .and_then(|id| self.event_of_id.get_key_value(&id))
            else {
                continue;
            };
            is_known = true;
            let owner = if self.events[event].inherits { tid } else { 0 };
            let last = self
                .counters
                .insert((id, owner), value.value())
                .unwrap_or(0);
            // A smaller value is a new counter's: the thread id was reused.
            let period = value.value().checked_sub(last).unwrap_or(value.value());
            if period != 0 {
                self.ready.push(TrackedSample {
                    event,
                    period,
                    ..leader
                });
            }
        }
        is_known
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

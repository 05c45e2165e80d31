//! Adds records up into a profile.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use perfev_record::Record;

use crate::depth::Depths;
use crate::detail::{Labels, Split};
use crate::event::{self, Event};
use crate::intern::Slices;
use crate::loss::Loss;
use crate::module::ModuleId;
use crate::options::Options;
use crate::profile::Profile;
use crate::selection::Selection;
use crate::symbols::Symbolizer;
use crate::symbols::kernel::{Kallsyms, Preload};
use crate::symbols::parallel;
use crate::tally::{Key, Point, Tally};
use crate::timeline::recorder::Recorder;
use crate::track::Tracker;
use crate::warning::{Warning, WarningKind};

/// Takes records in time order, from a live sampler or a file, and makes a [`Profile`].
///
/// Its memory follows the number of distinct threads and stacks, not of samples. Symbols are
/// read only by [`Self::finish`] and [`Self::take`].
///
/// ```
/// use perfev_profile::record::Record;
/// use perfev_profile::{Options, Profiler};
///
/// fn print_hottest(records: &[Record<'_>]) {
///     let mut profiler = Profiler::new(Options::new().debug_info(false));
///     let event = profiler.add_event("cpu-clock");
///     records.iter().for_each(|record| profiler.push(event, record));
///     for function in profiler.finish().view(event).functions().iter().take(10) {
///         println!("{:>12} ns  {function}", function.cost.own);
///     }
/// }
/// ```
#[derive(Debug, Default)]
pub struct Profiler {
    pub(crate) tracker: Tracker,
    /// By event; those after the last one with samples may be missing.
    tallies: Vec<Tally>,
    recorder: Recorder,
    depths: Depths,
    lost: u64,
    end_time: Option<SystemTime>,
    /// Where the profile that was taken last ended, and the loss up to there.
    taken: (u64, Loss),
    preload: Option<Preload>,
    /// Keeps its tables from one [`Self::take`] to the next.
    symbolizer: Option<Arc<Mutex<Symbolizer>>>,
}

impl Profiler {
    /// A profiler that knows no events or tasks yet.
    #[must_use]
    pub fn new(options: Options) -> Self {
        Self {
            tracker: Tracker::new(options),
            ..Self::default()
        }
    }

    /// Adds an event and returns its index. Indices count from 0.
    pub fn add_event(&mut self, event: impl Into<Event>) -> usize {
        self.tracker.add_event(event)
    }

    /// Gives the build id of a recorded path; see [`Tracker::add_build_id`].
    pub fn add_build_id(&mut self, path: impl AsRef<[u8]>, build_id: &[u8]) {
        self.tracker.add_build_id(path, build_id);
    }

    /// Leaves out what is not in `selection`, from now on.
    pub fn select(&mut self, selection: Selection) {
        self.tracker.select(selection);
    }

    /// Keeps samples apart by one more field. Call it before the first record.
    pub fn split_by(&mut self, split: Split) {
        self.tracker.details.splits.push(split);
    }

    /// Gives a thread's samples these labels, until it gets others or exits.
    pub fn set_labels(&mut self, tid: u32, labels: Labels) {
        self.tracker.details.set_labels(tid, labels);
    }

    /// Says that the records' clock has reached `time`. Call it as sampling starts and ends, so
    /// that the profile's duration, and waits that have not ended, reach beyond its records.
    pub fn advance_to(&mut self, time: u64) {
        self.tracker.note_time(time);
    }

    /// Gives the time of day at the profile's end, from which [`Profile::start_time`] follows.
    pub fn set_end_time(&mut self, time: SystemTime) {
        self.end_time = Some(time);
    }

    /// Gives the number of records lost so far, as a live sampler counts them. The kernel announces
    /// a loss only along with a later record, so the records alone may show fewer.
    pub fn set_lost(&mut self, records: u64) {
        self.lost = records;
    }

    /// Reads a running process's mappings and thread names from `/proc`. The kernel reports
    /// only what changes once sampling has begun.
    ///
    /// # Errors
    /// If the process is gone, or its `/proc` entry may not be read.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        self.tracker.attach(pid)
    }

    /// Starts a thread that reads the kernel's symbols, so that [`Self::finish`] need not. This
    /// saves some 50 ms if there will be kernel frames.
    pub fn preload_kernel_symbols(&mut self) {
        if self.preload.is_none() {
            // Without a thread, they are read when they are needed.
            self.preload = std::thread::Builder::new().spawn(Kallsyms::read).ok();
        }
    }

    /// Takes the next record, which belongs to `event`.
    ///
    /// # Panics
    /// If the record is a sample and `event` did not come from [`Self::add_event`].
    #[inline]
    pub fn push(&mut self, event: usize, record: &Record<'_>) {
        self.tracker.track(event, record);
        if let Record::Sample(sample) = record {
            if let Some(tracked) = self.tracker.samples().first() {
                if self.tracker.events[event].fires_at_switch() {
                    self.recorder.leaving(tracked, &self.tracker);
                }
                if self.tracker.options.callers && sample.stack_user().is_some() {
                    let outermost = self.tracker.stack(tracked.stack).next_back();
                    let is_cut = outermost.is_some_and(|at| at.place().module == ModuleId::CUT);
                    self.depths.note(sample, self.tracker.options.arch, is_cut);
                }
            }
        } else {
            self.recorder.push(event, record, &mut self.tracker);
        }
        self.tracker.apply_selection();
        self.tally();
    }

    /// Names every frame, on up to four threads, and returns the profile.
    #[must_use]
    pub fn finish(mut self) -> Profile {
        let mut profile = self.add_up();
        self.tracker.free_unwinder();
        let (frames, warnings) = parallel::name_all(&self.tracker, self.preload);
        profile.frames = frames;
        profile.warnings.extend(warnings);
        profile.stacks = self.tracker.stacks.stacks.into_slices();
        profile
    }

    /// Returns the profile since the last one was taken, and carries on with the tasks, mappings
    /// and symbols that it knows. Memory stays flat however often you call it.
    ///
    /// A wait that has not ended is divided between the profiles, and a sample that still awaits
    /// its deferred call chain ends in `[cut]`.
    ///
    /// ```
    /// let mut profiler = perfev_profile::Profiler::default();
    /// let event = profiler.add_event("cpu-clock");
    /// for _ in 0..3 {
    ///     // Push a minute's records.
    ///     profiler.take().view(event).write_folded(std::io::stdout())?;
    /// }
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[must_use]
    pub fn take(&mut self) -> Profile {
        self.take_unnamed().name()
    }

    /// The quick half of [`Self::take`], which reads no file. Another thread can do the rest while
    /// this one goes on draining.
    #[must_use]
    pub fn take_unnamed(&mut self) -> UnnamedProfile {
        let profile = self.add_up();
        let mut places = Tracker::new(self.tracker.options.clone());
        places.places.modules = self.tracker.places.modules.clone();
        places.stacks = std::mem::take(&mut self.tracker.stacks);
        self.recorder
            .carry_over((&profile.threads, &places.stacks), &mut self.tracker);
        let new = || Arc::new(Mutex::new(Symbolizer::new(self.tracker.options.clone())));
        let symbolizer = Arc::clone(self.symbolizer.get_or_insert_with(new));
        UnnamedProfile {
            profile,
            places,
            symbolizer,
        }
    }

    /// Everything since the last profile, but for its stacks and their frames.
    fn add_up(&mut self) -> Profile {
        self.tracker.flush();
        self.tally();
        let tracker = &mut self.tracker;
        let recorded = tracker.times();
        let (first, last) = recorded.clone().map_or((0, 0), |times| times.into_inner());
        let (timelines, blocked) = self.recorder.take(last, tracker);

        let mut warnings = Vec::new();
        warnings.extend((tracker.stacks.problem()).map(|problem| Warning::new("[cut]", problem)));
        warnings.extend(tracker.unread_leader().map(|leader| {
            let problem = WarningKind::Unreadable.because(
                "its samples hold counts of events that cannot be told apart, so those are left out; record again",
            );
            Warning::new(leader.name(), problem)
        }));

        let mut loss = tracker.loss;
        loss.records = loss.records.max(self.lost);
        let (taken_at, taken_loss) = std::mem::replace(&mut self.taken, (last, loss));
        let window = tracker.window();
        let start = first.max(taken_at).max(*window.start());
        let before = |end: u64| Duration::from_nanos(end.saturating_sub(start));

        self.tallies
            .resize_with(tracker.events.len(), Tally::default);
        let tallies = (0..).zip(self.tallies.drain(..));
        let tallies = tallies.map(|(event, tally)| tally.finish(Some(event)));
        Profile {
            families: event::families(&tracker.events),
            events: tracker.events.iter().cloned().zip(tallies).collect(),
            blocked: blocked.map(|tally| tally.finish(None)),
            threads: tracker.places.tasks.take_threads(),
            details: tracker.details.take(),
            stacks: Slices::default(),
            frames: Slices::default(),
            timelines,
            warnings,
            loss: loss.since(taken_loss),
            recorded,
            duration: before(last.min(*window.end())),
            start_time: (self.end_time.take()).and_then(|end| end.checked_sub(before(last))),
            stack_advice: std::mem::take(&mut self.depths).advice(),
        }
    }

    #[inline]
    fn tally(&mut self) {
        for sample in self.tracker.samples() {
            let point = Point {
                key: Key {
                    stack: sample.stack,
                    thread: sample.thread,
                    detail: sample.detail,
                },
                time: sample.time.unwrap_or(0),
                weight: sample.period,
            };
            if sample.event >= self.tallies.len() {
                self.tallies.resize_with(sample.event + 1, Tally::default);
            }
            self.tallies[sample.event].add(point, self.tracker.options.keep_samples);
        }
    }
}

/// A profile whose frames have no names yet, from [`Profiler::take_unnamed`].
#[derive(Debug)]
pub struct UnnamedProfile {
    profile: Profile,
    /// Holds only the profile's stacks and their modules.
    places: Tracker,
    symbolizer: Arc<Mutex<Symbolizer>>,
}

impl UnnamedProfile {
    /// Names every frame. The profile has all warnings about binaries so far, also those that an earlier
    /// profile had.
    #[must_use]
    pub fn name(self) -> Profile {
        let Self {
            mut profile,
            places,
            symbolizer,
        } = self;
        let mut symbolizer = symbolizer.lock().unwrap_or_else(PoisonError::into_inner);
        for index in 0..places.stacks.locations.values().len() {
            let location = places.location(index as u32);
            profile.frames.push(symbolizer.frames(location));
        }
        crate::symbols::tell_apart(profile.frames.items_mut());
        profile.warnings.extend_from_slice(symbolizer.warnings());
        profile.stacks = places.stacks.stacks.into_slices();
        profile
    }
}

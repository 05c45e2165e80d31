//! Adds records up into a profile.

use std::io;

use perfev_record::Record;

use crate::event::Event;
use crate::options::Options;
use crate::profile::Profile;
use crate::symbols::kernel::{Kallsyms, Preload};
use crate::symbols::parallel;
use crate::tally::{Point, Tally};
use crate::timeline::recorder::Recorder;
use crate::track::Tracker;
use crate::warning::Warning;

/// Takes records in time order, from a live sampler or a file, and makes a [`Profile`].
///
/// Its memory follows the number of distinct threads and stacks, not of samples. Symbols are
/// read only by [`Self::finish`].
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
    tracker: Tracker,
    tallies: Vec<Tally>,
    recorder: Recorder,
    last_time: u64,
    lost: u64,
    preload: Option<Preload>,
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
        self.tallies.push(Tally::default());
        self.tracker.add_event(event)
    }

    /// Gives the build id of a recorded path; see [`Tracker::add_build_id`].
    pub fn add_build_id(&mut self, path: impl AsRef<[u8]>, build_id: &[u8]) {
        self.tracker.add_build_id(path, build_id);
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
    #[doc(hidden)]
    pub fn preload_kernel_symbols(&mut self) {
        // Without a thread, they are read when they are needed.
        self.preload = std::thread::Builder::new().spawn(Kallsyms::read).ok();
    }

    /// Takes the next record, which belongs to `event`.
    ///
    /// # Panics
    /// If the record is a sample and `event` did not come from [`Self::add_event`].
    #[inline]
    pub fn push(&mut self, event: usize, record: &Record<'_>) {
        self.tracker.push(event, record);
        self.tally();
        if let Record::Sample(sample) = record {
            self.last_time = self.last_time.max(sample.time().unwrap_or(0));
            if self.tracker.events[event].fires_at_switch()
                && let Some(tracked) = self.tracker.samples().first()
            {
                self.recorder.leaving(tracked, &self.tracker);
            }
        } else {
            self.last_time = self.last_time.max(record.time().unwrap_or(0));
            self.recorder.push(event, record, &mut self.tracker);
        }
    }

    /// Names every frame, on up to four threads, and returns the profile.
    #[must_use]
    pub fn finish(mut self) -> Profile {
        self.tracker.flush();
        self.tally();
        let Self {
            mut tracker,
            tallies,
            recorder,
            last_time,
            lost,
            preload,
        } = self;
        let (timelines, blocked) = recorder.finish(last_time, &mut tracker);
        let (frames, mut warnings) = parallel::name_all(&tracker, preload);
        if let Some(problem) = tracker.stacks.problem() {
            warnings.insert(0, Warning::new("[cut]", problem));
        }
        tracker.loss.records = tracker.loss.records.max(lost);
        Profile {
            events: tracker
                .events
                .into_iter()
                .zip(tallies.into_iter().map(Tally::finish))
                .collect(),
            blocked: blocked.map(Tally::finish),
            threads: tracker.places.tasks.threads.into_values(),
            stacks: tracker.stacks.stacks.into_slices(),
            frames,
            timelines,
            warnings,
            loss: tracker.loss,
        }
    }

    #[inline]
    fn tally(&mut self) {
        for sample in self.tracker.samples() {
            let time = sample.time.unwrap_or(0);
            let point = Point {
                thread: sample.thread,
                stack: sample.stack,
                time,
                weight: sample.period,
            };
            self.tallies[sample.event].add(point, self.tracker.options.keep_samples);
        }
    }
}

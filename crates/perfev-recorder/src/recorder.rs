//! Moves records from the rings to the output.

use std::collections::BTreeSet;
use std::mem;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use perfev::record::{Endian, RawRecord, RawRecords, Record, RecordKind};
use perfev::sample::Stopper;
use perfev::{Caveat, Clock, CpuSet, FlightRecorder, Sampler, Target, Wake};
use perfev_data::Metadata;

use crate::binaries::Binaries;
use crate::history::History;
use crate::plan::{self, Opened};
use crate::recording::{Recording, Seen};
use crate::threads::{self, Born};
use crate::{CallGraph, Error, Notice, Output, RecorderBuilder, Result, Summary, clock, metadata};

/// The longest time between two looks at the rings.
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// With [`LOOK_EVERY`], this bounds what SIGKILL can cost.
const FLUSH_EVERY: Duration = Duration::from_millis(250);

/// Open events, and the output that their records go to.
///
/// It owns no thread, but for one that fills a [cache](RecorderBuilder::cache). Call
/// [`run`](Self::run), or [`poll`](Self::poll) in a loop of your own and then
/// [`finish`](Self::finish). Dropped before its first poll, it puts every file back as it was.
/// Dropped later, it leaves a recording that opens, and that readers call unfinished.
///
/// ```
/// use perfev_recorder::{Output, Rate, Recorder};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut bytes = Vec::new();
/// let recorder = Recorder::builder()
///     .events(&"page-faults".parse()?)
///     .rate(Rate::Period(1))
///     .start(Output::stream(&mut bytes))?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// assert!(recorder.finish()?.samples() > 0);
/// # Ok::<(), perfev_recorder::Error>(())
/// ```
#[derive(Debug)]
pub struct Recorder<'w> {
    // Before the output, which may take the file back once the writer has let go of it.
    recording: Option<Recording<'w>>,
    output: Output<'w>,
    opened: Opened,
    metadata: Metadata,
    clock: Option<Clock>,
    has_switches: bool,
    watches_every_task: bool,
    /// Where a flight recorder's side records wait.
    history: Option<History>,
    seen: Seen,
    caveats: Vec<Caveat>,
    /// When sampling is to begin, until it has.
    delay: Option<(Instant, Duration)>,
    /// The time from which the threads' states are yet to be written.
    states_since: Option<u64>,
    file_began: Instant,
    samples_before_file: u64,
    flushed: Instant,
    has_failed: bool,
}

impl<'w> Recorder<'w> {
    /// The default settings: cycles or else the CPU clock, of this process.
    #[must_use]
    pub fn builder() -> RecorderBuilder {
        RecorderBuilder::default()
    }

    pub(crate) fn start(settings: &RecorderBuilder, output: Output<'w>) -> Result<Self> {
        output.check(settings.overwrite)?;
        let mut opened = plan::open(settings)?;
        let anywhere = |target: &Target| target.clone().on(CpuSet::default());
        let is_unwound = matches!(settings.call_graph, Some(CallGraph::Unwound(_)));
        let metadata = metadata::describe(&opened, is_unwound)?;
        let fields = metadata.events()[0].layout().sample_type();
        let mut recorder = Self {
            recording: None,
            metadata,
            clock: settings.chosen_clock(),
            has_switches: settings.has_switches() && !settings.overwrite,
            watches_every_task: anywhere(&settings.target) == anywhere(&Target::system()),
            history: settings.overwrite.then(History::new),
            seen: Seen {
                #[cfg(feature = "profile")]
                unwinding: match is_unwound {
                    true => Some(crate::unwinding::Unwinding::new(
                        metadata::describe(&opened, false)?.layouts().clone(),
                    )),
                    false => None,
                },
                binaries: Binaries::new(settings.cache.clone(), fields, settings.overwrite),
                summary: Summary {
                    notices: mem::take(&mut opened.notices),
                    ..Summary::default()
                },
                born: (output.is_series() || settings.overwrite || !settings.delay.is_zero())
                    .then(Born::default),
                foretold: 0,
            },
            output,
            opened,
            caveats: Vec::new(),
            delay: None,
            states_since: None,
            file_began: Instant::now(),
            samples_before_file: 0,
            flushed: Instant::now(),
            has_failed: false,
        };
        // At once, since a child that is born before has no record of its birth.
        recorder.enable(settings.delay)?;
        // A file's faults show before anything runs. What a stream was sent cannot be taken back.
        match recorder.output.is_file() {
            true => recorder.recording = Some(recorder.begin_recording()?),
            false => recorder.output.rehearse(&recorder.metadata)?,
        }
        recorder.note_caveats();
        Ok(recorder)
    }

    fn enable(&mut self, delay: Duration) -> Result<()> {
        let starts_at_exec = self.opened.tracker().events()[0].attr().enable_on_exec();
        if !delay.is_zero() {
            self.delay = Some((Instant::now(), delay));
        } else if !starts_at_exec {
            self.states_since = self.time_for_waits();
        }
        if starts_at_exec {
            return Ok(());
        }
        if let [.., tracker] = &mut self.opened.samplers[..] {
            tracker.enable()?;
        }
        match self.delay {
            Some(_) => Ok(()),
            None => self.enable_beside_tracker(),
        }
    }

    fn enable_beside_tracker(&mut self) -> Result<()> {
        if let [main, _tracker] = &mut self.opened.samplers[..] {
            main.enable()?;
        }
        Ok((self.opened.flight.iter_mut()).try_for_each(FlightRecorder::enable)?)
    }

    fn time_for_waits(&self) -> Option<u64> {
        clock::now(self.clock.filter(|_| self.has_switches)?)
    }

    /// Waits for records, for at most `timeout` and never above 50 ms, and writes them. It also
    /// ends a [delay](RecorderBuilder::delay) and rotates the output when those are due.
    ///
    /// After [`Wake::Ended`] or [`Wake::Stopped`] it no longer waits: call
    /// [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// If a pinned event lost its place, or the output failed. [`finish`](Self::finish) then saves
    /// what it can.
    pub fn poll(&mut self, timeout: Duration) -> Result<Wake> {
        self.output.commit(&mut self.seen.summary.notices);
        let delay_left = (self.delay).map(|(since, delay)| delay.saturating_sub(since.elapsed()));
        let timeout = timeout.min(LOOK_EVERY).min(delay_left.unwrap_or(timeout));
        let wake = match self.states_since {
            Some(_) => Wake::Ready,
            None => self.opened.samplers[0].wait(Some(timeout))?,
        };
        self.drain(None)?;

        if (self.delay).is_some_and(|(since, delay)| since.elapsed() >= delay) {
            self.delay = None;
            self.states_since = self.time_for_waits();
            self.enable_beside_tracker()?;
        }
        if self.history.as_ref().is_some_and(History::is_chapter_full) {
            let existing = self.existing()?;
            (self.history.iter_mut())
                .for_each(|history| history.begin_chapter(existing.raw_records()));
        }
        // A mark below the size of a file's opening would otherwise make files without end.
        let has_samples = self.seen.summary.samples > self.samples_before_file;
        let filled = self.recording.as_ref().filter(|_| has_samples);
        let bytes = filled.map_or(0, Recording::bytes_written);
        let is_over = matches!(wake, Wake::Ended | Wake::Stopped);
        if !is_over && self.output.is_due(self.file_began.elapsed(), bytes) {
            self.rotate()?;
        } else if self.flushed.elapsed() >= FLUSH_EVERY {
            self.recording.iter_mut().try_for_each(Recording::flush)?;
            self.flushed = Instant::now();
        }
        Ok(wake)
    }

    /// Records until the target has exited or the [stopper](Self::stopper) is used, and finishes.
    ///
    /// # Errors
    ///
    /// Those of [`poll`](Self::poll) and [`finish`](Self::finish).
    pub fn run(mut self) -> Result<Summary> {
        let outcome = loop {
            match self.poll(LOOK_EVERY) {
                Ok(Wake::Ended | Wake::Stopped) => break Ok(()),
                Ok(_) => {}
                Err(error) => break Err(error),
            }
        };
        outcome.and(self.finish())
    }

    /// The handle that ends [`run`](Self::run); clone it for other threads.
    #[must_use]
    pub fn stopper(&self) -> &Stopper {
        self.opened.samplers[0].stopper()
    }

    /// What has been written so far.
    #[must_use]
    pub fn summary(&self) -> Summary {
        let mut summary = self.seen.summary.clone();
        summary.bytes += self.recording.as_ref().map_or(0, Recording::bytes_written);
        summary
    }

    /// The notices that have come up since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        mem::take(&mut self.seen.summary.notices)
    }

    /// Completes the present file, begins the next, and returns where the completed one is. A
    /// [flight recorder](RecorderBuilder::overwrite) puts into it all that its rings hold.
    ///
    /// # Errors
    ///
    /// [`Error::Settings`] unless the output is a [series](Output::series); and as for
    /// [`poll`](Self::poll). Files that were completed before stay whole.
    pub fn rotate(&mut self) -> Result<PathBuf> {
        if !self.output.is_series() {
            return Err(Error::settings(
                "only a series of files rotates; use Output::series",
            ));
        }
        self.output.commit(&mut self.seen.summary.notices);
        self.drain(None)?;
        // What changes while procfs is being read has records, which go into both files.
        let existing = self
            .history
            .is_none()
            .then(|| self.existing())
            .transpose()?;
        let (mut changes, time) = (Vec::new(), self.time_for_waits());
        self.drain(Some(&mut changes))?;
        let path = self.complete_recording()?;

        let mut recording = self.begin_recording()?;
        let changes = RawRecords::new(&changes, Endian::NATIVE).flatten();
        for raw in existing
            .iter()
            .flat_map(|all| all.raw_records())
            .chain(changes)
        {
            recording.add(raw, &mut self.seen)?;
        }
        self.recording = Some(recording);
        self.states_since = time.filter(|_| self.delay.is_none());
        self.note_caveats();
        self.drain(None).map(|()| path)
    }

    /// Stops the events, saves what is left and completes the recording.
    ///
    /// # Errors
    ///
    /// If the events cannot be stopped or read, or the output fails.
    pub fn finish(mut self) -> Result<Summary> {
        self.output.commit(&mut self.seen.summary.notices);
        (self.opened.flight.iter_mut()).try_for_each(FlightRecorder::disable)?;
        (self.opened.samplers.iter_mut()).try_for_each(Sampler::disable)?;
        self.drain(None)?;
        self.complete_recording()?;
        self.seen.binaries.finish();
        self.note_caveats();
        Ok(self.seen.summary)
    }

    fn note_caveats(&mut self) {
        (self.seen.summary.notices).extend(self.seen.binaries.take_notice());
        let overwritten = self.opened.flight.iter().flat_map(FlightRecorder::caveats);
        for caveat in overwritten.chain(self.opened.samplers.iter().flat_map(Sampler::caveats)) {
            if !self.caveats.contains(&caveat) {
                self.caveats.push(caveat);
                self.seen.summary.notices.push(Notice::Caveat(caveat));
            }
        }
    }

    /// The target as it is now, with the children that have outlived their parents.
    fn existing(&mut self) -> Result<perfev::sample::Recording> {
        self.seen.born.iter_mut().for_each(Born::forget_the_dead);
        let born = self.seen.born.as_ref().map(Born::processes);
        Ok(self.opened.tracker().existing(&born.unwrap_or_default())?)
    }

    fn begin_recording(&mut self) -> Result<Recording<'w>> {
        if mem::replace(&mut self.has_failed, true) {
            let cause = std::io::Error::other("an earlier write failed");
            return Err(Error::cannot_go_on(&self.output.name(), cause));
        }
        let mut metadata = self.metadata.clone();
        if let Some(clock) = self.clock
            && let (Some(time), Ok(wall)) = (clock::now(clock), SystemTime::UNIX_EPOCH.elapsed())
        {
            metadata.set_clock(clock.into_raw(), time, wall);
        }
        let mut recording = Recording::new(self.output.begin(metadata)?, self.output.name());
        if recording.describe_kernel()? && self.seen.summary.bytes == 0 {
            self.seen.summary.notices.push(Notice::KernelHidden);
        }
        self.samples_before_file = self.seen.summary.samples;
        (self.file_began, self.has_failed) = (Instant::now(), false);
        Ok(recording)
    }

    fn complete_recording(&mut self) -> Result<PathBuf> {
        let mut recording = self.take_recording()?;
        // Another file must not take the place of one that could not be completed.
        self.has_failed = true;
        // The kernel announces a loss only along with the next record that fits.
        let losses = self.opened.samplers.iter().map(Sampler::lost);
        recording.add_unannounced(losses.sum::<perfev::Result<u64>>()?, &mut self.seen)?;
        self.make_up_for_lost_history()?;
        if let (Some(flight), Some(history)) = (&mut self.opened.flight, &self.history) {
            dump(
                flight,
                history,
                &self.metadata,
                &mut recording,
                &mut self.seen,
            )?;
        }
        if let Some(time) = self.time_for_waits().filter(|_| self.delay.is_none()) {
            recording.add_end_of_waits(time)?;
        }
        #[cfg(feature = "profile")]
        recording.add_unwound(&mut self.seen, true)?;
        recording.add_ids(self.seen.binaries.end_file())?;
        self.seen.summary.bytes += recording.finish()?;
        let path = self.output.complete(&mut self.seen.summary.notices)?;
        self.has_failed = false;
        Ok(path)
    }

    /// If names or mappings were lost, those of the tasks that are still there can be had again.
    fn make_up_for_lost_history(&mut self) -> Result<()> {
        let lost = self.opened.tracker().lost()?;
        if (self.history.as_mut()).is_some_and(|history| history.note_losses(lost)) {
            let existing = self.existing()?;
            if let Some(history) = &mut self.history {
                existing
                    .raw_records()
                    .for_each(|raw| history.add(raw, None));
            }
        }
        Ok(())
    }

    fn take_recording(&mut self) -> Result<Recording<'w>> {
        self.recording
            .take()
            .map_or_else(|| self.begin_recording(), Ok)
    }

    /// Empties every ring once, which makes a round. `changes` gets a copy of what describes tasks.
    fn drain(&mut self, changes: Option<&mut Vec<u8>>) -> Result<()> {
        let mut recording = self.take_recording()?;
        let outcome = self.drain_into(&mut recording, changes);
        self.recording = Some(recording);
        outcome
    }

    fn drain_into(
        &mut self,
        recording: &mut Recording<'w>,
        mut changes: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        if let Some(time) = self.states_since.take() {
            self.add_states(recording, time)?;
        }
        let is_plain = changes.is_none() && self.history.is_none() && self.delay.is_none();
        for sampler in &mut self.opened.samplers {
            let mut batch = sampler.batch();
            if is_plain {
                for raw in batch.raw_records() {
                    recording.add(raw?, &mut self.seen)?;
                }
                continue;
            }
            for raw in batch.raw_records() {
                let raw = raw?;
                if self.delay.is_some() && is_switch(raw) {
                    continue;
                }
                if let Some(changes) = changes.as_mut().filter(|_| describes_task(raw)) {
                    changes.extend_from_slice(raw.bytes());
                }
                match self
                    .history
                    .as_mut()
                    .filter(|_| raw.kind() != RecordKind::LOST)
                {
                    None => recording.add(raw, &mut self.seen)?,
                    Some(history) => {
                        let record = self.metadata.layouts().parse(raw)?.1;
                        self.seen
                            .born
                            .iter_mut()
                            .for_each(|born| born.note(&record));
                        history.add(raw, record.time());
                    }
                }
            }
        }
        if self.history.is_some() {
            changes.into_iter().for_each(Vec::clear);
        }
        recording.add_ids(self.seen.binaries.end_round())?;
        #[cfg(feature = "profile")]
        recording.add_unwound(&mut self.seen, false)?;
        recording.finish_round()
    }

    /// Says which of the watched threads wait, since one that never wakes has no record of its own.
    fn add_states(&mut self, recording: &mut Recording<'w>, time: u64) -> Result<()> {
        let descriptors = self.opened.tracker().events()[0].counter().descriptors();
        let watched: BTreeSet<_> = (descriptors.iter().filter_map(|each| each.thread()))
            .chain(self.seen.born.iter().flat_map(Born::threads))
            .collect();
        for item in self.existing()?.records() {
            if let Record::Fork(task) = item?.1
                && (self.watches_every_task || watched.contains(&task.tid()))
                && let Some(is_blocked) = threads::is_blocked(task.pid(), task.tid())
            {
                recording.add_state(task.pid(), task.tid(), time, is_blocked)?;
            }
        }
        Ok(())
    }
}

fn dump(
    flight: &mut FlightRecorder,
    history: &History,
    metadata: &Metadata,
    recording: &mut Recording<'_>,
    seen: &mut Seen,
) -> Result<()> {
    let snapshot = flight.snapshot()?;
    let can_be_named = |raw: &RawRecord<'_>| {
        (metadata.layouts().time(*raw)).is_none_or(|time| history.covers(time))
    };
    for raw in history
        .records()
        .chain(snapshot.raw_records().filter(can_be_named))
    {
        recording.add(raw, seen)?;
    }
    recording.finish_round()
}

fn is_switch(raw: RawRecord<'_>) -> bool {
    matches!(raw.kind(), RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE)
}

fn describes_task(raw: RawRecord<'_>) -> bool {
    matches!(
        raw.kind(),
        RecordKind::FORK | RecordKind::EXIT | RecordKind::COMM | RecordKind::MMAP2
    )
}

//! Reading perf.data recordings (feature `data`).

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use perfev_data::{Entry, Metadata, Reader};
use perfev_record::{Arch, AttrFlag, CpuMode};

use crate::event::Event;
use crate::options::{Options, Origin};
use crate::profile::Profile;
use crate::profiler::Profiler;
use crate::track::Tracker;

/// A recording that could not be read, or only in part (feature `data`).
#[derive(Debug)]
pub struct ReadError {
    cause: perfev_data::Error,
    partial: Option<Box<Profile>>,
}

impl ReadError {
    /// What is wrong with the recording.
    #[must_use]
    pub fn cause(&self) -> &perfev_data::Error {
        &self.cause
    }

    /// The profile of the whole records before the damage; `None` if the file did not open.
    #[must_use]
    pub fn into_partial(self) -> Option<Profile> {
        self.partial.map(|profile| *profile)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl std::error::Error for ReadError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

impl Options {
    /// Adds what a recording says of its machine and architecture, and the recorders' caches of
    /// binaries (feature `data`). Without these, another machine's recording would get this
    /// one's names.
    #[must_use]
    pub fn for_recording(self, metadata: &Metadata) -> Self {
        let arch = metadata.arch();
        let origin = metadata.os_release();
        let options = self
            .arch(arch.map_or(Arch::NATIVE, |name| Arch::from_name(&name)))
            .origin(origin.map_or(Origin::Unknown, Origin::Release));
        let perfs = std::env::home_dir().map(|home| home.join(".debug"));
        let ours = perfev_binary::user_cache_dir().map(|dir| dir.join(perfev_binary::CACHE_SUBDIR));
        ours.into_iter().chain(perfs).fold(options, Self::debug_dir)
    }
}

impl Profile {
    /// Reads a perf.data file (feature `data`). Its events keep their indices. A large file is
    /// [read ahead](Reader::read_ahead) on a second thread.
    ///
    /// ```no_run
    /// let profile = perfev_profile::Profile::open("perf.data")?;
    /// for view in profile.merged_views() {
    ///     println!("{}: {:?}", view.name(), view.functions().first());
    /// }
    /// # Ok::<(), perfev_profile::ReadError>(())
    /// ```
    ///
    /// # Errors
    /// If the file is missing, no recording, or damaged. The error then holds what was read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let mut reader = Reader::open(&path).map_err(|cause| ReadError {
            cause,
            partial: None,
        })?;
        reader.read_ahead();
        let written = path.as_ref().metadata().and_then(|file| file.modified());
        let mut profiler = Profiler::new(Options {
            recorded_before: written.as_ref().ok().copied(),
            ..Options::new().for_recording(reader.metadata())
        });
        if let Ok(written) = written {
            profiler.set_end_time(written);
        }
        let outcome = profiler.read(&mut reader);
        complete(profiler, outcome)
    }

    /// As [`Self::open`], from any reader and with your options, to which it applies
    /// [`Options::for_recording`] (feature `data`).
    ///
    /// # Errors
    /// If the recording is damaged. The error holds what was read.
    pub fn read<R: Read>(reader: &mut Reader<R>, options: Options) -> Result<Self, ReadError> {
        let mut profiler = Profiler::new(options.for_recording(reader.metadata()));
        let outcome = profiler.read(reader);
        complete(profiler, outcome)
    }
}

fn complete(profiler: Profiler, outcome: perfev_data::Result<()>) -> Result<Profile, ReadError> {
    let profile = profiler.finish();
    match outcome {
        Ok(()) => Ok(profile),
        Err(cause) => Err(ReadError {
            cause,
            partial: Some(Box::new(profile)),
        }),
    }
}

impl Profiler {
    /// Takes every record that `reader` has left, with its events and build ids (feature `data`).
    /// Add no events of your own.
    ///
    /// # Errors
    /// If the recording is damaged. The records before the damage have been taken.
    pub fn read<R: Read>(&mut self, reader: &mut Reader<R>) -> perfev_data::Result<()> {
        self.read_with_progress(reader, |_| ())
    }

    /// As [`Self::read`], calling `progress` every thousand records or so (feature `data`).
    ///
    /// # Errors
    /// As [`Self::read`].
    pub fn read_with_progress<R: Read>(
        &mut self,
        reader: &mut Reader<R>,
        mut progress: impl FnMut(&Reader<R>),
    ) -> perfev_data::Result<()> {
        let mut events = reader.metadata().events().iter();
        if events.any(|event| !event.attr().flags().contains(AttrFlag::EXCLUDE_KERNEL)) {
            self.preload_kernel_symbols();
        }
        let mut count = 0_u32;
        let outcome = loop {
            match reader.next_entry() {
                Ok(Some(entry)) => {
                    self.tracker.learn(entry.metadata());
                    self.push(entry.event_index().unwrap_or(0), &entry.record());
                }
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
            count = count.wrapping_add(1);
            if count.is_multiple_of(1024) {
                progress(reader);
            }
        };
        self.tracker.learn(reader.metadata());
        if let Some(end) = self.wall_time_of_last_record(reader.metadata()) {
            self.set_end_time(end);
        }
        outcome
    }

    fn wall_time_of_last_record(&self, metadata: &Metadata) -> Option<SystemTime> {
        let (clock, last) = (metadata.clock()?, *self.tracker.times()?.end());
        let since = std::time::Duration::from_nanos(last.checked_sub(clock.time)?);
        SystemTime::UNIX_EPOCH.checked_add(clock.wall_time.checked_add(since)?)
    }
}

impl Tracker {
    /// Takes a recording's next record, after any events and build ids that have appeared since
    /// the last (feature `data`). Add no events of your own.
    #[inline]
    pub fn push_entry(&mut self, entry: &Entry<'_>) {
        self.learn(entry.metadata());
        self.push(entry.event_index().unwrap_or(0), &entry.record());
    }

    /// A stream's metadata may grow at any time.
    #[inline]
    fn learn(&mut self, metadata: &Metadata) {
        if (metadata.events().len(), metadata.build_ids().len())
            != (self.events.len(), self.build_ids_learnt)
        {
            self.learn_news(metadata);
        }
    }

    #[cold]
    fn learn_news(&mut self, metadata: &Metadata) {
        for event in metadata.events().iter().skip(self.events.len()) {
            let mut known =
                Event::with_attr(event.name(), event.attr()).with_ids(event.ids().iter().copied());
            known.learn_pmu(|number| {
                let mut pmus = metadata.pmu_mappings()?.into_iter();
                Some(pmus.find(|pmu| pmu.event_type == number)?.name)
            });
            self.add_event(known);
        }
        for id in metadata.build_ids().iter().skip(self.build_ids_learnt) {
            if !matches!(id.cpu_mode(), CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER) {
                self.add_build_id(id.path(), id.id());
            }
        }
        self.build_ids_learnt = metadata.build_ids().len();
    }
}

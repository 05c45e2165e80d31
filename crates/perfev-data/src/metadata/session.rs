//! Features that describe the host and the recording session.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::{Feature, Metadata};
use crate::wire::{self, Input, Output};
use crate::{Error, Result};

/// perf's name for a group that the user did not name.
const ANONYMOUS_GROUP: &str = "{anon_group}";

/// Events that were scheduled together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Group {
    /// Its name, if the user gave one.
    pub name: Option<String>,
    /// Its members as indices into [`Metadata::events`], the leader first.
    pub events: Range<usize>,
}

/// The clock of the records' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Clock {
    /// Its id, as for `clock_gettime`.
    pub id: i32,
    /// One reading of it, in nanoseconds.
    pub time: u64,
    /// The time since the Unix epoch at that reading.
    pub wall_time: Duration,
}

/// How records were compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Compression {
    /// The algorithm; 1 is zstd.
    pub algorithm: u32,
    /// Its level.
    pub level: u32,
}

macro_rules! text_features {
    ($($feature:ident $get:ident $set:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[must_use]
        pub fn $get(&self) -> Option<String> {
            self.input(Feature::$feature)?.string()
        }

        #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), ").")]
        pub fn $set(&mut self, text: &str) {
            self.store(Feature::$feature, Output::new(self.endian).string(text).finish());
        }
    )*};
}

impl Metadata {
    text_features! {
        HOSTNAME hostname set_hostname "The host's name.",
        OSRELEASE os_release set_os_release "The kernel's release, as from `uname -r`.",
        VERSION tool_version set_tool_version "The recorder's version.",
        ARCH arch set_arch "The architecture, as from `uname -m`.",
        CPUDESC cpu_description set_cpu_description "The CPU's model name.",
        CPUID cpu_id set_cpu_id "The CPU's identification, such as `GenuineIntel,6,69,1`.",
    }

    /// The machine's memory, in KiB.
    #[must_use]
    pub fn total_memory_kib(&self) -> Option<u64> {
        self.input(Feature::TOTAL_MEM)?.u64()
    }

    /// Sets [`total_memory_kib`](Self::total_memory_kib).
    pub fn set_total_memory_kib(&mut self, kib: u64) {
        self.store(
            Feature::TOTAL_MEM,
            Output::new(self.endian).u64(kib).finish(),
        );
    }

    /// The recorder's command line.
    #[must_use]
    pub fn command_line(&self) -> Option<Vec<String>> {
        self.input(Feature::CMDLINE)?.list(Input::string)
    }

    /// Sets [`command_line`](Self::command_line).
    pub fn set_command_line(&mut self, arguments: &[impl AsRef<str>]) {
        let mut out = Output::new(self.endian);
        out.count(arguments.len());
        for argument in arguments {
            out.string(argument.as_ref());
        }
        self.store(Feature::CMDLINE, out.finish());
    }

    /// The groups of events.
    #[must_use]
    pub fn groups(&self) -> Option<Vec<Group>> {
        self.input(Feature::GROUP_DESC)?.list(|input| {
            let name = Some(input.string()?).filter(|name| name != ANONYMOUS_GROUP);
            let leader = usize::try_from(input.u32()?).ok()?;
            let end = leader.checked_add(usize::try_from(input.u32()?).ok()?)?;
            // In a stream the events may be still to come.
            let known = self.events.len();
            Some(Group {
                name,
                events: leader.min(known)..end.min(known),
            })
        })
    }

    /// Declares the events with these indices a group, led by the first.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the events exist and come after
    /// those of every earlier group.
    pub fn add_group(&mut self, name: Option<&str>, events: Range<usize>) -> Result<()> {
        let mut groups = self.groups().unwrap_or_default();
        let first_free = groups.last().map_or(0, |group| group.events.end);
        if events.is_empty() || events.start < first_free || events.end > self.events.len() {
            return Err(Error::invalid(
                "a group needs existing events, after the last group's",
            ));
        }
        groups.push(Group {
            name: name.map(str::to_owned),
            events,
        });
        let mut out = Output::new(self.endian);
        out.count(groups.len());
        for Group { name, events } in &groups {
            out.string(name.as_deref().unwrap_or(ANONYMOUS_GROUP));
            out.count(events.start).count(events.len());
        }
        self.store(Feature::GROUP_DESC, out.finish());
        Ok(())
    }

    /// The times of the first and the last sample, if the recorder noted them.
    #[must_use]
    pub fn sample_times(&self) -> Option<RangeInclusive<u64>> {
        let mut input = self.input(Feature::SAMPLE_TIME)?;
        Some(input.u64()?..=input.u64()?).filter(|times| *times.end() != 0)
    }

    /// The clock of the records' times, if the recorder chose one.
    #[must_use]
    pub fn clock(&self) -> Option<Clock> {
        let mut input = self.input(Feature::CLOCK_DATA)?;
        let (_version, id) = (input.u32()?, input.u32()?);
        Some(Clock {
            id: id.cast_signed(),
            wall_time: Duration::from_nanos(input.u64()?),
            time: input.u64()?,
        })
    }

    /// Sets [`clock`](Self::clock): its id, one reading of it, and the wall time at that reading.
    pub fn set_clock(&mut self, id: i32, time: u64, wall_time: Duration) {
        let (version, resolution) = (1, 1);
        let wall_time = u64::try_from(wall_time.as_nanos()).unwrap_or(u64::MAX);
        let mut out = Output::new(self.endian);
        out.u32(version)
            .u32(id.cast_unsigned())
            .u64(wall_time)
            .u64(time);
        self.store(Feature::CLOCK_DATA, out.finish());
        self.store(Feature::CLOCKID, out.u64(resolution).finish());
    }

    /// How records were compressed.
    #[must_use]
    pub fn compression(&self) -> Option<Compression> {
        let mut input = self.input(Feature::COMPRESSED)?;
        let _version = input.u32()?;
        Some(Compression {
            algorithm: input.u32()?,
            level: input.u32()?,
        })
    }

    /// simpleperf's keys and values, such as `android_version`.
    #[must_use]
    pub fn simpleperf_info(&self) -> Option<Vec<(String, String)>> {
        let as_text = |(key, value)| (wire::text(key), wire::text(value));
        Some(self.simpleperf_pairs()?.map(as_text).collect())
    }

    pub(super) fn simpleperf_pairs(&self) -> Option<impl Iterator<Item = (&[u8], &[u8])>> {
        let mut input = self.input(Feature::SIMPLEPERF_META_INFO)?;
        let pairs = std::iter::from_fn(move || Some((input.c_string()?, input.c_string()?)));
        // Zeros are padding.
        Some(pairs.take_while(|(key, _)| !key.is_empty()))
    }
}

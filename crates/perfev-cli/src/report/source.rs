//! The recording that `report` and `script` read, and where its binaries are.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use perfev_data::record::{Arch, AttrFlag, CpuMode};
use perfev_data::{BuildId, Entry, Metadata};
use perfev_profile::{Event, Options, Origin, Warning, WarningKind};

use crate::exit;
use crate::progress::Progress;
use crate::recording::{self, Recording};
use crate::terminal::{note, warning};

/// More than this many are summed up in one line.
const WARNINGS_SHOWN: usize = 10;
/// How many records are read between looks at the progress line.
const PROGRESS_STRIDE: u32 = 1024;

#[derive(Debug, clap::Args)]
pub struct Source {
    /// The recording; `-` is standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub input: PathBuf,
    /// Read recorded paths below this directory
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    symfs: Option<PathBuf>,
    /// Also look here for debug files, by build id
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    debug_dir: Vec<PathBuf>,
    /// Show inlined functions as frames [default: except in tables]
    #[arg(long, overrides_with = "no_inline", help_heading = "Symbols")]
    inline: bool,
    /// Count inlined code for the function that it is in
    #[arg(long, help_heading = "Symbols")]
    no_inline: bool,
    /// Print every warning, not only the first ten
    #[arg(short, long)]
    verbose: bool,
}

impl Source {
    pub fn open(&self) -> Result<Input> {
        let mut dirs = self.symfs.iter().chain(&self.debug_dir);
        if let Some(dir) = dirs.find(|dir| !dir.is_dir()) {
            return Err(exit::usage(format_args!(
                "{} is not a directory",
                dir.display()
            )));
        }
        Ok(Input {
            reader: recording::open(&self.input)?,
            path: self.input.clone(),
            damage: None,
        })
    }

    pub fn shows_inlined(&self, by_default: bool) -> bool {
        self.inline || (by_default && !self.no_inline)
    }

    pub fn options(&self, metadata: &Metadata) -> Options {
        let mut options = Options::new()
            .arch(
                metadata
                    .arch()
                    .map_or(Arch::NATIVE, |name| Arch::from_name(&name)),
            )
            .origin(
                metadata
                    .os_release()
                    .map_or(Origin::Unknown, Origin::Release),
            );
        let file = std::fs::metadata(&self.input).ok();
        if let Some(Ok(end)) = file
            .filter(|file| file.is_file())
            .map(|file| file.modified())
        {
            options = options.recorded_before(end);
        }
        if let Some(root) = &self.symfs {
            options = options.root(root);
        }
        let perfs_cache = std::env::home_dir().map(|home| home.join(".debug"));
        self.debug_dir
            .iter()
            .chain(&perfs_cache)
            .fold(options, |options, dir| options.debug_dir(dir))
    }

    pub fn print_warnings(&self, warnings: &[Warning]) {
        let shown = if self.verbose {
            warnings.len()
        } else {
            warnings.len().min(WARNINGS_SHOWN)
        };
        warnings[..shown].iter().for_each(warning);
        if shown < warnings.len() {
            warning(format_args!(
                "and {} more such files; -v lists them",
                warnings.len() - shown
            ));
        }
        let is_elsewhere = |problem: &Warning| {
            problem.module().starts_with('/')
                && matches!(problem.kind(), WarningKind::Missing | WarningKind::Mismatch)
        };
        if self.symfs.is_none() && warnings.iter().any(is_elsewhere) {
            note("--symfs DIR names a root directory for the recorded paths");
        }
    }
}

/// An open recording.
pub struct Input {
    reader: Recording,
    path: PathBuf,
    damage: Option<perfev_data::Error>,
}

/// What the metadata gained since the last entry. A stream's may grow at any time.
pub enum News<'a> {
    Event(Event),
    BuildId(&'a BuildId),
}

impl Input {
    pub fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }

    /// Whether samples may have kernel frames.
    pub fn samples_the_kernel(&self) -> bool {
        self.metadata()
            .events()
            .iter()
            .any(|event| !event.attr().flags().contains(AttrFlag::EXCLUDE_KERNEL))
    }

    /// Gives `consumer` every whole record, each after the metadata that it needs. Damage to the
    /// file is kept for [`Self::finish`], so that what was read can be shown first.
    pub fn read<C>(
        &mut self,
        consumer: &mut C,
        shows_progress: bool,
        mut learn: impl FnMut(&mut C, News<'_>),
        mut take: impl FnMut(&mut C, &Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut progress = shows_progress.then(Progress::start);
        let mut known = (0, 0);
        let mut catch_up = |consumer: &mut C, metadata: &Metadata| {
            let now = (metadata.events().len(), metadata.build_ids().len());
            if now != known {
                news(metadata, std::mem::replace(&mut known, now))
                    .for_each(|news| learn(consumer, news));
            }
        };
        'file: loop {
            for _ in 0..PROGRESS_STRIDE {
                match self.reader.next_entry() {
                    Ok(Some(entry)) => {
                        catch_up(consumer, entry.metadata());
                        take(consumer, &entry)?;
                    }
                    Ok(None) => break 'file,
                    Err(error) => {
                        self.damage = Some(error);
                        break 'file;
                    }
                }
            }
            if let Some(progress) = &mut progress {
                recording::show_progress(progress, &self.reader);
            }
        }
        catch_up(consumer, self.reader.metadata());
        Ok(())
    }

    /// Says what was wrong with the file. Its damage explains a failed `outcome`, so it comes first.
    pub fn finish(self, outcome: Result<()>) -> Result<ExitCode> {
        self.reader.warnings().iter().for_each(warning);
        let Some(damage) = self.damage else {
            return outcome.map(|()| ExitCode::SUCCESS);
        };
        if let Err(error) = outcome
            && !exit::is_closed_pipe(&error)
        {
            warning(format_args!("{error:#}"));
        }
        Err(damage)
            .with_context(|| format!("{} was read only in part", recording::name(&self.path)))
    }
}

fn news(
    metadata: &Metadata,
    (events, build_ids): (usize, usize),
) -> impl Iterator<Item = News<'_>> {
    let events = metadata.events().iter().skip(events);
    let events = events.map(|event| {
        Event::with_attr(event.name(), event.attr()).with_ids(event.ids().iter().copied())
    });
    let build_ids = metadata.build_ids().iter().skip(build_ids);
    let of_host = build_ids
        .filter(|id| !matches!(id.cpu_mode(), CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER));
    events.map(News::Event).chain(of_host.map(News::BuildId))
}

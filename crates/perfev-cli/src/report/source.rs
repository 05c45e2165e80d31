//! The recording that `report`, `script` and `diff` read, and where its binaries are.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use perfev_data::record::SampleFlag;
use perfev_data::{Entry, Metadata};
use perfev_profile::{Archive, Options, Profile, Profiler, Warning, WarningKind};

use crate::progress::Progress;
use crate::recording::{self, Recording};
use crate::terminal::{note, warning};
use crate::{dump, exit};

/// More than this many are summed up in one line.
const WARNINGS_SHOWN: usize = 10;
/// How many records are read between looks at the progress line.
const PROGRESS_STRIDE: u32 = 1024;

#[derive(Debug, clap::Args)]
pub struct Source {
    /// The recording, as with -i
    #[arg(value_name = "FILE", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The recording; `-` is standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// Start with the recording's metadata, as comments
    #[arg(long)]
    pub header: bool,
    #[command(flatten)]
    pub symbols: Symbols,
}

impl Source {
    pub fn path(&self) -> &Path {
        self.file.as_ref().unwrap_or(&self.input)
    }

    pub fn open(&self) -> Result<Input> {
        self.symbols.open(self.path())
    }
}

#[derive(Debug, clap::Args)]
pub struct Symbols {
    /// Read recorded paths below this directory
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    symfs: Option<PathBuf>,
    /// Also look here for debug files, by build id
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    debug_dir: Vec<PathBuf>,
    /// Download missing binaries and debug files with debuginfod-find, from $DEBUGINFOD_URLS
    #[arg(long, help_heading = "Symbols")]
    debuginfod: bool,
    /// Show inlined functions as frames [default: except in tables and trees]
    #[arg(long, overrides_with = "no_inline", help_heading = "Symbols")]
    inline: bool,
    /// Count inlined code for the function that it is in
    #[arg(long, help_heading = "Symbols")]
    no_inline: bool,
    /// Print every warning, not only the first ten
    #[arg(short, long)]
    verbose: bool,
    /// perf needs this for another user's file, which perfev always reads
    #[arg(short, long, hide = true)]
    force: bool,
}

impl Symbols {
    pub fn open(&self, path: &Path) -> Result<Input> {
        let mut dirs = self.symfs.iter().chain(&self.debug_dir);
        if let Some(dir) = dirs.find(|dir| !dir.is_dir()) {
            return Err(exit::usage(format_args!(
                "{} is not a directory",
                dir.display()
            )));
        }
        if self.debuginfod {
            check_debuginfod().map_err(exit::usage)?;
        }
        let archive = Archive::open(path)
            .with_context(|| format!("cannot unpack the archive {}", path.display()))?;
        let recording = archive.as_ref().map_or(path.to_owned(), Archive::recording);
        let file = recording.metadata().ok().filter(|file| file.is_file());
        Ok(Input {
            reader: recording::open(&recording)?,
            path: path.to_owned(),
            archive,
            written: file.and_then(|file| file.modified().ok()),
            damage: None,
        })
    }

    pub fn shows_inlined(&self, by_default: bool) -> bool {
        self.inline || (by_default && !self.no_inline)
    }

    pub fn options(&self, input: &Input) -> Options {
        let mut options = Options::new().debuginfod(self.debuginfod);
        if let Some(written) = input.written {
            options = options.recorded_before(written);
        }
        if let Some(archive) = &input.archive {
            options = options.archive(archive);
        }
        if let Some(root) = &self.symfs {
            options = options.root(root);
        }
        let options = (self.debug_dir.iter()).fold(options, |options, dir| options.debug_dir(dir));
        options.for_recording(input.metadata())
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

fn check_debuginfod() -> Result<(), &'static str> {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    if variable("DEBUGINFOD_URLS")
        .as_encoded_bytes()
        .trim_ascii()
        .is_empty()
    {
        return Err("--debuginfod needs servers to ask; set DEBUGINFOD_URLS");
    }
    match std::env::split_paths(&variable("PATH")).any(|dir| dir.join("debuginfod-find").is_file())
    {
        true => Ok(()),
        false => Err(
            "--debuginfod needs debuginfod-find; install the package debuginfod or elfutils-debuginfod-client",
        ),
    }
}

/// An open recording. Damage to it is kept for [`Self::finish`], so that what was read can be
/// shown first.
pub struct Input {
    reader: Recording,
    path: PathBuf,
    archive: Option<Archive>,
    written: Option<SystemTime>,
    damage: Option<perfev_data::Error>,
}

impl Input {
    /// Where the records are, also if they came in an archive.
    pub fn recording(&self) -> PathBuf {
        (self.archive.as_ref()).map_or(self.path.clone(), Archive::recording)
    }

    pub fn metadata(&self) -> &Metadata {
        self.reader.metadata()
    }

    /// Refuses, before a long read, a flag that needs a field which no event has.
    pub fn require(&self, field: SampleFlag, flag: &str) -> Result<()> {
        let mut events = self.metadata().events().iter();
        if events.any(|event| event.layout().sample_type().intersects(field)) {
            return Ok(());
        }
        let (what, remedy) = match field {
            SampleFlag::CPU => ("CPUs", "--sample-cpu"),
            SampleFlag::TIME => ("times", "`perfev record`"),
            SampleFlag::ADDR => ("data addresses", "-d"),
            SampleFlag::DATA_SRC => ("memory levels", "-d and a precise memory event"),
            _ => ("latencies", "-W and a precise memory event"),
        };
        anyhow::bail!(
            "{flag} needs the samples' {what}, which the recording lacks; record with {remedy}"
        )
    }

    pub fn write_header(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let mut text = Vec::new();
        dump::header::print(&self.reader, false, &mut text)?;
        let text = String::from_utf8_lossy(&text);
        text.lines()
            .try_for_each(|line| writeln!(out, "# {line}"))?;
        writeln!(out, "#")
    }

    /// For output that shows no callers.
    pub fn skip_stacks(&mut self) {
        let mut events = self.metadata().events().iter();
        if events.all(|event| event.layout().sample_type().contains(SampleFlag::IP)) {
            self.reader.skip_user_stacks();
        }
    }

    fn read_ahead(&mut self) {
        if thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1) {
            self.reader.read_ahead();
        }
    }

    /// Adds up and names everything.
    pub fn profile(&mut self, mut profiler: Profiler) -> Profile {
        self.read_ahead();
        if let Some(written) = self.written {
            profiler.set_end_time(written);
        }
        let mut progress = Progress::start();
        let show = |reader: &Recording| recording::show_progress(&mut progress, reader);
        self.damage = profiler.read_with_progress(&mut self.reader, show).err();
        thread::scope(|scope| {
            let (done, is_done) = mpsc::channel::<()>();
            // Large debug files take a while. Progress needs a thread, but the report does not.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while is_done.recv_timeout(Duration::from_millis(250))
                    == Err(RecvTimeoutError::Timeout)
                {
                    progress.update(|| "reading symbols".to_owned());
                }
            });
            let profile = profiler.finish();
            drop(done);
            profile
        })
    }

    /// Gives `take` every whole record.
    pub fn stream(
        &mut self,
        shows_progress: bool,
        mut take: impl FnMut(&Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        self.read_ahead();
        let mut progress = shows_progress.then(Progress::start);
        loop {
            for _ in 0..PROGRESS_STRIDE {
                match self.reader.next_entry() {
                    Ok(Some(entry)) => take(&entry)?,
                    Ok(None) => return Ok(()),
                    Err(error) => {
                        self.damage = Some(error);
                        return Ok(());
                    }
                }
            }
            if let Some(progress) = &mut progress {
                recording::show_progress(progress, &self.reader);
            }
        }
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

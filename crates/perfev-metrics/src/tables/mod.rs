//! What is known of a machine's events and metrics: built in, installed, or read from a vendor's
//! files.

mod arm;
mod draft;
mod event;
mod find;
mod intel;
mod kernel;
mod source;
mod store;

use std::path::{Path, PathBuf};
use std::{fs, io};

use perfev::{Error, ErrorKind, Result};

use self::source::Source;
use crate::contents::Contents;
use crate::machine::Machine;
use crate::text::{failed, invalid, printable, shown};

/// The events and metrics of one [`Machine`]: those that are built in, and over them those of a
/// vendor's tables, if it has any.
///
/// ```no_run
/// use perfev_metrics::{Machine, Tables};
///
/// let tables = Tables::read("perfmon", Machine::current()?)?;
/// tables.install(&Tables::folder()?)?;
/// assert_eq!(Tables::current()?.metrics().len(), tables.metrics().len());
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tables {
    pub(crate) machine: Machine,
    pub(crate) contents: Contents,
    source: Option<String>,
}

impl Tables {
    /// The largest file that is read, in bytes. JSON in it may nest 128 deep.
    pub const MAX_FILE: usize = 64 << 20;

    /// The most events and metrics for one CPU.
    pub const MAX_ENTRIES: usize = 100_000;

    /// This machine's, with the tables that the user has installed.
    ///
    /// # Errors
    ///
    /// As for [`installed`](Self::installed) and [`Machine::current`].
    pub fn current() -> Result<Self> {
        Self::current_with(None)
    }

    /// With `only`, it loads just the installed events whose names start so, which is quick.
    pub(crate) fn current_with(only: Option<&str>) -> Result<Self> {
        let machine = Machine::current()?;
        match store::folder() {
            Some(folder) => Self::load(&folder, machine, only),
            None => Ok(Self::builtin(machine)),
        }
    }

    /// Only what is built in.
    #[must_use]
    pub fn builtin(machine: Machine) -> Self {
        Self {
            machine,
            contents: Contents::default(),
            source: None,
        }
    }

    /// With the machine's tables that are [installed](Self::install) in `folder`, if any are.
    ///
    /// # Errors
    ///
    /// [`Malformed`](ErrorKind::Malformed) if they are damaged, and
    /// [`Unsupported`](ErrorKind::Unsupported) if their format is from a later release.
    pub fn installed(folder: &Path, machine: Machine) -> Result<Self> {
        Self::load(folder, machine, None)
    }

    fn load(folder: &Path, machine: Machine, only: Option<&str>) -> Result<Self> {
        Ok(match store::load(&store::file(folder, &machine), only)? {
            Some((source, contents)) => Self {
                machine,
                contents,
                source: Some(source),
            },
            None => Self::builtin(machine),
        })
    }

    /// Finds the machine's files in a copy of Intel's perfmon, of Arm's telemetry-solution, or of
    /// the kernel's source or its `pmu-events`. A file is read as by [`from_json`](Self::from_json).
    ///
    /// # Errors
    ///
    /// [`Malformed`](ErrorKind::Malformed), with the file and the place, for a damaged table or a
    /// metric that depends on itself. [`InvalidInput`](ErrorKind::InvalidInput) if nothing there is
    /// for this CPU.
    pub fn read(path: impl AsRef<Path>, machine: Machine) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::from_json(&source::read_bytes(path)?, path, machine);
        }
        Self::of(find::in_folder(path, &machine)?, path, machine)
    }

    /// Reads the output of `perf list -j`, or one of Arm's files. Errors call it `name`.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn from_json(json: &[u8], name: impl AsRef<Path>, machine: Machine) -> Result<Self> {
        let source = Source::parse(name.as_ref(), json)?;
        Self::of(find::in_file(source, &machine)?, name.as_ref(), machine)
    }

    fn of(draft: draft::Draft, path: &Path, machine: Machine) -> Result<Self> {
        let contents = draft.finish()?;
        if contents.events.is_empty() {
            return Err(source::damaged(
                path,
                format!("it lacks the events of {machine}"),
            ));
        }
        Ok(Self {
            machine,
            contents,
            source: Some(shown(&fs::canonicalize(path).unwrap_or(path.to_owned()))),
        })
    }

    /// Where [`current`](Self::current) looks: `perfev/tables` in `$XDG_DATA_HOME`, or else in
    /// `~/.local/share`.
    ///
    /// # Errors
    ///
    /// If the user has no home.
    pub fn folder() -> Result<PathBuf> {
        store::folder().ok_or_else(|| {
            Error::new(ErrorKind::Other, "there is no data folder").with_hint("set XDG_DATA_HOME")
        })
    }

    /// The file in `folder` that holds, or would hold, the tables of `machine`.
    #[must_use]
    pub fn file(folder: &Path, machine: &Machine) -> PathBuf {
        store::file(folder, machine)
    }

    /// Keeps the vendor's tables in `folder`, in place of any for the same CPU.
    ///
    /// # Errors
    ///
    /// If there are none or they cannot be written. What was installed then stays.
    pub fn install(&self, folder: &Path) -> Result<()> {
        let Some(source) = &self.source else {
            return Err(invalid(
                "these tables are built in",
                "read a vendor's first",
            ));
        };
        store::save(&store::file(folder, &self.machine), source, &self.contents)
    }

    /// Removes the machine's tables from `folder`, and says whether there were any.
    ///
    /// # Errors
    ///
    /// If the file cannot be removed.
    pub fn uninstall(folder: &Path, machine: &Machine) -> Result<bool> {
        let file = store::file(folder, machine);
        match fs::remove_file(&file) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(failed("remove", &file, &error)),
        }
    }

    /// The machine that they are for.
    #[must_use]
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// How many events the vendor's tables have, whether or not this machine has their PMUs.
    #[must_use]
    pub fn added_events(&self) -> usize {
        self.contents.events.len()
    }

    /// How many metrics they have.
    #[must_use]
    pub fn added_metrics(&self) -> usize {
        self.contents.metrics.len()
    }

    /// Where the vendor's tables were read, if there are any.
    #[must_use]
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }
}

fn foreign(cause: &str) -> Error {
    invalid(cause, "get newer tables, or those of this CPU's vendor")
}

/// Intel marks with `_PS` an event that is to be sampled precisely.
fn events_to_sample<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let names = names
        .map(str::trim)
        .filter(|name| !["", "#NA"].contains(name));
    let plain = names.map(|name| name.strip_suffix("_PS").unwrap_or(name));
    plain
        .map(|name| printable(&name.to_ascii_lowercase()))
        .collect()
}

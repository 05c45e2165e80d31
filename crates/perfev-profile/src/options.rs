//! Where to find binaries, and how much to keep.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perfev_record::Arch;

/// The machine that made the records.
///
/// It decides whether a binary that has no recorded build id may be read from this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// This machine, as with a live sampler.
    #[default]
    Here,
    /// A machine with this kernel release (`uname -r`). If the running release differs, only
    /// binaries that a build id vouches for are read.
    Release(String),
    /// The recording does not say. Only binaries that an id or an inode vouches for are read.
    Unknown,
}

/// Settings for a [`Profiler`](crate::Profiler), a [`Tracker`](crate::Tracker) or a
/// [`Symbolizer`](crate::Symbolizer). The defaults suit a live sampler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) arch: Option<Arch>,
    pub(crate) origin: Origin,
    pub(crate) root: Option<PathBuf>,
    pub(crate) debug_dirs: Vec<PathBuf>,
    /// The directory that an archive was unpacked into.
    pub(crate) archive: Option<PathBuf>,
    pub(crate) recorded_before: Option<SystemTime>,
    pub(crate) debuginfod: bool,
    pub(crate) callers: bool,
    pub(crate) debug_info: bool,
    pub(crate) keep_samples: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            arch: Arch::NATIVE,
            origin: Origin::Here,
            root: None,
            debug_dirs: Vec::new(),
            archive: None,
            recorded_before: None,
            debuginfod: false,
            callers: true,
            debug_info: true,
            keep_samples: false,
        }
    }
}

impl Options {
    /// The default settings.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// The architecture of the sampled registers; this machine's by default. With `None`,
    /// sampled stacks are not unwound.
    #[must_use]
    pub fn arch(mut self, arch: Option<Arch>) -> Self {
        self.arch = arch;
        self
    }

    /// The machine that made the records.
    #[must_use]
    pub fn origin(mut self, origin: Origin) -> Self {
        self.origin = origin;
        self
    }

    /// Reads recorded paths below this directory: a container's root, or a copy of another
    /// machine's files. They are then taken to be the right ones unless a build id disagrees.
    #[must_use]
    pub fn root(mut self, root: impl Into<PathBuf>) -> Self {
        self.root = Some(root.into());
        self
    }

    /// Adds a directory to search before `/usr/lib/debug` for `.build-id/ab/cdef.debug` and, as
    /// in perf's `~/.debug`, `.build-id/ab/cdef/elf`.
    #[must_use]
    pub fn debug_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.debug_dirs.push(dir.into());
        self
    }

    /// A time at which the recording was complete, such as that of its file's last modification.
    ///
    /// A binary without an id is not used if it changed later, nor is a process that started later
    /// asked for its files.
    #[must_use]
    pub fn recorded_before(mut self, time: SystemTime) -> Self {
        self.recorded_before = Some(time);
        self
    }

    /// Whether to run `debuginfod-find` for binaries and debug files that are not on this machine.
    /// Off by default, because it sends build ids to the servers in `DEBUGINFOD_URLS`.
    #[must_use]
    pub fn debuginfod(mut self, ask: bool) -> Self {
        self.debuginfod = ask;
        self
    }

    /// Whether stacks have more than their innermost frame. On by default; self cost needs no
    /// callers, and without them nothing is unwound.
    #[must_use]
    pub fn callers(mut self, keep: bool) -> Self {
        self.callers = keep;
        self
    }

    /// Whether to read DWARF for inlined functions, files and lines. On by default; symbol
    /// tables alone are much quicker to read.
    #[must_use]
    pub fn debug_info(mut self, read: bool) -> Self {
        self.debug_info = read;
        self
    }

    /// Whether to keep each sample's time and each span of a timeline, for the Firefox
    /// Profiler's time axis and [`Timeline::spans`](crate::Timeline::spans). Off by default,
    /// because memory then grows with the recording.
    #[must_use]
    pub fn keep_samples(mut self, keep: bool) -> Self {
        self.keep_samples = keep;
        self
    }

    /// Where a recorded path is on this machine.
    pub(crate) fn local_path(&self, recorded: &Path) -> PathBuf {
        match &self.root {
            Some(root) => perfev_binary::below(root, recorded),
            None => recorded.to_owned(),
        }
    }

    /// Whether the records are known to come from a kernel other than the running one.
    pub(crate) fn is_other_kernel(&self) -> bool {
        let Origin::Release(recorded) = &self.origin else {
            return false;
        };
        !std::fs::read_to_string("/proc/sys/kernel/osrelease")
            .is_ok_and(|running| running.trim() == recorded)
    }

    /// Whether recorded paths name another machine's files.
    pub(crate) fn has_foreign_paths(&self) -> bool {
        self.root.is_none() && (self.archive.is_some() || self.is_other_kernel())
    }

    pub(crate) fn is_after_recording(&self, time: Option<SystemTime>) -> bool {
        time.zip(self.recorded_before)
            .is_some_and(|(time, end)| time > end)
    }
}

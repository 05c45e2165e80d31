//! A process's own view of its files, through `/proc`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use perfev_record::MapsLine;

use crate::open::{below, open_regular};

/// The unit of times in `/proc`, on every architecture but Alpha.
const TICK: Duration = Duration::from_millis(10);

/// The names that the kernel and `/proc` give to memory with no binary behind it.
const UNBACKED_PREFIXES: [&[u8]; 8] = [
    b"//anon",
    b"[anon",
    b"[heap",
    b"[stack",
    b"/dev/zero",
    b"/anon_hugepage",
    b"/SYSV",
    b"/memfd:",
];

/// Whether a mapping of this name is plain memory, so that its code was generated.
#[must_use]
pub fn is_unbacked(name: &[u8]) -> bool {
    name.is_empty()
        || UNBACKED_PREFIXES
            .iter()
            .any(|start| name.starts_with(start))
}

/// A mapped path without the ` (deleted)` that the kernel appends once the file has been unlinked.
#[must_use]
pub fn original_path(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// Whether a mapped path is a `jit-PID.dump`, which a runtime maps only to be seen by a recorder.
#[must_use]
pub fn is_jitdump(path: &[u8]) -> bool {
    let name = original_path(path)
        .rsplit(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

/// A process that was running when it was found, in whichever namespaces.
#[derive(Clone, Debug)]
pub struct RunningProcess {
    pid: u32,
    /// That of a living thread. An exited main thread has neither mappings nor a root.
    dir: PathBuf,
}

impl RunningProcess {
    /// The process with this id in the caller's PID namespace.
    ///
    /// # Errors
    /// If it has exited, is a kernel thread, or is one that the caller may not inspect.
    pub fn find(pid: u32) -> io::Result<Self> {
        let main = PathBuf::from(format!("/proc/{pid}"));
        let dir = match fs::read_link(main.join("exe")) {
            Ok(_) => main,
            Err(error) => {
                // /proc/TID is not listed, but unlike /proc/PID/task/TID it has map_files.
                let threads = fs::read_dir(main.join("task"))?.flatten();
                let mut dirs = threads.map(|thread| Path::new("/proc").join(thread.file_name()));
                dirs.find(|dir| fs::read_link(dir.join("exe")).is_ok())
                    .ok_or(error)?
            }
        };
        Ok(Self { pid, dir })
    }

    /// The text of its `maps`.
    ///
    /// # Errors
    /// If it is gone.
    pub fn maps(&self) -> io::Result<Vec<u8>> {
        fs::read(self.dir.join("maps"))
    }

    /// A path to its root directory, with its own mounts.
    #[must_use]
    pub fn root(&self) -> PathBuf {
        self.dir.join("root")
    }

    /// Whether it sees the caller's files: it has the same mounts and the same root.
    #[must_use]
    pub fn shares_our_files(&self) -> bool {
        let ours = Path::new("/proc/thread-self");
        let link = |dir: &Path, name| fs::read_link(dir.join(name)).ok();
        ["ns/mnt", "root"]
            .into_iter()
            .all(|name| link(&self.dir, name) == link(ours, name))
    }

    /// Paths that may lead to the file that it mapped from `path`, at `address`. Check what they
    /// open. Only a privileged caller reaches a library that has been replaced.
    pub fn paths_to(&self, address: u64, path: &Path) -> impl Iterator<Item = PathBuf> + use<'_> {
        let of_mapping = std::iter::once_with(move || {
            let maps = self.maps().ok()?;
            let mut ranges = MapsLine::all(&maps).map(|line| line.range());
            let range = ranges.find(|range| range.contains(&address))?;
            Some(
                self.dir
                    .join(format!("map_files/{:x}-{:x}", range.start, range.end)),
            )
        });
        [below(&self.root(), path), self.dir.join("exe")]
            .into_iter()
            .chain(of_mapping.flatten())
    }

    /// The id by which it knows itself, which differs in a PID namespace.
    fn own_pid(&self) -> u32 {
        let status = fs::read(self.dir.join("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("NStgid:"));
        let innermost = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        innermost.unwrap_or(self.pid)
    }

    /// When it started; up to 20 ms early.
    #[must_use]
    pub fn started(&self) -> Option<SystemTime> {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
        // The name, in parentheses, may hold anything. The start is the 20th field after it.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let ticks: u64 = fields.split_whitespace().nth(19)?.parse().ok()?;
        let now = SystemTime::now();
        let uptime = fs::read_to_string("/proc/uptime").ok()?;
        let uptime: f64 = uptime.split(' ').next()?.parse().ok()?;
        let age = (uptime - ticks as f64 * TICK.as_secs_f64()).max(0.0);
        now.checked_sub(Duration::try_from_secs_f64(age).ok()? + TICK)
    }

    /// Where it would write its `/tmp/perf-PID.map`: in its own `/tmp`, under its own id.
    ///
    /// # Errors
    /// If it has another `/tmp` than the caller, which cannot be opened.
    pub fn jit_map(&self) -> io::Result<JitMapPlace> {
        // With the dot, nothing but a directory is opened.
        let open = || File::open(self.root().join("tmp/."));
        Ok(JitMapPlace {
            dir: (!self.shares_our_files()).then(open).transpose()?,
            pid: self.own_pid(),
            started: self.started(),
        })
    }
}

/// Where a process's `perf-PID.map` is or will be. It stays valid after a container has ended, for
/// which it holds one descriptor.
#[derive(Debug)]
pub struct JitMapPlace {
    /// `None` for the caller's `/tmp`.
    dir: Option<File>,
    pid: u32,
    started: Option<SystemTime>,
}

impl JitMapPlace {
    /// The place of a process that shared the caller's namespaces, and started after a time.
    #[must_use]
    pub fn of_exited(pid: u32, started: Option<SystemTime>) -> Self {
        Self {
            dir: None,
            pid,
            started,
        }
    }

    /// Whether it is the caller's own `/tmp/perf-PID.map`, for the process with this id.
    #[must_use]
    pub fn is_path_of(&self, pid: u32) -> bool {
        self.dir.is_none() && self.pid == pid
    }

    /// Opens the map.
    ///
    /// # Errors
    /// `NotFound` also if it is older than the process, and so an earlier one's. A symbolic link is
    /// refused, since a container could point it at any file of the host's.
    pub fn open(&self) -> io::Result<File> {
        let dir = match &self.dir {
            #[cfg(unix)]
            Some(dir) => format!(
                "/proc/thread-self/fd/{}",
                std::os::fd::AsRawFd::as_raw_fd(dir)
            ),
            _ => "/tmp".to_owned(),
        };
        let path = PathBuf::from(format!("{dir}/perf-{}.map", self.pid));
        let file = open_regular(&path)?;
        let (opened, named) = (file.metadata()?, fs::symlink_metadata(&path)?);
        // Comparing the two catches a link that was swapped for a file in between.
        if !named.is_file() || named.created().ok() != opened.created().ok() {
            return Err(io::Error::other("it is a symbolic link"));
        }
        // Files are stamped by a clock that lags by a tick.
        match (opened.modified()?.checked_add(TICK), self.started) {
            (Some(written), Some(started)) if written < started => {
                Err(io::ErrorKind::NotFound.into())
            }
            _ => Ok(file),
        }
    }
}

//! The cache on disk: `perfev/.build-id/ab/cdef/{elf,debug,vdso,jit}`, and a link to each such
//! entry from perf's `.build-id`.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use perfev_binary::{CACHE_SUBDIR, store_entry};

use super::BinaryCache;
use super::ids::Id;

/// So much is copied between two looks at whether to stop.
const CHUNK_BYTES: u64 = 1 << 20;
/// What an entry's directory and link take.
const ENTRY_BYTES: u64 = 8 << 10;
/// Other recorders add to the cache too, so it is measured again after this time.
const MEASURE_EVERY: Duration = Duration::from_secs(10);
/// A copy leaves this much of the disk free, since recordings may be written to it too.
#[cfg(unix)]
const RESERVE_BYTES: u64 = 256 << 20;

/// A file to keep.
#[derive(Debug)]
pub(super) struct Copy {
    pub id: Id,
    pub name: &'static str,
    pub origin: Origin,
}

#[derive(Debug)]
pub(super) enum Origin {
    Binary(File),
    /// So many bytes of a file that grows.
    Log(File, u64),
    Vdso,
}

impl Copy {
    fn len(&self) -> u64 {
        match &self.origin {
            Origin::Binary(file) => file.metadata().map_or(0, |file| file.len()),
            Origin::Log(_, len) => *len,
            Origin::Vdso => 0,
        }
    }

    /// Returns false if the file is no longer the one with its id.
    fn write_to(&self, mut target: &File, stop: &AtomicBool) -> io::Result<bool> {
        let (Origin::Binary(source) | Origin::Log(source, _)) = &self.origin else {
            return target
                .write_all(&perfev_binary::vdso_image()?)
                .map(|()| true);
        };
        let mut source: &File = source;
        let (before, mut left) = (source.metadata()?.modified()?, self.len());
        source.rewind()?;
        while left > 0 {
            if stop.load(Ordering::Relaxed) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            match io::copy(&mut source.take(left.min(CHUNK_BYTES)), &mut target)? {
                0 => return Ok(false),
                copied => left -= copied,
            }
        }
        Ok(matches!(self.origin, Origin::Log(..))
            || (source.metadata()?.modified()? == before
                && Id::of_file(target).as_ref() == Some(&self.id)))
    }
}

#[derive(Debug)]
struct Entry {
    used: SystemTime,
    /// Below the cache's subdirectory.
    path: PathBuf,
    bytes: u64,
}

#[derive(Debug)]
pub(super) struct Store {
    cache: BinaryCache,
    /// What has been used since is needed by this recording, and stays.
    pub needed_since: SystemTime,
    measured: Option<Instant>,
    /// The least recently used last.
    entries: Vec<Entry>,
    bytes: u64,
}

impl Store {
    pub fn new(cache: BinaryCache) -> Self {
        Self {
            cache,
            needed_since: SystemTime::now(),
            measured: None,
            entries: Vec::new(),
            bytes: 0,
        }
    }

    /// Marks a copy as used, if the cache in `dir` has it. Stripping keeps a binary's build id, so
    /// a smaller file does not count.
    pub fn touch(dir: &Path, copy: &Copy) -> bool {
        let entry = dir.join(CACHE_SUBDIR).join(store_entry(copy.id.bytes()));
        fs::metadata(entry.join(copy.name)).is_ok_and(|kept| kept.len() >= copy.len())
            && mark_as_used(&entry).is_ok()
    }

    pub fn keep(&mut self, copy: &Copy, stop: &AtomicBool) -> io::Result<()> {
        /// Tells apart the unfinished copies of one process's recorders.
        static COPIES: AtomicU64 = AtomicU64::new(0);

        let own = self.cache.dir().join(CACHE_SUBDIR);
        if self
            .measured
            .is_none_or(|then| then.elapsed() > MEASURE_EVERY)
        {
            make_private_dir(&own)?;
            self.measure(&own)?;
        }
        let (path, bytes) = (store_entry(copy.id.bytes()), copy.len() + ENTRY_BYTES);
        let entry = own.join(&path);
        // Or else it might go to make room for itself.
        let _ = mark_as_used(&entry);
        self.make_room(&own, bytes)?;
        private_dirs().create(&entry)?;

        let number = COPIES.fetch_add(1, Ordering::Relaxed);
        let part = entry.join(format!("{}-{number}.part", std::process::id()));
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let target = options
            .read(true)
            .write(true)
            .create_new(true)
            .open(&part)?;
        let outcome = copy
            .write_to(&target, stop)
            .and_then(|is_right| match is_right {
                true => fs::rename(&part, entry.join(copy.name)),
                false => Err(io::Error::other("a file changed before it could be copied")),
            });
        if outcome.is_err() {
            let _ = (fs::remove_file(&part), fs::remove_dir(&entry));
            return outcome;
        }
        self.bytes += bytes;
        if let Id::Build(_) = copy.id {
            self.link_for_perf(&path);
        }
        mark_as_used(&entry)
    }

    /// If perf has an entry of its own there, it needs none of ours.
    fn link_for_perf(&self, entry: &Path) {
        let link = self.cache.dir().join(entry);
        if link
            .parent()
            .is_some_and(|dir| private_dirs().create(dir).is_ok())
        {
            #[cfg(unix)]
            let _ = std::os::unix::fs::symlink(link_target(entry), link);
        }
    }

    fn measure(&mut self, own: &Path) -> io::Result<()> {
        let children = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
        self.entries.clear();
        for entry in children(&own.join(".build-id")).flat_map(|group| children(&group.path())) {
            let (path, files) = (entry.path(), children(&entry.path()));
            let bytes: u64 = files
                .filter_map(|file| Some(file.metadata().ok()?.len()))
                .sum();
            self.entries.push(Entry {
                used: last_use(&path).unwrap_or(SystemTime::UNIX_EPOCH),
                path: path.strip_prefix(own).map_err(io::Error::other)?.to_owned(),
                bytes: bytes + ENTRY_BYTES,
            });
        }
        self.entries
            .sort_by_key(|entry| std::cmp::Reverse(entry.used));
        self.bytes = self.entries.iter().map(|entry| entry.bytes).sum();
        self.measured = Some(Instant::now());
        Ok(())
    }

    fn make_room(&mut self, own: &Path, bytes: u64) -> io::Result<()> {
        let limit = self.cache.limit;
        let full = || io::Error::other(format!("they do not fit its limit of {} KiB", limit >> 10));
        if bytes > limit {
            return Err(full());
        }
        while self.bytes + bytes > limit {
            let oldest = self.entries.pop().ok_or_else(full)?;
            let (entry, link) = (own.join(&oldest.path), self.cache.dir().join(&oldest.path));
            if last_use(&entry).is_some_and(|used| used >= self.needed_since) {
                continue;
            }
            if fs::read_link(&link).is_ok_and(|target| target == link_target(&oldest.path)) {
                let _ = fs::remove_file(link);
            }
            match fs::remove_dir_all(entry) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => self.bytes -= oldest.bytes,
            }
        }
        #[cfg(unix)]
        if rustix::fs::statvfs(own).is_ok_and(|disk| {
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + RESERVE_BYTES
        }) {
            return Err(io::Error::other("its disk is nearly full"));
        }
        Ok(())
    }
}

fn link_target(entry: &Path) -> PathBuf {
    Path::new("../..").join(CACHE_SUBDIR).join(entry)
}

fn last_use(entry: &Path) -> Option<SystemTime> {
    fs::metadata(entry).ok()?.modified().ok()
}

fn mark_as_used(entry: &Path) -> io::Result<()> {
    File::open(entry.join("."))?.set_modified(SystemTime::now())
}

fn private_dirs() -> DirBuilder {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true);
    builder
}

/// Under `sudo`, the home directory may be another user's. That user could then read the copies,
/// or steer where they are written.
#[cfg(unix)]
fn make_private_dir(dir: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let user = rustix::process::geteuid().as_raw();
    let anothers = |dir: &Path| io::Error::other(format!("{} is another user's", dir.display()));
    let mut existing = dir
        .ancestors()
        .skip(1)
        .filter_map(|dir| Some((dir, fs::metadata(dir).ok()?)));
    if let Some((parent, found)) = existing.next()
        && ![0, user].contains(&found.uid())
    {
        return Err(anothers(parent));
    }
    private_dirs().create(dir)?;
    let found = fs::symlink_metadata(dir)?;
    match found.uid() == user {
        true => fs::set_permissions(dir, PermissionsExt::from_mode(0o700)),
        false => Err(anothers(dir)),
    }
}

#[cfg(not(unix))]
fn make_private_dir(dir: &Path) -> io::Result<()> {
    private_dirs().create(dir)
}

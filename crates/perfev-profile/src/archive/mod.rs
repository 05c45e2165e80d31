//! A recording packed with the files that name it (feature `archive`).
//!
//! It is a gzipped tar file. Its first member, `perfev-archive`, holds the format's version.
//! `perf.data` and `kallsyms` follow, and each module's files at [`archive_path`].
//!
//! [`archive_path`]: crate::binary::store::archive_path

mod pack;

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::bufread::MultiGzDecoder;
use tempfile::TempDir;

use crate::options::Options;

const MARKER: &str = "perfev-archive";
const VERSION: &str = "1\n";
const RECORDING: &str = "perf.data";
const MAX_FILES: usize = 1 << 20;
const MAX_BYTES: u64 = 256 << 30;

/// A recording with the binaries, debug files, JIT maps and kernel symbols that name it, for
/// another machine or a later day (feature `archive`).
///
/// ```no_run
/// use perfev_profile::{Archive, Options, Profile};
///
/// let packed = std::fs::File::create("perf.data.tar.gz")?;
/// Archive::pack("perf.data", Options::new(), packed)?;
///
/// // Elsewhere:
/// let archive = Archive::open("perf.data.tar.gz")?.expect("it is an archive");
/// let mut reader = perfev_data::Reader::open(archive.recording())?;
/// let profile = Profile::read(&mut reader, Options::new().archive(&archive))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Archive {
    dir: PathBuf,
    _unpacked: Option<TempDir>,
}

impl Archive {
    /// Unpacks an archive into a temporary directory, which goes when this is dropped. A directory
    /// that `tar` has unpacked one into is used as it is. `None` if `path` is neither.
    ///
    /// # Errors
    /// If it is damaged, of a later version or beyond 256 GiB, or cannot be unpacked.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let path = path.as_ref();
        if let Ok(marker) = perfev_binary::open_regular(&path.join(MARKER)) {
            check_version(marker)?;
            return Ok(Some(Self {
                dir: path.to_owned(),
                _unpacked: None,
            }));
        }
        // Reading the start of a pipe would take it from whoever reads it as a recording.
        let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else {
            return Ok(None);
        };
        let mut file = BufReader::with_capacity(1 << 16, file);
        let input: Box<dyn Read> = match io::BufRead::fill_buf(&mut file)? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            start if start.starts_with(MARKER.as_bytes()) => Box::new(file),
            _ => return Ok(None),
        };
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let dir = builder.prefix("perfev-").tempdir()?;
        unpack(input, dir.path())?;
        Ok(Some(Self {
            dir: dir.path().to_owned(),
            _unpacked: Some(dir),
        }))
    }

    /// Where its `perf.data` is.
    #[must_use]
    pub fn recording(&self) -> PathBuf {
        self.dir.join(RECORDING)
    }
}

impl Options {
    /// Takes names from an archive, which must stay open until they are read (feature `archive`).
    /// This machine's files are then used only where an id vouches for them.
    #[must_use]
    pub fn archive(mut self, archive: &Archive) -> Self {
        self.archive = Some(archive.dir.clone());
        self.recorded_before(SystemTime::now())
    }
}

/// Makes nothing but regular files, and those only within `dir`.
fn unpack(input: impl Read, dir: &Path) -> io::Result<()> {
    let mut tar = tar::Archive::new(input);
    let mut members = tar.entries()?.raw(true);
    let marker = members.next().and_then(Result::ok);
    match marker.filter(|first| *first.path_bytes() == *MARKER.as_bytes()) {
        Some(marker) => check_version(marker)?,
        None => {
            return Err(invalid(
                "it is compressed, but not by `perfev archive`; unpack it with gunzip or tar first",
            ));
        }
    }
    let mut bytes = 0_u64;
    for (count, member) in members.enumerate() {
        let mut member = member?;
        let (path, len) = (member.path()?.into_owned(), member.size());
        bytes = bytes.saturating_add(len);
        if count >= MAX_FILES || bytes > MAX_BYTES {
            return Err(invalid("it holds more than 1,048,576 files or 256 GiB"));
        }
        let is_within = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if !is_within || !member.header().entry_type().is_file() {
            return Err(invalid(
                "it holds something that `perfev archive` does not write",
            ));
        }
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        let mut file = File::create(path)?;
        if io::copy(&mut member, &mut file)? != len {
            return Err(invalid("it is cut short; copy it again"));
        }
        // The recording's is the time of its profile.
        let written = Duration::from_secs(member.header().mtime()?);
        file.set_modified(
            SystemTime::UNIX_EPOCH
                .checked_add(written)
                .unwrap_or(SystemTime::UNIX_EPOCH),
        )?;
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner().take(1 << 20), &mut io::sink()).map(drop)
}

fn check_version(marker: impl Read) -> io::Result<()> {
    match io::read_to_string(marker.take(16))?.trim() == VERSION.trim() {
        true => Ok(()),
        false => Err(invalid(
            "it is of a later version of the format; update perfev",
        )),
    }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

//! Paths that a recording names, which may lead to FIFOs, devices or huge files.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The largest file that [`open_regular`] opens.
pub const MAX_FILE_BYTES: u64 = 16 << 30;

/// Opens a file for reading, without ever blocking.
///
/// # Errors
/// Also if it is not a regular file, is empty, or is larger than [`MAX_FILE_BYTES`].
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_checked(path, check)
}

/// As [`open_regular`], for a file that is being written and may be empty so far. Read no more of
/// it than its length.
///
/// # Errors
/// Those of [`open_regular`], but for an empty file.
pub fn open_growing(path: &Path) -> io::Result<File> {
    open_checked(path, |file| match file.is_file() && file.len() == 0 {
        true => Ok(()),
        false => check(file),
    })
}

fn open_checked(path: &Path, check: fn(&Metadata) -> io::Result<()>) -> io::Result<File> {
    // Merely opening a device can act on it, so look first; and again, in case it was swapped.
    check(&fs::metadata(path)?)?;
    let mut options = OpenOptions::new();
    options.read(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = options.open(path)?;
    check(&file.metadata()?)?;
    Ok(file)
}

fn check(metadata: &Metadata) -> io::Result<()> {
    let refusal = match metadata.len() {
        _ if !metadata.is_file() => "it is not a regular file".to_owned(),
        // So are the files in /proc, some of which block or lose data when read.
        0 => "it is empty".to_owned(),
        1..=MAX_FILE_BYTES => return Ok(()),
        _ => format!(
            "it is larger than the limit of {} GiB",
            MAX_FILE_BYTES >> 30
        ),
    };
    Err(io::Error::other(refusal))
}

/// Where an absolute path is, if `root` is the root directory.
#[must_use]
pub fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// A path as a record gives it, which need not be UTF-8.
#[must_use]
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// Whether a file has the inode number that a mapping gives.
#[must_use]
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn has_inode(file: &Metadata, inode: u64) -> bool {
    // Overlay file systems put a layer number in the upper bits.
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::ino(file) as u32 == inode as u32;
    #[cfg(not(unix))]
    return false;
}

/// When a file or its inode last changed. Unlike the time of modification, `cp -p` cannot set it.
#[must_use]
pub fn last_change(file: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let (seconds, nanoseconds) = (file.ctime().try_into(), file.ctime_nsec().try_into());
        SystemTime::UNIX_EPOCH
            .checked_add(std::time::Duration::new(seconds.ok()?, nanoseconds.ok()?))
    }
    #[cfg(not(unix))]
    file.modified().ok()
}

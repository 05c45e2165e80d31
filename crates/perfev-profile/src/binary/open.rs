//! Opens paths that a recording names, which may be FIFOs, devices or huge.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::path::Path;

/// Opens a regular file of at most `limit` bytes, without ever blocking.
pub(crate) fn regular_file(path: &Path, limit: u64) -> io::Result<File> {
    // Merely opening a device can act on it, so look first; and again, in case it was swapped.
    check(&fs::metadata(path)?, limit)?;
    let mut options = OpenOptions::new();
    options.read(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        libc::O_NONBLOCK | libc::O_NOCTTY,
    );
    let file = options.open(path)?;
    check(&file.metadata()?, limit)?;
    Ok(file)
}

fn check(metadata: &Metadata, limit: u64) -> io::Result<()> {
    let refusal = match metadata.len() {
        _ if !metadata.is_file() => "it is not a regular file".to_owned(),
        // So are the files in /proc, some of which block or lose data when read.
        0 => "it is empty".to_owned(),
        size if size > limit => format!("it is larger than the limit of {} GiB", limit >> 30),
        _ => return Ok(()),
    };
    Err(io::Error::other(refusal))
}

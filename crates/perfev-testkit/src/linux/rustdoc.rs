//! Finds the standard error of the rustdoc that runs this doctest.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::checked;

pub(crate) fn stderr() -> Option<File> {
    // Merged doctests have their runner in between.
    let parent = std::os::unix::process::parent_id();
    let rustdoc = [Some(parent), parent_of(parent)]
        .into_iter()
        .flatten()
        .find(|pid| {
            fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "rustdoc\n")
        })?;
    // Reopening serves terminals and pipes. Only a duplicate shares a log file's position.
    let reopen = || {
        File::options()
            .append(true)
            .open(format!("/proc/{rustdoc}/fd/2"))
            .ok()
    };
    duplicate_stderr(rustdoc).or_else(reopen)
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("PPid:"))?
        .trim()
        .parse()
        .ok()
}

fn duplicate_stderr(pid: u32) -> Option<File> {
    // SAFETY: both calls take integers only, and return a new descriptor that nothing else owns.
    unsafe {
        let process = checked(libc::syscall(libc::SYS_pidfd_open, pid, 0)).ok()?;
        let process = OwnedFd::from_raw_fd(process as _);
        let copy = checked(libc::syscall(
            libc::SYS_pidfd_getfd,
            process.as_raw_fd(),
            2,
            0,
        ))
        .ok()?;
        Some(File::from_raw_fd(copy as _))
    }
}

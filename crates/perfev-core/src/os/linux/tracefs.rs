//! Probes that are defined in tracefs, which outlives the process unless someone removes them.
//!
//! Probe number N belongs to whoever locks byte N of the file of definitions. Every mount shares
//! that file and a lock ends with its holder, so in any namespace an unlocked probe is a leftover.

use std::ffi::{CStr, CString, OsStr, c_int};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;
use std::{process, thread};

use super::{checked, owned};
use crate::probe::Site;

const PREFIX: &str = "perfev_probes/p";

/// A probe that exists until this is dropped.
#[derive(Debug)]
pub(crate) struct Definition {
    definitions: File,
    number: u32,
    id: u64,
    process: u32,
}

impl Definition {
    pub(crate) fn new(site: Site<'_>, on_return: bool) -> io::Result<Self> {
        let (name, (place, _keeps_path_valid)) = match site {
            Site::Address(address) => ("kprobe_events", (format!("{address:#x}"), None)),
            Site::Function(name, offset) => ("kprobe_events", (function(name, offset)?, None)),
            Site::File {
                path,
                offset,
                semaphore,
            } => ("uprobe_events", file(path, offset, semaphore)?),
        };
        // Never O_TRUNC, which removes everyone's probes.
        let definitions_in = |root: io::Result<OwnedFd>| {
            let root = root?;
            io::Result::Ok((open_at(&root, name, libc::O_RDWR | libc::O_APPEND)?, root))
        };
        let (definitions, root) = definitions_in(File::open("/sys/kernel/tracing").map(Into::into))
            .or_else(|_| definitions_in(mount_detached()))
            .map_err(|error| io::Error::new(io::ErrorKind::Unsupported, error))?;

        let in_use = remove_leftovers(&definitions)?;
        let mut number = 0;
        while in_use.contains(&number) || !try_lock(&definitions, number, libc::F_WRLCK)? {
            number += 1;
        }
        let kind = if on_return { 'r' } else { 'p' };
        (&definitions).write_all(format!("{kind}:{PREFIX}{number} {place}\n").as_bytes())?;
        let mut definition = Self {
            definitions,
            number,
            id: 0,
            process: process::id(),
        };
        let id = open_at(
            &root,
            &format!("events/{PREFIX}{number}/id"),
            libc::O_RDONLY,
        )?;
        definition.id = (io::read_to_string(id)?.trim().parse()).map_err(io::Error::other)?;
        Ok(definition)
    }

    /// The `config` of its tracepoint.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        // A forked copy leaves the probe to its parent.
        if process::id() != self.process {
            return;
        }
        // Between its `fork` and its `exec`, a child of ours keeps the events open.
        for milliseconds in [1, 4, 15, 60, 250] {
            match remove(&self.definitions, self.number) {
                Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
                    thread::sleep(Duration::from_millis(milliseconds));
                }
                _ => return,
            }
        }
    }
}

/// Anything else could be read as another part of the definition, or as a second one.
fn function(name: &CStr, offset: u64) -> io::Result<String> {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "_.$:".contains(c);
    match name.to_str() {
        Ok(name) if name.chars().all(is_fit) && !name.starts_with(char::is_numeric) => {
            Ok(format!("{name}+{offset}"))
        }
        _ => Err(io::Error::from_raw_os_error(libc::ENOENT)),
    }
}

/// A definition cannot quote, so a path with a space or a `#` is reached through a descriptor.
fn file(path: &CStr, offset: u64, semaphore: u64) -> io::Result<(String, Option<File>)> {
    let path = std::path::absolute(Path::new(OsStr::from_bytes(path.to_bytes())))?;
    let is_plain =
        |path: &&str| path.len() < 1024 && path.chars().all(|c| c.is_ascii_graphic() && c != '#');
    let (path, file) = match path.to_str().filter(is_plain) {
        Some(path) => (path.to_owned(), None),
        None => {
            let mut options = File::options();
            let file = options.read(true).custom_flags(libc::O_PATH).open(path)?;
            let path = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
            (path, Some(file))
        }
    };
    let place = match semaphore {
        0 => format!("{path}:{offset:#x}"),
        _ => format!("{path}:{offset:#x}({semaphore:#x})"),
    };
    Ok((place, file))
}

/// Removes the probes of processes that were killed, and returns the numbers of those that stay.
fn remove_leftovers(mut definitions: &File) -> io::Result<Vec<u32>> {
    let mut text = Vec::new();
    definitions.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let number = |line: &str| {
        line.split([':', ' '])
            .nth(1)?
            .strip_prefix(PREFIX)?
            .parse()
            .ok()
    };
    let mut in_use = Vec::new();
    for number in text.lines().filter_map(number) {
        if !try_lock(definitions, number, libc::F_WRLCK)? {
            in_use.push(number);
            continue;
        }
        // The kernel keeps one that still has an open event.
        in_use.extend(remove(definitions, number).err().map(|_| number));
        try_lock(definitions, number, libc::F_UNLCK)?;
    }
    Ok(in_use)
}

fn remove(mut definitions: &File, number: u32) -> io::Result<()> {
    definitions.write_all(format!("-:{PREFIX}{number}\n").as_bytes())
}

/// Locks or unlocks one byte for this open file, and returns whether nobody else holds it.
fn try_lock(file: &File, byte: u32, kind: c_int) -> io::Result<bool> {
    #[cfg(not(target_os = "android"))]
    use libc::flock as Lock;
    // On 32 bits these locks take the wide form, to which other C libraries convert.
    #[cfg(target_os = "android")]
    use libc::flock64 as Lock;
    // From asm-generic/fcntl.h; libc lacks it on some targets.
    const F_OFD_SETLK: c_int = 37;
    // SAFETY: the struct consists of integers.
    let mut lock: Lock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_start, lock.l_len) = (kind as _, byte as _, 1);
    // SAFETY: the request reads one lock.
    match checked(unsafe { libc::fcntl(file.as_raw_fd(), F_OFD_SETLK, &raw const lock) }) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        result => result.map(|_| true),
    }
}

fn open_at(directory: &OwnedFd, path: &str, flags: c_int) -> io::Result<File> {
    let (path, flags) = (CString::new(path)?, flags | libc::O_CLOEXEC);
    // SAFETY: the path ends in a NUL, and the call returns a new descriptor.
    unsafe { owned(libc::openat(directory.as_raw_fd(), path.as_ptr(), flags)) }.map(File::from)
}

/// A mount of tracefs that no namespace shows, and that ends with its last open file. Linux 5.2.
fn mount_detached() -> io::Result<OwnedFd> {
    // From linux/mount.h; libc lacks them on Android.
    const CLOEXEC: c_int = 1;
    const CMD_CREATE: c_int = 6;
    let none = std::ptr::null::<u8>();
    // SAFETY: the name ends in a NUL, the other pointers may be null, and `fsopen` and `fsmount`
    // return new descriptors.
    unsafe {
        let context = owned(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC) as _)?;
        let context = context.as_raw_fd();
        checked(libc::syscall(libc::SYS_fsconfig, context, CMD_CREATE, none, none, 0) as _)?;
        owned(libc::syscall(libc::SYS_fsmount, context, CLOEXEC, 0) as _)
    }
}

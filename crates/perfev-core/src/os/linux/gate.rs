//! Holding a child between `fork` and `exec`.

use std::ffi::c_int;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::Arc;
use std::{fs, mem, ptr};

/// The parent's end of the socket on which a child waits before `exec`.
#[derive(Clone, Debug)]
pub(crate) struct Gate(Arc<UnixStream>);

impl Gate {
    /// Makes `command`'s child send its pid, then wait for one byte. Spawn `command` only while
    /// the gate is alive.
    pub(crate) fn install(command: &mut Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (our_fd, last_signal) = (ours.as_raw_fd(), libc::SIGRTMAX());
        let wait = move || {
            // SAFETY: this is the child's copy of the parent's end, which the child never uses or
            // drops. Without it, the child sees the end of the stream when the parent dies.
            unsafe { libc::close(our_fd) };
            (1..=last_signal).for_each(drop_handler);
            let is_sent = send(&theirs, &process::id().to_ne_bytes());
            if !is_sent || (&theirs).read_exact(&mut [0]).is_err() {
                // SAFETY: `_exit` runs no handler.
                unsafe { libc::_exit(127) };
            }
            Ok(())
        };
        // SAFETY: the closure neither allocates nor locks. It calls only close, sigaction, getpid,
        // send, recv and _exit, which are async-signal-safe.
        unsafe { command.pre_exec(wait) };
        Ok(Self(Arc::new(ours)))
    }

    pub(crate) fn child_pid(&self) -> io::Result<u32> {
        let mut pid = [0; 4];
        (&*self.0).read_exact(&mut pid)?;
        Ok(u32::from_ne_bytes(pid))
    }

    /// Lets the child go on. If it is dead already, its exit status tells.
    pub(crate) fn open(&self) {
        send(&self.0, &[0]);
    }

    /// Ends any wait at either end, whoever else has inherited the socket.
    pub(crate) fn close(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Sends a few bytes, which never blocks. Before Rust 1.90, `write` could raise `SIGPIPE`.
fn send(socket: &UnixStream, bytes: &[u8]) -> bool {
    let (fd, len) = (socket.as_raw_fd(), bytes.len());
    // SAFETY: the buffer is readable for the length given.
    unsafe { libc::send(fd, bytes.as_ptr().cast(), len, libc::MSG_NOSIGNAL) == len as isize }
}

/// Does early what `exec` will do. The parent's handler would swallow a signal that is meant for
/// the command, and could act on descriptors that the two processes share.
fn drop_handler(signal: c_int) {
    // SAFETY: the struct consists of integers and optional pointers. All zeros ask for `SIG_DFL`.
    let [mut current, default]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    // SAFETY: both structs outlive the calls. A number that the C library keeps is refused.
    unsafe {
        libc::sigaction(signal, ptr::null(), &raw mut current);
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&current.sa_sigaction) {
            libc::sigaction(signal, &raw const default, ptr::null_mut());
        }
    }
}

/// Whether procfs shows that a thread of this process runs, could run, or is in a short wait.
pub(crate) fn is_awake(tid: u32) -> bool {
    let stat = fs::read(format!("/proc/self/task/{tid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    matches!(after_name, Some([b' ', b'R' | b'D', ..]))
}

pub(crate) fn kill(pid: u32) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) };
}

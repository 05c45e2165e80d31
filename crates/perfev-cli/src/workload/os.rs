//! Children and resource limits on Unix.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::LazyLock;

use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions, getrlimit, setrlimit, waitid};

pub use super::signals::Signals;

/// Calls `spawn` under the limit that we started with, then takes all the descriptors we may.
pub fn raise_descriptor_limit_after<T>(spawn: impl FnOnce() -> T) -> T {
    static ORIGINAL: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));
    // If either call fails and the limit matters, opening an event will say so.
    let _ = setrlimit(Resource::Nofile, *ORIGINAL);
    let spawned = spawn();
    let raised = Rlimit {
        current: ORIGINAL.maximum,
        ..*ORIGINAL
    };
    let _ = setrlimit(Resource::Nofile, raised);
    spawned
}

/// Leaves the child unreaped, so that its pid stays its own.
pub fn has_exited(child: &Child) -> io::Result<bool> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Ok(waitid(WaitId::Pid(Pid::from_child(child)), options)?.is_some())
}

pub fn exit_code(status: ExitStatus) -> u8 {
    match status.signal() {
        Some(signal) => exit_code_of_signal(signal),
        None => status.code().unwrap_or(1) as u8,
    }
}

/// As a shell reports a death by this signal.
pub fn exit_code_of_signal(signal: i32) -> u8 {
    (128 + signal) as u8
}

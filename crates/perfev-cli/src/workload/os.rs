//! Signals and resource limits on Unix.

use std::fs;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

#[derive(Debug)]
pub struct Signals {
    received: Arc<AtomicUsize>,
    /// Gets a byte with each signal, so that none is missed just before a sleep.
    wakeups: UnixStream,
}

impl Signals {
    /// Installs the handlers, once.
    pub fn catch() -> io::Result<&'static Self> {
        static SIGNALS: OnceLock<Signals> = OnceLock::new();
        if let Some(signals) = SIGNALS.get() {
            return Ok(signals);
        }
        let received = Arc::default();
        let (wakeups, waker) = UnixStream::pair()?;
        wakeups.set_nonblocking(true)?;
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, waker)?;
        Ok(SIGNALS.get_or_init(|| Self { received, wakeups }))
    }

    /// The latest signal that asked us to end.
    pub fn received(&self) -> Option<i32> {
        Some(self.received.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Returns at the deadline, or on a signal or a child's exit since the last call.
    pub fn sleep(&self, deadline: Option<Instant>) -> io::Result<()> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        let mut descriptors = [PollFd::new(&self.wakeups, PollFlags::IN)];
        match poll(&mut descriptors, timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => _ = (&self.wakeups).read(&mut [0; 64]),
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }
}

/// Whether the signal was ignored when we started, as `nohup` leaves SIGHUP.
fn is_ignored(signal: i32) -> bool {
    static IGNORED: LazyLock<Option<u128>> = LazyLock::new(|| {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("SigIgn:"))?;
        u128::from_str_radix(mask.trim(), 16).ok()
    });
    IGNORED.is_some_and(|bits| bits >> (signal - 1) & 1 == 1)
}

/// Whether a command started after [`Signals::catch`] gets the dispositions that we did.
pub fn can_spawn_after_catching() -> bool {
    ![SIGINT, SIGTERM, SIGCHLD].into_iter().any(is_ignored)
}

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

/// The child must not have been waited for, or its pid may be another's.
pub fn terminate(child: &Child) {
    let _ = kill_process(Pid::from_child(child), Signal::TERM);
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

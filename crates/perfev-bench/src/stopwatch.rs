//! Times the part of a contender's turn that is being compared.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::allocations;

/// What a row's times are measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The CPU time of this thread, or of a command and its children. Other load hardly moves it.
    Cpu,
    /// The CPU time of all this process's threads, or of a command and its children.
    ProcessCpu,
    /// Elapsed time, for work that waits or uses several cores.
    Wall,
}

impl Clock {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu | Self::ProcessCpu => "cpu",
            Self::Wall => "wall",
        }
    }

    pub(crate) fn now(self) -> Duration {
        let id = match self {
            Self::Cpu => libc::CLOCK_THREAD_CPUTIME_ID,
            Self::ProcessCpu => libc::CLOCK_PROCESS_CPUTIME_ID,
            Self::Wall => libc::CLOCK_MONOTONIC,
        };
        let mut now = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `now` is valid for the call to write.
        let result = unsafe { libc::clock_gettime(id, &mut now) };
        assert_eq!(result, 0, "Linux has all three clocks");
        Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    }
}

/// Adds up the time and the allocations of one turn. Setting up and checking stay outside it.
#[derive(Debug)]
pub struct Stopwatch {
    clock: Clock,
    pub(crate) elapsed: Duration,
    /// `None` until something has run in this process.
    pub(crate) allocations: Option<u64>,
    pub(crate) peak_memory: Option<u64>,
}

impl Stopwatch {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            elapsed: Duration::ZERO,
            allocations: None,
            peak_memory: None,
        }
    }

    /// Times `work`, and counts this thread's allocations during it.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (allocated, start) = (allocations(), self.clock.now());
        let result = std::hint::black_box(work());
        self.elapsed += self.clock.now() - start;
        *self.allocations.get_or_insert(0) += allocations() - allocated;
        result
    }

    /// Times a command from start to exit, and notes its peak memory, which cannot read lower than
    /// what this process holds at the time. Send its output to a file, not to a pipe.
    ///
    /// # Errors
    ///
    /// If it cannot start or does not succeed.
    pub fn run(&mut self, command: &mut Command) -> Result<()> {
        forget_own_peak()?;
        let start = Clock::Wall.now();
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {command:?}"))?;
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are valid for the call to write, and nothing else reaps the child.
        let reaped = unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) };
        ensure!(reaped > 0, io::Error::last_os_error());
        let duration =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        self.elapsed += match self.clock {
            Clock::Wall => Clock::Wall.now() - start,
            Clock::Cpu | Clock::ProcessCpu => duration(usage.ru_utime) + duration(usage.ru_stime),
        };
        self.peak_memory(usage.ru_maxrss as u64 * 1024);
        let status = ExitStatus::from_raw(status);
        ensure!(status.success(), "{command:?} ended with {status}");
        Ok(())
    }

    /// Adds time that was measured in some other way.
    pub fn add(&mut self, time: Duration) {
        self.elapsed += time;
    }

    /// Notes a peak of memory, in bytes, that was measured in some other way.
    pub fn peak_memory(&mut self, bytes: u64) {
        self.peak_memory = self.peak_memory.max(Some(bytes));
    }
}

/// The kernel starts a child's peak memory at its parent's, which earlier rows have driven up.
fn forget_own_peak() -> Result<()> {
    // SAFETY: this only returns free memory to the kernel.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset this process's peak memory")
}

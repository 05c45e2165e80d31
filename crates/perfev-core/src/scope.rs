use std::fs::File;

use crate::os;

/// What one descriptor watches: the `pid` and `cpu` arguments of `perf_event_open`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub struct Scope<'a> {
    pub(crate) who: Who<'a>,
    pub(crate) cpu: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), allow(dead_code))]
pub(crate) enum Who<'a> {
    Thread(u32),
    Everything,
    Cgroup(&'a File),
}

impl<'a> Scope<'a> {
    /// The thread that opens the event, on any CPU.
    #[must_use]
    pub const fn this_thread() -> Self {
        Self::thread(0)
    }

    /// One thread, on any CPU. A process's id names its first thread only, and 0 the caller.
    #[must_use]
    pub const fn thread(tid: u32) -> Self {
        Self {
            who: Who::Thread(tid),
            cpu: None,
        }
    }

    /// Everything that runs on one CPU.
    #[must_use]
    pub const fn cpu(cpu: u32) -> Self {
        Self {
            who: Who::Everything,
            cpu: Some(cpu),
        }
    }

    /// The tasks of a cgroup, given by its open directory, on one CPU.
    #[must_use]
    pub const fn cgroup(directory: &'a File, cpu: u32) -> Self {
        Self {
            who: Who::Cgroup(directory),
            cpu: Some(cpu),
        }
    }

    /// The same tasks, only while they run on `cpu`.
    #[must_use]
    pub const fn on_cpu(self, cpu: u32) -> Self {
        Self {
            cpu: Some(cpu),
            ..self
        }
    }
}

/// The kernel's id of the calling thread, as records give it. It is 0 outside Linux.
#[must_use]
pub fn current_thread_id() -> u32 {
    os::thread_id()
}

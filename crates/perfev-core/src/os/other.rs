//! Nothing opens here, so the calls that take a descriptor are never reached.

use std::ffi::{c_int, c_void};
use std::io;
use std::process::Command;

use perfev_sys::perf_event_attr;

use super::Access;
use crate::poll::Readiness;
use crate::scope::Scope;

#[cfg(unix)]
pub(crate) type Fd = std::os::fd::OwnedFd;
#[cfg(not(unix))]
pub(crate) type Fd = std::fs::File;

#[derive(Debug)]
pub(crate) enum Map {}

impl Map {
    pub(crate) fn as_mut_ptr(&self) -> *mut u8 {
        match *self {}
    }

    pub(crate) fn len(&self) -> usize {
        match *self {}
    }
}

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "perf_event_open exists only on Linux",
    ))
}

pub(crate) fn raw(_: &Fd) -> c_int {
    -1
}

pub(crate) fn open(_: &mut perf_event_attr, _: Scope, _: Option<&Fd>) -> io::Result<Fd> {
    unsupported()
}

pub(crate) unsafe fn ioctl(_: &Fd, _: u32, _: *mut c_void) -> io::Result<()> {
    unsupported()
}

pub(crate) fn read(_: &Fd, _: &mut [u64]) -> io::Result<usize> {
    unsupported()
}

pub(crate) fn map(_: &Fd, _: usize, _: usize, _: Access) -> io::Result<Map> {
    unsupported()
}

pub(crate) fn page_size() -> usize {
    4096
}

pub(crate) fn default_max_stack() -> Option<u32> {
    None
}

pub(crate) fn forks(_watch: bool) -> u32 {
    0
}

pub(crate) fn blank_after_fork(_page: usize, _is_wanted: bool) {}

pub(crate) fn thread_id() -> u32 {
    0
}

pub(crate) fn switch_owned_events(_: bool) -> io::Result<()> {
    unsupported()
}

pub(crate) fn epoll_create() -> io::Result<Fd> {
    unsupported()
}

pub(crate) fn epoll_watch(_: &Fd, _: &Fd, _: Option<u64>) -> io::Result<()> {
    unsupported()
}

pub(crate) fn epoll_wait(_: &Fd, _: c_int, _: &mut dyn FnMut(u64, Readiness)) -> io::Result<usize> {
    unsupported()
}

pub(crate) fn eventfd_create() -> io::Result<Fd> {
    unsupported()
}

pub(crate) fn eventfd_raise(_: &Fd) {}

#[derive(Clone, Debug)]
pub(crate) struct Gate;

impl Gate {
    pub(crate) fn install(_: &mut Command) -> io::Result<Self> {
        unsupported()
    }

    pub(crate) fn child_pid(&self) -> io::Result<u32> {
        unsupported()
    }

    pub(crate) fn open(&self) {}

    pub(crate) fn close(&self) {}
}

pub(crate) fn is_awake(_: u32) -> bool {
    false
}

pub(crate) fn kill(_: u32) {}

pub(crate) fn is_pmu(_: u32, _: &str) -> bool {
    false
}

pub(crate) fn capabilities(_: u32) -> Option<u64> {
    None
}

pub(crate) fn paranoid_level() -> i32 {
    2
}

#[derive(Debug)]
pub(crate) enum Definition {}

impl Definition {
    pub(crate) fn new(_: crate::probe::Site<'_>, _: bool) -> io::Result<Self> {
        unsupported()
    }

    pub(crate) fn id(&self) -> u64 {
        match *self {}
    }
}

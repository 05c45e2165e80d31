mod forks;
mod gate;
mod privilege;
mod tracefs;

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

pub(crate) use forks::{blank_after_fork, forks, thread_id};
pub(crate) use gate::{Gate, is_awake, kill};
use memmap2::MmapOptions;
use perfev_sys::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, perf_event_attr};
pub(crate) use privilege::{capabilities, paranoid_level};
pub(crate) use tracefs::Definition;

use super::Access;
use crate::poll::Readiness;
use crate::scope::{Scope, Who};

pub(crate) type Fd = OwnedFd;
pub(crate) type Map = memmap2::MmapRaw;

#[inline]
fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}

/// # Safety
///
/// `result` comes from a call that returns a new descriptor or fails.
unsafe fn owned(result: c_int) -> io::Result<Fd> {
    let fd = checked(result)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

#[inline]
pub(crate) fn raw(fd: &Fd) -> c_int {
    fd.as_raw_fd()
}

/// A number above `c_int::MAX` would turn negative, and -1 means "all".
fn id_argument(id: u32, errno: c_int) -> io::Result<c_int> {
    c_int::try_from(id).map_err(|_| io::Error::from_raw_os_error(errno))
}

pub(crate) fn open(
    attr: &mut perf_event_attr,
    scope: Scope,
    leader: Option<&Fd>,
) -> io::Result<Fd> {
    let (pid, flags) = match scope.who {
        Who::Thread(tid) => (id_argument(tid, libc::ESRCH)?, 0),
        Who::Everything => (-1, 0),
        Who::Cgroup(directory) => (File::as_raw_fd(directory), PERF_FLAG_PID_CGROUP),
    };
    let cpu = scope
        .cpu
        .map_or(Ok(-1), |cpu| id_argument(cpu, libc::EINVAL))?;
    let flags = (flags | PERF_FLAG_FD_CLOEXEC) as c_ulong;
    attr.size = size_of::<perf_event_attr>() as u32;
    let attr: *mut perf_event_attr = attr;
    // SAFETY: the kernel reads `size` bytes of the attr and writes only `size`. It checks any
    // address inside the attr itself, and only reads from it. The call returns a new descriptor.
    unsafe {
        let leader = leader.map_or(-1, raw);
        owned(libc::syscall(libc::SYS_perf_event_open, attr, pid, cpu, leader, flags) as c_int)
    }
}

/// # Safety
///
/// `argument` is what `request` expects: an integer, or a pointer to enough valid memory.
#[inline]
pub(crate) unsafe fn ioctl(fd: &Fd, request: u32, argument: *mut c_void) -> io::Result<()> {
    // SAFETY: the caller matches the argument to the request.
    checked(unsafe { libc::ioctl(raw(fd), request as _, argument) }).map(drop)
}

#[inline]
pub(crate) fn read(fd: &Fd, words: &mut [u64]) -> io::Result<usize> {
    // SAFETY: the kernel writes at most the length given, which is the buffer's, and any bits are a
    // valid `u64`.
    let bytes = unsafe { libc::read(raw(fd), words.as_mut_ptr().cast(), size_of_val(words)) };
    usize::try_from(bytes).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn map(fd: &Fd, offset: usize, len: usize, access: Access) -> io::Result<Map> {
    let mut options = MmapOptions::new();
    options.offset(offset as u64).len(len);
    match access {
        Access::ReadOnly => options.map_raw_read_only(fd),
        Access::ReadWrite => options.map_raw(fd),
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How many frames the kernel gives an event whose `sample_max_stack` is 0.
pub(crate) fn default_max_stack() -> Option<u32> {
    let text = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack").ok()?;
    text.trim().parse().ok()
}

/// Whether the PMU of this type is called `name`, with or without a number. Each type is looked up once.
pub(crate) fn is_pmu(event_type: u32, name: &str) -> bool {
    // A module's PMU may give its number to another, but those asked about are seldom modules.
    static NAMES: Mutex<Vec<(u32, String)>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if !names.iter().any(|(known, _)| *known == event_type) {
        let pmus = fs::read_dir("/sys/bus/event_source/devices").into_iter();
        *names = Vec::from_iter(pmus.flatten().flatten().filter_map(|pmu| {
            let number = fs::read_to_string(pmu.path().join("type")).ok()?;
            Some((
                number.trim().parse().ok()?,
                pmu.file_name().into_string().ok()?,
            ))
        }));
    }
    let is_named =
        |found: &str| found.trim_end_matches(|c: char| c == '_' || c.is_numeric()) == name;
    names
        .iter()
        .any(|(known, found)| *known == event_type && is_named(found))
}

pub(crate) fn switch_owned_events(on: bool) -> io::Result<()> {
    // From linux/prctl.h; libc lacks them on Android.
    const DISABLE: c_int = 31;
    const ENABLE: c_int = 32;
    let zero: c_ulong = 0;
    // SAFETY: takes no pointer.
    checked(unsafe { libc::prctl(if on { ENABLE } else { DISABLE }, zero, zero, zero, zero) })
        .map(drop)
}

pub(crate) fn epoll_create() -> io::Result<Fd> {
    // SAFETY: takes no pointer, and returns a new descriptor.
    unsafe { owned(libc::epoll_create1(libc::EPOLL_CLOEXEC)) }
}

/// Watches `fd` under `token`, or without one stops watching it.
pub(crate) fn epoll_watch(epoll: &Fd, fd: &Fd, token: Option<u64>) -> io::Result<()> {
    let operation = token.map_or(libc::EPOLL_CTL_DEL, |_| libc::EPOLL_CTL_ADD);
    let mut event = libc::epoll_event {
        events: libc::EPOLLIN as u32,
        u64: token.unwrap_or(0),
    };
    // SAFETY: the event outlives the call.
    checked(unsafe { libc::epoll_ctl(raw(epoll), operation, raw(fd), &raw mut event) }).map(drop)
}

pub(crate) fn epoll_wait(
    epoll: &Fd,
    milliseconds: c_int,
    report: &mut dyn FnMut(u64, Readiness),
) -> io::Result<usize> {
    const CAPACITY: usize = 64;
    let mut events = [libc::epoll_event { events: 0, u64: 0 }; CAPACITY];
    // SAFETY: the array holds the number of events given.
    let count = checked(unsafe {
        libc::epoll_wait(
            raw(epoll),
            events.as_mut_ptr(),
            CAPACITY as c_int,
            milliseconds,
        )
    })? as usize;
    for event in &events[..count] {
        let readiness = match event.events as c_int {
            bits if bits & libc::EPOLLERR != 0 => Readiness::Failed,
            bits if bits & libc::EPOLLHUP != 0 => Readiness::HungUp,
            _ => Readiness::Readable,
        };
        report(event.u64, readiness);
    }
    Ok(count)
}

pub(crate) fn eventfd_create() -> io::Result<Fd> {
    // SAFETY: takes no pointer, and returns a new descriptor.
    unsafe { owned(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) }
}

pub(crate) fn eventfd_raise(fd: &Fd) {
    let one = 1u64.to_ne_bytes();
    // The write fails only if the count is about to overflow, and then it is raised already.
    // SAFETY: the buffer is readable for the length given.
    unsafe { libc::write(raw(fd), one.as_ptr().cast(), one.len()) };
}

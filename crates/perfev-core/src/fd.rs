use std::ffi::CStr;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::{io, ptr};

use perfev_sys::{PERF_IOC_FLAG_GROUP, ioctl, perf_event_attr};

use crate::probe::InUse;
use crate::{Attr, OpenError, OpenStep, Scope, inherit, os, sample_size};

/// Which events an ioctl acts on. Inherited copies are always included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reach {
    /// This event. A leader that is switched on or off takes its enabled members with it.
    Event,
    /// Every event of its group, one after the other.
    Group,
}

/// One open event. It is closed on `exec` and on drop.
///
/// ```
/// use perfev_core::{Attr, Descriptor, Scope, sys};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_TASK_CLOCK);
/// attr.set_exclude_kernel(true).set_read_format(sys::PERF_FORMAT_ID);
/// let clock = Descriptor::open(&attr, Scope::this_thread(), None)?;
///
/// let mut words = [0; 2];
/// assert_eq!(clock.read(&mut words)?, 2);
/// assert_eq!(words[1], clock.id()?);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It gives up its file descriptor:
///
/// ```
/// # #[cfg(unix)]
/// fn convert(event: perfev_core::Descriptor) -> std::os::fd::OwnedFd {
///     event.into()
/// }
/// ```
///
/// Safe code cannot make it from one, since on another kind of file the same ioctl numbers could
/// write anywhere. For that there is the unsafe `from_owned_fd`.
///
/// ```compile_fail,E0277
/// fn convert(fd: std::os::fd::OwnedFd) -> perfev_core::Descriptor {
///     fd.into()
/// }
/// ```
///
/// # Errors
///
/// Every method fails with the kernel's errno, which `man 2 perf_event_open` explains. The few
/// refusals of this crate's own have none, and are [`InvalidInput`](io::ErrorKind::InvalidInput).
#[derive(Debug)]
pub struct Descriptor {
    pub(crate) fd: os::Fd,
    /// Whether a [`UserPage`](crate::UserPage) reads its control page.
    pub(crate) has_user_page: bool,
    /// After `fd`, since the kernel removes no probe that has an open event.
    _probe: Option<InUse>,
}

impl Descriptor {
    /// Opens an event, as a member of `leader`'s group if one is given.
    ///
    /// To receive its records, open it as a [`Ring`](crate::Ring) instead, or send them to one
    /// with [`set_output`](Self::set_output).
    ///
    /// # Errors
    ///
    /// The kernel's. Also refused are samples that the kernel would write past their place in a
    /// ring: those with `STACK_USER` and a size of 0, and those that could exceed 64 KiB. That takes
    /// thousands of frames, or a very large `sample_stack_user` beside `REGS_INTR` or `AUX`. If only
    /// the system's default for `sample_max_stack` is too deep, the event gets the depth that fits.
    ///
    /// So is `inherit` where it would make the target's `fork` fail: on a probe that is not
    /// [defined](Attr::define_probe), and on an event whose PMU demands a privilege that the target
    /// lacks, such as a breakpoint in the kernel or Intel's `any`. A target that gives up its
    /// privilege later cannot be foreseen: watch that one without `inherit`. Nor can a group that
    /// is one too large for an Arm PMU, which the driver accepts while its leader is disabled
    /// without `enable_on_exec`.
    pub fn open(attr: &Attr, scope: Scope<'_>, leader: Option<&Self>) -> Result<Self, OpenError> {
        inherit::check(attr, scope).map_err(|why| OpenError::invalid(OpenStep::Open, why))?;
        let probe =
            InUse::of(attr, scope).map_err(|cause| OpenError::new(OpenStep::Open, cause))?;
        let mut raw = attr.for_kernel();
        let max_stack = sample_size::checked_max_stack(attr, os::default_max_stack);
        raw.sample_max_stack = max_stack.unwrap_or(raw.sample_max_stack);
        let fd = os::open(&mut raw, scope, leader.map(|leader| &leader.fd)).map_err(|cause| {
            let rewritten = raw.size as usize != size_of::<perf_event_attr>();
            OpenError::new(OpenStep::Open, cause)
                .with_kernel_attr_size(rewritten.then_some(raw.size))
        })?;
        // The kernel's own refusals come first. Without a ring, the event has written nothing.
        max_stack.map_err(|why| OpenError::invalid(OpenStep::Open, why))?;
        Ok(Self {
            _probe: probe,
            ..Self::own(fd)
        })
    }

    /// Takes over an event that other code opened, such as libbpf or aya. To share the event with
    /// that code, pass a duplicate from `as_fd().try_clone_to_owned()`, which is also how to give
    /// it one of perfev's.
    ///
    /// # Safety
    ///
    /// `fd` comes from `perf_event_open`, and is not the event of a [`UserPage`](crate::UserPage).
    /// If its records are to reach a [`Ring`](crate::Ring), [`open`](Self::open) would have
    /// accepted the size of its samples.
    #[cfg(unix)]
    #[must_use]
    pub unsafe fn from_owned_fd(fd: OwnedFd) -> Self {
        Self::own(fd)
    }

    pub(crate) fn own(fd: os::Fd) -> Self {
        Self {
            fd,
            has_user_page: false,
            _probe: None,
        }
    }

    /// Reads the words that `read_format` asks for, and returns how many there are.
    ///
    /// There are 0 if the event is pinned and could not be scheduled.
    ///
    /// # Errors
    ///
    /// `ENOSPC` if the buffer is too small, and `ECHILD` if a child inherited the group before it
    /// was complete.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        os::read(&self.fd, words).map(|bytes| bytes / size_of::<u64>())
    }

    /// Starts counting. It also retries a pinned event that could not be scheduled.
    #[inline]
    pub fn enable(&self, reach: Reach) -> io::Result<()> {
        self.command(ioctl::ENABLE, reach.argument())
    }

    /// Stops counting.
    #[inline]
    pub fn disable(&self, reach: Reach) -> io::Result<()> {
        self.command(ioctl::DISABLE, reach.argument())
    }

    /// Zeroes the count, but neither the times nor what exited children have added.
    pub fn reset(&self, reach: Reach) -> io::Result<()> {
        self.command(ioctl::RESET, reach.argument())
    }

    /// Enables a sampling event for that many more overflows, after which it disables itself.
    ///
    /// # Errors
    ///
    /// If `overflows` is 0 or above `i32::MAX`; `EINVAL` if the event inherits or does not sample.
    pub fn refresh(&self, overflows: u32) -> io::Result<()> {
        // The kernel reads a signed number, and takes 0 to mean no limit.
        if !matches!(i32::try_from(overflows), Ok(1..)) {
            return Err(invalid("the number of overflows is from 1 to 2^31 - 1"));
        }
        self.command(ioctl::REFRESH, overflows as usize)
    }

    /// Changes the period, or the frequency if the event has one. Inherited copies keep theirs.
    pub fn set_period(&self, mut period: u64) -> io::Result<()> {
        // SAFETY: the request reads one `u64`.
        unsafe { os::ioctl(&self.fd, ioctl::PERIOD, (&raw mut period).cast()) }
    }

    /// Sends this event's records to the ring that `owner` has mapped, or to none.
    ///
    /// # Errors
    ///
    /// `EINVAL` if this event is mapped, if `owner` is not, or if they differ in CPU, clock or
    /// direction. An `owner` that came with a [`UserPage`](crate::UserPage) is refused.
    pub fn set_output(&self, owner: Option<&Self>) -> io::Result<()> {
        // This event would describe its own counter in that page, and reading it there could trap.
        if owner.is_some_and(|owner| owner.has_user_page) {
            return Err(invalid("the event of a UserPage has no ring; open a Ring"));
        }
        let fd = owner.map_or(-1, |owner| os::raw(&owner.fd));
        self.command(ioctl::SET_OUTPUT, fd as isize as usize)
    }

    /// Sets a tracepoint's filter expression, or an AUX event's address filter.
    pub fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the request reads a string up to its NUL.
        unsafe {
            os::ioctl(
                &self.fd,
                ioctl::SET_FILTER,
                filter.as_ptr().cast_mut().cast(),
            )
        }
    }

    /// The id that this event has in records and reads.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the request writes one `u64`.
        unsafe { os::ioctl(&self.fd, ioctl::ID, (&raw mut id).cast()) }?;
        Ok(id)
    }

    /// Attaches a loaded BPF program.
    #[cfg(unix)]
    pub fn set_bpf(&self, program: impl AsFd) -> io::Result<()> {
        self.command(ioctl::SET_BPF, program.as_fd().as_raw_fd() as usize)
    }

    /// Stops or resumes writing to this event's ring. Records that arrive meanwhile count as lost.
    pub fn pause_output(&self, paused: bool) -> io::Result<()> {
        self.command(ioctl::PAUSE_OUTPUT, paused.into())
    }

    /// The ids of the BPF programs attached to this event's tracepoint or probe.
    pub fn query_bpf(&self) -> io::Result<Vec<u32>> {
        // The kernel attaches at most this many to one tracepoint, and refuses room for more.
        const CAPACITY: usize = 64;
        // A `perf_event_query_bpf`: the capacity, the count, then the ids.
        let mut query = [0u32; 2 + CAPACITY];
        query[0] = CAPACITY as u32;
        // SAFETY: the request writes the count and at most `CAPACITY` ids.
        unsafe { os::ioctl(&self.fd, ioctl::QUERY_BPF, query.as_mut_ptr().cast()) }?;
        Ok(query[2..].iter().take(query[1] as usize).copied().collect())
    }

    /// Moves a breakpoint. `attr` may differ from the one it opened with only in the breakpoint's
    /// fields, in `sig_data` and in `disabled`, which takes effect. A refusal leaves the breakpoint
    /// enabled or disabled as the last accepted attr said, whatever ioctls came since.
    pub fn modify_attributes(&self, attr: &Attr) -> io::Result<()> {
        let mut raw = attr.for_kernel();
        // SAFETY: the request reads `size` bytes, which is the struct's size, and writes `size`.
        unsafe { os::ioctl(&self.fd, ioctl::MODIFY_ATTRIBUTES, (&raw mut raw).cast()) }
    }

    /// Sends one of the requests whose argument is an integer.
    #[inline]
    fn command(&self, request: u32, argument: usize) -> io::Result<()> {
        // SAFETY: no caller passes a request that takes an address.
        unsafe { os::ioctl(&self.fd, request, ptr::without_provenance_mut(argument)) }
    }
}

fn invalid(why: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

impl Reach {
    #[inline]
    fn argument(self) -> usize {
        match self {
            Self::Event => 0,
            Self::Group => PERF_IOC_FLAG_GROUP as usize,
        }
    }
}

/// Enables every event that the calling thread opened, whatever it watches.
///
/// # Errors
///
/// Outside Linux, and where a sandbox denies `prctl`.
pub fn enable_owned_events() -> io::Result<()> {
    os::switch_owned_events(true)
}

/// Disables every event that the calling thread opened, whatever it watches.
///
/// # Errors
///
/// As for [`enable_owned_events`].
pub fn disable_owned_events() -> io::Result<()> {
    os::switch_owned_events(false)
}

#[cfg(unix)]
impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

#[cfg(unix)]
impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

#[cfg(unix)]
impl IntoRawFd for Descriptor {
    fn into_raw_fd(self) -> RawFd {
        self.fd.into_raw_fd()
    }
}

#[cfg(unix)]
impl From<Descriptor> for OwnedFd {
    fn from(descriptor: Descriptor) -> Self {
        descriptor.fd
    }
}

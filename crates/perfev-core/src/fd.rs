use std::ffi::CStr;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::{io, ptr};

use perfev_sys::{PERF_IOC_FLAG_GROUP, ioctl, perf_event_attr};

use crate::{Attr, OpenError, OpenStep, Scope, os};

/// Which events an ioctl acts on. Inherited copies are always included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// This event. A leader that is switched on or off takes its enabled members with it.
    Event,
    /// Every event of its group, one after the other.
    Group,
}

/// One open event. It is closed on `exec` and on drop.
///
/// Every method fails with the kernel's errno, which `man 2 perf_event_open` explains.
#[derive(Debug)]
pub struct Descriptor(pub(crate) os::Fd);

impl Descriptor {
    /// Opens an event, as a member of `leader`'s group if one is given.
    ///
    /// To receive its records, open it as a [`Ring`](crate::Ring) instead, or send them to one
    /// with [`set_output`](Self::set_output).
    pub fn open(attr: &Attr, scope: Scope<'_>, leader: Option<&Self>) -> Result<Self, OpenError> {
        let mut raw = attr.for_kernel();
        os::open(&mut raw, scope, leader.map(|leader| &leader.0))
            .map(Self)
            .map_err(|cause| {
                let rewritten = raw.size as usize != size_of::<perf_event_attr>();
                OpenError::new(OpenStep::Open, cause)
                    .with_kernel_attr_size(rewritten.then_some(raw.size))
            })
    }

    /// Reads the words that `read_format` asks for, and returns how many there are.
    ///
    /// None means that a pinned event could not be scheduled. Too small a buffer gives `ENOSPC`.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        os::read(&self.0, words).map(|bytes| bytes / size_of::<u64>())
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
    pub fn refresh(&self, overflows: u32) -> io::Result<()> {
        // The kernel reads a signed number.
        if i32::try_from(overflows).is_err() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "at most 2^31 - 1 overflows",
            ));
        }
        self.command(ioctl::REFRESH, overflows as usize)
    }

    /// Changes the period, or the frequency if the event has one. Inherited copies keep theirs.
    pub fn set_period(&self, mut period: u64) -> io::Result<()> {
        // SAFETY: the request reads one `u64`.
        unsafe { os::ioctl(&self.0, ioctl::PERIOD, (&raw mut period).cast()) }
    }

    /// Sends this event's records to the ring that `owner` has mapped, or to none.
    pub fn set_output(&self, owner: Option<&Self>) -> io::Result<()> {
        let fd = owner.map_or(-1, |owner| os::raw(&owner.0));
        self.command(ioctl::SET_OUTPUT, fd as isize as usize)
    }

    /// Sets a tracepoint's filter expression, or an AUX event's address filter.
    pub fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the request reads a string up to its NUL.
        unsafe {
            os::ioctl(
                &self.0,
                ioctl::SET_FILTER,
                filter.as_ptr().cast_mut().cast(),
            )
        }
    }

    /// The id that this event has in records and reads.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the request writes one `u64`.
        unsafe { os::ioctl(&self.0, ioctl::ID, (&raw mut id).cast()) }?;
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
        unsafe { os::ioctl(&self.0, ioctl::QUERY_BPF, query.as_mut_ptr().cast()) }?;
        Ok(query[2..].iter().take(query[1] as usize).copied().collect())
    }

    /// Moves a breakpoint. `attr` may differ from the one it opened with only in the breakpoint's
    /// fields, in `sig_data` and in `disabled`, which takes effect. A refusal leaves the breakpoint
    /// enabled or disabled as the last accepted attr said, whatever ioctls came since.
    pub fn modify_attributes(&self, attr: &Attr) -> io::Result<()> {
        let mut raw = attr.for_kernel();
        // SAFETY: the request reads `size` bytes, which is the struct's size, and writes `size`.
        unsafe { os::ioctl(&self.0, ioctl::MODIFY_ATTRIBUTES, (&raw mut raw).cast()) }
    }

    /// Sends one of the requests whose argument is an integer.
    #[inline]
    fn command(&self, request: u32, argument: usize) -> io::Result<()> {
        // SAFETY: no caller passes a request that takes an address.
        unsafe { os::ioctl(&self.0, request, ptr::without_provenance_mut(argument)) }
    }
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
pub fn enable_owned_events() -> io::Result<()> {
    os::switch_owned_events(true)
}

/// Disables every event that the calling thread opened, whatever it watches.
pub fn disable_owned_events() -> io::Result<()> {
    os::switch_owned_events(false)
}

// There is no conversion from a descriptor: on any other kind of file, the same ioctl numbers
// could write anywhere.

#[cfg(unix)]
impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(unix)]
impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

#[cfg(unix)]
impl IntoRawFd for Descriptor {
    fn into_raw_fd(self) -> RawFd {
        self.0.into_raw_fd()
    }
}

#[cfg(unix)]
impl From<Descriptor> for OwnedFd {
    fn from(descriptor: Descriptor) -> Self {
        descriptor.0
    }
}

//! The system calls with nothing around them: the floor of the rows that reach the kernel.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use perfev_core::Attr;
use perfev_sys::{self as sys, ioctl, perf_event_mmap_page};
use perfev_testkit::page_size;

use crate::capture::RING_BYTES;
use crate::decode::floor::Framed;

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// An event on this thread.
pub(crate) struct RawEvent(OwnedFd);

impl RawEvent {
    #[inline]
    pub(crate) fn open(attr: &Attr, leader: Option<&Self>) -> io::Result<Self> {
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // The kernel writes to the attr if it rejects its size.
        let mut attr: [u8; size_of::<sys::perf_event_attr>()] = attr
            .as_bytes()
            .try_into()
            .expect("an attr has its struct's size");
        // SAFETY: the attr is whole and holds no pointer, and the new descriptor is ours alone.
        unsafe {
            let flags = sys::PERF_FLAG_FD_CLOEXEC as libc::c_ulong;
            let fd = checked(libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut attr,
                0,
                -1,
                leader,
                flags,
            ))?;
            Ok(Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    pub(crate) fn enable(&self) -> io::Result<()> {
        self.switch(ioctl::ENABLE)
    }

    pub(crate) fn disable(&self) -> io::Result<()> {
        self.switch(ioctl::DISABLE)
    }

    fn switch(&self, request: u32) -> io::Result<()> {
        // SAFETY: neither request takes a pointer.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, 0) };
        checked(result.into()).map(drop)
    }

    #[inline]
    pub(crate) fn read<const WORDS: usize>(&self) -> io::Result<[u64; WORDS]> {
        let mut words = [0; WORDS];
        // SAFETY: the buffer is valid for that many bytes.
        let read = unsafe { libc::read(self.0.as_raw_fd(), words.as_mut_ptr().cast(), 8 * WORDS) };
        checked(read as _)?;
        Ok(words)
    }
}

/// An event with a ring of [`RING_BYTES`].
pub(crate) struct RawRing {
    pub(crate) event: RawEvent,
    page: *mut perf_event_mmap_page,
    scratch: Vec<u8>,
}

impl RawRing {
    pub(crate) fn open(attr: &Attr) -> io::Result<Self> {
        let event = RawEvent::open(attr, None)?;
        let (len, access) = (page_size() + RING_BYTES, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping disturbs no memory.
        let page = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                len,
                access,
                libc::MAP_SHARED,
                event.0.as_raw_fd(),
                0,
            )
        };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            event,
            page: page.cast(),
            scratch: Vec::with_capacity(1 << 16),
        })
    }

    /// Visits every record. The event must be disabled.
    #[inline(always)]
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(Framed<'_>)) {
        // SAFETY: the mapping lives as long as `self`. Both words are aligned and only ever accessed
        // atomically, and the kernel does not write to the ring of a disabled event.
        let (head, tail, data) = unsafe {
            let start = self
                .page
                .cast::<u8>()
                .add((*self.page).data_offset as usize);
            (
                AtomicU64::from_ptr(&raw mut (*self.page).data_head),
                AtomicU64::from_ptr(&raw mut (*self.page).data_tail),
                std::slice::from_raw_parts(start, RING_BYTES),
            )
        };
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let (offset, len) = (start as usize % RING_BYTES, (end - start) as usize);
        let mut first = &data[offset..RING_BYTES.min(offset + len)];
        let mut second = &data[..len - first.len()];
        while let Some(record) = Framed::take(&mut first) {
            visit(record);
        }
        if let Some(&[.., low, high]) = first.first_chunk::<8>() {
            let rest;
            (rest, second) =
                second.split_at(usize::from(u16::from_ne_bytes([low, high])) - first.len());
            self.scratch.clear();
            self.scratch.extend(first);
            self.scratch.extend(rest);
            Framed::take(&mut &self.scratch[..])
                .into_iter()
                .for_each(&mut visit);
        }
        while let Some(record) = Framed::take(&mut second) {
            visit(record);
        }
        tail.store(end, Ordering::Release);
    }
}

impl Drop for RawRing {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and nothing borrows it any more.
        unsafe { libc::munmap(self.page.cast(), page_size() + RING_BYTES) };
    }
}

//! Ownership of an event's mappings, and the positions in its control page.

use std::mem::{ManuallyDrop, offset_of};
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::{process, slice};

use perfev_sys::perf_event_mmap_page as Page;

use crate::os::{self, Access};
use crate::{Descriptor, OpenError, OpenStep};

/// The size of a page of memory, in bytes.
#[must_use]
pub fn page_size() -> usize {
    os::page_size()
}

/// The size of a ring or an AUX area: a power of two of pages.
///
/// ```
/// use perfev_core::{RingSize, page_size};
///
/// assert_eq!(RingSize::at_least(3 * page_size()).unwrap().bytes(), 4 * page_size());
/// assert_eq!(RingSize::at_least(usize::MAX), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RingSize(usize);

impl RingSize {
    /// The largest size in bytes, 1 GiB.
    pub const MAX_BYTES: usize = 1 << 30;

    /// The smallest size that holds `bytes`, or `None` above [`MAX_BYTES`](Self::MAX_BYTES).
    #[must_use]
    pub fn at_least(bytes: usize) -> Option<Self> {
        (bytes <= Self::MAX_BYTES).then(|| Self(bytes.max(page_size()).next_power_of_two()))
    }

    /// The size in bytes, without the control page.
    #[must_use]
    pub const fn bytes(self) -> usize {
        self.0
    }
}

/// A 64-bit field of the control page, by its offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word(usize);

impl Word {
    pub(crate) const DATA_HEAD: Self = Self(offset_of!(Page, data_head));
    pub(crate) const DATA_TAIL: Self = Self(offset_of!(Page, data_tail));
    pub(crate) const AUX_HEAD: Self = Self(offset_of!(Page, aux_head));
    pub(crate) const AUX_TAIL: Self = Self(offset_of!(Page, aux_tail));
    pub(crate) const AUX_OFFSET: Self = Self(offset_of!(Page, aux_offset));
    pub(crate) const AUX_SIZE: Self = Self(offset_of!(Page, aux_size));
}

/// Memory shared with the kernel. No reference ever covers all of it.
#[derive(Debug)]
pub(crate) struct Mapping {
    map: ManuallyDrop<os::Map>,
    process: u32,
}

impl Mapping {
    pub(crate) fn new(
        descriptor: &Descriptor,
        offset: usize,
        len: usize,
        access: Access,
    ) -> Result<Self, OpenError> {
        let step = if offset == 0 {
            OpenStep::Map
        } else {
            OpenStep::MapAux
        };
        os::map(&descriptor.fd, offset, len, access)
            .map(Self::own)
            .map_err(|cause| OpenError::new(step, cause))
    }

    fn own(map: os::Map) -> Self {
        Self {
            map: ManuallyDrop::new(map),
            process: process::id(),
        }
    }

    /// Zeroed memory for a simulated kernel, and a second handle to it for the simulation.
    #[cfg(all(test, target_os = "linux"))]
    pub(crate) fn simulated(len: usize) -> (Self, Self) {
        let file = tempfile::tempfile().unwrap();
        file.set_len(len as u64).unwrap();
        let fd = file.into();
        let map = || Self::own(os::map(&fd, 0, len, Access::ReadWrite).unwrap());
        (map(), map())
    }

    /// A second handle to the same addresses, where a race detector sees both sides' accesses.
    ///
    /// # Safety
    ///
    /// It is not used after `self` is dropped.
    #[cfg(all(test, target_os = "linux"))]
    pub(crate) unsafe fn alias(&self) -> Self {
        Self {
            // SAFETY: the copy is never unmapped, since no process has id 0.
            map: unsafe { std::ptr::read(&self.map) },
            process: 0,
        }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    /// The last `size` bytes, as a circle.
    #[inline]
    pub(crate) fn area(&self, size: usize) -> Area<'_> {
        assert!(size.is_power_of_two() && size >= 8 && size <= self.map.len());
        Area {
            mapping: self,
            size,
        }
    }

    /// # Safety
    ///
    /// The mapping is writable and begins with the control page.
    #[inline]
    pub(crate) unsafe fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: the field is 8-aligned, lies in the first page and lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.as_ptr().add(word.0).cast()) }
    }

    /// An acquiring load that also works on read-only memory, where atomics may not.
    pub(crate) fn peek(&self, word: Word) -> u64 {
        fence(Ordering::Acquire);
        // SAFETY: the offset is 8-aligned and less than a page, the smallest mapping.
        let value = unsafe { self.as_ptr().add(word.0).cast::<u64>().read_volatile() };
        fence(Ordering::Acquire);
        value
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // A forked child never had the mapping, and may have put something else at its address.
        if process::id() == self.process {
            // SAFETY: the map is not used again.
            unsafe { ManuallyDrop::drop(&mut self.map) };
        }
    }
}

/// The circular part of a mapping, addressed by positions that run freely.
#[derive(Clone, Copy)]
pub(crate) struct Area<'a> {
    mapping: &'a Mapping,
    size: usize,
}

impl<'a> Area<'a> {
    #[inline]
    pub(crate) fn at(self, position: u64) -> *mut u8 {
        let offset = self.mapping.map.len() - self.size + self.offset(position);
        self.mapping.as_ptr().wrapping_add(offset)
    }

    #[inline]
    pub(crate) fn offset(self, position: u64) -> usize {
        position as usize & (self.size - 1)
    }

    /// The bytes from `from` up to `to`, at most one lap. A 32-bit kernel's positions wrap at 2^32.
    #[inline]
    pub(crate) fn distance(self, from: u64, to: u64) -> usize {
        (to.wrapping_sub(from) as u32 as usize).min(self.size)
    }

    /// Hints that `position` will be read soon. Only x86-64, where the gain is measured, acts on it.
    #[inline]
    pub(crate) fn prefetch(self, position: u64) {
        let address = self.at(position);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has the instruction, which neither faults nor changes memory.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = address;
    }

    /// The bytes from `from` up to `to`: those before the end of the area, and those after it.
    ///
    /// # Safety
    ///
    /// The producer has published these bytes, and leaves them alone while the slices live.
    #[inline]
    pub(crate) unsafe fn lend(self, from: u64, to: u64) -> (&'a [u8], &'a [u8]) {
        let len = self.distance(from, to);
        let first = len.min(self.size - self.offset(from));
        // SAFETY: both parts lie inside the area, and the caller rules out writes to them.
        unsafe {
            (
                slice::from_raw_parts(self.at(from), first),
                slice::from_raw_parts(self.at(0), len - first),
            )
        }
    }

    /// Replaces `out` with one lap that starts at `from`, while the producer may be writing.
    pub(crate) fn copy_lap(self, from: u64, out: &mut Vec<u8>) {
        out.resize(self.size, 0);
        let aligned = from & !7;
        for (index, word) in out.chunks_exact_mut(8).enumerate() {
            let source = self
                .at(aligned.wrapping_add(index as u64 * 8))
                .cast::<u64>();
            // SAFETY: the address is 8-aligned and inside the area. A torn value is still a `u64`.
            word.copy_from_slice(&unsafe { source.read_volatile() }.to_ne_bytes());
        }
        out.rotate_left((from - aligned) as usize);
    }

    /// Writes as the kernel would.
    #[cfg(all(test, target_os = "linux"))]
    pub(crate) fn produce(self, position: u64, bytes: &[u8]) {
        for (index, &byte) in bytes.iter().enumerate() {
            // SAFETY: the address is inside the area, and the simulation has mapped it writable.
            unsafe {
                self.at(position.wrapping_add(index as u64))
                    .write_volatile(byte)
            };
        }
    }
}

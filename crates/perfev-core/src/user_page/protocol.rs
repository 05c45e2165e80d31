//! The seqlock and the arithmetic, which all architectures share.

use std::sync::atomic::{Ordering, compiler_fence};

use perfev_sys::bits::page::{CAP_USER_RDPMC, CAP_USER_TIME, CAP_USER_TIME_SHORT};
use perfev_sys::perf_event_mmap_page;

use super::{UserCount, UserReading};
use crate::map::Mapping;

/// The registers that a read needs.
pub(super) trait Cpu {
    /// The counter's bits, or `None` if there is no instruction for it.
    ///
    /// # Safety
    ///
    /// The kernel has named this counter in a page of the calling thread; others trap.
    unsafe fn counter(&self, number: u32) -> Option<u64>;

    fn cycles(&self) -> u64;
}

#[derive(Clone, Copy)]
pub(super) struct Page<'a>(&'a Mapping);

macro_rules! load {
    ($page:expr, $field:ident) => {{
        let page = $page.0.as_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: a mapping is page-aligned and at least a page long, which holds the struct.
        unsafe { (&raw const (*page).$field).read_volatile() }
    }};
}

impl<'a> Page<'a> {
    #[inline]
    pub(super) fn new(map: &'a Mapping) -> Self {
        Self(map)
    }

    #[inline]
    pub(super) fn count(self, cpu: &impl Cpu) -> Option<UserCount> {
        self.consistent(|| {
            // While the event is on the PMU both times advance, so their gap needs no clock.
            let time_missed = load!(self, time_enabled).checked_sub(load!(self, time_running))?;
            Some(UserCount {
                count: self.live_count(cpu)?,
                time_missed,
            })
        })
    }

    #[inline]
    pub(super) fn reading(self, cpu: &impl Cpu) -> Option<UserReading> {
        self.consistent(|| {
            let count = self.live_count(cpu)?;
            let elapsed = self.time_since_update(cpu)?;
            Some(UserReading {
                count,
                time_enabled: load!(self, time_enabled).wrapping_add(elapsed),
                time_running: load!(self, time_running).wrapping_add(elapsed),
            })
        })
    }

    /// Repeats `read` until the kernel has not changed the page meanwhile.
    #[inline]
    fn consistent<T>(self, read: impl Fn() -> Option<T>) -> Option<T> {
        // The kernel's `perf_event_update_userpage` changes a running event's page on the CPU
        // that runs it, which is ours, so only the compiler could reorder these loads. The exception
        // is a reset from another thread, during which the lock is odd.
        loop {
            let lock = load!(self, lock) & !1;
            compiler_fence(Ordering::SeqCst);
            let value = read()?;
            compiler_fence(Ordering::SeqCst);
            match load!(self, lock) {
                now if now == lock => return Some(value),
                // Two CPUs' increments can collide, so it might never turn even.
                now if now % 2 == 1 => return None,
                _ => {}
            }
        }
    }

    #[inline]
    fn live_count(self, cpu: &impl Cpu) -> Option<u64> {
        if !CAP_USER_RDPMC.is_set(load!(self, capabilities)) {
            return None;
        }
        // One bit tells an index of 0, which is no counter, and the register of Intel's top-down
        // metrics, which holds fractions that only the kernel can turn into counts.
        let number = load!(self, index).wrapping_sub(1);
        if number & 1 << 29 != 0 {
            return None;
        }
        // SAFETY: the number comes from the page, which only its event's thread can reach and no
        // other event can write.
        let bits = unsafe { cpu.counter(number) }?;
        // The counter runs up towards its overflow, so its bits are a negative number.
        let unused = 64u32.wrapping_sub(load!(self, pmc_width).into());
        let counter = (bits.wrapping_shl(unused) as i64).wrapping_shr(unused);
        Some(load!(self, offset).wrapping_add(counter) as u64)
    }

    #[inline]
    fn time_since_update(self, cpu: &impl Cpu) -> Option<u64> {
        let capabilities = load!(self, capabilities);
        if !CAP_USER_TIME.is_set(capabilities) {
            return None;
        }
        let mut cycles = cpu.cycles();
        if CAP_USER_TIME_SHORT.is_set(capabilities) {
            let base = load!(self, time_cycles);
            cycles = base.wrapping_add(cycles.wrapping_sub(base) & load!(self, time_mask));
        }
        let product = u128::from(cycles) * u128::from(load!(self, time_mult));
        let nanoseconds = (product >> (load!(self, time_shift) % 64)) as u64;
        Some(load!(self, time_offset).wrapping_add(nanoseconds))
    }
}

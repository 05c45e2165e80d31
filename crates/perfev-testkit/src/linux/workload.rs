//! Work whose counts are known beforehand.

use std::hint::black_box;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use super::checked;
use super::thread::page_size;

/// Memory that is mapped but untouched, so that touching it faults exactly once a page.
///
/// The code around the touch can fault too: on its first run, and after any thread of the process
/// forks. A test that asserts an exact count should warm up once and be
/// [`isolated`](crate::isolated).
#[derive(Debug)]
pub struct Pages {
    start: *mut u8,
    count: usize,
    page_size: usize,
}

// SAFETY: the mapping belongs to this value alone, whichever thread holds it.
unsafe impl Send for Pages {}
// SAFETY: shared access writes only through atomics.
unsafe impl Sync for Pages {}

impl Pages {
    /// Maps `count` pages, without huge pages.
    ///
    /// # Panics
    ///
    /// If they cannot be mapped.
    #[must_use]
    pub fn new(count: usize) -> Self {
        let page_size = page_size();
        let length = (count + 1) * page_size;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED, "cannot map {count} pages");
        // SAFETY: the range is the new mapping. The call fails only where there are no huge pages.
        unsafe { libc::madvise(start, length, libc::MADV_NOHUGEPAGE) };
        let pages = Self {
            start: start.cast(),
            count,
            page_size,
        };
        // The spare last page takes the faults of loading the touching code.
        pages.write_to(count..count + 1);
        pages
    }

    /// Writes to every page, in ascending order.
    #[inline(always)]
    pub fn touch(&self) {
        self.write_to(0..self.count);
    }

    /// Makes every page untouched again.
    ///
    /// # Panics
    ///
    /// If the kernel refuses to drop them.
    pub fn reset(&self) {
        let length = self.count * self.page_size;
        // SAFETY: the range is inside the mapping, whose contents nobody relies on.
        let result = unsafe { libc::madvise(self.start.cast(), length, libc::MADV_DONTNEED) };
        checked(result).expect("cannot drop pages");
    }

    /// The addresses of the pages. Each touch writes to a page's first byte.
    #[must_use]
    pub fn addresses(&self) -> Range<u64> {
        let start = self.start as u64;
        start..start + (self.count * self.page_size) as u64
    }

    #[inline(never)]
    fn write_to(&self, pages: Range<usize>) {
        for page in pages {
            // SAFETY: both callers stay inside the mapping, and all access to it is atomic.
            let byte = unsafe { AtomicU8::from_ptr(self.start.add(page * self.page_size)) };
            // A sanitizer would add faults in its shadow memory to a store that it can see.
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this is a relaxed atomic store to that byte.
            unsafe {
                std::arch::asm!("mov byte ptr [{}], 1", in(reg) byte.as_ptr(), options(nostack));
            }
            #[cfg(not(target_arch = "x86_64"))]
            byte.store(1, std::sync::atomic::Ordering::Relaxed);
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it.
        unsafe { libc::munmap(self.start.cast(), (self.count + 1) * self.page_size) };
    }
}

/// Runs a loop of two instructions `iterations` times.
///
/// The call adds a constant, so assert the difference between two runs. The count is exact on
/// x86-64 and aarch64; elsewhere this is an ordinary loop.
#[inline(never)]
pub fn instruction_loop(iterations: u64) {
    if iterations == 0 {
        return;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loop changes only its declared register and the flags.
    unsafe {
        std::arch::asm!("2:", "sub {0}, 1", "jnz 2b", inout(reg) iterations => _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop changes only its declared register and the flags.
    unsafe {
        std::arch::asm!("2:", "subs {0}, {0}, #1", "b.ne 2b", inout(reg) iterations => _, options(nomem, nostack));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    for iteration in 0..iterations {
        black_box(iteration);
    }
}

/// Keeps the calling thread busy, almost wholly in user mode, for at least this much CPU time.
#[inline(never)]
pub fn spin(cpu_time: Duration) {
    let end = thread_cpu_time() + cpu_time;
    while thread_cpu_time() < end {
        instruction_loop(black_box(100_000));
    }
}

fn thread_cpu_time() -> Duration {
    // SAFETY: all zeroes is a valid timespec, which the call fills.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        checked(libc::clock_gettime(
            libc::CLOCK_THREAD_CPUTIME_ID,
            &mut time,
        ))
        .expect("no clock");
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

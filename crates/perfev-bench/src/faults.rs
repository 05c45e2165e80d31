//! Page faults on demand, each under a call chain of known depth.

use anyhow::{Result, ensure};
use perfev_testkit::{Pages, allowed_cpus, page_size, pin_to_cpu};

const PAGES: usize = 128;

/// With the marker and the faulting instruction, call chains have 20 to 28 entries.
const DEPTHS: std::ops::RangeInclusive<usize> = 17..=25;

/// A source of page faults. The same calls give the same instruction pointers and call chains.
#[derive(Debug)]
pub struct Faults(Pages);

impl Faults {
    /// Maps the pages, and faults in the code that touches them.
    #[must_use]
    pub fn new() -> Self {
        let faults = Self(Pages::new(PAGES));
        faults.cause(PAGES);
        faults
    }

    /// Causes exactly `count` page faults.
    pub fn cause(&self, count: usize) {
        let (start, stride) = (self.0.addresses().start as usize, page_size());
        for (index, depth) in (0..count).zip(DEPTHS.cycle().flat_map(|depth| [depth; 16])) {
            if index % PAGES == 0 {
                self.0.reset();
            }
            // SAFETY: the address is inside the mapping, which is readable.
            unsafe { touch((start + index % PAGES * stride) as *const u8, depth) };
        }
    }
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}

/// Runs `work` on a new thread that stays on one CPU, so that samples agree on their CPU.
///
/// # Errors
///
/// If `work` fails.
pub fn on_one_cpu<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let cpus = allowed_cpus();
    ensure!(!cpus.is_empty(), "this process may run on no CPU");
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            pin_to_cpu(cpus[cpus.len() - 1]);
            work()
        });
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Reads `address` from `depth` calls down. It is in assembly because the kernel follows frame
/// pointers, which a default release build omits. The chain ends here, whoever the caller is.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn touch(address: *const u8, depth: usize) {
    std::arch::naked_asm!(
        "push rbp",
        "xor ebp, ebp",
        "call 2f",
        "pop rbp",
        "ret",
        "2:",
        "push rbp",
        "mov rbp, rsp",
        "test rsi, rsi",
        "jz 3f",
        "dec rsi",
        "call 2b",
        "pop rbp",
        "ret",
        "3:",
        "mov al, byte ptr [rdi]",
        "pop rbp",
        "ret",
    )
}

/// Elsewhere the chains are as deep as the compiler's frame pointers make them.
#[cfg(not(target_arch = "x86_64"))]
#[inline(never)]
unsafe fn touch(address: *const u8, depth: usize) {
    // SAFETY: the caller's address is readable.
    unsafe {
        match depth {
            0 => _ = address.read_volatile(),
            _ => touch(address, depth - 1),
        }
    }
    std::hint::black_box(depth);
}

/// Keeps a chain inside `touch`, where nothing ends it, so that it does not depend on the caller.
pub const MAX_FRAMES: u16 = if cfg!(target_arch = "x86_64") {
    127
} else {
    *DEPTHS.start() as u16
};

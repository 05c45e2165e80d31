//! Work whose counts are known beforehand, for checking that a machine counts right.

#[cfg(any(target_os = "linux", target_os = "android"))]
use std::io;
use std::num::NonZeroU64;

/// Whether this architecture has [`two_instruction_loop`].
pub const HAS_LOOP: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Retires exactly two instructions for each of `turns`, and a few more for the call.
///
/// Without [`HAS_LOOP`] it returns at once.
#[inline(never)]
pub fn two_instruction_loop(turns: NonZeroU64) {
    let _left = turns.get();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loop changes only its declared register and the flags.
    unsafe {
        std::arch::asm!("2:", "sub {0}, 1", "jnz 2b", inout(reg) _left => _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop changes only its declared register and the flags.
    unsafe {
        std::arch::asm!("2:", "subs {0}, {0}, #1", "b.ne 2b", inout(reg) _left => _, options(nomem, nostack));
    }
}

/// Maps memory and writes to it, which takes one page fault for each of `pages`.
///
/// # Errors
///
/// If there is no memory.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub fn fault(pages: usize) -> io::Result<()> {
    let page = crate::page_size();
    let mut memory = memmap2::MmapMut::map_anon(pages.saturating_mul(page))?;
    // A kernel that refuses this advice has no huge pages.
    // SAFETY: the advice changes no content, and the range is the mapping's.
    unsafe {
        libc::madvise(
            memory.as_mut_ptr().cast(),
            memory.len(),
            libc::MADV_NOHUGEPAGE,
        )
    };
    memory.iter_mut().step_by(page).for_each(|byte| *byte = 1);
    std::hint::black_box(&memory);
    Ok(())
}

/// Moves the calling thread to `cpu`, and keeps it there.
///
/// # Errors
///
/// `EINVAL` if the thread may not run there.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub fn stay_on(cpu: u32) -> io::Result<()> {
    let (cpu, bits) = (cpu as usize, libc::c_ulong::BITS as usize);
    let mut mask: Vec<libc::c_ulong> = vec![0; cpu / bits + 1];
    mask[cpu / bits] = 1 << (cpu % bits);
    // SAFETY: the kernel reads as many bytes as the mask has.
    let result = unsafe {
        libc::syscall(
            libc::SYS_sched_setaffinity,
            0,
            size_of_val(&*mask),
            mask.as_ptr(),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub use elsewhere::{fault, stay_on};

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod elsewhere {
    use std::io::{ErrorKind, Result};

    /// Unsupported on this system.
    pub fn fault(_pages: usize) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Unsupported on this system.
    pub fn stay_on(_cpu: u32) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

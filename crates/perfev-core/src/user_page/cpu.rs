//! Each architecture's instructions for reading a counter and the clock.

use super::protocol::Cpu;

pub(super) struct ThisCpu;

#[cfg(target_arch = "x86_64")]
impl Cpu for ThisCpu {
    #[inline]
    unsafe fn counter(&self, number: u32) -> Option<u64> {
        // The kernel restarts Intel's slots counter when it reads the top-down metrics.
        const SLOTS: u32 = 1 << 30 | 3;
        if number == SLOTS {
            return None;
        }
        // The instruction clears the upper half of each.
        let (low, high): (u64, u64);
        // SAFETY: the caller vouches for the number; the instruction writes only its outputs.
        unsafe {
            std::arch::asm!(
                "rdpmc",
                in("ecx") number,
                out("rax") low,
                out("rdx") high,
                options(nostack, preserves_flags),
            );
        }
        Some(high << 32 | low)
    }

    #[inline]
    fn cycles(&self) -> u64 {
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
}

#[cfg(target_arch = "aarch64")]
macro_rules! system_register {
    ($($name:tt)*) => {{
        let value: u64;
        // SAFETY: the instruction writes only its output. The page's capabilities, which callers
        // check, say that the kernel lets this thread read the register.
        unsafe {
            std::arch::asm!(
                concat!("mrs {}, ", $($name)*),
                out(reg) value,
                options(nostack, preserves_flags),
            );
        }
        value
    }};
}

#[cfg(target_arch = "aarch64")]
impl Cpu for ThisCpu {
    #[inline]
    unsafe fn counter(&self, number: u32) -> Option<u64> {
        macro_rules! counters {
            ($($n:literal)*) => {
                match number {
                    $($n => system_register!("pmevcntr", $n, "_el0"),)*
                    31 => system_register!("pmccntr_el0"),
                    // PMICNTR_EL0, by number, since assemblers know its name only from Armv8.9 on.
                    32 => system_register!("s3_3_c9_c4_0"),
                    _ => return None,
                }
            };
        }
        Some(counters!(
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30
        ))
    }

    #[inline]
    fn cycles(&self) -> u64 {
        system_register!("cntvct_el0")
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl Cpu for ThisCpu {
    unsafe fn counter(&self, _: u32) -> Option<u64> {
        None
    }

    /// Unused: the clock is read only after a counter.
    fn cycles(&self) -> u64 {
        0
    }
}

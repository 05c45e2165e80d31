use perfev_sys as sys;

use super::Event;

bitflags::bitflags! {
    /// The accesses that a data [`Breakpoint`] catches.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct BreakpointAccess: u32 {
        /// Reads. x86 cannot catch these without writes.
        const READ = sys::HW_BREAKPOINT_R;
        /// Writes.
        const WRITE = sys::HW_BREAKPOINT_W;
        /// Both.
        const READ_WRITE = sys::HW_BREAKPOINT_RW;
    }
}

/// Accesses to an address, caught by the CPU's debug registers. It needs no PMU.
///
/// x86 has four of them for each thread.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use perfev::{Builder, events::Breakpoint};
/// # perfev_testkit::require!(Breakpoints);
///
/// static TOTAL: AtomicU64 = AtomicU64::new(0);
/// let writes = Builder::new(Breakpoint::write(TOTAL.as_ptr() as u64, 8)).enabled(true).build()?;
/// TOTAL.store(1, Ordering::SeqCst);
/// assert_eq!(writes.read()?, 1);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Breakpoint {
    /// Reads or writes of memory.
    Data {
        /// Which accesses count.
        access: BreakpointAccess,
        /// The first byte, on x86 a multiple of `len`.
        addr: u64,
        /// How many bytes: 1, 2, 4 or 8, and on aarch64 any number up to 8.
        len: u64,
    },
    /// Executions of an instruction.
    Code {
        /// The instruction's address.
        addr: u64,
    },
}

impl Breakpoint {
    /// Executions of the instruction at `addr`, such as a function's first.
    #[must_use]
    pub const fn execute(addr: u64) -> Self {
        Self::Code { addr }
    }

    /// Reads of `len` bytes at `addr`.
    #[must_use]
    pub const fn read(addr: u64, len: u64) -> Self {
        Self::Data {
            access: BreakpointAccess::READ,
            addr,
            len,
        }
    }

    /// Writes to `len` bytes at `addr`.
    #[must_use]
    pub const fn write(addr: u64, len: u64) -> Self {
        Self::Data {
            access: BreakpointAccess::WRITE,
            addr,
            len,
        }
    }

    /// Reads and writes of `len` bytes at `addr`.
    #[must_use]
    pub const fn read_write(addr: u64, len: u64) -> Self {
        Self::Data {
            access: BreakpointAccess::READ_WRITE,
            addr,
            len,
        }
    }
}

/// The length that the kernel demands of an execute breakpoint.
pub(crate) const CODE_LEN: u64 = if cfg!(any(target_arch = "aarch64", target_arch = "arm")) {
    4
} else {
    size_of::<usize>() as u64
};

impl From<Breakpoint> for Event {
    fn from(breakpoint: Breakpoint) -> Self {
        let (name, bp_type, addr, len) = match breakpoint {
            Breakpoint::Code { addr } => (
                format!("mem:{addr:#x}:x"),
                sys::HW_BREAKPOINT_X,
                addr,
                CODE_LEN,
            ),
            Breakpoint::Data { access, addr, len } => {
                let letter = |flag, letter| if access.contains(flag) { letter } else { "" };
                let (r, w) = (
                    letter(BreakpointAccess::READ, "r"),
                    letter(BreakpointAccess::WRITE, "w"),
                );
                (
                    format!("mem:{addr:#x}/{len}:{r}{w}"),
                    access.bits(),
                    addr,
                    len,
                )
            }
        };
        let mut event = Self::named(name, sys::PERF_TYPE_BREAKPOINT, 0);
        event.encoding.config = [0, addr, len, 0, 0];
        event.bp_type = bp_type;
        event
    }
}

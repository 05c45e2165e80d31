//! The ioctl request numbers of the compile target, without their `PERF_EVENT_IOC_` prefix.
//!
//! MIPS, PowerPC and SPARC encode requests differently from the other architectures, and the
//! requests that take a pointer include its size. C libraries disagree on the type of a request,
//! so pass these as `ENABLE as _`.

pub use crate::generated::requests::*;

/// Which way the argument travels, as user space sees it.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    None,
    Read,
    Write,
    ReadWrite,
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Bytes(u32),
    Pointer,
}

/// A request's group, number, direction and argument.
#[derive(Clone, Copy)]
pub(crate) struct Request(pub u8, pub u8, pub Direction, pub Argument);

/// What a request's encoding depends on.
#[derive(Clone, Copy)]
pub(crate) struct Abi {
    /// Whether the direction takes three bits, rather than two.
    pub wide_direction: bool,
    pub pointer_bytes: u32,
}

impl Abi {
    pub(crate) const TARGET: Self = Self {
        wide_direction: cfg!(any(
            target_arch = "mips",
            target_arch = "mips32r6",
            target_arch = "mips64",
            target_arch = "mips64r6",
            target_arch = "powerpc",
            target_arch = "powerpc64",
            target_arch = "sparc",
            target_arch = "sparc64",
        )),
        pointer_bytes: size_of::<*const u8>() as u32,
    };

    pub(crate) const fn encode(self, Request(group, number, direction, argument): Request) -> u32 {
        let (none, read, write, shift) = if self.wide_direction {
            (1, 2, 4, 29)
        } else {
            (0, 2, 1, 30)
        };
        let direction: u32 = match direction {
            Direction::None => none,
            Direction::Read => read,
            Direction::Write => write,
            Direction::ReadWrite => read | write,
        };
        let size = match argument {
            Argument::Bytes(bytes) => bytes,
            Argument::Pointer => self.pointer_bytes,
        };
        (direction << shift) | (size << 16) | ((group as u32) << 8) | number as u32
    }
}

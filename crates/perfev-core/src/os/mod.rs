//! The system calls, and their refusals on other operating systems.

#[cfg(any(target_os = "linux", target_os = "android"))]
#[path = "linux/mod.rs"]
mod calls;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
#[path = "other.rs"]
mod calls;

pub(crate) use calls::*;

/// What a mapping's owner may do to it. The kernel overwrites a ring that is mapped read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    ReadWrite,
}

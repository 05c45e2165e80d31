//! The definitions of Linux's `perf_event_open`, for every architecture.
//!
//! ```
//! use perfev_sys::{bits, perf_event_attr};
//!
//! let mut attr = perf_event_attr::default();
//! attr.size = size_of::<perf_event_attr>() as u32;
//! attr.type_ = perfev_sys::PERF_TYPE_SOFTWARE;
//! attr.config = perfev_sys::PERF_COUNT_SW_PAGE_FAULTS;
//! attr.flags = bits::attr::DISABLED.mask() | bits::attr::EXCLUDE_KERNEL.mask();
//! attr.flags = bits::attr::PRECISE_IP.set(attr.flags, 2);
//!
//! assert_eq!(bits::attr::PRECISE_IP.get(attr.flags), 2);
//! assert!(bits::attr::DISABLED.is_set(attr.flags));
//! ```
//!
//! This crate knows no system calls, no `std` and no policy. Everything keeps its C name, so
//! `man 2 perf_event_open` is its manual. It differs from the header in these ways:
//!
//! - A constant has the type of the field or argument that it goes into.
//! - A union is its first member: `config1` is [`perf_event_attr::bp_addr`], and `config2` is
//!   [`perf_event_attr::bp_len`].
//! - A run of bitfields is one integer, which [`bits`] takes apart in either byte order.
//! - Reserved members are private and structs are `#[non_exhaustive]`, since the kernel extends
//!   them. Start from `Default`, which is all zeroes. No struct has implicit padding.
//!
//! What describes the header as a whole grows with it in later releases: the sizes of structs, the
//! `ALL` tables, [`HEADER_RELEASE`], [`HEADER_SHA256`] and limits such as [`PERF_SAMPLE_MAX`].

#![no_std]
#![forbid(unsafe_code)]

pub mod bits;
#[allow(missing_docs, non_camel_case_types)]
#[rustfmt::skip]
mod generated;
pub mod ioctl;
#[cfg(test)]
mod tests;

pub use generated::*;

/// Register numbers of every architecture, whatever the compile target.
///
/// A register's number is its bit in `sample_regs_user` and `sample_regs_intr`. Modules have the
/// kernel's names for the architectures, and constants drop the `PERF_REG_<ARCH>_` prefix.
///
/// ```
/// use perfev_sys::regs::{arm64, x86};
///
/// assert_eq!((1u64 << x86::SP) | (1 << x86::IP), 0x180);
/// assert!(arm64::ALL.contains(&(30, "lr")));
/// ```
pub mod regs {
    pub use crate::generated::architectures::*;
}

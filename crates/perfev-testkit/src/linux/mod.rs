//! The parts that talk to a Linux kernel.

pub(crate) mod isolated;
pub(crate) mod pmu;
pub(crate) mod probe;
pub(crate) mod rustdoc;
pub(crate) mod settings;
pub(crate) mod thread;
pub(crate) mod workload;

use std::io;

/// Turns a system call's -1 into its errno.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

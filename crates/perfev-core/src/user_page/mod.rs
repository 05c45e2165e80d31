//! Reading a hardware counter without a system call.

mod cpu;
mod protocol;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::marker::PhantomData;

use cpu::ThisCpu;
use protocol::Page;

use crate::map::Mapping;
use crate::os::{self, Access};
use crate::{Attr, Descriptor, OpenError, OpenStep, Scope, page_size};

/// The control page of an event on the calling thread, which says how to read its counter with
/// `rdpmc` on x86-64 or `mrs` on aarch64.
///
/// ```
/// use perfev_core::{Attr, UserPage, sys};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_TASK_CLOCK);
/// let (page, event) = UserPage::open(attr.set_exclude_kernel(true), None)?;
/// assert_eq!(page.count(), None); // A software event needs `event.read`.
/// std::thread::spawn(move || event.read(&mut [0])).join().unwrap()?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Those instructions read the current CPU, so unlike its descriptor the page cannot be sent to
/// another thread, or shared with one:
///
/// ```compile_fail,E0277
/// fn send(page: perfev_core::UserPage) {
///     std::thread::spawn(move || page.count());
/// }
/// ```
///
/// ```compile_fail,E0277
/// fn share(page: &'static perfev_core::UserPage) {
///     std::thread::spawn(move || page.count());
/// }
/// ```
///
/// On aarch64 the attr must ask for access, with bit 1 of `config1`. On a machine with several
/// kinds of core, pin the thread to one kind: if it moves in mid-read, the counter may not exist
/// there, and the process gets a fatal signal. So it does if an administrator withdraws the
/// right to the instruction while the page is in use.
#[derive(Debug)]
pub struct UserPage {
    map: Mapping,
    this_thread_only: PhantomData<*const ()>,
}

/// A count, with what is known of its times without a clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UserCount {
    /// The count.
    pub count: u64,
    /// Nanoseconds for which the event was enabled but not on the PMU. Above 0, the count is partial.
    pub time_missed: u64,
}

/// A count with its times, as `read(2)` would give them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UserReading {
    /// The count.
    pub count: u64,
    /// Nanoseconds for which the event was enabled.
    pub time_enabled: u64,
    /// Nanoseconds for which it was on the PMU.
    pub time_running: u64,
}

impl UserPage {
    /// Opens an event on the calling thread and maps its control page.
    ///
    /// # Errors
    ///
    /// Those of [`Descriptor::open`]. `inherit` is refused: children's counts would be missing.
    pub fn open(attr: &Attr, leader: Option<&Descriptor>) -> Result<(Self, Descriptor), OpenError> {
        if attr.inherit() {
            return Err(OpenError::invalid(
                OpenStep::Open,
                "user-space reads cannot inherit",
            ));
        }
        let mut descriptor = Descriptor::open(attr, Scope::this_thread(), leader)?;
        descriptor.has_user_page = true;
        let map = Mapping::new(&descriptor, 0, page_size(), Access::ReadOnly)?;
        os::blank_after_fork(map.as_ptr().addr(), true);
        Ok((
            Self {
                map,
                this_thread_only: PhantomData,
            },
            descriptor,
        ))
    }

    /// The count, without reading a clock.
    ///
    /// `None` means that only `read(2)` can tell: the event is off the PMU at the moment, is no
    /// hardware event or one of Intel's top-down events, or this machine does not allow the
    /// instruction.
    #[inline]
    #[must_use]
    pub fn count(&self) -> Option<UserCount> {
        Page::new(&self.map).count(&ThisCpu)
    }

    /// The count with current times. Besides where [`count`](Self::count) gives `None`, so does
    /// this where the kernel offers no way to turn the CPU's clock into its own.
    #[inline]
    #[must_use]
    pub fn reading(&self) -> Option<UserReading> {
        Page::new(&self.map).reading(&ThisCpu)
    }
}

impl Drop for UserPage {
    fn drop(&mut self) {
        os::blank_after_fork(self.map.as_ptr().addr(), false);
    }
}

//! Asking the kernel what it can do, with events that never run. Versions would miss backports.

use perfev_core::Attr;
use perfev_sys as sys;

use super::{Host, Scope};

/// A disabled event that counts nothing, and that anyone who may use perf events can open.
pub(crate) fn dummy() -> Attr {
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY);
    attr.set_disabled(true)
        .set_exclude_kernel(true)
        .set_exclude_hv(true);
    attr
}

/// What perfev adds for its own use where the kernel has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Support {
    InheritThread,
    InheritedRead,
    LostCount,
}

impl Host {
    /// The errno with which the kernel refuses `attr`, if it does.
    pub(crate) fn refusal(&self, attr: &Attr, scope: Scope<'_>) -> Option<i32> {
        let mut attr = attr.clone();
        self.open(attr.set_disabled(true), scope, None)
            .err()?
            .raw_os_error()
    }

    /// Any other refusal is left for the real open to explain.
    pub(crate) fn lacks(&self, support: Support) -> bool {
        let mut attr = dummy();
        match support {
            Support::InheritThread => attr.set_inherit(true).set_inherit_thread(true),
            Support::InheritedRead => attr
                .set_inherit(true)
                .set_sample_type(sys::PERF_SAMPLE_READ | sys::PERF_SAMPLE_TID),
            Support::LostCount => attr.set_read_format(sys::PERF_FORMAT_LOST),
        };
        self.refusal(&attr, Scope::this_thread()) == Some(libc::EINVAL)
    }
}

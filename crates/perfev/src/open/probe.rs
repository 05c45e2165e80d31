//! Asking the kernel what it can do, with events that never run. Versions would miss backports.

use perfev_core::{Attr, Descriptor, Scope};
use perfev_sys as sys;

/// A disabled event that counts nothing, and that anyone who may use perf events can open.
pub(crate) fn dummy() -> Attr {
    let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY);
    attr.set_disabled(true)
        .set_exclude_kernel(true)
        .set_exclude_hv(true);
    attr
}

/// The errno with which the kernel refuses `attr`, if it does.
pub(crate) fn refusal(attr: &Attr, scope: Scope<'_>) -> Option<i32> {
    let mut attr = attr.clone();
    attr.set_disabled(true);
    Descriptor::open(&attr, scope, None).err()?.raw_os_error()
}

/// What perfev adds for its own use where the kernel has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Support {
    InheritThread,
    LostCount,
}

impl Support {
    /// Any other refusal is left for the real open to explain.
    pub(crate) fn is_missing(self) -> bool {
        let mut attr = dummy();
        match self {
            Self::InheritThread => attr.set_inherit(true).set_inherit_thread(true),
            Self::LostCount => attr.set_read_format(sys::PERF_FORMAT_LOST),
        };
        refusal(&attr, Scope::this_thread()) == Some(libc::EINVAL)
    }
}

//! perf's rule for an event without a modifier: kernel mode where permitted, otherwise `:u`.

use std::sync::LazyLock;

use perfev::events::{Modes, Software};
use perfev::{Builder, ErrorKind};

/// Asks the kernel, once.
pub fn is_kernel_permitted() -> bool {
    static IS_PERMITTED: LazyLock<bool> = LazyLock::new(|| {
        let probe = Builder::new(Software::DUMMY).include_kernel().build();
        !probe.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    });
    *IS_PERMITTED
}

/// Applies the rule to an event whose modes the user left open, and says whether it was renamed.
pub fn widen_or_rename(builder: &mut Builder, user_name: String) -> bool {
    if builder.as_event().modes() != Modes::Separate {
        return false;
    }
    if is_kernel_permitted() {
        builder.include_kernel().include_hv();
        return false;
    }
    builder.event(builder.as_event().clone().with_name(user_name));
    true
}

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

/// Applies the rule to an event whose modes the user left open.
pub fn widen(builder: &mut Builder) {
    let event = builder.get_event();
    if event.modes() != Modes::Separate {
        return;
    }
    if is_kernel_permitted() {
        builder.include_kernel().include_hv();
    } else {
        let renamed = event.clone().with_name(with_user_modifier(event.name()));
        builder.event(renamed);
    }
}

fn with_user_modifier(name: &str) -> String {
    let has_modifiers = name
        .rsplit_once(':')
        .is_some_and(|(_, last)| last.chars().all(|c| "pPSDWeIGHb".contains(c)));
    let separator = if has_modifiers || name.contains('/') && !name.starts_with("mem:") {
        ""
    } else {
        ":"
    };
    format!("{name}{separator}u")
}

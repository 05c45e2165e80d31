//! Refusing the attrs that would make their target's `fork` fail.
//!
//! The kernel's `inherit_event` runs the PMU's `event_init` again, in the task that forks, and its
//! error becomes that of `clone`. So whatever a PMU asks of the opener it asks of that task too.

use perfev_sys as sys;

use crate::scope::Who;
use crate::{Attr, Scope, os};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

/// Intel's bit for counting both threads of a core.
const ANY_THREAD: u64 = 1 << 21;
/// Arm SPE's `pa_enable` and `pct_enable`.
const SPE_PHYSICAL: u64 = 0b110;

pub(crate) fn check(attr: &Attr, scope: Scope<'_>) -> Result<(), &'static str> {
    let (true, Who::Thread(tid)) = (attr.inherit(), scope.who) else {
        return Ok(());
    };
    if attr.is_probe() && attr.stand_in().is_none() {
        return Err(
            "an inherited probe would make the target's fork and pthread_create fail; \
                    call define_probe on the attr, or unset inherit",
        );
    }
    let needed = needed_capabilities(attr, os::paranoid_level);
    let has = |tid| os::capabilities(tid).is_none_or(|held| held & needed != 0);
    // An opener without the privilege gets the kernel's own refusal.
    if needed != 0 && has(0) && !has(tid) {
        return Err(
            "the event needs a privilege that the target lacks, so inheriting it would \
                    make the target's fork and pthread_create fail; unset inherit, or watch CPUs",
        );
    }
    Ok(())
}

/// The capabilities, one of which the event's PMU demands; 0 if it demands none.
fn needed_capabilities(attr: &Attr, paranoid_level: impl FnOnce() -> i32) -> u64 {
    let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    let open_to_all_at = match attr.event_type() {
        // `hw_breakpoint_parse`. The kernel's addresses are the upper half, or on 32 bits in it.
        sys::PERF_TYPE_BREAKPOINT if (attr.config1() as isize) < 0 && !attr.exclude_kernel() => {
            return CAP_SYS_ADMIN;
        }
        // `intel_pmu_hw_config`.
        sys::PERF_TYPE_RAW if is_x86 && attr.config() & ANY_THREAD != 0 => 0,
        // `bts_event_init` and `arm_spe_pmu_event_init`.
        _ if attr.exclude_kernel() && attr.is_of("intel_bts") => 1,
        _ if attr.config() & SPE_PHYSICAL != 0 && attr.is_of("arm_spe") => 1,
        _ => return 0,
    };
    if paranoid_level() > open_to_all_at {
        CAP_SYS_ADMIN | CAP_PERFMON
    } else {
        0
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn any_thread_needs_a_capability_where_watching_a_cpu_does() {
        let needs = |config, level| {
            needed_capabilities(&Attr::new(sys::PERF_TYPE_RAW, config), || level) != 0
        };
        assert_eq!(
            [needs(0x20_003c, 1), needs(0x20_003c, 0), needs(0x3c, 2)],
            [true, false, false]
        );
    }
}

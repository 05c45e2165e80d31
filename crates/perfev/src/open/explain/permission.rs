//! Which privilege an open lacked.

use perfev_core::Attr;
use perfev_sys as sys;

use super::Failure;
use crate::event::{Encoding, Modes, Software};
use crate::host::{Capability, Host, PMU_DIRECTORY, Scope, trial};
use crate::{Error, ErrorKind};

/// The bit of an Intel event's code.
const ANY_THREAD: u64 = 1 << 21;

fn error(cause: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::PermissionDenied, cause).with_hint(hint)
}

pub(crate) fn sandboxed() -> Error {
    error(
        "a seccomp filter denies perf_event_open, as a container's does by default",
        "start the container with `--cap-add PERFMON`, or with a seccomp profile that allows the call",
    )
}

pub(crate) fn unprivileged_probe() -> Error {
    error(
        "probes need CAP_SYS_ADMIN, or for a kprobe CAP_PERFMON, at any paranoid level",
        "run as root",
    )
}

pub(super) fn denied(failure: &Failure<'_>, errno: i32, host: &Host) -> Error {
    let attr = &failure.attr;
    let is_admin = host.has_capability(Capability::SysAdmin);
    let is_monitor = is_admin || host.has_capability(Capability::Perfmon);
    let level: Option<i32> = host.sysctl("perf_event_paranoid");
    let nothing_opens = host
        .refusal(&trial::dummy(), Scope::this_thread())
        .is_some();
    // Debian's level 3 gives EACCES, and only CAP_SYS_ADMIN lifts it.
    let is_locked = errno == libc::EACCES && level.is_some_and(|level| level > 2) && !is_admin;
    if nothing_opens && !is_locked && host.has_seccomp_filter() {
        return sandboxed();
    }
    let kprobe_type = host.value(format!("{PMU_DIRECTORY}/kprobe/type"));
    let is_probe = attr.probe().is_some() || kprobe_type == Some(attr.event_type());
    if is_probe && !is_admin {
        return unprivileged_probe();
    }
    if attr.namespaces() && !is_monitor {
        return error(
            "namespace records need CAP_PERFMON at any paranoid level",
            "run as root, or unset namespaces",
        );
    }
    let (needed, what) = needed_level(attr, failure);
    if let Some(level) = level.filter(|&level| level > needed && (is_locked || !is_monitor)) {
        let capability = if level > 2 {
            "CAP_SYS_ADMIN"
        } else {
            "CAP_PERFMON"
        };
        let mut hint = format!("run `sudo sysctl kernel.perf_event_paranoid={needed}`");
        if Encoding::of(attr).is(Software::CONTEXT_SWITCHES) && level == 2 {
            hint += ", or sample context-switch records, which need no privilege";
        }
        return error(
            format!(
                "perf_event_paranoid is {level}, and {what} needs {needed} or lower, or {capability}"
            ),
            hint,
        );
    }
    if !nothing_opens
        && failure.scope.thread.is_some()
        && host.refusal(&trial::dummy(), failure.scope).is_some()
    {
        return error(
            "the task belongs to another user or is not dumpable, so watching it needs CAP_PERFMON",
            "run as its owner or as root",
        );
    }
    error(
        "a security module or kernel lockdown forbids it, or this event is reserved for root",
        "look for a denial in the kernel's log",
    )
}

/// The highest paranoid level at which an ordinary user may open the event, and what decides it.
fn needed_level(attr: &Attr, failure: &Failure<'_>) -> (i32, &'static str) {
    let has = |field| attr.sample_type() & field != 0;
    let kernel_branches = sys::PERF_SAMPLE_BRANCH_KERNEL | sys::PERF_SAMPLE_BRANCH_HV;
    let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    let is_raw_tracepoint =
        attr.event_type() == sys::PERF_TYPE_TRACEPOINT && has(sys::PERF_SAMPLE_RAW);
    if is_raw_tracepoint
        && (failure.scope.thread.is_none() || failure.error.raw_os_error() == Some(libc::EPERM))
    {
        (-1, "a tracepoint's payload")
    } else if failure.scope.thread.is_none() {
        (0, "watching whole CPUs or a cgroup")
    } else if is_x86 && attr.event_type() == sys::PERF_TYPE_RAW && attr.config() & ANY_THREAD != 0 {
        (
            0,
            "the term `any`, which also counts the core's other thread,",
        )
    } else if failure.request.event.modes() == Modes::KernelOnly {
        (1, "this event fires only in kernel mode, which")
    } else if !attr.exclude_kernel() {
        (1, "kernel mode")
    } else if has(sys::PERF_SAMPLE_PHYS_ADDR)
        || attr.text_poke()
        || attr.branch_sample_type() & kernel_branches != 0
    {
        (1, "seeing physical or kernel addresses")
    } else {
        (2, "any use of perf events")
    }
}

//! From an errno to its cause and the fix. The kernel says little, so this asks it again.

mod options;
mod permission;
#[cfg(test)]
mod tests;

use std::io;

use perfev_core::{Attr, OpenStep, page_size};
use perfev_sys as sys;

pub(crate) use permission::{sandboxed, unprivileged_probe};

use super::quirks::Drivers;
use super::{Request, fallback};
use crate::error::FEWER_DESCRIPTORS;
use crate::event::{Encoding, Hardware};
use crate::host::{Host, Refusal, Scope, trial};
use crate::{Error, ErrorKind, Target};

/// A refused open, with what it takes to explain it once everything else is closed.
pub(crate) struct Failure<'a> {
    pub(crate) error: Refusal,
    pub(crate) request: &'a Request,
    pub(crate) attr: Attr,
    pub(crate) scope: Scope<'a>,
    pub(crate) is_member: bool,
}

impl Failure<'_> {
    /// Whether the thread exited. If it did so just after its leader opened, that is `ENODEV`.
    pub(crate) fn is_exit(&self) -> bool {
        match self.error.raw_os_error() {
            Some(libc::ESRCH) => true,
            Some(libc::ENODEV) => {
                self.scope.thread.is_some()
                    && (self.is_member || self.error.step() != OpenStep::Open)
            }
            _ => false,
        }
    }
}

/// What the whole open would have taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub(crate) descriptors: usize,
    pub(crate) rings: usize,
    pub(crate) ring_bytes: usize,
}

#[cold]
pub(crate) fn refusal(failure: &Failure<'_>, target: &Target, needs: Needs, host: &Host) -> Error {
    let Some(errno) = failure.error.raw_os_error() else {
        let kind = match host.is_real() {
            true => ErrorKind::InvalidInput,
            false => ErrorKind::Unsupported,
        };
        return Error::new(kind, failure.error.to_string());
    };
    let error = match (failure.error.step(), errno) {
        _ if failure.is_exit() => {
            let cause = format!(
                "thread {} has exited or never existed",
                failure.scope.thread.unwrap_or(0)
            );
            Error::new(ErrorKind::TargetNotFound, cause).with_hint("check the id")
        }
        (OpenStep::Open, libc::EMFILE) => descriptor_limit(needs.descriptors, host),
        (OpenStep::Open, libc::EACCES | libc::EPERM) => permission::denied(failure, errno, host),
        (OpenStep::Open, libc::ENFILE | libc::ENOMEM) => {
            Error::io("open it", &io::Error::from_raw_os_error(errno))
        }
        (OpenStep::Open, _)
            if host.refusal(&trial::dummy(), Scope::this_thread()) == Some(errno) =>
        {
            nothing_opens(host)
        }
        (OpenStep::Open, libc::EINTR) => Error::io("open it", &io::Error::from_raw_os_error(errno)),
        (OpenStep::Open, _) => bad_event(failure, errno, target, host),
        (_, libc::EPERM | libc::EAGAIN) => lock_limit(needs, host),
        (OpenStep::MapAux, libc::EOPNOTSUPP) => {
            Error::new(ErrorKind::Unsupported, "its PMU has no AUX area")
                .with_hint("make a tracing event, such as intel_pt or arm_spe, the sampler's first")
        }
        _ => Error::io(
            format_args!("map {} bytes for its ring", needs.ring_bytes),
            &io::Error::from_raw_os_error(errno),
        )
        .with_hint("ask for a smaller ring"),
    };
    error.with_errno(Some(errno))
}

/// Filters and emulators choose their own errno.
fn nothing_opens(host: &Host) -> Error {
    if host.has_seccomp_filter() {
        return permission::sandboxed();
    }
    Error::new(
        ErrorKind::Unsupported,
        "this kernel or emulator has no perf_event_open",
    )
    .with_hint("use a kernel built with CONFIG_PERF_EVENTS")
}

pub(crate) fn descriptor_limit(needed: usize, host: &Host) -> Error {
    let limit = host
        .soft_limit("Max open files")
        .unwrap_or_else(|| "used up".into());
    let cause = format!(
        "it takes {needed} descriptors besides those already open, and RLIMIT_NOFILE is {limit}"
    );
    Error::new(ErrorKind::ResourceLimit, cause)
        .with_errno(Some(libc::EMFILE))
        .with_hint(FEWER_DESCRIPTORS)
}

fn lock_limit(needs: Needs, host: &Host) -> Error {
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".into());
    let cause = format!(
        "{} ring(s) of {} bytes, {} KiB in all, exceed the locked-memory limit: \
         perf_event_mlock_kb ({}) per CPU for all of this user's rings, plus RLIMIT_MEMLOCK ({})",
        needs.rings,
        needs.ring_bytes,
        needs.rings as u64 * (needs.ring_bytes + page_size()) as u64 / 1024,
        known(host.sysctl("perf_event_mlock_kb")),
        known(host.soft_limit("Max locked memory")),
    );
    Error::new(ErrorKind::ResourceLimit, cause).with_hint(
        "ask for smaller rings, or raise `ulimit -l` or `sysctl kernel.perf_event_mlock_kb`",
    )
}

fn bad_event(failure: &Failure<'_>, errno: i32, target: &Target, host: &Host) -> Error {
    let attr = &failure.attr;
    let is_breakpoint = attr.event_type() == sys::PERF_TYPE_BREAKPOINT;
    let max_rate = host
        .sysctl::<u64>("perf_event_max_sample_rate")
        .filter(|&max| attr.freq() && attr.sample_period() > max);
    let error = |kind, cause: &str, hint: &str| Error::new(kind, cause).with_hint(hint);
    match (errno, max_rate) {
        (libc::EINVAL, Some(max)) => Error::invalid(
            format!(
                "{} Hz is above perf_event_max_sample_rate, which is {max}",
                attr.sample_period()
            ),
            "ask for less, or raise `sysctl kernel.perf_event_max_sample_rate`",
        ),
        (libc::EOVERFLOW, _) => Error::invalid(
            format!(
                "sample_max_stack {} is above perf_event_max_stack, which is {}",
                attr.sample_max_stack(),
                host.sysctl("perf_event_max_stack")
                    .unwrap_or(sys::PERF_MAX_STACK_DEPTH),
            ),
            "ask for less, or raise `sysctl kernel.perf_event_max_stack`",
        ),
        (libc::ENOSPC, _) if is_breakpoint => error(
            ErrorKind::ResourceLimit,
            "every debug register is in use (x86 has four)",
            "close another breakpoint, or detach the debugger",
        ),
        (libc::EBUSY, _) => error(
            ErrorKind::Busy,
            "another event has the PMU to itself",
            "stop the other profiler or tracer",
        ),
        // A top-down event never opens alone.
        _ if failure.is_member
            && (failure.request.is_share_of_slots()
                && attr.config() & !0xffff == 0
                && attr.precise_ip() == 0
                || host.refusal(attr, failure.scope).is_none()) =>
        {
            error(
                ErrorKind::GroupTooLarge,
                "it opens alone but not in this group: the group is too large for the PMU's counters or for one read, or spans PMUs",
                "split the group",
            )
        }
        _ => {
            bad_target(failure, target, host).unwrap_or_else(|| bad_settings(failure, errno, host))
        }
    }
}

fn bad_target(failure: &Failure<'_>, target: &Target, host: &Host) -> Option<Error> {
    if failure.request.is_uncore() && failure.scope.thread.is_some() {
        let cause = "its PMU counts for whole CPUs or sockets, and cannot follow a task";
        return Some(Error::invalid(
            cause,
            "watch all CPUs instead, with Target::system or -a",
        ));
    }
    Some(match host.refusal(&trial::dummy(), failure.scope)? {
        libc::ENODEV => Error::new(ErrorKind::TargetNotFound, "one of the CPUs has gone offline").with_hint("try again"),
        libc::ENOENT | libc::EBADF | libc::EINVAL if target.is_cpu_wide() => {
            Error::new(ErrorKind::TargetNotFound, "the directory is not a cgroup that perf events can watch")
                .with_hint("check the path, and enable a controller in its parent: `echo +cpu > cgroup.subtree_control`")
        }
        _ => return None,
    })
}

fn bad_settings(failure: &Failure<'_>, errno: i32, host: &Host) -> Error {
    let (attr, request) = (&failure.attr, failure.request);
    let mut cycles = trial::dummy();
    cycles
        .set_event_type(sys::PERF_TYPE_HARDWARE)
        .set_config(Hardware::CPU_CYCLES.0);
    let lacks_pmu = || host.refusal(&cycles, Scope::this_thread()) == Some(libc::ENOENT);
    if request.is_on_core() && lacks_pmu() {
        return Error::new(ErrorKind::NoPmu, "there is no hardware PMU here, as in most virtual machines")
            .with_hint("try a software event such as task-clock or page-faults, or enable the VM's virtual PMU");
    }
    if let Some(error) = broken_rule(failure, errno, host) {
        return error;
    }
    let named_pmu = attr.config() & !u64::from(u32::MAX);
    if Encoding::of(attr).is_generic_hardware()
        && named_pmu != 0
        && !Encoding::of(cycles.set_config(named_pmu)).is_known(host)
    {
        let cause = "this CPU has several kinds of core, and this kernel cannot send a generic event to each \
                     (Linux 5.13 can on x86, and 6.6 on Arm)";
        return Error::new(ErrorKind::Unsupported, cause).with_hint(
            "use a newer kernel, a raw code, or each PMU's own event, such as PMU/inst_retired/",
        );
    }
    if let Some(error) = options::blame(attr, failure.scope, errno, host) {
        return error;
    }
    let (cause, hint) = match attr.event_type() {
        sys::PERF_TYPE_BREAKPOINT => (
            "the CPU cannot set this breakpoint",
            "use a length of 1, 2, 4 or 8 at an address aligned to it; on x86, watch reads together with writes",
        ),
        sys::PERF_TYPE_SOFTWARE => ("this kernel predates the event", "use a newer kernel"),
        sys::PERF_TYPE_TRACEPOINT => (
            "this kernel has no such tracepoint",
            "ids change between boots, so look it up by name",
        ),
        _ if attr.probe().is_some() => return misplaced_probe(),
        _ => return missing_event(failure, host),
    };
    Error::new(ErrorKind::UnsupportedEvent, cause).with_hint(hint)
}

pub(crate) fn misplaced_probe() -> Error {
    Error::new(
        ErrorKind::UnsupportedEvent,
        "the kernel cannot put a probe there",
    )
    .with_hint("check the function or file, and the offset")
}

/// Rules of the cores' drivers that taking options away would blame on the wrong one.
fn broken_rule(failure: &Failure<'_>, errno: i32, host: &Host) -> Option<Error> {
    let (attr, request) = (&failure.attr, failure.request);
    let drivers = Drivers::of(host, [request].into_iter());
    let (cause, hint) = match errno {
        libc::EINVAL if drivers.ibs_refuses_modes(attr) => (
            "AMD's IBS, which takes the precise samples, cannot leave out a mode on this kernel (Linux 6.14 can)",
            "count every mode, with :ukh, or do without precision",
        ),
        libc::EINVAL | libc::EOPNOTSUPP
            if request.is_on_core() && attr.precise_ip() > 0 && attr.sample_period() == 0 =>
        {
            (
                "precision is for samples, and this event only counts",
                "leave out the modifier p, or write P",
            )
        }
        libc::EOPNOTSUPP
            if request.is_on_core()
                && attr.exclude_host()
                && fallback::must_exclude_guests(host) =>
        {
            (
                "this PMU cannot count in guests, or a guest has it to itself",
                "leave out the modifier G",
            )
        }
        libc::ENODATA => (
            "on this CPU, its samples have a data source only behind mem-loads-aux",
            "put mem-loads-aux before it in a group",
        ),
        _ => return None,
    };
    Some(Error::new(ErrorKind::Unsupported, cause).with_hint(hint))
}

/// An event that is listed is never called missing.
fn missing_event(failure: &Failure<'_>, host: &Host) -> Error {
    let (encoding, instances) = (
        Encoding::of(&failure.attr),
        &failure.request.event.instances,
    );
    let exists = match encoding.is_generic_hardware() {
        true => encoding.is_known(host),
        false => !instances.is_empty(),
    };
    let (cause, hint) = match &instances[..] {
        _ if exists => (
            "its PMU refuses it with these settings, or on this target".into(),
            "check its terms and modifiers; some events only sample, and some only watch CPUs",
        ),
        [only] if only.cpus.is_some() => (
            format!("{} does not have this generic event", only.pmu),
            "leave the PMU out, to count it on the kinds of core that have it",
        ),
        _ => (
            "this machine's PMUs do not have the event".into(),
            "`perfev list` shows those that they have",
        ),
    };
    Error::new(ErrorKind::UnsupportedEvent, cause).with_hint(hint)
}

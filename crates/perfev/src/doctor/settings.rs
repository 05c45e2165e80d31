//! Checks that read procfs and sysfs.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::Finding;
use crate::host::{Capability, Host, PMU_DIRECTORY};
use crate::open::explain;

/// A ring of 512 KiB and its control page, which is what the kernel allows per CPU by default.
const USUAL_RING_KIB: u64 = 516;

fn is_monitor(host: &Host) -> bool {
    host.has_capability(Capability::Perfmon) || host.has_capability(Capability::SysAdmin)
}

/// `refusal` is the errno of the least privileged open. The kernel's own would be `EACCES`.
pub(super) fn seccomp(host: &Host, refusal: Option<i32>) -> Finding {
    match refusal {
        _ if !host.has_seccomp_filter() => Finding::ok("no filter"),
        None => Finding::ok("a filter is active, and allows perf_event_open"),
        Some(libc::EPERM | libc::ENOSYS) => explain::sandboxed().into(),
        Some(_) => Finding::limited(
            "a filter is active, and may be what denies perf_event_open",
            "see perf_event_open",
        ),
    }
}

pub(super) fn paranoid_level(host: &Host, can_open: bool) -> Finding {
    let Some(level) = host.sysctl::<i32>("perf_event_paranoid") else {
        return Finding::missing(
            "/proc/sys/kernel/perf_event_paranoid cannot be read",
            "mount procfs, on a Linux kernel built with CONFIG_PERF_EVENTS",
        );
    };
    let lower = |to: i32| format!("run `sudo sysctl kernel.perf_event_paranoid={to}`");
    let is_exempt = host.has_capability(Capability::SysAdmin) || is_monitor(host) && can_open;
    match level {
        ..0 => Finding::ok(format!("{level}: no restriction")),
        _ if is_exempt => Finding::ok(format!("{level}, which your capabilities lift")),
        0 => Finding::limited("0: no tracepoint payloads from whole CPUs", lower(-1)),
        1 => Finding::limited("1: your own tasks only", lower(0)),
        // Only some distributions' kernels give levels above 2 a meaning of their own.
        3.. if !can_open => {
            Finding::missing(format!("{level}: nothing without CAP_SYS_ADMIN"), lower(2))
        }
        _ => Finding::limited(
            format!("{level}: your own tasks, in user mode only"),
            lower(1),
        ),
    }
}

pub(super) fn capabilities(host: &Host) -> Finding {
    let relevant = [
        (Capability::Perfmon, "CAP_PERFMON"),
        (Capability::SysAdmin, "CAP_SYS_ADMIN"),
        (Capability::IpcLock, "CAP_IPC_LOCK"),
    ];
    let held = relevant
        .iter()
        .filter(|&&(bit, _)| host.has_capability(bit));
    if is_monitor(host) {
        return Finding::ok(held.map(|&(_, name)| name).collect::<Vec<_>>().join(", "));
    }
    Finding::limited(
        "no CAP_PERFMON, so the paranoid level applies and other users' tasks are out of reach",
        "run as root, or `sudo setcap cap_perfmon=ep PROGRAM`; in a container, `--cap-add PERFMON`",
    )
}

pub(super) fn probes(host: &Host) -> Finding {
    let has = |pmu: &str| host.path(PMU_DIRECTORY).join(pmu).exists();
    let configure = "use a kernel built with CONFIG_KPROBE_EVENTS and CONFIG_UPROBE_EVENTS";
    let is_admin = host.has_capability(Capability::SysAdmin);
    match (has("kprobe"), has("uprobe")) {
        (false, false) => Finding::missing("the kernel has neither kprobes nor uprobes", configure),
        (true, true) if is_admin => {
            Finding::ok("the kernel has kprobes and uprobes, and you the capability")
        }
        (true, false) if is_monitor(host) => {
            Finding::limited("the kernel has no uprobes", configure)
        }
        (false, true) if is_admin => Finding::limited("the kernel has no kprobes", configure),
        (true, true) if is_monitor(host) => {
            Finding::limited("uprobes need CAP_SYS_ADMIN", "run as root")
        }
        _ => Finding::missing(
            "kprobes need CAP_PERFMON, and uprobes CAP_SYS_ADMIN",
            "run as root",
        ),
    }
}

pub(super) fn kernel_symbols(host: &Host) -> Finding {
    let Ok(file) = File::open(host.path("proc/kallsyms")) else {
        return Finding::missing(
            "/proc/kallsyms cannot be read",
            "use a kernel built with CONFIG_KALLSYMS",
        );
    };
    // Per-CPU variables come first, and their addresses do start at zero.
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    let function = lines.find(|line| line.contains(" T ") || line.contains(" t "));
    if function.is_some_and(|line| !line.trim_start_matches('0').starts_with(' ')) {
        return Finding::ok("kernel frames can be named");
    }
    Finding::missing(
        "/proc/kallsyms hides addresses, so kernel frames stay unnamed",
        "run `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
    )
}

pub(super) fn lock_limit(host: &Host) -> Finding {
    let is_unrestricted = host
        .sysctl::<i32>("perf_event_paranoid")
        .is_some_and(i32::is_negative);
    let own_limit = host.soft_limit("Max locked memory");
    if is_unrestricted
        || host.has_capability(Capability::IpcLock)
        || own_limit.as_deref() == Some("unlimited")
    {
        return Finding::ok("rings may be of any size");
    }
    let own_kib = own_limit.and_then(|bytes| bytes.parse::<u64>().ok());
    let own_kib = own_kib.unwrap_or(0) / 1024;
    let shared_kib: u64 = host.sysctl("perf_event_mlock_kb").unwrap_or(0);
    let cpus = host.online_cpus().map_or(1, |cpus| cpus.len().max(1)) as u64;
    let per_cpu_kib = shared_kib.saturating_add(own_kib / cpus);
    let detail = format!(
        "{per_cpu_kib} KiB of rings per CPU: perf_event_mlock_kb is {shared_kib}, and \
         RLIMIT_MEMLOCK {own_kib} KiB"
    );
    if per_cpu_kib >= USUAL_RING_KIB {
        return Finding::ok(detail);
    }
    let fix = format!(
        "run `sudo sysctl kernel.perf_event_mlock_kb={USUAL_RING_KIB}`, or raise `ulimit -l`"
    );
    Finding::limited(detail, fix)
}

/// For a machine whose hardware counters open, but are read with the system call.
pub(super) fn why_no_user_reads(host: &Host) -> Finding {
    let rdpmc = format!("{PMU_DIRECTORY}/cpu/rdpmc");
    let (cause, fix) = if host.core_kinds().is_ok_and(|kinds| kinds.len() > 1) {
        (
            "there are several kinds of core",
            "none; counts are right, and only slower to read".into(),
        )
    } else if host.sysctl("perf_user_access") == Some(0) {
        (
            "perf_user_access is 0",
            "run `sudo sysctl kernel.perf_user_access=1`".into(),
        )
    } else if host.value(&rdpmc) == Some(0) {
        ("rdpmc is off", format!("run `echo 1 | sudo tee /{rdpmc}`"))
    } else {
        (
            "no counter was free, or this kernel or architecture has no direct reads",
            "stop other users of the PMU; on Arm, use Linux 5.17 or later".into(),
        )
    };
    Finding::limited(format!("reads take a system call, since {cause}"), fix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Status;
    use crate::host::script::machine;

    const PARANOID: &str = "proc/sys/kernel/perf_event_paranoid";
    const PERFMON: (&str, &str) = ("proc/thread-self/status", "CapEff:\t0000004000000000\n");

    fn find(files: &[(&str, &str)], check: impl Fn(&Host) -> Finding) -> Finding {
        check(&Host::at(machine(files).path()))
    }

    #[test]
    fn each_paranoid_level_names_the_next_one_down() {
        for (level, can_open, status, next) in [
            ("4", false, Status::Missing, "=2`"),
            ("4", true, Status::Limited, "=1`"),
            ("2", false, Status::Limited, "=1`"),
            ("1", true, Status::Limited, "=0`"),
            ("0", true, Status::Limited, "=-1`"),
        ] {
            let finding = find(&[(PARANOID, level)], |host| paranoid_level(host, can_open));
            assert_eq!(finding.status, status, "{finding:?}");
            assert!(finding.fix.unwrap().ends_with(next), "{level}");
        }
    }

    #[test]
    fn cap_perfmon_lifts_the_level_but_not_in_a_user_namespace() {
        let status = |files: &[_]| find(files, |host| paranoid_level(host, true)).status;
        assert_eq!(status(&[(PARANOID, "2"), PERFMON]), Status::Ok);
        let namespace = ("proc/self/uid_map", "0 1000 1\n");
        assert_eq!(
            status(&[(PARANOID, "2"), PERFMON, namespace]),
            Status::Limited
        );
    }

    #[test]
    fn the_lock_limit_is_shared_out_among_the_cpus() {
        let with = |limit: &str| {
            let files = [
                ("proc/sys/kernel/perf_event_mlock_kb", "4"),
                ("sys/devices/system/cpu/online", "0-3"),
                (
                    "proc/thread-self/limits",
                    &format!("Max locked memory  {limit}  {limit}  bytes"),
                ),
            ];
            find(&files, lock_limit)
        };
        assert_eq!(with("2097152").status, Status::Ok);
        assert_eq!(with("65536").status, Status::Limited);
        assert!(with("65536").detail.starts_with("20 KiB"));
    }

    #[test]
    fn kernel_symbols_are_judged_by_a_function() {
        for (address, status) in [
            ("ffffffff81000000", Status::Ok),
            ("0000000000000000", Status::Missing),
        ] {
            let symbols = format!("0000000000000000 A fixed_percpu_data\n{address} T _text\n");
            assert_eq!(
                find(&[("proc/kallsyms", &symbols)], kernel_symbols).status,
                status
            );
        }
    }

    #[test]
    fn rdpmc_that_is_switched_off_gets_its_own_fix() {
        let fix = find(&[("PMU/cpu/rdpmc", "0")], why_no_user_reads).fix;
        assert!(
            fix.unwrap()
                .contains("sudo tee /sys/bus/event_source/devices/cpu/rdpmc")
        );
    }
}

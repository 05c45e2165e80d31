//! Checks that ask the kernel.

use super::{Finding, settings};
use crate::event::{self, Breakpoint, Hardware, Software};
use crate::host::{Host, Scope, trial};
use crate::{Builder, ErrorKind, ReadMethod, Target};

const VIRTUAL_PMU: &str = "in a virtual machine, pass the PMU through (QEMU: `-cpu host`; in a \
                           cloud, choose a type that has one); software events work without it";

fn trial(builder: &Builder, success: &str) -> Finding {
    builder
        .build()
        .map_or_else(Finding::from, |_| Finding::ok(success))
}

/// The errno with which the kernel refuses even the least privileged event.
pub(super) fn refusal(host: &Host) -> Option<i32> {
    host.refusal(&trial::dummy(), Scope::this_thread())
}

pub(super) fn system_call() -> Finding {
    let success = "your own threads and commands can be measured";
    trial(&Builder::new(Software::DUMMY), success)
}

pub(super) fn hardware_pmu(host: &Host) -> Finding {
    match Builder::new(Hardware::INSTRUCTIONS).build() {
        Err(error) if error.kind() == ErrorKind::NoPmu => {
            Finding::missing(error.reason(), VIRTUAL_PMU)
        }
        Err(error) => error.into(),
        Ok(_) if host.sysctl("nmi_watchdog") == Some(1) => Finding::limited(
            "instructions can be counted, but the NMI watchdog holds one counter",
            "run `sudo sysctl kernel.nmi_watchdog=0`",
        ),
        Ok(_) => {
            let kinds = host.core_kinds().unwrap_or_default();
            let kind =
                |kind: &crate::host::CoreKind| format!("; {} on CPUs {}", kind.name, kind.cpus);
            let kinds: String = kinds.iter().map(kind).collect();
            Finding::ok(format!("instructions can be counted{kinds}"))
        }
    }
}

pub(super) fn user_reads(host: &Host) -> Finding {
    let counter = Builder::new(Hardware::INSTRUCTIONS)
        .enabled(true)
        .build_local();
    match counter.map(|counter| counter.read_method()) {
        Ok(ReadMethod::UserSpace) => Finding::ok("a LocalCounter reads without a system call"),
        Ok(_) => settings::why_no_user_reads(host),
        Err(_) => Finding::missing("they need a hardware counter", "see hardware PMU"),
    }
}

pub(super) fn kernel_mode(_: &Host) -> Finding {
    let success = "kernel work, context switches and tracepoints can be counted";
    trial(Builder::new(Software::DUMMY).include_kernel(), success)
}

pub(super) fn whole_cpus(_: &Host) -> Finding {
    let success = "CPUs and cgroups can be watched";
    trial(
        Builder::new(Software::DUMMY).target(Target::system()),
        success,
    )
}

pub(super) fn breakpoints(_: &Host) -> Finding {
    let watched = 0u64;
    let watchpoint = Breakpoint::write(&raw const watched as u64, 8);
    match Builder::new(watchpoint).build() {
        Ok(_) => Finding::ok("calls and memory accesses can be counted"),
        Err(error) if error.kind() == ErrorKind::UnsupportedEvent => Finding::missing(
            "the kernel offers no debug registers",
            "use a kernel with CONFIG_HAVE_HW_BREAKPOINT, on a machine that exposes them",
        ),
        Err(error) => error.into(),
    }
}

pub(super) fn tracefs() -> Finding {
    event::tracefs::tracefs().map_or_else(Finding::from, |path| {
        Finding::ok(format!("tracepoints are listed in {}", path.display()))
    })
}

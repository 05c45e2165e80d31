//! What a test can ask of the machine.

use std::path::PathBuf;
use std::process::Command;
use std::{env, slice};

use crate::journal;

const NEWER_PERF: &str = "PERFEV_NEWER_PERF";

/// Something that a test needs. Pass these to [`require!`](crate::require).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// `perf_event_open` counts this thread's software events in user mode.
    PerfEvents,
    /// Kernel mode may be counted too.
    KernelMode,
    /// Cycles and instructions can be counted.
    HardwarePmu,
    /// Software events work, and the machine has no hardware PMU.
    NoHardwarePmu,
    /// Likewise [`HardwarePmu`](Self::HardwarePmu), and all cores are of one kind.
    UniformPmu,
    /// An emulated PMU on one CPU: instruction counts are exact, and time advances with them. Only
    /// in the lab. See [`cycles_per_instruction`](crate::cycles_per_instruction) and
    /// [`instruction_counters`](crate::instruction_counters).
    ExactInstructions,
    /// The hardware PMU has Arm's driver.
    ArmPmu,
    /// The hardware PMU has Intel's driver.
    IntelPmu,
    /// The hardware PMU has AMD's driver.
    AmdPmu,
    /// Intel's `slots` and top-down registers, from Ice Lake. On a hybrid, the big cores have them.
    TopDownSlots,
    /// Cycles can be sampled with `precise_ip`, on the cores' own PMU.
    PreciseSamples,
    /// Samples of cycles can hold a branch stack.
    BranchStacks,
    /// A hardware counter can be read without a system call.
    UserReads,
    /// As [`UserReads`](Self::UserReads), through x86's `rdpmc`.
    Rdpmc,
    /// The CPUs have at least two different PMUs.
    HybridPmu,
    /// A hybrid machine whose kernel lets a generic event name its PMU.
    HybridWithExtendedTypes,
    /// A hybrid machine whose kernel does not.
    HybridWithoutExtendedTypes,
    /// The PMU of this name is in sysfs, and kernel mode may be counted.
    Pmu(&'static str),
    /// Hardware breakpoints and watchpoints work.
    Breakpoints,
    /// Tracepoints can be listed in `/sys/kernel/tracing`, counted and sampled.
    ///
    /// Where root finds tracefs unmounted, it is mounted in a private mount namespace of the
    /// calling thread. Threads and processes that the test starts afterwards see it too.
    Tracefs,
    /// Uprobes can be created.
    Uprobes,
    /// Kprobes can be created. Only in the lab.
    Kprobes,
    /// Events may watch every task on a CPU. Only in the lab.
    SystemWide,
    /// A [`Cgroup`](crate::Cgroup) can be created and watched. Only in the lab.
    Cgroups,
    /// BPF programs can be loaded. Only in the lab.
    Bpf,
    /// Kernel settings may be changed, through [`Sysctl`](crate::Sysctl) and
    /// [`Paranoid`](crate::Paranoid). Only in the lab.
    ChangeSysctl,
    /// The test runs as root.
    Root,
    /// An ordinary user, such as [`Isolated::ordinary_user`](crate::Isolated::ordinary_user) gives,
    /// may count their own threads.
    OrdinaryUser,
    /// `perf_event_paranoid` is at exactly this level.
    Paranoid(i32),
    /// This thread may run on at least two CPUs.
    TwoCpus,
    /// The kernel has this feature.
    KernelHas(Feature),
    /// The kernel predates this feature.
    KernelLacks(Feature),
    /// `PERFEV_CORPUS` names the folder of public recordings; see [`corpus`].
    Corpus,
    /// `PERFEV_UAPI_HEADER` names the header that perfev-sys was generated from.
    UapiHeader,
    /// This variable of the environment names something that the test compares with.
    Variable(&'static str),
    /// `PERFEV_NEWER_PERF` names Debian's newest perf; see [`newer_perf`].
    NewerPerf,
    /// Any lab guest. Every one of them runs such a test.
    Lab,
    /// The lab guest of this name.
    Guest(&'static str),
    /// The shared library of this name, such as `libpfm.so.4`, can be loaded.
    Library(&'static str),
    /// This program is on `PATH`.
    Tool(&'static str),
}

/// A feature that some of the lab's kernels predate. It is probed, since distributions backport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `PERF_SAMPLE_DATA_PAGE_SIZE` and `PERF_SAMPLE_CODE_PAGE_SIZE`, from Linux 5.11.
    PageSizes,
    /// `build_id`, from Linux 5.12.
    BuildId,
    /// `PERF_SAMPLE_WEIGHT_STRUCT`, from Linux 5.12.
    WeightStruct,
    /// `sigtrap`, from Linux 5.13.
    Sigtrap,
    /// `remove_on_exec`, from Linux 5.13.
    RemoveOnExec,
    /// `inherit_thread`, from Linux 5.13.
    InheritThread,
    /// `PERF_COUNT_SW_CGROUP_SWITCHES`, from Linux 5.13.
    CgroupSwitches,
    /// `PERF_FORMAT_LOST`, from Linux 6.0. Debian's 5.10 has it too.
    LostCount,
    /// `config3`, from Linux 6.3.
    Config3,
    /// `inherit` together with `PERF_SAMPLE_READ`, from Linux 6.12.
    InheritedSampleRead,
    /// `config4`, from Linux 6.19.
    Config4,
    /// `defer_callchain` and `defer_output`, from Linux 6.19.
    DeferredCallchains,
}

impl Need {
    /// Whether this machine meets the need. Prints nothing.
    #[must_use]
    pub fn is_met(self) -> bool {
        self.check().is_ok()
    }

    /// Asks the machine.
    ///
    /// # Errors
    ///
    /// Says why the need is not met.
    pub fn check(self) -> Result<(), String> {
        let verdict = self.probe();
        journal::record(
            &[self],
            if verdict.is_ok() {
                &[]
            } else {
                slice::from_ref(&self)
            },
        );
        verdict
    }

    pub(crate) fn probe(self) -> Result<(), String> {
        match self {
            Self::Lab => ensure(lab_guest().is_some(), "only `cargo xtask lab` runs it"),
            Self::Guest(name) => ensure(
                lab_guest().is_some_and(|guest| guest == name),
                &format!("only `cargo xtask lab {name}` runs it"),
            ),
            Self::NewerPerf => ensure(
                env::var_os(NEWER_PERF).is_some_and(|path| !path.is_empty()),
                "PERFEV_NEWER_PERF is not set to what `cargo xtask perf` prints",
            ),
            Self::Corpus => ensure(corpus().is_some(), "PERFEV_CORPUS is not set"),
            Self::UapiHeader => ensure(
                env::var_os("PERFEV_UAPI_HEADER").is_some_and(|path| !path.is_empty()),
                "PERFEV_UAPI_HEADER is not set to what `cargo xtask bindings --print-header` prints",
            ),
            Self::Variable(name) => ensure(
                env::var_os(name).is_some_and(|value| !value.is_empty()),
                &format!("{name} is not set"),
            ),
            Self::Tool(name) => ensure(is_on_path(name), &format!("{name} is not on PATH")),
            #[cfg(any(target_os = "linux", target_os = "android"))]
            _ => crate::linux::probe::check(self),
            #[cfg(not(any(target_os = "linux", target_os = "android")))]
            _ => Err("this is not Linux".to_owned()),
        }
    }

    /// Whether this is a lab guest that claims to meet the need.
    #[must_use]
    pub fn is_promised(self) -> bool {
        let name = format!("{self:?}");
        env::var("PERFEV_LAB_SUPPLIES").is_ok_and(|all| all.split(' ').any(|need| need == name))
    }
}

/// The name of the lab guest that this process runs in.
#[must_use]
pub fn lab_guest() -> Option<String> {
    env::var("PERFEV_LAB_GUEST").ok()
}

/// The folder of public recordings, from `PERFEV_CORPUS`.
///
/// # Panics
///
/// If the variable is set and names no folder: a mistyped path must not look like a skip.
#[must_use]
pub fn corpus() -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os("PERFEV_CORPUS").filter(|path| !path.is_empty())?);
    assert!(
        path.is_dir(),
        "PERFEV_CORPUS is {}, which is no folder",
        path.display()
    );
    Some(path)
}

/// A command that runs Debian's newest perf.
///
/// # Panics
///
/// Unless [`Need::NewerPerf`] is met.
#[must_use]
#[track_caller]
pub fn newer_perf() -> Command {
    Command::new(env::var_os(NEWER_PERF).expect("require!(NewerPerf) first"))
}

pub(crate) fn ensure(condition: bool, otherwise: &str) -> Result<(), String> {
    if condition {
        Ok(())
    } else {
        Err(otherwise.to_owned())
    }
}

fn is_on_path(name: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| directory.join(name).is_file())
}

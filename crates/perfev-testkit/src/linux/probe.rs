//! Finds out whether a need is met, by trying it.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::ptr;
use std::sync::atomic::AtomicU32;

use super::checked;
use super::pmu::{RAW_INSTRUCTIONS, core_file};
use super::thread::{allowed_cpus, is_root, page_size};
use crate::need::ensure;
use crate::{Feature, Need, lab_guest};

pub(super) const PMUS: &str = "/sys/bus/event_source/devices";
const TRACEFS: &str = "/sys/kernel/tracing";

type Verdict = Result<(), String>;

pub(crate) fn check(need: Need) -> Verdict {
    match need {
        Need::PerfEvents => Probe::page_faults().works("perf_event_open"),
        Need::KernelMode => Probe::page_faults()
            .with_kernel()
            .works("counting kernel mode"),
        Need::HardwarePmu => {
            check(Need::PerfEvents)?;
            Probe::new(HARDWARE, CYCLES).works("counting cycles")?;
            Probe::new(HARDWARE, INSTRUCTIONS).works("counting instructions")
        }
        Need::NoHardwarePmu => {
            check(Need::PerfEvents)?;
            ensure(
                Probe::new(HARDWARE, CYCLES).open().is_err(),
                "this machine has one",
            )
        }
        Need::ExactInstructions => {
            ensure(
                need.is_promised(),
                "only the lab's emulated PMU counts exactly",
            )?;
            check(Need::HardwarePmu)
        }
        Need::UniformPmu => {
            check(Need::HardwarePmu)?;
            ensure(core_pmu_types().len() < 2, "this machine is a hybrid")
        }
        Need::ArmPmu => {
            check(Need::HardwarePmu)?;
            ensure(cfg!(target_arch = "aarch64"), "this is not Arm")
        }
        Need::IntelPmu => vendor("GenuineIntel"),
        Need::AmdPmu => vendor("AuthenticAMD"),
        Need::TopDownSlots => {
            check(Need::IntelPmu)?;
            ensure(
                core_file("events/slots").is_some(),
                "the PMU lists no slots",
            )
        }
        Need::PreciseSamples => {
            check(Need::IntelPmu)?;
            let mut probe = Probe::sampled_cycles();
            probe.flags |= PRECISE_IP;
            probe.works("sampling precisely")
        }
        Need::BranchStacks => {
            check(Need::HardwarePmu)?;
            let mut probe = Probe::sampled_cycles();
            probe.sample_type = SAMPLE_BRANCH_STACK;
            probe.branch_sample_type = ANY_USER_BRANCH;
            probe.works("sampling branches")
        }
        Need::UserReads => check(Need::HardwarePmu).and_then(|()| user_reads()),
        Need::Rdpmc => {
            ensure(cfg!(target_arch = "x86_64"), "this is not x86-64")?;
            check(Need::UserReads)
        }
        Need::HybridPmu => {
            ensure(
                core_pmu_types().len() > 1,
                "this machine has fewer than two core PMUs",
            )?;
            check(Need::PerfEvents)
        }
        Need::HybridWithExtendedTypes => check(Need::HybridPmu).and_then(|()| extended_types()),
        Need::HybridWithoutExtendedTypes => {
            check(Need::HybridPmu)?;
            ensure(extended_types().is_err(), "this kernel has extended types")
        }
        Need::Pmu(name) => pmu(name).and_then(|()| check(Need::KernelMode)),
        Need::Breakpoints if cfg!(target_arch = "x86_64") && in_lab().is_ok() => {
            Err("the emulator's x86 debug registers miss a hit now and then".into())
        }
        Need::Breakpoints => breakpoints(),
        Need::Tracefs => tracefs(),
        Need::Uprobes => pmu("uprobe").and_then(|()| administrator()),
        Need::Kprobes => in_lab().and_then(|()| pmu("kprobe")),
        Need::SystemWide => {
            in_lab()?;
            let opened = Probe::page_faults().open_on(-1, 0);
            opened
                .map(drop)
                .map_err(|error| format!("watching a CPU fails: {error}"))
        }
        Need::Cgroups => {
            in_lab()?;
            let mounted = Path::new(super::settings::CGROUPS)
                .join("cgroup.procs")
                .exists();
            ensure(mounted, "cgroup2 is not mounted")?;
            ensure(
                need.is_promised(),
                "this guest's kernel does not count cgroup events",
            )
        }
        Need::Bpf => {
            in_lab()?;
            ensure(Path::new("/sys/fs/bpf").exists(), "this kernel has no BPF")
        }
        Need::ChangeSysctl => in_lab(),
        Need::Root => ensure(is_root(), "this is an ordinary user"),
        Need::OrdinaryUser => {
            check(Need::PerfEvents)?;
            let level = paranoid()?;
            ensure(level <= 2, &format!("perf_event_paranoid is {level}"))
        }
        Need::Paranoid(wanted) => {
            let level = paranoid()?;
            ensure(level == wanted, &format!("perf_event_paranoid is {level}"))
        }
        Need::TwoCpus => ensure(allowed_cpus().len() > 1, "this thread may use only one CPU"),
        Need::KernelHas(feature) => {
            check(Need::PerfEvents)?;
            Probe::using(feature).works("this kernel predates it: opening")
        }
        Need::KernelLacks(feature) => {
            check(Need::PerfEvents)?;
            ensure(Probe::using(feature).open().is_err(), "this kernel has it")
        }
        Need::Library(name) => library(name),
        Need::Corpus
        | Need::UapiHeader
        | Need::Variable(_)
        | Need::NewerPerf
        | Need::Tool(_)
        | Need::Lab
        | Need::Guest(_) => need.probe(),
    }
}

fn vendor(name: &str) -> Verdict {
    check(Need::HardwarePmu)?;
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    ensure(cpus.contains(name), &format!("the CPU is no {name}"))
}

/// How many pinned copies of a hardware event get a counter. One without reads as end-of-file.
pub(super) fn pinned_count(event: u64) -> usize {
    let pin = || {
        let mut probe = Probe::new(HARDWARE, event);
        probe.flags = probe.flags & !DISABLED | PINNED;
        let mut file = probe.open().ok()?;
        (file.read(&mut [0; 8]).ok()? > 0).then_some(file)
    };
    let held: Vec<File> = std::iter::from_fn(pin).collect();
    held.len()
}

fn in_lab() -> Verdict {
    let reason = "it reaches beyond the test's own processes, so only `cargo xtask lab` runs it";
    ensure(lab_guest().is_some(), reason)?;
    check(Need::Root)
}

/// Root in a container usually lacks `CAP_SYS_ADMIN`.
fn administrator() -> Verdict {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    check(Need::KernelMode)?;
    let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
    ensure(
        effective.unwrap_or(0) & CAP_SYS_ADMIN != 0,
        "this user lacks CAP_SYS_ADMIN",
    )
}

fn number<T: std::str::FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn paranoid() -> Result<i32, String> {
    number("/proc/sys/kernel/perf_event_paranoid")
        .ok_or_else(|| "perf_event_paranoid cannot be read".to_owned())
}

fn pmu(name: &str) -> Verdict {
    ensure(
        Path::new(PMUS).join(name).exists(),
        &format!("this kernel has no {name} PMU"),
    )
}

fn library(name: &str) -> Verdict {
    let c_name = CString::new(name).map_err(|error| error.to_string())?;
    // SAFETY: the name is a C string, and the test is about to load the same library itself.
    // It stays loaded, since not every library survives being unloaded.
    let handle = unsafe { libc::dlopen(c_name.as_ptr(), libc::RTLD_LAZY) };
    ensure(!handle.is_null(), &format!("{name} is not installed"))
}

/// Only core PMUs have a `cpus` file.
fn core_pmu_types() -> Vec<u64> {
    let pmus = fs::read_dir(PMUS)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    pmus.filter(|pmu| pmu.join("cpus").exists())
        .filter_map(|pmu| number(pmu.join("type")))
        .collect()
}

fn extended_types() -> Verdict {
    core_pmu_types().into_iter().try_for_each(|pmu| {
        Probe::new(HARDWARE, (pmu << 32) | INSTRUCTIONS).works("naming a generic event's PMU")
    })
}

fn breakpoints() -> Verdict {
    const WRITE: u32 = 2;
    static WATCHED: AtomicU32 = AtomicU32::new(0);
    let mut probe = Probe::new(BREAKPOINT, 0);
    probe.bp_type = WRITE;
    probe.config1 = WATCHED.as_ptr() as u64;
    probe.config2 = 4;
    probe.works("setting a watchpoint")
}

fn tracefs() -> Verdict {
    check(Need::KernelMode)?;
    let events = Path::new(TRACEFS).join("events");
    if !events.exists() {
        mount_tracefs().map_err(|error| {
            format!("{TRACEFS} is unmounted or unreadable, and mounting it fails: {error}")
        })?;
    }
    let id = number(events.join("sched/sched_switch/id")).ok_or("tracefs is unreadable")?;
    let mut probe = Probe::new(TRACEPOINT, id).with_kernel();
    probe.sample_type = SAMPLE_RAW;
    probe.works("sampling a tracepoint")
}

/// Mounts tracefs for the calling thread and whatever it starts. Safe between fork and exec.
pub(crate) fn mount_tracefs() -> io::Result<()> {
    let (none, tracefs) = (ptr::null(), c"tracefs".as_ptr());
    // SAFETY: every pointer is null or a static C string.
    unsafe {
        if libc::access(c"/sys/kernel/tracing/events".as_ptr(), libc::F_OK) == 0 {
            return Ok(());
        }
        checked(libc::unshare(libc::CLONE_NEWNS))?;
        let private = libc::MS_REC | libc::MS_PRIVATE;
        checked(libc::mount(none, c"/".as_ptr(), none, private, ptr::null()))?;
        checked(libc::mount(
            tracefs,
            c"/sys/kernel/tracing".as_ptr(),
            tracefs,
            0,
            ptr::null(),
        ))?;
    }
    Ok(())
}

fn user_reads() -> Verdict {
    // On a hybrid machine, only the PMU of the current CPU has a counter to read.
    let mut by_pmu = core_pmu_types().into_iter();
    if by_pmu.any(|pmu| user_reads_of(Probe::new(pmu as u32, RAW_INSTRUCTIONS)).is_ok()) {
        return Ok(());
    }
    user_reads_of(Probe::new(HARDWARE, INSTRUCTIONS))
}

fn user_reads_of(mut probe: Probe) -> Verdict {
    const CAP_USER_RDPMC: u64 = bit(2);
    const INDEX_OFFSET: usize = 12;
    const CAPABILITIES_OFFSET: usize = 40;

    probe.flags &= !DISABLED;
    // arm64 grants access only on request.
    probe.config1 = if cfg!(target_arch = "aarch64") { 2 } else { 0 };
    let event = probe
        .open()
        .map_err(|error| format!("asking for user reads fails: {error}"))?;
    let (length, fd) = (page_size(), event.as_raw_fd());
    // SAFETY: the mapping is new, both reads are aligned and inside it, and it is unmapped once.
    let (index, capabilities) = unsafe {
        let page = libc::mmap(
            ptr::null_mut(),
            length,
            libc::PROT_READ,
            libc::MAP_SHARED,
            fd,
            0,
        );
        ensure(page != libc::MAP_FAILED, "an event's page cannot be mapped")?;
        let index = page.byte_add(INDEX_OFFSET).cast::<u32>().read_volatile();
        let capabilities = page
            .byte_add(CAPABILITIES_OFFSET)
            .cast::<u64>()
            .read_volatile();
        libc::munmap(page, length);
        (index, capabilities)
    };
    ensure(
        capabilities & CAP_USER_RDPMC != 0 && index != 0,
        "the kernel grants no user reads",
    )
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const BREAKPOINT: u32 = 5;
pub(super) const CYCLES: u64 = 0;
pub(super) const INSTRUCTIONS: u64 = 1;
const PAGE_FAULTS: u64 = 2;
const CGROUP_SWITCHES: u64 = 11;

const DISABLED: u64 = bit(0);
const INHERIT: u64 = bit(1);
const PINNED: u64 = bit(2);
const EXCLUDE_KERNEL: u64 = bit(5);
const EXCLUDE_HV: u64 = bit(6);
const PRECISE_IP: u64 = bit(15);
const BUILD_ID: u64 = bit(34);
const INHERIT_THREAD: u64 = bit(35);
const REMOVE_ON_EXEC: u64 = bit(36);
const SIGTRAP: u64 = bit(37);
const DEFER_OUTPUT: u64 = bit(39);

const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_READ: u64 = 1 << 4;
const SAMPLE_RAW: u64 = 1 << 10;
const SAMPLE_BRANCH_STACK: u64 = 1 << 11;
const SAMPLE_PAGE_SIZES: u64 = (1 << 22) | (1 << 23);
const SAMPLE_WEIGHT_STRUCT: u64 = 1 << 24;
const ANY_USER_BRANCH: u64 = (1 << 3) | 1;
const FORMAT_LOST: u64 = 1 << 4;

/// The mask of a one-bit C bitfield.
const fn bit(position: u32) -> u64 {
    1 << if cfg!(target_endian = "big") {
        63 - position
    } else {
        position
    }
}

/// As much of `perf_event_attr` as the probes need.
#[derive(Default)]
#[repr(C)]
struct Probe {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    bp_type: u32,
    config1: u64,
    config2: u64,
    branch_sample_type: u64,
    unused: [u64; 6],
    config3: u64,
    config4: u64,
}

impl Probe {
    fn new(kind: u32, config: u64) -> Self {
        let flags = DISABLED | EXCLUDE_KERNEL | EXCLUDE_HV;
        Self {
            kind,
            size: size_of::<Self>() as u32,
            config,
            flags,
            ..Self::default()
        }
    }

    fn page_faults() -> Self {
        Self::new(SOFTWARE, PAGE_FAULTS)
    }

    fn sampled_cycles() -> Self {
        Self {
            sample_period: 1_000_000,
            ..Self::new(HARDWARE, CYCLES)
        }
    }

    fn using(feature: Feature) -> Self {
        let mut probe = Self::page_faults();
        match feature {
            Feature::PageSizes => probe.sample_type = SAMPLE_PAGE_SIZES,
            Feature::BuildId => probe.flags |= BUILD_ID,
            Feature::WeightStruct => probe.sample_type = SAMPLE_WEIGHT_STRUCT,
            Feature::Sigtrap => probe.flags |= SIGTRAP | REMOVE_ON_EXEC,
            Feature::RemoveOnExec => probe.flags |= REMOVE_ON_EXEC,
            Feature::InheritThread => probe.flags |= INHERIT | INHERIT_THREAD,
            Feature::CgroupSwitches => probe.config = CGROUP_SWITCHES,
            Feature::LostCount => probe.read_format = FORMAT_LOST,
            Feature::Config3 => probe.config3 = 1,
            Feature::InheritedSampleRead => {
                probe.flags |= INHERIT;
                probe.sample_type = SAMPLE_TID | SAMPLE_READ;
            }
            Feature::Config4 => probe.config4 = 1,
            Feature::DeferredCallchains => probe.flags |= DEFER_OUTPUT,
        }
        probe
    }

    fn with_kernel(mut self) -> Self {
        self.flags &= !(EXCLUDE_KERNEL | EXCLUDE_HV);
        self
    }

    fn works(self, what: &str) -> Verdict {
        self.open()
            .map(drop)
            .map_err(|error| format!("{what} fails: {error}"))
    }

    fn open(self) -> io::Result<File> {
        self.open_on(0, -1)
    }

    fn open_on(mut self, pid: libc::pid_t, cpu: libc::c_int) -> io::Result<File> {
        const FD_CLOEXEC: libc::c_ulong = 8;
        // SAFETY: the attr is writable and as long as it says, no probe's type reads a pointer
        // from it, and the descriptor is new.
        unsafe {
            let fd = libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut self,
                pid,
                cpu,
                -1,
                FD_CLOEXEC,
            );
            Ok(File::from_raw_fd(checked(fd)? as _))
        }
    }
}

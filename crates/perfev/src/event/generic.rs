//! The events that have the same numbers on every machine, and raw codes.

use std::borrow::Cow;
use std::fmt;

use perfev_record::EventType;
use perfev_sys as sys;

use super::{Event, Modes};

/// A number that the kernel may extend, with a constant and perf's name for each known value.
macro_rules! open_set {
    (
        $(#[$type_doc:meta])*
        $type:ident($number:ty) $(named by $names:path)? {
            $($(#[$doc:meta])* $constant:ident = $value:ident $(, $name:literal)?;)*
        }
    ) => {
        $(#[$type_doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $type(pub $number);

        impl $type {
            $($(#[$doc])* pub const $constant: Self = Self(sys::$value as $number);)*

            /// Every value that has a constant.
            pub const ALL: &[Self] = &[$(Self::$constant),*];

            /// perf's name for it, if it has a constant.
            #[must_use]
            pub const fn name(self) -> Option<&'static str> {
                match self {
                    $($(Self::$constant => Some($name),)?)*
                    _ => [$($names.event_name(self.0),)? None][0],
                }
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$constant => {
                        f.write_str(concat!(stringify!($type), "::", stringify!($constant)))
                    })*
                    Self(number) => write!(f, "{}({number:#x})", stringify!($type)),
                }
            }
        }
    };
}

open_set! {
    /// An event that most CPUs can count. It needs a hardware PMU.
    Hardware(u64) named by EventType::HARDWARE {
        /// Cycles, at the CPU's changing frequency.
        CPU_CYCLES = PERF_COUNT_HW_CPU_CYCLES;
        /// Retired instructions.
        INSTRUCTIONS = PERF_COUNT_HW_INSTRUCTIONS;
        /// Cache accesses, usually of the last level.
        CACHE_REFERENCES = PERF_COUNT_HW_CACHE_REFERENCES;
        /// Misses of the same cache.
        CACHE_MISSES = PERF_COUNT_HW_CACHE_MISSES;
        /// Retired branches.
        BRANCH_INSTRUCTIONS = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
        /// Mispredicted branches.
        BRANCH_MISSES = PERF_COUNT_HW_BRANCH_MISSES;
        /// Bus cycles.
        BUS_CYCLES = PERF_COUNT_HW_BUS_CYCLES;
        /// Cycles in which no instruction could be issued.
        STALLED_CYCLES_FRONTEND = PERF_COUNT_HW_STALLED_CYCLES_FRONTEND;
        /// Cycles in which no instruction could be retired.
        STALLED_CYCLES_BACKEND = PERF_COUNT_HW_STALLED_CYCLES_BACKEND;
        /// Cycles at a fixed frequency.
        REF_CPU_CYCLES = PERF_COUNT_HW_REF_CPU_CYCLES;
    }
}

open_set! {
    /// An event that the kernel counts itself, on any machine.
    Software(u64) named by EventType::SOFTWARE {
        /// Nanoseconds of a per-CPU timer.
        CPU_CLOCK = PERF_COUNT_SW_CPU_CLOCK;
        /// Nanoseconds for which the task ran, kernel mode always included.
        TASK_CLOCK = PERF_COUNT_SW_TASK_CLOCK;
        /// Page faults.
        PAGE_FAULTS = PERF_COUNT_SW_PAGE_FAULTS;
        /// Context switches. They fire in the kernel, so counting them needs kernel mode;
        /// [switch records](crate::Builder::context_switch) do not.
        CONTEXT_SWITCHES = PERF_COUNT_SW_CONTEXT_SWITCHES;
        /// Moves to another CPU. They need kernel mode.
        CPU_MIGRATIONS = PERF_COUNT_SW_CPU_MIGRATIONS;
        /// Page faults that needed no I/O.
        PAGE_FAULTS_MIN = PERF_COUNT_SW_PAGE_FAULTS_MIN;
        /// Page faults that needed I/O.
        PAGE_FAULTS_MAJ = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
        /// Unaligned accesses that the kernel completed.
        ALIGNMENT_FAULTS = PERF_COUNT_SW_ALIGNMENT_FAULTS;
        /// Instructions that the kernel emulated.
        EMULATION_FAULTS = PERF_COUNT_SW_EMULATION_FAULTS;
        /// Nothing. It leads a group or carries side records.
        DUMMY = PERF_COUNT_SW_DUMMY;
        /// What BPF programs write with `bpf_perf_event_output`, as samples with raw data.
        BPF_OUTPUT = PERF_COUNT_SW_BPF_OUTPUT;
        /// Context switches to a task of another cgroup. They need kernel mode.
        CGROUP_SWITCHES = PERF_COUNT_SW_CGROUP_SWITCHES;
    }
}

open_set! {
    /// Which cache a [`Cache`] event watches.
    CacheId(u8) {
        /// The first-level data cache.
        L1D = PERF_COUNT_HW_CACHE_L1D, "L1-dcache";
        /// The first-level instruction cache.
        L1I = PERF_COUNT_HW_CACHE_L1I, "L1-icache";
        /// The last-level cache.
        LL = PERF_COUNT_HW_CACHE_LL, "LLC";
        /// The data TLB.
        DTLB = PERF_COUNT_HW_CACHE_DTLB, "dTLB";
        /// The instruction TLB.
        ITLB = PERF_COUNT_HW_CACHE_ITLB, "iTLB";
        /// The branch predictor.
        BPU = PERF_COUNT_HW_CACHE_BPU, "branch";
        /// The memory of the local NUMA node.
        NODE = PERF_COUNT_HW_CACHE_NODE, "node";
    }
}

open_set! {
    /// Which operation a [`Cache`] event counts.
    CacheOp(u8) {
        /// Reads.
        READ = PERF_COUNT_HW_CACHE_OP_READ, "load";
        /// Writes.
        WRITE = PERF_COUNT_HW_CACHE_OP_WRITE, "store";
        /// Prefetches.
        PREFETCH = PERF_COUNT_HW_CACHE_OP_PREFETCH, "prefetch";
    }
}

open_set! {
    /// Which outcome a [`Cache`] event counts.
    CacheResult(u8) {
        /// Hits and misses.
        ACCESS = PERF_COUNT_HW_CACHE_RESULT_ACCESS, "refs";
        /// Misses.
        MISS = PERF_COUNT_HW_CACHE_RESULT_MISS, "misses";
    }
}

/// An operation on a cache. It needs a hardware PMU, and no CPU has every combination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cache {
    /// The cache.
    pub which: CacheId,
    /// The operation.
    pub operation: CacheOp,
    /// The outcome.
    pub result: CacheResult,
}

/// An event by the code in the CPU's manual. On a hybrid CPU every kind of core gets the same code.
///
/// ```
/// use perfev::events::{Event, Raw};
///
/// let offcore = Event::from(Raw::new(0x1b7).config1(0x10001));
/// assert_eq!(offcore.name(), "r1b7/config1=0x10001/");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Raw([u64; 5]);

impl Raw {
    /// The event with this `config`.
    pub const fn new(config: u64) -> Self {
        Self([config, 0, 0, 0, 0])
    }

    /// Sets `config`.
    pub const fn config(mut self, config: u64) -> Self {
        self.0[0] = config;
        self
    }

    /// Sets `config1`.
    pub const fn config1(mut self, config1: u64) -> Self {
        self.0[1] = config1;
        self
    }

    /// Sets `config2`.
    pub const fn config2(mut self, config2: u64) -> Self {
        self.0[2] = config2;
        self
    }

    /// Sets `config3`. Linux 6.3.
    pub const fn config3(mut self, config3: u64) -> Self {
        self.0[3] = config3;
        self
    }

    /// Sets `config4`. Linux 6.19.
    pub const fn config4(mut self, config4: u64) -> Self {
        self.0[4] = config4;
        self
    }
}

fn name_or_number(name: Option<&'static str>, pmu: &str, config: u64) -> Cow<'static, str> {
    name.map_or_else(
        || format!("{pmu}/config={config:#x}/").into(),
        Cow::Borrowed,
    )
}

impl From<Hardware> for Event {
    fn from(event: Hardware) -> Self {
        Self::named(
            name_or_number(event.name(), "hardware", event.0),
            sys::PERF_TYPE_HARDWARE,
            event.0,
        )
    }
}

impl From<Software> for Event {
    fn from(software: Software) -> Self {
        let name = name_or_number(software.name(), "software", software.0);
        let event = Self::named(name, sys::PERF_TYPE_SOFTWARE, software.0);
        match software {
            Software::CPU_CLOCK | Software::TASK_CLOCK => event.with_unit(1e-6, "msec"),
            Software::CONTEXT_SWITCHES | Software::CPU_MIGRATIONS | Software::CGROUP_SWITCHES => {
                event.with_modes(Modes::KernelOnly)
            }
            _ => event,
        }
    }
}

impl From<Cache> for Event {
    fn from(
        Cache {
            which,
            operation,
            result,
        }: Cache,
    ) -> Self {
        let config = u64::from(which.0) | u64::from(operation.0) << 8 | u64::from(result.0) << 16;
        let name = match (which.name(), operation.name(), result) {
            (Some(cache), Some("prefetch"), CacheResult::ACCESS) => format!("{cache}-prefetches"),
            (Some(cache), Some(operation), CacheResult::ACCESS) => format!("{cache}-{operation}s"),
            (Some(cache), Some(operation), CacheResult::MISS) => {
                format!("{cache}-{operation}-misses")
            }
            _ => name_or_number(None, "cache", config).into_owned(),
        };
        Self::named(name, sys::PERF_TYPE_HW_CACHE, config)
    }
}

impl From<Raw> for Event {
    fn from(Raw([config, extra @ ..]): Raw) -> Self {
        let digits = format!("{config:x}");
        // A word of letters alone, such as `read`, may be a PMU's name for another event.
        let is_word = digits.bytes().all(|digit| digit.is_ascii_alphabetic());
        let zero = if is_word { "0" } else { "" };
        Self::named(format!("r{zero}{digits}"), sys::PERF_TYPE_RAW, config).with_extra_config(extra)
    }
}

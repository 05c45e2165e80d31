use std::fmt;

/// The number of a feature: one optional piece of a recording's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u8);

macro_rules! features {
    ($($name:ident = $number:literal $doc:literal,)*) => {
        impl Feature {
            $(#[doc = $doc] pub const $name: Self = Self($number);)*

            /// The name of its constant, if it has one.
            #[must_use]
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

features! {
    TRACING_DATA = 1 "Tracepoint formats.",
    BUILD_ID = 2 "Build ids of mapped files.",
    HOSTNAME = 3 "The host's name.",
    OSRELEASE = 4 "The kernel's release.",
    VERSION = 5 "The recorder's version.",
    ARCH = 6 "The architecture.",
    NRCPUS = 7 "The number of CPUs.",
    CPUDESC = 8 "The CPU's model name.",
    CPUID = 9 "The CPU's identification.",
    TOTAL_MEM = 10 "The size of memory.",
    CMDLINE = 11 "The recorder's command line.",
    EVENT_DESC = 12 "The events with their names.",
    CPU_TOPOLOGY = 13 "Sockets, dies and cores.",
    NUMA_TOPOLOGY = 14 "NUMA nodes.",
    BRANCH_STACK = 15 "Present if samples have branch stacks.",
    PMU_MAPPINGS = 16 "The names of event types.",
    GROUP_DESC = 17 "Groups of events.",
    AUXTRACE = 18 "An index of the hardware trace.",
    STAT = 19 "Present in recordings of `perf stat record`.",
    CACHE = 20 "The CPU's caches.",
    SAMPLE_TIME = 21 "The times of the first and last sample.",
    MEM_TOPOLOGY = 22 "Physical memory by node.",
    CLOCKID = 23 "The clock's resolution.",
    DIR_FORMAT = 24 "Present if the records lie in other files of a directory.",
    BPF_PROG_INFO = 25 "Loaded BPF programs.",
    BPF_BTF = 26 "Their type information.",
    COMPRESSED = 27 "How records are compressed.",
    CPU_PMU_CAPS = 28 "Capabilities of the CPU's PMU.",
    CLOCK_DATA = 29 "The clock and its relation to wall time.",
    HYBRID_TOPOLOGY = 30 "The kinds of core.",
    PMU_CAPS = 31 "Capabilities of other PMUs.",
    CPU_DOMAIN_INFO = 32 "Scheduling domains.",
    E_MACHINE = 33 "The ELF machine and flags.",
    CLN_SIZE = 34 "The size of a cache line.",
    SIMPLEPERF_FILE = 128 "Symbols of mapped files, from simpleperf.",
    SIMPLEPERF_META_INFO = 129 "Keys and values from simpleperf, with the events' names.",
    SIMPLEPERF_FILE2 = 132 "Symbols of mapped files, from newer simpleperf.",
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => self.0.fmt(f),
        }
    }
}

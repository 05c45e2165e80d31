//! The lab's machines: what each one is, and what it promises to tests.

use anyhow::{Result, bail};

use crate::debian::NEWEST;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Aarch64,
    X86_64,
}

impl Architecture {
    /// The name that Rust, QEMU and GCC use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aarch64 => "aarch64",
            Self::X86_64 => "x86_64",
        }
    }

    pub fn debian_name(self) -> &'static str {
        match self {
            Self::Aarch64 => "arm64",
            Self::X86_64 => "amd64",
        }
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.name())
    }

    pub fn c_compiler(self) -> String {
        format!("{}-linux-gnu-gcc", self.name())
    }

    pub fn qemu(self) -> String {
        format!("qemu-system-{}", self.name())
    }

    /// Whether the host's own builds run on it.
    pub fn is_native(self) -> bool {
        self.name() == std::env::consts::ARCH && cfg!(all(target_os = "linux", target_env = "gnu"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pmu {
    None,
    /// QEMU's own.
    Arm,
    /// QEMU's own, which a device tree presents as a different one on each of two CPUs.
    TwoArm,
    /// The model of `xtask/emulator`. These guests have perf too.
    X86,
}

pub struct Guest {
    pub name: &'static str,
    pub architecture: Architecture,
    /// The Debian release whose cloud kernel it boots.
    pub suite: &'static str,
    pub pmu: Pmu,
    /// To be joined, and then split at spaces.
    pub qemu_arguments: &'static [&'static str],
    /// On each CPU.
    pub cycles_per_instruction: &'static str,
    /// It boots only when named, or with `all`.
    pub is_on_request: bool,
    /// The needs that it meets, apart from `EVERY_GUEST` and the kernel's features.
    supplies: &'static [&'static str],
    /// A test that asks for one of these runs here even if the host or another guest runs it.
    attracts: &'static [&'static str],
}

const EVERY_GUEST: &str = "Lab PerfEvents KernelMode Root OrdinaryUser Paranoid(2) ChangeSysctl \
                           SystemWide Tracefs Uprobes Kprobes Bpf";
const ARM: &str = "Breakpoints HardwarePmu ArmPmu UserReads Cgroups";
const NO_PMU: &str = "NoHardwarePmu TwoCpus Pmu(\"msr\")";
const X86: &str = "HardwarePmu UserReads Rdpmc Pmu(\"msr\") Cgroups NewerPerf Tool(\"perf\")";
const ONE_CPU: &str = "UniformPmu ExactInstructions";
const SINCE_ICE_LAKE: &str = "IntelPmu BranchStacks PreciseSamples TopDownSlots";

/// The needs that each driver meets in its own way.
const DRIVER: &str = "HardwarePmu UniformPmu ExactInstructions UserReads Rdpmc ArmPmu IntelPmu AmdPmu \
                      TopDownSlots PreciseSamples BranchStacks";
const HYBRID: &str = "HybridPmu HybridWithExtendedTypes HybridWithoutExtendedTypes";
const MACHINE_WIDE: &str = "Kprobes SystemWide Bpf ChangeSysctl";

const SINCE_5_10: &str =
    "PageSizes BuildId WeightStruct Sigtrap RemoveOnExec InheritThread CgroupSwitches";
const SINCE_6_1: &str = "Config3 InheritedSampleRead";
const SINCE_6_12: &str = "Config4 DeferredCallchains";
/// Debian backported the lost count to 5.10.
const FEATURES: &[&str] = &["LostCount", SINCE_5_10, SINCE_6_1, SINCE_6_12];

/// Time advances with instructions alone. Arm's counts need it, and are exact so on one CPU.
const VIRTUAL_TIME: &str = " -icount shift=0,sleep=off";
/// The model goes by family and model, so any base CPU will do.
const INTEL: &str = "-M pc -cpu Nehalem,pmu=on,-hypervisor,+rdtscp,level=0x1c,";
const AMD: &str = "-M pc -cpu Nehalem,pmu=on,-hypervisor,+rdtscp,vendor=AuthenticAMD,\
                   xlevel=0x80000022,";

const HYBRID_ARM: Guest = Guest {
    name: "hybrid-6.12",
    architecture: Architecture::Aarch64,
    suite: "trixie",
    pmu: Pmu::TwoArm,
    qemu_arguments: &["-M virt,gic-version=3 -cpu cortex-a57 -smp 2", VIRTUAL_TIME],
    cycles_per_instruction: "1 1",
    is_on_request: false,
    supplies: &[ARM, "TwoCpus HybridPmu HybridWithExtendedTypes"],
    attracts: &[HYBRID, "HardwarePmu"],
};

const PLAIN_X86: Guest = Guest {
    name: "x86-6.12",
    architecture: Architecture::X86_64,
    suite: "trixie",
    pmu: Pmu::None,
    qemu_arguments: &["-cpu qemu64 -smp 2"],
    cycles_per_instruction: "",
    is_on_request: false,
    supplies: &[NO_PMU, "Cgroups"],
    attracts: &["KernelLacks"],
};

const ICE_LAKE: Guest = Guest {
    name: "icelake",
    pmu: Pmu::X86,
    qemu_arguments: &[INTEL, "model=0x7e", VIRTUAL_TIME],
    cycles_per_instruction: "2",
    supplies: &[X86, SINCE_ICE_LAKE, ONE_CPU],
    attracts: &[DRIVER, HYBRID],
    ..PLAIN_X86
};

pub const GUESTS: &[Guest] = &[
    Guest {
        name: "aarch64",
        pmu: Pmu::Arm,
        qemu_arguments: &["-M virt -cpu max,pauth=off", VIRTUAL_TIME],
        cycles_per_instruction: "1",
        supplies: &[ARM, ONE_CPU],
        attracts: &[DRIVER, "Breakpoints Uprobes Kprobes"],
        ..HYBRID_ARM
    },
    HYBRID_ARM,
    Guest {
        name: "hybrid-6.1",
        suite: "bookworm",
        supplies: &[ARM, "TwoCpus HybridPmu HybridWithoutExtendedTypes"],
        attracts: &[HYBRID],
        ..HYBRID_ARM
    },
    PLAIN_X86,
    Guest {
        name: "x86-6.1",
        suite: "bookworm",
        ..PLAIN_X86
    },
    Guest {
        name: "x86-5.10",
        suite: "bullseye",
        // This kernel opens cgroup events, but they count nothing.
        supplies: &[NO_PMU],
        attracts: &["KernelLacks", MACHINE_WIDE],
        ..PLAIN_X86
    },
    ICE_LAKE,
    Guest {
        name: "alderlake",
        suite: NEWEST,
        qemu_arguments: &[INTEL, "model=0x97 -smp 2", VIRTUAL_TIME],
        cycles_per_instruction: "2 4",
        supplies: &[
            X86,
            SINCE_ICE_LAKE,
            "TwoCpus HybridPmu HybridWithExtendedTypes",
        ],
        ..ICE_LAKE
    },
    Guest {
        name: "zen4",
        suite: NEWEST,
        qemu_arguments: &[AMD, "family=0x19,model=0x11", VIRTUAL_TIME],
        supplies: &[X86, ONE_CPU, "AmdPmu"],
        ..ICE_LAKE
    },
    Guest {
        name: "skylake",
        qemu_arguments: &[INTEL, "model=0x5e", VIRTUAL_TIME],
        is_on_request: true,
        supplies: &[X86, ONE_CPU, "IntelPmu BranchStacks"],
        ..ICE_LAKE
    },
    Guest {
        name: "sapphirerapids",
        suite: NEWEST,
        qemu_arguments: &[INTEL, "model=0x8f", VIRTUAL_TIME],
        is_on_request: true,
        ..ICE_LAKE
    },
    Guest {
        name: "zen2",
        suite: "bookworm",
        qemu_arguments: &[AMD, "family=0x17,model=0x31", VIRTUAL_TIME],
        is_on_request: true,
        supplies: &[X86, ONE_CPU, "AmdPmu"],
        ..ICE_LAKE
    },
];

impl Guest {
    /// The guests that boot unless others are named.
    pub fn usual() -> Vec<&'static Self> {
        GUESTS.iter().filter(|guest| !guest.is_on_request).collect()
    }

    /// The guest of this name, every guest of this family (`x86`, `hybrid`), or `all`.
    pub fn named(name: &str) -> Vec<&'static Self> {
        let matches = |guest: &&Self| {
            name == "all" || guest.name == name || guest.name.split('-').next() == Some(name)
        };
        GUESTS.iter().filter(matches).collect()
    }

    /// Like [`named`](Self::named), but an error for an unknown name.
    pub fn expect_named(name: &str) -> Result<Vec<&'static Self>> {
        let guests = Self::named(name);
        if guests.is_empty() {
            let names: Vec<_> = GUESTS.iter().map(|guest| guest.name).collect();
            bail!("there is no guest `{name}`; there are {}", names.join(", "));
        }
        Ok(guests)
    }

    /// Every need that it meets, as perfev-testkit prints them.
    pub fn promised(&self) -> Vec<String> {
        let lacks: &[_] = match self.suite {
            "bullseye" => &[SINCE_5_10, SINCE_6_1, SINCE_6_12],
            "bookworm" => &[SINCE_6_1, SINCE_6_12],
            "trixie" => &[SINCE_6_12],
            _ => &[],
        };
        let features = words(FEATURES).map(|feature| {
            if words(lacks).any(|lacking| lacking == feature) {
                format!("KernelLacks({feature})")
            } else {
                format!("KernelHas({feature})")
            }
        });
        let needs = words(&[EVERY_GUEST]).chain(words(self.supplies));
        let own_name = format!("Guest({:?})", self.name);
        needs
            .map(str::to_owned)
            .chain([own_name])
            .chain(features)
            .collect()
    }

    pub fn promises(&self, need: &str) -> bool {
        self.promised().iter().any(|promise| promise == need)
    }

    pub fn attracts(&self, need: &str) -> bool {
        let kind = need.split('(').next().unwrap_or(need);
        words(&["Lab Guest"])
            .chain(words(self.attracts))
            .any(|word| word == kind)
    }
}

fn words(lists: &[&'static str]) -> impl Iterator<Item = &'static str> {
    lists.iter().flat_map(|list| list.split_whitespace())
}

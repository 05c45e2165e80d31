//! The lab's machines: what each one is, and what it promises to tests.

use anyhow::{Result, bail};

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

pub struct Guest {
    pub name: &'static str,
    pub architecture: Architecture,
    /// The Debian release whose cloud kernel it boots.
    pub suite: &'static str,
    pub qemu_arguments: &'static str,
    /// A hybrid guest has two CPUs with different PMUs, and runs only the tests that it attracts.
    pub is_hybrid: bool,
    /// The needs that it meets, apart from `EVERY_GUEST` and the kernel's features.
    supplies: &'static [&'static str],
    /// The features that its kernel predates. It has the rest of `FEATURES`.
    lacks: &'static [&'static str],
    /// A test of any crate runs here if it names one of these needs.
    pub attracts: &'static [&'static str],
}

const EVERY_GUEST: &str = "PerfEvents KernelMode Root OrdinaryUser Paranoid(2) ChangeSysctl SystemWide Tracefs Uprobes \
     Kprobes Bpf";
const X86: &str = "NoHardwarePmu TwoCpus Pmu(\"msr\")";
const HYBRID: &str = "Breakpoints HardwarePmu UserReads HybridPmu TwoCpus Cgroups";

const SINCE_5_10: &str =
    "PageSizes BuildId WeightStruct Sigtrap RemoveOnExec InheritThread CgroupSwitches";
const SINCE_6_1: &str = "Config3 InheritedSampleRead";
const SINCE_6_12: &str = "Config4 DeferredCallchains";
/// Debian backported the lost count to 5.10.
const FEATURES: &[&str] = &["LostCount", SINCE_5_10, SINCE_6_1, SINCE_6_12];

const MACHINE_WIDE: &str = "Kprobes SystemWide Cgroups Bpf ChangeSysctl KernelLacks";

/// `-icount` makes QEMU count instructions, exactly so on one CPU.
const ONE_PMU: &str = "-M virt -cpu max,pauth=off -icount shift=0,sleep=off";
const TWO_PMUS: &str = "-M virt,gic-version=3 -cpu cortex-a57 -smp 2 -icount shift=0,sleep=off";
const NO_PMU: &str = "-cpu qemu64 -smp 2";

pub const GUESTS: &[Guest] = &[
    Guest {
        name: "aarch64",
        architecture: Architecture::Aarch64,
        suite: "trixie",
        qemu_arguments: ONE_PMU,
        is_hybrid: false,
        supplies: &["Breakpoints HardwarePmu ExactInstructions UserReads Cgroups"],
        lacks: &[SINCE_6_12],
        attracts: &["HardwarePmu ExactInstructions UserReads"],
    },
    Guest {
        name: "hybrid-6.12",
        architecture: Architecture::Aarch64,
        suite: "trixie",
        qemu_arguments: TWO_PMUS,
        is_hybrid: true,
        supplies: &[HYBRID, "HybridWithExtendedTypes"],
        lacks: &[SINCE_6_12],
        attracts: &["HybridPmu HybridWithExtendedTypes HardwarePmu"],
    },
    Guest {
        name: "hybrid-6.1",
        architecture: Architecture::Aarch64,
        suite: "bookworm",
        qemu_arguments: TWO_PMUS,
        is_hybrid: true,
        supplies: &[HYBRID, "HybridWithoutExtendedTypes"],
        lacks: &[SINCE_6_1, SINCE_6_12],
        attracts: &["HybridPmu HybridWithoutExtendedTypes"],
    },
    Guest {
        name: "x86-6.12",
        architecture: Architecture::X86_64,
        suite: "trixie",
        qemu_arguments: NO_PMU,
        is_hybrid: false,
        supplies: &[X86, "Cgroups"],
        lacks: &[SINCE_6_12],
        // A host meets the last four only as root, or only without a PMU.
        attracts: &[MACHINE_WIDE, "Tracefs Uprobes Root NoHardwarePmu"],
    },
    Guest {
        name: "x86-6.1",
        architecture: Architecture::X86_64,
        suite: "bookworm",
        qemu_arguments: NO_PMU,
        is_hybrid: false,
        supplies: &[X86, "Cgroups"],
        lacks: &[SINCE_6_1, SINCE_6_12],
        attracts: &[MACHINE_WIDE],
    },
    Guest {
        name: "x86-5.10",
        architecture: Architecture::X86_64,
        suite: "bullseye",
        qemu_arguments: NO_PMU,
        is_hybrid: false,
        // This kernel opens cgroup events, but they count nothing.
        supplies: &[X86],
        lacks: &[SINCE_5_10, SINCE_6_1, SINCE_6_12],
        attracts: &[MACHINE_WIDE],
    },
];

impl Guest {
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

    /// Every need that it meets, as perfev-testkit prints them, separated by spaces.
    pub fn promises(&self) -> String {
        let needs = words(&[EVERY_GUEST])
            .chain(words(self.supplies))
            .map(str::to_owned);
        let features = words(FEATURES).map(|feature| {
            let is_lacking = words(self.lacks).any(|lacking| lacking == feature);
            format!(
                "Kernel{}({feature})",
                if is_lacking { "Lacks" } else { "Has" }
            )
        });
        needs.chain(features).collect::<Vec<_>>().join(" ")
    }
}

pub fn words(lists: &[&'static str]) -> impl Iterator<Item = &'static str> {
    lists.iter().flat_map(|list| list.split_whitespace())
}

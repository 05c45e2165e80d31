//! Machines described by their sysfs, as the kernel's drivers lay it out.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfev::events::Entry;
use perfev::{Builder, Reading};
use perfev_metrics::{Machine, MetricList, MetricPlan, MetricValues, Tables};
use tempfile::TempDir;

pub const SKYLAKE: &str = "GenuineIntel-6-5E-3";
pub const ICE_LAKE: &str = "GenuineIntel-6-7E-5";
pub const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F-8";
pub const ALDER_LAKE: &str = "GenuineIntel-6-97-2";
pub const LUNAR_LAKE: &str = "GenuineIntel-6-BD-1";
pub const ZEN_2: &str = "AuthenticAMD-23-31-0";
pub const ZEN_3: &str = "AuthenticAMD-25-1-1";
pub const ZEN_4: &str = "AuthenticAMD-25-11-1";
pub const ZEN_5: &str = "AuthenticAMD-26-2-1";
pub const CORTEX_A72: &str = "0x410fd083";
pub const N1: &str = "0x413fd0c1";
pub const EARLY_N2: &str = "0x410fd490";
pub const N2: &str = "0x410fd493";
pub const V1: &str = "0x411fd401";
pub const V2: &str = "0x410fd4f1";
pub const V3: &str = "0x410fd830";

const X86: &str = "\
format/edge config:18
format/inv config:23
format/cmask config:24-31
events/instructions event=0xc0
";
const AMD: &str = "\
format/event config:0-7,32-35
format/umask config:8-15
events/cpu-cycles event=0x76
events/branch-misses event=0xc3
events/stalled-cycles-frontend event=0xa9
";
const INTEL: &str = "\
format/event config:0-7
format/umask config:8-15
format/offcore_rsp config1:0-63
format/ldlat config1:0-15
format/frontend config1:0-23
events/cpu-cycles event=0x3c
";
const CLASSIC: &str = "\
format/any config:21
events/topdown-total-slots event=0x3c
events/topdown-total-slots.scale 4
events/topdown-slots-issued event=0xe,umask=1
events/topdown-slots-retired event=0xc2,umask=2
events/topdown-fetch-bubbles event=0x9c,umask=1
events/topdown-recovery-bubbles event=0xd,umask=1,cmask=1
events/topdown-recovery-bubbles.scale 4
";
const LEVEL_1: &str = "\
events/slots event=0,umask=4
events/topdown-retiring event=0,umask=0x80
events/topdown-bad-spec event=0,umask=0x81
events/topdown-fe-bound event=0,umask=0x82
events/topdown-be-bound event=0,umask=0x83
";
const LEVEL_2: &str = "\
events/topdown-heavy-ops event=0,umask=0x84
events/topdown-br-mispredict event=0,umask=0x85
events/topdown-fetch-lat event=0,umask=0x86
events/topdown-mem-bound event=0,umask=0x87
";
const ATOM: &str = "\
type 10
cpus 1
events/topdown-retiring event=0xc2
events/topdown-bad-spec event=0x73
events/topdown-fe-bound event=0x71
events/topdown-be-bound event=0x74
";
const WIDE: &str = "format/umask config:8-15,40-47\nformat/eq config:36\n";
const ARM: &str = "\
cpus 0-1
format/event config:0-15
events/cpu_cycles event=0x11
events/stall_frontend event=0x23
events/stall_backend event=0x24
";
const ARM_SLOTS: &str = "\
events/op_retired event=0x3a
events/op_spec event=0x3b
events/stall_slot_backend event=0x3d
events/stall_slot_frontend event=0x3e
events/stall_slot event=0x3f
";

pub struct Described {
    pub root: TempDir,
    pub id: &'static str,
}

impl Described {
    pub fn new(id: &'static str) -> Self {
        let machine = Self {
            root: tempfile::tempdir().unwrap(),
            id,
        };
        let cpu = |parts: &[&str]| machine.pmu("cpu", &format!("type 4\n{X86}{}", parts.concat()));
        let arm =
            |parts: &[&str]| machine.pmu("armv8_pmuv3_0", &format!("type 8\n{}", parts.concat()));
        match id {
            SKYLAKE => cpu(&[INTEL, CLASSIC]),
            ICE_LAKE => cpu(&[INTEL, LEVEL_1]),
            SAPPHIRE_RAPIDS => cpu(&[INTEL, LEVEL_1, LEVEL_2]),
            ALDER_LAKE | LUNAR_LAKE => {
                let wide = if id == LUNAR_LAKE { WIDE } else { "" };
                let large = ["type 4\ncpus 0\n", X86, INTEL, LEVEL_1, LEVEL_2, wide];
                machine.pmu("cpu_core", &large.concat());
                machine.pmu("cpu_atom", &[X86, INTEL, ATOM, wide].concat());
            }
            CORTEX_A72 | N1 => arm(&[ARM]),
            EARLY_N2 | N2 => arm(&[ARM, ARM_SLOTS, "caps/slots 0x00000005"]),
            V1 | V2 => arm(&[ARM, ARM_SLOTS, "caps/slots 0x00000008"]),
            V3 => arm(&[ARM, ARM_SLOTS, "caps/slots 0x0000000a"]),
            _ if id.starts_with("Authentic") => cpu(&[AMD]),
            _ => cpu(&[INTEL, CLASSIC]),
        }
        machine.pmu(
            "msr",
            "type 9\nformat/event config:0-63\nevents/tsc event=0",
        );
        machine.pmu("software", "type 1");
        machine.write("sys/devices/system/cpu/online", "0-1");
        machine.write("sys/devices/system/cpu/smt/active", "0");
        machine
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Each line is a file and its text.
    pub fn pmu(&self, name: &str, files: &str) {
        for (path, text) in files.lines().filter_map(|line| line.split_once(' ')) {
            self.write(
                &format!("sys/bus/event_source/devices/{name}/{path}"),
                &format!("{text}\n"),
            );
        }
    }

    pub fn machine(&self) -> Machine {
        Machine::at(self.root.path()).with_cpu_id(self.id).unwrap()
    }

    pub fn builtin(&self) -> Tables {
        Tables::builtin(self.machine())
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Tables {
        Tables::read(path, self.machine()).unwrap()
    }
}

pub fn vendor(folder: &str) -> PathBuf {
    perfev_testkit::corpus()
        .unwrap()
        .join("vendor")
        .join(folder)
}

/// The type, `config` and `config1` of one event.
pub fn code(tables: &Tables, name: &str) -> (u32, u64, u64) {
    let list = tables
        .parse(name)
        .unwrap_or_else(|error| panic!("{name}: {error}"));
    let attr = list.entries().find_map(Entry::builder).unwrap().attr();
    (attr.event_type(), attr.config(), attr.config1())
}

/// The values where each event counts exactly what `count` says.
pub fn evaluate(
    list: &MetricList,
    tables: &Tables,
    count: impl Fn(&Builder) -> u64,
) -> MetricValues {
    let plan = MetricPlan::new(list, tables).unwrap();
    plan.evaluate_with(Duration::from_secs(2), |event| {
        Reading::new(count(event), 1000, 1000)
    })
}

/// Counts by `config`.
pub fn counts(known: &[(u64, u64)]) -> impl Fn(&Builder) -> u64 {
    move |event| {
        let found = known
            .iter()
            .find(|(config, _)| *config == event.attr().config());
        found.map_or(0, |&(_, count)| count)
    }
}

//! The event names that need nothing installed, and the CPUs that each table is for.

mod table;

pub(crate) use table::{Code, Mask, Row, Table};

use crate::cpu::Cpu;
use crate::machine::Kind;

macro_rules! table {
    ($folder:literal, $name:literal) => {
        Table {
            name: $name,
            text: include_str!(concat!($folder, "/", $name, ".txt")),
        }
    };
}

macro_rules! libpfm {
    ($name:literal) => {
        Some(table!("libpfm", $name))
    };
}

macro_rules! own {
    ($($name:literal),+) => {
        &[$(table!("own", $name)),+]
    };
}

/// The tables of one kind of core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Builtin {
    /// Names in perf's spelling that libpfm4 lacks or gets wrong.
    pub(crate) own: &'static [Table],
    pub(crate) libpfm: Option<Table>,
    /// What every CPU of the vendor has.
    common: &'static [Table],
}

impl Builtin {
    pub(crate) fn of(kind: &Kind) -> Self {
        const INTEL: [Table; 2] = [table!("own", "intel"), table!("libpfm", "ix86arch")];
        let (libpfm, own) = match kind.cpu {
            Cpu::X86 { stepping, .. } => match kind.cpu.intel_model() {
                Some(model) => intel(model, stepping, &kind.pmu),
                None => amd(kind.cpu.zen()),
            },
            _ => {
                let part = kind.cpu.arm_part().unwrap_or_default();
                (arm(part), arm_spellings(part))
            }
        };
        Self {
            own,
            libpfm,
            common: if kind.cpu.is_intel() { &INTEL } else { &[] },
        }
    }

    /// In the order in which they are asked about libpfm4's spelling.
    pub(crate) fn tables(self) -> impl Iterator<Item = Table> {
        let ours = self.own.iter().chain(self.common).copied();
        self.libpfm.into_iter().chain(ours)
    }

    /// Every name, as perf would spell it. One may come twice.
    pub(crate) fn names(self) -> impl Iterator<Item = String> {
        self.tables().flat_map(Table::rows).flat_map(|row| {
            let masks = row.masks();
            let masked = masks.map(move |mask| format!("{}.{}", row.name(), mask.name));
            row.bare()
                .map(|_| row.name().to_owned())
                .into_iter()
                .chain(masked)
        })
    }
}

fn intel(model: u32, stepping: u32, pmu: &str) -> (Option<Table>, &'static [Table]) {
    let (sunny_cove, golden_cove) = (own!("sunny_cove"), own!("golden_cove"));
    match model {
        0x2a => (libpfm!("snb"), &[]),
        0x2d => (libpfm!("snb_ep"), &[]),
        0x3a => (libpfm!("ivb"), own!("ivy_bridge")),
        0x3e => (libpfm!("ivb_ep"), own!("ivy_bridge")),
        0x3c | 0x45 | 0x46 => (libpfm!("hsw"), &[]),
        0x3f => (libpfm!("hsw_ep"), &[]),
        0x3d | 0x47 => (libpfm!("bdw"), &[]),
        0x4f | 0x56 => (libpfm!("bdw_ep"), &[]),
        0x4e | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6 => (libpfm!("skl"), &[]),
        0x55 if stepping < 5 => (libpfm!("skx"), &[]),
        0x55 => (libpfm!("clx"), &[]),
        0x7d | 0x7e | 0x8c | 0x8d | 0x9d | 0xa7 => (libpfm!("icl"), sunny_cove),
        0x6a | 0x6c => (libpfm!("icx"), sunny_cove),
        0x8f => (libpfm!("spr"), golden_cove),
        0xcf => (libpfm!("emr"), golden_cove),
        0xad | 0xae => (libpfm!("gnr"), own!("granite_rapids", "golden_cove")),
        0x97 | 0x9a | 0xb7 | 0xba | 0xbf if pmu != "cpu_atom" => (libpfm!("adl_glc"), golden_cove),
        0x97 | 0x9a | 0xb7 | 0xba | 0xbf | 0xbe => (libpfm!("adl_grt"), own!("atom")),
        0x5c | 0x5f => (libpfm!("glm"), own!("goldmont", "atom")),
        0x86 | 0x96 | 0x9c => (libpfm!("tmt"), &[]),
        0x57 => (libpfm!("knl"), &[]),
        0x85 => (libpfm!("knm"), &[]),
        _ => (None, &[]),
    }
}

fn amd(zen: Option<u32>) -> (Option<Table>, &'static [Table]) {
    match zen {
        Some(1) => (libpfm!("amd64_fam17h_zen1"), &[]),
        Some(2) => (libpfm!("amd64_fam17h_zen2"), own!("zen2")),
        Some(3) => (libpfm!("amd64_fam19h_zen3"), own!("zen3")),
        Some(4) => (libpfm!("amd64_fam19h_zen4"), own!("zen4")),
        Some(5) => (libpfm!("amd64_fam1ah_zen5"), own!("zen5")),
        _ => (None, &[]),
    }
}

fn arm_spellings(part: (u32, u32)) -> &'static [Table] {
    match part {
        (0x41, 0xd07 | 0xd08) => own!("cortex_a57"),
        (0x41 | 0x6d, 0xd49) => own!("neoverse_n2"),
        _ => &[],
    }
}

fn arm(part: (u32, u32)) -> Option<Table> {
    match part {
        (0x41, 0xd03) => libpfm!("arm_ac53"),
        (0x41, 0xd05) => libpfm!("arm_ac55"),
        (0x41, 0xd07) => libpfm!("arm_ac57"),
        (0x41, 0xd08) => libpfm!("arm_ac72"),
        (0x41, 0xd0b) => libpfm!("arm_ac76"),
        (0x41, 0xd0c) => libpfm!("arm_n1"),
        (0x41 | 0x6d, 0xd49) => libpfm!("arm_n2"),
        (0x41, 0xd8e) => libpfm!("arm_n3"),
        (0x41, 0xd40) => libpfm!("arm_v1"),
        (0x41, 0xd4f) => libpfm!("arm_v2"),
        (0x41, 0xd83 | 0xd84) => libpfm!("arm_v3"),
        (0x46, 0x001) => libpfm!("arm_a64fx"),
        (0x46, 0x003) => libpfm!("arm_monaka"),
        (0x42, 0x516) | (0x43, 0x0af) => libpfm!("arm_thunderx2"),
        (0x48, 0xd01) => libpfm!("arm_kunpeng"),
        _ => None,
    }
}

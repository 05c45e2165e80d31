//! Features that describe the CPUs.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Feature, Metadata};
use crate::limits;
use crate::wire::{Input, Output};

/// How many CPUs the machine had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CpuCount {
    /// One more than the highest number of a CPU, online or not.
    pub available: u32,
    /// The CPUs that were online.
    pub online: u32,
}

/// A set of CPUs. It prints as the kernel writes it: `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuList(Vec<RangeInclusive<u32>>);

impl CpuList {
    /// Whether `cpu` is in the set.
    #[must_use]
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.iter().any(|range| range.contains(&cpu))
    }

    /// The CPUs' numbers.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().cloned().flatten()
    }

    fn decode(input: &mut Input<'_>) -> Option<Self> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
                .filter(|range| !range.is_empty() && *range.end() < limits::LIST_ITEMS)
        };
        input
            .string()?
            .trim()
            .split_terminator(',')
            .map(range)
            .collect::<Option<_>>()
            .map(Self)
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

/// Which CPUs share a socket, a die or a core.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CpuTopology {
    /// The CPUs of each socket.
    pub sockets: Vec<CpuList>,
    /// The CPUs of each die. Empty if the recorder did not say.
    pub dies: Vec<CpuList>,
    /// The CPUs, or hardware threads, of each core.
    pub cores: Vec<CpuList>,
    /// Where each CPU lies, by its number. Empty if the recorder did not say.
    pub cpus: Vec<CpuPlace>,
}

/// Where one CPU lies. An offline CPU has no ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CpuPlace {
    /// The id of its socket.
    pub socket: Option<u32>,
    /// The id of its die.
    pub die: Option<u32>,
    /// The id of its core.
    pub core: Option<u32>,
}

/// One kind of core in a hybrid CPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HybridPmu {
    /// The name of its PMU, such as `cpu_atom`.
    pub name: String,
    /// The CPUs of this kind.
    pub cpus: CpuList,
}

/// A NUMA node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NumaNode {
    /// Its number.
    pub id: u32,
    /// Its memory, in KiB.
    pub total_kib: u64,
    /// Its free memory, in KiB.
    pub free_kib: u64,
    /// Its CPUs.
    pub cpus: CpuList,
}

/// The name of an event type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PmuMapping {
    /// The `type` of an attr.
    pub event_type: u32,
    /// The name of the PMU with that type.
    pub name: String,
}

impl Metadata {
    /// How many CPUs the machine had.
    #[must_use]
    pub fn cpu_count(&self) -> Option<CpuCount> {
        let mut input = self.input(Feature::NRCPUS)?;
        Some(CpuCount {
            available: input.u32()?,
            online: input.u32()?,
        })
    }

    /// Sets [`cpu_count`](Self::cpu_count).
    pub fn set_cpu_count(&mut self, available: u32, online: u32) {
        self.store(
            Feature::NRCPUS,
            Output::new(self.endian).u32(available).u32(online).finish(),
        );
    }

    /// Which CPUs share a socket, a die or a core.
    #[must_use]
    pub fn cpu_topology(&self) -> Option<CpuTopology> {
        fn id(input: &mut Input<'_>) -> Option<Option<u32>> {
            input.u32().map(|id| Some(id).filter(|&id| id != u32::MAX))
        }

        let mut input = self.input(Feature::CPU_TOPOLOGY)?;
        let sockets = input.list(CpuList::decode)?;
        let cores = input.list(CpuList::decode)?;
        // Newer recorders append the CPUs' ids, and newer ones still the dies.
        let mut place = |_| {
            let (core, socket) = (id(&mut input)?, id(&mut input)?);
            Some(CpuPlace {
                socket,
                die: None,
                core,
            })
        };
        let count = self.cpu_count().map_or(0, |count| count.available);
        let mut cpus: Vec<_> = (0..count)
            .map(&mut place)
            .collect::<Option<_>>()
            .unwrap_or_default();
        let dies = input
            .list(CpuList::decode)
            .filter(|_| !cpus.is_empty())
            .unwrap_or_default();
        if !dies.is_empty() {
            cpus.iter_mut()
                .for_each(|cpu| cpu.die = id(&mut input).flatten());
        }
        Some(CpuTopology {
            sockets,
            dies,
            cores,
            cpus,
        })
    }

    /// The kinds of core, if the CPU has several.
    #[must_use]
    pub fn hybrid_topology(&self) -> Option<Vec<HybridPmu>> {
        self.input(Feature::HYBRID_TOPOLOGY)?.list(|input| {
            Some(HybridPmu {
                name: input.string()?,
                cpus: CpuList::decode(input)?,
            })
        })
    }

    /// The NUMA nodes.
    #[must_use]
    pub fn numa_nodes(&self) -> Option<Vec<NumaNode>> {
        self.input(Feature::NUMA_TOPOLOGY)?.list(|input| {
            Some(NumaNode {
                id: input.u32()?,
                total_kib: input.u64()?,
                free_kib: input.u64()?,
                cpus: CpuList::decode(input)?,
            })
        })
    }

    /// The names of the machine's event types.
    #[must_use]
    pub fn pmu_mappings(&self) -> Option<Vec<PmuMapping>> {
        self.input(Feature::PMU_MAPPINGS)?.list(|input| {
            Some(PmuMapping {
                event_type: input.u32()?,
                name: input.string()?,
            })
        })
    }

    /// Sets [`pmu_mappings`](Self::pmu_mappings), from each PMU's event type and name.
    pub fn set_pmu_mappings(&mut self, pmus: &[(u32, impl AsRef<str>)]) {
        let mut out = Output::new(self.endian);
        out.count(pmus.len());
        for (event_type, name) in pmus {
            out.u32(*event_type).string(name.as_ref());
        }
        self.store(Feature::PMU_MAPPINGS, out.finish());
    }
}

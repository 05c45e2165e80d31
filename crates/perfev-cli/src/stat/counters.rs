//! The open counters of one run, and their counts by cgroup, CPU or thread.

use std::collections::HashMap;

use anyhow::Result;
use perfev::{Caveat, CounterSet, Counts};

use super::args::{Args, Assignment};
use super::topology;
use crate::workload::{Workload, procfs};

/// A part of the target that has rows of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub cgroup: Option<String>,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Whole,
    Cpu(u32),
    /// A core or a socket.
    Cpus {
        kind: &'static str,
        name: String,
        len: usize,
    },
    /// As perf names it: `NAME-TID`.
    Thread(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    None,
    PerCpu,
    PerCore,
    PerSocket,
    PerThread,
}

#[derive(Debug)]
pub struct Counters {
    sets: Vec<(Option<String>, CounterSet)>,
    pub split: Split,
    /// Read at the start, since they go when the threads do.
    thread_names: HashMap<u32, String>,
    /// The same, since they go when a CPU goes offline.
    positions: HashMap<u32, topology::Position>,
}

impl Counters {
    pub fn open(args: &Args, assignments: &[Assignment], workload: &Workload<'_>) -> Result<Self> {
        let open = |Assignment {
                        cgroup,
                        events,
                        filters,
                    }: &Assignment| {
            let target = match args.delay {
                0 => workload.target_in(cgroup.as_deref()),
                _ => workload.waiting_target_in(cgroup.as_deref()),
            };
            let mut events = events.clone();
            let builders = events.entries_mut().filter_map(|entry| entry.builder_mut());
            builders.for_each(|builder| workload.adapt(builder));
            let set = CounterSet::open_available(&events, &target)?;
            for (entry, filter) in filters.iter().enumerate() {
                filter
                    .iter()
                    .try_for_each(|filter| set.set_filter(entry, filter))?;
            }
            Ok((cgroup.clone(), set))
        };
        let mut counters = Self {
            sets: assignments.iter().map(open).collect::<Result<_>>()?,
            split: args.split(),
            thread_names: HashMap::new(),
            positions: HashMap::new(),
        };
        if matches!(counters.split, Split::PerCore | Split::PerSocket) {
            for counts in counters.read()? {
                for (cpu, _) in counts.per_cpu()? {
                    counters
                        .positions
                        .insert(cpu, topology::position(cpu, counters.split)?);
                }
            }
        }
        if args.per_thread {
            for (tid, _) in counters.read()?[0].per_thread()? {
                if let Some(name) = procfs::read(Some(tid), "comm") {
                    let name = name.strip_suffix('\n').unwrap_or(&name);
                    counters.thread_names.insert(tid, name.to_owned());
                }
            }
        }
        Ok(counters)
    }

    pub fn caveats(&self) -> impl Iterator<Item = Caveat> {
        self.sets.iter().flat_map(|(_, set)| set.caveats())
    }

    pub fn enable(&mut self) -> perfev::Result<()> {
        self.sets.iter_mut().try_for_each(|(_, set)| set.enable())
    }

    pub fn disable(&mut self) -> perfev::Result<()> {
        self.sets.iter_mut().try_for_each(|(_, set)| set.disable())
    }

    /// The totals of each cgroup, or of the one target.
    pub fn read(&self) -> perfev::Result<Vec<Counts>> {
        self.sets.iter().map(|(_, set)| set.read()).collect()
    }

    /// Splits what [`read`](Self::read) gave as the flags ask.
    pub fn split(&self, counts: &[Counts]) -> Result<Vec<(Place, Counts)>> {
        self.split_as(self.split, counts)
    }

    pub fn split_as(&self, split: Split, counts: &[Counts]) -> Result<Vec<(Place, Counts)>> {
        let mut places = Vec::new();
        for ((cgroup, _), counts) in self.sets.iter().zip(counts) {
            let mut add = |scope, part| {
                let cgroup = cgroup.clone();
                places.push((Place { cgroup, scope }, part));
            };
            match split {
                Split::None => add(Scope::Whole, counts.clone()),
                Split::PerCpu => {
                    for (cpu, part) in counts.per_cpu()? {
                        add(Scope::Cpu(cpu), part);
                    }
                }
                Split::PerThread => {
                    for (tid, part) in counts.per_thread()? {
                        let name = self.thread_names.get(&tid).map_or("", String::as_str);
                        add(Scope::Thread(format!("{name}-{tid}")), part);
                    }
                }
                Split::PerCore | Split::PerSocket => {
                    for (position, cpus, part) in counts.per_cpu_group(|cpu| {
                        self.positions.get(&cpu).copied().unwrap_or_default()
                    })? {
                        let (kind, name) = topology::describe(position, split);
                        add(
                            Scope::Cpus {
                                kind,
                                name,
                                len: cpus.len(),
                            },
                            part,
                        );
                    }
                }
            }
        }
        Ok(places)
    }
}

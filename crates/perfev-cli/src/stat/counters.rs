//! The open counters of one run, and their counts by cgroup, CPU or thread.

use std::collections::HashMap;

use anyhow::Result;
use perfev::{Caveat, CounterSet, Counts};

use super::args::{Args, Assignment};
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
    /// As perf names it: `NAME-TID`.
    Thread(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    None,
    PerCpu,
    PerThread,
}

#[derive(Debug)]
pub struct Counters {
    sets: Vec<(Option<String>, CounterSet)>,
    pub split: Split,
    /// Read at the start, since they go when the threads do.
    thread_names: HashMap<u32, String>,
}

impl Counters {
    pub fn open(args: &Args, assignments: &[Assignment], workload: &Workload<'_>) -> Result<Self> {
        let open = |Assignment { cgroup, events }: &Assignment| {
            let target = workload.target_in(cgroup.as_deref());
            let mut events = events.clone();
            let builders = events.entries_mut().filter_map(|entry| entry.builder_mut());
            builders.for_each(|builder| workload.adapt(builder));
            Ok((
                cgroup.clone(),
                CounterSet::open_available(&events, &target)?,
            ))
        };
        let mut counters = Self {
            sets: assignments.iter().map(open).collect::<Result<_>>()?,
            split: Split::None,
            thread_names: HashMap::new(),
        };
        if args.per_cpu {
            counters.split = Split::PerCpu;
        } else if args.per_thread {
            counters.split = Split::PerThread;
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
            let parts = match split {
                Split::None => vec![(0, counts.clone())],
                Split::PerCpu => counts.per_cpu()?,
                Split::PerThread => counts.per_thread()?,
            };
            for (id, part) in parts {
                let scope = match split {
                    Split::None => Scope::Whole,
                    Split::PerCpu => Scope::Cpu(id),
                    Split::PerThread => {
                        let name = self.thread_names.get(&id).map_or("", String::as_str);
                        Scope::Thread(format!("{name}-{id}"))
                    }
                };
                let cgroup = cgroup.clone();
                places.push((Place { cgroup, scope }, part));
            }
        }
        Ok(places)
    }
}

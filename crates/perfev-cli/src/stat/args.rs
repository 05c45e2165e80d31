//! The flags of `perfev stat`, and the events and target that they come to.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgAction, ValueHint, value_parser};
use perfev::events::EventList;

use super::terms;
use crate::lists::Names;
use crate::workload::TargetArgs;
use crate::{events, exit};

const EXAMPLES: &str = "\
Examples:
  perfev stat -- make                            The usual events of a command
  perfev stat -e '{cycles,instructions}:u' -- ls Two events over exactly the same time
  perfev stat -r 10 -x, -o runs.csv -- ./bench   The mean of ten runs, as CSV
  perfev stat -p 1234 --per-thread               A running process, until it exits or Ctrl-C
  perfev stat -a -A -I 1000                      Each CPU, each second
  perfev stat -a -I 5000 --prometheus perf.prom  A file for node_exporter

Counts go to stderr. The exit status is the command's, or 127 if it is not found.";

const USUAL_EVENTS: &str =
    "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

/// What each `-d` adds.
const DETAILED_EVENTS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

#[derive(Clone, Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Events to count, such as cycles:u,page-faults; see `perfev list`
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,

    /// Add cache events; twice or three times for more
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,

    /// Run the command N times, and print the mean and its standard error
    #[arg(
        short,
        long,
        value_name = "N",
        default_value_t = 1,
        hide_default_value = true
    )]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "command", conflicts_with_all = ["interval", "prometheus"])]
    pub repeat: u32,

    /// Print what was counted in each span of this many milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub interval: Option<u32>,

    /// Stop after N intervals
    #[arg(long, value_name = "N", requires = "interval")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub interval_count: Option<u32>,

    /// Print each CPU by itself; needs -a, -C or a cgroup
    #[arg(short = 'A', long = "no-aggr", conflicts_with = "per_thread")]
    pub per_cpu: bool,

    /// Print each thread by itself; needs -p or -t
    #[arg(long)]
    pub per_thread: bool,

    /// Count every event in each of these cgroups; -G pairs them with the events in order
    #[arg(long, value_name = "NAME,...")]
    #[arg(conflicts_with_all = ["cgroups", "pids", "tids"])]
    for_each_cgroup: Vec<Names>,

    /// Print perf's CSV columns, separated by SEP
    #[arg(
        short = 'x',
        long = "field-separator",
        value_name = "SEP",
        help_heading = "Output"
    )]
    #[arg(value_parser = separator, conflicts_with = "json")]
    pub separator: Option<String>,

    /// Print perf's JSON keys, one object per line
    #[arg(
        short,
        long = "json-output",
        visible_alias = "json",
        help_heading = "Output"
    )]
    pub json: bool,

    /// Print to this file, or with - to stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,

    /// Add to the end of the file of -o
    #[arg(long, requires = "output", help_heading = "Output")]
    pub append: bool,

    /// Keep the totals in this file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    pub prometheus: Option<PathBuf>,

    #[command(flatten)]
    pub target: TargetArgs,
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        r"\t" => Ok("\t".into()),
        _ if text.is_empty() || text.contains(['"', '\r', '\n']) => {
            Err("a separator is one or more characters, without quotes or line breaks")
        }
        _ => Ok(text.into()),
    }
}

/// Events that are counted together on the target, or on one of its cgroups.
#[derive(Debug)]
pub struct Assignment {
    pub cgroup: Option<String>,
    pub events: EventList,
}

impl Assignment {
    /// Whether every event follows the threads and children of its target.
    pub fn is_inherited(&self) -> bool {
        let mut builders = self.events.entries().filter_map(|entry| entry.builder());
        builders.all(|builder| builder.attr().inherit())
    }
}

impl Args {
    /// Refuses flags that make no sense on the target, and completes it.
    pub fn checked(&self) -> Result<Self> {
        let mut args = self.clone();
        args.target.cgroups.extend_from_slice(&self.for_each_cgroup);
        let target = &args.target;
        if args.per_thread && !target.is_attached() {
            return Err(exit::usage(
                "--per-thread needs running tasks: add -p PID or -t TID",
            ));
        }
        if args.per_cpu && !target.is_cpu_wide() && target.cpus.is_none() {
            return Err(exit::usage(
                "-A needs CPUs to tell apart: add -a or -C CPUS",
            ));
        }
        Ok(args)
    }

    pub fn assignments(&self) -> Result<Vec<Assignment>> {
        let events = self.event_list()?;
        let whole = |cgroup: Option<&&str>| Assignment {
            cgroup: cgroup.map(|&name| name.to_owned()),
            events: events.clone(),
        };
        match &self.target.cgroup_names()[..] {
            cgroups @ ([] | [_]) => Ok(vec![whole(cgroups.first())]),
            cgroups if self.for_each_cgroup.is_empty() => pair(&events, cgroups),
            cgroups => {
                let is_first = |&index: &usize| !cgroups[..index].contains(&cgroups[index]);
                let distinct = (0..cgroups.len()).filter(is_first);
                Ok(distinct.map(|index| whole(cgroups.get(index))).collect())
            }
        }
    }

    fn event_list(&self) -> Result<EventList> {
        let mut lists: Vec<&str> = self.events.iter().map(String::as_str).collect();
        if lists.is_empty() {
            let is_cpu_wide = self.target.is_cpu_wide();
            lists = vec![
                if is_cpu_wide {
                    "cpu-clock"
                } else {
                    "task-clock"
                },
                USUAL_EVENTS,
            ];
        }
        lists.extend(DETAILED_EVENTS.iter().take(self.detailed.into()));
        let mut events = events::parse(&lists)?;
        terms::settle(&mut events, &self.target)?;
        Ok(events)
    }
}

/// As in perf, the first cgroup belongs to the first event, and so on.
fn pair(events: &EventList, cgroups: &[&str]) -> Result<Vec<Assignment>> {
    if events.len() != cgroups.len() {
        return Err(exit::usage(format_args!(
            "-G takes one cgroup, or one for each event, but got {} for {}; \
             --for-each-cgroup counts every event in every cgroup",
            cgroups.len(),
            events.len(),
        )));
    }
    let mut assignments: Vec<Assignment> = Vec::new();
    let mut cgroups = cgroups.iter();
    for group in events.groups() {
        let mut own: Vec<_> = cgroups.by_ref().take(group.entries().len()).collect();
        own.dedup();
        let [cgroup] = own[..] else {
            return Err(exit::usage(
                "the events of a group need the same cgroup in -G",
            ));
        };
        let cgroup = Some((*cgroup).to_owned());
        let index = assignments.iter().position(|known| known.cgroup == cgroup);
        let index = index.unwrap_or_else(|| {
            let events = EventList::new();
            assignments.push(Assignment { cgroup, events });
            assignments.len() - 1
        });
        assignments[index]
            .events
            .push_group(group.entries().iter().cloned());
    }
    Ok(assignments)
}

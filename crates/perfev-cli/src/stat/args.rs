//! The flags of `perfev stat`, and the events and target that they come to.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgAction, ValueHint, value_parser};
use perfev::events::EventList;

use super::counters::Split;
use super::cpu_times::with_cpu_times;
use super::switching::Channels;
use super::terms;
use crate::event_args::EventArgs;
use crate::lists::Names;
use crate::workload::TargetArgs;
use crate::{events, exit};

const EXAMPLES: &str = "\
Examples:
  perfev stat -- make                            The usual events of a command
  perfev stat -e '{cycles,instructions}:u' -- ls Two events over exactly the same time
  perfev stat -r 10 -x, -o runs.csv -- ./bench   The mean of ten runs, as CSV
  perfev stat --topdown -- ./bench               Why it is slow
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
    #[command(flatten)]
    events: EventArgs,

    /// Add cache events; twice or three times for more
    #[arg(short, long, action = ArgAction::Count)]
    detailed: u8,

    /// Count no events by default, and only measure time
    #[arg(short, long, conflicts_with = "detailed")]
    null: bool,

    /// Count every event in user mode only
    #[arg(long, conflicts_with = "all_kernel")]
    pub all_user: bool,

    /// Count every event in kernel mode only
    #[arg(long)]
    all_kernel: bool,

    /// Start counting after this many milliseconds; with -1, when --control says so
    #[arg(
        short = 'D',
        long,
        value_name = "MS",
        default_value_t = 0,
        hide_default_value = true
    )]
    #[arg(allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    pub delay: i32,

    /// Stop after counting for this many milliseconds, and end the command
    #[arg(long, value_name = "MS", conflicts_with = "interval")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub timeout: Option<u32>,

    /// Take `enable` and `disable` from fifo:PATH or fd:N, and acknowledge on a second after a comma
    #[arg(long, value_name = "CHANNELS")]
    pub control: Option<Channels>,

    /// Run this shell command before each run, unmeasured
    #[arg(long, value_name = "SCRIPT")]
    pub pre: Option<String>,

    /// Run this shell command after each run, unmeasured
    #[arg(long, value_name = "SCRIPT")]
    pub post: Option<String>,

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
    #[arg(short = 'A', long = "no-aggr", group = "split")]
    pub per_cpu: bool,

    /// Print each core by itself, with the sum of its CPUs
    #[arg(long, group = "split")]
    per_core: bool,

    /// Print each socket by itself
    #[arg(long, group = "split")]
    per_socket: bool,

    /// Print each thread by itself; needs -p or -t
    #[arg(long, group = "split")]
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
    #[arg(
        short,
        long,
        value_name = "FILE",
        group = "destination",
        help_heading = "Output"
    )]
    pub output: Option<PathBuf>,

    /// Print to this descriptor
    #[arg(long, value_name = "N", group = "destination", help_heading = "Output")]
    pub log_fd: Option<u16>,

    /// Separate thousands in the table, as is the default
    #[arg(
        short = 'B',
        long,
        overrides_with = "no_big_num",
        help_heading = "Output"
    )]
    big_num: bool,

    /// Do not separate thousands
    #[arg(long, help_heading = "Output")]
    pub no_big_num: bool,

    /// Add to the end of the file of -o
    #[arg(long, requires = "destination", help_heading = "Output")]
    pub append: bool,

    /// Keep the totals in this file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    pub prometheus: Option<PathBuf>,

    #[command(flatten)]
    pub target: TargetArgs,

    #[command(flatten)]
    pub metrics: super::metrics::Args,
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
    /// For each event, or empty.
    pub filters: Vec<Option<String>>,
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
        if !matches!(args.split(), Split::None | Split::PerThread)
            && !target.is_cpu_wide()
            && target.cpus.is_none()
        {
            return Err(exit::usage(
                "-A, --per-core and --per-socket need CPUs to tell apart: add -a or -C CPUS",
            ));
        }
        Ok(args)
    }

    pub fn split(&self) -> Split {
        let splits = [
            (self.per_cpu, Split::PerCpu),
            (self.per_core, Split::PerCore),
            (self.per_socket, Split::PerSocket),
            (self.per_thread, Split::PerThread),
        ];
        let chosen = splits.into_iter().find(|&(is_chosen, _)| is_chosen);
        chosen.map_or(Split::None, |(_, split)| split)
    }

    /// Whether only time and metrics are measured.
    pub fn has_no_events(&self) -> bool {
        (self.null || self.metrics.is_wanted() && self.detailed == 0)
            && self.events.lists().next().is_none()
    }

    /// Whether the events are switched while the target runs.
    pub fn is_switched(&self) -> bool {
        self.delay != 0 || self.control.is_some()
    }

    pub fn assignments(&self) -> Result<Vec<Assignment>> {
        let (events, filters) = self.event_list()?;
        let whole = |cgroup: Option<&&str>| Assignment {
            cgroup: cgroup.map(|&name| name.to_owned()),
            events: events.clone(),
            filters: filters.clone(),
        };
        match &self.target.cgroup_names()[..] {
            cgroups @ ([] | [_]) => Ok(vec![whole(cgroups.first())]),
            cgroups if self.for_each_cgroup.is_empty() && !self.has_no_events() => {
                pair(&events, &filters, cgroups)
            }
            cgroups => {
                let is_first = |&index: &usize| !cgroups[..index].contains(&cgroups[index]);
                let distinct = (0..cgroups.len()).filter(is_first);
                Ok(distinct.map(|index| whole(cgroups.get(index))).collect())
            }
        }
    }

    /// The events, and the filter of each.
    fn event_list(&self) -> Result<(EventList, Vec<Option<String>>)> {
        let usual: &[&str] = match self.target.is_cpu_wide() {
            _ if self.has_no_events() => &["duration_time"],
            _ if self.events.lists().next().is_some() => &[],
            true => &["cpu-clock", USUAL_EVENTS],
            false => &["task-clock", USUAL_EVENTS],
        };
        let added = usual
            .iter()
            .chain(DETAILED_EVENTS.iter().take(self.detailed.into()));
        let named = self
            .events
            .lists()
            .map(|(list, filter)| (with_cpu_times(list), filter));
        let (mut events, mut filters) = (EventList::new(), Vec::new());
        for (list, filter) in named.chain(added.map(|&list| (list.to_owned(), None))) {
            events.append(match self.all_user || self.all_kernel {
                true => terms::in_one_mode(events::parse_as_typed(&[list])?, self.all_kernel)?,
                false => events::parse(&[list])?,
            });
            filters.resize(events.len(), filter);
        }
        terms::settle(&mut events, &self.target)?;
        Ok((events, filters))
    }
}

/// As in perf, the first cgroup belongs to the first event, and so on.
fn pair(
    events: &EventList,
    filters: &[Option<String>],
    cgroups: &[&str],
) -> Result<Vec<Assignment>> {
    if events.len() != cgroups.len() {
        return Err(exit::usage(format_args!(
            "-G takes one cgroup, or one for each event, but got {} for {}; \
             --for-each-cgroup counts every event in every cgroup",
            cgroups.len(),
            events.len(),
        )));
    }
    let mut assignments: Vec<Assignment> = Vec::new();
    let (mut cgroups, mut filters) = (cgroups.iter(), filters.iter().cloned());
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
            let (events, filters) = Default::default();
            assignments.push(Assignment {
                cgroup,
                events,
                filters,
            });
            assignments.len() - 1
        });
        let own = filters.by_ref().take(group.entries().len());
        assignments[index].filters.extend(own);
        assignments[index].events.extend([group.clone()]);
    }
    Ok(assignments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairing_with_cgroups_keeps_weak_groups_and_filters() {
        let events = "{faults,cs}:W,task-clock".parse().unwrap();
        let filters = [None, None, Some("a".to_owned())];
        let parts = pair(&events, &filters, &["x", "x", "y"]).unwrap();
        assert!(parts[0].events.groups()[0].is_weak());
        assert_eq!(parts[1].filters, filters[2..]);
    }
}

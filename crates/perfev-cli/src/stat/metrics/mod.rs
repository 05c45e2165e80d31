//! `--topdown`, `-M` and `--metric`: their events are counted beside those of `-e`, and printed as
//! values.

mod print;

use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use perfev::{Counts, ErrorKind};
use perfev_metrics::{Breakdown, MetricList, MetricPlan, Tables, Tree, Trust};

use super::args::{self, Assignment};
use super::counters::{Counters, Place};
use super::machine::Extras;
use super::output::Output;
use crate::{exit, modes};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "why", multiple = true, conflicts_with_all = ["prometheus", "all_kernel"])]
#[command(next_help_heading = "Metrics")]
pub struct Args {
    /// Show where the pipeline's slots went, and the bottleneck
    #[arg(long)]
    topdown: bool,

    /// The same, down to this level; those beyond 2 need `perfev tables`
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    td_level: Option<u32>,

    /// Metrics or groups of them, such as ipc,TopdownL1; see `perfev list metric`
    #[arg(short = 'M', long, value_name = "NAME,...")]
    metrics: Vec<String>,

    /// A metric of your own, such as 'miss_rate=cache-misses/instructions'
    #[arg(long, value_name = "NAME=FORMULA")]
    metric: Vec<String>,

    /// Run the command once for each group of events, so that none is time-shared
    #[arg(long, requires = "command", conflicts_with_all = ["interval", "detailed"])]
    exact: bool,
}

impl Args {
    pub fn is_wanted(&self) -> bool {
        self.topdown
            || self.td_level.is_some()
            || !self.metrics.is_empty()
            || !self.metric.is_empty()
    }
}

#[derive(Debug)]
pub struct Metrics {
    plan: MetricPlan,
    /// Each is counted by itself. There is one `None` for a target that is no cgroup.
    cgroups: Vec<Option<String>>,
    /// Those of `-e`, which come first.
    others: usize,
    /// What each place counted in each run, since the last print.
    counted: Vec<(Place, Vec<Counts>)>,
    has_variance: bool,
}

impl Metrics {
    /// Adds the events of the first run to `assignments`.
    pub fn plan(args: &args::Args, assignments: &mut Vec<Assignment>) -> Result<Option<Self>> {
        let own = &args.metrics;
        if own.exact && !(own.is_wanted() && args.has_no_events()) {
            return Err(exit::usage(
                "--exact is for metrics alone: add --topdown, -M or --metric, and leave out -e",
            ));
        } else if !own.is_wanted() {
            return Ok(None);
        }
        let mut list = MetricList::new();
        for text in own.metrics.iter().chain(&own.metric) {
            list.add(text).map_err(usage_if_invalid)?;
        }
        match own.td_level {
            Some(level) => list.topdown_to(level),
            None if own.topdown => list.topdown(),
            None => &mut list,
        };
        let target = &args.target;
        list.include_kernel(!args.all_user && modes::is_kernel_permitted())
            .system_wide(target.is_cpu_wide() && target.cpus.is_none())
            .inherit(!target.no_inherit)
            .repeatable(own.exact);
        let mut cgroups = Vec::new();
        for Assignment { cgroup, .. } in &*assignments {
            cgroups.extend((!cgroups.contains(cgroup)).then(|| cgroup.clone()));
        }
        let metrics = Self {
            plan: MetricPlan::new(&list, &Tables::current()?).map_err(usage_if_invalid)?,
            cgroups,
            others: assignments.len(),
            counted: Vec::new(),
            has_variance: args.repeat > 1,
        };
        metrics.assign(0, assignments);
        Ok(Some(metrics))
    }

    /// How often the command must run to count every event once.
    pub fn runs(&self) -> u32 {
        self.plan.runs().len() as u32
    }

    /// Replaces its events by those for the run of this number, from 0.
    pub fn assign(&self, run: u32, assignments: &mut Vec<Assignment>) {
        assignments.truncate(self.others);
        assignments.extend(self.cgroups.iter().map(|cgroup| Assignment {
            cgroup: cgroup.clone(),
            events: self.plan.runs()[(run % self.runs()) as usize].clone(),
            filters: Vec::new(),
        }));
    }

    /// Keeps its own part of what `counters` read, and leaves that of `-e`.
    pub fn take(&mut self, counters: &Counters, counts: &mut Vec<Counts>) -> Result<()> {
        let all = counters.split(counts)?;
        counts.truncate(self.others);
        for (place, counts) in all.into_iter().skip(counters.split(counts)?.len()) {
            match self.counted.iter_mut().find(|(known, _)| *known == place) {
                Some((_, runs)) => runs.push(counts),
                None => self.counted.push((place, vec![counts])),
            }
        }
        Ok(())
    }

    /// Gives `output` the values of what was taken: the totals, or the interval that ends at `time`.
    pub fn report(
        &mut self,
        args: &args::Args,
        output: &mut Output<'_>,
        time: Option<Duration>,
    ) -> Result<()> {
        let extras = Extras {
            time,
            has_variance: self.has_variance,
        };
        for (place, mut runs) in std::mem::take(&mut self.counted) {
            runs.truncate(runs.len() - runs.len() % self.plan.runs().len());
            if runs.is_empty() {
                output.warn(format!("the metrics need all of {} runs", self.runs()));
                continue;
            }
            let values = self.plan.evaluate(&runs)?;
            let rows = print::rows(&values);
            if args.json || args.separator.is_some() {
                // A row says by itself that it is too short.
                let trees = values.breakdown().into_iter().flat_map(Breakdown::trees);
                let is_short =
                    |tree: &Tree| tree.nodes().iter().any(|it| it.trust() == Trust::TooShort);
                let notes = trees.filter(|tree| !is_short(tree)).flat_map(Tree::notes);
                notes.for_each(|note| output.warn(note));
            }
            output.add_lines(match &args.separator {
                Some(separator) => rows
                    .iter()
                    .map(|row| row.csv(&place, extras, separator))
                    .collect(),
                None if args.json => rows.iter().map(|row| row.json(&place, extras)).collect(),
                None => print::table(&values, &place, time),
            });
            if rows.iter().any(print::Row::is_estimated) && time.is_none() && !args.metrics.exact {
                output.remark("Some events shared the PMU. For a command, --exact counts each all of the time.");
            }
        }
        if !modes::is_kernel_permitted() {
            output.remark("The metrics are of user mode only; see `perfev doctor`.");
        }
        Ok(())
    }
}

fn usage_if_invalid(error: perfev::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::InvalidInput => exit::usage(error),
        _ => error.into(),
    }
}

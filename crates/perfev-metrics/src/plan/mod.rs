//! From a list of metrics to the events to count, and from their counts to values.

mod counters;
mod evaluate;
mod graph;
mod inputs;
mod layout;
mod pack;
mod runs;
mod trees;

use std::time::Duration;

use perfev::events::{Entry, EventList};
use perfev::{Builder, Counts, Error, ErrorKind, Reading, Result};

use self::graph::{Expander, Graph};
use self::layout::{Layout, Supply};
use self::runs::Round;
use self::trees::Outline;
use crate::catalogue::Definitions;
use crate::contents::{MetricDefinition, Origin};
use crate::list::{Item, MetricList};
use crate::tables::Tables;
use crate::text::{cite, did_you_mean, invalid};
use crate::values::MetricValues;

/// The events that some metrics need, packed into groups, and the way from their counts to the
/// metrics' values. It is for callers that open the events themselves; others want a
/// [`MetricSet`](crate::MetricSet).
///
/// ```
/// use perfev::{CounterSet, Target};
/// use perfev_metrics::{MetricPlan, Tables};
/// # perfev_testkit::require!(PerfEvents);
///
/// let plan = MetricPlan::new(&"kib=4*page-faults".parse()?, &Tables::current()?)?;
/// let mut set = CounterSet::open_available(&plan.runs()[0], &Target::this_thread())?;
/// let (_, counts) = set.measure(|| std::hint::black_box(vec![1u8; 1 << 20]))?;
/// assert!(plan.evaluate(&[counts])?["kib"].value() > Some(0.0));
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MetricPlan {
    graph: Graph,
    layout: Layout,
    /// The nodes that were asked for.
    outputs: Vec<usize>,
    outlines: Vec<Outline>,
    /// The name of each kind of core, if there are several.
    labels: Vec<Option<String>>,
    runs: Vec<EventList>,
}

impl MetricPlan {
    /// Looks up the metrics and packs their events. For this machine, it briefly fills the PMU to
    /// see how many counters are free.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for an unknown metric, a wrong formula, or a
    /// metric that depends on itself. [`Unsupported`](ErrorKind::Unsupported) or
    /// [`NoPmu`](ErrorKind::NoPmu) for top-down on a CPU without it. A table's metric whose events
    /// the machine lacks is no error: its value says so.
    pub fn new(list: &MetricList, tables: &Tables) -> Result<Self> {
        if list.items.is_empty() && list.topdown.is_none() {
            return Err(invalid("the list has no metrics", "add at least one"));
        }
        let definitions = Definitions::of(tables);
        let own = list.items.iter().filter_map(|item| match item {
            Item::Formula { name, text } => Some(MetricDefinition::new(name, text, Origin::User)),
            Item::Named(_) => None,
        });
        let own: Vec<_> = own.collect();
        let mut expander = Expander {
            definitions: &definitions,
            list,
            own: &own,
            graph: Graph::default(),
        };
        let mut outputs = Vec::new();
        for Item::Named(name) | Item::Formula { name, .. } in &list.items {
            for node in select(&mut expander, name)? {
                outputs.extend((!outputs.contains(&node)).then_some(node));
            }
        }
        let mut supply = Supply::default();
        let outlines = match list.topdown {
            Some(level) => trees::outlines(&mut expander, level, &mut supply)?,
            None => Vec::new(),
        };
        let of_trees = outlines.iter().flat_map(Outline::nodes);
        let wanted: Vec<_> = of_trees.chain(outputs.iter().copied()).collect();
        let layout = layout::lay_out(&mut expander, &wanted, &mut supply)?;

        let graph = expander.graph;
        let count = layout.batches.iter().map(|batch| batch.run + 1).max();
        let mut runs = vec![EventList::new(); count.unwrap_or(1)];
        for batch in &layout.batches {
            let entries = batch
                .leaves
                .iter()
                .map(|&leaf| Entry::from(&graph.leaves[leaf].builder));
            runs[batch.run].push_weak_group(entries);
        }
        if runs[0].is_empty() {
            runs[0] = "duration_time".parse()?;
        }
        let kinds = 0..tables.machine.kinds.len();
        Ok(Self {
            graph,
            layout,
            outputs,
            outlines,
            labels: kinds
                .map(|kind| tables.machine.label(kind).map(str::to_owned))
                .collect(),
            runs,
        })
    }

    /// The events to count: one list, or for a [repeatable](MetricList::repeatable) list one for
    /// each run of the work. The groups are weak, in case the kernel finds one too large.
    #[must_use]
    pub fn runs(&self) -> &[EventList] {
        &self.runs
    }

    /// The deepest level of its top-down trees, or 0 if it has none.
    #[must_use]
    pub fn topdown_depth(&self) -> u32 {
        let branches = self.outlines.iter().flat_map(|outline| &outline.branches);
        branches.map(|branch| branch.place.level).max().unwrap_or(0)
    }

    /// The values, given the counts of each of the [`runs`](Self::runs) in order. These may be
    /// spans of time, or a CPU's or thread's part. With several rounds of runs, the values are
    /// those of the mean counts.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) unless there are one or more whole rounds.
    pub fn evaluate(&self, counts: &[Counts]) -> Result<MetricValues> {
        if counts.is_empty() || !counts.len().is_multiple_of(self.runs.len()) {
            let cause = format!(
                "the plan has {} runs, but got {}",
                self.runs.len(),
                counts.len()
            );
            return Err(invalid(cause, "count each of its lists equally often"));
        }
        let rounds = counts
            .chunks(self.runs.len())
            .map(|round| Round::of(self, round));
        Ok(evaluate::values(self, &rounds.collect::<Vec<_>>()))
    }

    /// The values for counts from elsewhere, such as a recording, that took `elapsed`.
    pub fn evaluate_with(
        &self,
        elapsed: Duration,
        mut reading: impl FnMut(&Builder) -> Reading,
    ) -> MetricValues {
        let round = Round::with(self, vec![elapsed; self.runs.len()], |_, builder| {
            Ok(reading(builder))
        });
        evaluate::values(self, &[round])
    }
}

/// The nodes that a name in the list stands for.
fn select(expander: &mut Expander<'_>, name: &str) -> Result<Vec<usize>> {
    let definitions = expander.definitions;
    let metrics = match expander
        .own
        .iter()
        .find(|it| it.name.eq_ignore_ascii_case(name))
    {
        Some(own) => vec![own],
        None => definitions.select(name),
    };
    if metrics.is_empty() {
        return Err(unknown(definitions, name));
    }
    let mut nodes = Vec::new();
    for metric in metrics {
        nodes.extend(expander.add_everywhere(metric)?);
    }
    let first = &expander.graph.nodes[nodes[0]];
    match &first.lack {
        Some(lack) if first.definition.origin == Origin::User => {
            let kind = match lack.kind() {
                ErrorKind::UnsupportedEvent => ErrorKind::InvalidInput,
                other => other,
            };
            let error = Error::new(kind, lack.reason()).with_event(name);
            Err(lack.hint().into_iter().fold(error, Error::with_hint))
        }
        _ => Ok(nodes),
    }
}

fn unknown(definitions: &Definitions<'_>, name: &str) -> Error {
    let tables = definitions.tables;
    let has_tree = definitions.offered().any(|metric| metric.place.is_some());
    if name.to_ascii_lowercase().starts_with("topdownl") && !has_tree {
        return trees::unsupported(&tables.machine);
    }
    let known = definitions
        .offered()
        .flat_map(|it| it.groups.iter().chain([&it.name]));
    let hint = did_you_mean(name, known).unwrap_or_else(|| match tables.source() {
        Some(_) => "`perfev list metric` shows them".to_owned(),
        None => {
            "`perfev list metric` shows those built in, and `perfev tables` how to add the vendor's"
                .to_owned()
        }
    });
    invalid(format!("there is no metric or group {}", cite(name)), hint)
}

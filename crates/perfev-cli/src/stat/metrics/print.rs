//! Metrics and trees as a table, as CSV and as JSON.

use std::time::Duration;

use perfev_metrics::{MetricValues, Tree, TreeNode, Trust};
use serde_json::{Map, Value, json};

use crate::stat::counters::{Place, Scope};
use crate::stat::machine::{Extras, inert, quoted, seconds};
use crate::terminal::escape;

/// A metric, a node, or a figure on how far the runs disagree.
#[derive(Debug)]
pub struct Row<'a> {
    name: &'a str,
    core_kind: Option<&'a str>,
    value: Option<f64>,
    standard_error: Option<f64>,
    unit: &'a str,
    trust: Trust,
    error: Option<&'a perfev::Error>,
    node: Option<(&'a Tree, &'a TreeNode)>,
}

pub fn rows(values: &MetricValues) -> Vec<Row<'_>> {
    let metrics = values.iter().map(|metric| Row {
        name: metric.name(),
        core_kind: metric.core_kind(),
        value: metric.value(),
        standard_error: metric.standard_error(),
        unit: metric.unit(),
        trust: metric.trust(),
        error: metric.error(),
        node: None,
    });
    let trees = values.breakdown().into_iter().flat_map(|it| it.trees());
    let nodes = trees.flat_map(|tree| tree.nodes().iter().map(move |node| (tree, node)));
    let nodes = nodes.map(|(tree, node)| Row {
        name: node.name(),
        core_kind: tree.core_kind(),
        value: node.share().map(percent),
        standard_error: node.standard_error().map(percent),
        unit: "%",
        trust: node.trust(),
        error: node.error(),
        node: Some((tree, node)),
    });
    let ranges = values.disagreement().into_iter().flat_map(|apart| {
        [
            ("runs_differ_in_instructions", apart.instructions()),
            ("runs_differ_in_time", Some(apart.time())),
        ]
    });
    let ranges = ranges
        .filter(|(_, range)| range.is_some())
        .map(|(name, range)| Row {
            name,
            core_kind: None,
            value: range.map(percent),
            standard_error: None,
            unit: "%",
            trust: Trust::Exact,
            error: None,
            node: None,
        });
    metrics.chain(nodes).chain(ranges).collect()
}

fn percent(share: f64) -> f64 {
    100.0 * share
}

/// The key of a part of the target in JSON, its name, and its number of CPUs.
fn scope(place: &Place) -> Option<(&str, String, Option<usize>)> {
    match &place.scope {
        Scope::Whole => None,
        Scope::Cpu(cpu) => Some(("cpu", cpu.to_string(), None)),
        Scope::Thread(name) => Some(("thread", name.clone(), None)),
        Scope::Cpus { kind, name, len } => Some((kind, name.clone(), Some(*len))),
    }
}

fn scope_text(place: &Place) -> Option<String> {
    scope(place).map(|(key, name, _)| {
        if key == "cpu" {
            format!("CPU{name}")
        } else {
            name
        }
    })
}

pub fn table(values: &MetricValues, place: &Place, time: Option<Duration>) -> Vec<String> {
    let parts = [time.map(seconds), scope_text(place), place.cgroup.clone()];
    let heading: Vec<_> = parts.into_iter().flatten().collect();
    let mut lines = Vec::new();
    if !heading.is_empty() {
        lines.push(format!(" {}", escape(&heading.join("  "))));
    }
    let text = values.to_string();
    lines.extend(
        text.lines()
            .map(|line| format!("   {line}").trim_end().to_owned()),
    );
    lines.push(String::new());
    lines
}

impl Row<'_> {
    pub fn is_estimated(&self) -> bool {
        self.trust == Trust::Estimated
    }

    /// As for events, the standard error in percent of the value.
    fn variance(&self) -> f64 {
        let relative = self
            .standard_error
            .zip(self.value)
            .map(|(error, value)| error / value.abs());
        relative.filter(|it| it.is_finite()).map_or(0.0, percent)
    }

    fn time_share(&self) -> Option<f64> {
        self.node?.0.time_share().map(percent)
    }

    /// It has as many columns as an event's row, and the same up to the variance.
    pub fn csv(&self, place: &Place, extras: Extras, separator: &str) -> String {
        let mut fields = Vec::new();
        fields.extend(extras.time.map(|time| format!("{:>16}", seconds(time))));
        fields.extend(scope_text(place).as_deref().map(inert));
        fields.extend(scope(place).and_then(|it| it.2).map(|len| len.to_string()));
        fields.extend([
            self.value.map_or(format!("<{}>", self.trust), decimal),
            inert(self.unit),
            inert(&self.core_kind.map_or(self.name.to_owned(), |kind| {
                format!("{kind}/{}/", self.name)
            })),
        ]);
        fields.extend(place.cgroup.as_deref().map(inert));
        fields.extend(
            extras
                .has_variance
                .then(|| format!("{:.2}%", self.variance())),
        );
        let node = self.node.map(|(_, node)| node);
        fields.extend([
            node.map_or(String::new(), |node| node.level().to_string()),
            self.time_share()
                .map_or(String::new(), |share| format!("{share:.2}")),
            node.filter(|node| node.is_bottleneck())
                .map_or("", |_| "bottleneck")
                .to_owned(),
            self.trust.to_string(),
        ]);
        let fields: Vec<_> = fields
            .into_iter()
            .map(|field| quoted(field, separator))
            .collect();
        fields.join(separator)
    }

    pub fn json(&self, place: &Place, extras: Extras) -> String {
        let mut members = Map::new();
        let mut add = |key: &str, value: Value| members.insert(key.to_owned(), value);
        if let Some(time) = extras.time {
            add("interval", json!(time.as_secs_f64()));
        }
        if let Some((key, name, len)) = scope(place) {
            add(key, json!(name));
            len.map(|len| add("aggregate-number", json!(len)));
        }
        place
            .cgroup
            .as_ref()
            .map(|cgroup| add("cgroup", json!(cgroup)));
        add("metric", json!(self.name));
        add("metric-value", json!(self.value));
        add("metric-unit", json!(self.unit));
        add("core-kind", json!(self.core_kind));
        add("trust", json!(self.trust.to_string()));
        add("error", json!(self.error.map(ToString::to_string)));
        if extras.has_variance {
            add("variance", json!(self.variance()));
        }
        if let Some((tree, node)) = self.node {
            add("level", json!(node.level()));
            add("parent", json!(tree.parent(node).map(TreeNode::name)));
            add("pcnt-time", json!(self.time_share()));
            add("bottleneck", json!(node.is_bottleneck()));
            add("sample-events", json!(node.events_to_sample()));
        }
        Value::Object(members).to_string()
    }
}

/// Six decimals, or all digits of a value that those would show as 0.
fn decimal(value: f64) -> String {
    match value.abs() {
        size if size < 1e-3 && size > 1e-15 => value.to_string(),
        _ => format!("{value:.6}"),
    }
}

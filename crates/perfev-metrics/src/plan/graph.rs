//! Metrics joined to the metrics and events that their formulas name.

use perfev::{Builder, Error, ErrorKind, Result};

use super::inputs::{Inputs, Leaf, Meaning, Pool, Scope};
use crate::catalogue::Definitions;
use crate::contents::{MetricDefinition, Origin, short_name};
use crate::formula::{Formula, Input, Question};
use crate::list::MetricList;
use crate::text::{cite, invalid};

/// A metric in one scope.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) definition: MetricDefinition,
    pub(super) scope: Scope,
    pub(super) formula: Formula,
    pub(super) operands: Vec<(Input, Operand)>,
    /// Why this machine cannot count it.
    pub(super) lack: Option<Error>,
    /// The one event that it is made of, if it is little more than a name for that. Each metric
    /// that uses it counts the event in its own group.
    pub(super) alias: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Event(usize),
    Metric(usize),
    Duration,
    Number(f64),
}

/// Each node comes after those that it uses.
#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) leaves: Vec<Leaf>,
}

impl Graph {
    /// The events of a node that should be counted over the same time.
    pub(super) fn events_of(&self, node: usize) -> Vec<usize> {
        let mut events = Vec::new();
        for &(_, operand) in &self.nodes[node].operands {
            let event = match operand {
                Operand::Event(leaf) => Some(leaf),
                Operand::Metric(used) => self.nodes[used].alias,
                _ => None,
            };
            events.extend(event.filter(|event| !events.contains(event)));
        }
        events
    }

    /// Events that would open alike are one.
    pub(super) fn add_leaf(&mut self, leaf: Leaf) -> usize {
        let is_same = |known: &Leaf| {
            (known.builder.attr(), &known.pool, known.sources)
                == (leaf.builder.attr(), &leaf.pool, leaf.sources)
                && known.builder.as_event().scale() == leaf.builder.as_event().scale()
                && (leaf.pool != Pool::Core(None) || known.builder == leaf.builder)
        };
        self.leaves.iter().position(is_same).unwrap_or_else(|| {
            self.leaves.push(leaf);
            self.leaves.len() - 1
        })
    }
}

#[derive(Clone)]
pub(super) struct Expander<'a> {
    pub(super) definitions: &'a Definitions<'a>,
    pub(super) list: &'a MetricList,
    /// The user's formulas.
    pub(super) own: &'a [MetricDefinition],
    pub(super) graph: Graph,
}

impl<'a> Expander<'a> {
    pub(super) fn inputs(&self, scope: Scope, origin: Origin) -> Inputs<'a> {
        Inputs {
            definitions: self.definitions,
            list: self.list,
            scope,
            origin,
        }
    }

    /// The nodes that give a metric's values. On a hybrid CPU, one that is not for a certain kind
    /// of core is of all kinds together if each has its events, and else of each kind that has.
    pub(super) fn add_everywhere(&mut self, metric: &MetricDefinition) -> Result<Vec<usize>> {
        if let Some(kind) = self.definitions.kind_of(metric).flatten() {
            return Ok(vec![self.add(metric, Some(kind))?]);
        }
        let mut nodes = Vec::new();
        let kinds = (0..self.definitions.recipes.len()).map(Some);
        for scope in [None].into_iter().chain(kinds) {
            nodes.push(self.add(metric, scope)?);
            if scope.is_none() && self.graph.nodes[nodes[0]].lack.is_none() {
                return Ok(nodes);
            }
        }
        let whole = nodes.remove(0);
        nodes.retain(|&node| self.graph.nodes[node].lack.is_none());
        Ok(if nodes.is_empty() { vec![whole] } else { nodes })
    }

    pub(super) fn add(&mut self, metric: &MetricDefinition, scope: Scope) -> Result<usize> {
        self.add_below(metric, scope, &mut Vec::new())
    }

    fn add_below(
        &mut self,
        metric: &MetricDefinition,
        scope: Scope,
        path: &mut Vec<(String, Origin)>,
    ) -> Result<usize> {
        let is_known = |node: &Node| {
            let known = &node.definition;
            (&known.name, &known.pmu, known.origin, node.scope)
                == (&metric.name, &metric.pmu, metric.origin, scope)
        };
        if let Some(node) = self.graph.nodes.iter().position(is_known) {
            return Ok(node);
        }
        let step = (metric.name.clone(), metric.origin);
        if let Some(start) = path.iter().position(|known| *known == step) {
            let names: Vec<_> = path[start..]
                .iter()
                .chain([&step])
                .map(|it| cite(&it.0))
                .collect();
            let cause = format!("a metric depends on itself: {}", names.join(" uses "));
            return Err(invalid(
                cause,
                "give it a name that its formula does not use",
            ));
        } else if path.len() == MetricList::MAX_NESTING {
            let cause = format!("metrics use one another more than {} deep", path.len());
            return Err(invalid(cause, "write some of them out").with_event(&path[0].0));
        }

        let inputs = self.inputs(scope, metric.origin);
        let is_name = |name: &str| metric.origin == Origin::User && self.is_name(name);
        let formula = Formula::parse_with(&metric.formula, &is_name);
        let formula = formula.map_err(|error| error.with_event(&metric.name))?;
        let mut node = Node {
            formula: formula.fold(&mut |input| constant(inputs, input)?.ok()),
            definition: metric.clone(),
            scope,
            operands: Vec::new(),
            lack: None,
            alias: None,
        };
        path.push(step);
        for input in node.formula.inputs() {
            match self.operand(input, inputs, path)? {
                Ok(operand) => node.operands.push((input.clone(), operand)),
                Err(lack) if node.lack.is_none() => {
                    node.lack = slip_with_hyphens(metric, &input.name, inputs).or(Some(lack));
                }
                Err(_) => {}
            }
        }
        path.pop();
        node.alias = match node.operands[..] {
            _ if node.lack.is_some() => None,
            [(_, Operand::Event(leaf))] => Some(leaf),
            [(_, Operand::Metric(used))] => self.graph.nodes[used].alias,
            _ => None,
        };
        self.graph.nodes.push(node);
        Ok(self.graph.nodes.len() - 1)
    }

    /// Whether a user's word with hyphens or slashes is one name.
    fn is_name(&self, name: &str) -> bool {
        let tables = self.definitions.tables;
        if let Some((head, rest)) = name.split_once('/') {
            let has_value = rest.contains('=');
            return has_value
                || tables.is_on_core(head)
                || !tables.machine.instances(head).is_empty();
        }
        let inputs = |kind| self.inputs(Some(kind), Origin::User);
        self.own
            .iter()
            .any(|metric| metric.name.eq_ignore_ascii_case(name))
            || (0..self.definitions.recipes.len()).any(|kind| inputs(kind).find(name).is_ok())
    }

    /// The outer error is a mistake, and the inner one something that this scope lacks.
    fn operand(
        &mut self,
        input: &Input,
        inputs: Inputs<'a>,
        path: &mut Vec<(String, Origin)>,
    ) -> Result<Result<Operand>> {
        if let Some(value) = constant(inputs, input) {
            return Ok(value.map(Operand::Number));
        }
        if input.name.eq_ignore_ascii_case("duration_time") {
            return Ok(Ok(Operand::Duration));
        }
        let metric = match self.metric(&input.name, inputs, str::eq_ignore_ascii_case) {
            Some(metric) => metric,
            None => match inputs.find(&input.name) {
                Ok(Meaning::Number(value)) => return Ok(Ok(Operand::Number(value))),
                Ok(Meaning::Event(mut leaf)) => {
                    // In its group, a software event counts only on that kind of core.
                    let is_hybrid = self.definitions.tables.machine.is_hybrid();
                    if is_hybrid && inputs.scope.is_some() && leaf.pool == Pool::Software {
                        leaf.pool = Pool::Core(inputs.scope);
                    }
                    return Ok(Ok(Operand::Event(self.graph.add_leaf(*leaf))));
                }
                Err(lack) => {
                    let is_alike =
                        |a: &str, b: &str| short_name(a).eq_ignore_ascii_case(short_name(b));
                    let alike = self.metric(&input.name, inputs, is_alike);
                    match alike.filter(|_| inputs.origin == Origin::User) {
                        Some(metric) => metric,
                        None => return Ok(Err(lack)),
                    }
                }
            },
        };
        let used = self.add_below(metric, inputs.scope, path)?;
        Ok(self.graph.nodes[used]
            .lack
            .clone()
            .map_or(Ok(Operand::Metric(used)), Err))
    }

    /// A formula sees the metrics of its own origin, and a user's sees all.
    fn metric(
        &self,
        name: &str,
        inputs: Inputs<'a>,
        is_alike: impl Fn(&str, &str) -> bool,
    ) -> Option<&'a MetricDefinition> {
        let definitions = self.definitions;
        let is_meant = |metric: &&MetricDefinition| {
            is_alike(&metric.name, name)
                && definitions
                    .kind_of(metric)
                    .is_some_and(|kind| kind.is_none() || kind == inputs.scope)
        };
        match inputs.origin {
            Origin::Table => definitions.tables.contents.metrics.iter().find(is_meant),
            Origin::Recipe => definitions.recipes[inputs.scope?]
                .metrics
                .iter()
                .find(is_meant),
            Origin::User => self.own.iter().chain(definitions.offered()).find(is_meant),
        }
    }
}

/// A mistyped `page-fault` reads as `page` minus `fault`, and is better told as one word.
fn slip_with_hyphens(metric: &MetricDefinition, name: &str, inputs: Inputs<'_>) -> Option<Error> {
    let text = Some(&metric.formula).filter(|_| metric.origin == Origin::User)?;
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let word = words.find(|word| word.contains('-') && word.split('-').any(|part| part == name))?;
    let error = word.parse::<Builder>().err()?;
    error.suggestion()?;
    inputs.find(word).err()
}

/// The answer to any question but an event's or metric's value.
fn constant(inputs: Inputs<'_>, Input { question, name }: &Input) -> Option<Result<f64>> {
    let (machine, list) = (&inputs.definitions.tables.machine, inputs.list);
    let kind = inputs.scope.unwrap_or(0);
    let constant = |name| machine.constant(name, kind, list.is_system_wide);
    let leaf = || match inputs.find(name)? {
        Meaning::Event(leaf) => Ok(leaf),
        Meaning::Number(_) => Err(Error::new(
            ErrorKind::InvalidInput,
            "a latency has no source",
        )),
    };
    Some(match question {
        Question::Value => return None,
        Question::Constant => constant(name),
        Question::HasEvent => Ok(leaf().is_ok().into()),
        Question::IsCpu => Ok(machine.kinds[kind].cpu.matches(name).into()),
        Question::SourceCount => leaf().map(|leaf| leaf.sources as f64),
        Question::CpuCount => leaf().and_then(|leaf| match leaf.pool {
            Pool::Uncore(_) => Ok(leaf.sources as f64 * constant("num_packages")?),
            _ if list.is_system_wide => constant("num_cpus_online"),
            _ => Ok(1.0),
        }),
    })
}

//! From counts to the values of metrics and the shares of trees.

use std::collections::HashMap;

use perfev::{Error, ErrorKind, Result};

use super::MetricPlan;
use super::graph::Operand;
use super::layout::Seat;
use super::runs::{Round, Rounds};
use super::trees::{Branch, Outline};
use crate::contents::{Origin, short_name};
use crate::formula::Formula;
use crate::recipes;
use crate::text::first_sentence;
use crate::tree::{Breakdown, Tree, TreeNode};
use crate::values::{MetricValue, MetricValues, Trust};

/// Runs whose instructions differ by more than this did not do the same work.
const AGREEMENT: f64 = 0.02;

/// Switching the counters on and off takes some thousands of slots, and Intel keeps shares in
/// 255ths.
const FEWEST_SLOTS: f64 = 100_000.0;

/// A number, and what it was made from.
#[derive(Clone, Copy, Debug, Default)]
struct Figure {
    number: f64,
    is_estimated: bool,
    /// The first and the last run.
    runs: Option<(usize, usize)>,
    /// Whether it takes counts from a run that did other work than the rest.
    has_odd_run: bool,
}

impl Figure {
    fn absorb(&mut self, other: Self) {
        self.is_estimated |= other.is_estimated;
        self.has_odd_run |= other.has_odd_run;
        let spans = self.runs.into_iter().chain(other.runs);
        self.runs = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    fn trust(self) -> Trust {
        if self.is_estimated {
            Trust::Estimated
        } else {
            Trust::Exact
        }
    }
}

/// Every needed node's figure, from the counts as they are or scaled to equal runs.
struct Pass<'a> {
    rounds: Rounds<'a>,
    evens_runs: bool,
    figures: HashMap<usize, Result<Figure>>,
}

impl<'a> Pass<'a> {
    fn new(rounds: Rounds<'a>, evens_runs: bool) -> Self {
        let mut pass = Self {
            rounds,
            evens_runs,
            figures: HashMap::new(),
        };
        for &node in rounds.plan.layout.seats.keys() {
            let figure = pass.evaluate(node, &rounds.plan.graph.nodes[node].formula);
            pass.figures.insert(node, figure);
        }
        pass
    }

    fn evaluate(&self, node: usize, formula: &Formula) -> Result<Figure> {
        let plan = self.rounds.plan;
        match &plan.graph.nodes[node].lack {
            Some(lack) => Err(lack.clone()),
            None => self.evaluate_at(node, formula, &plan.layout.seats[&node]),
        }
    }

    fn evaluate_at(
        &self,
        node: usize,
        formula: &Formula,
        seats: &HashMap<usize, Seat>,
    ) -> Result<Figure> {
        let graph = &self.rounds.plan.graph;
        let node = &graph.nodes[node];
        let plain = |number| Figure {
            number,
            ..Figure::default()
        };
        let operands = node.operands.iter().map(|(input, operand)| {
            let figure = match *operand {
                Operand::Number(number) => Ok(plain(number)),
                Operand::Duration => Ok(plain(self.rounds.duration())),
                Operand::Event(leaf) => self.count(seats[&leaf]).map(|mut figure| {
                    // As in perf, a table's formula takes raw counts.
                    if node.definition.origin != Origin::Table {
                        figure.number *= graph.leaves[leaf].builder.as_event().scale();
                    }
                    figure
                }),
                Operand::Metric(used) => {
                    let metric = &graph.nodes[used];
                    match metric.alias {
                        Some(_) => self.evaluate_at(used, &metric.formula, seats),
                        None => self.figures[&used].clone(),
                    }
                    // A user means the value that is shown, such as a percentage.
                    .map(|figure| match node.definition.origin {
                        Origin::User => Figure {
                            number: figure.number * metric.definition.scale,
                            ..figure
                        },
                        _ => figure,
                    })
                }
            };
            (input, figure)
        });
        let operands: HashMap<_, _> = operands.collect();
        let mut figure = Figure::default();
        figure.number = formula.try_evaluate(&mut |input| {
            let operand = operands[input].clone()?;
            figure.absorb(operand);
            Ok::<_, Error>(operand.number)
        })?;
        Ok(figure)
    }

    fn count(&self, seat: Seat) -> Result<Figure> {
        let (count, is_exact) = self.rounds.count(seat)?;
        let run = self.rounds.plan.layout.batches[seat.0].run;
        let correction = self.rounds.correction(seat.0).filter(|it| it.0 > AGREEMENT);
        let factor = correction
            .filter(|_| self.evens_runs)
            .map(|(_, factor)| factor);
        Ok(Figure {
            number: count * factor.unwrap_or(1.0),
            is_estimated: !is_exact || factor.is_some(),
            runs: Some((run, run)),
            has_odd_run: correction.is_some(),
        })
    }
}

struct Evaluator<'a> {
    plain: Pass<'a>,
    evened: Option<Pass<'a>>,
}

impl<'a> Evaluator<'a> {
    fn new(plan: &'a MetricPlan, rounds: &'a [Round]) -> Self {
        let rounds = Rounds { plan, rounds };
        Self {
            plain: Pass::new(rounds, false),
            evened: (plan.runs.len() > 1).then(|| Pass::new(rounds, true)),
        }
    }

    /// A value that joins unequal runs is estimated from their counts per instruction.
    fn figure(&self, node: usize, formula: &Formula) -> Result<Figure> {
        let mut figure = self.plain.evaluate(node, formula)?;
        let joins_runs = figure.runs.is_some_and(|(first, last)| first != last);
        if let Some(evened) = self
            .evened
            .as_ref()
            .filter(|_| joins_runs && figure.has_odd_run)
        {
            figure = evened.evaluate(node, formula)?;
        }
        match figure.number.is_finite() {
            true => Ok(figure),
            false => Err(Error::new(
                ErrorKind::Other,
                "its formula divides by 0, or has no value for these counts",
            )),
        }
    }
}

/// Evaluates the mean of the rounds, and each by itself for the spread.
struct Evaluators<'a> {
    mean: Evaluator<'a>,
    each: Vec<Evaluator<'a>>,
}

impl Evaluators<'_> {
    /// With the standard error of the rounds' values.
    fn figure(&self, node: usize, formula: &Formula) -> (Result<Figure>, Option<f64>) {
        let each = self
            .each
            .iter()
            .filter_map(|it| Some(it.figure(node, formula).ok()?.number));
        let each: Vec<_> = each.collect();
        let count = each.len() as f64;
        let mean = each.iter().sum::<f64>() / count;
        let squares: f64 = each.iter().map(|value| (value - mean).powi(2)).sum();
        let error = (each.len() > 1).then(|| (squares / (count - 1.0) / count).sqrt());
        (self.mean.figure(node, formula), error)
    }
}

pub(super) fn values(plan: &MetricPlan, all: &[Round]) -> MetricValues {
    let each = all.chunks(1).filter(|_| all.len() > 1);
    let evaluators = Evaluators {
        mean: Evaluator::new(plan, all),
        each: each.map(|round| Evaluator::new(plan, round)).collect(),
    };
    let rounds = evaluators.mean.plain.rounds;
    let times: Vec<_> = (0..plan.labels.len())
        .map(|kind| rounds.time_on(kind))
        .collect();
    let whole: f64 = times.iter().flatten().sum();
    let has_run = |kind: usize| times[kind] != Some(0.0) || whole == 0.0;

    let outputs = plan
        .outputs
        .iter()
        .map(|&index| (index, &plan.graph.nodes[index]));
    let mut values: Vec<_> = (outputs.map(|(index, node)| {
        let (figure, error) = evaluators.figure(index, &node.formula);
        let scale = node.definition.scale;
        let value = MetricValue {
            name: node.definition.name.clone(),
            core_kind: node.scope.and_then(|kind| plan.labels[kind].clone()),
            unit: node.definition.unit.clone(),
            outcome: figure.map(|figure| (figure.number * scale, figure.trust())),
            standard_error: error.map(|error| error * scale.abs()),
        };
        (value, node.scope.is_none_or(has_run))
    }))
    .collect();
    // A kind of core that never ran is left out, unless the metric is for no other.
    let present: Vec<_> = values
        .iter()
        .filter(|it| it.1)
        .map(|it| it.0.name.clone())
        .collect();
    values.retain(|(value, has_run)| *has_run || !present.contains(&value.name));

    let outlines = plan.outlines.iter().filter(|outline| has_run(outline.kind));
    let trees = outlines.map(|outline| {
        let share = times[outline.kind]
            .filter(|_| whole > 0.0)
            .map(|time| time / whole);
        tree(plan, &evaluators, outline, share)
    });
    let disagreement = rounds.disagreement();
    MetricValues {
        values: values.into_iter().map(|(value, _)| value).collect(),
        breakdown: (!plan.outlines.is_empty()).then(|| Breakdown {
            trees: trees.collect(),
            disagreement,
        }),
        disagreement,
    }
}

fn tree(
    plan: &MetricPlan,
    evaluators: &Evaluators<'_>,
    outline: &Outline,
    time_share: Option<f64>,
) -> Tree {
    let size = evaluators
        .mean
        .figure(outline.size, &plan.graph.nodes[outline.size].formula);
    let too_few = size
        .ok()
        .map(|size| size.number)
        .filter(|&slots| slots < FEWEST_SLOTS);
    let mut nodes: Vec<TreeNode> = Vec::new();
    for Branch {
        node: index,
        parent,
        place,
    } in &outline.branches
    {
        let node = &plan.graph.nodes[*index];
        let name = short_name(&node.definition.name);
        let (figure, error) = evaluators.figure(*index, &node.formula.clone().unclamped());
        let whole = match parent.filter(|_| place.is_relative) {
            Some(parent) => nodes[parent].outcome.clone(),
            None => Ok((1.0, Trust::Exact)),
        };
        let factor = whole.as_ref().map_or(0.0, |it| it.0) * node.definition.scale / 100.0;
        let outcome = whole.and_then(|(_, trust)| {
            let figure = figure?;
            Ok((
                figure.number * factor,
                if trust == Trust::Exact {
                    figure.trust()
                } else {
                    trust
                },
            ))
        });
        let description = first_sentence(&node.definition.description);
        nodes.push(TreeNode {
            name: name.to_owned(),
            level: place.level,
            parent: *parent,
            outcome,
            standard_error: error.map(|error| error * factor.abs()),
            is_too_short: too_few.is_some(),
            meaning: recipes::meaning(name).unwrap_or(description).to_owned(),
            sample: place.sample.clone(),
            is_bottleneck: false,
        });
    }
    let mut notes = outline.notes.clone();
    notes.extend(too_few.filter(|_| !nodes.is_empty()).map(|slots| match slots {
        0.0 => "The target did not run.".to_owned(),
        _ => format!(
            "Too short for the hardware to resolve: {slots:.0} slots, of the {FEWEST_SLOTS} that it \
             takes. Measure more work at once."
        ),
    }));
    let is_notable = |index: usize| is_notable(plan, &evaluators.mean, outline, index);
    let label = plan.labels[outline.kind].clone();
    Tree::new(
        label,
        time_share,
        nodes,
        notes,
        outline.is_partial,
        is_notable,
    )
}

/// Whether a branch is over its table's threshold. One that cannot be worked out rules nothing out.
fn is_notable(
    plan: &MetricPlan,
    evaluator: &Evaluator<'_>,
    outline: &Outline,
    branch: usize,
) -> bool {
    let threshold = outline.branches[branch].place.threshold.as_ref();
    let Some(threshold) = threshold.and_then(|text| text.parse::<Formula>().ok()) else {
        return true;
    };
    let value = threshold.evaluate(|name| {
        let mut nodes = outline
            .nodes()
            .map(|index| (index, &plan.graph.nodes[index]));
        let found = nodes.find(|(_, node)| node.definition.name.eq_ignore_ascii_case(name));
        let figure = found.and_then(|(index, node)| evaluator.figure(index, &node.formula).ok());
        figure.map_or(f64::NAN, |figure| figure.number)
    });
    value != 0.0
}

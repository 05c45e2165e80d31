//! Chooses the nodes of each kind of core's top-down tree.

use perfev::{Error, ErrorKind, Result};

use super::graph::Expander;
use super::layout::{Supply, lay_out};
use crate::contents::{MetricDefinition, Origin, Place, short_name};
use crate::machine::Machine;
use crate::recipes::{self, ALL_SLOTS};
use crate::text::invalid;

#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub(super) kind: usize,
    /// Each after its parent, and before its parent's next child.
    pub(super) branches: Vec<Branch>,
    /// The node that gives the number of slots.
    pub(super) size: usize,
    pub(super) is_partial: bool,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Branch {
    pub(super) node: usize,
    /// Among the branches.
    pub(super) parent: Option<usize>,
    pub(super) place: Place,
}

impl Outline {
    pub(super) fn nodes(&self) -> impl Iterator<Item = usize> {
        self.branches
            .iter()
            .map(|branch| branch.node)
            .chain([self.size])
    }
}

pub(super) fn outlines(
    expander: &mut Expander<'_>,
    level: Option<u32>,
    supply: &mut Supply,
) -> Result<Vec<Outline>> {
    if level == Some(0) {
        return Err(invalid("top-down has no level 0", "the first level is 1"));
    }
    let mut outlines = Vec::new();
    for kind in 0..expander.definitions.recipes.len() {
        let mut chosen = outline(expander, kind, level.unwrap_or(2), level.is_some())?;
        if level.is_none() && !expander.list.is_repeatable {
            let nodes: Vec<_> = chosen.nodes().collect();
            if lay_out(expander, &nodes, supply)?.batches.len() > 1 {
                chosen = outline(expander, kind, 1, false)?;
            }
        }
        outlines.push(chosen);
    }
    if outlines.iter().all(|outline| outline.branches.is_empty()) {
        return Err(unsupported(&expander.definitions.tables.machine));
    }
    Ok(outlines)
}

fn depth<'a>(metrics: impl IntoIterator<Item = &'a MetricDefinition>) -> u32 {
    let levels = metrics
        .into_iter()
        .filter_map(|it| Some(it.place.as_ref()?.level));
    levels.max().unwrap_or(0)
}

/// The recipe serves as far as it goes, since it needs the fewest events.
fn outline(
    expander: &mut Expander<'_>,
    kind: usize,
    level: u32,
    is_asked: bool,
) -> Result<Outline> {
    let (tables, recipe) = (
        expander.definitions.tables,
        &expander.definitions.recipes[kind],
    );
    let machine = &tables.machine;
    let is_usable = |metric: &&MetricDefinition| {
        metric.place.is_some()
            && machine.serves(kind, &metric.pmu)
            && machine.has_pmu(&machine.kinds[kind].pmu)
    };
    let of_tables: Vec<_> = tables.contents.metrics.iter().filter(is_usable).collect();
    let of_recipe: Vec<_> = recipe
        .metrics
        .iter()
        .filter(|it| it.place.is_some())
        .collect();
    let (tables_depth, recipe_depth) = (depth(of_tables.iter().copied()), depth(&recipe.metrics));
    let uses_tables = level.min(tables_depth) > recipe_depth;
    let mut metrics = if uses_tables {
        of_tables.clone()
    } else {
        of_recipe
    };
    metrics.sort_by_key(|metric| recipes::rank(short_name(&metric.name)));
    // They are taken from the end.
    metrics.reverse();

    let mut branches: Vec<Branch> = Vec::new();
    let below = |parent: Option<&str>, depth: u32| {
        let is_child = |place: &Place| place.parent.as_deref() == parent && place.level == depth;
        let children = metrics
            .iter()
            .filter(|it| depth <= level && it.place.iter().any(is_child));
        children.copied().collect::<Vec<_>>()
    };
    let mut pending: Vec<_> = below(None, 1)
        .into_iter()
        .map(|root| (root, None))
        .collect();
    while let Some((metric, parent)) = pending.pop() {
        let mut place = metric.place.clone().unwrap_or_default();
        let children = below(Some(&metric.name), place.level + 1);
        pending.extend(
            children
                .into_iter()
                .map(|child| (child, Some(branches.len()))),
        );
        let twin = of_tables
            .iter()
            .find(|it| short_name(&it.name) == short_name(&metric.name));
        place.sample = twin
            .and_then(|it| it.place.clone())
            .unwrap_or_default()
            .sample;
        place
            .sample
            .retain(|event| matches!(tables.on_core(kind, event), Ok(Some(_))));
        branches.push(Branch {
            node: expander.add(metric, Some(kind))?,
            parent,
            place,
        });
    }

    let cycles = MetricDefinition::new(ALL_SLOTS, "cycles", Origin::Recipe);
    let size = recipe
        .metrics
        .iter()
        .find(|metric| metric.name == ALL_SLOTS);
    let is_partial =
        recipe.is_partial || branches.iter().filter(|it| it.parent.is_none()).count() < 4;
    let deepest = recipe_depth.max(tables_depth);
    let note = match deepest {
        0 => Some("This kind of core has no top-down.".to_owned()),
        _ if level <= deepest || !is_asked => None,
        _ if tables_depth > 0 => Some(format!("The tables go down to level {deepest} only.")),
        _ => Some(format!(
            "Levels beyond {deepest} need tables: see `perfev tables`."
        )),
    };
    let partial =
        "This core counts stalled cycles only, so the shares are of cycles and leave a rest.";
    Ok(Outline {
        kind,
        branches,
        size: expander.add(size.unwrap_or(&cycles), Some(kind))?,
        is_partial,
        notes: note
            .into_iter()
            .chain(recipe.is_partial.then(|| partial.to_owned()))
            .collect(),
    })
}

/// Names the CPU, and what it offers in place of top-down.
pub(super) fn unsupported(machine: &Machine) -> Error {
    let (pmu, cpu) = (&machine.kinds[0].pmu, &machine.kinds[0].cpu);
    if !machine.has_pmu(pmu) {
        let cause = format!(
            "top-down needs a hardware PMU, and {machine} shows none here, as in most virtual machines"
        );
        return Error::new(ErrorKind::NoPmu, cause).with_hint(
            "it offers software events, such as task-clock and page-faults; or enable the VM's virtual PMU",
        );
    }
    let cause = match cpu.zen() {
        Some(zen) => {
            format!("{machine} has no top-down: it is a Zen {zen}, and AMD's starts with Zen 4")
        }
        None => format!("{machine} has no top-down, or its hypervisor or kernel hides the events"),
    };
    let mut offers = machine.aliases(pmu);
    let words = ["stall", "miss", "mis_pred", "refill"];
    offers.retain(|name| words.iter().any(|word| name.contains(word)) && !name.contains('.'));
    offers.sort_by_key(|name| !name.contains("stall"));
    offers.truncate(5);
    offers.insert(0, "the metric ipc".to_owned());
    let hint = format!("it offers {}; `perfev list` shows all", offers.join(", "));
    Error::new(ErrorKind::Unsupported, cause).with_hint(hint)
}

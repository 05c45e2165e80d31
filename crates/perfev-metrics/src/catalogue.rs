//! The events and metrics that a machine's tables offer, to list and to look up.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::builtin::Builtin;
use crate::contents::{MetricDefinition, short_name};
use crate::recipes::{self, Recipe};
use crate::tables::Tables;
use crate::text::first_sentence;

/// An event that the CPU's vendor names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VendorEvent {
    name: String,
    pmus: Vec<String>,
    description: String,
}

/// A metric that can be asked for by name.
#[derive(Clone, Debug, PartialEq)]
pub struct KnownMetric {
    definition: MetricDefinition,
    core_kind: Option<String>,
}

impl Tables {
    /// The vendor's events that this machine has a PMU for, sorted by name.
    #[must_use]
    pub fn events(&self) -> Vec<VendorEvent> {
        let machine = &self.machine;
        let mut events = BTreeMap::<String, VendorEvent>::new();
        let mut add = |name: &str, pmu: &str, description: &str| {
            let event = events
                .entry(name.to_owned())
                .or_insert_with(|| VendorEvent {
                    name: name.to_owned(),
                    pmus: Vec::new(),
                    description: description.to_owned(),
                });
            if !event.pmus.iter().any(|known| known == pmu) {
                event.pmus.push(pmu.to_owned());
            }
        };
        let kinds = machine.kinds.iter().enumerate();
        let kinds: Vec<_> = kinds
            .filter(|(_, kind)| machine.has_pmu(&kind.pmu))
            .collect();
        let mut first_instances = HashMap::new();
        let mut fields = HashMap::new();
        for event in &self.contents.events {
            let mut can_encode = |pmu: &str| {
                let fields = fields
                    .entry(pmu.to_owned())
                    .or_insert_with(|| machine.fields(pmu));
                let is_known =
                    |field: &String| field.starts_with("config") || fields.contains(field);
                event.terms.iter().all(|(field, _)| is_known(field))
            };
            for &(index, kind) in &kinds {
                if machine.serves(index, &event.pmu) && can_encode(&kind.pmu) {
                    add(&event.name, &kind.pmu, &event.description);
                }
            }
            if !self.is_on_core(&event.pmu) {
                let first = first_instances.entry(&event.pmu);
                let first =
                    first.or_insert_with(|| machine.instances(&event.pmu).into_iter().next());
                if first.as_deref().is_some_and(can_encode) {
                    add(&event.name, &event.pmu, &event.description);
                }
            }
        }
        for (_, kind) in kinds {
            Builtin::of(kind)
                .names()
                .for_each(|name| add(&name, &kind.pmu, ""));
        }
        events.into_values().collect()
    }

    /// The metrics, sorted by name. On a hybrid CPU, each kind of core has its own.
    #[must_use]
    pub fn metrics(&self) -> Vec<KnownMetric> {
        let definitions = Definitions::of(self);
        let known = definitions.offered().map(|definition| KnownMetric {
            core_kind: (definitions.kind_of(definition).flatten())
                .and_then(|kind| Some(self.machine.label(kind)?.to_owned())),
            definition: definition.clone(),
        });
        let mut known: Vec<_> = known.collect();
        known.sort_by_key(|metric| metric.name().to_ascii_lowercase());
        known
    }
}

impl VendorEvent {
    /// Its name, as perf spells it.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kinds of core, or the family of other PMUs, that count it.
    #[must_use]
    pub fn pmus(&self) -> &[String] {
        &self.pmus
    }

    /// What the vendor says of it. The built-in names have none.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The first sentence of that.
    #[must_use]
    pub fn summary(&self) -> &str {
        first_sentence(&self.description)
    }
}

impl KnownMetric {
    /// Its name. A leading `tma_` may be left out when asking for it.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The PMU of the kind of core that it is for, if the CPU has several and it is not for all.
    #[must_use]
    pub fn core_kind(&self) -> Option<&str> {
        self.core_kind.as_deref()
    }

    /// The groups that it belongs to, which can be asked for by name too.
    #[must_use]
    pub fn groups(&self) -> &[String] {
        &self.definition.groups
    }

    /// The text of its [formula](crate::Formula).
    #[must_use]
    pub fn formula(&self) -> &str {
        &self.definition.formula
    }

    /// The unit of its value, or "".
    #[must_use]
    pub fn unit(&self) -> &str {
        &self.definition.unit
    }

    /// What it tells.
    #[must_use]
    pub fn description(&self) -> &str {
        &self.definition.description
    }

    /// The first sentence of that.
    #[must_use]
    pub fn summary(&self) -> &str {
        first_sentence(&self.definition.description)
    }
}

/// All that defines metrics on a machine.
#[derive(Debug)]
pub(crate) struct Definitions<'a> {
    pub(crate) tables: &'a Tables,
    /// For each kind of core.
    pub(crate) recipes: Vec<Recipe>,
    basic: Vec<MetricDefinition>,
}

impl<'a> Definitions<'a> {
    pub(crate) fn of(tables: &'a Tables) -> Self {
        let kinds = 0..tables.machine.kinds.len();
        Self {
            tables,
            recipes: kinds
                .map(|kind| Recipe::of(&tables.machine, kind))
                .collect(),
            basic: recipes::basic(),
        }
    }

    /// The kind of core that a metric is for, `Some(None)` if it is for all, and `None` if this
    /// machine has no such kind.
    pub(crate) fn kind_of(&self, metric: &MetricDefinition) -> Option<Option<usize>> {
        let machine = &self.tables.machine;
        let mut kinds = (0..machine.kinds.len()).filter(|&kind| machine.serves(kind, &metric.pmu));
        let first = kinds.next()?;
        Some(kinds.next().is_none().then_some(first))
    }

    /// The tables' metrics, and those of the recipes that they do not override.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &MetricDefinition> {
        let of_tables = self.tables.contents.metrics.iter();
        let of_tables = of_tables.filter(|metric| self.kind_of(metric).is_some());
        // A vendor's tree replaces all of a recipe's, or a group would mix the two.
        let is_overridden = |kind: usize| {
            let mut own = self.tables.contents.metrics.iter();
            own.any(|it| it.place.is_some() && self.tables.machine.serves(kind, &it.pmu))
        };
        let recipes = self.recipes.iter().enumerate();
        let recipes = recipes.filter(move |&(kind, _)| !is_overridden(kind));
        let nodes = recipes
            .flat_map(|(_, recipe)| &recipe.metrics)
            .filter(|it| it.place.is_some());
        let taken: HashSet<_> = of_tables
            .clone()
            .map(|it| it.name.to_ascii_lowercase())
            .collect();
        let builtin = nodes
            .chain(&self.basic)
            .filter(move |it| !taken.contains(&it.name));
        of_tables.chain(builtin)
    }

    /// The metrics that a user means by this name: the metric, or else the members of the group.
    pub(crate) fn select(&self, name: &str) -> Vec<&MetricDefinition> {
        let tests: [&dyn Fn(&MetricDefinition) -> bool; 3] = [
            &|metric| metric.name.eq_ignore_ascii_case(name),
            &|metric| {
                metric
                    .groups
                    .iter()
                    .any(|group| group.eq_ignore_ascii_case(name))
            },
            &|metric| short_name(&metric.name).eq_ignore_ascii_case(short_name(name)),
        ];
        let selections = tests.map(|test| self.offered().filter(|it| test(it)).collect::<Vec<_>>());
        selections
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }
}

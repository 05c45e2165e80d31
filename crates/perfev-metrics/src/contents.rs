//! What a table says, whichever vendor wrote it. This is also what is stored.

use serde::{Deserialize, Serialize};

use crate::machine::{ANY_CORE, Term};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Contents {
    /// Sorted by name.
    pub(crate) events: Vec<EventDefinition>,
    pub(crate) metrics: Vec<MetricDefinition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EventDefinition {
    /// In lower case. It comes first, so that a stored line can be passed over unparsed.
    pub(crate) name: String,
    pub(crate) pmu: String,
    pub(crate) terms: Vec<Term>,
    /// A bit for each general counter that can count it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) counters: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<(f64, String)>,
    /// The mean cycles until an instruction with this event retires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) latency: Option<f64>,
    pub(crate) description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MetricDefinition {
    pub(crate) name: String,
    pub(crate) pmu: String,
    pub(crate) formula: String,
    /// The formula's value times `scale` is in `unit`.
    pub(crate) scale: f64,
    pub(crate) unit: String,
    pub(crate) groups: Vec<String>,
    pub(crate) description: String,
    /// Its place in the top-down tree, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) place: Option<Place>,
    #[serde(skip)]
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) level: u32,
    pub(crate) parent: Option<String>,
    /// Whether its value is a share of its parent's, and not of the whole.
    pub(crate) is_relative: bool,
    /// A formula over metrics that holds where this one deserves attention.
    pub(crate) threshold: Option<String>,
    /// Events whose samples show where in the code it arises.
    pub(crate) sample: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    #[default]
    Table,
    Recipe,
    User,
}

impl Contents {
    /// One for each PMU that has the name.
    pub(crate) fn events_named(&self, name: &str) -> &[EventDefinition] {
        let name = name.to_ascii_lowercase();
        let start = self.events.partition_point(|event| event.name < name);
        let rest = &self.events[start..];
        &rest[..rest.partition_point(|event| event.name == name)]
    }
}

impl MetricDefinition {
    pub(crate) fn new(name: &str, formula: impl Into<String>, origin: Origin) -> Self {
        Self {
            name: name.to_owned(),
            pmu: ANY_CORE.to_owned(),
            formula: formula.into(),
            scale: 1.0,
            unit: String::new(),
            groups: Vec::new(),
            description: String::new(),
            place: None,
            origin,
        }
    }
}

/// Without the `tma_` that perf puts before Intel's names, so that all vendors' trees read alike.
pub(crate) fn short_name(name: &str) -> &str {
    match name.split_at_checked(4) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("tma_") => rest,
        _ => name,
    }
}

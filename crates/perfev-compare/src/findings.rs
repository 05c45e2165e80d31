//! What a comparison found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::baseline::{self, Quantities, Stored};
use crate::machine::Machine;
use crate::subjects::Unit;
use crate::{Change, Result, Statistics};

/// A [`Finding`] for each quantity of each subject.
///
/// It prints as a table, and gives [JSON](Self::to_json) and [Markdown](Self::to_markdown).
#[derive(Clone, Debug)]
pub struct Findings {
    pub(crate) machine: Machine,
    pub(crate) has_baseline: bool,
    pub(crate) rows: Vec<Finding>,
    pub(crate) notes: Vec<String>,
}

impl Findings {
    /// By subject; then wall time, a command's peak memory, and the events.
    #[must_use]
    pub fn rows(&self) -> &[Finding] {
        &self.rows
    }

    /// The row with these names.
    #[must_use]
    pub fn row(&self, subject: &str, quantity: &str) -> Option<&Finding> {
        let mut rows = self.rows.iter();
        rows.find(|row| row.subject == subject && row.quantity == quantity)
    }

    /// The rows that exceed their limits.
    pub fn regressions(&self) -> impl Iterator<Item = &Finding> {
        let rows = self.rows.iter();
        rows.filter(|row| row.gate() == Some(Gate::Exceeded))
    }

    /// What is missing, estimated, undecided or another machine's, and why. Show these.
    #[must_use]
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn add_note(&mut self, note: Option<String>) {
        self.notes
            .extend(note.filter(|note| !self.notes.contains(note)));
    }

    /// Notes the limits that the last run has left open.
    pub(crate) fn with_doubts(mut self) -> Self {
        let is_explained = |row: &Finding| {
            self.notes
                .iter()
                .any(|note| note.starts_with(&row.quantity))
        };
        let remedy = match self.has_baseline {
            true => "save the baseline with this limit, or allow",
            false => "allow",
        };
        let doubt = |row: &Finding| match row.gate()? {
            Gate::Undecided => Some(format!(
                "too noisy to check, so {remedy} more runs or a higher limit: {row}"
            )),
            Gate::Skipped if !is_explained(row) => Some(format!("too few runs to check: {row}")),
            _ => None,
        };
        let doubts: Vec<_> = self.rows.iter().filter_map(doubt).collect();
        self.notes.extend(doubts);
        self
    }

    /// Stores the exact results as a [`Baseline`](crate::Baseline). Other subjects' and other
    /// machines' stay in the file. It is replaced atomically, and writers take turns.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or holds something else, which is then left as it is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut subjects = BTreeMap::<String, Quantities>::new();
        for row in self.rows.iter().filter(|row| row.is_exact) {
            if let Some(statistics) = row.statistics {
                let event = row.event.clone();
                let quantities = subjects.entry(row.subject.clone()).or_default();
                quantities.insert(row.quantity.clone(), Stored { event, statistics });
            }
        }
        baseline::update(path.as_ref(), &self.machine, subjects)
    }
}

/// One quantity of one subject. It prints as a line with the old value, the new one and the limit.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) subject: String,
    pub(crate) quantity: String,
    pub(crate) unit: Unit,
    pub(crate) event: Option<String>,
    pub(crate) is_exact: bool,
    pub(crate) statistics: Option<Statistics>,
    pub(crate) reference: Option<Statistics>,
    pub(crate) change: Option<Change>,
    pub(crate) limit: Option<f64>,
}

impl Finding {
    /// The name of the command or closure.
    #[must_use]
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// [`WALL_TIME`](crate::WALL_TIME), [`PEAK_MEMORY`](crate::PEAK_MEMORY), or an event as typed.
    #[must_use]
    pub fn quantity(&self) -> &str {
        &self.quantity
    }

    /// `ns`, `bytes`, or "" for a plain count.
    #[must_use]
    pub fn unit(&self) -> &'static str {
        match self.unit {
            Unit::Nanoseconds => "ns",
            Unit::Bytes => "bytes",
            Unit::Events => "",
        }
    }

    /// Its values. If there are none, a [note](Findings::notes) says why, or there were fewer than
    /// two runs.
    #[must_use]
    pub fn statistics(&self) -> Option<Statistics> {
        self.statistics
    }

    /// Whether no value is an estimate, incomplete or only an upper bound.
    #[must_use]
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The values of the baseline, or of the first subject.
    #[must_use]
    pub fn reference(&self) -> Option<Statistics> {
        self.reference
    }

    /// The change from the reference. Memory that is only an upper bound has one only where it is
    /// surely the smaller of the two.
    #[must_use]
    pub fn change(&self) -> Option<Change> {
        self.change
    }

    /// By how many percent it may grow.
    #[must_use]
    pub fn limit(&self) -> Option<f64> {
        self.limit
    }

    /// How it stands to its limit, if it has one.
    #[must_use]
    pub fn gate(&self) -> Option<Gate> {
        let limit = self.limit?;
        let Some(change) = self.change else {
            return Some(Gate::Skipped);
        };
        Some(match change.interval() {
            (_, high) if high <= limit => Gate::Within,
            (low, _) if low > 0.0 && change.percent() > limit => Gate::Exceeded,
            _ => Gate::Undecided,
        })
    }
}

/// How a quantity stands to its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gate {
    /// The whole interval is within the limit.
    Within,
    /// It has surely grown, and by the best estimate beyond the limit.
    Exceeded,
    /// Neither, after all of the runs. A [note](Findings::notes) says so.
    Undecided,
    /// It was not measured. A [note](Findings::notes) says why.
    Skipped,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Within => "within",
            Self::Exceeded => "exceeded",
            Self::Undecided => "undecided",
            Self::Skipped => "skipped",
        })
    }
}

//! The values of metrics, and how far they can be trusted.

use std::ops::Index;
use std::{fmt, slice};

use perfev::{Error, Result};

use crate::contents::short_name;
use crate::tree::Breakdown;

/// How far a metric's value or a node's share can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trust {
    /// Each of its events was counted all of the time.
    Exact,
    /// Its events shared the PMU, or are from runs that did unequal work.
    Estimated,
    /// There is no value, and an error says why.
    NotCounted,
    /// The share is negative or over the whole, or it and its siblings do not add up. It is given
    /// as it came out.
    Inconsistent,
    /// The region was too short for the hardware to resolve, so there is no share.
    TooShort,
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exact => "exact",
            Self::Estimated => "estimated",
            Self::NotCounted => "not counted",
            Self::Inconsistent => "inconsistent",
            Self::TooShort => "too short",
        })
    }
}

/// One metric's value, or why there is none.
#[derive(Clone, Debug)]
pub struct MetricValue {
    pub(crate) name: String,
    pub(crate) core_kind: Option<String>,
    pub(crate) unit: String,
    pub(crate) outcome: Result<(f64, Trust)>,
    pub(crate) standard_error: Option<f64>,
}

impl MetricValue {
    /// The metric's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The PMU of the kind of core that it is for, if it is not for the whole CPU.
    #[must_use]
    pub fn core_kind(&self) -> Option<&str> {
        self.core_kind.as_deref()
    }

    /// The unit of [`value`](Self::value), such as `%`, or "".
    #[must_use]
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The value. Without one there is an [`error`](Self::error).
    #[must_use]
    pub fn value(&self) -> Option<f64> {
        Some(self.outcome.as_ref().ok()?.0)
    }

    /// The standard error of the value, if there were several rounds.
    #[must_use]
    pub fn standard_error(&self) -> Option<f64> {
        self.value().and(self.standard_error)
    }

    /// How far the value can be trusted.
    #[must_use]
    pub fn trust(&self) -> Trust {
        self.outcome.as_ref().map_or(Trust::NotCounted, |it| it.1)
    }

    /// Why there is no value, if there is none.
    #[must_use]
    pub fn error(&self) -> Option<&Error> {
        self.outcome.as_ref().err()
    }
}

/// How far apart the runs were that counted different events. Each figure is the range between the
/// highest and the lowest run, as a share of their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disagreement {
    pub(crate) runs: usize,
    pub(crate) instructions: Option<f64>,
    pub(crate) time: f64,
}

impl Disagreement {
    /// How often the work ran.
    #[must_use]
    pub fn runs(&self) -> usize {
        self.runs
    }

    /// In instructions, on the kind of core where they differ most. Beyond 2%, a value that joins
    /// several runs is [estimated](Trust::Estimated).
    #[must_use]
    pub fn instructions(&self) -> Option<f64> {
        self.instructions
    }

    /// In the time that they took.
    #[must_use]
    pub fn time(&self) -> f64 {
        self.time
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The {} runs differ by ", self.runs)?;
        if let Some(range) = self.instructions {
            write!(f, "{:.2}% in instructions and ", 100.0 * range)?;
        }
        write!(f, "{:.1}% in time.", 100.0 * self.time)
    }
}

/// The values of a [`MetricList`](crate::MetricList), in its order. It prints as a table, with the
/// reason for each missing value.
#[derive(Clone, Debug)]
pub struct MetricValues {
    pub(crate) values: Vec<MetricValue>,
    pub(crate) breakdown: Option<Breakdown>,
    pub(crate) disagreement: Option<Disagreement>,
}

impl MetricValues {
    /// The values. On a hybrid CPU a metric may have one for each kind of core that ran.
    pub fn iter(&self) -> slice::Iter<'_, MetricValue> {
        self.values.iter()
    }

    /// The first value of this name, in any letter case, and with or without a leading `tma_`.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&MetricValue> {
        let is_alike =
            |it: &&MetricValue| short_name(&it.name).eq_ignore_ascii_case(short_name(name));
        self.iter()
            .find(|it| it.name == name)
            .or_else(|| self.iter().find(is_alike))
    }

    /// The top-down trees, if the list [asked for them](crate::MetricList::topdown).
    #[must_use]
    pub fn breakdown(&self) -> Option<&Breakdown> {
        self.breakdown.as_ref()
    }

    /// How far the runs were apart, if the events took more than one.
    #[must_use]
    pub fn disagreement(&self) -> Option<Disagreement> {
        self.disagreement
    }
}

impl<'a> IntoIterator for &'a MetricValues {
    type Item = &'a MetricValue;
    type IntoIter = slice::Iter<'a, MetricValue>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// # Panics
///
/// Where [`MetricValues::get`] finds none.
impl Index<&str> for MetricValues {
    type Output = MetricValue;

    #[track_caller]
    fn index(&self, name: &str) -> &MetricValue {
        let Some(value) = self.get(name) else {
            let names: Vec<_> = self.iter().map(MetricValue::name).collect();
            panic!("no metric is named {name:?}; the names are {names:?}");
        };
        value
    }
}

/// Numbers the reasons for missing values, so that one which many share is printed once.
#[derive(Debug, Default)]
pub(crate) struct Reasons(Vec<String>);

impl Reasons {
    pub(crate) fn mark(&mut self, error: &Error) -> String {
        let text = error.to_string();
        let known = self.0.iter().position(|known| *known == text);
        let index = known.unwrap_or_else(|| {
            self.0.push(text);
            self.0.len() - 1
        });
        format!("[{}]", index + 1)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        self.0
            .iter()
            .zip(1..)
            .map(|(text, number)| format!("[{number}] {text}"))
    }
}

/// At least four significant digits.
fn digits(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || size >= 1000.0 => format!("{value:.0}"),
        size if size < 1e-6 => format!("{value:.3e}"),
        size => {
            // A logarithm would make every program that links this load libm.
            let decimals = (-3..6).filter(|&n| size < 10f64.powi(-n)).count();
            format!("{value:.decimals$}")
        }
    }
}

impl fmt::Display for MetricValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut reasons = Reasons::default();
        let unit_width = self
            .iter()
            .map(|it| it.unit.chars().count())
            .max()
            .unwrap_or(0);
        let rows = self.iter().map(|metric| {
            let number = metric.value().map_or("<not counted>".to_owned(), digits);
            let mut row = format!("{number:>18} {:unit_width$}  {}", metric.unit, metric.name);
            row.extend(metric.core_kind.iter().map(|kind| format!(" ({kind})")));
            row.extend(
                metric
                    .standard_error()
                    .map(|error| format!("  +- {}", digits(error))),
            );
            row.extend((metric.trust() == Trust::Estimated).then_some("  (estimated)"));
            row.extend(
                metric
                    .error()
                    .map(|error| format!("  {}", reasons.mark(error))),
            );
            row
        });
        let mut lines: Vec<_> = rows.collect();
        let mut paragraphs = vec![lines.join("\n")];
        lines = reasons.lines().collect();
        paragraphs.push(lines.join("\n"));
        paragraphs.extend(match &self.breakdown {
            Some(breakdown) => Some(breakdown.to_string()),
            None => self.disagreement.map(|it| it.to_string()),
        });
        paragraphs.retain(|text| !text.is_empty());
        f.write_str(&paragraphs.join("\n\n"))
    }
}

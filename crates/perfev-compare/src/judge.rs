//! Holds the runs so far against the references and the limits.

use perfev::{Error, ErrorKind};

use crate::baseline::Quantities;
use crate::machine::Machine;
use crate::statistics::SAME_WITHIN;
use crate::subjects::{Series, Subject, Unit};
use crate::{
    Change, Finding, Findings, MaxIncrease, Obstacle, Result, Statistics, Verdict, invalid,
};

/// What is counted if no events are named, and which of those a bare limit is for.
pub(crate) const USUAL_EVENTS: &str = "task-clock,page-faults,instructions,cycles";
const STEADY_EVENTS: [&str; 2] = ["page-faults", "instructions"];

/// To how many percent a count is measured for a baseline, since no later run can improve that.
const STORED_WITHIN: f64 = 0.25;

/// By what factor a machine's speed may have changed since a baseline, which no run shows.
const DRIFT: f64 = 1.5;

pub(crate) struct Judge {
    pub(crate) machine: Machine,
    pub(crate) limits: MaxIncrease,
    pub(crate) has_usual_events: bool,
    pub(crate) skips_unavailable: bool,
    pub(crate) is_for_baseline: bool,
    pub(crate) is_assertion: bool,
    /// Each subject's stored results. Without them, the first subject is the others' reference.
    pub(crate) stored: Option<Vec<Quantities>>,
    pub(crate) notes: Vec<String>,
}

impl Judge {
    fn limit_of(&self, quantity: &str) -> Option<f64> {
        match self.has_usual_events && !STEADY_EVENTS.contains(&quantity) {
            true => self.limits.by_name(quantity),
            false => self.limits.of(quantity),
        }
    }

    /// Whoever limits a stored time vouches for the machine.
    fn may_drift(&self, unit: Unit, limit: Option<f64>) -> bool {
        self.stored.is_some() && unit == Unit::Nanoseconds && limit.is_none()
    }

    /// Fails if a limit cannot be checked. It can be called before any run.
    pub(crate) fn findings(&self, subjects: &[Subject<'_>]) -> Result<Findings> {
        let mut findings = Findings {
            machine: self.machine.clone(),
            has_baseline: self.stored.is_some(),
            rows: Vec::new(),
            notes: self.notes.clone(),
        };
        let mut checks_something = self.limits.is_empty();
        for (index, subject) in subjects.iter().enumerate() {
            for series in &subject.series {
                let (reference, gap) = match self.reference(index, series, &subjects[0]) {
                    Ok(reference) => (reference, None),
                    Err(error) => (None, Some(error)),
                };
                let gap = series.failure.clone().or(gap);
                let limit = self.limit_of(&series.name);
                findings.add_note(self.excuse(series, gap.as_ref(), limit)?);
                findings.add_note(series.core_kind.as_ref().map(|kind| {
                    format!(
                        "{} counts only while the work is on {kind}; pin it there",
                        series.name
                    )
                }));
                checks_something |= limit.is_some() && gap.is_none();

                let statistics =
                    Statistics::of(&series.values).filter(|_| series.failure.is_none());
                let change = reference.zip(statistics);
                let mut change = change.map(|(old, new)| Change::between(&old, &new));
                if self.may_drift(series.unit, limit) {
                    change = change.map(|change| change.widened(DRIFT));
                }
                let is_reference = self.stored.is_none() && index == 0;
                findings.rows.push(Finding {
                    subject: subject.name.clone(),
                    quantity: series.name.clone(),
                    unit: series.unit,
                    event: series.event.clone(),
                    is_exact: series.doubt.is_none(),
                    statistics,
                    reference,
                    change: change.filter(|it| self.survives_bounds(it, series, &subjects[0])),
                    limit: limit.filter(|_| !is_reference),
                });
            }
        }
        if !checks_something {
            let cause = format!("no limit can be checked: {}", findings.notes.join("; "));
            return Err(Obstacle::Unchecked.error(cause, None));
        }
        Ok(findings)
    }

    /// An upper bound on memory tells only that it is below another, known size.
    fn survives_bounds(&self, change: &Change, series: &Series, first: &Subject<'_>) -> bool {
        let is_bound = |series: &Series| series.unit == Unit::Bytes && series.doubt.is_some();
        let mut firsts = first.series.iter().filter(|each| each.name == series.name);
        match (
            self.stored.is_none() && firsts.any(is_bound),
            is_bound(series),
        ) {
            (false, false) => true,
            (false, true) => change.verdict() == Verdict::Better,
            (true, false) => change.verdict() == Verdict::Worse,
            (true, true) => false,
        }
    }

    fn reference(
        &self,
        index: usize,
        series: &Series,
        first: &Subject<'_>,
    ) -> Result<Option<Statistics>, Error> {
        let Some(stored) = &self.stored else {
            let firsts = first.series.iter().find(|each| each.name == series.name);
            let firsts = firsts.filter(|firsts| index > 0 && firsts.failure.is_none());
            return Ok(firsts.and_then(|firsts| Statistics::of(&firsts.values)));
        };
        // Under another name, as `faults` is for `page-faults`, it is still the same event.
        let mut all = stored[index].values();
        let alias = all.find(|stored| stored.event.is_some() && stored.event == series.event);
        match stored[index].get(&series.name).or(alias) {
            Some(stored) if stored.event == series.event => Ok(Some(stored.statistics)),
            Some(stored) => {
                let [then, now] = [&stored.event, &series.event].map(|event| event.as_deref());
                let [then, now] = [then, now].map(Option::unwrap_or_default);
                let cause = format!("the baseline counted {then:?}, and this counts {now:?}");
                Err(invalid(cause, "use the same modifiers, or save a new one"))
            }
            None => {
                let error = Error::new(ErrorKind::TargetNotFound, "the baseline lacks it");
                Err(error.with_hint(
                    "save one with this event; estimates and mere bounds are not stored",
                ))
            }
        }
    }

    /// What to say of a quantity that is missing or inexact. Where it has a limit, that is an error.
    fn excuse(
        &self,
        series: &Series,
        gap: Option<&Error>,
        limit: Option<f64>,
    ) -> Result<Option<String>> {
        let name = &series.name;
        // Hidden memory may be skipped like an event that the machine lacks. An estimate may not.
        let kind = match series.unit {
            Unit::Bytes => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        let doubt = series.doubt.as_ref().map(|doubt| Error::new(kind, doubt));
        let Some(error) = gap.or(doubt.as_ref()) else {
            return Ok(None);
        };
        let (reason, hint) = (error.reason(), error.hint());
        let advice = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        if limit.is_none() {
            return Ok((!self.is_assertion).then(|| format!("{name}: {reason}{advice}")));
        }
        let is_absent = matches!(
            error.kind(),
            ErrorKind::NoPmu
                | ErrorKind::UnsupportedEvent
                | ErrorKind::Unsupported
                | ErrorKind::PermissionDenied
        );
        let is_optional = self.has_usual_events && self.limits.by_name(name).is_none();
        let is_unstored = error.kind() == ErrorKind::TargetNotFound;
        if is_absent && self.skips_unavailable || is_optional && (is_absent || is_unstored) {
            return Ok(Some(format!("{name} is not checked: {reason}{advice}")));
        }
        let cause = format!("cannot check the limit of {name}: {reason}{advice}");
        Err(Obstacle::Unchecked.error(cause, None))
    }

    /// Whether more runs would change nothing that was asked.
    pub(crate) fn is_clear(&self, findings: &Findings) -> bool {
        let has_limits = findings.rows.iter().any(|row| row.limit.is_some());
        let is_alone = findings.rows.iter().all(|row| row.change.is_none());
        findings.rows.iter().all(|row| {
            let Some(statistics) = row.statistics else {
                return true;
            };
            let limit = self.limit_of(&row.quantity);
            let is_precise = match (self.is_for_baseline, limit, row.unit) {
                (true, Some(limit), _) => statistics.is_known_within(limit / 4.0),
                (true, None, Unit::Events) => statistics.is_known_within(STORED_WITHIN),
                (true, None, _) => true,
                (false, ..) => !is_alone || statistics.is_known_within(SAME_WITHIN),
            };
            let is_decided = row
                .change
                .is_none_or(|change| match (row.limit, change.interval()) {
                    (Some(limit), (low, high)) => low > limit || high <= limit,
                    (None, _) if self.may_drift(row.unit, None) => true,
                    (None, _) => has_limits || change.verdict() != Verdict::CannotTell,
                });
            is_precise && is_decided
        })
    }
}

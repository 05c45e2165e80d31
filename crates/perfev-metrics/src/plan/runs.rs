//! The readings of a plan's events, and their means over repeated runs.

use std::collections::HashMap;
use std::time::Duration;

use perfev::{Builder, Count, Counts, Error, ErrorKind, Reading, Result};

use super::MetricPlan;
use super::inputs::Pool;
use super::layout::Seat;
use crate::values::Disagreement;

/// Each of the plan's runs once.
#[derive(Clone, Debug)]
pub(super) struct Round {
    elapsed: Vec<Duration>,
    /// For each event of each batch.
    readings: Vec<Vec<Result<Reading>>>,
}

impl Round {
    pub(super) fn of(plan: &MetricPlan, counts: &[Counts]) -> Self {
        // An event may be in several groups, and one CPU's counts lack other kinds' events.
        let mut by_name = HashMap::<_, Vec<&Count>>::new();
        for (run, counts) in counts.iter().enumerate() {
            for count in counts.iter().rev() {
                by_name
                    .entry((run, count.name().to_owned()))
                    .or_default()
                    .push(count);
            }
        }
        Self::with(
            plan,
            counts.iter().map(Counts::elapsed).collect(),
            |run, builder| {
                let name = builder.as_event().name();
                match by_name.get_mut(&(run, name.to_owned())).and_then(Vec::pop) {
                    Some(count) => count.reading().map_err(|error| without_target(&error)),
                    None => Err(absent().with_event(name)),
                }
            },
        )
    }

    pub(super) fn with(
        plan: &MetricPlan,
        elapsed: Vec<Duration>,
        mut reading: impl FnMut(usize, &Builder) -> Result<Reading>,
    ) -> Self {
        let readings = plan.layout.batches.iter().map(|batch| {
            let builders = batch
                .leaves
                .iter()
                .map(|&leaf| &plan.graph.leaves[leaf].builder);
            builders
                .map(|builder| reading(batch.run, builder))
                .collect()
        });
        Self {
            readings: readings.collect(),
            elapsed,
        }
    }
}

/// A command's counters may be opened on the thread that starts it, which would only confuse.
fn without_target(error: &Error) -> Error {
    let bare = Error::new(error.kind(), error.reason());
    let bare = error.event().into_iter().fold(bare, Error::with_event);
    let bare = error.hint().into_iter().fold(bare, Error::with_hint);
    (error.raw_os_error().into_iter()).fold(bare, Error::with_raw_os_error)
}

fn absent() -> Error {
    Error::new(ErrorKind::TargetNotFound, "it is not counted on this CPU")
}

/// Whether the target has no CPU of the event's kind, which perfev sees without asking the kernel.
fn is_elsewhere(error: &Error) -> bool {
    error.kind() == absent().kind()
        || error.kind() == ErrorKind::InvalidInput && error.raw_os_error().is_none()
}

/// One or more rounds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rounds<'a> {
    pub(super) plan: &'a MetricPlan,
    pub(super) rounds: &'a [Round],
}

/// The range of some numbers as a share of their mean.
fn range(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let mean = values.clone().sum::<f64>() / values.clone().count() as f64;
    let range = values.clone().fold(0.0, f64::max) - values.fold(f64::INFINITY, f64::min);
    if mean > 0.0 { range / mean } else { 0.0 }
}

impl Rounds<'_> {
    fn total(self, (batch, place): Seat) -> Result<Reading> {
        self.rounds
            .iter()
            .map(|round| round.readings[batch][place].clone())
            .sum()
    }

    /// The mean count, and whether it is exact.
    pub(super) fn count(self, seat: Seat) -> Result<(f64, bool)> {
        let (total, batch) = (self.total(seat)?, &self.plan.layout.batches[seat.0]);
        let name = self.plan.graph.leaves[batch.leaves[seat.1]]
            .builder
            .as_event()
            .name();
        if let Pool::Core(Some(kind)) = batch.pool
            && let Some(label) = &self.plan.labels[kind]
            && total.time_enabled().is_zero()
        {
            let cause = format!("the target did not run on {label} while it was counted");
            return Err(Error::new(ErrorKind::NeverRan, cause).with_event(name));
        }
        let count = total.scaled().map_or_else(|| total.exact(), Ok);
        let count = count.map_err(|error| error.with_event(name))?;
        Ok((count as f64 / self.rounds.len() as f64, total.is_exact()))
    }

    /// The mean time of a run, in seconds.
    pub(super) fn duration(self) -> f64 {
        let all = self.rounds.iter().flat_map(|round| &round.elapsed);
        all.clone().map(Duration::as_secs_f64).sum::<f64>() / all.count() as f64
    }

    fn batches_of(self, pool: &Pool) -> impl Iterator<Item = usize> + Clone {
        let batches = &self.plan.layout.batches;
        (0..batches.len()).filter(move |&batch| batches[batch].pool == *pool)
    }

    /// For how long the target ran on a kind of core. `None` if its events failed.
    pub(super) fn time_on(self, kind: usize) -> Option<f64> {
        let time = |batch| match self.total((batch, 0)) {
            Ok(total) => Some(total.time_enabled().as_secs_f64()),
            Err(error) => is_elsewhere(&error).then_some(0.0),
        };
        let times: Vec<_> = self
            .batches_of(&Pool::Core(Some(kind)))
            .filter_map(time)
            .collect();
        (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64)
    }

    fn anchor(self, batch: usize) -> Option<f64> {
        let total = self.total((batch, self.plan.layout.batches[batch].anchor?));
        Some(total.ok()?.scaled()? as f64)
    }

    /// How far the runs of a batch's pool differ in instructions, and the factor that would make
    /// this one's the mean.
    pub(super) fn correction(self, batch: usize) -> Option<(f64, f64)> {
        let own = self.anchor(batch).filter(|&count| count > 0.0)?;
        let pool = &self.plan.layout.batches[batch].pool;
        let all = self
            .batches_of(pool)
            .filter_map(move |other| self.anchor(other));
        let mean = all.clone().sum::<f64>() / all.clone().count() as f64;
        Some((range(all), mean / own))
    }

    pub(super) fn disagreement(self) -> Option<Disagreement> {
        let runs = self.plan.runs.len();
        let elapsed = self.rounds.iter().flat_map(|round| &round.elapsed);
        let ranges = (0..self.plan.layout.batches.len()).filter_map(|it| self.correction(it));
        (runs > 1).then(|| Disagreement {
            runs: runs * self.rounds.len(),
            instructions: ranges.map(|(range, _)| range).reduce(f64::max),
            time: range(elapsed.map(Duration::as_secs_f64)),
        })
    }
}

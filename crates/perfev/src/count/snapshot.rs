//! Every descriptor's values at one moment, and the reading between two such moments.

use std::ops::{Range, Sub};
use std::sync::Arc;
use std::time::Instant;

use super::Reading;
use crate::open::Shape;
use crate::open::plan::{Lane, Timing};
use crate::{CpuSet, Error, Result};

/// One descriptor's values. Under `Timing::Always` and `Witnessed`, `enabled` is already corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Values {
    pub(super) count: u64,
    pub(super) enabled: u64,
    pub(super) running: u64,
    pub(super) lost: Option<u64>,
}

impl Values {
    #[inline]
    pub(super) fn missed(&self) -> u64 {
        self.enabled.saturating_sub(self.running)
    }

    /// Subtracts first and scales afterwards.
    #[inline]
    pub(super) fn since(&self, earlier: &Self) -> Reading {
        Reading::of_part(
            self.count.saturating_sub(earlier.count),
            self.running.saturating_sub(earlier.running),
            self.missed().saturating_sub(earlier.missed()),
            self.lost
                .map(|lost| lost.saturating_sub(earlier.lost.unwrap_or(0))),
        )
    }
}

/// The slots that a snapshot covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Part {
    task: Option<usize>,
    cpu: Option<u32>,
    pmu: Option<usize>,
}

impl Part {
    fn has(self, lane: Lane) -> bool {
        self.cpu.is_none_or(|cpu| lane.cpu == Some(cpu))
            && self.pmu.is_none_or(|pmu| lane.pmu == Some(pmu))
    }

    fn tasks(self, shape: &Shape) -> Range<usize> {
        self.task
            .map_or(0..shape.threads.len().max(1), |task| task..task + 1)
    }

    pub(super) fn between(self, shape: &Shape, earlier: &[Values], later: &[Values]) -> Reading {
        let lanes = &shape.plan.lanes;
        let task = |task: usize| {
            let slots = task * lanes.len()..(task + 1) * lanes.len();
            let (earlier, later) = (&earlier[slots.clone()], &later[slots]);
            let chosen = (0..lanes.len()).filter(|&lane| self.has(lanes[lane]));
            if shape.plan.timing != Timing::Pooled {
                return chosen.map(|lane| later[lane].since(&earlier[lane])).sum();
            }
            let (mut before, mut after) = (pool(earlier, chosen.clone()), pool(later, chosen));
            let (all_before, all_after) =
                (pool(earlier, 0..lanes.len()), pool(later, 0..lanes.len()));
            let missed = all_after.missed().saturating_sub(all_before.missed());
            // Nothing tells in which lane the time was missed, so each takes its share. One that
            // did not run may have missed it all.
            let ran = after.running.saturating_sub(before.running);
            let all_ran = all_after.running.saturating_sub(all_before.running);
            let share = match ran {
                0 => missed,
                _ => {
                    (u128::from(missed) * u128::from(ran)).div_ceil(all_ran.max(ran).into()) as u64
                }
            };
            (before.enabled, after.enabled) = (before.running, after.running.saturating_add(share));
            after.since(&before)
        };
        self.tasks(shape).map(task).sum()
    }
}

/// Lanes are enabled in order, disabled in reverse and read in order. So all of them were enabled
/// throughout the shortest enabled time, and their running times reach it unless some was missed.
fn pool(lanes: &[Values], chosen: impl Iterator<Item = usize>) -> Values {
    let add = |sum: Values, lane: Values| Values {
        count: sum.count.saturating_add(lane.count),
        enabled: sum.enabled.min(lane.enabled),
        running: sum.running.saturating_add(lane.running),
        lost: lane
            .lost
            .map(|lost| lost.saturating_add(sum.lost.unwrap_or(0))),
    };
    chosen
        .map(|lane| lanes[lane])
        .reduce(add)
        .unwrap_or_default()
}

#[derive(Debug)]
pub(super) struct Moment {
    pub(super) shape: Arc<Shape>,
    pub(super) member: usize,
    pub(super) values: Vec<Values>,
    pub(super) baseline: Vec<Values>,
    pub(super) resets: u64,
    /// How many reads of the group came before.
    pub(super) sequence: u64,
    pub(super) at: Instant,
}

/// A counter's state at one moment. Subtract two, like [`Instant`]s, to get a [`Reading`].
///
/// A snapshot can be narrowed to a CPU, a thread or a kind of core, and then subtracts only that.
///
/// ```
/// use perfev::{Builder, Target, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let faults = Builder::new(Software::PAGE_FAULTS)
///     .target(Target::this_process())
///     .enabled(true)
///     .build()?;
/// let start = faults.snapshot()?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// let end = faults.snapshot()?;
///
/// let mut sum = 0;
/// for (_tid, thread) in end.per_thread()? {
///     sum += thread.since(&start)?.count();
/// }
/// assert_eq!(sum, (end - start).count());
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Snapshot {
    moment: Arc<Moment>,
    part: Part,
}

impl Snapshot {
    pub(super) fn new(moment: Moment) -> Self {
        Self {
            moment: Arc::new(moment),
            part: Part::default(),
        }
    }

    /// When it was taken.
    #[must_use]
    pub fn taken_at(&self) -> Instant {
        self.moment.at
    }

    /// What had been counted since the counter was opened or last reset.
    #[must_use]
    pub fn reading(&self) -> Reading {
        self.part.between(
            &self.moment.shape,
            &self.moment.baseline,
            &self.moment.values,
        )
    }

    /// What was counted between `earlier` and this snapshot.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the two are reversed, from different
    /// counters or separated by a reset, or if `earlier` is narrowed to something else.
    pub fn since(&self, earlier: &Self) -> Result<Reading> {
        let (now, then) = (&self.moment, &earlier.moment);
        let (cause, hint) = if !Arc::ptr_eq(&now.shape, &then.shape) || now.member != then.member {
            (
                "the snapshots are from different counters",
                "take both from one",
            )
        } else if now.sequence < then.sequence {
            (
                "the snapshots are reversed",
                "subtract the earlier from the later",
            )
        } else if now.resets != then.resets {
            (
                "the counter was reset between the snapshots",
                "use either snapshots or reset",
            )
        } else if earlier.part != self.part && earlier.part != Part::default() {
            (
                "the snapshots cover different CPUs or threads",
                "narrow both alike, or only the later",
            )
        } else {
            return Ok(self.part.between(&now.shape, &then.values, &now.values));
        };
        Err(Error::invalid(cause, hint))
    }

    fn narrowed(&self, part: Part) -> Self {
        Self {
            moment: Arc::clone(&self.moment),
            part,
        }
    }

    fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.moment
            .shape
            .plan
            .lanes
            .iter()
            .copied()
            .filter(|&lane| self.part.has(lane))
    }

    fn cpus(&self) -> Result<CpuSet> {
        self.lanes()
            .map(|lane| lane.cpu)
            .collect::<Option<_>>()
            .ok_or_else(|| {
                Error::invalid(
                    "the counter follows its tasks across CPUs",
                    "open it per CPU, with Target::on(CpuSet::online()?)",
                )
            })
    }

    /// The part that was counted on one CPU.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the counter does not watch that CPU, or
    /// follows tasks without a [set of CPUs](crate::Target::on).
    pub fn cpu(&self, cpu: u32) -> Result<Self> {
        let cpus = self.cpus()?;
        if !cpus.contains(cpu) {
            return Err(Error::invalid(
                format!("the counter does not watch CPU {cpu}"),
                format!("choose among {cpus}"),
            ));
        }
        Ok(self.narrowed(Part {
            cpu: Some(cpu),
            ..self.part
        }))
    }

    /// Each CPU's part, in ascending order.
    ///
    /// # Errors
    ///
    /// As for [`cpu`](Self::cpu).
    pub fn per_cpu(&self) -> Result<Vec<(u32, Self)>> {
        let part = |cpu| {
            (
                cpu,
                self.narrowed(Part {
                    cpu: Some(cpu),
                    ..self.part
                }),
            )
        };
        Ok(self.cpus()?.iter().map(part).collect())
    }

    /// The part of one [attached thread](Self::per_thread).
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the counter was not opened on it.
    pub fn thread(&self, tid: u32) -> Result<Self> {
        let task = self.moment.shape.threads.binary_search(&tid).ok();
        match task.filter(|task| self.part.tasks(&self.moment.shape).contains(task)) {
            Some(task) => Ok(self.narrowed(Part {
                task: Some(task),
                ..self.part
            })),
            None => Err(Error::invalid(
                format!("the counter was not opened on thread {tid}"),
                "a thread that started later counts under the one that it descends from",
            )),
        }
    }

    /// The part of each thread that existed when the counter opened, in ascending order of id.
    /// Threads and children that started later count under the one that they descend from.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the counter watches CPUs or a cgroup.
    pub fn per_thread(&self) -> Result<Vec<(u32, Self)>> {
        let shape = &self.moment.shape;
        if shape.threads.is_empty() {
            return Err(Error::invalid(
                "the counter watches CPUs, not threads",
                "open it on a process",
            ));
        }
        let part = |task| {
            (
                shape.threads[task],
                self.narrowed(Part {
                    task: Some(task),
                    ..self.part
                }),
            )
        };
        Ok(self.part.tasks(shape).map(part).collect())
    }

    /// The part of each kind of core, under its PMU's name, such as `cpu_atom`. On a machine with
    /// one kind, and for an event that does not depend on the kind, the only part is `all`.
    #[must_use]
    pub fn per_core_kind(&self) -> Vec<(&str, Self)> {
        let pmus = self.moment.shape.plan.pmus.iter().enumerate();
        let parts: Vec<_> = pmus
            .filter(|&(index, pmu)| pmu.is_core && self.lanes().any(|lane| lane.pmu == Some(index)))
            .map(|(index, pmu)| {
                (
                    &*pmu.name,
                    self.narrowed(Part {
                        pmu: Some(index),
                        ..self.part
                    }),
                )
            })
            .collect();
        if parts.is_empty() {
            vec![("all", self.clone())]
        } else {
            parts
        }
    }
}

/// # Panics
///
/// Where [`Snapshot::since`] fails.
impl Sub for &Snapshot {
    type Output = Reading;

    #[track_caller]
    fn sub(self, earlier: Self) -> Reading {
        match self.since(earlier) {
            Ok(reading) => reading,
            Err(error) => panic!("{error}"),
        }
    }
}

/// # Panics
///
/// Where [`Snapshot::since`] fails.
impl Sub for Snapshot {
    type Output = Reading;

    #[track_caller]
    fn sub(self, earlier: Self) -> Reading {
        &self - &earlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Accuracy;
    use crate::open::plan::Plan;

    /// Each slot is (count, enabled, running); there are two CPUs.
    fn between(
        timing: Timing,
        part: Part,
        earlier: &[(u64, u64, u64)],
        later: &[(u64, u64, u64)],
    ) -> Reading {
        let lanes = [0, 1]
            .map(|cpu| Lane {
                cpu: Some(cpu),
                pmu: None,
            })
            .into();
        let shape = Shape {
            plan: Plan {
                lanes,
                pmus: Vec::new(),
                timing,
            },
            threads: (1..=later.len() as u32 / 2).collect(),
        };
        let values = |slots: &[(u64, u64, u64)]| -> Vec<_> {
            let slots = slots.iter().copied().chain([(0, 0, 0)].into_iter().cycle());
            slots
                .take(later.len())
                .map(|(count, enabled, running)| Values {
                    count,
                    enabled,
                    running,
                    lost: None,
                })
                .collect()
        };
        part.between(&shape, &values(earlier), &values(later))
    }

    fn pooled(earlier: &[(u64, u64, u64)], later: &[(u64, u64, u64)]) -> (Accuracy, Option<u64>) {
        let reading = between(Timing::Pooled, Part::default(), earlier, later);
        (reading.accuracy(), reading.scaled())
    }

    #[test]
    fn a_task_that_moves_between_lanes_is_exact() {
        assert_eq!(
            pooled(&[], &[(1000, 102, 27), (3000, 100, 75)]),
            (Accuracy::Exact, Some(4000))
        );
        assert_eq!(
            pooled(&[], &[(0, 102, 0), (4000, 100, 100)]),
            (Accuracy::Exact, Some(4000))
        );
    }

    #[test]
    fn the_gap_between_reading_two_lanes_is_not_missed_time() {
        // First read while the task is in the second lane, then while it is in the first.
        let (earlier, later) = (
            [(0, 100, 0), (10, 105, 105)],
            [(9, 200, 90), (11, 205, 110)],
        );
        assert_eq!(pooled(&earlier, &later), (Accuracy::Exact, Some(10)));
    }

    #[test]
    fn a_time_shared_task_is_scaled_once_and_apart_from_others() {
        let shared = [(100, 100, 10), (400, 100, 40)];
        assert_eq!(pooled(&[], &shared), (Accuracy::Estimated, Some(1000)));
        assert_eq!(
            pooled(&[], &[shared, [(7, 900, 900), (0, 900, 0)]].concat()).1,
            Some(1007)
        );
    }

    #[test]
    fn time_shared_before_the_earlier_snapshot_does_not_count() {
        let (earlier, later) = (
            [(100, 100, 10), (400, 100, 40)],
            [(150, 200, 110), (400, 200, 40)],
        );
        assert_eq!(pooled(&earlier, &later), (Accuracy::Exact, Some(50)));
    }

    #[test]
    fn a_lane_of_a_time_shared_task_is_never_exact() {
        let on = |cpu| {
            between(
                Timing::Pooled,
                Part {
                    cpu: Some(cpu),
                    ..Part::default()
                },
                &[],
                &[(0, 100, 0), (400, 100, 40)],
            )
        };
        assert_eq!((on(0).scaled(), on(1).scaled()), (None, Some(1000)));
    }

    #[test]
    fn separate_cpus_are_scaled_each() {
        let reading = between(
            Timing::Own,
            Part::default(),
            &[],
            &[(100, 100, 10), (400, 100, 100)],
        );
        assert_eq!(reading.scaled(), Some(1400));
    }
}

//! A counter's state at one moment, whole or in parts.

use std::ops::Sub;
use std::sync::Arc;
use std::time::Instant;

use super::Reading;
use super::values::{Part, Values};
use crate::open::Shape;
use crate::open::plan::Lane;
use crate::{CpuSet, Error, Result};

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

//! From the values of many descriptors, at two moments, to one reading.

use std::ops::Range;

use perfev_record::ReadValues;

use super::Reading;
use crate::open::Shape;
use crate::open::plan::{Lane, Timing};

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
    pub(super) fn new(count: u64, enabled: u64, running: u64) -> Self {
        Self {
            count,
            enabled,
            running,
            lost: None,
        }
    }

    /// One member's part of a read that has both times.
    pub(super) fn of(read: &ReadValues<'_>, member: usize) -> Self {
        let own = read.get(member).unwrap_or_default();
        Self {
            count: own.value(),
            enabled: read.time_enabled().unwrap_or(0),
            running: read.time_running().unwrap_or(0),
            lost: own.lost(),
        }
    }

    /// With the time for which it should have counted as `enabled`. `stay` is its witness's.
    pub(super) fn corrected(self, timing: Timing, stay: Option<u64>) -> Self {
        let enabled = match timing {
            Timing::Always => self.running,
            _ => stay.unwrap_or(self.enabled),
        };
        Self { enabled, ..self }
    }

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
    pub(super) task: Option<usize>,
    pub(super) cpu: Option<u32>,
    pub(super) pmu: Option<usize>,
}

impl Part {
    pub(super) fn has(self, lane: Lane) -> bool {
        self.cpu.is_none_or(|cpu| lane.cpu == Some(cpu))
            && self.pmu.is_none_or(|pmu| lane.pmu == Some(pmu))
    }

    pub(super) fn tasks(self, shape: &Shape) -> Range<usize> {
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

/// Lanes are enabled in order, and disabled and read in reverse. So all of them were enabled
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

/// Running time beyond the enabled time, which each switch adds: pooled lanes start one after
/// another, and an event before its witness. Left to grow, it would hide time missed later.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Surplus {
    /// What to add to the enabled times to cancel it.
    pub(super) total: u64,
    /// What had been missed when it was last settled, which no later surplus makes up for.
    missed: u64,
}

impl Surplus {
    /// `lanes` are timed together, and were read while they stood still.
    pub(super) fn settle(&mut self, lanes: &[Values]) {
        let all = pool(lanes, 0..lanes.len());
        let due = all.running.saturating_add(self.missed);
        self.total = self.total.max(due.saturating_sub(all.enabled));
        self.missed = all.enabled.saturating_add(self.total) - all.running;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Accuracy;
    use crate::open::plan::Plan;

    /// Each slot is (count, enabled, running); there are two CPUs, each with a PMU of its own.
    fn between(
        timing: Timing,
        part: Part,
        earlier: &[(u64, u64, u64)],
        later: &[(u64, u64, u64)],
    ) -> Reading {
        let lanes = [0, 1]
            .map(|cpu| Lane {
                cpu: Some(cpu),
                pmu: Some(cpu as usize),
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
                .map(|(count, enabled, running)| Values::new(count, enabled, running))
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
        // First read while the task is in the first lane, then while it is in the second.
        let (earlier, later) = (
            [(10, 105, 105), (0, 100, 0)],
            [(11, 205, 110), (9, 200, 90)],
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

    #[test]
    fn a_part_has_only_its_own_task_cpu_and_pmu() {
        let slots = [(1, 9, 9), (20, 9, 9), (300, 9, 9), (4000, 9, 9)];
        let count =
            |task, cpu, pmu| between(Timing::Own, Part { task, cpu, pmu }, &[], &slots).count();
        assert_eq!(count(None, None, None), 4321);
        assert_eq!(count(Some(0), None, None), 21);
        assert_eq!(count(Some(1), None, None), 4300);
        assert_eq!(count(None, Some(1), None), 4020);
        assert_eq!(count(None, None, Some(0)), 301);
        assert_eq!(count(Some(1), Some(1), Some(1)), 4000);
        assert_eq!(count(None, Some(0), Some(1)), 0);
    }

    #[test]
    fn pooled_lanes_share_the_missed_time_by_their_running_times() {
        let slots = [(100, 100, 10), (400, 100, 40)];
        let enabled = [0, 1].map(|cpu| {
            let part = Part {
                cpu: Some(cpu),
                ..Part::default()
            };
            between(Timing::Pooled, part, &[], &slots)
                .time_enabled()
                .as_nanos()
        });
        assert_eq!(enabled, [20, 80]);
    }

    #[test]
    fn time_on_other_cpus_is_not_missed() {
        let missed = |timing, stay| Values::new(1, 100, 30).corrected(timing, stay).missed();
        assert_eq!(missed(Timing::Own, None), 70);
        assert_eq!(missed(Timing::Always, None), 0);
        assert_eq!(missed(Timing::Witnessed, Some(40)), 10);
    }

    #[test]
    fn lost_records_are_pooled_and_subtracted() {
        let losing = |lost| Values {
            lost: Some(lost),
            ..Values::default()
        };
        let pooled = pool(&[losing(3), losing(40)], 0..2);
        assert_eq!(pooled.since(&losing(1)).lost(), Some(42));
        assert_eq!(pooled.since(&Values::default()).lost(), Some(43));
        assert_eq!(Values::default().since(&pooled).lost(), None);
    }

    #[test]
    fn the_surplus_of_earlier_switches_hides_no_missed_time() {
        let mut surplus = Surplus::default();
        let mut missed = |enabled, [first, second]: [u64; 2]| {
            let lanes = [
                Values::new(0, enabled + 7, first),
                Values::new(0, enabled, second),
            ];
            surplus.settle(&lanes);
            Values::new(0, enabled + surplus.total, first + second).missed()
        };
        assert_eq!(missed(1000, [900, 600]), 0);
        // 100 more without running, then twice 100 with a new surplus of 30.
        assert_eq!(missed(1100, [900, 600]), 100);
        assert_eq!(missed(1200, [1030, 600]), 100);
        assert_eq!(missed(1300, [1160, 600]), 100);
        assert_eq!(missed(1400, [1160, 650]), 150);
    }
}

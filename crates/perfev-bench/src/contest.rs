//! Runs contenders in turns and checks that they agree.

use std::fmt;

use anyhow::{Context, Result, ensure};

use crate::{Clock, Figure, Goal, Role, Row, Stopwatch};

/// What a contender did in one turn. It must be the same for all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// How many records, reads or runs. Times are given per item.
    pub items: u64,
    /// A sum over everything that was found.
    pub checksum: u64,
}

impl Work {
    /// Adds a value to the checksum.
    #[inline(always)]
    pub fn add(&mut self, value: impl Into<u64>) {
        self.checksum = self.checksum.wrapping_add(value.into());
    }

    /// Adds a field that the input has; if it is missing, the checksums will differ.
    #[inline(always)]
    pub fn field(&mut self, value: Option<impl Into<u64>>) {
        self.add(value.map_or(0, Into::into));
    }

    /// Adds each of the values.
    #[inline(always)]
    pub fn all(&mut self, values: impl Iterator<Item = u64>) {
        self.checksum = values.fold(self.checksum, u64::wrapping_add);
    }
}

type Turn<'a> = Box<dyn FnMut(&mut Stopwatch) -> Result<Work> + 'a>;

/// One row's contenders and goals.
#[must_use]
pub struct Contest<'a> {
    unit: &'static str,
    rounds: usize,
    clock: Clock,
    goals: Vec<Goal>,
    contenders: Vec<(Role, String, Turn<'a>)>,
}

impl<'a> Contest<'a> {
    /// A contest over items called `unit`, of `rounds` rounds after one to warm up, on CPU time.
    pub fn new(unit: &'static str, rounds: usize) -> Self {
        Self {
            unit,
            rounds,
            clock: Clock::Cpu,
            goals: Vec::new(),
            contenders: Vec::new(),
        }
    }

    /// Measures on another clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Adds a goal for perfev.
    pub fn goal(mut self, goal: Goal) -> Self {
        self.goals.push(goal);
        self
    }

    /// Adds a contender. `turn` does the work once, timing the part that counts.
    pub fn enter(
        mut self,
        role: Role,
        name: impl Into<String>,
        turn: impl FnMut(&mut Stopwatch) -> Result<Work> + 'a,
    ) -> Self {
        self.contenders.push((role, name.into(), Box::new(turn)));
        self
    }

    /// Runs every round.
    ///
    /// # Errors
    ///
    /// If a contender fails, does nothing, or disagrees with another.
    pub fn run(mut self) -> Result<Row> {
        let count = self.contenders.len();
        ensure!(
            self.rounds > 0 && count > 0,
            "a contest needs a round and a contender"
        );
        let mut turns: Vec<Vec<(Work, Stopwatch)>> = (0..count).map(|_| Vec::new()).collect();
        for round in 0..=self.rounds {
            // Each round starts with another contender, so that none always runs on a cold cache.
            for index in (0..count).map(|offset| (round + offset) % count) {
                let (_, name, turn) = &mut self.contenders[index];
                let mut stopwatch = Stopwatch::new(self.clock);
                let work = turn(&mut stopwatch).with_context(|| name.clone())?;
                if round > 0 {
                    turns[index].push((work, stopwatch));
                }
            }
            if round > 0 {
                self.compare(turns.iter().map(|own| own[round - 1].0))?;
            }
        }
        let figures = self.contenders.into_iter().zip(turns);
        let figures = figures.map(|((role, name, _), turns)| summarise(role, name, &turns));
        Ok(Row {
            unit: self.unit,
            clock: self.clock,
            rounds: self.rounds,
            goals: self.goals,
            figures: figures.collect(),
        })
    }

    fn compare(&self, works: impl Iterator<Item = Work>) -> Result<()> {
        let mut named = self.contenders.iter().map(|(_, name, _)| name).zip(works);
        let (first, expected) = named.next().context("no contender")?;
        ensure!(expected.items > 0, "{first} did nothing");
        for (name, work) in named {
            ensure!(
                work == expected,
                "checksums differ: {first} has {expected:?}, {name} has {work:?}"
            );
        }
        Ok(())
    }
}

fn summarise(role: Role, name: String, turns: &[(Work, Stopwatch)]) -> Figure {
    let per_item =
        |(work, watch): &(Work, Stopwatch)| watch.elapsed.as_nanos() as f64 / work.items as f64;
    let mut times: Vec<f64> = turns.iter().map(per_item).collect();
    times.sort_by(f64::total_cmp);
    let items: u64 = turns.iter().map(|(work, _)| work.items).sum();
    let allocations: Option<u64> = turns.iter().map(|(_, watch)| watch.allocations).sum();
    Figure {
        role,
        name,
        nanoseconds: times[times.len() / 2],
        allocations: allocations.map(|count| count as f64 / items as f64),
        peak_memory: turns
            .iter()
            .filter_map(|(_, watch)| watch.peak_memory)
            .max(),
    }
}

impl fmt::Debug for Contest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.contenders.iter().map(|(_, name, _)| name))
            .finish()
    }
}

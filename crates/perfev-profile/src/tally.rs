//! Weights added up by thread and stack.

use hashbrown::HashMap;

use crate::track::stacks::StackId;
use crate::track::tasks::ThreadId;

/// One sample, or one blocked span.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "firefox"), allow(dead_code))]
pub(crate) struct Point {
    pub thread: ThreadId,
    pub stack: StackId,
    pub time: u64,
    pub weight: u64,
}

/// All points of one thread and stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub thread: ThreadId,
    pub stack: StackId,
    pub weight: u64,
    pub samples: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// By stack, then thread; filled by [`Self::finish`].
    pub cells: Vec<Cell>,
    /// Empty unless they are kept.
    pub points: Vec<Point>,
    /// Weight and samples, by stack and thread in one word.
    sums: HashMap<u64, (u64, u64)>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, point: Point, keep: bool) {
        let key = u64::from(point.stack.0) << 32 | u64::from(point.thread.0);
        let (weight, samples) = self.sums.entry(key).or_default();
        *weight = weight.saturating_add(point.weight);
        *samples += 1;
        if keep {
            self.points.push(point);
        }
    }

    pub fn finish(mut self) -> Self {
        let cells = std::mem::take(&mut self.sums)
            .into_iter()
            .map(|(key, (weight, samples))| Cell {
                thread: ThreadId(key as u32),
                stack: StackId((key >> 32) as u32),
                weight,
                samples,
            });
        self.cells = cells.collect();
        self.cells
            .sort_unstable_by_key(|cell| (cell.stack, cell.thread));
        self
    }
}

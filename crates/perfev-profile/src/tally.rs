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
    /// In order of arrival.
    pub cells: Vec<Cell>,
    /// Empty unless they are kept.
    pub points: Vec<Point>,
    index: HashMap<u64, usize>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, point: Point, keep: bool) {
        let Point {
            thread,
            stack,
            weight,
            ..
        } = point;
        let index = *self
            .index
            .entry(u64::from(thread.0) << 32 | u64::from(stack.0))
            .or_insert_with(|| {
                self.cells.push(Cell {
                    thread,
                    stack,
                    weight: 0,
                    samples: 0,
                });
                self.cells.len() - 1
            });
        let cell = &mut self.cells[index];
        cell.weight = cell.weight.saturating_add(weight);
        cell.samples += 1;
        if keep {
            self.points.push(point);
        }
    }

    /// Frees what only adding needs.
    pub fn finish(self) -> Self {
        Self {
            index: HashMap::new(),
            ..self
        }
    }
}

//! Weights added up by thread, stack and detail.

use hashbrown::HashMap;

use crate::detail::DetailId;
use crate::track::stacks::StackId;
use crate::track::tasks::ThreadId;

/// Kept points stop at one more than this, which tells an export that some are missing.
pub(crate) const MAX_POINTS: usize = 1 << 23;

/// What the points of one cell share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub stack: StackId,
    pub thread: ThreadId,
    pub detail: DetailId,
}

/// One sample, or one blocked span.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "firefox"), allow(dead_code))]
pub(crate) struct Point {
    pub key: Key,
    pub time: u64,
    pub weight: u64,
}

/// All points of one key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub key: Key,
    /// `None` for blocked time.
    pub event: Option<u32>,
    pub weight: u64,
    pub samples: u64,
}

impl Cell {
    pub fn amount(&self) -> Amount {
        Amount {
            weight: self.weight,
            samples: self.samples,
        }
    }
}

/// A weight, and the number of samples behind it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Amount {
    pub weight: u64,
    pub samples: u64,
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |sum, amount| Self {
            weight: sum.weight.saturating_add(amount.weight),
            samples: sum.samples + amount.samples,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// [`Self::finish`] sorts them by key.
    pub cells: Vec<Cell>,
    /// Empty unless they are kept.
    pub points: Vec<Point>,
    /// Indices of cells, until they are sorted.
    indices: HashMap<Key, u32>,
    /// By the low bits of a thread: its last cell, which is often its next.
    last: [u32; 8],
}

impl Tally {
    #[inline]
    pub fn add(&mut self, point: Point, keep: bool) {
        let slot = point.key.thread.index() % self.last.len();
        let cell = match self.cells.get_mut(self.last[slot] as usize) {
            Some(cell) if cell.key == point.key => cell,
            _ => {
                self.last[slot] = self.index_of(point.key);
                &mut self.cells[self.last[slot] as usize]
            }
        };
        cell.weight = cell.weight.saturating_add(point.weight);
        cell.samples += 1;
        if keep && self.points.len() <= MAX_POINTS {
            self.points.push(point);
        }
    }

    fn index_of(&mut self, key: Key) -> u32 {
        *self.indices.entry(key).or_insert_with(|| {
            self.cells.push(Cell {
                key,
                event: None,
                weight: 0,
                samples: 0,
            });
            (self.cells.len() - 1) as u32
        })
    }

    pub fn finish(mut self, event: Option<u32>) -> Self {
        self.indices = HashMap::new();
        self.cells.iter_mut().for_each(|cell| cell.event = event);
        self.cells.sort_unstable_by_key(|cell| cell.key);
        self
    }
}

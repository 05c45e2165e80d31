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
    /// Sorted by key; filled by [`Self::finish`].
    pub cells: Vec<Cell>,
    /// Empty unless they are kept.
    pub points: Vec<Point>,
    /// Weight and samples.
    sums: HashMap<Key, (u64, u64)>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, point: Point, keep: bool) {
        let (weight, samples) = self.sums.entry(point.key).or_default();
        *weight = weight.saturating_add(point.weight);
        *samples += 1;
        if keep && self.points.len() <= MAX_POINTS {
            self.points.push(point);
        }
    }

    pub fn finish(mut self, event: Option<u32>) -> Self {
        let sums = std::mem::take(&mut self.sums).into_iter();
        let cells = sums.map(|(key, (weight, samples))| Cell {
            key,
            event,
            weight,
            samples,
        });
        self.cells = cells.collect();
        self.cells.sort_unstable_by_key(|cell| cell.key);
        self
    }
}

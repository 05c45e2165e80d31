//! Values worked out on demand for a profile's threads or frames.

use hashbrown::HashMap;

/// Costs memory and time by its use, since a profile may have thousands of small views.
pub(crate) struct Memo<T> {
    low: Vec<Option<T>>,
    high: HashMap<usize, T>,
}

impl<T: Copy> Memo<T> {
    /// For indices below `len`, on behalf of this many stacks.
    pub fn new(len: usize, stacks: usize) -> Self {
        Self {
            low: vec![None; len.min(stacks.saturating_mul(64))],
            high: HashMap::new(),
        }
    }

    #[inline]
    pub fn get(&mut self, index: usize, make: impl FnOnce() -> T) -> T {
        match self.low.get_mut(index) {
            Some(slot) => *slot.get_or_insert_with(make),
            None => *self.high.entry(index).or_insert_with(make),
        }
    }
}

//! Address ranges in which a later range replaces whatever it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T> {
    /// Start to end and value.
    ranges: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self {
            ranges: BTreeMap::new(),
        }
    }
}

impl<T: Copy> RangeMap<T> {
    pub fn get(&self, address: u64) -> Option<T> {
        let (_, &(end, value)) = self.ranges.range(..=address).next_back()?;
        (address < end).then_some(value)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some()
    }

    pub fn insert(&mut self, range: Range<u64>, value: T) {
        self.remove(&range);
        if !range.is_empty() {
            self.ranges.insert(range.start, (range.end, value));
        }
    }

    /// Cuts a hole, keeping what lies on either side.
    pub fn remove(&mut self, hole: &Range<u64>) {
        while let Some((start, end, value)) = self.last_overlap(hole) {
            self.ranges.remove(&start);
            if end > hole.end {
                self.ranges.insert(hole.end, (end, value));
            }
            if start < hole.start {
                self.ranges.insert(start, (hole.start, value));
            }
        }
    }

    fn last_overlap(&self, range: &Range<u64>) -> Option<(u64, u64, T)> {
        let (&start, &(end, value)) = self.ranges.range(..range.end).next_back()?;
        (end > range.start && !range.is_empty()).then_some((start, end, value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::RangeMap;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_painting_an_array(
            strokes in prop::collection::vec((0..64u64, 0..64u64, any::<Option<u8>>()), 0..24)
        ) {
            let mut map = RangeMap::default();
            let mut painted = [None; 64];
            for (start, end, value) in strokes {
                let overlaps = (start..end).any(|at| painted[at as usize].is_some());
                prop_assert_eq!(map.overlaps(&(start..end)), overlaps);
                match value {
                    Some(value) => map.insert(start..end, value),
                    None => map.remove(&(start..end)),
                }
                (start..end).for_each(|at| painted[at as usize] = value);
            }
            for (at, value) in painted.into_iter().enumerate() {
                prop_assert_eq!(map.get(at as u64), value);
            }
        }
    }
}

//! Address ranges in which a later range replaces whatever it overlaps.
//!
//! The map is a treap whose clones share their nodes. A fork therefore costs nothing, and a
//! mapping after it only a path through the tree, however many mappings the parent had.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::DefaultHashBuilder;

type Tree<T> = Option<Arc<Node<T>>>;

#[derive(Clone, Debug)]
struct Node<T> {
    range: Range<u64>,
    value: T,
    /// No lower than its children's. Being random, it keeps the tree shallow for any input.
    priority: u64,
    below: Tree<T>,
    above: Tree<T>,
}

#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T> {
    root: Tree<T>,
    priorities: DefaultHashBuilder,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self {
            root: None,
            priorities: DefaultHashBuilder::default(),
        }
    }
}

impl<T: Copy> RangeMap<T> {
    pub fn get(&self, address: u64) -> Option<T> {
        Some(
            self.last_overlap(&(address..address.checked_add(1)?))?
                .value,
        )
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some()
    }

    /// Gives a range a value, or with `None` cuts a hole. What lies on either side is kept.
    pub fn set(&mut self, range: Range<u64>, value: Option<T>) {
        if range.is_empty() {
            return;
        }
        let first = self.last_overlap(&(range.start..range.start + 1));
        let head = first.map(|node| (node.range.start..range.start, node.value));
        let tail = self
            .last_overlap(&range)
            .map(|node| (range.end..node.range.end, node.value));

        let start = head.as_ref().map_or(range.start, |(head, _)| head.start);
        let (below, rest) = split(self.root.take(), start);
        let (_, above) = split(rest, range.end);
        let pieces = [head, value.map(|value| (range, value)), tail]
            .into_iter()
            .flatten();
        let nodes = pieces
            .filter(|(range, _)| !range.is_empty())
            .map(|(range, value)| {
                let priority = self
                    .priorities
                    .hash_one(self.priorities.hash_one(range.start));
                Some(Arc::new(Node {
                    range,
                    value,
                    priority,
                    below: None,
                    above: None,
                }))
            });
        self.root = join(nodes.fold(below, join), above);
    }

    fn last_overlap(&self, range: &Range<u64>) -> Option<&Node<T>> {
        let (mut tree, mut last) = (&self.root, None);
        while let Some(node) = tree {
            if node.range.start < range.end {
                (tree, last) = (&node.above, Some(&**node));
            } else {
                tree = &node.below;
            }
        }
        last.filter(|node| node.range.end > range.start && !range.is_empty())
    }
}

/// The ranges that start before `address`, and the others.
fn split<T: Copy>(tree: Tree<T>, address: u64) -> (Tree<T>, Tree<T>) {
    let Some(mut root) = tree else {
        return (None, None);
    };
    let node = Arc::make_mut(&mut root);
    if node.range.start < address {
        let (middle, above) = split(node.above.take(), address);
        node.above = middle;
        (Some(root), above)
    } else {
        let (below, middle) = split(node.below.take(), address);
        node.below = middle;
        (below, Some(root))
    }
}

fn join<T: Copy>(below: Tree<T>, above: Tree<T>) -> Tree<T> {
    match (below, above) {
        (Some(mut below), Some(above)) if below.priority >= above.priority => {
            let node = Arc::make_mut(&mut below);
            node.above = join(node.above.take(), Some(above));
            Some(below)
        }
        (Some(below), Some(mut above)) => {
            let node = Arc::make_mut(&mut above);
            node.below = join(Some(below), node.below.take());
            Some(above)
        }
        (below, above) => below.or(above),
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
                let (before, painted_before) = (map.clone(), painted);
                map.set(start..end, value);
                prop_assert!((0..64).all(|at| before.get(at) == painted_before[at as usize]));
                (start..end).for_each(|at| painted[at as usize] = value);
            }
            for (at, value) in painted.into_iter().enumerate() {
                prop_assert_eq!(map.get(at as u64), value);
            }
        }
    }
}

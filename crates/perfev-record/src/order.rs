//! Puts records from several rings into time order.
//!
//! Each ring is nearly sorted already, so the input is a few long runs. [`Queue`] keeps copies of
//! the records and merges those runs.
//!
//! ```
//! use perfev_record::order::Queue;
//!
//! let mut queue = Queue::new();
//! queue.push(10, "ring 0", b"first");
//! queue.push(30, "ring 0", b"third");
//! queue.push(20, "ring 1", b"second");
//!
//! let ready: Vec<_> = queue.release(25).map(|record| record.bytes()).collect();
//! assert_eq!(ready, [&b"first"[..], b"second"]);
//! assert_eq!(queue.len(), 1);
//! ```

use alloc::collections::binary_heap::{BinaryHeap, PeekMut};
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::iter::FusedIterator;

/// Ends a run. No `Vec` is long enough to have this index.
const END: usize = usize::MAX;

/// Holds any record that a 16-bit size can describe.
const BLOCK_BYTES: usize = 1 << 16;

#[derive(Clone, Debug)]
struct Node<T> {
    time: u64,
    next: usize,
    item: T,
}

/// The oldest item of a run. Runs are numbered as they begin, which keeps equal times stable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    time: u64,
    run: u64,
    node: usize,
}

/// Indices of nodes, given out again in ascending groups. A run then lies together in memory,
/// which it would not if they came back in the order in which the runs were merged.
#[derive(Clone, Debug)]
struct Vacancies {
    /// A bit for each node.
    groups: Vec<u64>,
    /// The groups that have a bit set.
    open: Vec<usize>,
    len: usize,
}

impl Vacancies {
    const fn new() -> Self {
        Self {
            groups: Vec::new(),
            open: Vec::new(),
            len: 0,
        }
    }

    #[inline]
    fn make_room(&mut self, new_node: usize) {
        if new_node / 64 == self.groups.len() {
            self.groups.push(0);
            self.open.reserve(self.groups.len());
        }
    }

    #[inline]
    fn push(&mut self, node: usize) {
        let group = &mut self.groups[node / 64];
        if *group == 0 {
            self.open.push(node / 64);
        }
        *group |= 1 << (node % 64);
        self.len += 1;
    }

    #[inline]
    fn pop(&mut self) -> Option<usize> {
        let index = *self.open.last()?;
        let group = &mut self.groups[index];
        let node = index * 64 + group.trailing_zeros() as usize;
        *group &= *group - 1;
        if *group == 0 {
            self.open.pop();
        }
        self.len -= 1;
        Some(node)
    }
}

/// A stable priority queue by time, fast when its input is a few sorted runs.
///
/// Taking an item costs the logarithm of the number of runs held. Storage is reused, so nothing
/// is allocated once the sorter has been as full as it gets.
///
/// Use it instead of [`Queue`] where the records can stay in place and an item only locates one.
#[derive(Clone, Debug)]
pub struct Sorter<T> {
    nodes: Vec<Node<T>>,
    vacant: Vacancies,
    heads: BinaryHeap<Reverse<Head>>,
    /// The node pushed last, while it is held.
    tail: usize,
    runs_begun: u64,
}

impl<T: Copy> Sorter<T> {
    /// An empty sorter.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            nodes: Vec::new(),
            vacant: Vacancies::new(),
            heads: BinaryHeap::new(),
            tail: END,
            runs_begun: 0,
        }
    }

    /// Adds an item.
    #[inline]
    pub fn push(&mut self, time: u64, item: T) {
        let new = Node {
            time,
            next: END,
            item,
        };
        let node = if let Some(node) = self.vacant.pop() {
            self.nodes[node] = new;
            node
        } else {
            self.vacant.make_room(self.nodes.len());
            self.nodes.push(new);
            self.nodes.len() - 1
        };
        match self.nodes.get_mut(self.tail) {
            Some(tail) if tail.time <= time => tail.next = node,
            _ => {
                self.runs_begun += 1;
                self.heads.push(Reverse(Head {
                    time,
                    run: self.runs_begun,
                    node,
                }));
            }
        }
        self.tail = node;
    }

    /// Takes the oldest item and its time, unless that is later than `watermark`.
    ///
    /// Items of equal time leave in the order they came.
    #[inline]
    pub fn pop(&mut self, watermark: u64) -> Option<(u64, T)> {
        let mut head = self.heads.peek_mut()?;
        if head.0.time > watermark {
            return None;
        }
        let node = head.0.node;
        let Node { time, next, item } = self.nodes[node];
        if let Some(successor) = self.nodes.get(next) {
            head.0.time = successor.time;
            head.0.node = next;
        } else {
            PeekMut::pop(head);
            if self.tail == node {
                self.tail = END;
            }
        }
        self.vacant.push(node);
        Some((time, item))
    }

    /// The time of the oldest item.
    #[must_use]
    #[inline]
    pub fn oldest(&self) -> Option<u64> {
        self.heads.peek().map(|head| head.0.time)
    }

    /// The number of items held.
    #[must_use]
    #[inline]
    pub fn len(&self) -> usize {
        self.nodes.len() - self.vacant.len
    }

    /// Whether no item is held.
    #[must_use]
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    /// The memory that the items held take, in bytes.
    #[must_use]
    #[inline]
    pub fn bytes_held(&self) -> usize {
        self.len() * (size_of::<Node<T>>() + size_of::<usize>())
            + self.heads.len() * size_of::<Head>()
    }
}

impl<T: Copy> Default for Sorter<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Clone, Copy, Debug)]
struct Stored<T> {
    block: usize,
    start: usize,
    end: usize,
    tag: T,
}

/// Everything that changes on release, apart from the bytes, which stay lent out.
#[derive(Clone, Debug)]
struct Ledger<T> {
    sorter: Sorter<Stored<T>>,
    records_in_block: Vec<usize>,
    vacant_blocks: Vec<usize>,
    filling: usize,
    record_bytes: usize,
}

/// Copies of records, released in stable time order.
///
/// Each record carries a tag of the caller's, such as the ring it came from. Storage is reused,
/// so nothing is allocated once the queue has been as full as it gets. The queue has no limit of
/// its own: watch [`bytes_held`](Self::bytes_held), and release early to keep one.
#[derive(Clone, Debug)]
pub struct Queue<T> {
    blocks: Vec<Vec<u8>>,
    ledger: Ledger<T>,
}

impl<T: Copy> Queue<T> {
    /// An empty queue.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            blocks: Vec::new(),
            ledger: Ledger {
                sorter: Sorter::new(),
                records_in_block: Vec::new(),
                vacant_blocks: Vec::new(),
                filling: END,
                record_bytes: 0,
            },
        }
    }

    /// Adds a copy of `bytes`.
    #[inline]
    pub fn push(&mut self, time: u64, tag: T, bytes: &[u8]) {
        let filling = self.blocks.get(self.ledger.filling);
        if filling.is_none_or(|block| block.len() + bytes.len() > BLOCK_BYTES) {
            self.begin_block();
        }
        let ledger = &mut self.ledger;
        let block = ledger.filling;
        let start = self.blocks[block].len();
        self.blocks[block].extend_from_slice(bytes);
        ledger.records_in_block[block] += 1;
        ledger.record_bytes += bytes.len();
        ledger.sorter.push(
            time,
            Stored {
                block,
                start,
                end: start + bytes.len(),
                tag,
            },
        );
    }

    #[cold]
    fn begin_block(&mut self) {
        let ledger = &mut self.ledger;
        ledger.filling = ledger.vacant_blocks.pop().unwrap_or_else(|| {
            self.blocks.push(Vec::with_capacity(BLOCK_BYTES));
            ledger.records_in_block.push(0);
            self.blocks.len() - 1
        });
        self.blocks[ledger.filling].clear();
    }

    /// Releases the records no later than `watermark`, oldest first; `u64::MAX` releases all.
    ///
    /// Records that the iterator has not yielded when it is dropped stay in the queue.
    ///
    /// Released bytes are lent until the next change to the queue:
    ///
    /// ```
    /// # let mut queue = perfev_record::order::Queue::new();
    /// queue.push(1, (), b"old");
    /// let old = queue.release(1).next().unwrap();
    /// assert_eq!(old.bytes(), b"old");
    /// queue.push(2, (), b"new");
    /// ```
    ///
    /// ```compile_fail,E0499
    /// # let mut queue = perfev_record::order::Queue::new();
    /// queue.push(1, (), b"old");
    /// let old = queue.release(1).next().unwrap();
    /// queue.push(2, (), b"new");
    /// assert_eq!(old.bytes(), b"old");
    /// ```
    #[inline]
    pub fn release(&mut self, watermark: u64) -> Release<'_, T> {
        Release {
            blocks: &self.blocks,
            ledger: &mut self.ledger,
            watermark,
        }
    }

    /// The time of the oldest record.
    #[must_use]
    pub fn oldest(&self) -> Option<u64> {
        self.ledger.sorter.oldest()
    }

    /// The number of records held.
    #[must_use]
    pub fn len(&self) -> usize {
        self.ledger.sorter.len()
    }

    /// Whether no record is held.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.ledger.sorter.is_empty()
    }

    /// The total length of the records held.
    #[must_use]
    pub fn bytes_held(&self) -> usize {
        self.ledger.record_bytes
    }
}

impl<T: Copy> Default for Queue<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The iterator of [`Queue::release`].
#[derive(Debug)]
#[must_use = "records are released only as the iterator yields them"]
pub struct Release<'a, T> {
    blocks: &'a [Vec<u8>],
    ledger: &'a mut Ledger<T>,
    watermark: u64,
}

impl<'a, T: Copy> Iterator for Release<'a, T> {
    type Item = Released<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let ledger = &mut *self.ledger;
        let (
            time,
            Stored {
                block,
                start,
                end,
                tag,
            },
        ) = ledger.sorter.pop(self.watermark)?;
        ledger.record_bytes -= end - start;
        ledger.records_in_block[block] -= 1;
        if ledger.records_in_block[block] == 0 {
            ledger.vacant_blocks.push(block);
            if ledger.filling == block {
                ledger.filling = END;
            }
        }
        Some(Released {
            time,
            tag,
            bytes: &self.blocks[block][start..end],
        })
    }
}

impl<T: Copy> FusedIterator for Release<'_, T> {}

/// A record on its way out of a [`Queue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Released<'a, T> {
    time: u64,
    tag: T,
    bytes: &'a [u8],
}

impl<'a, T: Copy> Released<'a, T> {
    /// The time it was pushed with.
    #[must_use]
    pub fn time(&self) -> u64 {
        self.time
    }

    /// The tag it was pushed with.
    #[must_use]
    pub fn tag(&self) -> T {
        self.tag
    }

    /// Its bytes.
    #[must_use]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    fn next_random(state: &mut u64) -> u64 {
        *state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        *state >> 33
    }

    #[test]
    fn releases_what_a_stable_sort_would() {
        for mut seed in 0..40 {
            let mut queue = Queue::new();
            let mut model: Vec<(u64, u32, Vec<u8>)> = Vec::new();
            let mut time = 0;
            for tag in 0..600 {
                let roll = next_random(&mut seed);
                time = if roll.is_multiple_of(7) {
                    roll % 50
                } else {
                    time + roll % 2
                };
                let len = if roll.is_multiple_of(97) {
                    70_000
                } else {
                    roll % 3000
                };
                let bytes = vec![tag as u8; len as usize];
                queue.push(time, tag, &bytes);
                model.push((time, tag, bytes));
                if tag % 25 != 24 {
                    continue;
                }
                let watermark = if tag == 599 {
                    u64::MAX
                } else {
                    next_random(&mut seed) % 60
                };
                model.sort_by_key(|record| record.0);
                let due = model.partition_point(|record| record.0 <= watermark);
                let released = queue.release(watermark);
                let released = released.map(|r| (r.time(), r.tag(), r.bytes().to_vec()));
                assert!(released.eq(model.drain(..due)));
                assert_eq!(
                    (queue.len(), queue.is_empty()),
                    (model.len(), model.is_empty())
                );
                assert_eq!(queue.oldest(), model.first().map(|record| record.0));
                assert_eq!(queue.bytes_held(), model.iter().map(|r| r.2.len()).sum());
            }
            assert!(queue.is_empty());
        }
    }

    #[test]
    fn a_record_from_the_far_future_pins_only_its_own_block() {
        let mut queue = Queue::new();
        queue.push(u64::MAX, (), b"stuck");
        for round in 0..2_000 {
            for time in [2, 3, 0, 1] {
                queue.push(round * 4 + time, (), &[0; 1000]);
            }
            assert_eq!(queue.release(round * 4 + 3).count(), 4);
        }
        assert_eq!(queue.blocks.len(), 2);
        assert_eq!(queue.ledger.sorter.nodes.len(), 5);
    }

    #[test]
    fn a_sorter_pays_for_each_item_and_each_run() {
        let mut sorter = Sorter::new();
        for time in [1, 2, 2, 5, 0, 3, 1] {
            sorter.push(time, 0_u64);
        }
        let item = size_of::<Node<u64>>() + size_of::<usize>();
        assert_eq!(sorter.bytes_held(), 7 * item + 3 * size_of::<Head>());
    }

    #[test]
    fn a_block_is_filled_to_its_last_byte() {
        let mut queue = Queue::new();
        queue.push(1, (), &vec![0; 65_528]);
        queue.push(2, (), &[0; 8]);
        assert_eq!(queue.blocks.len(), 1);
    }

    #[test]
    fn records_not_taken_stay_queued() {
        let mut queue = Queue::new();
        queue.push(2, 'b', &[]);
        queue.push(1, 'a', &[]);
        assert_eq!(
            queue.release(9).next().map(|record| record.tag()),
            Some('a')
        );
        assert_eq!(
            queue.release(9).next().map(|record| record.tag()),
            Some('b')
        );
    }
}

//! The reader's memory. Input is read straight into blocks, and records stay where they landed
//! until they have been yielded, so sorting copies nothing.

use std::fmt;

use perfev_record::{Endian, ParseError, RawRecord};

/// Twice the largest record.
pub(super) const BLOCK_BYTES: usize = 128 << 10;

/// With less room than this at a block's end, a read is not worth making.
const MIN_READ_BYTES: usize = 16 << 10;

/// Where a record lies in memory, and where it lay in the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) offset: u64,
    block: u32,
    start: u32,
}

/// The bytes of a stream that have been read but not yet framed. It holds its block.
#[derive(Debug)]
pub(super) struct Window {
    block: usize,
    start: usize,
    end: usize,
}

impl Window {
    pub(super) fn len(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub(super) fn slot(&self, offset: u64) -> Slot {
        Slot {
            offset,
            block: self.block as u32,
            start: self.start as u32,
        }
    }

    #[inline]
    pub(super) fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }
}

pub(super) fn new_block() -> Box<[u8]> {
    vec![0; BLOCK_BYTES].into()
}

struct Block {
    bytes: Box<[u8]>,
    holders: usize,
}

#[derive(Default)]
pub(super) struct Blocks {
    blocks: Vec<Block>,
    vacant: Vec<usize>,
}

impl Blocks {
    /// An empty window in a block of its own.
    pub(super) fn window(&mut self) -> Window {
        let block = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(Block {
                bytes: Box::default(),
                holders: 0,
            });
            self.blocks.len() - 1
        });
        if self.blocks[block].bytes.is_empty() {
            self.blocks[block].bytes = new_block();
        }
        self.blocks[block].holders = 1;
        Window {
            block,
            start: 0,
            end: 0,
        }
    }

    #[inline]
    pub(super) fn bytes(&self, window: &Window) -> &[u8] {
        &self.blocks[window.block].bytes[window.start..window.end]
    }

    #[inline]
    pub(super) fn piece(&self, slot: Slot, len: usize) -> &[u8] {
        &self.blocks[slot.block as usize].bytes[slot.start as usize..][..len]
    }

    #[inline]
    pub(super) fn record(&self, slot: Slot, endian: Endian) -> Result<RawRecord<'_>, ParseError> {
        let bytes = &self.blocks[slot.block as usize].bytes[slot.start as usize..];
        RawRecord::split_first(bytes, endian).map(|(raw, _)| raw)
    }

    /// Keeps a record in memory until [`release`](Self::release). Otherwise it lasts only until
    /// the next [`fill`](Self::fill).
    #[inline]
    pub(super) fn hold(&mut self, slot: Slot) {
        self.blocks[slot.block as usize].holders += 1;
    }

    #[inline]
    pub(super) fn release(&mut self, slot: Slot) {
        let block = &mut self.blocks[slot.block as usize];
        block.holders -= 1;
        if block.holders == 0 {
            self.vacant.push(slot.block as usize);
        }
    }

    #[cold]
    pub(super) fn free_vacant(&mut self) {
        for &block in &self.vacant {
            self.blocks[block].bytes = Box::default();
        }
    }

    pub(super) fn bytes_in_use(&self) -> usize {
        (self.blocks.len() - self.vacant.len()) * BLOCK_BYTES
    }

    /// Extends `window`, which is no longer than a record, by the bytes that `produce` writes
    /// to its block, from the given index on. `produce` may look at other windows. With
    /// `is_repeated`, it also writes the window's bytes if they are to start the block.
    pub(super) fn fill<E>(
        &mut self,
        window: &mut Window,
        is_repeated: bool,
        produce: impl FnOnce(&Self, &mut Box<[u8]>, usize) -> Result<usize, E>,
    ) -> Result<usize, E> {
        self.make_room(window, is_repeated);
        let mut bytes = std::mem::take(&mut self.blocks[window.block].bytes);
        let produced = produce(self, &mut bytes, window.end);
        self.blocks[window.block].bytes = bytes;
        produced.inspect(|count| window.end += count)
    }

    fn make_room(&mut self, window: &mut Window, is_repeated: bool) {
        let (len, start) = (window.len(), window.start);
        let to_copy = start..if is_repeated { start } else { window.end };
        if self.blocks[window.block].holders == 1 {
            if window.start > 0 {
                self.blocks[window.block].bytes.copy_within(to_copy, 0);
                (window.start, window.end) = (0, len);
            }
        } else if BLOCK_BYTES - window.end < MIN_READ_BYTES {
            let old = std::mem::replace(window, self.window()).block;
            let mut bytes = std::mem::take(&mut self.blocks[window.block].bytes);
            window.end = len;
            bytes[..to_copy.len()].copy_from_slice(&self.blocks[old].bytes[to_copy]);
            self.blocks[window.block].bytes = bytes;
            self.blocks[old].holders -= 1;
        }
    }
}

impl fmt::Debug for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocks")
            .field("bytes_in_use", &self.bytes_in_use())
            .finish()
    }
}

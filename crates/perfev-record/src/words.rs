//! Arrays of `u64` that stay in the record.

use core::iter::FusedIterator;
use core::slice;

use crate::Endian;
use crate::describe::{Describe, Out, Value};

/// An iterator over 64-bit values in a record, which may be unaligned or in the other byte order.
#[derive(Clone)]
#[must_use = "iterators are lazy"]
pub struct Words<'a> {
    words: slice::Iter<'a, [u8; 8]>,
    endian: Endian,
}

impl<'a> Words<'a> {
    #[inline(always)]
    pub(crate) fn new(words: &'a [[u8; 8]], endian: Endian) -> Self {
        Self {
            words: words.iter(),
            endian,
        }
    }
}

impl Iterator for Words<'_> {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        self.words.next().map(|word| self.endian.u64(*word))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.words.size_hint()
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<u64> {
        self.words.nth(n).map(|word| self.endian.u64(*word))
    }

    // Deciding the byte order outside the loop lets it vectorise.
    #[inline]
    fn fold<B, F: FnMut(B, u64) -> B>(self, init: B, f: F) -> B {
        match self.endian {
            Endian::Little => self
                .words
                .map(|word| u64::from_le_bytes(*word))
                .fold(init, f),
            Endian::Big => self
                .words
                .map(|word| u64::from_be_bytes(*word))
                .fold(init, f),
        }
    }
}

impl DoubleEndedIterator for Words<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<u64> {
        self.words.next_back().map(|word| self.endian.u64(*word))
    }
}

impl ExactSizeIterator for Words<'_> {}
impl FusedIterator for Words<'_> {}

impl Describe for Words<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        for word in self.clone() {
            out.put("", Value::Hex(word));
        }
    }
}
described!(List: Words<'_>);

//! Checked reads from untrusted bytes.

use crate::Endian;

/// Bytes and the order of the integers in them.
///
/// Reads past the end give zero. That is the meaning of a short attr; records never get there,
/// because their lengths are checked before a view exists.
#[derive(Clone, Copy)]
pub(crate) struct Wire<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) endian: Endian,
}

impl<'a> Wire<'a> {
    #[inline(always)]
    pub(crate) fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { bytes, endian }
    }

    #[inline(always)]
    pub(crate) fn rest(self, at: usize) -> &'a [u8] {
        self.bytes.get(at..).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn slice(self, at: usize, len: usize) -> &'a [u8] {
        self.rest(at).get(..len).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn array<const N: usize>(self, at: usize) -> [u8; N] {
        self.rest(at).first_chunk().copied().unwrap_or([0; N])
    }

    #[inline(always)]
    pub(crate) fn u16(self, at: usize) -> u16 {
        self.endian.u16(self.array(at))
    }

    #[inline(always)]
    pub(crate) fn u32(self, at: usize) -> u32 {
        self.endian.u32(self.array(at))
    }

    #[inline(always)]
    pub(crate) fn u64(self, at: usize) -> u64 {
        self.endian.u64(self.array(at))
    }
}

/// Consumes bytes from the front. Every method gives `None` where too few remain.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endian,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(crate) fn new(rest: &'a [u8], endian: Endian) -> Self {
        Self { rest, endian }
    }

    #[inline(always)]
    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }

    #[inline(always)]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        let (value, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(self.endian.u32(*value))
    }

    #[inline(always)]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        let (value, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(self.endian.u64(*value))
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, len: u64) -> Option<&'a [u8]> {
        let (bytes, rest) = self.rest.split_at_checked(usize::try_from(len).ok()?)?;
        self.rest = rest;
        Some(bytes)
    }

    #[inline(always)]
    pub(crate) fn words(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        let words = self
            .rest
            .as_chunks()
            .0
            .get(..usize::try_from(count).ok()?)?;
        self.rest = self.rest.get(words.len() * 8..)?;
        Some(words)
    }

    /// A count, then that many words.
    #[inline(always)]
    pub(crate) fn counted_words(&mut self) -> Option<&'a [[u8; 8]]> {
        let count = self.u64()?;
        self.words(count)
    }
}

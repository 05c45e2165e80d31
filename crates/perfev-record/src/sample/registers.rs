//! Sampled registers and stack memory: what an unwinder needs.

use perfev_sys as sys;

use crate::cursor::Cursor;
use crate::describe::{Describe, Out, Value};
use crate::{Arch, Endian, Words};

/// Set in the ABI word when vector registers follow the ordinary ones.
pub(crate) const ABI_SIMD: u64 = sys::PERF_SAMPLE_REGS_ABI_SIMD;
pub(crate) const ABI_KNOWN: u64 = RegisterAbi::BITS_32.0 | RegisterAbi::BITS_64.0 | ABI_SIMD;

open_enum! {
    /// The width of the code whose registers were sampled.
    RegisterAbi(u64) {
        /// 32-bit code.
        BITS_32 = sys::PERF_SAMPLE_REGS_ABI_32 => "32",
        /// 64-bit code.
        BITS_64 = sys::PERF_SAMPLE_REGS_ABI_64 => "64",
    }
}

/// The registers that the attr's mask selects.
///
/// Their numbers depend on the architecture, which a record does not state; [`Arch`] names them.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    abi: u64,
    mask: u64,
    /// The values, then the vector registers if there are any.
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Registers<'a> {
    /// Reads what follows an ABI word other than "none". `count` is the number of bits in `mask`.
    #[inline(always)]
    pub(crate) fn read(cursor: &mut Cursor<'a>, abi: u64, mask: u64, count: u8) -> Option<Self> {
        let mut len = u64::from(count);
        if abi & ABI_SIMD != 0 {
            len += simd_words(*cursor, len)?;
        }
        Some(Self {
            abi,
            mask,
            words: cursor.words(len)?,
            endian: cursor.endian(),
        })
    }

    #[inline]
    fn split(&self) -> (&'a [[u8; 8]], &'a [[u8; 8]]) {
        if self.abi & ABI_SIMD == 0 {
            return (self.words, &[]);
        }
        self.words
            .split_at_checked(self.mask.count_ones() as usize)
            .unwrap_or_default()
    }

    /// The width of the sampled code.
    #[inline]
    #[must_use]
    pub fn abi(&self) -> RegisterAbi {
        RegisterAbi(self.abi & !ABI_SIMD)
    }

    /// A bit for each register number that is present.
    #[inline]
    #[must_use]
    pub fn mask(&self) -> u64 {
        self.mask
    }

    /// The value of the register with the kernel's number `index`, if it was sampled.
    #[inline]
    #[must_use]
    pub fn get(&self, index: u32) -> Option<u64> {
        let bit = 1_u64
            .checked_shl(index)
            .filter(|bit| self.mask & bit != 0)?;
        let word = self
            .words
            .get((self.mask & (bit - 1)).count_ones() as usize)?;
        Some(self.endian.u64(*word))
    }

    /// The value of a register named as [`Arch::register`] accepts it, if it was sampled.
    #[must_use]
    pub fn by_name(&self, arch: Arch, name: &str) -> Option<u64> {
        self.get(arch.register(name)?)
    }

    /// The values, by rising register number.
    #[inline]
    pub fn values(&self) -> Words<'a> {
        Words::new(self.split().0, self.endian)
    }

    /// Each register's number and value.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u32, u64)> + Clone + use<'a> {
        let mut mask = self.mask;
        self.values().map(move |value| {
            let index = mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
            (index, value)
        })
    }

    /// Each register's name, number and value.
    pub fn named(
        &self,
        arch: Arch,
    ) -> impl ExactSizeIterator<Item = (Option<&'static str>, u32, u64)> + Clone + use<'a> {
        self.iter()
            .map(move |(index, value)| (arch.register_name(index), index, value))
    }

    /// The vector and predicate registers, if they were sampled.
    #[must_use]
    pub fn simd(&self) -> Option<SimdRegisters<'a>> {
        SimdRegisters::read(&mut Cursor::new(self.split().1.as_flattened(), self.endian))
    }
}

/// The length of the vector block that follows `count` ordinary registers.
#[cold]
fn simd_words(mut cursor: Cursor<'_>, count: u64) -> Option<u64> {
    cursor.words(count)?;
    let before = cursor.remaining();
    SimdRegisters::read(&mut cursor)?;
    Some((before - cursor.remaining()) as u64 / 8)
}

/// Vector and predicate registers, in the order of the bits in the attr's SIMD masks.
#[derive(Clone, Copy)]
pub struct SimdRegisters<'a> {
    vectors: &'a [[u8; 8]],
    vector_words: usize,
    predicates: &'a [[u8; 8]],
    predicate_words: usize,
    endian: Endian,
}

impl<'a> SimdRegisters<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (vectors, vector_words) = (cursor.u64()?, cursor.u64()?);
        let (predicates, predicate_words) = (cursor.u64()?, cursor.u64()?);
        Some(Self {
            vectors: cursor.words(vectors.checked_mul(vector_words)?)?,
            vector_words: usize::try_from(vector_words).ok()?,
            predicates: cursor.words(predicates.checked_mul(predicate_words)?)?,
            predicate_words: usize::try_from(predicate_words).ok()?,
            endian: cursor.endian(),
        })
    }

    fn split(
        &self,
        words: &'a [[u8; 8]],
        each: usize,
    ) -> impl ExactSizeIterator<Item = Words<'a>> + Clone + use<'a> {
        let endian = self.endian;
        words
            .chunks(each.max(1))
            .map(move |register| Words::new(register, endian))
    }

    /// Each vector register's 64-bit parts, lowest first.
    pub fn vectors(&self) -> impl ExactSizeIterator<Item = Words<'a>> + Clone + use<'a> {
        self.split(self.vectors, self.vector_words)
    }

    /// Each predicate register's 64-bit parts, lowest first.
    pub fn predicates(&self) -> impl ExactSizeIterator<Item = Words<'a>> + Clone + use<'a> {
        self.split(self.predicates, self.predicate_words)
    }
}

/// A copy of the user stack, from the stack pointer upwards.
#[derive(Clone, Copy)]
pub struct UserStack<'a> {
    data: &'a [u8],
    capacity: usize,
}

impl<'a> UserStack<'a> {
    /// Reads what follows a size other than zero.
    #[inline(always)]
    pub(crate) fn read(cursor: &mut Cursor<'a>, size: u64) -> Option<Self> {
        let room = cursor.bytes(size)?;
        let data = room.get(..usize::try_from(cursor.u64()?).ok()?)?;
        Some(Self {
            data,
            capacity: room.len(),
        })
    }

    /// The bytes that the kernel could copy.
    #[inline]
    #[must_use]
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The room that the record had for them.
    #[inline]
    #[must_use]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether the copy filled its room, so that the stack probably goes on beyond it.
    #[inline]
    #[must_use]
    pub fn is_full(&self) -> bool {
        self.data.len() == self.capacity
    }
}

impl Describe for Registers<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("abi", Value::Label(&self.abi()));
        out.put("mask", Value::Hex(self.mask));
        out.put("values", Value::List(&self.values()));
        out.nested("simd", self.simd());
    }
}

impl Describe for SimdRegisters<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        let vectors = self.split(self.vectors, self.vector_words);
        let predicates = self.split(self.predicates, self.predicate_words);
        for (key, registers) in [("vectors", vectors), ("predicates", predicates)] {
            out.list(key, |out| {
                registers
                    .clone()
                    .for_each(|parts| out.put("", Value::List(&parts)))
            });
        }
    }
}

impl Describe for UserStack<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.uint("capacity", self.capacity as u64);
        out.put("data", Value::Bytes(self.data));
    }
}

described!(Map: Registers<'_>, SimdRegisters<'_>, UserStack<'_>);

//! Positions of the header's bitfields, in both byte orders.
//!
//! C compilers allocate bitfields from the lowest bit on little-endian machines and from the
//! highest on big-endian ones. To read another machine's word, load it as an integer in that
//! machine's byte order, then use the methods that end in `_in`:
//!
//! ```
//! use perfev_sys::bits::{ByteOrder, attr};
//!
//! let flags = u64::from_be_bytes([0x80, 0, 0, 0, 0, 0, 0, 0]);
//! assert_eq!(attr::DISABLED.get_in(flags, ByteOrder::Big), 1);
//! assert_eq!(attr::DISABLED.set_in(0, 1, ByteOrder::Little), 1);
//! ```

pub use crate::generated::words::*;

/// The parts of [`perf_sample_weight::full`](crate::perf_sample_weight::full) under
/// [`PERF_SAMPLE_WEIGHT_STRUCT`](crate::PERF_SAMPLE_WEIGHT_STRUCT).
pub mod weight {
    use super::Field;

    /// The first weight, usually a load's latency.
    pub const VAR1_DW: Field = Field::new(32, 0, 0);
    /// The second weight, usually the instruction's latency.
    pub const VAR2_W: Field = Field::new(16, 32, 32);
    /// The third weight, whose meaning depends on the PMU.
    pub const VAR3_W: Field = Field::new(16, 48, 48);

    /// Every field with its C name.
    pub const ALL: &[(&str, Field)] =
        &[("var1_dw", VAR1_DW), ("var2_w", VAR2_W), ("var3_w", VAR3_W)];
}

/// The byte order of the machine that wrote a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

impl ByteOrder {
    /// The byte order of the compile target.
    pub const NATIVE: Self = if cfg!(target_endian = "big") {
        Self::Big
    } else {
        Self::Little
    };
}

/// Where a bitfield lies in its word. A 32-bit word is passed zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    width: u8,
    little_shift: u8,
    big_shift: u8,
}

impl Field {
    pub(crate) const fn new(width: u8, little_shift: u8, big_shift: u8) -> Self {
        Self {
            width,
            little_shift,
            big_shift,
        }
    }

    /// The number of bits.
    #[inline]
    #[must_use]
    pub const fn width(self) -> u32 {
        self.width as u32
    }

    /// The largest value that the field holds.
    #[inline]
    #[must_use]
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    /// The field's bits in a native word.
    #[inline]
    #[must_use]
    pub const fn mask(self) -> u64 {
        self.mask_in(ByteOrder::NATIVE)
    }

    /// The field's value in a native word.
    #[inline]
    #[must_use]
    pub const fn get(self, word: u64) -> u64 {
        self.get_in(word, ByteOrder::NATIVE)
    }

    /// Whether the field is nonzero in a native word.
    #[inline]
    #[must_use]
    pub const fn is_set(self, word: u64) -> bool {
        word & self.mask() != 0
    }

    /// A native `word` with the field replaced. As in C, only the low bits of `value` are kept.
    #[inline]
    #[must_use]
    pub const fn set(self, word: u64, value: u64) -> u64 {
        self.set_in(word, value, ByteOrder::NATIVE)
    }

    /// The position of the field's lowest bit on a machine of the given byte order.
    #[inline]
    #[must_use]
    pub const fn shift_in(self, order: ByteOrder) -> u32 {
        match order {
            ByteOrder::Little => self.little_shift as u32,
            ByteOrder::Big => self.big_shift as u32,
        }
    }

    /// Like [`mask`](Self::mask), for a machine of the given byte order.
    #[inline]
    #[must_use]
    pub const fn mask_in(self, order: ByteOrder) -> u64 {
        self.max() << self.shift_in(order)
    }

    /// Like [`get`](Self::get), for a machine of the given byte order.
    #[inline]
    #[must_use]
    pub const fn get_in(self, word: u64, order: ByteOrder) -> u64 {
        (word >> self.shift_in(order)) & self.max()
    }

    /// Like [`set`](Self::set), for a machine of the given byte order.
    #[inline]
    #[must_use]
    pub const fn set_in(self, word: u64, value: u64, order: ByteOrder) -> u64 {
        (word & !self.mask_in(order)) | ((value & self.max()) << self.shift_in(order))
    }
}

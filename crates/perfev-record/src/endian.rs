//! Byte order, chosen at run time.

use perfev_sys::bits::{ByteOrder, Field};
use zerocopy::byteorder::{BE, LE, U16, U32, U64};

/// The byte order of the machine that wrote the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

macro_rules! conversions {
    ($($int:ident, $to_bytes:ident, $wire:ident, $size:literal;)*) => {$(
        #[doc = concat!("Reads a `", stringify!($int), "` stored in this order.")]
        #[inline(always)]
        #[must_use]
        pub const fn $int(self, bytes: [u8; $size]) -> $int {
            match self {
                Self::Little => $wire::<LE>::from_bytes(bytes).get(),
                Self::Big => $wire::<BE>::from_bytes(bytes).get(),
            }
        }

        #[doc = concat!("Stores a `", stringify!($int), "` in this order.")]
        #[inline]
        #[must_use]
        pub const fn $to_bytes(self, value: $int) -> [u8; $size] {
            match self {
                Self::Little => $wire::<LE>::new(value).to_bytes(),
                Self::Big => $wire::<BE>::new(value).to_bytes(),
            }
        }
    )*};
}

impl Endian {
    /// This machine's order, which is that of live ring buffers.
    pub const NATIVE: Self = if cfg!(target_endian = "big") {
        Self::Big
    } else {
        Self::Little
    };

    /// The other order.
    #[inline]
    #[must_use]
    pub const fn swapped(self) -> Self {
        match self {
            Self::Little => Self::Big,
            Self::Big => Self::Little,
        }
    }

    conversions! {
        u16, u16_bytes, U16, 2;
        u32, u32_bytes, U32, 4;
        u64, u64_bytes, U64, 8;
    }

    /// Splits a word that holds two `u32`, such as a pid and a tid.
    #[inline(always)]
    pub(crate) const fn u32_pair(self, [a, b, c, d, e, f, g, h]: [u8; 8]) -> (u32, u32) {
        (self.u32([a, b, c, d]), self.u32([e, f, g, h]))
    }

    /// Moves a word's C bitfields from where this order's compilers put them to where those of
    /// `to` do. Bits outside `fields` are taken for one-bit flags that a newer kernel added.
    #[inline]
    pub(crate) fn move_bitfields(self, word: u64, to: Self, fields: &[(&str, Field)]) -> u64 {
        if self == to {
            return word;
        }
        fields
            .iter()
            .fold(word.reverse_bits(), |moved, (_, field)| {
                field.set_in(moved, field.get_in(word, self.order()), to.order())
            })
    }

    fn order(self) -> ByteOrder {
        match self {
            Self::Little => ByteOrder::Little,
            Self::Big => ByteOrder::Big,
        }
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Endian {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::Little => "little",
            Self::Big => "big",
        })
    }
}

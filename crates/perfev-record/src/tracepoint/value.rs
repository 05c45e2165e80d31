//! The values of a tracepoint's fields.

use core::fmt;

use super::{Class, Scalar, Shape};
use crate::cursor::Wire;
use crate::describe::{self, Describe, HexBytes, Out};
use crate::{Endian, Text};

/// The value of a tracepoint's field. Strings and arrays stay in the payload.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// An unsigned integer of any width.
    Unsigned(u64),
    /// A signed integer of any width.
    Signed(i64),
    /// An address. What it points to is not in the payload, even if that is a string.
    Pointer(u64),
    /// An array of `char`, up to its first NUL.
    Text(Text<'a>),
    /// An array of integers or addresses.
    Array(Array<'a>),
    /// An array of unsigned bytes, a structure, or elements whose width the format does not show.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], shape: Shape, endian: Endian) -> Self {
        match shape {
            Shape::Scalar(scalar) => scalar.read(bytes, endian),
            Shape::Array(element) => Self::Array(Array {
                bytes,
                element,
                endian,
            }),
            Shape::Text => Self::Text(Text::new(bytes)),
            Shape::Bytes => Self::Bytes(bytes),
        }
    }

    /// The number, if it is one and is not negative.
    #[inline]
    #[must_use]
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(value) | Self::Pointer(value) => Some(value),
            Self::Signed(value) => value.try_into().ok(),
            _ => None,
        }
    }

    /// The number, if it is one and fits.
    #[inline]
    #[must_use]
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Signed(value) => Some(value),
            _ => self.as_u64()?.try_into().ok(),
        }
    }

    /// The string, if it is one.
    #[inline]
    #[must_use]
    pub fn as_text(&self) -> Option<Text<'a>> {
        match *self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The array, if it is one.
    #[inline]
    #[must_use]
    pub fn as_array(&self) -> Option<Array<'a>> {
        match *self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    fn described(&self) -> describe::Value<'_> {
        match self {
            Self::Unsigned(value) => describe::Value::Uint(*value),
            Self::Signed(value) => describe::Value::Int(*value),
            Self::Pointer(value) => describe::Value::Hex(*value),
            Self::Text(text) => describe::Value::Text(*text),
            Self::Array(array) => describe::Value::List(array),
            Self::Bytes(bytes) => describe::Value::Bytes(bytes),
        }
    }
}

impl Scalar {
    #[inline]
    fn read(self, bytes: &[u8], endian: Endian) -> Value<'static> {
        let wire = Wire::new(bytes, endian);
        let bits = match self.width {
            1 => u8::from_ne_bytes(wire.array(0)).into(),
            2 => wire.u16(0).into(),
            4 => wire.u32(0).into(),
            _ => wire.u64(0),
        };
        let spare = 64 - 8 * u32::from(self.width);
        match self.class {
            Class::Unsigned => Value::Unsigned(bits),
            Class::Signed => Value::Signed((bits << spare) as i64 >> spare),
            Class::Pointer => Value::Pointer(bits),
        }
    }
}

/// An array of integers or addresses. One with several dimensions is flattened.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    bytes: &'a [u8],
    element: Scalar,
    endian: Endian,
}

impl<'a> Array<'a> {
    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether there are no elements.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element at `index`.
    #[inline]
    #[must_use]
    pub fn get(&self, index: usize) -> Option<Value<'static>> {
        let bytes = self
            .bytes
            .chunks_exact(self.element.width.into())
            .nth(index)?;
        Some(self.element.read(bytes, self.endian))
    }

    /// The elements.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Value<'static>> + ExactSizeIterator + Clone + use<'a> {
        let Self {
            bytes,
            element,
            endian,
        } = *self;
        bytes
            .chunks_exact(element.width.into())
            .map(move |bytes| element.read(bytes, endian))
    }

    /// The elements as they are stored.
    #[inline]
    #[must_use]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Describe for Array<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        for element in self.iter() {
            out.put("", element.described());
        }
    }
}
described!(List: Array<'_>);

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Bytes(bytes) => HexBytes(bytes).fmt(f),
            _ => self.described().fmt(f),
        }
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.described().serialize(serializer)
    }
}

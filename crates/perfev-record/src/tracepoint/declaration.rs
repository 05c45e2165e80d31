//! From a field's C declaration to the way its bytes are read.

use alloc::string::String;
use core::fmt;

use super::{Class, Place, Scalar, Shape};

/// A declaration such as `unsigned long args[6]`, in its three parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Declaration {
    pub(super) c_type: String,
    pub(super) name: String,
    /// With their brackets; empty if the field is no array.
    dimensions: String,
}

fn is_name_char(c: char) -> bool {
    !c.is_whitespace() && !matches!(c, '*' | '[' | ']')
}

/// Splits off the bracketed groups at the end of `text`. They hold C expressions, which may nest.
fn split_dimensions(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    for (index, c) in text.char_indices().rev() {
        match c {
            ']' => depth += 1,
            '[' => depth = depth.checked_sub(1)?,
            _ if depth == 0 && !c.is_whitespace() => {
                return Some(text.split_at(index + c.len_utf8()));
            }
            _ => {}
        }
    }
    None
}

impl Declaration {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (rest, dimensions) = split_dimensions(text)?;
        let c_type = rest.trim_end_matches(is_name_char);
        let (name, c_type) = (&rest[c_type.len()..], c_type.trim());
        (!name.is_empty() && !c_type.is_empty()).then(|| Self {
            c_type: c_type.into(),
            name: name.into(),
            dimensions: dimensions.trim().into(),
        })
    }

    /// The words of the type, without qualifiers that do not affect its size.
    fn words(&self) -> impl Iterator<Item = &str> {
        let qualifier = |word: &str| {
            matches!(
                word,
                "" | "const" | "volatile" | "signed" | "unsigned" | "__data_loc" | "__rel_loc"
            )
        };
        self.c_type
            .split(|c| !is_name_char(c))
            .filter(move |word| !qualifier(word))
    }

    fn has_word(&self, word: &str) -> bool {
        self.c_type
            .split(|c| !is_name_char(c))
            .any(|own| own == word)
    }

    fn is_pointer(&self) -> bool {
        self.c_type.contains('*')
    }

    fn is_aggregate(&self) -> bool {
        !self.is_pointer() && (self.has_word("struct") || self.has_word("union"))
    }

    /// Whether the type is as wide as the kernel's `long`.
    fn is_long(&self) -> bool {
        let longs = self.words().filter(|&word| word == "long").count();
        let alias = |word| {
            matches!(
                word,
                "size_t" | "ssize_t" | "ulong" | "uintptr_t" | "cpumask_t"
            )
        };
        self.is_pointer() || longs == 1 || self.words().any(alias)
    }

    /// The size of the kernel's `long`, if a field of this type and size reveals it.
    pub(super) fn long_size(&self, size: u32) -> Option<u8> {
        let scalar = self.dimensions.is_empty() && self.place(size) == Place::Inline;
        (scalar && self.is_long() && matches!(size, 4 | 8)).then_some(size as u8)
    }

    /// Guesses for kernels so old that their formats do not say.
    pub(super) fn looks_signed(&self) -> bool {
        let signed = |word| {
            matches!(
                word,
                "int"
                    | "short"
                    | "long"
                    | "pid_t"
                    | "ssize_t"
                    | "loff_t"
                    | "s8"
                    | "s16"
                    | "s32"
                    | "s64"
            )
        };
        !self.is_pointer() && !self.has_word("unsigned") && self.words().any(signed)
    }

    /// The width that the type's name implies.
    fn named_width(&self, long_size: Option<u8>) -> Option<u8> {
        if self.is_long() {
            return long_size;
        }
        let word = self.words().next().unwrap_or("int");
        match word.trim_start_matches('_') {
            "char" | "bool" | "u8" | "s8" | "uint8_t" | "int8_t" => Some(1),
            "short" | "u16" | "s16" | "uint16_t" | "int16_t" => Some(2),
            "int" | "u32" | "s32" | "uint32_t" | "int32_t" | "pid_t" => Some(4),
            "long" | "u64" | "s64" | "uint64_t" | "int64_t" => Some(8),
            _ => None,
        }
    }

    /// The number of elements, if every dimension is a plain number.
    fn count(&self) -> Option<u32> {
        let mut groups = self.dimensions.strip_suffix(']')?.split(']');
        groups.try_fold(1_u32, |count, group| {
            count.checked_mul(group.trim().strip_prefix('[')?.trim().parse().ok()?)
        })
    }

    pub(super) fn place(&self, size: u32) -> Place {
        if self.has_word("__data_loc") {
            Place::Absolute
        } else if self.has_word("__rel_loc") {
            Place::Relative
        } else if size == 0 {
            Place::Rest
        } else {
            Place::Inline
        }
    }

    pub(super) fn shape(&self, size: u32, signed: bool, long_size: Option<u8>) -> Shape {
        let class = match signed {
            _ if self.is_pointer() => Class::Pointer,
            true => Class::Signed,
            false => Class::Unsigned,
        };
        let scalar = |width: u32| {
            (matches!(width, 1 | 2 | 4 | 8) && !self.is_aggregate()).then_some(Scalar {
                width: width as u8,
                class,
            })
        };
        let inline = self.place(size) == Place::Inline;
        if inline && self.dimensions.is_empty() && !self.c_type.ends_with(']') {
            return scalar(size).map_or(Shape::Bytes, Shape::Scalar);
        }
        if self.words().eq(["char"]) && !self.is_pointer() && !self.has_word("unsigned") {
            return Shape::Text;
        }
        let named = self.named_width(long_size).map(u32::from);
        let width = match self.count().filter(|&count| inline && count != 0) {
            Some(count) if size.is_multiple_of(count) => Some(size / count),
            // Some old kernels state the size of one element, and the rest cannot be trusted.
            Some(_) => named.or(Some(size)),
            None => named,
        };
        let width = width.filter(|&width| !inline || size.is_multiple_of(width));
        match width.and_then(scalar) {
            Some(Scalar {
                width: 1,
                class: Class::Unsigned,
            })
            | None => Shape::Bytes,
            Some(element) => Shape::Array(element),
        }
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.c_type, self.name, self.dimensions)
    }
}

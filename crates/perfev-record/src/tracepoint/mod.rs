//! Tracepoint payloads, decoded by the text in the tracepoint's `format` file.
//!
//! The text comes from tracefs or from a perf.data file, and the payload from
//! [`Sample::raw_data`](crate::Sample::raw_data). Nothing of the payload is copied.
//!
//! ```
//! use perfev_record::Endian;
//! use perfev_record::tracepoint::Format;
//!
//! let format = Format::parse(
//!     "name: wake
//!      ID: 42
//!      format:
//!          field:unsigned short common_type; offset:0; size:2; signed:0;
//!          field:short prio;                 offset:2; size:2; signed:1;
//!          field:char comm[4];               offset:4; size:4; signed:0;",
//! )?;
//! let payload = format.decode(b"\x2a\x00\xff\xffsh\0\0", Endian::Little)?;
//! assert_eq!(payload.get("prio").and_then(|value| value.as_i64()), Some(-1));
//! assert_eq!(payload.to_string(), "prio=-1 comm=sh");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A format may have [`Format::MAX_TEXT`] bytes and [`Format::MAX_FIELDS`] fields. Its `print fmt`
//! is kept as text and not evaluated, so numbers that the kernel would print as names stay numbers.

mod declaration;
mod parse;
mod payload;
mod value;

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use self::declaration::Declaration;
pub use self::parse::FormatError;
pub use self::payload::Payload;
pub use self::value::{Array, Value};

/// The names, types and positions of a tracepoint's fields.
///
/// `Display` writes it in the kernel's syntax, which [`Format::parse`] reads back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    name: String,
    id: u64,
    fields: Vec<Field>,
    print_format: Option<String>,
}

impl Format {
    /// The most bytes that a format's text may have. The kernel's longest have tens of thousands.
    pub const MAX_TEXT: usize = 1 << 20;

    /// The most fields that a format may have. The kernel's largest have about a hundred.
    pub const MAX_FIELDS: usize = 4096;

    /// The tracepoint's name, without its subsystem.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tracepoint's number, which is the `config` of its attr.
    #[must_use]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// All fields, starting with those that every tracepoint has.
    #[must_use]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The field called `name`. Look it up once, then use [`Payload::value`] for each sample.
    #[must_use]
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    /// The C format string and arguments with which the kernel prints the tracepoint.
    #[must_use]
    pub fn print_format(&self) -> Option<&str> {
        self.print_format.as_deref()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "name: {}\nID: {}\nformat:", self.name, self.id)?;
        let mut after_common = false;
        for field in &self.fields {
            if core::mem::replace(&mut after_common, field.is_common()) && !field.is_common() {
                writeln!(f)?;
            }
            let Field {
                declaration,
                offset,
                size,
                signed,
                ..
            } = field;
            let signed = u8::from(*signed);
            writeln!(
                f,
                "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};"
            )?;
        }
        match &self.print_format {
            Some(text) => writeln!(f, "\nprint fmt: {text}"),
            None => Ok(()),
        }
    }
}

/// One field of a tracepoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    declaration: Declaration,
    offset: u32,
    size: u32,
    signed: bool,
    common: bool,
    place: Place,
    shape: Shape,
}

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Place {
    /// At the field's offset.
    Inline,
    /// From the field's offset to the payload's end.
    Rest,
    /// Where the field says, counting from the payload's start: `__data_loc`.
    Absolute,
    /// Where the field says, counting from its own end: `__rel_loc`.
    Relative,
}

/// What a field's bytes mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Shape {
    Scalar(Scalar),
    Array(Scalar),
    Text,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scalar {
    /// 1, 2, 4 or 8 bytes.
    width: u8,
    class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Class {
    Unsigned,
    Signed,
    Pointer,
}

impl Field {
    /// The field's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.declaration.name
    }

    /// Its C type as the format gives it, such as `pid_t` or `__data_loc char[]`. An array has the
    /// type of its elements.
    #[must_use]
    pub fn c_type(&self) -> &str {
        &self.declaration.c_type
    }

    /// Its position in the payload.
    #[must_use]
    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    /// The bytes that it takes there. For a field of varying length, that is not the data's length.
    #[must_use]
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Whether the format calls it signed.
    #[must_use]
    pub fn is_signed(&self) -> bool {
        self.signed
    }

    /// Whether it is one of the `common_` fields that every tracepoint starts with.
    #[must_use]
    pub fn is_common(&self) -> bool {
        self.common
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Format {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut out = serializer.serialize_struct("Format", 4)?;
        out.serialize_field("name", self.name())?;
        out.serialize_field("id", &self.id)?;
        out.serialize_field("fields", self.fields())?;
        out.serialize_field("print_format", &self.print_format())?;
        out.end()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Field {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut out = serializer.serialize_struct("Field", 5)?;
        out.serialize_field("name", self.name())?;
        out.serialize_field("c_type", self.c_type())?;
        out.serialize_field("offset", &self.offset)?;
        out.serialize_field("size", &self.size)?;
        out.serialize_field("signed", &self.signed)?;
        out.end()
    }
}

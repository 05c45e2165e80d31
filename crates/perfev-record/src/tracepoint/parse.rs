//! Reads the text of a `format` file.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use super::declaration::Declaration;
use super::{Field, Format, Place};

/// Text that is not a tracepoint's format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormatError {
    line: Option<usize>,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    TooLong,
    TooManyFields,
    Missing(&'static str),
    Repeated(&'static str),
    NotANumber(&'static str),
    Declaration,
    LocatorSize,
    ControlCharacter,
    Unexpected,
}

impl FormatError {
    /// The line at fault, counting from 1.
    #[must_use]
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "tracepoint format, line {line}: ")?,
            None => f.write_str("tracepoint format: ")?,
        }
        match self.problem {
            Problem::TooLong => write!(f, "longer than the limit of {} bytes", Format::MAX_TEXT),
            Problem::TooManyFields => write!(f, "over the limit of {} fields", Format::MAX_FIELDS),
            Problem::Missing(key) => {
                write!(
                    f,
                    "`{key}:` is missing; pass the whole `format` file from tracefs"
                )
            }
            Problem::Repeated(key) => write!(f, "a second `{key}:`; pass one format at a time"),
            Problem::NotANumber(key) => write!(f, "`{key}:` needs a decimal number in range"),
            Problem::Declaration => f.write_str("expected a C type and a name after `field:`"),
            Problem::LocatorSize => f.write_str("a `__data_loc` or `__rel_loc` field has 4 bytes"),
            Problem::ControlCharacter => f.write_str("a name or type has a control character"),
            Problem::Unexpected => {
                f.write_str("expected `name:`, `ID:`, `format:`, `field:` or `print fmt:`")
            }
        }
    }
}

impl core::error::Error for FormatError {}

/// A field before the size of `long` is known.
struct Stated {
    declaration: Declaration,
    offset: u32,
    size: u32,
    signed: bool,
}

#[derive(Default)]
struct Parser {
    name: Option<String>,
    id: Option<u64>,
    fields: Vec<Stated>,
}

/// What follows `key:`, whatever the letter case and spacing.
fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (own, value) = text.split_once(':')?;
    own.trim().eq_ignore_ascii_case(key).then(|| value.trim())
}

fn number<T: FromStr>(text: &str, key: &'static str) -> Result<T, Problem> {
    text.parse().map_err(|_| Problem::NotANumber(key))
}

/// Names are printed as they are, so they must be harmless on a terminal.
fn printable(text: &str) -> Result<String, Problem> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.contains(char::is_control) {
        Err(Problem::ControlCharacter)
    } else {
        Ok(text)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T, key: &'static str) -> Result<(), Problem> {
    slot.replace(value)
        .map_or(Ok(()), |_| Err(Problem::Repeated(key)))
}

impl Stated {
    fn parse(text: &str) -> Result<Self, Problem> {
        let (declaration, properties) = text.split_once(';').unwrap_or((text, ""));
        let declaration =
            Declaration::parse(&printable(declaration)?).ok_or(Problem::Declaration)?;
        let property = |key: &'static str| {
            let value = properties.split(';').find_map(|part| after(part, key));
            value.map(|value| number::<u32>(value, key)).transpose()
        };
        let required = |key| property(key)?.ok_or(Problem::Missing(key));
        let (offset, size) = (required("offset")?, required("size")?);
        if matches!(declaration.place(size), Place::Absolute | Place::Relative) && size != 4 {
            return Err(Problem::LocatorSize);
        }
        let signed =
            property("signed")?.map_or_else(|| declaration.looks_signed(), |flag| flag != 0);
        Ok(Self {
            declaration,
            offset,
            size,
            signed,
        })
    }

    fn resolve(self, common: bool, long_size: Option<u8>) -> Field {
        let Self {
            declaration,
            offset,
            size,
            signed,
        } = self;
        let (place, shape) = (
            declaration.place(size),
            declaration.shape(size, signed, long_size),
        );
        Field {
            declaration,
            offset,
            size,
            signed,
            common,
            place,
            shape,
        }
    }
}

impl Parser {
    fn line(&mut self, line: &str) -> Result<(), Problem> {
        if let Some(text) = after(line, "field").or_else(|| after(line, "field special")) {
            if self.fields.len() == Format::MAX_FIELDS {
                return Err(Problem::TooManyFields);
            }
            self.fields.push(Stated::parse(text)?);
            Ok(())
        } else if let Some(name) = after(line, "name") {
            set_once(&mut self.name, printable(name)?, "name")
        } else if let Some(id) = after(line, "ID") {
            set_once(&mut self.id, number(id, "ID")?, "ID")
        } else if line.trim().is_empty() || after(line, "format") == Some("") {
            Ok(())
        } else {
            Err(Problem::Unexpected)
        }
    }

    fn finish(self, print_format: Option<&str>) -> Result<Format, Problem> {
        let name = self
            .name
            .filter(|name| !name.is_empty())
            .ok_or(Problem::Missing("name"))?;
        let id = self.id.ok_or(Problem::Missing("ID"))?;
        if self.fields.is_empty() {
            return Err(Problem::Missing("field"));
        }
        let long_size = self
            .fields
            .iter()
            .find_map(|field| field.declaration.long_size(field.size));
        // Further on, such a name is the tracepoint's own: a probe's arguments can have any.
        let mut common = true;
        let fields = self
            .fields
            .into_iter()
            .map(|field| {
                common = common && field.declaration.name.starts_with("common_");
                field.resolve(common, long_size)
            })
            .collect();
        Ok(Format {
            name,
            id,
            fields,
            print_format: print_format.map(String::from),
        })
    }
}

impl Format {
    /// Reads the text of a tracepoint's `format` file.
    ///
    /// The text does not state the size of the kernel's `long`, which an array of varying length
    /// may need. It is taken from the other fields; if none shows it, such an array is given as
    /// [`Value::Bytes`](super::Value::Bytes) unless [`Self::set_long_size`] is called.
    ///
    /// # Errors
    ///
    /// If the text is not a format, or exceeds [`Self::MAX_TEXT`] or [`Self::MAX_FIELDS`].
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let whole = |problem| FormatError {
            line: None,
            problem,
        };
        if text.len() > Self::MAX_TEXT {
            return Err(whole(Problem::TooLong));
        }
        let mut rest = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
        let mut parser = Parser::default();
        let mut print_format = None;
        let line_end = if rest.contains('\n') { '\n' } else { '\r' };
        for (index, line) in rest.split_inclusive(line_end).enumerate() {
            if after(line, "print fmt").is_some() {
                // It may span lines, and nothing follows it.
                print_format = after(rest, "print fmt");
                break;
            }
            parser.line(line).map_err(|problem| FormatError {
                line: Some(index + 1),
                problem,
            })?;
            rest = &rest[line.len()..];
        }
        parser.finish(print_format).map_err(whole)
    }

    /// States the size in bytes of the recording kernel's `long`. Any but 4 and 8 means unknown.
    pub fn set_long_size(&mut self, size: u8) {
        let long_size = matches!(size, 4 | 8).then_some(size);
        for field in &mut self.fields {
            field.shape = field.declaration.shape(field.size, field.signed, long_size);
        }
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        Self::parse(text)
    }
}

//! Names from the kernel, which need not be UTF-8.

use core::fmt::{self, Write};
use core::ops::Deref;

use crate::Printable;

/// A thread name, path or symbol: any bytes but NUL.
///
/// A process chooses its own name, so `Display` writes invalid UTF-8, and the characters that
/// [`Printable::escapes`] names, as escapes such as `\x1b`; the result is safe on a terminal.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// The text up to the first NUL, or all of `bytes` if there is none.
    #[inline]
    #[must_use]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(core::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |text| text.to_bytes()))
    }

    /// The bytes, without the terminator.
    #[inline]
    #[must_use]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// The text, if it is UTF-8.
    #[inline]
    #[must_use]
    pub fn to_str(&self) -> Option<&'a str> {
        core::str::from_utf8(self.0).ok()
    }

    /// Writes the text, escaping invalid bytes and the characters that `escape` picks.
    fn write(&self, f: &mut fmt::Formatter<'_>, escape: fn(char) -> bool) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    _ if !escape(c) => f.write_char(c)?,
                    '"' | '\\' => write!(f, "\\{c}")?,
                    _ if c.is_ascii() => write!(f, "\\x{:02x}", u32::from(c))?,
                    _ => write!(f, "{}", c.escape_unicode())?,
                }
            }
            for byte in chunk.invalid() {
                write!(f, "\\x{byte:02x}")?;
            }
        }
        Ok(())
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

impl PartialEq<str> for Text<'_> {
    fn eq(&self, other: &str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other.as_bytes()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_str() {
            Some(text) if !text.contains(Printable::escapes) => f.pad(text),
            _ => self.write(f, Printable::escapes),
        }
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.write(f, |c| Printable::escapes(c) || c == '"' || c == '\\')?;
        f.write_char('"')
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Text<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        /// The format has its own way to write control characters.
        struct InvalidBytesEscaped<'a>(Text<'a>);

        impl fmt::Display for InvalidBytesEscaped<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.write(f, |_| false)
            }
        }

        match self.to_str() {
            _ if !serializer.is_human_readable() => serializer.serialize_bytes(self.0),
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_str(&InvalidBytesEscaped(*self)),
        }
    }
}

//! Untrusted names as printable text.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::path::PathBuf;

/// Displays text on one line, with whatever a terminal or XML would act on or refuse escaped.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            let noncharacter = matches!(c, '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}');
            if c.is_control() || reorders || noncharacter {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// A record can hold 64 KiB of name, which would be copied for each frame or thread. The kernel's
/// own paths and symbols are shorter than this.
pub(crate) const MAX_PATH_BYTES: usize = 4096;
/// The same for a file's name, and for a thread's.
const MAX_NAME_BYTES: usize = 255;

pub(crate) fn at_most(bytes: &[u8], len: usize) -> &[u8] {
    bytes.get(..len).unwrap_or(bytes)
}

pub(crate) fn short_name(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(at_most(name, MAX_NAME_BYTES))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(unix)]
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

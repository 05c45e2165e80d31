//! Untrusted names as printable text.

use std::borrow::Cow;

pub(crate) use perfev_record::Printable;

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

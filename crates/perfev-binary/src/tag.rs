//! Ids that a recording's table of build ids cannot hold under a path.

use std::fmt;

use perfev_record::Inode;

/// A file as a mapping record gives it when it has no build id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileKey {
    major: u32,
    minor: u32,
    inode: u64,
}

impl FileKey {
    /// The inode's number.
    #[must_use]
    pub fn inode(self) -> u64 {
        self.inode
    }
}

impl From<Inode> for FileKey {
    fn from(inode: Inode) -> Self {
        Self {
            major: inode.major,
            minor: inode.minor,
            inode: inode.number,
        }
    }
}

/// What an id in a recording's table is the id of, in place of a path.
///
/// One path may stand for several files in a recording, and perf refuses a file whose path has an
/// id that is not its build id. So these ids go under names such as `[perfev jit-map 1234]`, which
/// other readers pass over. `Display` writes the name.
///
/// ```
/// use perfev_binary::Tag;
///
/// let tag = Tag::JitMap { pid: 1234 };
/// assert_eq!(Tag::parse(tag.to_string().as_bytes()), Some(tag));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tag {
    /// The build id of a mapped file.
    Build {
        /// The file.
        file: FileKey,
        /// The time of the first mapping record that it applies to.
        since: u64,
    },
    /// The [`content_id`](crate::content_id) of a mapped file.
    Content {
        /// The file.
        file: FileKey,
        /// The time of the first mapping record that it applies to.
        since: u64,
    },
    /// The id of the recorder's copy of a process's `perf-PID.map`.
    JitMap {
        /// The process, as the records know it.
        pid: u32,
    },
    /// The id of the recorder's copy of a process's `jit-PID.dump`.
    JitDump {
        /// The process, as the records know it.
        pid: u32,
    },
}

impl Tag {
    /// The id of what the recorder could not read. No file has it.
    pub const UNKNOWN_ID: [u8; 16] = [0xff; 16];

    /// The tag with this name; `None` for a path.
    #[must_use]
    pub fn parse(name: &[u8]) -> Option<Self> {
        let words = name.strip_prefix(b"[perfev ")?.strip_suffix(b"]")?;
        let words: Vec<_> = str::from_utf8(words).ok()?.split(' ').collect();
        match words[..] {
            ["jit-map", pid] => pid.parse().ok().map(|pid| Self::JitMap { pid }),
            ["jitdump", pid] => pid.parse().ok().map(|pid| Self::JitDump { pid }),
            [kind, major, minor, inode, since] => {
                let file = FileKey {
                    major: major.parse().ok()?,
                    minor: minor.parse().ok()?,
                    inode: inode.parse().ok()?,
                };
                let since = since.parse().ok()?;
                match kind {
                    "build" => Some(Self::Build { file, since }),
                    "content" => Some(Self::Content { file, since }),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, file, since) = match self {
            Self::JitMap { pid } => return write!(f, "[perfev jit-map {pid}]"),
            Self::JitDump { pid } => return write!(f, "[perfev jitdump {pid}]"),
            Self::Build { file, since } => ("build", file, since),
            Self::Content { file, since } => ("content", file, since),
        };
        let FileKey {
            major,
            minor,
            inode,
        } = file;
        write!(f, "[perfev {kind} {major} {minor} {inode} {since}]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Recordings hold these names.
    #[test]
    fn names_keep_their_stored_form() {
        let file = FileKey {
            major: 8,
            minor: 1,
            inode: 77,
        };
        for (tag, name) in [
            (Tag::Build { file, since: 0 }, "[perfev build 8 1 77 0]"),
            (Tag::Content { file, since: 9 }, "[perfev content 8 1 77 9]"),
            (Tag::JitMap { pid: 5 }, "[perfev jit-map 5]"),
            (Tag::JitDump { pid: 5 }, "[perfev jitdump 5]"),
        ] {
            assert_eq!(tag.to_string(), name);
            assert_eq!(Tag::parse(name.as_bytes()), Some(tag));
        }
        assert_eq!(Tag::parse(b"[perfev later 1 2 3 4]"), None);
    }

    /// The value is the one that xxHash publishes for no input.
    #[test]
    fn content_ids_keep_their_stored_form() {
        let id = u128::from_be_bytes(crate::content_id(&[][..]).unwrap());
        assert_eq!(id, 0x99aa_06d3_0147_98d8_6001_c324_468d_497f);
    }
}

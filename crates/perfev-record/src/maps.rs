//! The lines of `/proc/PID/maps`, which describe the mappings that no record announced.

use core::ops::Range;
use core::str;

use crate::Inode;

/// One line of a process's `/proc/PID/maps`.
///
/// ```
/// use perfev_record::MapsLine;
///
/// let maps = b"7f00-7f80 r-xp 00001000 fe:01 42     /usr/lib/libc.so.6\n";
/// let libc = MapsLine::all(maps).find(MapsLine::is_executable).unwrap();
/// assert_eq!((libc.range(), libc.file_offset()), (0x7f00..0x7f80, 0x1000));
/// assert_eq!(libc.name(), b"/usr/lib/libc.so.6");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MapsLine<'a> {
    start: u64,
    end: u64,
    access: [u8; 4],
    file_offset: u64,
    inode: Inode,
    name: &'a [u8],
}

impl<'a> MapsLine<'a> {
    /// Parses a line without its line break, or returns `None` if it describes no mapping.
    #[must_use]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (range, access, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        let (start, end) = (hex(start)?, hex(end)?);
        (start <= end).then_some(Self {
            start,
            end,
            access: access.as_bytes().try_into().ok()?,
            file_offset: hex(offset)?,
            inode: Inode {
                major: hex(major)?.try_into().ok()?,
                minor: hex(minor)?.try_into().ok()?,
                number: inode.parse().ok()?,
                generation: 0,
            },
            name: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }

    /// Every mapping of a whole `maps` or `smaps` file.
    pub fn all(file: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        file.split(|&byte| byte == b'\n').filter_map(Self::parse)
    }

    /// Its addresses. The end is never below the start.
    #[must_use]
    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Where it starts in its file, in bytes.
    #[must_use]
    pub fn file_offset(&self) -> u64 {
        self.file_offset
    }

    /// Its file's identity, without a generation. The number is 0 if it has no file.
    #[must_use]
    pub fn inode(&self) -> Inode {
        self.inode
    }

    /// Whether it may be read.
    #[must_use]
    pub fn is_readable(&self) -> bool {
        self.access[0] == b'r'
    }

    /// Whether it may be written.
    #[must_use]
    pub fn is_writable(&self) -> bool {
        self.access[1] == b'w'
    }

    /// Whether it may be executed.
    #[must_use]
    pub fn is_executable(&self) -> bool {
        self.access[2] == b'x'
    }

    /// Whether other processes see what is written to it.
    #[must_use]
    pub fn is_shared(&self) -> bool {
        self.access[3] == b's'
    }

    /// The last column as written: a path, perhaps followed by ` (deleted)`, a word such as
    /// `[heap]`, or nothing.
    #[must_use]
    pub fn name(&self) -> &'a [u8] {
        self.name
    }

    /// The [`name`](Self::name) with its line breaks, which procfs writes as `\012`.
    #[cfg(feature = "alloc")]
    #[must_use]
    pub fn path(&self) -> alloc::borrow::Cow<'a, [u8]> {
        if !self.name.contains(&b'\\') {
            return self.name.into();
        }
        let mut rest = self.name;
        let bytes = core::iter::from_fn(|| {
            let byte;
            (byte, rest) = match rest {
                [b'\\', b'0', b'1', b'2', rest @ ..] => (b'\n', rest),
                [byte, rest @ ..] => (*byte, rest),
                [] => return None,
            };
            Some(byte)
        });
        bytes.collect()
    }
}

//! Memory mappings.

use super::Side;
use crate::raw::misc;
use crate::{CpuMode, RecordKind, Text};

pub(crate) const MAX_BUILD_ID: usize = 20;
/// Where an MMAP record has its file name, and MMAP2 its inode or build id.
pub(crate) const IDENTITY: usize = 32;
/// Where an MMAP2 record has its file name.
pub(super) const MMAP2_NAME: usize = 64;

/// The identity of a mapped file.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The device's major number.
    pub major: u32,
    /// The device's minor number.
    pub minor: u32,
    /// The inode number.
    pub number: u64,
    /// Tells apart files that have had the same number.
    pub generation: u64,
}

side_record! {
    /// A new mapping, from either an `MMAP` or an `MMAP2` record. It replaces whatever it overlaps.
    Mmap
}

impl<'a> Mmap<'a> {
    /// The process; `u32::MAX` for the kernel's own mappings.
    #[inline]
    #[must_use]
    pub fn pid(&self) -> u32 {
        self.0.body().u32(0)
    }

    /// The thread.
    #[inline]
    #[must_use]
    pub fn tid(&self) -> u32 {
        self.0.body().u32(4)
    }

    /// The first address.
    #[inline]
    #[must_use]
    pub fn addr(&self) -> u64 {
        self.0.body().u64(8)
    }

    /// The length in bytes.
    #[inline]
    #[must_use]
    pub fn len(&self) -> u64 {
        self.0.body().u64(16)
    }

    /// Whether it covers no bytes.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The offset in the file of the first address, in bytes.
    #[inline]
    #[must_use]
    pub fn page_offset(&self) -> u64 {
        self.0.body().u64(24)
    }

    /// The file's path, or a name such as `[vdso]` or `//anon`.
    #[inline]
    #[must_use]
    pub fn filename(&self) -> Text<'a> {
        self.0.text(if self.is_mmap2() {
            MMAP2_NAME
        } else {
            IDENTITY
        })
    }

    /// Whether it holds code.
    #[inline]
    #[must_use]
    pub fn is_executable(&self) -> bool {
        !self.0.has(misc::MMAP_DATA)
    }

    /// Whose address space it is in.
    #[inline]
    #[must_use]
    pub fn cpu_mode(&self) -> CpuMode {
        self.raw().cpu_mode()
    }

    /// Whether a recording tool gave up here on listing the process's existing mappings.
    #[inline]
    #[must_use]
    pub fn is_listing_cut(&self) -> bool {
        self.0.has(misc::PROC_MAP_PARSE_TIMEOUT)
    }

    /// The `PROT_*` bits; `MMAP2` only.
    #[inline]
    #[must_use]
    pub fn prot(&self) -> Option<u32> {
        self.is_mmap2().then(|| self.0.body().u32(56))
    }

    /// The `MAP_*` bits; `MMAP2` only.
    #[inline]
    #[must_use]
    pub fn flags(&self) -> Option<u32> {
        self.is_mmap2().then(|| self.0.body().u32(60))
    }

    /// The file's identity; `MMAP2` only, and only where there is no build id.
    #[inline]
    #[must_use]
    pub fn inode(&self) -> Option<Inode> {
        let body = self.0.body();
        (self.is_mmap2() && !self.0.has(misc::MMAP_BUILD_ID)).then(|| Inode {
            major: body.u32(IDENTITY),
            minor: body.u32(IDENTITY + 4),
            number: body.u64(IDENTITY + 8),
            generation: body.u64(IDENTITY + 16),
        })
    }

    /// The file's build id; `MMAP2` only, if the event asked for it and the file has one.
    #[inline]
    #[must_use]
    pub fn build_id(&self) -> Option<&'a [u8]> {
        let body = self.0.body();
        let [len] = body.array(IDENTITY);
        (self.is_mmap2() && self.0.has(misc::MMAP_BUILD_ID) && len != 0)
            .then(|| body.slice(IDENTITY + 4, len.into()))
    }

    /// Whether `address` is inside the mapping.
    #[inline]
    #[must_use]
    pub fn contains(&self, address: u64) -> bool {
        address
            .checked_sub(self.addr())
            .is_some_and(|offset| offset < self.len())
    }

    #[inline]
    fn is_mmap2(&self) -> bool {
        self.raw().kind() == RecordKind::MMAP2
    }
}

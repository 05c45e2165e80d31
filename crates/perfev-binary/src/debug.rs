//! Where separate debug files and copies of binaries are kept.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endian, Endianness, ReadCache, ReadRef};

use crate::id::{MAX_NOTE_BYTES, header};
use crate::open::{below, path_from_bytes};

/// The directory within a cache that holds perfev's own copies, in [`store_entry`]'s layout.
pub const CACHE_SUBDIR: &str = "perfev";

/// The user's cache of binaries: `PERFEV_CACHE_DIR`, or else `~/.debug`, which is perf's too.
#[must_use]
pub fn user_cache_dir() -> Option<PathBuf> {
    let chosen = std::env::var_os("PERFEV_CACHE_DIR").filter(|dir| !dir.is_empty());
    let in_home = || std::env::home_dir().filter(|home| home.is_absolute());
    chosen
        .map(PathBuf::from)
        .or_else(|| Some(in_home()?.join(".debug")))
}

/// `.build-id/ab/cdef`: an id's place in a debug directory, and in perf's cache.
///
/// A debug file is there with `.debug` appended. In a cache it is a directory that holds `elf` and
/// `debug`.
#[must_use]
pub fn store_entry(id: &[u8]) -> PathBuf {
    let hex = |bytes: &[u8]| -> String { bytes.iter().map(|byte| format!("{byte:02x}")).collect() };
    let (first, rest) = id.split_at(id.len().min(1));
    [".build-id", &hex(first), &hex(rest)].iter().collect()
}

/// The name and the CRC-32 of the debug file that an ELF file links to.
pub fn debug_link<R: Read + Seek>(file: R) -> Option<(PathBuf, u32)> {
    let data = &ReadCache::new(file);
    in_class::<FileHeader64<_>>(data).or_else(|| in_class::<FileHeader32<_>>(data))
}

fn in_class<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
) -> Option<(PathBuf, u32)> {
    let (header, endian) = header::<Elf>(data)?;
    let sections = header.sections(endian, data).ok()?;
    let (_, section) = sections
        .section_by_name(endian, b".gnu_debuglink")
        .filter(|(_, section)| section.sh_size(endian).into() <= MAX_NOTE_BYTES)?;
    let (name, checksum) = section.data(endian, data).ok()?.split_last_chunk()?;
    let name = name.split(|&byte| byte == 0).next()?;
    Some((path_from_bytes(name), endian.read_u32(*checksum)))
}

/// Where gdb would look for the debug file of the binary at `path`, if `root` is the root directory.
#[must_use]
pub fn debug_file_paths(
    root: &Path,
    path: &Path,
    build_id: Option<&[u8]>,
    link: Option<&Path>,
) -> Vec<PathBuf> {
    let system = root.join("usr/lib/debug");
    let by_id = build_id.map(|id| system.join(store_entry(id)).with_extension("debug"));
    let linked = link.zip(path.parent()).map(|(name, dir)| {
        let beside = below(root, dir);
        [beside.join(".debug"), beside, below(&system, dir)].map(|dir| dir.join(name))
    });
    by_id
        .into_iter()
        .chain(linked.into_iter().flatten())
        .collect()
}

//! The build ids of mapped files, so that a report can tell if one has changed since.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, ReadCache, ReadRef};
use perfev::record::{CpuMode, Mmap};
use perfev_data::BuildId;

const VDSO: &str = "[vdso]";

/// Longer ids are cut, as the kernel and perf do.
const MAX_ID_BYTES: usize = 20;

/// Finds each mapped file's build id once.
#[derive(Debug, Default)]
pub struct BuildIds {
    /// Paths with the inodes under which they were read.
    read: HashSet<(Vec<u8>, u64)>,
}

impl BuildIds {
    pub fn of_mapping(&mut self, mapping: &Mmap<'_>) -> Option<BuildId> {
        let path = mapping.filename().as_bytes();
        if let Some(id) = mapping.build_id().filter(|id| !id.is_empty()) {
            return build_id(path, id, CpuMode::USER);
        }
        let inode = mapping.inode().map_or(0, |inode| inode.number);
        if !self.read.insert((path.to_vec(), inode)) {
            return None;
        }
        let id = if path == VDSO.as_bytes() {
            of_own_vdso()
        } else {
            of_file(mapping.pid(), path, inode)
        };
        build_id(path, &id?, CpuMode::USER)
    }
}

pub fn of_kernel() -> Option<BuildId> {
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let notes =
        NoteIterator::<FileHeader32<Endianness>>::new(Endianness::default(), 4, &notes).ok()?;
    build_id(
        b"[kernel.kallsyms]",
        &in_notes(notes, Endianness::default())?,
        CpuMode::KERNEL,
    )
}

fn build_id(path: &[u8], id: &[u8], cpu_mode: CpuMode) -> Option<BuildId> {
    BuildId::new(path, &id[..id.len().min(MAX_ID_BYTES)], cpu_mode).ok()
}

/// Reads the file only if it is still the one that was mapped.
#[cfg(unix)]
fn of_file(pid: u32, path: &[u8], inode: u64) -> Option<Vec<u8>> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;

    let in_its_namespace = [format!("/proc/{pid}/root").as_bytes(), path].concat();
    let is_mapped = |found: fs::Metadata| found.is_file() && found.ino() == inode;
    let mut candidates = [&in_its_namespace, path].into_iter().map(OsStr::from_bytes);
    let path = candidates.find(|path| fs::metadata(path).is_ok_and(is_mapped))?;
    in_elf(&ReadCache::new(File::open(path).ok()?))
}

#[cfg(not(unix))]
fn of_file(_: u32, _: &[u8], _: u64) -> Option<Vec<u8>> {
    None
}

/// Every process of our word size has the same vDSO.
fn of_own_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(VDSO))?;
    let mut addresses = line
        .split([' ', '-'])
        .map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (addresses.next()??, addresses.next()??);
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start)).ok()?;
    let mut image = Vec::new();
    memory.take(end - start).read_to_end(&mut image).ok()?;
    in_elf(image.as_slice())
}

fn in_elf<'a>(data: impl ReadRef<'a>) -> Option<Vec<u8>> {
    fn in_class<'a, Elf: FileHeader<Endian = Endianness>>(
        data: impl ReadRef<'a>,
    ) -> Option<Vec<u8>> {
        let header = Elf::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let mut segments = header.program_headers(endian, data).ok()?.iter();
        segments.find_map(|segment| in_notes(segment.notes(endian, data).ok()??, endian))
    }
    in_class::<FileHeader64<_>>(data).or_else(|| in_class::<FileHeader32<_>>(data))
}

fn in_notes<Elf: FileHeader>(notes: NoteIterator<'_, Elf>, endian: Elf::Endian) -> Option<Vec<u8>> {
    let mut notes = notes.map_while(Result::ok);
    let note =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec())
}

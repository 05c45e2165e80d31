//! What tells one build from another.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use perfev_record::MapsLine;
use twox_hash::XxHash3_128;

/// The kernel and perf keep this much of a build id, and older files pad shorter ones to it.
pub(crate) const RECORDED_ID_BYTES: usize = 20;
/// The most sections, or segments. A sparse file can back any number.
const MAX_HEADERS: u32 = 1 << 16;
/// The largest group of notes, or link to a debug file.
pub(crate) const MAX_NOTE_BYTES: u64 = 64 << 10;
/// How many groups of notes are searched.
const MAX_NOTES: usize = 64;

/// The build id of an ELF file, if it has one.
pub fn build_id<R: Read + Seek>(file: R) -> Option<Vec<u8>> {
    let data = &ReadCache::new(file);
    in_class::<FileHeader64<_>>(data).or_else(|| in_class::<FileHeader32<_>>(data))
}

/// The header of a file whose tables are of a size that may be read.
pub(crate) fn header<'a, Elf: FileHeader>(
    data: impl ReadRef<'a>,
) -> Option<(&'a Elf, Elf::Endian)> {
    let header = Elf::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let counts = [header.shnum(endian, data), header.phnum(endian, data)];
    let is_small = counts.into_iter().flatten().all(|n| n <= MAX_HEADERS);
    is_small.then_some((header, endian))
}

fn in_class<'a, Elf: FileHeader<Endian = Endianness>>(data: impl ReadRef<'a>) -> Option<Vec<u8>> {
    let (header, endian) = header::<Elf>(data)?;
    let segments = header.program_headers(endian, data).unwrap_or_default();
    let in_segments = segments
        .iter()
        .filter(|segment| segment.file_range(endian).1 <= MAX_NOTE_BYTES)
        .filter_map(|segment| segment.notes(endian, data).ok()?);
    // Debug files may have no segments, and Go's linker leaves the note out of them.
    let in_sections = std::iter::once_with(|| header.section_headers(endian, data).ok())
        .flatten()
        .flatten()
        .filter(|section| section.sh_size(endian).into() <= MAX_NOTE_BYTES)
        .filter_map(|section| section.notes(endian, data).ok()?);
    let mut groups = in_segments.chain(in_sections).take(MAX_NOTES);
    groups.find_map(|notes| in_notes(notes, endian))
}

fn in_notes<Elf: FileHeader>(notes: NoteIterator<'_, Elf>, endian: Elf::Endian) -> Option<Vec<u8>> {
    let mut notes = notes.map_while(Result::ok);
    let note =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec()).filter(|id| id.iter().any(|&byte| byte != 0))
}

/// The running kernel's build id.
#[must_use]
pub fn kernel_build_id() -> Option<Vec<u8>> {
    let (notes, endian) = (fs::read("/sys/kernel/notes").ok()?, Endianness::default());
    let notes = NoteIterator::<FileHeader32<Endianness>>::new(endian, 4, &notes).ok()?;
    in_notes(notes, endian)
}

/// This process's vDSO as an ELF file. Every process of its word size has the same.
///
/// # Errors
/// If there is none, or `/proc` is not mounted.
pub fn vdso_image() -> io::Result<Vec<u8>> {
    let maps = fs::read("/proc/thread-self/maps")?;
    let vdso = MapsLine::all(&maps).find(|line| line.name() == b"[vdso]");
    let vdso = vdso.ok_or_else(|| io::Error::other("this process has no vDSO"))?;
    let addresses = vdso.range();
    let mut image = vec![0; (addresses.end - addresses.start) as usize];
    let mut memory = File::open("/proc/thread-self/mem")?;
    memory.seek(SeekFrom::Start(addresses.start))?;
    memory.read_exact(&mut image)?;
    Ok(image)
}

/// What stands in for the build id of a file that has none: the XXH3-128 hash of its bytes.
///
/// Like a build id, it guards against mix-ups and not against forgery.
///
/// # Errors
/// If reading fails.
pub fn content_id(mut bytes: impl Read) -> io::Result<[u8; 16]> {
    let (mut hasher, mut buffer) = (XxHash3_128::new(), vec![0; 128 << 10]);
    loop {
        match bytes.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finish_128().to_be_bytes()),
            Ok(len) => hasher.write(&buffer[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Whether two ids are one, given that recordings cut them to 20 bytes or pad them with zeros.
#[must_use]
pub fn is_same_id(first: &[u8], second: &[u8]) -> bool {
    (0..RECORDED_ID_BYTES).all(|at| first.get(at).unwrap_or(&0) == second.get(at).unwrap_or(&0))
}

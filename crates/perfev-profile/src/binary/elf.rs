//! The few facts about an ELF file that locating, checking and unwinding need.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};
use perfev_record::Arch;

use super::open;
use crate::text::{path_from_bytes, short_name};

/// The largest binary or debug file, and the most that its sections may unpack to.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 30;
/// The largest table that is read into memory.
const MAX_TABLE_BYTES: u64 = 512 << 20;
/// The largest note or name.
const MAX_TEXT_BYTES: u64 = 64 << 10;
/// The most sections, or segments. A sparse file can back any number.
const MAX_HEADERS: u32 = 1 << 16;
/// How many groups of notes are searched for the build id.
const MAX_NOTES: usize = 64;

/// The same for every path to one file, so that a recording cannot have it read again and again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    /// The device and the inode.
    #[cfg(unix)]
    place: (u64, u64),
    #[cfg(not(unix))]
    place: PathBuf,
    len: u64,
    modified: Option<SystemTime>,
}

impl FileId {
    #[cfg_attr(unix, allow(unused_variables))]
    fn new(metadata: &Metadata, path: &Path) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            #[cfg(unix)]
            place: (metadata.dev(), metadata.ino()),
            #[cfg(not(unix))]
            place: path.to_owned(),
            len: metadata.len(),
            modified: metadata.modified().ok(),
        }
    }
}

/// Where a binary's code is.
#[derive(Clone, Debug)]
pub(crate) struct Segments {
    /// The file offsets of each executable segment, and the address of its start.
    code: Vec<(Range<u64>, u64)>,
    pub entry: u64,
}

impl Segments {
    /// The link-time address of a file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self
            .code
            .iter()
            .find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start)
    }

    /// The lowest address of code.
    pub fn base(&self) -> u64 {
        self.code
            .iter()
            .map(|&(_, address)| address)
            .min()
            .unwrap_or(0)
    }
}

#[derive(Debug)]
struct Section {
    name: String,
    addresses: Range<u64>,
    /// Where its bytes are, if they are in the file and not compressed.
    plain: Option<Range<u64>>,
    is_in_file: bool,
}

#[derive(Debug)]
enum Source {
    File { file: File, path: PathBuf },
    Memory(Vec<u8>),
}

/// An executable, a shared library or a separate debug file.
#[derive(Debug)]
pub(crate) struct Binary {
    source: Source,
    sections: Vec<Section>,
    /// The default for the vDSO.
    pub id: FileId,
    pub segments: Segments,
    pub build_id: Option<Box<[u8]>>,
    pub arch: Option<Arch>,
}

impl Binary {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open::regular_file(path, MAX_FILE_BYTES)?;
        let binary = Self::parse(Bounded(&ReadCache::new(&file)))?;
        Ok(Self {
            id: FileId::new(&file.metadata()?, path),
            source: Source::File {
                file,
                path: path.to_owned(),
            },
            ..binary
        })
    }

    pub fn from_memory(image: Vec<u8>) -> io::Result<Self> {
        let binary = Self::parse(image.as_slice())?;
        Ok(Self {
            source: Source::Memory(image),
            ..binary
        })
    }

    fn parse<'data>(data: impl ReadRef<'data>) -> io::Result<Self> {
        let parsed = match FileKind::parse(data) {
            Ok(FileKind::Elf32) => Self::parse_headers::<FileHeader32<Endianness>>(data),
            _ => Self::parse_headers::<FileHeader64<Endianness>>(data),
        };
        parsed.map_err(|Refusal(why)| io::Error::other(why))
    }

    /// Reads no symbols, so that the time taken does not follow the file's size.
    fn parse_headers<'data, Elf: FileHeader>(data: impl ReadRef<'data>) -> Result<Self, Refusal> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        if !matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN) {
            return Err(Refusal(
                "it is not an executable or a shared library".into(),
            ));
        }
        if header.shnum(endian, data)?.max(header.phnum(endian, data)?) > MAX_HEADERS {
            return Err(Refusal(format!(
                "it has more than {MAX_HEADERS} sections or segments"
            )));
        }
        let (table, segments) = (
            header.sections(endian, data)?,
            header.program_headers(endian, data)?,
        );

        let mut sections = Vec::new();
        let mut unpacked = 0_u64;
        for section in table.iter() {
            let name = table.section_name(endian, section).unwrap_or_default();
            let stored = section.file_range(endian).filter(|&(_, size)| size > 0);
            let (offset, size) = stored.unwrap_or_default();
            let packed = match section.compression(endian, data) {
                Ok(Some((header, ..))) => Some(header.ch_size(endian).into()),
                _ if name.starts_with(b".zdebug_") => gnu_unpacked_size(data, offset),
                _ => None,
            };
            let is_symbols = matches!(section.sh_type(endian), elf::SHT_SYMTAB | elf::SHT_DYNSYM);
            if is_symbols && packed.unwrap_or(size) > MAX_TABLE_BYTES {
                return Err(Refusal(format!(
                    "its symbol table is above {} MiB",
                    MAX_TABLE_BYTES >> 20
                )));
            }
            unpacked = unpacked.saturating_add(packed.unwrap_or(size));
            sections.push(Section {
                name: short_name(name).into_owned(),
                addresses: span((
                    section.sh_addr(endian).into(),
                    section.sh_size(endian).into(),
                )),
                plain: stored.filter(|_| packed.is_none()).map(span),
                is_in_file: stored.is_some(),
            });
        }
        if unpacked > MAX_FILE_BYTES {
            return Err(Refusal(format!(
                "its sections unpack to more than {} GiB",
                MAX_FILE_BYTES >> 30
            )));
        }

        let in_sections = table
            .iter()
            .filter(|section| section.sh_size(endian).into() <= MAX_TEXT_BYTES)
            .filter_map(|section| section.notes(endian, data).ok()?);
        let in_segments = segments
            .iter()
            .filter(|segment| table.is_empty() && segment.file_range(endian).1 <= MAX_TEXT_BYTES)
            .filter_map(|segment| segment.notes(endian, data).ok()?);
        let build_id = in_sections
            .chain(in_segments)
            .take(MAX_NOTES)
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
            });

        let code = segments
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
            .filter(|segment| segment.p_flags(endian).contains(elf::PF_X))
            .map(|segment| {
                (
                    span(segment.file_range(endian)),
                    segment.p_vaddr(endian).into(),
                )
            });
        Ok(Self {
            source: Source::Memory(Vec::new()),
            sections,
            id: FileId::default(),
            segments: Segments {
                code: code.collect(),
                entry: header.e_entry(endian).into(),
            },
            build_id: build_id.map(|note| note.desc().into()),
            arch: match header.e_machine(endian) {
                elf::EM_X86_64 | elf::EM_386 => Some(Arch::X86),
                elf::EM_AARCH64 => Some(Arch::Aarch64),
                _ => None,
            },
        })
    }

    /// Whether it holds the code itself, unlike a separate debug file.
    pub fn has_code(&self) -> bool {
        self.has(".text")
    }

    pub fn has(&self, name: &str) -> bool {
        self.section(name).is_some_and(|section| section.is_in_file)
    }

    pub fn has_dwarf(&self) -> bool {
        self.has(".debug_info") || self.has(".zdebug_info")
    }

    pub fn addresses(&self, name: &str) -> Option<Range<u64>> {
        Some(self.section(name)?.addresses.clone())
    }

    /// Whether one section holds both addresses.
    pub fn is_same_section(&self, first: u64, second: u64) -> bool {
        let mut loaded = self
            .sections
            .iter()
            .map(|section| &section.addresses)
            .filter(|range| range.start != 0);
        loaded.any(|range| range.contains(&first) && range.contains(&second))
    }

    /// An uncompressed section's bytes.
    pub fn read(&self, name: &str) -> Option<Box<[u8]>> {
        self.read_up_to(name, MAX_TABLE_BYTES)
    }

    /// The file name that a section holds from byte `skip` on.
    pub fn linked_name(&self, section: &str, skip: usize) -> Option<PathBuf> {
        let bytes = self.read_up_to(section, MAX_TEXT_BYTES)?;
        Some(path_from_bytes(
            bytes.get(skip..)?.split(|&byte| byte == 0).next()?,
        ))
    }

    /// The file and the path that it was opened by.
    pub fn file(&self) -> Option<(&File, &Path)> {
        match &self.source {
            Source::File { file, path } => Some((file, path)),
            Source::Memory(_) => None,
        }
    }

    fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }

    fn read_up_to(&self, name: &str, limit: u64) -> Option<Box<[u8]>> {
        let Range { start, end } = self
            .section(name)?
            .plain
            .clone()
            .filter(|range| range.end - range.start <= limit)?;
        match &self.source {
            Source::Memory(image) => image
                .get(start.try_into().ok()?..end.try_into().ok()?)
                .map(Box::from),
            Source::File { file, .. } => {
                let (mut file, mut bytes) = (file, Vec::new());
                file.seek(SeekFrom::Start(start)).ok()?;
                file.take(end - start).read_to_end(&mut bytes).ok()?;
                Some(bytes.into())
            }
        }
    }
}

/// Why a file is not read.
struct Refusal(String);

impl From<object::Error> for Refusal {
    fn from(error: object::Error) -> Self {
        Self(format!("it is not a valid ELF file ({error})"))
    }
}

fn span((start, size): (u64, u64)) -> Range<u64> {
    start..start.saturating_add(size)
}

/// What the older kind of compressed section says that it unpacks to.
fn gnu_unpacked_size<'data>(data: impl ReadRef<'data>, offset: u64) -> Option<u64> {
    let size = data.read_bytes_at(offset, 12).ok()?.strip_prefix(b"ZLIB")?;
    Some(u64::from_be_bytes(size.try_into().ok()?))
}

/// Refuses large reads, since a sparse file can back any length that its headers claim.
#[derive(Clone, Copy)]
struct Bounded<R>(R);

impl<'a, R: ReadRef<'a>> ReadRef<'a> for Bounded<R> {
    fn len(self) -> Result<u64, ()> {
        self.0.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size > MAX_TABLE_BYTES {
            Err(())
        } else {
            self.0.read_bytes_at(offset, size)
        }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.0.read_bytes_at_until(range, delimiter)
    }
}

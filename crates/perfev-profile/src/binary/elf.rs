//! An ELF file's headers, and its sections' contents.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use gimli::RunTimeEndian;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};
use perfev_binary::MAX_FILE_BYTES;
use perfev_record::Arch;

use super::bytes::{Bytes, Storage, StorageReader};
use super::zstd::ZstdFrames;
use crate::text::short_name;

/// The largest table that is read into memory at once.
pub(crate) const MAX_TABLE_BYTES: u64 = 512 << 20;
/// The most sections, or segments. A sparse file can back any number.
const MAX_HEADERS: u32 = 1 << 16;
/// `ZLIB` and the unpacked size, with which a `.zdebug_` section starts.
const GNU_HEADER_BYTES: u64 = 12;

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
    /// The address of the first segment, code or not.
    pub first: u64,
    pub entry: u64,
}

impl Segments {
    /// The link-time address of a file offset.
    #[inline]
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
pub(crate) struct Section {
    pub name: String,
    pub addresses: Range<u64>,
    pub is_code: bool,
    /// The index of a symbol table's strings.
    pub link: u32,
    /// Where its bytes are in the file, after any header that describes their compression.
    stored: Range<u64>,
    compression: Option<elf::CompressionType>,
    /// Unpacked; 0 if it is not in the file.
    len: u64,
}

/// An executable, a shared library, or a file with debug information for one.
#[derive(Debug)]
pub(crate) struct Binary {
    storage: Arc<Storage>,
    /// By which it was opened; empty for one that is only in memory.
    pub path: PathBuf,
    pub sections: Vec<Section>,
    /// The default for one that is only in memory.
    pub id: FileId,
    pub segments: Segments,
    pub build_id: Option<Box<[u8]>>,
    /// The name and checksum of its debug file.
    pub debug_link: Option<(PathBuf, u32)>,
    pub machine: elf::Machine,
    pub endian: Endianness,
    pub is_64: bool,
    /// Whether it is an executable or a shared library, or a debug file that was split from one.
    pub is_linked: bool,
}

impl Binary {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = perfev_binary::open_regular(path)?;
        let binary = Self::parse(&file)?;
        Ok(Self {
            id: FileId::new(&file.metadata()?, path),
            storage: Arc::new(Storage::File(Mutex::new(file))),
            path: path.to_owned(),
            ..binary
        })
    }

    /// For small files, of which there may be more than descriptors.
    pub fn open_in_memory(path: &Path) -> io::Result<Self> {
        Self::from_memory(read_table(perfev_binary::open_regular(path)?)?)
    }

    pub fn from_memory(image: Vec<u8>) -> io::Result<Self> {
        let binary = Self::parse(Cursor::new(image.as_slice()))?;
        Ok(Self {
            storage: Arc::new(Storage::Memory(image)),
            ..binary
        })
    }

    fn parse(file: impl Read + Seek + Clone) -> io::Result<Self> {
        let cache = ReadCache::new(file.clone());
        let data = Bounded(&cache);
        let parsed = match FileKind::parse(data) {
            Ok(FileKind::Elf32) => Self::parse_headers::<FileHeader32<Endianness>>(data),
            _ => Self::parse_headers::<FileHeader64<Endianness>>(data),
        };
        let binary = parsed.map_err(|Refusal(why)| io::Error::other(why))?;
        let has_link = binary.has(".gnu_debuglink");
        Ok(Self {
            build_id: perfev_binary::build_id(file.clone()).map(Box::from),
            debug_link: has_link.then(|| perfev_binary::debug_link(file)).flatten(),
            ..binary
        })
    }

    /// Reads no symbols, so that the time taken does not follow the file's size.
    fn parse_headers<'data, Elf: FileHeader<Endian = Endianness>>(
        data: impl ReadRef<'data>,
    ) -> Result<Self, Refusal> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        if header.shnum(endian, data)?.max(header.phnum(endian, data)?) > MAX_HEADERS {
            return Err(Refusal(format!(
                "it has more than {MAX_HEADERS} sections or segments"
            )));
        }
        let table = header.sections(endian, data)?;
        let mut sections = Vec::new();
        let mut unpacked = 0_u64;
        for section in table.iter() {
            let name = table.section_name(endian, section).unwrap_or_default();
            let (offset, size) = section.file_range(endian).unwrap_or_default();
            let (stored, compression, len) = match section.compression(endian, data) {
                Ok(Some((header, offset, size))) => (
                    span((offset, size)),
                    Some(header.ch_type(endian)),
                    header.ch_size(endian).into(),
                ),
                _ => match gnu_unpacked_size(name, data, offset) {
                    Some(len) => (
                        offset + GNU_HEADER_BYTES..offset.saturating_add(size),
                        Some(elf::ELFCOMPRESS_ZLIB),
                        len,
                    ),
                    None => (span((offset, size)), None, size),
                },
            };
            let is_symbols = matches!(section.sh_type(endian), elf::SHT_SYMTAB | elf::SHT_DYNSYM);
            if is_symbols && len > MAX_TABLE_BYTES {
                return Err(Refusal(format!(
                    "its symbol table is above {} MiB",
                    MAX_TABLE_BYTES >> 20
                )));
            }
            unpacked = unpacked.saturating_add(len);
            sections.push(Section {
                name: short_name(name).replacen(".zdebug_", ".debug_", 1),
                addresses: span((
                    section.sh_addr(endian).into(),
                    section.sh_size(endian).into(),
                )),
                is_code: section.sh_flags(endian).contains(elf::SHF_EXECINSTR),
                link: section.sh_link(endian),
                stored,
                compression,
                len,
            });
        }
        if unpacked > MAX_FILE_BYTES {
            return Err(Refusal(format!(
                "its sections unpack to more than {} GiB",
                MAX_FILE_BYTES >> 30
            )));
        }

        let loaded = header
            .program_headers(endian, data)?
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        let first = loaded.clone().next();
        let code = loaded
            .filter(|segment| segment.p_flags(endian).contains(elf::PF_X))
            .map(|segment| {
                (
                    span(segment.file_range(endian)),
                    segment.p_vaddr(endian).into(),
                )
            });
        Ok(Self {
            storage: Arc::new(Storage::Memory(Vec::new())),
            path: PathBuf::new(),
            sections,
            id: FileId::default(),
            segments: Segments {
                code: code.collect(),
                first: first.map_or(0, |segment| segment.p_vaddr(endian).into()),
                entry: header.e_entry(endian).into(),
            },
            build_id: None,
            debug_link: None,
            machine: header.e_machine(endian),
            endian,
            is_64: header.is_type_64(),
            is_linked: matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN),
        })
    }

    pub fn arch(&self) -> Option<Arch> {
        match self.machine {
            elf::EM_X86_64 | elf::EM_386 => Some(Arch::X86),
            elf::EM_AARCH64 => Some(Arch::Aarch64),
            _ => None,
        }
    }

    /// Whether it holds the code itself, unlike a separate debug file.
    pub fn has_code(&self) -> bool {
        self.has(".text")
    }

    pub fn has(&self, name: &str) -> bool {
        self.section(name).is_some()
    }

    pub fn has_dwarf(&self) -> bool {
        self.has(".debug_info")
    }

    /// The section of this name, if its bytes are in the file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        let mut sections = self.sections.iter();
        sections.find(|section| section.name == name && section.len > 0)
    }

    /// A section's bytes; none if there is no such section.
    pub fn bytes(&self, section: Option<&Section>) -> io::Result<Bytes> {
        let endian = self.byte_order();
        match section {
            None => Ok(Bytes::none(endian)),
            Some(section) if section.compression.is_some() => {
                Bytes::read(self.unpack(section)?, endian)
            }
            Some(section) => {
                let len = section.len.try_into().map_err(io::Error::other)?;
                Ok(Bytes::stored(
                    &self.storage,
                    section.stored.start,
                    len,
                    endian,
                ))
            }
        }
    }

    /// A section's bytes in one piece; none if there is no such section.
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        match self.section(name) {
            None => Ok(Vec::new()),
            Some(section) if section.len > MAX_TABLE_BYTES => Err(too_large()),
            Some(section) => {
                let claimed = section.len.min(self.len());
                let mut bytes = Vec::with_capacity(claimed as usize);
                self.unpack(section)?.read_to_end(&mut bytes)?;
                Ok(bytes)
            }
        }
    }

    fn unpack(&self, section: &Section) -> io::Result<impl Read> {
        let Range { start, end } = section.stored;
        let stored = self.storage.reader(start).take(end.saturating_sub(start));
        let unpacked: Box<dyn Read> = match section.compression {
            None => Box::new(stored),
            Some(elf::ELFCOMPRESS_ZLIB) => Box::new(flate2::read::ZlibDecoder::new(stored)),
            Some(elf::ELFCOMPRESS_ZSTD) => Box::new(ZstdFrames::new(stored)),
            Some(_) => return Err(io::Error::other("its compression is of an unknown kind")),
        };
        Ok(unpacked.take(section.len))
    }

    /// The file from an offset on.
    pub fn reader(&self, offset: u64) -> StorageReader<'_> {
        self.storage.reader(offset)
    }

    pub fn len(&self) -> u64 {
        match &*self.storage {
            Storage::File(_) => self.id.len,
            Storage::Memory(image) => image.len() as u64,
        }
    }

    pub fn byte_order(&self) -> RunTimeEndian {
        match self.endian {
            Endianness::Little => RunTimeEndian::Little,
            Endianness::Big => RunTimeEndian::Big,
        }
    }

    /// As it is now.
    pub fn metadata(&self) -> Option<Metadata> {
        let Storage::File(file) = &*self.storage else {
            return None;
        };
        let file: &File = &file.lock().unwrap_or_else(PoisonError::into_inner);
        file.metadata().ok()
    }

    /// Whether it has been written to since it was opened.
    pub fn is_overwritten(&self) -> bool {
        self.metadata()
            .is_some_and(|now| FileId::new(&now, &self.path) != self.id)
    }
}

/// All that a reader gives, up to the limit on tables.
pub(crate) fn read_table(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_TABLE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TABLE_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

fn too_large() -> io::Error {
    io::Error::other(format!("it is above {} MiB", MAX_TABLE_BYTES >> 20))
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
fn gnu_unpacked_size<'data>(name: &[u8], data: impl ReadRef<'data>, offset: u64) -> Option<u64> {
    name.strip_prefix(b".zdebug_")?;
    let header = data.read_bytes_at(offset, GNU_HEADER_BYTES).ok()?;
    Some(u64::from_be_bytes(
        header.strip_prefix(b"ZLIB")?.try_into().ok()?,
    ))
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

//! The few facts about an ELF file that locating, checking and unwinding need.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{
    Architecture, CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSegment, ReadCache,
    ReadRef,
};
use perfev_record::Arch;

use super::open;
use crate::text::path_from_bytes;

/// The largest binary or debug file, and the most that its sections may unpack to.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 30;
/// The largest table that is read into memory.
const MAX_TABLE_BYTES: u64 = 512 << 20;
/// The largest note or name.
const MAX_TEXT_BYTES: u64 = 64 << 10;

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
    pub segments: Segments,
    pub build_id: Option<Box<[u8]>>,
    pub arch: Option<Arch>,
}

impl Binary {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open::regular_file(path, MAX_FILE_BYTES)?;
        let binary = Self::parse(Bounded(&ReadCache::new(&file)))?;
        Ok(Self {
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
        let elf = object::File::parse(data)
            .map_err(|error| io::Error::other(format!("it is not a valid ELF file ({error})")))?;
        if !matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(io::Error::other(
                "it is not an executable or a shared library",
            ));
        }
        let span = |start: u64, size| start..start.saturating_add(size);
        let mut sections = Vec::new();
        let mut unpacked = 0_u64;
        for section in elf.sections() {
            let stored = section
                .compressed_file_range()
                .ok()
                .filter(|stored| stored.compressed_size > 0);
            unpacked = unpacked.saturating_add(stored.map_or(0, |stored| stored.uncompressed_size));
            sections.push(Section {
                name: section.name().unwrap_or_default().to_owned(),
                addresses: span(section.address(), section.size()),
                plain: stored
                    .filter(|stored| stored.format == CompressionFormat::None)
                    .map(|stored| span(stored.offset, stored.compressed_size)),
                is_in_file: stored.is_some(),
            });
        }
        if unpacked > MAX_FILE_BYTES {
            return Err(io::Error::other(format!(
                "its sections unpack to more than {} GiB",
                MAX_FILE_BYTES >> 30
            )));
        }
        let code = elf
            .segments()
            .filter(|segment| segment.permissions().executable());
        let segments = code.map(|segment| {
            (
                span(segment.file_range().0, segment.file_range().1),
                segment.address(),
            )
        });
        Ok(Self {
            source: Source::Memory(Vec::new()),
            sections,
            segments: Segments {
                code: segments.collect(),
                entry: elf.entry(),
            },
            build_id: elf
                .build_id()
                .ok()
                .flatten()
                .filter(|id| id.len() as u64 <= MAX_TEXT_BYTES)
                .map(Box::from),
            arch: match elf.architecture() {
                Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => {
                    Some(Arch::X86)
                }
                Architecture::Aarch64 => Some(Arch::Aarch64),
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

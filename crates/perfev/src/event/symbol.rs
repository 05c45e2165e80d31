//! From a function's name to its offset in an ELF file.

use std::fs::{self, File};
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, FileKind, ReadCache, elf};

use super::pmu::unreadable;
use super::text::{cite, nearest};
use crate::{Error, ErrorKind, Result};

/// A defined function. Where several have one name, callers reach the one that ranks highest.
struct Function<'a> {
    name: &'a [u8],
    offset: u64,
    size: u64,
    rank: Rank,
    is_indirect: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Local,
    OldVersion,
    Global,
    Exported,
}

/// The offset in the file of the byte `inside` bytes into the function `name`.
pub(crate) fn file_offset(path: &Path, name: &str, inside: u64) -> Result<u64> {
    let (file, function) = (cite(&path.to_string_lossy()), cite(name));
    let failed = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            unreadable(path, &error).with_kind(ErrorKind::TargetNotFound)
        }
        _ => unreadable(path, &error),
    };
    let not_elf = || {
        Error::invalid(
            format!("{file} is not a valid ELF file"),
            "name a compiled program or library",
        )
    };
    // Opening a pipe would block.
    if !fs::metadata(path).map_err(failed)?.is_file() {
        return Err(not_elf());
    }
    let data = ReadCache::new(File::open(path).map_err(failed)?);
    // Longer names cannot be meant, and a damaged table can make every name as long as itself.
    let longest = name.len() + 8;
    let all = match FileKind::parse(&data) {
        Ok(FileKind::Elf32) => functions::<elf::FileHeader32<Endianness>>(&data, longest),
        Ok(FileKind::Elf64) => functions::<elf::FileHeader64<Endianness>>(&data, longest),
        _ => return Err(not_elf()),
    }
    .map_err(|_| not_elf())?;

    let named = || {
        all.iter()
            .filter(|function| function.name == name.as_bytes())
    };
    let Some(best) = named().max_by_key(|function| function.rank) else {
        let names: Vec<_> = all
            .iter()
            .map(|f| String::from_utf8_lossy(f.name).into_owned())
            .collect();
        let hint = match nearest(name, &names) {
            Some(near) => format!("did you mean {}?", cite(&near)),
            None => "use the name that `nm` prints, in a file that is not stripped".to_owned(),
        };
        let cause = format!("{file} defines no function {function}");
        return Err(Error::new(ErrorKind::UnsupportedEvent, cause).with_hint(hint));
    };
    if let Some(other) = named().find(|f| f.rank == best.rank && f.offset != best.offset) {
        let hint = format!(
            "choose one by its offset, such as {:#x} or {:#x}",
            other.offset, best.offset
        );
        return Err(Error::invalid(
            format!("{file} has several functions named {function}"),
            hint,
        ));
    }
    if best.is_indirect {
        return Err(Error::invalid(
            format!("{function} only chooses an implementation, once, while {file} is loaded"),
            "probe the implementation that this CPU gets",
        ));
    }
    if inside > 0 && inside >= best.size {
        let cause = format!("{function} is only {:#x} bytes long", best.size);
        return Err(Error::invalid(cause, "give a smaller offset"));
    }
    best.offset.checked_add(inside).ok_or_else(not_elf)
}

/// Names are cut at `longest` bytes.
fn functions<Header: FileHeader<Endian = Endianness>>(
    data: &ReadCache<File>,
    longest: usize,
) -> object::Result<Vec<Function<'_>>> {
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let segments = header.program_headers(endian, data)?;
    let offset_of = |address: u64| {
        let mut loaded = segments
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        loaded.find_map(|segment| {
            let (start, size) = segment.file_range(endian);
            let inside = address.checked_sub(segment.p_vaddr(endian).into())?;
            start.checked_add(inside).filter(|_| inside < size)
        })
    };
    let sections = header.sections(endian, data)?;
    let versions = sections.versions(endian, data)?.unwrap_or_default();
    let mut functions = Vec::new();
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let table = sections.symbols(endian, data, kind)?;
        if table.is_empty() {
            continue;
        }
        // One read of the whole table, where asking the cache would seek for every name.
        let strings = sections
            .section(table.string_section())?
            .data(endian, data)?;
        for (index, symbol) in table.enumerate() {
            let is_indirect = symbol.st_type() == elf::STT_GNU_IFUNC;
            if symbol.is_undefined(endian) || !(is_indirect || symbol.st_type() == elf::STT_FUNC) {
                continue;
            }
            let mut address: u64 = symbol.st_value(endian).into();
            if header.e_machine(endian) == elf::EM_PPC64 {
                // Calls from the same file skip the instructions that set up the TOC pointer.
                address = address.wrapping_add((1 << symbol.st_other().ppc64_local()) & !3);
            }
            let name = strings
                .get(symbol.st_name(endian) as usize..)
                .unwrap_or_default();
            let name = name.get(..longest).unwrap_or(name);
            functions.extend(offset_of(address).map(|offset| Function {
                name: name.split(|&byte| byte == 0).next().unwrap_or_default(),
                offset,
                size: symbol.st_size(endian).into(),
                rank: match kind {
                    _ if symbol.is_local() => Rank::Local,
                    elf::SHT_SYMTAB => Rank::Global,
                    _ if versions.version_index(endian, index).is_hidden() => Rank::OldVersion,
                    _ => Rank::Exported,
                },
                is_indirect,
            }));
        }
    }
    Ok(functions)
}

//! The functions in an ELF symbol table.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;

use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{Endianness, pod};

use crate::binary::{Binary, Bytes};

/// How many symbols before an address are searched, for one around the nearest or a better alias.
const MAX_NEIGHBOURS: usize = 64;

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    /// That of its section, if it has no size.
    end: u64,
    name: u32,
    /// The name of its source file, which only a local symbol has; or else 0.
    file: u32,
    is_sized: bool,
    /// 0 is global, 1 local and 2 weak.
    binding: u8,
}

pub(super) struct SymbolTable {
    /// By address.
    entries: Vec<Entry>,
    /// For each entry, the highest end up to it.
    reach: Vec<u64>,
    strings: Bytes,
}

/// The symbols at the start of a function.
#[derive(Clone, Copy)]
pub(super) struct Listed<'a> {
    table: &'a SymbolTable,
    aliases: &'a [Entry],
    pub start: u64,
    /// If not, it is merely the last symbol before the address.
    pub is_sized: bool,
}

impl SymbolTable {
    /// Reads `.symtab` or `.dynsym`. It is empty if the binary has none.
    pub fn read(binary: &Binary, section: &str) -> io::Result<Self> {
        let symbols = binary.read(section)?;
        let mut entries = if binary.is_64 {
            entries::<Sym64<Endianness>>(binary, &symbols)?
        } else {
            entries::<Sym32<Endianness>>(binary, &symbols)?
        };
        entries.sort_unstable_by_key(|entry| (entry.start, entry.name));
        let reach = entries.iter().scan(0, |reach, entry| {
            *reach = entry.end.max(*reach);
            Some(*reach)
        });
        Ok(Self {
            reach: reach.collect(),
            entries,
            strings: strings(binary, section)?,
        })
    }

    pub fn find(&self, address: u64) -> Option<Listed<'_>> {
        let end = self.entries.partition_point(|entry| entry.start <= address);
        let near = &self.entries[end.saturating_sub(MAX_NEIGHBOURS)..end];
        let holds = |entry: &&Entry| address < entry.end;
        let last = near.last()?;
        // Most addresses of a stripped program lie between its symbols.
        if address >= self.reach[end - 1] {
            return None;
        }
        let is_last = |entry: &&Entry| entry.start == last.start;
        let mut backwards = near.iter().rev();
        let found = match backwards.clone().filter(holds).find(|entry| entry.is_sized) {
            Some(sized) => sized,
            // A label at the start of a function that has ended does not go on.
            None if backwards
                .clone()
                .take_while(is_last)
                .any(|entry| entry.is_sized) =>
            {
                return None;
            }
            None => backwards.next().filter(holds)?,
        };
        let first = near.partition_point(|entry| entry.start < found.start);
        let after = near.partition_point(|entry| entry.start <= found.start);
        Some(Listed {
            table: self,
            aliases: &near[first..after],
            start: found.start,
            is_sized: found.is_sized,
        })
    }
}

impl Listed<'_> {
    /// The alias that perf would choose too, and its source file if the table says.
    pub fn name(&self) -> Option<(String, Option<String>)> {
        let string = |at: u32| self.table.strings.string_at(at as usize);
        let named = self.aliases.iter().filter_map(|entry| {
            // Arm's `$x` and `$d` only say what kind of bytes follow.
            let name = string(entry.name).filter(|name| !name.is_empty());
            name.filter(|name| entry.is_sized || !name.starts_with('$'))
                .map(|name| (entry, name))
        });
        let (entry, name) = named.min_by_key(|(entry, name)| {
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            let len = name.find('@').unwrap_or(name.len());
            (!entry.is_sized, entry.binding, underscores, Reverse(len))
        })?;
        Some((name, string(entry.file).filter(|file| !file.is_empty())))
    }
}

pub(super) fn strings(binary: &Binary, table: &str) -> io::Result<Bytes> {
    let link = binary.section(table).map(|section| section.link as usize);
    binary.bytes(link.and_then(|index| binary.sections.get(index)))
}

fn entries<S: Sym<Endian = Endianness>>(binary: &Binary, bytes: &[u8]) -> io::Result<Vec<Entry>> {
    let symbols = pod::slice_from_all_bytes::<S>(bytes)
        .map_err(|()| io::Error::other("the table is cut short"))?;
    let endian = binary.endian;
    // The lowest bit of a function's address says that it is Thumb code.
    let mask = !u64::from(binary.machine == elf::EM_ARM);
    let (mut entries, mut file) = (Vec::new(), 0);
    for symbol in symbols {
        match symbol.st_type() {
            elf::STT_FILE => file = symbol.st_name(endian),
            elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE => {
                let section = symbol.st_shndx(endian).index();
                let section = section.and_then(|index| binary.sections.get(usize::from(index)));
                let Some(Range { end, .. }) = section
                    .filter(|section| section.is_code)
                    .map(|section| &section.addresses)
                else {
                    continue;
                };
                let start = symbol.st_value(endian).into() & mask;
                let size: u64 = symbol.st_size(endian).into();
                entries.push(Entry {
                    start,
                    end: if size == 0 {
                        *end
                    } else {
                        start.saturating_add(size)
                    },
                    name: symbol.st_name(endian),
                    file: if symbol.is_local() { file } else { 0 },
                    is_sized: size != 0,
                    binding: u8::from(symbol.is_local()) + 2 * u8::from(symbol.is_weak()),
                });
            }
            _ => {}
        }
    }
    Ok(entries)
}

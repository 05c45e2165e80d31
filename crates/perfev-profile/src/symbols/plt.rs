//! The stubs through which calls reach another binary, which symbol tables leave out.
//!
//! A stub jumps through a slot, and the slot's relocation names the function.

use std::io;
use std::ops::Range;

use hashbrown::HashMap;
use object::elf::{self, Rel32, Rela64, Sym32, Sym64};
use object::read::elf::{Crel, Sym};
use object::{Endianness, pod};

use super::table::strings;
use crate::binary::{Binary, Section};

pub(super) enum Callee {
    Symbol(String),
    /// An indirect function of the binary itself, by the address of its resolver.
    Resolver(u64),
}

/// The stubs of one section, by address.
pub(super) struct Stubs(Vec<(Range<u64>, Callee)>);

pub(super) fn section_at(binary: &Binary, address: u64) -> Option<&Section> {
    let mut sections = binary.sections.iter();
    sections.find(|section| {
        section.addresses.contains(&address)
            && matches!(&*section.name, ".plt" | ".plt.sec" | ".plt.got" | ".iplt")
    })
}

impl Stubs {
    pub fn read(binary: &Binary, section: &Section) -> io::Result<Self> {
        let (code, base) = (binary.read(&section.name)?, section.addresses.start);
        let got = binary.section(".got.plt").or(binary.section(".got"));
        let got = got.map_or(0, |got| got.addresses.start);
        let (step, longest) = match binary.machine {
            elf::EM_AARCH64 => (4, 24),
            _ => (8, 16),
        };
        let slot_of = |at: usize| {
            let address = base.wrapping_add(at as u64);
            match binary.machine {
                elf::EM_X86_64 => x86_64_slot(&code[at..], address),
                elf::EM_386 => i386_slot(&code[at..], got),
                elf::EM_AARCH64 => aarch64_slot(&code[at..], address),
                _ => None,
            }
            .map(|slot| (address, slot))
        };
        let mut starts: Vec<_> = (0..code.len()).step_by(step).filter_map(slot_of).collect();
        // A stub that starts with a landing pad is found again after it.
        starts.dedup_by_key(|&mut (_, slot)| slot);
        let mut callees = callees(binary, starts.iter().map(|&(_, slot)| slot))?;
        let stubs = starts.into_iter().filter_map(|(start, slot)| {
            Some((
                start..start.saturating_add(longest),
                callees.remove(&slot)??,
            ))
        });
        Ok(Self(stubs.collect()))
    }

    /// The start of the stub at an address, and where it leads.
    pub fn find(&self, address: u64) -> Option<(u64, &Callee)> {
        let before = self.0.partition_point(|(stub, _)| stub.start <= address);
        let (stub, callee) = self.0[..before].last()?;
        stub.contains(&address).then_some((stub.start, callee))
    }
}

fn skip<'a>(code: &'a [u8], instruction: &[u8]) -> &'a [u8] {
    code.strip_prefix(instruction).unwrap_or(code)
}

/// `jmp *slot(%rip)`, after any `endbr64`, mold's `mov $index, %r11d` and `bnd`.
fn x86_64_slot(stub: &[u8], address: u64) -> Option<u64> {
    let code = match skip(stub, b"\xf3\x0f\x1e\xfa") {
        [0x41, 0xbb, _, _, _, _, rest @ ..] | rest => rest,
    };
    let (distance, rest) = skip(code, b"\xf2")
        .strip_prefix(b"\xff\x25")?
        .split_first_chunk()?;
    let next = address.checked_add((stub.len() - rest.len()) as u64)?;
    next.checked_add_signed(i32::from_le_bytes(*distance).into())
}

/// `jmp *slot` or `jmp *slot(%ebx)`, after any `endbr32`.
fn i386_slot(stub: &[u8], got: u64) -> Option<u64> {
    let (base, operand) = match skip(stub, b"\xf3\x0f\x1e\xfb") {
        [0xff, 0x25, operand @ ..] => (0, operand),
        [0xff, 0xa3, operand @ ..] => (got as u32, operand),
        _ => return None,
    };
    Some(
        base.wrapping_add(u32::from_le_bytes(*operand.first_chunk()?))
            .into(),
    )
}

/// `adrp x16, page; ldr x17, [x16, offset]`, after any `bti c`.
fn aarch64_slot(stub: &[u8], address: u64) -> Option<u64> {
    let code = skip(stub, b"\x5f\x24\x03\xd5");
    let address = address.checked_add((stub.len() - code.len()) as u64)?;
    let word = |at: usize| Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let (adrp, ldr) = (word(0)?, word(4)?);
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    // 21 signed bits, whose lowest two stand apart.
    let pages = ((adrp << 8).cast_signed() >> 13 << 2) | (adrp >> 29 & 3).cast_signed();
    let page = (address & !0xfff).checked_add_signed(i64::from(pages) << 12)?;
    page.checked_add(u64::from(ldr >> 10 & 0xfff) * 8)
}

fn callees(
    binary: &Binary,
    slots: impl Iterator<Item = u64>,
) -> io::Result<HashMap<u64, Option<Callee>>> {
    let mut callees: HashMap<_, _> = slots.map(|slot| (slot, None)).collect();
    let (symbols, names) = (binary.read(".dynsym")?, strings(binary, ".dynsym")?);
    let endian = binary.endian;
    let name = |index: u32| {
        let at = if binary.is_64 {
            records::<Sym64<_>>(&symbols)
                .get(index as usize)?
                .st_name(endian)
        } else {
            records::<Sym32<_>>(&symbols)
                .get(index as usize)?
                .st_name(endian)
        };
        names.string_at(at as usize).filter(|name| !name.is_empty())
    };
    let mut add = |relocation: Crel| {
        if let Some(callee) = callees.get_mut(&relocation.r_offset) {
            *callee = match relocation.r_sym {
                0 => Some(Callee::Resolver(relocation.r_addend.cast_unsigned())),
                index => name(index).map(Callee::Symbol),
            };
        }
    };
    for table in ["plt", "iplt", "dyn"] {
        if binary.is_64 {
            for entry in records::<Rela64<Endianness>>(&binary.read(&format!(".rela.{table}"))?) {
                add(Crel::from_rela(entry, endian, false));
            }
        } else {
            for entry in records::<Rel32<Endianness>>(&binary.read(&format!(".rel.{table}"))?) {
                add(Crel::from_rel(entry, endian));
            }
        }
    }
    Ok(callees)
}

fn records<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_all_bytes(bytes).unwrap_or_default()
}

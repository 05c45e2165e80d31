//! Names for the running kernel, from `/proc/kallsyms`.
//!
//! blazesym reads that file too, but cannot tell hidden addresses from real ones, nor move the
//! table to where the kernel was before a reboot.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use super::Symbol;
use crate::binary;
use crate::intern::Slices;
use crate::module::KernelImage;
use crate::options::{Options, Origin};
use crate::warning::{Problem, WarningKind};

const NT_GNU_BUILD_ID: u32 = 3;
/// The table has no sizes. No function is this long, so an address this far on is not in it.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

pub(super) struct KernelSymbols {
    /// Addresses and names, sorted.
    symbols: Vec<(u64, u32)>,
    names: Slices<u8>,
    /// From recorded addresses to today's.
    shift: u64,
    pub problem: Option<Problem>,
}

impl KernelSymbols {
    pub fn load(image: &KernelImage, options: &Options) -> Result<Self, Problem> {
        let running = fs::read("/sys/kernel/notes")
            .ok()
            .and_then(|notes| build_id_note(&notes));
        let problem = match (&image.build_id, &running) {
            (Some(recorded), Some(running)) if binary::is_same_build_id(recorded, running) => None,
            (Some(recorded), Some(running)) => {
                return Err(binary::changed(recorded, Some(running)));
            }
            _ if options.is_other_kernel() => {
                return Err(WarningKind::Mismatch.because(
                    "not read, because the recording is of another kernel than the running one",
                ));
            }
            _ => (options.origin == Origin::Unknown).then(binary::unknown_machine),
        };
        let table = Self::parse(
            BufReader::with_capacity(1 << 16, File::open("/proc/kallsyms")?),
            image,
        )?;
        if table.symbols.is_empty() {
            return Err(WarningKind::Unreadable.because(
                "kernel frames have no names, because /proc/kallsyms hides its addresses; run as root, or lower kernel.kptr_restrict and kernel.perf_event_paranoid",
            ));
        }
        if problem.is_some() && table.shift != 0 {
            return Err(WarningKind::Mismatch.because(
                "not read, because the recording's kernel is unknown and was at another address",
            ));
        }
        Ok(Self { problem, ..table })
    }

    /// Reads lines of `ADDRESS TYPE NAME`, with a tab and `[MODULE]` after those of modules.
    fn parse(mut kallsyms: impl BufRead, image: &KernelImage) -> io::Result<Self> {
        let (mut symbols, mut of_modules, mut names, mut shift) =
            (Vec::new(), Vec::new(), Slices::default(), 0);
        let mut line = String::new();
        while kallsyms.read_line(&mut line)? != 0 {
            if let Some((address, rest)) = line.trim_end().split_once(' ')
                && let Some((kind, name)) = rest.split_once(' ')
                && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
            {
                if let Some((_, then)) = image.anchor.as_ref().filter(|(anchor, _)| anchor == name)
                {
                    shift = address.wrapping_sub(*then);
                }
                if matches!(kind, "t" | "T" | "w" | "W") && !name.starts_with('$') {
                    let (list, name) = match name.split_once('\t') {
                        Some((name, _module)) => (&mut of_modules, name),
                        None => (&mut symbols, name),
                    };
                    list.push((address, names.push(name.bytes())));
                }
            }
            line.clear();
        }
        // After a reboot the kernel has moved as one piece, but its modules have not.
        if shift == 0 {
            symbols.append(&mut of_modules);
        }
        symbols.sort_unstable();
        Ok(Self {
            symbols,
            names,
            shift,
            problem: None,
        })
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let address = address.wrapping_add(self.shift);
        let &(start, name) =
            self.symbols[..self.symbols.partition_point(|&(start, _)| start <= address)].last()?;
        (address - start < MAX_FUNCTION_BYTES)
            .then(|| Symbol::plain(self.names.get(name), address - start))
    }
}

fn build_id_note(mut notes: &[u8]) -> Option<Box<[u8]>> {
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?));
        let (name_size, size, kind) = (word(0)? as usize, word(4)? as usize, word(8)?);
        let (name, rest) = notes
            .get(12..)?
            .split_at_checked(name_size.checked_next_multiple_of(4)?)?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..size).map(Box::from);
        }
        notes = rest.get(size.checked_next_multiple_of(4)?..)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str =
        "ffff1000 T _text\nffff1100 t schedule\nffff1180 D data\nffff9000 t probe\t[driver]\n";

    fn name(table: &KernelSymbols, address: u64) -> Option<(String, u64)> {
        table
            .find(address)
            .map(|symbol| (symbol.outer.function, symbol.offset))
    }

    fn anchored_at(address: u64) -> KernelImage {
        KernelImage {
            build_id: None,
            anchor: Some(("_text".into(), address)),
        }
    }

    #[test]
    fn names_the_kernel_and_its_modules_within_one_boot() {
        let table = KernelSymbols::parse(TABLE.as_bytes(), &anchored_at(0xffff_1000)).unwrap();
        assert_eq!(name(&table, 0xffff_1190), Some(("schedule".into(), 0x90)));
        assert_eq!(name(&table, 0xffff_9004), Some(("probe".into(), 4)));
        assert_eq!(name(&table, 0xffff_0fff), None);
    }

    #[test]
    fn follows_a_kernel_that_a_reboot_moved() {
        let table = KernelSymbols::parse(TABLE.as_bytes(), &anchored_at(0xaaaa_1000)).unwrap();
        assert_eq!(name(&table, 0xaaaa_1104), Some(("schedule".into(), 4)));
        assert_eq!(name(&table, 0xffff_9004), None);
    }

    #[test]
    fn hidden_addresses_give_no_symbols() {
        let hidden = "0000000000000000 T _text\n0000000000000000 t schedule\n";
        assert!(
            KernelSymbols::parse(hidden.as_bytes(), &KernelImage::default())
                .unwrap()
                .symbols
                .is_empty()
        );
    }
}

//! Names for the running kernel, from `/proc/kallsyms`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use super::Symbol;
use crate::binary;
use crate::intern::Slices;
use crate::module::KernelImage;
use crate::options::{Options, Origin};
use crate::warning::{Problem, WarningKind};

/// The table has no sizes. No function is this long, so an address this far on is not in it.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// Some twenty times a distribution kernel's.
const MAX_TABLE_BYTES: u64 = 256 << 20;
const RUNNING_TABLE: &str = "/proc/kallsyms";
/// Its copy's name in an archive.
pub(crate) const ARCHIVED_TABLE: &str = "kallsyms";

/// An archive's table, or else the running kernel's.
pub(crate) fn table_path(options: &Options) -> PathBuf {
    let archived = options.archive.as_ref().map(|dir| dir.join(ARCHIVED_TABLE));
    archived
        .filter(|path| path.is_file())
        .unwrap_or_else(|| RUNNING_TABLE.into())
}

/// The functions in `/proc/kallsyms`: addresses, and indices into `names`.
#[derive(Debug, Default)]
pub(crate) struct Kallsyms {
    of_kernel: Vec<(u64, u32)>,
    of_modules: Vec<(u64, u32)>,
    names: Slices<u8>,
}

/// A thread that is reading [`Kallsyms`], which the kernel takes some 50 ms to print.
pub(crate) type Preload = JoinHandle<io::Result<Kallsyms>>;

impl Kallsyms {
    pub fn read() -> io::Result<Self> {
        Self::read_from(Path::new(RUNNING_TABLE))
    }

    fn read_from(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?.take(MAX_TABLE_BYTES);
        Self::parse(BufReader::with_capacity(1 << 16, file))
    }

    /// Reads lines of `ADDRESS TYPE NAME`, with a tab and `[MODULE]` after those of modules.
    fn parse(mut text: impl BufRead) -> io::Result<Self> {
        let (mut table, mut line) = (Self::default(), Vec::new());
        while text.read_until(b'\n', &mut line)? != 0 {
            table.add(line.trim_ascii_end());
            line.clear();
        }
        Ok(table)
    }

    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (address, rest) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
        let [b' ', kind, b' ', name @ ..] = rest else {
            return None;
        };
        // On arm64 `_text`, which anchors recordings, is no function. `$x` is only a mark.
        let is_code = matches!(kind, b't' | b'T' | b'w' | b'W') || name == b"_text";
        if !is_code || address.len() > 16 {
            return None;
        }
        let address = address.iter().try_fold(0, |number, &digit| {
            Some(number << 4 | u64::from(char::from(digit).to_digit(16)?))
        })?;
        if address != 0 && !name.starts_with(b"$") {
            let (list, name) = match name.ends_with(b"]") {
                true => (
                    &mut self.of_modules,
                    name.split(|&byte| byte == b'\t').next()?,
                ),
                false => (&mut self.of_kernel, name),
            };
            list.push((address, self.names.push_slice(name)));
        }
        Some(())
    }
}

pub(super) struct KernelSymbols {
    /// Addresses and names, sorted.
    symbols: Vec<(u64, u32)>,
    names: Slices<u8>,
    /// From recorded addresses to today's.
    shift: u64,
    pub problem: Option<Problem>,
}

impl KernelSymbols {
    pub fn load(
        image: &KernelImage,
        options: &Options,
        preload: Option<Preload>,
    ) -> Result<Self, Problem> {
        let path = table_path(options);
        if path != Path::new(RUNNING_TABLE) {
            // It was checked when it was packed.
            return Ok(Self::new(Kallsyms::read_from(&path)?, image));
        }
        let running = perfev_binary::kernel_build_id();
        let problem = match (&image.build_id, &running) {
            (Some(recorded), Some(running)) if perfev_binary::is_same_id(recorded, running) => None,
            (Some(recorded), Some(running)) => {
                return Err(binary::changed(recorded, Some(running)));
            }
            _ if options.is_other_kernel() => {
                return Err(WarningKind::Mismatch.because(
                    "not read, because the recording is of another kernel than the running one",
                ));
            }
            _ if options.origin != Origin::Unknown => None,
            // Any kernel would give a plausible name to any other's address.
            _ if options.root.is_some() => Some(WarningKind::Unverified.because(
                "its names may be wrong: the recording has no build id for it, and may be another machine's",
            )),
            _ => {
                return Err(WarningKind::Mismatch.because(
                    "not read, because the recording does not say which kernel it is of; name / as the root directory if it is this one",
                ));
            }
        };
        let preloaded = preload.and_then(|thread| thread.join().ok());
        let table = Self::new(preloaded.unwrap_or_else(Kallsyms::read)?, image);
        if table.symbols.is_empty() {
            return Err(WarningKind::Unreadable.because(
                "kernel frames have no names, because /proc/kallsyms hides its addresses; run as root, or lower kernel.kptr_restrict and kernel.perf_event_paranoid",
            ));
        }
        // A live sampler cannot span a reboot.
        let doubt = table.problem.filter(|_| options.origin != Origin::Here);
        Ok(Self {
            problem: problem.or(doubt),
            ..table
        })
    }

    fn new(table: Kallsyms, image: &KernelImage) -> Self {
        let Kallsyms {
            of_kernel: mut symbols,
            mut of_modules,
            names,
        } = table;
        let moved = image.anchor.as_ref().and_then(|(anchor, then)| {
            let (now, _) = symbols
                .iter()
                .find(|&&(_, name)| names.get(name) == anchor.as_bytes())?;
            Some(now.wrapping_sub(*then))
        });
        let shift = moved.unwrap_or(0);
        // After a reboot the kernel has moved as one piece, but its modules have not.
        if shift == 0 {
            symbols.append(&mut of_modules);
        }
        symbols.sort_unstable();
        Self {
            symbols,
            names,
            shift,
            problem: moved.is_none().then(|| {
                WarningKind::Unverified.because(
                    "its names are wrong if the machine has rebooted: the recording does not say where the kernel was loaded",
                )
            }),
        }
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        let address = address.wrapping_add(self.shift);
        let &(start, name) =
            self.symbols[..self.symbols.partition_point(|&(start, _)| start <= address)].last()?;
        (address - start < MAX_FUNCTION_BYTES)
            .then(|| Symbol::plain(self.names.get(name), Some(start), address - start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str =
        "ffff1000 T _text\nffff1100 t schedule\nffff1180 D data\nffff9000 t probe\t[driver]\n";

    fn table(text: &str, anchor: u64) -> KernelSymbols {
        let image = KernelImage {
            build_id: None,
            anchor: Some(("_text".into(), anchor)),
        };
        KernelSymbols::new(Kallsyms::parse(text.as_bytes()).unwrap(), &image)
    }

    fn name(table: &KernelSymbols, address: u64) -> Option<(String, u64)> {
        table
            .find(address)
            .map(|symbol| (symbol.outer.function.name.to_string(), symbol.offset))
    }

    #[test]
    fn names_the_kernel_and_its_modules_within_one_boot() {
        let table = table(TABLE, 0xffff_1000);
        assert_eq!(name(&table, 0xffff_1190), Some(("schedule".into(), 0x90)));
        assert_eq!(name(&table, 0xffff_9004), Some(("probe".into(), 4)));
        assert_eq!(name(&table, 0xffff_0fff), None);
    }

    #[test]
    fn follows_a_kernel_that_a_reboot_moved() {
        let table = table(TABLE, 0xaaaa_1000);
        assert_eq!(name(&table, 0xaaaa_1104), Some(("schedule".into(), 4)));
        assert_eq!(name(&table, 0xffff_9004), None);
    }

    #[test]
    fn a_kernel_without_an_anchor_may_have_moved() {
        let symbols = Kallsyms::parse(TABLE.as_bytes()).unwrap();
        let doubt = KernelSymbols::new(symbols, &KernelImage::default()).problem;
        assert_eq!(doubt.unwrap().kind, WarningKind::Unverified);
        assert!(table(TABLE, 0xffff_1000).problem.is_none());
    }

    #[test]
    fn hidden_addresses_give_no_symbols() {
        let hidden = "0000000000000000 T _text\n0000000000000000 t schedule\n";
        assert!(table(hidden, 1).symbols.is_empty());
    }
}

//! Names for one binary, from all that describes it.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hashbrown::HashMap;

use super::dwarf::{Described, Dwarf};
use super::plt::{self, Callee, Stubs};
use super::table::SymbolTable;
use super::{Found, Function, Name, Symbol};
use crate::binary::{Binary, CallFrames, Covered, debug, read_table, store};
use crate::module::{Module, ModuleKind};
use crate::options::Options;
use crate::warning::{Problem, WarningKind};

/// What glibc calls the code that a signal handler returns to.
const TRAMPOLINE: &str = "__restore_rt";
/// The most that unpacking MiniDebugInfo may take beside its result.
const MAX_XZ_KIB: u32 = 256 << 10;

pub(super) struct ElfSymbols {
    binary: Arc<Binary>,
    debug_file: Option<Arc<Binary>>,
    tables: Vec<SymbolTable>,
    /// By start address.
    functions: HashMap<u64, Option<Arc<Function>>>,
    /// By the address of their section.
    stubs: HashMap<u64, Option<Stubs>>,
    frames: Option<CallFrames>,
    /// What the unwind tables said last. Addresses often come in order.
    last_covered: Option<Covered>,
    dwarf: Option<Dwarf>,
    is_stripped: bool,
    /// Every file that has been read, under its name in an archive.
    pub used: Vec<(String, Arc<Binary>)>,
    pub problem: Option<Problem>,
}

impl ElfSymbols {
    pub fn load(module: &Module, binary: Arc<Binary>, options: &Options) -> Self {
        let is_whole = binary.has(".symtab") && !options.debug_info;
        let debug_file = (!is_whole)
            .then(|| debug::find(module, &binary, options))
            .flatten();
        let files = || [&binary].into_iter().chain(&debug_file);
        let mut used = Vec::from_iter(
            [store::binary_name(module), "debug"]
                .map(String::from)
                .into_iter()
                .zip(files().cloned()),
        );

        let with_table = files().find(|file| file.has(".symtab"));
        let read = match with_table {
            Some(file) => vec![SymbolTable::read(file, ".symtab")],
            None => Vec::from_iter(
                [SymbolTable::read(&binary, ".dynsym")].into_iter().chain(
                    binary
                        .has(".gnu_debugdata")
                        .then(|| mini_debug_info(&binary)),
                ),
            ),
        };
        let (mut tables, mut problem) = (Vec::new(), None);
        for table in read {
            match table {
                Ok(table) => tables.push(table),
                Err(error) => problem = Some(unreadable("symbols", &error)),
            }
        }

        let dwarf = match files().find(|file| file.has_dwarf()) {
            _ if !options.debug_info => None,
            Some(file) => guarded(|| Dwarf::load(module, file, options, &mut used))
                .and_then(|loaded| loaded)
                .map_err(|failure| problem.get_or_insert(failure))
                .ok(),
            // A distribution's stripped library is worth a warning only if it lacks a name.
            None => {
                if let Some((name, _)) = binary.debug_link.as_ref().filter(|_| with_table.is_some())
                {
                    problem.get_or_insert(WarningKind::Stripped.because(format!(
                        "inlined functions and lines are not shown, because its debug file {} is missing or of another build",
                        name.display()
                    )));
                }
                None
            }
        };
        Self {
            is_stripped: with_table.is_none() && module.kind != ModuleKind::Vdso,
            binary,
            debug_file,
            tables,
            functions: HashMap::new(),
            stubs: HashMap::new(),
            frames: None,
            last_covered: None,
            dwarf,
            used,
            problem,
        }
    }

    pub fn find(&mut self, module: &Module, offset: u64, options: &Options) -> Option<Found> {
        let address = self.binary.segments.address_of(offset)?;
        let symbol = self.symbol(module, address, options);
        Some(Found {
            function_offset: symbol.is_none().then(|| self.unnamed(address)).flatten(),
            symbol,
            relative_address: address.checked_sub(self.binary.segments.first),
        })
    }

    fn symbol(&mut self, module: &Module, address: u64, options: &Options) -> Option<Symbol> {
        let listed = self.stub(address).or_else(|| self.listed(address));
        let described = self.describe(module, address, options);
        // The symbol table has the full name even where DWARF has only its last part.
        let (function, start) = match (listed, described.function) {
            (Some(listed), _) => listed,
            (None, Some(function)) => (function, self.start_of(address).unwrap_or(address)),
            (None, None) => self.trampoline(address)?,
        };
        Some(Symbol {
            outer: Name {
                function,
                source: described.source,
            },
            inlined: described.inlined,
            offset: address.wrapping_sub(start),
        })
    }

    fn listed(&mut self, address: u64) -> Option<(Arc<Function>, u64)> {
        let found = self.tables.iter().filter_map(|table| table.find(address));
        let listed = found.max_by_key(|listed| (listed.is_sized, listed.start))?;
        let (start, is_sized) = (listed.start, listed.is_sized);
        let function = self.functions.entry(start).or_insert_with(|| {
            let (symbol, file) = listed.name()?;
            Some(Function::of_symbol(&symbol, Some(start), file))
        });
        let function = function.clone()?;
        // A symbol without a size ends where unwind tables show that another function begins.
        let is_other = !is_sized
            && match self.start_of(address) {
                Some(covered) => covered > start,
                // Without the local symbols, anything may lie in between.
                None => self.is_stripped && address != start,
            };
        (!is_other).then_some((function, start))
    }

    fn stub(&mut self, address: u64) -> Option<(Arc<Function>, u64)> {
        let section = plt::section_at(&self.binary, address)?;
        let stubs = self
            .stubs
            .entry(section.addresses.start)
            .or_insert_with(|| {
                let stubs = Stubs::read(&self.binary, section);
                stubs
                    .map_err(|error| self.problem.get_or_insert(unreadable("PLT", &error)))
                    .ok()
            });
        let (start, callee) = stubs.as_ref()?.find(address)?;
        let callee = match callee {
            Callee::Symbol(symbol) => Function::of_symbol(symbol, None, None),
            &Callee::Resolver(resolver) => self.listed(resolver)?.0,
        };
        Some((
            Function::plain(&format!("{}@plt", callee.name), None),
            start,
        ))
    }

    /// A signal handler returns to the very start of the trampoline, so the address before that
    /// stands for it. glibc's unwind entry covers that byte for the same reason.
    fn trampoline(&mut self, address: u64) -> Option<(Arc<Function>, u64)> {
        let is_trampoline =
            |name: &str| name.starts_with("__restore") || name.ends_with("sigreturn");
        if let Some((function, start)) = self.listed(address.wrapping_add(1))
            && is_trampoline(&function.name)
        {
            return Some((function, start));
        }
        // In the system call, the instruction pointer is just past its end.
        let mut near = [address, address.wrapping_sub(1)].into_iter();
        let covered = near.find_map(|address| self.covered(address))?;
        (covered.is_trampoline && self.binary.machine == object::elf::EM_X86_64).then(|| {
            (
                Function::plain(TRAMPOLINE, None),
                covered.addresses.start + 1,
            )
        })
    }

    /// How far an address without a symbol is into its function.
    fn unnamed(&mut self, address: u64) -> Option<u64> {
        if self.is_stripped {
            self.problem.get_or_insert(WarningKind::Stripped.because(
                "stripped, so some frames have no names; install its debug file, or build it with symbols",
            ));
        }
        self.start_of(address).map(|start| address - start)
    }

    fn describe(&mut self, module: &Module, address: u64, options: &Options) -> Described {
        let Some(dwarf) = &mut self.dwarf else {
            return Described::default();
        };
        let found = guarded(|| dwarf.find((module, address), options, &mut self.used));
        if self.problem.is_none() {
            self.problem = dwarf.problem.take();
        }
        found.unwrap_or_else(|problem| {
            self.problem.get_or_insert(problem);
            self.dwarf = None;
            Described::default()
        })
    }

    /// Where the unwind tables say that the function at an address starts.
    fn start_of(&mut self, address: u64) -> Option<u64> {
        let start = self.covered(address)?.addresses.start;
        Some(start).filter(|&start| start <= address)
    }

    fn covered(&mut self, address: u64) -> Option<Covered> {
        self.last_covered
            .take_if(|last| !last.addresses.contains(&address));
        if self.last_covered.is_none() {
            let read = || CallFrames::read(&self.binary, self.debug_file.as_deref());
            self.last_covered = self.frames.get_or_insert_with(read).find(address);
        }
        self.last_covered.clone()
    }
}

/// The symbols that Fedora and Android leave in a stripped binary, as an ELF file packed with xz.
fn mini_debug_info(binary: &Binary) -> io::Result<SymbolTable> {
    let packed = binary.read(".gnu_debugdata")?;
    let image = read_table(lzma_rust2::XzReader::new_mem_limit(
        &packed[..],
        false,
        MAX_XZ_KIB,
    ))?;
    SymbolTable::read(&Binary::from_memory(image)?, ".symtab")
}

/// addr2line does not promise never to panic on a damaged file.
fn guarded<T>(read: impl FnOnce() -> T) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(read))
        .map_err(|_| unreadable("DWARF", &io::Error::other("the file is damaged")))
}

fn unreadable(what: &str, error: &io::Error) -> Problem {
    WarningKind::Unreadable.because(format!("its {what} cannot be read: {error}"))
}

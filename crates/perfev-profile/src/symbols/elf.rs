//! Names from ELF symbol tables and DWARF, through blazesym.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{Elf, Process, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};

use super::demangle::readable;
use super::{Name, Symbol};
use crate::binary::{self, Binary, MAX_FILE_BYTES, open, vdso};
use crate::options::Options;
use crate::warning::{Problem, WarningKind};

/// Sections that make blazesym open another file, and where in each its name starts.
const LINKS: [(&str, usize); 3] = [
    (".gnu_debuglink", 0),
    (".gnu_debugaltlink", 0),
    (".debug_sup", 3),
];

pub(super) struct ElfSymbols {
    binary: Binary,
    /// Open for as long as a source names its descriptor.
    _debug_file: Option<Binary>,
    symbolizer: Symbolizer,
    table: Source<'static>,
    /// Where the vDSO is in this process, if the table is read from there.
    vdso_start: Option<u64>,
    dwarf: Option<Source<'static>>,
    is_stripped: bool,
    pub problem: Option<Problem>,
}

impl ElfSymbols {
    pub fn load(binary: Binary, options: &Options) -> Result<Self, Problem> {
        let is_whole = binary.has(".symtab") && (binary.has_dwarf() || !options.debug_info);
        let debug_file = if is_whole {
            None
        } else {
            binary::find_debug_file(&binary, options)
        };
        let files = || [&binary].into_iter().chain(&debug_file);

        let with_table = files().find(|file| file.has(".symtab"));
        let (table, vdso_start) = match source(with_table.unwrap_or(&binary), false) {
            Some(table) => (table, None),
            None => {
                let own = Process {
                    debug_syms: false,
                    perf_map: false,
                    ..Process::new(blazesym::Pid::Slf)
                };
                (Source::Process(own), Some(vdso::addresses()?.start))
            }
        };
        let mut with_dwarf = files().find(|file| options.debug_info && file.has_dwarf());
        let mut problem = None;
        if let Some(link) = with_dwarf.and_then(unsafe_link) {
            let message = format!(
                "its DWARF was not read, because it links to {}, which is not a readable file",
                link.display()
            );
            problem = Some(WarningKind::Unreadable.because(message));
            with_dwarf = None;
        }
        Ok(Self {
            symbolizer: Symbolizer::builder()
                .enable_auto_reload(false)
                .enable_demangling(false)
                .set_debug_dirs(Some([""; 0]))
                .build(),
            table,
            vdso_start,
            dwarf: with_dwarf.and_then(|file| source(file, true)),
            is_stripped: with_table.is_none() && vdso_start.is_none(),
            problem,
            binary,
            _debug_file: debug_file,
        })
    }

    pub fn find(&mut self, offset: u64) -> Option<Symbol> {
        let address = self.binary.segments.address_of(offset)?;
        let input = self.vdso_start.map_or(Input::VirtOffset(address), |start| {
            Input::AbsAddr(start + offset)
        });
        let listed = look_up(&self.symbolizer, &self.table, input).unwrap_or_else(|error| {
            self.problem.get_or_insert(
                WarningKind::Unreadable.because(format!("its symbols cannot be read: {error}")),
            );
            None
        });
        // blazesym stretches a symbol without a size up to the next, so that `_init` would claim the PLT.
        let listed = listed.filter(|symbol| {
            symbol.size.is_some() || self.binary.is_same_section(symbol.addr, address)
        });

        let described = self
            .dwarf
            .as_ref()
            .map(|dwarf| look_up(&self.symbolizer, dwarf, Input::VirtOffset(address)));
        let described = described.transpose().unwrap_or_else(|error| {
            self.problem.get_or_insert(
                WarningKind::Unreadable.because(format!("its DWARF cannot be read: {error}")),
            );
            self.dwarf = None;
            None
        });
        let described = described
            .flatten()
            .filter(|symbol| symbol.code_info.is_some());

        // The symbol table has the full name even where DWARF has only its last part.
        let Some(outer) = listed
            .as_ref()
            .or(described.as_ref())
            .filter(|symbol| !symbol.name.is_empty())
        else {
            if self.is_stripped {
                self.problem.get_or_insert(WarningKind::Stripped.because(
                    "stripped, so some frames have no names; install its debug file, or build it with symbols",
                ));
            }
            return None;
        };
        let inlined = described
            .iter()
            .flat_map(|symbol| symbol.inlined.iter().rev());
        Some(Symbol {
            outer: name(
                &outer.name,
                described
                    .as_ref()
                    .and_then(|symbol| symbol.code_info.as_deref()),
            ),
            inlined: inlined
                .filter(|call| !call.name.is_empty())
                .map(|call| name(&call.name, call.code_info.as_ref()))
                .collect(),
            offset: outer.offset as u64,
        })
    }
}

/// blazesym trusts parts of a file that may be damaged, and can panic on them.
fn look_up<'a>(
    symbolizer: &'a Symbolizer,
    source: &Source<'_>,
    input: Input<u64>,
) -> Result<Option<Sym<'a>>, String> {
    match catch_unwind(AssertUnwindSafe(|| {
        symbolizer.symbolize_single(source, input)
    })) {
        Ok(Ok(symbolized)) => Ok(symbolized.into_sym()),
        Ok(Err(error)) => Err(format!("{error:#}")),
        Err(_) => Err("the file is damaged".to_owned()),
    }
}

fn name(function: &str, code: Option<&CodeInfo<'_>>) -> Name {
    Name {
        function: readable(function),
        source: code.map(|code| (code.to_path().to_string_lossy().into_owned(), code.line)),
    }
}

/// Hands blazesym the very file that was checked, not whatever is at its path by now.
fn source(binary: &Binary, debug_syms: bool) -> Option<Source<'static>> {
    let (file, path) = binary.file()?;
    let path = descriptor_path(file)
        .filter(|path| path.exists())
        .unwrap_or_else(|| path.to_owned());
    Some(Source::Elf(Elf {
        debug_syms,
        ..Elf::new(path)
    }))
}

#[cfg(unix)]
fn descriptor_path(file: &std::fs::File) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into())
}

#[cfg(not(unix))]
fn descriptor_path(_: &std::fs::File) -> Option<PathBuf> {
    None
}

/// A linked file that blazesym would block on. With no debug directories, it looks in one place.
fn unsafe_link(binary: &Binary) -> Option<PathBuf> {
    let path = binary.file()?.1.canonicalize().ok()?;
    let is_unsafe =
        |link: &Path| link.exists() && open::regular_file(link, MAX_FILE_BYTES).is_err();
    let names = LINKS
        .iter()
        .filter_map(|&(section, skip)| binary.linked_name(section, skip));
    names
        .map(|name| path.with_file_name(name))
        .find(|link| is_unsafe(link))
}

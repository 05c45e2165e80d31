//! From locations to named frames.

mod demangle;
mod elf;
mod frame;
mod jit;
pub(crate) mod kernel;
pub(crate) mod parallel;

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use self::elf::ElfSymbols;
pub use self::frame::Frame;
use self::jit::JitSymbols;
use self::kernel::{KernelSymbols, Preload};
use crate::module::{KERNEL_PATH, KernelImage, Module, ModuleKind};
use crate::options::Options;
use crate::track::Location;
use crate::warning::{Problem, Warning};

/// Each holds up to four descriptors.
const MAX_OPEN_MODULES: usize = 128;

/// What a symbol table says about an address.
struct Symbol {
    outer: Name,
    /// Innermost first.
    inlined: Vec<Name>,
    offset: u64,
}

struct Name {
    function: String,
    source: Option<(String, Option<u32>)>,
}

impl Symbol {
    fn plain(name: &[u8], offset: u64) -> Self {
        let outer = Name {
            function: String::from_utf8_lossy(name).into_owned(),
            source: None,
        };
        Self {
            outer,
            inlined: Vec::new(),
            offset,
        }
    }
}

enum Table {
    Elf(Box<ElfSymbols>),
    Jit(JitSymbols),
}

/// Names the locations of a [`Tracker`](crate::Tracker)'s stacks.
///
/// It reads each binary when first asked about it, and keeps up to 128 open. It does not cache
/// frames: do so by [`Location::index`]. It is neither `Send` nor `Sync`.
pub struct Symbolizer {
    options: Options,
    /// Each with the time of its last use.
    open: HashMap<Arc<Module>, (Table, u64)>,
    clock: u64,
    failed: HashSet<Arc<Module>>,
    kernel: Option<(Arc<KernelImage>, Result<KernelSymbols, Problem>)>,
    preload: Option<Preload>,
    strings: HashSet<Arc<str>>,
    warned: HashSet<String>,
    warnings: Vec<Warning>,
}

impl std::fmt::Debug for Symbolizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Symbolizer")
            .field("options", &self.options)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl Symbolizer {
    /// A symbolizer that has read nothing yet.
    #[must_use]
    pub fn new(options: Options) -> Self {
        Self {
            options,
            open: HashMap::new(),
            clock: 0,
            failed: HashSet::new(),
            kernel: None,
            preload: None,
            strings: HashSet::new(),
            warned: HashSet::new(),
            warnings: Vec::new(),
        }
    }

    /// The frames at a location: any inlined functions, innermost first, then the function that
    /// holds them. There is always one; [`Self::warnings`] says why it may have no name.
    pub fn frames(&mut self, location: Location<'_>) -> Vec<Frame> {
        let place = location.place();
        self.frames_at(location.shared_module(), place.offset, place.is_return)
    }

    /// The problems met so far, at most one for each path.
    #[must_use]
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    fn frames_at(&mut self, module: &Arc<Module>, offset: u64, is_return: bool) -> Vec<Frame> {
        // A return address may be in the next line or function; the call is just before it.
        let back = u64::from(is_return);
        let Some(symbol) = self.find(module, offset.wrapping_sub(back)) else {
            return vec![Frame::unnamed(module, offset)];
        };
        let inlined = symbol.inlined.iter().map(|name| (name, true));
        let frames = inlined
            .chain([(&symbol.outer, false)])
            .map(|(name, is_inlined)| Frame {
                function: self.share(&name.function),
                module: Arc::clone(module),
                offset,
                function_offset: Some(symbol.offset.wrapping_add(back)),
                source: name
                    .source
                    .as_ref()
                    .map(|(file, line)| (self.share(file), *line)),
                is_inlined,
            });
        frames.collect()
    }

    fn find(&mut self, module: &Arc<Module>, offset: u64) -> Option<Symbol> {
        match module.kind {
            ModuleKind::Unknown | ModuleKind::Marker => None,
            ModuleKind::KernelFunction => Some(Symbol::plain(
                &module.raw_path,
                offset.wrapping_sub(module.base),
            )),
            ModuleKind::Kernel => self.find_in_kernel(module.kernel.as_ref()?, offset),
            ModuleKind::File | ModuleKind::Vdso | ModuleKind::Jit => {
                let (symbol, problem) = match self.table(module)? {
                    Table::Elf(table) => (table.find(offset), table.problem.take()),
                    Table::Jit(table) => (table.find(offset), None),
                };
                self.warn(module.path(), problem);
                symbol
            }
        }
    }

    fn find_in_kernel(&mut self, image: &Arc<KernelImage>, address: u64) -> Option<Symbol> {
        self.kernel.take_if(|(loaded, _)| loaded != image);
        let (_, table) = self.kernel.get_or_insert_with(|| {
            (
                Arc::clone(image),
                KernelSymbols::load(image, &self.options, self.preload.take()),
            )
        });
        let (symbol, problem) = match table {
            Ok(table) => (table.find(address), table.problem.take()),
            Err(problem) => (None, Some(problem.clone())),
        };
        self.warn(KERNEL_PATH, problem);
        symbol
    }

    fn table(&mut self, module: &Arc<Module>) -> Option<&mut Table> {
        if !self.open.contains_key(module) && !self.failed.contains(module) {
            self.load(module);
        }
        self.clock += 1;
        let (table, last_use) = self.open.get_mut(module)?;
        *last_use = self.clock;
        Some(table)
    }

    fn load(&mut self, module: &Arc<Module>) {
        if self.open.len() >= MAX_OPEN_MODULES {
            let oldest = self.open.values().map(|&(_, last_use)| last_use).min();
            self.open
                .retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
        let table = match module.kind {
            ModuleKind::Jit => JitSymbols::load(module, &self.options).map(Table::Jit),
            _ => ElfSymbols::load(module, &self.options).map(|table| Table::Elf(Box::new(table))),
        };
        match table {
            Ok(table) => drop(self.open.insert(Arc::clone(module), (table, 0))),
            Err(problem) => {
                self.failed.insert(Arc::clone(module));
                self.warn(module.path(), Some(problem));
            }
        }
    }

    fn warn(&mut self, path: &str, problem: Option<Problem>) {
        if let Some(problem) = problem
            && self.warned.insert(path.to_owned())
        {
            self.warnings.push(Warning::new(path, problem));
        }
    }

    fn share(&mut self, text: &str) -> Arc<str> {
        Arc::clone(self.strings.get_or_insert_with(text, |text| text.into()))
    }
}

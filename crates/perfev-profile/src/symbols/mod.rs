//! From locations to named frames.

mod demangle;
mod elf;
mod frame;
mod jit;
pub(crate) mod kernel;
pub(crate) mod parallel;
mod tables;

use std::sync::Arc;

use hashbrown::HashSet;

pub use self::frame::Frame;
use self::kernel::{KernelSymbols, Preload};
use self::tables::Tables;
use crate::module::{KERNEL_PATH, KernelImage, Module, ModuleKind};
use crate::options::Options;
use crate::track::Location;
use crate::warning::{Problem, Warning, Warnings};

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

/// Names the locations of a [`Tracker`](crate::Tracker)'s stacks.
///
/// It reads each binary when first asked about it, and keeps up to 128 open. It does not cache
/// frames: do so by [`Location::index`]. It is neither `Send` nor `Sync`, so make it on the thread
/// that uses it:
///
/// ```
/// let options = perfev_profile::Options::new();
/// std::thread::spawn(move || perfev_profile::Symbolizer::new(options).warnings().len());
/// ```
///
/// ```compile_fail,E0277
/// let symbolizer = perfev_profile::Symbolizer::new(perfev_profile::Options::new());
/// std::thread::spawn(move || symbolizer.warnings().len());
/// ```
pub struct Symbolizer {
    options: Options,
    tables: Tables,
    kernel: Option<(Arc<KernelImage>, Result<KernelSymbols, Problem>)>,
    preload: Option<Preload>,
    strings: HashSet<Arc<str>>,
    warnings: Warnings,
}

impl std::fmt::Debug for Symbolizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Symbolizer")
            .field("options", &self.options)
            .field("warnings", &self.warnings.list)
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
            tables: Tables::default(),
            kernel: None,
            preload: None,
            strings: HashSet::new(),
            warnings: Warnings::default(),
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
        &self.warnings.list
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
                self.tables
                    .find((module, offset), &self.options, &mut self.warnings)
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
            Ok(table) => (table.find(address), table.problem.as_ref()),
            Err(problem) => (None, Some(&*problem)),
        };
        self.warnings.add(KERNEL_PATH, problem);
        symbol
    }

    fn share(&mut self, text: &str) -> Arc<str> {
        Arc::clone(self.strings.get_or_insert_with(text, |text| text.into()))
    }
}

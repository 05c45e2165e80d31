//! From locations to named frames.

mod demangle;
mod dwarf;
mod elf;
mod frame;
mod function;
pub(crate) mod jit;
pub(crate) mod kernel;
pub(crate) mod parallel;
mod plt;
mod table;
mod tables;

use std::sync::Arc;

pub use self::frame::Frame;
use self::function::Function;
pub(crate) use self::function::tell_apart;
use self::kernel::{KernelSymbols, Preload};
use self::tables::Tables;
use crate::module::{KERNEL_PATH, KernelImage, Module, ModuleKind};
use crate::options::Options;
use crate::track::Location;
use crate::track::places::Place;
use crate::warning::{Problem, Warning, Warnings};

/// What is known about an address.
#[derive(Default)]
struct Found {
    symbol: Option<Symbol>,
    /// Without a symbol: how far it is into its function.
    function_offset: Option<u64>,
    /// As [`Frame::relative_address`].
    relative_address: Option<u64>,
}

impl From<Option<Symbol>> for Found {
    fn from(symbol: Option<Symbol>) -> Self {
        Self {
            symbol,
            ..Self::default()
        }
    }
}

struct Symbol {
    outer: Name,
    /// Innermost first.
    inlined: Vec<Name>,
    offset: u64,
}

struct Name {
    function: Arc<Function>,
    source: Option<Source>,
}

/// A file and a line.
type Source = (Arc<str>, Option<u32>);

impl Symbol {
    /// `start` is for a name that another function may have too.
    fn plain(name: &[u8], start: Option<u64>, offset: u64) -> Self {
        let outer = Name {
            function: Function::plain(&String::from_utf8_lossy(name), start),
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
/// frames: do so by [`Location::index`].
pub struct Symbolizer {
    options: Options,
    tables: Tables,
    kernel: Option<(Arc<KernelImage>, Result<KernelSymbols, Problem>)>,
    preload: Option<Preload>,
    warnings: Warnings,
    /// The start of the last function without a name, and a frame in it.
    last_unnamed: Option<(u64, Frame)>,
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
            warnings: Warnings::default(),
            last_unnamed: None,
        }
    }

    /// The frames at a location: any inlined functions, innermost first, then the function that
    /// holds them. There is always one; [`Self::warnings`] says why it may have no name.
    pub fn frames(&mut self, location: Location<'_>) -> Vec<Frame> {
        let mut frames = Vec::new();
        self.add_frames(location.shared_module(), location.place(), &mut frames);
        frames
    }

    /// The problems met so far, at most one for each path.
    #[must_use]
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings.list
    }

    /// The ELF files that it has open, under their names in an archive.
    #[cfg(feature = "archive")]
    pub(crate) fn used_files(&self) -> impl Iterator<Item = (&str, &crate::binary::Binary)> {
        self.tables.used_files()
    }

    fn add_frames(&mut self, module: &Arc<Module>, place: Place, out: &mut Vec<Frame>) {
        // A return address may be in the next line or function; the call is just before it.
        let back = u64::from(place.is_return);
        let inside = Place {
            offset: place.offset.wrapping_sub(back),
            ..place
        };
        let found = self.find(module, inside).unwrap_or_default();
        let relative_address = found
            .relative_address
            .map(|address| address.wrapping_add(back));
        let Some(symbol) = found.symbol else {
            let start = found
                .function_offset
                .map(|offset| inside.offset.wrapping_sub(offset));
            let start = start.unwrap_or(place.offset);
            self.last_unnamed
                .take_if(|(last, frame)| *last != start || !Arc::ptr_eq(&frame.module, module));
            let unnamed = || (start, Frame::unnamed(module, place.offset, start));
            return out.push(Frame {
                offset: place.offset,
                relative_address,
                is_return: place.is_return,
                ..self.last_unnamed.get_or_insert_with(unnamed).1.clone()
            });
        };
        let inlined = symbol.inlined.into_iter().map(|name| (name, true));
        let frames = inlined
            .chain([(symbol.outer, false)])
            .map(|(name, is_inlined)| Frame {
                function: Arc::clone(&name.function.name),
                of: Some(name.function),
                module: Arc::clone(module),
                offset: place.offset,
                relative_address,
                function_offset: Some(symbol.offset.wrapping_add(back)),
                source: name.source,
                is_inlined,
                is_return: place.is_return,
            });
        out.extend(frames);
    }

    fn find(&mut self, module: &Arc<Module>, place: Place) -> Option<Found> {
        match module.kind {
            ModuleKind::Unknown | ModuleKind::Marker => None,
            ModuleKind::KernelFunction => Some(Found::from(Some(Symbol::plain(
                &module.raw_path,
                None,
                place.offset.wrapping_sub(module.base),
            )))),
            ModuleKind::Kernel => Some(
                self.find_in_kernel(module.kernel.as_ref()?, place.offset)
                    .into(),
            ),
            ModuleKind::File | ModuleKind::Vdso | ModuleKind::Jit => {
                self.tables
                    .find((module, place), &self.options, &mut self.warnings)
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
}

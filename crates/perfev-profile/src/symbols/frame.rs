//! A named point in the code.

use std::fmt;
use std::sync::Arc;

use perfev_record::Printable;

use super::{Function, Source};
use crate::module::{Module, ModuleKind};
use crate::text::short_name;

/// One function's place in a stack. An address in inlined code gives several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub(crate) function: Arc<str>,
    pub(super) of: Option<Arc<Function>>,
    pub(crate) module: Arc<Module>,
    pub(crate) offset: u64,
    /// The address in an ELF file, counted from where its first segment is loaded.
    #[cfg_attr(not(feature = "firefox"), allow(dead_code))]
    pub(crate) relative_address: Option<u64>,
    pub(crate) function_offset: Option<u64>,
    pub(crate) source: Option<Source>,
    pub(crate) is_inlined: bool,
    /// Whether the offsets are of the instruction after a call.
    pub(crate) is_return: bool,
}

impl Frame {
    /// A frame for an address that has no symbol, called after `start`: its function's if that is
    /// known, or else its own.
    pub(super) fn unnamed(module: &Arc<Module>, offset: u64, start: u64) -> Self {
        let function = match module.kind {
            ModuleKind::Unknown | ModuleKind::Marker => short_name(&module.raw_path).into(),
            _ => format!(
                "{}+{:#x}",
                short_name(module.name().as_bytes()),
                start.checked_sub(module.base).unwrap_or(start)
            )
            .into(),
        };
        Self {
            function,
            of: None,
            module: Arc::clone(module),
            offset,
            relative_address: None,
            function_offset: None,
            source: None,
            is_inlined: false,
            is_return: false,
        }
    }

    /// The demangled name. It may hold any character. Without a symbol it is `libfoo.so+0x1a2b`,
    /// with the offset at which the function starts if unwind tables say so.
    ///
    /// Where a [`Profile`](crate::Profile) has several functions of one name in a module, each is
    /// marked: `area(double)`, `helper (b.c)`.
    #[must_use]
    pub fn function(&self) -> &str {
        &self.function
    }

    /// [`Self::function`] without any such mark.
    #[must_use]
    pub fn plain_function(&self) -> &str {
        self.of.as_ref().map_or(&self.function, |of| &of.name)
    }

    /// The module that holds the code.
    #[must_use]
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The offset in the module's file; the address itself where there is no file.
    #[must_use]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How far the address is into its symbol, or `None` if it has none. Inlined frames give
    /// the figure of the function that they are in.
    #[must_use]
    pub fn function_offset(&self) -> Option<u64> {
        self.function_offset
    }

    /// The source file, where DWARF gives it.
    #[must_use]
    pub fn file(&self) -> Option<&str> {
        self.source.as_ref().map(|(file, _)| &**file)
    }

    /// The source line, where DWARF gives it. For a caller it is the line of the call.
    #[must_use]
    pub fn line(&self) -> Option<u32> {
        self.source.as_ref()?.1
    }

    /// Whether the compiler put this function into the next frame's.
    #[must_use]
    pub fn is_inlined(&self) -> bool {
        self.is_inlined
    }
}

/// The function's name, with control characters escaped.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::new(&self.function).fmt(f)
    }
}

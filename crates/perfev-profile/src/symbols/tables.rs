//! The symbol tables that are open, each file's only once.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Found;
use super::elf::ElfSymbols;
use super::jit::JitSymbols;
use crate::binary::{self, FileId};
use crate::module::{Module, ModuleKind};
use crate::options::Options;
use crate::track::places::Place;
use crate::warning::{Problem, Warnings};

/// Each holds up to four descriptors.
const MAX_OPEN: usize = 128;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Elf(FileId),
    Jit(Arc<Module>),
}

enum Table {
    Elf(Box<ElfSymbols>),
    Jit(Box<JitSymbols>),
}

#[derive(Default)]
pub(super) struct Tables {
    /// `None` for a module that cannot be read.
    keys: HashMap<Arc<Module>, Option<Key>>,
    /// Each with the time of its last use.
    open: HashMap<Key, (Table, u64)>,
    clock: u64,
    /// The module that was asked about last, whose table is open.
    last: Option<(Arc<Module>, Key)>,
}

impl Tables {
    pub fn find(
        &mut self,
        (module, place): (&Arc<Module>, Place),
        options: &Options,
        warnings: &mut Warnings,
    ) -> Option<Found> {
        if !(self.last.as_ref()).is_some_and(|(last, _)| Arc::ptr_eq(last, module)) {
            self.last =
                (self.open_for(module, options, warnings)).map(|key| (Arc::clone(module), key));
        }
        self.clock += 1;
        let (table, last_use) = self.open.get_mut(&self.last.as_ref()?.1)?;
        *last_use = self.clock;
        match table {
            Table::Elf(table) => {
                let symbol = table.find(module, place.offset, options);
                warnings.add(module.path(), table.problem.as_ref());
                symbol
            }
            Table::Jit(table) => {
                let symbol = table.find(place);
                warnings.add(module.path(), table.problem.as_ref());
                Some(symbol.into())
            }
        }
    }

    #[cfg(feature = "archive")]
    pub fn used_files(&self) -> impl Iterator<Item = (&str, &binary::Binary)> {
        let used = self.open.values().flat_map(|(table, _)| match table {
            Table::Elf(table) => &table.used[..],
            Table::Jit(_) => &[],
        });
        used.map(|(name, file)| (name.as_str(), &**file))
    }

    fn open_for(
        &mut self,
        module: &Arc<Module>,
        options: &Options,
        warnings: &mut Warnings,
    ) -> Option<Key> {
        match self.keys.get(module) {
            Some(None) => None,
            Some(Some(key)) if self.open.contains_key(key) => Some(key.clone()),
            _ => {
                let loaded = self.load(module, options);
                warnings.add(module.path(), loaded.as_ref().err());
                self.keys.insert(Arc::clone(module), loaded.clone().ok());
                loaded.ok()
            }
        }
    }

    fn load(&mut self, module: &Arc<Module>, options: &Options) -> Result<Key, Problem> {
        let (key, table) = if module.kind == ModuleKind::Jit {
            let table = JitSymbols::load(module, options)?;
            (Key::Jit(Arc::clone(module)), Table::Jit(Box::new(table)))
        } else {
            let binary = binary::find(module, options)?;
            let key = Key::Elf(binary.id.clone());
            if self.open.contains_key(&key) {
                return Ok(key);
            }
            (
                key,
                Table::Elf(Box::new(ElfSymbols::load(module, binary, options))),
            )
        };
        if self.open.len() >= MAX_OPEN {
            let oldest = self.open.values().map(|&(_, last_use)| last_use).min();
            self.open
                .retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
        self.open.insert(key.clone(), (table, 0));
        Ok(key)
    }
}

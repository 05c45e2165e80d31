//! From an address to a module and an offset.

use std::ops::Range;

use hashbrown::HashMap;
use perfev_record::{Context, CpuMode, Inode, Ksymbol, Mmap};

use super::tasks::{Mapping, Tasks};
use crate::binary::running::Holder;
use crate::module::{JitDumpFile, KERNEL_PATH, Module, ModuleId, ModuleKind, Modules};
use crate::options::Options;
use crate::ranges::RangeMap;
use crate::symbols::jit::dump::Timeline;
use crate::text::{MAX_PATH_BYTES, at_most};

/// A point in the code, the same in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub module: ModuleId,
    /// The file offset; the address itself where there is no file.
    pub offset: u64,
    /// A return address, which belongs to the call just before it.
    pub is_return: bool,
    /// Which of a jitdump's functions was at the address then, from 1; or 0 if that is not known.
    pub occupant: u32,
}

impl Place {
    pub fn marker(module: ModuleId) -> Self {
        Self {
            module,
            offset: 0,
            is_return: false,
            occupant: 0,
        }
    }
}

/// An executable mapping of a process.
pub(crate) struct UserMapping<'a> {
    pub range: Range<u64>,
    pub file_offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<&'a [u8]>,
    pub inode: Option<Inode>,
    pub time: u64,
}

/// The address spaces of the kernel and of every process.
#[derive(Debug, Default)]
pub(crate) struct Places {
    pub tasks: Tasks,
    pub modules: Modules,
    kernel: RangeMap<ModuleId>,
    /// Changes with `kernel` and `jitdumps`.
    pub version: u64,
    /// By process; `None` until it is sampled.
    jitdumps: HashMap<u32, Option<Timeline>>,
    holder: Holder,
    pub options: Options,
}

impl Places {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    pub fn mmap(&mut self, mmap: &Mmap<'_>) {
        let range = mmap.addr()..mmap.addr().saturating_add(mmap.len());
        let path = at_most(mmap.filename().as_bytes(), MAX_PATH_BYTES);
        match mmap.cpu_mode() {
            CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER => {}
            CpuMode::KERNEL => self.map_kernel(mmap, range),
            _ if !mmap.is_executable() => self.tasks.unmap(mmap.pid(), &range),
            _ => self.map_user(
                mmap.pid(),
                UserMapping {
                    range,
                    file_offset: mmap.page_offset(),
                    path,
                    build_id: mmap.build_id().filter(|id| !id.is_empty()),
                    inode: mmap.inode(),
                    time: mmap.sample_id().time().unwrap_or(0),
                },
            ),
        }
    }

    pub fn map_user(&mut self, pid: u32, mapping: UserMapping<'_>) {
        let UserMapping {
            range,
            file_offset,
            path,
            build_id,
            inode,
            time,
        } = mapping;
        let inode = inode.filter(|inode| inode.number != 0);
        if perfev_binary::is_unbacked(path) {
            return self.tasks.map(pid, range, Mapping::Anonymous);
        }
        let (module, file_offset) = match path {
            // A 32-bit process has a vDSO of its own, which this one cannot read.
            b"[vdso]" if range.end > 1 << 32 || usize::BITS == 32 => {
                (Module::new(ModuleKind::Vdso, path), 0)
            }
            [b'[', ..] => (Module::new(ModuleKind::Unknown, path), 0),
            _ => {
                let path = perfev_binary::original_path(path);
                if perfev_binary::is_jitdump(path) {
                    let dump = JitDumpFile {
                        path: path.into(),
                        address: range.start,
                        inode: inode.map(|inode| inode.number),
                        content_id: None,
                    };
                    self.jitdumps.insert(pid, None);
                    return self.modules.add_jitdump(pid, dump);
                }
                let noted = inode.and_then(|inode| self.modules.version(inode.into(), time));
                let noted = noted.cloned().unwrap_or_default();
                (
                    Module {
                        build_id: build_id.map(Box::from).or(noted.build_id),
                        content_id: noted.content_id,
                        inode: inode.map(|inode| inode.number),
                        ..Module::new(ModuleKind::File, path)
                    },
                    file_offset,
                )
            }
        };
        let id = self.modules.intern(module);
        let bias = file_offset.wrapping_sub(range.start);
        self.tasks.map(pid, range, Mapping::Module { id, bias });
    }

    fn map_kernel(&mut self, mmap: &Mmap<'_>, range: Range<u64>) {
        let path = at_most(mmap.filename().as_bytes(), MAX_PATH_BYTES);
        let Some(anchor) = path.strip_prefix(KERNEL_PATH.as_bytes()) else {
            let module = Module {
                base: range.start,
                ..Module::new(ModuleKind::Kernel, path)
            };
            return self.insert_kernel(range, module);
        };
        // perf writes a zero where kptr_restrict hid the address.
        if !anchor.is_empty() && mmap.page_offset() != 0 {
            self.modules.anchor_kernel(anchor, mmap.page_offset());
        }
        if let Some(build_id) = mmap.build_id() {
            self.modules.add_build_id(KERNEL_PATH.as_bytes(), build_id);
        }
    }

    pub fn ksymbol(&mut self, symbol: &Ksymbol<'_>) {
        let range = symbol.addr()..symbol.addr().saturating_add(symbol.len().into());
        if symbol.is_unregister() {
            self.kernel.set(range, None);
            self.version += 1;
        } else {
            let name = at_most(symbol.name().as_bytes(), MAX_PATH_BYTES);
            let module = Module::new(ModuleKind::KernelFunction, name);
            self.insert_kernel(
                range.clone(),
                Module {
                    base: range.start,
                    ..module
                },
            );
        }
    }

    fn insert_kernel(&mut self, range: Range<u64>, module: Module) {
        self.kernel.set(range, Some(self.modules.intern(module)));
        self.version += 1;
    }

    /// A module that a process has at an address. Its file may be within reach only through there.
    #[inline]
    pub fn sight(&self, id: ModuleId, pid: u32, address: u64) -> &Module {
        let module = self.modules.get(id);
        self.holder.sight(module, pid, address, &self.options);
        module
    }

    #[inline]
    pub fn has_jitdumps(&self) -> bool {
        !self.jitdumps.is_empty()
    }

    /// Brings a process's generated code up to a time on `CLOCK_MONOTONIC`.
    pub fn advance_jitdump(&mut self, pid: u32, time: u64) {
        // A dump that is still growing may lack the code that ran.
        if self.options.recorded_before.is_none() {
            return;
        }
        if let Some(None) = self.jitdumps.get(&pid) {
            let id = self.modules.jit(pid);
            let timeline = Timeline::load(self.sight(id, pid, 0), &self.options);
            self.jitdumps.insert(pid, Some(timeline));
        }
        if let Some(Some(timeline)) = self.jitdumps.get_mut(&pid) {
            self.version += u64::from(timeline.advance(time));
        }
    }

    pub fn find(&mut self, pid: u32, context: Context, address: u64, is_return: bool) -> Place {
        let inside = address.wrapping_sub(is_return.into());
        let mut occupant = 0;
        let (module, offset) = match context {
            Context::KERNEL => (self.kernel.get(inside).unwrap_or(ModuleId::KERNEL), address),
            Context::USER => {
                let process = self.tasks.process(pid);
                let (id, bias) = match process.and_then(|process| process.mappings.get(inside)) {
                    Some(Mapping::Module { id, bias }) => (id, bias),
                    Some(Mapping::Anonymous) => {
                        if let Some(Some(timeline)) = self.jitdumps.get(&pid) {
                            occupant = timeline.occupant(inside);
                        }
                        (self.modules.jit(pid), 0)
                    }
                    None => (ModuleId::UNKNOWN, 0),
                };
                self.sight(id, pid, inside);
                (id, address.wrapping_add(bias))
            }
            _ => (ModuleId::UNKNOWN, address),
        };
        Place {
            module,
            offset,
            is_return,
            occupant,
        }
    }
}

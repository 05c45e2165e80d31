//! From an address to a module and an offset.

use std::ops::Range;

use perfev_record::{Context, CpuMode, Ksymbol, Mmap};

use super::tasks::{Mapping, Tasks};
use crate::module::{KERNEL_PATH, Module, ModuleId, ModuleKind, Modules};
use crate::ranges::RangeMap;
use crate::text::{MAX_PATH_BYTES, at_most};

/// The names that the kernel and `/proc` give to memory with no binary behind it.
const ANONYMOUS_PREFIXES: [&[u8]; 8] = [
    b"//anon",
    b"[anon",
    b"[heap",
    b"[stack",
    b"/dev/zero",
    b"/anon_hugepage",
    b"/SYSV",
    b"/memfd:",
];

/// A point in the code, the same in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub module: ModuleId,
    /// The file offset; the address itself where there is no file.
    pub offset: u64,
    /// A return address, which belongs to the call just before it.
    pub is_return: bool,
}

impl Place {
    pub fn marker(module: ModuleId) -> Self {
        Self {
            module,
            offset: 0,
            is_return: false,
        }
    }
}

/// An executable mapping of a process.
pub(crate) struct UserMapping<'a> {
    pub range: Range<u64>,
    pub file_offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<&'a [u8]>,
    pub inode: Option<u64>,
}

/// The address spaces of the kernel and of every process.
#[derive(Debug, Default)]
pub(crate) struct Places {
    pub tasks: Tasks,
    pub modules: Modules,
    kernel: RangeMap<ModuleId>,
    /// Changes with `kernel`.
    pub kernel_version: u64,
}

impl Places {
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
                    inode: mmap
                        .inode()
                        .map(|inode| inode.number)
                        .filter(|&number| number != 0),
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
        } = mapping;
        if path.is_empty()
            || ANONYMOUS_PREFIXES
                .iter()
                .any(|prefix| path.starts_with(prefix))
        {
            return self.tasks.map(pid, range, Mapping::Anonymous);
        }
        let (module, file_offset) = match path {
            // A 32-bit process has a vDSO of its own, which this one cannot read.
            b"[vdso]" if range.end > 1 << 32 || usize::BITS == 32 => {
                (Module::new(ModuleKind::Vdso, path), 0)
            }
            [b'[', ..] => (Module::new(ModuleKind::Unknown, path), 0),
            _ => {
                let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
                let build_id = build_id.map(Box::from);
                (
                    Module {
                        build_id,
                        inode,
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
            self.kernel_version += 1;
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
        self.kernel_version += 1;
    }

    pub fn find(&mut self, pid: u32, context: Context, address: u64, is_return: bool) -> Place {
        let inside = address.wrapping_sub(is_return.into());
        let (module, offset) = match context {
            Context::KERNEL => (self.kernel.get(inside).unwrap_or(ModuleId::KERNEL), address),
            Context::USER => match self
                .tasks
                .process(pid)
                .and_then(|process| process.mappings.get(inside))
            {
                Some(Mapping::Module { id, bias }) => (id, address.wrapping_add(bias)),
                Some(Mapping::Anonymous) => {
                    let path = format!("/tmp/perf-{pid}.map");
                    (
                        self.modules
                            .intern(Module::new(ModuleKind::Jit, path.as_bytes())),
                        address,
                    )
                }
                None => (ModuleId::UNKNOWN, address),
            },
            _ => (ModuleId::UNKNOWN, address),
        };
        Place {
            module,
            offset,
            is_return,
        }
    }
}

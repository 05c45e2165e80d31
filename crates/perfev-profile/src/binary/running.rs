//! Files that only the process which runs them still leads to: a container's, or replaced ones.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use perfev_binary::{JitMapPlace, RunningProcess, has_inode, path_from_bytes};

use super::{Binary, check, debug};
use crate::module::{Module, ModuleKind};
use crate::options::{Options, Origin};

/// How many modules of live processes are held open, each with up to two descriptors.
const MAX_HELD: usize = 128;

/// Where a module was first met. It takes no part in comparing modules.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sighting(Arc<OnceLock<Seen>>);

impl PartialEq for Sighting {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Sighting {}

impl Hash for Sighting {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The references are weak so that a finished profile holds no descriptors.
#[derive(Debug)]
struct Seen {
    pid: u32,
    address: u64,
    files: Weak<Held>,
    jit_map: Weak<JitMapPlace>,
}

#[derive(Debug)]
pub(crate) struct Held {
    pub binary: Arc<Binary>,
    /// Only a container's, which may be gone by the time that it is needed.
    pub debug_file: Option<Arc<Binary>>,
}

/// Keeps the files of a live sampler's modules open.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holder(Arc<Mutex<Holdings>>);

#[derive(Debug, Default)]
struct Holdings {
    files: Vec<Arc<Held>>,
    jit_maps: Vec<Arc<JitMapPlace>>,
}

impl Holder {
    /// Notes that a process has the module at an address.
    #[inline]
    pub fn sight(&self, module: &Module, pid: u32, address: u64, options: &Options) {
        let seen = &module.sighting.0;
        seen.get_or_init(|| self.hold(module, pid, address, options));
    }

    #[cold]
    fn hold(&self, module: &Module, pid: u32, address: u64, options: &Options) -> Seen {
        let mut seen = Seen {
            pid,
            address,
            files: Weak::new(),
            jit_map: Weak::new(),
        };
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if options.origin != Origin::Here || all.files.len() + all.jit_maps.len() >= MAX_HELD {
            return seen;
        }
        let Some(process) = process_of(pid, options) else {
            return seen;
        };
        if module.kind == ModuleKind::Jit {
            if let Ok(place) = process.jit_map().map(Arc::new) {
                seen.jit_map = Arc::downgrade(&place);
                all.jit_maps.push(place);
            }
        } else if let Some(binary) = in_process(module, &process, address, options) {
            let inside = || debug::below_root(&process.root(), module, &binary);
            let held = Arc::new(Held {
                debug_file: (!process.shares_our_files()).then(inside).flatten(),
                binary: Arc::new(binary),
            });
            seen.files = Arc::downgrade(&held);
            all.files.push(held);
        }
        seen
    }
}

pub(super) fn held(module: &Module) -> Option<Arc<Held>> {
    let held = module.sighting.0.get()?.files.upgrade();
    held.filter(|held| !held.binary.is_overwritten())
}

/// The process in which the module was met, if it still runs.
pub(crate) fn process(module: &Module, options: &Options) -> Option<RunningProcess> {
    process_of(module.sighting.0.get()?.pid, options)
}

fn process_of(pid: u32, options: &Options) -> Option<RunningProcess> {
    if options.root.is_some() || options.has_foreign_paths() {
        return None;
    }
    // One that started later has merely been given the same id.
    let process = RunningProcess::find(pid).ok();
    process.filter(|process| !options.is_after_recording(process.started()))
}

pub(super) fn find(module: &Module, options: &Options) -> Option<Binary> {
    let address = module.sighting.0.get()?.address;
    in_process(module, &process(module, options)?, address, options)
}

fn in_process(
    module: &Module,
    process: &RunningProcess,
    address: u64,
    options: &Options,
) -> Option<Binary> {
    let is_mapped = |binary: &Binary| match (module.id(), module.inode, binary.metadata()) {
        (Some(_), ..) => check(module, binary, options).is_ok(),
        // Deleting a file changes its inode, but not the time of its modification.
        (None, Some(inode), Some(file)) => {
            has_inode(&file, inode) && !options.is_after_recording(file.modified().ok())
        }
        _ => false,
    };
    if module.kind != ModuleKind::File {
        return None;
    }
    let paths = process.paths_to(address, &path_from_bytes(&module.raw_path));
    let mut files = paths.filter_map(|path| super::open(&path).ok());
    files.find(is_mapped)
}

/// Where the process of a JIT module writes its map, if it runs or did when it was sampled.
pub(crate) fn jit_map(module: &Module, options: &Options) -> Option<Arc<JitMapPlace>> {
    let held = module.sighting.0.get()?.jit_map.upgrade();
    held.or_else(|| process(module, options)?.jit_map().ok().map(Arc::new))
}

//! The things that code is mapped from.

use std::sync::Arc;

use hashbrown::HashMap;

/// What a [`Module`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModuleKind {
    /// An executable or a shared library.
    File,
    /// The code that the kernel maps into every process.
    Vdso,
    /// Anonymous memory, named by the process's `/tmp/perf-PID.map`.
    Jit,
    /// The kernel, or one of its loadable modules.
    Kernel,
    /// One function that the kernel made at run time, such as a BPF program.
    KernelFunction,
    /// An address in no known mapping, or in a guest or hypervisor.
    Unknown,
    /// Not code, but a remark in a stack: `[cut]` or `[no stack]`.
    Marker,
}

/// A binary, the kernel, or another home of code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    pub(crate) kind: ModuleKind,
    pub(crate) path: String,
    /// The path as recorded, which need not be UTF-8.
    pub(crate) raw_path: Box<[u8]>,
    pub(crate) build_id: Option<Box<[u8]>>,
    pub(crate) inode: Option<u64>,
    /// Where a module whose offsets are absolute addresses starts.
    pub(crate) base: u64,
    /// For the kernel and its modules.
    pub(crate) kernel: Option<Arc<KernelImage>>,
}

/// What a recording says about its kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KernelImage {
    pub build_id: Option<Box<[u8]>>,
    /// A symbol and its address then, which reveals how far a reboot moved the kernel.
    pub anchor: Option<(String, u64)>,
}

pub(crate) const KERNEL_PATH: &str = "[kernel.kallsyms]";

impl Module {
    pub(crate) fn new(kind: ModuleKind, path: &[u8]) -> Self {
        Self {
            kind,
            path: String::from_utf8_lossy(path).into_owned(),
            raw_path: path.into(),
            build_id: None,
            inode: None,
            base: 0,
            kernel: None,
        }
    }

    /// What it is.
    #[must_use]
    pub fn kind(&self) -> ModuleKind {
        self.kind
    }

    /// The recorded path, or a name in brackets such as `[vdso]`. It may hold any character.
    #[must_use]
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path's last component.
    #[must_use]
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The build id that the recording gives it.
    #[must_use]
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }
}

/// An index into [`Modules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ModuleId(pub u32);

impl ModuleId {
    pub const UNKNOWN: Self = Self(0);
    pub const CUT: Self = Self(1);
    pub const NO_STACK: Self = Self(2);
    pub const KERNEL: Self = Self(3);
}

/// Every module seen so far, and the build ids known for their paths.
#[derive(Clone, Debug)]
pub(crate) struct Modules {
    list: Vec<Arc<Module>>,
    ids: HashMap<Module, ModuleId>,
    by_path: HashMap<Box<[u8]>, Vec<ModuleId>>,
    build_ids: HashMap<Box<[u8]>, Box<[u8]>>,
    kernel: Arc<KernelImage>,
}

impl Default for Modules {
    fn default() -> Self {
        let mut modules = Self {
            list: Vec::new(),
            ids: HashMap::new(),
            by_path: HashMap::new(),
            build_ids: HashMap::new(),
            kernel: Arc::default(),
        };
        modules.intern(Module::new(ModuleKind::Unknown, b"[unknown]"));
        modules.intern(Module::new(ModuleKind::Marker, b"[cut]"));
        modules.intern(Module::new(ModuleKind::Marker, b"[no stack]"));
        modules.intern(Module::new(ModuleKind::Kernel, KERNEL_PATH.as_bytes()));
        modules
    }
}

impl Modules {
    pub fn intern(&mut self, module: Module) -> ModuleId {
        if let Some(&id) = self.ids.get(&module) {
            return id;
        }
        let id = ModuleId(self.list.len() as u32);
        let mut whole = module.clone();
        if whole.build_id.is_none() {
            whole.build_id = self.build_ids.get(&whole.raw_path).cloned();
            self.by_path
                .entry(whole.raw_path.clone())
                .or_default()
                .push(id);
        }
        if whole.kind == ModuleKind::Kernel {
            whole.kernel = Some(Arc::clone(&self.kernel));
        }
        self.list.push(Arc::new(whole));
        self.ids.insert(module, id);
        id
    }

    pub fn get(&self, id: ModuleId) -> &Arc<Module> {
        &self.list[id.0 as usize]
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The build id of every mapping of `path` that does not bring its own.
    pub fn add_build_id(&mut self, path: &[u8], build_id: &[u8]) {
        if build_id.iter().all(|&byte| byte == 0) {
            return;
        }
        for id in self.by_path.remove(path).unwrap_or_default() {
            Arc::make_mut(&mut self.list[id.0 as usize]).build_id = Some(build_id.into());
        }
        self.build_ids.insert(path.into(), build_id.into());
        if path == KERNEL_PATH.as_bytes() && self.kernel.build_id.is_none() {
            self.update_kernel(|kernel| kernel.build_id = Some(build_id.into()));
        }
    }

    /// Notes where the kernel was loaded. The first word on it stands.
    pub fn anchor_kernel(&mut self, symbol: &[u8], address: u64) {
        if self.kernel.anchor.is_none() {
            let symbol = String::from_utf8_lossy(symbol).into_owned();
            self.update_kernel(|kernel| kernel.anchor = Some((symbol, address)));
            Arc::make_mut(&mut self.list[ModuleId::KERNEL.0 as usize]).base = address;
        }
    }

    fn update_kernel(&mut self, change: impl FnOnce(&mut KernelImage)) {
        change(Arc::make_mut(&mut self.kernel));
        for module in self
            .list
            .iter_mut()
            .filter(|module| module.kernel.is_some())
        {
            Arc::make_mut(module).kernel = Some(Arc::clone(&self.kernel));
        }
    }
}

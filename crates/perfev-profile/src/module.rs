//! The things that code is mapped from.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use perfev_binary::{FileKey, Tag};

use crate::binary::running::Sighting;

/// What a [`Module`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ModuleKind {
    /// An executable or a shared library.
    File,
    /// The code that the kernel maps into every process.
    Vdso,
    /// Anonymous memory, named by the process's `/tmp/perf-PID.map` or jitdump.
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
    /// The hash of a file without a build id, or the id of the copy of a JIT's map.
    pub(crate) content_id: Option<Box<[u8]>>,
    pub(crate) inode: Option<u64>,
    pub(crate) jitdump: Option<JitDumpFile>,
    pub(crate) sighting: Sighting,
    /// Where a module whose offsets are absolute addresses starts.
    pub(crate) base: u64,
    /// For the kernel and its modules.
    pub(crate) kernel: Option<Arc<KernelImage>>,
}

/// A process's `jit-PID.dump`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct JitDumpFile {
    pub path: Box<[u8]>,
    /// Where the process mapped it.
    pub address: u64,
    pub inode: Option<u64>,
    pub content_id: Option<Box<[u8]>>,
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
            content_id: None,
            inode: None,
            jitdump: None,
            sighting: Sighting::default(),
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

    /// What copies of its file are kept under.
    pub(crate) fn id(&self) -> Option<&[u8]> {
        self.build_id().or(self.content_id.as_deref())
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

/// A file's build id, or else its content id.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileVersion {
    pub build_id: Option<Box<[u8]>>,
    pub content_id: Option<Box<[u8]>>,
}

/// Every module seen so far, and the build ids known for their paths.
#[derive(Clone, Debug)]
pub(crate) struct Modules {
    list: Vec<Arc<Module>>,
    ids: HashMap<Module, ModuleId>,
    by_path: HashMap<Box<[u8]>, Vec<ModuleId>>,
    /// `None` for a path that the recording gives several.
    build_ids: HashMap<Box<[u8]>, Option<Box<[u8]>>>,
    /// What each file has been, by the time from which it was.
    versions: HashMap<FileKey, BTreeMap<u64, FileVersion>>,
    jit_ids: HashMap<Tag, Box<[u8]>>,
    jits: HashMap<u32, ModuleId>,
    kernel: Arc<KernelImage>,
}

impl Default for Modules {
    fn default() -> Self {
        let mut modules = Self {
            list: Vec::new(),
            ids: HashMap::new(),
            by_path: HashMap::new(),
            build_ids: HashMap::new(),
            versions: HashMap::new(),
            jit_ids: HashMap::new(),
            jits: HashMap::new(),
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
        if whole.id().is_none() {
            whole.build_id = self.build_ids.get(&whole.raw_path).cloned().flatten();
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

    /// What the recorder found a file to be, when it was mapped at a time.
    pub fn version(&self, file: FileKey, time: u64) -> Option<&FileVersion> {
        let versions = self.versions.get(&file)?;
        let current = versions.range(..=time).next_back();
        Some(current.or(versions.first_key_value())?.1)
    }

    /// The module of a process's generated code.
    pub fn jit(&mut self, pid: u32) -> ModuleId {
        if let Some(&id) = self.jits.get(&pid) {
            return id;
        }
        let path = format!("/tmp/perf-{pid}.map");
        let id = ModuleId(self.list.len() as u32);
        self.list.push(Arc::new(Module {
            content_id: self.jit_ids.get(&Tag::JitMap { pid }).cloned(),
            ..Module::new(ModuleKind::Jit, path.as_bytes())
        }));
        self.jits.insert(pid, id);
        id
    }

    pub fn add_jitdump(&mut self, pid: u32, dump: JitDumpFile) {
        let content_id = self.jit_ids.get(&Tag::JitDump { pid }).cloned();
        let id = self.jit(pid);
        self.change(id).jitdump = Some(JitDumpFile { content_id, ..dump });
    }

    fn change(&mut self, id: ModuleId) -> &mut Module {
        Arc::make_mut(&mut self.list[id.0 as usize])
    }

    fn add_tagged(&mut self, tag: Tag, id: Box<[u8]>) {
        let mut version = FileVersion::default();
        let (file, since) = match tag {
            Tag::Build { file, since } => {
                version.build_id = Some(id);
                (file, since)
            }
            Tag::Content { file, since } => {
                version.content_id = Some(id);
                (file, since)
            }
            _ => return self.add_jit_id(tag, id),
        };
        self.versions
            .entry(file)
            .or_default()
            .insert(since, version);
    }

    /// In a stream it comes last, when the runtime has written all that it will.
    fn add_jit_id(&mut self, tag: Tag, id: Box<[u8]>) {
        if let Tag::JitMap { pid } | Tag::JitDump { pid } = tag
            && let Some(&known) = self.jits.get(&pid)
        {
            let module = self.change(known);
            match (tag, &mut module.jitdump) {
                (Tag::JitMap { .. }, _) => module.content_id = Some(id.clone()),
                (_, Some(dump)) => dump.content_id = Some(id.clone()),
                _ => {}
            }
        }
        self.jit_ids.insert(tag, id);
    }

    /// The build id of every mapping of `path` that has no other id; or the id of what a tag names.
    pub fn add_build_id(&mut self, path: &[u8], build_id: &[u8]) {
        if build_id.iter().all(|&byte| byte == 0) {
            return;
        }
        if let Some(tag) = Tag::parse(path) {
            return self.add_tagged(tag, build_id.into());
        }
        let path = perfev_binary::original_path(path);
        let known = self.build_ids.entry(path.into());
        let known = known.or_insert_with(|| Some(build_id.into()));
        known.take_if(|known| !perfev_binary::is_same_id(known, build_id));
        for id in self.by_path.remove(path).unwrap_or_default() {
            self.change(id).build_id = Some(build_id.into());
        }
        if path == KERNEL_PATH.as_bytes() && self.kernel.build_id.is_none() {
            self.update_kernel(|kernel| kernel.build_id = Some(build_id.into()));
        }
    }

    /// Notes where the kernel was loaded. The first word on it stands.
    pub fn anchor_kernel(&mut self, symbol: &[u8], address: u64) {
        if self.kernel.anchor.is_none() {
            let symbol = String::from_utf8_lossy(symbol).into_owned();
            self.update_kernel(|kernel| kernel.anchor = Some((symbol, address)));
            self.change(ModuleId::KERNEL).base = address;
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

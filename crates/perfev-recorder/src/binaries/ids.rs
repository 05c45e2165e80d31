//! The ids of mapped files, so that a reader uses no other file than the one that ran.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{Cursor, Seek};
use std::time::SystemTime;

use perfev::record::{CpuMode, Mmap};
use perfev_binary::{
    FileKey, RunningProcess, Tag, has_inode, is_jitdump, open_growing, open_regular, original_path,
    path_from_bytes,
};
use perfev_data::BuildId;

pub(super) const VDSO: &[u8] = b"[vdso]";
/// Longer ids are cut, as the kernel and perf do.
const MAX_ID_BYTES: usize = 20;
/// Beyond this many, the files that have been read are forgotten.
const MAX_FILES: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Build(Vec<u8>),
    Content([u8; 16]),
}

impl Id {
    const UNKNOWN: Self = Self::Content(Tag::UNKNOWN_ID);

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Build(id) => id,
            Self::Content(id) => id,
        }
    }

    fn build(id: &[u8]) -> Self {
        Self::Build(id[..id.len().min(MAX_ID_BYTES)].to_vec())
    }

    pub fn of_file(mut file: &File) -> Option<Self> {
        if let Some(id) = perfev_binary::build_id(file) {
            return Some(Self::build(&id));
        }
        file.rewind().ok()?;
        perfev_binary::content_id(file).ok().map(Self::Content)
    }
}

/// What changes whenever a file's content does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.len(), perfev_binary::last_change(file))
    }
}

/// What a file was, when it was last read.
#[derive(Debug)]
struct Version {
    stamp: Option<Stamp>,
    id: Id,
    since: u64,
}

/// The build id that this recording gives a path.
#[derive(Debug)]
struct Claim {
    id: Id,
    /// The ids by inode that are needed once the path has had another; `None` from then on.
    held_back: Option<Vec<BuildId>>,
}

#[derive(Debug, Default)]
pub(super) struct Ids {
    files: HashMap<FileKey, Version>,
    paths: HashMap<Vec<u8>, Claim>,
    vdso: Option<Id>,
}

impl Ids {
    /// The id of a mapping's file, which was made after `made_after`. What the recording has to
    /// say about it is added to `entries`.
    pub fn of_mapping(
        &mut self,
        mapping: &Mmap<'_>,
        made_after: SystemTime,
        entries: &mut Vec<BuildId>,
    ) -> Option<Id> {
        let path = mapping.filename().as_bytes();
        let (id, tag) = match mapping.build_id().filter(|id| !id.is_empty()) {
            Some(id) => (Id::build(id), None),
            None if path == VDSO => (self.of_vdso()?, None),
            None => {
                let file = mapping.inode().filter(|inode| inode.number != 0)?.into();
                let &Version { ref id, since, .. } = self.of_inode(mapping, file, made_after);
                let tag = match id {
                    Id::Build(_) => Tag::Build { file, since },
                    Id::Content(_) => Tag::Content { file, since },
                };
                (id.clone(), tagged(tag, id.bytes()))
            }
        };
        if let Id::Content(_) = id {
            entries.extend(tag);
            return Some(id).filter(|id| *id != Id::UNKNOWN);
        }
        // A host and a container, or two builds, may have one path.
        let claim = self
            .paths
            .entry(original_path(path).to_vec())
            .or_insert_with(|| Claim {
                id: id.clone(),
                held_back: Some(Vec::new()),
            });
        match &mut claim.held_back {
            Some(held) if claim.id == id => held.extend(tag.filter(|tag| !held.contains(tag))),
            held => entries.extend(held.take().into_iter().flatten().chain(tag)),
        }
        entries.extend(BuildId::new(path, id.bytes(), CpuMode::USER));
        Some(id)
    }

    /// Each file of a series stands alone.
    pub fn end_file(&mut self) {
        self.paths.clear();
        if self.files.len() > MAX_FILES {
            self.files.clear();
        }
    }

    /// Every process of our word size has the same.
    fn of_vdso(&mut self) -> Option<Id> {
        if self.vdso.is_none() {
            let image = Cursor::new(perfev_binary::vdso_image().ok()?);
            self.vdso = Some(Id::build(&perfev_binary::build_id(image)?));
        }
        self.vdso.clone()
    }

    fn of_inode(&mut self, mapping: &Mmap<'_>, key: FileKey, made_after: SystemTime) -> &Version {
        let since = mapping.sample_id().time().unwrap_or(0);
        let mapped = Mapped::new(mapping);
        // Once its process is gone, a file that has just changed may have done so after it ran.
        let found = mapped.open(mapping.pid(), |_, metadata, is_running| {
            has_inode(metadata, key.inode())
                && (is_running || perfev_binary::last_change(metadata) < Some(made_after))
        });
        let stamp = found.as_ref().map(|(_, metadata)| Stamp::of(metadata));
        let read = || found.as_ref().and_then(|(file, _)| Id::of_file(file));
        let version = self.files.entry(key).or_insert_with(|| Version {
            stamp,
            id: read().unwrap_or(Id::UNKNOWN),
            since,
        });
        if version.stamp != stamp {
            let id = read().unwrap_or(Id::UNKNOWN);
            let since = if id == version.id {
                version.since
            } else {
                since
            };
            *version = Version { stamp, id, since };
        }
        version
    }
}

/// Where a process has a file.
#[derive(Clone, Debug)]
pub(super) struct Mapped {
    pub path: Vec<u8>,
    address: u64,
}

impl Mapped {
    pub fn new(mapping: &Mmap<'_>) -> Self {
        let path = mapping.filename().as_bytes();
        Self {
            path: original_path(path).to_vec(),
            address: mapping.addr(),
        }
    }

    /// The first file that `is_it` accepts, of those that the process leads to and then the one at
    /// its path here. `is_it` is told whether the process led to it.
    pub fn open(
        &self,
        pid: u32,
        is_it: impl Fn(&File, &Metadata, bool) -> bool,
    ) -> Option<(File, Metadata)> {
        let (process, path) = (RunningProcess::find(pid), path_from_bytes(&self.path));
        let its_own = process
            .iter()
            .flat_map(|process| process.paths_to(self.address, &path));
        let mut paths = its_own
            .map(|path| (path, true))
            .chain([(path.clone(), false)]);
        // V8 maps its jitdump while all that it has written is still in its buffer.
        let open = match is_jitdump(&self.path) {
            true => open_growing,
            false => open_regular,
        };
        paths.find_map(|(path, is_running)| {
            let file = open(&path).ok()?;
            let metadata = file.metadata().ok()?;
            is_it(&file, &metadata, is_running).then_some((file, metadata))
        })
    }
}

pub(super) fn tagged(tag: Tag, id: &[u8]) -> Option<BuildId> {
    BuildId::new(tag.to_string().as_bytes(), id, CpuMode::USER).ok()
}

pub(crate) fn of_kernel() -> Option<BuildId> {
    let id = Id::build(&perfev_binary::kernel_build_id()?);
    BuildId::new(b"[kernel.kallsyms]", id.bytes(), CpuMode::KERNEL).ok()
}

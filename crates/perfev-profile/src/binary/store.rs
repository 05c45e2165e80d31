//! Copies that are filed by id: in debug directories, the cache, an archive or on a debuginfod server.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use perfev_binary::{Tag, path_from_bytes, store_entry};

use crate::module::{Module, ModuleKind};
use crate::options::Options;
use crate::text::hex;

/// Where binaries and debug files with this id may be.
pub(super) fn by_id(id: &[u8], options: &Options) -> impl Iterator<Item = PathBuf> {
    let entry = store_entry(id);
    let dirs = options.debug_dirs.iter().cloned();
    dirs.chain([options.local_path(Path::new("/usr/lib/debug"))])
        .map(move |dir| dir.join(&entry))
        .flat_map(|entry| {
            [
                entry.with_extension("debug"),
                entry.join("debug"),
                entry.join("elf"),
                entry.join("vdso"),
            ]
        })
}

/// Where the recorder may have kept a copy of a JIT's map or dump.
pub(crate) fn jit_copies(id: &[u8], options: &Options) -> impl Iterator<Item = PathBuf> {
    let entry = store_entry(id).join("jit");
    options.debug_dirs.iter().map(move |dir| dir.join(&entry))
}

/// The path within an archive of one of a module's files. For a binary with an id, it is the path
/// in perf's cache.
pub(crate) fn archive_path(module: &Module, file: &str) -> PathBuf {
    match module.id() {
        Some(id) if id != Tag::UNKNOWN_ID => store_entry(id).join(file),
        _ => {
            let inode = module.inode.unwrap_or(0).to_le_bytes();
            let key = [&*module.raw_path, &inode].concat();
            let key = perfev_binary::content_id(&key[..]).unwrap_or_default();
            ["by-path", &hex(&key), file].iter().collect()
        }
    }
}

/// What perf's cache calls a module's binary.
pub(crate) fn binary_name(module: &Module) -> &'static str {
    match module.kind {
        ModuleKind::Vdso => "vdso",
        _ => "elf",
    }
}

/// Where that file is, if an archive is being read and has it.
pub(crate) fn archived(module: &Module, file: &str, options: &Options) -> Option<PathBuf> {
    Some(options.archive.as_ref()?.join(archive_path(module, file))).filter(|path| path.exists())
}

/// Asks the system's debuginfod client for an `executable` or `debuginfo`, if that is allowed and
/// once the iterator is advanced. The client keeps a cache, also of what servers lack.
pub(super) fn fetch(
    what: &str,
    build_id: Option<&[u8]>,
    options: &Options,
) -> impl Iterator<Item = PathBuf> {
    let wanted = build_id.filter(|_| options.debuginfod);
    wanted.into_iter().filter_map(move |id| {
        let mut client = Command::new("debuginfod-find");
        client.args([what, &hex(id)]).stdin(Stdio::null());
        let output = client.output().ok().filter(|run| run.status.success())?;
        Some(path_from_bytes(output.stdout.trim_ascii_end()))
    })
}

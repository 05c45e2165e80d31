//! The separate files that hold a binary's symbols and DWARF.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfev_binary::{below, debug_file_paths, path_from_bytes};

use super::{Binary, has_build_id, running, store};
use crate::module::Module;
use crate::options::Options;

/// The file that `objcopy --only-keep-debug` split off, if the binary lacks what it would add.
pub(crate) fn find(module: &Module, binary: &Binary, options: &Options) -> Option<Arc<Binary>> {
    if binary.has(".symtab") && binary.has_dwarf() {
        return None;
    }
    if let Some(held) = running::held(module).and_then(|held| held.debug_file.clone()) {
        return Some(held);
    }
    // A recording has only the first 20 bytes of a longer id.
    let mut ids = Vec::from_iter(binary.build_id.as_deref().into_iter().chain(module.id()));
    ids.dedup();
    let stored = ids.iter().flat_map(|id| store::by_id(id, options));
    let path = path_from_bytes(&module.raw_path);
    let mirrored = binary.debug_link.iter().flat_map(|(name, _)| {
        let linked = path.with_file_name(name);
        let dirs = options.debug_dirs.iter();
        dirs.map(move |dir| below(dir, &linked))
    });
    let archived = store::archived(module, "debug", options);
    first_of(archived.into_iter().chain(stored).chain(mirrored), binary)
        .or_else(|| roots(module, options).find_map(|root| below_root(&root, module, binary)))
        .or_else(|| {
            let fetched = store::fetch("debuginfo", binary.build_id.as_deref(), options);
            first_of(fetched, binary)
        })
}

pub(super) fn below_root(root: &Path, module: &Module, binary: &Binary) -> Option<Arc<Binary>> {
    let link = binary.debug_link.as_ref().map(|(name, _)| name.as_path());
    let path = path_from_bytes(&module.raw_path);
    let paths = debug_file_paths(root, &path, binary.build_id.as_deref(), link);
    first_of(paths.into_iter(), binary)
}

fn first_of(paths: impl Iterator<Item = PathBuf>, binary: &Binary) -> Option<Arc<Binary>> {
    let adds = |debug: &Binary| {
        (debug.has_dwarf() && !binary.has_dwarf())
            || (debug.has(".symtab") && !binary.has(".symtab"))
    };
    let belongs = |debug: &Binary| match (&binary.build_id, &binary.debug_link) {
        (Some(id), _) => has_build_id(debug, id),
        (None, Some((_, checksum))) => {
            let mut summed = flate2::CrcReader::new(debug.reader(0));
            io::copy(&mut summed, &mut io::sink()).is_ok() && summed.crc().sum() == *checksum
        }
        (None, None) => false,
    };
    let mut files = paths.filter_map(|path| Binary::open(&path).ok());
    files
        .find(|debug| adds(debug) && belongs(debug))
        .map(Arc::new)
}

/// The root directories that the module's recorded paths may be below.
pub(crate) fn roots(module: &Module, options: &Options) -> impl Iterator<Item = PathBuf> {
    let process = std::iter::once_with(|| running::process(module, options)).flatten();
    let container = process.filter(|process| !process.shares_our_files());
    [options.local_path(Path::new("/"))]
        .into_iter()
        .chain(container.map(|process| process.root()))
}

/// The file that `dwz` moved shared DWARF into. The error is its name, if it cannot be found.
pub(crate) fn find_supplement(
    module: &Module,
    dwarf: &Binary,
    options: &Options,
) -> Result<Option<Arc<Binary>>, PathBuf> {
    let Some((name, id)) = supplement_link(dwarf) else {
        return Ok(None);
    };
    let beside = dwarf
        .path
        .canonicalize()
        .map(|real| real.with_file_name(&name));
    let recorded = path_from_bytes(&module.raw_path).with_file_name(&name);
    let paths = store::archived(module, "supplement", options)
        .into_iter()
        .chain(beside)
        .chain(roots(module, options).map(|root| below(&root, &recorded)))
        .chain(store::by_id(&id, options))
        .chain(store::fetch("debuginfo", Some(&id), options));
    let mut files = paths.filter_map(|path| Binary::open(&path).ok());
    let found = files.find(|file| {
        has_build_id(file, &id) || debug_sup(file).is_some_and(|(is_it, _, own)| is_it && own == id)
    });
    found.map(|file| Some(Arc::new(file))).ok_or(name)
}

/// The supplement's name and id, in GNU's form or in that of DWARF 5.
fn supplement_link(dwarf: &Binary) -> Option<(PathBuf, Vec<u8>)> {
    let gnu = || split_name(&dwarf.read(".gnu_debugaltlink").ok()?);
    gnu().or_else(|| debug_sup(dwarf).and_then(|(is_it, name, id)| (!is_it).then_some((name, id))))
}

/// Whether the file is itself a supplement, the supplement's name, and its checksum.
fn debug_sup(file: &Binary) -> Option<(bool, PathBuf, Vec<u8>)> {
    let section = file.read(".debug_sup").ok()?;
    let [_, _, is_supplement, rest @ ..] = &section[..] else {
        return None;
    };
    let (name, checksum) = split_name(rest)?;
    // After its length, which takes one byte.
    Some((*is_supplement != 0, name, checksum.get(1..)?.to_vec()))
}

fn split_name(bytes: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let (name, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
    Some((path_from_bytes(name), rest[1..].to_vec()))
}

//! Finds the file behind a module, and checks that it is the one that was recorded.

mod elf;
pub(crate) mod open;
pub(crate) mod vdso;

use std::path::{Path, PathBuf};

use perfev_record::Arch;

pub(crate) use self::elf::{Binary, FileId, MAX_FILE_BYTES, Segments};
use crate::module::{Module, ModuleKind};
use crate::options::{Options, Origin};
use crate::text::{hex, path_from_bytes};
use crate::warning::{Problem, WarningKind};

/// The kernel and perf keep this much of a build id, and older files pad shorter ones to it.
const RECORDED_ID_BYTES: usize = 20;

pub(crate) struct Found {
    pub binary: Binary,
    /// Why it may be the wrong one.
    pub doubt: Option<Problem>,
}

pub(crate) fn find(module: &Module, options: &Options) -> Result<Found, Problem> {
    let at_path = || match module.kind {
        ModuleKind::Vdso => vdso::image().and_then(Binary::from_memory),
        ModuleKind::File => Binary::open(&options.local_path(&path_from_bytes(&module.raw_path))),
        _ => Err(std::io::ErrorKind::NotFound.into()),
    };
    let Some(recorded) = module.build_id() else {
        let is_foreign = if module.kind == ModuleKind::Vdso {
            options.is_other_kernel()
        } else {
            options.has_foreign_paths()
        };
        if is_foreign {
            return Err(other_machine());
        }
        let binary = at_path()?;
        return Ok(Found {
            doubt: doubt_without_build_id(module, &binary, options)?,
            binary,
        });
    };
    let problem = match at_path() {
        Ok(binary) if has_build_id(&binary, recorded) => {
            return Ok(Found {
                binary,
                doubt: None,
            });
        }
        Ok(binary) => changed(recorded, binary.build_id.as_deref()),
        Err(error) => error.into(),
    };
    let copy = by_build_id(recorded, options).find(Binary::has_code);
    copy.map(|binary| Found {
        binary,
        doubt: None,
    })
    .ok_or(problem)
}

/// The separate file with a binary's symbols and DWARF.
pub(crate) fn find_debug_file(binary: &Binary, options: &Options) -> Option<Binary> {
    let build_id = binary.build_id.as_deref()?;
    let linked = linked_paths(binary, options)
        .into_iter()
        .filter_map(|path| Binary::open(&path).ok());
    by_build_id(build_id, options)
        .chain(linked.filter(|debug| has_build_id(debug, build_id)))
        .find(|debug| debug.has_dwarf() || (debug.has(".symtab") && !binary.has(".symtab")))
}

pub(crate) fn is_same_build_id(first: &[u8], second: &[u8]) -> bool {
    (0..RECORDED_ID_BYTES).all(|at| first.get(at).unwrap_or(&0) == second.get(at).unwrap_or(&0))
}

pub(crate) fn changed(recorded: &[u8], found: Option<&[u8]>) -> Problem {
    WarningKind::Mismatch.because(format!(
        "not used, because its build id is {} and the recording's is {}; restore that build, or record again",
        found.map_or_else(|| "missing".to_owned(), hex),
        hex(recorded),
    ))
}

pub(crate) fn other_machine() -> Problem {
    WarningKind::Mismatch.because(
        "not read, because it was recorded under another kernel and without a build id; name a root directory with that machine's files",
    )
}

pub(crate) fn unknown_machine() -> Problem {
    WarningKind::Unverified.because("its names may be wrong: the recording has no build id for it, and may be another machine's")
}

fn has_build_id(binary: &Binary, recorded: &[u8]) -> bool {
    binary
        .build_id
        .as_deref()
        .is_some_and(|id| is_same_build_id(id, recorded))
}

fn doubt_without_build_id(
    module: &Module,
    binary: &Binary,
    options: &Options,
) -> Result<Option<Problem>, Problem> {
    if let (Some(found), Some(recorded @ (Arch::X86 | Arch::Aarch64))) = (binary.arch, options.arch)
        && found != recorded
    {
        return Err(WarningKind::Mismatch
            .because("not used, because it is for another architecture than the recording"));
    }
    Ok(match (module.inode, inode(binary)) {
        _ if options.root.is_some() => None,
        // Overlay file systems put a layer number in the upper bits.
        (Some(recorded), Some(found)) => (recorded as u32 != found as u32).then(|| {
            WarningKind::Unverified
                .because("its names may be wrong: the file has been replaced, and the recording has no build id for it")
        }),
        _ => (options.origin == Origin::Unknown).then(unknown_machine),
    })
}

#[cfg(unix)]
fn inode(binary: &Binary) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(
        &binary.file()?.0.metadata().ok()?,
    ))
}

#[cfg(not(unix))]
fn inode(_: &Binary) -> Option<u64> {
    None
}

fn debug_dirs(options: &Options) -> impl Iterator<Item = PathBuf> {
    options
        .debug_dirs
        .iter()
        .cloned()
        .chain([options.local_path(Path::new("/usr/lib/debug"))])
}

fn by_build_id(build_id: &[u8], options: &Options) -> impl Iterator<Item = Binary> {
    let (first, rest) = build_id.split_at(build_id.len().min(1));
    let stem = format!(".build-id/{}/{}", hex(first), hex(rest));
    debug_dirs(options)
        .flat_map(move |dir| {
            [".debug", "/debug", "/elf"].map(|suffix| dir.join(format!("{stem}{suffix}")))
        })
        .filter_map(|path| Binary::open(&path).ok())
        .filter(move |binary| has_build_id(binary, build_id))
}

/// Where gdb looks for the file that `.gnu_debuglink` names.
fn linked_paths(binary: &Binary, options: &Options) -> Vec<PathBuf> {
    let Some((name, dir)) = binary
        .linked_name(".gnu_debuglink", 0)
        .zip(binary.file().and_then(|(_, path)| path.parent()))
    else {
        return Vec::new();
    };
    let below_root = dir
        .strip_prefix(options.local_path(Path::new("/")))
        .unwrap_or(dir);
    let mirrors = debug_dirs(options).map(|debug| debug.join(below_root));
    [dir.to_owned(), dir.join(".debug")]
        .into_iter()
        .chain(mirrors)
        .map(|dir| dir.join(&name))
        .collect()
}

//! Finds the file behind a module, and checks that it is the one that was recorded.

mod bytes;
pub(crate) mod debug;
mod elf;
mod frames;
pub(crate) mod running;
pub(crate) mod store;
mod zstd;

use std::io;
use std::path::Path;
use std::sync::Arc;

use perfev_binary::{Tag, is_same_id, path_from_bytes};
use perfev_record::Arch;

pub(crate) use self::bytes::Bytes;
pub(crate) use self::elf::{Binary, FileId, Section, Segments, read_table};
pub(crate) use self::frames::{CallFrames, Covered};
use crate::module::{Module, ModuleKind};
use crate::options::{Options, Origin};
use crate::text::hex;
use crate::warning::{Problem, WarningKind};

/// The file that was mapped, or a copy of it; or else what is wrong with the one at its path.
pub(crate) fn find(module: &Module, options: &Options) -> Result<Arc<Binary>, Problem> {
    if let Some(held) = running::held(module) {
        return Ok(Arc::clone(&held.binary));
    }
    let archived = store::archived(module, store::binary_name(module), options);
    if let Some(Ok(binary)) = archived.map(|path| open(&path)) {
        return Ok(Arc::new(binary));
    }
    let at_path = match module.kind {
        ModuleKind::Vdso => perfev_binary::vdso_image().and_then(Binary::from_memory),
        ModuleKind::File => open(&options.local_path(&path_from_bytes(&module.raw_path))),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    let checked = at_path
        .map_err(Problem::from)
        .and_then(|binary| check(module, &binary, options).map(|()| binary));
    let found = checked.or_else(|problem| {
        let copies = || {
            let stored = store::by_id(module.id()?, options).chain(store::fetch(
                "executable",
                module.build_id(),
                options,
            ));
            let mut copies = stored.filter_map(|path| open(&path).ok());
            copies.find(|copy| copy.has_code() && check(module, copy, options).is_ok())
        };
        running::find(module, options)
            .or_else(copies)
            .ok_or(problem)
    });
    found.map(Arc::new)
}

fn open(path: &Path) -> io::Result<Binary> {
    let binary = Some(Binary::open(path)?).filter(|binary| binary.is_linked);
    binary.ok_or_else(|| io::Error::other("it is not an executable or a shared library"))
}

fn check(module: &Module, binary: &Binary, options: &Options) -> Result<(), Problem> {
    match (module.build_id(), module.content_id.as_deref()) {
        (Some(recorded), _) if has_build_id(binary, recorded) => Ok(()),
        (Some(recorded), _) => Err(changed(recorded, binary.build_id.as_deref())),
        (None, Some(recorded)) if recorded == Tag::UNKNOWN_ID && options.root.is_some() => Ok(()),
        (None, Some(recorded)) if recorded == Tag::UNKNOWN_ID => Err(WarningKind::Mismatch.because(
            "not used, because the recorder could not read the file that ran: it was gone, changed or forbidden; link it with --build-id",
        )),
        (None, Some(recorded)) => match perfev_binary::content_id(binary.reader(0))? {
            found if found == recorded => Ok(()),
            _ => Err(WarningKind::Mismatch.because(
                "not used, because its content has changed since the recording; restore that build, or record again",
            )),
        },
        (None, None) => check_without_id(module, binary, options),
    }
}

/// For recordings that identify the file by its inode at most, as perf's do if it has no build id.
fn check_without_id(module: &Module, binary: &Binary, options: &Options) -> Result<(), Problem> {
    let refuse = |why: &str| {
        Err(WarningKind::Mismatch.because(format!(
            "not used, because {why} and the recording has no build id for it; if it is the same build, name / as the root directory",
        )))
    };
    let is_foreign = match module.kind {
        ModuleKind::Vdso => options.is_other_kernel() || options.archive.is_some(),
        _ => options.has_foreign_paths(),
    };
    if is_foreign {
        return Err(other_machine());
    }
    if let (Some(found), Some(recorded @ (Arch::X86 | Arch::Aarch64))) =
        (binary.arch(), options.arch)
        && found != recorded
    {
        return Err(WarningKind::Mismatch
            .because("not used, because it is for another architecture than the recording"));
    }
    if options.root.is_some() {
        return Ok(());
    }
    let file = binary.metadata();
    let changed = file.as_ref().and_then(perfev_binary::last_change);
    match (module.inode, &file) {
        (Some(inode), Some(file)) if !perfev_binary::has_inode(file, inode) => {
            refuse("it has been replaced")
        }
        _ if options.is_after_recording(changed) => refuse("it has changed since"),
        (None, _) if options.origin == Origin::Unknown => refuse("it may be another machine's"),
        _ => Ok(()),
    }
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
        "not read, because it was recorded on another machine or kernel and without a build id; name a root directory with that machine's files",
    )
}

fn has_build_id(binary: &Binary, recorded: &[u8]) -> bool {
    let found = binary.build_id.as_deref();
    found.is_some_and(|id| is_same_id(id, recorded))
}

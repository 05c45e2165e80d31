//! Names for generated code, from what its runtime wrote: a jitdump, or a `perf-PID.map`.

pub(crate) mod dump;
mod map;

use std::fs::File;
use std::io;

use perfev_binary::{Tag, has_inode, open_regular, path_from_bytes};

use self::dump::Dump;
use self::map::Map;
use super::Symbol;
use crate::binary::{self, running, store};
use crate::module::Module;
use crate::options::Options;
use crate::track::places::Place;
use crate::warning::{Problem, WarningKind};

/// A function takes some 100 bytes, however short its line or record.
const MAX_FUNCTIONS: usize = 1 << 23;
const MAX_NAME_BYTES: u64 = 1 << 20;

pub(super) struct JitSymbols {
    dump: Option<Dump>,
    map: Option<Map>,
    pub problem: Option<Problem>,
}

impl JitSymbols {
    pub fn load(module: &Module, options: &Options) -> Result<Self, Problem> {
        let map = open_map(module, options).and_then(Map::read);
        let dump = open_dump(module, options).map(|file| Dump::read(file?));
        let (dump, map, problem) = match (dump, map) {
            (None, map) => (None, Some(map?), None),
            (Some(Ok(dump)), map) => (Some(dump), map.ok(), None),
            (Some(Err(problem)), Ok(map)) => (None, Some(map), Some(problem)),
            (Some(Err(problem)), Err(_)) => return Err(problem),
        };
        Ok(Self { dump, map, problem })
    }

    pub fn find(&mut self, place: Place) -> Option<Symbol> {
        match self.dump.as_ref().map_or(Ok(None), |dump| dump.find(place)) {
            Ok(None) => self.map.as_ref()?.find(place.offset),
            Ok(found) => found,
            Err(problem) => {
                self.problem.get_or_insert(problem);
                None
            }
        }
    }
}

/// An archive's copy, or the one that the recorder kept, which ends where the recording does.
fn open_copy(module: &Module, name: &str, id: Option<&[u8]>, options: &Options) -> Option<File> {
    let cached = id.into_iter().flat_map(|id| store::jit_copies(id, options));
    let mut paths = store::archived(module, name, options)
        .into_iter()
        .chain(cached);
    paths.find_map(|path| open_regular(&path).ok())
}

pub(crate) fn open_map(module: &Module, options: &Options) -> Result<File, Problem> {
    let id = module.content_id.as_deref();
    if let Some(copy) = open_copy(module, "map", id, options) {
        return Ok(copy);
    }
    if options.has_foreign_paths() {
        return Err(binary::other_machine());
    }
    let path = options.local_path(module.path().as_ref());
    let opened = match (running::jit_map(module, options), id) {
        (Some(place), _) => place.open(),
        _ if options.root.is_some() => open_regular(&path),
        // The recorder saw that the file at this path is another process's.
        (None, Some(id)) if id == Tag::UNKNOWN_ID => Err(io::ErrorKind::NotFound.into()),
        (None, _) => open_regular(&path),
    };
    opened.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => WarningKind::Missing.because(
            "not found, so generated code has no names; tell the runtime to write a perf map",
        ),
        _ => error.into(),
    })
}

/// `None` if the process mapped none.
pub(crate) fn open_dump(module: &Module, options: &Options) -> Option<Result<File, Problem>> {
    let dump = module.jitdump.as_ref()?;
    let id = dump.content_id.as_deref();
    let copy = open_copy(module, "jitdump", id, options);
    let path = path_from_bytes(&dump.path);
    let is_mapped = |file: &File| match (dump.inode, file.metadata()) {
        _ if options.root.is_some() => true,
        _ if options.has_foreign_paths() => false,
        // A later run may have been given the inode of the file that it replaced.
        (Some(inode), Ok(file)) => {
            has_inode(&file, inode) && !options.is_after_recording(file.created().ok())
        }
        _ => true,
    };
    let process = running::process(module, options);
    let paths = process
        .iter()
        .flat_map(|process| process.paths_to(dump.address, &path));
    let mut files = [options.local_path(&path)]
        .into_iter()
        .chain(paths.filter(|_| dump.inode.is_some()))
        .filter_map(|path| open_regular(&path).ok());
    // A runtime may have had the latest functions in its buffer when the copy was made.
    let found = files.find(is_mapped).into_iter().chain(copy);
    let longest = found.max_by_key(|file| file.metadata().map_or(0, |file| file.len()));
    Some(longest.ok_or_else(|| {
        WarningKind::Missing.because(format!(
            "generated code has no names, because {} is missing or another run's",
            path.display()
        ))
    }))
}

fn too_many() -> Problem {
    WarningKind::Unreadable.because(format!(
        "not read, so generated code has no names: it has more than {MAX_FUNCTIONS} lines or records"
    ))
}

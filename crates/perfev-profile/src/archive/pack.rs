//! Writes an archive. It holds what naming the recording reads, and nothing else.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::{HashMap, HashSet};
use perfev_data::Reader;

use super::{Archive, MARKER, RECORDING, VERSION};
use crate::binary::store::archive_path;
use crate::module::{ModuleId, ModuleKind};
use crate::options::Options;
use crate::profiler::Profiler;
use crate::symbols::{Symbolizer, jit, kernel};
use crate::track::Tracker;
use crate::warning::Warning;

impl Archive {
    /// Writes an archive of the recording at `path`, finding its files as [`Profile::open`] would
    /// with these options. The warnings say what could not be found, and is left out.
    ///
    /// # Errors
    /// If the recording is not a regular file or does not open, or writing fails. Of a damaged
    /// recording, it packs what the whole records need.
    ///
    /// [`Profile::open`]: crate::Profile::open
    pub fn pack(
        path: impl AsRef<Path>,
        options: Options,
        out: impl Write,
    ) -> io::Result<Vec<Warning>> {
        let path = path.as_ref();
        if !path.metadata()?.is_file() {
            return Err(io::Error::other(
                "only a recording in a regular file can be packed",
            ));
        }
        let file = File::open(path)?;
        let written = file.metadata()?.modified()?;
        let mut reader = Reader::open(path)?;
        let options = options.for_recording(reader.metadata());
        let mut profiler = Profiler::new(options.recorded_before(written).callers(true));
        // Its reader will meet the damage too, and say so.
        let _ = profiler.read(&mut reader);
        profiler.tracker.flush();

        let mut packer = Packer {
            tar: tar::Builder::new(GzEncoder::new(out, Compression::new(2))),
            time: written
                .duration_since(SystemTime::UNIX_EPOCH)
                .map_or(0, |time| time.as_secs()),
            packed: HashSet::new(),
        };
        packer.add(MARKER.into(), VERSION.len() as u64, VERSION.as_bytes())?;
        packer.add_file(RECORDING.into(), file)?;
        let warnings = packer.add_modules(&profiler.tracker)?;
        packer.tar.into_inner()?.finish()?.flush()?;
        Ok(warnings)
    }
}

struct Packer<W: Write> {
    tar: tar::Builder<GzEncoder<W>>,
    time: u64,
    packed: HashSet<PathBuf>,
}

impl<W: Write> Packer<W> {
    fn add_modules(&mut self, tracker: &Tracker) -> io::Result<Vec<Warning>> {
        let (modules, options) = (&tracker.places.modules, &tracker.options);
        let mut by_module = HashMap::<_, Vec<_>>::new();
        for (index, place) in (0..).zip(tracker.stacks.locations.values()) {
            let is_kernel = modules.get(place.module).kind == ModuleKind::Kernel;
            let id = if is_kernel {
                ModuleId::KERNEL
            } else {
                place.module
            };
            by_module.entry(id.0).or_default().push(index);
        }
        let mut by_module = Vec::from_iter(by_module);
        by_module.sort_unstable();

        let mut warnings = Vec::new();
        for (id, locations) in by_module {
            // Only looking an address up shows which of the split DWARF files it needs.
            let mut symbolizer = Symbolizer::new(options.clone());
            let mut is_named = false;
            for index in locations {
                let frames = symbolizer.frames(tracker.location(index));
                is_named |= frames.iter().any(|frame| frame.function_offset().is_some());
            }
            let module = modules.get(ModuleId(id));
            for (name, file) in symbolizer.used_files() {
                self.add(archive_path(module, name), file.len(), file.reader(0))?;
            }
            if module.kind == ModuleKind::Jit {
                let (map, dump) = (
                    jit::open_map(module, options),
                    jit::open_dump(module, options),
                );
                for (name, file) in [("map", map.ok()), ("jitdump", dump.and_then(Result::ok))] {
                    // A file that names nothing may be anything that a recording points at.
                    if let Some(file) = file.filter(|_| is_named) {
                        self.add_file(archive_path(module, name), file)?;
                    }
                }
            } else if module.kind == ModuleKind::Kernel && is_named {
                let text = std::fs::read(kernel::table_path(options))?;
                self.add(kernel::ARCHIVED_TABLE.into(), text.len() as u64, &text[..])?;
            }
            warnings.extend_from_slice(symbolizer.warnings());
        }
        Ok(warnings)
    }

    fn add_file(&mut self, path: PathBuf, mut file: File) -> io::Result<()> {
        file.rewind()?;
        self.add(path, file.metadata()?.len(), file)
    }

    fn add(&mut self, path: PathBuf, len: u64, bytes: impl Read) -> io::Result<()> {
        if self.packed.contains(&path) {
            return Ok(());
        }
        let mut header = tar::Header::new_gnu();
        header.set_size(len);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.time);
        let mut bytes = bytes.take(len);
        self.tar.append_data(&mut header, &path, &mut bytes)?;
        if bytes.limit() > 0 {
            return Err(io::Error::other(
                "a file was cut short while it was being packed",
            ));
        }
        self.packed.insert(path);
        Ok(())
    }
}

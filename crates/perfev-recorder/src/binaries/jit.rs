//! The files in which a runtime names the code that it generates.

use std::fs::{self, File};
use std::time::SystemTime;

use perfev::record::Mmap;
use perfev_binary::{JitMapPlace, RunningProcess, Tag, has_inode};
use perfev_data::BuildId;

use super::copier::Copier;
use super::ids::{Id, Mapped, Stamp, tagged};
use super::store::{Copy, Origin};

#[derive(Debug, Default)]
pub(super) struct Jit {
    /// Whether the process has executable memory with no file behind it.
    pub has_code: bool,
    map: Option<JitMapPlace>,
    /// With its inode, until it is opened.
    mapped_dump: Option<(Mapped, u64)>,
    dump: Option<File>,
}

impl Jit {
    /// Returns whether the mapping is of generated code, or of its jitdump.
    pub fn note(&mut self, mapping: &Mmap<'_>) -> bool {
        let path = mapping.filename().as_bytes();
        if perfev_binary::is_jitdump(path) {
            self.mapped_dump = mapping
                .inode()
                .map(|inode| (Mapped::new(mapping), inode.number));
            return true;
        }
        let is_generated = perfev_binary::is_unbacked(path);
        self.has_code |= is_generated;
        is_generated
    }

    /// Takes hold of the files while the process leads to them. They grow until it ends.
    pub fn reach(&mut self, pid: u32, recording_began: SystemTime) {
        if self.has_code && self.map.is_none() {
            self.map = match RunningProcess::find(pid) {
                Ok(process) => process.jit_map().ok(),
                Err(_) => Some(JitMapPlace::of_exited(pid, Some(recording_began))),
            };
        }
        if let Some((mapped, inode)) = self.mapped_dump.take() {
            let found = mapped.open(pid, |_, metadata, _| has_inode(metadata, inode));
            self.dump = found.map(|(file, _)| file);
        }
    }

    /// Has the files copied as they are now, and adds the ids of the copies to `entries`.
    pub fn keep(&self, pid: u32, mut copier: Option<&mut Copier>, entries: &mut Vec<BuildId>) {
        let mut keep = |tag: Tag, file: Option<File>| {
            let (copier, file) = copier.as_deref_mut().zip(file)?;
            let metadata = file.metadata().ok().filter(|file| file.len() > 0)?;
            // Any id will do that no other copy has. Hashing the content would hold up the rings.
            let unique = format!("{tag} {:?}", Stamp::of(&metadata));
            let id = perfev_binary::content_id(unique.as_bytes()).ok()?;
            copier.add(Copy {
                id: Id::Content(id),
                name: "jit",
                origin: Origin::Log(file, metadata.len()),
            });
            tagged(tag, &id)
        };
        let dump = self.dump.as_ref().and_then(|file| file.try_clone().ok());
        entries.extend(keep(Tag::JitDump { pid }, dump));

        let Some(place) = &self.map else {
            return;
        };
        let (tag, map) = (Tag::JitMap { pid }, place.open().ok());
        // Without a copy, a reader would take an earlier process's map, or the host's, for this one.
        let at_path = fs::metadata(format!("/tmp/perf-{pid}.map"));
        let is_anothers =
            at_path.is_ok_and(|file| file.len() > 0 && (map.is_none() || !place.is_path_of(pid)));
        let refusal = || is_anothers.then(|| tagged(tag, &Tag::UNKNOWN_ID)).flatten();
        entries.extend(keep(tag, map).or_else(refusal));
    }
}

//! Creating a recording's file, and what becomes of the one that was there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process;

use super::os;
use crate::Notice;

/// The kernel gives up on a path after as many.
const MOST_LINKS: usize = 40;

/// Until [`commit`](Self::commit), dropping it puts everything back as it was, so that a mistyped
/// command costs no recording.
#[derive(Debug)]
pub(super) struct Files {
    path: PathBuf,
    undo: Option<Undo>,
    /// A forked child leaves its parent's files alone.
    process: u32,
    /// The file that was `.old`. Freeing a large one takes long enough for the rings to overflow,
    /// so it stays open until the recording has ended.
    replaced: Option<File>,
}

#[derive(Debug)]
enum Undo {
    Remove(PathBuf),
    MoveBack { set_aside: PathBuf, path: PathBuf },
    Empty(File, fs::Metadata),
}

impl Files {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            undo: None,
            process: process::id(),
            replaced: None,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn create(&mut self) -> io::Result<File> {
        let Some(existing) = fs::metadata(&self.path).ok().filter(fs::Metadata::is_file) else {
            let path = behind_links(&self.path)?;
            let file = os::create_private(&path)?;
            self.undo = Some(Undo::Remove(path));
            return Ok(file);
        };
        // An empty file is a placeholder, as from mktemp, and not worth the place of the old one.
        if existing.len() == 0
            && let Some(file) = os::reopen_private(&self.path)
        {
            self.undo = Some(Undo::Empty(file.try_clone()?, existing));
            return Ok(file);
        }
        let path = behind_links(&self.path)?;
        let set_aside = with_suffix(&path, &format!(".old.{}", self.process));
        fs::rename(&path, &set_aside)?;
        let file = os::create_private(&path);
        self.undo = Some(Undo::MoveBack { set_aside, path });
        file
    }

    fn take_undo(&mut self) -> Option<Undo> {
        self.undo.take().filter(|_| process::id() == self.process)
    }

    /// The previous file becomes the old one.
    pub(super) fn commit(&mut self) -> Option<Notice> {
        let Undo::MoveBack { set_aside, path } = self.take_undo()? else {
            return None;
        };
        let old = with_suffix(&path, ".old");
        self.replaced = old.is_file().then(|| File::open(&old).ok()).flatten();
        let cause = fs::rename(&set_aside, old).err()?;
        Some(Notice::FileStays {
            path: set_aside,
            cause: cause.to_string(),
        })
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        // An error is on its way to the user already.
        _ = match self.take_undo() {
            Some(Undo::Remove(path)) => fs::remove_file(path),
            Some(Undo::MoveBack { set_aside, path }) => fs::rename(set_aside, path),
            Some(Undo::Empty(file, before)) => (file.set_len(0))
                .and_then(|()| file.set_permissions(before.permissions()))
                .and_then(|()| file.set_modified(before.modified()?)),
            None => Ok(()),
        };
    }
}

/// The path that `path` leads to, which need not exist. A link stays a link that way.
pub(super) fn behind_links(path: &Path) -> io::Result<PathBuf> {
    // The kernel follows the links first, and refuses those that another user planted in /tmp.
    if let Err(cause) = fs::metadata(path)
        && cause.kind() != io::ErrorKind::NotFound
    {
        return Err(cause);
    }
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    Ok(path)
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

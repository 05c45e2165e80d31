//! Where a recording goes, and what becomes of the one that was there.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use perfev_data::{Metadata, Writer, WriterOptions};

use crate::{exit, terminal};

/// Until [`commit`](Self::commit), dropping it puts everything back as it was, so that a mistyped
/// command costs no recording.
#[derive(Debug)]
pub struct Destination {
    path: PathBuf,
    /// Standard output, a named pipe or a device.
    stream: Option<File>,
    undo: Option<Undo>,
    /// The file that was `.old`. Freeing a large one takes long enough for the rings to overflow,
    /// so it stays open until the recording has ended.
    replaced: Option<File>,
}

#[derive(Debug)]
struct Undo {
    created: PathBuf,
    set_aside: Option<PathBuf>,
}

impl Destination {
    /// Call this before forking the command, which must not write into a stream of records, and
    /// while Ctrl-C still ends the wait for a named pipe's reader.
    pub fn claim(path: &Path) -> Result<Self> {
        let is_standard_output = path == Path::new("-") || path == Path::new("/dev/stdout");
        if is_standard_output && io::stdout().is_terminal() {
            return Err(exit::usage(
                "standard output is a terminal; pipe it somewhere, or use -o FILE",
            ));
        }
        let stream = if is_standard_output {
            Some(os::take_standard_output()?)
        } else if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            let opened = File::options().write(true).open(path);
            Some(opened.with_context(|| format!("cannot write to {}", path.display()))?)
        } else {
            None
        };
        Ok(Self {
            path: path.to_owned(),
            stream,
            undo: None,
            replaced: None,
        })
    }

    pub fn name(&self) -> String {
        if self.path == Path::new("-") {
            "standard output".to_owned()
        } else {
            self.path.display().to_string()
        }
    }

    /// Writes the metadata: in file mode to a regular file, and in pipe mode to anything else.
    pub fn begin(
        &mut self,
        metadata: Metadata,
        compression: Option<u8>,
    ) -> io::Result<Writer<File>> {
        os::survive_file_size_limit()?;
        let mut options = WriterOptions::new();
        if let Some(level) = compression {
            options.compression(level);
        }
        let writer = match self.stream.take() {
            Some(stream) => options.pipe(stream, metadata),
            None => options.file(self.create()?, metadata),
        };
        Ok(writer?)
    }

    fn create(&mut self) -> io::Result<File> {
        let Some(existing) = fs::metadata(&self.path).ok().filter(fs::Metadata::is_file) else {
            let file = os::create_private(&self.path)?;
            self.undo = Some(Undo {
                created: self.path.clone(),
                set_aside: None,
            });
            return Ok(file);
        };
        // An empty file is a placeholder, as from mktemp, and not worth the place of the old one.
        if existing.len() == 0
            && let Some(file) = os::reopen_private(&self.path)
        {
            return Ok(file);
        }
        // A link stays a link: what it points to is replaced.
        let created = fs::canonicalize(&self.path)?;
        let set_aside = with_suffix(&created, &format!(".old.{}", std::process::id()));
        fs::rename(&created, &set_aside)?;
        let file = os::create_private(&created);
        self.undo = Some(Undo {
            created,
            set_aside: Some(set_aside),
        });
        file
    }

    /// Recording has begun: the previous file becomes the old one.
    pub fn commit(&mut self) {
        let Some(Undo {
            created,
            set_aside: Some(set_aside),
        }) = self.undo.take()
        else {
            return;
        };
        let old = with_suffix(&created, ".old");
        self.replaced = old.is_file().then(|| File::open(&old).ok()).flatten();
        if let Err(cause) = fs::rename(&set_aside, old) {
            terminal::warning(format_args!(
                "the previous recording stays in {}: {cause}",
                set_aside.display()
            ));
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // An error is on its way to the user already.
        _ = match self.undo.take() {
            Some(Undo {
                created,
                set_aside: Some(set_aside),
            }) => fs::rename(set_aside, created),
            Some(Undo {
                created,
                set_aside: None,
            }) => fs::remove_file(created),
            None => Ok(()),
        };
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(unix)]
mod os {
    use std::fs::{File, Permissions};
    use std::io;
    use std::os::fd::AsFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;
    use std::sync::Arc;

    /// Samples hold pieces of the stack, and whatever secrets lay there.
    const OWNER_ONLY: u32 = 0o600;

    pub fn create_private(path: &Path) -> io::Result<File> {
        File::options()
            .write(true)
            .create_new(true)
            .mode(OWNER_ONLY)
            .open(path)
    }

    /// Opens an existing file, if it is ours.
    pub fn reopen_private(path: &Path) -> Option<File> {
        let file = File::options().write(true).open(path).ok()?;
        let is_ours = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
        (is_ours
            && file
                .set_permissions(Permissions::from_mode(OWNER_ONLY))
                .is_ok())
        .then_some(file)
    }

    /// Leaves standard error in its place, for the command to inherit.
    pub fn take_standard_output() -> io::Result<File> {
        let taken = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(taken.into())
    }

    /// Turns the signal for `ulimit -f` into an error that can be explained.
    pub fn survive_file_size_limit() -> io::Result<()> {
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).map(drop)
    }
}

/// Elsewhere no event opens, so nothing is ever written.
#[cfg(not(unix))]
mod os {
    use std::fs::File;
    use std::io::{self, ErrorKind::Unsupported};
    use std::path::Path;

    pub fn create_private(_: &Path) -> io::Result<File> {
        Err(Unsupported.into())
    }

    pub fn reopen_private(_: &Path) -> Option<File> {
        None
    }

    pub fn take_standard_output() -> io::Result<File> {
        Err(Unsupported.into())
    }

    pub fn survive_file_size_limit() -> io::Result<()> {
        Ok(())
    }
}

//! Where `report`, `script` and `diff` write.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[derive(Debug, clap::Args)]
pub struct Output {
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub fn path(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|&path| path != Path::new("-"))
    }

    pub fn is_terminal(&self) -> bool {
        self.path().is_none() && io::stdout().is_terminal()
    }

    /// The terminal's width, if this is one.
    pub fn columns(&self) -> Option<usize> {
        #[cfg(unix)]
        if self.is_terminal() {
            let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
            return Some(size.ws_col.into()).filter(|&columns| columns > 0);
        }
        None
    }

    /// Refuses, before a long read, an output that cannot work or would destroy the input.
    pub fn check(&self, input: &Path) -> Result<()> {
        let Some(path) = self.path() else {
            return Ok(());
        };
        ensure!(
            !is_same_file(path, input),
            "{} is the recording itself; choose another output",
            path.display()
        );
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty());
        ensure!(
            dir.is_none_or(Path::is_dir),
            "cannot create {}: its directory does not exist",
            path.display()
        );
        Ok(())
    }

    /// An existing file is replaced only once there is something to put in it.
    pub fn write(
        &self,
        write: impl FnOnce(&mut BufWriter<Box<dyn Write + '_>>) -> Result<()>,
    ) -> Result<()> {
        let file: Box<dyn Write> = match self.path() {
            Some(path) => Box::new(LateFile(path, None)),
            None => Box::new(io::stdout().lock()),
        };
        let mut out = BufWriter::with_capacity(1 << 18, file);
        let name = self
            .path()
            .unwrap_or(Path::new("standard output"))
            .display();
        write(&mut out)
            .and_then(|()| Ok(out.flush()?))
            .with_context(|| format!("cannot write to {name}"))
    }
}

/// A file that is created by the first write or flush.
struct LateFile<'a>(&'a Path, Option<File>);

impl LateFile<'_> {
    fn file(&mut self) -> io::Result<&mut File> {
        let file = self.1.take().map_or_else(|| File::create(self.0), Ok)?;
        Ok(self.1.insert(file))
    }
}

impl Write for LateFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file()?.flush()
    }
}

#[cfg(unix)]
fn is_same_file(output: &Path, input: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let input = if input == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        input
    };
    let identity = |path| {
        fs::metadata(path)
            .ok()
            .filter(|file| file.is_file())
            .map(|file| (file.dev(), file.ino()))
    };
    identity(output).is_some_and(|output| identity(input) == Some(output))
}

#[cfg(not(unix))]
fn is_same_file(output: &Path, input: &Path) -> bool {
    fs::canonicalize(output)
        .is_ok_and(|output| fs::canonicalize(input).is_ok_and(|input| input == output))
}

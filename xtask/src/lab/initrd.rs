//! Writes a guest's only file system: a cpio archive in the "newc" format.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const DIRECTORY: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;

/// Everything in it belongs to root, and any user may read and run it.
pub struct Initrd {
    archive: BufWriter<File>,
    paths: HashSet<PathBuf>,
}

impl Initrd {
    pub fn create(path: &Path) -> Result<Self> {
        let file =
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self {
            archive: BufWriter::new(file),
            paths: HashSet::from(["/".into()]),
        })
    }

    /// Adds the absolute `path` and its parents.
    pub fn directory(&mut self, path: &Path) -> Result<()> {
        self.add(path, DIRECTORY, 0, io::empty())
    }

    pub fn text(&mut self, path: &str, text: &str) -> Result<()> {
        self.add(
            Path::new(path),
            EXECUTABLE,
            text.len() as u64,
            text.as_bytes(),
        )
    }

    /// Copies the host's file `source` to `path`, unless something is there already.
    pub fn copy(&mut self, source: &Path, path: &Path) -> Result<()> {
        let context = || format!("cannot read {}", source.display());
        let size = fs::metadata(source).with_context(context)?.len();
        self.add(
            path,
            EXECUTABLE,
            size,
            File::open(source).with_context(context)?,
        )
    }

    pub fn finish(mut self) -> Result<()> {
        self.entry(b"TRAILER!!!", 0, 0, io::empty())?;
        Ok(self.archive.flush()?)
    }

    fn add(&mut self, path: &Path, mode: u32, size: u64, contents: impl Read) -> Result<()> {
        if !self.paths.insert(path.to_owned()) {
            return Ok(());
        }
        self.directory(path.parent().context("a guest's paths are absolute")?)?;
        self.entry(
            path.strip_prefix("/")?.as_os_str().as_bytes(),
            mode,
            size,
            contents,
        )
    }

    fn entry(&mut self, name: &[u8], mode: u32, size: u64, contents: impl Read) -> Result<()> {
        const HEADER_BYTES: u64 = 110;
        let (inode, links, name_size) = (self.paths.len() as u32, 1, name.len() as u32 + 1);
        let short_size = u32::try_from(size).context("a guest's files must be below 4 GiB")?;
        self.archive.write_all(b"070701")?;
        for field in [
            inode, mode, 0, 0, links, 0, short_size, 0, 0, 0, 0, name_size, 0,
        ] {
            write!(self.archive, "{field:08x}")?;
        }
        self.archive.write_all(name)?;
        self.archive.write_all(&[0])?;
        self.align(HEADER_BYTES + u64::from(name_size))?;
        let copied = io::copy(&mut contents.take(size), &mut self.archive)?;
        anyhow::ensure!(
            copied == size,
            "{} changed while it was read",
            name.escape_ascii()
        );
        Ok(self.align(size)?)
    }

    fn align(&mut self, written: u64) -> io::Result<()> {
        self.archive
            .write_all(&[0; 3][..(written.wrapping_neg() % 4) as usize])
    }
}

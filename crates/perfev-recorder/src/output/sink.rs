//! A file or a stream, as one type for the writer.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::{fmt, process};

pub(crate) struct Sink<'w> {
    kind: Kind<'w>,
    process: u32,
}

enum Kind<'w> {
    File(File),
    Stream(Box<dyn Write + Send + 'w>),
}

impl<'w> Sink<'w> {
    pub(crate) fn file(file: File) -> Self {
        Self::new(Kind::File(file))
    }

    pub(crate) fn stream(stream: impl Write + Send + 'w) -> Self {
        Self::new(Kind::Stream(Box::new(stream)))
    }

    fn new(kind: Kind<'w>) -> Self {
        let process = process::id();
        Self { kind, process }
    }

    /// A forked child that drops its copy of the writer must not flush into its parent's output.
    fn own(&mut self) -> io::Result<&mut Kind<'w>> {
        match process::id() == self.process {
            true => Ok(&mut self.kind),
            false => Err(io::Error::other(
                "it belongs to the parent of this forked child",
            )),
        }
    }

    fn writer(&mut self) -> io::Result<&mut dyn Write> {
        Ok(match self.own()? {
            Kind::File(file) => file,
            Kind::Stream(stream) => stream,
        })
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer()?.flush()
    }
}

impl Seek for Sink<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match self.own()? {
            Kind::File(file) => file.seek(position),
            Kind::Stream(_) => Err(io::ErrorKind::NotSeekable.into()),
        }
    }
}

impl fmt::Debug for Sink<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").finish_non_exhaustive()
    }
}

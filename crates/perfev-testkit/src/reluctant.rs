//! A source or sink that does as little as its traits allow.

use std::io::{self, Read, Seek, SeekFrom, Write};

/// Fails every other read or write with `Interrupted`, and moves a few bytes in the others.
#[derive(Debug)]
pub struct Reluctant<T> {
    inner: T,
    was_interrupted: bool,
}

impl<T> Reluctant<T> {
    /// Wraps a source or a sink.
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            was_interrupted: false,
        }
    }

    /// How many of the `wanted` bytes this call moves.
    fn allow(&mut self, wanted: usize) -> io::Result<usize> {
        self.was_interrupted = !self.was_interrupted;
        match self.was_interrupted {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(wanted.min(3)),
        }
    }
}

impl<T: Read> Read for Reluctant<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.allow(buffer.len())?;
        self.inner.read(&mut buffer[..len])
    }
}

impl<T: Write> Write for Reluctant<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.allow(bytes.len())?;
        self.inner.write(&bytes[..len])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<T: Seek> Seek for Reluctant<T> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

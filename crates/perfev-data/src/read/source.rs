//! Where the framer's bytes come from.

use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use perfev_record::Endian;

use super::ahead::Ahead;
use super::skip::Skipper;

/// The mutexes here are never locked. They keep a reader `Sync` and unwind safe.
#[derive(Debug)]
pub(super) struct Direct<R> {
    source: R,
    skipper: Option<Box<Mutex<Skipper<R>>>>,
}

impl<R: Read> Direct<R> {
    /// How many of the last bytes that were read merely stand for a stack.
    pub(super) fn filler_at_end(&mut self) -> usize {
        (self.skipper.as_mut()).map_or(0, |skipper| inside(skipper).filler_at_end())
    }
}

impl<R: Read> Read for Direct<R> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        match &mut self.skipper {
            Some(skipper) => inside(skipper).read(&mut self.source, room),
            None => self.source.read(room),
        }
    }
}

#[derive(Debug)]
pub(super) enum Source<R> {
    Here(Direct<R>),
    Ahead(Mutex<Ahead>),
}

impl<R: Read> Source<R> {
    pub(super) fn new(source: R) -> Self {
        let skipper = None;
        Self::Here(Direct { source, skipper })
    }

    /// Whether [`Self::fill`] will bring the last `kept` bytes again, if they start the block.
    pub(super) fn repeats(&mut self, kept: usize) -> bool {
        match self {
            Self::Here(_) => false,
            Self::Ahead(ahead) => inside(ahead).repeats(kept),
        }
    }

    pub(super) fn skip_stacks(&mut self, skipper: Skipper<R>) {
        if let Self::Here(direct) = self {
            direct.skipper.get_or_insert(Box::new(skipper.into()));
        }
    }

    /// Reads into `block` after its first `kept` bytes. The records end in `left` bytes.
    pub(super) fn fill(
        &mut self,
        block: &mut Box<[u8]>,
        kept: usize,
        left: u64,
    ) -> io::Result<usize> {
        match self {
            Self::Here(source) => read_some(&mut source.take(left), &mut block[kept..]),
            Self::Ahead(ahead) => inside(ahead).fill(block, kept),
        }
    }

    /// Leaves the `left` bytes after `unframed` to a thread, if one can be started.
    pub(super) fn read_ahead(&mut self, unframed: &[u8], left: u64, endian: Endian)
    where
        R: Send + 'static,
    {
        if let Self::Here(_) = self
            && let Ok((ahead, thread)) = Ahead::start(endian)
            && let Self::Here(source) = std::mem::replace(self, Self::Ahead(ahead.into()))
        {
            let _ = thread.send((source.take(left), unframed.to_vec()));
        }
    }
}

fn inside<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn read_some(source: &mut impl Read, room: &mut [u8]) -> io::Result<usize> {
    loop {
        match source.read(room) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

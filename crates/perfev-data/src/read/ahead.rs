//! Reads on a second thread, and hands whole blocks over.
//!
//! The thread starts each block with the record that the last one cut, as the framer does. So
//! the framer can swap it for its own, and gets exactly what a read would have given it.

use std::collections::VecDeque;
use std::io::{self, Read, Take};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use perfev_record::{Endian, RawRecord};

use super::blocks::{BLOCK_BYTES, new_block};
use super::source::{Direct, read_some};

/// Blocks change hands this many at a time, since waking a thread costs as much as reading one.
const BATCH_BLOCKS: usize = 8;
const BATCHES: usize = 3;

/// With less than this left to read, a thread is not worth starting.
pub(super) const MIN_BYTES: u64 = (BATCHES * BATCH_BLOCKS * BLOCK_BYTES) as u64;

/// A source, and the bytes of it that are read but unframed.
type Job<R> = (Take<Direct<R>>, Vec<u8>);

struct Piece {
    block: Box<[u8]>,
    /// What has not been handed over. The bytes before it are those before it in the input.
    new: Range<usize>,
    /// Where its whole records start.
    records: Vec<u32>,
}

impl Piece {
    /// Brings the headers over from the other CPU's cache. Loaded together, they come several
    /// times as fast as when each leads to the next.
    fn load_headers(&self) {
        let bytes = self.records.iter().map(|&at| self.block[at as usize]);
        std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
    }
}

/// Its thread ends when it is dropped.
pub(super) struct Ahead {
    full: Receiver<io::Result<Vec<Piece>>>,
    empty: Sender<Vec<Box<[u8]>>>,
    pieces: VecDeque<Piece>,
    spent: Vec<Box<[u8]>>,
    error: Option<io::Error>,
    thread: Option<JoinHandle<()>>,
}

impl Ahead {
    /// Starts a thread, which waits for its job.
    pub(super) fn start<R: Read + Send + 'static>(
        endian: Endian,
    ) -> io::Result<(Self, Sender<Job<R>>)> {
        let (give_source, source) = mpsc::channel();
        let (give_full, full) = mpsc::channel();
        let (empty, take_empty) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("perfev-read".into())
            .spawn(move || {
                if let Ok((source, unframed)) = source.recv() {
                    read_all((source, endian), unframed, &take_empty, &give_full);
                }
            })?;
        let ahead = Self {
            full,
            empty,
            pieces: VecDeque::new(),
            spent: Vec::new(),
            error: None,
            thread: Some(thread),
        };
        Ok((ahead, give_source))
    }

    /// Whether the next block starts with the last `kept` bytes that were read.
    pub(super) fn repeats(&mut self, kept: usize) -> bool {
        self.piece().is_some_and(|piece| piece.new.start == kept)
    }

    /// Fills `block` after its first `kept` bytes, which are the last that were read.
    pub(super) fn fill(&mut self, block: &mut Box<[u8]>, kept: usize) -> io::Result<usize> {
        let mut end = kept;
        while end < block.len()
            && let Some(piece) = self.piece()
        {
            let len = piece.new.len().min(block.len() - end);
            if piece.new.start == end {
                piece.load_headers();
                std::mem::swap(block, &mut piece.block);
            } else {
                // Data outside any record has misled the thread.
                block[end..][..len].copy_from_slice(&piece.block[piece.new.start..][..len]);
            }
            piece.new.start += len;
            end += len;
            if piece.new.is_empty() {
                self.recycle();
            }
        }
        match self.error.take_if(|_| end == kept) {
            Some(error) => Err(error),
            None => Ok(end - kept),
        }
    }

    fn piece(&mut self) -> Option<&mut Piece> {
        while self.pieces.is_empty() {
            match self.full.recv() {
                Ok(Ok(pieces)) => self.pieces = pieces.into(),
                Ok(Err(error)) => self.error = Some(error),
                Err(_) => match self.thread.take()?.join() {
                    Ok(()) => return None,
                    Err(panic) => std::panic::resume_unwind(panic),
                },
            }
        }
        self.pieces.front_mut()
    }

    fn recycle(&mut self) {
        self.spent
            .extend(self.pieces.pop_front().map(|piece| piece.block));
        if self.spent.len() == BATCH_BLOCKS {
            // The thread may have reached the end.
            let _ = self.empty.send(std::mem::take(&mut self.spent));
        }
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        self.empty = mpsc::channel().0;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl std::fmt::Debug for Ahead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ahead").finish_non_exhaustive()
    }
}

fn read_all<R: Read>(
    (mut source, endian): (Take<Direct<R>>, Endian),
    unframed: Vec<u8>,
    empty: &Receiver<Vec<Box<[u8]>>>,
    full: &Sender<io::Result<Vec<Piece>>>,
) {
    // The last block's cut record: the bytes that matter, and the filler that need not be copied.
    let (mut cut, mut filler) = (cut_record(&unframed, endian, drop).to_vec(), 0);
    let first = (0..BATCHES).map(|_| (0..BATCH_BLOCKS).map(|_| new_block()).collect());
    for blocks in first.chain(empty) {
        let (mut pieces, mut outcome) = (Vec::with_capacity(BATCH_BLOCKS), Ok(true));
        for mut block in blocks {
            block[..cut.len()].copy_from_slice(&cut);
            let mut new = cut.len() + filler..cut.len() + filler;
            outcome = read_to_brim(&mut source, &mut block, &mut new.end);
            let mut records = Vec::new();
            let rest = cut_record(&block[..new.end], endian, |at| records.push(at as u32));
            filler = source.get_mut().filler_at_end().min(rest.len());
            cut.clear();
            cut.extend_from_slice(&rest[..rest.len() - filler]);
            pieces.push(Piece {
                block,
                new,
                records,
            });
            if !matches!(outcome, Ok(true)) {
                break;
            }
        }
        let _ = full.send(Ok(pieces));
        match outcome {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return drop(full.send(Err(error))),
        }
    }
}

/// Returns whether the source had enough.
fn read_to_brim(source: &mut impl Read, block: &mut [u8], end: &mut usize) -> io::Result<bool> {
    while *end < block.len() {
        match read_some(source, &mut block[*end..])? {
            0 => return Ok(false),
            count => *end += count,
        }
    }
    Ok(true)
}

/// What follows the whole records, if a record could start with it. `note` gets their starts.
fn cut_record(block: &[u8], endian: Endian, mut note: impl FnMut(usize)) -> &[u8] {
    let mut bytes = block;
    while let Ok((_, rest)) = RawRecord::split_first(bytes, endian) {
        note(block.len() - bytes.len());
        bytes = rest;
    }
    if bytes.len() > u16::MAX.into() {
        &[]
    } else {
        bytes
    }
}

//! Seeks past the stack memory in samples, which is nearly all of a `--call-graph dwarf` file.
//!
//! Every other byte is given in its place, so offsets and blocks are those of a whole read.

use std::io::{self, Read};
use std::ops::Range;

use perfev_record::{Endian, Layouts, RawRecord, Record, RecordKind};

use super::blocks::BLOCK_BYTES;
use super::source::read_some;
use crate::kind;
use crate::wire::Input;

/// So much of a sample's start and end is read, in the hope that the rest is stack.
const HEAD_BYTES: usize = 640;
const TAIL_BYTES: usize = 128;
/// A shorter record is read sooner than skipped.
const MIN_SAMPLE_BYTES: usize = 4096;

/// Moves a source by so many bytes.
pub(super) type SeekBy<R> = fn(&mut R, i64) -> io::Result<()>;

pub(super) struct Skipper<R> {
    seek_by: SeekBy<R>,
    layouts: Layouts,
    endian: Endian,
    buffer: Box<[u8]>,
    /// How much of the buffer has been given, has been cut into records, and has been read.
    given: usize,
    framed: usize,
    len: usize,
    /// The part of the framed bytes that was not read.
    gap: Range<usize>,
    /// It grows while there is nothing to skip.
    read_bytes: usize,
    /// Whether it is known where the next record starts.
    is_in_step: bool,
    error: Option<io::Error>,
}

impl<R: Read> Skipper<R> {
    /// `unframed` starts with a record, and ends where the source stands.
    pub(super) fn new(
        seek_by: SeekBy<R>,
        (layouts, endian): (Layouts, Endian),
        unframed: &[u8],
    ) -> Self {
        let mut buffer = unframed.to_vec();
        buffer.resize(BLOCK_BYTES, 0);
        Self {
            seek_by,
            layouts,
            endian,
            buffer: buffer.into(),
            given: unframed.len(),
            framed: 0,
            len: unframed.len(),
            gap: 0..0,
            read_bytes: HEAD_BYTES,
            is_in_step: true,
            error: None,
        }
    }

    /// As [`Read::read`], but it leaves `room` as it is where a stack belongs.
    pub(super) fn read(&mut self, source: &mut R, room: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < room.len() && self.error.is_none() {
            if self.given < self.framed {
                let (start, most) = (
                    self.given,
                    self.framed.min(self.given + room.len() - filled),
                );
                let is_gap = self.gap.contains(&start);
                let edge = if is_gap { self.gap.end } else { self.gap.start };
                self.given = if edge > start { edge.min(most) } else { most };
                if !is_gap {
                    let bytes = &self.buffer[start..self.given];
                    room[filled..][..bytes.len()].copy_from_slice(bytes);
                }
                filled += self.given - start;
            } else if self.is_in_step {
                self.error = self.advance(source).err();
            } else if self.framed < self.len {
                self.framed = self.len;
            } else {
                match read_some(source, &mut room[filled..]) {
                    Ok(0) => break,
                    Ok(count) => filled += count,
                    Err(error) => self.error = Some(error),
                }
            }
        }
        self.error.take_if(|_| filled == 0).map_or(Ok(filled), Err)
    }

    pub(super) fn filler_at_end(&self) -> usize {
        match self.gap.contains(&self.given) {
            true => self.given - self.gap.start,
            false => 0,
        }
    }

    /// Frames another record, or reads more of it.
    fn advance(&mut self, source: &mut R) -> io::Result<()> {
        let rest = &self.buffer[self.framed..self.len];
        if let Ok((raw, _)) = RawRecord::split_first(rest, self.endian) {
            // Data follows the first two, and the third may change whose a sample is.
            let others = [kind::AUXTRACE, kind::TRACING_DATA, kind::ATTR];
            self.is_in_step = !others.contains(&raw.kind());
            self.framed += raw.bytes().len();
            return Ok(());
        }
        let mut header = Input::new(rest, self.endian);
        let kind = header.u32();
        let size = header.u32().map(|misc_and_size| match self.endian {
            Endian::Little => (misc_and_size >> 16) as usize,
            Endian::Big => (misc_and_size & 0xffff) as usize,
        });
        if size.is_some_and(|size| size < RawRecord::HEADER_SIZE) {
            self.is_in_step = false;
            return Ok(());
        }
        self.buffer.copy_within(self.framed..self.len, 0);
        (self.given, self.len) = (self.given - self.framed, self.len - self.framed);
        (self.framed, self.gap) = (0, 0..0);

        let is_sample = kind == Some(RecordKind::SAMPLE.0);
        let count = match size.filter(|&size| is_sample && size >= MIN_SAMPLE_BYTES) {
            Some(_) if self.len < HEAD_BYTES => HEAD_BYTES - self.len,
            Some(size) if self.len + TAIL_BYTES < size && self.skip(source, size)? => return Ok(()),
            Some(size) => size + HEAD_BYTES - self.len,
            None => {
                self.read_bytes = (2 * self.read_bytes).min(BLOCK_BYTES / 2);
                self.read_bytes
            }
        };
        let count = read_some(source, &mut self.buffer[self.len..][..count])?;
        self.len += count;
        self.is_in_step = count > 0;
        Ok(())
    }

    /// Frames the sample that the buffer starts with, if only stack lies between what has been
    /// read and its tail.
    fn skip(&mut self, source: &mut R, size: usize) -> io::Result<bool> {
        let gap = self.len..size - TAIL_BYTES;
        (self.seek_by)(source, gap.len() as i64)?;
        let count = read_some(source, &mut self.buffer[gap.end..size + HEAD_BYTES])?;
        // Fields are found in order, so what the gap holds cannot make it pass for stack.
        let stack = (count >= TAIL_BYTES).then(|| self.stack(size)).flatten();
        let Some(stack) = stack.filter(|stack| stack.start <= gap.start && gap.end <= stack.end)
        else {
            (self.seek_by)(source, -((gap.len() + count) as i64))?;
            return Ok(false);
        };
        // The number of bytes that hold stack.
        self.buffer[stack.end..][..8].fill(0);
        (self.framed, self.len, self.read_bytes) = (size, gap.end + count, HEAD_BYTES);
        self.gap = gap;
        Ok(true)
    }

    fn stack(&self, size: usize) -> Option<Range<usize>> {
        let raw = RawRecord::new(&self.buffer[..size], self.endian).ok()?;
        let (_, Record::Sample(sample)) = self.layouts.parse(raw).ok()? else {
            return None;
        };
        let stack = sample.stack_user().filter(|stack| stack.capacity() > 0)?;
        let start = stack.data().as_ptr().addr() - self.buffer.as_ptr().addr();
        Some(start..start + stack.capacity())
    }
}

impl<R> std::fmt::Debug for Skipper<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Skipper").finish_non_exhaustive()
    }
}

//! Borrowing a ring's records, and giving their space back.

use std::iter::FusedIterator;
use std::{fmt, io, mem, slice};

use super::Ring;

const HEADER: usize = 8;

/// The size in the header at the start of `bytes`, if there is a header and the size is possible.
#[inline]
pub(crate) fn record_size(bytes: &[u8]) -> Option<usize> {
    let header = bytes.first_chunk::<HEADER>()?;
    let size = usize::from(u16::from_ne_bytes([header[6], header[7]]));
    (size >= HEADER).then_some(size)
}

/// The records that some rings held at one moment.
///
/// Dropping the batch frees the space of the records that were yielded; the others come again in
/// the next batch.
///
/// ```
/// fn first_length(ring: &mut perfev_core::Ring) -> usize {
///     let mut batch = ring.batch();
///     let record = batch.records().next().unwrap().unwrap();
///     record.len()
/// }
/// ```
///
/// So a record cannot outlive its batch:
///
/// ```compile_fail,E0505
/// fn keep(ring: &mut perfev_core::Ring) -> usize {
///     let mut batch = ring.batch();
///     let record = batch.records().next().unwrap().unwrap();
///     drop(batch);
///     record.len()
/// }
/// ```
///
/// Nor can it be kept across another call of `records`, which may reuse the memory of a copy:
///
/// ```compile_fail,E0499
/// fn keep(ring: &mut perfev_core::Ring) -> usize {
///     let mut batch = ring.batch();
///     let record = batch.records().next().unwrap().unwrap();
///     batch.records();
///     record.len()
/// }
/// ```
///
/// And the ring has one batch at a time:
///
/// ```compile_fail,E0499
/// fn keep(ring: &mut perfev_core::Ring) -> usize {
///     let mut batch = ring.batch();
///     let record = batch.records().next().unwrap().unwrap();
///     drop(ring.batch());
///     record.len()
/// }
/// ```
#[derive(Debug)]
#[must_use = "a batch frees only the records that are read from it"]
pub struct Batch<'r> {
    rings: &'r mut [Ring],
}

impl<'r> Batch<'r> {
    /// Borrows the records that are in `rings` now.
    #[inline]
    pub fn new(rings: &'r mut [Ring]) -> Self {
        for ring in &mut *rings {
            ring.head = ring.load_head();
        }
        Self { rings }
    }

    /// The records not yet yielded, ring by ring, each whole and with its header.
    #[inline]
    pub fn records(&mut self) -> Records<'_> {
        Records::new(self.rings)
    }
}

impl Drop for Batch<'_> {
    #[inline]
    fn drop(&mut self) {
        self.rings.iter_mut().for_each(Ring::publish_tail);
    }
}

/// The iterator of [`Batch::records`].
///
/// Records are borrowed from the ring itself, except one that crosses its end, which is copied.
#[must_use = "iterators are lazy"]
pub struct Records<'b> {
    /// The current ring's unread bytes, up to its end.
    bytes: &'b [u8],
    position: Option<&'b mut u64>,
    /// Its unread bytes from its start on.
    after_wrap: &'b [u8],
    scratch: &'b mut [u8],
    rings: slice::IterMut<'b, Ring>,
}

impl<'b> Records<'b> {
    #[inline]
    fn new(rings: &'b mut [Ring]) -> Self {
        Self {
            bytes: &[],
            position: None,
            after_wrap: &[],
            scratch: &mut [],
            rings: rings.iter_mut(),
        }
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        if let Some(position) = &mut self.position {
            **position = position.wrapping_add(bytes as u64);
        }
    }

    #[inline(always)]
    fn next_contiguous(&mut self) -> Option<&'b [u8]> {
        let (record, rest) = self.bytes.split_at_checked(record_size(self.bytes)?)?;
        self.bytes = rest;
        self.advance(record.len());
        Some(record)
    }

    #[cold]
    fn next_across_an_edge(&mut self) -> Option<Result<&'b [u8], FramingError>> {
        while self.bytes.is_empty() {
            if self.after_wrap.is_empty() {
                let ring = self.rings.next()?;
                if let Some(following) = self.rings.as_slice().first() {
                    following.prefetch();
                }
                // SAFETY: the kernel published everything below `head`, and writes nothing between
                // its tail and there, since `Descriptor::open` refuses samples that would overrun
                // their place. Its tail is not past `position`, and moves only through `&mut Ring`,
                // which stays borrowed for `'b`.
                (self.bytes, self.after_wrap) = unsafe {
                    ring.map
                        .area(ring.size.bytes())
                        .lend(ring.position, ring.head)
                };
                self.scratch = &mut ring.scratch;
                self.position = Some(&mut ring.position);
            } else {
                self.bytes = mem::take(&mut self.after_wrap);
            }
        }
        if let Some(record) = self.next_contiguous().or_else(|| self.next_wrapped()) {
            return Some(Ok(record));
        }
        // No later record can be found, and keeping these bytes would block the ring for ever.
        let skipped = mem::take(&mut self.bytes).len() + mem::take(&mut self.after_wrap).len();
        self.advance(skipped);
        Some(Err(FramingError { skipped }))
    }

    fn next_wrapped(&mut self) -> Option<&'b [u8]> {
        let size = record_size(self.bytes)?;
        let (end, rest) = self
            .after_wrap
            .split_at_checked(size.checked_sub(self.bytes.len())?)?;
        let record = mem::take(&mut self.scratch).get_mut(..size)?;
        let (front, back) = record.split_at_mut(self.bytes.len());
        front.copy_from_slice(self.bytes);
        back.copy_from_slice(end);
        (self.bytes, self.after_wrap) = (rest, &[]);
        self.advance(size);
        Some(record)
    }
}

impl<'b> Iterator for Records<'b> {
    type Item = Result<&'b [u8], FramingError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        match self.next_contiguous() {
            Some(record) => Some(Ok(record)),
            None => {
                // Lending `self` to the call would keep it in memory for the caller's whole loop.
                let mut moved = mem::replace(self, Self::new(&mut []));
                let item = moved.next_across_an_edge();
                *self = moved;
                item
            }
        }
    }
}

impl FusedIterator for Records<'_> {}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}

/// A header in a ring gave an impossible size. The rest of that ring's batch was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FramingError {
    skipped: usize,
}

impl FramingError {
    /// How many bytes were skipped.
    #[must_use]
    pub fn skipped_bytes(&self) -> usize {
        self.skipped
    }
}

impl fmt::Display for FramingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a record in the ring has an impossible size; {} bytes were skipped",
            self.skipped
        )
    }
}

impl std::error::Error for FramingError {}

impl From<FramingError> for io::Error {
    fn from(error: FramingError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

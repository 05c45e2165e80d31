//! The forward ring: the kernel writes behind the head, and never past our tail.

mod aux_area;
mod batch;
#[cfg(all(test, target_os = "linux"))]
pub(crate) mod tests;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use aux_area::AuxArea;
pub(crate) use batch::record_size;
pub use batch::{Batch, FramingError, Records};

use crate::map::{Mapping, Word};
use crate::os::Access;
use crate::{Attr, Descriptor, OpenError, OpenStep, RingSize, Scope, page_size};

/// A record's size is a `u16`.
const MAX_RECORD: usize = 1 << 16;

/// After this many bytes in a row, the CPU fetches ahead by itself.
const PREFETCHED: usize = 4096;
const CACHE_LINE: usize = 64;

/// An event with a ring that the kernel never overwrites: when it is full, new records are lost.
///
/// A ring is mapped as its event opens, and only [unsafely](Self::from_descriptor) later. An
/// event's first mapping decides whether the kernel respects the tail, and two readers would share
/// one tail; either would let the kernel write under a borrowed record.
///
/// ```
/// use perfev_core::{Attr, Reach, Ring, RingSize, Scope, sys};
/// # perfev_testkit::require!(perfev_testkit::Need::PerfEvents);
///
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
/// attr.set_exclude_kernel(true).set_sample_period(1).set_sample_type(sys::PERF_SAMPLE_IP);
/// let size = RingSize::at_least(64 << 10).unwrap();
/// let mut ring = Ring::open(&attr, Scope::this_thread(), None, size)?;
///
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// ring.descriptor().disable(Reach::Event)?;
///
/// let mut batch = ring.batch();
/// let records = batch.records().collect::<Result<Vec<_>, _>>()?;
/// assert!(!records.is_empty() && records.iter().all(|record| record.len() == 16));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Ring {
    map: Mapping,
    size: RingSize,
    aux: Option<AuxArea>,
    /// After the mappings, which keep the event open, and with it a defined probe in use.
    descriptor: Arc<Descriptor>,
    /// The head when the last batch began.
    head: u64,
    /// The end of the last record yielded. The kernel's tail is never past it.
    position: u64,
    /// Room for the one record per batch that crosses the ring's end.
    scratch: Box<[u8]>,
}

impl Ring {
    /// Opens an event and maps its ring.
    ///
    /// Open it `disabled` to miss nothing: until the ring is mapped, records vanish uncounted.
    ///
    /// # Errors
    ///
    /// Those of [`Descriptor::open`], and `EPERM` from [`OpenStep::Map`] at the locked-memory limit.
    /// An attr with `write_backward` is refused: that needs an [`OverwriteRing`](crate::OverwriteRing).
    pub fn open(
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Descriptor>,
        size: RingSize,
    ) -> Result<Self, OpenError> {
        if attr.write_backward() {
            return Err(OpenError::invalid(
                OpenStep::Open,
                "write_backward needs an OverwriteRing",
            ));
        }
        let descriptor = Descriptor::open(attr, scope, leader)?;
        // SAFETY: the event is new and writes forwards, and opening checked its samples' size.
        unsafe { Self::from_descriptor(descriptor, size) }
    }

    /// Maps the ring of an event that is open already, such as one of libbpf's or aya's.
    ///
    /// If that code has mapped the ring, `size` must be the same. Reading goes on from its tail.
    ///
    /// # Safety
    ///
    /// - The event was opened without `write_backward`, and [`Descriptor::open`] would have
    ///   accepted the size of its samples and of those of any event that is sent to its ring.
    /// - If the ring is mapped already, its first mapping was writable.
    /// - While the `Ring` lives, nothing else writes to the ring or to its control page, as
    ///   another reader does when it moves the tail. That includes other processes.
    ///
    /// # Errors
    ///
    /// `EINVAL` from [`OpenStep::Map`] if the size differs, and `EPERM` at the locked-memory limit.
    pub unsafe fn from_descriptor(
        descriptor: Descriptor,
        size: RingSize,
    ) -> Result<Self, OpenError> {
        let map = Mapping::new(
            &descriptor,
            0,
            page_size() + size.bytes(),
            Access::ReadWrite,
        )?;
        let tail = map.peek(Word::DATA_TAIL);
        Ok(Self {
            head: tail,
            position: tail,
            ..Self::new(descriptor, map, size)
        })
    }

    /// `map` is writable, and holds the control page and then `size` bytes.
    fn new(descriptor: Descriptor, map: Mapping, size: RingSize) -> Self {
        Self {
            descriptor: Arc::new(descriptor),
            map,
            size,
            aux: None,
            head: 0,
            position: 0,
            scratch: vec![0; size.bytes().min(MAX_RECORD)].into(),
        }
    }

    /// The event that owns the ring.
    #[must_use]
    pub fn descriptor(&self) -> &Arc<Descriptor> {
        &self.descriptor
    }

    /// The ring's size.
    #[must_use]
    pub fn size(&self) -> RingSize {
        self.size
    }

    /// How many bytes of records are waiting.
    #[must_use]
    pub fn unread_bytes(&self) -> usize {
        self.map
            .area(self.size.bytes())
            .distance(self.position, self.load_head())
    }

    /// Whether the last batch was dropped before all of its records were read.
    #[must_use]
    pub fn has_leftovers(&self) -> bool {
        self.map
            .area(self.size.bytes())
            .distance(self.position, self.head)
            != 0
    }

    /// Borrows the records that are in the ring now.
    pub fn batch(&mut self) -> Batch<'_> {
        Batch::new(std::slice::from_mut(self))
    }

    #[inline]
    fn load_head(&self) -> u64 {
        // Pairs with the write barrier before the store to `data_head` in the kernel's
        // `perf_output_put_handle`: the records below the head are visible.
        // SAFETY: a ring's mapping is writable and begins with the control page.
        unsafe { self.map.word(Word::DATA_HEAD) }.load(Ordering::Acquire)
    }

    /// Starts fetching the batch's first records: the CPU cannot foresee a jump to another ring.
    fn prefetch(&self) {
        let area = self.map.area(self.size.bytes());
        let unread = area.distance(self.position, self.head);
        for offset in (0..unread.min(PREFETCHED)).step_by(CACHE_LINE) {
            area.prefetch(self.position.wrapping_add(offset as u64));
        }
    }

    /// Gives the records yielded so far back to the kernel. `&mut` shows that none is borrowed.
    #[inline]
    fn publish_tail(&mut self) {
        // Pairs with the load of `data_tail` in the kernel's `__perf_output_begin`, on which its
        // writes depend: our reads are finished before it reuses the space.
        // SAFETY: a ring's mapping is writable and begins with the control page.
        unsafe { self.map.word(Word::DATA_TAIL) }.store(self.position, Ordering::Release);
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring")
            .field("descriptor", &self.descriptor)
            .field("size", &self.size)
            .field("unread_bytes", &self.unread_bytes())
            .finish_non_exhaustive()
    }
}

//! The overwrite ring: the kernel writes downwards for ever, and readers copy.

use std::sync::Arc;
use std::{io, iter};

use crate::map::{Mapping, Word};
use crate::os::Access;
use crate::ring::record_size;
use crate::{Attr, Descriptor, OpenError, OpenStep, RingSize, Scope, page_size};

/// The most that the announcement of a loss adds to a write.
const LOST_RECORD: usize = 72;

/// An event with a ring that always holds its latest records.
///
/// The kernel may write anywhere in it at any time, so it never lends its memory.
///
/// ```
/// use perfev_core::{Attr, OverwriteRing, RingSize, Scope, sys};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
/// attr.set_exclude_kernel(true).set_sample_period(1).set_write_backward(true);
/// let size = RingSize::at_least(4096).unwrap();
/// let mut ring = OverwriteRing::open(&attr, Scope::this_thread(), None, size)?;
///
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// let mut latest = Vec::new();
/// ring.snapshot(&mut latest)?;
/// assert!((1..=size.bytes()).contains(&latest.len()));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct OverwriteRing {
    map: Mapping,
    /// After the mapping, which keeps the event open, and with it a defined probe in use.
    descriptor: Arc<Descriptor>,
    size: RingSize,
}

impl OverwriteRing {
    /// Opens an event and maps its ring.
    ///
    /// # Errors
    ///
    /// As for [`Ring::open`](crate::Ring::open), except that `attr` must have `write_backward`.
    pub fn open(
        attr: &Attr,
        scope: Scope<'_>,
        leader: Option<&Descriptor>,
        size: RingSize,
    ) -> Result<Self, OpenError> {
        if !attr.write_backward() {
            return Err(OpenError::invalid(
                OpenStep::Open,
                "an OverwriteRing needs write_backward",
            ));
        }
        let descriptor = Arc::new(Descriptor::open(attr, scope, leader)?);
        let map = Mapping::new(&descriptor, 0, page_size() + size.bytes(), Access::ReadOnly)?;
        Ok(Self {
            descriptor,
            map,
            size,
        })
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

    /// Replaces `out` with the whole records in the ring, newest first. The ring keeps them.
    ///
    /// Output is paused during the copy, and resumed even if it was paused before. Records that
    /// arrive meanwhile count as lost.
    ///
    /// The pause does not wait for a write in progress. Such a write destroys the oldest records, so
    /// in a full ring those are left out. One that outlasts the copy and is larger than any before
    /// it, or than a quarter of the ring, can reach further; so decode the result as untrusted input.
    ///
    /// # Errors
    ///
    /// If the kernel refuses to pause or resume.
    pub fn snapshot(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let area = self.map.area(self.size.bytes());
        // Allocating may fail or fault, which must not happen during the pause.
        out.resize(self.size.bytes(), 0);
        self.descriptor.pause_output(true)?;
        let head = self.map.peek(Word::DATA_HEAD);
        area.copy_lap(head, out);
        let overwritten = area.distance(self.map.peek(Word::DATA_HEAD), head);
        let resumed = self.descriptor.pause_output(false);
        let in_danger = (largest_record(out) + LOST_RECORD).min(out.len() / 4);
        let intact = out.len().saturating_sub(overwritten + in_danger);
        out.truncate(whole_records(&out[..intact]));
        resumed
    }
}

/// The sizes of the whole records at the start of `bytes`. Unwritten memory is zero.
fn record_sizes(mut bytes: &[u8]) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let size = record_size(bytes)?;
        bytes = bytes.get(size..)?;
        Some(size)
    })
}

fn whole_records(bytes: &[u8]) -> usize {
    record_sizes(bytes).sum()
}

fn largest_record(bytes: &[u8]) -> usize {
    record_sizes(bytes).max().unwrap_or(0)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ring::tests::{record, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_lap_holds_the_newest_records_that_fit(sizes in prop::collection::vec(1..90usize, 0..40)) {
            let (map, kernel) = Mapping::simulated(page_size());
            let mut head = 0u64;
            let records: Vec<_> = sizes.iter().enumerate().map(|(n, &words)| record(words, n)).collect();
            for record in &records {
                head = head.wrapping_sub(record.len() as u64);
                kernel.area(page_size()).produce(head, record);
            }
            let mut expected = Vec::new();
            for record in records.iter().rev() {
                if expected.len() + record.len() > page_size() {
                    break;
                }
                expected.extend(record);
            }

            let mut lap = Vec::new();
            map.area(page_size()).copy_lap(head, &mut lap);
            prop_assert_eq!(&lap[..whole_records(&lap)], &expected[..]);
        }
    }
}

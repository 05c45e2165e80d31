//! The ring and its AUX area against a simulated kernel.

use std::collections::VecDeque;
use std::thread;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A record of `words` words, different from its neighbours in every byte of its body.
pub(crate) fn record(words: usize, serial: usize) -> Vec<u8> {
    let mut bytes: Vec<u8> = (0..words * 8)
        .map(|index| (index * 7 + serial) as u8)
        .collect();
    bytes[6..8].copy_from_slice(&(words as u16 * 8).to_ne_bytes());
    bytes
}

struct Kernel {
    map: Mapping,
    size: usize,
    head: u64,
    /// The width of the kernel's `unsigned long`.
    mask: u64,
}

impl Kernel {
    fn start(bytes: usize, position: u64, mask: u64) -> (Self, Ring) {
        let size = RingSize::at_least(bytes).unwrap();
        let (ours, map) = Mapping::simulated(page_size() + size.bytes());
        let mut ring = Ring::new(
            Descriptor::own(tempfile::tempfile().unwrap().into()),
            ours,
            size,
        );
        (ring.head, ring.position) = (position, position);
        ring.publish_tail();
        let kernel = Self {
            map,
            size: size.bytes(),
            head: position,
            mask,
        };
        kernel.store(Word::DATA_HEAD, position);
        (kernel, ring)
    }

    fn store(&self, word: Word, value: u64) {
        // SAFETY: the simulated mapping is writable and begins with the control page.
        unsafe { self.map.word(word) }.store(value & self.mask, Ordering::Release);
    }

    fn write(&mut self, record: &[u8]) -> bool {
        // SAFETY: the simulated mapping is writable and begins with the control page.
        let tail = unsafe { self.map.word(Word::DATA_TAIL) }.load(Ordering::Acquire);
        let used = self.head.wrapping_sub(tail) as usize % self.size;
        let fits = used + record.len() < self.size;
        if fits {
            self.map.area(self.size).produce(self.head, record);
            self.head = self.head.wrapping_add(record.len() as u64);
            self.store(Word::DATA_HEAD, self.head);
        }
        fits
    }
}

fn with_aux(access: Access) -> (Kernel, Mapping, Ring) {
    let (kernel, mut ring) = Kernel::start(1, 0, u64::MAX);
    let (map, hardware) = Mapping::simulated(page_size());
    ring.aux = Some(AuxArea {
        map,
        size: ring.size,
        access,
        tail: 0,
    });
    (kernel, hardware, ring)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn records_come_whole_once_and_in_order_however_the_ring_wraps(
        (start, mask) in prop::sample::select(vec![
            (0, u64::MAX),
            (u64::MAX - 4095, u64::MAX),
            (0xffff_f000, u64::MAX),
            (0xffff_f000, 0xffff_ffff),
        ]),
        rounds in vec((vec(1..200usize, 0..8), 0..10usize), 1..40),
    ) {
        let (mut kernel, mut ring) = Kernel::start(1, start, mask);
        let mut expected = VecDeque::new();
        let mut serial = 0;
        for (sizes, wanted) in rounds {
            let waiting = expected.len();
            let mut batch = ring.batch();
            let borrowed: Vec<_> = batch.records().take(wanted).map(Result::unwrap).collect();
            // The kernel goes on writing while the records are borrowed.
            for words in sizes {
                serial += 1;
                let record = record(words, serial);
                if kernel.write(&record) {
                    expected.push_back(record);
                }
            }
            prop_assert_eq!(borrowed, expected.drain(..wanted.min(waiting)).collect::<Vec<_>>());
            drop(batch);
            prop_assert_eq!(ring.has_leftovers(), wanted < waiting);
            prop_assert_eq!(ring.unread_bytes(), expected.iter().map(Vec::len).sum::<usize>());
        }
    }

    #[test]
    fn aux_bytes_arrive_once_and_in_order(writes in vec(vec(any::<u8>(), 0..1500), 1..20)) {
        let (kernel, hardware, mut ring) = with_aux(Access::ReadWrite);
        let mut head = 0;
        for bytes in writes {
            hardware.area(page_size()).produce(head, &bytes);
            kernel.store(Word::AUX_HEAD, head + bytes.len() as u64);
            let read = ring.read_aux(|position, parts| {
                (position, kernel.map.peek(Word::AUX_TAIL), parts.concat())
            });
            prop_assert_eq!(read, Some((head, head, bytes.clone())));
            head += bytes.len() as u64;
            prop_assert_eq!(kernel.map.peek(Word::AUX_TAIL), head);
        }
        prop_assert_eq!(ring.snapshot_aux(&mut Vec::new()), None);
    }

    #[test]
    fn an_aux_snapshot_holds_the_latest_lap(len in 0..3 * page_size(), head_is_offset: bool) {
        let (kernel, hardware, mut ring) = with_aux(Access::ReadOnly);
        let trace: Vec<u8> = (0..len).map(|index| (index % 251 + 1) as u8).collect();
        hardware.area(page_size()).produce(0, &trace);
        let head = if head_is_offset { len % page_size() } else { len } as u64;
        kernel.store(Word::AUX_HEAD, head);

        let mut out = vec![9; 3];
        prop_assert_eq!(ring.snapshot_aux(&mut out), Some(head));
        prop_assert_eq!(out, &trace[len.saturating_sub(page_size())..]);
        prop_assert_eq!(ring.read_aux(|_, _| ()), None);
    }
}

/// Under ThreadSanitizer, this fails if the ordering of the head or the tail is weakened.
#[test]
fn a_producer_on_another_thread_never_touches_what_the_reader_holds() {
    let (mut kernel, mut ring) = Kernel::start(1, 0, u64::MAX);
    // SAFETY: the scope below joins the producer before the ring is dropped.
    kernel.map = unsafe { ring.map.alias() };
    let records: Vec<_> = (0..500).map(|n| record(1 + n % 23, n)).collect();
    let mut seen = Vec::new();
    thread::scope(|scope| {
        let producer = scope.spawn(|| {
            for record in &records {
                while !kernel.write(record) {
                    thread::yield_now();
                }
            }
        });
        while !producer.is_finished() || ring.unread_bytes() > 0 {
            seen.extend(ring.batch().records().flatten().map(<[u8]>::to_vec));
            thread::yield_now();
        }
    });
    assert_eq!(seen, records);
}

#[test]
fn the_largest_record_crosses_the_end_whole() {
    let (mut kernel, mut ring) = Kernel::start(128 << 10, (128 << 10) - 8, u64::MAX);
    let largest = record(8191, 1);
    assert!(kernel.write(&largest));
    assert_eq!(
        ring.batch().records().collect::<Vec<_>>(),
        [Ok(&largest[..])]
    );
}

#[test]
fn an_impossible_size_is_reported_once_and_blocks_no_ring() {
    for size in [0u16, 4, 64] {
        let (mut first, damaged) = Kernel::start(1, 0, u64::MAX);
        let (mut second, sound) = Kernel::start(1, 0, u64::MAX);
        let (good, mut bad) = (record(2, 1), record(3, 2));
        bad[6..8].copy_from_slice(&size.to_ne_bytes());
        assert!(first.write(&good) && first.write(&bad) && second.write(&good));

        let mut rings = [damaged, sound];
        let mut batch = Batch::new(&mut rings);
        let seen: Vec<_> = batch
            .records()
            .map(|r| r.map_err(|e| e.skipped_bytes()))
            .collect();
        assert_eq!(seen, [Ok(&good[..]), Err(24), Ok(&good[..])]);
        drop(batch);

        assert!(first.write(&good));
        assert_eq!(
            Batch::new(&mut rings).records().collect::<Vec<_>>(),
            [Ok(&good[..])]
        );
    }
}

#[test]
fn a_forgotten_batch_frees_nothing_and_loses_nothing() {
    let (mut kernel, mut ring) = Kernel::start(1, 0, u64::MAX);
    assert!(kernel.write(&record(2, 1)) && kernel.write(&record(2, 2)));
    let mut batch = ring.batch();
    assert_eq!(batch.records().next(), Some(Ok(&record(2, 1)[..])));
    std::mem::forget(batch);
    assert_eq!(kernel.map.peek(Word::DATA_TAIL), 0);

    assert_eq!(
        ring.batch().records().collect::<Vec<_>>(),
        [Ok(&record(2, 2)[..])]
    );
    assert_eq!(kernel.map.peek(Word::DATA_TAIL), 32);
}

//! Time order, and the memory it takes.

use std::io::Read;

use perfev_data::record::RawRecord;
use perfev_data::{Mode, Order, Reader, Warning, limits};

use crate::allocator::{Usage, watch};
use crate::support::{ENDIAN, flavours, metadata, record_with, sample, tool_record, write_all};

/// Samples at these times, with a round marker for each 0.
fn recording(flavour: (Mode, bool), frames: usize, times: impl Iterator<Item = u64>) -> Vec<u8> {
    let metadata = metadata();
    let mut template = Vec::new();
    sample(&metadata, 0, &vec![0x1234; frames], &mut template);
    record_with(flavour, metadata, |writer| {
        for time in times {
            if time == 0 {
                writer.finish_round().unwrap();
            } else {
                crate::support::set_u64(&mut template, 32, time);
                write_all(writer, &template).unwrap();
            }
        }
    })
}

/// Two rings drained in turn, the second lagging behind the first.
fn two_rings(rounds: u64, per_ring: u64, markers: bool) -> impl Iterator<Item = u64> {
    (1..=rounds).flat_map(move |round| {
        let first = (0..per_ring).map(move |i| 2 * (round * per_ring + i));
        let second = first.clone().map(move |time| time - per_ring + 1);
        first.chain(second).chain(markers.then_some(0))
    })
}

/// The number of samples, and of those that came after a later one.
fn count(reader: &mut Reader<impl Read>) -> (u64, u64) {
    let (mut samples, mut late, mut newest) = (0, 0, 0);
    while let Some(entry) = reader.next_entry().unwrap() {
        if let Some(time) = entry.record().time() {
            samples += 1;
            late += u64::from(time < newest);
            newest = time.max(newest);
        }
    }
    (samples, late)
}

fn watched(bytes: &[u8], order: Order) -> ((u64, u64), Usage) {
    let mut reader = Reader::from_slice(bytes).unwrap().with_order(order);
    watch(|| count(&mut reader))
}

#[test]
fn ten_times_the_records_take_no_more_memory_or_allocations() {
    for flavour in flavours() {
        let [short, long] =
            [30, 300].map(|rounds| recording(flavour, 40, two_rings(rounds, 50, true)));
        for order in [Order::Time, Order::File] {
            let ((samples, late), long) = watched(&long, order);
            assert_eq!((samples, late == 0), (30_000, order == Order::Time));
            let (_, short) = watched(&short, order);
            assert!(
                long.allocations <= short.allocations + 1,
                "{short:?} {long:?}"
            );
            assert!(long.peak_bytes < 1 << 20, "{long:?}");
        }
    }
}

#[test]
fn a_long_file_without_round_markers_is_sorted_in_bounded_memory() {
    let bytes = recording((Mode::Pipe, false), 500, two_rings(40, 250, false));
    assert!(bytes.len() > 3 * limits::SORT_BYTES_WITHOUT_ROUNDS);
    let (counts, usage) = watched(&bytes, Order::Time);
    assert_eq!(counts, (20_000, 0));
    assert!(
        usage.peak_bytes as usize <= limits::SORT_BYTES_WITHOUT_ROUNDS + (1 << 20),
        "{usage:?}"
    );
}

#[test]
fn records_beyond_the_sort_limit_come_late_and_are_counted() {
    let bytes = recording((Mode::File, false), 500, (10..1_000).chain([1, 2, 3]));
    assert_eq!(watched(&bytes, Order::Time).0, (993, 0));

    let mut reader = Reader::from_slice(&bytes).unwrap().with_sort_limit(1 << 20);
    assert_eq!(count(&mut reader), (993, 3));
    assert!(matches!(
        reader.warnings()[..],
        [Warning::LateRecords { count: 3, .. }]
    ));

    let mut reader = Reader::from_slice(&bytes).unwrap().with_sort_limit(0);
    assert_eq!(count(&mut reader).0, 993);
}

#[test]
fn a_record_may_be_older_than_the_round_before_it() {
    let bytes = recording(
        (Mode::Pipe, false),
        0,
        [10, 30, 0, 20, 50, 0, 40, 0].into_iter(),
    );
    assert_eq!(watched(&bytes, Order::Time).0, (5, 0));
}

#[test]
fn changing_the_order_midway_loses_nothing() {
    let bytes = recording((Mode::File, false), 40, two_rings(30, 50, true));
    let mut reader = Reader::from_slice(&bytes).unwrap();
    let mut seen = 0;
    for order in [Order::File, Order::Time, Order::File, Order::Time] {
        for _ in 0..333 {
            seen += u64::from(reader.next_entry().unwrap().unwrap().event().is_some());
        }
        reader = reader.with_order(order);
    }
    assert_eq!(seen + count(&mut reader).0, 3_000);
}

#[test]
fn a_record_that_leaves_early_does_not_get_the_rest_of_a_trace() {
    let (metadata, data) = (metadata(), vec![7; 300_000]);
    let mut waiting = Vec::new();
    sample(&metadata, 5, &[], &mut waiting);
    let trace = tool_record(71, &[&300_000_u64.to_le_bytes()[..], &[0; 32]].concat());
    let bytes = record_with((Mode::Pipe, false), metadata, |writer| {
        write_all(writer, &waiting).unwrap();
        let trace = RawRecord::new(&trace, ENDIAN).unwrap();
        writer.write_aux_trace(trace, &data).unwrap();
    });
    let mut reader = Reader::from_slice(&bytes).unwrap().with_sort_limit(200_000);
    assert!(reader.next_entry().unwrap().unwrap().aux_trace().is_some());
    reader.aux_data().read_exact(&mut vec![0; 200_000]).unwrap();
    assert_eq!(
        reader.next_entry().unwrap().unwrap().record().time(),
        Some(5)
    );
    assert_eq!(reader.aux_data().read(&mut [0; 8]).unwrap(), 0);
}

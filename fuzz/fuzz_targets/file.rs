//! Any bytes as a recording: nothing panics, both orders give the same records of a sound file,
//! and what was read can be written and read again.

#![no_main]

use std::hint::black_box;
use std::io::{self, Cursor, Read};

use libfuzzer_sys::fuzz_target;
use perfev_data::record::{RawRecord, Record};
use perfev_data::{Metadata, Order, Reader, Writer};

/// Compressed input may expand beyond what a run has time for.
const MOST_RECORDS: usize = 2_000;

/// The metadata and the kernel's records, if the recording is sound.
fn read(
    opened: perfev_data::Result<Reader<impl Read>>,
    order: Order,
) -> Option<(Metadata, Vec<Vec<u8>>)> {
    let mut reader = opened.ok()?.with_order(order).with_sort_limit(1 << 20);
    let mut records = Vec::new();
    for _ in 0..MOST_RECORDS {
        let Some(entry) = reader.next_entry().ok()? else {
            return Some((reader.metadata().clone(), records));
        };
        if let (Record::Sample(sample), Some(format)) = (entry.record(), entry.tracepoint_format())
        {
            black_box(
                sample
                    .raw_data()
                    .map(|data| format.decode(data, sample.raw().endian())),
            );
        }
        if entry.record().kind().is_kernel() {
            records.push(entry.record().raw().bytes().to_vec());
        }
        io::copy(&mut reader.aux_data().take(100), &mut io::sink()).ok()?;
    }
    None
}

fuzz_target!(|data: &[u8]| {
    let streamed = read(Reader::from_stream(data), Order::Time);
    let Some((metadata, mut records)) = read(Reader::from_slice(data), Order::File) else {
        return;
    };
    black_box((
        metadata.cpu_topology(),
        metadata.groups(),
        metadata.simpleperf_info(),
    ));

    let mut copy = Cursor::new(Vec::new());
    let endian = metadata.endian();
    let written = Writer::file(&mut copy, metadata).and_then(|mut writer| {
        for record in &records {
            writer.write(RawRecord::new(record, endian).unwrap())?;
        }
        writer.finish()
    });
    if written.is_ok() {
        assert!(
            Reader::from_slice(copy.get_ref())
                .unwrap()
                .known_fault()
                .is_none()
        );
        // Events that arrive midway may change how the records before them decode.
        if let Some((_, copied)) = read(Reader::from_slice(copy.get_ref()), Order::File) {
            assert_eq!(copied, records);
        }
    }

    if let Some((_, mut by_time)) = streamed {
        by_time.sort();
        records.sort();
        assert_eq!(by_time, records);
    }
});

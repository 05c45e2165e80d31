//! Reading ahead and skipping stacks give what a plain read gives.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use perfev_data::record::encode::{AttrBuilder, Encoder, SampleFields};
use perfev_data::record::{RawRecord, Record, SampleFlag};
use perfev_data::{ErrorKind, Event, Metadata, Mode, Reader, kind};

use crate::support::{ENDIAN, flavours, record_with, tool_record, write_all};

const SAMPLES: u64 = 600;
const PLAIN_FILE: (Mode, bool) = (Mode::File, false);

/// Some 8 MiB, badly out of order. A few call chains are long, and a few stacks short or missing.
fn recording(flavour: (Mode, bool), trace_at: Option<u64>) -> Vec<u8> {
    let fields = SampleFlag::TIME | SampleFlag::CALLCHAIN | SampleFlag::STACK_USER;
    let attr = AttrBuilder::new(1, 0).sample_type(fields | SampleFlag::DATA_SRC);
    let event = Event::new("clock", &attr.to_bytes(ENDIAN), ENDIAN, [1]).unwrap();
    let (layout, mut metadata) = (event.layout().clone(), Metadata::new(ENDIAN));
    metadata.add_event(event).unwrap();
    record_with(flavour, metadata, |writer| {
        for number in 0..SAMPLES {
            let chain = vec![number; if number % 31 == 0 { 200 } else { 3 }];
            let sizes = [16_384, 0, 8192, 64, 60_000, 4000, 16_384];
            let stack = vec![number as u8; sizes[number as usize % sizes.len()]];
            let fields = SampleFields::new().callchain(&chain).stack_user(&stack);
            let mut bytes = Vec::new();
            Encoder::new(&layout, &mut bytes)
                .time(1 + number * 77 % 101 + number)
                .sample(&fields.data_source(number))
                .unwrap();
            write_all(writer, &bytes).unwrap();
            // Trace data that looks like a sample, and then like the start of one.
            if trace_at == Some(number) {
                let data = [&bytes[..], &bytes[..1000]].concat();
                let body = [&(data.len() as u64).to_le_bytes()[..], &[0; 32]].concat();
                let record = tool_record(kind::AUXTRACE.0, &body);
                let record = RawRecord::new(&record, ENDIAN).unwrap();
                writer.write_aux_trace(record, &data).unwrap();
            }
        }
    })
}

/// Counts the bytes that are read, on the test's thread and on others.
struct Watched {
    file: Cursor<Vec<u8>>,
    fails_at: u64,
    test: ThreadId,
    counts: Arc<[AtomicUsize; 2]>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let at = self.file.position();
        // The features lie at the very end.
        if (self.fails_at..self.fails_at.saturating_add(1 << 20)).contains(&at) {
            return Err(io::Error::other("bad sector"));
        }
        let before_fault = self.fails_at.checked_sub(at).unwrap_or(u64::MAX);
        let count = (&mut self.file).take(before_fault).read(buffer)?;
        self.counts[usize::from(thread::current().id() != self.test)].fetch_add(count, Relaxed);
        Ok(count)
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

#[derive(PartialEq)]
struct Seen {
    /// Each record's offset, its bytes but for any stack, and its trace data.
    records: Vec<(u64, Vec<u8>, Vec<u8>)>,
    error: Option<(ErrorKind, String)>,
    warnings: String,
}

fn read(file: &[u8], fails_at: u64, (skips, ahead): (bool, bool)) -> (Seen, [usize; 2]) {
    let counts = Arc::<[AtomicUsize; 2]>::default();
    let source = Watched {
        file: Cursor::new(file.to_vec()),
        fails_at,
        test: thread::current().id(),
        counts: Arc::clone(&counts),
    };
    // So little room that the order depends on how memory is used.
    let mut reader = Reader::new(source).unwrap().with_sort_limit(600 << 10);
    if skips {
        reader.skip_user_stacks();
    }
    if ahead {
        reader.read_ahead();
    }
    let mut records = Vec::new();
    let error = loop {
        let entry = match reader.next_entry() {
            Ok(Some(entry)) => entry,
            Ok(None) => break None,
            Err(error) => break Some((error.kind(), error.to_string())),
        };
        let (offset, mut bytes) = (entry.offset(), entry.record().raw().bytes().to_vec());
        if let Record::Sample(sample) = entry.record()
            && let Some(stack) = sample.stack_user().filter(|stack| stack.capacity() > 0)
        {
            let number = sample.callchain().unwrap().iter().next().unwrap();
            assert!(stack.is_full() || (skips && stack.data().is_empty()));
            assert!(stack.data().iter().all(|&byte| byte == number as u8));
            // The stack and its length come just before the last field.
            bytes.drain(bytes.len() - 16 - stack.capacity()..bytes.len() - 8);
        }
        let mut trace = Vec::new();
        reader.aux_data().read_to_end(&mut trace).unwrap();
        records.push((offset, bytes, trace));
    };
    let seen = Seen {
        records,
        error,
        warnings: format!("{:?}", reader.warnings()),
    };
    (seen, [0, 1].map(|at| counts[at].load(Relaxed)))
}

fn same_in_every_way(file: &[u8], fails_at: u64) -> Seen {
    let (plain, _) = read(file, fails_at, (false, false));
    for way in [(false, true), (true, false), (true, true)] {
        assert!(read(file, fails_at, way).0 == plain, "{way:?}");
    }
    plain
}

#[test]
fn records_and_their_order_stay_the_same_even_where_it_is_not_exact() {
    for flavour in flavours() {
        let seen = same_in_every_way(&recording(flavour, None), u64::MAX);
        assert_eq!((seen.records.len() as u64, seen.error), (SAMPLES, None));
        assert!(seen.warnings.contains("LateRecords"));
    }
}

#[test]
fn trace_data_is_not_taken_for_samples() {
    for number in [0, 7 * 30] {
        let seen = same_in_every_way(&recording(PLAIN_FILE, Some(number)), u64::MAX);
        let traced: usize = seen.records.iter().map(|(.., trace)| trace.len()).sum();
        assert!(traced > 17_384 && seen.error.is_none());
    }
}

#[test]
fn a_cut_or_damaged_file_ends_at_the_same_place() {
    let file = recording(PLAIN_FILE, None);
    let (whole, _) = read(&file, u64::MAX, (false, false));
    let mut starts = Vec::from_iter(whole.records.iter().map(|record| record.0 as usize));
    starts.sort_unstable();
    let (start, end) = (starts[7 * 50], starts[7 * 50 + 1]);
    for at in [start, start + 4, start + 9000, end - 8] {
        let (kind, _) = same_in_every_way(&file[..at], u64::MAX).error.unwrap();
        assert_eq!(kind, ErrorKind::Truncated);
    }
    // The record's size, the chain's length, and the bytes of stack.
    for (at, value) in [(start + 7, 0), (start + 17, 0xff), (end - 13, 0xff)] {
        let mut damaged = file.clone();
        damaged[at] = value;
        assert!(same_in_every_way(&damaged, u64::MAX).error.is_some());
    }
}

#[test]
fn a_failed_read_comes_after_the_records_before_it() {
    let seen = same_in_every_way(&recording(PLAIN_FILE, None), 5 << 20);
    assert!(seen.records.len() > 300 && seen.error.unwrap().0 == ErrorKind::Io);
}

#[test]
fn stacks_are_really_skipped_and_another_thread_really_reads() {
    let file = recording(PLAIN_FILE, None);
    let (_, [here, there]) = read(&file, u64::MAX, (true, false));
    assert!(here < file.len() / 4 && there == 0, "{here}");
    let (_, [here, there]) = read(&file, u64::MAX, (false, true));
    assert!(here < 256 << 10 && here + there >= file.len() - 4096);
}

#[test]
fn a_reader_that_is_ahead_can_be_shared_and_dropped_early() {
    fn is_shared(_: &(impl Send + Sync)) {}
    let mut reader = Reader::new(Cursor::new(recording(PLAIN_FILE, None))).unwrap();
    reader.read_ahead();
    is_shared(&reader);
}

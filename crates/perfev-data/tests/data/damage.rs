//! Input that is cut, unfinished, altered, or no recording at all.

use std::io::{self, Read};

use perfev_data::{ErrorKind, Mode, Order, Reader, Warning};
use perfev_testkit::Reluctant;

use crate::allocator::watch;
use crate::support::{
    Outcome, Trickle, data_end, flavours, get_u64, recording, set_u64, tool_record,
};

const FILE: (Mode, bool) = (Mode::File, false);
const PIPE: (Mode, bool) = (Mode::Pipe, false);

#[test]
fn what_is_no_recording_is_called_what_it_is() {
    let blank = [&b"PERFILE2"[..], &104_u64.to_le_bytes(), &[0; 88]].concat();
    for (bytes, kind, words) in [
        (&b""[..], ErrorKind::Empty, "empty"),
        (
            b"# captured on: Monday\n",
            ErrorKind::NotPerfData,
            "text file",
        ),
        (
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
            ErrorKind::NotPerfData,
            "PERFILE2",
        ),
        (b"\x1f\x8b\x08\0\0\0", ErrorKind::NotPerfData, "gzip"),
        (
            b"PERFFILEh\0\0\0\0\0\0\0",
            ErrorKind::Unsupported,
            "version 1",
        ),
        (
            b"PERFILE2\x10\0\0\0\0\0\0\0",
            ErrorKind::Unfinished,
            "before it described any event",
        ),
        (&blank, ErrorKind::Unfinished, "header is blank"),
        (&blank[..50], ErrorKind::Truncated, "truncated at offset 50"),
    ] {
        for error in [
            Reader::from_slice(bytes).unwrap_err(),
            Reader::from_stream(bytes).unwrap_err(),
        ] {
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}

#[test]
fn a_cut_at_any_byte_yields_every_whole_record_and_then_the_offset() {
    for flavour in [FILE, PIPE] {
        let bytes = recording(flavour, 3);
        let whole = Outcome::of_slice(&bytes, Order::Time).records;
        assert_eq!(whole.len(), 12);
        for cut in 1..bytes.len() {
            let mut expected = whole.clone();
            expected.retain(|(_, record, offset)| *offset as usize + record.len() <= cut);
            for outcome in [
                Outcome::of_slice(&bytes[..cut], Order::Time),
                Outcome::of_opened(Reader::from_stream(&bytes[..cut]), Order::Time),
            ] {
                assert!(outcome.records == expected, "{flavour:?} cut at {cut}");
                match outcome.error {
                    Some(error) if error.kind() == ErrorKind::Truncated => {
                        assert_eq!(error.offset(), Some(cut as u64), "{error}");
                    }
                    Some(error) => {
                        assert_eq!((flavour, error.kind()), (PIPE, ErrorKind::Unfinished));
                        assert_eq!(error.offset(), Some(cut as u64), "{error}");
                    }
                    // Between two records of the metadata, before the promise of an end mark.
                    None => assert!(flavour == PIPE && cut < whole[0].2 as usize, "cut at {cut}"),
                }
            }
        }
    }
}

#[test]
fn a_pipe_without_our_marks_ends_with_any_record() {
    let mut bytes = recording(PIPE, 3);
    let begin = Outcome::of_slice(&bytes, Order::File).records[0].2 as usize - 8;
    bytes.truncate(bytes.len() - 8);
    bytes.drain(begin..begin + 8);
    let outcome = Outcome::of_slice(&bytes, Order::Time);
    assert_eq!((outcome.records.len(), outcome.kind()), (12, None));
}

#[test]
fn an_interrupted_source_is_read_again() {
    for flavour in flavours() {
        let bytes = recording(flavour, 3);
        let opened = Reader::from_stream(Reluctant::new(&bytes[..]));
        let outcome = Outcome::of_opened(opened, Order::Time);
        assert_eq!((outcome.records.len(), outcome.kind()), (12, None));
    }
}

#[test]
#[cfg(feature = "zstd")]
fn a_cut_compressed_file_yields_a_prefix_and_then_an_error() {
    let bytes = recording((Mode::File, true), 3);
    let whole = Outcome::of_slice(&bytes, Order::File).records;
    let mut most = 0;
    for cut in get_u64(&bytes, 40)..=data_end(&bytes) {
        let outcome = Outcome::of_slice(&bytes[..cut], Order::File);
        assert!(whole.starts_with(&outcome.records) && outcome.records.len() >= most);
        assert_eq!(outcome.kind(), Some(ErrorKind::Truncated));
        most = outcome.records.len();
    }
    assert_eq!(most, 12);
}

#[test]
fn the_file_of_a_killed_perf_yields_every_whole_record() {
    let mut bytes = recording(FILE, 3);
    bytes.truncate(data_end(&bytes) - 20);
    set_u64(&mut bytes, 48, 0);
    let outcome = Outcome::of_slice(&bytes, Order::Time);
    assert_eq!(
        (outcome.records.len(), outcome.kind()),
        (11, Some(ErrorKind::Unfinished))
    );
    assert!(
        outcome
            .error
            .unwrap()
            .to_string()
            .starts_with("unfinished at offset")
    );
}

#[test]
fn records_that_wait_for_their_turn_come_before_the_error() {
    let mut bytes = recording(FILE, 3);
    let whole = Outcome::of_slice(&bytes, Order::File).records;
    // The last record is older than the one before it. Its raw data now overruns it.
    let last = whole[11].2;
    bytes[last as usize + 40] = 0xff;
    for order in [Order::Time, Order::File] {
        let outcome = Outcome::of_slice(&bytes, order);
        assert_eq!(
            (outcome.records.len(), outcome.kind()),
            (11, Some(ErrorKind::Malformed))
        );
        assert_eq!(outcome.error.unwrap().offset(), Some(last));
    }
}

#[test]
fn an_unlisted_id_stops_a_sample_but_not_a_side_record() {
    let mut bytes = recording(FILE, 1);
    let whole = Outcome::of_slice(&bytes, Order::File).records;
    set_u64(&mut bytes, whole[1].2 as usize - 8, 99);
    set_u64(&mut bytes, whole[3].2 as usize + 8, 99);
    let outcome = Outcome::of_slice(&bytes, Order::File);
    let events: Vec<_> = outcome.records.iter().map(|record| record.0).collect();
    assert_eq!(events, [None, Some(0), Some(0)]);
    assert!(outcome.error.unwrap().to_string().contains("99"));
}

#[test]
fn a_damaged_feature_costs_neither_the_records_nor_the_other_features() {
    let mut bytes = recording(FILE, 2);
    let hostname = get_u64(&bytes, data_end(&bytes) + 2 * 16);
    bytes[hostname + 3] = 0x7f;
    let mut reader = Reader::from_slice(&bytes).unwrap();
    assert_eq!(reader.metadata().hostname(), None);
    assert_eq!(
        reader.metadata().command_line().unwrap(),
        ["perfev", "record"]
    );
    assert_eq!(
        reader.known_fault().unwrap().offset(),
        Some(hostname as u64)
    );
    let outcome = Outcome::of(&mut reader);
    assert_eq!(
        (outcome.records.len(), outcome.kind()),
        (8, Some(ErrorKind::Malformed))
    );
}

#[test]
fn only_text_at_the_very_end_of_a_pipe_is_forgiven() {
    let bytes = recording(PIPE, 1);
    let text = "[ woken up ]\n".repeat(2_000).into_bytes();
    let with_text = [&bytes[..], &text].concat();
    let mut reader = Reader::from_stream(Trickle(&with_text, 7)).unwrap();
    assert_eq!(Outcome::of(&mut reader).kind(), None);
    assert!(matches!(
        reader.warnings()[..],
        [Warning::TrailingText { bytes: 26_000, .. }]
    ));

    let interrupted = [with_text, tool_record(68, &[])].concat();
    let outcome = Outcome::of_slice(&interrupted, Order::Time);
    assert_eq!(
        (outcome.records.len(), outcome.kind()),
        (4, Some(ErrorKind::Malformed))
    );
}

#[test]
fn a_failing_source_yields_what_it_gave_and_then_its_error() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let bytes = recording(PIPE, 2);
    let outcome = Outcome::of_opened(Reader::from_stream(bytes.chain(Broken)), Order::Time);
    assert_eq!(outcome.records.len(), 8);
    assert_eq!(
        io::Error::from(outcome.error.unwrap()).kind(),
        io::ErrorKind::ConnectionReset
    );
}

#[test]
fn seeded_cuts_and_flips_never_panic_hang_or_allocate_much() {
    let files: Vec<_> = flavours().map(|flavour| recording(flavour, 4)).collect();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = |below: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as usize % below
    };
    let mut refused = 0;
    for case in 0..10_000 {
        let mut bytes = files[random(files.len())].clone();
        for _ in 0..=random(3) {
            let place = random(bytes.len());
            match random(5) {
                0 => bytes.truncate(place + 1),
                1 => bytes[place] = 0xff,
                _ => bytes[place] ^= 1 << random(8),
            }
        }
        let order = [Order::Time, Order::File][case % 2];
        let (outcome, usage) = watch(|| match case % 4 {
            0 | 1 => Outcome::of_slice(&bytes, order),
            _ => Outcome::of_opened(Reader::from_stream(&bytes[..]), order),
        });
        assert!(usage.peak_bytes < 1 << 20, "case {case}: {usage:?}");
        refused += usize::from(outcome.error.is_some());
    }
    assert!((3_000..9_000).contains(&refused), "{refused}");
}

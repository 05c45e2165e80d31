//! Splitting buffers into records, borrowed and owned.

use std::sync::Arc;

use perfev_record::*;

use crate::samples::every_field;
use crate::support::{Attr, BOTH, Bytes};

#[test]
fn a_cut_buffer_yields_every_whole_record_then_one_error() {
    for endian in BOTH {
        let odd = Bytes::new(endian).raw(b"abc").record(80, 0);
        let buffer = [odd.clone(), Bytes::new(endian).u64s(&[1]).record(13, 0)].concat();
        for len in 0..=buffer.len() {
            let mut records = RawRecords::new(&buffer[..len], endian);
            let results: Vec<_> = records.by_ref().collect();
            let (whole, used) = match len {
                ..11 => (0, 0),
                11..27 => (1, 11),
                _ => (2, 27),
            };
            assert_eq!(results.iter().flatten().count(), whole);
            let errors = results
                .iter()
                .filter_map(|result| result.err())
                .map(|error| error.kind());
            assert!(errors.eq((len != used).then_some(ParseErrorKind::Truncated)));
            assert_eq!((records.rest(), records.next()), (&buffer[used..len], None));
        }
    }
}

#[test]
fn a_size_below_the_header_ends_iteration() {
    for size in 0..8 {
        let buffer = Bytes::new(Endian::Little)
            .u32s(&[9])
            .u16s(&[0, size])
            .u64s(&[0; 4])
            .bytes;
        let kinds =
            RawRecords::new(&buffer, Endian::Little).map(|result| result.unwrap_err().kind());
        assert!(kinds.eq([ParseErrorKind::BadSize]));
    }
}

#[test]
fn exactly_one_record_in_the_layouts_byte_order_is_required() {
    let record = Bytes::new(Endian::Big).sample();
    let two = record.repeat(2);
    assert_eq!(
        RawRecord::new(&two, Endian::Big).unwrap_err().kind(),
        ParseErrorKind::BadSize
    );
    let layout = Attr::default().layout(Endian::Little);
    let error = layout
        .parse(RawRecord::new(&record, Endian::Big).unwrap())
        .unwrap_err();
    assert_eq!(error.kind(), ParseErrorKind::WrongByteOrder);
}

#[test]
fn owned_records_share_their_buffer_and_cross_threads() {
    let (layout, record) = every_field(Endian::Big);
    let layout = Arc::new(layout);
    let damaged = Bytes::new(Endian::Big).sample();
    let mut buffer = bytes::Bytes::from([&damaged, &record, &record[..20]].concat());
    let start = buffer[8..].as_ptr();

    let error = |buffer: &mut _| OwnedRecord::split_from(buffer, &layout).unwrap_err().kind();
    assert_eq!(error(&mut buffer), ParseErrorKind::Malformed);
    let owned = OwnedRecord::split_from(&mut buffer, &layout).unwrap();
    assert_eq!(
        (error(&mut buffer), buffer.len()),
        (ParseErrorKind::Truncated, 20)
    );
    assert_eq!(owned.bytes().as_ptr(), start);

    let expected = crate::support::parse(&layout, &record).unwrap();
    for owned in [owned, expected.to_owned_record()] {
        assert_eq!(format!("{owned:?}"), format!("{expected:?}"));
        assert_eq!(serde_json::json!(owned), serde_json::json!(expected));
        let text = std::thread::spawn(move || owned.to_string())
            .join()
            .unwrap();
        assert_eq!(text, expected.to_string());
    }
}

#[test]
fn framing_errors_say_how_many_bytes_are_missing_or_spare() {
    let message = |kind, size, len| {
        let header = Bytes::new(Endian::Big).u32s(&[kind]).u16s(&[0, size]);
        let buffer = header.u64s(&[0; 4]).bytes;
        RawRecord::new(&buffer[..len], Endian::Big)
            .unwrap_err()
            .to_string()
    };
    for (message, start) in [
        (
            message(9, 8, 5),
            "the data ends 5 bytes into a record's 8-byte header",
        ),
        (
            message(9, 24, 11),
            "SAMPLE record: the data ends 13 bytes before",
        ),
        (
            message(9, 8, 30),
            "SAMPLE record: 22 bytes follow the record",
        ),
        (
            message(70, 7, 8),
            "record of type 70: a size of 7 is less than",
        ),
    ] {
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn large_records_are_framed_like_small_ones() {
    let records = [8, 504, 505, 2040, 65_527, 0, 600]
        .map(|len| Bytes::new(Endian::Big).raw(&vec![0xaa; len]).record(80, 0));
    let buffer = records.concat();
    let framed = RawRecords::new(&buffer, Endian::Big);
    assert!(format!("{framed:?}").contains(&format!("bytes_left: {}", buffer.len())));
    assert!(framed.map(|raw| raw.unwrap().bytes()).eq(&records));
}

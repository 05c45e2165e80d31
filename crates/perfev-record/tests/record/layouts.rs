//! Finding a record's event among several.

use perfev_record::*;

use crate::support::{Attr, Bytes};

const ENDIAN: Endian = Endian::Big;
const IP: u64 = 1;
const TIME: u64 = 1 << 2;
const ID: u64 = 1 << 6;
const IDENTIFIER: u64 = 1 << 16;

fn layouts(events: &[(u64, &[u64])]) -> Layouts {
    let mut layouts = Layouts::new();
    for &(sample_type, ids) in events {
        let attr = Attr {
            sample_id_all: true,
            ..Attr::sampling(sample_type)
        };
        layouts.push(attr.layout(ENDIAN), ids.iter().copied());
    }
    layouts
}

/// The event and the time of a record of one-word fields.
fn find(layouts: &Layouts, kind: u64, words: &[u64]) -> Result<(usize, Option<u64>), String> {
    let bytes = Bytes::new(ENDIAN).u64s(words).record(kind, 0);
    let raw = RawRecord::new(&bytes, ENDIAN).unwrap();
    let (event, record) = layouts.parse(raw).map_err(|error| {
        assert_eq!(error.kind(), ParseErrorKind::UnknownEvent);
        error.to_string()
    })?;
    assert_eq!(layouts.time(raw), record.time());
    let (owner, owned) = layouts.parse_owned(bytes.clone().into()).unwrap();
    assert_eq!((owner, owned.record().time()), (event, record.time()));
    Ok((event, record.time()))
}

#[test]
fn each_record_is_decoded_with_its_own_events_layout() {
    let layouts = layouts(&[
        (IDENTIFIER | IP | TIME, &[5, 6]),
        (IDENTIFIER | TIME, &[7]),
        (IDENTIFIER, &[8]),
    ]);
    assert_eq!(find(&layouts, 9, &[6, 0x10, 100]), Ok((0, Some(100))));
    assert_eq!(find(&layouts, 9, &[7, 200]), Ok((1, Some(200))));
    assert_eq!(find(&layouts, 14, &[300, 7]), Ok((1, Some(300))));
    assert_eq!(find(&layouts, 14, &[8]), Ok((2, None)));
    assert_eq!(
        find(&layouts, 9, &[9, 0]),
        Err("SAMPLE record: no known event has the id 9".into())
    );
}

#[test]
fn records_that_belong_to_no_event_go_to_the_first() {
    let layouts = layouts(&[(ID | TIME, &[5]), (ID | TIME, &[7])]);
    assert_eq!(find(&layouts, 14, &[300, 0]), Ok((0, Some(300))));
    assert_eq!(find(&layouts, 68, &[300, 7]), Ok((0, None)));
}

#[test]
fn a_lone_event_needs_no_id_but_several_do() {
    assert_eq!(find(&layouts(&[(ID, &[])]), 9, &[44]), Ok((0, None)));
    let anonymous = layouts(&[(TIME, &[1]), (TIME, &[2])]);
    assert!(
        find(&anonymous, 9, &[100])
            .unwrap_err()
            .contains("IDENTIFIER")
    );
    assert_eq!(find(&anonymous, 14, &[100]), Ok((0, Some(100))));
    assert!(
        find(&Layouts::new(), 9, &[])
            .unwrap_err()
            .contains("no event")
    );
}

#[test]
fn events_may_keep_their_ids_in_different_places() {
    let layouts = layouts(&[(IP | ID, &[5]), (IP | TIME | ID, &[7])]);
    assert_eq!(find(&layouts, 9, &[0x10, 5]), Ok((0, None)));
    assert_eq!(find(&layouts, 9, &[0x10, 100, 7]), Ok((1, Some(100))));
}

#[test]
fn ids_are_found_however_they_are_spread() {
    let spread: Vec<u64> = (1..500).map(|n| n << 40).collect();
    let dense: Vec<u64> = (1000..1500).collect();
    let mut layouts = layouts(&[(IDENTIFIER, &dense), (IDENTIFIER, &spread)]);
    layouts.add_id(1, 1000);
    for (ids, event) in [(&dense[1..], 0), (&spread, 1), (&dense[..1], 1)] {
        assert!(
            ids.iter()
                .all(|&id| find(&layouts, 9, &[id]) == Ok((event, None)))
        );
    }
    assert_eq!(layouts.index_of_id(500 << 40), None);
}

#[test]
fn a_changed_period_applies_to_one_event() {
    let mut layouts = layouts(&[(IDENTIFIER, &[1]), (IDENTIFIER, &[2])]);
    layouts.set_fixed_period(1, Some(50));
    assert_eq!(
        [0, 1].map(|index| layouts.get(index).unwrap().fixed_period()),
        [None, Some(50)]
    );
}

#[test]
fn times_are_found_when_only_samples_or_only_trailers_keep_them_elsewhere() {
    const CPU: u64 = 1 << 7;
    let first: (u64, &[u64]) = (IDENTIFIER | TIME, &[1]);
    let samples_differ = layouts(&[first, (IDENTIFIER | IP | TIME, &[2])]);
    assert_eq!(
        find(&samples_differ, 9, &[2, 0x10, 100]),
        Ok((1, Some(100)))
    );
    let trailers_differ = layouts(&[first, (IDENTIFIER | TIME | CPU, &[2]), (first.0, &[3])]);
    assert_eq!(find(&trailers_differ, 14, &[100, 0, 2]), Ok((1, Some(100))));
}

#[test]
fn a_value_that_equals_an_id_but_is_not_in_its_events_place_is_no_id() {
    let layouts = layouts(&[(ID | TIME, &[5]), (IP | TIME | ID, &[7, 8])]);
    // The time is where the first event has its id, and equals an id of the second.
    assert_eq!(find(&layouts, 9, &[0x10, 8, 7]), Ok((1, Some(8))));
    let layouts = self::layouts(&[(ID, &[5]), (IP | ID, &[7]), (IP | TIME | ID, &[9])]);
    assert_eq!(find(&layouts, 9, &[7, 100, 9]), Ok((2, Some(100))));
}

#[test]
fn a_set_knows_its_size_and_shows_its_ids() {
    let one = layouts(&[(ID, &[5])]);
    assert!(Layouts::new().is_empty() && !one.is_empty());
    assert!(format!("{one:?}").contains("{5: 0}"));
}

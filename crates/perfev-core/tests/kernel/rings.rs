//! Forward and overwrite rings.

use std::io;

use perfev_core::{Batch, OpenStep, OverwriteRing, UserPage};
use perfev_testkit::require;

use crate::*;

#[test]
fn records_arrive_whole_and_in_order_lap_after_lap() {
    require!(PerfEvents);
    let mut ring = ring(&faults(), 1);
    for _ in 0..page_size() / 100 {
        let pages = touch(ring.descriptor(), 53);
        let unread = ring.unread_bytes();
        let records = drain(&mut ring);
        assert_eq!(records.concat().len(), unread);
        assert!(page_numbers(&pages, records).into_iter().eq(0..53));
    }
}

#[test]
fn the_kernel_does_not_write_under_a_borrowed_record() {
    require!(PerfEvents);
    let mut ring = ring(&faults(), 1);
    let event = std::sync::Arc::clone(ring.descriptor());
    let pages = touch(&event, 20);
    let mut batch = ring.batch();
    let borrowed: Vec<_> = batch.records().map(Result::unwrap).collect();
    touch(&event, page_size() / 8);
    assert!(page_numbers(&pages, borrowed).into_iter().eq(0..20));
}

#[test]
fn a_batch_over_several_rings_frees_only_what_it_yielded() {
    require!(PerfEvents);
    let mut rings = [ring(&faults(), 1), ring(&faults(), 1)];
    let pages = [0, 1].map(|index| touch(rings[index].descriptor(), 10));
    let all_but_three = (rings[0].unread_bytes() + rings[1].unread_bytes()) / 24 - 3;

    let mut batch = Batch::new(&mut rings);
    let mut records: Vec<_> = batch
        .records()
        .take(all_but_three)
        .map(|r| r.unwrap().to_vec())
        .collect();
    drop(batch);
    assert!(!rings[0].has_leftovers() && rings[1].has_leftovers());
    assert_eq!(rings[1].unread_bytes(), 3 * 24);
    records.extend(drain(&mut rings[1]));
    for pages in &pages {
        assert!(page_numbers(pages, &records).into_iter().eq(0..10));
    }
}

#[test]
fn an_overwrite_ring_gives_its_latest_records_newest_first() {
    require!(PerfEvents);
    let mut attr = faults();
    attr.set_write_backward(true);
    let mut ring = OverwriteRing::open(&attr, Scope::this_thread(), None, size(1)).unwrap();
    let (room, mut lap) = (page_size() / 24, Vec::new());
    for count in [10, 3 * room + 7] {
        let pages = touch(ring.descriptor(), count);
        ring.snapshot(&mut lap).unwrap();
        let kept = page_numbers(&pages, lap.chunks(24));
        assert!(kept.len() >= count.min(room - 8));
        assert!(kept.iter().copied().eq((count - kept.len()..count).rev()));
    }
}

#[test]
fn mappings_that_would_be_unsound_or_incomplete_are_refused() {
    let (mut attr, scope) = (faults(), Scope::this_thread());
    let errors = [
        OverwriteRing::open(&attr, scope, None, size(1)).unwrap_err(),
        Ring::open(attr.set_write_backward(true), scope, None, size(1)).unwrap_err(),
        UserPage::open(faults().set_inherit(true), None).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.raw_os_error(), None);
        assert_eq!(io::Error::from(error).kind(), io::ErrorKind::InvalidInput);
    }
}

#[test]
fn an_error_names_the_step_that_the_kernel_refused() {
    require!(PerfEvents);
    let scope = Scope::this_thread();
    let error = Ring::open(faults().set_inherit(true), scope, None, size(1)).unwrap_err();
    assert_eq!(
        (error.step(), error.raw_os_error()),
        (OpenStep::Map, Some(libc::EINVAL))
    );
    for open in [Ring::open_with_aux, Ring::open_with_aux_snapshots] {
        let error = open(&faults(), scope, None, size(1), size(1)).unwrap_err();
        assert_eq!(
            (error.step(), error.raw_os_error()),
            (OpenStep::MapAux, Some(libc::EOPNOTSUPP))
        );
    }
}

#[test]
fn a_software_events_page_sends_its_reader_to_the_system_call() {
    require!(PerfEvents);
    let (page, event) = UserPage::open(faults().set_disabled(false), None).unwrap();
    Pages::new(10).touch();
    assert_eq!((page.count(), page.reading()), (None, None));
    assert!(count(&event) >= 10);
}

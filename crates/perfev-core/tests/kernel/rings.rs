//! Forward and overwrite rings.

use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use perfev_core::{Batch, OpenStep, OverwriteRing, UserPage};
use perfev_testkit::{Feature, require};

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
    let event = Arc::clone(ring.descriptor());
    let pages = touch(&event, 20);
    let mut batch = ring.batch();
    let borrowed: Vec<_> = batch.records().map(Result::unwrap).collect();
    touch(&event, page_size() / 8);
    assert!(page_numbers(&pages, borrowed).into_iter().eq(0..20));
}

/// The kernel would cut the first sample's size to 16 bits, reserve that much and write it all.
#[test]
fn samples_that_would_overrun_their_place_are_refused() {
    require!(PerfEvents);
    let with_stack = |fields, bytes| {
        let mut attr = faults();
        attr.set_sample_type(sys::PERF_SAMPLE_STACK_USER | fields)
            .set_sample_stack_user(bytes)
            .set_sample_regs_intr(0xff);
        attr
    };
    let registers = sys::PERF_SAMPLE_REGS_INTR;
    for attr in [
        with_stack(registers, 65_528),
        with_stack(sys::PERF_SAMPLE_AUX, 65_528),
        with_stack(0, 0),
    ] {
        let error = Descriptor::open(&attr, Scope::this_thread(), None).unwrap_err();
        assert!(error.to_string().contains("sample_stack_user"), "{error}");
    }

    let largest = (0..=65_528).rev().step_by(8).find(|&bytes| {
        Descriptor::open(&with_stack(registers, bytes), Scope::this_thread(), None).is_ok()
    });
    assert!(largest > Some(64_000));
    for attr in [
        with_stack(registers, largest.unwrap()),
        with_stack(0, 65_528),
    ] {
        let mut ring = ring(&attr, (128 << 10) / page_size());
        touch(ring.descriptor(), 1);
        assert!(drain(&mut ring)[0].len() > 64_000);
    }
}

#[test]
fn a_second_mapping_does_not_make_the_kernel_ignore_the_tail() {
    require!(PerfEvents);
    let mut ring = ring(&faults(), 1);
    let event = Arc::clone(ring.descriptor());
    let duplicate = event.as_fd().try_clone_to_owned().unwrap();
    let map = |pages| {
        let mut options = memmap2::MmapOptions::new();
        options
            .len(pages * page_size())
            .map_raw_read_only(&duplicate)
    };
    let pages = touch(&event, 20);
    let mut batch = ring.batch();
    let borrowed: Vec<_> = batch.records().map(Result::unwrap).collect();

    assert!(map(3).is_err());
    let read_only = map(2).unwrap();
    touch(&event, page_size() / 8);
    drop(read_only);
    touch(&event, page_size() / 8);
    assert!(page_numbers(&pages, borrowed).into_iter().eq(0..20));
}

#[test]
fn a_reader_on_another_thread_gets_each_sample_or_its_loss() {
    require!(PerfEvents, KernelHas(Feature::LostCount));
    let mut ring = ring(faults().set_read_format(sys::PERF_FORMAT_LOST), 1);
    let event = Arc::clone(ring.descriptor());
    let (running, stopped) = mpsc::channel::<()>();
    let reader = thread::spawn(move || {
        let mut records = Vec::new();
        while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
            records.extend(drain(&mut ring));
            thread::yield_now();
        }
        records.extend(drain(&mut ring));
        records
    });
    let pages = touch(&event, 3000);
    drop(running);

    let records = reader.join().unwrap();
    let is_sample = |record: &&Vec<u8>| kind(record) == sys::PERF_RECORD_SAMPLE;
    let mut count_and_lost = [0; 2];
    event.read(&mut count_and_lost).unwrap();
    let delivered = records.iter().filter(is_sample).count() as u64;
    assert_eq!(delivered + count_and_lost[1], count_and_lost[0]);
    assert!(page_numbers(&pages, records).is_sorted());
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

/// The kernel would let the other event write its own counter's number and count into the page.
#[test]
fn no_other_event_can_share_a_user_page() {
    require!(PerfEvents);
    let (_page, owner) = UserPage::open(&faults(), None).unwrap();
    let error = open(&faults()).set_output(Some(&owner)).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
}

#[test]
fn a_ring_that_other_code_has_read_goes_on_from_its_tail() {
    require!(PerfEvents);
    let mut theirs = ring(&faults(), 4);
    touch(theirs.descriptor(), 10);
    drain(&mut theirs);
    let pages = touch(theirs.descriptor(), 5);
    let adopt = |pages| {
        let fd = theirs.descriptor().as_fd().try_clone_to_owned().unwrap();
        // SAFETY: it is a forward ring with a writable mapping, whose first reader reads no more.
        unsafe { Ring::from_descriptor(Descriptor::from_owned_fd(fd), size(pages)) }
    };
    assert_eq!(adopt(8).unwrap_err().raw_os_error(), Some(libc::EINVAL));
    let records = drain(&mut adopt(4).unwrap());
    assert_eq!(page_numbers(&pages, &records), [0, 1, 2, 3, 4]);
    assert!(records.len() < 15, "{}", records.len());
}

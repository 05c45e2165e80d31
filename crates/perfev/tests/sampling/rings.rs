//! Wrapping, sizes, loss and batches.

use std::hint::black_box;
use std::panic::{RefUnwindSafe, UnwindSafe};

use perfev::events::Software;
use perfev::{Builder, Record, SampleFlag, Sampler, Wake};
use perfev_testkit::{Pages, page_size, require};

use crate::allocator::usage_of;
use crate::support::*;

#[test]
fn records_stay_whole_over_many_laps_of_a_one_page_ring() {
    require!(PerfEvents);
    // 40 bytes, which divide no power of two.
    let mut sampler = faults().sample(SampleFlag::IP).build_sampler(1).unwrap();
    assert_eq!(sampler.ring_bytes(), page_size());
    let pages = Pages::new(37);
    for _ in 0..25 * page_size() / (37 * 40) {
        pages.reset();
        while_enabled(&mut sampler, || pages.touch());
        let found = read(&mut sampler, |record| {
            assert_eq!(record.raw().bytes().len(), 40);
            assert_eq!(record.tid(), Some(perfev_testkit::gettid()));
            fault_in(&pages, record)?.addr()
        });
        assert_eq!(found, each_page(&pages));
    }
    assert_eq!(sampler.lost().unwrap(), 0);
}

#[test]
fn a_record_of_60_kib_crosses_the_end_whole() {
    require!(PerfEvents);
    const STACK: usize = 60 << 10;
    let mut builder = faults();
    builder.sample_stack_user(STACK as u32);
    let mut sampler = builder.build_sampler(256 << 10).unwrap();
    let on_stack: [u8; 56 << 10] = std::array::from_fn(|index| (index % 251) as u8);
    black_box(&on_stack);

    let mut found = 0;
    // More than a lap, and 60 KiB do not divide it. The first round pages the code in.
    for round in 0..14 {
        let pages = touch(&mut sampler, 1);
        let stacks = read(&mut sampler, |record| {
            let stack = fault_in(&pages, record)?.stack_user()?;
            assert_eq!(stack.capacity(), STACK);
            Some(stack.data().to_vec())
        });
        for stack in stacks.iter().filter(|_| round > 0) {
            assert!(stack.windows(on_stack.len()).any(|part| part == on_stack));
            found += 1;
        }
    }
    assert_eq!(found, 13);
}

#[test]
fn a_size_is_rounded_up_to_a_power_of_two_of_pages() {
    require!(PerfEvents);
    let page = page_size();
    for (asked, given) in [(0, page), (page, page), (2 * page + 1, 4 * page)] {
        assert_eq!(faults().build_sampler(asked).unwrap().ring_bytes(), given);
    }
}

#[test]
fn delivered_plus_lost_is_produced_although_no_record_says_so() {
    require!(PerfEvents, KernelHas(perfev_testkit::Feature::LostCount));
    let mut sampler = faults().build_sampler(0).unwrap();
    let room = (sampler.ring_bytes() as u64 - 1) / 32;
    touch(&mut sampler, 3 * room as usize);

    let are_samples = read(&mut sampler, |record| Some(sample(record).is_some()));
    assert_eq!(are_samples, vec![true; room as usize]);
    let lost = sampler.lost().unwrap();
    assert!(lost >= 2 * room);
    assert_eq!(room + lost, produced(&sampler));

    // The record that announces the loss does not count it a second time.
    touch(&mut sampler, 1);
    let announced = read(&mut sampler, |record| match record {
        Record::Lost(lost) => Some(lost.count()),
        _ => None,
    });
    assert_eq!((announced, sampler.lost().unwrap()), (vec![lost], lost));
}

#[test]
fn losses_add_up_over_members_threads_and_rings() {
    require!(PerfEvents, KernelHas(perfev_testkit::Feature::LostCount));
    let workers = Worker::spread(3);
    let mut sampler = Sampler::builder()
        .group([&faults(), &minor_faults()])
        .target(all_of(&workers))
        .ring_bytes(0)
        .build()
        .unwrap();
    let too_many = sampler.ring_bytes() / 32;
    while_enabled(&mut sampler, || {
        workers.iter().for_each(|worker| _ = worker.touch(too_many));
    });

    let mut delivered = [0; 2];
    for item in sampler.batch().indexed_records() {
        let (event, record) = item.unwrap();
        delivered[event] += u64::from(sample(record).is_some());
    }
    let mut all_lost = 0;
    for (event, delivered) in sampler.events().iter().zip(delivered) {
        let reading = event.counter().reading().unwrap();
        assert!(delivered > 0 && reading.count() >= 3 * too_many as u64);
        assert_eq!(delivered + reading.lost().unwrap(), reading.count());
        all_lost += reading.count() - delivered;
    }
    assert_eq!(sampler.lost().unwrap(), all_lost);
}

#[test]
fn records_that_a_batch_did_not_yield_come_again() {
    require!(PerfEvents);
    let mut sampler = faults().build_sampler(RING).unwrap();
    let pages = touch(&mut sampler, 100);
    let mut found = Vec::new();
    while sampler.wait(NO_TIME).unwrap() == Wake::Ready {
        let mut batch = sampler.batch();
        found.extend(batch.records().take(7).flat_map(|r| address(r.unwrap())));
    }
    assert_eq!(within(&pages, &found), each_page(&pages));
}

#[test]
fn each_event_of_a_shared_ring_is_decoded_with_its_own_layout() {
    require!(PerfEvents);
    let mut minor = Builder::new(Software::PAGE_FAULTS_MIN);
    minor.sample_period(10).sample(SampleFlag::IP);
    let mut names = Builder::new(Software::DUMMY);
    names.comm(true).sample(SampleFlag::CPU);
    let mut sampler = Sampler::builder()
        .event(&faults())
        .event(&minor)
        .event(&names)
        .describe_existing(false)
        .ring_bytes(RING)
        .build()
        .unwrap();
    let pages = touch(&mut sampler, 500);
    while_enabled(&mut sampler, || rename_thread(b"renamed"));

    let (mut addresses, mut tenths, mut renames) = (Vec::new(), 0, 0);
    for item in sampler.batch().indexed_records() {
        match item.unwrap() {
            (0, Record::Sample(sample)) if sample.ip().is_none() => addresses.extend(sample.addr()),
            (1, Record::Sample(sample)) if sample.ip().is_some() => tenths += 1,
            (2, Record::Comm(comm)) if comm.name() == "renamed" => renames += 1,
            other => panic!("unexpected {other:?}"),
        }
    }
    assert_eq!(within(&pages, &addresses), each_page(&pages));
    assert_eq!(tenths, sampler.events()[1].counter().read().unwrap() / 10);
    assert!(tenths >= 50);
    assert_eq!(renames, 1);
}

#[test]
fn waiting_and_reading_allocate_nothing() {
    require!(PerfEvents);
    let workers = Worker::spread(2);
    let mut chains = faults();
    chains.sample(SampleFlag::CALLCHAIN).sample_max_stack(4);
    let mut sampler = Sampler::builder()
        .event(&chains)
        .event(&minor_faults())
        .target(all_of(&workers))
        .ring_bytes(16 << 10)
        .build()
        .unwrap();

    for merges in [false, true] {
        // The first round is the largest, so that the merge's queue has grown once and for all.
        for (round, count) in [80, 40, 40, 40, 40, 40].into_iter().enumerate() {
            while_enabled(&mut sampler, || {
                workers.iter().for_each(|w| _ = w.touch(count / 2));
            });
            let mut samples = 0;
            let usage = usage_of(|| {
                assert_eq!(sampler.wait(None).unwrap(), Wake::Ready);
                samples = if merges {
                    let records = sampler.merged().unwrap();
                    records.flat_map(|item| address(item.unwrap().1)).count()
                } else {
                    let mut batch = sampler.batch();
                    batch.records().flat_map(|r| address(r.unwrap())).count()
                };
                sampler.lost().unwrap();
            });
            assert!(samples >= 2 * count);
            assert_eq!(usage.allocations > 0, merges && round == 0);
        }
    }
}

#[test]
fn samplers_and_what_they_hand_out_cross_threads() {
    use perfev::sample::*;

    fn is_send_and_sync<T: Send + Sync>() {}
    fn is_unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    type Owned = (
        Sampler,
        SamplerBuilder,
        SampledEvent,
        FlightRecorder,
        Recording,
        Stopper,
        ClockConverter,
        Wake,
    );
    is_send_and_sync::<Owned>();
    is_unwind_safe::<Owned>();
    is_send_and_sync::<(Batch, Records, IndexedRecords, RawRecords, Merged, AuxData)>();
    #[cfg(feature = "tokio")]
    is_send_and_sync::<RecordStream>();
}

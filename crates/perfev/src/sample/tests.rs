//! Losses that no kernel at hand produces by itself.

use perfev_record::encode::Encoder;
use perfev_testkit::{Pages, require};

use crate::event::Software;
use crate::{Builder, Caveat, Record, SampleFlag, Sampler};

#[test]
fn samples_that_a_driver_discarded_count_as_lost() {
    require!(PerfEvents);
    let mut faults = Builder::new(Software::PAGE_FAULTS);
    let mut sampler = faults.sample_period(1).build_sampler(0).unwrap();
    let layout = sampler.layouts().get(0).unwrap().clone();
    let mut encoder = Encoder::new(&layout, &mut sampler.backlog.bytes);
    encoder.lost_samples(7).unwrap();
    assert_eq!(sampler.batch().records().count(), 1);
    assert_eq!(sampler.lost().unwrap(), 7);
}

/// A kernel behaves like those before Linux 6.0 while nobody asks for its lost count.
#[test]
fn without_the_kernels_lost_count_a_loss_shows_with_the_next_record() {
    require!(PerfEvents);
    let mut faults = Builder::new(Software::PAGE_FAULTS);
    faults.sample_period(1).sample(SampleFlag::TIME);
    let mut builder = Sampler::builder();
    builder.event(&faults).ring_bytes(0).lacks_lost_count = |_| true;

    for merges in [false, true] {
        let mut sampler = builder.build().unwrap();
        assert_eq!(sampler.caveats(), [Caveat::LostCountMayLag]);
        let mut delivered = 0;
        let mut touch_and_read = |sampler: &mut Sampler, count| {
            let pages = Pages::new(count);
            sampler.enable().unwrap();
            pages.touch();
            sampler.disable().unwrap();
            let is_sample = |record: Record<'_>| u64::from(matches!(record, Record::Sample(_)));
            delivered += if merges {
                let records = sampler.merged().unwrap();
                records.map(|item| is_sample(item.unwrap().1)).sum::<u64>()
            } else {
                let mut batch = sampler.batch();
                batch.records().map(|item| is_sample(item.unwrap())).sum()
            };
        };

        let twice_the_ring = sampler.ring_bytes() / 8;
        touch_and_read(&mut sampler, twice_the_ring);
        assert_eq!(sampler.lost().unwrap(), 0);

        touch_and_read(&mut sampler, 1);
        let lost = sampler.lost().unwrap();
        assert!(lost >= twice_the_ring as u64 / 2);
        let produced = sampler.events()[0].counter().read().unwrap();
        assert_eq!(delivered + lost, produced);
    }
}

/// No PMU at hand has an AUX area, so this does to a software event what `perf_aux_output_end` in
/// kernel/events/ring_buffer.c does to a tracer: it writes a truncated record, and disables it.
#[test]
fn a_tracer_that_the_kernel_stopped_goes_on_after_draining_unless_it_was_disabled() {
    require!(PerfEvents);
    for stays_enabled in [true, false] {
        let mut faults = Builder::new(Software::PAGE_FAULTS);
        let mut sampler = faults
            .sample_period(1 << 40)
            .enabled(true)
            .build_sampler(0)
            .unwrap();
        sampler.aux = Some(super::builder::AuxMode::Forward);
        let layout = sampler.layouts().get(0).unwrap().clone();
        let mut encoder = Encoder::new(&layout, &mut sampler.backlog.bytes);
        encoder.aux(0, 64, perfev_record::AuxFlag::empty()).unwrap();
        encoder
            .aux(64, 64, perfev_record::AuxFlag::TRUNCATED)
            .unwrap();
        sampler.events()[0].counter().descriptors()[0]
            .descriptor
            .disable(perfev_core::Reach::Event)
            .unwrap();
        if !stays_enabled {
            sampler.disable().unwrap();
        }

        assert_eq!(sampler.batch().records().count(), 2);
        sampler.read_aux(|_| ()).unwrap();
        let count = || sampler.events()[0].counter().read().unwrap();
        let before = count();
        Pages::new(10).touch();
        assert_eq!(count() >= before + 10, stays_enabled);
        assert_eq!((sampler.aux_gaps(), sampler.lost().unwrap()), (1, 1));
    }
}

//! The same number of records from 1, 16 and 256 rings or events. The cost of each should stay.

use anyhow::Context;
use perfev_core::{Attr, Batch, Reach, Ring, RingSize, Scope};
use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
use perfev_record::order::Queue;
use perfev_record::{Endian, Layout, Layouts, RawRecord, RawRecords, Record, SampleFlag};
use perfev_sys::{PERF_COUNT_SW_PAGE_FAULTS, PERF_TYPE_SOFTWARE};
use perfev_testkit::Pages;

use crate::{Contest, Goal, Result, Role, Row, Scale, Stopwatch, Work};

const FIELDS: SampleFlag = SampleFlag::IDENTIFIER
    .union(SampleFlag::TIME)
    .union(SampleFlag::ADDR);

fn contest(
    scale: Scale,
    sources: &str,
    within: f64,
    turn: fn(usize, usize, &mut Stopwatch) -> Result<Work>,
) -> Result<Row> {
    let records = scale.pick(1 << 15, 1 << 9);
    let mut contest = Contest::new("record", scale.pick(15, 1)).goal(Goal::WithinFloor(within));
    for (role, count) in [(Role::Ours, 256), (Role::Extra, 16), (Role::Floor, 1)] {
        contest = contest.enter(role, format!("{sources}: {count}"), move |watch| {
            turn(count, records, watch)
        });
    }
    contest.run()
}

/// Draining real rings in one batch. One thread's faults fill them all.
///
/// # Errors
///
/// If the rings cannot be mapped; 256 of them lock about 5 MiB.
pub fn rings(scale: Scale) -> Result<Row> {
    contest(scale, "rings", 2.0, |count, records, watch| {
        let mut attr = Attr::new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
        attr.set_disabled(true)
            .set_exclude_kernel(true)
            .set_sample_period(1)
            .set_sample_type(FIELDS.bits());
        let layout = Layout::from_attr(attr.as_bytes(), Endian::NATIVE)?;
        let (pages, size) = (
            Pages::new(records / count),
            RingSize::at_least(records / count * 128),
        );
        let size = size.context("the ring is too large")?;
        let open = |_| Ring::open(&attr, Scope::this_thread(), None, size);
        let mut rings = (0..count).map(open).collect::<Result<Vec<_>, _>>()?;
        // The first store to each ring's tail faults, once in the ring's life.
        drop(Batch::new(&mut rings));
        rings
            .iter()
            .try_for_each(|ring| ring.descriptor().enable(Reach::Event))?;
        pages.touch();
        rings
            .iter()
            .try_for_each(|ring| ring.descriptor().disable(Reach::Event))?;

        let touched = pages.addresses();
        watch.time(|| {
            let mut work = Work::default();
            for bytes in Batch::new(&mut rings).records() {
                if let Record::Sample(sample) =
                    layout.parse(RawRecord::new(bytes?, Endian::NATIVE)?)?
                {
                    work.items +=
                        u64::from(sample.addr().is_some_and(|addr| touched.contains(&addr)));
                }
            }
            Ok(work)
        })
    })
}

/// Decoding encoded samples whose events take turns, so that each needs a lookup.
///
/// # Errors
///
/// If a sample is given to the wrong event.
pub fn events(scale: Scale) -> Result<Row> {
    contest(scale, "events", 4.0, |count, records, watch| {
        let layout = AttrBuilder::new(PERF_TYPE_SOFTWARE, 0)
            .sample_type(FIELDS)
            .sample_id_all()
            .layout(Endian::NATIVE)?;
        let (mut layouts, mut bytes) = (Layouts::new(), Vec::new());
        (1..=count as u64).for_each(|id| _ = layouts.push(layout.clone(), [id]));
        for number in 0..records {
            let (event, fields) = ((number % count) as u64, SampleFields::new());
            Encoder::new(&layout, &mut bytes)
                .id(event + 1)
                .sample(&fields.addr(number as u64 - event))?;
        }
        watch.time(|| {
            let mut work = Work::default();
            for raw in RawRecords::new(&bytes, Endian::NATIVE) {
                if let (event, Record::Sample(sample)) = layouts.parse(raw?)? {
                    work.items += 1;
                    work.field(sample.addr().map(|addr| addr + event as u64));
                }
            }
            Ok(work)
        })
    })
}

/// Merging simulated rings whose times interleave perfectly, which is the worst case. A merge of
/// 256 takes eight comparisons for each record.
///
/// # Errors
///
/// If the order is wrong.
pub fn merge(scale: Scale) -> Result<Row> {
    contest(scale, "merged rings", 8.0, |count, records, watch| {
        let mut queue = Queue::new();
        let mut round = || {
            for ring in 0..count {
                (ring..records)
                    .step_by(count)
                    .for_each(|time| queue.push(time as u64, (), &[0; 48]));
            }
            let mut work = Work::default();
            for held in queue.release(u64::MAX) {
                work.items += 1;
                work.add(held.time() * work.items);
            }
            work
        };
        // The first round only grows the queue's storage.
        round();
        Ok(watch.time(round))
    })
}

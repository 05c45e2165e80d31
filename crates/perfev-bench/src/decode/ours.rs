//! perfev-record.

use anyhow::Result;
use perfev_record::{Endian, Layout, Layouts, RawRecords, Record, Sample};

use crate::Work;

/// Sums a sample's plain fields except for its time, and with `CHAINS` its call chain.
#[inline(always)]
pub(crate) fn add_sample<const CHAINS: bool>(work: &mut Work, sample: &Sample<'_>) {
    work.items += 1;
    work.field(sample.ip());
    work.field(sample.pid());
    work.field(sample.tid());
    work.field(sample.cpu());
    work.field(sample.period());
    if CHAINS && let Some(chain) = sample.callchain() {
        work.all(chain.iter());
    }
}

/// Sums one event's samples.
#[inline(never)]
pub fn samples<const CHAINS: bool>(layout: &Layout, bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    for raw in RawRecords::new(bytes, Endian::NATIVE) {
        if let Record::Sample(sample) = layout.parse(raw?)? {
            add_sample::<CHAINS>(&mut work, &sample);
            work.field(sample.time());
        }
    }
    Ok(work)
}

/// Sums several events' samples and side records.
#[inline(never)]
pub fn mix(layouts: &Layouts, bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    for raw in RawRecords::new(bytes, Endian::NATIVE) {
        let (_, record) = layouts.parse(raw?)?;
        match record {
            Record::Sample(sample) => {
                add_fixed_fields(&mut work, &sample);
                if let Some(chain) = sample.callchain() {
                    work.all(chain.iter());
                }
                if let Some(registers) = sample.regs_user() {
                    work.all(registers.values());
                }
                if let Some(stack) = sample.stack_user() {
                    work.add(stack.data().len() as u64);
                    work.field(stack.data().first().copied());
                }
                continue;
            }
            Record::Mmap(map) => work.all(
                [
                    map.addr(),
                    map.len(),
                    map.page_offset(),
                    map.filename().len() as u64,
                ]
                .into_iter(),
            ),
            Record::Comm(comm) => work.add(comm.name().len() as u64),
            Record::Fork(task) => work.add(task.tid()),
            Record::Switch(switch) => work.add(switch.is_out()),
            _ => {}
        }
        work.items += 1;
        if let Some(trailer) = record.sample_id() {
            work.field(trailer.tid());
            work.field(trailer.time());
            work.field(trailer.cpu());
        }
    }
    Ok(work)
}

#[inline(always)]
pub(crate) fn add_fixed_fields(work: &mut Work, sample: &perfev_record::Sample<'_>) {
    work.items += 1;
    work.field(sample.ip());
    work.field(sample.pid());
    work.field(sample.tid());
    work.field(sample.time());
    work.field(sample.cpu());
    work.field(sample.recorded_period());
}

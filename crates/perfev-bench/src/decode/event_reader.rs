//! linux-perf-event-reader.

use anyhow::{Context, Result};
use byteorder::NativeEndian;
use linux_perf_event_reader::{
    ContextSwitchRecord, Endianness, EventRecord, PerfEventAttr, RawData, RawEventRecord,
    RecordParseInfo, RecordType, SampleRecord,
};

use super::floor::Framed;
use crate::Work;
use crate::capture::mix_registers;

/// The crate's form of a layout.
pub fn parse_info(attr: &[u8]) -> Result<RecordParseInfo> {
    let (attr, _) = PerfEventAttr::parse::<_, NativeEndian>(attr)?;
    Ok(RecordParseInfo::new(&attr, Endianness::NATIVE))
}

/// The crate's form of a framed record.
#[inline(always)]
#[must_use]
pub fn raw<'a>(record: Framed<'a>, info: &RecordParseInfo) -> RawEventRecord<'a> {
    RawEventRecord::new(
        RecordType(record.kind),
        record.misc,
        RawData::Single(&record.bytes[8..]),
        *info,
    )
}

#[inline(always)]
pub(crate) fn add_sample<const CHAINS: bool>(work: &mut Work, sample: &SampleRecord<'_>) {
    work.items += 1;
    work.field(sample.ip);
    work.field(sample.pid.map(i32::cast_unsigned));
    work.field(sample.tid.map(i32::cast_unsigned));
    work.field(sample.timestamp);
    work.field(sample.cpu);
    work.field(sample.period);
    if CHAINS && let Some(chain) = sample.callchain {
        work.all((0..chain.len()).filter_map(|index| chain.get(index)));
    }
}

/// Sums one event's samples.
#[inline(never)]
pub fn samples<const CHAINS: bool>(info: &RecordParseInfo, mut bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    while let Some(record) = Framed::take(&mut bytes) {
        if let EventRecord::Sample(sample) = raw(record, info).parse()? {
            add_sample::<CHAINS>(&mut work, &sample);
        }
    }
    Ok(work)
}

/// Sums several events' samples and side records.
#[inline(never)]
pub fn mix(infos: &[(u64, RecordParseInfo)], mut bytes: &[u8]) -> Result<Work> {
    let (mut work, indices) = (Work::default(), mix_registers());
    while let Some(record) = Framed::take(&mut bytes) {
        let raw = raw(record, record.event(infos).context("an unknown id")?);
        match raw.parse()? {
            EventRecord::Sample(sample) => {
                add_sample::<true>(&mut work, &sample);
                if let Some(registers) = &sample.user_regs {
                    work.all(
                        indices
                            .iter()
                            .filter_map(|&index| registers.get(index.into())),
                    );
                }
                if let Some((mut stack, len)) = sample.user_stack {
                    work.add(len);
                    work.field(stack.read_u8().ok().filter(|_| len > 0));
                }
                continue;
            }
            EventRecord::Mmap2(map) => work.all(
                [
                    map.address,
                    map.length,
                    map.page_offset,
                    map.path.len() as u64,
                ]
                .into_iter(),
            ),
            EventRecord::Comm(comm) => work.add(comm.name.len() as u64),
            EventRecord::Fork(task) => work.add(task.tid.cast_unsigned()),
            EventRecord::ContextSwitch(switch) => {
                work.add(matches!(switch, ContextSwitchRecord::Out { .. }))
            }
            _ => {}
        }
        let trailer = raw.common_data()?;
        work.items += 1;
        work.field(trailer.tid.map(i32::cast_unsigned));
        work.field(trailer.timestamp);
        work.field(trailer.cpu);
    }
    Ok(work)
}

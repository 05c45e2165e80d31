//! perf-event-data, the parser of perf-event2, through its visitor, which spares it a box.

use anyhow::{Context, Result};
use perf_event_data::endian::Native;
use perf_event_data::parse::{ParseConfig, Parser};
use perf_event_data::{Comm, Fork, Mmap2, RecordMetadata, Sample, Visitor};
use perf_event_open_sys2::bindings::{
    PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_SWITCH, perf_event_attr,
};
use perfev_record::{AttrView, Endian};

use super::floor::Framed;
use crate::Work;

/// The crate's form of a layout.
///
/// # Panics
///
/// If `attr` is no attr.
#[must_use]
pub fn config(attr: &[u8]) -> ParseConfig<Native> {
    let view = AttrView::new(attr, Endian::NATIVE).expect("the kernel took this attr");
    let mut attr = perf_event_attr::default();
    attr.sample_type = view.sample_type().bits();
    attr.read_format = view.read_format().bits();
    attr.sample_regs_user = view.sample_regs_user();
    attr.sample_regs_intr = view.sample_regs_intr();
    attr.set_sample_id_all(
        view.flags()
            .contains(perfev_record::AttrFlag::SAMPLE_ID_ALL)
            .into(),
    );
    attr.into()
}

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
        work.all(chain.iter().copied());
    }
}

struct Samples<'w, const CHAINS: bool>(&'w mut Work);

impl<'a, const CHAINS: bool> Visitor<'a> for Samples<'_, CHAINS> {
    type Output = ();

    fn visit_unimplemented(self, _: RecordMetadata) {}

    fn visit_sample(self, sample: Sample<'a>, _: RecordMetadata) {
        add_sample::<CHAINS>(self.0, &sample);
        self.0.field(sample.time());
    }
}

/// Sums one event's samples.
#[inline(never)]
pub fn samples<const CHAINS: bool>(config: &ParseConfig<Native>, mut bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    while let Some(record) = Framed::take(&mut bytes) {
        Parser::new(record.bytes, config.clone()).parse_record(Samples::<CHAINS>(&mut work))?;
    }
    Ok(work)
}

struct Mix<'w>(&'w mut Work);

impl<'a> Visitor<'a> for Mix<'_> {
    type Output = ();

    fn visit_unimplemented(self, metadata: RecordMetadata) {
        self.0.items += 1;
        self.0.field(metadata.sample_id().tid());
        self.0.field(metadata.sample_id().time());
        self.0.field(metadata.sample_id().cpu());
    }

    fn visit_sample(self, sample: Sample<'a>, _: RecordMetadata) {
        add_sample::<true>(self.0, &sample);
        self.0.field(sample.time());
        if let Some(registers) = sample.regs_user() {
            self.0.all(registers.regs.iter().copied());
        }
        if let Some(stack) = sample.stack_user() {
            self.0.add(stack.len() as u64);
            self.0.field(stack.first().copied());
        }
    }

    fn visit_mmap2(self, map: Mmap2<'a>, metadata: RecordMetadata) {
        self.0
            .all([map.addr, map.len, map.pgoff, map.filename.len() as u64].into_iter());
        self.visit_unimplemented(metadata);
    }

    fn visit_comm(self, comm: Comm<'a>, metadata: RecordMetadata) {
        self.0.add(comm.comm.len() as u64);
        self.visit_unimplemented(metadata);
    }

    fn visit_fork(self, task: Fork, metadata: RecordMetadata) {
        self.0.add(task.tid);
        self.visit_unimplemented(metadata);
    }

    fn visit_switch(self, metadata: RecordMetadata) {
        self.0
            .add(u32::from(metadata.misc()) & PERF_RECORD_MISC_SWITCH_OUT != 0);
        self.visit_unimplemented(metadata);
    }
}

/// Sums several events' samples and side records.
#[inline(never)]
pub fn mix(configs: &[(u64, ParseConfig<Native>)], mut bytes: &[u8]) -> Result<Work> {
    let mut work = Work::default();
    while let Some(record) = Framed::take(&mut bytes) {
        let config = record.event(configs).context("an unknown id")?;
        let mut parser = Parser::new(record.bytes, config.clone());
        if record.kind == PERF_RECORD_SWITCH {
            // `parse_record` takes this type for an unknown one, and fails on its empty body.
            Mix(&mut work).visit_switch(parser.parse_metadata()?.1);
        } else {
            parser.parse_record(Mix(&mut work))?;
        }
    }
    Ok(work)
}

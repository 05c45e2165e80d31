//! Decoding records that are already in memory.
//!
//! Every contender frames the records itself and sums every field. Each is a function of its own
//! that is never inlined, so that a profile shows it by name.

pub mod event_data;
pub mod event_reader;
pub mod floor;
pub mod ours;

use std::hint::black_box;

use anyhow::Result;
use perfev_record::{Endian, Layout, SampleFlag};

use crate::capture::{Capture, PLAIN, STACKS};
use crate::{Contest, Goal, Role, Row, Scale};

const EVENT_READER: &str = "linux-perf-event-reader 0.10.2";
const EVENT_DATA: &str = "perf-event-data 0.1.8";

fn input_size(scale: Scale) -> usize {
    scale.pick(64 << 20, 1 << 18)
}

fn contest<'a>(scale: Scale, times_peer: f64) -> Contest<'a> {
    Contest::new("record", scale.pick(21, 1))
        .goal(Goal::TimesPeer(times_peer))
        .goal(Goal::NoAllocation)
}

fn one_event<const CHAINS: bool>(
    scale: Scale,
    fields: SampleFlag,
    times_peer: f64,
    over_floor: f64,
) -> Result<Row> {
    let capture = Capture::samples(fields, input_size(scale))?;
    let (bytes, attr) = (|| black_box(&capture.bytes[..]), &capture.events[0].0);
    let layout = Layout::from_attr(attr, Endian::NATIVE)?;
    let (info, config) = (event_reader::parse_info(attr)?, event_data::config(attr));
    contest(scale, times_peer)
        .goal(Goal::WithinFloor(over_floor))
        .enter(Role::Ours, "perfev-record", |watch| {
            watch.time(|| ours::samples::<CHAINS>(black_box(&layout), bytes()))
        })
        .enter(Role::Floor, "a loop for this layout", |watch| {
            watch.time(|| floor::samples::<CHAINS>(bytes()))
        })
        .enter(Role::Peer, EVENT_READER, |watch| {
            watch.time(|| event_reader::samples::<CHAINS>(black_box(&info), bytes()))
        })
        .enter(Role::Peer, EVENT_DATA, |watch| {
            watch.time(|| event_data::samples::<CHAINS>(black_box(&config), bytes()))
        })
        .run()
}

/// Samples of 48 bytes.
pub fn plain(scale: Scale) -> Result<Row> {
    one_event::<false>(scale, PLAIN, 5.0, 1.4)
}

/// Samples with call chains of about 24 entries.
pub fn stacks(scale: Scale) -> Result<Row> {
    one_event::<true>(scale, STACKS, 2.1, 1.2)
}

/// Three events in one stream, with registers, stacks and side records.
pub fn mix(scale: Scale) -> Result<Row> {
    let capture = Capture::mix(input_size(scale))?;
    let (bytes, layouts) = (|| black_box(&capture.bytes[..]), capture.layouts()?);
    let (mut infos, mut configs) = (Vec::new(), Vec::new());
    for (attr, id) in &capture.events {
        infos.push((*id, event_reader::parse_info(attr)?));
        configs.push((*id, event_data::config(attr)));
    }
    contest(scale, 3.0)
        .enter(Role::Ours, "perfev-record", |watch| {
            watch.time(|| ours::mix(black_box(&layouts), bytes()))
        })
        .enter(Role::Peer, EVENT_READER, |watch| {
            watch.time(|| event_reader::mix(black_box(&infos), bytes()))
        })
        .enter(Role::Peer, EVENT_DATA, |watch| {
            watch.time(|| event_data::mix(black_box(&configs), bytes()))
        })
        .run()
}

//! Reading counters, and opening and closing them.
//!
//! The differences are a few percent of a system call, so there are many short rounds. The counters
//! are read while stopped: that gives them a known value, and is the kernel's quickest path, beside
//! which a library's own cost shows most. Every contender asks for the times enabled and running.

use std::hint::black_box;

use anyhow::{Result, ensure};
use perf_event_open::config::{Cpu, Opts, Proc};
use perf_event_open::count::{Counter as OpenCounter, group::CounterGroup};
use perf_event_open::event::sw::Software as OpenSoftware;
use perfev::events::Software;
use perfev::{Builder, Group};
use perfev_core::{Attr, Descriptor, Scope};
use perfev_record::{ReadFormat, SampleFlag};

use crate::capture::fault_attr;
use crate::faults::{Faults, on_one_cpu};
use crate::raw::RawEvent;
use crate::{Contest, Goal, Role, Row, Scale, Stopwatch, Work};

const RAW: &str = "the system calls";
const EVENT: &str = "perf-event 0.4.9";
const EVENT2: &str = "perf-event2 0.7.4";
const EVENT_OPEN: &str = "perf-event-open 0.7.0";

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);
const FAULTS: u64 = 100;
const MEMBERS: usize = 4;

fn counter_attr(format: ReadFormat) -> Attr {
    let mut attr = fault_attr(SampleFlag::empty());
    attr.set_sample_period(0).set_read_format(format.bits());
    attr
}

fn event() -> perf_event::Builder<'static> {
    perf_event::Builder::new().kind(perf_event::events::Software::PAGE_FAULTS)
}

fn event2() -> perf_event2::Builder<'static> {
    perf_event2::Builder::new(perf_event2::events::Software::PAGE_FAULTS)
}

fn event_open_options() -> Opts {
    let mut options = crate::drain::event_open_options();
    (
        options.stat_format.time_enabled,
        options.stat_format.time_running,
    ) = (true, true);
    options
}

fn event_open(options: &Opts) -> std::io::Result<OpenCounter> {
    OpenCounter::new(OpenSoftware::PageFault, (Proc::CURRENT, Cpu::ALL), options)
}

/// A turn that calls `step` `count` times, and sums what it gives.
fn repeated<E: Into<anyhow::Error>>(
    count: u64,
    mut step: impl FnMut() -> Result<u64, E>,
) -> impl FnMut(&mut Stopwatch) -> Result<Work> {
    move |watch| {
        let checksum =
            watch.time(|| (0..count).try_fold(0, |sum, _| step().map(|value| sum + value)));
        Ok(Work {
            items: count,
            checksum: checksum.map_err(Into::into)?,
        })
    }
}

/// Has a counter or group count [`FAULTS`] page faults.
macro_rules! count_faults {
    ($faults:ident, $($counter:ident),*) => {$(
        $counter.enable()?;
        $faults.cause(FAULTS as usize);
        $counter.disable()?;
    )*};
}

/// A step that reads a counter, less any faults that loading its own code added to the count.
fn counted<E: Into<anyhow::Error>>(
    events: usize,
    mut read: impl FnMut() -> Result<u64, E>,
) -> Result<impl FnMut() -> Result<u64, E>> {
    let (expected, found) = (FAULTS * events as u64, read().map_err(Into::into)?);
    ensure!(
        (expected..expected * 11 / 10).contains(&found),
        "counted {found} of {expected} faults"
    );
    Ok(move || read().map(|value| value - (found - expected)))
}

fn reads<'a>(scale: Scale) -> Contest<'a> {
    Contest::new("read", scale.pick(1001, 1))
        .goal(Goal::WithinFloor(1.03))
        .goal(Goal::NoAllocation)
}

/// One counter's value.
pub fn read_counter(scale: Scale) -> Result<Row> {
    on_one_cpu(|| {
        let faults = Faults::new();
        let mut ours = Builder::new(Software::PAGE_FAULTS).build()?;
        let raw = RawEvent::open(&counter_attr(TIMES), None)?;
        let (mut first, mut second, open) = (
            event().build()?,
            event2().build()?,
            event_open(&event_open_options())?,
        );
        count_faults!(faults, ours, raw, first, second, open);
        reads(scale)
            .enter(
                Role::Ours,
                "perfev",
                repeated(500, counted(1, || ours.read())?),
            )
            .enter(
                Role::Floor,
                RAW,
                repeated(500, counted(1, || raw.read().map(|[value, _, _]| value))?),
            )
            .enter(
                Role::Peer,
                EVENT,
                repeated(500, counted(1, || first.read())?),
            )
            .enter(
                Role::Peer,
                EVENT2,
                repeated(500, counted(1, || second.read())?),
            )
            .enter(
                Role::Peer,
                EVENT_OPEN,
                repeated(500, counted(1, || open.stat().map(|stat| stat.count))?),
            )
            .run()
    })
}

/// The values of four counters, under a leader that counts nothing, as the peers' groups have.
pub fn read_group(scale: Scale) -> Result<Row> {
    on_one_cpu(|| {
        let faults = Faults::new();
        let mut attr = counter_attr(TIMES | ReadFormat::GROUP | ReadFormat::ID);
        let raw = RawEvent::open(
            attr.clone().set_config(perfev_sys::PERF_COUNT_SW_DUMMY),
            None,
        )?;
        attr.set_disabled(false);
        let mut options = event_open_options();
        (options.stat_format.id, options.stat_format.siblings) = (true, true);
        let mut open = CounterGroup::from(OpenCounter::new(
            OpenSoftware::Dummy,
            (Proc::CURRENT, Cpu::ALL),
            options,
        )?);
        let mut sibling = perf_event_open::config::sibling::Opts::default();
        (sibling.exclude.kernel, sibling.exclude.hv, sibling.enable) = (true, true, true);
        let (mut ours, mut first, mut second) = (
            Group::new()?,
            perf_event::Group::new()?,
            perf_event2::Group::new()?,
        );
        let mut members = Vec::new();
        for _ in 0..MEMBERS {
            open.add(OpenSoftware::PageFault, &sibling)?;
            members.push((
                ours.add(&Builder::new(Software::PAGE_FAULTS))?,
                RawEvent::open(&attr, Some(&raw))?,
                event().group(&mut first).build()?,
                second.add(&event2())?,
            ));
        }
        count_faults!(faults, ours, raw, first, second, open);

        let ours = || {
            ours.read()
                .map(|data| data.iter().map(|entry| entry.value()).sum())
        };
        let raw = || {
            raw.read::<{ 5 + 2 * MEMBERS }>()
                .map(|words| words[5..].iter().step_by(2).sum())
        };
        let first = || {
            first
                .read()
                .map(|counts| counts.iter().map(|(_, value)| value).sum())
        };
        let second = || {
            second
                .read()
                .map(|data| data.iter().map(|entry| entry.value()).sum())
        };
        let open = || {
            open.leader()
                .stat()
                .map(|stat| stat.siblings.iter().map(|entry| entry.count).sum())
        };
        reads(scale)
            .enter(Role::Ours, "perfev", repeated(500, counted(MEMBERS, ours)?))
            .enter(Role::Floor, RAW, repeated(500, counted(MEMBERS, raw)?))
            .enter(Role::Peer, EVENT, repeated(500, counted(MEMBERS, first)?))
            .enter(Role::Peer, EVENT2, repeated(500, counted(MEMBERS, second)?))
            .enter(
                Role::Peer,
                EVENT_OPEN,
                repeated(500, counted(MEMBERS, open)?),
            )
            .run()
    })
}

/// Opening one counter and closing it again. The checksum is the number of successes.
pub fn open_close(scale: Scale) -> Result<Row> {
    fn opened<T>(counter: T) -> u64 {
        drop(black_box(counter));
        1
    }
    on_one_cpu(|| {
        let (attr, options) = (counter_attr(TIMES), event_open_options());
        // The first event of its kind makes the kernel patch its own code, which would dwarf the rest.
        let _first = RawEvent::open(&attr, None)?;
        Contest::new("open", scale.pick(301, 1))
            .goal(Goal::WithinFloor(1.05))
            .enter(
                Role::Ours,
                "perfev",
                repeated(100, || {
                    Builder::new(Software::PAGE_FAULTS).build().map(opened)
                }),
            )
            .enter(
                Role::Extra,
                "perfev-core",
                repeated(100, || {
                    Descriptor::open(&attr, Scope::this_thread(), None).map(opened)
                }),
            )
            .enter(
                Role::Floor,
                RAW,
                repeated(100, || RawEvent::open(&attr, None).map(opened)),
            )
            .enter(
                Role::Peer,
                EVENT,
                repeated(100, || event().build().map(opened)),
            )
            .enter(
                Role::Peer,
                EVENT2,
                repeated(100, || event2().build().map(opened)),
            )
            .enter(
                Role::Peer,
                EVENT_OPEN,
                repeated(100, || event_open(&options).map(opened)),
            )
            .run()
    })
}

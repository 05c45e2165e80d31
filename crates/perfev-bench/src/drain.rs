//! Draining and decoding a full ring.
//!
//! Each contender opens its own event, and has the same page faults fill its ring just before its
//! turn. Timestamps differ between rings, so they are summed apart from the checksum.

use std::hint::black_box;

use anyhow::{Context, Result, bail};
use perf_event_open::config::{CallChain, Cpu, Opts, Proc, SampleOn};
use perf_event_open::sample::record::{Record as OpenRecord, sample};
use perfev::events::Software;
use perfev::{Builder, Sampler};
use perfev_record::{Record, SampleFlag};

use crate::capture::{PLAIN, RING_BYTES, STACKS, fault_attr};
use crate::decode::{event_data, floor, ours};
use crate::faults::{Faults, MAX_FRAMES, on_one_cpu};
use crate::raw::RawRing;
use crate::{Clock, Contest, Goal, Role, Row, Scale, Stopwatch, Work};

/// Samples of 48 bytes.
pub fn plain(scale: Scale) -> Result<Row> {
    on_one_cpu(|| contest::<false>(scale, PLAIN, 48, 10.0))
}

/// Samples with call chains of about 24 entries.
pub fn stacks(scale: Scale) -> Result<Row> {
    on_one_cpu(|| contest::<true>(scale, STACKS, 256, 4.5))
}

/// An event with its ring.
trait Contender {
    fn switch(&mut self, on: bool) -> Result<()>;

    /// Gives the work, and the sum of the timestamps.
    fn drain<const CHAINS: bool>(&mut self) -> Result<(Work, u64)>;
}

fn turns<const CHAINS: bool>(
    mut contender: impl Contender,
    faults: &Faults,
    count: usize,
) -> impl FnMut(&mut Stopwatch) -> Result<Work> {
    move |watch| {
        let mut found = 0;
        // The kernel may add a fault of its own, as when it has moved or reclaimed a page.
        for _ in 0..5 {
            contender.switch(true)?;
            faults.cause(count);
            contender.switch(false)?;
            *watch = Stopwatch::new(Clock::Cpu);
            let (work, times) = watch.time(|| black_box(&mut contender).drain::<CHAINS>())?;
            found = work.items;
            if found == count as u64 && times != 0 {
                return Ok(work);
            }
        }
        bail!("{found} samples of {count} faults")
    }
}

fn contest<const CHAINS: bool>(
    scale: Scale,
    fields: SampleFlag,
    record_size: usize,
    times_peer: f64,
) -> Result<Row> {
    let (faults, count) = (Faults::new(), (RING_BYTES - 4096) / record_size);
    let ours = Builder::new(Software::PAGE_FAULTS)
        .sample(fields)
        .sample_period(1)
        .sample_max_stack(MAX_FRAMES)
        .build_sampler(RING_BYTES)?;
    let floor = RawRing::open(&fault_attr(fields))?;
    Contest::new("record", scale.pick(51, 1))
        .goal(Goal::TimesPeer(times_peer))
        .goal(Goal::NoAllocation)
        .enter(Role::Ours, "perfev", turns::<CHAINS>(ours, &faults, count))
        .enter(
            Role::Floor,
            "a loop for this layout",
            turns::<CHAINS>(floor, &faults, count),
        )
        .enter(
            Role::Peer,
            "perf-event-open 0.7.0",
            turns::<CHAINS>(EventOpen::new(CHAINS)?, &faults, count),
        )
        .enter(
            Role::Peer,
            "perf-event2 0.7.4",
            turns::<CHAINS>(event2(fields)?, &faults, count),
        )
        .run()
}

impl Contender for Sampler {
    fn switch(&mut self, on: bool) -> Result<()> {
        Ok(if on { self.enable() } else { self.disable() }?)
    }

    #[inline(never)]
    fn drain<const CHAINS: bool>(&mut self) -> Result<(Work, u64)> {
        let (mut work, mut times) = (Work::default(), Work::default());
        for record in self.batch().records() {
            if let Record::Sample(sample) = record? {
                ours::add_sample::<CHAINS>(&mut work, &sample);
                times.field(sample.time());
            }
        }
        Ok((work, times.checksum))
    }
}

impl Contender for RawRing {
    fn switch(&mut self, on: bool) -> Result<()> {
        Ok(if on {
            self.event.enable()
        } else {
            self.event.disable()
        }?)
    }

    #[inline(never)]
    fn drain<const CHAINS: bool>(&mut self) -> Result<(Work, u64)> {
        let (mut work, mut times) = (Work::default(), Work::default());
        RawRing::drain(self, |record| {
            if record.kind == perfev_sys::PERF_RECORD_SAMPLE {
                times.field(floor::add_sample::<CHAINS>(&mut work, record.bytes));
            }
        });
        Ok((work, times.checksum))
    }
}

fn event2(fields: SampleFlag) -> Result<perf_event2::Sampler> {
    let mut builder = perf_event2::Builder::new(perf_event2::events::Software::PAGE_FAULTS);
    builder
        .sample(perf_event2::SampleFlag::from_bits_retain(fields.bits()))
        .sample_period(1);
    builder
        .exclude_callchain_kernel(true)
        .sample_max_stack(MAX_FRAMES);
    Ok(builder.build()?.sampled(RING_BYTES)?)
}

impl Contender for perf_event2::Sampler {
    fn switch(&mut self, on: bool) -> Result<()> {
        Ok(if on { self.enable() } else { self.disable() }?)
    }

    #[inline(never)]
    fn drain<const CHAINS: bool>(&mut self) -> Result<(Work, u64)> {
        let (mut work, mut times) = (Work::default(), Work::default());
        while let Some(record) = self.next_record() {
            if let perf_event_data::Record::Sample(sample) = record.parse_record()? {
                event_data::add_sample::<CHAINS>(&mut work, &sample);
                times.field(sample.time());
            }
        }
        Ok((work, times.checksum))
    }
}

/// perf-event-open's options for counting user mode alone, as the others do by default.
pub(crate) fn event_open_options() -> Opts {
    let mut options = Opts::default();
    (options.exclude.kernel, options.exclude.hv) = (true, true);
    options
}

struct EventOpen {
    counter: perf_event_open::count::Counter,
    sampler: perf_event_open::sample::Sampler,
}

impl EventOpen {
    fn new(chains: bool) -> Result<Self> {
        let mut options = event_open_options();
        options.sample_on = SampleOn::Count(1);
        let (id, format) = (&mut options.record_id_format, &mut options.sample_format);
        (id.task, id.time, id.cpu, format.code_addr, format.period) =
            (true, true, true, true, true);
        format.call_chain = chains.then_some(CallChain {
            exclude_user: false,
            exclude_kernel: true,
            defer_user: false,
            max_stack_frames: MAX_FRAMES,
        });
        let event = perf_event_open::event::sw::Software::PageFault;
        let counter =
            perf_event_open::count::Counter::new(event, (Proc::CURRENT, Cpu::ALL), options)?;
        let sampler = counter.sampler((RING_BYTES / perfev_testkit::page_size()).ilog2() as u8)?;
        Ok(Self { counter, sampler })
    }
}

impl Contender for EventOpen {
    fn switch(&mut self, on: bool) -> Result<()> {
        Ok(if on {
            self.counter.enable()
        } else {
            self.counter.disable()
        }?)
    }

    #[inline(never)]
    fn drain<const CHAINS: bool>(&mut self) -> Result<(Work, u64)> {
        let (mut work, mut times) = (Work::default(), Work::default());
        for (_, record) in self.sampler.iter().context("the ring is being read")? {
            let OpenRecord::Sample(sample) = record else {
                continue;
            };
            work.items += 1;
            work.field(sample.code_addr.map(|(ip, _)| ip));
            work.field(sample.record_id.task.as_ref().map(|task| task.pid));
            work.field(sample.record_id.task.as_ref().map(|task| task.tid));
            work.field(sample.record_id.cpu);
            work.field(sample.period);
            times.field(sample.record_id.time);
            for part in sample.call_chain.iter().flatten() {
                if let sample::CallChain::User(addresses) = part {
                    work.add(perfev_sys::PERF_CONTEXT_USER);
                    work.all(addresses.iter().copied());
                }
            }
        }
        Ok((work, times.checksum))
    }
}

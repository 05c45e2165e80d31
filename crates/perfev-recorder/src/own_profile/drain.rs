//! From the process's own rings to its profile.

use std::time::{Duration, Instant, SystemTime};

use perfev::events::Software;
use perfev::record::{Endian, Layouts, RawRecords};
use perfev::{Builder, Caveat, Clock, CpuSet, ErrorKind, Record, SampleFlag, Sampler, Target};
use perfev_profile::{Event, Options, Profiler, UNWIND_REGISTERS, UnnamedProfile};

use super::{SelfProfilerBuilder, labels};
use crate::fields::REGISTERS_OF_LEAVES;
use crate::{CallGraph, Error, Result, clock};

const MAX_HERTZ: u64 = 10_000;
/// Rings shrink to this where the locked memory that a user may have is used up.
const SMALLEST_RING_BYTES: usize = 128 << 10;
/// What every user may lock for each CPU.
const RING_BYTES: usize = 512 << 10;
const LARGEST_RING_BYTES: usize = 2 << 20;
const RING_BYTES_OVER_ALL_CPUS: usize = 32 << 20;
/// A sample with the kernel's 127 frames, but without stack memory.
const SAMPLE_BYTES: usize = 1200;
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Drain {
    sampler: Sampler,
    profiler: Profiler,
    labels: labels::Reader,
    /// One moment on both clocks.
    origin: (u64, Instant),
    /// Records that were written during the last round, and wait for the next.
    held: Vec<u8>,
    layouts: Layouts,
    bytes_a_second: f64,
    /// Kept for the next caller of [`Self::take`].
    failure: Option<Error>,
}

impl Drain {
    pub(super) fn start(settings: &SelfProfilerBuilder) -> Result<Self> {
        let (mut sampler, sample_bytes) = open(settings)?;
        let mut profiler = Profiler::new(Options::new().debug_info(settings.debug_info));
        profiler.add_event(Event::with_attr("cpu", sampler.events()[0].attr_view()));
        let (labels, origin) = (labels::Reader::new(), origin());
        profiler.advance_to(origin.0);
        sampler.enable()?;
        profiler
            .attach(std::process::id())
            .map_err(Error::Process)?;
        Ok(Self {
            layouts: sampler.layouts().clone(),
            sampler,
            profiler,
            labels,
            origin,
            held: Vec::new(),
            bytes_a_second: sample_bytes as f64 * settings.hertz as f64,
            failure: None,
        })
    }

    /// The time in which a busy CPU fills a quarter of its ring.
    pub(super) fn interval(&self) -> Duration {
        let seconds = self.sampler.ring_bytes() as f64 / 4.0 / self.bytes_a_second;
        Duration::from_secs_f64(seconds).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }

    pub(super) fn samples_the_kernel(&self) -> bool {
        !self.sampler.events()[0].attr().exclude_kernel()
    }

    pub(super) fn caveats(&self) -> Vec<Caveat> {
        self.sampler.caveats()
    }

    pub(super) fn drain(&mut self) {
        if let Err(error) = self.try_drain() {
            self.failure.get_or_insert(error);
        }
    }

    /// Takes the records up to now, in order. A later one may depend on a record that another ring
    /// gets after it was read, such as a sample on a new mapping.
    fn try_drain(&mut self) -> Result<()> {
        let began = Instant::now();
        let now = self.origin.0 + (began - self.origin.1).as_nanos() as u64;
        let (held, mut batch) = (std::mem::take(&mut self.held), self.sampler.batch());
        let earlier = RawRecords::new(&held, Endian::NATIVE).collect::<Result<Vec<_>, _>>()?;
        let mut records = batch.raw_records().collect::<Result<Vec<_>, _>>()?;
        records.extend(earlier);
        records.sort_by_cached_key(|&raw| self.layouts.time(raw));
        for raw in records {
            if self.layouts.time(raw) > Some(now) {
                self.held.extend(raw.bytes());
                continue;
            }
            let (_, record) = self.layouts.parse(raw)?;
            if let Record::Sample(sample) = &record
                && let Some((tid, time)) = sample.tid().zip(sample.time())
            {
                let at = self.origin.1 + Duration::from_nanos(time.saturating_sub(self.origin.0));
                self.profiler.set_labels(tid, labels::of_thread(tid, at));
            }
            self.profiler.push(0, &record);
        }
        self.profiler.advance_to(now);
        self.labels.advance_to(began);
        Ok(())
    }

    pub(super) fn take(&mut self) -> Result<UnnamedProfile> {
        self.drain();
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        self.profiler.set_lost(self.sampler.lost()?);
        self.profiler.set_end_time(SystemTime::now());
        Ok(self.profiler.take_unnamed())
    }
}

/// Of several tries, the one with the least time between its two readings.
fn origin() -> (u64, Instant) {
    let read = || (clock::now(Clock::MONOTONIC).unwrap_or(0), Instant::now());
    let first = read();
    let lag = |&(time, instant): &(u64, Instant)| {
        (instant - first.1).as_nanos() as i128 - i128::from(time)
    };
    (0..4).map(|_| read()).min_by_key(lag).unwrap_or(first)
}

/// Also gives the most that a sample takes of a ring.
fn open(settings: &SelfProfilerBuilder) -> Result<(Sampler, usize)> {
    if !(1..=MAX_HERTZ).contains(&settings.hertz) {
        return Err(Error::settings(format!(
            "a profiler takes 1 to {MAX_HERTZ} samples a second"
        )));
    }
    let mut event = Builder::new(Software::CPU_CLOCK);
    event
        .sample_period(1_000_000_000 / settings.hertz)
        .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::CALLCHAIN)
        .clockid(Some(Clock::MONOTONIC))
        .exclude_kernel(false)
        .mmap(true)
        .mmap2(true)
        .build_id(!crate::plan::kernel_lacks_build_ids())
        .comm(true)
        .task(true);
    let (sample_bytes, mut ring_bytes) = match settings.call_graph {
        CallGraph::FramePointers(limit) => {
            event
                .sample_max_stack(limit.unwrap_or(0))
                .sample_regs_user(REGISTERS_OF_LEAVES);
            (SAMPLE_BYTES, RING_BYTES)
        }
        CallGraph::Dwarf(bytes) | CallGraph::Unwound(bytes) => {
            event
                .exclude_callchain_user(true)
                .sample_regs_user(UNWIND_REGISTERS)
                .sample_stack_user(bytes);
            let share = RING_BYTES_OVER_ALL_CPUS / CpuSet::online()?.len().next_power_of_two();
            (
                SAMPLE_BYTES + bytes as usize,
                share.clamp(RING_BYTES, LARGEST_RING_BYTES),
            )
        }
        CallGraph::Lbr => {
            return Err(Error::settings(
                "a clock's samples have no LBR; use unwinding or frame pointers",
            ));
        }
    };
    loop {
        let built = Sampler::builder()
            .event(&event)
            .target(Target::this_process())
            .ring_bytes(ring_bytes)
            .describe_existing(false)
            .build();
        match built.as_ref().map_err(perfev::Error::kind) {
            Err(ErrorKind::PermissionDenied) if !event.attr().exclude_kernel() => {
                event.exclude_kernel(true);
            }
            Err(ErrorKind::ResourceLimit) if ring_bytes > SMALLEST_RING_BYTES => ring_bytes /= 2,
            _ => return Ok((built?, sample_bytes)),
        }
    }
}

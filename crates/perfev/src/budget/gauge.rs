//! Counts one call of a closure, less the cost of counting.

use std::hint::black_box;

use super::preload;
use crate::event::Software;
use crate::{Builder, Caveat, Counter, Error, ErrorKind, Record, Result, Sampler};

/// The first pays for cold code and any may be interrupted, so the least of them is the overhead.
const EMPTY_RUNS: usize = 4;
/// A switch record's header, and the id that a sampler may add.
const SWITCH_RECORD_BYTES: usize = 16;
/// Preemptions are recorded too, though they do not count.
const ROOM_FOR_PREEMPTIONS: u64 = 2_000;
/// Each CPU has a ring, and this much for each is what an ordinary user may lock by default.
const MAX_RING_BYTES: u64 = 512 << 10;

#[derive(Debug)]
pub(super) enum Gauge {
    Counter(Counter),
    VoluntarySwitches(Box<Sampler>),
}

impl Gauge {
    pub(super) fn counter(builder: &Builder) -> Result<Self> {
        let counter = builder.clone().inherit(true).enabled(false).build()?;
        Ok(Self::Counter(counter))
    }

    pub(super) fn voluntary_switches(most: u64) -> Result<Self> {
        let ring_bytes = most
            .saturating_add(ROOM_FOR_PREEMPTIONS)
            .saturating_mul(2 * SWITCH_RECORD_BYTES as u64)
            .min(MAX_RING_BYTES);
        let sampler = Builder::new(Software::DUMMY)
            .inherit(true)
            .context_switch(true)
            .build_sampler(ring_bytes as usize)?;
        Ok(Self::VoluntarySwitches(Box::new(sampler)))
    }

    pub(super) fn measure<T>(mut self, work: impl FnOnce() -> T) -> Result<(T, u64)> {
        preload::code();
        preload::stack();
        let mut overhead = u64::MAX;
        for _ in 0..EMPTY_RUNS {
            overhead = overhead.min(self.count(|| ())?.1);
        }
        let (value, count) = self.count(work)?;
        Ok((value, count.saturating_sub(overhead)))
    }

    /// Every closure gets the same instructions around it: this is never inlined, and only pointers
    /// pass through `black_box`, which keeps the work between the two switches.
    #[inline(never)]
    fn count<T>(&mut self, mut work: impl FnOnce() -> T) -> Result<(T, u64)> {
        self.start()?;
        black_box(&raw mut work);
        let value = work();
        black_box(&raw const value);
        let count = self.stop();
        Ok((value, count?))
    }

    #[inline(never)]
    fn start(&mut self) -> Result<()> {
        match self {
            Self::Counter(counter) => {
                counter.reset()?;
                counter.enable()
            }
            Self::VoluntarySwitches(sampler) => sampler.enable(),
        }
    }

    #[inline(never)]
    fn stop(&mut self) -> Result<u64> {
        match self {
            Self::Counter(counter) => {
                counter.disable()?;
                counter.read()
            }
            Self::VoluntarySwitches(sampler) => {
                sampler.disable()?;
                drain_voluntary_switches(sampler)
            }
        }
    }
}

fn drain_voluntary_switches(sampler: &mut Sampler) -> Result<u64> {
    let (mut records, mut voluntary) = (0, 0);
    for record in sampler.batch().records() {
        records += 1;
        if let Record::Switch(switch) = record? {
            voluntary += u64::from(switch.is_out() && !switch.is_preempted());
        }
    }
    let loss_may_be_hidden = sampler.caveats().contains(&Caveat::LostCountMayLag)
        && (records + 1) * SWITCH_RECORD_BYTES >= sampler.ring_bytes();
    if sampler.lost()? == 0 && !loss_may_be_hidden {
        return Ok(voluntary);
    }
    let cause =
        format!("there were at least {voluntary}, and then no room to record more switches");
    Err(Error::new(ErrorKind::ResourceLimit, cause)
        .with_hint("measure less work, or count every switch with Software::CONTEXT_SWITCHES"))
}

//! Each measured thread's own counters, which stay enabled and are only read.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Instant;

use perfev_core::ForkMark;

use super::meter::Events;
use crate::{Error, ErrorKind, LocalGroup, ReadMethod, Result};

thread_local! {
    static OPEN: RefCell<Vec<Rc<ThreadCounters>>> = const { RefCell::new(Vec::new()) };
}

/// One meter's events on one thread. Nothing is borrowed between reads, so stretches may nest.
#[derive(Debug)]
pub(super) struct ThreadCounters {
    meter: Weak<Events>,
    sources: RefCell<(LocalGroup, Option<WallClocks>)>,
    resets: Cell<u64>,
    process: ForkMark,
}

/// Puts `duration_time` among the counts.
#[derive(Debug)]
struct WallClocks {
    places: Box<[usize]>,
    zero: Instant,
    totals: Box<[u64]>,
}

impl WallClocks {
    fn fill_in(&mut self, counts: &[u64]) -> &[u64] {
        self.totals.copy_from_slice(counts);
        for &place in &self.places {
            self.totals[place] = self.zero.elapsed().as_nanos() as u64;
        }
        &self.totals
    }
}

/// How many resets preceded a stretch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start(u64);

impl ThreadCounters {
    pub(super) fn open(meter: &Arc<Events>) -> Result<Self> {
        let mut group = LocalGroup::open(&meter.builders)?;
        group.enable()?;
        let clocks = (!meter.wall_clocks.is_empty()).then(|| WallClocks {
            places: meter.wall_clocks.clone(),
            zero: Instant::now(),
            totals: vec![0; meter.builders.len()].into(),
        });
        Ok(Self {
            meter: Arc::downgrade(meter),
            sources: RefCell::new((group, clocks)),
            resets: Cell::new(0),
            process: ForkMark::new(),
        })
    }

    /// The calling thread's counters for `meter`, which are opened if need be.
    #[inline]
    pub(super) fn of(meter: &Arc<Events>) -> Result<Rc<Self>> {
        let find_or_open = |open: &RefCell<Vec<Rc<Self>>>| {
            let mut open = open.borrow_mut();
            if open
                .first()
                .is_some_and(|first| first.process.is_in_child())
            {
                // They count the parent. A daemon may have closed their descriptors already.
                mem::forget(mem::take(&mut *open));
            }
            open.retain(|counters| counters.meter.strong_count() > 0);
            let is_ours = |counters: &&Rc<Self>| counters.meter.as_ptr() == Arc::as_ptr(meter);
            if let Some(counters) = open.iter().find(is_ours) {
                return Ok(Rc::clone(counters));
            }
            let counters = Rc::new(Self::open(meter)?);
            open.push(Rc::clone(&counters));
            Ok(counters)
        };
        OPEN.try_with(find_or_open).unwrap_or_else(|_| {
            let cause = "the thread is exiting, and has closed its counters";
            Err(Error::new(ErrorKind::Other, cause))
        })
    }

    pub(super) fn read_method(&self) -> ReadMethod {
        self.sources.borrow().0.read_method()
    }

    /// The totals since the opening, or since the last reset.
    #[inline]
    pub(super) fn read(&self, totals: &mut [u64]) -> Result<()> {
        self.with_totals(|now| totals.copy_from_slice(now))
    }

    #[inline(always)]
    fn with_totals(&self, take: impl FnOnce(&[u64])) -> Result<()> {
        let (group, clocks) = &mut *self.sources.borrow_mut();
        let counts = group.read()?;
        take(
            clocks
                .as_mut()
                .map_or(counts, |clocks| clocks.fill_in(counts)),
        );
        Ok(())
    }

    pub(super) fn start(&self, totals: &mut [u64]) -> Result<Start> {
        // Time that the group missed earlier is no fault of this stretch's.
        if self.read(totals).is_err() {
            self.resets.set(self.resets.get() + 1);
            self.sources.borrow_mut().0.reset()?;
            self.read(totals)?;
        }
        Ok(Start(self.resets.get()))
    }

    /// Gives `take` the totals at the end of a stretch. After an error they mean nothing.
    #[inline(always)]
    pub(super) fn finish(&self, start: Start, take: impl FnOnce(&[u64])) -> Result<()> {
        match self.with_totals(take) {
            Ok(()) if start.0 == self.resets.get() => Ok(()),
            outcome => Err(why_unfinished(outcome.err())),
        }
    }
}

#[cold]
fn why_unfinished(error: Option<Error>) -> Error {
    match error {
        Some(error) if !matches!(error.kind(), ErrorKind::TimeShared | ErrorKind::NeverRan) => {
            error
        }
        // The group missed time during this stretch, which a nested one may have met first.
        _ => Error::new(
            ErrorKind::TimeShared,
            "the events were off the PMU for some of the time, so there is no exact count",
        )
        .with_hint("count fewer events, and share one meter"),
    }
}

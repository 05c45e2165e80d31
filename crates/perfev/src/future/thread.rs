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
    group: RefCell<LocalGroup>,
    resets: Cell<u64>,
    /// The places of `duration_time` among the counts, and its zero.
    wall_clocks: (Box<[usize]>, Instant),
    process: ForkMark,
}

/// How many resets preceded a stretch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start(u64);

impl ThreadCounters {
    pub(super) fn open(meter: &Arc<Events>) -> Result<Self> {
        let mut group = LocalGroup::open(&meter.builders)?;
        group.enable()?;
        Ok(Self {
            meter: Arc::downgrade(meter),
            group: RefCell::new(group),
            resets: Cell::new(0),
            wall_clocks: (meter.wall_clocks.clone(), Instant::now()),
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
        self.group.borrow().read_method()
    }

    /// The totals since the opening, or since the last reset.
    #[inline]
    pub(super) fn read(&self, totals: &mut [u64]) -> Result<()> {
        totals.copy_from_slice(self.group.borrow_mut().read()?);
        let (places, zero) = &self.wall_clocks;
        for &place in places {
            totals[place] = zero.elapsed().as_nanos() as u64;
        }
        Ok(())
    }

    pub(super) fn start(&self, totals: &mut [u64]) -> Result<Start> {
        // Time that the group missed earlier is no fault of this stretch's.
        if self.read(totals).is_err() {
            self.resets.set(self.resets.get() + 1);
            self.group.borrow_mut().reset()?;
            self.read(totals)?;
        }
        Ok(Start(self.resets.get()))
    }

    #[inline]
    pub(super) fn finish(&self, start: Start, totals: &mut [u64]) -> Result<()> {
        match self.read(totals) {
            Ok(()) if start.0 == self.resets.get() => Ok(()),
            Err(error) if !matches!(error.kind(), ErrorKind::TimeShared | ErrorKind::NeverRan) => {
                Err(error)
            }
            // The group missed time during this stretch, which a nested one may have met first.
            _ => Err(Error::new(
                ErrorKind::TimeShared,
                "the events were off the PMU for some of the time, so there is no exact count",
            )
            .with_hint("count fewer events, and share one meter")),
        }
    }
}

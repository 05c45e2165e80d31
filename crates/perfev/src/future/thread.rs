//! Each polling thread's own counters, which stay enabled and are only read.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use crate::{Builder, Error, ErrorKind, LocalGroup, ReadMethod, Result};

thread_local! {
    static OPEN: RefCell<Vec<Rc<ThreadCounters>>> = const { RefCell::new(Vec::new()) };
}

/// One meter's events on one thread. Nothing is borrowed during a poll, so polls may nest.
pub(super) struct ThreadCounters {
    meter: Weak<[Builder]>,
    group: RefCell<LocalGroup>,
    resets: Cell<u64>,
}

/// How many resets preceded a poll.
pub(super) struct Mark(u64);

impl ThreadCounters {
    pub(super) fn open(meter: &Arc<[Builder]>) -> Result<Self> {
        let mut group = LocalGroup::open(meter.iter())?;
        group.enable()?;
        Ok(Self {
            meter: Arc::downgrade(meter),
            group: RefCell::new(group),
            resets: Cell::new(0),
        })
    }

    /// The calling thread's counters for `meter`, which are opened if need be.
    pub(super) fn of(meter: &Arc<[Builder]>) -> Result<Rc<Self>> {
        let find_or_open = |open: &RefCell<Vec<Rc<Self>>>| {
            let mut open = open.borrow_mut();
            open.retain(|counters| counters.meter.strong_count() > 0);
            let is_ours =
                |counters: &&Rc<Self>| std::ptr::addr_eq(counters.meter.as_ptr(), &**meter);
            if let Some(counters) = open.iter().find(is_ours) {
                return Ok(Rc::clone(counters));
            }
            let counters = Rc::new(Self::open(meter)?);
            open.push(Rc::clone(&counters));
            Ok(counters)
        };
        OPEN.try_with(find_or_open).unwrap_or_else(|_| {
            let cause = "the future was polled while its thread was exiting";
            Err(Error::new(ErrorKind::Other, cause))
        })
    }

    pub(super) fn read_method(&self) -> ReadMethod {
        self.group.borrow().read_method()
    }

    pub(super) fn start(&self, counts: &mut [u64]) -> Result<Mark> {
        let mut group = self.group.borrow_mut();
        match group.read() {
            Ok(now) => counts.copy_from_slice(now),
            // Time that the group missed before this poll is no fault of this future's.
            Err(_) => {
                self.resets.set(self.resets.get() + 1);
                group.reset()?;
                counts.copy_from_slice(group.read()?);
            }
        }
        Ok(Mark(self.resets.get()))
    }

    pub(super) fn finish(&self, mark: Mark, add: impl FnOnce(&[u64])) -> Result<()> {
        match self.group.borrow_mut().read() {
            Ok(now) if mark.0 == self.resets.get() => {
                add(now);
                Ok(())
            }
            Err(error) if !matches!(error.kind(), ErrorKind::TimeShared | ErrorKind::NeverRan) => {
                Err(error)
            }
            // The group missed time during this poll, which a nested poll may have met first.
            _ => Err(Error::new(
                ErrorKind::TimeShared,
                "the events were off the PMU for some of a poll, so there is no exact count",
            )
            .with_hint("count fewer events, and share one meter between futures")),
        }
    }
}

//! The events of one future, on any runtime.
//!
//! A [`Meter`] reads the polling thread's counters before and after each poll and adds up the
//! differences. The counts follow a task from thread to thread, and leave out the other tasks
//! that share those threads.
//!
//! ```
//! use perfev::events::Software;
//! use perfev::future::Meter;
//! # perfev_testkit::require!(PerfEvents);
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//!
//! let meter = Meter::new([Software::PAGE_FAULTS, Software::TASK_CLOCK])?;
//! let task = tokio::spawn(meter.count(async { vec![1u8; 1 << 20] }));
//! let (_buffer, counts) = task.await?;
//! let counts = counts?;
//! println!("{} faults and {} ns in {} polls", counts[0], counts[1], counts.polls());
//! # assert!(counts[0] > 0 && counts[1] > 0);
//! # Ok::<(), std::io::Error>(()) })?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # What it cannot see
//!
//! Only what runs inside the future's `poll`, on the polling thread, is counted. That leaves out:
//!
//! - tasks that it spawns: wrap each of them too;
//! - work that it hands to other threads, such as `spawn_blocking`, and so `tokio::fs`;
//! - the runtime's scheduler, timers and I/O driver;
//! - making the future, and dropping it.
//!
//! # Cost
//!
//! Each poll takes two reads, of which a little is counted with it. They need no system call if
//! all of the events are hardware events and the machine [allows it](crate::ReadMethod). A thread
//! opens the meter's events at its first poll, one descriptor each, so make one meter and clone it.

mod counts;
mod meter;
mod thread;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

pub use counts::PollCounts;
pub use meter::{Mark, Meter, PerThreadCounter};
use thread::ThreadCounters;

use crate::Result;

impl Meter {
    /// Wraps `future`, so that its output comes with its counts.
    pub fn count<F: IntoFuture>(&self, future: F) -> Counted<F::IntoFuture> {
        Counted {
            future: Box::pin(future.into_future()),
            meter: self.clone(),
            totals: vec![0; 2 * self.names().len()].into(),
            counts: Ok(PollCounts::zero(&self.events)),
        }
    }
}

/// A future whose polls are counted, from [`Meter::count`].
///
/// A failure to count never stops the inner future. Its output then comes with the error: a
/// thread could not open the events, or they [lost the PMU](crate::ErrorKind::TimeShared) to
/// others during a poll. A counted future that awaits another includes the other's counts.
#[must_use = "futures do nothing unless polled"]
pub struct Counted<F> {
    future: Pin<Box<F>>,
    meter: Meter,
    /// Those before a poll, then those after it.
    totals: Box<[u64]>,
    counts: Result<PollCounts>,
}

impl<F> Counted<F> {
    /// The counts so far. To have them after a timeout or a `select!`, await `&mut` this future.
    ///
    /// # Errors
    ///
    /// If any poll could not be counted exactly.
    pub fn counts(&self) -> Result<PollCounts> {
        self.counts.clone()
    }
}

impl<F: Future> Counted<F> {
    fn poll_and_count(&mut self, context: &mut Context<'_>) -> Poll<F::Output> {
        let Ok(counts) = &mut self.counts else {
            return self.future.as_mut().poll(context);
        };
        let (before, after) = self.totals.split_at_mut(self.meter.names().len());
        let started = ThreadCounters::of(&self.meter.events).and_then(|counters| {
            let start = counters.start(before)?;
            Ok((counters, start))
        });
        let poll = self.future.as_mut().poll(context);
        match started
            .and_then(|(counters, start)| counters.finish(start, |now| after.copy_from_slice(now)))
        {
            Ok(()) => {
                counts.add_stretch(after.iter().zip(before).map(|(a, b)| a.saturating_sub(*b)))
            }
            Err(error) => self.counts = Err(error),
        }
        poll
    }
}

impl<F: Future> Future for Counted<F> {
    type Output = (F::Output, Result<PollCounts>);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_and_count(context)
            .map(|output| (output, self.counts()))
    }
}

impl<F> fmt::Debug for Counted<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counted")
            .field("counts", &self.counts)
            .finish_non_exhaustive()
    }
}

//! A sampler as an asynchronous stream, driven by tokio's reactor and timer.

use std::future;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use perfev_record::{Endian, OwnedRecord, RawRecord};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{self, Interval, MissedTickBehavior};

use super::{AuxData, Sampler, Wake};
use crate::{Error, Result};

/// How long a record below the wake-up mark waits at most.
const LATENCY: Duration = Duration::from_millis(50);

/// A [`Sampler`]'s records as a `Send` stream of owned values, each with the index of its event.
/// It starts no thread.
///
/// It ends, after the last record, when the target has exited or the sampler is
/// [stopped](Sampler::stopper). If [waiting](Sampler::wait) fails, that error is its last item.
///
/// ```
/// use perfev::{Builder, HeldCommand, events::Software};
/// # perfev_testkit::require!(PerfEvents, Tool("true"));
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
///
/// let held = HeldCommand::spawn(std::process::Command::new("true"))?;
/// let mut builder = Builder::new(Software::PAGE_FAULTS);
/// let sampler = builder.target(held.target()).sample_period(1).build_sampler(64 << 10)?;
/// let mut stream = sampler.into_stream()?;
/// let mut child = held.release()?;
///
/// let mut records = Vec::new();
/// while let Some(item) = stream.next_record().await {
///     let (_event, owned) = item?;
///     records.push(owned);
/// }
/// assert!(child.wait()?.success() && !records.is_empty());
/// # Ok::<(), std::io::Error>(()) })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct RecordStream {
    sampler: AsyncFd<Sampler>,
    tick: Interval,
    is_merged: bool,
    /// Whole records that have left the rings.
    pending: Bytes,
    spare: BytesMut,
    /// Comes after the pending records.
    error: Option<Error>,
    is_finished: bool,
}

impl Sampler {
    /// Turns the sampler into a stream that reads ring by ring.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) outside a tokio runtime.
    ///
    /// # Panics
    ///
    /// If the runtime was built without I/O or timers.
    pub fn into_stream(self) -> Result<RecordStream> {
        if tokio::runtime::Handle::try_current().is_err() {
            return Err(Error::invalid(
                "a stream needs a tokio runtime",
                "make it inside an async task",
            ));
        }
        let mut tick = time::interval(LATENCY);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // The replacement is unsafe only because a descriptor might be closed or swapped while it
        // is registered. The sampler owns its own, and the stream never lends the sampler mutably.
        #[allow(deprecated)]
        let sampler = AsyncFd::with_interest(self, Interest::READABLE)
            .map_err(|error| Error::io("register the sampler", &error))?;
        let (pending, spare) = Default::default();
        Ok(RecordStream {
            sampler,
            tick,
            is_merged: false,
            pending,
            spare,
            error: None,
            is_finished: false,
        })
    }

    /// Turns the sampler into a stream in time order.
    ///
    /// # Errors
    ///
    /// As for [`into_stream`](Self::into_stream) and [`merged`](Self::merged).
    ///
    /// # Panics
    ///
    /// If the runtime was built without I/O or timers.
    pub fn into_merged_stream(self) -> Result<RecordStream> {
        self.check_times()?;
        Ok(RecordStream {
            is_merged: true,
            ..self.into_stream()?
        })
    }
}

impl RecordStream {
    /// The sampler, for its events, losses and stopper.
    #[must_use]
    pub fn sampler(&self) -> &Sampler {
        self.sampler.get_ref()
    }

    /// Starts every event.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::enable`].
    pub fn enable(&mut self) -> Result<()> {
        self.sampler.get_mut().enable()
    }

    /// Stops every event without ending the stream.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::disable`].
    pub fn disable(&mut self) -> Result<()> {
        self.sampler.get_mut().disable()
    }

    /// Stops writing to the rings while the events go on counting.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::pause`].
    pub fn pause(&mut self) -> Result<()> {
        self.sampler.get_mut().pause()
    }

    /// Ends a pause.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::resume`].
    pub fn resume(&mut self) -> Result<()> {
        self.sampler.get_mut().resume()
    }

    /// Changes the period or frequency of the event at `index`.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::set_period`].
    pub fn set_period(&mut self, index: usize, period: u64) -> Result<()> {
        let has_copies = !self.pending.is_empty();
        self.sampler
            .get_mut()
            .change_period(index, period, has_copies)
    }

    /// Lends each ring's unread trace to `read`. Call it after each
    /// [`Record::Aux`](crate::Record::Aux).
    ///
    /// # Errors
    ///
    /// As for [`Sampler::read_aux`].
    pub fn read_aux(&mut self, read: impl FnMut(AuxData<'_>)) -> Result<()> {
        self.sampler.get_mut().read_aux(read)
    }

    /// Passes a copy of each ring's latest trace to `read`.
    ///
    /// # Errors
    ///
    /// As for [`Sampler::snapshot_aux`].
    pub fn snapshot_aux(&mut self, read: impl FnMut(AuxData<'_>)) -> Result<()> {
        self.sampler.get_mut().snapshot_aux(read)
    }

    /// The next item, as `StreamExt::next` would give it. Cancelling the future loses nothing.
    pub async fn next_record(&mut self) -> Option<Result<(usize, OwnedRecord)>> {
        future::poll_fn(|context| self.poll(context)).await
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<(usize, OwnedRecord)>>> {
        while self.pending.is_empty() {
            if self.is_finished || self.error.is_some() {
                return Poll::Ready(self.error.take().map(Err));
            }
            // Both take from the task's budget, so a busy sampler does not starve other tasks.
            match (
                self.sampler.poll_read_ready(context),
                self.tick.poll_tick(context),
            ) {
                (Poll::Pending, Poll::Pending) => return Poll::Pending,
                (Poll::Ready(Ok(mut guard)), _) => guard.clear_ready(),
                (Poll::Ready(Err(error)), _) => {
                    (self.error, self.is_finished) =
                        (Some(Error::io("wait for records", &error)), true);
                    continue;
                }
                (Poll::Pending, Poll::Ready(_)) => {}
            }
            self.error = self.drain().err();
            self.pending = self.spare.split().freeze();
        }
        let first = RawRecord::split_first(&self.pending, Endian::NATIVE);
        let len = first.map_or(self.pending.len(), |(raw, _)| raw.bytes().len());
        let bytes = self.pending.split_to(len);
        Poll::Ready(Some(
            self.sampler()
                .layouts()
                .parse_owned(bytes)
                .map_err(Error::from),
        ))
    }

    fn drain(&mut self) -> Result<()> {
        let sampler = self.sampler.get_mut();
        (sampler.sources.check_process()).inspect_err(|_| self.is_finished = true)?;
        let mut wake = sampler.wait(Some(Duration::ZERO));
        let is_ending = matches!(wake, Ok(Wake::Stopped) | Err(_));
        if is_ending && let Err(error) = sampler.disable() {
            // The events will not stop, or have no PMU any more. Their records still come first.
            sampler.is_enabled = false;
            wake = wake.and(Err(error));
        }
        if self.is_merged {
            sampler.merged()?.try_for_each(|item| {
                item.map(|(_, record)| self.spare.extend_from_slice(record.raw().bytes()))
            })?;
        } else {
            sampler
                .batch()
                .raw_records()
                .try_for_each(|raw| raw.map(|raw| self.spare.extend_from_slice(raw.bytes())))?;
        }
        // A full merge leaves records in the rings, for the next turn.
        self.is_finished = (is_ending && !sampler.has_unread()) || sampler.is_exhausted();
        match wake {
            Err(error) if self.is_finished => Err(error),
            _ => Ok(()),
        }
    }
}

impl futures_core::Stream for RecordStream {
    type Item = Result<(usize, OwnedRecord)>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll(context)
    }
}

use std::fmt;
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use perfev_core::{Ring, RingSize};
use perfev_record::Layouts;

use super::batch::{Backlog, Batch, Tally};
use super::builder::{AuxMode, ByCpu};
use super::merge::{Merged, Merger};
use super::sources::Sources;
use super::wait::{PinWatch, Waiter};
use super::{ClockConverter, Recording, SampledEvent, SamplerBuilder, Stopper, Wake};
use crate::{Caveat, Clock, Error, ErrorKind, Result, SampleFlag};

/// Events that write samples and side records to rings, on every thread and CPU of their target.
///
/// Nothing is lost unnoticed: the records delivered plus [`lost`](Self::lost) are those produced.
///
/// ```
/// use perfev::{Builder, HeldCommand, Record, SampleFlag, Wake, events::Software};
/// # perfev_testkit::require!(PerfEvents, Tool("true"));
///
/// let held = HeldCommand::spawn(std::process::Command::new("true"))?;
/// let mut sampler = Builder::new(Software::PAGE_FAULTS)
///     .target(held.target())
///     .sample_period(1)
///     .sample(SampleFlag::IP | SampleFlag::ADDR)
///     .build_sampler(64 << 10)?;
/// let mut child = held.release()?;
///
/// let mut samples = 0;
/// while sampler.wait(None)? != Wake::Ended {
///     for record in sampler.batch().records() {
///         samples += u64::from(matches!(record?, Record::Sample(_)));
///     }
/// }
/// child.wait()?;
/// assert_eq!(samples + sampler.lost()?, sampler.events()[0].counter().read()?);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Sampler {
    pub(super) sources: Sources,
    pub(super) rings: Vec<Ring>,
    pub(super) ring_cpus: Vec<Option<u32>>,
    pub(super) aux: Option<AuxMode>,
    pub(super) aux_bytes: usize,
    waiter: Waiter,
    pins: PinWatch,
    pub(super) backlog: Backlog,
    merger: Merger,
    pub(super) tally: Tally,
    pub(super) is_enabled: bool,
    has_started: bool,
}

impl Sampler {
    /// Starts a sampler of several events. For one, [`Builder::build_sampler`](crate::Builder::build_sampler) is shorter.
    #[must_use]
    pub fn builder() -> SamplerBuilder {
        SamplerBuilder::default()
    }

    pub(super) fn new(
        sources: Sources,
        rings: ByCpu<Ring>,
        builder: &SamplerBuilder,
    ) -> Result<Self> {
        let mut writers: ByCpu<Vec<_>> = rings.keys().map(|&cpu| (cpu, Vec::new())).collect();
        for writer in sources.leaders().flat_map(|leader| leader.descriptors()) {
            writers
                .entry(writer.cpu())
                .or_default()
                .push(writer.descriptor);
        }
        let (ring_cpus, rings) = rings.into_iter().unzip();
        // A command's own records describe it, from its `exec` on.
        let starts_at_exec = (sources.events.iter()).any(|event| event.attr.enable_on_exec());
        let has_started = sources.is_of_command() && starts_at_exec;
        let mut sampler = Self {
            waiter: Waiter::new(writers.into_values().collect())?,
            pins: PinWatch::new(&sources),
            is_enabled: starts_at_exec,
            sources,
            rings,
            ring_cpus,
            aux: builder.aux.map(|(_, mode)| mode),
            aux_bytes: (builder.aux.and_then(|(bytes, _)| RingSize::at_least(bytes)))
                .map_or(0, RingSize::bytes),
            backlog: Backlog::default(),
            merger: Merger::new(builder.merge_delay),
            tally: Tally::default(),
            has_started,
        };
        if sampler.sources.start_if_asked()? {
            sampler.note_start()?;
        }
        Ok(sampler)
    }

    /// The events, in the order in which they were added.
    #[must_use]
    pub fn events(&self) -> &[SampledEvent] {
        &self.sources.events
    }

    /// What decodes this sampler's records, for those that were copied out undecoded.
    #[must_use]
    pub fn layouts(&self) -> &Layouts {
        &self.sources.layouts
    }

    /// The size of each ring, after rounding.
    #[must_use]
    pub fn ring_bytes(&self) -> usize {
        self.rings[0].size().bytes()
    }

    /// The ways in which the records fall short of the target. Usually there are none.
    #[must_use]
    pub fn caveats(&self) -> Vec<Caveat> {
        self.sources.caveats()
    }

    /// Starts every event. The first time, it also
    /// [describes what exists](SamplerBuilder::describe_existing).
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`](crate::Counter::enable), or if procfs cannot be read.
    pub fn enable(&mut self) -> Result<()> {
        if !self.has_started {
            self.sources.describe_children(&mut self.backlog.bytes)?;
        }
        self.sources.switch(true)?;
        self.note_start()
    }

    /// Listing comes after enabling, so that what changes in between has a record of its own.
    fn note_start(&mut self) -> Result<()> {
        self.is_enabled = true;
        self.pins = PinWatch::new(&self.sources);
        if !self.has_started {
            self.sources.describe_existing(&mut self.backlog.bytes)?;
            self.has_started = true;
        }
        Ok(())
    }

    /// Describes the target's threads and mappings as they are now, as the first
    /// [`enable`](Self::enable) does. These records come first in the next batch, so a file that
    /// begins with it stands alone.
    ///
    /// # Errors
    ///
    /// If procfs cannot be read.
    pub fn describe_existing(&mut self) -> Result<()> {
        self.sources.describe(&[], &mut self.backlog.bytes)
    }

    /// The records of [`describe_existing`](Self::describe_existing), to keep, and those of the
    /// processes `others`. Name there the descendants whose parents may have exited: they are still
    /// watched, but procfs no longer shows whose they are.
    ///
    /// # Errors
    ///
    /// If procfs cannot be read.
    pub fn existing(&self, others: &[u32]) -> Result<Recording> {
        let mut bytes = Vec::new();
        self.sources.describe(others, &mut bytes)?;
        Ok(Recording::in_order(self.sources.layouts.clone(), bytes))
    }

    /// Like [`enable`](Self::enable), but the kernel disables the first event after that many more
    /// samples. No wake-up marks the moment. The kernel keeps a limit until it is reached: another
    /// call adds to it, and [`disable`](Self::disable) does not cancel it.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) unless that event is a single descriptor that does
    /// not inherit, since each descriptor would count for itself.
    pub fn enable_for(&mut self, samples: u32) -> Result<()> {
        self.sources.check_process()?;
        let first = &self.sources.events[0];
        if samples == 0 {
            return Err(first.counter.describe(Error::invalid(
                "to the kernel, 0 samples means no limit",
                "ask for at least one",
            )));
        }
        if first.ids().len() > 1 || first.attr.inherit() {
            let error = Error::new(
                ErrorKind::Unsupported,
                "the kernel limits samples only for one thread or one CPU",
            );
            return Err(first
                .counter
                .describe(error.with_hint("count the samples as you read them, then disable")));
        }
        first.counter.enable_for(samples)?;
        let mut others = self.sources.events[1..]
            .iter_mut()
            .filter(|event| event.counter.is_leader());
        others.try_for_each(|event| event.counter.enable())?;
        self.note_start()
    }

    /// Stops every event. Their records stay readable. A command that is still held starts its
    /// events at `exec` all the same.
    ///
    /// # Errors
    ///
    /// As for [`Counter::enable`](crate::Counter::enable).
    pub fn disable(&mut self) -> Result<()> {
        self.sources.switch(false)?;
        self.is_enabled = self.sources.awaits_exec();
        Ok(())
    }

    /// Stops writing to the rings while the events go on counting. Records that would have been
    /// written count as [lost](Self::lost).
    ///
    /// # Errors
    ///
    /// If the kernel refuses.
    pub fn pause(&mut self) -> Result<()> {
        self.set_paused(true)
    }

    /// Ends a [pause](Self::pause).
    ///
    /// # Errors
    ///
    /// If the kernel refuses.
    pub fn resume(&mut self) -> Result<()> {
        self.set_paused(false)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        self.sources.check_process()?;
        let result = self
            .rings
            .iter()
            .try_for_each(|ring| ring.descriptor().pause_output(paused));
        result.map_err(|error| Error::io("pause or resume the rings", &error))
    }

    /// Changes the period of the event at `index`, or its frequency if it has one. Threads that
    /// have inherited the event keep the old value. The kernel may take one sample at the next hit,
    /// and the one after it at the old distance.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a value that the event could not have opened
    /// with. Also where [`SampleFlag::PERIOD`] would turn out wrong: a fixed-period software event
    /// other than a clock cannot record its period, so with that field it must have opened with a
    /// period above 1 and must not inherit, and the sampler must be disabled and fully read.
    pub fn set_period(&mut self, index: usize, period: u64) -> Result<()> {
        self.change_period(index, period, false)
    }

    /// `has_copies` says that records which have left the sampler are yet to be decoded.
    pub(super) fn change_period(
        &mut self,
        index: usize,
        period: u64,
        has_copies: bool,
    ) -> Result<()> {
        self.sources.check_process()?;
        let may_have_unread = has_copies || self.is_enabled || self.has_unread();
        let Some(event) = self.sources.events.get_mut(index) else {
            return Err(Error::invalid(
                format!("the sampler has no event {index}"),
                "events are numbered from 0",
            ));
        };
        let is_recorded = event.attr.sample_type() & SampleFlag::PERIOD.bits() != 0;
        let is_implied = event.wants_period && !is_recorded;
        let refusal = if period == 0 || event.attr.sample_period() == 0 {
            Some((
                "a period of 0 means no sampling, which cannot change once the event is open",
                "open it with a period, and disable the sampler to stop it",
            ))
        } else if event.counts_hits && is_recorded && period != 1 {
            Some((
                "with a period of 1 and SampleFlag::PERIOD, the kernel samples every hit for good",
                "open it with a longer period",
            ))
        } else if is_implied && event.attr.inherit() {
            Some((
                "inherited copies would keep the old period, yet report the new",
                "open it without SampleFlag::PERIOD, or with a frequency",
            ))
        } else if is_implied && may_have_unread {
            Some((
                "unread samples would report the new period",
                "disable the sampler and read them first",
            ))
        } else {
            crate::open::period_fault(event.attr.clone().set_sample_period(period))
        };
        if let Some((cause, hint)) = refusal {
            return Err(event.counter.describe(Error::invalid(cause, hint)));
        }
        event.counter.set_period(period)?;
        event.attr.set_sample_period(period);
        self.sources
            .layouts
            .set_fixed_period(index, is_implied.then_some(period));
        Ok(())
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.backlog.unread().is_empty()
            || !self.merger.queue.is_empty()
            || self.rings.iter().any(|ring| ring.unread_bytes() > 0)
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.waiter.has_ended() && !self.has_unread()
    }

    /// Whether no record can arrive for now.
    fn is_quiet(&self) -> bool {
        !self.is_enabled || self.waiter.has_ended()
    }

    /// Blocks until a ring reaches its [wake-up mark](crate::Builder::wakeup_watermark), the target
    /// has exited, the sampler is [stopped](Self::stopper) or `timeout` has passed. Signals do not
    /// end the wait. A disabled sampler is ready while it has any record.
    ///
    /// For an event loop of your own, poll the sampler's descriptor. When it is readable, call this
    /// with a zero timeout and then read every record, whatever the result. It stays readable once
    /// the target has exited or the sampler is stopped. It knows only of the rings: read once after
    /// enabling for what [exists already](SamplerBuilder::describe_existing), and do the same on a
    /// timer if you [merge](Self::merged) or an event is pinned.
    ///
    /// # Errors
    ///
    /// [`NotScheduled`](ErrorKind::NotScheduled) if a pinned event lost its place, which shows
    /// within 100 ms. Its records stay readable, and [`enable`](Self::enable) tries again.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<Wake> {
        self.sources.check_process()?;
        let began = Instant::now();
        let mut limit = Some(Duration::ZERO);
        loop {
            let polled = self.waiter.poll(limit)?;
            let next_check = self.pins.check(&self.sources)?;
            let is_woken = polled.woken_or_error()?;
            // A wake-up outlasts the records that caused it, if they were read without waiting.
            let is_woken = is_woken
                && (self.aux.is_some() || self.rings.iter().any(|ring| ring.unread_bytes() > 0));
            let next_release = self.merger.next_release();
            // The kernel wakes us once for each mark, and cannot reach the next in a full ring.
            let is_due =
                |ring: &Ring| ring.has_leftovers() || ring.unread_bytes() > ring.size().bytes() / 2;
            let left = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
            if self.stopper().is_stopped() {
                return Ok(Wake::Stopped);
            } else if self.is_exhausted() {
                return Ok(Wake::Ended);
            } else if is_woken
                || (self.is_quiet() && self.has_unread())
                || !self.backlog.unread().is_empty()
                || next_release == Some(Duration::ZERO)
                || self.rings.iter().any(is_due)
            {
                return Ok(Wake::Ready);
            } else if left == Some(Duration::ZERO) {
                return Ok(Wake::TimedOut);
            }
            limit = [left, next_release, next_check].into_iter().flatten().min();
        }
    }

    /// The handle that ends this sampler's waits; clone it for other threads.
    #[must_use]
    pub fn stopper(&self) -> &Stopper {
        self.waiter.poller.stopper()
    }

    /// Borrows the records that are there now, without copying or blocking. In a forked child,
    /// the batch holds one error.
    #[inline]
    pub fn batch(&mut self) -> Batch<'_> {
        let is_in_child = self.sources.is_in_child();
        if is_in_child {
            self.backlog = Backlog::of_forked_child();
        } else if !self.backlog.bytes.is_empty() || !self.merger.queue.is_empty() {
            self.tidy_backlog();
        }
        let rings = perfev_core::Batch::new(if is_in_child {
            &mut []
        } else {
            &mut self.rings
        });
        Batch {
            rings,
            backlog: &mut self.backlog,
            layouts: &self.sources.layouts,
            tally: &mut self.tally,
        }
    }

    /// Frees what was read, and takes over what an earlier merge still holds.
    #[cold]
    fn tidy_backlog(&mut self) {
        if self.backlog.unread().is_empty() {
            self.backlog = Backlog::default();
        }
        self.merger
            .queue
            .release(u64::MAX)
            .for_each(|held| self.backlog.bytes.extend(held.bytes()));
    }

    /// Copies the rings' records out, and yields in time order those that no earlier one can still
    /// overtake. The others come after the [delay](SamplerBuilder::merge_delay), or at once when the
    /// sampler is disabled or its target has exited.
    ///
    /// The delay gives way once 32 MiB are held. [`out_of_order`](Self::out_of_order) counts any
    /// record that comes too late for its place.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) unless every event that writes records has
    /// [`SampleFlag::TIME`] and `sample_id_all`; [`Malformed`](ErrorKind::Malformed) if a ring is
    /// damaged.
    pub fn merged(&mut self) -> Result<Merged<'_>> {
        self.sources.check_process()?;
        self.check_times()?;
        // An event that has failed is for `wait` to report: its records must stay readable.
        self.waiter.poll(Some(Duration::ZERO))?;
        let (began, is_final) = (Instant::now(), self.is_quiet());
        let (rings, layouts) = (
            perfev_core::Batch::new(&mut self.rings),
            &self.sources.layouts,
        );
        // Records are tallied when they are delivered, not when they are copied.
        self.merger.drain(
            Batch {
                rings,
                backlog: &mut self.backlog,
                layouts,
                tally: &mut Tally::default(),
            },
            began,
        )?;
        if self.backlog.unread().is_empty() {
            self.backlog = Backlog::default();
        }
        Ok(self.merger.release(is_final, layouts, &mut self.tally))
    }

    pub(super) fn check_times(&self) -> Result<()> {
        let lacks_time = |event: &&SampledEvent| {
            let attr = &event.attr;
            !event.only_counts()
                && (attr.sample_type() & SampleFlag::TIME.bits() == 0 || !attr.sample_id_all())
        };
        self.sources
            .events
            .iter()
            .find(lacks_time)
            .map_or(Ok(()), |event| {
                let error = Error::invalid(
                    "its records have no time to merge by",
                    "add SampleFlag::TIME, and leave sample_id_all on",
                );
                Err(event.counter.describe(error))
            })
    }

    /// How many records [`merged`](Self::merged) has yielded after a later one.
    #[must_use]
    pub fn out_of_order(&self) -> u64 {
        self.merger.order.late
    }

    /// How many records did not fit in their ring, or fell in a pause. This includes those that no
    /// [`Record::Lost`](crate::Record::Lost) has announced yet, except under
    /// [`Caveat::LostCountMayLag`]. Samples that a PMU's driver discarded are added as their
    /// [`Record::LostSamples`](crate::Record::LostSamples) is read, and one for each
    /// [gap in a trace](Self::aux_gaps).
    ///
    /// # Errors
    ///
    /// As for [`Counter::reading`](crate::Counter::reading).
    pub fn lost(&self) -> Result<u64> {
        self.sources.check_process()?;
        let in_rings = self.sources.lost()?.unwrap_or(self.tally.lost);
        let elsewhere = self.tally.discarded.saturating_add(self.aux_gaps());
        Ok(in_rings.saturating_add(elsewhere))
    }

    /// How many [`Record::Throttle`](crate::Record::Throttle)s have been read. Each time, the kernel
    /// stopped an event until the next tick because it sampled too fast; what it missed is not lost,
    /// since it was never produced.
    #[must_use]
    pub fn throttled(&self) -> u64 {
        self.tally.throttled
    }

    /// Measures the offset from the records' clock to `clock`.
    ///
    /// # Errors
    ///
    /// As for [`ClockConverter::measure`].
    pub fn clock_converter(&self, clock: Clock) -> Result<ClockConverter> {
        let attr = &self.sources.events[0].attr;
        ClockConverter::measure(
            attr.use_clockid().then(|| Clock::new(attr.clockid())),
            clock,
        )
    }
}

// A ring's own would read its memory, which a forked child lacks.
impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("events", &self.sources.events)
            .field("ring_cpus", &self.ring_cpus)
            .field("ring_bytes", &self.ring_bytes())
            .field("is_enabled", &self.is_enabled)
            .finish_non_exhaustive()
    }
}

#[cfg(unix)]
impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiter.poller.as_fd()
    }
}

#[cfg(unix)]
impl AsRawFd for Sampler {
    fn as_raw_fd(&self) -> RawFd {
        self.waiter.poller.as_raw_fd()
    }
}

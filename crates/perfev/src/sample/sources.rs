//! The open events of a sampler or flight recorder, with their layouts.

use std::io;
use std::sync::Arc;

use perfev_core::{Attr, Descriptor, ForkMark};
use perfev_record::{AttrView, Endian, Layout, Layouts};

use super::builder::{counts_hits, has_side_records};
use super::existing::{self, Whom};
use crate::count::{Births, switch_together};
use crate::event::Event;
use crate::host::{ExecWatch, Host};
use crate::open::OpenGroup;
use crate::target::Tasks;
use crate::{Caveat, Counter, Error, ErrorKind, Result, Target};

/// One event of a [`Sampler`](super::Sampler) or [`FlightRecorder`](super::FlightRecorder).
#[derive(Debug)]
pub struct SampledEvent {
    pub(super) counter: Counter,
    event: Event,
    pub(super) attr: Attr,
    ids: Vec<u64>,
    /// Whether the user asked for the period, be it in the records or only in the layout.
    pub(super) wants_period: bool,
    pub(super) counts_hits: bool,
}

impl SampledEvent {
    /// The event, as it was opened.
    #[must_use]
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The settings that its records follow, as a perf.data file needs them.
    #[must_use]
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The same, in the form that readers of records and of perf.data take.
    #[must_use]
    pub fn attr_view(&self) -> AttrView<'_> {
        AttrView::new(self.attr.as_bytes(), Endian::NATIVE).expect("its layout came from it")
    }

    /// Whether it leads a group or stands alone. A group's members follow their leader.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.counter.is_leader()
    }

    /// The ids that its records may carry, one for each descriptor.
    #[must_use]
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    /// The event as a counter: for its total, its lost records, filters, BPF and descriptors.
    #[must_use]
    pub fn counter(&self) -> &Counter {
        &self.counter
    }

    /// The threads that it was opened on.
    pub(super) fn threads(&self) -> Vec<u32> {
        let descriptors = self.counter.descriptors();
        let mut tids: Vec<_> = descriptors.iter().filter_map(|d| d.thread()).collect();
        tids.dedup();
        tids
    }

    /// Whether it is a member of a group that writes no records of its own.
    pub(super) fn only_counts(&self) -> bool {
        !self.counter.is_leader() && self.attr.sample_period() == 0 && !has_side_records(&self.attr)
    }
}

#[cold]
pub(super) fn forked() -> Error {
    Error::invalid(
        "the rings belong to the process that opened them, and this is its forked child",
        "open the events again in the child",
    )
}

#[derive(Debug)]
pub(super) struct Sources {
    pub(super) events: Vec<SampledEvent>,
    pub(super) layouts: Layouts,
    target: Target,
    host: Host,
    describes_existing: bool,
    opener: ForkMark,
    execs: Option<Arc<ExecWatch>>,
}

impl Sources {
    pub(super) fn new(
        groups: Vec<OpenGroup>,
        mut wants_period: impl Iterator<Item = bool>,
        target: Target,
        host: Host,
        describes_existing: bool,
    ) -> Result<Self> {
        let (mut events, mut layouts) = (Vec::new(), Layouts::new());
        for group in groups {
            let requests = group.requests.clone();
            for (request, counter) in requests.into_iter().zip(Counter::each(group, &target)) {
                let ids = counter
                    .descriptors()
                    .iter()
                    .map(|descriptor| descriptor.id())
                    .collect::<Result<Vec<_>>>()?;
                let layout = Layout::from_attr(request.attr.as_bytes(), Endian::NATIVE)
                    .map_err(|error| counter.describe(error.into()))?;
                layouts.push(layout, ids.iter().copied());
                let (counts_hits, wants_period) =
                    (counts_hits(&request), wants_period.next() == Some(true));
                events.push(SampledEvent {
                    counter,
                    event: request.event,
                    attr: request.attr,
                    ids,
                    wants_period,
                    counts_hits,
                });
            }
        }
        Ok(Self {
            execs: target.exec_watch(&events[0].attr, &host),
            events,
            layouts,
            target,
            host,
            describes_existing,
            opener: ForkMark::new(),
        })
    }

    /// A forked child has the descriptors, which would steer its parent's events, but no rings.
    #[inline]
    pub(super) fn is_in_child(&self) -> bool {
        self.opener.is_in_child()
    }

    #[inline]
    pub(super) fn check_process(&self) -> Result<()> {
        match self.is_in_child() {
            true => Err(forked()),
            false => Ok(()),
        }
    }

    /// Sends every descriptor's records to the ring of its CPU.
    pub(super) fn redirect<'r>(
        &self,
        owner: impl Fn(Option<u32>) -> &'r Arc<Descriptor>,
    ) -> Result<()> {
        for counter in self.events.iter().map(SampledEvent::counter) {
            for source in counter.descriptors() {
                let owner = owner(source.cpu());
                if !Arc::ptr_eq(owner, &source.descriptor) {
                    let redirected = source.descriptor.set_output(Some(owner));
                    redirected.map_err(|error| {
                        counter.describe(Error::io("send its records to the shared ring", &error))
                    })?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_of_command(&self) -> bool {
        matches!(self.target.tasks, Tasks::Command { .. })
    }

    pub(super) fn awaits_exec(&self) -> bool {
        self.target.awaits_exec()
    }

    pub(super) fn pinned(&self) -> impl Iterator<Item = &Counter> {
        let pinned = self.events.iter().filter(|event| event.attr.pinned());
        pinned.map(SampledEvent::counter)
    }

    pub(super) fn leaders(&self) -> impl DoubleEndedIterator<Item = &Counter> + Clone {
        self.events
            .iter()
            .map(SampledEvent::counter)
            .filter(|counter| counter.is_leader())
    }

    /// Enables the leaders that were built enabled, and tells whether there were any.
    pub(super) fn start_if_asked(&mut self) -> Result<bool> {
        let asked = self.leaders().filter(|leader| leader.starts_enabled());
        switch_together(asked.clone(), true, Births::Anywhere)?;
        Ok(asked.count() > 0)
    }

    pub(super) fn switch(&mut self, on: bool) -> Result<()> {
        self.check_process()?;
        switch_together(self.leaders(), on, Births::Anywhere)
    }

    pub(super) fn caveats(&self) -> Vec<Caveat> {
        let mut all = Vec::new();
        for caveat in self.leaders().flat_map(Counter::caveats) {
            if !all.contains(&caveat) {
                all.push(caveat);
            }
        }
        let inherits = self.events.iter().any(|event| event.attr.inherit());
        all.extend(self.execs.as_ref().and_then(|execs| execs.caveat(inherits)));
        all
    }

    /// The kernel's count of lost records, if it keeps one.
    pub(super) fn lost(&self) -> Result<Option<u64>> {
        let lost = self
            .events
            .iter()
            .map(|event| Ok(event.counter.reading()?.lost()));
        lost.sum::<Result<Option<u64>>>()
    }

    /// Describes what exists, unless the user has turned that off.
    pub(super) fn describe_existing(&self, out: &mut Vec<u8>) -> Result<()> {
        match self.describes_existing {
            true => self.describe(&[], out),
            false => Ok(()),
        }
    }

    /// A child that was born while the events were off has no record of its birth, and can exit
    /// between their start and the listing that follows it. So children are also listed before.
    pub(super) fn describe_children(&self, out: &mut Vec<u8>) -> Result<()> {
        match self.describes_existing && self.events.iter().any(|event| event.attr.inherit()) {
            true => self.append(Whom::Children, out),
            false => Ok(()),
        }
    }

    pub(super) fn describe(&self, others: &[u32], out: &mut Vec<u8>) -> Result<()> {
        self.append(Whom::TargetAnd(others), out)
    }

    /// Appends records for present threads and mappings, or after an error nothing.
    fn append(&self, whom: Whom<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.check_process()?;
        let start = out.len();
        existing::describe(
            &self.target,
            &self.host,
            &self.events,
            &self.layouts,
            whom,
            out,
        )
        .map_err(|error| {
            out.truncate(start);
            let failed = Error::io("list the existing threads and mappings", &error);
            match error.kind() {
                io::ErrorKind::Unsupported => failed
                    .with_kind(ErrorKind::Unsupported)
                    .with_hint("mount procfs in this namespace, or set describe_existing(false)"),
                _ => failed,
            }
            .with_target(&self.target)
        })
    }
}

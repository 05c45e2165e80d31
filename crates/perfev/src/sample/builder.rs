//! Several events for one set of rings, and what sampling adds to their settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use perfev_core::{Attr, Descriptor, OpenError, OverwriteRing, Ring, RingSize, Scope};
use perfev_sys as sys;

use super::sources::Sources;
use super::{FlightRecorder, Sampler};
use crate::event::{Encoding, Software};
use crate::host::trial::Support;
use crate::host::{Fd, Host, Refusal};
use crate::open::{self, Opener, Plain, Request, Site};
use crate::{Builder, Caveat, Error, ErrorKind, ReadFormat, Result, SampleFlag, Target};

/// Room for a sample's other fields, and for the `LOST` record that has to fit along with it.
const BESIDE_THE_STACK: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AuxMode {
    Forward,
    Snapshot,
}

/// The events and ring sizes of a [`Sampler`] or [`FlightRecorder`].
///
/// Events are numbered in the order in which they are added. They share one target and one clock:
/// those that leave either at the default adopt the others'.
///
/// ```
/// use perfev::{Builder, SampleFlag, Sampler, events::Software};
/// # perfev_testkit::require!(PerfEvents);
///
/// let mut sampler = Sampler::builder()
///     .event(Builder::new(Software::CPU_CLOCK).sample_frequency(999).sample(SampleFlag::IP))
///     .event(Builder::new(Software::PAGE_FAULTS).sample_period(1).sample(SampleFlag::ADDR))
///     .build()?;
/// sampler.enable()?;
/// std::hint::black_box(vec![1u8; 1 << 20]);
/// sampler.disable()?;
///
/// let mut samples = [0; 2];
/// for item in sampler.batch().indexed_records() {
///     let (event, _record) = item?;
///     samples[event] += 1;
/// }
/// assert!(samples[1] > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SamplerBuilder {
    groups: Vec<Vec<Builder>>,
    target: Target,
    ring_bytes: usize,
    pub(super) aux: Option<(usize, AuxMode)>,
    describe_existing: bool,
    start_at_exec: bool,
    pub(super) merge_delay: Duration,
    /// Asks the kernel, except in the test of kernels before Linux 6.0.
    pub(super) lacks_lost_count: fn(&Host) -> bool,
}

impl Default for SamplerBuilder {
    fn default() -> Self {
        Self {
            groups: Vec::new(),
            target: Target::default(),
            // With its control page, a ring of this size is what each CPU may lock by default.
            ring_bytes: 512 << 10,
            aux: None,
            describe_existing: true,
            start_at_exec: true,
            merge_delay: Duration::from_millis(100),
            lacks_lost_count: |host| host.lacks(Support::LostCount),
        }
    }
}

impl SamplerBuilder {
    /// Adds an event.
    pub fn event(&mut self, event: &Builder) -> &mut Self {
        self.group([event])
    }

    /// Adds events that are on the PMU together, the first as their leader. With
    /// [`SampleFlag::READ`], the leader's samples hold every member's count. A member without a
    /// period only counts.
    pub fn group<'a>(&mut self, events: impl IntoIterator<Item = &'a Builder>) -> &mut Self {
        self.groups.push(events.into_iter().cloned().collect());
        self
    }

    /// Sets the target of every event.
    pub fn target(&mut self, target: Target) -> &mut Self {
        self.target = target;
        self
    }

    /// Sets the size of each ring: 512 KiB by default, at most 1 GiB, and rounded up to a power of
    /// two of pages. A single thread has one ring, and any other target one for each CPU.
    pub fn ring_bytes(&mut self, bytes: usize) -> &mut Self {
        self.ring_bytes = bytes;
        self
    }

    /// Gives each ring an AUX area for the first event's trace, to [drain](Sampler::read_aux).
    /// This is untested on hardware.
    pub fn aux_bytes(&mut self, bytes: usize) -> &mut Self {
        self.aux = Some((bytes, AuxMode::Forward));
        self
    }

    /// Gives each ring an AUX area that keeps the latest trace, to [copy](Sampler::snapshot_aux).
    /// This is untested on hardware.
    pub fn aux_snapshot_bytes(&mut self, bytes: usize) -> &mut Self {
        self.aux = Some((bytes, AuxMode::Snapshot));
        self
    }

    /// Whether the first records describe the threads and mappings that already exist, for events
    /// that ask for [`task`](Builder::task), [`comm`](Builder::comm) or [`mmap`](Builder::mmap)
    /// records. They have time 0, and inodes rather than build ids. For a cgroup they describe every
    /// process, since any may join it. On by default.
    pub fn describe_existing(&mut self, on: bool) -> &mut Self {
        self.describe_existing = on;
        self
    }

    /// Whether the events of a [`HeldCommand`](crate::HeldCommand) start at its `exec`, as they do
    /// by default. Otherwise they wait for [`enable`](Sampler::enable) after its release.
    pub fn start_at_exec(&mut self, on: bool) -> &mut Self {
        self.start_at_exec = on;
        self
    }

    /// How long [`Sampler::merged`] holds a record back in case an earlier one is still being
    /// written on another CPU. The default is 100 ms.
    pub fn merge_delay(&mut self, delay: Duration) -> &mut Self {
        self.merge_delay = delay;
        self
    }

    /// Opens the events and maps their rings.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::build`]; [`ResourceLimit`](ErrorKind::ResourceLimit) above the
    /// locked-memory limit; and [`InvalidInput`](ErrorKind::InvalidInput) for an event that would
    /// never write a record.
    pub fn build(&self) -> Result<Sampler> {
        let aux = self
            .aux
            .map(|(bytes, mode)| Ok::<_, Error>((ring_size(bytes)?, mode)))
            .transpose()?;
        let make = |attr: &Attr, scope: Scope<'_>, leader: Option<&Descriptor>, size| match aux {
            None => Ring::open(attr, scope, leader, size),
            Some((aux, AuxMode::Forward)) => Ring::open_with_aux(attr, scope, leader, size, aux),
            Some((aux, AuxMode::Snapshot)) => {
                Ring::open_with_aux_snapshots(attr, scope, leader, size, aux)
            }
        };
        let (sources, rings) = self.open(false, &make, Ring::descriptor)?;
        Sampler::new(sources, rings, self)
    }

    /// Opens the events with rings that overwrite their oldest records.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build). A flight recorder has no AUX area.
    pub fn build_flight_recorder(&self) -> Result<FlightRecorder> {
        if self.aux.is_some() {
            return Err(Error::invalid(
                "a flight recorder has no AUX area",
                "build a sampler with aux_snapshot_bytes",
            ));
        }
        let make = |attr: &Attr, scope: Scope<'_>, leader: Option<&Descriptor>, size| {
            OverwriteRing::open(attr, scope, leader, size)
        };
        let (sources, rings) = self.open(true, &make, OverwriteRing::descriptor)?;
        FlightRecorder::new(sources, rings.into_values().collect())
    }

    fn open<R>(
        &self,
        backward: bool,
        make: &MakeRing<'_, R>,
        owner: fn(&R) -> &Arc<Descriptor>,
    ) -> Result<(Sources, ByCpu<R>)> {
        let builders = || self.groups.iter().flatten();
        let target = Target::shared(
            [&self.target]
                .into_iter()
                .chain(builders().map(|builder| &builder.target)),
        )?;
        let size = ring_size(self.ring_bytes)?;
        let host = Host::current();
        let groups = self.requests(&target, &host, backward, size)?;
        let mut rings = Rings {
            by_cpu: BTreeMap::new(),
            size,
            make,
            owner,
        };
        let groups = open::groups(groups, &target, &host, &mut rings)?;
        let wants_period =
            builders().map(|builder| builder.attr.sample_type() & sys::PERF_SAMPLE_PERIOD != 0);
        let sources = Sources::new(groups, wants_period, target, host, self.describe_existing)?;
        sources.redirect(|cpu| owner(&rings.by_cpu[&cpu]))?;
        Ok((sources, rings.by_cpu))
    }

    fn requests(
        &self,
        target: &Target,
        host: &Host,
        backward: bool,
        size: RingSize,
    ) -> Result<Vec<Vec<Request>>> {
        if self.groups.is_empty() {
            return Err(Error::invalid(
                "the sampler has no events",
                "add at least one",
            ));
        }
        let mut clocks = self
            .groups
            .iter()
            .flatten()
            .filter(|b| b.attr.use_clockid())
            .map(|b| b.attr.clockid());
        let clock = clocks.next();
        if clocks.any(|other| Some(other) != clock) {
            return Err(Error::invalid(
                "events that share rings share a clock",
                "set clockid on the first event only",
            ));
        }
        let is_shared = self.groups.iter().flatten().count() > 1;
        let lacks_lost_count = (self.lacks_lost_count)(host);
        let watermark = self.watermark(size)?;

        let mut groups = Vec::new();
        for (index, builders) in self.groups.iter().enumerate() {
            let mut builders = builders.clone();
            builders
                .iter_mut()
                .for_each(|builder| _ = builder.clockid(clock.map(crate::Clock::new)));
            let mut group = Request::group(&builders.iter().collect::<Vec<_>>(), target, host)?;
            if !group.iter().any(writes_records) && (index > 0 || self.aux.is_none()) {
                sample_every_hit(&mut group[0])
                    .map_err(|error| group[0].describe(error, target))?;
            }
            // Any leader may be the one that maps a ring.
            let leader = &mut group[0].attr;
            if target.awaits_exec() {
                leader.set_enable_on_exec(self.start_at_exec);
            }
            if let Some(bytes) = watermark.filter(|_| !counts_wakeups(leader)) {
                leader.set_watermark(true).set_wakeup_events(bytes);
            }
            for request in &mut group {
                adapt(request, is_shared, backward, size)
                    .map_err(|error| request.describe(error, target))?;
                match lacks_lost_count {
                    true => request.caveats.push(Caveat::LostCountMayLag),
                    false => request.add_read_format(ReadFormat::LOST),
                }
            }
            groups.push(group);
        }
        refuse_twins(&groups, target)?;
        Ok(groups)
    }

    /// The lowest wake-up mark in bytes. A ring has one, which it takes from the event that maps it.
    fn watermark(&self, size: RingSize) -> Result<Option<u32>> {
        let attrs = || self.groups.iter().flatten().map(|builder| &builder.attr);
        let marks = attrs().filter(|attr| attr.watermark());
        let lowest = marks
            .map(Attr::wakeup_events)
            .filter(|&bytes| bytes > 0)
            .min();
        match lowest {
            Some(bytes) if bytes as usize > size.bytes() / 4 * 3 => Err(Error::invalid(
                format!(
                    "a ring of {} bytes may be full before it reaches a wakeup_watermark of {bytes}",
                    size.bytes()
                ),
                "keep the mark to three quarters of the ring, or ask for a larger ring",
            )),
            Some(_) if attrs().next().is_some_and(counts_wakeups) => Err(Error::invalid(
                "the rings take their wakeup_watermark from the first event, which has wakeup_events",
                "add the event with the watermark first",
            )),
            _ => {
                // Below its mark a ring wakes nobody, so it must still have room for any sample.
                let largest = attrs().filter_map(largest_sample).max();
                let room =
                    largest.map(|largest| size.bytes().saturating_sub(largest).max(1) as u32);
                let mark = lowest.unwrap_or(size.bytes() as u32 / 2);
                Ok(room.filter(|&room| room < mark).or(lowest))
            }
        }
    }
}

impl Builder {
    /// Opens a [`Sampler`] whose rings hold at least `ring_bytes` each. For several events, see
    /// [`Sampler::builder`].
    ///
    /// # Errors
    ///
    /// As for [`SamplerBuilder::build`](crate::SamplerBuilder::build).
    pub fn build_sampler(&self, ring_bytes: usize) -> Result<Sampler> {
        Sampler::builder()
            .event(self)
            .ring_bytes(ring_bytes)
            .build()
    }

    /// Opens a [`FlightRecorder`] that keeps about the latest `ring_bytes` of each ring.
    ///
    /// # Errors
    ///
    /// As for [`SamplerBuilder::build`](crate::SamplerBuilder::build).
    pub fn build_flight_recorder(&self, ring_bytes: usize) -> Result<FlightRecorder> {
        Sampler::builder()
            .event(self)
            .ring_bytes(ring_bytes)
            .build_flight_recorder()
    }
}

/// Some kernels, 6.12 among them, fill in a software event's sample once for all who watch it. The
/// second event's record then has the first one's id, and would be decoded with the wrong layout.
fn refuse_twins(groups: &[Vec<Request>], target: &Target) -> Result<()> {
    let shares_samples = |request: &&Request| {
        let encoding = Encoding::of(&request.attr);
        encoding.event_type == sys::PERF_TYPE_SOFTWARE
            && request.attr.sample_period() != 0
            && !(encoding.is_clock() || encoding.is(Software::BPF_OUTPUT) || request.is_dummy())
    };
    let are_twins = |a: &Attr, b: &Attr| {
        a.config() == b.config()
            && (!(a.exclude_user() || b.exclude_user())
                || !(a.exclude_kernel() || b.exclude_kernel()))
    };
    let all: Vec<_> = groups.iter().flatten().filter(shares_samples).collect();
    for (index, request) in all.iter().enumerate() {
        if all[..index]
            .iter()
            .any(|other| are_twins(&other.attr, &request.attr))
        {
            let error = Error::invalid(
                "it is sampled twice, and some kernels give both samples the same id",
                "sample it once, with all the fields that you need",
            );
            return Err(request.describe(error, target));
        }
    }
    Ok(())
}

/// The room that one of its samples may take, if those hold a stack.
fn largest_sample(attr: &Attr) -> Option<usize> {
    (attr.sample_type() & sys::PERF_SAMPLE_STACK_USER != 0)
        .then(|| (attr.sample_stack_user() as usize).saturating_add(BESIDE_THE_STACK))
}

fn counts_wakeups(attr: &Attr) -> bool {
    !attr.watermark() && attr.wakeup_events() > 0
}

fn ring_size(bytes: usize) -> Result<RingSize> {
    RingSize::at_least(bytes).ok_or_else(|| {
        let cause = format!(
            "a ring of {bytes} bytes is above the limit of {}",
            RingSize::MAX_BYTES
        );
        Error::new(ErrorKind::ResourceLimit, cause).with_hint("ask for a smaller one")
    })
}

fn writes_records(request: &Request) -> bool {
    request.attr.sample_period() != 0
        || (has_side_records(&request.attr) && !has_natural_period(request))
}

pub(super) fn has_side_records(a: &Attr) -> bool {
    let side_records = [
        a.mmap(),
        a.mmap_data(),
        a.comm(),
        a.task(),
        a.context_switch(),
        a.namespaces(),
        a.ksymbol(),
        a.bpf_event(),
        a.cgroup(),
        a.text_poke(),
        a.inherit_stat(),
        a.defer_output(),
    ];
    side_records.contains(&true)
}

/// Whether its users mean to see every hit, unless they say otherwise.
fn has_natural_period(request: &Request) -> bool {
    let encoding = Encoding::of(&request.attr);
    request.is_software()
        && (encoding.event_type != sys::PERF_TYPE_SOFTWARE || encoding.is(Software::BPF_OUTPUT))
}

fn sample_every_hit(request: &mut Request) -> Result<()> {
    if !has_natural_period(request) {
        let hint =
            "set sample_period or sample_frequency, or ask for side records such as context_switch";
        return Err(Error::invalid("it would never write a record", hint));
    }
    request.attr.set_sample_period(1);
    Ok(())
}

/// Whether the kernel counts its period off hit by hit, rather than with a timer or a counter.
pub(super) fn counts_hits(request: &Request) -> bool {
    request.is_software() && !Encoding::of(&request.attr).is_clock() && !request.attr.freq()
}

fn adapt(request: &mut Request, is_shared: bool, backward: bool, size: RingSize) -> Result<()> {
    let mut fields = request.sample_type();
    // With this field the kernel would sample every hit. The layout supplies the period instead.
    if counts_hits(request) && request.attr.sample_period() > 1 {
        fields -= SampleFlag::PERIOD;
    }
    // perf refuses a file whose counts do not say whose they are.
    if fields.contains(SampleFlag::READ) || request.attr.inherit_stat() {
        request.add_read_format(ReadFormat::ID);
    }
    let attr = &mut request.attr;
    if is_shared {
        fields |= SampleFlag::IDENTIFIER;
        attr.set_sample_id_all(true);
    }
    // The kernel cuts a stack to fit its record, but not to fit the ring.
    if largest_sample(attr).is_some_and(|largest| largest > size.bytes()) {
        let cause = format!(
            "samples with {} bytes of stack may never fit a ring of {}",
            attr.sample_stack_user(),
            size.bytes()
        );
        return Err(Error::invalid(cause, "ask for a larger ring"));
    }
    if attr.write_backward() && !backward {
        return Err(Error::invalid(
            "write_backward is for rings that overwrite",
            "build a flight recorder",
        ));
    }
    attr.set_sample_type(fields.bits())
        .set_write_backward(backward);
    Ok(())
}

/// Rings by their CPU. A single thread's ring has none.
pub(super) type ByCpu<R> = BTreeMap<Option<u32>, R>;
type MakeRing<'a, R> =
    dyn Fn(&Attr, Scope<'_>, Option<&Descriptor>, RingSize) -> Result<R, OpenError> + 'a;

/// Maps a ring for the first descriptor on each CPU, which is always a leader. If that one is
/// dropped because its thread exited, it stays disabled and still serves as the ring's owner.
struct Rings<'a, R> {
    by_cpu: ByCpu<R>,
    size: RingSize,
    make: &'a MakeRing<'a, R>,
    owner: fn(&R) -> &Arc<Descriptor>,
}

impl<R> Opener for Rings<'_, R> {
    fn open(&mut self, attr: &Attr, site: Site<'_>) -> Result<Fd, Refusal> {
        if self.by_cpu.contains_key(&site.scope.cpu) {
            return Plain.open(attr, site);
        }
        let make =
            |leader: Option<&Descriptor>| (self.make)(attr, site.scope.into(), leader, self.size);
        let ring = site.host.open_in_core(site.leader, make)?;
        let ring = self.by_cpu.entry(site.scope.cpu).or_insert(ring);
        Ok(Fd::Real(Arc::clone((self.owner)(ring))))
    }

    fn discard(&mut self) {
        self.by_cpu.clear();
    }

    fn ring_bytes(&self) -> Option<usize> {
        Some(self.size.bytes())
    }
}

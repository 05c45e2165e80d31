//! A decoded record of any type.

use crate::sideband::Side;
use crate::{
    Aux, AuxOutputHwId, BpfEvent, CallchainDeferred, Cgroup, Comm, CpuMode, ItraceStart, Ksymbol,
    Layout, Lost, LostSamples, Mmap, Namespaces, RawRecord, Read, RecordKind, Sample, SampleId,
    Switch, Task, TextPoke, Throttle,
};

/// A record whose lengths have been checked. It borrows its bytes and its [`Layout`].
///
/// `Display` writes it as one line of text that is safe on a terminal.
///
/// ```
/// # use perfev_record::{Endian, Layout, RawRecord};
/// # let layout = Layout::from_attr(&[0; 64], Endian::Little)?;
/// let mut bytes = [14, 0, 0, 0, 0, 0x20, 8, 0];
/// let record = layout.parse(RawRecord::new(&bytes, Endian::Little)?)?;
/// assert_eq!(record.to_string(), "SWITCH cpu_mode=unknown direction=out preempted=false");
/// bytes.fill(0);
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
///
/// The bytes cannot be reused while the record is:
///
/// ```compile_fail,E0502
/// # use perfev_record::{Endian, Layout, RawRecord};
/// # let layout = Layout::from_attr(&[0; 64], Endian::Little)?;
/// let mut bytes = [14, 0, 0, 0, 0, 0x20, 8, 0];
/// let record = layout.parse(RawRecord::new(&bytes, Endian::Little)?)?;
/// bytes.fill(0);
/// assert_eq!(record.to_string(), "SWITCH cpu_mode=unknown direction=out preempted=false");
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A sample.
    Sample(Sample<'a>),
    /// A new mapping: `MMAP` or `MMAP2`.
    Mmap(Mmap<'a>),
    /// A context switch: `SWITCH` or `SWITCH_CPU_WIDE`.
    Switch(Switch<'a>),
    /// A thread's name changed.
    Comm(Comm<'a>),
    /// A thread or process began.
    Fork(Task<'a>),
    /// A thread ended.
    Exit(Task<'a>),
    /// Records were dropped because the ring was full.
    Lost(Lost<'a>),
    /// Samples were dropped before they reached the ring.
    LostSamples(LostSamples<'a>),
    /// The kernel paused an event that sampled too often.
    Throttle(Throttle<'a>),
    /// A paused event resumed.
    Unthrottle(Throttle<'a>),
    /// An inherited counter's final value.
    Read(Read<'a>),
    /// New data in the AUX area.
    Aux(Aux<'a>),
    /// Instruction tracing began.
    ItraceStart(ItraceStart<'a>),
    /// A thread's namespaces.
    Namespaces(Namespaces<'a>),
    /// A kernel symbol came or went.
    Ksymbol(Ksymbol<'a>),
    /// A BPF program was loaded or unloaded.
    BpfEvent(BpfEvent<'a>),
    /// A new cgroup.
    Cgroup(Cgroup<'a>),
    /// Kernel code changed.
    TextPoke(TextPoke<'a>),
    /// The hardware's id for an event that writes to the AUX area.
    AuxOutputHwId(AuxOutputHwId<'a>),
    /// The user call chain of earlier samples.
    CallchainDeferred(CallchainDeferred<'a>),
    /// A type that this release does not know. A later one may, so use [`Record::raw`] rather than
    /// this variant to handle a type yourself.
    Unknown(RawRecord<'a>),
}

impl<'a> Record<'a> {
    /// The view of a checked record that is not a sample.
    #[inline(always)]
    pub(crate) fn side(raw: RawRecord<'a>, layout: &'a Layout) -> Self {
        use RecordKind as K;
        let side = Side {
            bytes: raw.bytes(),
            layout,
        };
        match raw.kind() {
            K::MMAP | K::MMAP2 => Self::Mmap(Mmap(side)),
            K::SWITCH | K::SWITCH_CPU_WIDE => Self::Switch(Switch(side)),
            K::COMM => Self::Comm(Comm(side)),
            K::FORK => Self::Fork(Task(side)),
            K::EXIT => Self::Exit(Task(side)),
            K::LOST => Self::Lost(Lost(side)),
            K::LOST_SAMPLES => Self::LostSamples(LostSamples(side)),
            K::THROTTLE => Self::Throttle(Throttle(side)),
            K::UNTHROTTLE => Self::Unthrottle(Throttle(side)),
            K::READ => Self::Read(Read(side)),
            K::AUX => Self::Aux(Aux(side)),
            K::ITRACE_START => Self::ItraceStart(ItraceStart(side)),
            K::NAMESPACES => Self::Namespaces(Namespaces(side)),
            K::KSYMBOL => Self::Ksymbol(Ksymbol(side)),
            K::BPF_EVENT => Self::BpfEvent(BpfEvent(side)),
            K::CGROUP => Self::Cgroup(Cgroup(side)),
            K::TEXT_POKE => Self::TextPoke(TextPoke(side)),
            K::AUX_OUTPUT_HW_ID => Self::AuxOutputHwId(AuxOutputHwId(side)),
            K::CALLCHAIN_DEFERRED => Self::CallchainDeferred(CallchainDeferred(side)),
            _ => Self::Unknown(raw),
        }
    }

    /// Applies whichever function suits the record's family.
    #[inline(always)]
    pub(crate) fn either<T>(
        &self,
        sample: impl FnOnce(&Sample<'a>) -> T,
        side: impl FnOnce(SampleId<'a>) -> T,
        unknown: impl FnOnce(RawRecord<'a>) -> T,
    ) -> T {
        match self {
            Self::Sample(view) => sample(view),
            Self::Mmap(Mmap(view))
            | Self::Switch(Switch(view))
            | Self::Comm(Comm(view))
            | Self::Fork(Task(view))
            | Self::Exit(Task(view))
            | Self::Lost(Lost(view))
            | Self::LostSamples(LostSamples(view))
            | Self::Throttle(Throttle(view))
            | Self::Unthrottle(Throttle(view))
            | Self::Read(Read(view))
            | Self::Aux(Aux(view))
            | Self::ItraceStart(ItraceStart(view))
            | Self::Namespaces(Namespaces(view))
            | Self::Ksymbol(Ksymbol(view))
            | Self::BpfEvent(BpfEvent(view))
            | Self::Cgroup(Cgroup(view))
            | Self::TextPoke(TextPoke(view))
            | Self::AuxOutputHwId(AuxOutputHwId(view))
            | Self::CallchainDeferred(CallchainDeferred(view)) => side(SampleId(*view)),
            Self::Unknown(raw) => unknown(*raw),
        }
    }

    /// The undecoded record.
    #[inline]
    #[must_use]
    pub fn raw(&self) -> RawRecord<'a> {
        self.either(Sample::raw, |trailer| trailer.0.raw(), |raw| raw)
    }

    /// The record's type.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> RecordKind {
        self.raw().kind()
    }

    /// What the CPU was running.
    #[inline]
    #[must_use]
    pub fn cpu_mode(&self) -> CpuMode {
        self.raw().cpu_mode()
    }

    /// The trailer of a side record.
    #[inline]
    #[must_use]
    pub fn sample_id(&self) -> Option<SampleId<'a>> {
        self.either(|_| None, Some, |_| None)
    }

    /// The process and thread that a side record names in its own fields.
    #[inline(always)]
    pub(crate) fn subject(&self) -> Option<(u32, u32)> {
        match self {
            Self::Mmap(view) => Some((view.pid(), view.tid())),
            Self::Comm(view) => Some((view.pid(), view.tid())),
            Self::Fork(view) | Self::Exit(view) => Some((view.pid(), view.tid())),
            Self::Read(view) => Some((view.pid(), view.tid())),
            Self::ItraceStart(view) => Some((view.pid(), view.tid())),
            Self::Namespaces(view) => Some((view.pid(), view.tid())),
            _ => None,
        }
    }

    /// The process that the record is about: the one that it names, such as the child of a fork, or
    /// else the one that was running.
    #[inline]
    #[must_use]
    pub fn pid(&self) -> Option<u32> {
        let named = self.subject().map(|(pid, _)| pid);
        named.or_else(|| self.either(Sample::pid, |trailer| trailer.pid(), |_| None))
    }

    /// The thread that the record is about, chosen as for [`Self::pid`].
    #[inline]
    #[must_use]
    pub fn tid(&self) -> Option<u32> {
        let named = self.subject().map(|(_, tid)| tid);
        named.or_else(|| self.either(Sample::tid, |trailer| trailer.tid(), |_| None))
    }

    /// The time in nanoseconds: from the sample or the trailer, or else the record's own field.
    #[inline]
    #[must_use]
    pub fn time(&self) -> Option<u64> {
        self.either(Sample::time, |trailer| trailer.time(), |_| None)
            .or_else(|| match self {
                Self::Fork(view) | Self::Exit(view) => Some(view.time()),
                Self::Throttle(view) | Self::Unthrottle(view) => Some(view.time()),
                _ => None,
            })
    }

    /// The CPU, from the sample or the trailer.
    #[inline]
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        self.either(Sample::cpu, |trailer| trailer.cpu(), |_| None)
    }

    /// The id of the opened event: from the sample or the trailer, or else the record's own field.
    #[inline]
    #[must_use]
    pub fn id(&self) -> Option<u64> {
        self.either(Sample::id, |trailer| trailer.id(), |_| None)
            .or_else(|| match self {
                Self::Lost(view) => Some(view.id()),
                Self::Throttle(view) | Self::Unthrottle(view) => Some(view.id()),
                _ => None,
            })
    }

    /// The id of the event's inherited copy, chosen as for [`Self::id`].
    #[inline]
    #[must_use]
    pub fn stream_id(&self) -> Option<u64> {
        self.either(Sample::stream_id, |trailer| trailer.stream_id(), |_| None)
            .or_else(|| match self {
                Self::Throttle(view) | Self::Unthrottle(view) => Some(view.stream_id()),
                _ => None,
            })
    }
}

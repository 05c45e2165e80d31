//! What to record.

use std::time::Duration;

use perfev::events::{EntryGroup, EventList};
use perfev::{Clock, SampleBranchFlag, SampleFlag, Target};

use crate::{BinaryCache, Output, Recorder, Result};

/// How often an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rate {
    /// This many times in each second of running.
    Hertz(u64),
    /// As many times a second as the kernel allows.
    Highest,
    /// Once in this many events. Clocks count nanoseconds.
    Period(u64),
}

/// How a sample gets its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallGraph {
    /// The kernel follows frame pointers, for at most this many frames or up to its own limit.
    FramePointers(Option<u16>),
    /// Samples hold the registers and this many bytes of the stack, for a reader to unwind. It is a
    /// multiple of 8, up to 65,528.
    Dwarf(u32),
    /// As `Dwarf`, but the recorder unwinds each sample and stores an ordinary call chain. The file
    /// is small and holds no stack memory. It needs the feature `profile`, and x86-64 or aarch64.
    Unwound(u32),
    /// An Intel CPU keeps the latest calls in user mode, 32 of them on most.
    Lbr,
}

impl CallGraph {
    /// Frame pointers, up to the kernel's limit.
    pub const FRAME_POINTERS: Self = Self::FramePointers(None);
    /// Unwinding, from 8 KiB of the stack.
    pub const DWARF: Self = Self::Dwarf(8192);
    /// Unwinding while recording, from 32 KiB of the stack.
    pub const UNWOUND: Self = Self::Unwound(32 << 10);
}

/// The one mode to which every event is confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnlyMode {
    User,
    Kernel,
}

/// A group of events as it was given, and the filter of each.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub(crate) group: EntryGroup,
    pub(crate) filter: Option<String>,
}

/// The settings of a [`Recorder`].
///
/// What an event says itself, such as `period=10`, `no-inherit` or `max-stack=8`, goes before the
/// settings here.
#[derive(Clone, Debug)]
pub struct RecorderBuilder {
    pub(crate) events: Vec<Wanted>,
    pub(crate) target: Target,
    pub(crate) inherit: bool,
    pub(crate) rate: Option<Rate>,
    pub(crate) only_mode: Option<OnlyMode>,
    pub(crate) call_graph: Option<CallGraph>,
    pub(crate) fields: SampleFlag,
    pub(crate) data_addresses: bool,
    pub(crate) weights: bool,
    pub(crate) branches: SampleBranchFlag,
    pub(crate) switches: bool,
    pub(crate) off_cpu: bool,
    pub(crate) thread_counts: bool,
    pub(crate) clock: Option<Clock>,
    pub(crate) delay: Duration,
    pub(crate) ring_bytes: Option<usize>,
    pub(crate) overwrite: bool,
    pub(crate) cache: Option<BinaryCache>,
}

impl Default for RecorderBuilder {
    fn default() -> Self {
        Self {
            events: Vec::new(),
            target: Target::this_process(),
            inherit: true,
            rate: None,
            only_mode: None,
            call_graph: None,
            fields: SampleFlag::empty(),
            data_addresses: false,
            weights: false,
            branches: SampleBranchFlag::empty(),
            switches: false,
            off_cpu: false,
            thread_counts: false,
            clock: None,
            delay: Duration::ZERO,
            ring_bytes: None,
            overwrite: false,
            cache: None,
        }
    }
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, on: bool) -> &mut Self {
            self.$name = on;
            self
        }
    )*};
}

impl RecorderBuilder {
    /// Adds events to sample. The recording names them as they were typed.
    ///
    /// Without any, it samples `cycles` as precisely as the CPU can, or else `cpu-clock`, and
    /// includes kernel mode where that is permitted.
    pub fn events(&mut self, events: &EventList) -> &mut Self {
        self.add(events, None)
    }

    /// Adds tracepoints or probes that take a sample only where `filter` holds, such as `fd == 2`.
    pub fn filtered_events(&mut self, events: &EventList, filter: &str) -> &mut Self {
        self.add(events, Some(filter))
    }

    fn add(&mut self, events: &EventList, filter: Option<&str>) -> &mut Self {
        self.events
            .extend(events.groups().iter().map(|group| Wanted {
                group: group.clone(),
                filter: filter.map(str::to_owned),
            }));
        self
    }

    /// What to sample. The default is this process.
    pub fn target(&mut self, target: Target) -> &mut Self {
        self.target = target;
        self
    }

    /// How often to sample. The default is 4,000 times a second, or the kernel's limit if that is
    /// lower; tracepoints, probes and breakpoints default to every hit.
    pub fn rate(&mut self, rate: Rate) -> &mut Self {
        self.rate = Some(rate);
        self
    }

    /// Samples every event in user mode only, whatever its modifiers say.
    pub fn only_user_mode(&mut self) -> &mut Self {
        self.only_mode = Some(OnlyMode::User);
        self
    }

    /// Samples every event in kernel mode only, whatever its modifiers say.
    pub fn only_kernel_mode(&mut self) -> &mut Self {
        self.only_mode = Some(OnlyMode::Kernel);
        self
    }

    /// Gives each sample its callers.
    pub fn call_graph(&mut self, method: CallGraph) -> &mut Self {
        self.call_graph = Some(method);
        self
    }

    /// Adds fields to each sample. It always has its address, thread, time and period.
    pub fn sample(&mut self, fields: SampleFlag) -> &mut Self {
        self.fields |= fields;
        self
    }

    /// Gives each sample the latest branches of these kinds, on a CPU that keeps them.
    pub fn branches(&mut self, kinds: SampleBranchFlag) -> &mut Self {
        self.branches |= kinds;
        self
    }

    /// The clock of the records' times. The recording then relates it to wall time. The default is
    /// the scheduler's, or [`Clock::MONOTONIC`] if context switches are recorded.
    pub fn clock(&mut self, clock: Clock) -> &mut Self {
        self.clock = Some(clock);
        self
    }

    /// Samples only from the first [poll](Recorder::poll) that is this long after the start. Names
    /// and mappings are followed meanwhile.
    pub fn delay(&mut self, delay: Duration) -> &mut Self {
        self.delay = delay;
        self
    }

    /// The size of each CPU's ring. The default is 2 MiB, 4 MiB for [`CallGraph::Dwarf`] and 16 MiB
    /// for [`CallGraph::Unwound`]. It shrinks to fit the locked-memory limit.
    pub fn ring_bytes(&mut self, bytes: usize) -> &mut Self {
        self.ring_bytes = Some(bytes);
        self
    }

    /// Where to keep the binaries, debug files and JIT maps of the processes that are sampled. By
    /// default they are not kept. A thread of the lowest priority copies them, and
    /// [`finish`](Recorder::finish) copies what that has not.
    pub fn cache(&mut self, cache: Option<BinaryCache>) -> &mut Self {
        self.cache = cache;
        self
    }

    switches! {
        /// Whether the threads and processes that the target starts are sampled too. They are by
        /// default.
        inherit;
        /// Gives each sample the address of its data and where that came from, and records the
        /// mappings of data too.
        data_addresses;
        /// Gives each sample its cost, such as a load's latency, where the PMU has one.
        weights;
        /// Records context switches.
        switches;
        /// Records context switches and, where kernel mode is permitted, the stack at each. Without
        /// a [`call_graph`](Self::call_graph), it follows frame pointers.
        off_cpu;
        /// Records the count of each thread that the target starts, when that thread exits.
        thread_counts;
        /// Makes it a flight recorder: the rings keep only their latest samples, which are written
        /// when the output [rotates](Recorder::rotate) and at the end.
        overwrite;
    }

    /// Opens the events and the output, and begins to record. The events of a
    /// [`HeldCommand`](perfev::HeldCommand) begin when it is released.
    ///
    /// # Errors
    ///
    /// Each kind of [`Error`](crate::Error). Files are then as they were.
    pub fn start<'w>(&self, output: Output<'w>) -> Result<Recorder<'w>> {
        Recorder::start(self, output)
    }

    pub(crate) fn chosen_call_graph(&self) -> Option<CallGraph> {
        self.call_graph
            .or(self.off_cpu.then_some(CallGraph::FRAME_POINTERS))
    }

    pub(crate) fn has_switches(&self) -> bool {
        self.switches || self.off_cpu
    }

    /// Waits need the times of the start and the end, and no call reads the scheduler's clock.
    pub(crate) fn chosen_clock(&self) -> Option<Clock> {
        let of_event = |wanted: &Wanted| {
            let attr = wanted.group.entries()[0].builder()?.attr();
            attr.use_clockid().then(|| Clock::new(attr.clockid()))
        };
        (self.events.iter().find_map(of_event))
            .or(self.clock)
            .or(self.has_switches().then_some(Clock::MONOTONIC))
    }
}

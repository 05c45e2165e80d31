//! From options to open samplers.

use std::fs;
use std::ops::Range;

use anyhow::Result;
use perfev::events::{EventList, Hardware, Software};
use perfev::record::Arch;
use perfev::{Builder, CpuSet, ErrorKind, SampleFlag, Sampler, Target};

use super::Args;
use super::options::{CallGraph, Frequency};
use crate::events::{TYPE_BREAKPOINT, TYPE_TRACEPOINT};
use crate::{exit, modes, terminal};

const DEFAULT_HERTZ: u64 = 4000;

/// What every user may lock for each CPU.
const SMALLEST_RING_BYTES: usize = 512 << 10;

/// Larger rings are tried first, since they ride out the moments when the recorder has no CPU.
const RING_BYTES: usize = 2 << 20;
const DWARF_RING_BYTES: usize = 4 << 20;
const RING_BYTES_OVER_ALL_CPUS: usize = 256 << 20;

/// Waking at this mark, or at a quarter of a small ring, leaves most of the ring as headroom.
const WAKE_AT_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Opened {
    /// The one with the user's events first.
    pub samplers: Vec<Sampler>,
    /// The groups of several events: name, and indices among the first sampler's events.
    pub groups: Vec<(Option<String>, Range<usize>)>,
}

/// The events of `-e`, if it was given.
pub fn parse_events(args: &Args) -> Result<Option<EventList>> {
    if args.events.is_empty() {
        return Ok(None);
    }
    let events = crate::events::parse(&args.events)?;
    if let Some(entry) = events.entries().find(|entry| entry.builder().is_none()) {
        return Err(exit::usage(format_args!(
            "{} cannot be sampled; try cpu-clock",
            entry.name()
        )));
    }
    Ok(Some(events))
}

pub fn samplers(args: &Args, events: Option<EventList>, target: &Target) -> Result<Opened> {
    let mut plan = Plan::new(args, target)?;
    let opened = match events {
        Some(events) => plan.open(&events)?,
        None => plan.open(&only(Hardware::CPU_CYCLES)).or_else(|error| {
            if !matches!(
                error.kind(),
                ErrorKind::NoPmu | ErrorKind::UnsupportedEvent | ErrorKind::Unsupported
            ) {
                return Err(error);
            }
            let opened = plan.open(&only(Software::CPU_CLOCK))?;
            terminal::note("no hardware PMU here can sample cycles, so using cpu-clock");
            Ok(opened)
        })?,
    };

    if args.off_cpu && !modes::is_kernel_permitted() {
        terminal::warning(
            "recording when threads wait, but not where: stacks at a context switch need \
             CAP_PERFMON or `sysctl kernel.perf_event_paranoid=1`",
        );
    }
    Ok(opened)
}

fn only(event: impl Into<perfev::events::Event>) -> EventList {
    let mut builder = Builder::new(event);
    modes::widen(&mut builder);
    let mut events = EventList::new();
    events.push(builder);
    events
}

struct Plan<'a> {
    args: &'a Args,
    target: &'a Target,
    hertz: u64,
    user_registers: u64,
    /// The target's tasks may also run, and map files, on these CPUs.
    other_cpus: CpuSet,
    ring_bytes: usize,
    has_build_ids: bool,
}

impl<'a> Plan<'a> {
    fn new(args: &'a Args, target: &'a Target) -> Result<Self> {
        let online = CpuSet::online()?;
        let is_dwarf = matches!(args.call_graph(), Some(CallGraph::Dwarf { .. }));
        let share = RING_BYTES_OVER_ALL_CPUS / online.len().next_power_of_two();
        let largest = if is_dwarf {
            DWARF_RING_BYTES
        } else {
            RING_BYTES
        };
        let is_left_out = |cpu: &u32| target.cpus().is_some_and(|chosen| !chosen.contains(*cpu));
        Ok(Self {
            args,
            target,
            hertz: hertz(args),
            user_registers: if is_dwarf { user_registers()? } else { 0 },
            other_cpus: online.iter().filter(is_left_out).collect(),
            ring_bytes: args
                .ring_bytes
                .unwrap_or(share.clamp(SMALLEST_RING_BYTES, largest)),
            has_build_ids: true,
        })
    }

    /// Opens `events`, giving up the extras that the user did not ask for if they are in the way.
    fn open(&mut self, events: &EventList) -> perfev::Result<Opened> {
        loop {
            match self.try_open(events).map_err(|error| (error.kind(), error)) {
                Err((ErrorKind::ResourceLimit, _))
                    if self.args.ring_bytes.is_none() && self.ring_bytes > SMALLEST_RING_BYTES =>
                {
                    self.ring_bytes /= 2;
                }
                Err((ErrorKind::Unsupported, _))
                    if self.has_build_ids && kernel_lacks_build_ids() =>
                {
                    self.has_build_ids = false;
                }
                outcome => return outcome.map_err(|(_, error)| error),
            }
        }
    }

    fn try_open(&self, events: &EventList) -> perfev::Result<Opened> {
        let mut sampler = Sampler::builder();
        sampler
            .target(self.target.clone())
            .ring_bytes(self.ring_bytes);
        let (mut groups, mut count) = (Vec::new(), 0);
        for group in events.groups() {
            let mut members: Vec<_> = group
                .entries()
                .iter()
                .filter_map(|entry| entry.builder().cloned())
                .collect();
            for (position, member) in members.iter_mut().enumerate() {
                // With `:S`, the leader's samples hold the members' counts.
                let is_only_read =
                    position > 0 && member.attr().sample_type() & SampleFlag::READ.bits() != 0;
                if member.attr().sample_period() == 0 && !is_only_read {
                    self.set_rate(member);
                }
                self.set_sample_fields(member);
            }
            if count == 0 {
                let quarter = self.ring_bytes / 4;
                self.track_tasks(&mut members[0])
                    .wakeup_watermark(quarter.clamp(1, WAKE_AT_BYTES))
                    .context_switch(self.args.switch_events || self.args.off_cpu);
            }
            if members.len() > 1 {
                groups.push((
                    group.name().map(str::to_owned),
                    count..count + members.len(),
                ));
            }
            count += members.len();
            sampler.group(&members);
        }
        if self.args.off_cpu && modes::is_kernel_permitted() {
            let mut switches = Builder::new(Software::CONTEXT_SWITCHES);
            self.set_sample_fields(switches.include_kernel().sample_period(1));
            sampler.event(&switches);
        }
        let mut samplers = vec![sampler.build()?];
        samplers.extend(self.watch_other_cpus()?);
        Ok(Opened { samplers, groups })
    }

    /// The kernel reports a mapping only on the CPU where it is made.
    fn watch_other_cpus(&self) -> perfev::Result<Option<Sampler>> {
        if self.other_cpus.is_empty() {
            return Ok(None);
        }
        let mut dummy = Builder::new(Software::DUMMY);
        self.set_common_fields(self.track_tasks(&mut dummy));
        let target = self.target.clone().on(self.other_cpus.clone());
        Sampler::builder()
            .target(target)
            .event(&dummy)
            .describe_existing(false)
            .build()
            .map(Some)
    }

    fn track_tasks<'b>(&self, event: &'b mut Builder) -> &'b mut Builder {
        event
            .mmap(true)
            .mmap2(true)
            .build_id(self.has_build_ids)
            .comm(true)
            .comm_exec(true)
            .task(true)
    }

    fn set_rate(&self, event: &mut Builder) {
        let attr = event.attr();
        let wants_every_hit = matches!(attr.event_type(), TYPE_TRACEPOINT | TYPE_BREAKPOINT)
            || attr.probe().is_some();
        match self.args.period {
            Some(period) => event.sample_period(period),
            None if wants_every_hit && self.args.frequency.is_none() => event.sample_period(1),
            None => event.sample_frequency(self.hertz),
        };
    }

    fn set_common_fields(&self, event: &mut Builder) {
        self.args.target.set_inherit(event);
        event.sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::PERIOD);
        if self.args.target.is_cpu_wide() || self.target.cpus().is_some() {
            event.sample(SampleFlag::CPU);
        }
        if !self.other_cpus.is_empty() {
            event.sample(SampleFlag::IDENTIFIER);
        }
    }

    fn set_sample_fields(&self, event: &mut Builder) {
        self.set_common_fields(event);
        if event.attr().event_type() == TYPE_TRACEPOINT {
            event.sample(SampleFlag::RAW | SampleFlag::CPU);
        }
        match self.args.call_graph() {
            None => event,
            Some(CallGraph::FramePointers { max_frames }) => event
                .sample(SampleFlag::CALLCHAIN)
                .sample_max_stack(max_frames.unwrap_or(0)),
            Some(CallGraph::Dwarf { stack_bytes }) => event
                .sample(SampleFlag::CALLCHAIN)
                .exclude_callchain_user(true)
                .sample_regs_user(self.user_registers)
                .sample_stack_user(stack_bytes),
        };
    }
}

fn kernel_lacks_build_ids() -> bool {
    let probe = Builder::new(Software::DUMMY).build_id(true).build();
    probe.is_err_and(|error| error.kind() == ErrorKind::Unsupported)
}

fn hertz(args: &Args) -> u64 {
    let highest = || {
        let text = fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok();
        text.and_then(|text| text.trim().parse().ok())
            .unwrap_or(DEFAULT_HERTZ)
    };
    match args.frequency {
        Some(Frequency::Hertz(hertz)) => hertz,
        Some(Frequency::Highest) => highest(),
        None => DEFAULT_HERTZ.min(highest()),
    }
}

/// Every general register, since unwinding rules may refer to any.
fn user_registers() -> Result<u64> {
    match Arch::NATIVE {
        // 64-bit kernels refuse the data segment registers, 12 to 15.
        Some(Arch::X86) if cfg!(target_pointer_width = "64") => Ok(0xff_0fff),
        Some(Arch::X86) => Ok(0x0fff),
        Some(Arch::Arm) => Ok(0xffff),
        Some(Arch::Aarch64) => Ok((1 << 33) - 1),
        Some(Arch::Riscv) => Ok((1 << 32) - 1),
        _ => Err(exit::usage(
            "--call-graph dwarf does not know this architecture; use fp",
        )),
    }
}

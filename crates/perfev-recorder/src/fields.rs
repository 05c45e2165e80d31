//! What the settings make of each event: its name, rate, modes and sample fields.

use perfev::events::{Entry, Modes, Software};
use perfev::record::{Arch, EventType};
use perfev::{Builder, SampleBranchFlag, SampleFlag};

use crate::builder::OnlyMode;
use crate::{CallGraph, Error, Rate, RecorderBuilder, Result, host};

const DEFAULT_HERTZ: u64 = 4000;

/// A leaf function on aarch64 may have no frame, and keep its caller only in the link register.
pub(crate) const REGISTERS_OF_LEAVES: u64 = match Arch::NATIVE {
    Some(Arch::Aarch64) => 1 << 30,
    _ => 0,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fields<'a> {
    pub(crate) settings: &'a RecorderBuilder,
    /// Whether the kernel has what Linux 5.12 added: build ids in mappings, and weights in parts.
    pub(crate) is_kernel_recent: bool,
    /// Whether records of several samplers have to be told apart.
    pub(crate) needs_ids: bool,
}

impl Fields<'_> {
    /// The user's events, as one group.
    pub(crate) fn group(&self, entries: &[Entry]) -> Result<Vec<Builder>> {
        let mut group: Vec<Builder> = Vec::new();
        for entry in entries {
            let mut event = self.named(entry)?;
            // With `:S`, the leader's samples hold the members' counts.
            let is_only_read = group.first().is_some_and(reads_counts);
            if event.attr().sample_period() == 0 && !is_only_read {
                self.set_rate(&mut event);
            }
            if group.is_empty() && event.chosen_inherit().is_none() {
                event.inherit(self.settings.inherit);
            }
            self.set_call_graph(&mut event, self.settings.chosen_call_graph())?;
            self.set_sample_fields(&mut event);
            group.push(event);
        }
        Ok(group)
    }

    /// The event that takes a sample at each context switch.
    pub(crate) fn stacks_of_waits(&self) -> Result<Builder> {
        let mut event = self.own_event(Software::CONTEXT_SWITCHES);
        event.include_kernel().sample_period(1);
        let method = match self.settings.chosen_call_graph() {
            // Only the CPU's own events can read its branch records.
            Some(CallGraph::Lbr) => Some(CallGraph::FRAME_POINTERS),
            method => method,
        };
        self.set_call_graph(&mut event, method)?;
        Ok(event)
    }

    /// An event that the recorder adds.
    pub(crate) fn own_event(&self, event: Software) -> Builder {
        let mut event = Builder::new(event);
        self.set_common_fields(event.inherit(self.settings.inherit));
        event
    }

    /// Makes the event report names, mappings, forks and exits.
    pub(crate) fn track_tasks<'b>(&self, event: &'b mut Builder) -> &'b mut Builder {
        // To unwind, perf finds where a file was loaded by its first mapping, which is not code.
        let unwinds = matches!(self.settings.call_graph, Some(CallGraph::Dwarf(_)));
        let has_data = unwinds || self.settings.data_addresses || event.attr().mmap_data();
        event
            .mmap(true)
            .mmap2(true)
            .mmap_data(has_data)
            .build_id(self.is_kernel_recent)
            .comm(true)
            .comm_exec(true)
            .task(true)
    }

    fn named(&self, entry: &Entry) -> Result<Builder> {
        let name = entry.name();
        let mut event = entry
            .builder()
            .cloned()
            .ok_or_else(|| Error::settings(format!("{name} cannot be sampled; try cpu-clock")))?;
        let attr = event.attr().clone();
        if let Some(fault) = self.ignored_setting(&event) {
            return Err(Error::settings(format!("{name} {fault}")));
        }
        event.event(event.as_event().clone().with_name(name.to_owned()));
        *event.attr_mut() = attr;
        if let Some(mode) = self.settings.only_mode
            && event.as_event().modes() != Modes::Unfiltered
        {
            event
                .exclude_user(mode == OnlyMode::Kernel)
                .exclude_kernel(mode == OnlyMode::User)
                .exclude_hv(true);
        }
        Ok(event)
    }

    /// What the kernel would accept, and the recording then not show.
    fn ignored_setting(&self, event: &Builder) -> Option<&'static str> {
        let attr = event.attr();
        let has_pmu = attr.probe().is_none()
            && !matches!(
                EventType(attr.event_type()),
                EventType::SOFTWARE | EventType::TRACEPOINT | EventType::BREAKPOINT
            );
        if attr.aux_output() || attr.aux_sample_size() > 0 || host::is_tracer(attr.event_type()) {
            Some(
                "is for a hardware trace, and the recorder does not record hardware traces; \
                 use `perf record`, or read them from a perfev::Sampler",
            )
        } else if self.settings.target.is_cpu_wide() && event.chosen_inherit() == Some(false) {
            Some("does not inherit, but CPUs and cgroups sample all of their tasks; drop the term")
        } else if attr.exclude_host() && !has_pmu {
            Some("would sample the host, since only a hardware PMU tells it from guests; drop `G`")
        } else {
            None
        }
    }

    fn set_rate(&self, event: &mut Builder) {
        let attr = event.attr();
        let kind = EventType(attr.event_type());
        let wants_every_hit =
            matches!(kind, EventType::TRACEPOINT | EventType::BREAKPOINT) || attr.probe().is_some();
        let highest = || host::highest_sample_rate().unwrap_or(DEFAULT_HERTZ);
        match self.settings.rate {
            Some(Rate::Period(period)) => event.sample_period(period),
            Some(Rate::Hertz(hertz)) => event.sample_frequency(hertz),
            Some(Rate::Highest) => event.sample_frequency(highest()),
            None if wants_every_hit => event.sample_period(1),
            None => event.sample_frequency(DEFAULT_HERTZ.min(highest())),
        };
    }

    fn set_common_fields(&self, event: &mut Builder) {
        let settings = self.settings;
        event
            .clockid(settings.chosen_clock())
            .sample(SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME | SampleFlag::PERIOD)
            .sample(settings.fields & SampleFlag::CPU);
        if settings.target.cpus().is_some() || settings.target.is_cpu_wide() {
            event.sample(SampleFlag::CPU);
        }
        if self.needs_ids {
            event.sample(SampleFlag::IDENTIFIER);
        }
    }

    fn set_sample_fields(&self, event: &mut Builder) {
        let settings = self.settings;
        self.set_common_fields(event.sample(settings.fields));
        if EventType(event.attr().event_type()) == EventType::TRACEPOINT {
            event.sample(SampleFlag::RAW | SampleFlag::CPU);
        }
        if settings.data_addresses {
            event.sample(SampleFlag::ADDR | SampleFlag::DATA_SRC);
        }
        if settings.weights {
            event.sample(match self.is_kernel_recent {
                true => SampleFlag::WEIGHT_STRUCT,
                false => SampleFlag::WEIGHT,
            });
        }
        if !settings.branches.is_empty() && event.attr().sample_period() != 0 {
            let is_only_modes = SampleBranchFlag::PLM_ALL.contains(settings.branches);
            event.branch_sample_type(match is_only_modes {
                true => settings.branches | SampleBranchFlag::ANY,
                false => settings.branches,
            });
        }
        if settings.thread_counts {
            event.inherit_stat(true);
        }
    }

    fn set_call_graph(&self, event: &mut Builder, method: Option<CallGraph>) -> Result<()> {
        let own_limit = Some(event.attr().sample_max_stack()).filter(|&frames| frames > 0);
        // As in perf, a limit on frames asks for frames.
        let Some(method) = method.or(own_limit.map(|_| CallGraph::FRAME_POINTERS)) else {
            return Ok(());
        };
        event.sample(SampleFlag::CALLCHAIN);
        match method {
            CallGraph::FramePointers(limit) => {
                event.sample_max_stack(own_limit.or(limit).unwrap_or(0));
                let registers = event.attr().sample_regs_user();
                event.sample_regs_user(registers | REGISTERS_OF_LEAVES);
            }
            _ if own_limit.is_some() => {
                return Err(Error::settings(format!(
                    "{} has max-stack, which limits only call chains by frame pointers",
                    event.as_event()
                )));
            }
            CallGraph::Unwound(_) if !cfg!(feature = "profile") => {
                return Err(Error::settings(
                    "unwinding while recording needs perfev-recorder's feature `profile`",
                ));
            }
            CallGraph::Unwound(_)
                if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) =>
            {
                return Err(Error::settings(
                    "perfev unwinds only on x86-64 and aarch64; use frame pointers",
                ));
            }
            CallGraph::Dwarf(stack_bytes) | CallGraph::Unwound(stack_bytes) => {
                event
                    .exclude_callchain_user(true)
                    .sample_regs_user(user_registers()?)
                    .sample_stack_user(stack_bytes);
            }
            CallGraph::Lbr if event.attr().exclude_user() => {
                return Err(Error::settings(format!(
                    "{} leaves out user mode, whose calls alone LBR keeps; use frame pointers",
                    event.as_event()
                )));
            }
            CallGraph::Lbr if event.attr().sample_period() == 0 => {}
            CallGraph::Lbr => {
                event.branch_sample_type(
                    SampleBranchFlag::USER
                        | SampleBranchFlag::CALL_STACK
                        | SampleBranchFlag::NO_CYCLES
                        | SampleBranchFlag::NO_FLAGS
                        | SampleBranchFlag::HW_INDEX,
                );
            }
        }
        Ok(())
    }
}

fn reads_counts(event: &Builder) -> bool {
    event.attr().sample_type() & SampleFlag::READ.bits() != 0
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
        _ => Err(Error::settings(
            "unwinding does not know this architecture; use frame pointers",
        )),
    }
}

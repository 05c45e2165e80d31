//! One event as it will be sent: the user's settings, plus what its target and role need.

use std::sync::Arc;

use perfev_core::Attr;
use perfev_sys as sys;

use super::quirks;
use crate::event::{Encoding, Event, Modes, Software};
use crate::host::Host;
use crate::host::trial::Support;
use crate::target::Tasks;
use crate::{Builder, Caveat, Error, ErrorKind, ReadFormat, Result, SampleFlag, Target};

/// As many events as the kernel returns in one read, whatever the options.
pub(crate) const MAX_GROUP: usize = 681;
/// The kernel raises a shorter period of a clock event to this without a word.
const MIN_CLOCK_PERIOD: u64 = 10_000;

const MAX_PRECISION: u8 = 3;

pub(crate) const TIMES: ReadFormat =
    ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) event: Event,
    typed: Option<Arc<str>>,
    pub(crate) attr: Attr,
    /// Whether to enable it once all of its descriptors are open.
    pub(crate) starts_enabled: bool,
    /// Those of a group are its first request's.
    pub(crate) caveats: Vec<Caveat>,
    /// The kinds of core that it counts on, unless those are all of its target's.
    pub(crate) core_kind: Option<String>,
    /// The kinds of core that have turned out not to have it.
    pub(super) lacking_pmus: Vec<String>,
    /// How far `precise_ip` may be lowered if the kernel refuses.
    pub(super) least_precision: u8,
    /// Whether it is a probe that has been defined in tracefs.
    pub(super) is_defined: bool,
}

impl Request {
    /// An event on its own, or one that leads a group.
    pub(crate) fn leader(builder: &Builder, target: &Target, host: &Host) -> Result<Self> {
        Self::boxed_leader(builder, target, host).map(|request| *request)
    }

    /// Copying a request from frame to frame would cost a lone counter more than the box does.
    pub(crate) fn boxed_leader(
        builder: &Builder,
        target: &Target,
        host: &Host,
    ) -> Result<Box<Self>> {
        let mut request = Box::new(Self::new(builder));
        let attr = &mut request.attr;
        request.starts_enabled = !attr.disabled();
        attr.set_disabled(true);
        let by_default = !builder.inherit_chosen && !attr.inherit();
        match &target.tasks {
            Tasks::Command { .. } => {
                request.starts_enabled = false;
                attr.set_enable_on_exec(true)
                    .set_inherit(builder.attr.inherit() || by_default);
            }
            _ if target.is_cpu_wide() && attr.enable_on_exec() => {
                let cause =
                    "enable_on_exec waits for a task, so on CPUs or a cgroup it never fires";
                let error = Error::invalid(cause, "call enable, or watch a HeldCommand");
                return Err(request.describe(error, target));
            }
            _ if target.is_cpu_wide() => _ = attr.set_inherit(false).set_inherit_thread(false),
            _ if !by_default => {}
            _ if target.children => _ = attr.set_inherit(true),
            Tasks::Processes(_) if host.lacks(Support::InheritThread) => {
                attr.set_inherit(true);
                request.caveats.push(Caveat::ChildrenIncluded);
            }
            Tasks::Processes(_) => _ = attr.set_inherit(true).set_inherit_thread(true),
            _ => {}
        }
        request.check(target).map(|()| request)
    }

    /// A member of `leader`'s group. It is open enabled, so that it follows the leader.
    pub(crate) fn member(builder: &Builder, leader: &Self, target: &Target) -> Result<Self> {
        let mut request = Self::new(builder);
        let refuse = |cause: &str, option: &str| {
            let hint = format!("set {option} on the builder of the group's leader instead");
            Err(request.describe(Error::invalid(cause, hint), target))
        };
        let (own, leaders) = (&builder.attr, &leader.attr);
        if own.pinned() || own.exclusive() {
            return refuse("only a group's leader can be pinned or exclusive", "that");
        }
        let chose_inherit = builder.inherit_chosen || own.inherit();
        if chose_inherit && own.inherit() != leaders.inherit() && !target.is_cpu_wide() {
            return refuse(
                "a group's members inherit exactly when its leader does",
                "inherit",
            );
        }
        if own.use_clockid() && (!leaders.use_clockid() || own.clockid() != leaders.clockid()) {
            return refuse("a group's members use its leader's clock", "clockid");
        }
        if own.enable_on_exec() && !leaders.enable_on_exec() {
            return refuse("a group is enabled through its leader", "enable_on_exec");
        }
        if own.remove_on_exec() && !leaders.remove_on_exec() {
            return refuse("a group ends together with its leader", "remove_on_exec");
        }
        // The kernel may swap a parent's events with its child's copies. The child's exec then takes
        // the original group apart, and every later read fails.
        if leaders.remove_on_exec() && leaders.inherit() && !leaders.inherit_thread() {
            let cause =
                "the kernel breaks a group with remove_on_exec that child processes inherit";
            let hint = "set inherit_thread on the leader, or use separate counters";
            return Err(request.describe(Error::invalid(cause, hint), target));
        }
        target
            .admit(&builder.target)
            .map_err(|error| error.with_event(request.name()))?;
        request
            .attr
            .set_disabled(false)
            .set_enable_on_exec(false)
            .set_remove_on_exec(leaders.remove_on_exec());
        request
            .attr
            .set_inherit(leaders.inherit())
            .set_inherit_thread(leaders.inherit_thread());
        request
            .attr
            .set_use_clockid(leaders.use_clockid())
            .set_clockid(leaders.clockid());
        request.check(target).map(|()| request)
    }

    /// A leader and its members, which are read in one call.
    pub(crate) fn group(builders: &[&Builder], target: &Target, host: &Host) -> Result<Vec<Self>> {
        let Some((leader, members)) = builders.split_first() else {
            return Err(Error::invalid(
                "the group has no events",
                "add at least one",
            ));
        };
        let mut group = Vec::with_capacity(builders.len());
        group.push(Self::leader(leader, target, host)?);
        for member in members {
            Self::check_room(&group, target)?;
            group.push(Self::member(member, &group[0], target)?);
            group[0].add_read_format(ReadFormat::GROUP);
        }
        Ok(group)
    }

    pub(crate) fn check_room(group: &[Self], target: &Target) -> Result<()> {
        if group.len() < MAX_GROUP {
            return Ok(());
        }
        let cause = format!(
            "the group is too large: the limit is {} events",
            group.len()
        );
        Err(Error::new(ErrorKind::GroupTooLarge, cause)
            .with_target(target)
            .with_hint("split it into several groups"))
    }

    #[inline]
    fn new(builder: &Builder) -> Self {
        let mut attr = builder.attr.clone();
        let (known, set) = (builder.event.encoding, Encoding::of(&attr));
        // Through `attr_mut` it may have become another event.
        let is_same = known.event_type == set.event_type && known.config[0] == set.config[0];
        let event = if is_same {
            builder.event.clone()
        } else {
            Event::new(set.event_type, set.config[0])
        };
        // The kernel asks for privilege unless both are set, although no kernel frame can appear.
        if attr.exclude_kernel() && attr.sample_type() & sys::PERF_SAMPLE_CALLCHAIN != 0 {
            attr.set_exclude_callchain_kernel(true);
        }
        // `build_id` only changes the form of MMAP2, which only changes the form of MMAP.
        attr.set_mmap2(attr.mmap2() || attr.build_id());
        attr.set_mmap(attr.mmap() || (attr.mmap2() && !attr.mmap_data()));
        let mut request = Self {
            typed: builder.typed.0.clone().filter(|_| is_same),
            least_precision: attr.precise_ip(),
            event,
            attr,
            starts_enabled: false,
            caveats: Vec::new(),
            core_kind: None,
            lacking_pmus: Vec::new(),
            is_defined: false,
        };
        if builder.highest_precision && request.is_on_core() && request.attr.sample_period() != 0 {
            request.attr.set_precise_ip(MAX_PRECISION);
        }
        request.add_read_format(TIMES);
        request
    }

    pub(super) fn warn(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    pub(crate) fn read_format(&self) -> ReadFormat {
        ReadFormat::from_bits_retain(self.attr.read_format())
    }

    pub(crate) fn add_read_format(&mut self, format: ReadFormat) {
        self.attr
            .set_read_format(self.attr.read_format() | format.bits());
    }

    pub(crate) fn sample_type(&self) -> SampleFlag {
        SampleFlag::from_bits_retain(self.attr.sample_type())
    }

    /// Whether it needs no counter, and so is never time-shared.
    pub(crate) fn is_software(&self) -> bool {
        self.event.is_software
            || self.attr.probe().is_some()
            || matches!(
                self.attr.event_type(),
                sys::PERF_TYPE_SOFTWARE | sys::PERF_TYPE_TRACEPOINT | sys::PERF_TYPE_BREAKPOINT
            )
    }

    pub(crate) fn is_dummy(&self) -> bool {
        Encoding::of(&self.attr).is(Software::DUMMY)
    }

    /// Whether a core's own PMU counts it.
    pub(crate) fn is_on_core(&self) -> bool {
        match self.event.instances.first() {
            Some(instance) => instance.is_core,
            None => {
                Encoding::of(&self.attr).is_generic_hardware()
                    || self.attr.event_type() == sys::PERF_TYPE_RAW
            }
        }
    }

    /// Whether its PMU counts for whole packages or the like, and cannot follow a task.
    pub(crate) fn is_uncore(&self) -> bool {
        let mut instances = self.event.instances.iter();
        instances.any(|instance| !instance.is_core && instance.cpus.is_some())
    }

    /// Whether it is a top-down event of Intel's, whose counter holds no count of its own.
    pub(crate) fn is_share_of_slots(&self) -> bool {
        quirks::intel_code(&self.event, &self.attr).is_some_and(quirks::is_share_of_slots)
    }

    /// The name as typed, if it was.
    pub(crate) fn name(&self) -> &str {
        self.typed.as_deref().unwrap_or(self.event.name())
    }

    pub(crate) fn describe(&self, error: Error, target: &Target) -> Error {
        error.with_event(self.name()).with_target(target)
    }

    fn check(&self, target: &Target) -> Result<()> {
        match self.contradiction() {
            Some((cause, hint)) => Err(self.describe(Error::invalid(cause, hint), target)),
            None => Ok(()),
        }
    }

    /// What the kernel would refuse with a bare `EINVAL`, or accept and then get wrong.
    fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        let attr = &self.attr;
        let has = |field| self.sample_type().contains(field);
        let period = attr.sample_period();
        Some(
            if self.event.modes() == Modes::KernelOnly && attr.exclude_kernel() {
                (
                    "it fires only in the kernel, so without kernel mode it would always be 0",
                    "include kernel mode",
                )
            } else if attr.exclude_user() && attr.exclude_kernel() && attr.exclude_hv() {
                (
                    "user, kernel and hypervisor mode are all excluded",
                    "call include_kernel() along with exclude_user(true)",
                )
            } else if !ReadFormat::all().contains(self.read_format()) {
                (
                    "its read format has a field that perfev does not know, which would shift the others",
                    "use only the named flags of ReadFormat",
                )
            } else if attr.inherit_thread() && !attr.inherit() {
                ("inherit_thread only narrows inherit", "set inherit too")
            } else if attr.sigtrap() && !attr.remove_on_exec() {
                (
                    "sigtrap would kill the next program that the target runs",
                    "set remove_on_exec",
                )
            } else if attr.sigtrap() && period == 0 {
                (
                    "sigtrap fires on overflow, which needs a period",
                    "set sample_period",
                )
            } else if attr.enable_on_exec() && attr.remove_on_exec() {
                (
                    "the event would be both enabled and removed at exec",
                    "unset remove_on_exec",
                )
            } else if has(SampleFlag::WEIGHT) && has(SampleFlag::WEIGHT_STRUCT) {
                (
                    "WEIGHT and WEIGHT_STRUCT are two forms of one field",
                    "choose one",
                )
            } else if has(SampleFlag::READ) && attr.inherit() && !has(SampleFlag::TID) {
                (
                    "an inherited event's READ values are per thread",
                    "add SampleFlag::TID",
                )
            } else if has(SampleFlag::REGS_USER) && attr.sample_regs_user() == 0 {
                ("REGS_USER names no register", "set sample_regs_user")
            } else if has(SampleFlag::REGS_INTR) && attr.sample_regs_intr() == 0 {
                ("REGS_INTR names no register", "set sample_regs_intr")
            } else if has(SampleFlag::BRANCH_STACK)
                && attr.branch_sample_type() & !sys::PERF_SAMPLE_BRANCH_PLM_ALL == 0
            {
                (
                    "BRANCH_STACK names no kind of branch",
                    "set branch_sample_type, for example to ANY",
                )
            } else if has(SampleFlag::STACK_USER) && !is_stack_size(attr.sample_stack_user()) {
                (
                    "STACK_USER needs a size that is a multiple of 8, from 8 to 65,528",
                    "set sample_stack_user to one",
                )
            } else {
                return period_fault(attr);
            },
        )
    }
}

fn is_stack_size(bytes: u32) -> bool {
    bytes.is_multiple_of(8) && (8..=65_528).contains(&bytes)
}

/// What is wrong with the period or frequency, and the fix.
pub(crate) fn period_fault(attr: &Attr) -> Option<(&'static str, &'static str)> {
    let period = attr.sample_period();
    if attr.freq() && period == 0 {
        Some((
            "the sampling frequency is 0",
            "ask for at least one sample a second",
        ))
    } else if i64::try_from(period).is_err() {
        Some((
            "the sampling period is 2^63 or more",
            "choose a shorter one",
        ))
    } else if !attr.freq()
        && Encoding::of(attr).is_clock()
        && (1..MIN_CLOCK_PERIOD).contains(&period)
    {
        Some((
            "a clock's period is in nanoseconds, and the kernel's shortest is 10,000",
            "lengthen it, or set a frequency",
        ))
    } else {
        None
    }
}

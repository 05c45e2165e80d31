//! The builder's setters.

use super::Builder;
use crate::{ReadFormat, SampleBranchFlag, SampleFlag};

/// How far a sample's address may lie from the instruction that caused it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampleSkid {
    /// Any distance.
    #[default]
    Arbitrary = 0,
    /// Always the same distance.
    Constant = 1,
    /// None, if the PMU can manage.
    RequestZero = 2,
    /// None.
    RequireZero = 3,
}

/// A POSIX clock, by Linux's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clock(i32);

impl Clock {
    /// The time of day. Hardware events cannot use it; convert to it instead.
    pub const REALTIME: Self = Self(0);
    /// Time since boot without suspension, which [`Instant`](std::time::Instant) uses.
    pub const MONOTONIC: Self = Self(1);
    /// Like [`MONOTONIC`](Self::MONOTONIC), but NTP does not adjust its rate.
    pub const MONOTONIC_RAW: Self = Self(4);
    /// Time since boot with suspension. Hardware events cannot use it.
    pub const BOOTTIME: Self = Self(7);
    /// International Atomic Time. Hardware events cannot use it.
    pub const TAI: Self = Self(11);

    /// The clock with this `clockid_t`.
    #[must_use]
    pub const fn new(clockid: i32) -> Self {
        Self(clockid)
    }

    /// The clock's `clockid_t`.
    #[must_use]
    pub const fn into_raw(self) -> i32 {
        self.0
    }
}

macro_rules! switches {
    ($($(#[$doc:meta])* $name:ident => $set:ident;)*) => {
        $(
            $(#[$doc])*
            pub fn $name(&mut self, on: bool) -> &mut Self {
                self.attr.$set(on);
                self
            }
        )*
    };
}

/// Counting.
impl Builder {
    /// Starts counting as soon as the event is open. A group's members follow their leader.
    pub fn enabled(&mut self, enabled: bool) -> &mut Self {
        self.attr.set_disabled(!enabled);
        self
    }

    /// Whether to follow the threads and processes that the target starts later.
    ///
    /// By default the [`Target`](crate::Target) decides: a thread is watched alone, a process with
    /// its later threads, and a command with all its descendants.
    pub fn inherit(&mut self, inherit: bool) -> &mut Self {
        self.inherit_chosen = true;
        self.attr.set_inherit(inherit);
        self
    }

    /// Leaves out kernel mode, as is the default.
    pub fn exclude_kernel(&mut self, exclude: bool) -> &mut Self {
        self.modes_chosen = true;
        self.attr.set_exclude_kernel(exclude);
        self
    }

    /// Counts kernel mode too. It needs `perf_event_paranoid` 1 or lower, or `CAP_PERFMON`.
    pub fn include_kernel(&mut self) -> &mut Self {
        self.exclude_kernel(false)
    }

    /// Leaves out the hypervisor, as is the default.
    pub fn exclude_hv(&mut self, exclude: bool) -> &mut Self {
        self.modes_chosen = true;
        self.attr.set_exclude_hv(exclude);
        self
    }

    /// Counts the hypervisor too.
    pub fn include_hv(&mut self) -> &mut Self {
        self.exclude_hv(false)
    }

    /// Sets what reads and [`SampleFlag::READ`] hold. The two times are always added.
    pub fn read_format(&mut self, format: ReadFormat) -> &mut Self {
        self.attr.set_read_format(format.bits());
        self
    }

    switches! {
        /// Keeps counts with their own tasks, and writes a `READ` record as each inheriting task exits.
        inherit_stat => set_inherit_stat;
        /// Limits [`inherit`](Self::inherit) to threads, leaving out child processes. Linux 5.13.
        inherit_thread => set_inherit_thread;
        /// Keeps the event on the PMU, never time-shared. If there is no room, reads fail with
        /// [`NotScheduled`](crate::ErrorKind::NotScheduled). In a group, only the leader can be pinned.
        pinned => set_pinned;
        /// Lets no other group use the PMU at the same time. Only for a leader.
        exclusive => set_exclusive;
        /// Enables the event at the target's next `exec`. The target must be tasks, not CPUs or a cgroup.
        enable_on_exec => set_enable_on_exec;
        /// Ends the event at the target's next `exec`. A group's members end with their leader,
        /// and such a group cannot follow child processes. Linux 5.13.
        remove_on_exec => set_remove_on_exec;
        /// Leaves out user mode.
        exclude_user => set_exclude_user;
        /// Leaves out the idle task.
        exclude_idle => set_exclude_idle;
        /// Leaves out the host, counting only in virtual machines that it runs.
        exclude_host => set_exclude_host;
        /// Leaves out virtual machines that the host runs.
        exclude_guest => set_exclude_guest;
    }
}

/// Sampling.
impl Builder {
    /// Adds fields to each sample.
    pub fn sample(&mut self, fields: SampleFlag) -> &mut Self {
        self.attr
            .set_sample_type(self.attr.sample_type() | fields.bits());
        self
    }

    /// Takes a sample every `period` events. Clock events count nanoseconds, at least 10,000.
    ///
    /// A sampler's tracepoints, probes and breakpoints have a period of 1 by default.
    pub fn sample_period(&mut self, period: u64) -> &mut Self {
        self.attr.set_freq(false).set_sample_period(period);
        self
    }

    /// Lets the kernel adjust the period to give this many samples for each second of running.
    pub fn sample_frequency(&mut self, hertz: u64) -> &mut Self {
        self.attr.set_freq(true).set_sample_period(hertz);
        self
    }

    /// Sets how exact a hardware sample's address must be.
    pub fn precise_ip(&mut self, skid: SampleSkid) -> &mut Self {
        self.attr.set_precise_ip(skid as u8);
        self
    }

    /// Asks for the least skid that the kernel grants the event when it opens, and no more than
    /// [`precise_ip`](Self::precise_ip) allows. It does nothing to an event that only counts, or
    /// that is not a core's. The open event's `attr` has the result.
    pub fn highest_precision(&mut self, on: bool) -> &mut Self {
        self.highest_precision = on;
        self
    }

    /// Ends a wait whenever this many bytes have reached a ring. The default is half the ring.
    pub fn wakeup_watermark(&mut self, bytes: usize) -> &mut Self {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        self.attr.set_watermark(true).set_wakeup_events(bytes);
        self
    }

    /// Ends a wait whenever this many samples have reached a ring. Side records do not count.
    pub fn wakeup_events(&mut self, samples: usize) -> &mut Self {
        let samples = u32::try_from(samples).unwrap_or(u32::MAX);
        self.attr.set_watermark(false).set_wakeup_events(samples);
        self
    }

    /// Stamps records with a POSIX clock, or with `None` the scheduler's, as is the default.
    pub fn clockid(&mut self, clock: impl Into<Option<Clock>>) -> &mut Self {
        let clock = clock.into();
        self.attr
            .set_use_clockid(clock.is_some())
            .set_clockid(clock.map_or(0, Clock::into_raw));
        self
    }

    /// Adds the latest branches of these kinds to each sample.
    pub fn branch_sample_type(&mut self, kinds: SampleBranchFlag) -> &mut Self {
        self.attr.set_branch_sample_type(kinds.bits());
        self.include(SampleFlag::BRANCH_STACK, !kinds.is_empty())
    }

    /// Adds user-mode registers to each sample, one bit per [register](crate::record::Arch).
    pub fn sample_regs_user(&mut self, mask: u64) -> &mut Self {
        self.attr.set_sample_regs_user(mask);
        self.include(SampleFlag::REGS_USER, mask != 0)
    }

    /// Adds the registers at the interrupt to each sample.
    pub fn sample_regs_intr(&mut self, mask: u64) -> &mut Self {
        self.attr.set_sample_regs_intr(mask);
        self.include(SampleFlag::REGS_INTR, mask != 0)
    }

    /// Adds the top of the user stack to each sample: a multiple of 8 bytes, up to 65,528.
    pub fn sample_stack_user(&mut self, bytes: u32) -> &mut Self {
        self.attr.set_sample_stack_user(bytes);
        self.include(SampleFlag::STACK_USER, bytes != 0)
    }

    /// Adds the latest bytes of the leader's AUX area to each sample.
    pub fn aux_sample_size(&mut self, bytes: u32) -> &mut Self {
        self.attr.set_aux_sample_size(bytes);
        self.include(SampleFlag::AUX, bytes != 0)
    }

    fn include(&mut self, field: SampleFlag, on: bool) -> &mut Self {
        self.attr
            .set_sample_type(self.attr.sample_type() & !field.bits());
        self.sample(if on { field } else { SampleFlag::empty() })
    }

    /// Cuts call chains at this many frames. The default and the limit is `perf_event_max_stack`.
    pub fn sample_max_stack(&mut self, frames: u16) -> &mut Self {
        self.attr.set_sample_max_stack(frames);
        self
    }

    /// Ends a wait whenever this many bytes have reached the AUX area.
    pub fn aux_watermark(&mut self, bytes: u32) -> &mut Self {
        self.attr.set_aux_watermark(bytes);
        self
    }

    /// Sets the value that a [`sigtrap`](Self::sigtrap) handler finds in `si_perf_data`.
    pub fn sig_data(&mut self, data: u64) -> &mut Self {
        self.attr.set_sig_data(data);
        self
    }

    switches! {
        /// Ends side records with the sample's task, time, CPU and id fields. On by default, and
        /// always on in a sampler of several events.
        sample_id_all => set_sample_id_all;
        /// Leaves kernel frames out of call chains. Excluding kernel mode implies it.
        exclude_callchain_kernel => set_exclude_callchain_kernel;
        /// Leaves user frames out of call chains.
        exclude_callchain_user => set_exclude_callchain_user;
        /// Takes user frames when the task returns to user mode, rather than in the interrupt. The
        /// sample then holds a cookie for a later record. Linux 6.19.
        defer_callchain => set_defer_callchain;
        /// Writes the records that [`defer_callchain`](Self::defer_callchain) refers to. Linux 6.19.
        defer_output => set_defer_output;
        /// Sends `SIGTRAP` to the thread at each overflow. It needs a period,
        /// [`remove_on_exec`](Self::remove_on_exec) and a handler: the signal is fatal otherwise. Linux 5.13.
        sigtrap => set_sigtrap;
        /// Writes samples to the AUX area of the group's leader.
        aux_output => set_aux_output;
        /// Starts an AUX event paused. Linux 6.13.
        aux_start_paused => set_aux_start_paused;
        /// Pauses the leader's AUX tracing at each overflow. Linux 6.13.
        aux_pause => set_aux_pause;
        /// Resumes the leader's AUX tracing at each overflow. Linux 6.13.
        aux_resume => set_aux_resume;
    }
}

/// Side records, which a sampler delivers among its samples.
impl Builder {
    switches! {
        /// Records executable mappings.
        mmap => set_mmap;
        /// Records executable mappings with their protection and the file's identity.
        mmap2 => set_mmap2;
        /// Records the other mappings.
        mmap_data => set_mmap_data;
        /// Records executable mappings with the file's build id instead of its inode. Linux 5.12.
        build_id => set_build_id;
        /// Records changes of a thread's name.
        comm => set_comm;
        /// Fails on kernels that do not mark the name changes that `exec` causes.
        comm_exec => set_comm_exec;
        /// Records forks and exits.
        task => set_task;
        /// Records every switch to and from the target. It needs no privilege.
        context_switch => set_context_switch;
        /// Records new namespaces. It needs `CAP_PERFMON`.
        namespaces => set_namespaces;
        /// Records kernel symbols as they come and go.
        ksymbol => set_ksymbol;
        /// Records BPF programs as they are loaded and unloaded.
        bpf_event => set_bpf_event;
        /// Records new cgroups. Linux 5.7.
        cgroup => set_cgroup;
        /// Records changes to the kernel's code. Linux 5.8.
        text_poke => set_text_poke;
    }
}

//! The bit sets of an attr.

use perfev_sys as sys;
use perfev_sys::bits::ByteOrder::Little;
use perfev_sys::bits::attr;

flag_set! {
    /// The fields that each sample carries: the attr's `sample_type`.
    SampleFlag(u64) {
        /// The instruction pointer.
        IP = sys::PERF_SAMPLE_IP,
        /// The process and thread ids.
        TID = sys::PERF_SAMPLE_TID,
        /// The timestamp.
        TIME = sys::PERF_SAMPLE_TIME,
        /// The data address, for events that have one.
        ADDR = sys::PERF_SAMPLE_ADDR,
        /// The value of the counter, or of its whole group.
        READ = sys::PERF_SAMPLE_READ,
        /// The return addresses on the stack.
        CALLCHAIN = sys::PERF_SAMPLE_CALLCHAIN,
        /// The id of the opened event.
        ID = sys::PERF_SAMPLE_ID,
        /// The CPU number.
        CPU = sys::PERF_SAMPLE_CPU,
        /// The number of events that the sample stands for.
        PERIOD = sys::PERF_SAMPLE_PERIOD,
        /// The id of the event's inherited copy.
        STREAM_ID = sys::PERF_SAMPLE_STREAM_ID,
        /// The event's own data, such as a tracepoint's payload.
        RAW = sys::PERF_SAMPLE_RAW,
        /// The branches taken most recently.
        BRANCH_STACK = sys::PERF_SAMPLE_BRANCH_STACK,
        /// The user-mode registers.
        REGS_USER = sys::PERF_SAMPLE_REGS_USER,
        /// A copy of the top of the user stack.
        STACK_USER = sys::PERF_SAMPLE_STACK_USER,
        /// A cost, such as a latency, as one number.
        WEIGHT = sys::PERF_SAMPLE_WEIGHT,
        /// Where in the memory hierarchy the data came from.
        DATA_SRC = sys::PERF_SAMPLE_DATA_SRC,
        /// The same value as `ID`, at a position that does not depend on the other fields.
        IDENTIFIER = sys::PERF_SAMPLE_IDENTIFIER,
        /// Why a memory transaction aborted.
        TRANSACTION = sys::PERF_SAMPLE_TRANSACTION,
        /// The registers at the moment of the interrupt.
        REGS_INTR = sys::PERF_SAMPLE_REGS_INTR,
        /// The physical address of `ADDR`.
        PHYS_ADDR = sys::PERF_SAMPLE_PHYS_ADDR,
        /// A snapshot of the AUX area.
        AUX = sys::PERF_SAMPLE_AUX,
        /// The id of the task's cgroup.
        CGROUP = sys::PERF_SAMPLE_CGROUP,
        /// The size of the page that holds `ADDR`.
        DATA_PAGE_SIZE = sys::PERF_SAMPLE_DATA_PAGE_SIZE,
        /// The size of the page that holds `IP`.
        CODE_PAGE_SIZE = sys::PERF_SAMPLE_CODE_PAGE_SIZE,
        /// A cost as three numbers. Excludes `WEIGHT`.
        WEIGHT_STRUCT = sys::PERF_SAMPLE_WEIGHT_STRUCT,
    }
}

flag_set! {
    /// What a counter reports besides its value: the attr's `read_format`.
    ReadFormat(u64) {
        /// How long the event was enabled.
        TOTAL_TIME_ENABLED = sys::PERF_FORMAT_TOTAL_TIME_ENABLED,
        /// How long the event was counting.
        TOTAL_TIME_RUNNING = sys::PERF_FORMAT_TOTAL_TIME_RUNNING,
        /// The event's id.
        ID = sys::PERF_FORMAT_ID,
        /// The values of every event in the group.
        GROUP = sys::PERF_FORMAT_GROUP,
        /// How many records did not fit in the ring.
        LOST = sys::PERF_FORMAT_LOST,
    }
}

flag_set! {
    /// Which branches are recorded, and in what detail: the attr's `branch_sample_type`.
    SampleBranchFlag(u64) {
        /// Branches in user mode.
        USER = sys::PERF_SAMPLE_BRANCH_USER,
        /// Branches in the kernel.
        KERNEL = sys::PERF_SAMPLE_BRANCH_KERNEL,
        /// Branches in the hypervisor.
        HV = sys::PERF_SAMPLE_BRANCH_HV,
        /// Every kind of branch.
        ANY = sys::PERF_SAMPLE_BRANCH_ANY,
        /// Calls of any kind.
        ANY_CALL = sys::PERF_SAMPLE_BRANCH_ANY_CALL,
        /// Returns of any kind.
        ANY_RETURN = sys::PERF_SAMPLE_BRANCH_ANY_RETURN,
        /// Indirect calls.
        IND_CALL = sys::PERF_SAMPLE_BRANCH_IND_CALL,
        /// Transaction aborts.
        ABORT_TX = sys::PERF_SAMPLE_BRANCH_ABORT_TX,
        /// Branches inside a transaction.
        IN_TX = sys::PERF_SAMPLE_BRANCH_IN_TX,
        /// Branches outside transactions.
        NO_TX = sys::PERF_SAMPLE_BRANCH_NO_TX,
        /// Conditional branches.
        COND = sys::PERF_SAMPLE_BRANCH_COND,
        /// The hardware's call stack instead of a history.
        CALL_STACK = sys::PERF_SAMPLE_BRANCH_CALL_STACK,
        /// Indirect jumps.
        IND_JUMP = sys::PERF_SAMPLE_BRANCH_IND_JUMP,
        /// Direct calls.
        CALL = sys::PERF_SAMPLE_BRANCH_CALL,
        /// Prediction results are not needed.
        NO_FLAGS = sys::PERF_SAMPLE_BRANCH_NO_FLAGS,
        /// Cycle counts are not needed.
        NO_CYCLES = sys::PERF_SAMPLE_BRANCH_NO_CYCLES,
        /// Record each branch's kind.
        TYPE_SAVE = sys::PERF_SAMPLE_BRANCH_TYPE_SAVE,
        /// Record the hardware's index of the newest branch.
        HW_INDEX = sys::PERF_SAMPLE_BRANCH_HW_INDEX,
        /// Record each branch's privilege level.
        PRIV_SAVE = sys::PERF_SAMPLE_BRANCH_PRIV_SAVE,
        /// Record the events counted between branches.
        COUNTERS = sys::PERF_SAMPLE_BRANCH_COUNTERS,
        /// Branches at every privilege level.
        PLM_ALL = sys::PERF_SAMPLE_BRANCH_PLM_ALL,
    }
}

flag_set! {
    /// An attr's one-bit options, at the positions that they have on a little-endian machine.
    AttrFlag(u64) {
        /// The event starts disabled.
        DISABLED = attr::DISABLED.mask_in(Little),
        /// New threads and children get a copy of the event.
        INHERIT = attr::INHERIT.mask_in(Little),
        /// The event is never time-shared.
        PINNED = attr::PINNED.mask_in(Little),
        /// The event's group has the PMU to itself.
        EXCLUSIVE = attr::EXCLUSIVE.mask_in(Little),
        /// User mode is not counted.
        EXCLUDE_USER = attr::EXCLUDE_USER.mask_in(Little),
        /// The kernel is not counted.
        EXCLUDE_KERNEL = attr::EXCLUDE_KERNEL.mask_in(Little),
        /// The hypervisor is not counted.
        EXCLUDE_HV = attr::EXCLUDE_HV.mask_in(Little),
        /// The idle task is not counted.
        EXCLUDE_IDLE = attr::EXCLUDE_IDLE.mask_in(Little),
        /// Executable mappings are reported.
        MMAP = attr::MMAP.mask_in(Little),
        /// Changes of thread name are reported.
        COMM = attr::COMM.mask_in(Little),
        /// The period is adjusted to reach a frequency.
        FREQ = attr::FREQ.mask_in(Little),
        /// Inherited copies report their counts on exit.
        INHERIT_STAT = attr::INHERIT_STAT.mask_in(Little),
        /// The next exec enables the event.
        ENABLE_ON_EXEC = attr::ENABLE_ON_EXEC.mask_in(Little),
        /// Forks and exits are reported.
        TASK = attr::TASK.mask_in(Little),
        /// Wakeups go by bytes, not by samples.
        WATERMARK = attr::WATERMARK.mask_in(Little),
        /// Mappings that are not executable are reported.
        MMAP_DATA = attr::MMAP_DATA.mask_in(Little),
        /// Side records end with a [`SampleId`](crate::SampleId).
        SAMPLE_ID_ALL = attr::SAMPLE_ID_ALL.mask_in(Little),
        /// The host is not counted.
        EXCLUDE_HOST = attr::EXCLUDE_HOST.mask_in(Little),
        /// Guests are not counted.
        EXCLUDE_GUEST = attr::EXCLUDE_GUEST.mask_in(Little),
        /// Call chains leave out kernel frames.
        EXCLUDE_CALLCHAIN_KERNEL = attr::EXCLUDE_CALLCHAIN_KERNEL.mask_in(Little),
        /// Call chains leave out user frames.
        EXCLUDE_CALLCHAIN_USER = attr::EXCLUDE_CALLCHAIN_USER.mask_in(Little),
        /// Mappings are reported with their file's identity.
        MMAP2 = attr::MMAP2.mask_in(Little),
        /// Changes of name say whether an exec caused them.
        COMM_EXEC = attr::COMM_EXEC.mask_in(Little),
        /// Timestamps come from a chosen clock.
        USE_CLOCKID = attr::USE_CLOCKID.mask_in(Little),
        /// Context switches are reported.
        CONTEXT_SWITCH = attr::CONTEXT_SWITCH.mask_in(Little),
        /// The ring is written from its end to its start.
        WRITE_BACKWARD = attr::WRITE_BACKWARD.mask_in(Little),
        /// New tasks' namespaces are reported.
        NAMESPACES = attr::NAMESPACES.mask_in(Little),
        /// Kernel symbols that come and go are reported.
        KSYMBOL = attr::KSYMBOL.mask_in(Little),
        /// Loads and unloads of BPF programs are reported.
        BPF_EVENT = attr::BPF_EVENT.mask_in(Little),
        /// Samples go to the group leader's AUX area.
        AUX_OUTPUT = attr::AUX_OUTPUT.mask_in(Little),
        /// New cgroups are reported.
        CGROUP = attr::CGROUP.mask_in(Little),
        /// Changes to kernel code are reported.
        TEXT_POKE = attr::TEXT_POKE.mask_in(Little),
        /// Mappings carry a build id instead of an inode.
        BUILD_ID = attr::BUILD_ID.mask_in(Little),
        /// Only threads inherit the event.
        INHERIT_THREAD = attr::INHERIT_THREAD.mask_in(Little),
        /// An exec removes the event.
        REMOVE_ON_EXEC = attr::REMOVE_ON_EXEC.mask_in(Little),
        /// Each overflow sends `SIGTRAP`.
        SIGTRAP = attr::SIGTRAP.mask_in(Little),
        /// User call chains are taken on return to user mode.
        DEFER_CALLCHAIN = attr::DEFER_CALLCHAIN.mask_in(Little),
        /// Deferred call chains are reported.
        DEFER_OUTPUT = attr::DEFER_OUTPUT.mask_in(Little),
    }
}

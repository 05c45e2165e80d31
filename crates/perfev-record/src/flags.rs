//! The bit sets of an attr.

use perfev_sys as sys;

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
        DISABLED = 1_u64 << 0,
        /// New threads and children get a copy of the event.
        INHERIT = 1_u64 << 1,
        /// The event is never time-shared.
        PINNED = 1_u64 << 2,
        /// The event's group has the PMU to itself.
        EXCLUSIVE = 1_u64 << 3,
        /// User mode is not counted.
        EXCLUDE_USER = 1_u64 << 4,
        /// The kernel is not counted.
        EXCLUDE_KERNEL = 1_u64 << 5,
        /// The hypervisor is not counted.
        EXCLUDE_HV = 1_u64 << 6,
        /// The idle task is not counted.
        EXCLUDE_IDLE = 1_u64 << 7,
        /// Executable mappings are reported.
        MMAP = 1_u64 << 8,
        /// Changes of thread name are reported.
        COMM = 1_u64 << 9,
        /// The period is adjusted to reach a frequency.
        FREQ = 1_u64 << 10,
        /// Inherited copies report their counts on exit.
        INHERIT_STAT = 1_u64 << 11,
        /// The next exec enables the event.
        ENABLE_ON_EXEC = 1_u64 << 12,
        /// Forks and exits are reported.
        TASK = 1_u64 << 13,
        /// Wakeups go by bytes, not by samples.
        WATERMARK = 1_u64 << 14,
        /// Mappings that are not executable are reported.
        MMAP_DATA = 1_u64 << 17,
        /// Side records end with a [`SampleId`](crate::SampleId).
        SAMPLE_ID_ALL = 1_u64 << 18,
        /// The host is not counted.
        EXCLUDE_HOST = 1_u64 << 19,
        /// Guests are not counted.
        EXCLUDE_GUEST = 1_u64 << 20,
        /// Call chains leave out kernel frames.
        EXCLUDE_CALLCHAIN_KERNEL = 1_u64 << 21,
        /// Call chains leave out user frames.
        EXCLUDE_CALLCHAIN_USER = 1_u64 << 22,
        /// Mappings are reported with their file's identity.
        MMAP2 = 1_u64 << 23,
        /// Changes of name say whether an exec caused them.
        COMM_EXEC = 1_u64 << 24,
        /// Timestamps come from a chosen clock.
        USE_CLOCKID = 1_u64 << 25,
        /// Context switches are reported.
        CONTEXT_SWITCH = 1_u64 << 26,
        /// The ring is written from its end to its start.
        WRITE_BACKWARD = 1_u64 << 27,
        /// New tasks' namespaces are reported.
        NAMESPACES = 1_u64 << 28,
        /// Kernel symbols that come and go are reported.
        KSYMBOL = 1_u64 << 29,
        /// Loads and unloads of BPF programs are reported.
        BPF_EVENT = 1_u64 << 30,
        /// Samples go to the group leader's AUX area.
        AUX_OUTPUT = 1_u64 << 31,
        /// New cgroups are reported.
        CGROUP = 1_u64 << 32,
        /// Changes to kernel code are reported.
        TEXT_POKE = 1_u64 << 33,
        /// Mappings carry a build id instead of an inode.
        BUILD_ID = 1_u64 << 34,
        /// Only threads inherit the event.
        INHERIT_THREAD = 1_u64 << 35,
        /// An exec removes the event.
        REMOVE_ON_EXEC = 1_u64 << 36,
        /// Each overflow sends `SIGTRAP`.
        SIGTRAP = 1_u64 << 37,
        /// User call chains are taken on return to user mode.
        DEFER_CALLCHAIN = 1_u64 << 38,
        /// Deferred call chains are reported.
        DEFER_OUTPUT = 1_u64 << 39,
    }
}

//! The types and names of events that are the same on every machine.

use perfev_sys as sys;

open_enum! {
    /// An attr's [`type`](crate::AttrView::event_type). Other numbers are PMUs of one machine.
    EventType(u32) {
        /// An event that most CPUs can count.
        HARDWARE = sys::PERF_TYPE_HARDWARE => "hardware",
        /// An event that the kernel counts itself.
        SOFTWARE = sys::PERF_TYPE_SOFTWARE => "software",
        /// A tracepoint, or a probe that is defined in tracefs.
        TRACEPOINT = sys::PERF_TYPE_TRACEPOINT => "tracepoint",
        /// An operation on one of the CPU's caches.
        HW_CACHE = sys::PERF_TYPE_HW_CACHE => "cache",
        /// A code from the CPU's manual.
        RAW = sys::PERF_TYPE_RAW => "raw",
        /// A hardware breakpoint.
        BREAKPOINT = sys::PERF_TYPE_BREAKPOINT => "breakpoint",
    }
}

impl EventType {
    /// perf's name for the hardware or software event with this `config`.
    ///
    /// ```
    /// use perfev_record::EventType;
    ///
    /// assert_eq!(EventType::SOFTWARE.event_name(2), Some("page-faults"));
    /// assert_eq!(EventType::RAW.event_name(2), None);
    /// ```
    #[must_use]
    pub const fn event_name(self, config: u64) -> Option<&'static str> {
        Some(match (self, config) {
            (Self::HARDWARE, sys::PERF_COUNT_HW_CPU_CYCLES) => "cycles",
            (Self::HARDWARE, sys::PERF_COUNT_HW_INSTRUCTIONS) => "instructions",
            (Self::HARDWARE, sys::PERF_COUNT_HW_CACHE_REFERENCES) => "cache-references",
            (Self::HARDWARE, sys::PERF_COUNT_HW_CACHE_MISSES) => "cache-misses",
            (Self::HARDWARE, sys::PERF_COUNT_HW_BRANCH_INSTRUCTIONS) => "branches",
            (Self::HARDWARE, sys::PERF_COUNT_HW_BRANCH_MISSES) => "branch-misses",
            (Self::HARDWARE, sys::PERF_COUNT_HW_BUS_CYCLES) => "bus-cycles",
            (Self::HARDWARE, sys::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND) => {
                "stalled-cycles-frontend"
            }
            (Self::HARDWARE, sys::PERF_COUNT_HW_STALLED_CYCLES_BACKEND) => "stalled-cycles-backend",
            (Self::HARDWARE, sys::PERF_COUNT_HW_REF_CPU_CYCLES) => "ref-cycles",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK) => "cpu-clock",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_TASK_CLOCK) => "task-clock",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS) => "page-faults",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES) => "context-switches",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_CPU_MIGRATIONS) => "cpu-migrations",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS_MIN) => "minor-faults",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ) => "major-faults",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_ALIGNMENT_FAULTS) => "alignment-faults",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_EMULATION_FAULTS) => "emulation-faults",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_DUMMY) => "dummy",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_BPF_OUTPUT) => "bpf-output",
            (Self::SOFTWARE, sys::PERF_COUNT_SW_CGROUP_SWITCHES) => "cgroup-switches",
            _ => return None,
        })
    }
}

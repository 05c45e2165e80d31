//! The kinds of record that recording tools add to the kernel's.
//!
//! The reader turns some into [`Metadata`](crate::Metadata) or unpacks them. It yields the rest
//! as [`Record::Unknown`](perfev_record::Record::Unknown).

use perfev_record::RecordKind;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        $($(#[$doc])* pub const $name: RecordKind = RecordKind($number);)*

        /// The name of a kernel's or a tool's kind of record, such as `FINISHED_ROUND`.
        #[must_use]
        pub fn name(kind: RecordKind) -> Option<&'static str> {
            match kind {
                $($name => Some(stringify!($name)),)*
                _ => kind.name(),
            }
        }
    };
}

kinds! {
    /// An event and its ids. Becomes metadata.
    ATTR = 64,
    /// An event's name, from perf 3.11 and older. Becomes metadata.
    EVENT_TYPE = 65,
    /// Tracepoint formats. Becomes metadata.
    TRACING_DATA = 66,
    /// A file's build id. Becomes metadata.
    BUILD_ID = 67,
    /// Every ring has been drained once more. Yielded in file order only.
    FINISHED_ROUND = 68,
    /// The CPU and thread of each event id.
    ID_INDEX = 69,
    /// How to decode the hardware trace.
    AUXTRACE_INFO = 70,
    /// A piece of hardware trace; see [`Entry::aux_trace`](crate::Entry::aux_trace).
    AUXTRACE = 71,
    /// A fault in the hardware trace.
    AUXTRACE_ERROR = 72,
    /// The threads that were watched.
    THREAD_MAP = 73,
    /// The CPUs that were watched.
    CPU_MAP = 74,
    /// The options of `perf stat record`.
    STAT_CONFIG = 75,
    /// A count from `perf stat record`.
    STAT = 76,
    /// The end of an interval of `perf stat record`.
    STAT_ROUND = 77,
    /// An event's unit, scale, CPUs or name. Names become metadata.
    EVENT_UPDATE = 78,
    /// How to convert the time-stamp counter to record times.
    TIME_CONV = 79,
    /// A feature in pipe mode. Becomes metadata.
    FEATURE = 80,
    /// Compressed records. Unpacked.
    COMPRESSED = 81,
    /// The end of the records that describe what was already running.
    FINISHED_INIT = 82,
    /// Compressed records, padded to eight bytes. Unpacked.
    COMPRESSED2 = 83,
    /// Variables of a BPF program.
    BPF_METADATA = 84,
    /// Scheduler statistics of a CPU.
    SCHEDSTAT_CPU = 85,
    /// Scheduler statistics of a domain.
    SCHEDSTAT_DOMAIN = 86,
    /// A piece of a simpleperf record above 64 KiB. Pieces of tracepoint formats become metadata.
    SIMPLEPERF_SPLIT = 32772,
    /// The end of such pieces.
    SIMPLEPERF_SPLIT_END = 32773,
    /// Tracepoint formats from simpleperf. Becomes metadata.
    SIMPLEPERF_TRACING_DATA = 32777,
}

/// The subtype of an [`EVENT_UPDATE`] that names its event.
pub(crate) const UPDATE_NAME: u64 = 2;

/// Pipe mode has no end of its own, so our writer puts its records between two [`FINISHED_ROUND`]s
/// with these values of `misc`. To other readers they are empty rounds. A body would not do, since
/// linux-perf-data does not skip it.
pub(crate) const BEGIN_MARK: u16 = 0x0e10;
pub(crate) const END_MARK: u16 = 0x0e20;

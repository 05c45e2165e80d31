use std::fmt;

/// A way in which something that did open falls short of what its target promises.
///
/// Only what perfev adds by itself can fall short. An option that you set works or is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Caveat {
    /// The process kept starting threads throughout the attach, so some may not be watched. None
    /// is counted twice.
    ThreadsMayBeMissing,
    /// The kernel predates `inherit_thread` (Linux 5.13), so the processes that the target starts
    /// are measured along with its threads.
    ChildrenIncluded,
    /// The kernel predates `PERF_FORMAT_LOST` (Linux 6.0), so a loss shows only once a later
    /// record has reached the same ring.
    LostCountMayLag,
    /// Since the events opened, one of their CPUs has gone offline, or the target has gained one.
    /// Such a CPU is not watched, even once it is back. Suspending a machine can do this. Open the
    /// events again.
    CpusChanged,
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ThreadsMayBeMissing => {
                "the result may be incomplete: threads kept starting during the attach"
            }
            Self::ChildrenIncluded => {
                "child processes are included: this kernel predates inherit_thread (Linux 5.13)"
            }
            Self::LostCountMayLag => {
                "the latest losses may be missing: this kernel predates PERF_FORMAT_LOST (Linux 6.0)"
            }
            Self::CpusChanged => {
                "the result may be incomplete: a CPU went offline or came online, and is not watched"
            }
        })
    }
}

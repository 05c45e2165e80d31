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
    /// One kind of core lacks the event, or another of its group, so nothing is counted while the
    /// target is on that kind. [`Snapshot::per_core_kind`](crate::Snapshot::per_core_kind) names
    /// the others.
    SomeCoresOnly,
    /// A raw code is counted on several kinds of core, on which it may mean different events.
    OneCodeForAllCores,
    /// The [highest precision](crate::Builder::highest_precision) is none, because this kernel
    /// cannot leave out a mode with AMD's IBS (Linux 6.14 can).
    PrecisionNeedsAllModes,
    /// Before Linux 6.12, a uprobe can miss calls in a process that a later thread or child of the
    /// target starts or becomes.
    ProbeMayMissCalls,
    /// The kernel ended a task's events at an `exec`, so what that program and its children did is
    /// missing. It does so for a program that is set-user-ID or set-group-ID, gains capabilities or
    /// cannot be read.
    EndedAtExec,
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
            Self::SomeCoresOnly => {
                "some events count on some kinds of core only: the others lack them, or a member of their group"
            }
            Self::OneCodeForAllCores => {
                "a raw code is added up over kinds of core, on which it may mean different events: name one, as in cpu_core/r1a8/"
            }
            Self::PrecisionNeedsAllModes => {
                "samples are not precise: this kernel's IBS cannot leave out a mode (Linux 6.14 can), so precision needs :ukh"
            }
            Self::ProbeMayMissCalls => {
                "a uprobe may miss calls in processes that later threads and children start: this kernel predates Linux 6.12"
            }
            Self::EndedAtExec => {
                "the result is incomplete: the kernel ended the events of a program that is set-user-ID or set-group-ID, gains capabilities or cannot be read"
            }
            Self::CpusChanged => {
                "the result may be incomplete: a CPU went offline or came online, and is not watched"
            }
        })
    }
}

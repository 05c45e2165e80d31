//! Auto traits and sizes that users come to rely on.

use std::panic::{RefUnwindSafe, UnwindSafe};

use perfev::*;

const fn shareable<T: Send + Sync>() {}
const fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}

#[test]
fn handles_cross_threads_and_errors_are_one_word() {
    shareable::<(
        Builder,
        Target,
        Counter,
        Group,
        GroupData<'_>,
        Snapshot,
        Reading,
        HeldCommand,
        Error,
    )>();
    shareable::<(
        Sampler,
        SamplerBuilder,
        FlightRecorder,
        EventDescriptor,
        sample::Stopper,
    )>();
    shareable::<(CpuSet, CpuSetIter<'_>, GroupEntry, budget::Budget)>();
    unwind_safe::<(
        Builder,
        Target,
        Counter,
        Group,
        GroupData<'_>,
        Snapshot,
        Error,
    )>();
    unwind_safe::<(CounterSet, Counts, CpuSet, EventDescriptor, doctor::Report)>();
    unwind_safe::<(budget::Budget, future::Meter, future::PollCounts)>();
    assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
}

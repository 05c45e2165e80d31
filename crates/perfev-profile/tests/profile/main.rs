//! Tests of perfev-profile through its public interface.

mod binaries;
mod callers;
mod costs;
#[cfg(feature = "data")]
mod data;
mod debug_files;
mod export;
mod hostile;
mod jit;
mod live;
mod names;
#[cfg(target_os = "linux")]
mod running;
mod samples;
mod support;
mod symbols;
mod take;
mod tasks;
mod timeline;
mod tracepoints;

#[test]
fn results_and_the_profiler_can_move_between_threads() {
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use perfev_profile::{
        Event, Frame, Location, Options, Profile, Profiler, Stack, Timeline, Tracker, View, Warning,
    };
    fn shared<T: Send + Sync>() {}
    shared::<(Profiler, Tracker, Location<'_>)>();
    fn plain<T: Send + Sync + Clone + UnwindSafe + RefUnwindSafe>() {}
    plain::<(
        Event,
        Frame,
        Options,
        Profile,
        Stack<'_>,
        Timeline,
        View<'_>,
        Warning,
    )>();
}

//! Tests of perfev-profile through its public interface.

mod binaries;
mod costs;
mod export;
mod live;
mod support;
mod symbols;
mod tasks;
mod timeline;

#[test]
fn results_and_the_profiler_can_move_between_threads() {
    use perfev_profile::{Frame, Options, Profile, Profiler, Timeline, Tracker, View, Warning};
    fn shared<T: Send + Sync>() {}
    shared::<(
        Frame,
        Options,
        Profile,
        Profiler,
        Timeline,
        Tracker,
        View<'_>,
        Warning,
    )>();
}

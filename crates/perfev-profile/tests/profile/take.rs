//! One profile after another from one profiler.

use std::time::{Duration, SystemTime};

use perfev_profile::{Labels, Options};

use crate::support::{PID, folded, function as f, with_functions};

#[test]
fn each_profile_has_its_own_samples_loss_and_time_and_the_earlier_names() {
    let (mut recording, root) = with_functions(Options::new(), &["first", "second"]);
    recording.profiler.advance_to(1000);
    recording.at(1500).sample(5, &[f(0)]).put(|to| to.lost(3));
    let first = recording.profiler.take();

    // Nothing is read again.
    drop(root);
    recording.at(1700).sample(7, &[f(1), f(0)]);
    recording.profiler.set_lost(4);
    recording.profiler.advance_to(3500);
    let end = SystemTime::UNIX_EPOCH + Duration::from_secs(1);
    recording.profiler.set_end_time(end);
    let second = recording.profiler.take();

    assert_eq!(folded(&first.view(0)), ["app;first 5"]);
    assert_eq!(folded(&second.view(0)), ["app;first;second 7"]);
    let profiles = [&first, &second];
    assert_eq!(profiles.map(|each| each.loss().records), [3, 1]);
    assert_eq!(profiles.map(|each| each.duration().as_nanos()), [500, 2000]);
    assert_eq!(second.start_time(), Some(end - second.duration()));
    assert_eq!(recording.profiler.take().view(0).samples(), 0);
}

#[test]
fn a_wait_is_divided_between_profiles_and_keeps_its_stack() {
    let (mut recording, _root) = with_functions(Options::new(), &["other", "sleeps"]);
    recording.task(PID, 101).at(5).sample(1, &[f(0)]);
    let switches = recording.profiler.add_event("context-switches");
    recording.event(switches).task(PID, PID).at(10);
    recording.sample(1, &[f(1)]).put(|to| to.switch_out(false));
    recording.profiler.advance_to(40);
    let first = recording.profiler.take();
    recording.at(100).put(|to| to.switch_in());
    let second = recording.profiler.take();

    let [first, second] = [&first, &second].map(|profile| profile.off_cpu().unwrap());
    assert_eq!(folded(&first), ["app;sleeps 30"]);
    assert_eq!(folded(&second), ["app;sleeps 60"]);
    assert!(first.stacks().all(|stack| stack.is_still_waiting()));
    assert!(!second.stacks().any(|stack| stack.is_still_waiting()));
}

#[test]
fn labels_hold_from_when_they_are_set_until_they_change_or_the_thread_exits() {
    let (mut recording, _root) = with_functions(Options::new(), &["serve"]);
    let route = |route| Labels::new().with("route", "replaced").with("route", route);
    recording.sample(1, &[f(0)]);
    recording.profiler.set_labels(PID, route("/a"));
    recording.sample(2, &[f(0)]);
    recording.task(PID, 101).sample(4, &[f(0)]).task(PID, PID);
    recording.profiler.set_labels(PID, route("/b"));
    recording.sample(8, &[f(0)]).put(|to| to.exit(1, 1));
    let profile = recording.sample(16, &[f(0)]).finish();
    let rows = (profile.view(0)).group_stacks_by(|stack| stack.labels().get("route"), |_| Some(()));
    let rows: Vec<_> = rows
        .iter()
        .map(|&(route, (), cost)| (route, cost.own))
        .collect();
    assert_eq!(rows, [(None, 21), (Some("/b"), 8), (Some("/a"), 2)]);
}

//! Running, preempted and blocked time.

use std::time::Duration;

use perfev_profile::{Moment, Options, Selection, State, Timeline};
use perfev_record::CpuMode;

use crate::support::{PID, Recording, folded, function as f, with_functions};

/// Running, preempted and blocked nanoseconds, and gaps.
fn totals(timeline: &Timeline) -> ([u128; 3], u64) {
    let times = [
        timeline.running(),
        timeline.preempted().total(),
        timeline.blocked().total(),
    ];
    (times.map(|time| time.as_nanos()), timeline.gaps())
}

#[test]
fn a_life_from_exec_to_exit_is_split_into_three_states() {
    let mut recording = Recording::new(Options::new().keep_samples(true));
    recording
        .at(100)
        .put(|to| to.comm(b"app", true))
        .at(110)
        .put(|to| to.switch_out(true));
    recording
        .at(130)
        .put(|to| to.switch_in())
        .name("renamed")
        .at(135)
        .put(|to| to.switch_out(false));
    recording
        .at(435)
        .put(|to| to.switch_in())
        .at(436)
        .put(|to| to.exit(1, 1));
    let profile = recording
        .at(437)
        .put(|to| to.switch_out(false))
        .at(900)
        .put(|to| to.throttle())
        .finish();

    let [timeline] = profile.timelines() else {
        panic!("{:?}", profile.timelines())
    };
    assert_eq!(timeline.thread().name(), "renamed");
    assert_eq!(totals(timeline), ([16, 20, 300], 0));
    let blocked = timeline.spans()[3];
    assert_eq!(
        (blocked.state, blocked.start, blocked.duration),
        (State::Blocked, 135, Duration::from_nanos(300))
    );
}

#[test]
fn blocked_time_goes_to_the_stack_sampled_at_the_switch() {
    let (mut recording, _root) = with_functions(Options::new(), &["sleeps", "is_preempted"]);
    let switches = recording.profiler.add_event("context-switches");
    recording
        .event(switches)
        .at(10)
        .sample(1, &[f(0)])
        .put(|to| to.switch_out(false))
        .at(60)
        .put(|to| to.switch_in());
    recording
        .at(70)
        .sample(1, &[f(1)])
        .put(|to| to.switch_out(true))
        .at(90)
        .put(|to| to.switch_in());
    // This wait has no sample, and lasts to the end.
    recording
        .at(100)
        .put(|to| to.switch_out(false))
        .task(PID, 101)
        .event(0)
        .at(107)
        .sample(1, &[f(0)]);
    assert_eq!(
        folded(&recording.finish().off_cpu().unwrap()),
        ["app;[no stack] 7", "app;sleeps 50"]
    );
}

#[test]
fn spans_around_missing_records_are_left_out_and_counted() {
    let mut recording = Recording::new(Options::new());
    recording
        .at(0)
        .put(|to| to.switch_out(false))
        .at(50)
        .put(|to| to.switch_out(false));
    recording
        .at(60)
        .put(|to| to.switch_in())
        .at(61)
        .put(|to| to.switch_out(false));
    let profile = recording
        .put(|to| to.lost(2))
        .at(500)
        .put(|to| to.switch_in())
        .finish();
    assert_eq!(totals(&profile.timelines()[0]), ([1, 0, 10], 2));
}

#[test]
fn a_switch_that_two_events_report_counts_once() {
    let mut recording = Recording::new(Options::new());
    let second = recording.profiler.add_event("dummy");
    recording
        .at(0)
        .put(|to| to.switch_out(false))
        .event(second)
        .at(1)
        .put(|to| to.switch_out(false));
    recording
        .event(0)
        .at(50)
        .put(|to| to.switch_in())
        .event(second)
        .at(51)
        .put(|to| to.switch_in());
    assert_eq!(totals(&recording.finish().timelines()[0]), ([1, 0, 50], 0));
}

#[test]
fn cpu_wide_switches_leave_out_the_idle_thread() {
    let mut recording = Recording::new(Options::new());
    recording
        .at(0)
        .put(|to| to.cpu_switch_out(false, 0, 0))
        .task(0, 0)
        .put(|to| to.cpu_switch_in(PID, PID));
    recording
        .at(40)
        .put(|to| to.cpu_switch_out(true, PID, PID))
        .task(PID, PID)
        .put(|to| to.cpu_switch_in(0, 0));
    assert_eq!(
        recording
            .finish()
            .timelines()
            .iter()
            .map(totals)
            .collect::<Vec<_>>(),
        [([0, 0, 40], 0)]
    );
}

#[test]
fn without_switch_records_there_is_no_timeline() {
    let mut recording = Recording::new(Options::new());
    let profile = recording
        .put(|to| to.comm(b"app", true))
        .at(50)
        .put(|to| to.exit(1, 1))
        .finish();
    assert!(profile.timelines().is_empty() && profile.off_cpu().is_none());
}

#[test]
fn a_thread_that_execs_stops_running_under_its_old_id() {
    let mut recording = Recording::new(Options::new());
    recording.task(PID, 101).at(10).put(|to| to.switch_in());
    recording.task(PID, PID).at(20).put(|to| to.exit(1, 1));
    recording.at(30).put(|to| to.comm(b"next", true));
    let profile = recording.at(1000).put(|to| to.exit(1, 1)).finish();
    let times: Vec<_> = profile.timelines().iter().map(totals).collect();
    assert_eq!(times, [([970, 0, 0], 0), ([20, 0, 0], 0)]);
}

#[test]
fn threads_count_from_how_they_were_found_to_the_recordings_end() {
    let mut recording = Recording::new(Options::new());
    for (tid, is_asleep) in [(1, true), (2, true), (3, false), (4, false)] {
        recording.task(PID, tid).at(100).put(|to| match is_asleep {
            true => to.cpu_mode(CpuMode::KERNEL).switch_out(false),
            false => to.cpu_mode(CpuMode::KERNEL).switch_in(),
        });
    }
    // One fell asleep just after the start, and one had been waiting for a CPU.
    recording
        .task(PID, 2)
        .at(101)
        .put(|to| to.switch_out(false));
    recording.task(PID, 3).at(150).put(|to| to.switch_in());
    recording.task(u32::MAX, u32::MAX).at(1100);
    let profile = recording
        .put(|to| to.cpu_mode(CpuMode::KERNEL).switch_in())
        .finish();
    let timelines = profile.timelines().iter();
    let found: Vec<_> = timelines
        .map(|each| {
            (
                totals(each),
                each.still_waiting().map(|time| time.as_nanos()),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            (([0, 0, 1000], 0), Some(1000)),
            (([0, 0, 999], 0), Some(999)),
            (([950, 50, 0], 0), None),
            (([1000, 0, 0], 0), None)
        ]
    );
    let waits = profile.off_cpu().unwrap();
    assert!(waits.stacks().all(|stack| stack.is_still_waiting()));
    assert_eq!(waits.weight(), 1999);
}

#[test]
fn a_wait_is_cut_to_the_selected_time_and_keeps_the_stack_from_before_it() {
    let (mut recording, _root) = with_functions(Options::new(), &["sleeps"]);
    let window = Selection::new().since(Moment::At(30)).until(Moment::At(70));
    recording.profiler.select(window);
    let switches = recording.profiler.add_event("context-switches");
    recording.event(switches).at(10).sample(1, &[f(0)]);
    recording.put(|to| to.switch_out(false));
    recording.at(60).put(|to| to.switch_in());
    let profile = recording.at(90).put(|to| to.switch_out(false)).finish();
    assert_eq!(folded(&profile.off_cpu().unwrap()), ["app;sleeps 30"]);
    assert_eq!(totals(&profile.timelines()[0]), ([10, 0, 30], 0));
    assert_eq!(profile.view(switches).samples(), 0);
}

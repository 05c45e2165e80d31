//! A process that profiles itself. Each test has a process of its own, since it sees all threads.

use std::future::poll_fn;
use std::hint::black_box;
use std::io::Read;
use std::sync::Barrier;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use perfev::ErrorKind;
use perfev_recorder::profile::{FunctionPattern, Labels, Profile, View};
use perfev_recorder::{CallGraph, Error, SelfProfiler, label, labelled};
use perfev_testkit::{Isolated, Need, isolated, lab_guest, open_descriptors, require, spin};

const MILLISECOND: Duration = Duration::from_millis(1);

/// An emulator's clock jumps with its host's load, unless it counts instructions.
fn needs() -> Need {
    lab_guest().map_or(Need::PerfEvents, |_| Need::ExactInstructions)
}

fn start() -> SelfProfiler {
    let mut settings = SelfProfiler::builder();
    settings
        .hertz(500)
        .debug_info(false)
        .call_graph(CallGraph::Dwarf(16 << 10));
    settings.start().unwrap()
}

#[inline(never)]
fn early() {
    spin(100 * MILLISECOND);
    black_box(1);
}

#[inline(never)]
fn late() {
    spin(200 * MILLISECOND);
    black_box(2);
}

#[inline(never)]
fn read_zeros() {
    let (mut zeros, mut buffer) = (std::fs::File::open("/dev/zero").unwrap(), vec![1; 1 << 20]);
    (0..2000).for_each(|_| zeros.read_exact(&mut buffer).unwrap());
}

fn under<'a>(profile: &'a Profile, function: &str) -> View<'a> {
    let function = FunctionPattern::new(function);
    profile
        .view(0)
        .filter_under(|frame| function.matches(frame))
}

/// What the rings had no room for, on a machine too busy to empty them, is allowed for.
#[track_caller]
fn assert_about(profile: &Profile, weight: u64, milliseconds: u64) {
    let (found, lost) = (weight / 1_000_000, 2 * profile.loss().records);
    assert!(
        found + lost >= milliseconds * 8 / 10 && found <= milliseconds * 13 / 10,
        "{found} ms: {profile:?}"
    );
}

#[test]
fn present_and_future_threads_have_whole_stacks_and_each_profile_its_own_samples() {
    Isolated::new().ordinary_user().run(|| {
        require!(needs());
        let started = Barrier::new(2);
        let (first, profiler) = thread::scope(|scope| {
            let old = scope.spawn(|| {
                started.wait();
                early();
            });
            let profiler = std::panic::catch_unwind(start);
            started.wait();
            let profiler = profiler.unwrap();
            old.join().unwrap();
            (profiler.take().unwrap(), profiler)
        });
        let new = thread::Builder::new().name("newcomer".to_owned());
        new.spawn(late).unwrap().join().unwrap();
        let second = profiler.take().unwrap();

        assert_about(&first, under(&first, "early").weight(), 100);
        assert_about(&second, under(&second, "late").weight(), 200);
        assert_eq!(under(&second, "early").samples(), 0);
        let late = under(&second, "late");
        assert!(
            late.stacks()
                .all(|stack| !stack.is_cut() && stack.thread().name() == "newcomer")
        );
        assert!(second.duration() >= 200 * MILLISECOND && second.start_time() > first.start_time());
    });
}

#[test]
fn samples_have_the_labels_that_their_thread_had_at_the_time() {
    isolated(|| {
        require!(needs());
        let _before = label("service", "shop");
        let (profiler, other) = (start(), start());
        let mut polls = 0;
        let mut task = Box::pin(labelled(
            Labels::new().with("route", "/late"),
            poll_fn(|_| {
                late();
                polls += 1;
                if polls == 2 {
                    Poll::Ready(())
                } else {
                    Poll::Pending
                }
            }),
        ));
        while task
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
        {
            let _route = label("route", "/early");
            early();
        }
        for profile in [profiler.take().unwrap(), other.take().unwrap()] {
            let labels = |function| {
                let view = under(&profile, function);
                let rows = view.group_stacks_by(
                    |stack| stack.labels().iter().collect::<Vec<_>>(),
                    |_| Some(()),
                );
                rows.into_iter()
                    .map(|(labels, ..)| labels)
                    .collect::<Vec<_>>()
            };
            assert_eq!(labels("late"), [[("route", "/late")]]);
            assert_eq!(
                labels("early"),
                [[("route", "/early"), ("service", "shop")]]
            );
        }
    });
}

#[test]
fn time_in_the_kernel_has_kernel_frames_above_its_callers() {
    isolated(|| {
        require!(needs(), Need::KernelMode);
        let profiler = start();
        read_zeros();
        let profile = profiler.take().unwrap();
        let is_kernel = |kind| kind == perfev_recorder::profile::ModuleKind::Kernel;
        let in_kernel =
            under(&profile, "read_zeros").filter_inside(|frame| is_kernel(frame.module().kind()));
        assert!(profiler.samples_the_kernel() && in_kernel.samples() > 0);
    });
}

#[test]
fn it_has_one_thread_and_leaves_nothing_behind() {
    isolated(|| {
        require!(needs());
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = (threads(), open_descriptors());
        let profiler = start();
        early();
        drop(profiler.take().unwrap());
        assert_eq!(threads(), before.0 + 1);
        drop(profiler);
        assert_eq!(open_descriptors(), before.1);
    });
}

#[test]
fn where_perf_events_are_forbidden_the_error_says_why() {
    Isolated::new().deny_perf_event_open().run(|| {
        let Err(Error::Events(error)) = SelfProfiler::start() else {
            panic!("it started")
        };
        assert!(
            error.kind() != ErrorKind::Other && error.to_string().contains("seccomp"),
            "{error}"
        );
    });
}

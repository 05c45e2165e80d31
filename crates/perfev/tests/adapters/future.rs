use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use perfev::budget::Budget;
use perfev::events::{Hardware, Software};
use perfev::future::{Counted, Meter, PollCounts};
use perfev::{Builder, Counter, ErrorKind, ReadMethod};
use perfev_testkit::{
    Isolated, Limit, Pages, instruction_loop, isolated, open_descriptors, require,
};

/// What a new thread's stack and first run of the code may add.
const SLACK: u64 = 50;

fn faults() -> Meter {
    Meter::new([Software::PAGE_FAULTS]).unwrap()
}

#[track_caller]
fn assert_about(count: u64, expected: u64) {
    assert!(
        (expected..expected + SLACK).contains(&count),
        "{count} for {expected}"
    );
}

fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn finish<F: Future>(mut future: Counted<F>) -> (F::Output, perfev::Result<PollCounts>) {
    loop {
        if let Poll::Ready(output) = poll_once(&mut future) {
            return output;
        }
    }
}

/// Does `work` in each of that many polls.
fn repeat(mut polls: u32, work: impl Fn()) -> impl Future<Output = ()> {
    poll_fn(move |_| {
        work();
        polls -= 1;
        if polls == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
}

#[test]
fn eight_tasks_on_three_workers_each_get_their_own_count() {
    require!(PerfEvents);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(3)
        .build()
        .unwrap();
    let meter = faults();
    let spawn = |thousands: u64| {
        let pages = Pages::new(100);
        let task = meter.count(async move {
            for _ in 0..10 * thousands {
                pages.touch();
                pages.reset();
                tokio::task::yield_now().await;
            }
        });
        (thousands, runtime.spawn(task))
    };
    for (thousands, task) in Vec::from_iter((1..=8).map(spawn)) {
        let counts = runtime.block_on(task).unwrap().1.unwrap();
        assert_about(counts[0], 1_000 * thousands);
        assert_eq!(counts.polls(), 10 * thousands + 1);
    }
}

#[test]
fn counts_follow_a_future_from_thread_to_thread_and_leave_out_the_rest() {
    require!(PerfEvents);
    let meter = Meter::new([Software::TASK_CLOCK, Software::PAGE_FAULTS]).unwrap();
    let mut future = meter.count(repeat(4, || Pages::new(500).touch()));
    for polls in 1..=3 {
        let between_other_work = || {
            Pages::new(300).touch();
            assert!(poll_once(&mut future).is_pending());
            Pages::new(300).touch();
        };
        thread::scope(|scope| drop(scope.spawn(between_other_work)));
        assert_about(future.counts().unwrap()[1], 500 * polls);
    }
    let counts = finish(future).1.unwrap();
    assert_about(counts.get("page-faults").unwrap(), 2_000);
    assert!(counts[0] > 0);
    assert_eq!(counts.get("cycles"), None);
    assert_eq!(
        counts.to_string(),
        format!("polls=4 task-clock={} page-faults={}", counts[0], counts[1])
    );
}

#[test]
fn an_outer_future_includes_an_inner_one() {
    require!(PerfEvents);
    let meter = faults();
    let (inner, outer) = finish(meter.count(async {
        Pages::new(200).touch();
        meter.count(repeat(2, || Pages::new(500).touch())).await.1
    }));
    assert_about(inner.unwrap()[0], 1_000);
    assert_about(outer.unwrap()[0], 1_200);
}

#[test]
fn blocking_tasks_are_not_seen() {
    require!(PerfEvents);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let blocking = async { tokio::task::spawn_blocking(|| Pages::new(1_000).touch()).await };
    let (joined, counts) = runtime.block_on(faults().count(blocking));
    joined.unwrap();
    assert!(counts.unwrap()[0] < 100);
}

#[test]
fn a_meter_that_cannot_work_is_refused_at_once() {
    let inheriting = Builder::new(Software::PAGE_FAULTS).inherit(true).clone();
    for builders in [vec![], vec![inheriting]] {
        let error = Meter::from_builders(builders).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
}

#[test]
fn a_future_finishes_although_its_thread_cannot_count() {
    require!(PerfEvents);
    Isolated::new().limit(Limit::OpenFiles, 32).run(|| {
        let meter = faults();
        let all_descriptors = Vec::from_iter(std::iter::from_fn(|| {
            std::fs::File::open("/proc/self/stat").ok()
        }));
        let (output, counts) = finish(meter.count(async { 7 }));
        assert_eq!(
            (output, counts.unwrap_err().kind()),
            (7, ErrorKind::ResourceLimit)
        );
        drop(all_descriptors);
        assert_eq!(finish(meter.count(async {})).1.unwrap().polls(), 1);
    });
}

#[test]
fn a_thread_keeps_one_descriptor_however_many_futures_and_meters_it_has_seen() {
    require!(PerfEvents);
    isolated(|| {
        let before = open_descriptors();
        for _ in 0..10 {
            let meter = faults();
            let mut futures = [(); 10].map(|()| meter.clone().count(pending::<()>()));
            assert!(
                futures
                    .iter_mut()
                    .all(|future| poll_once(future).is_pending())
            );
            assert_eq!(open_descriptors(), before + 1);
        }
    });
}

#[test]
fn each_poll_adds_its_exact_instructions() {
    require!(ExactInstructions, UserReads);
    let meter = Meter::new([Hardware::INSTRUCTIONS]).unwrap();
    assert_eq!(meter.read_method().unwrap(), ReadMethod::UserSpace);
    let count = |iterations| {
        let future = meter.count(repeat(5, move || instruction_loop(iterations)));
        finish(future).1.unwrap()[0]
    };
    // An interrupt that switches tasks in mid-read repeats the read.
    let least = |iterations| (0..3).map(|_| count(iterations)).min().unwrap();
    assert_eq!(least(11_000) - least(1_000), 5 * 2 * 10_000);
}

#[test]
fn polls_make_no_system_call_where_the_machine_has_user_reads() {
    require!(UniformPmu, UserReads, Breakpoints);
    let reads_in_five_polls = |meter: Meter| {
        meter.read_method().unwrap();
        let future = meter.count(repeat(5, || ()));
        let reads = Budget::calls(libc::read as *const (), 0).measure(|| finish(future));
        reads.unwrap().1
    };
    assert_eq!(reads_in_five_polls(faults()), 10);
    assert_eq!(
        reads_in_five_polls(Meter::new([Hardware::INSTRUCTIONS]).unwrap()),
        0
    );
}

#[test]
fn losing_the_pmu_spoils_only_the_futures_that_were_being_polled() {
    require!(ExactInstructions);
    let counters = perfev_testkit::instruction_counters();
    let take_the_pmu = || {
        let mut hog = Builder::new(Hardware::INSTRUCTIONS);
        hog.pinned(true).enabled(true);
        let hogs: Vec<Counter> = (0..counters).map(|_| hog.build().unwrap()).collect();
        instruction_loop(1_000);
        drop(hogs);
        // The kernel hands out the freed counters at the next switch.
        thread::sleep(std::time::Duration::from_millis(20));
    };
    let meter = Meter::new([Hardware::INSTRUCTIONS]).unwrap();
    let work = || meter.count(repeat(2, || instruction_loop(10_000)));
    let undisturbed = finish(work()).1.unwrap()[0];
    let mut waiting = work();
    assert!(poll_once(&mut waiting).is_pending());
    let (inner, outer) = finish(meter.count(async {
        take_the_pmu();
        work().await.1
    }));
    assert_eq!(outer.unwrap_err().kind(), ErrorKind::TimeShared);
    for counts in [inner, finish(waiting).1] {
        let count = counts.unwrap()[0];
        assert!(
            count.abs_diff(undisturbed) < 2_000,
            "{count} for {undisturbed}"
        );
    }
}

#[test]
fn meters_and_counted_futures_cross_threads() {
    fn is_shareable<T: Send + Sync + Unpin>() {}
    is_shareable::<(Meter, Counted<std::future::Ready<()>>, PollCounts, Budget)>();
}

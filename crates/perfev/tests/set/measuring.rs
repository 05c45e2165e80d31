//! Known counts, and their differences, parts and sums.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use perfev::{Count, CounterSet, Counts, ErrorKind, Metric, Target};
use perfev_testkit::{Pages, allowed_cpus, gettid, isolated, pin_to_cpu, require, spin};

use crate::available;

fn faults(counts: &Counts) -> u64 {
    counts["page-faults"].exact().unwrap()
}

/// Measures twice, since the first time also faults code in.
fn touching(set: &mut CounterSet, pages: usize) -> Counts {
    let pages = Pages::new(pages);
    set.measure(|| pages.touch()).unwrap();
    pages.reset();
    set.measure(|| pages.touch()).unwrap().1
}

#[test]
fn each_measurement_has_its_own_counts_in_the_lists_order() {
    require!(PerfEvents);
    isolated(|| {
        let mut set = available("{task-clock,duration_time,page-faults},major-faults,minor-faults");
        for pages in [300, 100, 1] {
            let counts = touching(&mut set, pages);
            let found: Vec<_> = counts.iter().map(|count| count.exact().unwrap()).collect();
            let pages = pages as u64;
            assert_eq!(found[2..], [pages, 0, pages]);
            assert_eq!(u128::from(found[1]), counts.elapsed().as_nanos());
        }
    });
}

#[test]
fn values_have_units_and_metrics() {
    require!(PerfEvents);
    let mut set = available("Task-Clock,page-faults");
    let start = Instant::now();
    let work = || {
        Pages::new(50).touch();
        spin(Duration::from_millis(20));
    };
    let ((), counts) = set.measure(work).unwrap();
    assert!((Duration::from_millis(19)..=start.elapsed()).contains(&counts.elapsed()));

    let clock = &counts["task-clock"];
    let milliseconds = clock.value().unwrap();
    assert!(clock.unit() == "msec" && milliseconds > 19.0, "{counts}");
    let utilized = clock.metric().unwrap().value();
    assert!((0.0..1.01).contains(&utilized), "{counts}");
    let rate = counts["page-faults"].metric().unwrap();
    assert_eq!(rate.unit(), "/sec");
    assert_eq!(
        (rate.value() * milliseconds / 1e3).round() as u64,
        faults(&counts)
    );
}

#[test]
fn a_panic_leaves_the_set_disabled() {
    require!(PerfEvents);
    let mut set = available("page-faults");
    assert!(catch_unwind(AssertUnwindSafe(|| set.measure(|| panic!("on purpose")))).is_err());
    let before = set.read().unwrap();
    Pages::new(10).touch();
    let since = set.read().unwrap().since(&before).unwrap();
    assert_eq!((faults(&since), since.elapsed()), (0, Duration::ZERO));
}

#[test]
fn an_interval_splits_by_thread_and_later_threads_count_under_their_parent() {
    require!(PerfEvents);
    isolated(|| {
        let step = Barrier::new(2);
        thread::scope(|scope| {
            let worker = scope.spawn(|| {
                step.wait();
                step.wait();
                thread::spawn(|| Pages::new(2000).touch()).join().unwrap();
                gettid()
            });
            step.wait();
            let events = "page-faults,software/config=999/,{task-clock,minor-faults}"
                .parse()
                .unwrap();
            let mut set = CounterSet::open_available(&events, &Target::this_process()).unwrap();
            set.measure(|| Pages::new(500).touch()).unwrap();
            let work = || {
                step.wait();
                Pages::new(1000).touch();
                worker.join().unwrap()
            };
            let (worker, counts) = set.measure(work).unwrap();

            let threads = counts.per_thread().unwrap();
            let of = |tid| faults(&threads.iter().find(|(id, _)| *id == tid).unwrap().1);
            assert!((1000..1090).contains(&of(gettid())), "{threads:?}");
            assert!((2000..2090).contains(&of(worker)), "{threads:?}");
            assert_eq!(
                threads.iter().map(|(_, part)| faults(part)).sum::<u64>(),
                faults(&counts)
            );
            assert!(threads.iter().all(|(_, part)| part.iter().len() == 4));
        });
    });
}

#[test]
fn counts_split_by_cpu() {
    require!(PerfEvents, TwoCpus);
    isolated(|| {
        let cpus = [allowed_cpus()[0], allowed_cpus()[1]];
        let target = Target::this_thread().on(cpus);
        let mut set = CounterSet::open(&"page-faults".parse().unwrap(), &target).unwrap();
        pin_to_cpu(cpus[1]);
        let parts = touching(&mut set, 70).per_cpu().unwrap();
        let parts: Vec<_> = parts
            .iter()
            .map(|(cpu, part)| (*cpu, faults(part)))
            .collect();
        assert_eq!(parts, [(cpus[0], 0), (cpus[1], 70)]);
    });
}

#[test]
fn runs_add_up_and_unrelated_counts_are_refused() {
    require!(PerfEvents);
    isolated(|| {
        let [mut one, mut two] = ["page-faults"; 2].map(available);
        let (first, second) = (touching(&mut one, 30), touching(&mut two, 12));
        let sum = first.plus(&second).unwrap();
        assert_eq!(faults(&sum), 42);
        assert_eq!(sum.elapsed(), first.elapsed() + second.elapsed());

        let later = touching(&mut one, 1);
        let other = available("minor-faults").read().unwrap();
        for refused in [
            second.since(&first).err(),
            first.since(&later).err(),
            first.plus(&other).err(),
            first.per_cpu().err(),
            sum.per_thread().err(),
        ] {
            assert_eq!(
                refused.map(|error| error.kind()),
                Some(ErrorKind::InvalidInput)
            );
        }
    });
}

#[test]
fn an_unknown_name_panics_with_the_known_ones() {
    require!(PerfEvents);
    let counts = available("page-faults").read().unwrap();
    let panic = catch_unwind(|| counts["cycles"].value()).unwrap_err();
    let message = panic.downcast::<String>().unwrap();
    assert!(
        message.ends_with(r#"the names are ["page-faults"]"#),
        "{message}"
    );
}

#[test]
fn sets_and_results_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(CounterSet, Counts, Count, Metric, perfev::doctor::Report)>();
}

#[cfg(feature = "serde")]
#[test]
fn counts_serialise_with_null_for_a_missing_value() {
    require!(PerfEvents);
    isolated(|| {
        let counts = touching(&mut available("page-faults,software/config=999/"), 25);
        let json = serde_json::to_value(&counts).unwrap();
        let (faults, missing) = (&json["counts"][0], &json["counts"][1]);
        assert_eq!(faults["name"], "page-faults");
        assert_eq!(faults["value"], 25.0);
        assert_eq!(faults["reading"]["count"], 25);
        assert_eq!(faults["reading"]["accuracy"], "exact");
        assert!(missing["value"].is_null() && missing["reading"].is_null());
        assert_eq!(missing["error"]["kind"], "unsupported_event");

        let starved = serde_json::to_value(perfev::Reading::new(0, 9, 0)).unwrap();
        assert!(starved["count"].is_null() && starved["accuracy"] == "never_ran");
    });
}

#[test]
fn a_reset_zeroes_the_counts_and_leaves_the_set_running() {
    require!(PerfEvents);
    let mut set = crate::available("{page-faults,task-clock}");
    let [before, after] = [3000, 1000].map(perfev_testkit::Pages::new);
    set.enable().unwrap();
    before.touch();
    set.reset().unwrap();
    after.touch();
    set.disable().unwrap();
    let faults = set.read().unwrap()["page-faults"].exact().unwrap();
    assert!((1000..1500).contains(&faults), "{faults}");

    set.reset().unwrap();
    let counts = set.read().unwrap();
    assert!(counts.elapsed().is_zero() && counts.iter().all(|c| c.exact().unwrap() == 0));
}

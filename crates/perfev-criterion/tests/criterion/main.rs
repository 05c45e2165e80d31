//! The measurement under criterion itself, judged by the files that criterion writes.

#![cfg(any(target_os = "linux", target_os = "android"))]

use std::fs;
use std::path::Path;
use std::thread;
use std::time::Duration;

use criterion::measurement::Measurement;
use criterion::{BatchSize, Bencher, Criterion, Throughput};
use perfev::events::{Event, Hardware, Software};
use perfev::{Builder, ErrorKind};
use perfev_criterion::EventCount;
use perfev_testkit::{Pages, instruction_loop, require};

/// Criterion's median count for one iteration. Its results go to `directory`.
fn median_in(
    directory: &Path,
    measurement: EventCount,
    routine: impl FnMut(&mut Bencher<'_, EventCount>),
) -> f64 {
    Criterion::default()
        .with_measurement(measurement)
        .output_directory(directory)
        .sample_size(10)
        .nresamples(1_001)
        .warm_up_time(Duration::from_millis(10))
        .measurement_time(Duration::from_millis(30))
        .bench_function("routine", routine);
    let estimates = fs::read(directory.join("routine/new/estimates.json"));
    let estimates: serde_json::Value =
        serde_json::from_slice(&estimates.expect("criterion dropped the benchmark")).unwrap();
    estimates["median"]["point_estimate"].as_f64().unwrap()
}

fn median(measurement: EventCount, routine: impl FnMut(&mut Bencher<'_, EventCount>)) -> f64 {
    median_in(tempfile::tempdir().unwrap().path(), measurement, routine)
}

fn faults() -> EventCount {
    EventCount::new("page-faults").unwrap()
}

fn ten_fresh_pages(bencher: &mut Bencher<'_, EventCount>) {
    let pages = Pages::new(10);
    bencher.iter(|| (pages.touch(), pages.reset()));
}

fn printed(measurement: &EventCount, count: f64) -> String {
    measurement.formatter().format_value(count)
}

#[test]
fn ten_fresh_pages_are_ten_faults_an_iteration_and_compare_with_a_baseline() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let median = median_in(directory.path(), faults(), ten_fresh_pages);
        assert_eq!(printed(&faults(), median), "10.000 page-faults");
    }
    assert!(directory.path().join("routine/change").is_dir());
}

#[test]
fn a_routine_without_faults_has_a_result() {
    require!(PerfEvents);
    let median = median(faults(), |bencher| bencher.iter(|| instruction_loop(100)));
    assert_eq!(printed(&faults(), median), "0.0000 page-faults");
}

#[test]
fn the_setup_of_a_batch_is_left_out() {
    require!(PerfEvents);
    let median = median(faults(), |bencher| {
        let setup = || (Pages::new(5).touch(), Pages::new(3)).1;
        bencher.iter_batched_ref(setup, |pages| pages.touch(), BatchSize::PerIteration);
    });
    assert_eq!(printed(&faults(), median), "3.0000 page-faults");
}

#[test]
fn spawned_threads_count_only_when_asked() {
    require!(PerfEvents);
    let routine = |bencher: &mut Bencher<'_, EventCount>| {
        bencher.iter(|| thread::spawn(|| Pages::new(200).touch()).join());
    };
    let with_threads = EventCount::with_spawned_threads("PERF_COUNT_SW_PAGE_FAULTS").unwrap();
    let (with, without) = (median(with_threads, routine), median(faults(), routine));
    assert!((200.0..230.0).contains(&with), "{with}");
    assert!(without < 30.0, "{without}");
}

#[test]
fn each_iteration_has_its_exact_instructions() {
    require!(ExactInstructions);
    let [short, long] = [100_000, 200_000].map(|turns| {
        let instructions = EventCount::new("instructions").unwrap();
        let count = |turns| {
            instructions.start();
            instruction_loop(turns);
            instructions.end(())
        };
        assert_eq!(count(turns + 1) - count(1), 2 * turns);
        median(instructions, |b| b.iter(|| instruction_loop(turns)))
    });
    assert!((long - short - 200_000.0).abs() < 100.0, "{short} {long}");
}

#[test]
fn a_time_shared_count_is_scaled() {
    require!(ExactInstructions);
    let instructions = EventCount::new("instructions").unwrap();
    let counters = perfev_testkit::instruction_counters();
    let rival = Builder::new(Hardware::INSTRUCTIONS).enabled(true).clone();
    instructions.start();
    let _rivals: Vec<_> = (1..2 * counters).map(|_| rival.build().unwrap()).collect();
    instruction_loop(150_000_000);
    let count = instructions.end(());
    assert!((270_000_000..330_000_000).contains(&count), "{count}");
}

#[test]
fn a_count_that_no_f32_holds_is_reported_whole() {
    require!(PerfEvents);
    let faults = faults();
    let median = median(self::faults(), |bencher| {
        bencher.iter_custom(|iterations| {
            instruction_loop(1_000 * iterations);
            16_777_217 * iterations
        });
    });
    assert_eq!(printed(&faults, median), "16777217 page-faults");
}

#[test]
fn equal_counts_give_criterion_a_variance_and_stay_the_same_count() {
    require!(PerfEvents);
    let faults = faults();
    for count in [0, 10, 99_999_999_999] {
        let samples = [(); 2].map(|()| faults.to_f64(&count));
        assert_ne!(samples[0], samples[1]);
        assert_eq!(samples.map(|sample| sample.round() as u64), [count; 2]);
    }
}

#[test]
fn throughput_is_work_per_event() {
    require!(PerfEvents);
    let faults = faults();
    let both = Throughput::ElementsAndBytes {
        elements: 5,
        bytes: 80,
    };
    for (throughput, count, expected) in [
        (Throughput::Bytes(40_960), 10.0, "4096.000 B/event"),
        (Throughput::BytesDecimal(1), 50.0, "20.000 B/Kevent"),
        (Throughput::Bits(8), 16.0, "0.500 bit/event"),
        (Throughput::Elements(1), 2e6, "0.500 elem/Mevent"),
        (both, 10.0, "0.500 elem/event"),
        (Throughput::Bytes(1), faults.to_f64(&0) / 7.0, "no events"),
    ] {
        let formatter = faults.formatter();
        assert_eq!(formatter.format_throughput(&throughput, count), expected);
    }
}

#[test]
fn units_come_from_the_event_and_stay_text() {
    require!(PerfEvents);
    let clock = EventCount::new("task-clock").unwrap();
    assert_eq!(printed(&clock, 2_500.0), "2.5000 µs");
    let open = |event: Event| EventCount::from_builder(&Builder::new(event)).unwrap();
    let faults = Event::from(Software::PAGE_FAULTS);
    assert_eq!(
        printed(&open(faults.clone().with_unit(4.0, "KiB")), 10.0),
        "40.000 KiB"
    );
    assert_eq!(printed(&open(faults.with_name("<b>'")), 1.0), "1.0000 _b__");
}

#[test]
fn anything_but_one_event_is_explained() {
    for (text, explanation) in [
        ("page-fualts", "page-faults"),
        ("page-faults,task-clock", "is 2 events"),
        ("duration_time", "wall time"),
    ] {
        let error = EventCount::new(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.to_string().contains(explanation), "{error}");
    }
}

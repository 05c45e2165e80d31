//! On one CPU, perfev neither reads ahead nor names in parallel. Its output is the same.

use perfev_testkit::{Need, allowed_cpus, pin_to_cpu, require};

use super::fixtures::{Bench, PERFEV};

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    require!(Need::PerfEvents, Need::TwoCpus, Need::Tool("gcc"));
    let bench = Bench::new();
    bench.compile("workload", "-g -fomit-frame-pointer");
    bench.record(PERFEV, "--call-graph dwarf,16384 -- ./workload");
    let size = bench.path("perf.data").metadata().unwrap().len();
    assert!(size > 4 << 20, "{size} bytes are not read ahead");

    let outputs = || {
        [
            "report",
            "report --no-children --sort dso,sym,line",
            "report --tree --inline",
            "report --format folded",
            "report --format svg",
            "script",
            "script -G",
        ]
        .map(|arguments| bench.output(PERFEV, arguments))
    };
    let on_one = std::thread::scope(|scope| {
        let pinned = scope.spawn(|| {
            pin_to_cpu(allowed_cpus()[0]);
            outputs()
        });
        pinned.join().unwrap()
    });
    for (on_all, on_one) in outputs().into_iter().zip(on_one) {
        assert!(
            on_all.0.contains("heavy") && on_all.2 == Some(0),
            "{on_all:?}"
        );
        assert!(on_all == on_one, "{on_all:?}\n{on_one:?}");
    }
}

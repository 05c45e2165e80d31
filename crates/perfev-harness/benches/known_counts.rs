//! The benchmark that the tests run. In each iteration a new thread touches 1,000 pages, and the
//! main thread calls `getppid` as many times as `GETPPID_CALLS` says.

use harness::{Bencher, bench};

#[bench(startup = use_own_scratch_directory)]
fn known_counts(bencher: &Bencher) {
    #[cfg(not(target_os = "linux"))]
    bencher.time(|| ());
    #[cfg(target_os = "linux")]
    {
        let calls = std::env::var("GETPPID_CALLS").map_or(0, |calls| calls.parse().unwrap());
        let pages = perfev_testkit::Pages::new(1_000);
        // These are outside the timed part.
        perfev_testkit::Pages::new(500).touch();
        bencher.time(|| {
            std::thread::scope(|scope| drop(scope.spawn(|| pages.touch())));
            (0..calls).for_each(|_: u64| _ = std::os::unix::process::parent_id());
        });
    }
}

/// Lets a plain `cargo bench` work. `cargo harness run` sets the variable itself.
fn use_own_scratch_directory() {
    const VARIABLE: &str = "HARNESS_BENCH_SCRATCH_DIR";
    if std::env::var_os(VARIABLE).is_none() {
        let directory = concat!(env!("CARGO_TARGET_TMPDIR"), "/harness-scratch");
        // SAFETY: this runs first in `main`, before there is another thread.
        unsafe { std::env::set_var(VARIABLE, directory) };
    }
}

//! A real `cargo bench`, with the arguments that `cargo harness run` gives it.

use std::fs;
use std::path::Path;
use std::process::Command;

use perfev_testkit::require;

struct Run {
    passed: bool,
    stderr: String,
    csv: String,
}

fn bench(iterations: u32, arguments: &str, getppid_calls: u64) -> Run {
    let directory = tempfile::tempdir().unwrap();
    let csv = directory.path().join("results.csv");
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    // The workspace's root, profile and target directory are those of `cargo test`, which has
    // therefore built everything but the benchmark itself.
    let output = Command::new(env!("CARGO"))
        .current_dir(package.ancestors().nth(2).unwrap())
        .args(["bench", "--offline", "--quiet", "--profile=test"])
        .args(["--bench=known_counts", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap())
        .args(["--", "-n", &iterations.to_string(), "--current-build=HEAD"])
        .arg(format!(r#"--probes={{"harness-probe-perf": {arguments}}}"#))
        .arg("--output-csv")
        .arg(&csv)
        .env(
            "HARNESS_BENCH_SCRATCH_DIR",
            directory.path().join("scratch"),
        )
        .env("GETPPID_CALLS", getppid_calls.to_string())
        .output()
        .unwrap();
    Run {
        passed: output.status.success(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        csv: fs::read_to_string(csv).unwrap_or_default(),
    }
}

impl Run {
    /// The probe's columns, which follow harness's five.
    fn keys(&self) -> Vec<&str> {
        assert!(self.passed, "{}", self.stderr);
        let header = self.csv.lines().next().unwrap();
        header.split(',').skip(5).collect()
    }

    fn column(&self, key: &str) -> Vec<u64> {
        let keys = self.keys();
        let index = keys.iter().position(|&other| other == key);
        let index = index.unwrap_or_else(|| panic!("no {key} in {keys:?}"));
        let value = |row: &str| {
            let fields: Vec<_> = row.split(',').skip(5).collect();
            assert_eq!(fields.len(), keys.len(), "{}", self.csv);
            fields[index].parse().unwrap()
        };
        self.csv.lines().skip(1).map(value).collect()
    }
}

#[test]
fn each_iteration_reports_its_own_thread_s_faults() {
    require!(PerfEvents, Tool("cargo"));
    let arguments = r#"{"events": "PERF_COUNT_SW_PAGE_FAULTS", "inherit": true}"#;
    let run = bench(5, arguments, 0);
    assert_eq!(run.keys(), ["PERF_COUNT_SW_PAGE_FAULTS"]);
    let faults = run.column("PERF_COUNT_SW_PAGE_FAULTS");
    println!("{faults:?}");
    assert_eq!(faults.len(), 5);
    assert!(faults.iter().all(|count| (1_000..1_050).contains(count)));
}

#[test]
fn an_array_keeps_the_csv_whole_and_leaves_threads_out_by_default() {
    require!(PerfEvents, Tool("cargo"));
    let arguments = r#"{"events": [
        "software/config=2,config1=0/", " Page-Faults, ", "{faults,task-clock}", "faults", "duration_time"
    ]}"#;
    let run = bench(2, arguments, 0);
    assert_eq!(run.keys().len(), 6);
    for key in [
        "software/config=2;config1=0/",
        "Page-Faults",
        "faults",
        "faults#2",
    ] {
        assert!(run.column(key).iter().all(|&count| count < 50), "{key}");
    }
    for key in ["task-clock", "duration_time"] {
        assert!(run.column(key).iter().all(|&count| count > 0), "{key}");
    }
}

#[test]
fn a_count_that_no_f32_holds_reaches_the_csv() {
    require!(Tracefs, Tool("cargo"));
    let run = bench(1, r#"{"events": "syscalls:sys_enter_getppid"}"#, 16_777_217);
    assert_eq!(run.column("syscalls:sys_enter_getppid"), [16_777_217]);
}

#[test]
fn a_configuration_without_events_still_runs() {
    require!(Tool("cargo"));
    let run = bench(1, r#"{"events": " , "}"#, 0);
    assert_eq!(run.keys(), [""; 0]);
    assert!(run.stderr.contains("no events"), "{}", run.stderr);
}

#[test]
fn a_mistake_stops_the_run_with_the_explanation() {
    require!(Tool("cargo"));
    for (arguments, explanation) in [
        (r#"{"events": "task-clock,page-fualts"}"#, "page-faults"),
        (r#"{"event": "cycles"}"#, r#"no argument "event""#),
        (r#"{"events": ["cycles", 5]}"#, "5 is no string"),
        (r#"{"inherit": "yes"}"#, r#"true or false, not "yes""#),
        (r#"{"events": "cycles/name=time/"}"#, "a column `time`"),
    ] {
        let run = bench(1, arguments, 0);
        assert!(!run.passed && run.csv.is_empty(), "{arguments}");
        assert!(run.stderr.contains(explanation), "{}", run.stderr);
    }
}

#[test]
fn an_event_that_the_machine_lacks_stops_the_run() {
    require!(NoHardwarePmu, Tool("cargo"));
    let run = bench(1, r#"{"events": "faults,PERF_COUNT_HW_CPU_CYCLES"}"#, 0);
    assert!(!run.passed && run.stderr.contains("PMU"), "{}", run.stderr);
}

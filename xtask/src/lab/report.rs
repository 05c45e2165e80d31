//! Sums up what libtest printed in each guest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Default)]
pub struct Report {
    guest: &'static str,
    /// Tests that libtest counts as passed, which include the skipped ones.
    passed: usize,
    started: BTreeSet<String>,
    /// Each skipped test's unmet need.
    skipped: BTreeMap<String, String>,
    /// The latest test of an executable that has not ended.
    current: String,
    failed_tests: Vec<String>,
    /// What makes the guest fail: a job's exit status, or a boot that did not finish.
    pub failures: Vec<String>,
    pub duration: Duration,
}

impl Report {
    pub fn new(guest: &'static str) -> Self {
        Self {
            guest,
            ..Self::default()
        }
    }

    /// Takes one line of output. Tests run one at a time, so a skip is the latest test's.
    pub fn read(&mut self, line: &str) {
        if let Some(result) = line.strip_prefix("test result: ") {
            let count = result
                .split(' ')
                .nth(1)
                .and_then(|count| count.parse().ok());
            self.passed += count.unwrap_or(0);
            self.current.clear();
            return;
        }
        if let Some(job) = line.strip_prefix("Running ") {
            self.end_executable();
            // A doctest runs without libtest, and only its status can fail it.
            self.passed += usize::from(job.starts_with("a doctest"));
        }
        if let Some((name, _)) = line
            .strip_prefix("test ")
            .and_then(|rest| rest.split_once(" ..."))
        {
            self.current = name.to_owned();
            self.started.insert(name.to_owned());
        }
        if let Some((_, reason)) = line
            .split_once("SKIPPED ")
            .and_then(|(_, skip)| skip.split_once(": needs "))
        {
            let need = reason.split(": ").next().unwrap_or(reason);
            self.skipped.insert(self.current.clone(), need.to_owned());
        }
        if line == "FAILED" || line.ends_with("... FAILED") {
            self.failed_tests.push(self.current.clone());
        }
    }

    /// Takes the end of the output, and the tests that should have started.
    pub fn finish(&mut self, expected: &BTreeSet<String>) {
        self.end_executable();
        if self.failures.is_empty() {
            let absent = expected.difference(&self.started);
            self.failures.extend(absent.map(|name| {
                format!("`{name}` has needs but is no test; ask for them on a test's own thread")
            }));
        }
    }

    fn end_executable(&mut self) {
        let test = std::mem::take(&mut self.current);
        if !test.is_empty() {
            self.failed_tests.push(format!("{test} (did not finish)"));
        }
    }

    fn ran(&self, test: &str) -> bool {
        self.started.contains(test) && !self.skipped.contains_key(test)
    }
}

/// The closing lines of a run, and whether it passed.
pub fn summarize(reports: &[Report]) -> (String, bool) {
    let mut text = String::new();
    let skipped = reports.iter().flat_map(|report| &report.skipped);
    let unproven: BTreeMap<_, _> = skipped
        .filter(|(test, _)| !reports.iter().any(|report| report.ran(test)))
        .collect();
    if !unproven.is_empty() {
        text += "Skipped in each of these guests:\n";
        text.extend(
            unproven
                .iter()
                .map(|(test, need)| format!("  {test}: needs {need}\n")),
        );
    }
    for report in reports {
        let verdict = if report.failures.is_empty() {
            "ok"
        } else {
            "FAILED"
        };
        let skipped = report.skipped.len();
        text += &format!(
            "{}: {verdict}; {} passed, {skipped} skipped, {} failed, in {} s\n",
            report.guest,
            report.passed.saturating_sub(skipped),
            report.failed_tests.len(),
            report.duration.as_secs(),
        );
        text.extend(
            report
                .failures
                .iter()
                .map(|failure| format!("  {failure}\n")),
        );
    }
    let failed = reports.iter().flat_map(|report| {
        let tests = report.failed_tests.iter();
        tests.map(|test| format!("  {}: {test}\n", report.guest))
    });
    let failed: String = failed.collect();
    if !failed.is_empty() {
        text += &format!("Failed tests:\n{failed}");
    }
    let any_failed = reports.iter().any(|report| !report.failures.is_empty());
    let any_ran = reports.iter().any(|report| report.passed > 0);
    if !any_ran && !any_failed {
        text += "error: no test was selected; check the filter, or add --all-tests\n";
    }
    (text, any_ran && !any_failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(guest: &'static str, output: &str) -> Report {
        let mut report = Report::new(guest);
        output.lines().for_each(|line| report.read(line));
        report
    }

    #[test]
    fn only_a_test_that_ran_nowhere_is_listed() {
        let first = "test a ... SKIPPED a: needs Rdpmc: no\nok\n\
                     test b ... SKIPPED b: needs TwoCpus: no\nok\n\
                     test result: ok. 2 passed; 0 failed";
        let second = "test b ... ok\ntest result: ok. 1 passed; 0 failed";
        let (text, passed) = summarize(&[report("one", first), report("two", second)]);
        assert!(passed);
        assert_eq!(
            text,
            "Skipped in each of these guests:\n  a: needs Rdpmc\n\
             one: ok; 0 passed, 2 skipped, 0 failed, in 0 s\n\
             two: ok; 1 passed, 0 skipped, 0 failed, in 0 s\n"
        );
    }

    #[test]
    fn a_failing_run_ends_with_the_tests_that_failed_crashed_or_hung() {
        let output = "Running one\ntest a ... FAILED\ntest b ... ok\ntest result: FAILED. 1 passed\n\
                      Running two\ntest c ... \nRunning three\ntest d ... ";
        let mut report = report("guest", output);
        report.finish(&BTreeSet::new());
        let names = "  guest: a\n  guest: c (did not finish)\n  guest: d (did not finish)\n";
        assert!(summarize(&[report]).0.ends_with(names));
    }

    #[test]
    fn a_chosen_test_that_never_starts_fails_the_run() {
        let mut report = report("one", "test a ... ok\ntest result: ok. 1 passed");
        report.finish(&["a".to_owned(), "worker".to_owned()].into());
        let (text, passed) = summarize(&[report]);
        assert!(!passed && text.contains("`worker`"), "{text}");
    }

    #[test]
    fn a_failed_job_or_an_empty_run_fails() {
        let mut failed = report(
            "one",
            "test a ... FAILED\ntest result: FAILED. 3 passed; 1 failed",
        );
        failed.failures.push("status 101".to_owned());
        assert!(!summarize(&[failed]).1);
        assert!(!summarize(&[report("one", "test result: ok. 0 passed; 0 failed")]).1);
        assert!(!summarize(&[]).1);
    }
}

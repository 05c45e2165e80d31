//! Making recordings, and reading them with perfev and with perf.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use perfev_data::Mode;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, perfev, run, succeed};

/// A directory for one test, whose recording is `perf.data`.
pub struct Scratch(TempDir);

/// Thread, time, period and address.
pub type SampleKey = (u64, u64, u64, u64);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn perfev(&self, arguments: &str) -> Command {
        let mut command = perfev(arguments);
        command.current_dir(&self.0);
        command
    }

    /// perf, kept away from the user's configuration and cache.
    pub fn perf(&self, arguments: &str) -> Command {
        let mut command = Command::new("perf");
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env("HOME", self.0.path());
        command
    }

    /// Runs a recorder. With `-o -` its output becomes the recording.
    pub fn record(&self, mut recorder: Command) -> Outcome {
        if recorder.get_args().any(|argument| argument == "-") {
            recorder.stdout(File::create(self.path("perf.data")).unwrap());
        }
        succeed(&mut recorder)
    }

    /// The whole records, also of a damaged recording.
    pub fn records(&self, kind: &str) -> Vec<Value> {
        let dump = run(&mut self.perfev("dump --json")).stdout;
        let all = dump
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|record| record["type"] == kind).collect()
    }

    pub fn header(&self) -> Value {
        serde_json::from_str(&succeed(&mut self.perfev("dump --header --json")).stdout).unwrap()
    }

    pub fn samples(&self) -> Vec<SampleKey> {
        let key = |s: &Value| {
            (
                number(&s["tid"]),
                number(&s["time"]),
                number(&s["period"]),
                number(&s["ip"]),
            )
        };
        let mut samples: Vec<_> = self.records("SAMPLE").iter().map(key).collect();
        samples.sort_unstable();
        samples
    }

    /// What `perf script` prints. Its exit code says nothing.
    pub fn perf_script(&self, arguments: &str) -> String {
        let mut perf = self.perf(&format!("script {arguments}"));
        if Mode::detect(&fs::read(self.path("perf.data")).unwrap()) == Some(Mode::Pipe) {
            perf.args(["-i", "-"])
                .stdin(File::open(self.path("perf.data")).unwrap());
        } else {
            perf.args(["-i", "perf.data"]);
        }
        run(&mut perf).stdout
    }

    pub fn samples_according_to_perf(&self) -> Vec<SampleKey> {
        let key = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [tid, time, period, ip] => (
                tid.parse().unwrap(),
                time.replace(['.', ':'], "").parse().unwrap(),
                period.parse().unwrap(),
                u64::from_str_radix(ip, 16).unwrap(),
            ),
            _ => panic!("perf printed {line:?}"),
        };
        let mut samples: Vec<_> = self
            .perf_script("-G --ns -F tid,time,period,ip")
            .lines()
            .map(key)
            .collect();
        samples.sort_unstable();
        samples
    }
}

/// A JSON number, or a string in hexadecimal.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    let hex = || u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok();
    value
        .as_u64()
        .or_else(hex)
        .unwrap_or_else(|| panic!("{value} is no number"))
}

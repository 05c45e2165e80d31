//! A workload with known shares, ways to record it, and recordings written by hand.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Output};

use perfev_data::record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_data::record::{Context, Endian, RawRecords, SampleFlag};
use perfev_data::{Event, Metadata, Writer};
use tempfile::TempDir;

pub use crate::support::PERFEV;

pub const WITH_FRAME_POINTERS: &str = "-fno-omit-frame-pointer";
pub const MARKUP: &str = r#"<a>&"b";c"#;

/// A directory in which commands run, with the recording as `perf.data`.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env_remove("PERFEV_CACHE_DIR")
            .env("HOME", self.0.path());
        command
    }

    pub fn output(&self, program: &str, arguments: &str) -> (String, String, Option<i32>) {
        let Output {
            stdout,
            stderr,
            status,
        } = self.command(program, arguments).output().unwrap();
        (
            String::from_utf8_lossy(&stdout).into(),
            String::from_utf8(stderr).unwrap(),
            status.code(),
        )
    }

    pub fn run(&self, program: &str, arguments: &str) -> String {
        let (stdout, stderr, status) = self.output(program, arguments);
        assert_eq!(status, Some(0), "{program} {arguments}: {stderr}");
        stdout
    }

    pub fn perfev(&self, arguments: &str) -> String {
        self.run(PERFEV, arguments)
    }

    /// The message of a run that must fail.
    pub fn refusal(&self, arguments: &str) -> String {
        let (_, stderr, status) = self.output(PERFEV, arguments);
        assert!(
            matches!(status, Some(1 | 2)),
            "{arguments}: {status:?} {stderr}"
        );
        stderr
    }

    pub fn compile(&self, name: &str, flags: &str) {
        fs::write(self.path("workload.c"), include_str!("workload.c")).unwrap();
        self.run(
            "gcc",
            &format!("-O2 -pthread -fno-optimize-sibling-calls -Wl,--build-id workload.c -o {name} {flags}"),
        );
    }

    /// Samples user time with `perf` or `perfev`.
    pub fn record(&self, tool: &str, arguments: &str) {
        let quicker = if tool == "perf" {
            "--no-bpf-event --no-buildid-cache --user-callchains"
        } else {
            ""
        };
        self.run(
            tool,
            &format!("record {quicker} -o perf.data -e cpu-clock:u -F 2000 {arguments}"),
        );
    }

    /// Writes a recording of generated code, to be read with `--symfs .`:
    ///
    /// | Event | Task | Stack | Periods |
    /// |---|---|---|---|
    /// | `cycles:u` | 7/7 `app` | `main`, [`MARKUP`] | 100, 200 |
    /// | `cycles:u` | 7/8, with an escape in its name | `main`, `other` | 100 |
    /// | `faults` | 7/7 `app` | `main` | 1 |
    ///
    /// It ends by saying that 5 records were lost.
    pub fn with_written_recording() -> Self {
        let bench = Self::new();
        fs::create_dir(bench.path("tmp")).unwrap();
        fs::write(
            bench.path("tmp/perf-7.map"),
            format!("1000 100 main\n1100 100 {MARKUP}\n1200 100 other\n"),
        )
        .unwrap();
        let fields = SampleFlag::IDENTIFIER
            | SampleFlag::IP
            | SampleFlag::TID
            | SampleFlag::TIME
            | SampleFlag::PERIOD
            | SampleFlag::CALLCHAIN;
        let attr = |config| {
            AttrBuilder::new(0, config)
                .sample_type(fields)
                .sample_id_all()
        };
        let mut metadata = Metadata::new(Endian::NATIVE);
        for (name, id) in [("cycles:u", 1), ("faults", 2)] {
            metadata
                .add_event(
                    Event::new(
                        name,
                        &attr(id).to_bytes(Endian::NATIVE),
                        Endian::NATIVE,
                        [id],
                    )
                    .unwrap(),
                )
                .unwrap();
        }
        let (layout, mut bytes) = (attr(0).layout(Endian::NATIVE).unwrap(), Vec::new());
        let mut to = Encoder::new(&layout, &mut bytes);
        to.id(1).task(7, 7).comm(b"app", true).unwrap();
        to.mmap2(&Mapping::new(0x1000, 0x1000, 0, b"//anon"))
            .unwrap();
        to.task(7, 8).comm(b"\x1b[2Jworker\n", false).unwrap();
        let samples: [(_, _, _, &[u64]); 4] = [
            (1, 7, 100, &[0x1104, 0x1008]),
            (1, 7, 200, &[0x1104, 0x1008]),
            (1, 8, 100, &[0x1200, 0x1010]),
            (2, 7, 1, &[0x1000]),
        ];
        for (time, (id, tid, period, frames)) in (1..).zip(samples) {
            let chain = [&[Context::USER.0], frames].concat();
            to.id(id)
                .task(7, tid)
                .time(time * 1_500_000)
                .sample(&SampleFields::new().period(period).callchain(&chain))
                .unwrap();
        }
        to.lost(5).unwrap();

        let mut writer =
            Writer::file(File::create(bench.path("perf.data")).unwrap(), metadata).unwrap();
        RawRecords::new(&bytes, Endian::NATIVE).for_each(|raw| writer.write(raw.unwrap()).unwrap());
        writer.finish().unwrap();
        bench
    }
}

/// A table's rows, split at spaces.
pub fn rows(table: &str) -> Vec<Vec<&str>> {
    table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect()
}

/// The percentage in a column of the rows whose last word is `function`. There can be several: the
/// loader has a `_start` of its own.
pub fn share(table: &str, function: &str, column: usize) -> f64 {
    let rows = rows(table).into_iter();
    rows.filter(|row| row.last().is_some_and(|last| *last == function))
        .map(|row| row[column].trim_end_matches('%').parse::<f64>().unwrap())
        .reduce(|sum, share| sum + share)
        .unwrap_or_else(|| panic!("no {function} in\n{table}"))
}

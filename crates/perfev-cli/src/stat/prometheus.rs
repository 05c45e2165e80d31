//! Totals in Prometheus's text format, in a file that is replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use perfev::Reading;

use super::counters::Scope;
use super::machine::seconds;
use super::rows::Row;
use crate::terminal::escape;

/// A counter's name, its help, and its value.
type Family = (&'static str, &'static str, fn(&Reading) -> String);

const COUNTERS: [Family; 3] = [
    (
        "perfev_events_total",
        "Events counted, neither scaled for time-sharing nor converted to a unit.",
        |reading| reading.count().to_string(),
    ),
    (
        "perfev_event_enabled_seconds_total",
        "Time for which the event should have been counting.",
        |reading| seconds(reading.time_enabled()),
    ),
    (
        "perfev_event_running_seconds_total",
        "Time for which the event was counting.",
        |reading| seconds(reading.time_running()),
    ),
];

const SCALE: &str = "perfev_event_scale";
const SCALE_HELP: &str = "What to multiply the event's count by to get the unit in the label.";

#[derive(Debug)]
pub struct Textfile {
    path: PathBuf,
    /// Beside it, since a rename stays within a file system, and not named `*.prom`.
    draft: PathBuf,
}

impl Textfile {
    /// Checks that the file can be replaced, and leaves it as it is.
    pub fn new(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            bail!(
                "--prometheus replaces its file, and {} is not a regular file",
                path.display()
            );
        }
        // Processes in different containers can share both a directory and a pid.
        let salt = SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |time| time.subsec_nanos());
        let draft = path.with_file_name(format!(".perfev-{}-{salt}.tmp", process::id()));
        let textfile = Self { path, draft };
        let trial =
            File::create_new(&textfile.draft).and_then(|_| fs::remove_file(&textfile.draft));
        textfile.explain(trial).map(|()| textfile)
    }

    pub fn replace(&self, rows: &[Row<'_>]) -> Result<()> {
        let mut draft = self.explain(File::create_new(&self.draft))?;
        let written = draft.write_all(exposition(rows).as_bytes());
        let renamed = written.and_then(|()| fs::rename(&self.draft, &self.path));
        self.explain(renamed.inspect_err(|_| _ = fs::remove_file(&self.draft)))
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.with_context(|| format!("cannot replace {}", self.path.display()))
    }
}

fn exposition(rows: &[Row<'_>]) -> String {
    let measured = rows
        .iter()
        .filter(|row| !row.is_cpu_time())
        .filter_map(|row| {
            let reading = row
                .count
                .reading()
                .ok()
                .filter(|reading| reading.scaled().is_some())?;
            Some((row, labels(row), reading))
        });
    let measured: Vec<_> = measured.collect();
    let mut text = String::new();
    let mut family = |name: &str, help: &str, kind: &str, series: Vec<String>| {
        if !series.is_empty() {
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            text.extend(series.iter().map(|series| format!("{name}{series}\n")));
        }
    };
    for (name, help, value) in COUNTERS {
        let series = measured
            .iter()
            .map(|(_, labels, reading)| format!("{{{labels}}} {}", value(reading)));
        family(name, help, "counter", series.collect());
    }
    let with_unit = measured
        .iter()
        .filter(|(row, ..)| !row.count.unit().is_empty());
    let scales = with_unit.map(|(row, labels, _)| {
        format!(
            "{{{labels},{}}} {:e}",
            label("unit", row.count.unit()),
            row.count.scale()
        )
    });
    family(SCALE, SCALE_HELP, "gauge", scales.collect());
    text
}

fn labels(row: &Row<'_>) -> String {
    // A repeated series would make the collector refuse it.
    let event = match row.occurrence {
        1 => row.count.qualified_name().to_owned(),
        nth => format!("{}#{nth}", row.count.qualified_name()),
    };
    let mut labels = vec![label("event", &event)];
    labels.extend(
        row.place
            .cgroup
            .as_deref()
            .map(|name| label("cgroup", name)),
    );
    match &row.place.scope {
        Scope::Whole => {}
        Scope::Cpu(cpu) => labels.push(label("cpu", &cpu.to_string())),
        Scope::Cpus { kind, name, .. } => labels.push(label(kind, name)),
        Scope::Thread(name) => labels.push(label("thread", name)),
    }
    labels.join(",")
}

fn label(name: &str, value: &str) -> String {
    let value = escape(value).replace('\\', r"\\").replace('"', "\\\"");
    format!("{name}=\"{value}\"")
}

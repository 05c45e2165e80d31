//! `--prometheus`, through Prometheus's own tools.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use perfev_testkit::require;
use tempfile::TempDir;

use super::workload::{Waiting, start_with_cat};
use super::{MISSING, assert_near, stat};
use crate::support::{run, succeed};

const FILE: &str = "perfev.prom";

/// The value of the series that starts with `prefix`.
#[track_caller]
pub fn value(text: &str, prefix: &str) -> f64 {
    let line = text.lines().find(|line| line.starts_with(prefix));
    let line = line.unwrap_or_else(|| panic!("no {prefix} in\n{text}"));
    line.rsplit_once(' ').unwrap().1.parse().unwrap()
}

/// A file with awkward labels, from a thread that took 3,000 faults.
fn export() -> (TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let mut target = Waiting::start(r#"name:a"b\n}"#, "touch:3000");
    let events =
        format!("page-faults:u,page-faults:u,task-clock:u,software/config=2,config1=0/u,{MISSING}");
    let flags = format!(
        "-I 2 --prometheus {FILE} -e {events} --per-thread -t {}",
        target.tid
    );
    let outcome = target.measure(stat(&flags).current_dir(&directory));
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert_eq!(outcome.stderr.matches(MISSING).count(), 1, "{outcome:?}");
    let text = fs::read_to_string(directory.path().join(FILE)).unwrap();
    (directory, text)
}

#[test]
fn the_file_has_totals_and_times_but_no_unmeasured_event() {
    require!(PerfEvents);
    let (directory, text) = export();
    let of = |name: &str, event: &str| value(&text, &format!("perfev_{name}{{event=\"{event}\""));
    assert_near(of("events_total", "page-faults:u") as u64, 3000);
    assert_near(of("events_total", "page-faults:u#2") as u64, 3000);
    let running = of("event_running_seconds_total", "task-clock:u");
    assert_eq!(running, of("event_enabled_seconds_total", "task-clock:u"));
    let milliseconds = of("events_total", "task-clock:u") * of("event_scale", "task-clock:u");
    assert!((milliseconds / 1e3 / running - 1.0).abs() < 0.1, "{text}");
    assert!(!text.contains("999/"), "{text}");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn each_interval_replaces_the_file_whole() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE);
    let mut stat = start_with_cat(stat("-I 1 -e duration_time --prometheus").arg(&path));
    // Holding a version open keeps its inode number from being used again.
    let mut versions: Vec<(File, f64)> = Vec::new();
    while versions.len() < 20 {
        assert_eq!(stat.try_wait().unwrap(), None);
        let Ok(mut file) = File::open(&path) else {
            continue;
        };
        let mut text = String::new();
        file.read_to_string(&mut text).unwrap();
        let total = value(&text, "perfev_events_total");
        assert_eq!(value(&text, "perfev_event_running"), total / 1e9);
        let inode = |file: &File| file.metadata().unwrap().ino();
        match versions.last() {
            Some((last, before)) if inode(last) == inode(&file) => assert_eq!(total, *before),
            last => {
                assert!(last.is_none_or(|(_, before)| total > *before));
                versions.push((file, total));
            }
        }
    }
    assert!(stat.wait().unwrap().success());
}

#[test]
fn only_a_regular_file_is_replaced() {
    require!(PerfEvents);
    let directory = tempfile::tempdir().unwrap();
    let outcome = run(stat("--prometheus").arg(directory.path()).arg("true"));
    assert!(outcome.stderr.contains("not a regular file"), "{outcome:?}");
}

#[test]
fn promtool_accepts_the_file() {
    require!(PerfEvents, Tool("promtool"));
    let (directory, _) = export();
    let file = File::open(directory.path().join(FILE)).unwrap();
    succeed(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(file),
    );
}

/// A node exporter of our own, on a loopback port that it chose.
struct Exporter(Child);

impl Exporter {
    fn scrape(directory: &Path) -> String {
        let mut command = Command::new("prometheus-node-exporter");
        command.args([
            "--web.listen-address=127.0.0.1:0",
            "--collector.disable-defaults",
            "--collector.textfile",
        ]);
        command.arg("--collector.textfile.directory").arg(directory);
        let mut exporter = Self(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(exporter.0.stderr.take().unwrap()).lines();
        let port = log.find_map(|line| {
            let line = line.unwrap();
            let port = line.split_once("address=127.0.0.1:")?.1.split(' ').next()?;
            port.parse::<u16>().ok()
        });
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.unwrap())).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_node_exporter_serves_every_value() {
    require!(PerfEvents, Tool("prometheus-node-exporter"));
    let (directory, text) = export();
    let served = Exporter::scrape(directory.path());
    assert_eq!(value(&served, "node_textfile_scrape_error"), 0.0);
    let series = text.lines().filter(|line| !line.starts_with('#'));
    let series: Vec<_> = series
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    assert_eq!(series.len(), 13);
    for name in series {
        assert_eq!(value(&served, name), value(&text, name), "{name}");
    }
}

//! `stat --topdown`, `-M` and `--metric`, `perfev tables`, and what they add to `list`.

use std::fs;
use std::process::Command;

use perfev_testkit::{Need, newer_perf, require};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{perfev, run, succeed};

/// A user with an empty data folder.
struct User {
    home: TempDir,
    cpu: Option<&'static str>,
}

impl User {
    fn new(cpu: Option<&'static str>) -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            cpu,
        }
    }

    fn perfev(&self, arguments: &str) -> Command {
        let mut command = perfev(arguments);
        command
            .env("XDG_DATA_HOME", self.home.path())
            .current_dir(&self.home);
        command.envs(self.cpu.map(|id| ("PERFEV_CPUID", id)));
        command
    }

    /// The JSON rows of `stat` around `command`.
    fn stat(&self, flags: &str, command: &[&str]) -> Vec<Value> {
        let text = succeed(
            self.perfev(&format!("stat -j -o - {flags} --"))
                .args(command),
        )
        .stdout;
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Tables in the kernel's layout, in the folder `tables`.
    fn write_tables(&self, formula: &str) {
        let folder = self.home.path().join("tables");
        fs::create_dir_all(folder.join("cpu")).unwrap();
        fs::write(
            folder.join("mapfile.csv"),
            "GenuineIntel-6-5E,v1,cpu,core\n",
        )
        .unwrap();
        let event = r#"{"EventName": "OUR.OWN", "EventCode": "0x42"}"#;
        let metric = format!(
            r#"{{"MetricName": "answer", "MetricExpr": "{formula}", "MetricGroup": "Ours", "BriefDescription": "It is known, i.e. 42. Ask."}}"#
        );
        fs::write(folder.join("cpu/all.json"), format!("[{event},\n{metric}]")).unwrap();
    }
}

const SKYLAKE: Option<&str> = Some("GenuineIntel-6-5E-3");

/// Some ten million instructions in user mode.
const BUSY: [&str; 3] = [
    "sh",
    "-c",
    "i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done",
];

fn value(rows: &[Value], metric: &str) -> f64 {
    let row = rows.iter().find(|row| row["metric"] == metric);
    row.and_then(|row| row["metric-value"].as_f64())
        .unwrap_or_else(|| panic!("no {metric} in {rows:#?}"))
}

#[test]
fn a_formula_is_worked_out_from_the_counts_that_are_shown() {
    require!(PerfEvents);
    let rows = User::new(None).stat("-e page-faults --metric kib=4*page-faults", &["true"]);
    let faults: f64 = rows[0]["counter-value"].as_str().unwrap().parse().unwrap();
    assert!(faults > 0.0 && rows.len() == 2 && rows[1]["trust"] == "exact");
    assert_eq!(value(&rows, "kib"), 4.0 * faults);
}

#[test]
fn metrics_come_in_every_format_and_with_repeats_and_intervals() {
    require!(PerfEvents);
    let user = User::new(None);
    let stat = |flags: &str| {
        let mut command = user.perfev(&format!(
            "stat --metric one=page-faults/page-faults {flags}"
        ));
        succeed(&mut command).stderr
    };
    assert_eq!(stat("-x, true"), "1.000000,,one,,,,exact\n");
    assert_eq!(stat("-x; -r 3 true"), "1.000000;;one;0.00%;;;;exact\n");
    let table = stat("--exact true");
    assert!(
        table.contains(" 1.000   one\n") && table.contains("seconds time elapsed"),
        "{table}"
    );

    let intervals = user.stat("-I 20 -M cpus_utilized", &["sleep", "0.1"]);
    let times = intervals
        .iter()
        .map(|row| row["interval"].as_f64().unwrap());
    assert!(!intervals.is_empty() && times.is_sorted());
    let own = format!("-p {} --per-thread -M cpus_utilized", std::process::id());
    assert!(
        user.stat(&own, &["true"])
            .iter()
            .all(|row| row["thread"].is_string())
    );
}

#[test]
fn a_wrong_metric_is_refused_before_the_command_runs() {
    for (flags, expected) in [
        ("-M ipcc", "did you mean `ipc`?"),
        ("--metric a=b,b=a", "depends on itself"),
        ("--metric a=(cycles", "expected `)`"),
        ("--exact", "--exact is for metrics alone"),
        ("--exact -M ipc -e cs", "--exact is for metrics alone"),
        ("--td-level 0", "--td-level"),
        ("-M ipc --prometheus x", "cannot be used with"),
    ] {
        let outcome = run(&mut User::new(None).perfev(&format!("stat {flags} echo ran")));
        assert_eq!((outcome.code, &*outcome.stdout), (Some(2), ""), "{flags}");
        assert!(outcome.stderr.contains(expected), "{}", outcome.stderr);
    }
}

#[test]
fn without_a_pmu_top_down_names_the_cpu_and_a_vendor_s_event_is_not_supported() {
    require!(NoHardwarePmu);
    let user = User::new(SKYLAKE);
    let refused = run(&mut user.perfev("stat --topdown true"));
    assert!(refused.code == Some(1) && refused.stderr.contains("GenuineIntel-6-5E-3"));
    let rows = user.stat("-e mem_load_retired.l3_miss,task-clock", &["true"]);
    assert_eq!(rows[0]["counter-value"], "<not supported>");
    let rows = user.stat("-M ipc", &["true"]);
    let reason = rows[0]["error"].as_str().unwrap();
    assert!(reason.starts_with("instructions: there is no"), "{reason}");
}

#[test]
fn tables_are_added_used_kept_after_a_failure_and_removed() {
    require!(PerfEvents);
    let user = User::new(SKYLAKE);
    user.write_tables("6 * 7");
    let added = succeed(&mut user.perfev("tables add tables")).stdout;
    assert!(added.contains("1 events and 1 metrics from"), "{added}");

    user.write_tables("6 * * 7");
    let damaged = run(&mut user.perfev("tables add tables"));
    assert!(damaged.code == Some(1) && damaged.stderr.contains("all.json: entry 2 (`answer`)"));
    assert_eq!(succeed(&mut user.perfev("tables")).stdout, added);
    assert_eq!(value(&user.stat("-M ours", &["true"]), "answer"), 42.0);
    assert_eq!(
        user.stat("-e our.own:u", &["true"])[0]["event"],
        "our.own:u"
    );
    let listed = succeed(&mut user.perfev("list ans*")).stdout;
    assert!(
        listed.ends_with("[Metric] It is known, i.e. 42.\n"),
        "{listed}"
    );
    assert_eq!(
        succeed(&mut user.perfev("list Ours"))
            .stdout
            .lines()
            .count(),
        2
    );

    succeed(&mut user.perfev("tables remove"));
    assert_eq!(run(&mut user.perfev("stat -M ours true")).code, Some(2));
}

#[test]
fn damaged_tables_spare_the_generic_events() {
    require!(PerfEvents);
    let user = User::new(SKYLAKE);
    let folder = user.home.path().join("perfev/tables");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("GenuineIntel-6-5E-3.jsonl"), "junk").unwrap();
    assert_eq!(user.stat("-e page-faults", &["true"]).len(), 1);
    assert!(
        succeed(&mut user.perfev("list sw"))
            .stderr
            .contains("perfev tables remove")
    );
    let refused = run(&mut user.perfev("stat -e mem_load_retired.l3_miss true"));
    assert!(refused.code == Some(1) && refused.stderr.contains("perfev tables remove"));
    succeed(&mut user.perfev("tables remove"));
}

/// perf's values for a group of metrics, by name.
fn perf_values(group: &str, flags: &[&str], command: &[&str]) -> Vec<(String, f64)> {
    let text = succeed(
        newer_perf()
            .arg("stat")
            .args(flags)
            .args(["-j", "-M", group, "--"])
            .args(command),
    )
    .stderr;
    let rows = text
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let pair = |row: Value| {
        let name = row["metric-unit"].as_str()?.strip_prefix("%  ")?;
        let value = row["metric-value"]
            .as_str()?
            .parse()
            .ok()
            .filter(|it: &f64| it.is_finite())?;
        Some((name.trim_start_matches("tma_").to_owned(), value))
    };
    rows.filter_map(pair).collect()
}

#[test]
fn top_down_is_within_half_a_point_of_perf_s() {
    require!(Need::Lab, Need::HardwarePmu, Need::NewerPerf);
    let guest = perfev_testkit::lab_guest().unwrap();
    let (group, cpus) = match &*guest {
        "zen4" => ("PipelineL1", &["0"][..]),
        "alderlake" => ("TopdownL1", &["0", "1"][..]),
        _ => ("TopdownL1", &["0"][..]),
    };
    if guest == "zen2" {
        let refused = run(&mut perfev("stat --topdown true"));
        return assert!(
            refused.stderr.contains("it is a Zen 2"),
            "{}",
            refused.stderr
        );
    }
    for cpu in cpus {
        // The command then never runs on the other kind of core.
        perfev_testkit::pin_to_cpu(cpu.parse().unwrap());
        let rows = User::new(None).stat("--topdown --exact", &BUSY);
        // For a kind of core that did not run, perf prints a bad speculation of 0.
        let flags: &[&str] = match (&*guest, *cpu) {
            ("alderlake", "0") => &["--cputype", "core"],
            ("alderlake", _) => &["--cputype", "atom"],
            _ => &[],
        };
        let theirs = perf_values(group, flags, &BUSY);
        assert!(theirs.len() >= 4, "{theirs:?}");
        for (name, share) in theirs {
            assert!(
                (value(&rows, &name) - share).abs() < 0.5,
                "{name} is {share} for perf: {rows:#?}"
            );
        }
    }
}

#[test]
fn top_down_works_on_every_target() {
    require!(Need::Lab, Need::TopDownSlots);
    let user = User::new(None);
    let cgroup = perfev_testkit::Cgroup::new();
    let mut busy = Command::new("sh")
        .args(["-c", "while :; do :; done"])
        .spawn()
        .unwrap();
    fs::write(cgroup.path().join("cgroup.procs"), busy.id().to_string()).unwrap();
    let (pid, cgroup) = (busy.id(), cgroup.path().display());
    for flags in [
        String::new(),
        "-r 2".to_owned(),
        "-I 300".to_owned(),
        "-a -A".to_owned(),
        "-C 0 --per-core".to_owned(),
        format!("-p {pid} --per-thread"),
        format!("-G {cgroup}"),
    ] {
        let rows = user.stat(&format!("--td-level 1 {flags}"), &BUSY);
        let shares = rows.iter().filter(|row| row["metric"] == "backend_bound");
        let shares: Vec<_> = shares
            .filter_map(|row| Some((row["metric-value"].as_f64()?, row)))
            .collect();
        assert!(!shares.is_empty(), "{flags}: {rows:#?}");
        for (share, row) in shares {
            let expected = if row["core-kind"] == "cpu_atom" {
                45.0
            } else {
                40.0
            };
            assert!(
                (share - expected).abs() < 0.5 && row["bottleneck"] == true,
                "{flags}: {row}"
            );
        }
    }
    busy.kill().and_then(|()| busy.wait()).unwrap();
}

#[test]
fn with_perf_s_tables_level_4_is_counted_exactly_in_few_runs() {
    require!(
        Need::Lab,
        Need::TopDownSlots,
        Need::UniformPmu,
        Need::NewerPerf
    );
    let user = User::new(None);
    let list = succeed(newer_perf().args(["list", "-j"])).stdout;
    fs::write(user.home.path().join("list.json"), list).unwrap();
    succeed(&mut user.perfev("tables add list.json"));
    let listed = succeed(&mut user.perfev("list mem_load_retired.l3_miss")).stdout;
    assert!(
        listed.contains("[Vendor's event, on cpu] Retired load"),
        "{listed}"
    );

    // Without some work, making the file would set the first run apart.
    let script = format!("echo >> runs; {}", BUSY[2]);
    let rows = user.stat("--exact -M TopdownL4", &["sh", "-c", &script]);
    let runs = fs::read_to_string(user.home.path().join("runs"))
        .unwrap()
        .len();
    let exact = rows.iter().filter(|row| row["trust"] == "exact").count();
    println!("{runs} runs, {exact} of {} exact", rows.len());
    assert!(
        (2..=23).contains(&runs) && exact + 3 >= rows.len() && exact > 25,
        "{runs} runs: {rows:#?}"
    );
}

//! Encodings and values against those of perf, which is shown a described machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use perfev::Builder;
use perfev::events::Dynamic;
use perfev_metrics::{Formula, MetricList, Tables};
use perfev_testkit::{Need, newer_perf, require};
use serde_json::Value;

use crate::machines::*;

/// The kernel's `tools/perf/pmu-events/arch`, of the same release as perf.
const KERNEL_TABLES: Need = Need::Variable("PERFEV_KERNEL_TABLES");

/// An arm64 perf, as a script that runs it under qemu-user.
const ARM_PERF: Need = Need::Variable("PERFEV_ARM_PERF");

fn kernel_tables() -> PathBuf {
    env::var_os("PERFEV_KERNEL_TABLES").unwrap().into()
}

fn is_arm(machine: &Described) -> bool {
    machine.id.starts_with("0x")
}

fn perf(machine: &Described) -> Command {
    let mut perf = match is_arm(machine) {
        true => Command::new(env::var_os("PERFEV_ARM_PERF").unwrap()),
        false => newer_perf(),
    };
    perf.env("SYSFS_PATH", machine.root.path().join("sys"))
        .env("PERF_CPUID", machine.id);
    perf
}

fn perf_list(machine: &Described) -> Vec<u8> {
    let output = perf(machine)
        .args(["list", "-j", "--deprecated"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// Each vendor's event that perf lists: its PMU, its name, and its `config` and `config1`.
fn encodings(machine: &Described, list: &[u8]) -> Vec<(String, String, (u64, u64))> {
    let entries: Vec<Value> = serde_json::from_slice(list).unwrap();
    let encoding = |entry: &Value| {
        let (pmu, terms) = entry["Encoding"]
            .as_str()?
            .trim_end_matches('/')
            .split_once('/')?;
        let is_core = pmu.starts_with("cpu") || pmu.starts_with("armv8");
        entry
            .get("Topic")
            .filter(|_| is_core && !terms.contains("legacy"))?;
        let directory = machine
            .root
            .path()
            .join("sys/bus/event_source/devices")
            .join(pmu);
        let mut event = Dynamic::builder(directory).unwrap();
        for (key, value) in terms.split(',').filter_map(|term| term.split_once('=')) {
            let hex = value
                .strip_prefix("0x")
                .map(|digits| u64::from_str_radix(digits, 16));
            if key != "period" {
                event
                    .field(key, hex.unwrap_or(value.parse()).unwrap())
                    .unwrap();
            }
        }
        let attr = Builder::new(event.build().unwrap()).attr().clone();
        let name = entry["EventName"].as_str()?.to_owned();
        Some((pmu.to_owned(), name, (attr.config(), attr.config1())))
    };
    entries.iter().filter_map(encoding).collect()
}

/// The code of a name on one PMU, by way of a formula, which can name the PMU.
fn code_on(tables: &Tables, pmu: &str, name: &str) -> Option<(u64, u64)> {
    let list = format!("code='{pmu}/{name}/'").parse().unwrap();
    let plan = perfev_metrics::MetricPlan::new(&list, tables).ok()?;
    let mut entries = plan.runs()[0].entries();
    let attr = entries
        .find(|entry| entry.name().contains(name))?
        .builder()?
        .attr();
    Some((attr.config(), attr.config1()))
}

/// The names among perf's that encode otherwise, or not at all.
fn differences(machine: &Described, list: &[u8], tables: &Tables) -> BTreeSet<String> {
    let encodings = encodings(machine, list);
    assert!(encodings.len() > 100, "{}", machine.id);
    println!("{}: {} events", machine.id, encodings.len());
    let is_hybrid = [ALDER_LAKE, LUNAR_LAKE].contains(&machine.id);
    let is_different = |(pmu, name, expected): &(String, String, (u64, u64))| {
        let plain = || {
            tables
                .resolve(name)
                .ok()?
                .map(|it| (it.attr().config(), it.attr().config1()))
        };
        Some(*expected)
            != if is_hybrid {
                code_on(tables, pmu, name)
            } else {
                plain()
            }
    };
    encodings
        .into_iter()
        .filter(is_different)
        .map(|(_, name, _)| name)
        .collect()
}

#[track_caller]
fn assert_only(machine: &Described, found: BTreeSet<String>, expected: &[&str]) {
    assert_eq!(Vec::from_iter(found), expected, "{}", machine.id);
}

#[test]
fn amd_s_built_in_mnemonics_are_perf_s() {
    require!(Need::NewerPerf);
    for id in [ZEN_2, ZEN_3, ZEN_4, ZEN_5] {
        let machine = Described::new(id);
        assert_only(
            &machine,
            differences(&machine, &perf_list(&machine), &machine.builtin()),
            &[],
        );
    }
}

#[test]
fn intel_s_own_files_encode_as_perf_does() {
    require!(Need::NewerPerf, Need::Corpus);
    for id in [SKYLAKE, ICE_LAKE, SAPPHIRE_RAPIDS, ALDER_LAKE, LUNAR_LAKE] {
        let machine = Described::new(id);
        let tables = machine.read(vendor("intel"));
        assert_only(
            &machine,
            differences(&machine, &perf_list(&machine), &tables),
            &[],
        );
    }
}

/// As in fake_pmu.c.
fn made_up_count(event: &Builder) -> u64 {
    let attr = event.attr();
    let modes = 3 * u64::from(attr.exclude_user()) + u64::from(attr.exclude_kernel());
    let code = attr
        .config()
        .wrapping_mul(31)
        .wrapping_add(attr.config1().wrapping_mul(7))
        + modes;
    1_000_000 + (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40)
}

/// perf's value of each of these metrics, by kind of core and name.
fn perf_values(machine: &Described, names: &[&str]) -> BTreeMap<String, Vec<f64>> {
    let library = machine.root.path().join("fake_pmu.so");
    let compiler = if is_arm(machine) {
        "aarch64-linux-gnu-gcc"
    } else {
        "cc"
    };
    let source = machine.write("fake_pmu.c", include_str!("fake_pmu.c"));
    let mut compile = Command::new(compiler);
    assert!(
        compile
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );

    let mut values = BTreeMap::<_, Vec<_>>::new();
    let mut stat = perf(machine);
    match is_arm(machine) {
        true => stat.env("QEMU_SET_ENV", format!("LD_PRELOAD={}", library.display())),
        false => stat.env("LD_PRELOAD", &library),
    };
    stat.args([
        "stat",
        "-j",
        "--no-scale",
        "--metric-no-threshold",
        "-M",
        &names.join(","),
        "true",
    ]);
    let output = stat.output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {text}", machine.id);
    for row in text
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let name = row["metric-unit"]
            .as_str()
            .and_then(|unit| unit.split_whitespace().next_back());
        let value = row["metric-value"]
            .as_str()
            .and_then(|value| value.parse().ok());
        if let Some((name, value)) = name.zip(value.or(row["metric-value"].as_f64())) {
            values.entry(name.to_owned()).or_default().push(value);
        }
    }
    values
}

/// The metrics whose value is not perf's. Those of time are left out, which is not the same twice.
fn other_values(machine: &Described, tables: &Tables) -> BTreeSet<String> {
    let (all, builtin) = (tables.metrics(), machine.builtin().metrics());
    let names: Vec<_> = all
        .iter()
        .filter(|it| !builtin.contains(it))
        .map(|it| it.name())
        .collect();
    let mut list: MetricList = names.join(",").parse().unwrap();
    let plan = perfev_metrics::MetricPlan::new(list.include_kernel(true), tables).unwrap();
    let [ours, slower] = [1, 1000].map(|seconds| {
        let reading = |event: &Builder| perfev::Reading::new(made_up_count(event), 1, 1);
        plan.evaluate_with(std::time::Duration::from_secs(seconds), reading)
    });
    let unfit = ours
        .iter()
        .zip(&slower)
        .filter(|(a, b)| a.value().is_none() || a.value() != b.value());
    let mut unfit: BTreeSet<_> = unfit.map(|(value, _)| value.name()).collect();
    // perf prints nothing for a metric that comes to a constant.
    let has_events = |name: &&str| {
        let plan = perfev_metrics::MetricPlan::new(&name.parse().unwrap(), tables).unwrap();
        plan.runs()[0]
            .entries()
            .any(|entry| !entry.is_duration_time())
    };
    let zeros = ours
        .iter()
        .filter(|it| [Some(0.0), Some(1.0), Some(100.0)].contains(&it.value()));
    unfit.extend(zeros.map(|it| it.name()).filter(|name| !has_events(name)));
    let fit: BTreeSet<_> = names
        .iter()
        .copied()
        .filter(|name| !unfit.contains(name))
        .collect();
    println!("{}: {} metrics, without {unfit:?}", machine.id, fit.len());
    assert!(fit.len() > unfit.len());

    let theirs = perf_values(machine, &Vec::from_iter(fit.iter().copied()));
    let is_different = |value: &&perfev_metrics::MetricValue| {
        let ours = value.value().unwrap();
        let is_near = |theirs: &f64| (ours - theirs).abs() <= 1e-6 + 1e-9 * ours.abs();
        let is_same = theirs
            .get(value.name())
            .is_some_and(|all| all.iter().any(is_near));
        if !is_same {
            println!(
                "{} is {ours}, and for perf {:?}",
                value.name(),
                theirs.get(value.name())
            );
        }
        !is_same
    };
    let compared = ours.iter().filter(|value| fit.contains(value.name()));
    compared
        .filter(is_different)
        .map(|value| value.name().to_owned())
        .collect()
}

fn agrees_with_perf(id: &'static str, kernel: Option<&Path>) {
    let machine = Described::new(id);
    let list = perf_list(&machine);
    let tables = match kernel {
        Some(folder) => machine.read(folder),
        None => Tables::from_json(&list, "list", machine.machine()).unwrap(),
    };
    assert_only(&machine, differences(&machine, &list, &tables), &[]);
    assert_only(&machine, other_values(&machine, &tables), &[]);
}

#[test]
fn perf_s_list_gives_its_codes_and_values() {
    require!(Need::NewerPerf, Need::Tool("cc"));
    for id in [ICE_LAKE, ZEN_4] {
        agrees_with_perf(id, None);
    }
}

#[test]
fn the_kernel_s_x86_tables_give_perf_s_codes_and_values() {
    require!(Need::NewerPerf, Need::Tool("cc"), KERNEL_TABLES);
    for id in [SKYLAKE, ICE_LAKE, SAPPHIRE_RAPIDS, ALDER_LAKE, ZEN_4, ZEN_5] {
        agrees_with_perf(id, Some(&kernel_tables()));
    }
}

#[test]
fn the_kernel_s_arm_tables_give_perf_s_codes_and_values() {
    require!(ARM_PERF, Need::Tool("aarch64-linux-gnu-gcc"), KERNEL_TABLES);
    for id in [N1, EARLY_N2, V1, V3] {
        agrees_with_perf(id, Some(&kernel_tables()));
    }
}

#[test]
fn every_metric_in_the_kernel_s_tables_parses() {
    require!(KERNEL_TABLES);
    let mut pending = vec![kernel_tables().join("x86"), kernel_tables().join("arm64")];
    let mut formulas = 0;
    while let Some(path) = pending.pop() {
        pending.extend(
            fs::read_dir(&path)
                .into_iter()
                .flatten()
                .map(|it| it.unwrap().path()),
        );
        let text = fs::read_to_string(&path).unwrap_or_default();
        if text.contains("\"MetricExpr\"") {
            for entry in serde_json::from_str::<Vec<Value>>(&text).unwrap() {
                for text in ["MetricExpr", "MetricThreshold"]
                    .iter()
                    .filter_map(|key| entry[key].as_str())
                {
                    assert!(
                        text.parse::<Formula>().is_ok(),
                        "{}: {text}",
                        path.display()
                    );
                    formulas += 1;
                }
            }
        }
    }
    assert!(formulas > 9000, "{formulas}");
}

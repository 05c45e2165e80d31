//! Encodings and values against those of perf, which is shown a described machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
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

/// libpfm4 has another edition of these: the same event, with a mask that Intel has since changed
/// or a register that the kernel ignores. They keep the codes that release 0.1.0 gave them.
#[rustfmt::skip]
const OTHER_EDITIONS: [(&str, &str); 7] = [
    ("2A 2D", "br_inst_retired.all_branches br_misp_retired.all_branches"),
    ("3E", "mem_load_uops_llc_miss_retired.local_dram"),
    ("3C 3F 3D 4F", "l2_rqsts.code_rd_hit l2_rqsts.demand_data_rd_hit l2_rqsts.rfo_hit"),
    ("3C 3F 3D 4F", "l2_rqsts.l2_pf_hit l2_rqsts.l2_pf_miss uops_retired.total_cycles"),
    ("5E 55", "uops_retired.stall_cycles uops_retired.total_cycles"),
    ("8F CF", "arith.idiv_active exe.amx_busy"),
    ("AD", "frontend_retired.misp_ant"),
];

/// A name that is not built in is no fault, but one with another code would count the wrong thing.
fn assert_built_in_codes_are_perf_s(ids: &[&'static str]) {
    let mut wrong = Vec::new();
    for id in ids {
        let machine = Described::new(id);
        let (tables, mut known) = (machine.builtin(), 0);
        for (pmu, name, expected) in encodings(&machine, &perf_list(&machine)) {
            let code = match tables.resolve(&name).ok().flatten() {
                Some(_) if *id == ALDER_LAKE => code_on(&tables, &pmu, &name),
                found => found.map(|it| (it.attr().config(), it.attr().config1())),
            };
            known += usize::from(code.is_some());
            let is_excused = OTHER_EDITIONS.iter().any(|(models, names)| {
                models.split(' ').any(|it| id.split('-').nth(2) == Some(it))
                    && names.split(' ').any(|it| it == name)
            });
            let code = code.filter(|&code| code != expected && !is_excused);
            wrong.extend(code.map(|it| format!("{id} {pmu}/{name}/ {it:x?}, not {expected:x?}")));
        }
        println!("{id}: {known} built in");
        assert!(known > 70, "{id}: {known}");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn intel_s_built_in_names_have_perf_s_codes() {
    require!(Need::NewerPerf);
    assert_built_in_codes_are_perf_s(&[
        "GenuineIntel-6-2A-7",
        "GenuineIntel-6-2D-7",
        "GenuineIntel-6-3A-9",
        "GenuineIntel-6-3E-4",
        "GenuineIntel-6-3C-3",
        "GenuineIntel-6-3F-2",
        "GenuineIntel-6-3D-4",
        "GenuineIntel-6-4F-1",
        SKYLAKE,
        "GenuineIntel-6-55-4",
        "GenuineIntel-6-55-7",
        ICE_LAKE,
        "GenuineIntel-6-6A-6",
        "GenuineIntel-6-8C-1",
        SAPPHIRE_RAPIDS,
        "GenuineIntel-6-CF-2",
        "GenuineIntel-6-AD-1",
        ALDER_LAKE,
        "GenuineIntel-6-5C-9",
    ]);
}

#[test]
fn arm_s_built_in_names_have_perf_s_codes() {
    require!(ARM_PERF);
    assert_built_in_codes_are_perf_s(&[CORTEX_A72, N1, N2, V1, V2, V3]);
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
const MADE_UP_TIME: Duration = Duration::from_secs(2);

/// Likewise.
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
        // perf's clock runs only after a delay, and only for a command that outlasts it.
        "--delay=1",
        "--timeout=10",
        "--metric-no-threshold",
        "-M",
        &names.join(","),
        "sleep",
        "1000",
    ]);
    let output = stat.output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(text.contains("metric-value"), "{}: {text}", machine.id);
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

/// The metrics whose value is not perf's. Those that need what the machine lacks are left out.
fn other_values(machine: &Described, tables: &Tables) -> BTreeSet<String> {
    let (all, builtin) = (tables.metrics(), machine.builtin().metrics());
    let names: Vec<_> = all
        .iter()
        .filter(|it| !builtin.contains(it))
        .map(|it| it.name())
        .collect();
    let mut list: MetricList = names.join(",").parse().unwrap();
    let plan = perfev_metrics::MetricPlan::new(list.include_kernel(true), tables).unwrap();
    let reading = |event: &Builder| perfev::Reading::new(made_up_count(event), 1, 1);
    let ours = plan.evaluate_with(MADE_UP_TIME, reading);
    let unfit = ours.iter().filter(|value| value.value().is_none());
    let mut unfit: BTreeSet<_> = unfit.map(|value| value.name()).collect();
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
    // perf adds the bits of a term to the event's own, so `3_PORTS_UTIL,umask=0x80` gets 0x88.
    let known: &[_] = match id {
        ICE_LAKE => &["tma_bottleneck_compute_bound_est", "tma_ports_utilized_0"],
        // Likewise with an offcore response, in false sharing and the sums that use it.
        SAPPHIRE_RAPIDS => &[
            "tma_bottleneck_data_cache_memory_latency",
            "tma_bottleneck_memory_data_tlbs",
            "tma_bottleneck_memory_synchronization",
            "tma_bottleneck_other_bottlenecks",
            "tma_false_sharing",
        ],
        _ => &[],
    };
    assert_only(&machine, other_values(&machine, &tables), known);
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

/// perf's formulas are made from Intel's, so two ways of reading must lead to the same tree. For
/// these CPUs, the two are of the same edition.
#[test]
fn intel_s_own_formulas_give_the_shares_of_perf_s() {
    require!(Need::NewerPerf, Need::Corpus);
    for id in [SKYLAKE, ICE_LAKE] {
        let machine = Described::new(id);
        // A TSC of 2 GHz.
        machine.write("proc/cpuinfo", "bogomips : 4000\n");
        let count = |event: &Builder| match event.as_event().name().contains("tsc/") {
            true => 2_000_000_000 * MADE_UP_TIME.as_secs(),
            false => made_up_count(event),
        };
        let perfs = Tables::from_json(&perf_list(&machine), "list", machine.machine()).unwrap();
        let values = [machine.read(vendor("intel")), perfs].map(|tables| {
            let mut list = MetricList::new();
            evaluate(list.topdown_to(6).system_wide(true), &tables, count)
        });
        let [ours, theirs] = values.each_ref().map(|it| it.breakdown().unwrap());
        let nodes = ours.main().nodes();
        let different = nodes.iter().filter(|node| {
            let shares = node.share().zip(theirs.share(node.name()));
            shares.is_none_or(|(a, b)| (a - b).abs() > 1e-9 * a.abs())
        });
        assert!(nodes.len() > 90);
        assert_only(
            &machine,
            different.map(|it| it.name().into()).collect(),
            &[],
        );
    }
}

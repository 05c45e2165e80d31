//! Tables from disk: reading, refusing and installing them.

use std::fs;
use std::path::PathBuf;

use perfev::ErrorKind;
use perfev_metrics::{MetricList, Tables};
use perfev_testkit::{Need, require};

use crate::machines::*;

const MAP: &str =
    "Family-model,Version,Filename,EventType\n# A comment\n\nGenuineIntel-6-(4E|5E),v1,ours,core\n";
const EVENTS: &str = r#"[
    {"EventName": "MEM_LOAD_RETIRED.L3_MISS", "EventCode": "0x42", "UMask": "0x1", "BriefDescription": "Ours\u001b"},
    {"EventName": "FAR.AWAY", "EventCode": "0xB7, 0xBB", "UMask": "1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
    {"EventName": "UNC_M.READS", "EventCode": "0x4", "UMask": "0x3", "Unit": "iMC", "ScaleUnit": "64Bytes"}
]"#;
const METRICS: &str = r#"[
    {"MetricName": "far", "MetricExpr": "FAR.AWAY / per", "ScaleUnit": "100%", "MetricGroup": "Mine;Far"},
    {"MetricName": "per", "MetricExpr": "MEM_LOAD_RETIRED.L3_MISS if #smt_on else instructions"},
    {"MetricName": "bytes", "MetricExpr": "UNC_M.READS / source_count(UNC_M.READS) / duration_time", "MetricGroup": "Mine"}
]"#;

/// A folder in the kernel's layout, with each file passed through `change`.
fn folder(machine: &Described, change: impl Fn(&str) -> String) -> PathBuf {
    machine.write("tables/arch/x86/mapfile.csv", &change(MAP));
    machine.write("tables/arch/x86/ours/events.json", &change(EVENTS));
    machine.write("tables/arch/x86/ours/metrics.json", &change(METRICS));
    machine.root.path().join("tables")
}

fn with_memory_controllers() -> Described {
    let machine = Described::new(SKYLAKE);
    for (name, number) in [
        ("uncore_imc_0", 20),
        ("uncore_imc_1", 21),
        ("uncore_imc_free_running_0", 22),
    ] {
        let format = "format/event config:0-7\nformat/umask config:8-15";
        machine.pmu(name, &format!("type {number}\ncpumask 0\n{format}"));
    }
    machine
}

#[test]
fn tables_add_events_and_metrics_and_override_the_built_in() {
    let machine = with_memory_controllers();
    let tables = machine.read(folder(&machine, str::to_owned));
    assert_eq!(
        code(&tables, "MEM_LOAD_RETIRED:L3_MISS:c=1:k"),
        (4, 0x0100_0142, 0)
    );
    assert_eq!(code(&tables, "mem_load_retired.l2_miss"), (4, 0x10d1, 0));
    assert_eq!(code(&tables, "far.away"), (4, 0x1b7, 0x10001));
    assert_eq!(code(&tables, "unc_m.reads"), (20, 0x304, 0));
    let events = tables.events();
    let ours = events
        .iter()
        .find(|it| it.name() == "mem_load_retired.l3_miss")
        .unwrap();
    assert_eq!(ours.description(), r"Ours\u{1b}");

    let known = [(0x1b7, 25), (0xc0, 100), (0x304, 400)];
    let values = evaluate(&"mine".parse().unwrap(), &tables, counts(&known));
    let found: Vec<_> = values
        .iter()
        .map(|it| (it.name(), it.value(), it.unit()))
        .collect();
    assert_eq!(
        found,
        [("far", Some(25.0), "%"), ("bytes", Some(100.0), "")]
    );
}

#[test]
fn a_metric_whose_pmu_is_missing_says_so_and_spares_the_rest() {
    let machine = Described::new(SKYLAKE);
    let tables = machine.read(folder(&machine, str::to_owned));
    let values = evaluate(&"Mine".parse().unwrap(), &tables, |_| 1);
    assert_eq!(values["far"].value(), Some(100.0));
    assert!(
        values["bytes"]
            .error()
            .unwrap()
            .reason()
            .contains("no PMU named `uncore_imc`")
    );
    assert!(
        !tables
            .events()
            .iter()
            .any(|event| event.name() == "unc_m.reads")
    );
}

#[test]
fn other_line_ends_and_a_byte_order_mark_read_the_same() {
    let machine = with_memory_controllers();
    let summary = |tables: Tables| (tables.events(), tables.metrics());
    let clean = summary(machine.read(folder(&machine, str::to_owned)));
    let changes: [fn(&str) -> String; 4] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', " \n \n") + "\n\n",
    ];
    let store = machine.root.path().join("store");
    for change in changes {
        let tables = machine.read(folder(&machine, change));
        tables.install(&store).unwrap();
        assert_eq!(summary(tables), clean);
        let file = Tables::file(&store, &machine.machine());
        let stored = fs::read_to_string(&file).unwrap().replace('\n', "\r\n\r\n");
        fs::write(&file, format!("\u{feff}{stored}")).unwrap();
        assert_eq!(
            summary(Tables::installed(&store, machine.machine()).unwrap()),
            clean
        );
    }
}

#[test]
fn a_damaged_table_is_refused_with_its_file_and_place() {
    let machine = Described::new(SKYLAKE);
    let deep = "[".repeat(200);
    for (from, to, expected) in [
        (
            "\"0x42\",",
            "\"0x42\"",
            "events.json: expected `,` or `}` at line 2 column 67",
        ),
        (
            "0x42",
            "0xZZ",
            "events.json: entry 1 (`MEM_LOAD_RETIRED.L3_MISS`): EventCode is `0xZZ`",
        ),
        (
            "\"EventName\": \"FAR.AWAY\",",
            "",
            "events.json: entry 2: it has no EventName",
        ),
        (
            "FAR.AWAY / per",
            "FAR.AWAY / / per",
            "metrics.json: entry 1 (`far`): expected a number or a name at character 12",
        ),
        (
            "else instructions",
            "else far",
            "metrics.json: the metric `per` depends on itself, through `far`",
        ),
        (
            "\"64Bytes\"",
            &deep,
            "events.json: recursion limit exceeded at line 4",
        ),
        (
            "v1,ours,core",
            "v1",
            "mapfile.csv: line 4 does not have four fields",
        ),
        ("v1,ours", "v1,../../ours", "leads out of the folder"),
    ] {
        let path = folder(&machine, |text| text.replace(from, to));
        let error = Tables::read(path, machine.machine()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed, "{error}");
        assert!(error.to_string().contains(expected), "{error}");
    }
    let endless = Tables::read("/dev/zero", machine.machine()).unwrap_err();
    assert!(endless.reason().contains("larger than 64 MiB"));
}

#[test]
fn a_foreign_table_is_refused() {
    let (intel, amd) = (Described::new(SKYLAKE), Described::new(ZEN_4));
    let path = folder(&intel, str::to_owned);
    let listed = |encoding: &str| {
        format!(
            r#"[{{"EventName": "mem_load_retired.l3_miss", "Topic": "cache", "Encoding": "{encoding}"}}]"#
        )
    };
    let list = intel.write("list.json", &listed("cpu/event=0xd1,period=9,umask=0x20/"));
    assert_eq!(
        code(&intel.read(&list), "mem_load_retired.l3_miss"),
        (4, 0x20d1, 0)
    );
    for (path, expected) in [
        (
            path.clone(),
            "has no tables for the CPU AuthenticAMD-25-11-1",
        ),
        (list, "are not those of the CPU AuthenticAMD-25-11-1"),
        (
            intel.write("atom.json", &listed("cpu_atom/event=1/")),
            "it is for the PMU cpu_atom",
        ),
        (
            intel.write("package.json", "{}"),
            "does not say which CPU it is for",
        ),
        (
            path.join("arch/x86/ours/events.json"),
            "it has no vendor's events",
        ),
        (intel.root.path().join("sys/devices"), "holds no tables"),
    ] {
        let error = Tables::read(path, amd.machine()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.reason().contains(expected), "{error}");
    }
}

/// Every later release must read this.
const VERSION_1: &str = r#"{"perfev_tables":1,"source":"/there","events":1,"metrics":1}
{"name":"a.b","pmu":"cpu","terms":[["event",66],["umask",1]],"counters":15,"unit":[2.0,"bytes"],"latency":7.0,"description":"An event"}
{"name":"m","pmu":"cpu","formula":"A.B * A.B:R","scale":100.0,"unit":"%","groups":["G"],"description":"A metric","place":{"level":1,"parent":null,"is_relative":false,"threshold":"m > 0.1","sample":["a.b"]}}
"#;

#[test]
fn installed_tables_have_a_version_and_damage_is_noticed() {
    let machine = Described::new(SKYLAKE);
    let store = machine.root.path().join("store");
    let open = |text: &str| {
        machine.write("store/GenuineIntel-6-5E-3.jsonl", text);
        Tables::installed(&store, machine.machine())
    };
    let tables = open(VERSION_1).unwrap();
    assert_eq!(
        evaluate(&"G".parse().unwrap(), &tables, counts(&[(0x142, 3)]))["m"].value(),
        Some(2100.0)
    );
    tables.install(&store).unwrap();
    assert_eq!(
        fs::read_to_string(Tables::file(&store, &machine.machine())).unwrap(),
        VERSION_1
    );

    let later = open(&VERSION_1.replace("tables\":1", "tables\":2")).unwrap_err();
    assert!(later.kind() == ErrorKind::Unsupported && later.reason().contains("format version 2"));
    for end in [0, 30, 61, 100, 196, VERSION_1.len() - 2] {
        let error = open(&VERSION_1[..end]).unwrap_err();
        assert!(error.to_string().contains(".jsonl: line "), "{error}");
    }
    assert!(Tables::uninstall(&store, &machine.machine()).unwrap());
    assert_eq!(
        Tables::installed(&store, machine.machine())
            .unwrap()
            .source(),
        None
    );
}

#[test]
fn every_metric_of_the_vendors_own_files_can_be_planned() {
    require!(Need::Corpus);
    let ids = [
        SKYLAKE,
        ICE_LAKE,
        SAPPHIRE_RAPIDS,
        ALDER_LAKE,
        LUNAR_LAKE,
        N1,
        N2,
        V2,
    ];
    for id in ids {
        let machine = Described::new(id);
        let tables = machine.read(vendor(if id.starts_with("0x") { "arm" } else { "intel" }));
        let names: Vec<_> = tables
            .metrics()
            .iter()
            .map(|it| it.name().to_owned())
            .collect();
        let list: MetricList = names.join(",").parse().unwrap();
        let values = evaluate(&list, &tables, |event| 1000 + event.attr().config() % 997);
        let elsewhere = [
            "no PMU named",
            "retire latency",
            "divides by 0",
            "does not tell",
            "ENERGY",
        ];
        let errors = values
            .iter()
            .filter_map(|value| Some(value.error()?.to_string()));
        let errors: Vec<_> = errors
            .filter(|it| !elsewhere.iter().any(|text| it.contains(text)))
            .collect();
        assert_eq!(errors, [""; 0], "{id}");
        let counted = values.iter().filter_map(|value| value.value()).count();
        assert!(
            4 * counted > 3 * names.len(),
            "{id}: {counted} of {}",
            names.len()
        );
    }
    let early = Tables::read(
        vendor("arm/neoverse-n2-r0p3.json"),
        Described::new(EARLY_N2).machine(),
    );
    assert!(
        early
            .unwrap_err()
            .reason()
            .contains("is for 0x410fd493, not for the CPU 0x410fd490")
    );
}

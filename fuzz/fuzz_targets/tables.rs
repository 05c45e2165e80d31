//! Any bytes in the place of each file of each vendor's tables, and of installed ones: nothing
//! panics, and what reads can be installed, opens again the same, and can be planned.

#![no_main]

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use perfev::Reading;
use perfev_metrics::{Machine, MetricList, MetricPlan, Tables};
use tempfile::TempDir;

const INTEL: &str = "GenuineIntel-6-5E-3";
const ARM: &str = "0x410fd493";
const PMU: &str = "sys/bus/event_source/devices/cpu";
const EVENTS: &str = r#"[{"EventName": "A.B", "EventCode": "1"}]"#;
const CORE: &str = r#"{"product_configuration": {"implementer": "0x41", "part_num": "0xd49"}, "#;

/// The CPU, what is read, the file that gets the bytes, and what comes before them.
const PLACES: [(&str, &str, &str, &str); 7] = [
    (INTEL, "kernel", "kernel/cpu/more.json", ""),
    (INTEL, "intel", "intel/uncore.json", ""),
    (INTEL, "intel", "intel/metrics.json", r#"{"Metrics": "#),
    (INTEL, "map", "map/mapfile.csv", ""),
    (INTEL, "list.json", "list.json", ""),
    (ARM, "arm", "arm/core.json", CORE),
    (INTEL, "", "store/GenuineIntel-6-5E-3.jsonl", ""),
];

static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = tempfile::tempdir().unwrap();
    let files = ["core", "uncore", "metrics"].map(|it| format!("{INTEL},1,/{it}.json,{it}\n"));
    for (path, text) in [
        (&*format!("{PMU}/type"), "4"),
        (&format!("{PMU}/format/event"), "config:0-7"),
        ("kernel/mapfile.csv", &format!("{INTEL},1,cpu,core")),
        ("kernel/cpu/events.json", EVENTS),
        ("intel/mapfile.csv", &files.concat()),
        ("intel/core.json", EVENTS),
        ("map/cpu/events.json", EVENTS),
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, text).unwrap();
    }
    root
});

fuzz_target!(|bytes: &[u8]| {
    let (root, store) = (ROOT.path(), ROOT.path().join("store"));
    for (id, source, file, start) in PLACES {
        let (machine, file) = (Machine::at(root).with_cpu_id(id).unwrap(), root.join(file));
        fs::create_dir_all(file.with_file_name("")).unwrap();
        fs::write(&file, [start.as_bytes(), bytes].concat()).unwrap();
        let read = match source {
            "" => Tables::installed(&store, machine.clone()),
            _ => Tables::read(root.join(source), machine.clone()),
        };
        fs::remove_file(file).unwrap();
        let Ok(tables) = read else {
            continue;
        };
        tables.install(&store).unwrap();
        let again = Tables::installed(&store, machine).unwrap();
        assert_eq!(
            (again.events(), again.added_metrics()),
            (tables.events(), tables.added_metrics())
        );

        let metrics = tables.metrics();
        let lists = metrics.iter().filter_map(|it| it.name().parse().ok());
        for list in lists.chain([MetricList::new().topdown_to(9).clone()]) {
            if let Ok(plan) = MetricPlan::new(&list, &tables) {
                let values = plan.evaluate_with(Duration::ZERO, |_| Reading::new(1 << 30, 1, 1));
                assert!(!values.to_string().contains('\u{1b}'));
            }
        }
    }
});

//! The flags and JSON keys that scripts rely on. These lists may only grow.

use perfev_testkit::require;
use serde_json::Value;

use crate::live::FAULTS;
use crate::recordings::Scratch;
use crate::support::{perfev, succeed};

const TARGET: &str = "-p --pid -t --tid -a --all-cpus -C --cpu -G --cgroup --no-inherit";
const READER: &str = "-i --input -o --output -v --verbose --symfs --debug-dir --inline --no-inline \
                      -e --event -p --pid -t --tid --comm";

#[test]
fn every_flag_is_still_there() {
    let stat = "-e --event -d --detailed -r --repeat -I --interval-print --interval-count -A \
                --no-aggr --per-thread --for-each-cgroup -x --field-separator -j --json \
                --json-output -o --output --append --prometheus";
    let record = "-e --event -F --freq -c --count -g --call-graph --switch-events --off-cpu -m \
                  --mmap-pages -z --compression-level -o --output";
    for (command, flags) in [
        ("stat", [stat, TARGET]),
        ("record", [record, TARGET]),
        ("list", ["-j --json", ""]),
        ("doctor", ["-j --json --verify", ""]),
        (
            "dump",
            [
                "-i --input -j --json --header --stats --file-order --all",
                "",
            ],
        ),
        (
            "report",
            ["--format -s --sort --limit --sched --off-cpu", READER],
        ),
        ("script", ["", READER]),
    ] {
        let help = succeed(perfev(command).arg("--help")).stdout;
        let options = help.split("Examples:").next().unwrap();
        let words: Vec<_> = options.split([' ', ',', '.', '[', ']', '\n']).collect();
        for flag in flags.iter().flat_map(|flags| flags.split_whitespace()) {
            assert!(words.contains(&flag), "{command} {flag}");
        }
    }
}

fn first_line(text: &str) -> Value {
    serde_json::from_str(text.lines().next().unwrap()).unwrap()
}

#[track_caller]
fn assert_keys(object: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(object.get(key).is_some(), "no {key} in {object}");
    }
}

#[test]
fn list_and_doctor_keep_their_keys_and_names() {
    for kind in ["sw", "tool"] {
        let event = first_line(&succeed(perfev("list --json").arg(kind)).stdout);
        assert_keys(&event, "name aliases unit");
        assert_eq!(event["kind"], kind);
    }

    let report = first_line(&succeed(&mut perfev("doctor --json")).stdout);
    let checks = report["checks"].as_array().unwrap();
    let names = "perf_event_open,seccomp,paranoid level,capabilities,hardware PMU,user-space reads,\
                 kernel mode,whole CPUs,breakpoints,tracefs,probes,kernel symbols,lock limit";
    for name in names.split(',') {
        let check = checks.iter().find(|check| check["name"] == name);
        assert_keys(check.expect(name), "status detail fix");
    }
}

#[test]
fn dump_keeps_its_keys() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    succeed(&mut scratch.perfev(&format!("{FAULTS} -g -- true")));

    let header = scratch.header();
    assert_keys(
        &header,
        "mode byte_order hostname os_release arch tool_version command_line cpus_online \
         cpus_available total_memory_kib sample_times events build_ids features",
    );
    assert_keys(&header["events"][0], "name attr ids fields");
    assert_keys(
        &header["events"][0]["attr"],
        "type config sample_type flags",
    );

    let totals = first_line(&succeed(&mut scratch.perfev("dump --stats --json")).stdout);
    assert_keys(
        &totals,
        "records tool_records period_sum events lost_records lost_samples",
    );
    assert_keys(&totals["events"][0], "name samples period");

    let common = "type event file_offset cpu_mode pid tid time";
    for (kind, keys) in [
        ("SAMPLE", "ip exact_ip period callchain"),
        (
            "MMAP2",
            "addr len page_offset executable prot map_flags filename",
        ),
        ("COMM", "name exec"),
    ] {
        assert_keys(&scratch.records(kind)[0], &format!("{common} {keys}"));
    }
}

//! `perfev dump`, on public recordings and on those of the installed perf.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::process::Stdio;

use perfev_data::record::encode::{AttrBuilder, Encoder, SampleFields};
use perfev_data::record::{Endian, RawRecords, SampleFlag};
use perfev_data::{Event, Metadata, Tracepoint, Writer};
use perfev_testkit::{Need, corpus, require};
use serde_json::{Value, json};

use crate::recordings::{Scratch, number};
use crate::support::{Outcome, closed_pipe, perfev, run, succeed};

const HOSTILE: &str = "a\"\n\x1b[2J\u{202e}";

/// A name and three tracepoint samples, with control characters wherever text can be.
fn made_up() -> Scratch {
    let fields = SampleFlag::TID | SampleFlag::TIME | SampleFlag::PERIOD | SampleFlag::RAW;
    let attr = AttrBuilder::new(2, 7)
        .sample_type(fields)
        .sample_id_all()
        .to_bytes(Endian::NATIVE);
    let event = Event::new(HOSTILE, &attr, Endian::NATIVE, [1]).unwrap();
    let mut records = Vec::new();
    let mut encoder = Encoder::new(event.layout(), &mut records);
    encoder
        .task(9, 9)
        .time(1)
        .comm(HOSTILE.as_bytes(), false)
        .unwrap();
    for time in [30, 10, 20] {
        let sample = SampleFields::new().period(u64::MAX).raw_data(b"hi\x1b\0");
        encoder.time(time).sample(&sample).unwrap();
    }

    let mut metadata = Metadata::new(Endian::NATIVE);
    metadata.add_event(event).unwrap();
    metadata.set_hostname(HOSTILE);
    let format = "name: t\nID: 7\nformat:\n\tfield:char word[4];\toffset:0;\tsize:4;\tsigned:0;\n";
    metadata.set_tracepoints([Tracepoint::new("s", format).unwrap()]);
    stored(metadata, &records)
}

fn stored(metadata: Metadata, records: &[u8]) -> Scratch {
    let scratch = Scratch::new();
    let file = fs::File::create(scratch.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, metadata).unwrap();
    RawRecords::new(records, Endian::NATIVE).for_each(|raw| writer.write(raw.unwrap()).unwrap());
    writer.finish_round().unwrap();
    writer.finish().unwrap();
    scratch
}

fn through_a_pipe(arguments: &str, bytes: Vec<u8>) -> Outcome {
    let mut command = perfev(arguments);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let feeder = std::thread::spawn(move || stdin.write_all(&bytes));
    let outcome = child.wait_with_output().unwrap().into();
    feeder.join().unwrap().unwrap();
    outcome
}

#[test]
fn every_public_file_has_the_expected_totals() {
    require!(Need::Corpus);
    let expected = fs::read(corpus().unwrap().join("expected.json")).unwrap();
    for (name, expected) in serde_json::from_slice::<BTreeMap<String, Value>>(&expected).unwrap() {
        let path = corpus().unwrap().join("files").join(&name);
        let outcome = succeed(perfev("dump --stats --json -i").arg(&path));
        let stats: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(stats["records"], expected["records"], "{name}");
        assert_eq!(stats["period_sum"], expected["period_sum"], "{name}");
        assert_eq!(
            outcome.stderr.contains("143 bytes"),
            name.contains("trailing-text"),
            "{name}"
        );
        assert!(
            succeed(perfev("dump --header -i").arg(&path))
                .stdout
                .contains("events:\n")
        );
    }
}

#[test]
fn records_come_by_time_unless_the_file_order_is_asked_for() {
    let scratch = made_up();
    let column = |arguments, key: &str| -> Value {
        let lines = succeed(&mut scratch.perfev(arguments)).stdout;
        lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()[key].clone())
            .collect()
    };
    assert_eq!(column("dump --json", "time"), json!([1, 10, 20, 30]));
    assert_eq!(
        column("dump --json --file-order", "time"),
        json!([1, 30, 10, 20])
    );
    assert_eq!(
        column("dump --json --file-order --all", "type")[4],
        "FINISHED_ROUND"
    );
}

#[test]
fn text_from_the_recording_stays_text() {
    let scratch = made_up();
    for (arguments, lines) in [("dump", 4), ("dump --stats", 7), ("dump --header", 7)] {
        let text = succeed(&mut scratch.perfev(arguments)).stdout;
        assert!(
            !text.contains(['\x1b', '\u{202e}']) && text.lines().count() == lines,
            "{arguments}: {text}"
        );
    }
    let sample = &scratch.records("SAMPLE")[0];
    assert_eq!(
        (&sample["event"], &sample["fields"]),
        (&json!(HOSTILE), &json!({ "word": "hi\x1b" }))
    );
    assert_eq!(scratch.header()["hostname"], HOSTILE);
}

#[test]
fn the_sum_of_periods_does_not_wrap() {
    let stats = succeed(&mut made_up().perfev("dump --stats --json")).stdout;
    assert!(
        stats.contains(&format!("\"period_sum\":{},", 3 * u128::from(u64::MAX))),
        "{stats}"
    );
}

#[test]
fn samples_that_a_filter_dropped_are_no_loss() {
    const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;
    let attr = AttrBuilder::new(1, 0)
        .sample_type(SampleFlag::PERIOD)
        .to_bytes(Endian::NATIVE);
    let event = Event::new("clock", &attr, Endian::NATIVE, [1]).unwrap();
    let mut records = Vec::new();
    let mut encoder = Encoder::new(event.layout(), &mut records);
    encoder.lost_samples(100).unwrap();
    encoder.lost_samples(7).unwrap();
    encoder.sample(&SampleFields::new().period(1)).unwrap();
    records[4..6].copy_from_slice(&MISC_LOST_SAMPLES_BPF.to_ne_bytes());

    let mut metadata = Metadata::new(Endian::NATIVE);
    metadata.add_event(event).unwrap();
    let scratch = stored(metadata, &records);
    let stats = succeed(&mut scratch.perfev("dump --stats --json")).stdout;
    assert!(stats.contains("\"lost_samples\":7,"), "{stats}");
    let report = succeed(&mut scratch.perfev("report")).stdout;
    assert!(
        report.contains("; 7 ") && !report.contains("107"),
        "{report}"
    );
}

#[test]
fn a_file_through_a_pipe_prints_the_same() {
    let scratch = made_up();
    let piped = through_a_pipe("dump -i -", fs::read(scratch.path("perf.data")).unwrap());
    assert!(piped.stdout.contains("fields={word="), "{piped:?}");
    assert_eq!(piped.stdout, succeed(&mut scratch.perfev("dump")).stdout);
}

#[test]
fn a_cut_file_prints_what_is_whole_and_exits_with_1() {
    let scratch = made_up();
    let last = number(&scratch.records("SAMPLE")[1]["file_offset"]);
    let file = fs::File::options()
        .write(true)
        .open(scratch.path("perf.data"))
        .unwrap();
    file.set_len(last + 10).unwrap();
    for (arguments, whole) in [
        ("dump", "time=30"),
        ("dump --stats", "2  SAMPLE"),
        ("dump --header", "events:"),
    ] {
        let outcome = run(&mut scratch.perfev(arguments));
        assert!(
            outcome.code == Some(1) && outcome.stdout.contains(whole),
            "{outcome:?}"
        );
        assert!(
            outcome
                .stderr
                .contains(&format!("perf.data: truncated at offset {}", last + 10))
        );
    }
}

#[test]
fn what_is_no_recording_is_named() {
    let scratch = Scratch::new();
    fs::write(scratch.path("empty"), "").unwrap();
    fs::write(scratch.path("notes"), "some words\n").unwrap();
    fs::create_dir(scratch.path("threads")).unwrap();
    fs::write(scratch.path("threads/data.0"), "").unwrap();
    for (arguments, words) in [
        ("dump", "cannot open perf.data"),
        ("dump -i empty", "is empty"),
        ("dump -i -", "standard input: the input is empty"),
        ("dump -i notes", "text file"),
        ("dump -i threads", "perf inject"),
    ] {
        let outcome = run(&mut scratch.perfev(arguments));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(words),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let scratch = made_up();
    for arguments in [
        "dump",
        "dump --json",
        "dump --header",
        "dump --stats --json",
    ] {
        assert_eq!(
            succeed(scratch.perfev(arguments).stdout(closed_pipe())).stderr,
            ""
        );
    }
}

fn recorded_by_perf(arguments: &str) -> Scratch {
    let scratch = Scratch::new();
    let output = if arguments.contains("-o -") {
        ""
    } else {
        "-o perf.data"
    };
    // Newer kernels refuse an ordinary user kernel frames, which perf 6.1 always asks for.
    let options = match perfev_testkit::Need::KernelMode.is_met() {
        true => "--no-bpf-event -B -N",
        false => "--no-bpf-event -B -N --user-callchains",
    };
    scratch.record(scratch.perf(&format!("record {options} {output} {arguments}")));
    scratch
}

#[test]
fn perfs_recordings_have_the_samples_that_perf_script_prints() {
    require!(Need::PerfEvents, Need::Tool("perf"));
    for options in [
        "",
        "-o -",
        "-z",
        "-z -o -",
        "-g -e minor-faults",
        "--call-graph dwarf",
    ] {
        let scratch = recorded_by_perf(&format!("-e page-faults -c 1 {options} -- ls"));
        let samples = scratch.samples();
        assert!(samples.len() > 10, "{options}");
        assert_eq!(samples, scratch.samples_according_to_perf(), "{options}");
    }
}

#[test]
fn perfs_register_dumps_have_the_values_that_perf_script_prints() {
    require!(Need::PerfEvents, Need::Tool("perf"));
    let scratch = recorded_by_perf("-e page-faults:u -c 1 --call-graph dwarf -- ls");
    let printed = scratch.perf_script("-G -F uregs");
    let samples = scratch.records("SAMPLE");
    assert!(!samples.is_empty() && samples.len() == printed.lines().count());
    for (sample, line) in samples.iter().zip(printed.lines()) {
        let values = line
            .split_whitespace()
            .filter_map(|word| word.split_once(":0x"));
        let values = values.map(|(_, hex)| u64::from_str_radix(hex, 16).unwrap());
        assert!(
            sample["regs_user"]["values"]
                .as_array()
                .unwrap()
                .iter()
                .map(number)
                .eq(values)
        );
    }
}

/// perf prints a line for each member whose count has grown, with the growth as its period.
#[test]
fn perfs_group_reads_have_the_counts_that_perf_script_prints() {
    require!(Need::PerfEvents, Need::Tool("perf"));
    let scratch = recorded_by_perf("--no-inherit -e {page-faults,task-clock}:S -c 5 -- ls");
    let (mut latest, mut expected) = (HashMap::new(), Vec::new());
    for sample in scratch.records("SAMPLE") {
        for member in sample["read"]["values"].as_array().unwrap() {
            let value = number(&member["value"]);
            let growth = value - latest.insert(number(&member["id"]), value).unwrap_or(0);
            let key = (
                number(&sample["tid"]),
                number(&sample["time"]),
                growth,
                number(&sample["ip"]),
            );
            expected.extend((growth > 0).then_some(key));
        }
    }
    expected.sort_unstable();
    assert!(expected.len() > 4);
    assert_eq!(expected, scratch.samples_according_to_perf());
}

#[test]
fn perfs_tracepoints_have_the_fields_that_perf_script_prints() {
    require!(Need::Tool("perf"), Need::Tracefs, Need::Root);
    for output in ["", "-o -"] {
        let scratch = recorded_by_perf(&format!(
            "-e sched:sched_process_exec {output} -- env env true"
        ));
        let line = |sample: &Value| {
            let fields = &sample["fields"];
            let name = fields["filename"].as_str().unwrap();
            format!(
                "filename={name} pid={} old_pid={}",
                fields["pid"], fields["old_pid"]
            )
        };
        let ours: Vec<_> = scratch.records("SAMPLE").iter().map(line).collect();
        assert!(ours.len() >= 2);
        assert_eq!(
            ours,
            scratch
                .perf_script("-F trace")
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
        );
    }
}

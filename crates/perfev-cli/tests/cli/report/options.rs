//! Tables, filters, formats and refusals, on a recording written by hand.

use std::fs::{self, File};

use perfev_testkit::{Need, require};

use super::fixtures::{Bench, MARKUP, PERFEV, rows};

#[test]
fn each_event_has_a_table_weighted_by_period_that_states_the_loss() {
    let expected = r#"cycles:u: 3 samples, 400 in total; 5 records lost

  Self    Total  Self count  Samples  Module      Function
75.00%   75.00%         300        2  perf-7.map  <a>&"b";c
25.00%   25.00%         100        1  perf-7.map  other
 0.00%  100.00%           0        0  perf-7.map  main

faults: 1 sample, 1 in total; 5 records lost

   Self    Total  Self count  Samples  Module      Function
100.00%  100.00%           1        1  perf-7.map  main
"#;
    assert_eq!(
        Bench::with_written_recording().perfev("report --symfs ."),
        expected
    );
}

#[test]
fn sorting_filters_and_limits_choose_the_rows() {
    let bench = Bench::with_written_recording();
    let worker = r"\u{1b}[2Jworker\n";
    let cases: [(&str, &[&str]); 7] = [
        ("--sort total", &["main", MARKUP, "other"]),
        ("--sort name,sym", &[MARKUP, "main", "other"]),
        ("--sort comm", &["app", worker]),
        ("--sort pid", &["7"]),
        ("-t 8", &["other", "main"]),
        ("-p 7,9 --comm app", &[MARKUP, "main"]),
        ("--limit 1", &[MARKUP, "all"]),
    ];
    for (options, expected) in cases {
        let table = bench.perfev(&format!("report --symfs . -e cycles {options}"));
        let last_cells: Vec<_> = rows(&table)[3..]
            .iter()
            .map(|row| *row.last().unwrap())
            .collect();
        assert_eq!(last_cells, expected, "{options}");
    }
}

#[test]
fn an_export_holds_one_event_and_names_the_rest_and_the_loss() {
    let (folded, notes, _) = Bench::with_written_recording()
        .output(PERFEV, "report --symfs . --format folded --comm app");
    assert_eq!(folded, "app;main;<a>&\"b\":c 300\n");
    assert!(
        notes.contains("faults") && notes.contains("5 records lost"),
        "{notes}"
    );
}

#[test]
fn names_stay_text_in_the_flame_graph_and_in_json() {
    let bench = Bench::with_written_recording();
    bench.perfev("report --symfs . -o graph.svg");
    let svg = fs::read_to_string(bench.path("graph.svg")).unwrap();
    assert!(
        svg.contains("<title>&lt;a&gt;&amp;&quot;b&quot;;c (300 events, 75.00%)</title>"),
        "{svg}"
    );
    assert!(!svg.contains("<a>") && !svg.contains('\x1b'));

    let json: serde_json::Value =
        serde_json::from_str(&bench.perfev("report --symfs . --format firefox")).unwrap();
    assert!(
        json["threads"][0]["stringArray"]
            .as_array()
            .unwrap()
            .contains(&MARKUP.into())
    );
}

#[test]
fn go_pprof_finds_the_tables_totals_in_a_real_recording() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("go"));
    let bench = Bench::new();
    bench.compile("app", "-g");
    bench.record(PERFEV, "--call-graph dwarf,2048 -- ./app");
    bench.perfev("report -o profile.pb.gz");
    let (table, top) = (
        bench.perfev("report --inline"),
        bench.run("go", "tool pprof -top -unit=ms profile.pb.gz"),
    );
    let cell = |text, function, column: usize| {
        let row = rows(text)
            .into_iter()
            .find(|row| row.last() == Some(&function))
            .unwrap();
        row[column]
            .trim_end_matches(['%', 'm', 's'])
            .parse::<f64>()
            .unwrap()
    };
    for function in ["heavy", "light", "work"] {
        assert!(
            (cell(&table, function, 2) - cell(&top, function, 0)).abs() < 0.011,
            "{table}{top}"
        );
        assert!(
            (cell(&table, function, 1) - cell(&top, function, 4)).abs() < 0.06,
            "{table}{top}"
        );
    }
}

#[test]
fn standard_input_gives_the_same_report() {
    let bench = Bench::with_written_recording();
    let piped = bench
        .command(PERFEV, "report --symfs . -i -")
        .stdin(File::open(bench.path("perf.data")).unwrap())
        .output();
    assert_eq!(
        String::from_utf8(piped.unwrap().stdout).unwrap(),
        bench.perfev("report --symfs .")
    );
}

#[test]
fn a_cut_file_gives_the_report_of_its_whole_records_and_fails() {
    let bench = Bench::with_written_recording();
    let bytes = fs::read(bench.path("perf.data")).unwrap();
    let word = |at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    fs::write(bench.path("perf.data"), &bytes[..word(40) + word(48) - 4]).unwrap();
    let (table, error, status) = bench.output(PERFEV, "report --symfs .");
    assert!(
        table.contains("3 samples, 400 in total") && error.contains("offset") && status == Some(1),
        "{table}{error}"
    );
}

#[test]
fn mistakes_are_refused_with_their_remedy_and_destroy_nothing() {
    let bench = Bench::with_written_recording();
    let recording = fs::read(bench.path("perf.data")).unwrap();
    fs::write(bench.path("kept.svg"), "kept").unwrap();
    for (arguments, message) in [
        ("-e cycle -o kept.svg", "it has cycles:u, faults"),
        ("-p 99 -o kept.svg", "--sort pid,tid,comm"),
        ("--off-cpu -o kept.svg", "perfev record --off-cpu"),
        ("--sched", "perfev record --off-cpu"),
        ("--sched --format pprof", "only a table"),
        ("--sort total,name", "only one"),
        ("--sort total --format folded", "--format table"),
        ("--symfs absent", "not a directory"),
        ("-o ./perf.data", "the recording itself"),
        ("-o absent/graph.svg", "does not exist"),
        ("-i absent.data", "absent.data"),
    ] {
        let refusal = bench.refusal(&format!("report {arguments}"));
        assert!(refusal.contains(message), "{arguments}: {refusal}");
    }
    assert_eq!(fs::read(bench.path("perf.data")).unwrap(), recording);
    assert_eq!(fs::read_to_string(bench.path("kept.svg")).unwrap(), "kept");
}

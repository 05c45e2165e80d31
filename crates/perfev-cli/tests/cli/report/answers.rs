//! Trees, filters, further columns and pictures.

use std::fs;
use std::io::Read;

use perfev_testkit::{Need, corpus, require};
use serde_json::Value;

use super::fixtures::{Bench, PERFEV, rows};

#[test]
fn trees_show_callers_callees_and_the_whole() {
    let bench = Bench::with_program();
    let callers = "  Total  Function
 50.00%  mem::Pool<int>::alloc
 40.00%  ├ parse
 40.00%  │ └ main
 10.00%  └ walk
 10.00%    └ main
";
    for name in ["alloc", "Pool::alloc", "mem::Pool<…>::alloc"] {
        assert_eq!(bench.report(&format!("--callers {name}")), callers);
    }
    let callees = "  Total     Self  Function
 40.00%   30.00%  walk
 10.00%   10.00%  └ mem::Pool<int>::alloc
";
    assert_eq!(bench.report("--callees walk"), callees);
    let tree = "  Total     Self  Function
100.00%           main
 60.00%   20.00%  ├ parse
 40.00%   40.00%  │ └ mem::Pool<int>::alloc
 40.00%   30.00%  └ walk
";
    assert_eq!(bench.report("--tree --percent-limit 15"), tree);
    let refusal = bench.refusal("report --symfs . --callers POOL");
    assert!(
        refusal.ends_with("similar ones are:\n  mem::Pool<int>::alloc\n"),
        "{refusal}"
    );
}

#[test]
fn deep_trees_and_long_names_fit_a_hundred_columns() {
    let long = format!("ns::Map<{}int>::find", "std::pair<long, char>, ".repeat(40));
    let frames: Vec<_> = (0..60).map(|depth| format!("level{depth}")).collect();
    let stacks: Vec<_> = (1..=60)
        .map(|depth| format!("{};{long}", frames[..depth].join(";")))
        .collect();
    let samples: Vec<_> = stacks.iter().map(|stack| (1, 0, 0, &**stack)).collect();
    let bench = Bench::with_samples(&["cycles"], &samples);
    for options in ["--tree", "--callers find", "--width 100"] {
        let text = bench.report(options);
        assert!(
            text.lines().all(|line| line.chars().count() <= 100),
            "{text}"
        );
        let mut named = text
            .lines()
            .filter(|line| line.contains("ns::Map<"))
            .peekable();
        assert!(
            named.peek().is_some() && named.all(|line| line.ends_with(">::find")),
            "{text}"
        );
    }
    assert!(bench.report("--width 0").contains(&long));
}

#[test]
fn report_and_script_filter_alike_by_time_cpu_module_and_function() {
    let bench = Bench::with_program();
    for (filter, samples) in [
        ("--time 101,102", 4),
        ("--time +1.5,", 5),
        ("--time ,100.999999999", 4),
        ("-C 1", 4),
        ("--cpu 0 --time +1,", 2),
        ("--dsos perf-7.map", 10),
        ("--function walk,parse", 5),
        ("--under walk", 4),
        ("--under parse -S alloc", 4),
    ] {
        let table = bench.perfev(&format!("report --symfs . {filter}"));
        let script = bench.perfev(&format!("script --symfs . {filter}"));
        assert!(
            table.starts_with(&format!("cycles: {samples} samples")),
            "{filter}: {table}"
        );
        assert_eq!(script.matches("cycles:").count(), samples, "{filter}");
    }
    for command in ["report", "script"] {
        for (filter, remedy) in [
            (
                "--time 1,2",
                "from 100.000000 to 103.000000, which is +0,+3",
            ),
            ("--time 2,1", "ends before it starts"),
            ("--time 10%-20%", "FROM,TO"),
            ("--module libc.so.6", "--sort module"),
        ] {
            let refusal = bench.refusal(&format!("{command} --symfs . {filter}"));
            assert!(refusal.contains(remedy), "{refusal}");
        }
    }
    let by_cpu = bench.report("--sort CPU");
    let by_cpu: Vec<_> = rows(&by_cpu)[1..]
        .iter()
        .map(|row| (row[3], row[4]))
        .collect();
    assert_eq!(by_cpu, [("6", "0"), ("4", "1")]);
    assert!(
        bench
            .refusal("report --sort address")
            .contains("record with -d")
    );
    assert!(
        Bench::with_written_recording()
            .refusal("script -C 0")
            .contains("--sample-cpu")
    );
}

#[test]
fn a_hybrids_event_is_merged_in_every_format_and_can_be_told_apart() {
    let bench = Bench::with_samples(
        &["cpu_atom/cycles/P", "cpu_core/cycles/P"],
        &[(1, 0, 0, "main;work"), (9, 1, 1, "main;work")],
    );
    let table = bench.perfev("report --symfs . --sort pmu");
    assert!(
        table.starts_with("cycles:P: 10 samples")
            && table.contains("cpu_atom 10.00%, cpu_core 90.00%")
    );
    assert_eq!(rows(&table)[4][3..], ["9", "cpu_core"], "{table}");
    for (options, weight) in [
        ("", 10_000),
        ("-e cycles:P", 10_000),
        ("-e cpu_atom/cycles/P", 1000),
    ] {
        let folded = bench.perfev(&format!("report --symfs . --format folded {options}"));
        assert_eq!(folded, format!("app;main;work {weight}\n"));
    }
    assert!(
        bench
            .perfev("report --symfs . --format svg")
            .contains("work (10000 events, 100.00%)")
    );
    let json: Value =
        serde_json::from_str(&bench.perfev("report --symfs . --format firefox")).unwrap();
    assert_eq!(json["threads"][0]["samples"]["length"], 10);
    if perfev_testkit::Need::Tool("go").is_met() {
        bench.perfev("report --symfs . -o profile.pb");
        let tags = bench.run("go", "tool pprof -tags profile.pb");
        assert!(tags.contains("(90.00%): cpu_core"), "{tags}");
    }
}

#[test]
fn an_outputs_name_gives_its_format_or_an_error() {
    let bench = Bench::with_program();
    let written = |name: &str| {
        bench.perfev(&format!("report --symfs . -o {name}"));
        fs::read(bench.path(name)).unwrap()
    };
    let unpacked = |name: &str| {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&written(name)[..])
            .read_to_end(&mut bytes)
            .unwrap();
        bytes
    };
    assert_eq!(unpacked("x.json.gz"), written("x.json"));
    assert_eq!(unpacked("x.pb.gz"), written("x.pb"));
    assert_eq!(unpacked("x.pprof"), written("x.pb"));
    let (page, picture) = (written("x.html"), written("X.SVG"));
    assert!(
        page.starts_with(b"<!doctype html>")
            && picture.starts_with(b"<svg")
            && page.ends_with(&picture)
    );
    assert!(written("x.txt").starts_with(b"cycles: 10 samples"));
    for name in ["x.png", "x.csv", "x.gz"] {
        assert!(
            bench.refusal(&format!("report -o {name}")).contains(".svg")
                && !bench.path(name).exists()
        );
    }
}

/// The `y` of the block with this name.
fn height_of(svg: &str, name: &str) -> u32 {
    let (_, block) = svg.split_once(&format!("<title>{name} (")).unwrap();
    block
        .split(" y=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn a_flame_graph_of_any_height_has_its_root_on_the_first_screen() {
    for depth in [3, 300] {
        let stack: Vec<_> = (0..depth).map(|level| format!("f{level}")).collect();
        let bench = Bench::with_samples(&["cycles"], &[(1, 0, 0, &stack.join(";"))]);
        let svg = bench.perfev("report --symfs . --format svg");
        assert!(height_of(&svg, "all") < 700 && height_of(&svg, "f2") < 700);
        assert_eq!(height_of(&svg, "all") > height_of(&svg, "f0"), depth == 3);
    }
}

#[test]
fn the_advised_stack_size_holds_the_stacks_that_were_cut() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    bench.compile("app", "");
    let record = |bytes: &str| {
        // Page faults give whole stacks from the start of `main`, which show where the stack ends.
        bench.record(
            PERFEV,
            &format!("-e page-faults/period=1/u --call-graph dwarf,{bytes} -- ./app descend"),
        );
        bench.output(PERFEV, "report -e cpu-clock --under heavy")
    };
    let (table, advice, _) = record("4096");
    assert!(table.contains("with a cut stack"), "{table}");
    let (_, bytes) = advice.split_once("dwarf,").expect(&advice);
    let bytes = bytes.split(' ').next().unwrap();
    // Twenty-one frames of 512 bytes, and the environment above them.
    assert!(
        (10_752..=32_768).contains(&bytes.parse().expect(&advice)),
        "{advice}"
    );
    let (table, advice, _) = record(bytes);
    assert!(
        table.contains(" main\n") && !advice.contains("dwarf,"),
        "{table}{advice}"
    );
}

#[test]
fn the_firefox_export_has_what_its_source_and_library_views_need() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("addr2line"));
    let bench = Bench::new();
    bench.compile("app", "-g -fPIE -pie");
    bench.record(PERFEV, "--call-graph dwarf,2048 -- ./app descend");
    let json: Value = serde_json::from_str(&bench.perfev("report --format firefox")).unwrap();
    let thread = &json["threads"][0];
    for (name, table) in thread.as_object().unwrap() {
        let columns = table
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, column)| column.as_array());
        columns.for_each(|column| assert_eq!(table["length"], column.len(), "{name}"));
    }
    let at = |table: &str, column: &str, row: &Value| {
        &thread[table][column][row.as_u64().unwrap() as usize]
    };
    let text = |index: &Value| {
        thread["stringArray"][index.as_u64().unwrap() as usize]
            .as_str()
            .unwrap()
    };
    let mut checked = 0;
    for stack in thread["samples"]["stack"].as_array().unwrap() {
        let frame = at("stackTable", "frame", stack);
        let function = at("frameTable", "func", frame);
        if text(at("funcTable", "name", function)) != "heavy" || checked == 3 {
            continue;
        }
        let library = at(
            "resourceTable",
            "lib",
            at("funcTable", "resource", function),
        );
        let library = &json["libs"][library.as_u64().unwrap() as usize];
        let address = at("frameTable", "address", frame).as_u64().unwrap();
        let place = bench.run(
            "addr2line",
            &format!("-e {} {address:#x}", library["path"].as_str().unwrap()),
        );
        let (file, line) = (
            text(at("funcTable", "fileName", function)),
            at("frameTable", "line", frame),
        );
        assert!(
            place.starts_with(&format!("{file}:{line}")),
            "{place} is not {file}:{line}"
        );
        let symbol = at("frameTable", "nativeSymbol", frame);
        assert_eq!(text(at("nativeSymbols", "name", symbol)), "heavy");
        assert_eq!(library["codeId"].as_str().unwrap().len(), 40);
        checked += 1;
    }
    assert_eq!(checked, 3);
}

#[test]
fn memory_levels_and_latencies_of_a_public_recording_are_perfs() {
    require!(Need::Corpus, Need::Tool("perf"));
    let bench = Bench::new();
    let file = corpus().unwrap().join("files/weight-struct-5.17.data");
    let perfs = bench.run(
        "perf",
        &format!("script -f -F data_src,weight -i {}", file.display()),
    );
    let in_l1: Vec<f64> = (perfs.lines().filter(|line| line.contains("LVL L1")))
        .map(|line| line.split_whitespace().last().unwrap().parse().unwrap())
        .collect();
    let mean = format!("{:.1}", in_l1.iter().sum::<f64>() / in_l1.len() as f64);
    let table = bench.perfev(&format!("report --sort mem -i {}", file.display()));
    let expected = [&in_l1.len().to_string(), &mean, "L1", "hit"];
    assert!(
        rows(&table).iter().any(|row| row.ends_with(&expected)),
        "{expected:?} {table}"
    );
}

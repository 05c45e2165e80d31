//! `perfev script`.

use inferno::collapse::Collapse;
use perfev_testkit::{Need, require};

use crate::report::fixtures::{Bench, PERFEV, WITH_FRAME_POINTERS};
use crate::support::{closed_pipe, succeed};

fn collapse(script: &str) -> String {
    let mut folded = Vec::new();
    inferno::collapse::perf::Folder::default()
        .collapse(script.as_bytes(), &mut folded)
        .unwrap();
    String::from_utf8(folded).unwrap()
}

#[test]
fn samples_are_printed_in_perfs_layout_with_names_escaped() {
    let (text, warnings, _) = Bench::with_written_recording().output(PERFEV, "script --symfs .");
    let markup = "\t            1104 <a>&\"b\";c+0x4 (/tmp/perf-7.map)\n\t            1008 main+0x8 (/tmp/perf-7.map)\n\n";
    let expected = [
        "app     7     0.001500:        100 cycles:u: \n",
        markup,
        "app     7     0.003000:        200 cycles:u: \n",
        markup,
        "\\u{1b}[2Jworker\\n     8     0.004500:        100 cycles:u: \n",
        "\t            1200 other+0x0 (/tmp/perf-7.map)\n\t            1010 main+0x10 (/tmp/perf-7.map)\n\n",
        "app     7     0.006000:          1   faults: \n\t            1000 main+0x0 (/tmp/perf-7.map)\n\n",
    ];
    assert_eq!(text, expected.concat());
    assert!(warnings.contains("5 records lost"), "{warnings}");
}

#[test]
fn filters_choose_the_samples() {
    let bench = Bench::with_written_recording();
    assert_eq!(
        collapse(&bench.perfev("script --symfs . -e faults -t 7")),
        "app;main 1\n"
    );
    assert!(
        bench
            .refusal("script -e faults -t 8")
            .contains("no samples that pass the filters")
    );
}

#[test]
fn the_lines_are_those_of_perf_script() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    let bench = Bench::new();
    bench.compile("app", WITH_FRAME_POINTERS);
    for options in ["-e page-faults:u", "-g --sample-cpu"] {
        bench.record("perf", &format!("{options} -- ./app descend"));
        let (ours, perfs) = (
            bench.perfev("script --no-inline"),
            bench.run("perf", "script --no-inline"),
        );
        // Libraries have several names for one function, and start-up code has symbols without a size.
        let compared = |text: &str| -> Vec<String> {
            let is_ours = |line: &&str| {
                ["heavy+", "descend+", "main+"]
                    .iter()
                    .any(|name| line.contains(&format!(" {name}")))
            };
            let lines = text
                .lines()
                .filter(|line| line.is_empty() || line.ends_with(": ") || is_ours(line));
            lines.map(str::to_owned).collect()
        };
        assert!(
            compared(&ours).iter().any(|line| line.contains("heavy+0x")),
            "{ours}"
        );
        assert_eq!(compared(&ours), compared(&perfs), "{options}");
    }
}

#[test]
fn infernos_collapser_makes_the_reports_folded_stacks_of_it() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    bench.compile("app", "-g");
    bench.record(PERFEV, "--call-graph dwarf,2048 -- ./app");
    let (collapsed, folded) = (
        collapse(&bench.perfev("script")),
        bench.perfev("report --format folded"),
    );
    let weight = |text: &str, stack: &str| -> u64 {
        let lines = text.lines().filter(|line| line.contains(stack));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    };
    for stack in ["app;", ";main;work;heavy ", ";main;work;light "] {
        assert!(
            weight(&folded, stack) > 0 && weight(&collapsed, stack) == weight(&folded, stack),
            "{collapsed}\n{folded}"
        );
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let bench = Bench::with_written_recording();
    for command in [
        "script",
        "report",
        "report --format pprof",
        "report --format firefox",
        "report --format flamegraph",
    ] {
        let outcome = succeed(bench.command(PERFEV, command).stdout(closed_pipe()));
        assert!(
            !outcome.stderr.contains("error"),
            "{command}: {}",
            outcome.stderr
        );
    }
}

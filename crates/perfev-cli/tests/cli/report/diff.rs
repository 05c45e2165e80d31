//! `perfev diff`.

use super::fixtures::{Bench, rows};

/// `parse` doubles, `sort` goes, and `draw` moves by one standard deviation.
fn with_two_recordings() -> Bench {
    let bench = Bench::new();
    let old = [
        (100, 0, 0, "main;parse"),
        (50, 0, 0, "main;sort"),
        (200, 0, 0, "main;draw"),
    ];
    let new = [(200, 0, 0, "main;parse"), (220, 0, 0, "main;draw")];
    bench.write("perf.data.old", 7, &["cycles:P"], &old);
    bench.write("perf.data", 8, &["cycles"], &new);
    bench
}

#[test]
fn changes_are_listed_by_size_with_noise_marked_and_last() {
    let bench = with_two_recordings();
    let table = bench.perfev("diff --symfs .");
    assert!(
        table.contains("change: +70000, +20.0%, within noise"),
        "{table}"
    );
    let expected: [&[&str]; 3] = [
        &[
            "100000",
            "200000",
            "+100000",
            "+100.0%",
            "perf-8.map",
            "parse",
        ],
        &["50000", "0", "-50000", "gone", "perf-7.map", "sort"],
        &[
            "200000",
            "220000",
            "+20000",
            "+10.0%",
            "~",
            "perf-8.map",
            "draw",
        ],
    ];
    assert_eq!(rows(&table)[8..], expected, "{table}");
    assert!(bench.perfev("diff --symfs . --total").contains(" main\n"));
}

#[test]
fn a_longer_recording_of_the_same_program_has_the_same_shares() {
    let bench = Bench::new();
    bench.write(
        "short",
        7,
        &["cycles"],
        &[(100, 0, 0, "a"), (300, 0, 0, "b")],
    );
    bench.write(
        "long",
        8,
        &["cycles"],
        &[(300, 0, 0, "a"), (900, 0, 0, "b")],
    );
    let table = bench.perfev("diff short long --symfs . --shares");
    assert_eq!(table.matches("+0.00  +0.0%  ~").count(), 2, "{table}");
    bench.write("other", 9, &["page-faults"], &[(1, 0, 0, "a")]);
    assert!(bench.refusal("diff short other").contains("share no event"));
    assert!(
        bench
            .refusal("diff short long -o x.pb.gz")
            .contains("flame graph")
    );
    assert!(
        bench
            .refusal("diff short long -o long")
            .contains("the recording itself")
    );
}

#[test]
fn the_flame_graph_is_red_where_it_grew_and_grey_within_noise() {
    let svg = with_two_recordings().perfev("diff --symfs . --format svg");
    let colour = |title: &str| {
        let (_, block) = svg.split_once(title).expect(&svg);
        let (_, fill) = block.split_once("fill=\"#").unwrap();
        [0, 2, 4].map(|at| u8::from_str_radix(&fill[at..at + 2], 16).unwrap())
    };
    let [red, green, blue] = colour("parse (200000 events, 47.62%; +100.0%)");
    assert!(red > green && red > blue);
    let [red, green, blue] = colour("draw (220000 events, 52.38%; +10.0%, within noise)");
    assert!(red == green && red == blue);
}

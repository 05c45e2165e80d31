//! Top-down on described machines, with counts from published runs.

use std::time::Duration;

use perfev::{ErrorKind, Reading};
use perfev_metrics::{Breakdown, Machine, MetricList, MetricPlan, Tables, Trust};
use perfev_testkit::{Need, require};

use crate::machines::*;

fn tree(id: &'static str, level: u32, known: &[(u64, u64)]) -> Breakdown {
    let machine = Described::new(id);
    let values = evaluate(
        MetricList::new().topdown_to(level),
        &machine.builtin(),
        counts(known),
    );
    values.breakdown().unwrap().clone()
}

#[track_caller]
fn assert_percent(tree: &Breakdown, expected: &[(&str, f64)]) {
    for &(name, percent) in expected {
        let share = tree
            .share(name)
            .unwrap_or_else(|| panic!("no {name} in\n{tree}"));
        assert!((100.0 * share - percent).abs() <= 0.1, "{name} in\n{tree}");
    }
}

fn register(slots: u64, shares: &[u64]) -> Vec<(u64, u64)> {
    let codes = (0x80..).map(|umask| umask << 8);
    codes
        .zip(shares.iter().copied())
        .chain([(0x400, slots)])
        .collect()
}

/// From "Top-down analysis with the perf tool", on the perf wiki.
#[test]
fn ice_lake_gives_the_published_shares() {
    let mut first = register(72_813_380, &[18_560_273, 4_568_682, 17_703_645, 31_980_778]);
    first.extend([(0x100d, 43_171), (0x0104_010d, 55_052)]);
    let expected = [
        ("retiring", 25.5),
        ("bad_speculation", 6.0),
        ("frontend_bound", 24.3),
        ("backend_bound", 44.3),
    ];
    assert_percent(&tree(ICE_LAKE, 1, &first), &expected);

    let mut second = register(69_746_420, &[18_599_045, 4_376_245, 17_504_983, 29_266_144]);
    second.extend([
        (0x0104_010d, 55_050),
        (0x1400_14a3, 2_934_845),
        (0x0200_40a6, 1_253_770),
    ]);
    second.extend([
        (0x0400_04a3, 6_667_954),
        (0x2a6, 1_769_443),
        (0x4a6, 1_775_168),
    ]);
    assert_percent(
        &tree(ICE_LAKE, 2, &second),
        &[("memory_bound", 17.5), ("core_bound", 24.9)],
    );
}

/// Two users' runs of perf.
#[test]
fn zen_4_gives_the_published_shares() {
    let first = [
        (0x76, 44_116_386_583),
        (0x7aa, 219_730_483_625),
        (0xc1, 214_351_198_437),
        (0x1_0000_01a0, 5_543_991_665),
        (0x1_0000_1ea0, 39_403_115_284),
    ];
    let busy = tree(ZEN_4, 1, &first);
    let expected = [
        ("retiring", 81.0),
        ("bad_speculation", 2.0),
        ("frontend_bound", 2.1),
        ("backend_bound", 14.9),
    ];
    assert_percent(&busy, &expected);
    assert_eq!(busy.bottleneck().unwrap().name(), "retiring");

    let second = [
        (0x76, 4_894_584_247),
        (0x1_0000_1ea0, 3_602_363_546),
        (0xa2d6, 681_847_357),
        (0x2d6, 1_068_036_530),
    ];
    let expected = [
        ("backend_bound", 12.3),
        ("memory_bound", 7.8),
        ("core_bound", 4.4),
    ];
    assert_percent(&tree(ZEN_4, 2, &second), &expected);
}

/// From Jing Zhang's patches that gave the kernel these metrics.
#[test]
fn an_early_n2_gives_the_published_shares() {
    let frontend = [(0x11, 4_330_308_058), (0x3e, 10_207_186_460)];
    assert_percent(&tree(EARLY_N2, 1, &frontend), &[("frontend_bound", 27.1)]);
    assert_percent(&tree(N2, 1, &frontend), &[("frontend_bound", 47.1)]);
    let backend = [(0x11, 4_316_583_673), (0x3d, 14_979_136_808)];
    assert_percent(&tree(EARLY_N2, 1, &backend), &[("backend_bound", 69.4)]);
}

#[test]
fn each_neoverse_moves_its_own_slots_to_bad_speculation() {
    const M: u64 = 1_000_000;
    let mut known = vec![
        (0x11, 100),
        (0x3e, 200),
        (0x3d, 400),
        (0x3f, 600),
        (0x3a, 90),
        (0x3b, 100),
    ];
    known.extend([
        (0x10, 1),
        (0x8162, 2),
        (0x23, 20),
        (0x24, 40),
        (0x8164, 30),
        (0x8158, 10),
    ]);
    let known: Vec<_> = known
        .into_iter()
        .map(|(code, count)| (code, count * M))
        .collect();
    let names = [
        "frontend_bound",
        "backend_bound",
        "bad_speculation",
        "retiring",
    ];
    for (id, expected) in [
        (V1, [21.0, 50.0, 6.5, 22.5]),
        (V2, [24.0, 47.0, 6.5, 22.5]),
        (V3, [18.0, 40.0, 6.0, 36.0]),
    ] {
        assert_percent(
            &tree(id, 1, &known),
            &Vec::from_iter(names.into_iter().zip(expected)),
        );
    }
    assert_percent(
        &tree(V3, 2, &known),
        &[("memory_bound", 30.0), ("frontend_memory_bound", 9.0)],
    );
    let n1 = tree(N1, 1, &known);
    assert_percent(&n1, &[("frontend_bound", 20.0), ("backend_bound", 40.0)]);
    assert_eq!(n1.bottleneck().unwrap().trust(), Trust::Exact);
    assert!(n1.to_string().contains("stalled cycles only"));
}

#[test]
fn the_tree_shows_bars_the_bottleneck_and_its_meaning() {
    let known = register(
        2_550_000,
        &[51, 17, 85, 102, 3, 15, 34, 68].map(|it| it * 10_000),
    );
    assert_eq!(
        tree(SAPPHIRE_RAPIDS, 3, &known).to_string(),
        "\
retiring               20.0%  ####................
  heavy_operations      1.2%  ....................
  light_operations     18.8%  ####................
bad_speculation         6.7%  #...................
  branch_mispredicts    5.9%  #...................
  machine_clears        0.8%  ....................
frontend_bound         33.3%  #######.............
  fetch_latency        13.3%  ###.................
  fetch_bandwidth      20.0%  ####................
backend_bound          40.0%  ########............
  memory_bound         26.7%  #####...............  <== bottleneck
  core_bound           13.3%  ###.................

memory_bound: Loads and stores wait for the caches or memory. Make the data smaller, and walk it in order.
Levels beyond 2 need tables: see `perfev tables`."
    );
}

#[test]
fn an_impossible_share_is_shown_as_it_is_and_marked() {
    // More slots retired than there were.
    let skylake = tree(
        SKYLAKE,
        1,
        &[(0x3c, 1_000_000), (0x2c2, 4_400_000), (0x10e, 4_400_000)],
    );
    assert_percent(&skylake, &[("retiring", 110.0), ("backend_bound", -10.0)]);
    let trust = |name| skylake.main().node(name).unwrap().trust();
    let trusts = ["retiring", "backend_bound", "frontend_bound"].map(trust);
    assert_eq!(
        trusts,
        [Trust::Inconsistent, Trust::Inconsistent, Trust::Exact]
    );
    assert!(skylake.bottleneck().is_none());

    // Half of the slots are in no share.
    let zen = tree(
        ZEN_4,
        1,
        &[(0x76, 1_000_000), (0xc1, 3_000_000), (0x7aa, 3_000_000)],
    );
    assert!(
        zen.main()
            .nodes()
            .iter()
            .all(|node| node.trust() == Trust::Inconsistent)
    );
}

#[test]
fn a_short_region_has_no_shares() {
    let short = tree(ICE_LAKE, 1, &register(2550, &[510, 170, 850, 1020]));
    assert!(
        short
            .main()
            .nodes()
            .iter()
            .all(|it| (it.trust(), it.share()) == (Trust::TooShort, None))
    );
    assert!(
        short
            .to_string()
            .contains("Too short for the hardware to resolve: 2550 slots")
    );
    assert!(
        tree(ICE_LAKE, 1, &[])
            .to_string()
            .contains("The target did not run.")
    );
}

#[test]
fn a_node_is_only_as_good_as_its_events() {
    let machine = Described::new(ZEN_4);
    let plan = MetricPlan::new(
        MetricList::new().topdown_to(1).counters(6),
        &machine.builtin(),
    );
    let values = plan
        .unwrap()
        .evaluate_with(Duration::ZERO, |event| match event.attr().config() {
            0x76 => Reading::new(1_000_000, 100, 100),
            0xc1 => Reading::new(1_500_000, 100, 50),
            0x7aa => Reading::new(0, 100, 0),
            _ => Reading::new(600_000, 100, 100),
        });
    let tree = values.breakdown().unwrap();
    let node = |name| {
        tree.main()
            .node(name)
            .map(|it| (it.share(), it.trust()))
            .unwrap()
    };
    assert_eq!(node("frontend_bound"), (Some(0.1), Trust::Exact));
    assert_eq!(node("retiring"), (Some(0.5), Trust::Estimated));
    assert_eq!(node("bad_speculation"), (None, Trust::NotCounted));
    assert!(
        tree.bottleneck().is_none()
            && tree
                .to_string()
                .contains("[1] de_src_op_disp.all: it never ran")
    );
}

#[test]
fn a_hybrid_has_a_tree_for_each_kind_that_ran() {
    let machine = Described::new(ALDER_LAKE);
    let plan = MetricPlan::new(MetricList::new().topdown_to(1), &machine.builtin()).unwrap();
    let mut known = register(2_550_000, &[510_000, 170_000, 850_000, 1_020_000]);
    known.extend([
        (10 << 32, 400_000),
        (0xc2, 300_000),
        (0x71, 600_000),
        (0x74, 900_000),
    ]);
    let with_time_on_atom = |on_atom| {
        let values = plan.evaluate_with(Duration::ZERO, |event| {
            let time = if event.as_event().name().starts_with("cpu_atom") {
                on_atom
            } else {
                100
            };
            Reading::new(counts(&known)(event), time, time)
        });
        values.breakdown().unwrap().clone()
    };
    let both = with_time_on_atom(300);
    let kinds = |it: &Breakdown| {
        Vec::from_iter(
            it.trees()
                .iter()
                .map(|it| format!("{:?} {:?}", it.core_kind(), it.time_share())),
        )
    };
    assert_eq!(
        kinds(&both),
        [
            r#"Some("cpu_core") Some(0.25)"#,
            r#"Some("cpu_atom") Some(0.75)"#
        ]
    );
    assert_percent(
        &both,
        &[
            ("retiring", 15.0),
            ("bad_speculation", 10.0),
            ("backend_bound", 45.0),
        ],
    );
    assert_eq!(
        kinds(&with_time_on_atom(0)),
        [r#"Some("cpu_core") Some(1.0)"#]
    );
}

#[test]
fn the_usual_depth_is_what_fits_the_counters_at_once() {
    for (id, counters, depth) in [
        (SAPPHIRE_RAPIDS, 8, 2),
        (SKYLAKE, 4, 1),
        (ZEN_4, 6, 1),
        (V2, 6, 1),
    ] {
        let machine = Described::new(id);
        let plan = MetricPlan::new(
            MetricList::new().topdown().counters(counters),
            &machine.builtin(),
        );
        let plan = plan.unwrap();
        assert_eq!(plan.runs()[0].groups().len(), 1, "{id}");
        let values = plan.evaluate_with(Duration::ZERO, |_| Reading::default());
        let levels = values
            .breakdown()
            .unwrap()
            .main()
            .nodes()
            .iter()
            .map(|node| node.level());
        assert_eq!(levels.max(), Some(depth), "{id}");
    }
}

#[test]
fn a_cpu_without_top_down_is_named_with_what_it_offers() {
    let machine = Described::new(ZEN_3);
    let error = MetricPlan::new(MetricList::new().topdown(), &machine.builtin()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(
        error.to_string(),
        "the CPU AuthenticAMD-25-1-1 has no top-down: it is a Zen 3, and AMD's starts with Zen 4; it \
         offers the metric ipc, stalled-cycles-frontend, branch-misses; `perfev list` shows all"
    );
    let empty = tempfile::tempdir().unwrap();
    let tables = Tables::builtin(Machine::at(empty.path()).with_cpu_id(ZEN_4).unwrap());
    let error = MetricPlan::new(&"TopdownL1".parse().unwrap(), &tables).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoPmu);
}

#[test]
fn with_tables_the_tree_goes_deeper_and_names_the_event_to_sample() {
    require!(Need::Corpus);
    let machine = Described::new(SAPPHIRE_RAPIDS);
    let tables = machine.read(vendor("intel"));
    let mut known = register(
        6_000_000,
        &[51, 17, 51, 136, 3, 15, 34, 119].map(|it| it * 23_529),
    );
    // Half of the cycles stall on loads that miss every cache.
    known.extend([(0x3c, 1_000_000), (0x0500_21a6, 500_000)]);
    known.extend([0x0300_0347, 0x0500_0547, 0x0900_0947].map(|stalls| (stalls, 500_000)));
    let deep = |level| {
        let values = evaluate(MetricList::new().topdown_to(level), &tables, counts(&known));
        values.breakdown().unwrap().clone()
    };
    let tree = deep(3);
    assert_percent(
        &tree,
        &[
            ("memory_bound", 46.7),
            ("l3_miss_bound", 50.0),
            ("l1_bound", 0.0),
        ],
    );
    assert_eq!(tree.bottleneck().unwrap().name(), "l3_miss_bound", "{tree}");
    assert!(
        tree.to_string()
            .contains("perfev record -e mem_load_retired.l3_miss:P"),
        "{tree}"
    );
    assert_eq!(
        deep(9).main().nodes().iter().map(|node| node.level()).max(),
        Some(6)
    );
    let frontend = deep(1).main().node("frontend_bound").unwrap().clone();
    assert_eq!(
        frontend.events_to_sample(),
        ["frontend_retired.latency_ge_4"]
    );
}

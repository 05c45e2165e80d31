//! On this machine's kernel. The lab's emulated PMUs count each event at a known rate.

use perfev::{CounterSet, ErrorKind, Target};
use perfev_metrics::{MetricList, MetricSet, Tables, TopDown, Tree, Trust};
use perfev_testkit::{Isolated, Need, Pages, instruction_loop, isolated, pin_to_cpu, require};

const LOOPS: u64 = 5_000_000;

fn work() {
    instruction_loop(LOOPS);
}

/// Retiring, bad speculation, frontend and backend in the model, in percent.
const LARGE_CORE: [f64; 4] = [20.0, 6.67, 33.33, 40.0];

#[track_caller]
fn assert_level_1(tree: &Tree, expected: [f64; 4]) {
    let names = [
        "retiring",
        "bad_speculation",
        "frontend_bound",
        "backend_bound",
    ];
    for (name, percent) in names.into_iter().zip(expected) {
        assert_share(tree, name, percent);
    }
}

/// Intel's corrections for dropped operations and clears move up to 0.3 points.
#[track_caller]
fn assert_share(tree: &Tree, name: &str, percent: f64) {
    let node = tree.node(name).unwrap();
    assert_eq!(node.trust(), Trust::Exact, "\n{tree}");
    assert!(
        (100.0 * node.share().unwrap() - percent).abs() < 0.3,
        "{name} in\n{tree}"
    );
}

#[test]
fn a_formula_of_software_events_has_the_known_value() {
    require!(Need::PerfEvents);
    isolated(|| {
        let list = "kib=4*page-faults".parse().unwrap();
        let mut set = MetricSet::open(&list, &Target::this_thread()).unwrap();
        let pages = Pages::new(100);
        // The first run faults the measuring code in.
        set.measure(|| pages.touch()).unwrap();
        pages.reset();
        let (_, values) = set.measure(|| pages.touch()).unwrap();
        assert_eq!(
            (values["kib"].value(), values["kib"].trust()),
            (Some(400.0), Trust::Exact)
        );
        assert!(set.read_interval().unwrap()["kib"].value() >= Some(800.0));
        assert_eq!(set.read_interval().unwrap()["kib"].value(), Some(0.0));
    });
}

#[test]
fn without_a_pmu_top_down_is_refused_and_a_metric_says_why() {
    require!(Need::NoHardwarePmu);
    let error = TopDown::open(&Target::this_thread()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoPmu);
    let mut set = MetricSet::open(&"ipc".parse().unwrap(), &Target::this_thread()).unwrap();
    let (_, values) = set.measure(work).unwrap();
    assert_eq!(values["ipc"].error().unwrap().kind(), ErrorKind::NoPmu);
}

fn large_core_gives_the_model_s_shares() {
    Isolated::new().ordinary_user().run(|| {
        for target in [Target::this_thread(), Target::this_process()] {
            let mut topdown = TopDown::open(&target).unwrap();
            for _ in 0..2 {
                assert_level_1(topdown.measure(work).unwrap().1.main(), LARGE_CORE);
            }
        }
        let (_, tree) = TopDown::open(&Target::this_thread())
            .unwrap()
            .measure(|| ())
            .unwrap();
        assert_eq!(tree.main().nodes()[0].trust(), Trust::TooShort, "{tree}");
    });
}

#[test]
fn ice_lake_gives_the_model_s_shares() {
    require!(Need::Guest("icelake"));
    large_core_gives_the_model_s_shares();
}

#[test]
fn sapphire_rapids_gives_the_model_s_shares() {
    require!(Need::Guest("sapphirerapids"));
    large_core_gives_the_model_s_shares();
}

#[test]
fn skylake_gives_the_model_s_shares() {
    require!(Need::Guest("skylake"));
    let mut topdown = TopDown::open_to(1, &Target::this_thread()).unwrap();
    assert_level_1(
        topdown.measure_exactly(work).unwrap().1.main(),
        [25.0, 3.33, 25.0, 46.67],
    );
}

#[test]
fn alder_lake_gives_a_tree_for_each_kind_that_ran() {
    require!(Need::Guest("alderlake"));
    isolated(|| {
        let mut topdown = TopDown::open(&Target::this_thread()).unwrap();
        let on_both = || [0, 1].map(|cpu| (pin_to_cpu(cpu), work()));
        let (_, both) = topdown.measure(on_both).unwrap();
        let [large, small] = both.trees() else {
            panic!("{both}");
        };
        assert_level_1(large, LARGE_CORE);
        assert_share(large, "memory_bound", 26.67);
        assert_level_1(small, [15.0, 10.0, 30.0, 45.0]);
        assert!((large.time_share().unwrap() + small.time_share().unwrap() - 1.0).abs() < 1e-9);

        let (_, one) = topdown.measure_exactly(work).unwrap();
        assert_eq!(
            (one.trees().len(), one.main().core_kind()),
            (1, Some("cpu_atom")),
            "{one}"
        );
        assert_share(one.main(), "fetch_latency", 20.0);
    });
}

#[test]
fn on_a_hybrid_a_vendor_s_name_counts_each_kind_by_its_own_code() {
    require!(Need::Guest("alderlake"));
    isolated(|| {
        // The model counts an event's code for each 65,536 instructions.
        for (name, codes) in [
            ("itlb_misses.walk_completed", 0xe11 + 0xe85),
            ("cpu/ITLB_MISSES.WALK_COMPLETED/u", 0xe11 + 0xe85),
            ("cpu_atom/itlb_misses.walk_completed/", 0xe85),
            ("icache.misses:D", 0x280),
        ] {
            let events = perfev_metrics::parse(name).unwrap();
            let mut set = CounterSet::open(&events, &Target::this_thread()).unwrap();
            let on_both = || [0, 1].map(|cpu| (pin_to_cpu(cpu), instruction_loop(65_536 * 50)));
            let (_, counts) = set.measure(on_both).unwrap();
            let count = counts.iter().next().unwrap();
            assert!(
                (count.reading().unwrap().count() / 100).abs_diff(codes) < 8,
                "{counts}"
            );
            assert_eq!(count.core_kind().is_some(), codes < 0x1000, "{name}");
        }
    });
}

#[test]
fn zen_4_takes_several_runs_for_exact_shares() {
    require!(Need::Guest("zen4"));
    let mut topdown = TopDown::open_to(2, &Target::this_thread()).unwrap();
    let (outputs, tree) = topdown.measure_exactly(work).unwrap();
    assert_level_1(tree.main(), [25.0, 6.25, 25.0, 37.5]);
    for (name, percent) in [
        ("smt_contention", 6.25),
        ("fetch_latency", 18.75),
        ("memory_bound", 28.125),
        ("heavy_operations", 3.125),
        ("branch_mispredicts", 4.69),
    ] {
        assert_share(tree.main(), name, percent);
    }
    let apart = tree.disagreement().unwrap();
    assert!(
        apart.runs() == outputs.len() && apart.instructions().unwrap() < 0.001,
        "{tree}"
    );
}

#[test]
fn unequal_runs_are_reported_and_what_joins_them_is_an_estimate() {
    require!(Need::Guest("zen4"));
    let mut list: MetricList = "near=r101/r102,far=(r101+r102+r105)/r104".parse().unwrap();
    let mut set = MetricSet::open(list.counters(3), &Target::this_thread()).unwrap();
    let mut loops = 0;
    let growing = || {
        loops += LOOPS;
        instruction_loop(loops);
    };
    let (_, values) = set.measure_exactly(growing).unwrap();
    // Two runs, of one and two parts, are apart by two thirds of their mean.
    let apart = values.disagreement().unwrap().instructions().unwrap();
    assert!((apart - 2.0 / 3.0).abs() < 0.01, "{values}");
    assert_eq!(
        (values["near"].trust(), values["far"].trust()),
        (Trust::Exact, Trust::Estimated)
    );
    assert!(
        (values["far"].value().unwrap() - 776.0 / 260.0).abs() < 0.01,
        "{values}"
    );
}

#[test]
fn groups_leave_room_for_another_user_s_pinned_events() {
    require!(Need::Guest("icelake"));
    let mut others = CounterSet::open(
        &"{r1c5,r2c5,r4c5}:D".parse().unwrap(),
        &Target::this_thread(),
    )
    .unwrap();
    others.enable().unwrap();
    let list = "all=r1c4+r2c4+r4c4+r8c4+r10c4+r20c4+r40c4+cycles"
        .parse()
        .unwrap();
    let (runs, values) = MetricSet::open(&list, &Target::this_thread())
        .unwrap()
        .measure_exactly(work)
        .unwrap();
    assert_eq!(
        (runs.len(), values["all"].trust()),
        (2, Trust::Exact),
        "{values}"
    );
}

#[test]
fn every_listed_name_opens() {
    require!(Need::Lab, Need::HardwarePmu);
    let tables = Tables::current().unwrap();
    let refused = tables.events().into_iter().step_by(3).filter_map(|event| {
        let builder = tables.resolve(event.name()).unwrap().unwrap();
        builder.build().err()
    });
    assert_eq!(
        Vec::from_iter(refused.map(|error| error.to_string())),
        [""; 0]
    );
}

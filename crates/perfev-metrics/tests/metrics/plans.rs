//! Lists of metrics, and the events that they come to.

use perfev::ErrorKind;
use perfev::events::EventList;
use perfev_metrics::{MetricList, MetricPlan, Trust};
use perfev_testkit::{Need, require};

use crate::machines::*;

fn list(text: &str) -> MetricList {
    text.parse().unwrap()
}

fn names(events: &EventList) -> Vec<Vec<&str>> {
    let groups = events.groups().iter();
    groups
        .map(|group| group.entries().iter().map(|entry| entry.name()).collect())
        .collect()
}

#[test]
fn a_user_s_formula_takes_events_in_any_spelling_and_other_metrics() {
    let machine = Described::new(SKYLAKE);
    let text = "miss_rate=cache-misses/instructions, IPC;\r\n\r\n\
                twice = 2 * Miss_Rate ,\
                raw=cpu/event=0xd1,umask=0x20/u/r00c0,\
                less=mem_load_retired.l3_miss-cache-misses-1,\
                rate=max(page-faults, 1)/duration_time,\
                busy=task-clock, percent=tma_retiring, tsc=msr/tsc/";
    let values = evaluate(&list(text), &machine.builtin(), |event| {
        match (event.attr().event_type(), event.attr().config()) {
            (0, 3) => 30,
            (4, 0xc0) => 1000,
            (4, 0x3c) | (0, 0) => 500,
            (4, 0x20d1) => 100,
            (4, 0x2c2) => 400,
            (1, 2) => 8,
            (1, 1) => 3_000_000,
            (9, 0) => 77,
            other => panic!("{other:x?}"),
        }
    });
    let found: Vec<_> = values
        .iter()
        .map(|it| (it.name(), it.value().unwrap()))
        .collect();
    let expected = [
        ("miss_rate", 0.03),
        ("ipc", 2.0),
        ("twice", 0.06),
        ("raw", 0.1),
        ("less", 69.0),
        ("rate", 4.0),
        ("busy", 3.0),
        ("percent", 20.0),
        ("tsc", 77.0),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_mistake_in_a_list_names_its_cause() {
    let machine = Described::new(SKYLAKE);
    let chain: Vec<_> = (0..40).map(|n| format!("m{n}=m{}+1", n + 1)).collect();
    for (text, expected) in [
        (" , ", "no metric is named"),
        ("a=1,A=2", "defined twice"),
        ("instructions/cycles", "is not a metric's name"),
        ("tma_info_%_cycles", "there is no metric or group"),
        ("ipcc", "did you mean `ipc`?"),
        ("tma_l1_bound", "`perfev tables` how to add"),
        (
            "a=b+1,b=c,c=2*a",
            "depends on itself: `a` uses `b` uses `c` uses `a`",
        ),
        (
            "a=instructons/cycles",
            "a: there is no event or metric `instructons` here; did you mean `instructions`?",
        ),
        ("a=2*page-fault", "did you mean `page-faults`?"),
        ("a=branch-mises/branches", "did you mean `branch-misses`?"),
        ("a=cycels-instructions", "did you mean `cycles`?"),
        ("a=cycles/", "a: expected a number or a name at character 8"),
        ("a=#nope", "unknown constant `#nope`"),
        (&chain.join(","), "more than 32 deep"),
    ] {
        let plan = text
            .parse()
            .and_then(|list| MetricPlan::new(&list, &machine.builtin()));
        let error = plan.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_quotient_of_nothing_is_not_a_number() {
    let values = evaluate(&list("ipc"), &Described::new(SKYLAKE).builtin(), |_| 0);
    assert_eq!(
        (values["ipc"].value(), values["ipc"].trust()),
        (None, Trust::NotCounted)
    );
    assert!(values.to_string().contains("divides by 0"));
}

#[test]
fn metrics_share_events_and_each_keeps_to_one_group() {
    let machine = Described::new(ZEN_4);
    let mut list = list("a=r1/r2,b=r2/r6,c=r4*r5/r1,d=r6/r1");
    let plan = |list: &MetricList| MetricPlan::new(list, &machine.builtin()).unwrap();
    assert_eq!(
        names(&plan(list.counters(6)).runs()[0]),
        [["r4", "r5", "r1", "r2", "r6"]]
    );
    assert_eq!(
        names(&plan(list.counters(3)).runs()[0]),
        [["r4", "r5", "r1"], ["r1", "r2", "r6"]]
    );

    let repeated = plan(list.counters(4).repeatable(true));
    let runs: Vec<_> = repeated.runs().iter().map(names).collect();
    assert_eq!(
        runs,
        [
            [["instructions", "r4", "r5", "r1"]],
            [["instructions", "r1", "r2", "r6"]]
        ]
    );
}

#[test]
fn the_watchdog_s_counter_is_left_to_it() {
    let machine = Described::new(SKYLAKE);
    let groups = || {
        let plan = MetricPlan::new(MetricList::new().topdown().counters(4), &machine.builtin());
        plan.unwrap().runs()[0].groups().len()
    };
    assert_eq!(groups(), 1);
    machine.write("proc/sys/kernel/nmi_watchdog", "1\n");
    assert_eq!(groups(), 2);
}

#[test]
fn on_a_hybrid_one_kind_s_count_is_never_divided_by_both_kinds() {
    let machine = Described::new(ALDER_LAKE);
    let list = list("ipc,atom=icache.misses/instructions*page-faults");
    let plan = MetricPlan::new(&list, &machine.builtin()).unwrap();
    assert_eq!(
        names(&plan.runs()[0]),
        [
            &["instructions", "cycles"][..],
            &[
                "cpu_atom/icache.misses/",
                "cpu_atom/instructions/",
                "page-faults"
            ]
        ]
    );
    let values = evaluate(&list, &machine.builtin(), |_| 5);
    assert_eq!(
        Vec::from_iter(values.iter().map(|it| it.core_kind())),
        [None, Some("cpu_atom")]
    );
}

/// perf 7.3 opens 351 events in 47 groups.
#[test]
fn level_4_on_sapphire_rapids_takes_under_half_of_perf_s_groups_and_opens() {
    require!(Need::Corpus);
    let machine = Described::new(SAPPHIRE_RAPIDS);
    machine.write("proc/sys/kernel/nmi_watchdog", "1\n");
    let tables = machine.read(vendor("intel"));
    for list in [
        list("TopdownL4").counters(8),
        MetricList::new().topdown_to(4).counters(8),
    ] {
        let plan = MetricPlan::new(list, &tables).unwrap();
        let (groups, opens) = (plan.runs()[0].groups().len(), plan.runs()[0].len());
        println!("{groups} groups, {opens} opens");
        assert!(
            groups <= 23 && (80..=175).contains(&opens),
            "{groups} groups, {opens} opens"
        );
    }
}

//! Every term and modifier of an event takes effect, or is refused.

use perfev_data::Reader;
use perfev_data::record::{AttrFlag, AttrView};
use perfev_testkit::require;

use super::workload::{Costs, costs, expected, record, with_faulter};
use crate::recordings::Scratch;
use crate::support::{run, succeed};

#[test]
fn max_stack_goes_before_the_flag_and_asks_for_frames() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    for flags in ["", "-g", "--call-graph fp,100"] {
        let arguments =
            format!("-c 1 {flags} -e page-faults/max-stack=2,name=x/u -- ./faulter alone");
        assert_eq!(record(&scratch, &arguments), expected("x", 2), "{flags}");
    }
    let both = "-c 1 --call-graph fp,1 -e page-faults/max-stack=2,name=x/u,minor-faults:u";
    let mut each = expected("x", 2);
    each.extend(expected("minor-faults:u", 1));
    assert_eq!(
        record(&scratch, &format!("{both} -- ./faulter alone")),
        each
    );
}

#[test]
fn an_events_choice_of_inheriting_goes_before_the_flag() {
    require!(PerfEvents, Tool("gcc"));
    let scratch = with_faulter();
    let second = || expected("minor-faults:u", 1);
    for (events, sampled) in [
        ("-e page-faults/no-inherit/u", Costs::new()),
        ("-e {page-faults/inherit=0/,minor-faults}:u", Costs::new()),
        ("--no-inherit -e page-faults:u", Costs::new()),
        (
            "--no-inherit -e page-faults/inherit,name=x/u",
            expected("x", 1),
        ),
        ("-e page-faults/no-inherit/u,minor-faults:u", second()),
    ] {
        for child in ["thread", "fork"] {
            let arguments = format!("-c 1 {events} -- ./faulter {child}");
            assert_eq!(record(&scratch, &arguments), sampled, "{arguments}");
        }
    }
    // The second event's children have their own mappings, though the first does not follow them.
    let mut nested =
        scratch.perfev("record -c 1 -e page-faults/no-inherit/u,minor-faults:u -- sh -c");
    succeed(nested.arg("./faulter alone; :"));
    let script = succeed(&mut scratch.perfev("script")).stdout;
    assert_eq!(script.matches(" touch+").count(), 80);
}

#[test]
fn terms_and_modifiers_reach_the_attr() {
    require!(KernelMode);
    fn has(attr: AttrView<'_>, on: AttrFlag, off: AttrFlag) -> bool {
        attr.flags().contains(on) && !attr.flags().intersects(off)
    }
    type Check = fn(AttrView<'_>) -> bool;
    use AttrFlag as F;
    let cases: [(&str, Check); 12] = [
        ("cpu-clock:u", |a| {
            has(a, F::EXCLUDE_KERNEL, F::EXCLUDE_USER)
        }),
        ("cpu-clock:k", |a| {
            has(a, F::EXCLUDE_USER, F::EXCLUDE_KERNEL)
        }),
        ("cpu-clock:uh", |a| has(a, F::EXCLUDE_KERNEL, F::EXCLUDE_HV)),
        ("cpu-clock:H", |a| has(a, F::EXCLUDE_GUEST, F::EXCLUDE_HOST)),
        ("cpu-clock:I", |a| {
            has(a, F::EXCLUDE_IDLE, F::EXCLUDE_KERNEL)
        }),
        ("cpu-clock:D", |a| has(a, F::PINNED, F::EXCLUSIVE)),
        ("cpu-clock:e", |a| has(a, F::EXCLUSIVE, F::PINNED)),
        ("cpu-clock:pp", |a| a.precise_ip() == 2),
        ("cpu-clock/freq=77/ -c 100000", |a| {
            a.sample_frequency() == Some(77)
        }),
        ("cpu-clock/period=77000/ -F 99", |a| {
            a.sample_period() == Some(77_000)
        }),
        ("cpu-clock:k --all-user", |a| {
            has(a, F::EXCLUDE_KERNEL, F::EXCLUDE_USER)
        }),
        ("cpu-clock --all-kernel", |a| {
            has(a, F::EXCLUDE_USER, F::EXCLUDE_KERNEL)
        }),
    ];
    let scratch = Scratch::new();
    for (event, holds) in cases {
        succeed(&mut scratch.perfev(&format!("record -e {event} -- true")));
        let reader = Reader::open(scratch.path("perf.data")).unwrap();
        let first = &reader.metadata().events()[0];
        assert!(holds(first.attr()), "{event}: {:?}", first.attr());
        assert_eq!(Some(first.name()), event.split(' ').next());
    }
}

#[test]
fn what_cannot_take_effect_is_refused() {
    require!(PerfEvents);
    let scratch = Scratch::new();
    for (event, code, cause) in [
        (
            "page-faults/max-stack=2/ --call-graph dwarf",
            2,
            "max-stack",
        ),
        ("page-faults/no-inherit/ -a", 2, "does not inherit"),
        ("page-faults:G", 2, "guests"),
        ("page-faults/aux-output/", 2, "hardware traces"),
        ("page-faults/aux-sample-size=4096/", 2, "hardware traces"),
        ("{page-faults,minor-faults/no-inherit/}", 1, "inherit"),
        ("{page-faults,minor-faults:D}", 1, "pinned"),
    ] {
        let outcome = run(&mut scratch.perfev(&format!("record -e {event} -- true")));
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(cause),
            "{event}: {outcome:?}"
        );
    }
}

#[test]
fn perf_reads_every_members_count_from_the_leaders_samples() {
    require!(PerfEvents, Tool("gcc"), Tool("perf"));
    let scratch = with_faulter();
    for (events, names) in [
        (
            "{page-faults:u,minor-faults:u}:S",
            &["page-faults:u", "minor-faults:u"][..],
        ),
        (
            "{page-faults:uS,minor-faults:u}",
            &["page-faults:uS", "minor-faults:u"],
        ),
        (
            "{page-faults:u,minor-faults:uS}",
            &["page-faults:u", "minor-faults:uS"],
        ),
        ("page-faults:uS", &["page-faults:uS"]),
    ] {
        // Before Linux 6.12 an event that reads counts cannot inherit.
        succeed(&mut scratch.perfev(&format!(
            "record --no-inherit -c 1 -e {events} -- ./faulter alone"
        )));
        let all: Costs = names.iter().flat_map(|name| expected(name, 1)).collect();
        assert_eq!(costs(&scratch.perf_script("")), all, "{events}");
    }
}

#[test]
fn perf_unwinds_every_stack() {
    require!(PerfEvents, Tool("gcc"), Tool("perf"));
    let scratch = with_faulter();
    let ours = record(
        &scratch,
        "-c 1 -e page-faults:u --call-graph dwarf -- ./faulter thread",
    );
    assert_eq!(ours, expected("page-faults:u", 3));
    assert_eq!(costs(&scratch.perf_script("--no-inline")), ours);
}

//! How samples are weighed and added up.

use perfev_profile::{Event, Options, Unit, View};
use perfev_record::encode::{AttrBuilder, SampleFields};
use perfev_record::{
    Arch, AttrView, Context, Endian, ReadFormat, ReadValue, RegisterAbi, SampleFlag,
};

use crate::support::{PID, attr, folded, function as f, with_functions};

fn costs<'a>(view: &View<'a>) -> Vec<(&'a str, u64, u64)> {
    view.functions()
        .iter()
        .map(|function| (function.name, function.cost.own, function.cost.total))
        .collect()
}

#[test]
fn samples_weigh_their_period_and_recursion_counts_once() {
    let (mut recording, _root) = with_functions(Options::new(), &["main", "walk", "leaf"]);
    recording
        .sample(100, &[f(2), f(1), f(1), f(0)])
        .sample(1, &[f(1), f(1), f(0)])
        .sample(2, &[f(1), f(1), f(0)]);
    let profile = recording.finish();
    assert_eq!(
        costs(&profile.view(0)),
        [("leaf", 100, 100), ("walk", 3, 103), ("main", 0, 103)]
    );
    assert_eq!(
        (profile.view(0).samples(), profile.view(0).weight()),
        (3, 103)
    );
}

#[test]
fn events_and_threads_stay_apart() {
    let (mut recording, _root) = with_functions(Options::new(), &["a", "b"]);
    let faults = recording.profiler.add_event("page-faults");
    recording
        .sample(1000, &[f(0)])
        .task(PID, 101)
        .sample(500, &[f(1)])
        .event(faults)
        .sample(1, &[f(0)]);
    let profile = recording.finish();
    assert_eq!(costs(&profile.view(faults)), [("a", 1, 1)]);
    assert_eq!(
        costs(&profile.view(0).filter(|thread| thread.tid() == 101)),
        [("b", 500, 500)]
    );
}

#[test]
fn a_return_address_belongs_to_the_call_before_it() {
    let (mut recording, _root) = with_functions(Options::new(), &["ends_in_a_call", "next"]);
    let start_of_next = f(1) - 8;
    let profile = recording
        .sample(1, &[start_of_next, start_of_next])
        .finish();
    assert_eq!(folded(&profile.view(0)), ["app;ends_in_a_call;next 1"]);
}

#[test]
fn self_cost_goes_to_the_sampled_instruction_wherever_the_chain_starts() {
    let (mut recording, _root) = with_functions(Options::new(), &["main", "precise", "skid"]);
    let chains: [&[u64]; 2] = [&[Context::USER.0, f(2), f(0)], &[]];
    for chain in chains {
        recording.put(|to| to.sample(&SampleFields::new().period(1).ip(f(1)).callchain(chain)));
    }
    assert_eq!(
        folded(&recording.finish().view(0)),
        ["app;main;precise 1", "app;precise 1"]
    );
}

#[test]
fn a_chain_at_the_kernels_limit_is_marked_as_cut() {
    let (mut recording, _root) = with_functions(Options::new(), &["deep"]);
    let profile = recording
        .sample(1, &[f(0); 126])
        .sample(1, &[f(0); 127])
        .sample(1, &[f(0); 128])
        .finish();
    assert_eq!(
        profile
            .view(0)
            .stacks()
            .map(|stack| stack.is_cut())
            .collect::<Vec<_>>(),
        [false, true, false]
    );
    assert!(folded(&profile.view(0))[0].starts_with("app;[cut];deep;"));
}

#[test]
fn without_tables_a_stack_dump_is_walked_by_frame_pointers_and_marked_as_cut() {
    let (mut recording, _root) = with_functions(
        Options::new().arch(Some(Arch::X86)),
        &["outer", "middle", "inner"],
    );
    let dump = attr(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
        .sample_regs_user(0x1c0)
        .sample_stack_user(32);
    recording.layout = dump.layout(Endian::NATIVE).unwrap();
    let stack = [0x9010, f(1), 0x9020, f(0)].map(u64::to_le_bytes).concat();
    let (bp_sp_ip, sample) = (
        [0x9000, 0x9000, f(2)],
        SampleFields::new().period(1).ip(f(2)),
    );
    recording.put(|to| {
        to.sample(
            &sample
                .regs_user(RegisterAbi::BITS_64, &bp_sp_ip)
                .stack_user(&stack),
        )
    });
    assert_eq!(
        folded(&recording.finish().view(0)),
        ["app;[cut];outer;middle;inner 1"]
    );
}

#[test]
fn deferred_user_frames_join_their_samples() {
    let (mut recording, _root) = with_functions(Options::new(), &["main", "read"]);
    let waiting = |cookie| [Context::GUEST.0, 0x99, Context::USER_DEFERRED.0, cookie];
    recording
        .chain(1, &waiting(7))
        .chain(2, &waiting(7))
        .put(|to| to.callchain_deferred(7, &[f(1), f(0)]));
    let profile = recording.chain(4, &waiting(8)).finish();
    assert_eq!(
        folded(&profile.view(0)),
        ["app;[cut];[unknown] 4", "app;main;read;[unknown] 3"]
    );
}

#[test]
fn members_of_a_sampled_group_weigh_the_growth_of_their_counters() {
    let (mut recording, _root) = with_functions(Options::new(), &["a", "b"]);
    let leader = recording
        .profiler
        .add_event(Event::new("leader").with_ids([1]));
    let member = recording
        .profiler
        .add_event(Event::new("member").with_ids([2]));
    let format = ReadFormat::GROUP | ReadFormat::ID;
    recording.layout = attr(SampleFlag::READ)
        .read_format(format)
        .layout(Endian::NATIVE)
        .unwrap();
    for (at, counts) in [(0, [100, 7]), (1, [200, 7]), (1, [300, 10])] {
        let values = [
            ReadValue::new(counts[0], Some(1), None),
            ReadValue::new(counts[1], Some(2), None),
        ];
        recording.event(leader).put(|to| {
            to.sample(
                &SampleFields::new()
                    .ip(f(at))
                    .period(100)
                    .read(0, 0, &values),
            )
        });
    }
    let profile = recording.finish();
    assert_eq!(folded(&profile.view(leader)), ["app;a 100", "app;b 200"]);
    assert_eq!(folded(&profile.view(member)), ["app;a 7", "app;b 3"]);
}

#[test]
fn losses_are_counted_and_huge_periods_saturate() {
    let (mut recording, _root) = with_functions(Options::new(), &["a"]);
    recording
        .put(|to| to.lost(5))
        .put(|to| to.lost(6))
        .put(|to| to.throttle());
    let profile = recording
        .sample(u64::MAX, &[f(0)])
        .sample(2, &[f(0)])
        .finish();
    assert_eq!(
        profile.loss().to_string(),
        "11 records lost, throttled 1 times"
    );
    assert_eq!(costs(&profile.view(0)), [("a", u64::MAX, u64::MAX)]);
}

#[test]
fn a_samplers_count_of_lost_records_includes_the_announced_ones() {
    for (counted, total) in [(0, 5), (5, 5), (8, 8)] {
        let (mut recording, _root) = with_functions(Options::new(), &[]);
        recording.profiler.set_lost(counted);
        assert_eq!(
            recording.put(|to| to.lost(5)).finish().loss().records,
            total
        );
    }
}

#[test]
fn a_clock_whose_samples_have_no_period_is_not_weighed_in_time() {
    let unit = |fields| {
        let attr = AttrBuilder::new(1, 0)
            .sample_frequency(99)
            .sample_type(fields);
        let attr = attr.to_bytes(Endian::NATIVE);
        Event::with_attr("cpu-clock", AttrView::new(&attr, Endian::NATIVE).unwrap()).unit()
    };
    assert_eq!(unit(SampleFlag::IP), Unit::Count);
    assert_eq!(unit(SampleFlag::PERIOD), Unit::Nanoseconds);
}

#[test]
fn stacks_stay_right_when_the_cache_of_chains_overflows() {
    let (mut recording, _root) = with_functions(Options::new(), &["a", "b"]);
    for round in 0..1100 {
        // Each new mapping makes every chain a new one.
        recording
            .map(0x100_0000, 0x1000, round, "/absent/churn")
            .sample(1, &[f(round % 2); 1000]);
    }
    let profile = recording.finish();
    assert_eq!(
        profile
            .view(0)
            .stacks()
            .map(|stack| stack.samples())
            .collect::<Vec<_>>(),
        [550, 550]
    );
}

//! What Intel's driver demands, on that driver. The lab's PMU has 10 slots for each instruction,
//! of which 51 in 255 retire and 102 are bound by the back end.

use perfev::events::available;
use perfev::{
    Builder, Caveat, CounterSet, ErrorKind, Group, LocalGroup, ReadMethod, Record, SampleFlag,
    Target,
};
use perfev_testkit::{Need, instruction_loop, pin_to_cpu, require};

/// Two instructions each.
const TURNS: u64 = 2_000_000;
const SLOTS: u64 = 20 * TURNS;
const RETIRING: u64 = SLOTS / 5;
const BACK_END: u64 = SLOTS / 5 * 2;

fn builder(text: &str) -> Builder {
    text.parse().unwrap()
}

fn work() {
    instruction_loop(TURNS);
}

#[track_caller]
fn assert_near<const N: usize>(counts: [u64; N], expected: [u64; N]) {
    let is_near = |(count, expected): (&u64, u64)| count.abs_diff(expected) <= expected / 50;
    assert!(
        counts.iter().zip(expected).all(is_near),
        "{counts:?}, not {expected:?}"
    );
}

#[test]
fn top_down_events_count_however_they_are_listed() {
    require!(Need::TopDownSlots, Need::Lab);
    pin_to_cpu(0);
    for list in [
        "slots,topdown-retiring,topdown-be-bound",
        "topdown-be-bound,cycles,topdown-retiring,faults,slots",
        "{topdown-retiring,slots,topdown-be-bound}",
        "{faults,topdown-be-bound,instructions,topdown-retiring,slots}:D",
        "{slots,topdown-retiring,software/config=999/,topdown-be-bound}",
    ] {
        for target in [
            Target::this_thread(),
            Target::thread(perfev_testkit::gettid()).with_children(),
        ] {
            let mut set = CounterSet::open_available(&list.parse().unwrap(), &target).unwrap();
            let ((), counts) = set.measure(work).unwrap();
            let names = ["slots", "topdown-retiring", "topdown-be-bound"];
            let found = names.map(|name| counts[name].exact().expect(list));
            assert_near(found, [SLOTS, RETIRING, BACK_END]);
        }
    }
}

#[test]
fn a_top_down_event_counts_alone_and_in_new_threads() {
    require!(Need::TopDownSlots, Need::Lab);
    pin_to_cpu(0);
    let mut counter = builder("topdown-retiring").inherit(true).build().unwrap();
    work();
    counter.enable().unwrap();
    std::thread::spawn(work).join().unwrap();
    counter.disable().unwrap();
    work();
    assert_near([counter.read().unwrap()], [RETIRING]);
}

#[test]
fn a_group_takes_top_down_events_and_slots_in_any_order() {
    require!(Need::TopDownSlots, Need::Lab);
    pin_to_cpu(0);
    let mut group = Group::new().unwrap();
    let names = [
        "topdown-retiring",
        "instructions",
        "slots",
        "topdown-be-bound",
    ];
    let mut members = names.map(|name| group.add(&builder(name)).unwrap());
    group.enable().unwrap();
    work();
    assert_eq!(
        members[2].disable().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    group.disable().unwrap();
    let expected = [RETIRING, 2 * TURNS, SLOTS, BACK_END];
    assert_near(
        members.each_ref().map(|member| member.read().unwrap()),
        expected,
    );
    let counts = group.read().unwrap();
    assert_near(members.each_ref().map(|member| counts[member]), expected);
}

/// Its register holds shares of 255, which `rdpmc` would return as if they were a count.
#[test]
fn a_top_down_event_is_not_read_in_user_space() {
    require!(Need::TopDownSlots, Need::Lab);
    pin_to_cpu(0);
    let events = ["slots", "topdown-retiring"].map(builder);
    let mut group = LocalGroup::open(&events).unwrap();
    group.enable().unwrap();
    work();
    assert_eq!(group.read_method(), ReadMethod::SystemCall);
    assert_near(group.read().unwrap().try_into().unwrap(), [SLOTS, RETIRING]);
}

#[test]
fn the_highest_precision_is_settled_for_each_member() {
    require!(Need::PreciseSamples, Need::Lab);
    let mut leader = builder("cycles:PS");
    let sampler = perfev::Sampler::builder()
        .group([&*leader.sample_period(100_000), &builder("instructions:PS")])
        .build()
        .unwrap();
    let levels = sampler.events().iter().map(|e| e.attr().precise_ip());
    assert_eq!(Vec::from_iter(levels), [3, 0]);
    assert_eq!(builder("cycles:P").build().unwrap().attr().precise_ip(), 0);
}

#[test]
fn loads_are_sampled_with_their_source_on_golden_cove() {
    require!(Need::Guest("alderlake"));
    let mut loads = builder("mem-loads:P");
    loads.sample_period(2000).sample(SampleFlag::DATA_SRC);
    let mut sampler = loads.build_sampler(64 << 10).unwrap();
    for cpu in [0, 1] {
        pin_to_cpu(cpu);
        sampler.enable().unwrap();
        work();
        sampler.disable().unwrap();
        work();
        let mut batch = sampler.batch();
        let has_source =
            |r: &Record<'_>| matches!(r, Record::Sample(s) if s.data_source().is_some());
        let samples = batch.records().map(Result::unwrap).filter(has_source);
        // The lab counts an event's code for every 65,536 instructions.
        let expected = [0x1cd, 0x5d0][cpu as usize] * 2 * TURNS / 65_536 / 2000;
        let samples = samples.count() as u64;
        assert!(samples.abs_diff(expected) <= 1, "{samples}, not {expected}");
    }
}

#[test]
fn a_limit_on_samples_starts_their_hidden_leader_too() {
    require!(Need::Guest("alderlake"));
    pin_to_cpu(0);
    let mut loads = builder("mem-loads:P");
    loads
        .sample_period(2000)
        .sample(SampleFlag::DATA_SRC)
        // Otherwise the CPU keeps its samples until it has many.
        .wakeup_events(1)
        .one_cpu(0);
    let mut sampler = loads.build_sampler(64 << 10).unwrap();
    sampler.enable_for(3).unwrap();
    work();
    assert_eq!(sampler.batch().records().count(), 3);
}

#[test]
fn a_count_of_one_kind_of_core_has_that_kind_s_name_and_time() {
    require!(Need::Guest("alderlake"));
    let events =
        "task-clock,cpu_core/cycles/,cpu_atom/cycles/,L1-dcache-loads,L1-dcache-load-misses";
    let on_both = || {
        for (cpu, turns) in [(1, 9 * TURNS), (0, TURNS)] {
            pin_to_cpu(cpu);
            instruction_loop(turns);
        }
    };
    let ((), counts) = crate::available(events).measure(on_both).unwrap();
    let figure = |name: &str| {
        counts[name]
            .metric()
            .map(|m| (m.value(), m.unit()))
            .unwrap()
    };
    // An instruction takes a nanosecond, and 2 or 4 cycles. Time in the kernel adds no cycles.
    for (name, gigahertz) in [("cpu_core/cycles/", 2.0), ("cpu_atom/cycles/", 4.0)] {
        assert!(
            (0.8..1.01).contains(&(figure(name).0 / gigahertz)),
            "{counts}"
        );
    }
    let misses = &counts["L1-dcache-load-misses"];
    assert_eq!(misses.qualified_name(), "cpu_core/L1-dcache-load-misses/");
    assert_eq!(figure("L1-dcache-load-misses").1, "/sec");
    assert_eq!(counts.caveats(), [Caveat::SomeCoresOnly]);
}

#[test]
fn every_core_event_that_is_listed_opens() {
    require!(Need::HardwarePmu, Need::Lab);
    // An older kernel cannot open a generic event on several kinds of core, and says that.
    let may_refuse = Need::HybridWithoutExtendedTypes.is_met();
    let (catalog, pmus) = (available(), perfev_testkit::core_pmus());
    let of_pmus = pmus
        .iter()
        .flat_map(|pmu| catalog.matching(&format!("{pmu}/*")));
    let mut opened = 0;
    for event in catalog
        .matching("hw")
        .chain(catalog.matching("cache"))
        .chain(of_pmus)
    {
        match builder(event.name()).build() {
            Err(error) if may_refuse && error.kind() == ErrorKind::Unsupported => {}
            result => opened += result.map(|_| 1).unwrap(),
        }
    }
    assert!(opened >= 4, "{opened}");
}

#[test]
fn a_group_that_is_one_too_large_is_refused_or_split() {
    require!(Need::ExactInstructions);
    let fitting = perfev_testkit::instruction_counters();
    let group = |len: usize| format!("{{{}}}", vec!["instructions"; len].join(","));
    let open = |text: String| CounterSet::open(&text.parse().unwrap(), &Target::this_thread());
    let ((), counts) = open(group(fitting)).unwrap().measure(work).unwrap();
    assert!(counts.iter().all(|count| count.exact().is_ok()), "{counts}");
    // The NMI watchdog holds a counter that x86's driver does not reckon with.
    let too_many = (fitting + 1..=fitting + 2).find(|&len| open(group(len)).is_err());
    assert!(too_many == Some(fitting + 1) || !Need::ArmPmu.is_met());
    let too_large = group(too_many.unwrap());
    assert_eq!(
        open(too_large.clone()).unwrap_err().kind(),
        ErrorKind::GroupTooLarge
    );
    let ((), counts) = open(too_large + ":W")
        .unwrap()
        .measure(|| instruction_loop(30 * TURNS))
        .unwrap();
    assert!(
        counts.iter().all(|count| count.value().is_some()),
        "{counts}"
    );
}

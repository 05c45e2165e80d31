//! Sets on the lab's PMU, which has six counters and counts instructions exactly.

use perfev::{Builder, Counter, CounterSet, ErrorKind, Target, events::Hardware};
use perfev_testkit::{instruction_loop, require};

use crate::available;

#[test]
fn instructions_are_exact_and_come_with_their_ratio_to_cycles() {
    require!(ExactInstructions);
    let mut set = available("{cycles,instructions},page-faults");
    let [_, short, long] =
        [1, 1_000_000, 2_000_000].map(|n| set.measure(|| instruction_loop(n)).unwrap().1);
    let retired = |counts: &perfev::Counts| counts["instructions"].exact().unwrap();
    assert_eq!(retired(&long) - retired(&short), 2_000_000);
    assert_eq!(
        long["instructions"].metric().unwrap().to_string(),
        "1.000 insn per cycle"
    );
}

#[test]
fn a_group_that_does_not_fit_is_split_only_if_it_is_weak() {
    require!(ExactInstructions);
    let group = format!("{{{}}}", ["instructions"; 8].join(","));
    for count in &available(&group).read().unwrap() {
        assert_eq!(count.error().unwrap().kind(), ErrorKind::GroupTooLarge);
    }
    let weak = format!("{group}:W").parse().unwrap();
    let mut set = CounterSet::open(&weak, &Target::this_thread()).unwrap();
    let ((), counts) = set.measure(|| instruction_loop(50_000_000)).unwrap();
    for count in &counts {
        assert_eq!(count.exact().unwrap_err().kind(), ErrorKind::TimeShared);
        assert!(
            (count.value().unwrap() / 1e8 - 1.0).abs() < 0.05,
            "{counts}"
        );
    }
}

#[test]
fn starved_events_are_not_counted_while_the_others_are() {
    require!(ExactInstructions);
    let hog = |_| {
        Builder::new(Hardware::INSTRUCTIONS)
            .pinned(true)
            .enabled(true)
            .build()
            .unwrap()
    };
    let _hogs: Vec<Counter> = (0..6).map(hog).collect();
    let mut set = available("instructions,instructions:D,task-clock");
    let ((), counts) = set.measure(|| instruction_loop(1000)).unwrap();
    let kinds: Vec<_> = counts
        .iter()
        .map(|count| count.error().map(|e| e.kind()))
        .collect();
    assert_eq!(
        kinds,
        [
            Some(ErrorKind::NeverRan),
            Some(ErrorKind::NotScheduled),
            None
        ]
    );
    assert_eq!(counts.to_string().matches("<not counted>").count(), 2);

    let mut pinned = available("instructions:D");
    pinned.enable().unwrap();
    assert_eq!(pinned.read().unwrap().per_thread().unwrap().len(), 1);
}

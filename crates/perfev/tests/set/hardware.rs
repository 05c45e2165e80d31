//! Sets on the lab's PMU, which counts instructions exactly.

use perfev::{Builder, Counter, CounterSet, ErrorKind, Target, events::Hardware};
use perfev_testkit::{cycles_per_instruction, instruction_counters, instruction_loop, require};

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
        format!(
            "{:.3} insn per cycle",
            1.0 / cycles_per_instruction(0) as f64
        )
    );
}

#[test]
fn a_group_that_does_not_fit_is_split_only_if_it_is_weak() {
    require!(ExactInstructions);
    let group = format!(
        "{{{}}}",
        vec!["instructions"; instruction_counters() + 2].join(",")
    );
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
    let _hogs: Vec<Counter> = (0..instruction_counters()).map(hog).collect();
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

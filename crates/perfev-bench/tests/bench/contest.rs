//! The benchmark's own judgement.

use std::hint::black_box;
use std::time::Duration;

use perfev_bench::{Contest, Goal, Result, Role, Stopwatch, Work, guard, report};

fn taking(nanoseconds: u64, checksum: u64) -> impl FnMut(&mut Stopwatch) -> Result<Work> {
    move |watch| {
        watch.add(Duration::from_nanos(nanoseconds));
        Ok(Work {
            items: 10,
            checksum,
        })
    }
}

#[test]
fn ratios_are_to_the_fastest_peer_and_the_floor() {
    let row = Contest::new("record", 3)
        .goal(Goal::TimesPeer(3.0))
        .goal(Goal::WithinFloor(1.5))
        .goal(Goal::MemoryMib(1.0))
        .enter(Role::Ours, "ours", taking(200, 1))
        .enter(Role::Peer, "slow", taking(9000, 1))
        .enter(Role::Peer, "fast", taking(800, 1))
        .enter(Role::Floor, "floor", taking(100, 1))
        .run()
        .unwrap();
    let verdicts = row.goals.iter().map(|&goal| row.judge(goal));
    assert!(verdicts.eq([Some((4.0, true)), Some((2.0, false)), None]));
    assert_eq!(
        report::to_json("row", &row)["contenders"][0]["nanoseconds"],
        20.0
    );
    let mut table = Vec::new();
    report::write_table(&mut table, "row", &row).unwrap();
    assert!(
        String::from_utf8(table)
            .unwrap()
            .contains("MISSED  at most 1.5× the floor's time: 2.00")
    );
}

#[test]
fn contenders_that_disagree_fail_the_row() {
    let contest = Contest::new("record", 1)
        .enter(Role::Ours, "ours", taking(1, 1))
        .enter(Role::Peer, "peer", taking(1, 2));
    assert!(
        contest
            .run()
            .unwrap_err()
            .to_string()
            .starts_with("checksums differ")
    );
}

#[test]
fn only_allocations_inside_the_timed_part_count() {
    let contest = Contest::new("record", 2).enter(Role::Ours, "ours", |watch| {
        black_box(Box::new(0));
        watch.time(|| Box::new(0));
        Ok(Work {
            items: 4,
            checksum: 0,
        })
    });
    assert_eq!(
        contest.run().unwrap().judge(Goal::NoAllocation),
        Some((0.25, false))
    );
}

#[test]
fn decoding_never_allocates() {
    for input in ["plain", "stacks", "mix"] {
        guard::decode_without_allocating(input).unwrap();
    }
}

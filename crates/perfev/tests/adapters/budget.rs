//! No test here forks in the runner's own process, so the exact fault counts need no isolation.

use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, mpsc};
use std::time::Duration;
use std::{env, process, thread};

use perfev::budget::{Budget, alone};
use perfev::events::{Hardware, Software};
use perfev::{Builder, ErrorKind, HeldCommand};
use perfev_testkit::{
    Isolated, Pages, allowed_cpus, instruction_counters, instruction_loop, isolated, lab_guest,
    pin_to_cpu, require, spin,
};

fn failure(check: impl FnOnce()) -> String {
    let panic = panic::catch_unwind(AssertUnwindSafe(check)).expect_err("the budget was met");
    *panic.downcast().expect("the message is formatted")
}

#[inline(never)]
fn watched(argument: u64) -> u64 {
    black_box(argument ^ 0x5eed)
}

fn call_watched(times: u64) {
    (0..times).for_each(|argument| _ = watched(argument));
}

fn calls(times: u64) -> Budget {
    Budget::calls(watched as *const (), times)
}

/// Repeats `noise` on another thread for as long as `body` runs.
fn beside(noise: impl Fn() + Sync, body: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                noise();
            }
        });
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
    });
}

fn fork() {
    drop(HeldCommand::spawn(Command::new("true")).unwrap());
}

fn rounds() -> usize {
    if lab_guest().is_some() { 10 } else { 200 }
}

#[test]
fn an_instruction_budget_passes_at_the_exact_count_and_fails_at_one_fewer() {
    require!(ExactInstructions);
    let run = |iterations| move || instruction_loop(iterations);
    // The call and the loop's first turn, which depend on the compiler.
    let ((), one_turn) = Budget::instructions(0).measure(run(1)).unwrap();
    assert!((2..30).contains(&one_turn), "{one_turn}");
    let exact = one_turn + 2 * 1_000_000;
    Budget::instructions(exact).assert(run(1_000_001));
    let message = failure(|| Budget::instructions(exact - 1).assert(run(1_000_001)));
    let expected = format!("at most {} instructions\n  actual: {exact}", exact - 1);
    assert!(message.ends_with(&expected), "{message}");
}

#[test]
fn the_cost_of_counting_is_taken_off_exactly() {
    require!(ExactInstructions);
    Budget::instructions(0).assert(|| ());
    let three = Budget::instructions(3).at_least(3);
    // SAFETY: these instructions do nothing.
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    three.assert(|| unsafe { std::arch::asm!("nop", "nop", "nop", options(nostack)) });
    failure(|| three.assert(|| ()));
}

#[test]
fn the_instructions_of_a_spawned_thread_count() {
    require!(HardwarePmu);
    Budget::instructions(2_200_000)
        .at_least(2_000_000)
        .assert(|| {
            thread::spawn(|| instruction_loop(1_000_000))
                .join()
                .unwrap()
        });
}

#[test]
fn a_time_shared_count_fails_even_where_skipping_is_allowed() {
    require!(ExactInstructions);
    let mut hog = Builder::new(Hardware::INSTRUCTIONS);
    hog.pinned(true).enabled(true);
    let _hogs: Vec<_> = (0..instruction_counters())
        .map(|_| hog.build().unwrap())
        .collect();
    let budget = Budget::instructions(1_000_000).skip_if_unavailable();
    let message = failure(|| budget.assert(|| ()));
    assert!(message.contains("never ran"), "{message}");
}

#[test]
fn a_fault_budget_passes_at_the_exact_count_and_prints_both_numbers_at_one_fewer() {
    require!(PerfEvents);
    let pages = Pages::new(100);
    assert_eq!(Budget::page_faults(100).assert(|| (pages.touch(), 7).1), 7);
    pages.reset();
    let message = failure(|| Budget::page_faults(99).assert(|| pages.touch()));
    assert!(
        message.contains("budget: at most 99 page-faults\n  actual: 100\n"),
        "{message}"
    );
}

#[test]
fn a_call_budget_is_exact_in_both_directions() {
    require!(Breakpoints);
    calls(37).assert(|| call_watched(37));
    calls(0).assert(|| call_watched(0));
    calls(37).at_least(0).assert(|| call_watched(5));
    for wrong in [36, 38] {
        let message = failure(|| calls(wrong).assert(|| call_watched(37)));
        assert!(message.contains(&format!("budget: exactly {wrong} calls")));
        assert!(message.contains("actual: 37"), "{message}");
    }
}

#[test]
fn spawned_threads_count() {
    require!(Breakpoints);
    let in_three_threads = |work: &(dyn Fn() + Sync)| {
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    };
    calls(30).assert(|| in_three_threads(&|| call_watched(10)));
    Budget::page_faults(3_200)
        .at_least(3_000)
        .assert(|| in_three_threads(&|| Pages::new(1_000).touch()));
}

#[test]
fn exact_budgets_hold_every_time_while_other_threads_do_the_same() {
    require!(Breakpoints);
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for count in [10, 20, 30, 40] {
            let start = &start;
            scope.spawn(move || {
                let pages = Pages::new(count as usize);
                let faults = Budget::page_faults(count).at_least(count);
                start.wait();
                for _ in 0..rounds() {
                    faults.assert(|| pages.touch());
                    calls(count).assert(|| call_watched(count));
                    pages.reset();
                }
            });
        }
    });
}

#[test]
fn loading_the_program_does_not_count() {
    require!(PerfEvents);
    static TABLE: [u8; 4 << 20] = [1; 4 << 20];
    let read = || black_box(&TABLE).iter().step_by(4096).copied().max();
    // Loading it takes 64 faults. The room is for pages that the kernel evicts meanwhile.
    assert_eq!(Budget::page_faults(20).assert(read), Some(1));
}

#[test]
fn a_fork_makes_written_pages_fault_again() {
    require!(PerfEvents);
    isolated(|| {
        let pages = Pages::new(50);
        pages.touch();
        Budget::page_faults(0).assert(|| pages.touch());
        fork();
        let message = failure(|| Budget::page_faults(0).assert(|| pages.touch()));
        assert!(message.contains("budget::alone"), "{message}");
    });
}

#[test]
fn a_test_that_runs_alone_is_out_of_reach_of_forks() {
    require!(PerfEvents);
    let retouch = || {
        let pages = Pages::new(50);
        pages.touch();
        for _ in 0..rounds() {
            thread::sleep(Duration::from_micros(100));
            Budget::page_faults(0).assert(|| pages.touch());
        }
    };
    // The forking thread stands for another test, which the child of `alone` would not run.
    isolated(|| match env::var_os("PERFEV_ALONE") {
        None => beside(fork, || alone(retouch)),
        Some(_) => alone(retouch),
    });
}

#[test]
fn each_call_of_alone_runs_its_own_body_and_passes_on_its_failure() {
    alone(|| ());
    let nested = || alone(|| panic!("in process {}.", process::id()));
    let message = failure(|| alone(nested));
    assert!(message.contains("in process"), "{message}");
    assert!(!message.contains(&format!("in process {}.", process::id())));
}

#[test]
fn alone_refuses_a_thread_that_is_no_test() {
    for builder in [
        thread::Builder::new(),
        thread::Builder::new().name("worker".into()),
    ] {
        assert!(builder.spawn(|| alone(|| ())).unwrap().join().is_err());
    }
}

/// Blocks at least `times` times, on any load: a sleep can be over before its thread gets to block.
fn block(times: u64) {
    let voluntary_switches = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let (_, rest) = status.split_once("\nvoluntary_ctxt_switches:").unwrap();
        let number = rest.split_whitespace().next().unwrap();
        number.parse::<u64>().unwrap()
    };
    let end = voluntary_switches() + times;
    while voluntary_switches() < end {
        thread::sleep(Duration::from_micros(100));
    }
}

#[test]
fn an_ordinary_user_can_budget_the_switches_of_every_thread() {
    require!(OrdinaryUser);
    Isolated::new().ordinary_user().run(|| {
        let budget = Budget::context_switches(30).at_least(20);
        budget.assert(|| block(20));
        budget.assert(|| thread::spawn(|| block(20)).join().unwrap());
        let message = failure(|| Budget::context_switches(19).assert(|| block(20)));
        assert!(message.contains("at most 19 voluntary context switches"));
    });
}

#[test]
fn being_preempted_is_within_any_switch_budget() {
    require!(PerfEvents);
    alone(|| {
        pin_to_cpu(allowed_cpus()[0]);
        let (turns, other_ran) = mpsc::sync_channel(1);
        beside(
            || _ = turns.try_send(()),
            || {
                other_ran.iter().take(3).for_each(drop);
                Budget::context_switches(0).assert(|| {
                    // On one CPU, the other thread can fill the channel only by displacing this one.
                    for _ in 0..5 {
                        while other_ran.try_recv().is_err() {
                            spin(Duration::from_micros(100));
                        }
                    }
                });
            },
        );
    });
}

#[test]
fn switches_beyond_the_room_for_their_records_are_an_error() {
    require!(PerfEvents);
    pin_to_cpu(allowed_cpus()[0]);
    let error = Budget::context_switches(0)
        .measure(|| block(4_200))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ResourceLimit, "{error}");
}

#[test]
fn an_unavailable_event_fails_by_default() {
    require!(NoHardwarePmu);
    let message = failure(|| Budget::instructions(u64::MAX).assert(|| ()));
    assert!(message.contains("PMU"), "{message}");
    assert!(message.contains("skip_if_unavailable"), "{message}");
}

#[test]
fn a_contradictory_budget_is_never_skipped() {
    let budget = Budget::page_faults(1).at_least(2).skip_if_unavailable();
    assert!(failure(|| budget.assert(|| ())).contains("lower limit"));
}

#[test]
fn a_skip_runs_the_closure_and_shows_through_the_runners_capture() {
    const IS_DENIED: &str = "PERFEV_TEST_IS_DENIED";
    if env::var_os(IS_DENIED).is_some() {
        let budget = Budget::event(Software::PAGE_FAULTS, 5).skip_if_unavailable();
        assert_eq!(budget.assert(|| 7), 7);
        return alone(|| budget.assert(|| ()));
    }
    require!(PerfEvents);
    let test = thread::current().name().unwrap().to_owned();
    isolated(|| {
        let output = Isolated::new()
            .deny_perf_event_open()
            .command(env::current_exe().unwrap())
            .args([&test, "--exact"])
            .env(IS_DENIED, "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let line = format!(
            "SKIPPED {test}: the budget of at most 5 page-faults at {}",
            file!()
        );
        // The first assertion runs in both processes, and the second in the child.
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(stderr.matches(&line).count(), 3, "{stderr}");
    });
}

//! Subjects against each other.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::process::Command;
use std::thread;

use perfev_compare::{CommandLine, Comparison, Gate, Obstacle, PEAK_MEMORY, Verdict, WALL_TIME};
use perfev_testkit::{Isolated, instruction_loop, isolated, require};

use crate::{of_faults, touch};

/// No kernel has this event.
const MISSING: &str = "software/config=999,name=missing/";

fn command(line: &str) -> impl FnMut() -> Command + use<> {
    let line: CommandLine = line.parse().unwrap();
    move || line.to_command()
}

#[test]
fn known_faults_give_known_changes() {
    require!(PerfEvents);
    isolated(|| {
        let findings = of_faults()
            .closure("reference", touch(1000))
            .closure("same", touch(1000))
            .closure("at the limit", touch(1010))
            .closure("beyond", touch(1020))
            .closure("empty", || ())
            .max_increase("1".parse().unwrap())
            .run()
            .unwrap();
        for (subject, median, percent, verdict, gate) in [
            ("same", 1000.0, 0.0, Verdict::Same, Gate::Within),
            ("beyond", 1020.0, 2.0, Verdict::Worse, Gate::Exceeded),
            ("empty", 0.0, -100.0, Verdict::Better, Gate::Within),
        ] {
            let row = findings.row(subject, "page-faults").unwrap();
            let change = row.change().unwrap();
            assert_eq!(row.statistics().unwrap().median(), median, "{findings}");
            assert_eq!((change.percent(), change.verdict()), (percent, verdict));
            assert_eq!(row.gate(), Some(gate), "{findings}");
        }
        assert_eq!(findings.regressions().count(), 1, "{findings}");
        assert_eq!(findings.row("beyond", WALL_TIME).unwrap().limit(), None);
    });
}

#[test]
fn a_closures_threads_count_unless_the_event_says_otherwise() {
    require!(PerfEvents);
    let findings = of_faults()
        .events("faults,faults/no-inherit,name=own/".parse().unwrap())
        .closure("spawn", || thread::spawn(|| touch(500)()).join())
        .run()
        .unwrap();
    let median = |name| {
        findings
            .row("spawn", name)
            .unwrap()
            .statistics()
            .unwrap()
            .median()
    };
    assert!(
        median("faults") >= 500.0 && median("own") < 100.0,
        "{findings}"
    );
}

#[test]
fn a_tenth_of_a_percent_more_instructions_fails_a_limit_of_half_that() {
    require!(ExactInstructions);
    for _ in 0..200 {
        let findings = Comparison::new()
            .events("instructions".parse().unwrap())
            .closure("old", || instruction_loop(10_000))
            .closure("same", || instruction_loop(10_000))
            .closure("new", || instruction_loop(10_010))
            .max_increase("0.05".parse().unwrap())
            .runs(3, 40)
            .run()
            .unwrap();
        let failed: Vec<_> = findings.regressions().map(|row| row.subject()).collect();
        assert_eq!(failed, ["new"], "{findings}");
    }
}

#[test]
fn an_estimate_is_marked_and_never_checked() {
    require!(ExactInstructions);
    let events: String = (0..12)
        .map(|i| format!("instructions/name=i{i}/,"))
        .collect();
    let crowded = || {
        Comparison::new()
            .events(events.parse().unwrap())
            .closure("a", || instruction_loop(20_000_000))
            .closure("b", || instruction_loop(20_000_000))
            .warm_up(0)
            .runs(2, 2)
    };
    let findings = crowded().run().unwrap();
    let row = findings.row("a", "i11").unwrap();
    assert!(!row.is_exact() || row.statistics().is_none(), "{findings}");
    assert!(
        findings
            .notes()
            .iter()
            .any(|note| note.starts_with("i11: "))
    );
    let gated = crowded()
        .max_increase("50".parse().unwrap())
        .skip_unavailable();
    assert_eq!(gated.run().unwrap_err().obstacle(), Obstacle::Unchecked);
}

#[test]
fn runs_are_warmed_up_interleaved_and_stop_once_the_answer_is_clear() {
    require!(PerfEvents);
    let calls = RefCell::new(String::new());
    let (mut few, mut many) = (touch(100), touch(300));
    let findings = of_faults()
        .runs(30, 1000)
        .warm_up(3)
        .closure("a", || (few(), calls.borrow_mut().push('a')))
        .closure("b", || (many(), calls.borrow_mut().push('b')))
        .max_increase("1".parse().unwrap())
        .run()
        .unwrap();
    assert_eq!(findings.rows()[0].statistics().unwrap().runs(), 30);
    let calls = calls.into_inner();
    let rounds: Vec<_> = calls.as_bytes().chunks(2).collect();
    assert_eq!(rounds.len(), 33);
    assert!(rounds.iter().all(|round| round[0] != round[1]), "{calls}");
    assert!(rounds.iter().any(|round| *round != rounds[0]), "{calls}");
}

#[test]
fn a_break_gives_the_findings_so_far() {
    require!(PerfEvents);
    let stop_at_five = |next: perfev_compare::NextRun<'_>| match next.round() {
        5 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    let findings = of_faults()
        .closure("a", || ())
        .run_with(stop_at_five)
        .unwrap();
    assert_eq!(findings.rows()[0].statistics().unwrap().runs(), 4);
}

#[test]
fn a_limit_that_noise_leaves_open_is_said_to_be() {
    require!(PerfEvents);
    let mut sizes = [100, 400].into_iter().cycle();
    let findings = of_faults()
        .runs(10, 10)
        .closure("steady", touch(250))
        .closure("noisy", || touch(sizes.next().unwrap())())
        .max_increase("1".parse().unwrap())
        .run()
        .unwrap();
    let row = findings.row("noisy", "page-faults").unwrap();
    assert_eq!(row.change().unwrap().verdict(), Verdict::CannotTell);
    assert_eq!(row.gate(), Some(Gate::Undecided));
    assert!(findings.notes()[0].contains("too noisy"), "{findings:?}");
}

#[test]
fn an_unavailable_event_never_passes_silently() {
    require!(PerfEvents);
    let gated = |events: &str| {
        let comparison = of_faults().events(events.parse().unwrap());
        let comparison = comparison.closure("a", || ()).closure("b", || ());
        comparison.max_increase("1".parse().unwrap())
    };
    let both = format!("{{faults,{MISSING}}}");
    let error = gated(&both).run().unwrap_err().to_string();
    assert!(
        error.contains("cannot check the limit of missing"),
        "{error}"
    );

    let findings = gated(&both).skip_unavailable().run().unwrap();
    assert_eq!(
        findings.row("b", "missing").unwrap().gate(),
        Some(Gate::Skipped)
    );
    assert_eq!(
        findings.row("b", "faults").unwrap().gate(),
        Some(Gate::Within)
    );
    assert!(findings.notes()[0].starts_with("missing is not checked"));

    let error = gated(MISSING).skip_unavailable().run().unwrap_err();
    assert!(error.to_string().contains("no limit can be checked"));
}

#[test]
fn in_a_sandbox_time_is_still_compared_and_no_gate_passes() {
    require!(Tool("true"));
    Isolated::new().deny_perf_event_open().run(|| {
        let two = || {
            let comparison = Comparison::new().runs(3, 3);
            comparison
                .command("a", command("true"))
                .command("b", command("true"))
        };
        let findings = two().run().unwrap();
        assert!(findings.row("b", WALL_TIME).unwrap().change().is_some());
        assert!(findings.notes().iter().any(|note| note.contains("seccomp")));
        assert!(two().max_increase("1".parse().unwrap()).run().is_err());
    });
}

#[test]
fn a_commands_memory_is_its_own_or_said_to_be_hidden() {
    require!(PerfEvents, Tool("dd"));
    isolated(|| {
        let dd = |size| command(&format!("dd if=/dev/zero of=/dev/null count=1 bs={size}M"));
        let run = || {
            let comparison = of_faults().runs(3, 3);
            comparison
                .command("10", dd(10))
                .command("50", dd(50))
                .run()
                .unwrap()
        };
        // A quick spawn would report this peak for both.
        drop(std::hint::black_box(vec![1u8; 60 << 20]));
        let findings = run();
        let peak = |name| findings.row(name, PEAK_MEMORY).unwrap().statistics();
        let more =
            (peak("50").unwrap().median() - peak("10").unwrap().median()) / f64::from(1 << 20);
        assert!(
            (39.0..41.0).contains(&more) && findings.notes().is_empty(),
            "{findings}"
        );

        let _held = std::hint::black_box(vec![1u8; 60 << 20]);
        let findings = run();
        assert!(!findings.row("50", PEAK_MEMORY).unwrap().is_exact());
        assert!(findings.to_string().contains("at most"));
        // The two bounds are equal, though the commands are not.
        assert_eq!(findings.row("50", PEAK_MEMORY).unwrap().change(), None);
        assert!(findings.notes()[0].contains("hides it"));
    });
}

#[test]
fn what_a_run_leaves_behind_does_not_count_for_the_next() {
    require!(PerfEvents, Tool("sleep"));
    let findings = of_faults()
        .runs(5, 5)
        .command(
            "leaves",
            command("(for i in 1 2 3 4 5 6 7 8 9; do sleep 0.005; done) &"),
        )
        .command("sleeps", command("sleep 0.1"))
        .run()
        .unwrap();
    let alone = of_faults()
        .runs(5, 5)
        .command("sleeps", command("sleep 0.1"));
    let [beside, alone] = [findings, alone.run().unwrap()].map(|findings| {
        findings
            .row("sleeps", "page-faults")
            .unwrap()
            .statistics()
            .unwrap()
    });
    assert!(
        (beside.median() - alone.median()).abs() < 20.0,
        "{beside:?} {alone:?}"
    );
}

#[test]
fn mistakes_and_failures_are_errors() {
    require!(PerfEvents);
    let one = || of_faults().closure("a", || ());
    let limit = |text: &str| text.parse().unwrap();
    let events = |text: &str| text.parse().unwrap();
    for (comparison, message) in [
        (of_faults(), "nothing to measure"),
        (one().closure("a", || ()), "two subjects are named"),
        (one().runs(1, 5), "from 1 to 5"),
        (one().max_increase(limit("1")), "nothing to compare with"),
        (
            one().closure("b", || ()).max_increase(limit("cycels=1")),
            "\"cycels\"",
        ),
        (one().events(events("faults,FAULTS")), "two quantities"),
        (one().events(events("duration_time")), "always measured"),
        (one().command("b", command("exit 3")), "exit status: 3"),
        (one().command("b", command("kill -9 $$")), "SIGKILL"),
        (one().command("b", command("no-such-program")), "PATH"),
        (
            one()
                .events(events("faults/no-inherit/"))
                .command("b", command("true")),
            "leave out no-inherit",
        ),
    ] {
        let error = comparison.run().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn names_stay_text_in_every_format() {
    require!(PerfEvents);
    let name = "<b>|*[x](y)`\n\u{1b}[2J\u{202e}";
    let findings = of_faults().runs(2, 2).closure(name, || ()).run().unwrap();
    let markdown = findings.to_markdown();
    let title = markdown.lines().next().unwrap();
    assert!(!title.contains(['<', '|', '[', '`']) && title.ends_with("** (2 runs)"));
    for text in [&markdown, &findings.to_string()] {
        assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text}");
    }
    let json: serde_json::Value = serde_json::from_str(&findings.to_json()).unwrap();
    assert_eq!(json["subjects"][0]["name"], name);
}

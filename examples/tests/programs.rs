//! Runs the example programs, which `cargo test` builds along with this test.

#![cfg(target_os = "linux")]

use std::env;
use std::process::Output;

use perfev_testkit::{Isolated, Need, needs_met, require};

fn run(example: &str, conditions: Isolated) -> Output {
    let test = env::current_exe().unwrap();
    let path = test
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples")
        .join(example);
    assert!(
        path.exists(),
        "run `cargo test` without `--test`, so that it builds the examples"
    );
    conditions.command(path).output().unwrap()
}

fn output_of(example: &str) -> String {
    let output = run(example, Isolated::new().ordinary_user());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The number at the start of the line that holds `label`.
fn number(text: &str, label: &str) -> Option<f64> {
    let mut lines = text.lines().filter(|line| line.contains(label));
    lines.find_map(|line| line.split_whitespace().next()?.parse().ok())
}

#[test]
fn the_tour_counts_and_samples_as_an_ordinary_user() {
    require!(OrdinaryUser);
    let text = output_of("tour");
    for label in ["task-clock", "page-faults"] {
        assert!(number(&text, label) > Some(0.0), "no {label} in {text}");
    }
    let is_explained = |line: &str| line.contains("instructions") && line.contains(": ");
    assert!(
        number(&text, "instructions") > Some(0.0) || text.lines().any(is_explained),
        "{text}"
    );
    let (_, hot) = text.split_once(" 0 lost)\n").expect(&text);
    assert!(hot.contains("%  tour::follow_links\n"), "{text}");
    assert!(
        hot.contains("retiring") || hot.contains("cannot tell: "),
        "{text}"
    );
}

#[test]
fn the_tour_says_how_to_allow_a_denied_system_call() {
    let output = run("tour", Isolated::new().deny_perf_event_open());
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        message.contains("seccomp") && message.contains("--cap-add PERFMON"),
        "{message}"
    );
}

#[test]
fn the_short_sampling_examples_print_what_they_promise() {
    require!(OrdinaryUser);
    assert!(output_of("context_switches").contains("asleep for"));
    assert!(output_of("call_chains").contains("  0x"));
    assert!(output_of("flight_recorder").contains("request 300 took"));
    for example in ["core_only", "sys_only"] {
        assert!(number(&output_of(example), "page faults") > Some(0.0));
    }
    if needs_met(&[Need::Breakpoints]) {
        let text = output_of("watchpoint");
        let writers: Vec<_> = text.lines().map(|line| line.split(' ').nth(1)).collect();
        assert!(matches!(writers[..], [main, other, again] if main == again && main != other));
    }
}

#[test]
#[cfg(feature = "profile")]
fn the_self_profile_finds_the_sorting() {
    require!(OrdinaryUser, PerfEvents);
    let text = output_of("self_profile");
    assert!(number(&text, "samples") > Some(0.0), "{text}");
    assert!(text.contains("cmp") || text.contains("sort"), "{text}");
}

//! Help, completions and closed pipes.

use crate::support::{closed_pipe, perfev, run, succeed};

#[test]
fn every_command_has_help_with_examples() {
    let help = succeed(&mut perfev("--help")).stdout;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|name| *name != "help").collect();
    assert!(commands.contains(&"completions"), "{help}");
    for name in commands {
        let help = succeed(perfev(name).arg("--help")).stdout;
        let examples = help.split_once("Examples:").map_or("", |parts| parts.1);
        assert!(examples.contains(&format!("perfev {name}")), "{help}");
    }
}

#[test]
fn a_mistyped_command_exits_2_with_a_suggestion() {
    let outcome = run(&mut perfev("completoins"));
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stderr.contains("'completions'"), "{outcome:?}");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for arguments in ["--help", "completions bash"] {
        let outcome = succeed(perfev(arguments).stdout(closed_pipe()));
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
fn what_only_perf_has_gets_one_line_with_advice() {
    for (arguments, advice) in [
        (
            "stat --per-die -a",
            "lacks perf's --per-die; use --per-socket",
        ),
        ("stat -S true", "--pre sync"),
        ("stat -avv", "-v; "),
        ("record --uid=0", "pgrep"),
        ("record -z3 true", "-z=3"),
        ("record --max-size 1G true", "--switch-output=SIZE"),
        ("report --no-tui", "leave it out"),
        ("top", "perfev record"),
    ] {
        let outcome = run(&mut perfev(arguments));
        assert_eq!(
            (outcome.code, outcome.stderr.lines().count()),
            (Some(2), 1),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains(advice), "{outcome:?}");
    }
    assert!(
        run(&mut perfev("stat --repaet 2"))
            .stderr
            .contains("'--repeat'")
    );
}

/// perf lists its own flags, so this cannot go out of step with it unnoticed.
#[test]
fn no_flag_of_perfs_is_unknown() {
    perfev_testkit::require!(Tool("perf"));
    let mut unknown = Vec::new();
    for subcommand in ["stat", "record", "report", "script", "list"] {
        let usage = run(std::process::Command::new("perf").args([subcommand, "-h"]));
        let usage = usage.stdout + &usage.stderr;
        let lines = usage
            .lines()
            .filter(|line| line.starts_with("    -") || line.starts_with("        --"));
        let flags = lines.flat_map(|line| {
            let words = line
                .split_whitespace()
                .take_while(|word| word.starts_with('-'));
            words.map(|word| word.split([',', '[', '=']).next().unwrap())
        });
        let flags: Vec<_> = flags.collect();
        assert!(flags.len() > 3, "{usage}");
        for flag in flags {
            // The last flag stops it before anything runs.
            let said = run(&mut perfev(&format!("{subcommand} {flag} --no-such-flag"))).stderr;
            if said.contains(&format!("unexpected argument '{flag}'")) {
                unknown.push(format!("{subcommand} {flag}"));
            }
        }
    }
    assert!(unknown.is_empty(), "{unknown:?}");
}

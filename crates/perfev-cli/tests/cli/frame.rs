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

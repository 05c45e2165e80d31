//! Folded stacks, pprof and the Firefox Profiler's format.

use perfev_profile::{Options, Profile};

use crate::support::{PID, folded, function as f, with_functions};

const MARKUP: &str = r#"<a>&"b";c"#;

/// `main` calls the oddly named function (300 in two samples) and `other` (100).
fn profile(options: Options) -> Profile {
    let (mut recording, _root) = with_functions(options, &["main", MARKUP, "other"]);
    recording
        .at(5_000_000)
        .sample(100, &[f(1), f(0)])
        .at(6_000_000)
        .sample(200, &[f(1), f(0)]);
    recording
        .put(|to| to.switch_out(false))
        .at(8_000_000)
        .put(|to| to.switch_in());
    recording.sample(100, &[f(2), f(0)]).finish()
}

#[test]
fn a_name_is_one_frame_of_one_folded_line() {
    assert_eq!(
        folded(&profile(Options::new()).view(0)),
        [r#"app;main;<a>&"b":c 300"#, "app;main;other 100"]
    );

    let (mut recording, _root) = with_functions(Options::new(), &["red\x1b[31m", "line 12"]);
    let profile = recording
        .task(PID, 1)
        .name("# two\nlines")
        .sample(1, &[f(1), f(0)])
        .finish();
    assert_eq!(
        folded(&profile.view(0)),
        ["#\u{a0}two\\nlines;red\\u{1b}[31m;line\u{a0}12 1"]
    );
}

#[cfg(feature = "pprof")]
#[test]
fn go_pprof_finds_the_same_totals() {
    perfev_testkit::require!(perfev_testkit::Need::Tool("go"));
    let file = tempfile::NamedTempFile::new().unwrap();
    profile(Options::new()).view(0).write_pprof(&file).unwrap();
    let top = crate::support::run(
        std::process::Command::new("go")
            .args(["tool", "pprof", "-top"])
            .arg(file.path()),
    );
    let rows = top
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .skip(1);
    let rows: Vec<_> = rows
        .map(|row| row.split_whitespace().collect::<Vec<_>>())
        .map(|row| (row[5], row[0], row[3]))
        .collect();
    assert_eq!(
        rows,
        [
            (MARKUP, "300", "300"),
            ("other", "100", "100"),
            ("main", "0", "400")
        ],
        "{top}"
    );
}

#[cfg(feature = "firefox")]
mod firefox {
    use serde_json::{Value, json};

    use super::*;

    fn thread(options: Options) -> Value {
        let mut text = Vec::new();
        profile(options).view(0).write_firefox(&mut text).unwrap();
        serde_json::from_slice::<Value>(&text).unwrap()["threads"][0].take()
    }

    /// Follows the tables from each sample to its innermost function's name.
    fn leaves(thread: &Value) -> Vec<&str> {
        let at = |table: &str, column: &str, row: &Value| {
            &thread[table][column][row.as_u64().unwrap() as usize]
        };
        let stacks = thread["samples"]["stack"].as_array().unwrap().iter();
        let names = stacks.map(|stack| {
            at(
                "funcTable",
                "name",
                at("frameTable", "func", at("stackTable", "frame", stack)),
            )
        });
        names
            .map(|name| {
                thread["stringArray"][name.as_u64().unwrap() as usize]
                    .as_str()
                    .unwrap()
            })
            .collect()
    }

    #[test]
    fn kept_samples_have_their_times_weights_and_waits() {
        let thread = thread(Options::new().keep_samples(true));
        assert_eq!(leaves(&thread), [MARKUP, MARKUP, "other"]);
        assert_eq!(thread["samples"]["weight"], json!([1, 2, 1]));
        assert_eq!(thread["samples"]["timeDeltas"], json!([0.0, 1.0, 2.0]));
        assert_eq!(
            (
                &thread["markers"]["startTime"],
                &thread["markers"]["endTime"]
            ),
            (&json!([1.0]), &json!([3.0]))
        );
    }

    #[test]
    fn without_kept_samples_the_proportions_hold() {
        let thread = thread(Options::new());
        assert_eq!(leaves(&thread), [MARKUP, "other"]);
        assert_eq!(thread["samples"]["weight"], json!([3, 1]));
    }
}

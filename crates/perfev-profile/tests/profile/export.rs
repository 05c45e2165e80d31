//! Folded stacks, pprof and the Firefox Profiler's format.

use std::io::{self, Write};

use perfev_profile::{Options, Profile, View};
use perfev_testkit::Reluctant;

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

type Export = fn(&View<'_>, &mut dyn Write) -> io::Result<()>;

const EXPORTS: &[Export] = &[
    |view, out| view.write_folded(out),
    #[cfg(feature = "pprof")]
    |view, out| view.write_pprof(out),
    #[cfg(feature = "firefox")]
    |view, out| view.write_firefox(out),
];

fn exported(export: Export, view: &View<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    export(view, &mut bytes).unwrap();
    bytes
}

#[test]
fn short_and_interrupted_writes_change_nothing() {
    let profile = profile(Options::new());
    for &export in EXPORTS {
        let mut out = Vec::new();
        export(&profile.view(0), &mut Reluctant::new(&mut out)).unwrap();
        assert_eq!(out, exported(export, &profile.view(0)));
    }
}

#[test]
fn an_output_that_fills_up_or_closes_gives_its_error() {
    struct Closed;
    impl Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let profile = profile(Options::new());
    let view = profile.view(0);
    for &export in EXPORTS {
        let len = exported(export, &view).len();
        for room in [0, 5, len / 2, len - 1] {
            let error = export(&view, &mut &mut vec![0; room][..]).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::WriteZero);
        }
        assert_eq!(
            export(&view, &mut Closed).unwrap_err().kind(),
            io::ErrorKind::BrokenPipe
        );
    }
}

#[test]
fn no_output_passes_on_what_a_terminal_would_act_on() {
    const NAME: &str = "<\x1b\x7f\u{9b}\u{202e}\u{200f}>";
    let (mut recording, _root) = with_functions(Options::new(), &[NAME]);
    let event = recording.profiler.add_event(NAME);
    recording
        .name(NAME)
        .map(1 << 30, 0x1000, 0, &format!("/absent/{NAME}"));
    let profile = recording
        .event(event)
        .sample(1, &[f(0), (1 << 30) + 8])
        .finish();
    let view = profile.view(event);

    let mut outputs: Vec<_> = EXPORTS
        .iter()
        .map(|&export| exported(export, &view))
        .collect();
    #[cfg(feature = "pprof")]
    {
        let packed = std::mem::take(&mut outputs[1]);
        io::copy(
            &mut flate2::read::GzDecoder::new(&packed[..]),
            &mut outputs[1],
        )
        .unwrap();
    }
    let frames = view.stacks().flat_map(|stack| stack.frames());
    outputs.extend(frames.map(|frame| frame.to_string().into()));
    outputs.extend(view.functions().iter().map(|each| each.to_string().into()));
    outputs.push(profile.warnings()[0].to_string().into());
    for output in outputs {
        let text = String::from_utf8_lossy(&output);
        assert!(text.contains("u{200f}>"), "{text:?}");
        assert!(
            !text.contains(['\u{9b}', '\u{202e}', '\u{200f}']) && !text.contains("<\x1b"),
            "{text:?}"
        );
    }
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
    fn a_wait_before_the_first_sample_keeps_its_length() {
        let (mut recording, _root) = with_functions(Options::new().keep_samples(true), &["a"]);
        recording.at(1_000_000).put(|to| to.switch_out(false));
        recording.at(4_000_000).put(|to| to.switch_in());
        let profile = recording.sample(1, &[f(0)]).finish();
        let text = exported(|view, out| view.write_firefox(out), &profile.view(0));
        let markers = &serde_json::from_slice::<Value>(&text).unwrap()["threads"][0]["markers"];
        assert_eq!(
            (&markers["startTime"], &markers["endTime"]),
            (&json!([0.0]), &json!([3.0]))
        );
    }

    #[test]
    fn a_wait_has_the_stack_that_it_began_in() {
        let (mut recording, _root) =
            with_functions(Options::new().keep_samples(true), &["runs", "sleeps"]);
        let switches = recording.profiler.add_event("context-switches");
        recording
            .at(1)
            .sample(1, &[f(0)])
            .event(switches)
            .sample(1, &[f(1)]);
        recording
            .put(|to| to.switch_out(false))
            .profiler
            .advance_to(9);
        let text = exported(
            |view, out| view.write_firefox(out),
            &recording.finish().view(0),
        );
        let mut thread = serde_json::from_slice::<Value>(&text).unwrap()["threads"][0].take();
        thread["samples"]["stack"] = json!([thread["markers"]["data"][0]["cause"]["stack"]]);
        assert_eq!(leaves(&thread), ["sleeps"]);
        let name = thread["markers"]["name"][0].as_u64().unwrap() as usize;
        assert_eq!(thread["stringArray"][name], "Blocked, still waiting");
    }

    #[test]
    fn inlined_frames_share_an_address_and_have_their_depths_and_lines() {
        perfev_testkit::require!(perfev_testkit::Need::Tool("gcc"));
        // The second is a return address, which the format wants inside its call.
        let (library, offsets) = crate::binaries::library();
        let profile = crate::support::profile_of(
            &library.path,
            None,
            Options::new(),
            &[offsets[0], offsets[0] + 1],
        );
        let text = exported(|view, out| view.write_firefox(out), &profile.view(0));
        let frames = &serde_json::from_slice::<Value>(&text).unwrap()["threads"][0]["frameTable"];
        assert_eq!(frames["address"], json!(([offsets[0]; 4])));
        assert_eq!(
            (&frames["inlineDepth"], &frames["line"]),
            (&json!([0, 1, 0, 1]), &json!([6, 3, 6, 3]))
        );
    }

    #[test]
    fn without_kept_samples_the_proportions_hold() {
        let thread = thread(Options::new());
        assert_eq!(leaves(&thread), [MARKUP, "other"]);
        assert_eq!(thread["samples"]["weight"], json!([3, 1]));
    }
}

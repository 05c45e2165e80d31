//! Generated code, named by a map or a jitdump.

use std::fs;
use std::time::{Duration, SystemTime};

use perfev_profile::{Event, Options, Profile, WarningKind};
use perfev_record::{AttrView, Endian, SampleFlag};

use crate::support::{PID, attr, folded, warning_kinds, with_functions};
use crate::symbols::described;

fn with_map(map: &str) -> Profile {
    let (mut recording, root) = with_functions(Options::new(), &[]);
    fs::write(root.path().join(format!("tmp/perf-{PID}.map")), map).unwrap();
    recording.sample(1, &[0x10a4]).finish()
}

#[test]
fn a_map_may_have_any_blanks_letter_case_and_line_ends() {
    for map in [
        "10a0 1f a b",
        "10a0\t1f\ta b\n",
        "  10A0   1F \t a b \r\n\r\n",
        "\u{feff}0X10a0 0x1f a b\n",
        "1000 8 c\r10a0 1f a b\r",
    ] {
        let profile = with_map(map);
        assert_eq!(described(&profile), ["a b"], "{map:?}");
        assert_eq!(profile.warnings(), []);
    }
}

#[test]
fn a_map_without_a_usable_line_is_a_warning() {
    for map in ["10a0,1f,name\n", "\n", ""] {
        assert_eq!(warning_kinds(&with_map(map)), [WarningKind::Unreadable]);
    }
}

/// `old` is at 0x1000 from time 10, and moves to 0x2000 at 20. `new` takes its place at 30. The
/// last record is unfinished.
fn dump(endian: Endian) -> Vec<u8> {
    let number = |value: u64, len: usize| match endian {
        Endian::Little => value.to_le_bytes()[..len].to_vec(),
        Endian::Big => value.to_be_bytes()[8 - len..].to_vec(),
    };
    let record = |kind, time, words: &[u64], rest: &[u8]| {
        let size = 16 + 8 * words.len() + rest.len();
        let start = [number(kind, 4), number(size as u64, 4), number(time, 8)];
        let words = words.iter().flat_map(|&word| number(word, 8));
        [start.concat(), words.collect(), rest.to_vec()].concat()
    };
    [
        [0x4a69_5444, 1, 40, 62, 0, PID, 0, 0, 0, 0]
            .map(|word| number(word.into(), 4))
            .concat(),
        record(2, 9, &[0x1000, 0], b"lines"),
        record(0, 10, &[0, 0x1000, 0x1000, 8, 1], b"old\0its code"),
        record(1, 20, &[0, 0x2000, 0x1000, 0x2000, 8, 1], b""),
        record(0, 30, &[0, 0x1000, 0x1000, 8, 2], b"new\0its code"),
        record(0, 40, &[0, 0x1000, 0x1000, 8, 3], b"cut\0its code")[..30].to_vec(),
    ]
    .concat()
}

fn with_dump(bytes: &[u8], is_monotonic: bool) -> (Vec<String>, Vec<WarningKind>) {
    let later = SystemTime::now() + Duration::from_secs(3600);
    let (mut recording, root) = with_functions(Options::new().recorded_before(later), &[]);
    fs::write(root.path().join("jit-7.dump"), bytes).unwrap();
    let attr = attr(SampleFlag::empty());
    let attr = if is_monotonic { attr.clockid(1) } else { attr };
    let attr = attr.to_bytes(Endian::NATIVE);
    let attr = AttrView::new(&attr, Endian::NATIVE).unwrap();
    let event = recording
        .profiler
        .add_event(Event::with_attr("cycles", attr));
    recording
        .event(event)
        .map(1 << 30, 0x1000, 0, "/jit-7.dump");
    recording.at(15).sample(1, &[0x1004]);
    recording.at(25).sample(10, &[0x2004]);
    recording.at(35).sample(100, &[0x1004]);
    let profile = recording.finish();
    let mut stacks = folded(&profile.view(event));
    stacks.sort();
    (stacks, warning_kinds(&profile))
}

#[test]
fn a_jitdump_names_what_was_at_an_address_at_the_time() {
    for endian in [Endian::Little, Endian::Big] {
        let (stacks, warnings) = with_dump(&dump(endian), true);
        assert_eq!(stacks, ["app;new 100", "app;old 11"]);
        assert_eq!(warnings, []);
    }
}

#[test]
fn without_the_jitdumps_clock_a_reused_address_has_no_name() {
    let (stacks, warnings) = with_dump(&dump(Endian::NATIVE), false);
    assert_eq!(stacks, ["app;old 10", "app;perf-100.map+0x1004 101"]);
    assert_eq!(warnings, [WarningKind::Mismatch]);
}

#[test]
fn a_damaged_jitdump_still_gives_a_profile() {
    let whole = dump(Endian::NATIVE);
    assert_eq!(with_dump(&whole[1..], true).1, [WarningKind::Unreadable]);
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] = if at % 3 == 0 { 0 } else { 0xff };
        assert_ne!(with_dump(&damaged, true).0.len(), 0);
    }
}

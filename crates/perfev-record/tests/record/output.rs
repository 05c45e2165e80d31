//! The serialised form, which must not change, and the text forms.

use perfev_record::{Endian, Printable, RawRecord, Record, Text};
use serde_json::json;
use serde_test::{Configure, Token, assert_ser_tokens};

use crate::samples::every_field;
use crate::support::{Attr, Bytes, parse, view};

#[test]
fn a_sample_serialises_under_stable_keys() {
    let (layout, bytes) = every_field(Endian::Little);
    let expected = json!({
        "type": "SAMPLE", "cpu_mode": "user", "pid": 10, "tid": 11, "time": 12, "cpu": 3,
        "id": 77, "stream_id": 78, "ip": "0x1000", "exact_ip": true, "addr": "0x2000", "period": 13,
        "read": {
            "time_enabled": 900, "time_running": 800,
            "values": [{"value": 14, "id": 77, "lost": 15}],
        },
        "callchain": [
            {"context": "kernel", "addresses": ["0xffffffff81000000"]},
            {"context": "user", "addresses": ["0x1000"]},
        ],
        "raw": "72617721",
        "branch_stack": {"hardware_index": 31, "entries": [{
            "from": "0x30", "to": "0x40", "mispredicted": true, "predicted": false,
            "in_transaction": false, "abort": false, "cycles": 500, "kind": "call",
            "counters": "0x21",
        }]},
        "regs_user": {"abi": "64", "mask": "0x180", "values": ["0x7000", "0x1000"]},
        "stack_user": {"capacity": 8, "data": "737461636b"},
        "weight": {"value": 16},
        "data_source": {
            "bits": "0x200000142", "operation": ["LOAD"], "level_flags": ["HIT", "L1"],
            "level": "l1", "remote": false, "snoop": [], "lock": [], "tlb": [], "blocked": [],
        },
        "transaction": {"flags": ["TRANSACTION", "SYNC"], "abort_code": 7},
        "regs_intr": {"abi": "32", "mask": "0x1", "values": ["0xaa"]},
        "phys_addr": "0x5000", "cgroup": 18, "data_page_size": 4096, "code_page_size": 2097152,
        "aux": "6175786279746573",
    });
    assert_eq!(
        serde_json::to_value(parse(&layout, &bytes).unwrap()).unwrap(),
        expected
    );
}

#[test]
fn a_hostile_name_stays_text_in_every_form() {
    let layout = Attr::default().layout(Endian::Little);
    let body = Bytes::new(Endian::Little)
        .u32s(&[u32::MAX.into(), 2])
        .raw(b"\x1b[2J\n\"\xff\0");
    let bytes = body.record(3, 1);
    let record = parse(&layout, &bytes).unwrap();
    let name = r#""\x1b[2J\x0a\"\xff""#;
    assert_eq!(
        record.to_string(),
        format!("COMM cpu_mode=kernel pid=-1 tid=2 name={name} exec=false")
    );
    assert_eq!(
        format!("{record:?}"),
        format!(
            "Record {{ type: COMM, cpu_mode: kernel, pid: -1, tid: 2, name: {name}, exec: false }}"
        )
    );
    assert_eq!(
        serde_json::to_value(record).unwrap()["name"],
        "\x1b[2J\n\"\\xff"
    );
    assert_eq!(Text::new("é\u{9b}".as_bytes()).to_string(), "é\\u{9b}");
    assert_eq!(format!("{:>4}|", Text::new(b"sh\0junk")), "  sh|");
}

#[test]
fn direction_marks_and_line_separators_are_escaped_in_every_form() {
    for c in "\u{202e}\u{2066}\u{61c}\u{200f}\u{2028}\u{200b}\u{85}\u{ffff}".chars() {
        let (name, shown) = (format!("é{c}"), format!("é\\u{{{:x}}}", u32::from(c)));
        let text = Text::new(name.as_bytes());
        assert_eq!(text.to_string(), shown);
        assert_eq!(format!("{text:?}"), format!("\"{shown}\""));
        assert_eq!(Printable::new(&name).to_string(), shown);
        assert_eq!(Printable::new(&name).to_cow(), shown);
        assert_eq!(json!(text), name);
    }
    let plain = "naïve <a>\\\"b\" 名前 שם";
    assert_eq!(Printable::new(plain).to_string(), plain);
}

#[test]
fn escaped_text_is_padded_and_cut_as_a_string_is() {
    let (name, shown) = (Printable::new("é\n"), r"é\n");
    assert_eq!(
        format!("{name:6}|{name:>6}|{name:*^6}|{name:.2}|{name:1}"),
        format!("{shown:6}|{shown:>6}|{shown:*^6}|{shown:.2}|{shown:1}")
    );
}

#[test]
fn text_equals_only_the_same_string() {
    let text = Text::new(b"sh\0");
    assert_eq!(
        [text == "sh", text == *"sh", text == "s", text == *"s"],
        [true, true, false, false]
    );
    assert_eq!(text.as_ref(), b"sh");
}

#[test]
fn a_samples_parts_serialise_and_print_alone() {
    let (layout, bytes) = every_field(Endian::Big);
    let sample = view!(Sample, layout, bytes);
    assert_eq!(json!(sample), json!(Record::Sample(sample)));
    let frame = sample.callchain().unwrap().frames().last();
    assert_eq!(
        json!(frame),
        json!({"context": "user", "address": "0x1000"})
    );
    assert_eq!(
        format!("{:?}", sample.read().unwrap()),
        "ReadValues { time_enabled: 900, time_running: 800, values: [{value: 14, id: 77, lost: 15}] }"
    );
    let line = Record::Sample(sample).to_string();
    assert!(
        line.contains(" regs_user={abi=64 mask=0x180 values=[0x7000,0x1000]} "),
        "{line}"
    );
}

#[test]
fn long_bytes_are_summarised_for_people_only() {
    let layout = Attr::default().layout(Endian::Big);
    for (len, shown) in [
        (0, "<0 bytes>"),
        (64, &"a5".repeat(64)),
        (65, "<65 bytes>"),
        (300, "<300 bytes>"),
    ] {
        let bytes = Bytes::new(Endian::Big)
            .raw(&vec![0xa5; len])
            .record(70, 0x8001);
        let record = parse(&layout, &bytes).unwrap();
        assert_eq!(
            record.to_string(),
            format!("70 cpu_mode=kernel misc=0x8001 body={shown}")
        );
        assert_eq!(
            json!(record),
            json!({"type": "70", "cpu_mode": "kernel", "misc": "0x8001", "body": "a5".repeat(len)})
        );
    }
}

#[test]
fn binary_formats_get_lengths_integers_and_bytes() {
    let bytes = Bytes::new(Endian::Big).raw(b"\xff\0").record(70, 2);
    assert_ser_tokens(
        &RawRecord::new(&bytes, Endian::Big).unwrap().compact(),
        &[
            Token::Map { len: Some(4) },
            Token::Str("type"),
            Token::Str("70"),
            Token::Str("cpu_mode"),
            Token::Str("user"),
            Token::Str("misc"),
            Token::U64(2),
            Token::Str("body"),
            Token::Bytes(b"\xff\0"),
            Token::MapEnd,
        ],
    );
    assert_ser_tokens(&Text::new(b"a\xff").compact(), &[Token::Bytes(b"a\xff")]);
}

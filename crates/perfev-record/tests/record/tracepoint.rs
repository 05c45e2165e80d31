//! Tracepoint formats and payloads.

use std::fmt::Write;

use perfev_record::tracepoint::{Format, Value};
use perfev_record::{Endian, ParseErrorKind};
use perfev_testkit::{Need, corpus, require};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;
use serde_test::{Configure, Token, assert_ser_tokens};

use crate::support::{BOTH, Bytes, seeded};

/// The text of a format whose fields are given as declaration, size and sign, without gaps.
fn text(fields: &[(&str, usize, bool)]) -> String {
    let mut text = String::from("name: probe\nID: 7\nformat:\n");
    let mut offset = 0;
    for &(declaration, size, signed) in fields {
        let signed = u8::from(signed);
        writeln!(
            text,
            "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};"
        )
        .unwrap();
        offset += size;
    }
    text + "\nprint fmt: \"a: %d\n\", REC->a\n"
}

fn format(fields: &[(&str, usize, bool)]) -> Format {
    text(fields).parse().unwrap()
}

#[test]
fn each_kind_of_field_decodes_in_either_byte_order() {
    let format = format(&[
        ("int common_pid", 4, true),
        ("long state", 4, true),
        ("const char * name", 4, false),
        ("char comm[TASK_COMM_LEN]", 4, true),
        ("s16 grid[2][2]", 8, true),
        ("u8 mac[1 + 2]", 3, false),
        ("char letter", 1, true),
        ("struct pair both", 4, false),
        ("__data_loc char[] path", 4, false),
        ("__rel_loc unsigned long[] mask", 4, false),
        ("char rest[]", 0, false),
    ]);
    for endian in BOTH {
        let bytes = Bytes::new(endian)
            .u32s(&[99, 0xffff_fffe, 0xc000_1000])
            .raw(b"a\x1b\0x")
            .u16s(&[1, 0xffff, 3, 4])
            .raw(&[0xaa, 0xbb, 0xcc, b'A', 1, 2, 3, 4])
            .u32s(&[3 << 16 | 43, 8 << 16 | 6])
            .raw(b"hi\0/x\0")
            .u32s(&[5, 6])
            .bytes;
        let payload = format.decode(&bytes, endian).unwrap();
        assert_eq!(
            payload.to_string(),
            "state=-2 name=0xc0001000 comm=a\\x1b grid=[1,-1,3,4] mac=aabbcc letter=65 \
             both=01020304 path=/x mask=[5,6] rest=hi"
        );
        let expected = json!({
            "state": -2, "name": "0xc0001000", "comm": "a\x1b", "grid": [1, -1, 3, 4],
            "mac": "aabbcc", "letter": 65, "both": "01020304", "path": "/x", "mask": [5, 6],
            "rest": "hi",
        });
        assert_eq!(serde_json::to_value(payload).unwrap(), expected);
        assert!(
            payload
                .common()
                .map(|(field, value)| (field.name(), value))
                .eq([("common_pid", Value::Signed(99))])
        );
        assert_eq!(
            payload.get("state").map(|v| (v.as_i64(), v.as_u64())),
            Some((Some(-2), None))
        );
        let path = payload.get("path").unwrap().as_text().unwrap();
        assert_eq!(path.as_ptr(), bytes[43..].as_ptr());

        for len in 0..bytes.len() {
            let error = format.decode(&bytes[..len], endian).unwrap_err();
            assert_eq!(error.kind(), ParseErrorKind::Malformed);
        }
    }
}

#[test]
fn an_array_of_longs_stays_bytes_until_their_size_is_known() {
    let mut format = format(&[("__data_loc unsigned long[] mask", 4, false)]);
    let bytes = Bytes::new(Endian::Little).u32s(&[8 << 16 | 4, 1, 0]).bytes;
    let shown = |format: &Format| format.decode(&bytes, Endian::Little).unwrap().to_string();
    assert_eq!(shown(&format), "mask=0100000000000000");
    format.set_long_size(4);
    assert_eq!(shown(&format), "mask=[1,0]");
    format.set_long_size(8);
    assert_eq!(shown(&format), "mask=[1]");
}

#[test]
fn a_format_keeps_what_the_kernel_wrote() {
    let text = "name: wake\nID: 42\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\
        \tfield:short common_pid;\toffset:2;\tsize:2;\tsigned:1;\n\n\
        \tfield:char comm[4];\toffset:4;\tsize:4;\tsigned:0;\n\
        \tfield:int prio;\toffset:8;\tsize:4;\tsigned:1;\n\n\
        print fmt: \"%s\", REC->comm\n";
    let format = Format::parse(text).unwrap();
    assert_eq!(format.to_string(), text);
    let field = |name, c_type, offset, size, signed| json!({"name": name, "c_type": c_type, "offset": offset, "size": size, "signed": signed});
    let expected = json!({"name": "wake", "id": 42, "print_format": "\"%s\", REC->comm", "fields": [
        field("common_type", "unsigned short", 0, 2, false),
        field("common_pid", "short", 2, 2, true),
        field("comm", "char", 4, 4, false),
        field("prio", "int", 8, 4, true),
    ]});
    assert_eq!((json!(format), format.id()), (expected, 42));
    assert!(
        format
            .fields()
            .iter()
            .map(|field| field.is_signed())
            .eq([false, true, false, true])
    );

    let payload = format
        .decode(b"\0\0\0\0sh\0\0\0\0\0\x05", Endian::Big)
        .unwrap();
    assert_eq!(
        format!("{payload:?}"),
        r#"wake { comm: Text("sh"), prio: Signed(5) }"#
    );
    assert_eq!(payload.format(), &format);
}

#[test]
fn only_the_leading_fields_are_common() {
    let format = format(&[
        ("u8 common_flags", 1, false),
        ("u8 a", 1, false),
        ("u8 common_b", 1, false),
    ]);
    let payload = format.decode(&[1, 2, 3], Endian::Big).unwrap();
    assert_eq!(payload.to_string(), "a=2 common_b=3");
    assert_ser_tokens(
        &payload.readable(),
        &[
            Token::Map { len: Some(2) },
            Token::Str("a"),
            Token::U64(2),
            Token::Str("common_b"),
            Token::U64(3),
            Token::MapEnd,
        ],
    );
}

/// How the last field shows, when the payload's bytes count up from 1 and are big-endian.
fn last_field(fields: &[(&str, usize, bool)]) -> String {
    let format = format(fields);
    let start = format.fields().last().unwrap().offset();
    let bytes = [vec![0; start], (1..=8).collect()].concat();
    let payload = format.decode(&bytes, Endian::Big).unwrap();
    payload.iter().last().unwrap().1.to_string()
}

#[test]
fn an_elements_width_follows_from_the_count_or_the_type() {
    const BYTES: &str = "0102030405060708";
    const SHORTS: &str = "[258,772,1286,1800]";
    const INTS: &str = "[16909060,84281096]";
    const LONG: &str = "[72623859790382856]";
    for (declaration, size, signed, expected) in [
        ("s8 a[]", 0, true, "[1,2,3,4,5,6,7,8]"),
        ("unsigned char a[]", 0, false, BYTES),
        ("const unsigned short a[]", 0, false, SHORTS),
        ("unsigned a[]", 0, false, INTS),
        ("__u32 a[N]", 8, false, INTS),
        ("long long a[]", 0, true, LONG),
        ("size_t a[]", 0, false, BYTES),
        ("mystery_t a[]", 0, false, BYTES),
        ("mystery_t a[4]", 8, false, SHORTS),
        ("mystery_t a[sizes[0]]", 8, false, BYTES),
        ("u32[2] a", 8, false, INTS),
        ("u32 a[0]", 0, false, INTS),
        ("u32 a[0]", 8, false, INTS),
        ("u16 a[2]", 0, false, SHORTS),
        ("u32 a[N]", 6, false, "010203040506"),
        ("char * a[2]", 8, false, "[0x1020304,0x5060708]"),
        ("struct page * a", 4, false, "0x1020304"),
        ("union u a", 4, false, "01020304"),
        ("struct pair a[2]", 8, false, BYTES),
        ("u24 a", 3, false, "010203"),
        // The size of one element, as some old kernels state it.
        ("nid_t a[3]", 4, false, "[16909060]"),
    ] {
        assert_eq!(
            last_field(&[(declaration, size, signed)]),
            expected,
            "{declaration}"
        );
    }
    // Only a lone long or pointer shows the kernel's word size.
    for (before, size, expected) in [
        ("void * p", 4, INTS),
        ("size_t n", 8, LONG),
        ("long n", 2, BYTES),
        ("long n[2]", 8, BYTES),
        ("long long n", 8, BYTES),
        ("int n", 4, BYTES),
        ("__data_loc long[] n", 4, BYTES),
    ] {
        let fields = [(before, size, false), ("unsigned long a[]", 0, false)];
        assert_eq!(last_field(&fields), expected, "{before}");
    }
}

#[test]
fn a_sign_that_is_not_stated_follows_from_the_type() {
    for (declaration, signed) in [
        ("int a", true),
        ("pid_t a", true),
        ("unsigned int a", false),
        ("u32 a", false),
        ("int * a", false),
    ] {
        let text = text(&[(declaration, 4, false)]).replace("\tsigned:0;", "");
        assert_eq!(
            Format::parse(&text).unwrap().fields()[0].is_signed(),
            signed,
            "{declaration}"
        );
    }
}

#[test]
fn arrays_are_indexed_and_compare_by_their_elements() {
    let format = format(&[("u16 a[]", 0, false)]);
    let array = |bytes, endian| {
        let payload = format.decode(bytes, endian).unwrap();
        payload.get("a").unwrap().as_array().unwrap()
    };
    let a = array(&[0, 1, 0, 2, 9], Endian::Big);
    assert_eq!(
        (a.len(), a.get(1), a.get(2)),
        (2, Some(Value::Unsigned(2)), None)
    );
    assert_eq!(a.as_bytes(), [0, 1, 0, 2, 9]);
    assert!(!a.is_empty() && array(&[], Endian::Big).is_empty());
    assert_eq!(a, array(&[1, 0, 2, 0], Endian::Little));
    assert_ne!(a, array(&[1, 0, 2, 0], Endian::Big));
}

#[test]
fn a_fields_bytes_are_shown_however_many() {
    assert_eq!(Value::Bytes(&[0xab; 65]).to_string(), "ab".repeat(65));
}

#[test]
fn numbers_convert_only_where_they_fit() {
    for (value, unsigned, signed) in [
        (Value::Unsigned(7), Some(7), Some(7)),
        (Value::Signed(7), Some(7), Some(7)),
        (Value::Pointer(u64::MAX), Some(u64::MAX), None),
        (Value::Bytes(&[7]), None, None),
    ] {
        assert_eq!((value.as_u64(), value.as_i64()), (unsigned, signed));
    }
}

#[test]
fn a_format_may_be_as_long_as_the_limit() {
    let text = text(&[("int a", 4, true)]);
    assert!(Format::parse(&(" ".repeat((1 << 20) - text.len()) + &text)).is_ok());
}

#[test]
fn line_endings_and_spacing_do_not_matter() {
    let clean = text(&[("unsigned int a", 4, false)]).replace("%d\n", "%d");
    for variant in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean
            .replace('\t', "    ")
            .replace("unsigned int", "unsigned  int"),
        format!("\u{feff}\n{}\0", clean.trim_end()),
        clean.replace("\tsigned:0;", ""),
    ] {
        assert_eq!(
            Format::parse(&variant),
            Format::parse(&clean),
            "{variant:?}"
        );
    }
}

#[test]
fn bad_text_is_refused_with_its_line_and_cause() {
    let good = text(&[("int a", 4, true)]);
    for (text, line, message) in [
        (String::new(), None, "`name:` is missing"),
        (good.replace("ID: 7", ""), None, "`ID:` is missing"),
        (
            good.replace("ID: 7", "ID: seven"),
            Some(2),
            "`ID:` needs a decimal number",
        ),
        (
            good.replace("format:", "name: other"),
            Some(3),
            "a second `name:`",
        ),
        (
            good.replace("format:", "hello"),
            Some(3),
            "expected `name:`",
        ),
        (good.replace("int a", "a"), Some(4), "a C type and a name"),
        (
            good.replace("int a", "int a]"),
            Some(4),
            "a C type and a name",
        ),
        (
            good.replace("int a", "int \x1ba"),
            Some(4),
            "control character",
        ),
        (good.replace("size:4;", ""), Some(4), "`size:` is missing"),
        (
            good.replace("offset:0", "offset:99999999999"),
            Some(4),
            "`offset:` needs",
        ),
        (
            text(&[("__data_loc char[] a", 2, false)]),
            Some(4),
            "has 4 bytes",
        ),
        (
            text(&[("int a", 4, true); 4097]),
            Some(4100),
            "limit of 4096 fields",
        ),
        (
            " ".repeat(Format::MAX_TEXT + 1),
            None,
            "limit of 1048576 bytes",
        ),
    ] {
        let error = Format::parse(&text).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!(error.line(), line, "{error}");
    }
}

#[test]
fn real_formats_parse_and_type_their_fields() {
    require!(Need::Corpus);
    let folder = corpus().unwrap().join("tracefs-formats");
    let load = |name: &std::path::Path| {
        let text = std::fs::read_to_string(folder.join(name)).unwrap();
        let format = Format::parse(&text).unwrap();
        assert_eq!(format.fields().len(), text.matches("field:").count());
        assert_eq!(Format::parse(&format.to_string()).as_ref(), Ok(&format));
        format
    };
    for entry in std::fs::read_dir(&folder).unwrap() {
        let format = load(&entry.unwrap().path());
        assert!(
            format.decode(&[0; 256], Endian::Little).is_ok() && format.print_format().is_some()
        );
    }

    let own = || Bytes::new(Endian::Little).u64s(&[0]);
    let comm = |name: &str| format!("{name:\0<16}").into_bytes();
    for (name, payload, expected) in [
        (
            "arm32-3.10-sys_enter",
            own().u32s(&[4, 1, 2, 3, 4, 5, 6]),
            "id=4 args=[1,2,3,4,5,6]",
        ),
        (
            "arm64-4.4-sys_enter",
            own().u64s(&[u64::MAX, 1, 2, 3, 4, 5, 6]),
            "id=-1 args=[1,2,3,4,5,6]",
        ),
        (
            "arm32-3.4-print",
            own().u32s(&[0, 16]).raw(b"hello\0"),
            "ip=16 buf=hello",
        ),
        (
            "arm64-5.10-print",
            own().u64s(&[16]).raw(b"hello\0"),
            "ip=16 buf=hello",
        ),
        (
            "arm32-3.10-sched_process_exec",
            own().u32s(&[4 << 16 | 20, 5, 6]).raw(b"/sh\0"),
            "filename=/sh pid=5 old_pid=6",
        ),
        (
            "arm64-5.10-thermal_power_cpu_get_power",
            own()
                .u32s(&[8 << 16 | 48, 0])
                .u64s(&[300])
                .u32s(&[8 << 16 | 56, 0])
                .u64s(&[2])
                .u32s(&[9, 0])
                .u64s(&[15])
                .u32s(&[70, 80]),
            "cpumask=[15] freq=300 load=[70,80] load_len=2 dynamic_power=9",
        ),
        (
            "x86_64-6.3-sched_switch",
            own()
                .raw(&comm("sh"))
                .u32s(&[5, 120])
                .u64s(&[1])
                .raw(&comm("cat"))
                .u32s(&[6, 110]),
            "prev_comm=sh prev_pid=5 prev_prio=120 prev_state=1 next_comm=cat next_pid=6 next_prio=110",
        ),
    ] {
        let format = load(format!("{name}.format").as_ref());
        assert_eq!(
            format
                .decode(&payload.bytes, Endian::Little)
                .unwrap()
                .to_string(),
            expected
        );
    }
}

/// A field's width, sign, storage (scalar, array, `__data_loc`, `__rel_loc`) and values.
type Generated = (usize, bool, u8, Vec<u64>);

fn fields() -> impl Strategy<Value = Vec<Generated>> {
    let width = prop_oneof![Just(2), Just(4), Just(8)];
    vec(
        (width, any::<bool>(), 0..4_u8, vec(any::<u64>(), 1..5)),
        1..10,
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn generated_formats_and_payloads_round_trip(fields in fields(), big in any::<bool>()) {
        let endian = if big { Endian::Big } else { Endian::Little };
        let declared: Vec<_> = fields.iter().enumerate().map(|(i, (width, signed, storage, values))| {
            let ty = format!("{}{}", if *signed { 's' } else { 'u' }, width * 8);
            match storage {
                0 => (format!("{ty} f{i}"), *width, *signed),
                1 => (format!("{ty} f{i}[{}]", values.len()), width * values.len(), *signed),
                2 => (format!("__data_loc {ty}[] f{i}"), 4, *signed),
                _ => (format!("__rel_loc {ty}[] f{i}"), 4, *signed),
            }
        }).collect();
        let format = format(&declared.iter().map(|(text, size, signed)| (&**text, *size, *signed)).collect::<Vec<_>>());
        prop_assert_eq!(Format::parse(&format.to_string()), Ok(format.clone()));

        let fixed_size: usize = declared.iter().map(|field| field.1).sum();
        let (mut fixed, mut dynamic) = (Bytes::new(endian), Bytes::new(endian));
        for (width, _, storage, values) in &fields {
            fixed = match storage {
                0 => fixed.ints(*width, &values[..1]),
                1 => fixed.ints(*width, values),
                _ => {
                    let base = if *storage == 2 { 0 } else { fixed.bytes.len() + 4 };
                    let locator = (width * values.len()) << 16 | (fixed_size + dynamic.bytes.len() - base);
                    dynamic = dynamic.ints(*width, values);
                    fixed.u32s(&[locator as u64])
                }
            };
        }
        let bytes = fixed.raw(&dynamic.bytes).bytes;
        let payload = format.decode(&bytes, endian)?;
        prop_assert_eq!(payload.iter().count(), fields.len());
        for ((_, found), (width, signed, storage, values)) in payload.iter().zip(&fields) {
            let mut expected = values.iter().map(|&value| match (width, signed) {
                (2, true) => Value::Signed((value as i16).into()),
                (4, true) => Value::Signed((value as i32).into()),
                (_, true) => Value::Signed(value as i64),
                (_, false) => Value::Unsigned(value & (u64::MAX >> (64 - 8 * width))),
            });
            match storage {
                0 => prop_assert_eq!(Some(found), expected.next()),
                _ => prop_assert!(found.as_array().unwrap().iter().eq(expected), "{:?}", found),
            }
        }
    }
}

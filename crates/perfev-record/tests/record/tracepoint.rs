//! Tracepoint formats and payloads.

use std::fmt::Write;

use perfev_record::tracepoint::{Format, Value};
use perfev_record::{Endian, ParseErrorKind};
use perfev_testkit::{Need, corpus, require};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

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

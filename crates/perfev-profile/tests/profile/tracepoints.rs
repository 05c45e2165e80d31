//! Tracepoint fields by their `print fmt`. Expected text is what C and the kernel's `printk` give.

use perfev_profile::TracepointPrinter;
use perfev_record::Endian;
use perfev_record::tracepoint::Format;
use proptest::prelude::*;

fn print(print_format: &str) -> String {
    let format = Format::parse(&format!(
        "name: test\nID: 1\nformat:
        field:int minus; offset:0; size:4; signed:1;
        field:unsigned int ones; offset:4; size:4; signed:0;
        field:u8 bytes[6]; offset:8; size:6; signed:0;
        field:u16 state; offset:14; size:2; signed:0;
        field:__data_loc char[] name; offset:16; size:4; signed:0;
        print fmt: {print_format}"
    ));
    let data =
        b"\xfe\xff\xff\xff\xff\xff\xff\xff\x0a\x00\x00\x01\xab\xcd\x0b\x01\x14\x00\x04\x00a\x1bb\0";
    let Ok(format) = format else {
        return String::new();
    };
    let payload = format.decode(data, Endian::Little).unwrap();
    TracepointPrinter::new(&format).print(&payload, |_| None)
}

#[test]
fn expressions_and_conversions_follow_c_and_the_kernel() {
    for (print_format, expected) in [
        (
            r#""%d %u %lx %hhx", REC->minus, REC->minus, REC->minus, REC->minus"#,
            "-2 4294967294 fffffffffffffffe fe",
        ),
        (
            r#""%04d|%-4u|%#06x|%.3u%%", REC->minus, 7, 255, 5"#,
            "-002|7   |0x00ff|005%",
        ),
        (r#""%d %d", REC->ones == -1, REC->minus < 1U"#, "1 0"),
        (
            r#""%d %u", 1 + 2 * 3 << 1 | 1, ((u8)(REC->state)) >> 1"#,
            "15 5",
        ),
        (
            r#""%s%c", REC->state & (1 << 8) ? "R" "+" : "", !REC->state ? 'y' : 'n'"#,
            "R+n",
        ),
        (
            r#""%s", __print_flags(REC->state, "|", { 3, "AB" }, { 1, "A" }, { GONE, "G" }, { (( gfp_t)8u), "D" })"#,
            "AB|D|0x100",
        ),
        (
            r#""%s %s", __print_symbolic(REC->minus, { -2, "TWO" }), __print_symbolic(9, { 1, "ONE" })"#,
            "TWO 0x9",
        ),
        (
            r#""%pI4 %pM [%*phD] %u", REC->bytes, REC->bytes, 2, REC->bytes, REC->bytes[4]"#,
            "10.0.0.1 0a:00:00:01:ab:cd [0a-00] 171",
        ),
        (
            r#""%s %p %ps\n", __get_str(name), (void *)0, (void *)REC->state"#,
            r"a\u{1b}b (nil) 0x10b",
        ),
        (
            r#""page=%p n=%d", vmemmap_base + REC->state, 1 / 0"#,
            "page=?(state=267) n=?",
        ),
    ] {
        assert_eq!(print(print_format), expected, "{print_format}");
    }
}

#[test]
fn a_format_that_cannot_be_followed_gives_names_and_values() {
    let deep = format!(r#""%d", {}1{}"#, "(".repeat(100_000), ")".repeat(100_000));
    let long = format!(r#""%d", 1{}"#, "+REC->state".repeat(50_000));
    assert_eq!([print(&deep), print(&long)], ["?", "?(state=267)"]);
    for print_format in [r#""%d %d", 1"#, r#""open"#, "REC->state"] {
        assert!(
            print(print_format).starts_with("minus=-2 ones="),
            "{print_format}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_format_prints_one_line(
        conversion in "%[-0#]?(\\*|999999999999)?(\\.\\*)?(ll|hh)?[dxscpé](S|M|I6c|h)?",
        argument in "(REC->(minus|bytes|name)|-?[0-9]{1,20}|[-+*/%<>~!?:,()\\[\\]]|<<|__print_hex\\(|\\(s8\\)){0,8}",
    ) {
        let text = print(&format!("\"{conversion}\", {argument}"));
        prop_assert!(text.len() < 1000 && !text.contains(char::is_control));
    }
}

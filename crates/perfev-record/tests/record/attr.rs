//! Stored attrs of every size and byte order.

use perfev_record::*;
use serde_json::json;

use crate::support::{Attr, BOTH, Bytes};

/// An attr of Linux 7.3 with a different value in each field.
fn full(endian: Endian) -> Vec<u8> {
    // disabled, exclude_kernel, freq, precise_ip, use_clockid and defer_output.
    let flags = [
        (1, 1),
        (4, 0),
        (1, 1),
        (4, 0),
        (1, 1),
        (4, 0),
        (2, 1),
        (8, 0),
        (1, 1),
        (13, 0),
        (1, 1),
    ];
    let aux_pause = if endian == Endian::Little { 2 } else { 1 << 30 };
    Bytes::new(endian)
        .u32s(&[4, 176])
        .u64s(&[0xc0, 999, 0b111, 0b100])
        .bitfields(&flags)
        .u32s(&[5, 6])
        .u64s(&[7, 8, 1 << 3, 0xff])
        .u32s(&[8192, 4])
        .u64s(&[0xf])
        .u32s(&[9])
        .u16s(&[127, 0])
        .u32s(&[10, aux_pause])
        .u64s(&[11, 12, 13])
        .u16s(&[1, 2, 3, 0])
        .u32s(&[4, 5])
        .u64s(&[6, 7])
        .bytes
}

#[test]
fn every_field_is_read_in_either_byte_order() {
    for endian in BOTH {
        let bytes = full(endian);
        let a = AttrView::new(&bytes, endian).unwrap();
        let wide = [
            a.config(),
            a.config1(),
            a.config2(),
            a.config3(),
            a.config4(),
            a.sig_data(),
        ];
        assert_eq!(wide, [0xc0, 7, 8, 12, 13, 11]);
        let narrow = [
            a.event_type(),
            a.bp_type(),
            a.aux_watermark(),
            a.aux_sample_size(),
            a.aux_action(),
        ];
        assert_eq!(narrow, [4, 6, 9, 10, 2]);
        assert_eq!((a.sample_period(), a.sample_frequency()), (None, Some(999)));
        assert_eq!(
            a.sample_type(),
            SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME
        );
        assert_eq!(
            (a.read_format(), a.branch_sample_type()),
            (ReadFormat::ID, SampleBranchFlag::ANY)
        );
        let names = a.flags().iter_names().map(|(name, _)| name);
        assert!(names.eq([
            "DISABLED",
            "EXCLUDE_KERNEL",
            "FREQ",
            "USE_CLOCKID",
            "DEFER_OUTPUT"
        ]));
        assert_eq!(
            (a.precise_ip(), a.clockid(), a.sample_max_stack()),
            (1, Some(4), 127)
        );
        assert_eq!((a.wakeup_events(), a.wakeup_watermark()), (Some(5), None));
        assert_eq!(
            (
                a.sample_regs_user(),
                a.sample_regs_intr(),
                a.sample_stack_user()
            ),
            (0xff, 0xf, 8192)
        );

        let mut twin = vec![0xff; 3];
        a.encode(endian.swapped(), 176, &mut twin).unwrap();
        assert_eq!(twin[3..], full(endian.swapped()));
    }
}

#[test]
fn an_attr_serialises_under_stable_keys() {
    for endian in BOTH {
        let expected = json!({
            "type": 4, "size": 176, "config": "0xc0", "sample_frequency": 999,
            "sample_type": ["IP", "TID", "TIME"], "read_format": ["ID"],
            "flags": ["DISABLED", "EXCLUDE_KERNEL", "FREQ", "USE_CLOCKID", "DEFER_OUTPUT"],
            "precise_ip": 1, "wakeup_events": 5, "bp_type": 6, "config1": "0x7", "config2": "0x8",
            "branch_sample_type": ["ANY"], "sample_regs_user": "0xff", "sample_stack_user": 8192,
            "clockid": 4, "sample_regs_intr": "0xf", "aux_watermark": 9, "sample_max_stack": 127,
            "aux_sample_size": 10, "aux_action": 2, "sig_data": "0xb", "config3": "0xc",
            "config4": "0xd", "sample_simd_regs_enabled": 1, "sample_simd_pred_reg_qwords": 2,
            "sample_simd_vec_reg_qwords": 3, "sample_simd_pred_reg_intr": "0x4",
            "sample_simd_pred_reg_user": "0x5", "sample_simd_vec_reg_intr": "0x6",
            "sample_simd_vec_reg_user": "0x7",
        });
        assert_eq!(
            json!(AttrView::new(&full(endian), endian).unwrap()),
            expected
        );

        // watermark and precise_ip.
        let oldest = Bytes::new(endian)
            .u32s(&[1, 0])
            .u64s(&[2, 10, 0, 0])
            .bitfields(&[(14, 0), (1, 1), (2, 2)])
            .u32s(&[4096, 0, 0, 0]);
        let expected = json!({
            "type": 1, "size": 64, "config": "0x2", "sample_period": 10, "sample_type": [],
            "read_format": [], "flags": ["WATERMARK"], "precise_ip": 2, "wakeup_watermark": 4096,
        });
        assert_eq!(
            json!(AttrView::new(&oldest.bytes, endian).unwrap()),
            expected
        );
    }
}

#[test]
fn each_setting_needs_the_first_published_size_that_holds_it() {
    for (last, size) in [
        (8, 64),
        (63, 64),
        (64, 72),
        (72, 80),
        (80, 96),
        (96, 104),
        (104, 112),
        (112, 120),
        (120, 128),
        (128, 136),
        (136, 144),
        (144, 176),
        (175, 176),
        (176, 200),
    ] {
        let mut bytes = [0; 200];
        (bytes[4], bytes[last]) = (200, 1);
        let attr = AttrView::new(&bytes, Endian::Little).unwrap();
        assert_eq!(attr.min_size(), size);

        // Only known fields have a known width.
        assert!(attr.encode(Endian::Little, size, &mut Vec::new()).is_ok());
        let swapped = attr.encode(Endian::Big, size, &mut Vec::new());
        assert_eq!(swapped.is_ok(), size <= 176, "{last}");
    }
}

#[test]
fn an_attr_ends_where_its_size_says() {
    for (stored, size) in [(0, 64), (64, 64), (72, 72)] {
        let mut bytes = full(Endian::Little);
        bytes[4] = stored;
        let attr = AttrView::new(&bytes, Endian::Little).unwrap();
        assert_eq!((attr.size(), attr.bytes().len()), (size, size as usize));
        assert_eq!(
            (attr.config2(), attr.sample_regs_user()),
            (if size == 72 { 8 } else { 0 }, 0)
        );
    }
    let mut bytes = full(Endian::Little);
    assert_eq!(
        AttrView::new(&bytes[..63], Endian::Little)
            .unwrap_err()
            .kind(),
        ParseErrorKind::Truncated
    );
    bytes[4] = 8;
    assert_eq!(
        AttrView::new(&bytes, Endian::Little).unwrap_err().kind(),
        ParseErrorKind::BadSize
    );
}

#[test]
fn an_attr_shrinks_only_as_far_as_its_settings_allow() {
    let bytes = Attr {
        regs_user: 1,
        ..Attr::default()
    }
    .bytes(Endian::Big);
    let attr = AttrView::new(&bytes, Endian::Big).unwrap();
    assert_eq!(attr.min_size(), 96);
    let mut out = Vec::new();
    assert!(
        attr.encode(Endian::Big, 80, &mut out)
            .unwrap_err()
            .to_string()
            .contains("need 96")
    );
    for size in [96, 200] {
        out.clear();
        attr.encode(Endian::Little, size, &mut out).unwrap();
        let copy = AttrView::new(&out, Endian::Little).unwrap();
        assert_eq!(
            (out.len(), copy.size(), copy.sample_regs_user()),
            (size as usize, size, 1)
        );
    }
}

#[test]
fn unknown_bits_are_refused_only_where_they_could_move_fields() {
    let layout = |attr: Attr| Layout::from_attr(&attr.bytes(Endian::Little), Endian::Little);
    let newer = Attr {
        read_format: 1 << 5,
        branch_sample_type: 1 << 20,
        ..Attr::default()
    };
    assert!(layout(newer).is_ok());
    for (sample_type, message) in [
        (1 << 25, "sample_type bits 0x2000000"),
        (1 << 4, "read_format bits 0x20"),
        (1 << 11, "branch_sample_type bits 0x100000"),
    ] {
        let error = layout(Attr {
            sample_type,
            ..newer
        })
        .unwrap_err();
        assert_eq!(error.kind(), ParseErrorKind::Unsupported);
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!(layout(Attr::sampling(1 << 14 | 1 << 24)).is_err());
}

#[test]
fn architectures_are_known_by_their_uname() {
    for (name, ip, sp) in [
        ("i686", "ip", "sp"),
        ("armv7l", "pc", "sp"),
        ("arm64", "pc", "sp"),
        ("ppc64le", "nip", "r1"),
        ("s390x", "pc", "r15"),
        ("riscv64", "pc", "sp"),
        ("mips64", "pc", "r29"),
        ("loongarch64", "pc", "r3"),
    ] {
        let arch = Arch::from_name(name).unwrap();
        assert_eq!(
            [arch.ip_register(), arch.sp_register()].map(|n| arch.register_name(n)),
            [Some(ip), Some(sp)]
        );
    }
    assert_eq!(
        Arch::from_name("aarch64").unwrap().register("x29"),
        Some(29)
    );
    assert_eq!(Arch::from_name("vax"), None);
}

#[test]
fn a_layout_shows_what_it_took_from_the_attr() {
    let layout = Layout::from_attr(&full(Endian::Big), Endian::Big).unwrap();
    let text = format!("{layout:?}");
    assert!(
        text.contains("Big") && text.contains("IP | TID | TIME"),
        "{text}"
    );
    assert_eq!(
        json!([Endian::Little, layout.endian()]),
        json!(["little", "big"])
    );
}

//! What the encoder writes, beside bytes assembled by hand.

use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
use perfev_record::*;

use crate::support::{Attr, BOTH, Bytes, view};

fn sample(attr: Attr, fields: SampleFields<'_>) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    let result = Encoder::new(&attr.layout(Endian::Big), &mut out).sample(&fields);
    result.map(|()| out).map_err(|error| error.to_string())
}

fn words(words: &[u64]) -> Result<Vec<u8>, String> {
    Ok(Bytes::new(Endian::Big).u64s(words).sample())
}

#[test]
fn a_built_attr_has_each_setting_where_the_header_puts_it() {
    let builder = AttrBuilder::new(4, 0xc0)
        .flags(AttrFlag::INHERIT)
        .flags(AttrFlag::INHERIT)
        .sample_id_all()
        .sample_type(SampleFlag::TIME)
        .read_format(ReadFormat::LOST)
        .branch_sample_type(SampleBranchFlag::ANY)
        .sample_regs_user(0xff)
        .sample_stack_user(512)
        .clockid(4)
        .sample_regs_intr(0xf);
    for endian in BOTH {
        let expected = |freq| {
            // inherit, freq, sample_id_all and use_clockid.
            let flags = [
                (1, 0),
                (1, 1),
                (8, 0),
                (1, freq),
                (7, 0),
                (1, 1),
                (6, 0),
                (1, 1),
            ];
            Bytes::new(endian)
                .u32s(&[4, 128])
                .u64s(&[0xc0, 99, 4, 16])
                .bitfields(&flags)
                .u64s(&[0, 0, 0, 8, 0xff])
                .u32s(&[512, 4])
                .u64s(&[0xf, 0, 0, 0])
                .bytes
        };
        let by_frequency = builder.clone().sample_frequency(99);
        assert_eq!(by_frequency.to_bytes(endian), expected(1));
        for start in [builder.clone(), by_frequency] {
            assert_eq!(start.sample_period(99).to_bytes(endian), expected(0));
        }
    }
}

#[test]
fn a_sample_has_no_trailer_and_says_whether_its_ip_is_exact() {
    let attr = Attr {
        sample_id_all: true,
        ..Attr::sampling(0b101)
    };
    let body = || Bytes::new(Endian::Big).u64s(&[0x10, 0]);
    for (exact, misc) in [(false, 2), (true, 2 | 1 << 14)] {
        let bytes = body().record(9, misc);
        assert_eq!(
            sample(attr, SampleFields::new().ip(0x10).exact_ip(exact)),
            Ok(bytes.clone())
        );
        let layout = attr.layout(Endian::Big);
        assert_eq!(view!(Sample, layout, bytes).is_exact_ip(), exact);
    }
}

#[test]
fn a_fork_made_up_by_a_tool_is_marked_and_may_have_no_trailer() {
    let layout = Attr::sampling(0b110).layout(Endian::Big);
    let mut out = Vec::new();
    let mut encoder = Encoder::new(&layout, &mut out);
    encoder
        .cpu_mode(CpuMode::KERNEL)
        .task(5, 6)
        .time(7)
        .synthesized_fork(1, 2)
        .unwrap();
    assert!(format!("{encoder:?}").contains("pid: 5"));
    let body = Bytes::new(Endian::Big).u32s(&[5, 1, 6, 2]).u64s(&[7]);
    assert_eq!(out, body.record(7, 1 | 1 << 13));
    assert!(view!(Fork, layout, out).is_exec());
}

#[test]
fn registers_must_suit_the_mask_and_each_other() {
    let attr = Attr {
        regs_user: 0b11,
        ..Attr::sampling(1 << 12)
    };
    let fields = SampleFields::new().regs_user(RegisterAbi::BITS_64, &[70, 80]);
    assert_eq!(
        sample(attr, fields.simd_user(&[&[1, 2], &[3, 4]], &[&[5]])),
        words(&[2 | 4, 70, 80, 2, 2, 1, 1, 1, 2, 3, 4, 5])
    );
    for (fields, message) in [
        (
            fields.regs_user(RegisterAbi::BITS_64, &[70]),
            "1 registers were given, but the attr's mask selects 2",
        ),
        (
            fields.regs_user(RegisterAbi(3), &[70, 80]),
            "32- or 64-bit ABI",
        ),
        (SampleFields::new().simd_user(&[], &[]), "32- or 64-bit ABI"),
        (fields.simd_user(&[&[1, 2], &[3]], &[]), "of one size"),
    ] {
        assert!(
            sample(attr, fields).unwrap_err().contains(message),
            "{message}"
        );
    }
}

#[test]
fn room_for_a_stack_is_refused_before_it_is_allocated() {
    let with_room = |bytes| {
        sample(
            Attr::sampling(1 << 13),
            SampleFields::new().stack_capacity(bytes),
        )
    };
    assert_eq!(with_room(9), words(&[16, 0, 0, 0]));
    assert_eq!(with_room(65_504).unwrap().len(), 65_528);
    assert!(
        with_room(65_535)
            .unwrap_err()
            .contains("SAMPLE record of 65560 bytes")
    );
    assert!(
        with_room(usize::MAX)
            .unwrap_err()
            .contains("limit of 65535")
    );
}

#[test]
fn a_sample_that_would_be_misread_keeps_its_byte_order() {
    // An empty AUX field, then excess bytes. As big-endian, they pass for the AUX field, and the
    // true one for branch counters.
    let layout = Attr::sampling(1 << 11 | 1 << 20).layout(Endian::Little);
    let body = Bytes::new(Endian::Little).u64s(&[1, 0x10, 0x20, 0, 0]);
    let bytes = body.raw(&8_u64.to_be_bytes()).raw(b"anything").sample();
    let record = crate::support::parse(&layout, &bytes).unwrap();
    let mut out = vec![1];
    let error = record.encode(Endian::Big, &mut out).unwrap_err();
    assert!(error.to_string().contains("branch stack"));
    assert_eq!(out, [1]);
}

//! Whatever is encoded decodes again, for every layout and both byte orders.

use perfev_record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_record::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{BOTH, parse, seeded, view};

fn attrs() -> impl Strategy<Value = AttrBuilder> {
    // The narrow masks reach the layouts that have shortcuts.
    let fields = (
        any::<u64>(),
        prop_oneof![Just((1 << 25) - 1), Just(0x103cf), Just(0x103ef)],
    );
    (
        fields,
        0..32_u64,
        0..1_u64 << 20,
        any::<[u64; 2]>(),
        any::<bool>(),
    )
        .prop_map(|((bits, mask), read, branch, [user, intr], trailer)| {
            let mut fields = SampleFlag::from_bits_retain(bits & mask);
            if fields.contains(SampleFlag::WEIGHT) {
                fields.remove(SampleFlag::WEIGHT_STRUCT);
            }
            AttrBuilder::new(1, 0)
                .sample_type(fields)
                .read_format(ReadFormat::from_bits_retain(read))
                .branch_sample_type(SampleBranchFlag::from_bits_retain(branch))
                .sample_regs_user(user)
                .sample_regs_intr(intr)
                .flags(if trailer {
                    AttrFlag::SAMPLE_ID_ALL
                } else {
                    AttrFlag::empty()
                })
        })
}

/// Checks that the record in the other byte order says the same, and comes back unchanged.
fn check_twin(attr: &AttrBuilder, record: Record<'_>) {
    let endian = record.raw().endian();
    let layout = attr.layout(endian.swapped()).unwrap();
    let (mut swapped, mut back) = (Vec::new(), Vec::new());
    record.encode(endian.swapped(), &mut swapped).unwrap();
    let twin = parse(&layout, &swapped).unwrap();
    assert_eq!(twin.to_string(), record.to_string());
    twin.encode(endian, &mut back).unwrap();
    assert_eq!(back, record.raw().bytes());
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn samples_keep_every_field(
        attr in attrs(),
        n in any::<[u64; 16]>(),
        [pid, tid, cpu] in any::<[u32; 3]>(),
        words in vec(any::<u64>(), 64),
        blob in vec(any::<u8>(), 0..40),
        [depth, members, taken] in [0..9_usize, 0..4, 0..4],
        [has_user, has_simd] in any::<[bool; 2]>(),
    ) {
        for endian in BOTH {
            let attr_bytes = attr.to_bytes(endian);
            let stored = AttrView::new(&attr_bytes, endian).unwrap();
            let layout = attr.layout(endian).unwrap();
            let (format, branch_format) = (layout.read_format(), layout.branch_sample_type());
            let optional = |field, value| format.contains(field).then_some(value);
            let members = if format.contains(ReadFormat::GROUP) { members } else { 1 };
            let values: Vec<_> = words.chunks(3).take(members)
                .map(|w| ReadValue::new(w[0], optional(ReadFormat::ID, w[1]), optional(ReadFormat::LOST, w[2])))
                .collect();
            let counted = branch_format.contains(SampleBranchFlag::COUNTERS);
            let branches: Vec<_> = words.chunks(4).take(taken)
                .map(|w| Branch::new(w[0], w[1], w[2], counted.then_some(w[3])))
                .collect();
            let user = &words[..stored.sample_regs_user().count_ones() as usize];
            let intr = &words[64 - stored.sample_regs_intr().count_ones() as usize..];
            let vectors = [&words[..2], &words[2..4]];

            let mut fields = SampleFields::new()
                .ip(n[0]).addr(n[1]).period(n[2]).weight(n[3]).data_source(n[4]).transaction(n[5])
                .phys_addr(n[6]).cgroup(n[7]).data_page_size(n[8]).code_page_size(n[9])
                .read(n[10], n[11], &values).callchain(&words[..depth])
                .branch_stack(&branches).hardware_index(n[12])
                .raw_data(&blob).stack_user(&blob).aux(&blob)
                .regs_intr(RegisterAbi::BITS_32, intr);
            if has_user {
                fields = fields.regs_user(RegisterAbi::BITS_64, user);
            }
            if has_simd {
                fields = fields.simd_intr(&vectors, &[]);
            }
            let mut bytes = Vec::new();
            Encoder::new(&layout, &mut bytes)
                .task(pid, tid).cpu(cpu).time(n[13]).id(n[14]).stream_id(n[15])
                .sample(&fields)?;
            prop_assert_eq!(bytes.len() % 8, 0);

            let s = view!(Sample, layout, bytes);
            use SampleFlag as F;
            let has = |field| layout.sample_type().intersects(field);
            for (field, found, expected) in [
                (F::IP, s.ip(), n[0]),
                (F::ADDR, s.addr(), n[1]),
                (F::PERIOD, s.period(), n[2]),
                (F::WEIGHT | F::WEIGHT_STRUCT, s.weight().map(|w| w.bits()), n[3]),
                (F::DATA_SRC, s.data_source().map(|d| d.0), n[4]),
                (F::TRANSACTION, s.transaction().map(|t| t.0), n[5]),
                (F::PHYS_ADDR, s.phys_addr(), n[6]),
                (F::CGROUP, s.cgroup(), n[7]),
                (F::DATA_PAGE_SIZE, s.data_page_size(), n[8]),
                (F::CODE_PAGE_SIZE, s.code_page_size(), n[9]),
                (F::TIME, s.time(), n[13]),
                (F::ID | F::IDENTIFIER, s.id(), n[14]),
                (F::STREAM_ID, s.stream_id(), n[15]),
                (F::TID, s.pid().map(u64::from), pid.into()),
                (F::TID, s.tid().map(u64::from), tid.into()),
                (F::CPU, s.cpu().map(u64::from), cpu.into()),
            ] {
                prop_assert_eq!(found, has(field).then_some(expected), "{:?}", field);
            }
            prop_assert_eq!(
                s.read().map(|r| (r.time_enabled(), r.time_running(), Vec::from_iter(r.iter()))),
                has(F::READ).then_some((
                    optional(ReadFormat::TOTAL_TIME_ENABLED, n[10]),
                    optional(ReadFormat::TOTAL_TIME_RUNNING, n[11]),
                    values.clone(),
                ))
            );
            let index = branch_format.contains(SampleBranchFlag::HW_INDEX).then_some(n[12]);
            prop_assert_eq!(
                s.branch_stack().map(|b| (b.hardware_index(), Vec::from_iter(b.iter()))),
                has(F::BRANCH_STACK).then_some((index, branches.clone()))
            );
            let simd = s.regs_intr().and_then(|r| r.simd());
            for (present, found, expected) in [
                (has(F::CALLCHAIN), s.callchain().map(Vec::from_iter), &words[..depth]),
                (has(F::REGS_USER) && has_user, s.regs_user().map(|r| r.values().collect()), user),
                (has(F::REGS_INTR), s.regs_intr().map(|r| r.values().collect()), intr),
                (has(F::REGS_INTR) && has_simd, simd.map(|s| s.vectors().flatten().collect()), &words[..4]),
            ] {
                prop_assert_eq!(found.as_deref(), present.then_some(expected));
            }
            for (field, found) in [(F::RAW, s.raw_data()), (F::AUX, s.aux())] {
                let padded = |data: &[u8]| data.starts_with(&blob) && data.len() < blob.len() + 8;
                prop_assert_eq!(found.map(padded), has(field).then_some(true));
            }
            let stack = (has(F::STACK_USER) && !blob.is_empty()).then_some(&blob[..]);
            prop_assert_eq!(s.stack_user().map(|stack| stack.data()), stack);
            check_twin(&attr, Record::Sample(s));
        }
    }

    #[test]
    fn side_records_keep_their_name_and_trailer(
        attr in attrs(),
        name in vec(1..=u8::MAX, 0..40),
        [time, id, stream_id, addr] in any::<[u64; 4]>(),
        [pid, tid, cpu] in any::<[u32; 3]>(),
    ) {
        for endian in BOTH {
            let layout = attr.layout(endian).unwrap();
            let mut bytes = Vec::new();
            Encoder::new(&layout, &mut bytes)
                .task(pid, tid).cpu(cpu).time(time).id(id).stream_id(stream_id)
                .mmap2(&Mapping::new(addr, 1, 2, &name))?;
            let mmap = view!(Mmap, layout, bytes);
            prop_assert_eq!((mmap.addr(), mmap.filename().as_bytes()), (addr, &name[..]));
            let has = |field| layout.sample_id_all() && layout.sample_type().intersects(field);
            let trailer = mmap.sample_id();
            prop_assert_eq!(trailer.pid().zip(trailer.tid()), has(SampleFlag::TID).then_some((pid, tid)));
            prop_assert_eq!(trailer.time(), has(SampleFlag::TIME).then_some(time));
            prop_assert_eq!(trailer.id(), has(SampleFlag::ID | SampleFlag::IDENTIFIER).then_some(id));
            prop_assert_eq!(trailer.stream_id(), has(SampleFlag::STREAM_ID).then_some(stream_id));
            prop_assert_eq!(trailer.cpu(), has(SampleFlag::CPU).then_some(cpu));
            check_twin(&attr, Record::Mmap(mmap));
        }
    }

    #[test]
    fn any_body_that_parses_survives_a_change_of_byte_order(
        attr in attrs(),
        kind in prop_oneof![Just(9_u64), 1..=22_u64],
        misc in any::<u16>(),
        words in vec(prop_oneof![4 => 0..3_u64, 1 => any::<u64>()], 0..48),
    ) {
        let layout = attr.layout(Endian::Little).unwrap();
        let bytes = crate::support::Bytes::new(Endian::Little).u64s(&words).record(kind, misc.into());
        if let Ok(record) = parse(&layout, &bytes) {
            check_twin(&attr, record);
        }
    }
}

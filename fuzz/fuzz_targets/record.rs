//! Any attrs and any records: nothing panics, and a record that parses says the same when owned
//! and in the other byte order.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfev_record::encode::AttrBuilder;
use perfev_record::*;

/// The input's first bytes choose the layouts, so that most inputs get as far as their records.
fn attr(&[a, b, c, d, read, branch, user, intr]: &[u8; 8]) -> AttrBuilder {
    let fields = u32::from_le_bytes([a, b, c, d & 1]);
    AttrBuilder::new(1, 0)
        .sample_type(SampleFlag::from_bits_retain(fields.into()))
        .read_format(ReadFormat::from_bits_retain(u64::from(read & 63)))
        .branch_sample_type(SampleBranchFlag::from_bits_truncate(
            u64::from(branch) << 16,
        ))
        .sample_regs_user(user.into())
        .sample_regs_intr(u64::from(intr) << 56)
        .flags(if d & 2 == 0 {
            AttrFlag::empty()
        } else {
            AttrFlag::SAMPLE_ID_ALL
        })
}

fn check_record(record: Record<'_>, other_layout: &Layout) {
    let json = serde_json::to_string(&record).unwrap();
    assert!(!record.to_string().contains(char::is_control));
    assert_eq!(
        serde_json::to_string(&record.to_owned_record()).unwrap(),
        json
    );
    if let Record::Sample(sample) = record {
        if let Some(chain) = sample.callchain() {
            let by_segment = chain.segments().flat_map(|(_, addresses)| addresses);
            assert!(by_segment.eq(chain.frames().map(|frame| frame.address())));
        }
        for registers in [sample.regs_user(), sample.regs_intr()]
            .into_iter()
            .flatten()
        {
            assert!(
                registers
                    .iter()
                    .all(|(index, value)| registers.get(index) == Some(value))
            );
        }
    }

    let (mut swapped, mut back) = (Vec::new(), Vec::new());
    if record.encode(other_layout.endian(), &mut swapped).is_ok() {
        let raw = RawRecord::new(&swapped, other_layout.endian()).unwrap();
        let twin = other_layout.parse(raw).unwrap();
        assert_eq!(serde_json::to_string(&twin).unwrap(), json);
        twin.encode(record.raw().endian(), &mut back).unwrap();
        assert_eq!(back, record.raw().bytes());
    }
}

fn check_as_attr(bytes: &[u8], endian: Endian) {
    let Ok(attr) = AttrView::new(bytes, endian) else {
        return;
    };
    _ = Layout::from_attr(bytes, endian);
    let mut swapped = Vec::new();
    if attr
        .encode(endian.swapped(), attr.min_size(), &mut swapped)
        .is_ok()
    {
        let twin = AttrView::new(&swapped, endian.swapped()).unwrap();
        assert_eq!(
            (twin.flags(), twin.precise_ip()),
            (attr.flags(), attr.precise_ip())
        );
        serde_json::to_string(&twin).unwrap();
    }
}

fuzz_target!(|data: &[u8]| {
    let Some((&[mode], data)) = data.split_first_chunk() else {
        return;
    };
    let endian = if mode & 1 == 0 {
        Endian::Little
    } else {
        Endian::Big
    };
    if mode & 2 != 0 {
        if let Ok(values) = ReadValues::parse(
            data,
            ReadFormat::from_bits_retain((mode >> 2).into()),
            endian,
        ) {
            assert_eq!(values.iter().count(), values.len());
        }
        return check_as_attr(data, endian);
    }

    let events = 1 + usize::from(mode >> 2 & 1);
    let Some((attrs, buffer)) = data.split_at_checked(8 * events) else {
        return;
    };
    let (mut layouts, mut others) = (Layouts::new(), Vec::new());
    for (id, attr) in (1..).zip(attrs.as_chunks().0.iter().map(attr)) {
        let Ok(layout) = attr.layout(endian) else {
            return;
        };
        layouts.push(layout, [id]);
        others.push(attr.layout(endian.swapped()).unwrap());
    }
    for raw in RawRecords::new(buffer, endian).flatten() {
        _ = layouts.time(raw);
        match layouts.parse(raw) {
            Ok((event, record)) => check_record(record, &others[event]),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
});

//! Samples assembled in the order in which the kernel writes them.

use perfev_record::*;

use crate::support::{Attr, BOTH, Bytes, parse, shortened, view};

const IP: u64 = 1;
const READ: u64 = 1 << 4;
const CALLCHAIN: u64 = 1 << 5;
const PERIOD: u64 = 1 << 8;
const BRANCHES: u64 = 1 << 11;
const REGS_USER: u64 = 1 << 12;
const STACK: u64 = 1 << 13;
const DATA_SRC: u64 = 1 << 15;
const REGS_INTR: u64 = 1 << 18;
const CGROUP: u64 = 1 << 21;
const WEIGHT_STRUCT: u64 = 1 << 24;
const HW_INDEX: u64 = 1 << 17;
const COUNTERS: u64 = 1 << 19;

const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const DEFERRED: u64 = -640_i64 as u64;

pub fn every_field(endian: Endian) -> (Layout, Vec<u8>) {
    let attr = Attr {
        sample_type: (1 << 24) - 1,
        read_format: 0b11111,
        branch_sample_type: HW_INDEX | COUNTERS,
        regs_user: 0b1_1000_0000,
        regs_intr: 0b1,
        ..Attr::default()
    };
    let bytes = Bytes::new(endian)
        .u64s(&[77, 0x1000])
        .u32s(&[10, 11])
        .u64s(&[12, 0x2000, 77, 78])
        .u32s(&[3, 0])
        .u64s(&[13])
        .u64s(&[1, 900, 800, 14, 77, 15])
        .u64s(&[4, KERNEL, 0xffff_ffff_8100_0000, USER, 0x1000])
        .u32s(&[4])
        .raw(b"raw!")
        .u64s(&[1, 31, 0x30, 0x40])
        .bitfields(&[(1, 1), (3, 0), (16, 500), (4, 4)])
        .u64s(&[0x21])
        .u64s(&[2, 0x7000, 0x1000])
        .u64s(&[8])
        .raw(b"stack\0\0\0")
        .u64s(&[5])
        .u64s(&[16, 0x2_0000_0142, 0x7_0000_0006])
        .u64s(&[1, 0xaa])
        .u64s(&[0x5000, 18, 4096, 2 << 20])
        .u64s(&[8])
        .raw(b"auxbytes")
        .record(9, 2 | 1 << 14);
    (attr.layout(endian), bytes)
}

#[test]
fn every_field_is_found_in_the_kernels_order_at_any_alignment() {
    for (endian, shift) in BOTH
        .into_iter()
        .flat_map(|endian| (0..8).map(move |n| (endian, n)))
    {
        let (layout, record) = every_field(endian);
        let buffer = [vec![0; shift], record].concat();
        let s = view!(Sample, layout, buffer[shift..]);
        assert_eq!((s.cpu_mode(), s.is_exact_ip()), (CpuMode::USER, true));
        assert_eq!([s.pid(), s.tid(), s.cpu()], [10, 11, 3].map(Some));
        let head = [
            s.id(),
            s.ip(),
            s.time(),
            s.addr(),
            s.stream_id(),
            s.period(),
        ];
        assert_eq!(head, [77, 0x1000, 12, 0x2000, 78, 13].map(Some));
        assert_eq!(
            s.read().unwrap().get(0),
            Some(ReadValue::new(14, Some(77), Some(15)))
        );
        assert!(
            s.callchain()
                .unwrap()
                .iter()
                .eq([KERNEL, 0xffff_ffff_8100_0000, USER, 0x1000])
        );
        assert_eq!(s.raw_data(), Some(&b"raw!"[..]));
        let branch = Branch::new(0x30, 0x40, 1 | 500 << 4 | 4 << 20, Some(0x21));
        assert!(s.branch_stack().unwrap().iter().eq([branch]));
        assert!(s.regs_user().unwrap().iter().eq([(7, 0x7000), (8, 0x1000)]));
        let stack = s.stack_user().unwrap();
        assert_eq!(
            (stack.data(), stack.capacity(), stack.is_full()),
            (&b"stack"[..], 8, false)
        );
        assert_eq!(s.weight().map(|w| (w.value(), w.parts())), Some((16, None)));
        assert_eq!(s.data_source(), Some(DataSource(0x2_0000_0142)));
        let transaction = s.transaction().unwrap();
        assert_eq!(
            transaction.flags(),
            TransactionFlag::TRANSACTION | TransactionFlag::SYNC
        );
        assert_eq!(transaction.abort_code(), 7);
        assert_eq!(
            s.regs_intr().map(|r| (r.abi(), r.get(0))),
            Some((RegisterAbi::BITS_32, Some(0xaa)))
        );
        let place = [
            s.phys_addr(),
            s.cgroup(),
            s.data_page_size(),
            s.code_page_size(),
        ];
        assert_eq!(place, [0x5000, 18, 4096, 2 << 20].map(Some));
        assert_eq!(s.aux(), Some(&b"auxbytes"[..]));
        assert_eq!(
            (layout.time(s.raw()), layout.id(s.raw())),
            (Some(12), Some(77))
        );
    }
}

#[test]
fn a_sample_becomes_its_twin_in_the_other_byte_order() {
    for endian in BOTH {
        let (layout, bytes) = every_field(endian);
        let mut twin = Vec::new();
        parse(&layout, &bytes)
            .unwrap()
            .encode(endian.swapped(), &mut twin)
            .unwrap();
        assert_eq!(twin, every_field(endian.swapped()).1);
    }
}

#[test]
fn a_sample_cut_at_any_byte_is_malformed() {
    for endian in BOTH {
        let chain = Bytes::new(endian).u64s(&[0x10, 2, USER, 0x10]).sample();
        let plain = Bytes::new(endian).u64s(&[0x10, 1]).sample();
        let unambiguous = |(layout, mut bytes): (Layout, Vec<u8>)| {
            // Keeps the cut record from passing for one without branch counters.
            let end = bytes.len() - 24;
            bytes[end..end + 8].fill(0xff);
            (layout, bytes)
        };
        for (layout, bytes) in [
            unambiguous(every_field(endian)),
            (Attr::sampling(IP | CALLCHAIN).layout(endian), chain),
            (Attr::sampling(IP | PERIOD).layout(endian), plain),
        ] {
            assert!(parse(&layout, &bytes).is_ok());
            for len in 8..bytes.len() {
                let error = parse(&layout, &shortened(&bytes, len, endian)).unwrap_err();
                assert_eq!(error.kind(), ParseErrorKind::Malformed, "{len}: {error}");
                assert_eq!(error.record_kind(), Some(RecordKind::SAMPLE));
            }
        }
    }
}

#[test]
fn lengths_that_overflow_are_errors() {
    let attr = Attr {
        read_format: 0b1100,
        ..Attr::default()
    };
    for field in [READ, CALLCHAIN, BRANCHES, STACK, 1 << 20] {
        for count in [u64::MAX, 1 << 61, 1 << 63, u64::MAX / 3 + 1, 1 << 32] {
            let layout = Attr {
                sample_type: field,
                ..attr
            }
            .layout(Endian::NATIVE);
            let bytes = Bytes::new(Endian::NATIVE)
                .u64s(&[count, 0, 0, 0, 0])
                .sample();
            assert!(
                parse(&layout, &bytes).is_err(),
                "{field:#x} with {count:#x}"
            );
        }
    }
}

#[test]
fn a_weight_struct_has_three_parts_and_the_next_field_follows() {
    for endian in BOTH {
        let layout = Attr::sampling(WEIGHT_STRUCT | DATA_SRC).layout(endian);
        let weight = match endian {
            Endian::Little => Bytes::new(endian).u32s(&[70_000]).u16s(&[2, 3]),
            Endian::Big => Bytes::new(endian).u16s(&[3, 2]).u32s(&[70_000]),
        };
        let bytes = weight.u64s(&[0x42]).sample();
        let sample = view!(Sample, layout, bytes);
        assert_eq!(sample.weight().unwrap().parts(), Some((70_000, 2, 3)));
        assert_eq!(sample.weight().unwrap().value(), 70_000);
        assert_eq!(sample.data_source(), Some(DataSource(0x42)));
    }
}

#[test]
fn registers_without_an_abi_and_an_empty_stack_take_one_word_each() {
    for endian in BOTH {
        let sample_type = REGS_USER | STACK | DATA_SRC | REGS_INTR | CGROUP;
        let layout = Attr {
            sample_type,
            regs_user: 0xff,
            regs_intr: 0xf,
            ..Attr::default()
        }
        .layout(endian);
        let bytes = Bytes::new(endian).u64s(&[0, 0, 0x42, 0, 9]).sample();
        let sample = view!(Sample, layout, bytes);
        assert!(sample.regs_user().is_none() && sample.regs_intr().is_none());
        assert!(sample.stack_user().is_none());
        assert_eq!(
            (sample.data_source(), sample.cgroup()),
            (Some(DataSource(0x42)), Some(9))
        );
    }
}

#[test]
fn group_and_lone_counter_values_have_different_orders() {
    for endian in BOTH {
        let layout = |read_format| {
            Attr {
                read_format,
                ..Attr::sampling(READ | CGROUP)
            }
            .layout(endian)
        };
        let (lone, group) = (layout(0b10111), layout(0b11111));

        let bytes = Bytes::new(endian).u64s(&[5, 900, 800, 41, 2, 9]).sample();
        let sample = view!(Sample, lone, bytes);
        let values = sample.read().unwrap();
        assert_eq!(
            (values.time_enabled(), values.time_running()),
            (Some(900), Some(800))
        );
        assert!(values.iter().eq([ReadValue::new(5, Some(41), Some(2))]) && !values.is_group());
        assert_eq!(sample.cgroup(), Some(9));

        let bytes = Bytes::new(endian)
            .u64s(&[2, 900, 800, 5, 41, 2, 6, 42, 3, 9])
            .sample();
        let sample = view!(Sample, group, bytes);
        let values = sample.read().unwrap();
        assert_eq!(
            (values.time_enabled(), values.time_running()),
            (Some(900), Some(800))
        );
        let expected = [
            ReadValue::new(5, Some(41), Some(2)),
            ReadValue::new(6, Some(42), Some(3)),
        ];
        assert!(values.iter().eq(expected) && values.get(2).is_none());
        assert_eq!(sample.cgroup(), Some(9));
    }
}

#[test]
fn a_read_buffer_holds_only_what_its_format_asks_for() {
    let format = ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::LOST;
    let buffer = Bytes::new(Endian::NATIVE).u64s(&[5, 800, 2]).bytes;
    assert_eq!(format.size(1), 24);
    let values = ReadValues::parse(&buffer, format, Endian::NATIVE).unwrap();
    assert_eq!(
        (values.time_enabled(), values.time_running()),
        (None, Some(800))
    );
    assert_eq!(values.get(0), Some(ReadValue::new(5, None, Some(2))));

    let kind = |bytes, format| {
        ReadValues::parse(bytes, format, Endian::NATIVE)
            .unwrap_err()
            .kind()
    };
    assert_eq!(kind(&buffer[..23], format), ParseErrorKind::Truncated);
    assert_eq!(
        kind(&buffer, ReadFormat::from_bits_retain(32)),
        ParseErrorKind::Unsupported
    );
}

#[test]
fn a_branch_stack_keeps_its_hardware_index_and_unknown_flags() {
    for endian in BOTH {
        let layout = Attr {
            branch_sample_type: HW_INDEX,
            ..Attr::sampling(BRANCHES | CGROUP)
        }
        .layout(endian);
        let flags = [
            (1, 0),
            (1, 1),
            (1, 1),
            (1, 0),
            (16, 0x1234),
            (4, 15),
            (2, 1),
            (4, 1),
            (3, 2),
            (7, 0),
            (1, 1),
        ];
        let bytes = Bytes::new(endian)
            .u64s(&[1, 5, 0x10, 0x20])
            .bitfields(&flags)
            .u64s(&[9])
            .sample();
        let sample = view!(Sample, layout, bytes);
        let stack = sample.branch_stack().unwrap();
        assert_eq!(
            (stack.len(), stack.hardware_index(), sample.cgroup()),
            (1, Some(5), Some(9))
        );
        let b = stack.iter().next().unwrap();
        assert_eq!(
            (b.from(), b.to(), b.cycles(), b.counters()),
            (0x10, 0x20, Some(0x1234), None)
        );
        let bits = [
            b.is_mispredicted(),
            b.is_predicted(),
            b.is_in_transaction(),
            b.is_abort(),
        ];
        assert_eq!(bits, [false, true, true, false]);
        assert_eq!(b.kind(), Some(BranchKind::DATA_FAULT));
        assert_eq!(b.speculation(), Some(BranchSpeculation::WRONG_PATH));
        assert_eq!(b.privilege(), Some(BranchPrivilege::KERNEL));
        assert_eq!(b.flag_bits() >> 33, 1 << 7);
    }
}

#[test]
fn parts_of_a_branch_stack_that_the_pmu_did_not_supply_may_be_missing() {
    for endian in BOTH {
        let branch_sample_type = HW_INDEX | COUNTERS;
        let layout = Attr {
            branch_sample_type,
            ..Attr::sampling(BRANCHES | CGROUP)
        }
        .layout(endian);
        for (words, index, counters) in [
            (&[0, 9][..], None, vec![]),
            (&[0, 5, 9], Some(5), vec![]),
            (&[1, 5, 0x10, 0x20, 0, 9], Some(5), vec![None]),
            (&[1, 5, 0x10, 0x20, 0, 3, 9], Some(5), vec![Some(3)]),
        ] {
            let bytes = Bytes::new(endian).u64s(words).sample();
            let sample = view!(Sample, layout, bytes);
            let stack = sample.branch_stack().unwrap();
            assert_eq!(
                (stack.hardware_index(), sample.cgroup()),
                (index, Some(9)),
                "{words:?}"
            );
            assert!(stack.iter().map(|branch| branch.counters()).eq(counters));
        }
    }
}

/// One event's `COUNTERS` makes Intel's driver add them to the samples of its whole group.
#[test]
fn branch_counters_that_another_member_asked_for_do_not_shift_later_fields() {
    for endian in BOTH {
        for (branch_sample_type, start) in [(0, &[2][..]), (HW_INDEX, &[2, 5])] {
            let attr = Attr {
                branch_sample_type,
                ..Attr::sampling(BRANCHES | CGROUP)
            };
            let layout = attr.layout(endian);
            let entries = || {
                Bytes::new(endian)
                    .u64s(start)
                    .u64s(&[0x10, 0x20, 0, 0x30, 0x40, 0])
            };
            for (rest, counters) in [
                (&[3, 4, 9][..], [Some(3), Some(4)]),
                (&[9], [None; 2]),
                // Excess bytes that counters cannot explain.
                (&[9, 1], [None; 2]),
                (&[9, 1, 1, 1], [None; 2]),
            ] {
                let bytes = entries().u64s(rest).sample();
                let sample = view!(Sample, layout, bytes);
                assert_eq!(sample.cgroup(), Some(9), "{rest:?}");
                let stack = sample.branch_stack().unwrap();
                assert!(stack.iter().map(|branch| branch.counters()).eq(counters));
            }
        }
    }
}

#[test]
fn each_flag_of_a_branch_is_its_own_bit() {
    for bit in 0..4 {
        let b = Branch::new(0, 0, 1 << bit, None);
        let flags = [
            b.is_mispredicted(),
            b.is_predicted(),
            b.is_in_transaction(),
            b.is_abort(),
        ];
        assert_eq!(flags, [0, 1, 2, 3].map(|n| n == bit));
    }
    let extended = Branch::new(0, 0, 15 << 20, None);
    assert_eq!(extended.kind(), Some(BranchKind::ALIGNMENT_FAULT));
}

#[test]
fn lists_know_their_lengths() {
    for endian in BOTH {
        let attr = Attr {
            read_format: 0b1100,
            ..Attr::sampling(READ | CALLCHAIN | BRANCHES)
        };
        let layout = attr.layout(endian);
        let emptiness = |s: Sample<'_>| {
            [
                s.read().unwrap().is_empty(),
                s.callchain().unwrap().is_empty(),
                s.branch_stack().unwrap().is_empty(),
            ]
        };
        let bytes = Bytes::new(endian).u64s(&[0, 0, 0]).sample();
        assert_eq!(emptiness(view!(Sample, layout, bytes)), [true; 3]);

        let bytes = Bytes::new(endian)
            .u64s(&[2, 5, 41, 6, 42])
            .u64s(&[3, 0x10, 0x20, 0x30])
            .u64s(&[1, 0, 0, 0])
            .sample();
        let sample = view!(Sample, layout, bytes);
        assert_eq!(emptiness(sample), [false; 3]);
        let values = sample.read().unwrap();
        assert_eq!(
            [42, 6].map(|id| values.get_by_id(id).map(|entry| entry.value())),
            [Some(6), None]
        );
        let chain = sample.callchain().unwrap();
        assert_eq!((chain.iter().len(), chain.iter().nth(1)), (3, Some(0x20)));
        assert_eq!((&chain).into_iter().sum::<u64>(), 0x60);
    }
}

#[test]
fn markers_start_at_minus_4095() {
    let layout = Attr::sampling(CALLCHAIN).layout(Endian::NATIVE);
    let [address, marker] = [-4096_i64 as u64, -4095_i64 as u64];
    let bytes = Bytes::new(Endian::NATIVE)
        .u64s(&[3, address, marker, 1])
        .sample();
    let chain = view!(Sample, layout, bytes).callchain().unwrap();
    let expected = [(Context::UNKNOWN, address), (Context(marker), 1)];
    assert!(
        chain
            .frames()
            .map(|frame| (frame.context(), frame.address()))
            .eq(expected)
    );
    let segments = chain.segments();
    assert!(
        segments
            .flat_map(|(context, run)| run.map(move |address| (context, address)))
            .eq(expected)
    );
    assert_eq!(chain.deferred_cookie(), None);
}

#[test]
fn a_stack_that_fills_its_room_is_full() {
    let layout = Attr::sampling(STACK).layout(Endian::Big);
    let bytes = Bytes::new(Endian::Big).u64s(&[8, 0, 8]).sample();
    assert!(view!(Sample, layout, bytes).stack_user().unwrap().is_full());
}

#[test]
fn vector_registers_follow_the_ordinary_ones() {
    for endian in BOTH {
        let layout = Attr {
            regs_user: 0b1_1000_0000,
            ..Attr::sampling(REGS_USER | CGROUP)
        }
        .layout(endian);
        let bytes = Bytes::new(endian)
            .u64s(&[2 | 4, 70, 80, 2, 2, 1, 1, 1, 2, 3, 4, 5, 9])
            .sample();
        let sample = view!(Sample, layout, bytes);
        let registers = sample.regs_user().unwrap();
        assert_eq!(
            (registers.abi(), sample.cgroup()),
            (RegisterAbi::BITS_64, Some(9))
        );
        assert!(
            registers
                .named(Arch::X86)
                .eq([(Some("sp"), 7, 70), (Some("ip"), 8, 80)])
        );
        assert_eq!(registers.by_name(Arch::X86, "RIP"), Some(80));
        assert_eq!(
            [registers.get(6), registers.get(9), registers.get(64)],
            [None; 3]
        );
        let simd = registers.simd().unwrap();
        assert!(simd.vectors().map(Vec::from_iter).eq([[1, 2], [3, 4]]));
        assert!(simd.predicates().map(Vec::from_iter).eq([[5]]));

        assert_eq!(
            serde_json::json!(registers),
            serde_json::json!({"abi": "64", "mask": "0x180", "values": ["0x46", "0x50"], "simd": {
                "vectors": [["0x1", "0x2"], ["0x3", "0x4"]], "predicates": [["0x5"]],
            }})
        );
        assert_eq!((registers.mask(), registers.get(7)), (0x180, Some(70)));

        let newer = Bytes::new(endian).u64s(&[2 | 8, 70, 80, 9]).sample();
        let error = parse(&layout, &newer).unwrap_err();
        assert_eq!(error.kind(), ParseErrorKind::Unsupported);
        assert!(error.to_string().contains("ABI bits 0x8;"), "{error}");
    }
}

#[test]
fn a_stack_cannot_be_longer_than_its_room() {
    let layout = Attr::sampling(STACK).layout(Endian::Little);
    let bytes = Bytes::new(Endian::Little).u64s(&[8, 0, 9, 0]).sample();
    assert!(
        parse(&layout, &bytes)
            .unwrap_err()
            .to_string()
            .contains("user stack")
    );
}

#[test]
fn a_call_chain_splits_by_context_and_its_cookie_is_no_frame() {
    for endian in BOTH {
        let layout = Attr::sampling(CALLCHAIN).layout(endian);
        let bytes = Bytes::new(endian)
            .u64s(&[7, 1, USER, KERNEL, 2, 3, DEFERRED, 0xc00c])
            .sample();
        let chain = view!(Sample, layout, bytes).callchain().unwrap();
        let frames = chain
            .frames()
            .map(|frame| (frame.context(), frame.address()));
        assert!(frames.eq([
            (Context::UNKNOWN, 1),
            (Context::KERNEL, 2),
            (Context::KERNEL, 3)
        ]));
        let segments = chain
            .segments()
            .map(|(context, words)| (context, Vec::from_iter(words)));
        assert!(segments.eq([(Context::UNKNOWN, vec![1]), (Context::KERNEL, vec![2, 3])]));
        assert_eq!((chain.deferred_cookie(), chain.len()), (Some(0xc00c), 7));
        assert_eq!(
            chain.iter().take(1).sum::<u64>() + chain.iter().next_back().unwrap(),
            0xc00d
        );
    }
}

#[test]
fn a_fixed_period_stands_in_for_the_field() {
    let periods = |attr: Attr, words: &[u64]| {
        let (layout, bytes) = (
            attr.layout(Endian::Big),
            Bytes::new(Endian::Big).u64s(words).sample(),
        );
        let sample = view!(Sample, layout, bytes);
        (sample.period(), sample.recorded_period())
    };
    let fixed = Attr {
        period: 10,
        ..Attr::default()
    };
    assert_eq!(periods(fixed, &[]), (Some(10), None));
    assert_eq!(
        periods(
            Attr {
                sample_type: PERIOD,
                ..fixed
            },
            &[7]
        ),
        (Some(7), Some(7))
    );
    assert_eq!(
        periods(
            Attr {
                freq: true,
                ..fixed
            },
            &[]
        ),
        (None, None)
    );
}

#[test]
fn a_data_source_comes_apart_into_its_fields() {
    let fields = [
        (0, 2),
        (5, 4),
        (19, 0x10),
        (24, 2),
        (26, 0xa),
        (33, 0xd),
        (37, 1),
        (38, 2),
        (40, 4),
        (43, 3),
        (46, 9),
    ];
    let source = DataSource(fields.iter().map(|&(shift, value)| value << shift).sum());
    assert_eq!(
        (source.operation(), source.level_flags()),
        (MemOp::LOAD, MemLevelFlag::MISS)
    );
    assert_eq!(source.snoop(), MemSnoop::HIT_MODIFIED | MemSnoop::PEER);
    assert_eq!(
        (source.lock(), source.tlb()),
        (MemLock::LOCKED, MemTlb::HIT | MemTlb::L1)
    );
    assert_eq!(
        (source.level(), source.is_remote()),
        (Some(MemLevel::RAM), true)
    );
    assert_eq!(
        (source.blocked(), source.hops()),
        (MemBlock::ADDR, Some(MemHops::SOCKET))
    );
    assert_eq!(source.region(), Some(MemRegion::MEM1));
    assert_eq!(DataSource(0xf << 33).level(), None);
}

#[test]
#[cfg(feature = "alloc")]
fn an_unwound_sample_keeps_every_other_field() {
    for endian in BOTH {
        let (layout, bytes) = every_field(endian);
        let Record::Sample(before) = layout
            .parse(RawRecord::new(&bytes, endian).unwrap())
            .unwrap()
        else {
            panic!("not a sample");
        };
        let attr = Attr {
            sample_type: ((1 << 24) - 1) & !(REGS_USER | STACK),
            read_format: 0b11111,
            branch_sample_type: HW_INDEX | COUNTERS,
            regs_intr: 0b1,
            ..Attr::default()
        };
        let layout = attr.layout(endian);
        for (len, kept) in [(0, 0..=0), (7, 7..=7), (9000, 8100..=8191)] {
            let mut unwound = Vec::new();
            before.encode_unwound(&Vec::from_iter(1..=len), &mut unwound);
            let raw = RawRecord::new(&unwound, endian).unwrap();
            let Record::Sample(after) = layout.parse(raw).unwrap() else {
                panic!("not a sample");
            };
            let chain = after.callchain().unwrap();
            assert!(kept.contains(&chain.len()) && chain.iter().eq(1..=chain.len() as u64));
            assert_eq!(raw.bytes().len(), unwound.len());
            assert_eq!(
                (
                    after.period(),
                    after.raw_data(),
                    after.weight(),
                    after.aux()
                ),
                (
                    before.period(),
                    before.raw_data(),
                    before.weight(),
                    before.aux()
                )
            );
        }
    }
}

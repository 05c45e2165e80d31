//! Side records assembled as the kernel's header describes them.

use perfev_record::encode::{Encoder, Mapping};
use perfev_record::*;
use serde_json::{Value, json};

use crate::support::{Attr, BOTH, Bytes, parse, shortened, view};

/// TID, TIME, ID, CPU, STREAM_ID and IDENTIFIER, with IP and PERIOD that no trailer has.
const ALL_IDS: u64 = 0x103c7;

fn layout(endian: Endian) -> Layout {
    Attr {
        sample_id_all: true,
        read_format: 0b101,
        ..Attr::sampling(ALL_IDS)
    }
    .layout(endian)
}

fn with_trailer(body: Bytes) -> Bytes {
    body.u32s(&[10, 11])
        .u64s(&[500, 77, 78])
        .u32s(&[3, 0])
        .u64s(&[77])
}

type Encode = fn(&mut Encoder<'_>) -> Result<(), EncodeError>;

/// Each type's bytes, the call that should encode them, and the fields that they should decode to.
fn cases(endian: Endian) -> Vec<(Vec<u8>, Encode, Value)> {
    const INODE: Inode = Inode {
        major: 8,
        minor: 1,
        number: 99,
        generation: 5,
    };
    fn mapping() -> Mapping<'static> {
        Mapping::new(0x1000, 0x2000, 0x3000, b"/bin/app")
    }
    let new = || Bytes::new(endian);
    let task = || new().u32s(&[10, 11]);
    let range = || task().u64s(&[0x1000, 0x2000, 0x3000]);
    let name = b"/bin/app\0\0\0\0\0\0\0\0";
    let map = |kind: &str, more: Value| {
        let common = json!({"type": kind, "addr": "0x1000", "len": "0x2000", "page_offset": "0x3000", "filename": "/bin/app", "executable": true});
        merged(common, more)
    };
    let case = |kind, misc: u64, body, encode: Encode, fields| {
        (with_trailer(body).record(kind, misc | 2), encode, fields)
    };
    vec![
        case(
            1,
            0,
            range().raw(name),
            |e| e.mmap(&mapping()),
            map("MMAP", json!({})),
        ),
        case(
            2,
            0,
            new().u64s(&[77, 6]),
            |e| e.lost(6),
            json!({"type": "LOST", "lost": 6}),
        ),
        case(
            3,
            1 << 13,
            task().raw(b"app\0\0\0\0\0"),
            |e| e.comm(b"app", true),
            json!({"type": "COMM", "name": "app", "exec": true}),
        ),
        case(
            4,
            0,
            new().u32s(&[10, 1, 11, 2]).u64s(&[500]),
            |e| e.exit(1, 2),
            json!({"type": "EXIT", "ppid": 1, "ptid": 2}),
        ),
        case(
            5,
            0,
            new().u64s(&[500, 77, 78]),
            |e| e.throttle(),
            json!({"type": "THROTTLE"}),
        ),
        case(
            6,
            0,
            new().u64s(&[500, 77, 78]),
            |e| e.unthrottle(),
            json!({"type": "UNTHROTTLE"}),
        ),
        case(
            7,
            0,
            new().u32s(&[10, 1, 11, 2]).u64s(&[500]),
            |e| e.fork(1, 2),
            json!({"type": "FORK", "ppid": 1, "ptid": 2, "exec": false}),
        ),
        case(
            8,
            0,
            task().u64s(&[4, 900, 77]),
            |e| e.read(900, 0, &[ReadValue::new(4, Some(77), None)]),
            json!({"type": "READ", "read": {"time_enabled": 900, "values": [{"value": 4, "id": 77}]}}),
        ),
        case(
            10,
            1 << 13,
            range().u32s(&[8, 1]).u64s(&[99, 5]).u32s(&[3, 1]).raw(name),
            |e| e.mmap2(&mapping().inode(INODE).prot(3).flags(1)),
            map(
                "MMAP2",
                json!({"executable": false, "prot": "0x3", "map_flags": "0x1", "inode": {"major": 8, "minor": 1, "number": 99, "generation": 5}}),
            ),
        ),
        case(
            10,
            1 << 14,
            range()
                .raw(&[2, 0, 0, 0, 0xab, 0xcd])
                .raw(&[0; 18])
                .u32s(&[5, 2])
                .raw(name),
            |e| e.mmap2(&mapping().build_id(&[0xab, 0xcd])),
            map(
                "MMAP2",
                json!({"prot": "0x5", "map_flags": "0x2", "build_id": "abcd"}),
            ),
        ),
        case(
            11,
            0,
            new().u64s(&[64, 32, 0x101]),
            |e| e.aux(64, 32, AuxFlag::from_bits_retain(0x101)),
            json!({"type": "AUX", "offset": 64, "size": 32, "flags": ["TRUNCATED", "0x100"]}),
        ),
        case(
            12,
            0,
            task(),
            |e| e.itrace_start(),
            json!({"type": "ITRACE_START"}),
        ),
        case(
            13,
            0,
            new().u64s(&[6]),
            |e| e.lost_samples(6),
            json!({"type": "LOST_SAMPLES", "lost": 6}),
        ),
        case(
            14,
            0,
            new(),
            |e| e.switch_in(),
            json!({"type": "SWITCH", "direction": "in"}),
        ),
        case(
            14,
            1 << 13,
            new(),
            |e| e.switch_out(false),
            json!({"type": "SWITCH", "direction": "out", "preempted": false}),
        ),
        case(
            15,
            0,
            new().u32s(&[1, 2]),
            |e| e.cpu_switch_in(1, 2),
            json!({"type": "SWITCH_CPU_WIDE", "direction": "in", "other_pid": 1, "other_tid": 2}),
        ),
        case(
            15,
            3 << 13,
            new().u32s(&[1, 2]),
            |e| e.cpu_switch_out(true, 1, 2),
            json!({"type": "SWITCH_CPU_WIDE", "direction": "out", "preempted": true, "other_pid": 1, "other_tid": 2}),
        ),
        case(
            16,
            0,
            task().u64s(&[2, 4, 40, 5, 50]),
            |e| e.namespaces(&[[4, 40], [5, 50]]),
            json!({"type": "NAMESPACES", "namespaces": [{"kind": "net", "device": 4, "inode": 40}, {"kind": "uts", "device": 5, "inode": 50}]}),
        ),
        case(
            17,
            0,
            new()
                .u64s(&[0x9000])
                .u32s(&[48])
                .u16s(&[2, 1])
                .raw(b"tramp\0\0\0"),
            |e| e.ksymbol(0x9000, 48, KsymbolKind::OUT_OF_LINE, true, b"tramp"),
            json!({"type": "KSYMBOL", "addr": "0x9000", "len": 48, "kind": "out_of_line", "unregister": true, "name": "tramp"}),
        ),
        case(
            18,
            0,
            new().u16s(&[1, 0]).u32s(&[33]).raw(b"01234567"),
            |e| e.bpf_event(BpfEventKind::LOAD, 33, *b"01234567"),
            json!({"type": "BPF_EVENT", "kind": "load", "program_id": 33, "tag": "3031323334353637"}),
        ),
        case(
            19,
            0,
            new().u64s(&[21]).raw(b"/job\0\0\0\0"),
            |e| e.cgroup(21, b"/job"),
            json!({"type": "CGROUP", "cgroup": 21, "path": "/job"}),
        ),
        case(
            20,
            0,
            new()
                .u64s(&[0x9000])
                .u16s(&[1, 2])
                .raw(&[0x90, 0xeb, 0xfe, 0]),
            |e| e.text_poke(0x9000, &[0x90], &[0xeb, 0xfe]),
            json!({"type": "TEXT_POKE", "addr": "0x9000", "old_bytes": "90", "new_bytes": "ebfe"}),
        ),
        case(
            21,
            0,
            new().u64s(&[9]),
            |e| e.aux_output_hw_id(9),
            json!({"type": "AUX_OUTPUT_HW_ID", "hw_id": 9}),
        ),
        case(
            22,
            0,
            new().u64s(&[0xc0, 2, 0x10, 0x20]),
            |e| e.callchain_deferred(0xc0, &[0x10, 0x20]),
            json!({"type": "CALLCHAIN_DEFERRED", "cookie": "0xc0", "callchain": [{"context": "user", "addresses": ["0x10", "0x20"]}]}),
        ),
    ]
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

#[test]
fn every_type_decodes_to_its_fields_and_its_trailer() {
    for endian in BOTH {
        let layout = layout(endian);
        let mut kinds = std::collections::BTreeSet::from([9]);
        for (bytes, _, fields) in cases(endian) {
            let record = parse(&layout, &bytes).unwrap();
            let mut common = json!({"cpu_mode": "user", "pid": 10, "tid": 11, "time": 500, "cpu": 3, "id": 77, "stream_id": 78});
            if [1, 3, 4, 7, 8, 10, 12, 16].contains(&record.kind().0) {
                common = merged(common, json!({"running_pid": 10, "running_tid": 11}));
            }
            assert_eq!(
                serde_json::to_value(record).unwrap(),
                merged(common, fields)
            );
            assert_eq!(
                (record.raw().bytes(), layout.time(record.raw())),
                (&bytes[..], Some(500))
            );
            kinds.insert(record.kind().0);
        }
        assert!(kinds.into_iter().eq(1..=22));
    }
}

#[test]
fn every_type_encodes_to_the_kernels_bytes_and_swaps_to_its_twin() {
    for endian in BOTH {
        let layout = layout(endian);
        for ((bytes, encode, fields), (twin, ..)) in
            cases(endian).into_iter().zip(cases(endian.swapped()))
        {
            let mut out = vec![0xff; 3];
            encode(
                Encoder::new(&layout, &mut out)
                    .task(10, 11)
                    .time(500)
                    .cpu(3)
                    .id(77)
                    .stream_id(78),
            )
            .unwrap();
            assert_eq!(out[3..], bytes, "{fields}");
            out.clear();
            parse(&layout, &bytes)
                .unwrap()
                .encode(endian.swapped(), &mut out)
                .unwrap();
            assert_eq!(out, twin, "{fields}");
        }
    }
}

#[test]
fn a_record_without_room_for_its_fields_and_trailer_is_malformed() {
    let layout = layout(Endian::Big);
    for (bytes, _, fields) in cases(Endian::Big) {
        // A name may be of any length, and the code in TEXT_POKE is padded.
        let slack = match fields["type"].as_str().unwrap() {
            "MMAP" | "MMAP2" => 16,
            "COMM" | "KSYMBOL" | "CGROUP" => 8,
            "TEXT_POKE" => 1,
            _ => 0,
        };
        for len in 8..bytes.len() - slack {
            let error = parse(&layout, &shortened(&bytes, len, Endian::Big)).unwrap_err();
            assert_eq!(error.kind(), ParseErrorKind::Malformed, "{fields} at {len}");
        }
    }
}

#[test]
fn a_build_id_length_of_200_is_an_error() {
    for endian in BOTH {
        let body = Bytes::new(endian)
            .u64s(&[0; 4])
            .raw(&[200])
            .raw(&[0; 31])
            .raw(&[b'x'; 256]);
        let error = parse(&layout(endian), &with_trailer(body).record(10, 1 << 14)).unwrap_err();
        assert_eq!(error.kind(), ParseErrorKind::Malformed);
        assert!(
            error
                .to_string()
                .starts_with("MMAP2 record: a build id has at most 20 bytes, not 200")
        );
    }
}

#[test]
fn a_name_without_a_terminator_stops_at_the_trailer() {
    let (layout, body) = (
        layout(Endian::Little),
        Bytes::new(Endian::Little).u32s(&[1, 2]).raw(b"12345678"),
    );
    let bytes = with_trailer(body).record(3, 0);
    assert_eq!(view!(Comm, layout, bytes).name(), "12345678");
}

#[test]
fn a_fork_is_about_the_child_while_its_trailer_names_the_parent() {
    let body = Bytes::new(Endian::Big).u32s(&[20, 10, 21, 11]).u64s(&[499]);
    let (traced, bytes) = (layout(Endian::Big), with_trailer(body.clone()).record(7, 0));
    let record = parse(&traced, &bytes).unwrap();
    assert_eq!(
        (record.pid(), record.tid(), record.time()),
        (Some(20), Some(21), Some(500))
    );
    assert_eq!(record.sample_id().unwrap().tid(), Some(11));
    assert_eq!(view!(Fork, traced, bytes).ppid(), 10);

    let (bare, bytes) = (
        Attr::sampling(ALL_IDS).layout(Endian::Big),
        body.record(7, 0),
    );
    let record = parse(&bare, &bytes).unwrap();
    assert_eq!(
        (record.tid(), record.time(), record.cpu()),
        (Some(21), Some(499), None)
    );
    assert_eq!(bare.time(record.raw()), None);
}

#[test]
fn a_switch_has_whichever_trailer_fields_were_asked_for() {
    let layout = Attr {
        sample_id_all: true,
        ..Attr::sampling(0b10)
    }
    .layout(Endian::Little);
    let bytes = Bytes::new(Endian::Little)
        .u32s(&[10, 11])
        .record(14, 1 << 13);
    let switch = view!(Switch, layout, bytes);
    assert!(switch.is_out() && !switch.is_preempted() && !switch.is_cpu_wide());
    assert_eq!(
        (
            switch.tid(),
            switch.other_tid(),
            switch.cpu(),
            switch.time()
        ),
        (Some(11), None, None, None)
    );
}

#[test]
fn a_mapping_may_end_at_the_top_of_the_address_space() {
    let layout = Attr::default().layout(Endian::Little);
    let bytes = Bytes::new(Endian::Little)
        .u64s(&[0, u64::MAX - 15, 16, 0, 0])
        .record(1, 1);
    let mmap = view!(Mmap, layout, bytes);
    assert!(mmap.contains(u64::MAX) && !mmap.contains(u64::MAX - 16) && !mmap.contains(0));
}

#[test]
fn unknown_types_pass_through() {
    let layout = layout(Endian::Little);
    for (kind, time) in [(23, Some(500)), (68, None)] {
        let bytes = with_trailer(Bytes::new(Endian::Little).u64s(&[1])).record(kind, 0);
        let raw = view!(Unknown, layout, bytes);
        assert_eq!(
            (raw.kind().0, raw.bytes(), layout.time(raw)),
            (kind as u32, &bytes[..], time)
        );
        let mut out = Vec::new();
        assert!(Record::Unknown(raw).encode(Endian::Big, &mut out).is_err());
        Record::Unknown(raw)
            .encode(Endian::Little, &mut out)
            .unwrap();
        assert_eq!(out, bytes);
    }
}

#[test]
fn the_encoder_appends_nothing_when_it_refuses() {
    let layout = layout(Endian::Little);
    let mut out = vec![1, 2, 3];
    let mut encoder = Encoder::new(&layout, &mut out);
    let message = |result: Result<(), EncodeError>| result.unwrap_err().to_string();
    assert!(message(encoder.comm(b"a\0b", false)).contains("NUL"));
    assert!(message(encoder.cgroup(1, &[b'x'; 65_500])).contains("65535"));
    assert!(message(encoder.text_poke(0, &[0; 65_536], &[])).contains("65535"));
    assert!(
        message(encoder.mmap2(&Mapping::new(0, 0, 0, b"").build_id(&[1; 21]))).contains("not 21")
    );
    assert!(message(encoder.read(0, 0, &[ReadValue::default(); 2])).contains("GROUP"));
    assert_eq!(out, [1, 2, 3]);
}

#[test]
fn records_without_a_trailer_give_their_own_time_and_ids() {
    let layout = Attr::default().layout(Endian::Big);
    for (kind, words, expected) in [
        (2, &[77, 6][..], [None, Some(77), None]),
        (5, &[500, 77, 78], [Some(500), Some(77), Some(78)]),
        (6, &[500, 77, 78], [Some(500), Some(77), Some(78)]),
    ] {
        let bytes = Bytes::new(Endian::Big).u64s(words).record(kind, 0);
        let record = parse(&layout, &bytes).unwrap();
        assert_eq!([record.time(), record.id(), record.stream_id()], expected);
    }
}

#[test]
fn a_switch_names_its_own_thread_through_the_trailer() {
    let layout = layout(Endian::Big);
    for (misc, is_in) in [(0, true), (1 << 13, false)] {
        let bytes = with_trailer(Bytes::new(Endian::Big)).record(14, misc);
        let s = view!(Switch, layout, bytes);
        assert_eq!(
            (s.is_in(), s.pid(), s.cpu(), s.time()),
            (is_in, Some(10), Some(3), Some(500))
        );
        assert_eq!(
            json!(s.sample_id()),
            json!({"pid": 10, "tid": 11, "time": 500, "cpu": 3, "id": 77, "stream_id": 78})
        );
        assert_eq!(json!(s), json!(Record::Switch(s)));
    }
}

#[test]
fn samples_that_a_filter_dropped_are_told_from_lost_ones() {
    let layout = Attr::default().layout(Endian::Big);
    for (misc, filtered) in [(0, json!(null)), (1 << 15, json!(true))] {
        let bytes = Bytes::new(Endian::Big).u64s(&[6]).record(13, misc);
        let lost = view!(LostSamples, layout, bytes);
        assert_eq!(
            (lost.is_filtered(), &json!(lost)["filtered"]),
            (misc != 0, &filtered)
        );
    }
}

#[test]
fn a_mapping_has_its_mode_and_marks_and_an_exclusive_end() {
    let layout = Attr::default().layout(Endian::Big);
    for (len, misc) in [(0, 1), (16, 1 | 1 << 12)] {
        let bytes = Bytes::new(Endian::Big)
            .u64s(&[0, 0x1000, len, 0, 0])
            .record(1, misc);
        let mmap = view!(Mmap, layout, bytes);
        assert_eq!(
            (mmap.cpu_mode(), mmap.is_empty()),
            (CpuMode::KERNEL, len == 0)
        );
        assert_eq!(
            (mmap.contains(0x1000), mmap.contains(0x1010)),
            (len != 0, false)
        );
        assert_eq!(json!(mmap)["listing_cut"] == true, misc != 1);
    }
}

#[test]
fn a_build_id_has_up_to_20_bytes() {
    let layout = Attr::default().layout(Endian::Big);
    let id = b"0123456789abcdefghij";
    for (len, expected) in [(0, Some(None)), (20, Some(Some(&id[..]))), (21, None)] {
        let body = Bytes::new(Endian::Big)
            .u64s(&[0; 4])
            .raw(&[len, 0, 0, 0])
            .raw(id);
        let bytes = body.u64s(&[0, 0]).record(10, 1 << 14);
        let found = match parse(&layout, &bytes) {
            Ok(Record::Mmap(mmap)) => Some(mmap.build_id()),
            _ => None,
        };
        assert_eq!(found, expected);
    }
    // Without the mark, the same byte is part of a device number.
    let body = Bytes::new(Endian::Big).u64s(&[0; 4]).u32s(&[200 << 24, 0]);
    let bytes = body.u64s(&[0; 4]).record(10, 0);
    assert_eq!(view!(Mmap, layout, bytes).inode().unwrap().major, 200 << 24);
}

#[test]
fn kernel_symbols_and_programs_have_their_flags() {
    let layout = Attr::default().layout(Endian::Big);
    for (len, flags) in [(0, 0), (48, 2)] {
        let body = Bytes::new(Endian::Big)
            .u64s(&[0x9000])
            .u32s(&[len])
            .u16s(&[1, flags]);
        let bytes = body.record(17, 0);
        let symbol = view!(Ksymbol, layout, bytes);
        assert_eq!(
            (symbol.is_empty(), symbol.is_unregister()),
            (len == 0, false)
        );
    }
    let bytes = Bytes::new(Endian::Big)
        .u16s(&[2, 5])
        .u32s(&[0; 3])
        .record(18, 0);
    assert_eq!(view!(BpfEvent, layout, bytes).flags(), 5);
}

#[test]
fn the_format_of_aux_data_is_the_second_byte_of_its_flags() {
    let layout = Attr::default().layout(Endian::Big);
    let bytes = Bytes::new(Endian::Big)
        .u64s(&[0, 0, 0x1_ab01])
        .record(11, 0);
    assert_eq!(view!(Aux, layout, bytes).format(), 0xab);
}

#[test]
fn a_namespace_is_found_by_its_kind() {
    let layout = Attr::default().layout(Endian::Big);
    let bytes = Bytes::new(Endian::Big)
        .u64s(&[0, 2, 4, 40, 5, 50])
        .record(16, 0);
    let list = view!(Namespaces, layout, bytes);
    let inode = |kind| list.get(kind).map(|namespace| namespace.inode);
    assert_eq!(
        [NamespaceKind::UTS, NamespaceKind::IPC].map(inode),
        [Some(50), None]
    );
}

//! Recordings put together field by field, as machines of each byte order and word size write them.

use std::process::Command;

use perfev_data::record::{AttrFlag, Endian};
use perfev_data::{Mode, Order, Reader};
use perfev_testkit::{Need, require};

use crate::support::{Outcome, flavours, record_with};

#[derive(Clone, Copy)]
enum Field<'a> {
    U16(u16),
    U32(u32),
    U64(u64),
    Bytes(&'a [u8]),
}

use Field::{Bytes, U16, U32, U64};

fn put(big: bool, fields: &[Field<'_>]) -> Vec<u8> {
    let encode = |field: &Field<'_>| {
        let mut bytes = match *field {
            U16(value) => value.to_le_bytes().to_vec(),
            U32(value) => value.to_le_bytes().to_vec(),
            U64(value) => value.to_le_bytes().to_vec(),
            Bytes(bytes) => return bytes.to_vec(),
        };
        if big {
            bytes.reverse();
        }
        bytes
    };
    fields.iter().flat_map(encode).collect()
}

fn recording(mode: Mode, big: bool, long_bits: u32) -> Vec<u8> {
    let put = |fields: &[Field<'_>]| put(big, fields);
    let record = |kind, misc, fields: &[Field<'_>]| {
        let body = put(fields);
        put(&[
            U32(kind),
            U16(misc),
            U16(8 + body.len() as u16),
            Bytes(&body),
        ])
    };
    // exclude_kernel and sample_id_all; a big-endian compiler fills each byte from the top.
    let flags = (1_u64 << 5 | 1 << 18)
        .to_le_bytes()
        .map(|b| if big { b.reverse_bits() } else { b });
    let (ip_tid_time_callchain_period, cpu_clock) = (0x127, [U32(1), U32(128), U64(0)]);
    let settings = [
        U64(4000),
        U64(ip_tid_time_callchain_period),
        U64(0),
        Bytes(&flags),
    ];
    let attr = [put(&cpu_clock), put(&settings), vec![0; 80]].concat();

    let (pid, tid) = (U32(700), U32(701));
    let sample = |time| {
        let chain = [U64(2), U64(0x40_1000), U64(0x40_2000)];
        record(
            9,
            2,
            &[
                U64(0x40_1000),
                pid,
                tid,
                U64(time),
                U64(4000),
                Bytes(&put(&chain)),
            ],
        )
    };
    let trailer = put(&[pid, tid, U64(1_000)]);
    let mapping = put(&[U64(0x40_0000), U64(0x8000), U64(0), Bytes(b"/app\0\0\0\0")]);
    let data = [
        record(3, 0, &[pid, tid, Bytes(b"worker\0\0"), Bytes(&trailer)]),
        record(1, 2, &[pid, tid, Bytes(&mapping), Bytes(&trailer)]),
        sample(3_000),
        sample(2_000),
    ]
    .concat();
    let (hostname, cpus) = (put(&[U32(4), Bytes(b"box\0")]), put(&[U32(8), U32(6)]));
    let magic = U64(u64::from_le_bytes(*b"PERFILE2"));

    if mode == Mode::Pipe {
        let feature = |number, bytes| record(80, 0, &[U64(number), Bytes(bytes)]);
        let attr = record(64, 0, &[Bytes(&attr), U64(9)]);
        return [
            put(&[magic, U64(16)]),
            attr,
            feature(3, &hostname),
            feature(7, &cpus),
            data,
        ]
        .concat();
    }
    let bitmap = if long_bits == 64 {
        put(&[U64(0x88)])
    } else {
        put(&[U32(0x88), U32(0)])
    };
    let features = 256 + data.len() as u64 + 32;
    [
        put(&[
            magic,
            U64(104),
            U64(144),
            U64(112),
            U64(144),
            U64(256),
            U64(data.len() as u64),
        ]),
        put(&[U64(0), U64(0), Bytes(&bitmap), Bytes(&[0; 24])]),
        put(&[U64(9), Bytes(&attr), U64(104), U64(8), Bytes(&data)]),
        put(&[
            U64(features),
            U64(8),
            U64(features + 8),
            U64(8),
            Bytes(&hostname),
            Bytes(&cpus),
        ]),
    ]
    .concat()
}

fn describe(bytes: &[u8]) -> Vec<String> {
    let mut reader = Reader::from_slice(bytes).unwrap();
    let metadata = reader.metadata();
    assert_eq!(metadata.hostname().unwrap(), "box");
    assert_eq!(
        metadata
            .cpu_count()
            .map(|cpus| (cpus.available, cpus.online)),
        Some((8, 6))
    );
    let event = &metadata.events()[0];
    assert_eq!((event.name(), event.ids()), ("cpu-clock", &[9][..]));
    assert_eq!(
        event.attr().flags(),
        AttrFlag::EXCLUDE_KERNEL | AttrFlag::SAMPLE_ID_ALL
    );
    let mut lines = Vec::new();
    while let Some(entry) = reader.next_entry().unwrap() {
        lines.push(entry.record().to_string());
    }
    lines
}

#[test]
fn a_big_endian_recording_has_the_records_of_its_little_endian_twin() {
    let twin = describe(&recording(Mode::File, false, 64));
    assert_eq!(twin.len(), 4);
    assert!(
        twin[2].contains("time=2000") && twin[2].contains("tid=701"),
        "{}",
        twin[2]
    );
    for (mode, long_bits) in [(Mode::File, 64), (Mode::File, 32), (Mode::Pipe, 64)] {
        assert_eq!(describe(&recording(mode, true, long_bits)), twin);
        assert_eq!(describe(&recording(mode, false, long_bits)), twin);
    }
}

#[test]
fn a_big_endian_recording_is_rewritten_in_its_own_order() {
    let original = recording(Mode::File, true, 32);
    for flavour in flavours() {
        let mut reader = Reader::from_slice(&original).unwrap();
        let copy = record_with(flavour, reader.metadata().clone(), |writer| {
            while let Some(entry) = reader.next_entry().unwrap() {
                writer.write(entry.record().raw()).unwrap();
            }
        });
        assert_eq!(
            Reader::from_slice(&copy).unwrap().metadata().endian(),
            Endian::Big
        );
        assert_eq!(describe(&copy), describe(&original));
        assert_eq!(Outcome::of_slice(&copy, Order::File).kind(), None);
    }
}

/// Shows that the hand-made files are what perf means by the format.
#[test]
fn perf_reads_the_hand_made_big_endian_files() {
    require!(Need::Tool("perf"));
    for long_bits in [32, 64] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, recording(Mode::File, true, long_bits)).unwrap();
        let arguments = [
            "script",
            "--header",
            "-G",
            "-F",
            "comm,tid,period,ip,dso",
            "-i",
        ];
        let output = Command::new("perf")
            .args(arguments)
            .arg(file.path())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains("hostname : box"), "{text}");
        assert_eq!(
            text.matches("worker 701 4000 401000 (/app)").count(),
            2,
            "{text}"
        );
    }
}

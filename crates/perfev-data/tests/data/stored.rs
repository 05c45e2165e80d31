//! What each release's writer stored opens, whole, in every later one.
//!
//! The files under `stored/` are never changed. Each holds three rounds of made-up records.

use std::io::{Cursor, Read};
use std::path::Path;

use perfev_data::record::{CpuMode, Record};
use perfev_data::{BuildId, ErrorKind, Metadata, Mode, Order, Reader};

use crate::support::{begin, flavours, metadata, round, write_all};

macro_rules! stored {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_bytes!(concat!("stored/", $name, ".data")).as_slice())),*]
    };
}

const FILES: [(&str, &[u8]); 16] = stored![
    "0.1.0/file",
    "0.1.0/file-unfinished",
    "0.1.0/file-zstd",
    "0.1.0/file-zstd-unfinished",
    "0.1.0/pipe",
    "0.1.0/pipe-unfinished",
    "0.1.0/pipe-zstd",
    "0.1.0/pipe-zstd-unfinished",
    "0.1.1/file",
    "0.1.1/file-unfinished",
    "0.1.1/file-zstd",
    "0.1.1/file-zstd-unfinished",
    "0.1.1/pipe",
    "0.1.1/pipe-unfinished",
    "0.1.1/pipe-zstd",
    "0.1.1/pipe-zstd-unfinished",
];

/// A line for each record, and the kind of the error after them.
fn contents(reader: &mut Reader<impl Read>) -> (Vec<String>, Option<ErrorKind>) {
    let mut lines = Vec::new();
    loop {
        let entry = match reader.next_entry() {
            Ok(Some(entry)) => entry,
            end => return (lines, end.err().map(|error| error.kind())),
        };
        let record = entry.record();
        let what = match record {
            Record::Comm(comm) => format!("comm {}", comm.name()),
            Record::Mmap(map) => format!("mmap {:x} {}", map.addr(), map.filename()),
            Record::Sample(sample) => match sample.callchain() {
                Some(chain) => format!("chain {:x?}", chain.iter().collect::<Vec<_>>()),
                None => format!("raw {:?}", sample.raw_data().unwrap()),
            },
            _ => {
                lines.push(format!("kind {}", record.kind().0));
                continue;
            }
        };
        let (event, pid, time) = (entry.event().unwrap(), record.pid(), record.time());
        lines.push(format!(
            "{} {} {} {what}",
            event.name(),
            pid.unwrap(),
            time.unwrap()
        ));
    }
}

fn check_metadata(name: &str, found: &Metadata) {
    let [clock, tick] = found.events() else {
        panic!("{name}: {found:?}")
    };
    assert_eq!((clock.ids(), clock.attr().event_type()), (&[1, 2][..], 1));
    assert_eq!((tick.ids(), tick.attr().config()), (&[3][..], 77));
    let format = found.tracepoint_format(tick).unwrap();
    assert_eq!(
        (format.name(), format.field("count").unwrap().offset()),
        ("tick", 8)
    );
    assert_eq!(found.tracepoints().next().unwrap().system(), "demo");
    assert_eq!(found.hostname().unwrap(), "box");
    assert_eq!(found.command_line().unwrap(), ["perfev", "record"]);
    let cpus = found.cpu_count().unwrap();
    assert_eq!((cpus.available, cpus.online), (4, 2));
    let groups = found.groups().unwrap();
    assert_eq!(
        (groups[0].name.as_deref(), &groups[0].events),
        (Some("pair"), &(0..2))
    );
    let ids: Vec<_> = found
        .build_ids()
        .iter()
        .map(|id| (id.path(), id.id()))
        .collect();
    assert_eq!(
        ids,
        [
            (&b"/bin/app"[..], &[7; 16][..]),
            (b"/lib/late.so", &[9; 20])
        ]
    );
    assert_eq!(
        found.compression().map(|used| used.level),
        name.contains("zstd").then_some(1)
    );
    let has_times = name.contains("file") && !name.contains("unfinished");
    assert_eq!(found.sample_times(), has_times.then_some(110..=320));
}

#[test]
fn every_stored_file_opens_whole() {
    let rounds = (0..3).flat_map(|round| {
        let time = 100 * (round + 1);
        [
            format!("my-clock 5 {time} comm app"),
            format!("my-clock 5 {time} mmap 1000 /bin/app"),
            format!("my-clock 5 {} chain [1100, 1200, {round}]", time + 20),
            format!(
                "demo:tick 5 {} raw [77, 0, 0, 0, 0, 0, 0, 0, 42, 0, 0, 0]",
                time + 10
            ),
            "kind 68".to_owned(),
        ]
    });
    let lines: Vec<_> = rounds.collect();
    for (name, bytes) in FILES {
        if name.contains("zstd") && !cfg!(feature = "zstd") {
            continue;
        }
        let ending = name.contains("unfinished").then_some(ErrorKind::Unfinished);
        let expected = (lines.clone(), ending);

        let mut reader = Reader::from_slice(bytes).unwrap().with_order(Order::File);
        assert_eq!(reader.mode() == Mode::Pipe, name.contains("pipe"));
        assert_eq!(contents(&mut reader), expected, "{name}");
        assert_eq!(reader.warnings(), []);
        check_metadata(name, reader.metadata());

        let mut reader = Reader::from_stream(bytes).unwrap().with_order(Order::File);
        assert_eq!(contents(&mut reader), expected, "{name} as a stream");
        assert_eq!(reader.metadata().hostname().unwrap(), "box");
    }
}

#[test]
#[ignore = "adds this release's files to the source tree; list them in FILES"]
fn store_this_releases_files() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/stored");
    let Some(release) = std::env::var_os("PERFEV_STORE") else {
        return eprintln!("set PERFEV_STORE=VERSION to write to {}", stored.display());
    };
    let dir = stored.join(release);
    std::fs::create_dir(&dir).expect("a release's files are written once");
    for (flavour, is_finished) in flavours().flat_map(|each| [(each, true), (each, false)]) {
        let mut sink = Cursor::new(Vec::new());
        let mut writer = begin(flavour, metadata(), &mut sink).unwrap();
        for number in 0..3 {
            write_all(&mut writer, &round(&metadata(), number)).unwrap();
            writer.finish_round().unwrap();
        }
        let late = BuildId::new(b"/lib/late.so", &[9; 20], CpuMode::USER);
        writer.add_build_id(late.unwrap()).unwrap();
        match is_finished {
            true => _ = writer.finish().unwrap(),
            false => drop(writer),
        }
        let name = [
            if flavour.0 == Mode::File {
                "file"
            } else {
                "pipe"
            },
            if flavour.1 { "-zstd" } else { "" },
            if is_finished {
                ".data"
            } else {
                "-unfinished.data"
            },
        ];
        std::fs::write(dir.join(name.concat()), sink.get_ref()).unwrap();
    }
}

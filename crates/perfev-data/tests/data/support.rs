use std::fs::File;
use std::io::{self, Cursor, Read};
use std::process::Command;

use perfev_data::record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_data::record::{CpuMode, Endian, RawRecords, SampleFlag};
use perfev_data::{
    BuildId, Error, ErrorKind, Event, Metadata, Mode, Order, Reader, Tracepoint, Writer,
    WriterOptions,
};

pub const ENDIAN: Endian = Endian::Little;

pub const FORMAT: &str = "name: tick\nID: 77\nformat:\n\
    \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n\
    \tfield:u32 count;\toffset:8;\tsize:4;\tsigned:0;\n\n\
    print fmt: \"count=%u\", REC->count\n";

/// What a reader gave.
#[derive(Debug)]
pub struct Outcome {
    /// The kernel's records: event, bytes and offset.
    pub records: Vec<(Option<usize>, Vec<u8>, u64)>,
    pub error: Option<Error>,
}

impl Outcome {
    pub fn of(reader: &mut Reader<impl Read>) -> Self {
        let mut records = Vec::new();
        let error = loop {
            match reader.next_entry() {
                Ok(Some(entry)) if entry.record().kind().is_kernel() => {
                    let bytes = entry.record().raw().bytes().to_vec();
                    records.push((entry.event_index(), bytes, entry.offset()));
                }
                Ok(Some(_)) => {}
                Ok(None) => break None,
                Err(error) => break Some(error),
            }
        };
        assert!(
            matches!(reader.next_entry(), Ok(None)),
            "reading goes on after the end"
        );
        Self { records, error }
    }

    pub fn of_slice(bytes: &[u8], order: Order) -> Self {
        Self::of_opened(Reader::from_slice(bytes), order)
    }

    pub fn of_opened(opened: Result<Reader<impl Read>, Error>, order: Order) -> Self {
        match opened {
            Ok(reader) => Self::of(&mut reader.with_order(order)),
            Err(error) => Self {
                records: Vec::new(),
                error: Some(error),
            },
        }
    }

    pub fn kind(&self) -> Option<ErrorKind> {
        self.error.as_ref().map(Error::kind)
    }

    pub fn contents(&self) -> Vec<(Option<usize>, &[u8])> {
        self.records
            .iter()
            .map(|(event, bytes, _)| (*event, bytes.as_slice()))
            .collect()
    }
}

/// A source that cannot seek, and gives little at a time.
pub struct Trickle<'a>(pub &'a [u8], pub usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}

/// A clock with call chains and the ids 1 and 2, and a tracepoint with the id 3.
pub fn metadata() -> Metadata {
    let fields = SampleFlag::IDENTIFIER | SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME;
    let attr = |kind, config, more| {
        AttrBuilder::new(kind, config)
            .sample_type(fields | more)
            .sample_id_all()
            .to_bytes(ENDIAN)
    };
    let mut metadata = Metadata::new(ENDIAN);
    for event in [
        Event::new(
            "my-clock",
            &attr(1, 0, SampleFlag::CALLCHAIN),
            ENDIAN,
            [1, 2],
        ),
        Event::new("demo:tick", &attr(2, 77, SampleFlag::RAW), ENDIAN, [3]),
    ] {
        metadata.add_event(event.unwrap()).unwrap();
    }
    metadata.set_hostname("box");
    metadata.set_cpu_count(4, 2);
    metadata.set_command_line(&["perfev", "record"]);
    metadata.add_group(Some("pair"), 0..2).unwrap();
    metadata.set_tracepoints([Tracepoint::new("demo", FORMAT).unwrap()]);
    metadata.add_build_id(BuildId::new(b"/bin/app", &[7; 16], CpuMode::USER).unwrap());
    metadata
}

/// Appends a sample of the first event of [`metadata`].
pub fn sample(metadata: &Metadata, time: u64, frames: &[u64], out: &mut Vec<u8>) {
    let mut encoder = Encoder::new(metadata.events()[0].layout(), out);
    encoder.id(1).task(5, 5).time(time);
    encoder
        .sample(&SampleFields::new().ip(time).callchain(frames))
        .unwrap();
}

/// Records of both events of [`metadata`], as from two rings.
pub fn round(metadata: &Metadata, number: u64) -> Vec<u8> {
    let [clock, tick] = metadata.events() else {
        unreachable!()
    };
    let time = 100 * (number + 1);
    let mut out = Vec::new();
    let mut encoder = Encoder::new(clock.layout(), &mut out);
    encoder
        .id(2)
        .task(5, 5)
        .time(time)
        .comm(b"app", true)
        .unwrap();
    encoder
        .mmap2(&Mapping::new(0x1000, 0x1000, 0, b"/bin/app"))
        .unwrap();
    sample(metadata, time + 20, &[0x1100, 0x1200, number], &mut out);
    let mut encoder = Encoder::new(tick.layout(), &mut out);
    let payload = [77, 0, 0, 0, 0, 0, 0, 0, 42, 0, 0, 0];
    encoder.id(3).task(5, 5).time(time + 10);
    encoder
        .sample(&SampleFields::new().raw_data(&payload))
        .unwrap();
    out
}

pub fn write_all(writer: &mut Writer<impl io::Write>, records: &[u8]) -> Result<(), Error> {
    RawRecords::new(records, ENDIAN).try_for_each(|raw| writer.write(raw.unwrap()))
}

/// Every mode, plain and, where the build can, compressed.
pub fn flavours() -> impl Iterator<Item = (Mode, bool)> {
    let all = [
        (Mode::File, false),
        (Mode::Pipe, false),
        (Mode::File, true),
        (Mode::Pipe, true),
    ];
    all.into_iter()
        .filter(|&(_, compressed)| cfg!(feature = "zstd") || !compressed)
}

pub fn begin<W: io::Write + io::Seek>(
    (mode, compressed): (Mode, bool),
    metadata: Metadata,
    sink: W,
) -> Result<Writer<W>, Error> {
    let mut options = WriterOptions::new();
    if compressed {
        options.compression(1);
    }
    match mode {
        Mode::File => options.file(sink, metadata),
        _ => options.pipe(sink, metadata),
    }
}

pub fn record_with(
    flavour: (Mode, bool),
    metadata: Metadata,
    fill: impl FnOnce(&mut Writer<&mut Cursor<Vec<u8>>>),
) -> Vec<u8> {
    let mut sink = Cursor::new(Vec::new());
    let mut writer = begin(flavour, metadata, &mut sink).unwrap();
    fill(&mut writer);
    assert_eq!(writer.finish().unwrap(), sink.get_ref().len() as u64);
    sink.into_inner()
}

/// A recording of this many [`round`]s.
pub fn recording(flavour: (Mode, bool), rounds: u64) -> Vec<u8> {
    let metadata = metadata();
    record_with(flavour, metadata.clone(), |writer| {
        for number in 0..rounds {
            write_all(writer, &round(&metadata, number)).unwrap();
            writer.finish_round().unwrap();
        }
    })
}

pub fn get_u64(bytes: &[u8], offset: usize) -> usize {
    u64::from_le_bytes(bytes[offset..offset + 8].try_into().unwrap()) as usize
}

pub fn set_u64(bytes: &mut [u8], offset: usize, value: u64) {
    bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
}

/// Where the records of a file end, and its table of features begins.
pub fn data_end(file: &[u8]) -> usize {
    get_u64(file, 40) + get_u64(file, 48)
}

pub fn tool_record(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(8 + body.len()).unwrap();
    [&kind.to_le_bytes()[..], &[0, 0], &size.to_le_bytes(), body].concat()
}

/// What `perf script` prints, on one line.
pub fn perf_script(bytes: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut perf = Command::new("perf");
    perf.args([
        "script",
        "-F",
        "sw:comm,event",
        "-F",
        "trace:comm,event,trace",
        "-i",
    ]);
    if Mode::detect(bytes) == Some(Mode::Pipe) {
        perf.arg("-").stdin(File::open(&file).unwrap());
    } else {
        perf.arg(file.path());
    }
    let output = perf.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

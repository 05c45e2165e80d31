//! The pprof format: a gzipped protocol buffer, as `profile.proto` of google/pprof defines it.

use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use prost::encoding::{int64, message, string};

use crate::event::Unit;
use crate::intern::Interner;
use crate::module::ModuleKind;
use crate::text::{Printable, hex};
use crate::view::View;

/// The field numbers of the top-level message, which is written a piece at a time.
mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING_TABLE: u32 = 6;
    pub const TIME_NANOS: u32 = 9;
    pub const DURATION_NANOS: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// It has no system name, since pprof would demangle that again and drop what is in `<>`.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

/// Writes all or fails, since the encoder gives up at an interrupted write as it finishes.
struct Whole<W>(W);

impl<W: Write> Write for Whole<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct Writer<W: Write> {
    out: BufWriter<W>,
    buffer: Vec<u8>,
    strings: Interner<String>,
}

impl<W: Write> Writer<W> {
    /// pprof prints names as they are, so control characters are escaped here.
    fn text(&mut self, text: &str) -> i64 {
        self.strings.intern(Printable::new(text).to_string()).into()
    }

    fn put(&mut self, field: u32, value: &impl Message) -> io::Result<()> {
        self.buffer.clear();
        message::encode(field, value, &mut self.buffer);
        self.out.write_all(&self.buffer)
    }

    fn put_number(&mut self, field: u32, value: u128) -> io::Result<()> {
        self.buffer.clear();
        int64::encode(
            field,
            &value.try_into().unwrap_or(i64::MAX),
            &mut self.buffer,
        );
        self.out.write_all(&self.buffer)
    }

    fn finish(mut self, comment: &str) -> io::Result<()> {
        self.buffer.clear();
        let comment = self.text(comment);
        int64::encode(field::COMMENT, &comment, &mut self.buffer);
        string::encode_repeated(field::STRING_TABLE, self.strings.values(), &mut self.buffer);
        self.out.write_all(&self.buffer)?;
        self.out.flush()
    }
}

impl View<'_> {
    /// Writes a gzipped pprof profile (feature `pprof`).
    ///
    /// Each sample has two values, the number of samples and the weight, and the labels
    /// `thread`, `pid` and `tid`; where they apply `pmu` and `state` (`still waiting`); and its
    /// thread's own [`Labels`](crate::Labels), which replace any of those. The profile has its time,
    /// duration and mean period, and a comment states the loss.
    ///
    /// # Errors
    /// Those of `out`; and `FileTooLarge`, before anything is written, beyond 67,108,864 frames in
    /// all distinct stacks.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        // The encoder would write its header even after a refusal.
        self.check_frames()?;
        let mut packer = GzEncoder::new(Whole(out), Compression::default());
        self.write_pprof_uncompressed(&mut packer)?;
        packer.finish()?.flush()
    }

    /// As [`Self::write_pprof`], without gzip (feature `pprof`).
    ///
    /// # Errors
    /// As [`Self::write_pprof`].
    pub fn write_pprof_uncompressed(&self, out: impl Write) -> io::Result<()> {
        self.check_frames()?;
        let mut writer = Writer {
            out: BufWriter::new(out),
            buffer: Vec::new(),
            strings: Interner::default(),
        };
        // The format reserves string 0.
        writer.text("");
        let unit = if self.unit() == Unit::Nanoseconds {
            "nanoseconds"
        } else {
            "count"
        };
        for (field, name, unit) in [
            (field::SAMPLE_TYPE, "samples", "count"),
            (field::SAMPLE_TYPE, self.name(), unit),
            (field::PERIOD_TYPE, self.name(), unit),
        ] {
            let value_type = ValueType {
                name: writer.text(name),
                unit: writer.text(unit),
            };
            writer.put(field, &value_type)?;
        }
        let start = self.profile.start_time();
        let start = start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        let period = self.weight().checked_div(self.samples());
        writer.put_number(field::TIME_NANOS, start.unwrap_or_default().as_nanos())?;
        writer.put_number(field::DURATION_NANOS, self.profile.duration().as_nanos())?;
        writer.put_number(field::PERIOD, period.unwrap_or(0).into())?;
        let used = self.write_pprof_samples(&mut writer)?;
        self.write_pprof_locations(&mut writer, &used)?;
        writer.finish(&self.profile.loss.to_string())
    }

    /// Returns which locations the samples use.
    fn write_pprof_samples(&self, writer: &mut Writer<impl Write>) -> io::Result<Vec<bool>> {
        let mut used = vec![false; self.profile.frames.len()];
        for stack in self.stacks() {
            let (cell, thread) = (stack.cell, stack.thread());
            let locations = self.profile.stacks.get(cell.key.stack.0);
            locations
                .iter()
                .for_each(|&location| used[location as usize] = true);
            let (pid, tid) = (thread.pid().to_string(), thread.tid().to_string());
            let labels = [("thread", thread.name()), ("pid", &pid), ("tid", &tid)]
                .into_iter()
                .chain(stack.event().and_then(|event| Some(("pmu", event.pmu()?))))
                .chain(
                    stack
                        .is_still_waiting()
                        .then_some(("state", "still waiting")),
                )
                .filter(|(key, _)| stack.labels().get(key).is_none())
                .chain(stack.labels().iter());
            let sample = Sample {
                locations: locations.iter().map(|&location| id(location)).collect(),
                values: [cell.samples, cell.weight]
                    .map(|value| value.try_into().unwrap_or(i64::MAX))
                    .into(),
                labels: labels
                    .map(|(key, text)| Label {
                        key: writer.text(key),
                        text: writer.text(text),
                    })
                    .collect(),
            };
            writer.put(field::SAMPLE, &sample)?;
        }
        Ok(used)
    }

    fn write_pprof_locations(
        &self,
        writer: &mut Writer<impl Write>,
        used: &[bool],
    ) -> io::Result<()> {
        let (mut modules, mut functions) = (Interner::default(), Interner::default());
        for (index, _) in (0..).zip(used).filter(|&(_, &is_used)| is_used) {
            let frames = self.profile.frames.get(index);
            let lines =
                frames.iter().map(|frame| Line {
                    function: id(
                        functions.intern((frame.function(), frame.file().unwrap_or_default()))
                    ),
                    line: frame.line().unwrap_or(0).into(),
                });
            let mapping = id(modules.intern(frames[0].module()));
            writer.put(
                field::LOCATION,
                &Location {
                    id: id(index),
                    mapping,
                    address: frames[0].offset(),
                    lines: lines.collect(),
                },
            )?;
        }
        for (index, &(name, file)) in (0..).zip(functions.values()) {
            let function = Function {
                id: id(index),
                name: writer.text(name),
                filename: writer.text(file),
            };
            writer.put(field::FUNCTION, &function)?;
        }
        // pprof takes the first mapping for the program.
        let mut modules: Vec<_> = (0..).zip(modules.values()).collect();
        modules.sort_by_key(|(_, module)| {
            (
                module.kind() != ModuleKind::File,
                module.name().contains(".so"),
            )
        });
        for (index, module) in modules {
            let mapping = Mapping {
                id: id(index),
                memory_limit: u64::MAX,
                filename: writer.text(module.path()),
                build_id: writer.text(&hex(module.build_id().unwrap_or_default())),
                has_functions: true,
            };
            writer.put(field::MAPPING, &mapping)?;
        }
        Ok(())
    }
}

/// The format's ids start at 1.
fn id(index: u32) -> u64 {
    u64::from(index) + 1
}

//! Writes records and attrs as the kernel would, in either byte order.
//!
//! ```
//! use perfev_record::encode::{AttrBuilder, Encoder, Mapping};
//! use perfev_record::{Endian, RawRecords, SampleFlag};
//!
//! let layout = AttrBuilder::new(1, 0)
//!     .sample_type(SampleFlag::TID | SampleFlag::TIME)
//!     .sample_id_all()
//!     .layout(Endian::NATIVE)?;
//! let mut bytes = Vec::new();
//! let mut encoder = Encoder::new(&layout, &mut bytes);
//! encoder.task(7, 7).time(100).comm(b"app", true)?;
//! encoder.time(200).mmap2(&Mapping::new(0x1000, 0x2000, 0, b"/bin/app"))?;
//!
//! let times = RawRecords::new(&bytes, Endian::NATIVE).map(|raw| layout.time(raw.unwrap()));
//! assert!(times.eq([Some(100), Some(200)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// By-value setters for a builder's fields.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name;
            self
        }
    )*};
}

mod attr;
mod sample;
mod sideband;
mod swap;

use alloc::vec::Vec;
use core::fmt;

pub use self::attr::AttrBuilder;
pub use self::sample::SampleFields;
pub use self::sideband::Mapping;
use crate::layout::TRAILER_FIELDS;
use crate::{CpuMode, Endian, Layout, RecordKind, SampleFlag};

/// Something that the record format cannot hold. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncodeError(Problem);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    TooLong(RecordKind, usize),
    NulInName,
    BuildIdLength(usize),
    RegisterCount { given: usize, expected: u8 },
    RegisterShape,
    ValueCount(usize),
    AttrSize { asked: u32, needed: u32 },
    AttrTooNew,
    UnknownKind(RecordKind),
}

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Problem::TooLong(kind, size) => {
                write!(
                    f,
                    "a {kind} record of {size} bytes is over the format's limit of 65535"
                )
            }
            Problem::NulInName => f.write_str("a name in a record cannot contain a NUL byte"),
            Problem::BuildIdLength(len) => write!(f, "a build id has at most 20 bytes, not {len}"),
            Problem::RegisterCount { given, expected } => {
                write!(
                    f,
                    "{given} registers were given, but the attr's mask selects {expected}"
                )
            }
            Problem::RegisterShape => f.write_str(
                "registers need a 32- or 64-bit ABI, and vector registers must all be of one size",
            ),
            Problem::ValueCount(given) => {
                write!(
                    f,
                    "{given} counter values were given, but the read format lacks GROUP"
                )
            }
            Problem::AttrSize { asked, needed } => {
                write!(
                    f,
                    "the attr's settings need {needed} bytes, and do not fit in {asked}"
                )
            }
            Problem::AttrTooNew => {
                f.write_str("the attr uses unknown fields, so its byte order cannot be changed")
            }
            Problem::UnknownKind(kind) => {
                write!(
                    f,
                    "records of type {kind} are unknown, so their byte order cannot be changed"
                )
            }
        }
    }
}

impl core::error::Error for EncodeError {}

/// Appends records for one event to a buffer, in the byte order of the event's layout.
///
/// The task, time, CPU and ids stay as last set. They fill a sample's fields, a side record's
/// trailer, and a side record's own fields of the same meaning. All start as zero.
///
/// Each method that writes a record fails, and appends nothing, if the record would exceed 65,535
/// bytes or its parts do not suit the layout.
pub struct Encoder<'a> {
    layout: &'a Layout,
    out: &'a mut Vec<u8>,
    origin: Origin,
}

#[derive(Clone, Copy, Debug)]
struct Origin {
    pid: u32,
    tid: u32,
    time: u64,
    cpu: u32,
    id: u64,
    stream_id: u64,
    cpu_mode: CpuMode,
}

impl<'a> Encoder<'a> {
    /// An encoder that appends to `out`.
    pub fn new(layout: &'a Layout, out: &'a mut Vec<u8>) -> Self {
        let origin = Origin {
            pid: 0,
            tid: 0,
            time: 0,
            cpu: 0,
            id: 0,
            stream_id: 0,
            cpu_mode: CpuMode::USER,
        };
        Self {
            layout,
            out,
            origin,
        }
    }

    /// Sets the process and the thread.
    pub fn task(&mut self, pid: u32, tid: u32) -> &mut Self {
        (self.origin.pid, self.origin.tid) = (pid, tid);
        self
    }

    /// Sets the time.
    pub fn time(&mut self, time: u64) -> &mut Self {
        self.origin.time = time;
        self
    }

    /// Sets the CPU.
    pub fn cpu(&mut self, cpu: u32) -> &mut Self {
        self.origin.cpu = cpu;
        self
    }

    /// Sets the event's id.
    pub fn id(&mut self, id: u64) -> &mut Self {
        self.origin.id = id;
        self
    }

    /// Sets the id of the event's inherited copy.
    pub fn stream_id(&mut self, stream_id: u64) -> &mut Self {
        self.origin.stream_id = stream_id;
        self
    }

    /// Sets the CPU mode, which starts as `USER`.
    pub fn cpu_mode(&mut self, cpu_mode: CpuMode) -> &mut Self {
        self.origin.cpu_mode = cpu_mode;
        self
    }

    /// Writes a header, what `body` writes, and for a side record the trailer.
    fn record(
        &mut self,
        kind: RecordKind,
        misc: u16,
        body: impl FnOnce(&mut Writer<'_>) -> Result<(), Problem>,
    ) -> Result<(), EncodeError> {
        let (start, endian) = (self.out.len(), self.layout.endian());
        let mut writer = Writer {
            out: self.out,
            start,
            endian,
            origin: self.origin,
        };
        writer
            .u32(kind.0)
            .u16(misc | u16::from(self.origin.cpu_mode.0 & 7))
            .u16(0);
        let size = body(&mut writer).and_then(|()| {
            writer.pad();
            if kind != RecordKind::SAMPLE && self.layout.sample_id_all() {
                for field in TRAILER_FIELDS {
                    if self.layout.sample_type().contains(field) {
                        writer.origin_field(field);
                    }
                }
            }
            let size = writer.out.len() - start;
            u16::try_from(size).map_err(|_| Problem::TooLong(kind, size))
        });
        match size {
            Ok(size) => {
                self.out[start + 6..start + 8].copy_from_slice(&endian.u16_bytes(size));
                Ok(())
            }
            Err(problem) => {
                self.out.truncate(start);
                Err(EncodeError(problem))
            }
        }
    }
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder")
            .field("layout", self.layout)
            .field("origin", &self.origin)
            .finish_non_exhaustive()
    }
}

/// Appends the fields of one record.
struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    endian: Endian,
    origin: Origin,
}

impl Writer<'_> {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&self.endian.u16_bytes(value))
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.endian.u32_bytes(value))
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&self.endian.u64_bytes(value))
    }

    fn words(&mut self, values: &[u64]) -> &mut Self {
        values.iter().fold(self, |writer, &value| writer.u64(value))
    }

    fn zeros(&mut self, count: usize) -> &mut Self {
        self.out.resize(self.out.len() + count, 0);
        self
    }

    /// Fills up to a multiple of eight bytes from the record's start.
    fn pad(&mut self) -> &mut Self {
        self.zeros((self.out.len() - self.start).wrapping_neg() % 8)
    }

    fn task(&mut self) -> &mut Self {
        let Origin { pid, tid, .. } = self.origin;
        self.u32(pid).u32(tid)
    }

    fn name(&mut self, name: &[u8]) -> Result<(), Problem> {
        if name.contains(&0) {
            return Err(Problem::NulInName);
        }
        self.bytes(name).zeros(1);
        Ok(())
    }

    /// Writes one of the fields that samples and trailers share.
    fn origin_field(&mut self, field: SampleFlag) -> &mut Self {
        let origin = self.origin;
        match field {
            SampleFlag::TID => self.task(),
            SampleFlag::TIME => self.u64(origin.time),
            SampleFlag::STREAM_ID => self.u64(origin.stream_id),
            SampleFlag::CPU => self.u32(origin.cpu).u32(0),
            _ => self.u64(origin.id),
        }
    }
}

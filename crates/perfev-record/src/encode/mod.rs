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
pub(crate) mod error;
mod sample;
mod sideband;
mod swap;

use alloc::vec::Vec;
use core::fmt;

pub use self::attr::AttrBuilder;
use self::error::{EncodeError, Problem};
pub use self::sample::SampleFields;
pub use self::sideband::Mapping;
use crate::layout::TRAILER_FIELDS;
use crate::{CpuMode, Endian, Layout, RecordKind, SampleFlag};

/// Appends records for one event to a buffer, in the byte order of the event's layout.
///
/// The task, time, CPU and ids stay as last set. They fill a sample's fields, a side record's
/// trailer, and a side record's own fields of the same meaning. All start as zero.
///
/// # Errors
///
/// Each method that writes a record fails, and appends nothing, if the record would exceed 65,535
/// bytes or its parts do not suit the layout. Records of a fixed size always fit.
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
    #[must_use]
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

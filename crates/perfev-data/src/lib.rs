//! Reads and writes `perf.data`, the recordings of `perf record`, simpleperf and `perfev record`.
//!
//! ```no_run
//! use perfev_data::Reader;
//! use perfev_data::record::Record;
//!
//! let mut reader = Reader::open("perf.data")?;
//! while let Some(entry) = reader.next_entry()? {
//!     if let (Record::Sample(sample), Some(event)) = (entry.record(), entry.event()) {
//!         println!("{} at {:x?}", event.name(), sample.ip());
//!     }
//! }
//! # Ok::<(), perfev_data::Error>(())
//! ```
//!
//! A [`Reader`] lends records in time order or file order, in bounded memory and without
//! allocating for them. A damaged recording yields every whole record before the fault, then an
//! [`Error`] with the offset. A [`Writer`] makes recordings that `perf` reads. Both describe the
//! events and the machine with [`Metadata`], and keep to the [`limits`].
//!
//! The crate knows nothing of the running kernel and maps no memory, so it works on any OS.
//!
//! # Features
//!
//! - `zstd` (default): compressed recordings. It builds the zstd C library.

#![forbid(unsafe_code)]

mod error;
mod header;
pub mod kind;
pub mod limits;
mod metadata;
mod read;
mod wire;
mod write;

pub use error::{Error, ErrorKind, Result, Warning};
pub use header::Mode;
pub use metadata::{
    BuildId, Clock, Compression, CpuCount, CpuList, CpuPlace, CpuTopology, Event, Feature, Group,
    HybridPmu, Metadata, NumaNode, PmuMapping, Tracepoint,
};
pub use perfev_record as record;
pub use read::{AuxData, AuxTrace, Entry, Order, Reader};
pub use write::{Writer, WriterOptions};

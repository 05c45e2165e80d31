//! Decodes and encodes the records that Linux's `perf_event_open` writes.
//!
//! What a record holds depends on how its event was opened, so decoding starts
//! from the event's attr, which gives a [`Layout`]. The layout checks each
//! record once; the accessors then neither fail nor allocate.
//!
//! ```
//! use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
//! use perfev_record::{Endian, Layout, RawRecords, Record, SampleFlag};
//!
//! // These bytes would come from a ring buffer or a file.
//! let attr = AttrBuilder::new(1, 0)
//!     .sample_type(SampleFlag::IP | SampleFlag::TID)
//!     .to_bytes(Endian::Big);
//! let layout = Layout::from_attr(&attr, Endian::Big)?;
//! let mut bytes = Vec::new();
//! Encoder::new(&layout, &mut bytes)
//!     .task(7, 8)
//!     .sample(&SampleFields::new().ip(0x1234))?;
//!
//! for raw in RawRecords::new(&bytes, Endian::Big) {
//!     if let Record::Sample(sample) = layout.parse(raw?)? {
//!         assert_eq!((sample.ip(), sample.tid()), (Some(0x1234), Some(8)));
//!         assert_eq!(sample.time(), None); // not asked for
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate knows nothing of descriptors, rings, files or the host: it reads
//! either byte order at any alignment, without `std` and without unsafe code.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `alloc` (default) | `Layouts`, and the `encode`, `order` and `tracepoint` modules |
//! | `bytes` | `OwnedRecord`, which can cross threads |
//! | `serde` | `Serialize` for records and their parts |
//!
//! # Serialised form
//!
//! A record is a map. Every record has `type` (such as `"SAMPLE"`, or the
//! number as a string) and `cpu_mode`, then whichever of `pid`, `tid`, `time`,
//! `cpu`, `id` and `stream_id` it carries, then its own fields. A field that was
//! not recorded is left out; keys may be added in later releases.
//!
//! Addresses, registers and bit masks are strings such as `"0xffffffff81000000"`,
//! since many JSON readers round integers above 2^53. Opaque bytes are strings
//! of hex digits. In names, a byte that is not UTF-8 becomes `\xNN`. Binary
//! formats get plain integers and bytes instead.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

#[macro_use]
mod macros;

mod arch;
mod attr;
mod cursor;
mod describe;
#[cfg(feature = "alloc")]
pub mod encode;
mod endian;
mod error;
mod event_type;
mod flags;
mod layout;
#[cfg(feature = "alloc")]
mod layouts;
mod maps;
#[cfg(feature = "alloc")]
pub mod order;
#[cfg(feature = "bytes")]
mod owned;
mod printable;
mod raw;
mod read;
mod record;
mod sample;
mod sideband;
mod text;
#[cfg(feature = "alloc")]
pub mod tracepoint;
mod words;

pub use arch::Arch;
pub use attr::AttrView;
#[cfg(feature = "alloc")]
pub use encode::error::EncodeError;
pub use endian::Endian;
pub use error::{ParseError, ParseErrorKind};
pub use event_type::EventType;
pub use flags::{AttrFlag, ReadFormat, SampleBranchFlag, SampleFlag};
pub use layout::Layout;
#[cfg(feature = "alloc")]
pub use layouts::Layouts;
pub use maps::MapsLine;
#[cfg(feature = "bytes")]
pub use owned::OwnedRecord;
pub use printable::Printable;
pub use raw::{CpuMode, RawRecord, RawRecords, RecordKind};
pub use read::{ReadValue, ReadValues};
pub use record::Record;
pub use sample::Sample;
pub use sample::branch::{Branch, BranchKind, BranchPrivilege, BranchSpeculation, BranchStack};
pub use sample::callchain::{Callchain, Context, Frame};
pub use sample::memory::{
    DataSource, MemBlock, MemHops, MemLevel, MemLevelFlag, MemLock, MemOp, MemRegion, MemSnoop,
    MemTlb, Transaction, TransactionFlag, Weight,
};
pub use sample::registers::{RegisterAbi, Registers, SimdRegisters, UserStack};
pub use sideband::SampleId;
pub use sideband::counting::{CallchainDeferred, Lost, LostSamples, Read, Throttle};
pub use sideband::kernel::{BpfEvent, BpfEventKind, Cgroup, Ksymbol, KsymbolKind, TextPoke};
pub use sideband::mmap::{Inode, Mmap};
pub use sideband::task::{Comm, Namespace, NamespaceKind, Namespaces, Switch, Task};
pub use sideband::trace::{Aux, AuxFlag, AuxOutputHwId, ItraceStart};
pub use text::Text;
pub use words::Words;

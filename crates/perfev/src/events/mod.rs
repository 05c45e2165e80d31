//! The things that can be counted.
//!
//! Name them in a string, as for `perf` (see [`EventList`]), or use their types. [`available`] lists
//! those of this machine.
//!
//! ```
//! use perfev::Builder;
//! use perfev::events::{EventList, Software};
//!
//! let list: EventList = "{cycles,instructions}:u,page-faults".parse()?;
//! assert_eq!(list.groups().len(), 2);
//! assert_eq!("page-faults".parse::<Builder>()?, Builder::new(Software::PAGE_FAULTS));
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! Each type converts into an [`Event`]. Add your own the same way:
//!
//! ```
//! use perfev::Builder;
//! use perfev::events::Event;
//!
//! struct RetiredLoads;
//!
//! impl From<RetiredLoads> for Event {
//!     fn from(_: RetiredLoads) -> Self {
//!         Event::new(4, 0x81d0).with_name("retired-loads")
//!     }
//! }
//!
//! assert_eq!(Builder::new(RetiredLoads).attr().config(), 0x81d0);
//! ```

mod breakpoint;
mod catalog;
mod dynamic;
mod event;
mod generic;
mod list;
mod names;
mod parse;
mod pmu;
mod probe;
#[cfg(feature = "symbols")]
mod symbol;
mod text;
mod tracefs;
mod tracepoint;
pub mod x86;

pub use breakpoint::{Breakpoint, BreakpointAccess};
pub use catalog::{Catalog, Listed, Source, available};
pub use dynamic::{Dynamic, DynamicBuilder};
pub(crate) use event::{Encoding, Instance};
pub use event::{Event, Modes};
pub use generic::{Cache, CacheId, CacheOp, CacheResult, Hardware, Raw, Software};
pub use list::{Entry, EntryGroup, EventList};
pub use parse::ParseEventError;
pub use pmu::pmus;
pub use probe::{KProbe, UProbe};
pub use tracefs::tracefs;
pub use tracepoint::Tracepoint;

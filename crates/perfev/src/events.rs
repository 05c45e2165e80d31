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

pub use crate::event::tracefs::tracefs;
pub use crate::event::{
    Breakpoint, BreakpointAccess, Cache, CacheId, CacheOp, CacheResult, Dynamic, DynamicBuilder,
    Event, Hardware, KProbe, Modes, Raw, Software, Tracepoint, UProbe, pmus, x86,
};
pub use crate::spec::{
    Catalog, Entry, EntryGroup, EventList, Listed, ParseEventError, Source, available,
};

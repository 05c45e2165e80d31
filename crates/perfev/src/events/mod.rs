//! The things that can be counted.
//!
//! Each converts into an [`Event`]. Add your own the same way:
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
mod event;
mod generic;

pub use breakpoint::{Breakpoint, BreakpointAccess};
pub(crate) use event::{Encoding, Instance};
pub use event::{Event, Modes};
pub use generic::{Cache, CacheId, CacheOp, CacheResult, Hardware, Raw, Software};

//! Typed events, and the places in sysfs and tracefs that define them.

pub(crate) mod breakpoint;
mod dynamic;
mod generic;
pub(crate) mod names;
pub(crate) mod pmu;
pub(crate) mod probe;
#[cfg(feature = "symbols")]
mod symbol;
pub(crate) mod text;
pub(crate) mod tracefs;
mod tracepoint;
mod value;
pub mod x86;

pub use breakpoint::{Breakpoint, BreakpointAccess};
pub use dynamic::{Dynamic, DynamicBuilder};
pub use generic::{Cache, CacheId, CacheOp, CacheResult, Hardware, Raw, Software};
pub use pmu::pmus;
pub use probe::{KProbe, UProbe};
pub use tracepoint::Tracepoint;
pub(crate) use value::{Encoding, Instance, add_term};
pub use value::{Event, Modes};

//! Counting: handles to open groups, and the arithmetic of their values.

mod control;
mod counter;
mod group;
mod local;
mod owned;
mod reading;
mod shared;
mod snapshot;
mod state;
mod switching;
mod values;

pub use control::EventDescriptor;
pub use counter::Counter;
pub use group::{Group, GroupData, GroupEntry};
pub use local::{LocalCounter, LocalGroup, ReadMethod};
pub use owned::{disable_owned_events, enable_owned_events};
pub use reading::{Accuracy, Reading};
pub use snapshot::Snapshot;
pub(crate) use switching::{Births, switch_together};

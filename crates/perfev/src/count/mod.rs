//! Counting: handles to open groups, and the arithmetic of their values.

mod control;
mod counter;
mod group;
mod local;
mod reading;
mod shared;
mod snapshot;
mod values;

pub use control::{EventDescriptor, disable_owned_events, enable_owned_events};
pub use counter::Counter;
pub use group::{Group, GroupData, GroupEntry};
pub use local::{LocalCounter, LocalGroup, ReadMethod};
pub use reading::{Accuracy, Reading};
pub use snapshot::Snapshot;

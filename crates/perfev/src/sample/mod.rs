//! Sampling: events that write records to rings, and the ways to read them.
//!
//! | To get | Use |
//! |---|---|
//! | Records in place, ring by ring | [`Sampler::batch`] |
//! | Records in time order | [`Sampler::merged`] |
//! | Owned records in an async task | `Sampler::into_stream`, with the feature `tokio` |
//! | Only the latest records | [`FlightRecorder`] |

mod aux_area;
mod batch;
mod builder;
mod clock;
mod existing;
mod flight;
mod merge;
mod sampler;
mod sources;
#[cfg(all(feature = "tokio", unix))]
mod stream;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod wait;

pub use aux_area::AuxData;
pub use batch::{Batch, IndexedRecords, RawRecords, Records};
pub use builder::SamplerBuilder;
pub use clock::ClockConverter;
pub use flight::{FlightRecorder, Recording};
pub use merge::Merged;
pub use perfev_core::Stopper;
pub use sampler::Sampler;
pub use sources::SampledEvent;
#[cfg(all(feature = "tokio", unix))]
pub use stream::RecordStream;
pub use wait::Wake;

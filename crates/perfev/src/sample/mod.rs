//! Sampling: events that write records to rings, and the ways to read them.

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

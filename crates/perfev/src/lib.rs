//! Count and sample Linux performance events. Every number is right or says why not.
//!
//! ```
//! use perfev::{events::Hardware, Builder};
//! # fn work() { std::hint::black_box((0..1000u64).sum::<u64>()); }
//! # perfev_testkit::require!(HardwarePmu);
//! let mut counter = Builder::new(Hardware::INSTRUCTIONS).build()?;
//! counter.enable()?;
//! work();
//! counter.disable()?;
//! println!("{} instructions retired", counter.read()?);
//! # assert!(counter.read()? > 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`Builder`] joins one of the [`events`] to a [`Target`] and opens it as one of these:
//!
//! | Type | Gives |
//! |---|---|
//! | [`Counter`] | one count |
//! | [`Group`] | several counts over exactly the same time |
//! | [`Sampler`] | a stream of [records](record::Record): samples, context switches, mappings |
//! | [`FlightRecorder`] | the latest records, on demand |
//! | [`LocalCounter`], [`LocalGroup`] | the calling thread's counts, without a system call |
//!
//! A [`CounterSet`] counts a list of events given by name, and [`doctor`] says what this machine
//! allows. [`budget`] asserts counts in tests, and a [`Meter`] counts closures and [`future`]s.
//!
//! A handle opens as many descriptors as its target needs, on every thread, CPU and kind of core.
//! Outside Linux and Android the crate compiles, and opening fails with
//! [`ErrorKind::Unsupported`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `bytes` | owned records that cross threads |
//! | `mock` | a scripted machine, for testing code that counts |
//! | `serde` | `Serialize` for records, counts, errors and the doctor's report |
//! | `symbols` | uprobes by the name of a function |
//! | `tokio` | a sampler as an asynchronous stream |
//! | `verify` | `doctor::Verification`, which checks the machine against known work |
//!
//! This crate knows nothing of perf.data files or of naming sampled addresses: see
//! `perfev-recorder`, `perfev-data` and `perfev-profile`. The manual's pages are `docs/counting.md`,
//! `docs/sampling.md` and `docs/events.md` in perfev's repository.

#![forbid(unsafe_code)]

pub mod budget;
mod builder;
mod caveat;
mod command;
mod count;
mod cpu_set;
pub mod doctor;
mod error;
mod event;
pub mod events;
pub mod future;
mod host;
#[cfg(feature = "mock")]
pub mod mock;
mod open;
pub mod sample;
#[cfg(feature = "serde")]
mod serialize;
mod set;
mod spec;
mod target;

pub use builder::{Builder, Clock, SampleSkid};
pub use caveat::Caveat;
pub use command::HeldCommand;
pub use count::{
    Accuracy, Counter, EventDescriptor, Group, GroupData, GroupEntry, LocalCounter, LocalGroup,
    ReadMethod, Reading, Snapshot, disable_owned_events, enable_owned_events,
};
pub use cpu_set::{CpuSet, CpuSetIter};
pub use error::{Error, ErrorKind, Result};
#[doc(inline)]
pub use future::{Mark, Meter, PerThreadCounter};
pub use perfev_core::Attr;
pub use perfev_record as record;
pub use perfev_record::{ReadFormat, Record, SampleBranchFlag, SampleFlag};
#[doc(inline)]
pub use sample::{FlightRecorder, Sampler, SamplerBuilder, Wake};
pub use set::{Count, CounterSet, Counts, Metric};
pub use target::Target;

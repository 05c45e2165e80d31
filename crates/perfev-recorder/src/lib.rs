//! Records perf events into a complete `perf.data`, from any program.
//!
//! ```no_run
//! use perfev_recorder::{CallGraph, Output, Recorder};
//!
//! let recorder = Recorder::builder()
//!     .target(perfev::Target::process(1234))
//!     .call_graph(CallGraph::DWARF)
//!     .start(Output::file("perf.data")?)?;
//! println!("{}", recorder.run()?);
//! # Ok::<(), perfev_recorder::Error>(())
//! ```
//!
//! A [`RecorderBuilder`] says what to sample, an [`Output`] where it goes, and a [`Recorder`] moves
//! the records. Besides the samples, a recording holds what readers need to make sense of them:
//! names, mappings, the kernel, build ids, tracepoint formats, the host and every loss.
//!
//! The crate knows nothing of flags, signals or terminals, and prints nothing: what a user should
//! hear comes as a [`Notice`]. The manual's page is `docs/recording.md` in perfev's repository.
//!
//! # Features
//!
//! - `profile`: `SelfProfiler`, with which a process profiles itself, and labels for its threads;
//!   and [`CallGraph::Unwound`].
//! - `zstd` (default): compressed recordings. It builds the zstd C library.

#![forbid(unsafe_code)]

mod binaries;
mod builder;
mod clock;
mod error;
mod fields;
mod history;
mod host;
mod kernel;
mod metadata;
mod notice;
mod output;
#[cfg(feature = "profile")]
mod own_profile;
mod plan;
mod recorder;
mod recording;
mod summary;
mod threads;
#[cfg(feature = "profile")]
mod unwinding;

pub use binaries::BinaryCache;
pub use builder::{CallGraph, Rate, RecorderBuilder};
pub use error::{Error, Result};
pub use notice::Notice;
pub use output::Output;
#[cfg(feature = "profile")]
pub use own_profile::{LabelGuard, SelfProfiler, SelfProfilerBuilder, label, labelled, set_labels};
#[cfg(feature = "profile")]
pub use perfev_profile as profile;
pub use recorder::Recorder;
pub use summary::Summary;

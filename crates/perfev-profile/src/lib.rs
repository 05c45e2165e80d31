//! From Linux perf records to answers: which function is slow, and where a thread waits.
//!
//! Push records into a [`Profiler`], whether a live sampler or a perf.data file gave them:
//!
//! ```
//! use perfev_profile::{Options, Profiler};
//! # use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
//! # use perfev_record::{Endian, RawRecords, SampleFlag};
//! # #[inline(never)] fn parse_input() { std::hint::black_box(1); }
//! # if !cfg!(target_os = "linux") { return Ok(()); }
//! # let fields = SampleFlag::IP | SampleFlag::TID;
//! # let layout = AttrBuilder::new(1, 0).sample_type(fields).sample_period(1000).layout(Endian::NATIVE)?;
//! # let mut bytes = Vec::new();
//! # let sample = SampleFields::new().ip(parse_input as fn() as usize as u64);
//! # Encoder::new(&layout, &mut bytes).task(std::process::id(), 1).sample(&sample)?;
//! # let records = RawRecords::new(&bytes, Endian::NATIVE).map(|raw| layout.parse(raw?));
//!
//! let mut profiler = Profiler::new(Options::new());
//! let clock = profiler.add_event("cpu-clock");
//! profiler.attach(std::process::id())?;
//! for record in records {
//!     profiler.push(clock, &record?);
//! }
//! let profile = profiler.finish();
//!
//! let hottest = profile.view(clock).functions()[0];
//! assert!(hottest.name.ends_with("parse_input"));
//! assert_eq!(hottest.cost.own, 1000);
//! profile.view(clock).write_folded(std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To get | Use |
//! |---|---|
//! | The profile of a perf.data file | `Profile::open`, with the feature `data` |
//! | A profile every minute | [`Profiler::take`] |
//! | Self and total cost | [`View::functions`], [`View::group_by`] |
//! | Who calls a function, and what it calls | [`View::callers`], [`View::callees`], [`View::call_tree`] |
//! | What grew and shrank | [`Diff`] |
//! | Flame graphs, folded stacks, pprof, the Firefox Profiler's format | the `write_` methods of [`View`] |
//! | Running, preempted and blocked time | [`Profile::timelines`] |
//! | Stacks weighted by blocked time | [`Profile::off_cpu`] |
//! | Samples one at a time | [`Tracker`] and [`Symbolizer`] |
//!
//! Samples need the fields `IP` and `TID`. For stacks, add `CALLCHAIN`; or, for code without frame
//! pointers, [`UNWIND_REGISTERS`] and some kilobytes of the user stack.
//!
//! Records are untrusted. Only regular files are opened, a binary whose build id differs from
//! the recording's is not used, and each such problem is one [`Warning`].
//!
//! This crate does not know where records come from: it has no descriptors or rings.
//!
//! # Features
//!
//! `pprof` and `firefox`, both on by default, each add their format. `data` reads perf.data
//! recordings, compressed ones too. `archive` packs one with its binaries, and reads such archives.

#![forbid(unsafe_code)]

#[cfg(feature = "archive")]
mod archive;
mod binary;
#[cfg(feature = "data")]
mod data;
mod depth;
mod detail;
mod diff;
mod event;
mod export;
mod intern;
mod limit;
mod loss;
mod memo;
mod module;
mod names;
mod options;
mod profile;
mod profiler;
mod ranges;
mod selection;
mod symbols;
mod tally;
mod text;
mod timeline;
mod tracepoint;
mod track;
mod tree;
mod unwind;
mod view;
mod warning;

#[cfg(feature = "archive")]
pub use archive::Archive;
#[cfg(feature = "data")]
pub use data::ReadError;
pub use depth::StackAdvice;
pub use detail::{Labels, Split};
pub use diff::{Diff, FunctionDiff, Growth};
pub use event::{Event, Unit};
pub use loss::Loss;
pub use module::{Module, ModuleKind};
pub use names::{FunctionPattern, shorten};
pub use options::{Options, Origin};
pub use perfev_record as record;
pub use profile::Profile;
pub use profiler::{Profiler, UnnamedProfile};
pub use selection::{Moment, Selection};
pub use symbols::{Frame, Symbolizer};
pub use timeline::{Span, State, Timeline, Waits};
pub use tracepoint::TracepointPrinter;
pub use track::stacks::StackId;
pub use track::tasks::{Thread, ThreadId};
pub use track::{Location, TrackedSample, Tracker};
pub use tree::TreeNode;
pub use unwind::UNWIND_REGISTERS;
pub use view::{Cost, Function, Stack, View};
pub use warning::{Warning, WarningKind};

//! Is B worse than A? Repeated measurements of closures and commands, verdicts, and baselines.
//!
//! ```
//! use perfev_compare::{Comparison, Verdict};
//! # perfev_testkit::require!(PerfEvents);
//!
//! let findings = Comparison::new()
//!     .events("page-faults".parse()?)
//!     .closure("zeroed", || vec![0u8; 64 << 20])
//!     .closure("filled", || vec![1u8; 64 << 20])
//! #   .runs(5, 5)
//!     .run()?;
//! println!("{findings}");
//! let faults = findings.row("filled", "page-faults").unwrap();
//! assert_eq!(faults.change().unwrap().verdict(), Verdict::Worse);
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Fail a `#[test]` when a count grows | [`assert_baseline`] |
//! | Compare closures or commands | [`Comparison`], which gives [`Findings`] |
//! | Store results, and compare with them later | [`Findings::save`], [`Baseline`] |
//!
//! The manual's page is `docs/benchmarking.md` in perfev's repository. It has the method, and a
//! recipe for CI.
//!
//! This crate knows nothing of terminals, flags or signals: `perfev compare` adds those.

#![forbid(unsafe_code)]

mod assertion;
mod baseline;
mod command_line;
mod comparison;
mod error;
mod findings;
mod judge;
mod limits;
mod machine;
mod process;
mod render;
mod statistics;
mod subjects;

pub use assertion::assert_baseline;
pub use baseline::Baseline;
pub use command_line::CommandLine;
pub use comparison::{Comparison, NextRun};
pub use error::{CompareError, Obstacle};
pub use findings::{Finding, Findings, Gate};
pub use limits::MaxIncrease;
pub use statistics::{Change, Statistics, Verdict};

use error::invalid;

type Result<T, E = CompareError> = std::result::Result<T, E>;

/// The name of the quantity that is the time from start to end, in nanoseconds.
pub const WALL_TIME: &str = "wall-time";
/// The name of the quantity that is the resident size of a command's largest process, in bytes.
pub const PEAK_MEMORY: &str = "peak-memory";

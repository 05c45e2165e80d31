//! Why code is slow: top-down analysis, metrics and the CPU vendors' event names, for [`perfev`].
//!
//! ```no_run
//! use perfev::Target;
//! use perfev_metrics::TopDown;
//! # fn work() {}
//!
//! let mut topdown = TopDown::open(&Target::this_thread())?;
//! let (result, tree) = topdown.measure(|| work())?;
//! println!("{tree}");
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | See where the pipeline's slots went, on Intel, AMD or Arm | [`TopDown`] |
//! | Measure the CPU's metrics, or formulas of your own | [`MetricSet`] |
//! | Count `mem_load_retired.l3_miss` or `ex_ret_brn_misp` | [`parse`] |
//! | Add a vendor's tables, for newer CPUs, uncore events and deep metrics | [`Tables`] |
//! | Open the metrics' events yourself | [`MetricPlan`] |
//!
//! Two levels of top-down and the names of most cores' events are built in. With the feature
//! `libpfm`, other names are looked up in the system's libpfm4, if there is one.
//!
//! This crate knows nothing of terminals or of perf.data, and downloads nothing. The manual's page
//! is `docs/metrics.md` in perfev's repository.

#![forbid(unsafe_code)]

mod builtin;
mod catalogue;
mod contents;
mod cpu;
mod formula;
mod list;
mod machine;
mod names;
mod plan;
mod recipes;
mod set;
mod tables;
mod text;
mod tree;
mod values;

pub use catalogue::{KnownMetric, VendorEvent};
pub use formula::Formula;
pub use list::MetricList;
pub use machine::Machine;
pub use names::{parse, resolve};
pub use plan::MetricPlan;
pub use set::{MetricSet, TopDown};
pub use tables::Tables;
pub use tree::{Breakdown, Tree, TreeNode};
pub use values::{Disagreement, MetricValue, MetricValues, Trust};

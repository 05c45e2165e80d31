//! Measures perfev against the published crates and against code written by hand for one case.
//!
//! ```sh
//! cargo run --release -p perfev-bench                    # every row
//! cargo run --profile bench-lto -p perfev-bench -- drain # rows whose name contains "drain"
//! cargo run --release -p perfev-bench -- --guard         # instructions and allocations, for CI
//! ```
//!
//! Each row is a [`Contest`]: its contenders do the same work in turns, in one process, and must
//! arrive at the same checksum. Only ratios within a row mean anything.

mod allocations;
pub mod attach;
pub mod capture;
pub mod child;
pub mod comparing;
pub mod compile;
mod contest;
pub mod counting;
pub mod decode;
pub mod drain;
pub mod fan_in;
pub mod faults;
pub mod files;
pub mod guard;
pub mod inputs;
pub mod names;
pub mod own_profile;
pub mod profiling;
mod raw;
pub mod recorder;
pub mod report;
mod row;
pub mod scale;
pub mod spans;
pub mod stat;
mod stopwatch;
pub mod unwinding;

pub use allocations::allocations;
pub use anyhow::Result;
pub use contest::{Contest, Work};
pub use row::{Figure, Goal, Role, Row};
pub use stopwatch::{Clock, Stopwatch};

/// A row's name, and the function that measures it.
pub type Workload = (&'static str, fn(Scale) -> Result<Row>);

/// Every row, in the order of the table.
pub const WORKLOADS: &[Workload] = &[
    ("decode-plain", decode::plain),
    ("decode-stacks", decode::stacks),
    ("decode-mix", decode::mix),
    ("drain-plain", drain::plain),
    ("drain-stacks", drain::stacks),
    ("fan-in-rings", fan_in::rings),
    ("fan-in-events", fan_in::events),
    ("fan-in-merge", fan_in::merge),
    ("sample-scale", scale::merged),
    ("read-counter", counting::read_counter),
    ("read-group", counting::read_group),
    ("open-close", counting::open_close),
    ("attach-threads", attach::threads),
    ("command-report", profiling::report),
    ("command-script", profiling::script),
    ("unwind-flame-cpp", unwinding::flame_graph),
    ("unwind-flame-rust", unwinding::flame_graph_of_rust),
    ("unwind-self-cost", unwinding::self_cost),
    ("unwind-record", unwinding::while_recording),
    ("own-profile-frame-pointers", own_profile::frame_pointers),
    ("own-profile-unwinding", own_profile::unwinding),
    ("own-profile-250-hz", own_profile::often),
    ("own-profile-scrape", own_profile::scrape),
    ("own-profile-hour", own_profile::hour),
    ("build-facade", compile::facade),
    ("build-core", compile::core),
    ("file-time-order", files::time_order),
    ("file-tenfold", files::tenfold),
    ("dump-stats", files::dump_stats),
    ("stat-true", stat::start_to_exit),
    ("compare-true", comparing::run_of_true),
    ("span-alone", spans::alone),
    ("span-threads", spans::together),
    ("stat-vendor-name", names::vendor_name),
    ("record-true", recorder::start_to_exit),
    ("record-cpu", recorder::cpu_per_sample),
];

/// How much work to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// Enough for figures worth quoting.
    Full,
    /// Just enough to see that every contender runs and agrees.
    Quick,
}

impl Scale {
    /// One value or the other.
    pub fn pick<T>(self, full: T, quick: T) -> T {
        match self {
            Self::Full => full,
            Self::Quick => quick,
        }
    }
}

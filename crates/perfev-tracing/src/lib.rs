//! A `tracing-subscriber` layer that gives each span its counts of performance events.
//!
//! ```
//! use perfev_tracing::CountingLayer;
//! use tracing_subscriber::prelude::*;
//! # perfev_testkit::require!(PerfEvents);
//!
//! let layer = CountingLayer::available("instructions,page-faults")?;
//! let totals = layer.totals();
//! tracing_subscriber::registry().with(layer).with(tracing_subscriber::fmt::layer()).init();
//!
//! tracing::info_span!("fill").in_scope(|| vec![1u8; 64 << 20]);
//! println!("{}", totals.table());
//! # assert!(totals.table().get("fill").unwrap().own("page-faults") > Some(0));
//! # Ok::<(), perfev::Error>(())
//! ```
//!
//! # What counts
//!
//! A span's **own** count is what happens while it is the innermost entered span of a thread, on
//! any thread and in any number of polls. Its **total** adds the totals of its children, wherever
//! they ran. So no event is in two spans' own counts.
//!
//! # Fields
//!
//! When a span closes, the layer logs an event inside it, at its level and with the target
//! `perfev_tracing`. For each event it has the fields `NAME.own` and `NAME.total`. A count that is
//! not exact is left out, and the field `error` says why. If a filter turns that target off, the
//! [table](Totals::table) is still kept.
//!
//! # Cost
//!
//! Entering and leaving take one read each, of which a little is counted with the span. Making a
//! span counts for the span that is entered then, and logging a closed one counts for none. Each
//! thread opens the events once, with a descriptor for each.
//!
//! This crate knows nothing of the system call. The manual's page is `docs/benchmarking.md` in
//! perfev's repository.

#![forbid(unsafe_code)]

mod fields;
mod layer;
mod span;
mod table;
mod thread;

pub use layer::CountingLayer;
pub use table::{SpanRow, SpanTable, Totals};

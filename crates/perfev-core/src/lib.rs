//! Safe, minimal access to Linux's `perf_event_open`.
//!
//! ```
//! use perfev_core::{Attr, Descriptor, Reach, Scope, sys};
//! # perfev_testkit::require!(perfev_testkit::Need::PerfEvents);
//!
//! let mut attr = Attr::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_PAGE_FAULTS);
//! attr.set_disabled(true).set_exclude_kernel(true);
//! let faults = Descriptor::open(&attr, Scope::this_thread(), None)?;
//!
//! faults.enable(Reach::Event)?;
//! std::hint::black_box(vec![1u8; 1 << 20]);
//! faults.disable(Reach::Event)?;
//!
//! let mut count = [0];
//! faults.read(&mut count)?;
//! assert!(count[0] > 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! This crate has no fallbacks, and returns the kernel's errno. It sends the attr as you set it,
//! with two exceptions that [`Descriptor::open`] describes: it refuses attrs that would harm a ring
//! or the target, and it lowers a default `sample_max_stack` whose samples would not fit.
//!
//! It knows nothing of record bodies or event names: `perfev-record` decodes the first, and
//! `perfev` handles the second. The manual's page is `docs/architecture.md` in perfev's repository.
//! Outside Linux and Android it compiles, and opening fails with
//! [`Unsupported`](std::io::ErrorKind::Unsupported).
//!
//! # After `fork`
//!
//! A forked child inherits descriptors but not perf mappings. Whoever calls the unsafe `fork` must
//! not use a [`Ring`] or [`OverwriteRing`] in the child, which a [`ForkMark`] detects. Dropping them
//! there is fine; dropping a [`Batch`] or a [`HeldChild`] is not. A [`UserPage`] gives `None` there.
//!
//! # What an event can do to its target
//!
//! Like writing to `/proc/self/mem`, two kinds of event are beyond what Rust can check. A uprobe,
//! which needs privileges, rewrites the code at its offset and increments the memory at its
//! `ref_ctr_offset`, whether or not an instruction or a counter is there. An event with `sigtrap`
//! ends a target that has no handler for `SIGTRAP`.
//!
//! An inherited event is made afresh in each task that forks, and if that fails, so does the
//! `fork` or `pthread_create`. [`Descriptor::open`] refuses the attrs that would do this.

mod attr;
mod error;
mod fd;
mod fork;
mod inherit;
mod map;
mod os;
mod overwrite;
mod poll;
mod probe;
mod ring;
mod sample_size;
mod scope;
mod spawn;
mod user_page;
#[cfg(feature = "workload")]
pub mod workload;

pub use attr::Attr;
pub use error::{OpenError, OpenStep};
pub use fd::{Descriptor, Reach, disable_owned_events, enable_owned_events};
pub use fork::ForkMark;
pub use map::{RingSize, page_size};
pub use overwrite::OverwriteRing;
/// The kernel's constants, which an [`Attr`] is made of.
pub use perfev_sys as sys;
pub use poll::{Poller, Readiness, Stopper};
pub use ring::{Batch, FramingError, Records, Ring};
pub use scope::{Scope, current_thread_id};
pub use spawn::HeldChild;
pub use user_page::{UserCount, UserPage, UserReading};

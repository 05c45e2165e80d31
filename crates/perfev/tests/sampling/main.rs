//! Samplers and flight recorders on the real kernel.
//!
//! Most tests sample page faults with their addresses, since every touched page must then appear
//! exactly once. A `fork` would make pages fault twice, so tests that fork are isolated.

#![cfg(any(target_os = "linux", target_os = "android"))]

mod allocator;
mod bpf;
#[path = "../../../perfev-core/tests/kernel/bpf_program.rs"]
mod bpf_program;
mod child;
mod churn;
mod control;
mod existing;
mod fields;
mod flight;
mod forked;
mod hardware;
mod killing;
mod merging;
mod refusals;
mod rings;
#[cfg(feature = "tokio")]
mod stream;
mod support;
mod targets;
mod waiting;

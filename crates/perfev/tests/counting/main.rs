//! Counters and groups against the real kernel, on workloads with known counts.

#![cfg(target_os = "linux")]

mod attach;
mod changes;
mod commands;
mod counters;
mod cpus;
mod errors;
mod forks;
mod groups;
mod hardware;
mod hybrid;
mod model;
mod snapshots;
mod stress;
mod support;
mod traits;

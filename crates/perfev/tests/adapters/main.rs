//! Budgets and counted futures, against the running kernel.

#![cfg(any(target_os = "linux", target_os = "android"))]

mod budget;
mod future;
mod meter;
#[cfg(feature = "mock")]
mod mock;

//! The probe as harness loads it, and on a PMU.

#![cfg(target_os = "linux")]

mod cargo_bench;
mod hardware;

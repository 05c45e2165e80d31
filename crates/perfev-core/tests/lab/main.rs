//! What real kernels do with raw attrs. Most of this runs only under `cargo xtask lab`.

#![cfg(target_os = "linux")]

mod attr_sizes;
mod instructions;
mod kprobes;
mod paranoid;
mod support;
mod tracepoints;
mod wide;

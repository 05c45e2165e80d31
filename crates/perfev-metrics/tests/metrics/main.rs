//! perfev-metrics on described machines, against perf and libpfm4, and on real drivers.

#![cfg(target_os = "linux")]

mod formulas;
mod live;
mod machines;
mod names;
mod oracle;
mod plans;
mod tables;
mod trees;

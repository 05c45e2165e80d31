//! What perfev's tests share: declared needs, workloads with known counts, isolated processes.
//!
//! ```
//! use perfev_testkit::{Need, Pages, require};
//!
//! require!(Need::PerfEvents);
//! let pages = Pages::new(100);
//! pages.touch(); // exactly 100 page faults
//! ```
//!
//! This crate may not know the other perfev crates. It asks the kernel itself, so that a bug in
//! them fails a test instead of skipping it.

mod journal;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;
mod need;
mod reluctant;
mod skip;

pub use journal::also_run_with;
#[cfg(any(target_os = "linux", target_os = "android"))]
pub use linux::{
    isolated::{Isolated, Limit, isolated},
    pmu::{
        Miscount, RAW_INSTRUCTIONS, assert_instructions, core_pmus, cycle_counters,
        cycles_per_instruction, instruction_counters,
    },
    settings::{Cgroup, Paranoid, Sysctl, forbid_user_reads},
    thread::{allowed_cpus, gettid, is_root, open_descriptors, page_size, pin_to_cpu},
    workload::{Pages, instruction_loop, spin},
};
pub use need::{Feature, Need, corpus, lab_guest, newer_perf};
pub use reluctant::Reluctant;
pub use skip::{Skipped, needs_met};

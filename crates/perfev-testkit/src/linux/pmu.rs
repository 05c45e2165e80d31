//! Facts about the machine's PMU, so that one test serves Arm, Intel and AMD.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::probe::{CYCLES, INSTRUCTIONS, PMUS, pinned_count};
use crate::Need;

/// The names of the cores' PMUs, by their first CPU: `cpu_core` comes before `cpu_atom`.
#[must_use]
pub fn core_pmus() -> Vec<String> {
    let first_cpu = |pmu: &Path| {
        let cpus = fs::read_to_string(pmu.join("cpus")).ok();
        let first = cpus.and_then(|cpus| cpus.trim().split(['-', ',']).next()?.parse().ok());
        first.or(pmu.ends_with("cpu").then_some(0u32))
    };
    let pmus = fs::read_dir(PMUS).into_iter().flatten().flatten();
    let mut cores: Vec<_> = pmus
        .filter_map(|pmu| Some((first_cpu(&pmu.path())?, pmu.file_name().into_string().ok()?)))
        .collect();
    cores.sort();
    cores.into_iter().map(|(_, name)| name).collect()
}

/// The file or directory `name` of the first core PMU.
pub(crate) fn core_file(name: &str) -> Option<PathBuf> {
    Some(Path::new(PMUS).join(core_pmus().first()?).join(name)).filter(|path| path.exists())
}

/// How many instruction counters this thread can have at once, beside what is pinned already.
#[must_use]
pub fn instruction_counters() -> usize {
    pinned_count(INSTRUCTIONS)
}

/// Likewise, how many cycle counters.
#[must_use]
pub fn cycle_counters() -> usize {
    pinned_count(CYCLES)
}

/// The raw code of retired instructions.
pub const RAW_INSTRUCTIONS: u64 = if cfg!(target_arch = "aarch64") {
    0x08
} else {
    0xc0
};

/// The cycles that every instruction takes on `cpu` of a lab guest.
///
/// # Panics
///
/// On a real PMU, which has no such number.
#[must_use]
#[track_caller]
pub fn cycles_per_instruction(cpu: u32) -> u64 {
    let ratios = env::var("PERFEV_LAB_CYCLES").unwrap_or_default();
    let ratio = ratios.split(' ').nth(cpu as usize);
    let ratio = ratio.and_then(|ratio| ratio.parse().ok());
    ratio.expect("only an emulated PMU has a fixed ratio")
}

/// Fails unless `counted` instructions are the `expected`: exactly where the PMU is exact, and
/// elsewhere within 1%, since real chips add to a count at each interrupt.
///
/// # Panics
///
/// If they are not.
#[track_caller]
pub fn assert_instructions(counted: u64, expected: u64) {
    let slack = if Need::ExactInstructions.is_promised() {
        0
    } else {
        expected / 100
    };
    assert!(
        counted.abs_diff(expected) <= slack,
        "counted {counted} instructions of {expected}"
    );
}

/// A way for the lab's x86 PMU to be wrong on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miscount {
    /// Every counter loses one event in eight.
    LoseEvents = 1,
    /// Likewise, but only on the Atoms of a hybrid.
    LoseOnAtoms,
    /// `rdpmc` gives user mode half the register.
    HalveUserReads,
    /// Overflows raise no interrupt.
    DropInterrupts,
}

impl Miscount {
    /// Runs `body` while the PMU has this fault.
    ///
    /// # Panics
    ///
    /// Outside the lab's x86 guests with a PMU.
    #[track_caller]
    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        struct Repair;
        impl Drop for Repair {
            fn drop(&mut self) {
                set_fault(0);
            }
        }
        assert!(Need::Rdpmc.is_promised(), "require!(Lab, Rdpmc) first");
        let _repair = Repair;
        set_fault(self as u32);
        body()
    }
}

/// The model takes it as the subleaf of a CPUID leaf that no chip has.
#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe)]
fn set_fault(fault: u32) {
    // SAFETY: every x86-64 has the instruction, which is safe to call only in newer Rust.
    unsafe { std::arch::x86_64::__cpuid_count(0x4c41_4221, fault) };
}

#[cfg(not(target_arch = "x86_64"))]
fn set_fault(_: u32) {}

//! Events that only x86 has. The types exist everywhere, and fail to construct elsewhere.

use super::{DynamicBuilder, Event};
use crate::Result;

/// Which register an [`Msr`] reads, by the kernel's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MsrId(pub u64);

impl MsrId {
    /// The time-stamp counter.
    pub const TSC: Self = Self(0);
    /// Cycles at the actual frequency while not idle.
    pub const APERF: Self = Self(1);
    /// Cycles at the base frequency while not idle.
    pub const MPERF: Self = Self(2);
    /// Cycles that the CPU judges productive (Intel).
    pub const PPERF: Self = Self(3);
    /// System management interrupts (Intel).
    pub const SMI: Self = Self(4);
    /// The performance time-stamp counter (AMD).
    pub const PTSC: Self = Self(5);
    /// Retired instructions (AMD).
    pub const IRPERF: Self = Self(6);
    /// Degrees below the temperature limit (Intel). It is a level, not a count.
    pub const THERM: Self = Self(7);
}

/// The names in sysfs, by number.
const NAMES: [&str; 8] = [
    "tsc",
    "aperf",
    "mperf",
    "pperf",
    "smi",
    "ptsc",
    "irperf",
    "cpu_thermal_margin",
];

/// A free-running model-specific register. It needs no hardware PMU and cannot be sampled. It counts
/// in every mode, so it needs the privilege for kernel mode.
///
/// ```
/// use perfev::Builder;
/// use perfev::events::x86::{Msr, MsrId};
/// # perfev_testkit::require!(Pmu("msr"), KernelMode);
///
/// let ticks = Builder::new(Msr::new(MsrId::TSC)?).enabled(true).build()?;
/// assert!(ticks.read()? > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Msr(Event);

impl Msr {
    /// The register `id`.
    ///
    /// # Errors
    ///
    /// [`UnsupportedEvent`](crate::ErrorKind::UnsupportedEvent) if this machine lacks it.
    pub fn new(id: MsrId) -> Result<Self> {
        let mut msr = DynamicBuilder::new("msr")?;
        match usize::try_from(id.0).ok().and_then(|id| NAMES.get(id)) {
            Some(name) => msr.event(name)?,
            None => msr.field("event", id.0)?,
        };
        Ok(Self(msr.build()?.into()))
    }
}

impl From<Msr> for Event {
    fn from(msr: Msr) -> Self {
        msr.0
    }
}

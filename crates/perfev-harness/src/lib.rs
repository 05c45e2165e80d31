#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "the entry point that harness's macro generates has none"
)]

#[cfg(target_os = "linux")]
mod arguments;
#[cfg(target_os = "linux")]
mod columns;
#[cfg(target_os = "linux")]
mod probe;

/// The probe. harness creates it after loading this library; a benchmark never names it.
#[harness::probe]
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PerfProbe {
    /// `None` before `init`, and where there are no events.
    #[cfg(target_os = "linux")]
    counters: Option<probe::Counters>,
}

#[cfg(not(target_os = "linux"))]
impl harness::probe::Probe for PerfProbe {}

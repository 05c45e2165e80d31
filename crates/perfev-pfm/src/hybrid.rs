//! Gives each kind of core its own code. Left alone, libpfm4 answers for the first that it finds.

use std::fs;

use perfev::events::{Dynamic, Event};
use perfev::{CpuSet, Result};

use crate::PERF_TYPE_RAW;
use crate::library::{Encoded, Libpfm};

/// libpfm4's PMU for the events that all of Intel's cores have.
const ARCHITECTURAL: &str = "ix86arch";

/// Arm's codes that mean something else on each core.
const ARM_OWN_CODES: std::ops::Range<u64> = 0xc0..0x4000;

/// A kind of core, as sysfs has it.
pub(crate) struct Kind {
    pmu: String,
    event_type: u32,
    has_first_cpu: bool,
}

/// Empty unless there are several.
pub(crate) fn kinds() -> Vec<Kind> {
    let kind = |pmu: String| {
        let read = |file| fs::read_to_string(format!("/sys/bus/event_source/devices/{pmu}/{file}"));
        Some(Kind {
            has_first_cpu: read("cpus")
                .ok()?
                .trim()
                .parse::<CpuSet>()
                .ok()?
                .contains(0),
            event_type: read("type").ok()?.trim().parse().ok()?,
            pmu,
        })
    };
    let pmus = perfev::events::pmus().unwrap_or_default();
    let kinds: Vec<_> = pmus.into_iter().filter_map(kind).collect();
    if kinds.len() > 1 { kinds } else { Vec::new() }
}

/// The name's encodings: on a hybrid, one from each of libpfm4's core PMUs that has it.
pub(crate) fn encode(libpfm: &mut Libpfm, name: &str, is_hybrid: bool) -> Result<Vec<Encoded>> {
    let mut encodings = Vec::new();
    if is_hybrid && !name.contains("::") {
        for pmu in libpfm.core_pmus() {
            // A kind may lack the event, or only its unit mask.
            encodings.extend(libpfm.encode(&format!("{pmu}::{name}")).ok().flatten());
        }
    }
    if encodings.is_empty() {
        encodings.extend(libpfm.encode(name)?);
    }
    Ok(encodings)
}

/// The event on the kinds that one of the encodings is for, if there are any.
pub(crate) fn event(encodings: &[Encoded], kinds: &[Kind]) -> Result<Option<Event>> {
    let mut parts = Vec::new();
    for kind in kinds {
        let is_own = |it: &&Encoded| it.attr.event_type() == kind.event_type && !it.is_uncore;
        // Where libpfm4 does not tell the kinds apart, it took the first CPU for all.
        let is_shared = |it: &&Encoded| match &*it.pmu {
            ARCHITECTURAL => true,
            pmu if pmu.starts_with("arm_") && it.attr.event_type() == PERF_TYPE_RAW => {
                kind.has_first_cpu || !ARM_OWN_CODES.contains(&it.attr.config())
            }
            _ => false,
        };
        let own = encodings.iter().find(is_own);
        if let Some(Encoded { attr, .. }) = own.or_else(|| encodings.iter().find(is_shared)) {
            let mut builder = Dynamic::builder(&kind.pmu)?;
            builder.field("config", attr.config())?;
            if attr.config1() != 0 {
                builder.field("config1", attr.config1())?;
            }
            parts.push(builder.build()?);
        }
    }
    (!parts.is_empty()).then(|| Event::sum(parts)).transpose()
}

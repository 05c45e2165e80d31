//! An event as Intel's and the kernel's files describe it.

use perfev::Result;

use super::source::Entry;
use crate::contents::EventDefinition;
use crate::machine::{ANY_CORE, Term};
use crate::text::{cite, number, printable};

/// Each field that becomes a term as it stands.
const TERMS: [(&str, &str); 13] = [
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("NodeType", "type"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// `core` is the PMU of an entry that names none.
pub(super) fn definition(entry: Entry<'_>, core: &str) -> Result<EventDefinition> {
    let name = entry.required("EventName")?;
    let listed = entry.text("Counter").unwrap_or_default().split(',');
    let bit = |counter| 1u32.checked_shl(number(counter)?.try_into().ok()?);
    Ok(EventDefinition {
        name: name.to_owned(),
        pmu: pmu(entry.text("Unit"), core),
        terms: match fixed_counter(name) {
            Some(terms) => parse_terms(entry, terms)?,
            None => terms(entry)?,
        },
        counters: listed.map(bit).try_fold(0, |all, bit| Some(all | bit?)),
        unit: scale_and_unit(entry)?,
        latency: entry.value["RetirementLatencyMean"].as_f64(),
        description: description(entry),
    })
}

pub(super) fn description(entry: Entry<'_>) -> String {
    match entry.prose("BriefDescription") {
        brief if brief.is_empty() => entry.prose("PublicDescription"),
        brief => brief,
    }
}

/// The kernel knows these by the codes of the general events that count the same.
fn fixed_counter(name: &str) -> Option<&'static str> {
    Some(match &*name.to_ascii_lowercase() {
        "inst_retired.any" | "inst_retired.any_p" => "event=0xc0",
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" => "event=0x3c",
        "cpu_clk_unhalted.thread_any" => "event=0x3c,any=1",
        "cpu_clk_unhalted.ref" => "event=0,umask=3",
        _ => return None,
    })
}

pub(super) fn pmu(unit: Option<&str>, core: &str) -> String {
    let unit = unit.unwrap_or(ANY_CORE).to_ascii_lowercase();
    let own_names = [
        "cpu_", "uncore_", "amd_", "hisi_", "arm_", "ali_", "imx", "nvidia_",
    ];
    match &*unit {
        "cpu" | "core" | "default_core" => core,
        "cbo" => "uncore_cbox",
        "sbo" => "uncore_sbox",
        "qpi ll" => "uncore_qpi",
        "upi ll" => "uncore_upi",
        "imph-u" => "uncore_arb",
        "l3pmc" => "amd_l3",
        "dfpmc" => "amd_df",
        "umcpmc" => "amd_umc",
        _ if own_names.iter().any(|start| unit.starts_with(start)) => &unit,
        _ => return format!("uncore_{unit}"),
    }
    .to_owned()
}

fn terms(entry: Entry<'_>) -> Result<Vec<Term>> {
    let value = |key| entry.number(key).map(Option::unwrap_or_default);
    let joined = |low, high| match value(high)?.checked_mul(0x100) {
        Some(high) => Ok(value(low)? | high),
        None => Err(entry.damaged(format!("{high} is too large"))),
    };
    let mut terms = vec![
        match (entry.number("ConfigCode")?, entry.number("EventidCode")?) {
            (Some(config), _) => ("config", config),
            (_, Some(id)) => ("eventid", id),
            // The kernel's code for an uncore PMU's fixed counter.
            _ if entry.text("CounterType") == Some("FIXED") => {
                return parse_terms(entry, "event=0xff");
            }
            _ => ("event", joined("EventCode", "ExtSel")?),
        },
    ];
    let umask = match value("PortMask")? | value("FCMask")? {
        0 => joined("UMask", "UMaskExt")?,
        _ => value("UMask")?,
    };
    let register = match value("MSRIndex")? {
        0 => None,
        0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => Some(("offcore_rsp", value("MSRValue")?)),
        0x3f6 => Some(("ldlat", value("MSRValue")?)),
        0x3f7 => Some(("frontend", value("MSRValue")?)),
        other => return Err(entry.damaged(format!("MSRIndex {other:#x} is unknown"))),
    };
    let mut others = vec![("umask", umask), ("config1", value("FILTER_VALUE")? << 32)];
    for (key, term) in TERMS {
        others.push((term, value(key)?));
    }
    terms.extend(
        others
            .into_iter()
            .chain(register)
            .filter(|term| term.1 != 0),
    );
    let mut terms: Vec<_> = terms
        .into_iter()
        .map(|(key, it)| (key.to_owned(), it))
        .collect();
    // Intel's files have the name of a register here, and the kernel's have terms.
    if let Some(filter) = entry.text("Filter").filter(|filter| filter.contains('=')) {
        terms.extend(parse_terms(entry, filter)?);
    }
    Ok(terms)
}

/// From `event=0xc0,umask=1`. A period is for sampling, and no part of the event.
pub(super) fn parse_terms(entry: Entry<'_>, text: &str) -> Result<Vec<Term>> {
    let terms = text.split(',').filter(|term| !term.trim().is_empty());
    let terms = terms.map(|term| term.split_once('=').unwrap_or((term, "1")));
    let parse = |(key, value): (&str, &str)| match number(value) {
        Some(value) => Ok((key.trim().to_owned(), value)),
        None => Err(entry.damaged(format!("{} is not a number", cite(value)))),
    };
    terms.filter(|term| term.0 != "period").map(parse).collect()
}

/// From `100%` or `6.1e-5MiB`.
pub(super) fn scale_and_unit(entry: Entry<'_>) -> Result<Option<(f64, String)>> {
    let Some(text) = entry.text("ScaleUnit") else {
        return Ok(None);
    };
    let mut splits = (1..=text.len().min(64))
        .rev()
        .filter_map(|at| text.split_at_checked(at));
    let found = splits.find_map(|(scale, unit)| {
        let scale = scale.parse().ok().filter(|scale: &f64| scale.is_finite())?;
        Some((scale, printable(unit.trim())))
    });
    match found {
        Some(found) => Ok(Some(found)),
        None => Err(entry.damaged(format!("ScaleUnit {} starts with no number", cite(text)))),
    }
}

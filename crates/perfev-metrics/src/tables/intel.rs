//! Intel's perfmon files. Their formulas are rewritten in perf's names.

use std::collections::HashMap;
use std::sync::LazyLock;

use perfev::Result;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::draft::Draft;
use super::event;
use super::source::{Entry, Source};
use crate::contents::{MetricDefinition, Origin, Place};

pub(super) fn read_events(draft: &mut Draft, source: &Source, core: &str) -> Result<()> {
    let list = source.root.get("Events").unwrap_or(&source.root);
    for entry in source.entries("events", list)? {
        // The file does not have the codes that the kernel gives to free-running counters.
        if entry.text("CounterType") != Some("FREERUN") {
            draft.add_event(entry, event::definition(entry, core)?)?;
        }
    }
    Ok(())
}

pub(super) fn read_latencies(draft: &mut Draft, source: &Source) {
    for event in &mut draft.events {
        let mean = source.root["Data"][event.name.to_ascii_uppercase()]["MEAN"].as_f64();
        event.latency = event.latency.or(mean);
    }
}

pub(super) fn read_metrics(draft: &mut Draft, source: &Source, core: &str) -> Result<()> {
    let entries = source.entries("metrics", &source.root["Metrics"])?;
    // Thresholds know metrics by their legacy names, and children by the plain ones.
    let mut names = HashMap::new();
    for &entry in &entries {
        let plain = entry.required("MetricName")?;
        let name = match entry.text("Category") {
            Some("TMA") => format!("tma_{}", plain.to_ascii_lowercase()),
            _ => plain.to_owned(),
        };
        names.extend(
            entry
                .text("LegacyName")
                .map(|legacy| (legacy, name.clone())),
        );
        names.insert(plain, name);
    }
    for entry in entries {
        let mut metric = metric(entry, &names)?;
        core.clone_into(&mut metric.pmu);
        draft.add_metric(entry, metric)?;
    }
    Ok(())
}

fn metric(entry: Entry<'_>, names: &HashMap<&str, String>) -> Result<MetricDefinition> {
    let plain = entry.required("MetricName")?;
    let events = aliases(&entry.value["Events"], "Name").map(|(it, name)| (it, event_name(name)));
    let constants = aliases(&entry.value["Constants"], "Name").map(|(alias, name)| match name {
        // Despite its name, the top-down formulas take it for the ticks of the whole measurement.
        "SYSTEM_TSC_FREQ" if entry.text("Category") == Some("TMA") => {
            (alias, "(#system_tsc_freq * duration_time)".to_owned())
        }
        _ => (alias, constant(name)),
    });
    let formula = substitute(
        entry.required("Formula")?,
        &events.chain(constants).collect(),
    );
    let groups = entry.text("MetricGroup").unwrap_or_default().split(';');
    let groups = groups.map(str::trim).filter(|group| !group.is_empty());
    let mut metric = MetricDefinition {
        unit: entry.prose("UnitOfMeasure").replace("percent", "%"),
        groups: groups.map(str::to_owned).collect(),
        description: event::description(entry),
        ..MetricDefinition::new(&names[plain], formula, Origin::Table)
    };

    let parent = entry
        .text("ParentCategory")
        .and_then(|parent| names.get(parent));
    let is_root = [
        "Frontend_Bound",
        "Bad_Speculation",
        "Backend_Bound",
        "Retiring",
    ]
    .contains(&plain);
    if is_root || parent.is_some() {
        let level = entry
            .number("Level")?
            .and_then(|level| level.try_into().ok());
        let level = level.ok_or_else(|| entry.damaged("it has no Level"))?;
        let threshold = &entry.value["Threshold"];
        let operands = aliases(&threshold["ThresholdMetrics"], "Value");
        let operands = operands.filter_map(|(it, name)| Some((it, quoted(names.get(name)?))));
        let condition = threshold["Formula"]
            .as_str()
            .filter(|text| !text.trim().is_empty());
        metric.groups.push(format!("TopdownL{level}"));
        metric
            .groups
            .extend(parent.map(|parent| format!("{parent}_group")));
        metric.place = Some(Place {
            level,
            parent: parent.cloned(),
            is_relative: false,
            threshold: condition.map(|text| substitute(text, &operands.collect())),
            sample: super::events_to_sample(
                entry.text("LocateWith").unwrap_or_default().split(';'),
            ),
        });
    }
    Ok(metric)
}

fn aliases<'a>(list: &'a Value, key: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(move |item| item["Alias"].as_str().zip(item[key].as_str()))
}

fn quoted(name: &str) -> String {
    format!("\"{name}\"")
}

/// `a[0]` is the event `a` on the first of its PMUs.
fn substitute(formula: &str, aliases: &HashMap<&str, String>) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b([A-Za-z_]\w*)(\[0\])?").expect("the pattern is valid"));
    let mut length = 0;
    let replace = |found: &Captures<'_>| {
        let text = match (aliases.get(&found[1]), found.get(2)) {
            // By now the formula is too long to parse, so it need not grow.
            _ if length > crate::Formula::MAX_TEXT => String::new(),
            (Some(event), Some(_)) => quoted(&format!("{}/one_unit/", event.trim_matches('"'))),
            (Some(meaning), None) => meaning.clone(),
            (None, _) if found[1].starts_with("DURATIONTIME") => constant(&found[1]),
            (None, _) => found[0].to_owned(),
        };
        length += text.len();
        text
    };
    WORD.replace_all(formula, replace).into_owned()
}

fn constant(name: &str) -> String {
    match name {
        "HYPERTHREADING_ON" => "#smt_on",
        "THREADS_PER_CORE" => "(1 + #smt_on)",
        "DURATIONTIMEINSECONDS" => "duration_time",
        "DURATIONTIMEINMILLISECONDS" => "(1000 * duration_time)",
        "SYSTEM_TSC_FREQ" | "TSC_FREQ" => "#system_tsc_freq",
        "SOCKET_COUNT" => "#num_packages",
        "CORES_PER_SOCKET" => "(#num_cores / #num_packages)",
        "CHAS_PER_SOCKET" => "(source_count(UNC_CHA_CLOCKTICKS) / #num_packages)",
        "system.sockets[0].cpus.count * system.socket_count" => "#num_cpus_online",
        _ if name.parse::<f64>().is_ok() => name,
        // Only the metrics that use it fail.
        _ => return format!("#{}", quoted(name)),
    }
    .to_owned()
}

/// From `UOPS_ISSUED.ANY:c1:SUP` to `"UOPS_ISSUED.ANY/cmask=1/k"`.
fn event_name(name: &str) -> String {
    let mut parts = name.split(':');
    let mut event = match parts.next().unwrap_or_default() {
        "PERF_METRICS.FRONTEND_BOUND" => "topdown-fe-bound",
        "PERF_METRICS.BAD_SPECULATION" => "topdown-bad-spec",
        "PERF_METRICS.RETIRING" => "topdown-retiring",
        "PERF_METRICS.BACKEND_BOUND" => "topdown-be-bound",
        "PERF_METRICS.BRANCH_MISPREDICTS" => "topdown-br-mispredict",
        "PERF_METRICS.HEAVY_OPERATIONS" => "topdown-heavy-ops",
        "PERF_METRICS.FETCH_LATENCY" => "topdown-fetch-lat",
        "PERF_METRICS.MEMORY_BOUND" => "topdown-mem-bound",
        "TSC" => return quoted("msr/tsc/"),
        other => other,
    };
    let (mut terms, mut modifier) = (Vec::new(), "");
    for part in parts {
        let (key, value) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let is_uncore = event.starts_with("UNC_");
        match (key, value) {
            ("", "perf_metrics") => event = "slots",
            ("", "percore") => {}
            ("", "SUP" | "sup") => modifier = "k",
            ("", "USER" | "user") => modifier = "u",
            ("", "retire_latency") => modifier = "R",
            ("c", _) if is_uncore => terms.push(format!("thresh={value}")),
            ("c", _) => terms.push(format!("cmask={value}")),
            ("e", _) => terms.push(format!("edge={value}")),
            ("i", _) => terms.push(format!("inv={value}")),
            ("eq", _) => terms.push(format!("eq={value}")),
            ("u", _) => terms.push(format!("umask={value}")),
            ("ocr_msr_val=", _) => terms.push(format!("offcore_rsp={value}")),
            ("opc=" | "tid=", _) => terms.push(format!("filter_{part}")),
            _ => terms.push(part.to_owned()),
        }
    }
    quoted(&match (&terms[..], modifier) {
        ([], "") => event.to_owned(),
        ([], _) => format!("{event}:{modifier}"),
        _ => format!("{event}/{}/{modifier}", terms.join(",")),
    })
}

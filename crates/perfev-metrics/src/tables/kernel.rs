//! The kernel's `pmu-events` files, and what `perf list -j` prints of them.

use std::collections::HashMap;
use std::path::Path;

use perfev::{ErrorKind, Result};
use serde_json::Value;

use super::draft::Draft;
use super::event;
use super::source::{Entry, Source, json_files};
use crate::contents::{EventDefinition, MetricDefinition, Origin, Place};
use crate::machine::{ANY_CORE, Machine};
use crate::text::{cite, failed};

/// Reads the folder of one CPU. `architecture` holds the entries that its own may extend.
pub(super) fn read(
    draft: &mut Draft,
    architecture: &Path,
    folder: &Path,
    core: &str,
) -> Result<()> {
    let sources = |folder| -> Result<Vec<_>> {
        let files = json_files(folder).into_iter();
        let lists = files.filter(|file| !file.ends_with("metricgroups.json"));
        lists.map(|file| Source::read(&file)).collect()
    };
    folder
        .read_dir()
        .map_err(|error| failed("read", folder, &error))?;
    let shared = sources(architecture)?;
    let mut standard = HashMap::new();
    for source in &shared {
        for entry in source.entries("events", &source.root)? {
            let name = entry.text("EventName").or(entry.text("MetricName"));
            standard.extend(name.map(|name| (name.to_ascii_lowercase(), entry.value)));
        }
    }
    for source in sources(folder)? {
        for entry in source.entries("events", &source.root)? {
            let mut value = entry.value.clone();
            if let Some(name) = entry.text("ArchStdEvent") {
                let Some(Value::Object(fields)) = standard.get(&name.to_ascii_lowercase()) else {
                    return Err(entry.damaged("the architecture's files do not define it"));
                };
                for (key, field) in fields.iter().filter(|(key, _)| entry.text(key).is_none()) {
                    value[key] = field.clone();
                }
            }
            let entry = entry.with_value(&value);
            if entry.text("MetricName").is_some() {
                draft.add_metric(entry, metric(entry, core)?)?;
            }
            let is_other = |key| !value[key].is_null();
            if entry.text("EventName").is_some()
                || !["MetricExpr", "CountersNumGeneric"]
                    .into_iter()
                    .any(is_other)
            {
                draft.add_event(entry, event::definition(entry, core)?)?;
            }
        }
    }
    Ok(())
}

/// Takes the vendor's events and metrics, and leaves those of sysfs and of perf itself.
pub(super) fn read_list(draft: &mut Draft, source: &Source, machine: &Machine) -> Result<()> {
    for entry in source.entries("events", &source.root)? {
        if entry.text("MetricName").is_some() {
            let metric = metric(entry, ANY_CORE)?;
            let of_perf = |group: &String| group.starts_with("Default") && group != "Default";
            if !metric.formula.contains("software@") && !metric.groups.iter().any(of_perf) {
                draft.add_metric(entry, metric)?;
            }
            continue;
        }
        let (Some(encoding), Some(_)) = (entry.text("Encoding"), entry.text("Topic")) else {
            continue;
        };
        let Some((pmu, terms)) = encoding.trim_end_matches('/').split_once('/') else {
            return Err(entry.damaged(format!("{} is no encoding", cite(encoding))));
        };
        if ["software", "tool"].contains(&pmu) || terms.contains("legacy-") {
            continue;
        }
        let is_core = machine.kinds.iter().any(|kind| kind.pmu == pmu);
        let pmu = match pmu {
            _ if is_core && machine.is_hybrid() => pmu,
            _ if is_core => ANY_CORE,
            "default_core" => ANY_CORE,
            "cpu" | "cpu_core" | "cpu_atom" | "cpu_lowpower" => {
                let cause = format!("it is for the PMU {pmu}, which this machine does not have");
                return Err(super::foreign(entry.damaged(cause).reason()));
            }
            // perf lists the events of a family of PMUs under its first member.
            _ if pmu.contains("free_running") => pmu,
            _ => pmu.strip_suffix("_0").unwrap_or(pmu),
        };
        let event = EventDefinition {
            name: entry.required("EventName")?.to_owned(),
            pmu: pmu.to_owned(),
            terms: event::parse_terms(entry, terms)?,
            unit: event::scale_and_unit(entry)?,
            description: event::description(entry),
            ..EventDefinition::default()
        };
        draft.add_event(entry, event)?;
    }
    if draft.events.is_empty() {
        let cause = "it has no vendor's events, as where perf sees no hardware PMU";
        let error = super::source::damaged(&source.path, cause);
        return Err(perfev::Error::new(ErrorKind::InvalidInput, error.reason())
            .with_hint("name the output of `perf list -j`, or the folder that has mapfile.csv"));
    }
    Ok(())
}

fn metric(entry: Entry<'_>, core: &str) -> Result<MetricDefinition> {
    let (scale, unit) = event::scale_and_unit(entry)?.unwrap_or((1.0, String::new()));
    let groups = entry.text("MetricGroup").unwrap_or_default().split(';');
    let groups = groups.map(str::trim).filter(|group| !group.is_empty());
    let advice = entry.text("PublicDescription").unwrap_or_default();
    let sample = advice
        .split_once("Sample with: ")
        .map_or("", |(_, rest)| rest);
    let sample = sample
        .split(". ")
        .next()
        .unwrap_or_default()
        .trim_end_matches('.');
    let (name, formula) = (entry.required("MetricName")?, entry.required("MetricExpr")?);
    Ok(MetricDefinition {
        pmu: match entry.text("Unit") {
            Some(unit) if unit.starts_with("cpu_") => unit.to_owned(),
            _ => core.to_owned(),
        },
        scale,
        unit,
        groups: groups.map(str::to_owned).collect(),
        description: event::description(entry),
        // `place_metrics` completes this or takes it away.
        place: Some(Place {
            threshold: entry.text("MetricThreshold").map(str::to_owned),
            sample: super::events_to_sample(sample.split(';')),
            ..Place::default()
        }),
        ..MetricDefinition::new(name, formula, Origin::Table)
    })
}

/// These tables give the tree by groups: `TopdownL3`, and `PARENT_group`.
pub(super) fn place_metrics(draft: &mut Draft) {
    let level_of = |metric: &MetricDefinition| {
        let is_share = metric.unit.starts_with('%') || metric.unit.starts_with("percent");
        let starts = ["TopdownL", "Topdown_L", "PipelineL"];
        let mut levels = metric.groups.iter().flat_map(|group| {
            (starts.iter()).filter_map(|start| group.strip_prefix(start)?.parse::<u32>().ok())
        });
        levels.next().filter(|_| is_share)
    };
    for index in 0..draft.metrics.len() {
        let metric = &draft.metrics[index];
        let level = level_of(metric).unwrap_or(0);
        let owners = metric
            .groups
            .iter()
            .filter_map(|group| group.strip_suffix("_group"));
        let parent = owners
            .filter_map(|name| Some(&draft.metrics[draft.index_of(&metric.pmu, name)?]))
            .find(|parent| level > 1 && level_of(parent) == Some(level - 1))
            .map(|parent| parent.name.clone());
        let place = &mut draft.metrics[index].place;
        *place = (place.take().filter(|_| level == 1 || parent.is_some())).map(|place| Place {
            level,
            parent,
            ..place
        });
    }
}

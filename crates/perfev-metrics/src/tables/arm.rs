//! Arm's telemetry files, one for each core and revision.

use std::collections::HashMap;

use perfev::Result;

use super::draft::Draft;
use super::source::Source;
use crate::contents::{EventDefinition, MetricDefinition, Origin, Place};
use crate::cpu::Cpu;
use crate::text::number;

/// The MIDR of the revision that the file names, if it is one of these files.
pub(super) fn midr(source: &Source) -> Option<u32> {
    let field = |key| {
        let value = &source.root["product_configuration"][key];
        value.as_u64().or_else(|| number(value.as_str()?))
    };
    let version = |key| field(key).unwrap_or(0) & 0xf;
    let part = (field("implementer")? & 0xff) << 24 | 0xf << 16 | (field("part_num")? & 0xfff) << 4;
    Some((part | version("major_revision") << 20 | version("minor_revision")) as u32)
}

/// The file of the latest revision up to the core's. Most cores have one file for all, which may
/// name a later one: the N1's says r4p1. Only the N2's formulas change with the revision.
pub(super) fn choose<'a>(files: &'a [Source], cpu: &Cpu) -> Option<&'a Source> {
    let part = cpu.arm_part()?;
    let files = files.iter().filter_map(|file| Some((midr(file)?, file)));
    let files = files.filter(|&(midr, _)| Cpu::Arm { midr }.arm_part() == Some(part));
    let (earlier, later): (Vec<_>, Vec<_>) =
        files.partition(|(midr, _)| cpu.matches(&midr.to_string()));
    let later = later.into_iter().filter(|_| part != (0x41, 0xd49));
    let nearest = earlier.into_iter().max_by_key(|&(midr, _)| midr);
    Some(nearest.or(later.min_by_key(|&(midr, _)| midr))?.1)
}

pub(super) fn read(draft: &mut Draft, source: &Source, core: &str) -> Result<()> {
    for entry in source.entries("events", &source.root["events"])? {
        let code = entry
            .number("code")?
            .ok_or_else(|| entry.damaged("it has no code"))?;
        let event = EventDefinition {
            name: entry.key.unwrap_or_default().to_owned(),
            pmu: core.to_owned(),
            terms: vec![("event".to_owned(), code)],
            description: entry.prose("title"),
            ..EventDefinition::default()
        };
        draft.add_event(entry, event)?;
    }
    let mut groups = HashMap::<_, Vec<_>>::new();
    if let Some(listed) = source.root["groups"].get("metrics") {
        for group in source.entries("groups", listed)? {
            for metric in group.strings("metrics") {
                groups
                    .entry(metric)
                    .or_default()
                    .extend(group.key.map(str::to_owned));
            }
        }
    }
    let mut places = places(source)?;
    for entry in source.entries("metrics", &source.root["metrics"])? {
        let name = entry.key.unwrap_or_default();
        let unit = entry.prose("units");
        let place = places.remove(name).filter(|_| unit.starts_with("percent"));
        let mut groups = groups.remove(name).unwrap_or_default();
        groups.extend(
            place
                .as_ref()
                .map(|place| format!("TopdownL{}", place.level)),
        );
        let metric = MetricDefinition {
            pmu: core.to_owned(),
            unit,
            groups,
            description: entry.prose("description"),
            place,
            ..MetricDefinition::new(name, entry.required("formula")?, Origin::Table)
        };
        draft.add_metric(entry, metric)?;
    }
    Ok(())
}

/// Walks the decision tree, whose leaves point to groups of metrics that are no shares.
fn places(source: &Source) -> Result<HashMap<&str, Place>> {
    let tree = &source.root["methodologies"]["topdown_methodology"]["decision_tree"];
    let mut places = HashMap::new();
    let Some(nodes) = tree.get("metrics") else {
        return Ok(places);
    };
    let nodes = source.entries("nodes", nodes)?.into_iter();
    let mut nodes: HashMap<_, _> = nodes
        .filter_map(|it| Some((it.text("name")?, it)))
        .collect();
    let roots = tree["root_nodes"].as_array().into_iter().flatten();
    let mut pending: Vec<_> = roots
        .filter_map(|it| Some((it.as_str()?, 1, None)))
        .collect();
    while let Some((name, level, parent)) = pending.pop() {
        let Some(node) = nodes.remove(name) else {
            continue;
        };
        let children = node.strings("next_items");
        pending.extend(children.map(|child| (child, level + 1, Some(name))));
        let place = Place {
            level,
            parent: parent.map(str::to_owned),
            is_relative: level > 1,
            threshold: None,
            sample: super::events_to_sample(node.strings("sample_events")),
        };
        places.insert(name, place);
    }
    Ok(places)
}

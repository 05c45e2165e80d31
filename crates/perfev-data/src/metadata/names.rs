//! Finds the events' names, which each recorder and version keeps somewhere else.

use std::collections::HashMap;

use super::{Feature, Metadata};
use crate::wire::{self, Input};

/// A name from the event descriptions, with the first id of its event.
pub(super) struct Description {
    name: String,
    id: Option<u64>,
}

impl Metadata {
    pub(super) fn descriptions(&self) -> Option<Vec<Description>> {
        let mut input = self.input(Feature::EVENT_DESC)?;
        let (count, attr_bytes) = (input.u32()?, input.u32()?);
        let description = |_| {
            input.bytes(attr_bytes)?;
            let (id_count, name) = (input.u32()?, input.string()?);
            let id = Input::new(input.bytes(u64::from(id_count) * 8)?, self.endian).u64();
            Some(Description { name, id })
        };
        (0..count).map(description).collect()
    }

    /// Takes in one entry of old perf's table from `config` to name.
    pub(crate) fn add_event_type(&mut self, entry: &[u8]) -> Option<()> {
        let mut input = Input::new(entry, self.endian);
        self.names_by_config
            .insert(input.u64()?, wire::text(input.rest()));
        Some(())
    }

    /// Names the event that has `id`. Returns whether there is one.
    pub(crate) fn name_event(&mut self, id: u64, name: String) -> bool {
        let index = self.layouts.index_of_id(id);
        index
            .map(|index| self.events[index].set_name(name))
            .is_some()
    }

    /// Gives each event that has no name yet the best one known.
    pub(crate) fn resolve_names(&mut self) {
        let described = self
            .descriptions()
            .unwrap_or_default()
            .into_iter()
            .enumerate();
        let described = described.filter_map(|(position, Description { name, id })| {
            Some((
                id.map_or(Some(position), |id| self.layouts.index_of_id(id))?,
                name,
            ))
        });
        let mut names: HashMap<_, _> = self.simpleperf_names().into_iter().enumerate().collect();
        names.extend(described);

        for (index, event) in self.events.iter_mut().enumerate() {
            let tracepoint = event
                .tracepoint_id()
                .and_then(|id| self.tracepoints.get(&id));
            if event.is_named() {
                continue;
            } else if let Some(name) = names.remove(&index) {
                event.set_name(name);
            } else if let Some(tracepoint) = tracepoint {
                let name = tracepoint.format().name();
                event.suggest_name(format!("{}:{name:.255}", tracepoint.system()));
            } else if let Some(name) = self.names_by_config.get(&event.attr().config()) {
                event.suggest_name(format!("{name:.64}"));
            }
        }
    }

    /// simpleperf lists its events in order, each as a line `name,type,config`.
    fn simpleperf_names(&self) -> Vec<String> {
        let info = self.simpleperf_info().unwrap_or_default();
        let list = info.iter().find(|(key, _)| key == "event_type_info");
        let lines = list
            .into_iter()
            .flat_map(|(_, list)| list.lines())
            .take(self.events.len());
        lines
            .map(|line| line.rsplitn(3, ',').last().unwrap_or(line).to_owned())
            .collect()
    }
}

//! Finds the events' names, which each recorder and version keeps somewhere else.

use std::collections::HashMap;

use super::{Feature, Metadata};
use crate::limits;
use crate::wire::{self, Input};

/// A name from the event descriptions, with the first id of its event.
pub(super) struct Description<'a> {
    name: &'a [u8],
    id: Option<u64>,
}

impl Metadata {
    pub(super) fn descriptions(&self) -> Option<Vec<Description<'_>>> {
        let mut input = self.input(Feature::EVENT_DESC)?;
        let (count, attr_bytes) = (input.u32()?, input.u32()?);
        if count as usize > limits::EVENTS {
            return None;
        }
        let description = |_| {
            input.bytes(attr_bytes)?;
            let (id_count, name) = (input.u32()?, input.padded_string()?);
            let id = Input::new(input.bytes(u64::from(id_count) * 8)?, self.endian).u64();
            Some(Description { name, id })
        };
        (0..count).map(description).collect()
    }

    /// Takes in one entry of old perf's table from `config` to name.
    pub(crate) fn add_event_type(&mut self, entry: &[u8]) -> Option<()> {
        let mut input = Input::new(entry, self.endian);
        let config = input.u64()?;
        if self.names_by_config.len() < limits::EVENTS {
            self.names_by_config
                .insert(config, wire::text(input.rest()));
        }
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
        let mut names = self.listed_names();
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

    /// The names that features have for the events without one, by index.
    fn listed_names(&self) -> HashMap<usize, String> {
        let described = self.descriptions().unwrap_or_default();
        let described = described.into_iter().enumerate();
        let described = described.filter_map(|(position, Description { name, id })| {
            let index = id.map_or(Some(position), |id| self.layouts.index_of_id(id))?;
            Some((index, name))
        });
        let listed = self.simpleperf_names().enumerate().chain(described);
        let listed: HashMap<_, _> = listed.collect();
        let is_wanted = |index| {
            self.events
                .get(index)
                .is_some_and(|event: &super::Event| !event.is_named())
        };
        listed
            .into_iter()
            .filter(|&(index, _)| is_wanted(index))
            .map(|(index, name)| (index, wire::text(name)))
            .collect()
    }

    /// simpleperf lists its events in order, each as a line `name,type,config`.
    fn simpleperf_names(&self) -> impl Iterator<Item = &[u8]> {
        let mut pairs = self.simpleperf_pairs().into_iter().flatten();
        let list = pairs.find(|(key, _)| key == b"event_type_info");
        list.into_iter()
            .flat_map(|(_, list)| list.trim_ascii_end().split(|&byte| byte == b'\n'))
            .take(self.events.len())
            .map(|line| line.rsplitn(3, |&byte| byte == b',').last().unwrap_or(line))
    }
}

//! Gathers a table's events and metrics, and checks them.

use std::collections::HashMap;
use std::path::Path;

use perfev::Result;

use super::Tables;
use super::source::{Entry, damaged};
use crate::Formula;
use crate::contents::{Contents, EventDefinition, MetricDefinition};
use crate::machine::ANY_CORE;
use crate::text::{cite, printable};

#[derive(Debug, Default)]
pub(super) struct Draft {
    pub(super) events: Vec<EventDefinition>,
    pub(super) metrics: Vec<MetricDefinition>,
    /// For each metric, the names in its formula and the file that it is from.
    uses: Vec<(Vec<String>, Box<Path>)>,
    /// The index of each metric, by PMU and lower-case name.
    indices: HashMap<(String, String), usize>,
}

fn check_name(entry: Entry<'_>, name: &str) -> Result<()> {
    match name.len() <= 255 && !name.is_empty() && printable(name) == name {
        true => Ok(()),
        false => Err(entry.damaged(format!("{} is not fit to be a name", cite(name)))),
    }
}

impl Draft {
    fn check_room(&self, entry: Entry<'_>) -> Result<()> {
        match self.events.len() + self.metrics.len() < Tables::MAX_ENTRIES {
            true => Ok(()),
            false => Err(entry.damaged(format!(
                "there are more than {} events and metrics",
                Tables::MAX_ENTRIES
            ))),
        }
    }

    pub(super) fn add_event(&mut self, entry: Entry<'_>, mut event: EventDefinition) -> Result<()> {
        self.check_room(entry)?;
        check_name(entry, &event.name)?;
        check_name(entry, &event.pmu)?;
        event.name.make_ascii_lowercase();
        self.events.push(event);
        Ok(())
    }

    /// `perf list` repeats a metric for each of its groups.
    pub(super) fn add_metric(&mut self, entry: Entry<'_>, metric: MetricDefinition) -> Result<()> {
        self.check_room(entry)?;
        for name in [&metric.name, &metric.pmu]
            .into_iter()
            .chain(&metric.groups)
        {
            check_name(entry, name)?;
        }
        let key = (metric.pmu.clone(), metric.name.to_ascii_lowercase());
        if let Some(&index) = self.indices.get(&key) {
            self.metrics[index].groups.extend(metric.groups);
            return Ok(());
        }
        let parse = |text: &str| {
            text.parse::<Formula>()
                .map_err(|it| entry.damaged(it.reason()))
        };
        if let Some(threshold) = metric.place.iter().find_map(|it| it.threshold.as_ref()) {
            parse(threshold)?;
        }
        self.uses
            .push((parse(&metric.formula)?.names(), entry.path().into()));
        self.indices.insert(key, self.metrics.len());
        self.metrics.push(metric);
        Ok(())
    }

    /// The metric that another one for `pmu` means by this name.
    pub(super) fn index_of(&self, pmu: &str, name: &str) -> Option<usize> {
        let find = |pmu: &str| {
            self.indices
                .get(&(pmu.to_owned(), name.to_ascii_lowercase()))
        };
        find(pmu).or_else(|| find(ANY_CORE)).copied()
    }

    pub(super) fn finish(mut self) -> Result<Contents> {
        self.refuse_cycles()?;
        self.events
            .sort_by(|a, b| (&a.name, &a.pmu).cmp(&(&b.name, &b.pmu)));
        self.events
            .dedup_by(|a, b| (&a.name, &a.pmu) == (&b.name, &b.pmu));
        for metric in &mut self.metrics {
            metric.groups.sort();
            metric.groups.dedup();
        }
        Ok(Contents {
            events: self.events,
            metrics: self.metrics,
        })
    }

    fn refuse_cycles(&self) -> Result<()> {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            New,
            OnPath,
            Done,
        }
        let mut states = vec![State::New; self.metrics.len()];
        for start in 0..states.len() {
            let mut path = vec![(start, self.uses[start].0.iter())];
            while let Some((index, names)) = path.last_mut() {
                states[*index] = State::OnPath;
                let metric = &self.metrics[*index];
                let mut used = names.filter_map(|name| self.index_of(&metric.pmu, name));
                match used.find(|&used| states[used] != State::Done) {
                    Some(used) if states[used] == State::OnPath => {
                        let (name, used) = (cite(&metric.name), cite(&self.metrics[used].name));
                        let cause = format!("the metric {name} depends on itself, through {used}");
                        return Err(damaged(&self.uses[*index].1, cause));
                    }
                    Some(used) => path.push((used, self.uses[used].0.iter())),
                    None => {
                        states[*index] = State::Done;
                        path.pop();
                    }
                }
            }
        }
        Ok(())
    }
}

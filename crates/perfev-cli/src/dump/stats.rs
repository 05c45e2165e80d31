//! Totals over a recording's records.

use std::collections::BTreeMap;
use std::io::{self, Write};

use perfev::record::{Record, RecordKind, SampleFlag};
use perfev_data::{Entry, Metadata};
use serde::Serialize;

use super::kind_name;
use crate::terminal;

#[derive(Clone, Copy, Debug, Default)]
struct Sampled {
    count: u64,
    period: u128,
}

#[derive(Debug, Default)]
pub struct Totals {
    by_event: Vec<Sampled>,
    other_kinds: BTreeMap<RecordKind, u64>,
    lost_records: u128,
    lost_samples: u128,
}

#[derive(Serialize)]
struct Report<'a> {
    records: BTreeMap<String, u64>,
    /// The sum of the samples' period fields, if every event has that field.
    period_sum: Option<u128>,
    events: Vec<EventReport<'a>>,
    lost_records: u128,
    lost_samples: u128,
    tool_records: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct EventReport<'a> {
    name: &'a str,
    samples: u64,
    /// From the period field, or else the fixed period.
    period: Option<u128>,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, entry: &Entry<'_>) {
        let (Record::Sample(sample), Some(event)) = (entry.record(), entry.event_index()) else {
            return self.add_other(entry.record());
        };
        if event >= self.by_event.len() {
            self.by_event.resize(event + 1, Sampled::default());
        }
        self.by_event[event].count += 1;
        self.by_event[event].period += u128::from(sample.period().unwrap_or(0));
    }

    fn add_other(&mut self, record: Record<'_>) {
        *self.other_kinds.entry(record.kind()).or_default() += 1;
        match record {
            Record::Lost(lost) => self.lost_records += u128::from(lost.count()),
            Record::LostSamples(lost) if !lost.is_filtered() => {
                self.lost_samples += u128::from(lost.count())
            }
            _ => {}
        }
    }

    fn report<'a>(&self, metadata: &'a Metadata) -> Report<'a> {
        let samples = self.by_event.iter().map(|event| event.count).sum();
        let counts = |is_kernel| {
            let all = self
                .other_kinds
                .iter()
                .chain([(&RecordKind::SAMPLE, &samples)]);
            all.filter(|&(kind, &count)| count > 0 && kind.is_kernel() == is_kernel)
                .map(|(&kind, &count)| (kind_name(kind), count))
                .collect()
        };
        let has_period =
            |event: &perfev_data::Event| event.layout().sample_type().contains(SampleFlag::PERIOD);
        let events = metadata.events().iter().enumerate().map(|(index, event)| {
            let sampled = self.by_event.get(index).copied().unwrap_or_default();
            let is_known = has_period(event) || event.layout().fixed_period().is_some();
            EventReport {
                name: event.name(),
                samples: sampled.count,
                period: is_known.then_some(sampled.period),
            }
        });
        let period_sum = self.by_event.iter().map(|event| event.period).sum();
        Report {
            records: counts(true),
            period_sum: metadata
                .events()
                .iter()
                .all(has_period)
                .then_some(period_sum),
            events: events.collect(),
            lost_records: self.lost_records,
            lost_samples: self.lost_samples,
            tool_records: counts(false),
        }
    }

    pub fn print(
        &self,
        metadata: &Metadata,
        as_json: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let report = self.report(metadata);
        if as_json {
            serde_json::to_writer(&mut *out, &report)?;
            return writeln!(out);
        }
        writeln!(out, "{:>12}  type", "records")?;
        for (kind, count) in report.records.iter().chain(&report.tool_records) {
            writeln!(out, "{count:>12}  {kind}")?;
        }
        writeln!(out, "\n{:>12}  {:>18}  event", "samples", "period")?;
        for EventReport {
            name,
            samples,
            period,
        } in &report.events
        {
            let period = period.map_or_else(|| "unknown".to_owned(), |period| period.to_string());
            writeln!(
                out,
                "{samples:>12}  {period:>18}  {}",
                terminal::escape(name)
            )?;
        }
        for (count, kind) in [
            (report.lost_records, "LOST"),
            (report.lost_samples, "LOST_SAMPLES"),
        ] {
            if count > 0 {
                writeln!(out, "\n{count:>12}  lost, according to {kind} records")?;
            }
        }
        Ok(())
    }
}

//! Counts summed over runs, as the rows that every format prints.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use perfev::{Count, Counts, ErrorKind, Metric, Reading};

use super::counters::{Place, Scope};
use super::cpu_times::CPU_TIMES;
use crate::workload::CpuTimes;

/// The mean and variance of a series, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub struct Series {
    len: u32,
    mean: f64,
    squares: f64,
}

impl Series {
    fn push(&mut self, value: f64) {
        self.len += 1;
        let step = value - self.mean;
        self.mean += step / f64::from(self.len);
        self.squares += step * (value - self.mean);
    }

    pub fn mean(self) -> f64 {
        self.mean
    }

    /// The standard error of the mean, which perf calls the variance.
    pub fn error(self) -> f64 {
        let len = f64::from(self.len.max(2));
        (self.squares / (len - 1.0) / len).sqrt()
    }

    pub fn error_percent(self) -> f64 {
        if self.mean == 0.0 {
            0.0
        } else {
            100.0 * self.error() / self.mean
        }
    }
}

#[derive(Debug)]
struct Part {
    place: Place,
    sum: Counts,
    runs: u32,
    series: Vec<Series>,
}

/// The counts of one interval, or of one or more runs.
#[derive(Debug, Default)]
pub struct Tally {
    parts: Vec<Part>,
    index_of: HashMap<Place, usize>,
    seconds: Series,
    /// In nanoseconds, in the order of [`CPU_TIMES`].
    cpu_times: [Series; 2],
}

impl Tally {
    pub fn add(&mut self, run: Vec<(Place, Counts)>) -> Result<()> {
        let elapsed = run.first().map(|(_, counts)| counts.elapsed());
        self.seconds.push(elapsed.unwrap_or_default().as_secs_f64());
        for (place, counts) in run {
            let values: Vec<_> = counts.iter().map(Count::value).collect();
            let index = *self
                .index_of
                .entry(place.clone())
                .or_insert(self.parts.len());
            match self.parts.get_mut(index) {
                Some(part) => (part.sum, part.runs) = (part.sum.plus(&counts)?, part.runs + 1),
                None => self.parts.push(Part {
                    place,
                    sum: counts,
                    runs: 1,
                    series: vec![Series::default(); values.len()],
                }),
            }
            for (series, value) in self.parts[index].series.iter_mut().zip(values) {
                value.into_iter().for_each(|value| series.push(value));
            }
        }
        Ok(())
    }

    pub fn add_cpu_times(&mut self, times: CpuTimes) {
        for (series, time) in self.cpu_times.iter_mut().zip(times) {
            series.push(time.as_nanos() as f64);
        }
    }

    /// The mean user and system time in nanoseconds, if every run had them.
    pub fn cpu_times(&self) -> Option<[Series; 2]> {
        Some(self.cpu_times).filter(|times| times[0].len == self.runs())
    }

    pub fn runs(&self) -> u32 {
        self.seconds.len
    }

    /// The wall clock of each run.
    pub fn seconds(&self) -> Series {
        self.seconds
    }

    /// In perf's order: by cgroup, then by event, then by CPU or thread.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let mut by_event: Vec<Vec<Row<'_>>> = Vec::new();
        let mut ranks = HashMap::new();
        for part in &self.parts {
            let mut seen = HashMap::new();
            for (count, &series) in part.sum.iter().zip(&part.series) {
                let occurrence = *seen
                    .entry(count.name())
                    .and_modify(|n| *n += 1)
                    .or_insert(1);
                let key = (&part.place.cgroup, count.name(), occurrence);
                let series = match cpu_time_index(count) {
                    Some(index) => self.cpu_times().unwrap_or_default()[index],
                    None => series,
                };
                let row = Row {
                    place: &part.place,
                    count,
                    occurrence,
                    runs: part.runs,
                    series,
                };
                let rank = *ranks.entry(key).or_insert(by_event.len());
                match by_event.get_mut(rank) {
                    // One row is enough, and a sum over rows would multiply it.
                    Some(_) if count.is_duration_time() => {}
                    Some(rows) => rows.push(row),
                    None => by_event.push(vec![row]),
                }
            }
        }
        by_event.into_iter().flatten().collect()
    }
}

fn cpu_time_index(count: &Count) -> Option<usize> {
    let index = CPU_TIMES.iter().position(|&name| name == count.name());
    index.filter(|_| count.is_duration_time())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// Kept apart because a float cannot hold every count.
    Whole(u64),
    Real(f64),
    /// The target did not run. The count is a true 0, but perf calls it not counted.
    Idle,
    NotCounted,
    NotSupported,
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub place: &'a Place,
    pub count: &'a Count,
    /// 1 for the first event of this name, 2 for the second.
    pub occurrence: u32,
    runs: u32,
    pub series: Series,
}

impl Row<'_> {
    /// Whether it is `user_time` or `system_time`, whose `count` only holds its place.
    pub fn is_cpu_time(&self) -> bool {
        cpu_time_index(self.count).is_some()
    }

    /// The mean over the runs.
    pub fn value(&self) -> Value {
        if self.is_cpu_time() {
            return match self.series.len {
                0 => Value::NotCounted,
                _ => Value::Real(self.series.mean),
            };
        }
        let reading = match self.count.reading() {
            Ok(reading) => reading,
            Err(error) if matches!(error.kind(), ErrorKind::NotScheduled | ErrorKind::NeverRan) => {
                return Value::NotCounted;
            }
            Err(_) => return Value::NotSupported,
        };
        match reading.scaled() {
            None => Value::NotCounted,
            Some(0) if reading.time_enabled().is_zero() => Value::Idle,
            Some(count) if self.runs == 1 && self.count.scale() == 1.0 => Value::Whole(count),
            Some(sum) => Value::Real(sum as f64 * self.count.scale() / f64::from(self.runs)),
        }
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.value(), Value::Whole(_) | Value::Real(_))
    }

    /// The value as the table and CSV have it: a plain count has no decimals.
    pub fn value_text(&self) -> String {
        match self.value() {
            Value::Whole(count) => count.to_string(),
            Value::Real(mean) if self.count.scale().fract() == 0.0 => format!("{mean:.0}"),
            Value::Real(value) => format!("{value:.2}"),
            Value::Idle | Value::NotCounted => "<not counted>".into(),
            Value::NotSupported => "<not supported>".into(),
        }
    }

    pub fn metric(&self) -> Option<Metric> {
        let metric = self.count.metric().filter(|_| self.is_measured());
        metric.map(Metric::abbreviated)
    }

    /// `CPU3`, `S0-D0-C1` or `NAME-TID`, if the target is split.
    pub fn scope_text(&self) -> Option<String> {
        match &self.place.scope {
            Scope::Whole => None,
            Scope::Cpu(cpu) => Some(format!("CPU{cpu}")),
            Scope::Cpus { name, .. } | Scope::Thread(name) => Some(name.clone()),
        }
    }

    /// How many CPUs a core or a socket has.
    pub fn scope_len(&self) -> Option<usize> {
        match self.place.scope {
            Scope::Cpus { len, .. } => Some(len),
            _ => None,
        }
    }

    fn reading(&self) -> Reading {
        self.count.reading().unwrap_or_default()
    }

    pub fn time_running(&self) -> Duration {
        match self.is_cpu_time() {
            true => Duration::from_nanos(self.series.mean as u64),
            false => self.reading().time_running() / self.runs,
        }
    }

    /// For how much of the time it counted, unless that is all of it.
    pub fn percent_running(&self) -> Option<f64> {
        let reading = Some(self.reading()).filter(|reading| !reading.is_exact())?;
        Some(
            100.0
                * reading
                    .time_running()
                    .div_duration_f64(reading.time_enabled()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_that_of_the_mean() {
        let mut series = Series::default();
        series.push(1e12 + 100.0);
        assert_eq!(series.error(), 0.0);
        series.push(1e12 + 200.0);
        series.push(1e12 + 300.0);
        assert_eq!(series.mean(), 1e12 + 200.0);
        assert!((series.error() - 100.0 / 3f64.sqrt()).abs() < 1e-9);
    }
}

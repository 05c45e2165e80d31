//! The probe's life: open once, count each iteration, report it.

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Display;
use std::process;

use harness::Value;
use harness::probe::{Probe, ProbeArgs};
use perfev::{CounterSet, Counts, Target};

use crate::columns::Columns;
use crate::{PerfProbe, arguments};

#[derive(Debug)]
pub(crate) struct Counters {
    set: CounterSet,
    columns: Vec<Columns>,
    /// The totals before the current iteration.
    before: Counts,
}

impl Counters {
    fn open(arguments: &ProbeArgs) -> Result<Option<Self>, Box<dyn Error>> {
        let events = arguments::parse(arguments)?;
        if events.is_empty() {
            eprintln!("warning: perfev-harness: no events are counted; name some in `events`");
            return Ok(None);
        }
        let columns = Columns::of(&events)?;
        let set = CounterSet::open(&events, &Target::this_thread())?;
        Ok(Some(Self {
            before: set.read()?,
            set,
            columns,
        }))
    }

    fn begin(&mut self) -> perfev::Result<()> {
        self.before = self.set.read()?;
        self.set.enable()
    }

    fn report(&self) -> perfev::Result<HashMap<String, Value>> {
        let counts = self.set.read()?.since(&self.before)?;
        let mut values = HashMap::new();
        for (columns, count) in self.columns.iter().zip(counts.iter()) {
            values.extend(columns.values(count.reading()?));
        }
        Ok(values)
    }
}

/// A probe cannot return an error, and its panic would be foreign to the benchmark, which may
/// have another copy of the standard library.
fn or_stop<T>(result: Result<T, impl Display>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("error: perfev-harness: {error}");
        process::exit(1)
    })
}

impl Probe for PerfProbe {
    fn init(&mut self, arguments: ProbeArgs) {
        self.counters = or_stop(Counters::open(&arguments));
    }

    fn begin(&mut self, _benchmark: &str, _iteration: usize, _is_warmup: bool) {
        if let Some(counters) = &mut self.counters {
            or_stop(counters.begin());
        }
    }

    fn end(&mut self, _benchmark: &str, _iteration: usize, _is_warmup: bool) {
        if let Some(counters) = &mut self.counters {
            or_stop(counters.set.disable());
        }
    }

    fn report(&mut self) -> HashMap<String, Value> {
        let report = self.counters.as_ref().map(Counters::report);
        report.map(or_stop).unwrap_or_default()
    }

    fn deinit(&mut self) {
        self.counters = None;
    }
}

//! The sums of closed spans, by the place in the code that makes them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfev::Error;
use perfev::record::Printable;
use tracing_core::Metadata;

use crate::span::Closed;

/// No panic can leave what these locks guard half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Rows by the address of their metadata.
#[derive(Clone, Debug)]
pub(crate) struct Sums {
    events: Arc<[String]>,
    rows: BTreeMap<usize, SpanRow>,
}

impl Sums {
    fn row(&mut self, metadata: &'static Metadata<'static>) -> &mut SpanRow {
        let row = self.rows.entry(std::ptr::from_ref(metadata).addr());
        row.or_insert_with(|| SpanRow {
            metadata,
            events: Arc::clone(&self.events),
            counted: 0,
            uncounted: 0,
            failure: None,
            own: vec![0; self.events.len()],
            total: vec![0; self.events.len()],
        })
    }

    /// The total of a span inside another of its kind is part of that one's.
    pub(crate) fn add(
        &mut self,
        metadata: &'static Metadata<'static>,
        span: &Closed,
        is_recursive: bool,
    ) {
        let row = self.row(metadata);
        match (&span.own, &span.total) {
            (Ok(own), Ok(total)) => {
                row.counted += 1;
                add(&mut row.own, own);
                add(&mut row.total, if is_recursive { &[] } else { total });
            }
            (Err(error), _) | (_, Err(error)) => {
                row.uncounted += 1;
                row.failure.get_or_insert_with(|| error.clone());
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        for theirs in other.rows.values() {
            let row = self.row(theirs.metadata);
            row.counted += theirs.counted;
            row.uncounted += theirs.uncounted;
            row.failure = row.failure.take().or_else(|| theirs.failure.clone());
            add(&mut row.own, &theirs.own);
            add(&mut row.total, &theirs.total);
        }
    }
}

fn add(sums: &mut [u64], counts: &[u64]) {
    for (sum, &count) in sums.iter_mut().zip(counts) {
        *sum = sum.saturating_add(count);
    }
}

/// All threads' sums. A thread takes this lock only at its first span and when it exits.
#[derive(Debug)]
pub(crate) struct Ledger {
    unavailable: Vec<Error>,
    /// Those of the threads that have exited, and of each of the others.
    sums: Mutex<(Sums, Vec<Arc<Mutex<Sums>>>)>,
}

impl Ledger {
    pub(crate) fn new(events: Vec<String>, unavailable: &[Error]) -> Self {
        let (events, rows) = (events.into(), BTreeMap::new());
        Self {
            unavailable: unavailable.to_vec(),
            sums: Mutex::new((Sums { events, rows }, Vec::new())),
        }
    }

    pub(crate) fn add_thread(&self) -> Arc<Mutex<Sums>> {
        let (retired, threads) = &mut *lock(&self.sums);
        let (events, rows) = (Arc::clone(&retired.events), BTreeMap::new());
        let sums = Arc::new(Mutex::new(Sums { events, rows }));
        threads.push(Arc::clone(&sums));
        sums
    }

    pub(crate) fn retire_thread(&self, sums: &Arc<Mutex<Sums>>) {
        let (retired, threads) = &mut *lock(&self.sums);
        threads.retain(|other| !Arc::ptr_eq(other, sums));
        retired.merge(&lock(sums));
    }

    /// For a thread that has no sums of its own any more.
    pub(crate) fn add(
        &self,
        metadata: &'static Metadata<'static>,
        span: &Closed,
        is_recursive: bool,
    ) {
        lock(&self.sums).0.add(metadata, span, is_recursive);
    }
}

/// The sums of a [`CountingLayer`](crate::CountingLayer)'s closed spans, as they grow.
#[derive(Clone, Debug)]
pub struct Totals(pub(crate) Arc<Ledger>);

impl Totals {
    /// The sums so far. A span is in them once it has closed.
    #[must_use]
    pub fn table(&self) -> SpanTable {
        let (retired, threads) = &*lock(&self.0.sums);
        let mut all = retired.clone();
        threads.iter().for_each(|sums| all.merge(&lock(sums)));
        let mut rows: Vec<_> = all.rows.into_values().collect();
        rows.sort_by_cached_key(|row| (Reverse(row.own.clone()), row.metadata.name()));
        SpanTable {
            events: all.events,
            rows,
            unavailable: self.0.unavailable.clone(),
        }
    }
}

/// A [`SpanRow`] for each place in the code that makes spans. It prints as a table, with the reason
/// for whatever is missing.
#[derive(Clone, Debug)]
pub struct SpanTable {
    events: Arc<[String]>,
    rows: Vec<SpanRow>,
    unavailable: Vec<Error>,
}

impl SpanTable {
    /// The rows, from the highest own count of the first event down.
    #[must_use]
    pub fn rows(&self) -> &[SpanRow] {
        &self.rows
    }

    /// The first row whose spans have this name.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<&SpanRow> {
        self.rows.iter().find(|row| row.metadata.name() == name)
    }

    /// The names of the events that are counted.
    #[must_use]
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// Why the others are not.
    #[must_use]
    pub fn unavailable(&self) -> &[Error] {
        &self.unavailable
    }

    /// The name, and the place too if another row has that name.
    fn label(&self, row: &SpanRow) -> String {
        let metadata = row.metadata;
        let name = Printable::new(metadata.name());
        let namesakes = self
            .rows
            .iter()
            .filter(|other| other.metadata.name() == metadata.name());
        match metadata.file().zip(metadata.line()) {
            Some((file, line)) if namesakes.count() > 1 => {
                format!("{name} ({}:{line})", Printable::new(file))
            }
            _ => name.to_string(),
        }
    }
}

impl fmt::Display for SpanTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![vec!["span".to_owned(), "spans".to_owned()]];
        let both = |event: &String| [format!("{event}.own"), format!("{event}.total")];
        lines[0].extend(self.events.iter().flat_map(both));
        for row in &self.rows {
            let counts = row
                .own
                .iter()
                .zip(&row.total)
                .flat_map(|(own, total)| [own, total]);
            let cell = |count: &u64| {
                if row.counted > 0 {
                    count.to_string()
                } else {
                    "-".into()
                }
            };
            let start = [self.label(row), row.counted.to_string()];
            lines.push(start.into_iter().chain(counts.map(cell)).collect());
        }
        let width = |column: usize| {
            lines
                .iter()
                .map(|cells| cells[column].chars().count())
                .max()
        };
        let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
        for cells in &lines {
            write!(f, "{:width$}", cells[0], width = widths[0])?;
            for (cell, &width) in cells.iter().zip(&widths).skip(1) {
                write!(f, "  {cell:>width$}")?;
            }
            writeln!(f)?;
        }
        for row in &self.rows {
            if let Some((spans, error)) = row.uncounted() {
                writeln!(f, "{}: {spans} more left out: {error}", self.label(row))?;
            }
        }
        self.unavailable
            .iter()
            .try_for_each(|error| writeln!(f, "not counted: {error}"))
    }
}

/// The sums of the closed spans that one place in the code has made.
#[derive(Clone, Debug)]
pub struct SpanRow {
    metadata: &'static Metadata<'static>,
    events: Arc<[String]>,
    counted: u64,
    uncounted: u64,
    failure: Option<Error>,
    own: Vec<u64>,
    total: Vec<u64>,
}

impl SpanRow {
    /// The spans' name, target and place.
    #[must_use]
    pub fn metadata(&self) -> &'static Metadata<'static> {
        self.metadata
    }

    /// How many spans are in the sums.
    #[must_use]
    pub fn spans(&self) -> u64 {
        self.counted
    }

    /// How many are not, since their counts were not exact, and the reason of one of them.
    #[must_use]
    pub fn uncounted(&self) -> Option<(u64, &Error)> {
        Some((self.uncounted, self.failure.as_ref()?))
    }

    /// The spans' own count of the event with this name, if it and any span were counted.
    #[must_use]
    pub fn own(&self, event: &str) -> Option<u64> {
        Some(self.own[self.index_of(event)?])
    }

    /// The same with their children's. Spans that nest in each other add to it once.
    #[must_use]
    pub fn total(&self, event: &str) -> Option<u64> {
        Some(self.total[self.index_of(event)?])
    }

    fn index_of(&self, event: &str) -> Option<usize> {
        let index = self.events.iter().position(|name| name == event);
        index.filter(|_| self.counted > 0)
    }
}

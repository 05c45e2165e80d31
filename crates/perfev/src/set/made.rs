//! Counts that no kernel gave.

use std::time::Duration;

use super::Counts;
use super::count::{Label, Outcome};
use crate::spec::{Entry, EventList};
use crate::{Reading, Result};

impl Counts {
    /// Counts made by hand, for testing code that takes them. There is one result for each event
    /// but `duration_time`, which is `elapsed`.
    ///
    /// # Panics
    ///
    /// If there are too few results.
    #[must_use]
    pub fn from_results(
        events: &EventList,
        results: impl IntoIterator<Item = Result<Reading>>,
        elapsed: Duration,
    ) -> Self {
        let mut results = results.into_iter();
        let entry = |entry: &Entry| {
            let result = entry
                .builder()
                .map(|_| results.next().expect("a result for each event"));
            let outcome = match result {
                Some(Ok(reading)) => Outcome::Read(reading, None),
                Some(Err(error)) => Outcome::Failed(error),
                None => Outcome::WallClock,
            };
            (Label::of(entry), outcome)
        };
        Self::new(
            events.entries().map(entry).collect(),
            Vec::new(),
            elapsed,
            Vec::new(),
        )
    }
}

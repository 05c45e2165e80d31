//! One named event's result.

use std::sync::Arc;
use std::time::Duration;

use super::metric::{Identity, Metric};
use crate::event::Event;
use crate::spec::Entry;
use crate::{Error, Reading, Result, Snapshot};

/// What stays the same between the reads of one entry of one set.
#[derive(Debug)]
pub(super) struct Label {
    pub(super) name: String,
    pub(super) unit: String,
    pub(super) scale: f64,
    /// `None` for `duration_time`.
    pub(super) identity: Option<Identity>,
    /// Its kinds of core, unless those are all, and its name with them.
    pub(super) part: Option<(String, String)>,
}

impl Label {
    pub(super) fn of(entry: &Entry) -> Arc<Self> {
        Self::on(entry, None)
    }

    pub(super) fn on(entry: &Entry, core_kind: Option<String>) -> Arc<Self> {
        let event = entry.builder().map(|builder| builder.as_event());
        let qualified = |kind: &str| {
            let is_renamed = |event: &Event| {
                event.name() != event.spelling() && event.spelling().starts_with(kind)
            };
            match entry.name() {
                name if name.to_ascii_lowercase().contains(kind)
                    || event.is_some_and(is_renamed) =>
                {
                    name.to_owned()
                }
                name => format!("{kind}/{name}/"),
            }
        };
        Arc::new(Self {
            part: core_kind.map(|kind| (kind.clone(), qualified(&kind))),
            name: entry.name().to_owned(),
            unit: event.map_or("ns", |event| event.unit()).to_owned(),
            scale: event.map_or(1.0, |event| event.scale()),
            identity: entry.builder().map(Identity::of),
        })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Outcome {
    WallClock,
    Failed(Error),
    /// A sum of runs has no span.
    Read(Reading, Option<Span>),
}

/// The snapshots behind a reading, kept so that it can be split.
#[derive(Clone, Debug)]
pub(super) struct Span {
    /// `None` is the opening.
    pub(super) start: Option<Snapshot>,
    pub(super) end: Snapshot,
}

impl Outcome {
    /// If either has failed, so has the sum.
    pub(super) fn plus(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Read(a, _), Self::Read(b, _)) => Self::Read(*a + *b, None),
            (Self::Read(..), other) | (other, _) => other.clone(),
        }
    }

    pub(super) fn between(start: Option<Snapshot>, end: Snapshot) -> Result<Self> {
        let reading = match &start {
            Some(start) => end.since(start)?,
            None => end.reading(),
        };
        Ok(Self::Read(reading, Some(Span { start, end })))
    }
}

/// What a [`CounterSet`](crate::CounterSet) found for one event: a count, or why there is none.
#[derive(Clone, Debug)]
pub struct Count {
    pub(super) label: Arc<Label>,
    pub(super) outcome: Outcome,
    pub(super) elapsed: Duration,
    pub(super) metric: Option<Metric>,
}

impl Count {
    /// The event's name in the list.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// On a hybrid CPU, the kind of core that it counts on, such as `cpu_core`, unless it counts
    /// wherever the target may run. Several kinds are joined with `+`. Its
    /// [times](Reading::time_enabled) are then those that the target spent there.
    #[must_use]
    pub fn core_kind(&self) -> Option<&str> {
        Some(&self.label.part.as_ref()?.0)
    }

    /// The name to show: with its [kind of core](Self::core_kind) if it lacks that, as in
    /// `cpu_core/slots/`, so that a part is not taken for the whole.
    #[must_use]
    pub fn qualified_name(&self) -> &str {
        self.label.part.as_ref().map_or(self.name(), |part| &part.1)
    }

    /// The unit of [`value`](Self::value), or "" for a plain count.
    #[must_use]
    pub fn unit(&self) -> &str {
        &self.label.unit
    }

    /// What to multiply a count by to get [`unit`](Self::unit)s.
    #[must_use]
    pub fn scale(&self) -> f64 {
        self.label.scale
    }

    /// Whether this is `duration_time`, which is the same for every CPU and thread.
    #[must_use]
    pub fn is_duration_time(&self) -> bool {
        self.label.identity.is_none()
    }

    /// The count in any state, with its times.
    ///
    /// # Errors
    ///
    /// If the event did not open, or was pinned and found no room.
    pub fn reading(&self) -> Result<Reading> {
        match &self.outcome {
            Outcome::Read(reading, _) => Ok(*reading),
            Outcome::Failed(error) => Err(error.clone()),
            Outcome::WallClock => {
                let nanoseconds = u64::try_from(self.elapsed.as_nanos()).unwrap_or(u64::MAX);
                Ok(Reading::new(nanoseconds, nanoseconds, nanoseconds))
            }
        }
    }

    /// The exact count, as the kernel gives it: a clock's is in nanoseconds.
    ///
    /// # Errors
    ///
    /// Those of [`reading`](Self::reading) and of [`Reading::exact`].
    pub fn exact(&self) -> Result<u64> {
        let count = self.reading()?.exact();
        count.map_err(|error| error.with_event(self.name()))
    }

    /// The count or its estimate in [`unit`](Self::unit)s. Without one there is an
    /// [`error`](Self::error).
    #[must_use]
    pub fn value(&self) -> Option<f64> {
        Some(self.scaled()? as f64 * self.scale())
    }

    pub(super) fn scaled(&self) -> Option<u64> {
        self.reading().ok()?.scaled()
    }

    /// Why there is no [`value`](Self::value), if there is none.
    #[must_use]
    pub fn error(&self) -> Option<Error> {
        self.exact().err().filter(|_| self.scaled().is_none())
    }

    /// What the value comes to beside the set's other events, such as instructions per cycle.
    #[must_use]
    pub fn metric(&self) -> Option<Metric> {
        self.metric
    }
}

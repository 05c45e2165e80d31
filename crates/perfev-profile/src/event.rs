//! What a profile must know about a sampled event.

use perfev_record::{AttrFlag, AttrView, SampleFlag};

const TYPE_SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
/// The default of `kernel.perf_event_max_stack`.
const DEFAULT_MAX_STACK: usize = 127;

/// What a weight counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences of the event.
    Count,
    /// Time.
    Nanoseconds,
}

/// A sampled event. A name is enough: `"cpu-clock".into()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    name: String,
    unit: Unit,
    at_switch: bool,
    pub(crate) max_stack: usize,
    pub(crate) inherits: bool,
    pub(crate) ids: Vec<u64>,
}

impl Event {
    /// An event known by name. perf's names for the clocks and for context switches are
    /// recognised, with or without modifiers.
    #[must_use]
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        let stem = name.split([':', '/']).next().unwrap_or_default();
        let is_clock = matches!(stem, "cpu-clock" | "task-clock");
        Self {
            unit: if is_clock {
                Unit::Nanoseconds
            } else {
                Unit::Count
            },
            at_switch: matches!(stem, "context-switches" | "cs")
                || name.starts_with("sched:sched_switch"),
            max_stack: DEFAULT_MAX_STACK,
            inherits: false,
            ids: Vec::new(),
            name,
        }
    }

    /// An event with the attributes that opened it, which say exactly what it counts and how
    /// deep its call chains may be.
    #[must_use]
    pub fn with_attr(name: impl Into<String>, attr: AttrView<'_>) -> Self {
        let mut event = Self::new(name);
        match (attr.event_type(), attr.config()) {
            (TYPE_SOFTWARE, CPU_CLOCK | TASK_CLOCK) => event.unit = Unit::Nanoseconds,
            (TYPE_SOFTWARE, CONTEXT_SWITCHES) => event.at_switch = true,
            _ => {}
        }
        let tells_period = SampleFlag::PERIOD | SampleFlag::READ;
        if attr.sample_frequency().is_some() && !attr.sample_type().intersects(tells_period) {
            // Each sample weighs 1, which is no time.
            event.unit = Unit::Count;
        }
        if attr.sample_max_stack() != 0 {
            event.max_stack = attr.sample_max_stack().into();
        }
        event.inherits = attr.flags().contains(AttrFlag::INHERIT);
        event
    }

    /// Sets the kernel's ids for the event. They matter when a group's leader samples for all
    /// its members: each member is then weighted by the growth of its own counter.
    #[must_use]
    pub fn with_ids(mut self, ids: impl IntoIterator<Item = u64>) -> Self {
        self.ids = ids.into_iter().collect();
        self
    }

    /// Its name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its periods count.
    #[must_use]
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// Whether it fires as a thread leaves the CPU, so that its stacks show where threads wait.
    #[must_use]
    pub fn fires_at_switch(&self) -> bool {
        self.at_switch
    }
}

impl From<&str> for Event {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Event {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

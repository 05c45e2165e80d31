//! What a profile must know about a sampled event.

use hashbrown::HashMap;
use perfev_record::{AttrFlag, AttrView, EventType, SampleFlag};

const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
const CLOCK_MONOTONIC: i32 = 1;
/// The default of `kernel.perf_event_max_stack`.
const DEFAULT_MAX_STACK: usize = 127;

/// How the kernel names the PMUs of a CPU's kinds of core.
const CORE_PMU_PREFIXES: [&str; 3] = ["cpu_", "armv", "apple_"];

/// Far more than any CPU has.
const MAX_KINDS_OF_CORE: usize = 16;

/// What a weight counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences of the event.
    Count,
    /// Time.
    Nanoseconds,
}

impl Unit {
    /// A weight as text: `12.500 ms`, or the bare count.
    #[must_use]
    pub fn format(self, weight: u64) -> String {
        match self {
            Self::Nanoseconds => format!("{:.3} ms", weight as f64 / 1e6),
            Self::Count => weight.to_string(),
        }
    }
}

/// A sampled event. A name is enough: `"cpu-clock".into()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    name: String,
    pub(crate) unit: Unit,
    at_switch: bool,
    pmu: Option<String>,
    /// The kernel's number for that PMU, if the attributes are known.
    pmu_type: Option<u32>,
    pub(crate) max_stack: usize,
    pub(crate) inherits: bool,
    /// Whether its times are those of a jitdump.
    pub(crate) is_monotonic: bool,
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
            pmu: core_pmu(&name).map(|(pmu, _)| pmu.to_owned()),
            pmu_type: None,
            max_stack: DEFAULT_MAX_STACK,
            inherits: false,
            is_monotonic: false,
            ids: Vec::new(),
            name,
        }
    }

    /// An event with the attributes that opened it, which say exactly what it counts and how
    /// deep its call chains may be.
    #[must_use]
    pub fn with_attr(name: impl Into<String>, attr: AttrView<'_>) -> Self {
        let mut event = Self::new(name);
        match (EventType(attr.event_type()), attr.config()) {
            (EventType::SOFTWARE, CPU_CLOCK | TASK_CLOCK) => event.unit = Unit::Nanoseconds,
            (EventType::SOFTWARE, CONTEXT_SWITCHES) => event.at_switch = true,
            _ => {}
        }
        event.pmu_type = Some(match EventType(attr.event_type()) {
            EventType::HARDWARE | EventType::HW_CACHE => (attr.config() >> 32) as u32,
            other => other.0,
        });
        let tells_period = SampleFlag::PERIOD | SampleFlag::READ;
        if attr.sample_frequency().is_some() && !attr.sample_type().intersects(tells_period) {
            // Each sample weighs 1, which is no time.
            event.unit = Unit::Count;
        }
        if attr.sample_max_stack() != 0 {
            event.max_stack = attr.sample_max_stack().into();
        }
        event.is_monotonic = attr.clockid() == Some(CLOCK_MONOTONIC);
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

    /// On a hybrid CPU, the kind of core that counted it, such as `cpu_atom`.
    #[must_use]
    pub fn pmu(&self) -> Option<&str> {
        self.pmu.as_deref()
    }

    #[cfg(feature = "data")]
    pub(crate) fn learn_pmu(&mut self, name_of: impl FnOnce(u32) -> Option<String>) {
        if self.pmu.is_none() {
            self.pmu = self
                .pmu_type
                .and_then(name_of)
                .filter(|pmu| is_core_pmu(pmu));
        }
    }

    /// Its name without the kind of core: `cycles:u` for `cpu_atom/cycles/u`.
    #[must_use]
    pub fn name_without_pmu(&self) -> String {
        match core_pmu(&self.name).and_then(|(_, rest)| rest.rsplit_once('/')) {
            Some((event, "")) => event.to_owned(),
            Some((event, modifiers)) => format!("{event}:{}", modifiers.trim_start_matches(':')),
            None => self.name.clone(),
        }
    }

    /// A raw code has none: it means another event on each kind of core.
    fn common_name(&self) -> Option<String> {
        let name = self.name_without_pmu();
        let is_raw = name.split([',', ':']).any(|term| {
            let code = term
                .strip_prefix('r')
                .map(|code| code.trim_start_matches("0x"));
            code.is_some_and(|code| u64::from_str_radix(code, 16).is_ok())
                || term.starts_with("event=")
                || term.starts_with("config=")
        });
        (!is_raw).then_some(name)
    }
}

fn is_core_pmu(pmu: &str) -> bool {
    CORE_PMU_PREFIXES.iter().any(|start| pmu.starts_with(start))
}

fn core_pmu(name: &str) -> Option<(&str, &str)> {
    name.split_once('/').filter(|(pmu, _)| is_core_pmu(pmu))
}

/// One event, as each kind of core counted it.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    pub name: String,
    pub events: Vec<usize>,
}

/// Every event is in exactly one. They are in the order of their first events.
pub(crate) fn families(events: &[Event]) -> Vec<Family> {
    let (mut families, mut latest) = (Vec::<Family>::new(), HashMap::<_, usize>::new());
    for (index, event) in events.iter().enumerate() {
        if let Some(name) = event.common_name() {
            let key = (name, core_pmu(&event.name).is_some(), event.unit);
            let source = |event: &'_ Event| (event.pmu.clone(), event.pmu_type);
            if let Some(family) = latest.get(&key).map(|&at| &mut families[at])
                && family.events.len() < MAX_KINDS_OF_CORE
                && (family.events.iter()).all(|&other| source(&events[other]) != source(event))
            {
                family.name = key.0;
                family.events.push(index);
                continue;
            }
            latest.insert(key, families.len());
        }
        families.push(Family {
            name: event.name.clone(),
            events: vec![index],
        });
    }
    families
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

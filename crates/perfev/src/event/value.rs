use std::borrow::Cow;
use std::ffi::CString;
use std::fmt;

use perfev_core::Attr;
use perfev_sys as sys;

use super::pmu::CONFIG_WORDS;
use super::{Cache, CacheId, CacheOp, CacheResult, Hardware, Raw, Software, Tracepoint};
use crate::{CpuSet, Error, Result};

/// Any event, as a value: its name, its numbers for the kernel, and how to present its count.
///
/// It parses from the [string](crate::events::EventList) of one event without modifiers, and displays as
/// its name.
///
/// ```
/// use perfev::events::{Event, Software};
///
/// let clock: Event = "task-clock".parse()?;
/// assert_eq!(clock, Software::TASK_CLOCK.into());
/// assert_eq!((clock.scale(), clock.unit()), (1e-6, "msec"));
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// A string that parses to this event.
    spelling: Cow<'static, str>,
    /// The name, where it is not the spelling.
    label: Option<Cow<'static, str>>,
    pub(crate) encoding: Encoding,
    pub(crate) bp_type: u32,
    /// A kprobe's function or a uprobe's file.
    pub(crate) probe: Option<CString>,
    modes: Modes,
    scale: Scale,
    unit: Cow<'static, str>,
    /// The sysfs PMUs that together count it. Empty if `encoding` is all there is to know.
    pub(crate) instances: Vec<Instance>,
    /// Whether it takes no counter although its type is dynamic, as with probes and MSRs.
    pub(crate) is_software: bool,
}

/// The bits of an `f64`, which unlike it can be compared and hashed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Scale(u64);

impl fmt::Debug for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&f64::from_bits(self.0), f)
    }
}

/// The processor modes in which an event can be counted. They decide a builder's defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Modes {
    /// User and kernel mode can be told apart. By default only user mode is counted.
    #[default]
    Separate,
    /// It fires only in the kernel, so kernel mode is counted and excluding it is an error.
    KernelOnly,
    /// Its PMU cannot tell modes apart, so none is excluded.
    Unfiltered,
}

/// An attr's `type`, and `config` to `config4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub(crate) event_type: u32,
    pub(crate) config: [u64; 5],
}

/// An event on one sysfs PMU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub(crate) pmu: String,
    pub(crate) encoding: Encoding,
    /// The PMU's `cpus` or `cpumask` file.
    pub(crate) cpus: Option<CpuSet>,
    /// Whether it is the PMU of a kind of core.
    pub(crate) is_core: bool,
}

impl Event {
    /// The event with this `type` and `config` in the kernel's numbering.
    #[must_use]
    pub fn new(event_type: u32, config: u64) -> Self {
        match event_type {
            sys::PERF_TYPE_HARDWARE => Hardware(config).into(),
            sys::PERF_TYPE_SOFTWARE => Software(config).into(),
            sys::PERF_TYPE_TRACEPOINT => Tracepoint::with_id(config).into(),
            sys::PERF_TYPE_RAW => Raw::new(config).into(),
            sys::PERF_TYPE_HW_CACHE => match config.to_le_bytes() {
                [which, operation, result, 0, 0, 0, 0, 0] => Cache {
                    which: CacheId(which),
                    operation: CacheOp(operation),
                    result: CacheResult(result),
                }
                .into(),
                _ => Self::named(format!("cache/config={config:#x}/"), event_type, config),
            },
            _ => Self::named(
                format!("type{event_type}/config={config:#x}/"),
                event_type,
                config,
            ),
        }
    }

    pub(crate) fn named(
        spelling: impl Into<Cow<'static, str>>,
        event_type: u32,
        config: u64,
    ) -> Self {
        Self {
            spelling: spelling.into(),
            label: None,
            encoding: Encoding {
                event_type,
                config: [config, 0, 0, 0, 0],
            },
            bp_type: 0,
            probe: None,
            modes: Modes::Separate,
            scale: Scale(1f64.to_bits()),
            unit: Cow::Borrowed(""),
            instances: Vec::new(),
            is_software: false,
        }
    }

    /// One event whose count is the sum of several [`Dynamic`](super::Dynamic) ones, each on PMUs
    /// of its own. This gives each kind of core its own code for the same thing.
    ///
    /// Its name is theirs joined by `+`, which does not parse.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if there are no parts, if two share a PMU,
    /// or if they differ in unit or in the sort of PMU.
    pub fn sum(parts: impl IntoIterator<Item = impl Into<Self>>) -> Result<Self> {
        let mut parts = parts.into_iter().map(Into::into);
        let hint = "add like events, each of which names another PMU";
        let mut sum: Self =
            (parts.next()).ok_or_else(|| Error::invalid("the sum has no events", hint))?;
        for part in parts {
            let sort = |event: &Self| {
                let first = event.instances.first()?;
                let unit = (event.scale, event.unit.clone());
                Some((first.is_core, first.cpus.is_some(), event.modes, unit))
            };
            let is_taken = |new: &Instance| sum.instances.iter().any(|old| old.pmu == new.pmu);
            if sort(&sum).is_none()
                || sort(&sum) != sort(&part)
                || part.instances.iter().any(is_taken)
            {
                let cause = format!("the counts of {sum} and {part} cannot be added");
                return Err(Error::invalid(cause, hint));
            }
            sum.spelling = format!("{}+{}", sum.spelling, part.spelling).into();
            sum.label = None;
            sum.instances.extend(part.instances);
        }
        Ok(sum)
    }

    /// Sets `config1` to `config4`, which some PMUs need besides `config`.
    #[must_use]
    pub fn with_extra_config(mut self, config1_to_4: [u64; 4]) -> Self {
        for (word, value) in (1..).zip(config1_to_4) {
            if self.encoding.config[word] == value {
                continue;
            }
            self.encoding.config[word] = value;
            for instance in &mut self.instances {
                instance.encoding.config[word] = value;
            }
            let term = format!("{}={value:#x}", CONFIG_WORDS[word]);
            add_term(self.spelling.to_mut(), &term);
        }
        self
    }

    /// Sets the name that errors and reports show.
    #[must_use]
    pub fn with_name(self, name: impl Into<Cow<'static, str>>) -> Self {
        let label = Some(name.into()).filter(|name| *name != self.spelling);
        Self { label, ..self }
    }

    /// Says that a count times `scale` is in `unit`.
    #[must_use]
    pub fn with_unit(self, scale: f64, unit: impl Into<Cow<'static, str>>) -> Self {
        Self {
            scale: Scale(scale.to_bits()),
            unit: unit.into(),
            ..self
        }
    }

    /// Says in which modes the event can be counted.
    #[must_use]
    pub fn with_modes(self, modes: Modes) -> Self {
        Self { modes, ..self }
    }

    /// The name, in perf's spelling unless one was given.
    #[must_use]
    pub fn name(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.spelling)
    }

    pub(crate) fn spelling(&self) -> &str {
        &self.spelling
    }

    /// What to multiply a count by to get [`unit`](Self::unit)s. Counts themselves are never scaled
    /// by it.
    #[must_use]
    pub fn scale(&self) -> f64 {
        f64::from_bits(self.scale.0)
    }

    /// The unit, or "" for a plain count.
    #[must_use]
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The modes in which the event can be counted.
    #[must_use]
    pub fn modes(&self) -> Modes {
        self.modes
    }

    pub(crate) fn configure(&self, attr: &mut Attr) {
        self.encoding.apply(attr);
        attr.set_bp_type(self.bp_type).set_probe(self.probe.clone());
    }
}

/// Adds `term` between the slashes that end `spelling`, and those slashes if there are none.
pub(crate) fn add_term(spelling: &mut String, term: &str) {
    if spelling.ends_with('/') {
        spelling.pop();
        if !spelling.ends_with('/') {
            spelling.push(',');
        }
    } else {
        spelling.push('/');
    }
    spelling.push_str(term);
    spelling.push('/');
}

impl From<&Event> for Event {
    fn from(event: &Event) -> Self {
        event.clone()
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Encoding {
    pub(crate) fn of(attr: &Attr) -> Self {
        let config = [
            attr.config(),
            attr.config1(),
            attr.config2(),
            attr.config3(),
            attr.config4(),
        ];
        Self {
            event_type: attr.event_type(),
            config,
        }
    }

    /// The event that has these numbers and nothing else.
    pub(crate) fn event(self) -> Event {
        let [config, extra @ ..] = self.config;
        Event::new(self.event_type, config).with_extra_config(extra)
    }

    pub(crate) fn apply(&self, attr: &mut Attr) {
        let [config, config1, config2, config3, config4] = self.config;
        attr.set_event_type(self.event_type).set_config(config);
        attr.set_config1(config1)
            .set_config2(config2)
            .set_config3(config3)
            .set_config4(config4);
    }

    /// Whether it is a hardware or cache event that each core PMU maps to one of its own.
    pub(crate) fn is_generic_hardware(&self) -> bool {
        matches!(
            self.event_type,
            sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE
        )
    }

    pub(crate) fn is(&self, software: Software) -> bool {
        self.event_type == sys::PERF_TYPE_SOFTWARE && self.config[0] == software.0
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.is(Software::CPU_CLOCK) || self.is(Software::TASK_CLOCK)
    }
}

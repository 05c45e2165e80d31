//! What this machine has.

use std::fmt;

use crate::event::names::{self, DURATION_TIME};
use crate::event::pmu::{self, Pmu};
use crate::event::text::{has_wildcard, matches};
use crate::event::tracefs::Tracefs;
use crate::event::{Event, Hardware, Software};
use crate::host::Host;
use crate::{CpuSet, Error};

/// Lists the events of this machine.
///
/// Of the generic events it leaves out those that the kernel says it lacks. An event that is listed
/// may still need more privilege than the caller has.
///
/// ```
/// let catalog = perfev::events::available();
/// for event in catalog.matching("*-faults") {
///     println!("{} [{}]", event.name(), event.source());
/// }
/// for gap in catalog.gaps() {
///     println!("not listed: {gap}");
/// }
/// # assert_eq!(catalog.matching("*or-faults").count(), 2);
/// ```
#[must_use]
pub fn available() -> Catalog {
    let host = &Host::current();
    let mut kinds = host.hybrid_kinds().unwrap_or_default();
    kinds.retain(|kind| !kind.cpus.is_empty());
    Catalog::of(host, &|event| {
        let on_kinds = kinds
            .iter()
            .filter_map(|kind| pmu::on_core_kind(event.encoding, kind));
        let mut encodings = on_kinds.map(|home| home.encoding).chain([event.encoding]);
        encodings.any(|encoding| encoding.is_known(host))
    })
}

/// The events that [`available`] found, and what it could not look at.
#[derive(Clone, Debug)]
pub struct Catalog {
    events: Vec<Listed>,
    gaps: Vec<Error>,
}

/// An event in a [`Catalog`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    name: String,
    aliases: &'static [&'static str],
    source: Source,
    unit: String,
}

/// What counts a [`Listed`] event. It displays as in `perf list`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Source {
    /// A core's PMU, for a [`Hardware`] event.
    Hardware,
    /// The kernel, for a [`Software`] event.
    Software,
    /// The program that measures, for `duration_time`.
    Tool,
    /// A core's PMU, for a [`Cache`](crate::events::Cache) event.
    Cache,
    /// A PMU that names the event in sysfs.
    Pmu,
    /// The kernel, for a [`Tracepoint`](crate::events::Tracepoint).
    Tracepoint,
}

impl Catalog {
    pub(super) fn of(host: &Host, is_known_to_kernel: &dyn Fn(&Event) -> bool) -> Self {
        let mut catalog = Self {
            events: Vec::new(),
            gaps: Vec::new(),
        };
        let pmus = catalog.or_gap(pmu::names(host));
        let has_core = pmus.iter().any(|name| pmu::is_core(host, name));
        let mut generic = Vec::new();
        if has_core {
            let events = Hardware::ALL.iter().zip(names::HARDWARE);
            generic.extend(
                events.map(|(&event, names)| (event.into(), &names[1..], Source::Hardware)),
            );
            generic.extend(
                names::caches()
                    .into_iter()
                    .map(|event| (event, &[][..], Source::Cache)),
            );
        } else {
            catalog.gaps.push(pmu::no_core());
        }
        let events = Software::ALL.iter().zip(names::SOFTWARE);
        generic.extend(events.map(|(&event, names)| (event.into(), &names[1..], Source::Software)));
        for (event, aliases, source) in generic {
            if is_known_to_kernel(&event) {
                catalog.add(event.to_string(), source, event.unit()).aliases = aliases;
            }
        }
        catalog.add(DURATION_TIME.to_owned(), Source::Tool, "ns");
        catalog.add_pmus(host, &pmus);
        for name in catalog.or_gap(Tracefs::open(host).and_then(|mut tracefs| tracefs.all())) {
            catalog.add(name, Source::Tracepoint, "");
        }
        catalog.events.sort_by_key(|event| event.source);
        catalog
    }

    /// The instances of one kind of PMU are listed once.
    fn add_pmus(&mut self, host: &Host, all: &[String]) {
        for name in all {
            let instances = pmu::select(host, all, pmu::family(name));
            let shown = match instances.iter().position(|instance| instance == name) {
                _ if instances.len() < 2 || pmu::is_core(host, name) => name,
                Some(0) => pmu::family(name),
                Some(_) => continue,
                None => name,
            };
            let Some(pmu) = self.or_gap(Pmu::named(host, name).map(Some)) else {
                continue;
            };
            if pmu.instance.is_core && pmu.instance.cpus.as_ref().is_some_and(CpuSet::is_empty) {
                self.gaps.push(pmu::offline(name));
                continue;
            }
            for alias in pmu.alias_names() {
                let Some(alias) = self.or_gap(pmu.alias(&alias)) else {
                    continue;
                };
                let mut terms = alias.name;
                for (parameter, _) in alias.terms.iter().filter(|(_, value)| value.is_none()) {
                    terms += &format!(",{parameter}=?");
                }
                self.add(
                    format!("{shown}/{terms}/"),
                    Source::Pmu,
                    &alias.unit.unwrap_or_default(),
                );
            }
        }
    }

    fn add(&mut self, name: String, source: Source, unit: &str) -> &mut Listed {
        let index = self.events.len();
        self.events.push(Listed {
            name,
            aliases: &[],
            source,
            unit: unit.to_owned(),
        });
        &mut self.events[index]
    }

    fn or_gap<T: Default>(&mut self, result: crate::Result<T>) -> T {
        result
            .map_err(|error| self.gaps.push(error))
            .unwrap_or_default()
    }

    /// Every event, in the order of [`Source`].
    #[must_use]
    pub fn events(&self) -> &[Listed] {
        &self.events
    }

    /// Why kinds of event are missing, such as no PMU or no tracefs, each with its fix.
    #[must_use]
    pub fn gaps(&self) -> &[Error] {
        &self.gaps
    }

    /// The events with a name or alias that contains `pattern`, or that matches it if it has `*`,
    /// `?` or `[a-z]`. Letter case does not matter. As in `perf list`, the words `hw`, `hardware`,
    /// `sw`, `software`, `tool`, `cache`, `hwcache`, `pmu` and `tracepoint` choose a [`Source`].
    pub fn matching(&self, pattern: &str) -> impl Iterator<Item = &Listed> + use<'_> {
        let pattern = pattern.trim().to_ascii_lowercase();
        let source = match &*pattern {
            "hw" | "hardware" => Some(Source::Hardware),
            "sw" | "software" => Some(Source::Software),
            "tool" => Some(Source::Tool),
            "cache" | "hwcache" => Some(Source::Cache),
            "pmu" => Some(Source::Pmu),
            "tracepoint" => Some(Source::Tracepoint),
            _ => None,
        };
        let pattern = if has_wildcard(&pattern) {
            pattern
        } else {
            format!("*{pattern}*")
        };
        self.events.iter().filter(move |event| match source {
            Some(source) => event.source == source,
            None => {
                matches(&pattern, &event.name)
                    || event.aliases.iter().any(|name| matches(&pattern, name))
            }
        })
    }
}

impl Listed {
    /// A string that parses to the event, once any `?` in it is replaced with a number.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// perf's other names for it.
    #[must_use]
    pub fn aliases(&self) -> &[&'static str] {
        self.aliases
    }

    /// What counts it.
    #[must_use]
    pub fn source(&self) -> Source {
        self.source
    }

    /// Its [unit](Event::unit), or "" for a plain count.
    #[must_use]
    pub fn unit(&self) -> &str {
        &self.unit
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hardware => "Hardware event",
            Self::Software => "Software event",
            Self::Tool => "Tool event",
            Self::Cache => "Hardware cache event",
            Self::Pmu => "Kernel PMU event",
            Self::Tracepoint => "Tracepoint event",
        })
    }
}

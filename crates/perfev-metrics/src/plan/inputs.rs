//! From an event's name in a formula to the event to open.

use perfev::events::{Event, Modes};
use perfev::record::EventType;
use perfev::{Builder, Error, ErrorKind, Result};

use super::counters;
use super::pack::{GENERAL, Need};
use crate::catalogue::Definitions;
use crate::contents::{EventDefinition, Origin};
use crate::list::MetricList;
use crate::machine::Term;
use crate::names::{Found, with_modifiers};
use crate::text::{cite, invalid, number, printable};

/// One kind of core, or with `None` all kinds of a hybrid CPU together.
pub(crate) type Scope = Option<usize>;

/// The counters that an event competes for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool {
    Core(Scope),
    Uncore(String),
    /// It takes no counter, and can join a core's group.
    Software,
    /// It has a counter to itself.
    FreeRunning,
}

#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub(super) builder: Builder,
    pub(super) pool: Pool,
    pub(super) need: Need,
    /// How many PMUs count it.
    pub(super) sources: usize,
}

pub(super) enum Meaning {
    Event(Box<Leaf>),
    /// The retire latency of a table.
    Number(f64),
}

/// `pmu/event,terms/modifier`, `event/terms/modifier` or `event:modifier`.
#[derive(Debug, Default)]
struct Spec<'a> {
    pmu: Option<&'a str>,
    event: Option<&'a str>,
    terms: Vec<Term>,
    modifier: &'a str,
    is_one_unit: bool,
}

/// Looks up events in one scope, for the formulas of one origin.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) definitions: &'a Definitions<'a>,
    pub(super) list: &'a MetricList,
    pub(super) scope: Scope,
    pub(super) origin: Origin,
}

fn lacks(cause: String) -> Error {
    Error::new(ErrorKind::UnsupportedEvent, cause)
}

impl Inputs<'_> {
    /// [`UnsupportedEvent`](ErrorKind::UnsupportedEvent) is for what another machine or kind of
    /// core might have.
    pub(super) fn find(self, name: &str) -> Result<Meaning> {
        let spec = self.spec(name)?;
        let tables = self.definitions.tables;
        let machine = &tables.machine;
        let named = machine
            .kinds
            .iter()
            .position(|kind| Some(&*kind.pmu) == spec.pmu);
        let scope = named.or(self.scope);
        if named.is_some() || spec.pmu.is_none_or(|pmu| tables.is_on_core(pmu)) {
            let kinds = (0..machine.kinds.len()).filter(|&kind| scope.is_none_or(|it| it == kind));
            let kinds = kinds.filter(|&kind| spec.pmu.is_none_or(|pmu| machine.serves(kind, pmu)));
            let parts = kinds.map(|kind| self.on_kind(kind, &spec));
            let parts: Vec<_> = parts.collect::<Result<_>>()?;
            if let Some(parts) = parts
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .filter(|it| !it.is_empty())
            {
                return self.on_cores(name, &spec, scope, parts);
            }
        }
        let leaf = match self.off_core(&spec)? {
            Some(leaf) => leaf,
            None => self.elsewhere(name)?,
        };
        Ok(Meaning::Event(Box::new(leaf)).named(name, self.list))
    }

    fn spec(self, name: &str) -> Result<Spec<'_>> {
        let Some((head, rest)) = name.split_once('/') else {
            let is_modifier = |it: &str| !it.is_empty() && it.chars().all(|c| "ukhR".contains(c));
            let split = name
                .rsplit_once(':')
                .filter(|(_, modifier)| is_modifier(modifier));
            let (event, modifier) = split.unwrap_or((name, ""));
            return Ok(Spec {
                event: Some(event),
                modifier,
                ..Spec::default()
            });
        };
        let (terms, modifier) = rest.rsplit_once('/').unwrap_or((rest, ""));
        let mut spec = Spec {
            modifier: modifier.trim_start_matches(':'),
            ..Spec::default()
        };
        let tables = self.definitions.tables;
        let mut recipes = self
            .definitions
            .recipes
            .iter()
            .flat_map(|recipe| &recipe.events);
        let is_event = !tables.contents.events_named(head).is_empty()
            || recipes.any(|event| event.name == head)
            || (0..tables.machine.kinds.len())
                .any(|it| matches!(tables.on_core(it, head), Ok(Some(_))));
        *(if is_event {
            &mut spec.event
        } else {
            &mut spec.pmu
        }) = Some(head);
        for term in terms
            .split(',')
            .map(str::trim)
            .filter(|term| !term.is_empty())
        {
            match term.split_once('=') {
                None if term == "one_unit" => spec.is_one_unit = true,
                None if spec.event.is_none() && spec.terms.is_empty() => spec.event = Some(term),
                None => spec.terms.push((term.to_owned(), 1)),
                // A metric for one kind of core counts everything on that kind anyway.
                Some(("cpu" | "name" | "metric-id" | "period", _)) => {}
                Some((key, value)) => {
                    let cause = || format!("{} is not a number", cite(value));
                    let value =
                        number(value).ok_or_else(|| invalid(cause(), "write it as in `0x3c`"))?;
                    spec.terms.push((key.to_owned(), value));
                }
            }
        }
        Ok(spec)
    }

    fn on_kind(self, kind: usize, spec: &Spec<'_>) -> Result<Option<(Event, Need, Found)>> {
        let tables = self.definitions.tables;
        let (machine, core) = (&tables.machine, &tables.machine.kinds[kind]);
        let plain = |definition| Found {
            definition,
            modifiers: Vec::new(),
        };
        let mut own = self.definitions.recipes[kind].events.iter();
        let own = own.find(|it| self.origin == Origin::Recipe && Some(&*it.name) == spec.event);
        let alias = spec.event.map(str::to_ascii_lowercase);
        let mut alias = alias.filter(|name| own.is_none() && machine.has_alias(&core.pmu, name));
        let found = match (own, spec.event.filter(|_| alias.is_none())) {
            (Some(own), _) => plain(own.clone()),
            (None, None) => plain(EventDefinition::default()),
            (None, Some(name)) => match (tables.on_core(kind, name), generic(name)) {
                (Ok(Some(found)), _) => found,
                (_, Some(Generic::Named)) => {
                    alias = Some(name.to_owned());
                    plain(EventDefinition::default())
                }
                (_, Some(Generic::Raw(config))) => plain(EventDefinition {
                    terms: vec![("config".to_owned(), config)],
                    ..EventDefinition::default()
                }),
                (Err(error), None) => {
                    let lack = lacks(format!("{}: {}", cite(name), error.reason()));
                    return Err(lack.with_hint(error.hint().unwrap_or_default()));
                }
                (Ok(None), None) => return Ok(None),
            },
        };
        let event = match &alias {
            Some(alias) => machine.encode(&core.pmu, Some(alias), &spec.terms)?,
            None => tables.encode(&found.definition, &core.pmu, &spec.terms)?,
        };
        let builder = Builder::new(&event);
        // Only opening tells which kinds of core have a cache event.
        if EventType(builder.attr().event_type()) == EventType::HW_CACHE
            && machine.is_hybrid()
            && machine.is_this_one()
            && let Err(error) = builder.build()
            && error.kind() == ErrorKind::UnsupportedEvent
        {
            return Err(error);
        }
        let need = counters::need(builder.attr(), core, found.definition.counters);
        Ok(Some((event, need, found)))
    }

    fn on_cores(
        self,
        name: &str,
        spec: &Spec<'_>,
        scope: Scope,
        parts: Vec<(Event, Need, Found)>,
    ) -> Result<Meaning> {
        let (_, mut need, found) = parts[0].clone();
        if spec.modifier == "R" {
            let latency = found.definition.latency.map(Meaning::Number);
            return latency.ok_or_else(|| {
                lacks(format!(
                    "the tables have no retire latency for {}",
                    cite(name)
                ))
            });
        }
        for (_, other, _) in &parts[1..] {
            // Kinds that have no counter in common each take a general one.
            need.counters = Some(need.counters & other.counters)
                .filter(|&it| it != 0)
                .unwrap_or(GENERAL);
            need.register = need.register.or(other.register);
        }
        let sources = parts.len();
        let event = Event::sum(parts.into_iter().map(|part| part.0))?;
        let leaf = Leaf {
            builder: modified(event, found.modifiers, spec)?,
            pool: Pool::Core(scope),
            need,
            sources,
        };
        // Each kind's events have names of their own, so that a CPU's counts can be told apart.
        let label = scope.and_then(|kind| self.definitions.tables.machine.label(kind));
        let name = match label.filter(|&pmu| spec.pmu != Some(pmu)) {
            Some(pmu) => format!("{pmu}/{name}/"),
            None => name.to_owned(),
        };
        Ok(Meaning::Event(Box::new(leaf)).named(&name, self.list))
    }

    /// An event of the tables or of sysfs, on a family of PMUs that are not a core's.
    fn off_core(self, spec: &Spec<'_>) -> Result<Option<Leaf>> {
        let tables = self.definitions.tables;
        let found = spec.event.and_then(|name| tables.off_core(name));
        let Some(family) = spec.pmu.or(found.as_ref().map(|it| &*it.definition.pmu)) else {
            return Ok(None);
        };
        if tables.is_on_core(family) || ["software", "tracepoint"].contains(&family) {
            return Ok(None);
        }
        let mut pmus = tables.pmus_of(family)?;
        pmus.truncate(if spec.is_one_unit { 1 } else { usize::MAX });
        let parts = pmus.iter().map(|pmu| match &found {
            Some(found) => tables.encode(&found.definition, pmu, &spec.terms),
            None => tables.machine.encode(pmu, spec.event, &spec.terms),
        });
        let event = Event::sum(parts.collect::<Result<Vec<_>>>()?)?;
        // The events that sysfs names, such as energy and residency, are mostly free-running.
        let has_counters =
            found.is_some() && !pmus[0].contains("free_running") || spec.event.is_none();
        let listed = found.as_ref().and_then(|it| it.definition.counters);
        let family = pmus[0].trim_end_matches(|c: char| c == '_' || c.is_ascii_digit());
        Ok(Some(Leaf {
            builder: modified(event, Vec::new(), spec)?,
            pool: if has_counters {
                Pool::Uncore(family.to_owned())
            } else if family == "msr" {
                Pool::Software
            } else {
                Pool::FreeRunning
            },
            need: Need {
                counters: if has_counters {
                    listed.map_or(GENERAL, u64::from)
                } else {
                    0
                },
                ..Need::default()
            },
            sources: pmus.len(),
        }))
    }

    /// Software events, tracepoints and whatever else perfev itself knows.
    fn elsewhere(self, name: &str) -> Result<Leaf> {
        let tables = self.definitions.tables;
        let is_foreign = |builder: &Builder| {
            let kinds = [EventType::HARDWARE, EventType::HW_CACHE, EventType::RAW];
            kinds.contains(&EventType(builder.attr().event_type()))
        };
        match name.parse::<Builder>() {
            Ok(builder) if !is_foreign(&builder) => Ok(Leaf {
                pool: match builder.as_event().modes() {
                    Modes::Unfiltered => Pool::FreeRunning,
                    _ => Pool::Software,
                },
                builder,
                need: Need::default(),
                sources: 1,
            }),
            Ok(_) => Err(lacks(format!("not every kind of core has {}", cite(name)))),
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error.into()),
            Err(error) => {
                let slip = tables
                    .suggest(name)
                    .filter(|_| error.suggestion().is_none());
                let hint = match (&slip, error.suggestion()) {
                    (Some(slip), _) => slip.hint(),
                    (None, Some(_)) => error.hint(),
                    (None, None) => None,
                };
                Err(
                    lacks(format!("there is no event or metric {} here", cite(name)))
                        .with_hint(hint.unwrap_or("`perfev list` shows this machine's")),
                )
            }
        }
    }
}

enum Generic {
    Named,
    Raw(u64),
}

/// Whether perfev takes the name for a generic hardware event or a raw code.
fn generic(name: &str) -> Option<Generic> {
    // This spares vendors' names a search through sysfs.
    let event: Event = Some(name)
        .filter(|name| !name.contains('.'))?
        .parse()
        .ok()?;
    let builder = Builder::new(&event);
    match EventType(builder.attr().event_type()) {
        EventType::HARDWARE | EventType::HW_CACHE => Some(Generic::Named),
        EventType::RAW if !event.name().contains('/') => {
            Some(Generic::Raw(builder.attr().config()))
        }
        _ => None,
    }
}

fn modified(event: Event, mut modifiers: Vec<String>, spec: &Spec<'_>) -> Result<Builder> {
    modifiers.extend((!spec.modifier.is_empty()).then(|| spec.modifier.to_owned()));
    with_modifiers(event, &modifiers)
}

impl Meaning {
    /// Gives an event its name, and the list's settings where the name has none.
    fn named(mut self, name: &str, list: &MetricList) -> Self {
        if let Self::Event(leaf) = &mut self {
            let builder = &mut leaf.builder;
            let has_modes = perfev::events::Entry::from(&*builder).has_mode_modifier();
            if !has_modes && builder.as_event().modes() == Modes::Separate {
                builder
                    .exclude_kernel(!list.has_kernel)
                    .exclude_hv(!list.has_kernel);
            }
            if let Some(inherit) = list.inherit {
                builder.inherit(inherit);
            }
            builder.event(builder.as_event().clone().with_name(printable(name)));
        }
        self
    }
}

//! Events of the PMUs that sysfs describes.

use std::path::Path;

use perfev_sys as sys;

use super::pmu::{self, Alias, Bits, CONFIG_WORDS, Pmu, did_you_mean};
use super::text::cite;
use super::{Event, Instance, names};
use crate::host::{Host, PMU_DIRECTORY};
use crate::{Error, ErrorKind, Result};

/// An event of any PMU under `/sys/bus/event_source/devices`, with its scale and unit.
///
/// ```
/// use perfev::{Builder, events::Dynamic};
/// # perfev_testkit::require!(Pmu("msr"), KernelMode);
///
/// let tsc = Dynamic::builder("msr")?.event("tsc")?.build()?;
/// let counter = Builder::new(tsc).enabled(true).build()?;
/// assert!(counter.read()? > 0);
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dynamic(Event);

impl Dynamic {
    /// The same as [`DynamicBuilder::new`].
    ///
    /// # Errors
    ///
    /// As there.
    pub fn builder(pmu: impl AsRef<Path>) -> Result<DynamicBuilder> {
        DynamicBuilder::new(pmu)
    }
}

impl From<Dynamic> for Event {
    fn from(dynamic: Dynamic) -> Self {
        dynamic.0
    }
}

/// Makes a [`Dynamic`] from an event that the PMU names, from fields, or from both.
#[derive(Clone, Debug)]
pub struct DynamicBuilder {
    name: String,
    /// Never empty.
    members: Vec<Member>,
    field_names: Vec<String>,
    /// What the user set, which overrides the named event.
    values: Vec<(String, u64)>,
}

/// One of the PMUs. Kinds of core may give the same name to different codes.
#[derive(Clone, Debug)]
struct Member {
    pmu: Pmu,
    alias: Alias,
    /// Set for a generic event that is sent to this PMU.
    generic: Option<super::Encoding>,
}

impl DynamicBuilder {
    /// Starts an event of the PMU with this name, or in this absolute directory.
    ///
    /// A name may stand for several PMUs, whose counts are added: `uncore_imc` or `imc` for every
    /// `uncore_imc_N`, `cpu` for every kind of core, or a pattern with `*`, `?` and `[a-z]`.
    ///
    /// # Errors
    ///
    /// [`UnsupportedEvent`](ErrorKind::UnsupportedEvent) if there is no such PMU, or for `cpu`
    /// [`NoPmu`](ErrorKind::NoPmu); [`Malformed`](ErrorKind::Malformed) if its files do not decode.
    pub fn new(pmu: impl AsRef<Path>) -> Result<Self> {
        let pmu = pmu.as_ref();
        if pmu.is_absolute() {
            let pmu = Pmu::at(pmu.to_owned())?;
            return Ok(Self::of(pmu.name().to_owned(), vec![pmu]));
        }
        let host = &Host::current();
        Self::on(host, &pmu::names(host)?, &pmu.to_string_lossy())
    }

    pub(crate) fn on(host: &Host, all: &[String], name: &str) -> Result<Self> {
        let mut pmus = Vec::new();
        for name in pmu::select(host, all, name) {
            pmus.push(Pmu::at(host.path(PMU_DIRECTORY).join(name))?);
        }
        let Some(first) = pmus.first() else {
            return Err(pmu::missing(name, all));
        };
        let is_alike = |pmu: &&Pmu| {
            !(pmu.is_built_in() || first.is_built_in())
                && pmu.modes() == first.modes()
                && pmu.instance.is_core == first.instance.is_core
                && pmu.instance.cpus.is_some() == first.instance.cpus.is_some()
        };
        if let Some(other) = pmus[1..].iter().find(|pmu| !is_alike(pmu)) {
            let (name, first, other) = (cite(name), first.name(), other.name());
            let cause = format!("{name} matches {first} and {other}, whose counts cannot be added");
            return Err(Error::invalid(cause, "name one kind of PMU"));
        }
        let family = pmu::family(first.name());
        let name = match &pmus[..] {
            [only] => only.name(),
            _ if pmu::select(host, all, family)
                .iter()
                .eq(pmus.iter().map(Pmu::name)) =>
            {
                family
            }
            _ => &name.to_ascii_lowercase(),
        };
        Ok(Self::of(name.to_owned(), pmus))
    }

    fn of(name: String, pmus: Vec<Pmu>) -> Self {
        let mut field_names: Vec<_> = pmus.iter().flat_map(Pmu::field_names).collect();
        field_names.sort_unstable();
        field_names.dedup();
        let member = |pmu| Member {
            pmu,
            alias: Alias::default(),
            generic: None,
        };
        Self {
            name,
            members: pmus.into_iter().map(member).collect(),
            field_names,
            values: Vec::new(),
        }
    }

    /// Chooses an event that the PMU names in its `events` directory, or for a core's PMU a generic
    /// one such as `cycles`. Of several PMUs, only those that have it are kept.
    ///
    /// # Errors
    ///
    /// [`UnsupportedEvent`](ErrorKind::UnsupportedEvent) if there is none of that name;
    /// [`Malformed`](ErrorKind::Malformed) if its files do not decode.
    pub fn event(&mut self, event: impl AsRef<Path>) -> Result<&mut Self> {
        let name = event.as_ref().file_name().unwrap_or_default();
        self.choose(&name.to_string_lossy())?;
        Ok(self)
    }

    fn choose(&mut self, name: &str) -> Result<()> {
        let generic = names::generic(name).filter(|event| event.encoding.is_generic_hardware());
        let mut members = Vec::new();
        for Member { pmu, .. } in &self.members {
            let alias = match (pmu.alias(name)?, &generic) {
                // Every spelling of a generic event must mean what its standard name means here.
                (None, Some(event)) if pmu.instance.is_core => pmu.alias(event.name())?,
                (alias, _) => alias,
            };
            let (alias, generic) = match (alias, &generic) {
                (Some(alias), _) => (alias, None),
                (None, Some(event)) if pmu.instance.is_core => {
                    let alias = Alias {
                        name: event.to_string(),
                        ..Alias::default()
                    };
                    (alias, Some(event.encoding))
                }
                (None, _) => continue,
            };
            members.push(Member {
                pmu: pmu.clone(),
                alias,
                generic,
            });
        }
        if members.is_empty() {
            let cause = format!("the PMU {} has no event {}", self.name, cite(name));
            return Err(Error::new(ErrorKind::UnsupportedEvent, cause)
                .with_hint(did_you_mean(name, &self.event_names())));
        }
        if let [only] = &members[..] {
            only.pmu.name().clone_into(&mut self.name);
        }
        self.members = members;
        Ok(())
    }

    /// Chooses an event that a resolver found, on those of the PMUs that count it. A raw code is
    /// for any core.
    pub(crate) fn adopt(&mut self, name: &str, event: &Event) -> Result<()> {
        let is_raw = event.instances.is_empty() && event.encoding.event_type == sys::PERF_TYPE_RAW;
        let adopted = |Member { pmu, .. }: &Member| {
            let own = event.instances.iter().find(|it| it.pmu == pmu.name());
            let raw = (is_raw && pmu.instance.is_core).then_some(event.encoding);
            let words = own.map(|it| it.encoding).or(raw)?.config.map(Some);
            let alias = Alias {
                name: name.to_owned(),
                terms: CONFIG_WORDS
                    .map(str::to_owned)
                    .into_iter()
                    .zip(words)
                    .collect(),
                scale: Some(event.scale()),
                unit: Some(event.unit().to_owned()),
            };
            Some(Member {
                pmu: pmu.clone(),
                alias,
                generic: None,
            })
        };
        let members: Vec<_> = self.members.iter().filter_map(adopted).collect();
        if members.is_empty() {
            let cause = format!("the PMU {} has no event {}", self.name, cite(name));
            let hint = format!("leave the PMU out, and write {}", cite(name));
            return Err(Error::new(ErrorKind::UnsupportedEvent, cause).with_hint(hint));
        }
        self.members = members;
        Ok(())
    }

    /// For more terms on an event that a resolver found, if it names its PMUs.
    pub(crate) fn over(host: &Host, name: &str, event: &Event) -> Result<Option<Self>> {
        let Some(first) = event.instances.first() else {
            return Ok(None);
        };
        let pmus = event.instances.iter().map(|it| Pmu::named(host, &it.pmu));
        let family = match &event.instances[..] {
            [_] => &first.pmu,
            _ if first.is_core => "cpu",
            _ => pmu::family(&first.pmu),
        };
        let mut builder = Self::of(family.to_owned(), pmus.collect::<Result<_>>()?);
        builder.adopt(name, event).map(|()| Some(builder))
    }

    pub(crate) fn event_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .members
            .iter()
            .flat_map(|m| m.pmu.alias_names())
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Its fields and the config words.
    pub(crate) fn term_names(&self) -> Vec<String> {
        [&self.field_names[..], &CONFIG_WORDS.map(str::to_owned)].concat()
    }

    /// Sets a field of the PMU's `format` directory, or a whole word from `config` to `config4`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if there is no such field, or the value does not
    /// fit.
    pub fn field(&mut self, field: &str, value: u64) -> Result<&mut Self> {
        let known = self.term_names();
        let Some(name) = pmu::find(&known, field) else {
            let cause = format!("the PMU {} has no field {}", self.name, cite(field));
            return Err(Error::invalid(cause, did_you_mean(field, &known)));
        };
        for member in &self.members {
            // A PMU that lacks the field may yet be dropped by `event`; otherwise `build` fails.
            if let Ok(bits) = member.pmu.field(name) {
                check_fit(name, value, bits)?;
            }
        }
        self.values.retain(|(earlier, _)| earlier != name);
        self.values.push((name.clone(), value));
        Ok(self)
    }

    /// Every field of the PMU with its value, or with `None` if it is one of the
    /// [`params`](Self::params).
    pub fn fields(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.field_names.iter().map(|name| {
            let mut named = self.members[0].alias.terms.iter();
            let named = named
                .rfind(|term| term.0 == *name)
                .map_or(Some(0), |term| term.1);
            (name.as_str(), self.value(name).or(named))
        })
    }

    /// The fields that the named event leaves to the user, and that are not set yet.
    pub fn params(&self) -> impl Iterator<Item = &str> {
        self.fields()
            .filter_map(|(name, value)| value.is_none().then_some(name))
    }

    fn value(&self, field: &str) -> Option<u64> {
        Some(self.values.iter().find(|(name, _)| name == field)?.1)
    }

    /// What the named event's count is multiplied by to give its [`unit`](Self::unit).
    ///
    /// # Errors
    ///
    /// None, since [`event`](Self::event) has read it. The signature is perf-event2's.
    pub fn scale(&self) -> Result<Option<f64>> {
        Ok(self.members[0].alias.scale)
    }

    /// The named event's unit, such as `Joules`.
    ///
    /// # Errors
    ///
    /// As for [`scale`](Self::scale).
    pub fn unit(&self) -> Result<Option<String>> {
        Ok(self.members[0].alias.unit.clone())
    }

    /// Finishes the event.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if one of the [`params`](Self::params) is not set,
    /// or if the PMUs differ in their fields or units.
    pub fn build(&self) -> Result<Dynamic> {
        let Member { pmu, alias, .. } = &self.members[0];
        let mut instances = Vec::new();
        for member in &self.members {
            if (member.alias.scale, &member.alias.unit) != (alias.scale, &alias.unit) {
                let cause = format!(
                    "{} and {} count it in different units",
                    pmu.name(),
                    member.pmu.name()
                );
                return Err(Error::invalid(cause, "name one of them"));
            }
            instances.push(self.encode(member)?);
        }
        // sysfs says nothing of these two's names, units and modes, which follow from the numbers.
        if matches!(pmu.name(), "software" | "tracepoint") {
            return Ok(Dynamic(instances[0].encoding.event()));
        }
        let mut terms = Vec::from_iter(Some(alias.name.clone()).filter(|name| !name.is_empty()));
        terms.extend(
            self.values
                .iter()
                .map(|(name, value)| format!("{name}={value:#x}")),
        );
        let mut event = Event::named(format!("{}/{}/", self.name, terms.join(",")), 0, 0)
            .with_modes(pmu.modes())
            .with_unit(
                alias.scale.unwrap_or(1.0),
                alias.unit.clone().unwrap_or_default(),
            );
        event.encoding = instances[0].encoding;
        event.instances = instances;
        event.is_software = pmu.is_software();
        Ok(Dynamic(event))
    }

    fn encode(
        &self,
        Member {
            pmu,
            alias,
            generic,
        }: &Member,
    ) -> Result<Instance> {
        let mut instance = pmu.instance.clone();
        if let Some(generic) = generic {
            instance.encoding = *generic;
            // Only kernels of hybrid machines accept a PMU's number there.
            if pmu.has_core_sibling() {
                let number = u64::from(pmu.instance.encoding.event_type);
                instance.encoding.config[0] |= number << sys::PERF_PMU_TYPE_SHIFT;
            }
        }
        let mut terms = Vec::new();
        for (name, value) in &alias.terms {
            let value = value.or_else(|| self.value(name)).ok_or_else(|| {
                let cause = format!("{} needs a value for {}", cite(&alias.name), cite(name));
                Error::invalid(cause, format!("add {}", cite(&format!("{name}=N"))))
            })?;
            terms.push((name, value));
        }
        // As in perf, a field lies over a whole word, in whichever order they were given.
        for whole_words in [true, false] {
            let values = self.values.iter().map(|(name, value)| (name, *value));
            terms.extend(
                values.filter(|(name, _)| CONFIG_WORDS.contains(&name.as_str()) == whole_words),
            );
        }
        for (name, value) in terms {
            let bits = pmu.field(name)?;
            check_fit(name, value, bits)?;
            if generic.is_some() && bits.is_in_config() {
                let cause = format!(
                    "the generic event {} has no field {}",
                    alias.name,
                    cite(name)
                );
                return Err(Error::invalid(
                    cause,
                    "give the PMU's own code, as in `event=0x3c`",
                ));
            }
            bits.set(&mut instance.encoding.config, value);
        }
        Ok(instance)
    }
}

fn check_fit(field: &str, value: u64, bits: Bits) -> Result<()> {
    if value <= bits.max() {
        return Ok(());
    }
    let cause = format!("{value:#x} does not fit in {}", cite(field));
    Err(Error::invalid(
        cause,
        format!("its largest value is {:#x}", bits.max()),
    ))
}

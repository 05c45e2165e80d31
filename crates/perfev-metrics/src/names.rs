//! From a vendor's name, in perf's or libpfm4's spelling, to an event.

use perfev::events::{Event, EventList, ParseEventError};
use perfev::{Builder, Error, ErrorKind, Result};

use crate::builtin::{Builtin, Code, Mask, Row};
use crate::contents::EventDefinition;
use crate::cpu::Cpu;
use crate::machine::{ANY_CORE, Term};
use crate::tables::Tables;
use crate::text::{cite, did_you_mean, invalid, number};

const SEPARATORS: [char; 2] = [':', '.'];

/// Parses an [event string](EventList) that may also have vendors' names.
///
/// ```
/// match perfev_metrics::parse("task-clock,mem_load_retired.l3_miss:u") {
///     Ok(events) => println!("that is {events}"),
///     // This CPU has no such event.
///     Err(error) => println!("{error:#}"),
/// }
/// assert_eq!(perfev_metrics::parse("task-clock")?.len(), 1);
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// # Errors
///
/// The first mistake.
pub fn parse(text: &str) -> Result<EventList, ParseEventError> {
    EventList::parse_with(text, resolve)
}

/// Looks up one name for [`EventList::parse_with`]: in the user's installed tables, then in the
/// built-in ones, and then, with the feature `libpfm`, in the system's libpfm4 if there is one.
///
/// # Errors
///
/// As for [`Tables::resolve`] and [`Tables::current`], and for what looks like a slip.
pub fn resolve(name: &str) -> Result<Option<Builder>> {
    let event = name.split(SEPARATORS).next().unwrap_or_default();
    let ours = Tables::current_with(Some(&event.to_ascii_lowercase()))?.resolve(name);
    if let Ok(Some(_)) = ours {
        return ours;
    }
    #[cfg(feature = "libpfm")]
    match (perfev_pfm::resolve(name), &ours) {
        (Ok(Some(builder)), _) => return Ok(Some(builder)),
        (Err(error), Ok(None)) if error.kind() != ErrorKind::Unsupported => return Err(error),
        _ => {}
    }
    ours?;
    Tables::current()?.suggest(name).map_or(Ok(None), Err)
}

/// An event on one kind of core, or on a family of other PMUs.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) definition: EventDefinition,
    /// Those that leave the code alone, such as `u` and `period=1000`.
    pub(crate) modifiers: Vec<String>,
}

impl Tables {
    /// As [`parse`], with these tables alone.
    ///
    /// # Errors
    ///
    /// The first mistake.
    pub fn parse(&self, text: &str) -> Result<EventList, ParseEventError> {
        EventList::parse_with(text, |name| match self.resolve(name)? {
            None => self.suggest(name).map_or(Ok(None), Err),
            found => Ok(found),
        })
    }

    /// The event of this name, with any unit masks and modifiers, or `None` if there is none. On a
    /// hybrid CPU it counts on each kind of core that has the name, with that kind's own code.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a wrong unit mask or modifier, and
    /// [`UnsupportedEvent`](ErrorKind::UnsupportedEvent) if the kernel lacks the event's PMU.
    pub fn resolve(&self, name: &str) -> Result<Option<Builder>> {
        let (mut parts, mut modifiers, mut refusal) = (Vec::new(), Vec::new(), None);
        for (index, kind) in self.machine.kinds.iter().enumerate() {
            match self.on_core(index, name) {
                Ok(Some(found)) => {
                    parts.push(self.encode(&found.definition, &kind.pmu, &[])?);
                    modifiers = found.modifiers;
                }
                Ok(None) => {}
                Err(error) => refusal = Some(error),
            }
        }
        if let Some(found) = self.off_core(name).filter(|_| parts.is_empty()) {
            for pmu in self.pmus_of(&found.definition.pmu)? {
                parts.push(self.encode(&found.definition, &pmu, &[])?);
            }
            modifiers = found.modifiers;
        }
        if parts.is_empty() {
            return refusal.map_or(Ok(None), Err);
        }
        // A builder cannot say that its group is weak, so the parser has to take this modifier.
        if modifiers
            .iter()
            .any(|it| !it.contains('=') && it.contains('W'))
        {
            return Ok(None);
        }
        let event = Event::sum(parts)?.with_name(name.to_owned());
        with_modifiers(event, &modifiers).map(Some)
    }

    /// The error for a name that looks like a slip.
    pub(crate) fn suggest(&self, name: &str) -> Option<Error> {
        let word = name.split(':').next()?;
        let builtin = self
            .machine
            .kinds
            .iter()
            .flat_map(|kind| Builtin::of(kind).names());
        let installed = self.contents.events.iter().map(|event| event.name.clone());
        let known = installed
            .chain(builtin)
            .filter(|it| !it.eq_ignore_ascii_case(word));
        let hint = did_you_mean(word, known.filter(|_| word.contains(['_', '.'])))?;
        Some(invalid("this CPU has no such event", hint))
    }

    pub(crate) fn pmus_of(&self, family: &str) -> Result<Vec<String>> {
        match self.machine.instances(family) {
            pmus if pmus.is_empty() => Err(Error::new(
                ErrorKind::UnsupportedEvent,
                format!("this machine has no PMU named {}", cite(family)),
            )
            .with_hint("`perfev list pmu` shows what it has")),
            pmus => Ok(pmus),
        }
    }

    pub(crate) fn encode(
        &self,
        event: &EventDefinition,
        pmu: &str,
        more: &[Term],
    ) -> Result<Event> {
        let encoded = self
            .machine
            .encode(pmu, None, &[&event.terms, more].concat())?;
        Ok(match event.unit.clone() {
            Some((scale, unit)) => encoded.with_unit(scale, unit),
            None => encoded,
        })
    }

    pub(crate) fn is_on_core(&self, pmu: &str) -> bool {
        let is_kind = self.machine.kinds.iter().any(|kind| kind.pmu == pmu);
        is_kind || pmu == ANY_CORE || pmu.starts_with("cpu_")
    }

    pub(crate) fn off_core(&self, name: &str) -> Option<Found> {
        let (definition, words) = self.in_contents(name, |pmu| !self.is_on_core(pmu))?;
        Some(Found {
            definition: definition.clone(),
            modifiers: words.into_iter().map(str::to_owned).collect(),
        })
    }

    /// The longest start of `name` that a vendor's table has, and the modifiers after it.
    fn in_contents<'a>(
        &self,
        name: &'a str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<(&EventDefinition, Vec<&'a str>)> {
        let find = |words: &[&str]| {
            let named = self.contents.events_named(&words.join("."));
            named.iter().find(|event| is_wanted(&event.pmu))
        };
        let words: Vec<_> = name.split(SEPARATORS).collect();
        (1..=words.len()).rev().find_map(|length| {
            let (name, rest) = words.split_at(length);
            // In `L2_LINES_IN:S:E`, the last is a second unit mask.
            let is_fit = |word: &&str| is_modifier(word) && find(&[name[0], word]).is_none();
            Some((
                find(name).filter(|_| rest.iter().all(is_fit))?,
                rest.to_vec(),
            ))
        })
    }

    pub(crate) fn on_core(&self, kind: usize, name: &str) -> Result<Option<Found>> {
        let core = &self.machine.kinds[kind];
        let (definition, words) = match self.in_contents(name, |pmu| self.machine.serves(kind, pmu))
        {
            Some((definition, words)) => (definition.clone(), words),
            None => {
                let Some(((config, config1), words)) = builtin(Builtin::of(core), name)? else {
                    return Ok(None);
                };
                let mut definition = EventDefinition::default();
                definition.terms.push(("config".to_owned(), config));
                definition
                    .terms
                    .extend((config1 != 0).then(|| ("config1".to_owned(), config1)));
                (definition, words)
            }
        };
        let mut found = Found {
            definition,
            modifiers: Vec::new(),
        };
        words
            .into_iter()
            .try_for_each(|word| found.modify(word, &core.cpu))?;
        Ok(Some(found))
    }
}

/// Whether it has the form of a modifier of perf's or of libpfm4's.
fn is_modifier(word: &str) -> bool {
    let words = ["t", "intx", "intxcp", "mg", "mh", "hv", "excl", "pinned"];
    word.contains('=')
        || words.iter().any(|known| known.eq_ignore_ascii_case(word))
        || !word.is_empty()
            && word
                .chars()
                .all(|c| "ukhgipsdew".contains(c.to_ascii_lowercase()))
}

/// A built-in code, and the modifiers after its name.
fn builtin(builtin: Builtin, name: &str) -> Result<Option<(Code, Vec<&str>)>> {
    let (prefix, name) = name
        .split_once("::")
        .map_or((None, name), |(it, name)| (Some(it), name));
    // A name with dots is perf's, and where libpfm4 errs it means what it means to perf.
    let is_perfs = name
        .split(':')
        .next()
        .is_some_and(|start| start.contains('.'));
    let first = builtin.own.iter().copied().filter(|_| is_perfs);
    let tables = first.chain(builtin.tables());
    let tables = tables.filter(|table| prefix.is_none_or(|it| it.eq_ignore_ascii_case(table.name)));
    let mut words = name.split(SEPARATORS);
    let event = words.next().unwrap_or_default();
    let words: Vec<_> = words.collect();
    let rows: Vec<_> = tables.filter_map(|table| table.row(event)).collect();
    let mut refusal = None;
    for &row in &rows {
        match in_row(row, &words) {
            Ok(found) => return Ok(Some(found)),
            Err(cause) if refusal.is_none() || words.iter().any(|it| row.mask(it).is_some()) => {
                refusal = Some(cause);
            }
            Err(_) => {}
        }
    }
    let Some(cause) = refusal else {
        return Ok(None);
    };
    let mut masks: Vec<_> = rows
        .iter()
        .flat_map(|row| row.masks())
        .map(|it| it.name)
        .collect();
    masks.sort_unstable();
    masks.dedup();
    let unknown = words
        .iter()
        .find(|it| !masks.iter().any(|mask| mask.eq_ignore_ascii_case(it)));
    let hint = unknown.and_then(|word| did_you_mean(word, &masks));
    Err(invalid(
        cause,
        hint.unwrap_or_else(|| match masks.len() {
            0 => "it takes no unit mask".to_owned(),
            1..=24 => format!("its unit masks are {}", masks.join(", ")),
            _ => format!("`perfev list {}` shows its unit masks", rows[0].name()),
        }),
    ))
}

fn in_row<'a>(row: Row, words: &[&'a str]) -> Result<(Code, Vec<&'a str>), String> {
    // Where perf has further dots, libpfm4 has underscores.
    let mut starts = (2..=words.len()).rev();
    let joined = starts.find_map(|length| Some((row.mask(&words[..length].join("_"))?, length)));
    let (mut masks, rest): (Vec<Mask>, _) = match joined {
        Some((mask, length)) => (vec![mask], &words[length..]),
        None => (Vec::new(), words),
    };
    let (mut modifiers, mut raw) = (Vec::new(), None);
    for &word in rest {
        match (row.mask(word), number(word)) {
            (Some(mask), _) => masks.push(mask),
            (None, Some(bits @ ..=0xff)) => raw = Some(bits),
            _ if is_modifier(word) => modifiers.push(word),
            _ => return Err(format!("it has no unit mask or modifier {}", cite(word))),
        }
    }
    let code = match (raw, &masks[..]) {
        (None, []) => row.bare().ok_or("it needs a unit mask"),
        (None, _) => row
            .with(&masks)
            .ok_or("these unit masks do not go together"),
        (Some(bits), []) => (row.bare().or(row.masks().next().map(|mask| mask.code)))
            .map(|(config, _)| (config & 0xf_0000_00ff | bits << 8, 0))
            .ok_or("it has no code"),
        (Some(_), _) => Err("a unit mask's number cannot stand beside another's name"),
    };
    Ok((code?, modifiers))
}

impl Found {
    /// Applies one of libpfm4's modifiers of the code, and keeps any other for the builder.
    fn modify(&mut self, word: &str, cpu: &Cpu) -> Result<()> {
        let (key, value) = word.split_once('=').unwrap_or((word, "1"));
        let key = key.to_ascii_lowercase();
        let field = match (&*key, cpu) {
            ("c", Cpu::X86 { .. }) => "cmask",
            ("i", Cpu::X86 { .. }) => "inv",
            ("e", Cpu::X86 { .. }) => "edge",
            ("t", _) if cpu.is_intel() => "any",
            ("intx", _) if cpu.is_intel() => "in_tx",
            ("intxcp", _) if cpu.is_intel() => "in_tx_cp",
            ("ldlat" | "fe_thres", _) if cpu.is_intel() => "config1",
            _ => {
                self.modifiers.push(word.to_owned());
                return Ok(());
            }
        };
        let (value, most) = (switch(value), if field == "cmask" { 0xff } else { 1 });
        let terms = &mut self.definition.terms;
        let register = terms
            .iter()
            .find(|it| ["config1", "ldlat", "frontend"].contains(&&*it.0));
        let value = match (&*key, register.map(|it| it.1), value) {
            ("ldlat", Some(_), Some(cycles @ 1..=0xffff)) => cycles,
            // Only the events that count bubbles have a threshold.
            ("fe_thres", Some(old), Some(1..=0xfff)) if old & 0xff != 6 => old,
            ("fe_thres", Some(old), Some(cycles @ 1..=0xfff)) => old & !0xf_ff00 | cycles << 8,
            (_, _, Some(value)) if field != "config1" && value <= most => value,
            _ => {
                let cause = format!("it cannot take {}", cite(word));
                return Err(invalid(cause, "check the modifier's value, and the event"));
            }
        };
        terms.retain(|it| field != "config1" || !["ldlat", "frontend"].contains(&&*it.0));
        // A PMU need not have the field of a switch that is off.
        if value != 0 || ["cmask", "inv", "edge"].contains(&field) {
            terms.push((field.to_owned(), value));
        }
        Ok(())
    }
}

/// A number, or one of libpfm4's words for on and off.
fn switch(value: &str) -> Option<u64> {
    match value {
        "y" | "Y" | "t" | "T" => Some(1),
        "n" | "N" | "f" | "F" => Some(0),
        _ => number(value),
    }
}

/// Lets perfev's parser apply the modifiers that any event takes.
pub(crate) fn with_modifiers(event: Event, modifiers: &[String]) -> Result<Builder> {
    let (mut text, mut cpu) = ("r0".to_owned(), None);
    for modifier in modifiers {
        match modifier.to_ascii_lowercase().split_once('=') {
            Some(("cpu", value)) if number(value).is_some() => cpu = number(value),
            _ if modifier.eq_ignore_ascii_case("hv") => text += ":h",
            _ => text.extend([":", modifier]),
        }
    }
    let mut builder: Builder = text.parse()?;
    builder.event(event);
    if let Some(cpu) = cpu {
        builder.one_cpu(cpu.try_into().unwrap_or(usize::MAX));
    }
    Ok(builder)
}

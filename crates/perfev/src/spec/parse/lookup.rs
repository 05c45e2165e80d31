//! Which events a name stands for.

use std::ops::Range;

use perfev_sys as sys;

use super::error::{Mistake, Parsed};
use super::settings::{LETTERS, Settings, unknown_term};
use super::syntax::{Operand, Spec, Term, Word};
use crate::event::breakpoint::CODE_LEN;
use crate::event::names::{self, DURATION_TIME};
use crate::event::pmu::{self, CONFIG_WORDS};
use crate::event::probe::{self, Place};
use crate::event::text::{cite, has_wildcard, printable, strip_prefix};
use crate::event::tracefs::{self, Tracefs};
use crate::event::{Breakpoint, DynamicBuilder, Event};
use crate::host::{Host, PMU_DIRECTORY};
use crate::{Builder, Error, ErrorKind, Result};

pub(super) type Resolve<'a> = dyn FnMut(&str) -> Result<Option<Builder>> + 'a;

/// The PMUs whose numbers are the same everywhere.
const FIXED_TYPES: [(&str, u32); 5] = [
    ("hardware", sys::PERF_TYPE_HARDWARE),
    ("software", sys::PERF_TYPE_SOFTWARE),
    ("tracepoint", sys::PERF_TYPE_TRACEPOINT),
    ("cache", sys::PERF_TYPE_HW_CACHE),
    ("raw", sys::PERF_TYPE_RAW),
];

#[derive(Default)]
pub(super) struct Found {
    /// Empty for `duration_time`.
    pub(super) builders: Vec<Builder>,
    /// How many of the parts after colons belong to the name. The others are modifiers.
    pub(super) parts: usize,
    /// Where the name ends, if it has a wildcard that each match replaces.
    pub(super) wildcard_end: Option<usize>,
}

impl Found {
    fn one(event: impl Into<Event>, parts: usize) -> Self {
        Self {
            builders: vec![Builder::new(event)],
            parts,
            wildcard_end: None,
        }
    }
}

/// It reads sysfs and tracefs only when a name needs them, and then once.
pub(super) struct Lookup<'a> {
    host: &'a Host,
    resolve: &'a mut Resolve<'a>,
    pmus: Option<Result<Vec<String>>>,
    /// Each PMU with the events that it names.
    aliases: Option<Vec<(String, Vec<String>)>>,
    tracefs: Option<Result<Tracefs>>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(host: &'a Host, resolve: &'a mut Resolve<'a>) -> Self {
        Self {
            host,
            resolve,
            pmus: None,
            aliases: None,
            tracefs: None,
        }
    }

    fn pmus(&mut self) -> Result<Vec<String>> {
        self.pmus
            .get_or_insert_with(|| pmu::names(self.host))
            .clone()
    }

    fn aliases(&mut self) -> &[(String, Vec<String>)] {
        let (pmus, directory) = (
            self.pmus().unwrap_or_default(),
            self.host.path(PMU_DIRECTORY),
        );
        let with_aliases = |name: String| (name.clone(), pmu::aliases_in(&directory.join(name)));
        self.aliases
            .get_or_insert_with(|| pmus.into_iter().map(with_aliases).collect())
    }

    fn tracefs(&mut self) -> Result<&mut Tracefs> {
        let tracefs = self.tracefs.get_or_insert_with(|| Tracefs::open(self.host));
        tracefs.as_mut().map_err(|error| error.clone())
    }

    /// `terms` are those that not every event takes.
    pub(super) fn find(&mut self, spec: &Spec, terms: &[&Term]) -> Parsed<Found> {
        let found = match &spec.operand {
            Operand::Address { address, length } => breakpoint(spec, *address, length.as_ref())?,
            Operand::Probe {
                file,
                function,
                offset,
            } => {
                let event = self.probe(&spec.head, file.as_deref(), function.as_deref(), *offset);
                Found::one(event.map_err(|error| Mistake::at(&spec.span, error))?, 0)
            }
            Operand::None if spec.head.is(DURATION_TIME) => Found::default(),
            Operand::None => {
                if let Some((event, parts)) = generic(spec).filter(|_| !self.hides_raw_code(spec)) {
                    return Ok(Found::one(with_config(&event, terms)?, parts));
                }
                if let Some(event) = of_type(spec, terms) {
                    return Ok(Found::one(event?, 0));
                }
                if let Some(event) = self.of_pmu(spec, terms)? {
                    return Ok(Found::one(event, 0));
                }
                match self.tracepoints(spec)? {
                    Some(found) => found,
                    None => return self.foreign_with(spec, terms),
                }
            }
        };
        match terms.first() {
            Some(term) => Err(unknown_term(term, Vec::new())),
            None => Ok(found),
        }
    }

    /// Whether a PMU names an event with a word that is also a raw code, such as `read`.
    fn hides_raw_code(&mut self, spec: &Spec) -> bool {
        let word = &spec.head.text;
        names::raw_code(word).is_some()
            && word.chars().all(char::is_alphabetic)
            && self.is_alias(word)
    }

    fn is_alias(&mut self, word: &str) -> bool {
        self.aliases()
            .iter()
            .any(|(_, aliases)| pmu::find(aliases, word).is_some())
    }

    fn probe(
        &self,
        head: &Word,
        file: Option<&[u8]>,
        function: Option<&[u8]>,
        offset: u64,
    ) -> Result<Event> {
        let retprobe = head.is("kretprobe") || head.is("uretprobe");
        let Some(file) = file else {
            let function = function.map(probe::c_string).transpose()?;
            return probe::kernel(self.host, retprobe, function, offset);
        };
        let function = function.map(String::from_utf8_lossy);
        let place = function
            .as_ref()
            .map_or(Place::Offset(offset), |name| Place::Function(name, offset));
        probe::user(self.host, retprobe, &probe::path_of(file.to_vec()), place)
    }

    /// `pmu/terms/`, or the name of a PMU's event by itself.
    fn of_pmu(&mut self, spec: &Spec, terms: &[&Term]) -> Parsed<Option<Event>> {
        let (head, host) = (&spec.head, self.host);
        let at_head = |error| Mistake::at(&head.span, error);
        let all = self.pmus().unwrap_or_default();
        if is_pmu_form(spec) && !pmu::select(host, &all, &head.text).is_empty() {
            let builder = DynamicBuilder::on(host, &all, &head.text).map_err(at_head)?;
            return dynamic(builder, spec, terms, false, self.resolve).map(Some);
        }
        if !has_only_modifiers(spec) {
            return Ok(None);
        }
        let owners = self
            .aliases()
            .iter()
            .filter(|(_, aliases)| pmu::find(aliases, &head.text).is_some());
        let owners: Vec<&str> = owners.map(|(pmu, _)| pmu.as_str()).collect();
        let pmu = match owners[..] {
            [] => return Ok(None),
            [only] => only,
            _ if owners.iter().all(|name| pmu::is_core(host, name)) => "cpu",
            [first, ..] => match owners
                .iter()
                .find(|name| pmu::family(name) != pmu::family(first))
            {
                None => pmu::family(first),
                Some(other) => {
                    let reason = format!(
                        "both {first} and {other} have an event {}",
                        cite(&head.text)
                    );
                    let hint = format!(
                        "name the PMU, as in {}",
                        cite(&format!("{first}/{}/", head.text))
                    );
                    return Err(Mistake::new(&head.span, reason, hint));
                }
            },
        };
        let mut builder = DynamicBuilder::on(host, &all, pmu).map_err(at_head)?;
        builder.event(&head.text).map_err(at_head)?;
        dynamic(builder, spec, terms, true, self.resolve).map(Some)
    }

    /// `subsystem:event`, if there is such a subsystem.
    fn tracepoints(&mut self, spec: &Spec) -> Parsed<Option<Found>> {
        let Some((name, span)) = tracepoint_name(spec) else {
            return Ok(None);
        };
        let (subsystem, event) = (&spec.head.text, &spec.parts[0].key.text);
        let Some(tracefs) = self
            .tracefs()
            .ok()
            .filter(|tracefs| tracefs.has_subsystem(subsystem))
        else {
            return Ok(None);
        };
        let at_name = |error| Mistake::at(&span, error);
        let mut builders = Vec::new();
        for name in tracefs.select(subsystem, event).map_err(at_name)? {
            builders.push(Builder::new(tracefs.tracepoint(name).map_err(at_name)?));
        }
        if builders.is_empty() {
            return Err(self.unknown_tracepoint(&name, &span));
        }
        Ok(Some(Found {
            builders,
            parts: 1,
            wildcard_end: has_wildcard(&name).then_some(span.end),
        }))
    }

    fn unknown_tracepoint(&mut self, name: &str, span: &Range<usize>) -> Mistake {
        match self.tracefs().and_then(Tracefs::all) {
            Ok(all) => {
                let error = tracefs::unknown(name)
                    .with_hint("`perfev list tracepoint` shows those that it has");
                Mistake::at(span, error).near(name, &all)
            }
            Err(error) => {
                let cause = format!("cannot look up {}: {}", cite(name), error.reason());
                Mistake::at(span, restate(&error, cause))
            }
        }
    }

    /// A resolver's event, with fields of its PMU as in `uops_issued.any/cmask=1/`.
    fn foreign_with(&mut self, spec: &Spec, terms: &[&Term]) -> Parsed<Found> {
        let mut found = self.foreign(spec)?;
        if let (Some(first), [builder]) = (terms.first(), &mut found.builders[..]) {
            let over = DynamicBuilder::over(self.host, &spec.head.text, &builder.event);
            let over = over.map_err(|error| Mistake::at(&spec.span, error))?;
            let over = over.ok_or_else(|| unknown_term(first, Vec::new()))?;
            builder.event(dynamic(over, spec, terms, true, self.resolve)?);
        }
        Ok(found)
    }

    /// Asks the user's resolver: first about everything, then without modifiers of perf's.
    fn foreign(&mut self, spec: &Spec) -> Parsed<Found> {
        // In the other case, letters could be a mistyped unit mask or one of libpfm's modifiers.
        let is_perfs = |term: &&Term| {
            term.value.is_none() && term.key.text.chars().all(|c| LETTERS.contains(c))
        };
        let fewest = spec.parts.len() - spec.parts.iter().rev().take_while(is_perfs).count();
        let mut refusal = None;
        for parts in (fewest..=spec.parts.len()).rev() {
            let mut name = spec.head.text.clone();
            for Term { key, value } in &spec.parts[..parts] {
                name.extend([":", &key.text]);
                name.extend(value.iter().flat_map(|value| ["=", &value.text]));
            }
            match (self.resolve)(&name) {
                Ok(Some(builder)) => {
                    return Ok(Found {
                        builders: vec![builder],
                        parts,
                        wildcard_end: None,
                    });
                }
                Ok(None) => {}
                Err(error) => refusal = Some(error),
            }
        }
        Err(self.unknown(spec, refusal))
    }

    /// Guesses what was meant, to explain why it was not found.
    fn unknown(&mut self, spec: &Spec, refusal: Option<Error>) -> Mistake {
        let Word { text: word, span } = &spec.head;
        let whole = span.start..spec.parts.last().map_or(span.end, |last| last.span().end);
        let refusal = refusal.map(|error| {
            let cause = format!("cannot look up {}: {}", cite(word), error.reason());
            (error.kind(), Mistake::at(&whole, restate(&error, cause)))
        });
        let refusal = match refusal {
            Some((ErrorKind::InvalidInput, mistake)) => return mistake,
            refusal => refusal.map(|(_, mistake)| mistake),
        };
        let is_vendors = word.contains("::")
            || word.contains('.')
            || !word.contains(char::is_lowercase) && !has_wildcard(word);
        let hint = if strip_prefix(word, "L2-").is_some() {
            "perf takes L2 for the last level: write LLC for that, or the vendor's name for the second"
        } else if is_vendors && !spec.parts.is_empty() && self.tracefs().is_err() {
            "a vendor's name needs tables that know this CPU, and a tracepoint needs tracefs"
        } else if is_vendors {
            "`perfev list` shows this machine's events; a vendor's name needs tables that know this CPU"
        } else {
            "`perfev list` shows this machine's events"
        };
        let mut known = names::all();
        known.extend(
            self.aliases()
                .iter()
                .flat_map(|(_, aliases)| aliases.clone()),
        );
        known
            .retain(|name| !name.eq_ignore_ascii_case(word) && strip_prefix(word, "L2-").is_none());
        let slip =
            Mistake::new(span, format!("unknown event {}", cite(word)), hint).near(word, &known);

        if let Err(mistake) = Settings::of_modifiers(&spec.parts) {
            if self.is_alias(word) {
                return mistake;
            }
            if let Some((name, span)) = tracepoint_name(spec).filter(|_| !is_vendors) {
                return self.unknown_tracepoint(&name, &span);
            }
        }
        if is_pmu_form(spec) && !slip.has_suggestion()
            || spec.terms.is_some() && spec.head.is("cpu")
        {
            let mut all = self.pmus().unwrap_or_default();
            let error = pmu::missing(word, &all);
            all.retain(|_| error.kind() != ErrorKind::NoPmu);
            return Mistake::at(span, error).near(word, &all);
        }
        refusal.filter(|_| !slip.has_suggestion()).unwrap_or(slip)
    }
}

/// The same kind and hint with another cause, as text that is safe to print.
fn restate(error: &Error, cause: String) -> Error {
    let restated = Error::new(error.kind(), printable(&cause)).with_errno(error.raw_os_error());
    match error.hint() {
        Some(hint) => restated.with_hint(printable(hint)),
        None => restated,
    }
}

fn is_pmu_form(spec: &Spec) -> bool {
    spec.terms.is_some() && spec.parts.is_empty()
}

fn has_only_modifiers(spec: &Spec) -> bool {
    Settings::of_modifiers(&spec.parts).is_ok()
}

fn tracepoint_name(spec: &Spec) -> Option<(String, Range<usize>)> {
    let event = &spec.parts.first().filter(|part| part.value.is_none())?.key;
    Some((
        format!("{}:{}", spec.head.text, event.text),
        spec.head.span.start..event.span.end,
    ))
}

/// A generic or raw event, and how many parts its name has.
fn generic(spec: &Spec) -> Option<(Event, usize)> {
    let head = &spec.head;
    let plain = spec.parts.iter().take_while(|part| part.value.is_none());
    let qualifiers: Vec<&str> = plain.map(|part| &*part.key.text).collect();
    // A name of one word is left to `names::generic`, which knows that `branch-misses` is no cache.
    if let Some((cache, parts @ 1..)) = names::cache(&head.text, &qualifiers) {
        return Some((cache.into(), parts));
    }
    Some((names::generic(&head.text)?, 0))
}

/// `software/config=2/`, `software/page-faults/` or `type12/config=5/`.
fn of_type(spec: &Spec, terms: &[&Term]) -> Option<Parsed<Event>> {
    let fixed = FIXED_TYPES.iter().find(|(name, _)| spec.head.is(name));
    let numbered = || strip_prefix(&spec.head.text, "type")?.parse().ok();
    let event_type = fixed
        .map(|&(_, number)| number)
        .or_else(numbered)
        .filter(|_| is_pmu_form(spec))?;
    let first = terms.first().filter(|term| term.value.is_none());
    Some(
        match first.and_then(|term| names::generic(&term.key.text)) {
            Some(named) if named.encoding.event_type == event_type => {
                with_config(&named, &terms[1..])
            }
            _ => with_config(&Event::new(event_type, 0), terms),
        },
    )
}

/// Applies `config=` to `config4=`.
fn with_config(event: &Event, terms: &[&Term]) -> Parsed<Event> {
    let mut encoding = event.encoding;
    for term in terms {
        match CONFIG_WORDS.iter().position(|word| term.key.is(word)) {
            Some(word) => encoding.config[word] = term.number()?,
            None => return Err(unknown_term(term, CONFIG_WORDS.map(str::to_owned).into())),
        }
    }
    Ok(encoding.event())
}

fn dynamic(
    mut builder: DynamicBuilder,
    spec: &Spec,
    terms: &[&Term],
    mut is_named: bool,
    resolve: &mut Resolve<'_>,
) -> Parsed<Event> {
    let fields = builder.term_names();
    let has_code = terms
        .iter()
        .any(|term| names::raw_code(&term.key.text).is_some());
    let like_codes = if has_code {
        builder.event_names()
    } else {
        Vec::new()
    };
    for &term in terms {
        let Word { text: word, span } = &term.key;
        let at_term = |error| Mistake::at(&term.span(), error);
        if pmu::find(&fields, word).is_some() {
            builder.field(word, term.number()?).map_err(at_term)?;
        } else if term.value.is_some() {
            return Err(unknown_term(term, fields));
        } else if let Some(code) =
            names::raw_code(word).filter(|_| pmu::find(&like_codes, word).is_none())
        {
            builder.field("config", code).map_err(at_term)?;
        } else {
            choose(&mut builder, &term.key, &fields, resolve)?;
            if std::mem::replace(&mut is_named, true) {
                let reason = format!("{} is a second event in one pair of slashes", cite(word));
                let hint = "give each its own, as in `msr/aperf/,msr/mperf/`";
                return Err(Mistake::new(span, reason, hint));
            }
        }
    }
    Ok(builder
        .build()
        .map_err(|error| Mistake::at(&spec.span, error))?
        .into())
}

/// An event that the PMU names, or else one that the resolver knows for it.
fn choose(
    builder: &mut DynamicBuilder,
    Word { text: name, span }: &Word,
    fields: &[String],
    resolve: &mut Resolve<'_>,
) -> Parsed<()> {
    let Err(missing) = builder.event(name) else {
        return Ok(());
    };
    let at_name = |error| Mistake::at(span, error);
    match resolve(name) {
        Ok(Some(found)) => builder.adopt(name, &found.event).map_err(at_name),
        Err(error) if error.kind() == ErrorKind::InvalidInput => {
            let cause = format!("cannot look up {}: {}", cite(name), error.reason());
            Err(at_name(restate(&error, cause)))
        }
        _ => Err(at_name(missing).near(name, &[&builder.event_names(), fields].concat())),
    }
}

fn breakpoint(spec: &Spec, address: u64, length: Option<&(u64, Range<usize>)>) -> Parsed<Found> {
    let is_access =
        |part: &&Term| part.value.is_none() && part.key.text.chars().all(|c| "rwxRWX".contains(c));
    let access = spec.parts.first().filter(is_access).map(|part| &part.key);
    let has = |letter| {
        access.map_or(letter != 'x', |word| {
            word.text.to_ascii_lowercase().contains(letter)
        })
    };
    let bytes = length.map_or(4, |(bytes, _)| *bytes);
    let breakpoint = match (has('r'), has('w'), has('x'), length) {
        (_, _, false, Some((0, span))) => {
            return Err(Mistake::new(
                span,
                "the length is 0",
                "watch 1, 2, 4 or 8 bytes",
            ));
        }
        (true, true, false, _) => Breakpoint::read_write(address, bytes),
        (true, false, false, _) => Breakpoint::read(address, bytes),
        (false, _, false, _) => Breakpoint::write(address, bytes),
        (false, false, true, Some((bytes, span))) if *bytes != CODE_LEN => {
            let reason = format!("an execute breakpoint has a length of {CODE_LEN} here");
            return Err(Mistake::new(span, reason, "leave the length out"));
        }
        (false, false, true, _) => Breakpoint::execute(address),
        (_, _, true, _) => {
            let reason = "one breakpoint cannot catch both execution and data accesses";
            return Err(Mistake::new(
                &spec.parts[0].key.span,
                reason,
                "set one with `x`, and one with `rw`",
            ));
        }
    };
    Ok(Found::one(breakpoint, usize::from(access.is_some())))
}

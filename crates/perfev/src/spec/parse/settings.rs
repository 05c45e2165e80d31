//! Modifiers, and the terms that every event takes.

use std::ops::Range;

use perfev_record::Printable;

use super::error::{Mistake, Parsed};
use super::syntax::{Term, Word};
use crate::event::text::cite;
use crate::{Builder, SampleFlag};

pub(super) const TERMS: [&str; 8] = [
    "name",
    "period",
    "freq",
    "inherit",
    "no-inherit",
    "max-stack",
    "aux-output",
    "aux-sample-size",
];

/// Terms that instruct perf itself, not the kernel.
const TERMS_OF_PERF: [&str; 11] = [
    "aux-action",
    "branch_type",
    "call-graph",
    "cpu",
    "metric-id",
    "no-overwrite",
    "nr",
    "overwrite",
    "percore",
    "stack-size",
    "time",
];

/// libpfm's modifiers, with perf's letter for each.
const SWITCHES: [(&str, char); 7] = [
    ("u", 'u'),
    ("k", 'k'),
    ("h", 'h'),
    ("mg", 'G'),
    ("mh", 'H'),
    ("excl", 'e'),
    ("pinned", 'D'),
];

pub(super) const LETTERS: &str = "ukhGHIpPSDeW";

/// What terms and modifiers ask of an event.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) name: Option<String>,
    /// Modifiers in perf's spelling.
    letters: String,
    /// Where the last modifier is.
    span: Range<usize>,
    /// Whether a mode was named, if only to leave it out, as in `k=0`.
    names_modes: bool,
    values: Vec<(&'static str, u64)>,
}

impl Settings {
    pub(super) fn of_modifiers(modifiers: &[Term]) -> Parsed<Self> {
        let mut settings = Self::default();
        settings.add_modifiers(modifiers)?;
        Ok(settings)
    }

    /// Takes the term if every event has it.
    pub(super) fn add_term(&mut self, term: &Term) -> Parsed<bool> {
        let Some(key) = TERMS.into_iter().find(|key| term.key.is(key)) else {
            return Ok(false);
        };
        let (least, most) = match key {
            "inherit" | "no-inherit" | "aux-output" => (0, 1),
            _ if term.value.is_none() => {
                let reason = format!("`{key}` needs a value");
                return Err(Mistake::new(
                    &term.span(),
                    reason,
                    format!("write `{key}=...`"),
                ));
            }
            "name" => {
                self.name = term.value.as_ref().map(label).transpose()?;
                return Ok(true);
            }
            "max-stack" => (0, u16::MAX.into()),
            "aux-sample-size" => (0, u32::MAX.into()),
            "freq" => (1, i64::MAX as u64),
            _ => (0, i64::MAX as u64),
        };
        self.values.push((key, in_range(term, least, most)?));
        Ok(true)
    }

    pub(super) fn add_modifiers(&mut self, modifiers: &[Term]) -> Parsed<()> {
        for term in modifiers {
            self.span = term.span();
            // A lone `H` is perf's, and means the host.
            let switch = SWITCHES
                .iter()
                .find(|(name, _)| term.key.is(name) && term.key.text != "H");
            if let Some(&(_, letter)) = switch {
                self.names_modes |= "ukh".contains(letter);
                self.letters.extend(is_on(term)?.then_some(letter));
            } else if term.key.is("precise") {
                self.letters += &"p".repeat(in_range(term, 0, 3)? as usize);
            } else if !((term.key.is("period") || term.key.is("freq")) && self.add_term(term)?) {
                self.add_letters(term)?;
            }
        }
        if self.names_modes && !self.letters.contains(['u', 'k', 'h']) {
            return Err(Mistake::new(
                &self.span,
                "no mode is left to count",
                "add `u`, `k` or `h`",
            ));
        }
        Ok(())
    }

    fn add_letters(&mut self, term: &Term) -> Parsed<()> {
        let (word, mut seen) = (&term.key.text, String::new());
        let is_valid = term.value.is_none()
            && word.chars().all(|letter| {
                // `i` is not taken for `I`, since in libpfm it inverts the count.
                let letter = match letter {
                    'U' | 'K' | 'E' => letter.to_ascii_lowercase(),
                    'g' | 's' | 'd' | 'w' => letter.to_ascii_uppercase(),
                    _ => letter,
                };
                let is_new = letter == 'p' || !seen.contains(letter);
                seen.push(letter);
                is_new && LETTERS.contains(letter)
            });
        if !is_valid {
            let hint = "the modifiers are u, k and h (user, kernel, hypervisor), G, H, I, p, P, S, D, e and W";
            let known = ["period", "freq", "precise", "pinned", "excl"].map(str::to_owned);
            let mistake = Mistake::new(
                &term.key.span,
                format!("unknown modifier {}", cite(word)),
                hint,
            );
            return Err(mistake.near(word, &known));
        }
        self.letters += &seen;
        Ok(())
    }

    pub(super) fn is_weak(&self) -> bool {
        self.letters.contains('W')
    }

    /// Modifiers add to those that the builder has, as a group's do in perf.
    pub(super) fn apply(&self, builder: &mut Builder, can_lead: bool) -> Parsed<()> {
        for &(key, value) in &self.values {
            match key {
                "period" => builder.sample_period(value),
                "freq" => builder.sample_frequency(value),
                "inherit" => builder.inherit(value == 1),
                "no-inherit" => builder.inherit(value == 0),
                "max-stack" => builder.sample_max_stack(value as u16),
                "aux-output" => builder.aux_output(value == 1),
                _ => builder.aux_sample_size(value as u32),
            };
        }
        let has = |letter| self.letters.contains(letter);
        let had = builder.attr.clone();
        if has('u') || has('k') || has('h') {
            let is_first = !builder.modes_chosen;
            builder
                .exclude_user(!has('u') && (is_first || had.exclude_user()))
                .exclude_kernel(!has('k') && (is_first || had.exclude_kernel()))
                .exclude_hv(!has('h') && (is_first || had.exclude_hv()));
        }
        if has('G') || has('H') {
            let is_first = !had.exclude_guest() && !had.exclude_host();
            builder
                .exclude_guest(!has('G') && (is_first || had.exclude_guest()))
                .exclude_host(!has('H') && (is_first || had.exclude_host()));
        }
        builder
            .exclude_idle(had.exclude_idle() || has('I'))
            .pinned(had.pinned() || (can_lead && has('D')))
            .exclusive(had.exclusive() || (can_lead && has('e')));
        if has('S') {
            // An inherited event's values are per thread, so the kernel wants the id beside them.
            builder.sample(SampleFlag::READ | SampleFlag::TID);
        }
        let precision = usize::from(had.precise_ip()) + self.letters.matches('p').count();
        if precision > 3 {
            let hint = "write `p` at most three times, those of the group included";
            return Err(Mistake::new(&self.span, "the highest precision is 3", hint));
        }
        builder.attr.set_precise_ip(precision as u8);
        builder.highest_precision |= has('P');
        Ok(())
    }
}

fn is_on(term: &Term) -> Parsed<bool> {
    match &term.value {
        Some(value) if value.is("y") || value.is("t") => Ok(true),
        Some(value) if value.is("n") || value.is("f") => Ok(false),
        _ => Ok(in_range(term, 0, 1)? == 1),
    }
}

fn in_range(term: &Term, least: u64, most: u64) -> Parsed<u64> {
    let value = term.number()?;
    if !(least..=most).contains(&value) {
        let reason = format!("{} cannot be {value}", cite(&term.key.text));
        return Err(Mistake::new(
            &term.span(),
            reason,
            format!("give a value from {least} to {most}"),
        ));
    }
    Ok(value)
}

/// A name that reports will show.
pub(super) fn label(word: &Word) -> Parsed<String> {
    if word.text.is_empty() || word.text.contains(Printable::escapes) {
        let reason = format!(
            "the name {} is empty or has control characters",
            cite(&word.text)
        );
        return Err(Mistake::new(
            &word.span,
            reason,
            "choose one that can be printed",
        ));
    }
    Ok(word.text.clone())
}

/// The error for a term that is none of `known`, and none that every event has.
pub(super) fn unknown_term(term: &Term, mut known: Vec<String>) -> Mistake {
    let Word { text, span } = &term.key;
    if TERMS_OF_PERF.iter().any(|name| term.key.is(name)) {
        let reason = format!("perf's term {} is not supported", cite(text));
        return Mistake::new(
            span,
            reason,
            "use the command's flag or the builder's setter for it",
        );
    }
    known.extend(TERMS.map(str::to_owned));
    let hint = format!("the terms here are {}", known.join(", "));
    Mistake::new(span, format!("unknown term {}", cite(text)), hint).near(text, &known)
}

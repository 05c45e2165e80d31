//! Event strings: [`syntax`] finds the words, [`lookup`] their events, and [`settings`] the rest.

mod error;
mod lookup;
mod settings;
pub(super) mod spell;
mod syntax;

pub use error::ParseEventError;

use self::error::{Mistake, Parsed};
use self::lookup::{Lookup, Resolve};
use self::settings::Settings;
use self::syntax::{Item, Spec};
use super::list::Subject;
use super::{Entry, EntryGroup, EventList};
use crate::event::text::printable;
use crate::host::Host;

/// The longest event with a wildcard, in bytes. Each match gets a copy of its terms and modifiers.
const MAX_PATTERN: usize = 1024;

pub(super) fn list<'a>(
    text: &str,
    host: &'a Host,
    resolve: &'a mut Resolve<'a>,
) -> Result<EventList, ParseEventError> {
    let mut parser = Parser {
        text,
        lookup: Lookup::new(host, resolve),
        entries: 0,
    };
    parser.list().map_err(|mistake| mistake.within(text))
}

struct Parser<'a, 't> {
    text: &'t str,
    lookup: Lookup<'a>,
    entries: usize,
}

impl Parser<'_, '_> {
    fn list(&mut self) -> Parsed<EventList> {
        let mut groups = Vec::new();
        for item in syntax::items(self.text)? {
            match item {
                Item::Event(spec) => {
                    let EntryGroup {
                        entries, is_weak, ..
                    } = self.event(&spec)?;
                    let alone = |entry| EntryGroup {
                        entries: vec![entry],
                        name: None,
                        is_weak,
                    };
                    groups.extend(entries.into_iter().map(alone));
                }
                Item::Group {
                    name,
                    events,
                    modifiers,
                } => {
                    let shared = Settings::of_modifiers(&modifiers)?;
                    let mut group = EntryGroup {
                        entries: Vec::new(),
                        name: name.as_ref().map(settings::label).transpose()?,
                        is_weak: shared.is_weak(),
                    };
                    for spec in &events {
                        let member = self.event(spec)?;
                        group.is_weak |= member.is_weak;
                        group.entries.extend(member.entries);
                    }
                    let builders = group.entries.iter_mut().filter_map(Entry::builder_mut);
                    for (index, builder) in builders.enumerate() {
                        shared.apply(builder, index == 0)?;
                    }
                    groups.push(group);
                }
            }
        }
        Ok(EventList { groups })
    }

    /// The entries that one event stands for, which are several only with a wildcard.
    fn event(&mut self, spec: &Spec) -> Parsed<EntryGroup> {
        let mut settings = Settings::default();
        let mut own_terms = Vec::new();
        for term in spec.terms.iter().flatten() {
            if !settings.add_term(term)? {
                own_terms.push(term);
            }
        }
        let found = self.lookup.find(spec, &own_terms)?;
        let modifiers = [&spec.parts[found.parts..], &spec.modifiers].concat();
        settings.add_modifiers(&modifiers)?;
        self.entries += found.builders.len().max(1);
        if self.entries > EventList::MAX_EVENTS {
            return Err(syntax::too_many(&spec.span));
        }
        if found.wildcard_end.is_some() && spec.span.len() > MAX_PATTERN {
            let reason =
                format!("this event has a wildcard and is longer than {MAX_PATTERN} bytes");
            return Err(Mistake::new(&spec.span, reason, "shorten its terms"));
        }

        let typed =
            |start| printable(&self.text[start..spec.span.end].replace(char::is_whitespace, " "));
        let ends_open = settings.name.is_none()
            && match modifiers
                .last()
                .filter(|last| last.span().end == spec.span.end)
            {
                Some(last) => {
                    last.value.is_none()
                        && last.key.text.chars().all(|c| settings::LETTERS.contains(c))
                }
                None => spec.terms.is_some(),
            };
        let entry = |name, mut subject| {
            let name: String = settings.name.clone().unwrap_or(name);
            if let Subject::Kernel(builder) = &mut subject {
                builder.typed.0 = Some(name.as_str().into());
            }
            Entry {
                name,
                ends_open,
                subject,
            }
        };
        let mut entries = Vec::new();
        if found.builders.is_empty() {
            entries.push(entry(
                typed(spec.span.start),
                Subject::WallClock(settings.name.clone()),
            ));
        }
        for mut builder in found.builders {
            let name = match found.wildcard_end {
                Some(end) => builder.event.to_string() + &typed(end),
                None => typed(spec.span.start),
            };
            if let Some(name) = &settings.name {
                builder.event = builder.event.with_name(name.clone());
            }
            settings.apply(&mut builder, true)?;
            entries.push(entry(name, Subject::Kernel(Box::new(builder))));
        }
        Ok(EntryGroup {
            entries,
            name: None,
            is_weak: settings.is_weak(),
        })
    }
}

#[cfg(all(test, unix))]
mod tests;

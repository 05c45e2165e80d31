//! `-F`: which parts of a sample are printed.

use std::str::FromStr;

use perfev_data::Event;
use perfev_data::record::EventType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Period,
    Event,
    Trace,
    Addr,
    Weight,
    Ip,
    Sym,
    Symoff,
    Dso,
}

const NAMES: [(&str, Field); 14] = [
    ("comm", Field::Comm),
    ("pid", Field::Pid),
    ("tid", Field::Tid),
    ("cpu", Field::Cpu),
    ("time", Field::Time),
    ("period", Field::Period),
    ("event", Field::Event),
    ("trace", Field::Trace),
    ("addr", Field::Addr),
    ("weight", Field::Weight),
    ("ip", Field::Ip),
    ("sym", Field::Sym),
    ("symoff", Field::Symoff),
    ("dso", Field::Dso),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u16);

impl Fields {
    /// perf's default for an event, changed by each choice in turn.
    pub fn of(event: &Event, has_stacks: bool, choices: &[Choice]) -> Self {
        use Field::*;
        let kind = EventType(event.attr().event_type());
        let is_tracepoint = kind == EventType::TRACEPOINT;
        let mut fields = Self::default().with(&[Comm, Tid, Cpu, Time, Event]);
        fields = fields.with(if is_tracepoint { &[Trace] } else { &[Period] });
        if has_stacks || !is_tracepoint {
            fields = fields.with(&[Ip, Sym, Symoff, Dso]);
        }
        let chosen = choices
            .iter()
            .filter(|choice| choice.kind.is_none_or(|only| only == kind));
        let fields = chosen.fold(fields, |fields, choice| {
            Self(fields.0 & !choice.removed.0 | choice.added.0)
        });
        if is_tracepoint {
            fields
        } else {
            fields.without(Trace)
        }
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0 & 1 << field as u16 != 0
    }

    fn with(self, fields: &[Field]) -> Self {
        Self(
            fields
                .iter()
                .fold(self.0, |bits, &field| bits | 1 << field as u16),
        )
    }

    fn without(self, field: Field) -> Self {
        Self(self.0 & !(1 << field as u16))
    }
}

/// One `-F`: `[TYPE:]FIELD,...`, or with `+` and `-` a change to the default.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    kind: Option<EventType>,
    removed: Fields,
    pub added: Fields,
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let (kind, list) = match text.split_once(':') {
            None => (None, &*text),
            Some(("hw", list)) => (Some(EventType::HARDWARE), list),
            Some(("sw", list)) => (Some(EventType::SOFTWARE), list),
            Some(("trace", list)) => (Some(EventType::TRACEPOINT), list),
            Some(("raw", list)) => (Some(EventType::RAW), list),
            Some(("break", list)) => (Some(EventType::BREAKPOINT), list),
            Some((other, _)) => {
                return Err(format!("{other:?} is not hw, sw, trace, raw or break"));
            }
        };
        let (mut removed, mut added) = <(Fields, Fields)>::default();
        for item in list.split([',', ' ']).filter(|item| !item.is_empty()) {
            let name = item.trim_start_matches(['+', '-']);
            let Some(&(_, field)) = NAMES.iter().find(|(known, _)| *known == name) else {
                let known = NAMES.map(|(name, _)| name).join(",");
                return Err(format!(
                    "perfev lacks the field {name:?}; it has {known}, and `perfev dump` shows all"
                ));
            };
            match item.as_bytes()[0] {
                b'-' => removed = removed.with(&[field]),
                b'+' => added = added.with(&[field]),
                _ => (removed, added) = (Fields(u16::MAX), added.with(&[field])),
            }
        }
        if removed == added && added == Fields::default() {
            return Err("the list is empty".to_owned());
        }
        Ok(Self {
            kind,
            removed,
            added,
        })
    }
}

//! The shape of an event string. No name is looked up here.
//!
//! ```text
//! list      = (group | event), separated by commas or line breaks
//! group     = [NAME] "{" event, ... "}" (":" term)*
//! event     = [PMU "::"] NAME (":" term)* ["/" term, ... "/" [term] (":" term)*]
//! term      = NAME ["=" VALUE]
//! ```
//!
//! After `mem:` and the probes' names come an address or a place, which may contain slashes.

use std::ops::Range;

use super::error::{Mistake, Parsed};
use crate::event::text::{cite, hex, number};
use crate::spec::EventList;

/// The longest name outside quotes. It bounds the cost of wildcards and suggestions.
const MAX_NAME: usize = 255;

/// The most terms or modifiers in a row. It bounds the cost of applying a group's to each member.
const MAX_TERMS: usize = 255;

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub(super) text: String,
    pub(super) span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Term {
    pub(super) key: Word,
    pub(super) value: Option<Word>,
}

/// What comes between the first name and the colons.
#[derive(Debug, Default)]
pub(super) enum Operand {
    #[default]
    None,
    Address {
        address: u64,
        length: Option<(u64, Range<usize>)>,
    },
    Probe {
        file: Option<Vec<u8>>,
        function: Option<Vec<u8>>,
        offset: u64,
    },
}

#[derive(Debug, Default)]
pub(super) struct Spec {
    pub(super) span: Range<usize>,
    pub(super) head: Word,
    pub(super) operand: Operand,
    /// After colons and before any slash: more of the name, and then modifiers.
    pub(super) parts: Vec<Term>,
    /// Between slashes.
    pub(super) terms: Option<Vec<Term>>,
    /// After the slashes.
    pub(super) modifiers: Vec<Term>,
}

#[derive(Debug)]
pub(super) enum Item {
    Event(Spec),
    Group {
        name: Option<Word>,
        events: Vec<Spec>,
        modifiers: Vec<Term>,
    },
}

impl Word {
    pub(super) fn is(&self, name: &str) -> bool {
        self.text.eq_ignore_ascii_case(name)
    }

    pub(super) fn number(&self) -> Parsed<u64> {
        number(&self.text).ok_or_else(|| {
            let reason = format!("{} is not a number of 64 bits", cite(&self.text));
            Mistake::new(
                &self.span,
                reason,
                "write it in decimal, or in hexadecimal after 0x",
            )
        })
    }
}

impl Term {
    pub(super) fn span(&self) -> Range<usize> {
        self.key.span.start..self.value.as_ref().unwrap_or(&self.key).span.end
    }

    /// Its value, which is 1 if it has none.
    pub(super) fn number(&self) -> Parsed<u64> {
        self.value.as_ref().map_or(Ok(1), Word::number)
    }
}

pub(super) fn too_many(span: &Range<usize>) -> Mistake {
    let reason = format!("the list has more than {} events", EventList::MAX_EVENTS);
    Mistake::new(span, reason, "name fewer, or narrow the wildcards")
}

pub(super) fn items(text: &str) -> Parsed<Vec<Item>> {
    if text.len() > EventList::MAX_TEXT {
        let reason = format!("the list is longer than {} bytes", EventList::MAX_TEXT);
        return Err(Mistake::new(&(0..0), reason, "name fewer events"));
    }
    let mut reader = Reader {
        text,
        at: 0,
        events: 0,
    };
    let mut items = Vec::new();
    while reader.next_item(items.is_empty(), None)? {
        items.push(reader.item()?);
    }
    if items.is_empty() {
        return Err(Mistake::new(
            &(0..text.len()),
            "no event is named",
            "name one, such as `task-clock`",
        ));
    }
    Ok(items)
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

struct Reader<'a> {
    text: &'a str,
    /// The end of what has been read, so before any space that follows it.
    at: usize,
    events: usize,
}

impl Reader<'_> {
    /// Where the next token starts.
    fn start(&self) -> usize {
        self.text.len() - self.text[self.at..].trim_start_matches(is_space).len()
    }

    fn peek(&self) -> Option<char> {
        self.text[self.start()..].chars().next()
    }

    fn eat(&mut self, token: &str) -> bool {
        let start = self.start();
        let is_next = self.text[start..].starts_with(token);
        if is_next {
            self.at = start + token.len();
        }
        is_next
    }

    fn at_line_break(&self) -> bool {
        self.text[self.at..self.start()].contains(['\n', '\r'])
    }

    fn expected(&self, what: &str, hint: &str) -> Mistake {
        let start = self.start();
        let length = self.run("").max(self.peek().map_or(0, char::len_utf8));
        let found = match &self.text[start..start + length] {
            "" => "the end".to_owned(),
            found => cite(found),
        };
        Mistake::new(
            &(start..start + length),
            format!("expected {what}, but found {found}"),
            hint,
        )
    }

    /// The length of the next word. It ends at punctuation other than `allowed`.
    fn run(&self, allowed: &str) -> usize {
        let rest = &self.text[self.start()..];
        let ends = |c| is_space(c) || (",;{}/:=+'\"".contains(c) && !allowed.contains(c));
        rest.find(ends).unwrap_or(rest.len())
    }

    fn bare(&mut self, what: &str, allowed: &str) -> Parsed<Word> {
        let span = self.start()..self.start() + self.run(allowed);
        if span.is_empty() {
            return Err(self.expected(what, "complete the event, or remove the stray character"));
        }
        self.at = span.end;
        Ok(Word {
            text: self.text[span.clone()].to_owned(),
            span,
        })
    }

    fn name(&mut self, what: &str) -> Parsed<Word> {
        let word = self.bare(what, "")?;
        if word.text.len() > MAX_NAME {
            let reason = format!("{} is longer than {MAX_NAME} bytes", cite(&word.text));
            return Err(Mistake::new(
                &word.span,
                reason,
                "separate events with commas",
            ));
        }
        Ok(word)
    }

    /// Bytes in single or double quotes, where a backslash starts `\xNN` or protects a character.
    fn quoted(&mut self) -> Parsed<Option<Vec<u8>>> {
        let start = self.start();
        let [quote @ (b'\'' | b'"'), inside @ ..] = &self.text.as_bytes()[start..] else {
            return Ok(None);
        };
        let (mut bytes, mut rest) = (Vec::new(), inside);
        loop {
            let escaped = rest
                .strip_prefix(b"\\x")
                .and_then(|digits| hex(str::from_utf8(digits.get(..2)?).ok()?));
            let (byte, length) = match (rest, escaped) {
                (_, Some(byte)) => (byte as u8, 4),
                ([b'\\', byte @ (b'\\' | b'\'' | b'"'), ..], _) => (*byte, 2),
                ([byte, ..], _) if byte == quote => break,
                ([byte, ..], _) => (*byte, 1),
                ([], _) => {
                    return Err(Mistake::new(
                        &(start..start + 1),
                        "this quote is never closed",
                        "close it",
                    ));
                }
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        self.at = self.text.len() - rest.len() + 1;
        Ok(Some(bytes))
    }

    fn value(&mut self, what: &str, allowed: &str) -> Parsed<Word> {
        let start = self.start();
        match self.quoted()? {
            Some(bytes) => Ok(Word {
                text: String::from_utf8_lossy(&bytes).into_owned(),
                span: start..self.at,
            }),
            None => self.bare(what, allowed),
        }
    }

    /// Skips separators, and tells whether another item comes before the end or the closing brace.
    fn next_item(&mut self, is_first: bool, brace: Option<usize>) -> Parsed<bool> {
        let mut is_separated = is_first || self.at_line_break();
        while self.eat(",") {
            is_separated = true;
        }
        match (self.peek(), brace) {
            (None, None) => Ok(false),
            (None, Some(at)) => Err(Mistake::new(
                &(at..at + 1),
                "this brace is never closed",
                "end the group with `}`",
            )),
            (Some('}'), Some(_)) => Ok(!self.eat("}")),
            _ if is_separated => Ok(true),
            _ => Err(self.expected(
                "a comma",
                "separate events with commas, and join the words of a name with `-`",
            )),
        }
    }

    fn item(&mut self) -> Parsed<Item> {
        let before = self.at;
        let name = match self.peek() {
            Some('{') => None,
            _ => self
                .value("a name", "")
                .ok()
                .filter(|_| !self.at_line_break())
                .or(Some(Word::default())),
        };
        let brace = self.start();
        if name.as_ref().is_some_and(|name| name.span.is_empty()) || !self.eat("{") {
            self.at = before;
            return self.event().map(Item::Event);
        }
        let mut events = Vec::new();
        while self.next_item(events.is_empty(), Some(brace))? {
            if self.peek() == Some('{') {
                return Err(self.expected("an event", "a group cannot contain another"));
            }
            events.push(self.event()?);
        }
        if events.is_empty() {
            return Err(Mistake::new(
                &(brace..self.at),
                "the group has no events",
                "name one, or remove the braces",
            ));
        }
        Ok(Item::Group {
            name,
            events,
            modifiers: self.after_colons()?,
        })
    }

    fn event(&mut self) -> Parsed<Spec> {
        if matches!(self.peek(), Some('\'' | '"')) {
            return Err(self.expected("an event", "leave out the quotes around it"));
        }
        let mut spec = Spec {
            head: self.name("an event")?,
            ..Spec::default()
        };
        let start = spec.head.span.start;
        self.events += 1;
        if self.events > EventList::MAX_EVENTS {
            return Err(too_many(&spec.head.span));
        }
        if self.eat("::") {
            let name = self.name("an event")?;
            // Under these two, libpfm has the kernel's own names.
            spec.head = if spec.head.is("perf") || spec.head.is("perf_raw") {
                name
            } else {
                Word {
                    text: format!("{}::{}", spec.head.text, name.text),
                    span: start..self.at,
                }
            };
        }
        spec.operand = match &*spec.head.text.to_ascii_lowercase() {
            "mem" if self.eat(":") => self.address()?,
            "kprobe" | "kretprobe" if self.eat(":") => self.place(None)?,
            "uprobe" | "uretprobe" if self.eat(":") => self.file_and_place()?,
            _ => Operand::None,
        };
        spec.parts = self.after_colons()?;
        if self.eat("/") {
            spec.terms = Some(self.terms()?);
            if self.start() == self.at && self.run("") > 0 {
                self.add_term(&mut spec.modifiers, "a modifier")?;
            }
            spec.modifiers.extend(self.after_colons()?);
        }
        spec.span = start..self.at;
        Ok(spec)
    }

    fn address(&mut self) -> Parsed<Operand> {
        let address = self.name("an address")?.number()?;
        let before = self.at;
        if self.eat("/") && self.peek().is_some_and(|c| c.is_ascii_digit()) {
            let length = self.name("a length")?;
            return Ok(Operand::Address {
                address,
                length: Some((length.number()?, length.span)),
            });
        }
        self.at = before;
        Ok(Operand::Address {
            address,
            length: None,
        })
    }

    fn file_and_place(&mut self) -> Parsed<Operand> {
        let file = match self.quoted()? {
            Some(file) => file,
            None => self.bare("a file", "/=+")?.text.into_bytes(),
        };
        if !self.eat(":") {
            return Err(self.expected(
                "`:` and a function or offset",
                "write it as in `uprobe:/bin/bash:readline`",
            ));
        }
        self.place(Some(file))
    }

    fn place(&mut self, file: Option<Vec<u8>>) -> Parsed<Operand> {
        let function = match self.quoted()? {
            Some(function) => function,
            None => match self.bare("a function", "")? {
                word if word.text.starts_with(|c: char| c.is_ascii_digit()) => {
                    return Ok(Operand::Probe {
                        file,
                        function: None,
                        offset: word.number()?,
                    });
                }
                word => word.text.into_bytes(),
            },
        };
        let offset = if self.eat("+") {
            self.name("an offset")?.number()?
        } else {
            0
        };
        Ok(Operand::Probe {
            file,
            function: Some(function),
            offset,
        })
    }

    fn after_colons(&mut self) -> Parsed<Vec<Term>> {
        let mut terms = Vec::new();
        while self.eat(":") {
            self.add_term(&mut terms, "a name or modifier after the colon")?;
        }
        Ok(terms)
    }

    /// Reads up to and including the closing slash.
    fn terms(&mut self) -> Parsed<Vec<Term>> {
        let slash = self.at - 1..self.at;
        let mut terms = Vec::new();
        loop {
            let mut is_separated = terms.is_empty();
            while self.eat(",") {
                is_separated = true;
            }
            match self.peek() {
                Some('/') if self.eat("/") => return Ok(terms),
                None | Some('}') => {
                    return Err(Mistake::new(
                        &slash,
                        "this slash is never closed",
                        "end the terms with `/`, as in `msr/tsc/`",
                    ));
                }
                _ if is_separated => self.add_term(&mut terms, "a term")?,
                _ => {
                    return Err(self.expected(
                        "a comma or `/`",
                        "put a value that has spaces or punctuation in quotes",
                    ));
                }
            }
        }
    }

    fn add_term(&mut self, terms: &mut Vec<Term>, what: &str) -> Parsed<()> {
        let key = self.name(what)?;
        if terms.len() == MAX_TERMS {
            let reason = format!("there are more than {MAX_TERMS} terms or modifiers in a row");
            return Err(Mistake::new(&key.span, reason, "give each only once"));
        }
        let value = if self.eat("=") {
            Some(self.value("a value", "")?)
        } else {
            None
        };
        terms.push(Term { key, value });
        Ok(())
    }
}

//! Messages, colour, and text that cannot command the terminal.

use std::borrow::Cow;
use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};

use crate::progress;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();

/// Whether a stream is a terminal that understands escape sequences.
pub fn is_interactive(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether a stream gets colour. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Colour(bool);

impl Colour {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let is_refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self(is_interactive(stream) && !is_refused)
    }

    /// Pad `text` first: the escape sequences would count towards a width.
    pub fn paint(self, style: Style, text: impl Display) -> String {
        let style = if self.0 { style } else { Style::new() };
        format!("{style}{text}{style:#}")
    }
}

/// Spells out control characters, and those that break the line or reorder the text around them.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

pub fn error(message: impl Display) {
    say(RED, "error", message);
}

pub fn warning(message: impl Display) {
    say(YELLOW, "warning", message);
}

pub fn note(message: impl Display) {
    say(BOLD, "perfev", message);
}

/// Unlike `eprintln!`, this does not panic when stderr is closed.
fn say(style: Style, label: &str, message: impl Display) {
    progress::clear();
    let label = Colour::of(&io::stderr()).paint(style, format_args!("{label}:"));
    let message = message.to_string();
    let lines: Vec<_> = message.split('\n').map(escape).collect();
    let text = format!("{label} {}\n", lines.join("\n"));
    let _ = io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_characters_that_act_on_the_terminal_are_escaped() {
        assert_eq!(escape("naïve <a>\\\"b\""), "naïve <a>\\\"b\"");
        assert_eq!(
            escape("\x1b[2J\n\u{9b}\u{202e}\u{200f}\u{2028}"),
            r"\u{1b}[2J\n\u{9b}\u{202e}\u{200f}\u{2028}"
        );
    }
}

//! Messages, colour, and text that cannot command the terminal.

use std::borrow::Cow;
use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use perfev::record::Printable;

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
    Printable::new(text).to_cow()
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

//! Aligned columns of text, and the figures in them.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use perfev_profile::shorten;

use super::output::Output;
use crate::terminal::escape;

/// A longer cell pushes the rest of its row aside, and not the whole column.
const MAX_PADDED_WIDTH: usize = 60;

/// A function's name gets at least this much, even if its row is then too wide.
pub const LEAST_NAME: usize = 32;
const ROWS_ON_A_TERMINAL: usize = 30;
/// The width of a table that is not shown on a terminal.
const WIDTH: usize = 200;

#[derive(Debug, clap::Args)]
pub struct Size {
    /// Rows for each table; 0 is all [default: 30 on a terminal, or else all]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Shorten names to fit this many columns; 0 keeps them whole [default: the terminal's]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    width: usize,
}

impl Size {
    pub fn is_given(&self) -> bool {
        self.limit.or(self.width).is_some()
    }

    pub fn room(&self, output: &Output) -> Room {
        let rows = match self.limit {
            None if output.is_terminal() => ROWS_ON_A_TERMINAL,
            None | Some(0) => usize::MAX,
            Some(rows) => rows,
        };
        Room {
            rows,
            width: self.width(output, WIDTH),
        }
    }

    pub fn width(&self, output: &Output, in_a_file: usize) -> usize {
        match self.width {
            Some(0) => usize::MAX,
            width => width.or_else(|| output.columns()).unwrap_or(in_a_file),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
    /// Left, and shortened to what the other columns leave.
    Name,
}

/// Writes a heading and the rows that there is room for. Cells may hold any text.
pub fn write(
    out: &mut dyn Write,
    columns: &[(&str, Align)],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    Room { rows: limit, width }: Room,
) -> io::Result<()> {
    let hidden = rows.len().saturating_sub(limit);
    let heading = columns.iter().map(|&(title, _)| title.to_owned()).collect();
    let rows = rows.take(limit).map(|mut row| {
        for cell in &mut row {
            if let Cow::Owned(escaped) = escape(cell) {
                *cell = escaped;
            }
        }
        row
    });
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let widest = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_PADDED_WIDTH)
    };
    let widths: Vec<_> = (0..columns.len()).map(widest).collect();
    let others = columns
        .iter()
        .zip(&widths)
        .filter(|((_, align), _)| *align != Align::Name);
    let taken: usize = others.map(|(_, width)| width + 2).sum();
    let name_room = width.saturating_sub(taken).max(LEAST_NAME);
    let (blanks, mut line) = (" ".repeat(MAX_PADDED_WIDTH), String::new());
    for row in &rows {
        line.clear();
        for ((cell, &(_, align)), &width) in row.iter().zip(columns).zip(&widths) {
            let (cell, width) = match align {
                Align::Name => (shorten(cell, name_room), width.min(name_room)),
                _ => (cell.into(), width),
            };
            let padding = &blanks[..width.saturating_sub(cell.chars().count())];
            line.extend(match align {
                Align::Right => [padding, &cell, "  "],
                _ => [&cell, padding, "  "],
            });
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    if hidden > 0 {
        writeln!(out, "and {hidden} more; --limit 0 shows all")?;
    }
    Ok(())
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 {
        "-".to_owned()
    } else {
        format!("{:.2}%", part as f64 * 100.0 / whole as f64)
    }
}

pub fn milliseconds(duration: Duration) -> String {
    format!("{:.3}", duration.as_secs_f64() * 1e3)
}

//! Aligned columns of text, and the figures in them.

use std::io::{self, Write};
use std::time::Duration;

use perfev_profile::Unit;

use crate::terminal::escape;

/// A longer cell pushes the rest of its row aside, and not the whole column.
const MAX_PADDED_WIDTH: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Writes a heading and at most `limit` rows. Cells may hold any text.
pub fn write(
    out: &mut impl Write,
    columns: &[(&str, Align)],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    limit: usize,
) -> io::Result<()> {
    let hidden = rows.len().saturating_sub(limit);
    let heading = columns.iter().map(|&(title, _)| title.to_owned()).collect();
    let rows = rows
        .take(limit)
        .map(|row| row.iter().map(|cell| escape(cell).to_string()).collect());
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let widest = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_PADDED_WIDTH)
    };
    let widths: Vec<_> = (0..columns.len()).map(widest).collect();
    for row in &rows {
        let cells = row
            .iter()
            .zip(columns)
            .zip(&widths)
            .map(|((cell, (_, align)), &width)| match align {
                Align::Left => format!("{cell:<width$}"),
                Align::Right => format!("{cell:>width$}"),
            });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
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

pub fn weight(weight: u64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => format!("{} ms", milliseconds(Duration::from_nanos(weight))),
        _ => weight.to_string(),
    }
}

//! Findings as a table, as Markdown and as JSON.

use std::fmt;

use perfev::record::Printable;
use serde_json::{Value, json};

use crate::subjects::Unit;
use crate::{Finding, Findings};

const HEADINGS: [&str; 8] = [
    "",
    "reference",
    "median",
    "spread",
    "change",
    "99% interval",
    "verdict",
    "limit",
];
/// The columns that hold numbers.
const RIGHT_ALIGNED: std::ops::Range<usize> = 1..5;

type Cells = [String; HEADINGS.len()];

impl Findings {
    fn subjects(&self) -> impl Iterator<Item = &[Finding]> {
        self.rows.chunk_by(|a, b| a.subject == b.subject)
    }

    /// Each subject's rows below their headings, without the columns that are empty throughout.
    fn tables(&self) -> Vec<(&[Finding], Vec<Vec<String>>)> {
        let cells = |row| cells(row, self.has_baseline);
        let table = |rows| {
            let body: Vec<Cells> = <[_]>::iter(rows).map(cells).collect();
            (rows, body)
        };
        let tables: Vec<_> = self.subjects().map(table).collect();
        let headings = HEADINGS.map(str::to_owned);
        let finish = |(rows, body): (_, Vec<Cells>)| {
            let is_used = |column: usize| body.iter().any(|cells| !cells[column].is_empty());
            let heading = headings.clone().into_iter().enumerate();
            let heading = heading.map(|(i, text)| if is_used(i) { text } else { String::new() });
            let mut lines = vec![heading.collect::<Vec<_>>()];
            lines.extend(body.iter().map(|cells| cells.to_vec()));
            (rows, lines)
        };
        tables.into_iter().map(finish).collect()
    }

    /// A table for each subject, and the notes, for a pull request or a job's summary.
    #[must_use]
    pub fn to_markdown(&self) -> String {
        let mut text = String::new();
        for (rows, lines) in self.tables() {
            text += &format!("**{}** ({})\n\n", markdown(&rows[0].subject), runs(rows));
            let is_shown = |column: &usize| *column == 0 || !lines[0][*column].is_empty();
            let line = |cell: &dyn Fn(usize) -> String| {
                let cells: Vec<_> = (0..HEADINGS.len()).filter(is_shown).map(cell).collect();
                format!("| {} |\n", cells.join(" | "))
            };
            for (index, cells) in lines.iter().enumerate() {
                text += &line(&|column| match column {
                    0 => markdown(&cells[0]),
                    _ => cells[column].clone(),
                });
                if index == 0 {
                    let rule = |right| if right { "--:" } else { "---" };
                    text += &line(&|column| rule(RIGHT_ALIGNED.contains(&column)).into());
                }
            }
            text.push('\n');
        }
        for note in &self.notes {
            text += &format!("- {}\n", markdown(note));
        }
        text
    }

    /// One object. Times are in nanoseconds and memory in bytes; what is missing or infinite is null.
    #[must_use]
    pub fn to_json(&self) -> String {
        let quantity = |row: &Finding| {
            json!({
                "name": row.quantity,
                "unit": row.unit(),
                "event": row.event,
                "exact": row.is_exact,
                "statistics": row.statistics,
                "reference": row.reference,
                "change": row.change.map(|change| json!({
                    "percent": change.percent(),
                    "low": change.interval().0,
                    "high": change.interval().1,
                })),
                "verdict": row.change.map(|change| change.verdict().to_string()),
                "limit": row.limit,
                "gate": row.gate().map(|gate| gate.to_string()),
            })
        };
        let subject = |rows: &[Finding]| {
            let quantities: Value = rows.iter().map(quantity).collect();
            json!({"name": rows[0].subject, "quantities": quantities})
        };
        let all = json!({
            "machine": self.machine,
            "subjects": self.subjects().map(subject).collect::<Value>(),
            "regressions": self.regressions().count(),
            "notes": self.notes,
        });
        format!("{all:#}\n")
    }
}

/// The tables, without the [notes](Findings::notes).
impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tables();
        let width = |column: usize| {
            let lines = tables.iter().flat_map(|(_, lines)| lines);
            lines.map(|cells| cells[column].chars().count()).max()
        };
        let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
        for (index, (rows, lines)) in tables.iter().enumerate() {
            let gap = if index == 0 { "" } else { "\n" };
            writeln!(
                f,
                "{gap}{} ({})",
                Printable::new(&rows[0].subject),
                runs(rows)
            )?;
            for cells in lines {
                let mut line = String::new();
                for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                    line += &match RIGHT_ALIGNED.contains(&column) {
                        _ if width == 0 => continue,
                        true => format!("  {cell:>width$}"),
                        false => format!("  {cell:width$}"),
                    };
                }
                writeln!(f, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {:?}:", self.quantity, self.subject)?;
        if let Some(old) = self.reference {
            write!(f, " old {},", amount(old.median(), self.unit))?;
        }
        match self.statistics {
            Some(new) => write!(f, " new {}", amount(new.median(), self.unit))?,
            None => f.write_str(" not measured")?,
        }
        if let Some(change) = self.change {
            let interval = interval(change.interval());
            write!(f, ", change {} ({interval})", percent(change.percent()))?;
        }
        self.limit
            .iter()
            .try_for_each(|limit| write!(f, ", limit {limit}%"))
    }
}

fn runs(rows: &[Finding]) -> String {
    match rows[0].statistics {
        Some(wall_time) => format!("{} runs", wall_time.runs()),
        None => "too few runs".into(),
    }
}

fn cells(row: &Finding, shows_reference: bool) -> Cells {
    let about = match row.unit {
        _ if row.is_exact => "",
        Unit::Bytes => "at most ",
        _ => "about ",
    };
    let reference = row.reference.filter(|_| shows_reference);
    let limit = row.limit.zip(row.gate());
    [
        Some(row.quantity.clone()),
        reference.map(|old| amount(old.median(), row.unit)),
        Some(row.statistics.map_or("not measured".into(), |new| {
            format!("{about}{}", amount(new.median(), row.unit))
        })),
        row.statistics
            .map(|new| format!("±{}", amount(new.spread(), row.unit))),
        row.change.map(|change| percent(change.percent())),
        row.change.map(|change| interval(change.interval())),
        row.change.map(|change| change.verdict().to_string()),
        limit.map(|(limit, gate)| format!("{limit}% {gate}")),
    ]
    .map(Option::unwrap_or_default)
}

fn amount(value: f64, unit: Unit) -> String {
    let (step, names) = match unit {
        Unit::Nanoseconds => (1000.0, ["ns", "µs", "ms", "s"]),
        Unit::Bytes => (1024.0, ["B", "KiB", "MiB", "GiB"]),
        Unit::Events => return with_thousands(value),
    };
    let power = (1..4)
        .filter(|&power| value >= f64::powi(step, power))
        .count();
    let value = value / f64::powi(step, power as i32);
    let decimals =
        usize::from(power > 0) * (usize::from(value < 10.0) + usize::from(value < 100.0));
    format!("{value:.decimals$} {}", names[power])
}

fn with_thousands(value: f64) -> String {
    let mut text = value.to_string();
    let digits = text.find('.').unwrap_or(text.len());
    for position in (1..digits).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// With two digits that are not 0, since a count of instructions can change by very little.
fn percent(value: f64) -> String {
    match value.abs() {
        0.0 => "0%".into(),
        f64::INFINITY => "+∞".into(),
        size => {
            // A logarithm would make every program that links this load libm.
            let decimals = 1 + (0..10).filter(|&n| size < 10f64.powi(-n)).count();
            format!("{value:+.decimals$}%")
        }
    }
}

fn interval((low, high): (f64, f64)) -> String {
    match low == high {
        true => "exact".into(),
        false => format!("{} to {}", percent(low), percent(high)),
    }
}

/// Text that stays text. Entities also keep `@name` and `#1` from becoming links.
fn markdown(text: &str) -> String {
    let inert = |c: char| match c.is_ascii_punctuation() && !"-,./;'\"%=+?".contains(c) {
        true => format!("&#{};", u32::from(c)),
        false => c.to_string(),
    };
    Printable::new(text.trim())
        .to_cow()
        .chars()
        .map(inert)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_the_digits_that_matter() {
        assert_eq!(amount(1_234_567.5, Unit::Events), "1,234,567.5");
        assert_eq!(amount(999.0, Unit::Events), "999");
        assert_eq!(amount(1_234_567.0, Unit::Nanoseconds), "1.23 ms");
        assert_eq!(amount(300e9, Unit::Nanoseconds), "300 s");
        assert_eq!(amount(12.5 * 1024.0, Unit::Bytes), "12.5 KiB");
        let shown = [0.00123, -2.04, 150.0, 0.0, f64::INFINITY].map(percent);
        assert_eq!(shown, ["+0.0012%", "-2.0%", "+150.0%", "0%", "+∞"]);
    }
}

//! Rows as a table for people and as JSON for machines.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::row::mib;
use crate::{Role, Row};

fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e4 => format!("{nanoseconds:.1} ns"),
        ..1e7 => format!("{:.1} µs", nanoseconds / 1e3),
        _ => format!("{:.1} ms", nanoseconds / 1e6),
    }
}

/// Writes each contender's figures, with its time as a multiple of perfev's, and then the goals.
///
/// # Errors
///
/// If writing fails.
pub fn write_table(out: &mut impl Write, name: &str, row: &Row) -> io::Result<()> {
    let (clock, unit, rounds) = (row.clock.name(), row.unit, row.rounds);
    writeln!(
        out,
        "{name}: {clock} time per {unit}, median of {rounds} rounds"
    )?;
    let ours = row
        .best(Role::Ours)
        .map_or(f64::NAN, |figure| figure.nanoseconds);
    for figure in &row.figures {
        let ratio = figure.nanoseconds / ours;
        write!(
            out,
            "  {:<34}{:>11}{ratio:>8.2}×",
            figure.name,
            time(figure.nanoseconds)
        )?;
        if let Some(allocations) = figure.allocations {
            write!(out, "{allocations:>8.2} allocations")?;
        }
        if let Some(bytes) = figure.peak_memory {
            write!(out, "{:>8.1} MiB", mib(bytes))?;
        }
        writeln!(out)?;
    }
    for &goal in &row.goals {
        match row.judge(goal) {
            Some((value, true)) => writeln!(out, "  met     {goal}: {value:.2}")?,
            Some((value, false)) => writeln!(out, "  MISSED  {goal}: {value:.2}")?,
            None => writeln!(out, "  UNKNOWN {goal}: not measured")?,
        }
    }
    writeln!(out)
}

/// The same as one JSON object.
#[must_use]
pub fn to_json(name: &str, row: &Row) -> Value {
    let contenders = row.figures.iter().map(|figure| {
        json!({
            "name": figure.name,
            "role": format!("{:?}", figure.role).to_lowercase(),
            "nanoseconds": figure.nanoseconds,
            "allocations": figure.allocations,
            "peak_memory": figure.peak_memory,
        })
    });
    let goals = row.goals.iter().map(|&goal| {
        let (value, met) = row.judge(goal).unzip();
        json!({"goal": goal.to_string(), "value": value, "met": met})
    });
    json!({
        "row": name,
        "unit": row.unit,
        "clock": row.clock.name(),
        "rounds": row.rounds,
        "times_best_peer": row.times_peer(),
        "over_floor": row.over_floor(),
        "contenders": contenders.collect::<Value>(),
        "goals": goals.collect::<Value>(),
    })
}

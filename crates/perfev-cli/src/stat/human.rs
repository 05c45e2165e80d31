//! Rows as a table for people, in perf's layout.

use std::collections::HashSet;
use std::time::Duration;

use super::args::Args;
use super::machine;
use super::rows::{Row, Tally, Value};
use crate::terminal::{self, Colour, escape};

pub const LATER_THREADS: &str =
    "Threads and children that started later count under the thread that they descend from.";

#[derive(Debug)]
pub struct Table {
    colour: Colour,
    has_heading: bool,
    separates_thousands: bool,
}

/// The widths of the columns that hold names.
#[derive(Clone, Copy, Debug)]
struct Widths {
    scope: usize,
    unit: usize,
    event: usize,
}

impl Table {
    pub fn new(colour: Colour, args: &Args) -> Self {
        Self {
            colour,
            has_heading: false,
            separates_thousands: !args.no_big_num,
        }
    }

    pub fn totals(
        &self,
        args: &Args,
        tally: &Tally,
        rows: &[Row<'_>],
        metrics: Vec<String>,
    ) -> Vec<String> {
        let runs = match tally.runs() {
            _ if args.repeat == 1 => String::new(),
            runs if runs == args.repeat => format!(" ({runs} runs)"),
            runs => format!(" ({runs} of {} runs)", args.repeat),
        };
        let title = format!(
            " Performance counter stats for {}{runs}:",
            escape(&subject(args))
        );
        let mut lines = vec![
            String::new(),
            self.colour.paint(terminal::BOLD, title),
            String::new(),
        ];
        let widths = Widths::of(rows);
        lines.extend(
            rows.iter()
                .map(|row| self.line(row, widths, tally.runs() > 1)),
        );

        let seconds = tally.seconds();
        let elapsed = match tally.runs() {
            1 => format!("{:18.9} seconds time elapsed", seconds.mean()),
            _ => format!(
                "{:18.6} +- {:.6} seconds time elapsed  ( +- {:.2}% )",
                seconds.mean(),
                seconds.error(),
                seconds.error_percent(),
            ),
        };
        lines.extend((!rows.is_empty()).then(String::new));
        lines.extend(metrics);
        lines.extend([elapsed, String::new()]);
        if let Some(times) = tally.cpu_times().filter(|_| args.repeat == 1) {
            for (time, mode) in times.iter().zip(["user", "sys"]) {
                lines.push(format!("{:18.9} seconds {mode}", time.mean() / 1e9));
            }
            lines.push(String::new());
        }
        lines
    }

    pub fn interval(&mut self, time: Duration, rows: &[Row<'_>]) -> Vec<String> {
        let widths = Widths::of(rows);
        let mut lines = Vec::new();
        if !rows.is_empty() && !std::mem::replace(&mut self.has_heading, true) {
            let Widths { scope, unit, .. } = widths;
            let heading = format!(
                "#{:>15} {:scope$}{:>18} {:unit$} events",
                "time", "", "counts", "unit"
            );
            lines.push(self.colour.paint(terminal::BOLD, heading));
        }
        let time = machine::seconds(time);
        lines.extend(
            rows.iter()
                .map(|row| format!("{time:>16} {}", self.line(row, widths, false))),
        );
        lines
    }

    fn line(&self, row: &Row<'_>, widths: Widths, has_spread: bool) -> String {
        let value = match row.is_measured() {
            true if !self.separates_thousands => format!("{:>18}", row.value_text()),
            true => format!("{:>18}", with_thousands(&row.value_text())),
            false => self
                .colour
                .paint(terminal::YELLOW, format!("{:>18}", row.value_text())),
        };
        let Widths { scope, unit, event } = widths;
        let mut line = format!(
            "{:scope$}{value} {:unit$} {:event$}",
            escape(&scope_text(row).unwrap_or_default()),
            escape(row.count.unit()),
            event_text(row),
        );
        let metric = row.metric().map(|metric| format!("# {metric:8}"));
        line += &format!(" {:36}", metric.unwrap_or_default());
        if row.is_measured() && has_spread {
            line += &format!(" ( +- {:5.2}% )", row.series.error_percent());
        }
        match (row.value(), row.percent_running()) {
            (Value::Idle, _) => {
                let place = row.count.core_kind().map(|kind| format!(" on {kind}"));
                format!(
                    "{} (the target did not run{})",
                    line.trim_end(),
                    place.unwrap_or_default()
                )
            }
            (Value::Whole(_) | Value::Real(_), Some(percent)) => format!("{line} ({percent:.2}%)"),
            _ => line.trim_end().to_owned(),
        }
    }
}

impl Widths {
    fn of(rows: &[Row<'_>]) -> Self {
        let widest = |text: &dyn Fn(&Row<'_>) -> Option<String>| {
            let widths = rows
                .iter()
                .filter_map(text)
                .map(|text| escape(&text).chars().count());
            widths.max()
        };
        Self {
            scope: widest(&scope_text).map_or(0, |width| width + 1),
            unit: widest(&|row| Some(row.count.unit().into()))
                .unwrap_or(0)
                .max(4),
            event: widest(&|row| Some(event_text(row)))
                .unwrap_or(0)
                .clamp(24, 60),
        }
    }
}

fn scope_text(row: &Row<'_>) -> Option<String> {
    let name = row.scope_text()?;
    Some(match row.scope_len() {
        Some(len) => format!("{name:12} {len:3}"),
        None => name,
    })
}

fn event_text(row: &Row<'_>) -> String {
    let name = escape(row.count.qualified_name());
    match &row.place.cgroup {
        Some(cgroup) => format!("{name}  {}", escape(cgroup)),
        None => name.into_owned(),
    }
}

fn subject(args: &Args) -> String {
    let target = &args.target;
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let on_cpus = target
        .cpus
        .as_ref()
        .map(|cpus| format!(" on CPU(s) {cpus}"));
    let tasks = if !target.pids().is_empty() {
        format!("process id '{}'", list(&target.pids()))
    } else if !target.tids().is_empty() {
        format!("thread id '{}'", list(&target.tids()))
    } else if target.is_cpu_wide() {
        "'system wide'".into()
    } else {
        let words: Vec<_> = target
            .command
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        format!("'{}'", words.join(" "))
    };
    tasks + &on_cpus.unwrap_or_default()
}

fn with_thousands(number: &str) -> String {
    let mut text = number.to_owned();
    let digits = number.find('.').unwrap_or(number.len());
    for position in (1..digits)
        .rev()
        .filter(|position| (digits - position).is_multiple_of(3))
    {
        text.insert(position, ',');
    }
    text
}

/// Why values are missing or estimated. Each reason is given once, with all of its events.
#[derive(Debug, Default)]
pub struct Reasons {
    /// Pairs of a reason and an event.
    given: HashSet<(String, String)>,
}

impl Reasons {
    pub fn new_in(&mut self, rows: &[Row<'_>]) -> Vec<String> {
        let mut reasons: Vec<(String, Vec<&str>)> = Vec::new();
        for row in rows {
            let name = row.count.name();
            let Some(reason) =
                reason(row).filter(|reason| self.given.insert((reason.clone(), name.into())))
            else {
                continue;
            };
            match reasons.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, names)) => names.push(name),
                None => reasons.push((reason, vec![name])),
            }
        }
        let line = |(reason, names): (String, Vec<&str>)| format!("{}: {reason}", names.join(", "));
        reasons.into_iter().map(line).collect()
    }
}

fn reason(row: &Row<'_>) -> Option<String> {
    if row.is_cpu_time() && !row.is_measured() {
        return Some("known only for a whole run of a measured command; try task-clock".into());
    }
    let Some(error) = row.count.error() else {
        let estimated =
            "estimated, since the PMU's counters were shared; count fewer events for exact values";
        return row.percent_running().map(|_| estimated.into());
    };
    Some(match error.hint() {
        Some(hint) => format!("{}; {hint}", error.reason()),
        None => error.reason().to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_part_is_grouped() {
        let grouped = ["0", "999", "1000", "123456.7891", "1234567"].map(with_thousands);
        assert_eq!(grouped, ["0", "999", "1,000", "123,456.7891", "1,234,567"]);
    }
}

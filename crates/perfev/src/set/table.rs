//! Counts as a table for people.

use std::fmt;

use super::{Count, Counts};
use crate::event::text::printable;
use crate::{Error, ErrorKind};

/// The value with its unit, or what stands for a missing one.
impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit() {
            unit if unit.is_empty() || self.value().is_none() => f.pad(&figure(self)),
            unit => f.pad(&format!("{} {}", figure(self), printable(unit))),
        }
    }
}

fn figure(count: &Count) -> String {
    match (count.scaled(), count.error().map(|error| error.kind())) {
        (Some(scaled), _) if count.scale() == 1.0 => scaled.to_string(),
        (Some(scaled), _) => format!("{:.2}", scaled as f64 * count.scale()),
        (None, Some(ErrorKind::NeverRan | ErrorKind::NotScheduled)) => "<not counted>".into(),
        (None, _) => "<not supported>".into(),
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |text: fn(&Count) -> &str| {
            let widths = self.iter().map(|count| text(count).chars().count());
            widths.max().unwrap_or(0)
        };
        let (units, names) = (width(Count::unit), width(Count::qualified_name));
        let mut missing: Vec<(Error, Vec<&str>)> = Vec::new();
        for count in self {
            let (unit, name) = (printable(count.unit()), printable(count.qualified_name()));
            let mut line = format!("{:>15} {unit:units$} {name:names$}", figure(count));
            if let Some(metric) = count.metric() {
                line += &format!("  # {metric:8}");
            }
            if let Some(error) = count.error() {
                match missing
                    .iter_mut()
                    .find(|(e, _)| e.reason() == error.reason())
                {
                    Some((_, names)) => names.push(count.name()),
                    None => missing.push((error, vec![count.name()])),
                }
            } else if let Some(reading) = count.reading().ok().filter(|r| !r.is_exact()) {
                let share = reading
                    .time_running()
                    .div_duration_f64(reading.time_enabled());
                line += &format!("  (estimated from {:.1}% of the time)", share * 100.0);
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        write!(f, "{:15.9} seconds elapsed", self.elapsed().as_secs_f64())?;
        for (error, names) in missing {
            let hint = error.hint().map(|hint| format!("; {hint}"));
            let note = format!(
                "{}: {}{}",
                names.join(", "),
                error.reason(),
                hint.unwrap_or_default()
            );
            write!(f, "\n{}", printable(&note))?;
        }
        let mut caveats = self.caveats().iter();
        caveats.try_for_each(|caveat| write!(f, "\n{caveat}"))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Reading;

    pub(in crate::set) fn exact(count: u64) -> Reading {
        Reading::new(count, 1, 1)
    }

    /// Two seconds in which the first events had these readings.
    pub(crate) fn counts_of(events: &str, readings: &[Reading]) -> Counts {
        let results = readings.iter().copied().map(Ok);
        Counts::from_results(&events.parse().unwrap(), results, Duration::from_secs(2))
    }

    #[test]
    fn the_table_marks_estimates_and_explains_gaps() {
        let starved = Reading::new(0, 9, 0);
        let readings = [
            exact(1_000_000_000),
            Reading::new(100, 400, 100),
            starved,
            starved,
        ];
        let table = counts_of("task-clock,branches,cycles,r1", &readings).to_string();
        let lines: Vec<_> = table.lines().collect();
        assert_eq!(
            lines[..5],
            [
                "        1000.00 msec task-clock  #    0.500 CPUs utilized",
                "            400      branches    #  400.000 /sec  (estimated from 25.0% of the time)",
                "  <not counted>      cycles",
                "  <not counted>      r1",
                "    2.000000000 seconds elapsed",
            ]
        );
        assert!(lines[5].starts_with("cycles, r1: it never ran"), "{table}");
    }

    #[test]
    fn a_count_that_no_float_holds_prints_exactly() {
        let counts = counts_of("cycles", &[exact((1 << 53) + 1)]);
        assert_eq!(counts["cycles"].to_string(), "9007199254740993");
    }
}

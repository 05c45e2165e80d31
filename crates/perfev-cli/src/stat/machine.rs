//! Rows in perf's CSV columns and JSON keys.

use std::time::Duration;

use super::counters::Scope;
use super::rows::{Row, Value};
use crate::terminal::escape;

/// The fields that only some flags add.
#[derive(Clone, Copy, Debug)]
pub struct Extras {
    pub time: Option<Duration>,
    pub has_variance: bool,
}

pub fn seconds(time: Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

pub fn csv(row: &Row<'_>, extras: Extras, separator: &str) -> String {
    let mut fields = Vec::new();
    fields.extend(extras.time.map(|time| format!("{:>16}", seconds(time))));
    fields.extend(row.scope_text().as_deref().map(inert));
    fields.extend(row.scope_len().map(|len| len.to_string()));
    fields.extend([
        row.value_text(),
        inert(row.count.unit()),
        inert(row.count.qualified_name()),
    ]);
    fields.extend(row.place.cgroup.as_deref().map(inert));
    if extras.has_variance {
        fields.push(format!("{:.2}%", row.series.error_percent()));
    }
    fields.push(row.time_running().as_nanos().to_string());
    fields.push(format!("{:.2}", row.percent_running().unwrap_or(100.0)));
    fields.extend(row.metric().map_or_else(Default::default, |metric| {
        let decimals = if metric.is_percentage() { 2 } else { 3 };
        [
            format!("{:.decimals$}", metric.value()),
            metric.unit().to_owned(),
        ]
    }));
    let fields: Vec<_> = fields
        .into_iter()
        .map(|field| quoted(field, separator))
        .collect();
    fields.join(separator)
}

/// Text that neither a terminal nor a spreadsheet will act on.
pub fn inert(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    format!("{guard}{}", escape(text))
}

pub fn quoted(field: String, separator: &str) -> String {
    // Part of a longer separator could complete one together with its neighbour.
    if field.contains(|c| c == '"' || separator.trim().contains(c)) || field.contains(separator) {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field
    }
}

pub fn json(row: &Row<'_>, extras: Extras) -> String {
    let mut members = Vec::new();
    let mut add = |key: &str, value: String| members.push(format!("\"{key}\" : {value}"));
    if let Some(time) = extras.time {
        add("interval", seconds(time));
    }
    match &row.place.scope {
        Scope::Whole => {}
        Scope::Cpu(cpu) => add("cpu", string(&cpu.to_string())),
        Scope::Cpus { kind, name, len } => {
            add(kind, string(name));
            add("aggregate-number", len.to_string());
        }
        Scope::Thread(name) => add("thread", string(name)),
    }
    let value = match row.value() {
        Value::Whole(count) => format!("{count}.000000"),
        Value::Real(value) => format!("{value:.6}"),
        _ => row.value_text(),
    };
    add("counter-value", string(&value));
    add("unit", string(row.count.unit()));
    add("event", string(row.count.qualified_name()));
    if let Some(cgroup) = &row.place.cgroup {
        add("cgroup", string(cgroup));
    }
    if extras.has_variance {
        add("variance", format!("{:.2}", row.series.error_percent()));
    }
    add("event-runtime", row.time_running().as_nanos().to_string());
    add(
        "pcnt-running",
        format!("{:.2}", row.percent_running().unwrap_or(100.0)),
    );
    // perf's way to say that there is no metric is 0 without a unit.
    let (metric, unit) = row.metric().map_or((0.0, ""), |m| (m.value(), m.unit()));
    add("metric-value", format!("{metric:.6}"));
    add("metric-unit", string(unit));
    format!("{{{}}}", members.join(", "))
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_quoted_only_when_it_must_be() {
        for (field, separator, expected) in [
            ("a,b", ";", "a,b"),
            ("a,b", ",", r#""a,b""#),
            (r#"a"b"#, ",", r#""a""b""#),
            ("a|", "||", r#""a|""#),
            ("CPUs utilized", ", ", "CPUs utilized"),
            ("CPUs utilized", " ", r#""CPUs utilized""#),
        ] {
            assert_eq!(quoted(field.into(), separator), expected);
        }
    }
}

//! A recording's metadata. One list of values gives both the text and the JSON.

use std::io::{self, Write};

use perfev_data::{BuildId, CpuList, CpuTopology, Event, Metadata, Mode};
use serde_json::{Map, Value, json};

use crate::recording::Recording;
use crate::terminal;

pub fn print(recording: &Recording, as_json: bool, out: &mut impl Write) -> io::Result<()> {
    let mode = if recording.mode() == Mode::File {
        "file"
    } else {
        "pipe"
    };
    let mut items = vec![("mode", json!(mode))];
    items.extend(describe(recording.metadata()));
    items.retain(|(_, value)| !value.is_null());
    if as_json {
        let object: Map<_, _> = items
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect();
        return writeln!(out, "{}", Value::Object(object));
    }
    for (key, value) in &items {
        match value.as_array() {
            Some(list) if list.is_empty() => {}
            Some(list) if list[0].is_object() => {
                writeln!(out, "{key}:")?;
                list.iter()
                    .try_for_each(|item| writeln!(out, "  {}", inline(item)))?;
            }
            _ => writeln!(out, "{key}: {}", inline(value))?,
        }
    }
    Ok(())
}

/// A value on one line. An object's name comes first, and needs no key.
fn inline(value: &Value) -> String {
    let nested = |value: &Value| match value {
        Value::Array(_) => format!("[{}]", inline(value)),
        Value::Object(_) => format!("{{{}}}", inline(value)),
        _ => inline(value),
    };
    match value {
        Value::String(text) => terminal::escape(text).into_owned(),
        Value::Array(items) => items.iter().map(nested).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => {
            let name = fields
                .get("name")
                .filter(|name| !name.is_null())
                .map(inline);
            let others = fields
                .iter()
                .filter(|(key, value)| *key != "name" && !value.is_null());
            let others =
                others.map(|(key, value)| format!("{}={}", terminal::escape(key), nested(value)));
            name.into_iter().chain(others).collect::<Vec<_>>().join(" ")
        }
        _ => value.to_string(),
    }
}

fn list<T>(items: Option<impl IntoIterator<Item = T>>, describe: impl Fn(T) -> Value) -> Value {
    items.map_or(Value::Null, |items| {
        items.into_iter().map(describe).collect()
    })
}

fn describe(metadata: &Metadata) -> Vec<(&'static str, Value)> {
    let cpus = metadata.cpu_count();
    let clock = metadata.clock().map(|clock| {
        json!({ "id": clock.id, "time": clock.time, "unix_time_ns": clock.wall_time.as_nanos() })
    });
    let simpleperf = metadata.simpleperf_info();
    vec![
        ("byte_order", json!(metadata.endian())),
        ("hostname", json!(metadata.hostname())),
        ("os_release", json!(metadata.os_release())),
        ("arch", json!(metadata.arch())),
        ("tool_version", json!(metadata.tool_version())),
        ("command_line", json!(metadata.command_line())),
        ("cpu_description", json!(metadata.cpu_description())),
        ("cpu_id", json!(metadata.cpu_id())),
        ("cpus_online", json!(cpus.map(|cpus| cpus.online))),
        ("cpus_available", json!(cpus.map(|cpus| cpus.available))),
        ("total_memory_kib", json!(metadata.total_memory_kib())),
        ("cpu_topology", json!(metadata.cpu_topology().map(topology))),
        (
            "hybrid_topology",
            list(
                metadata.hybrid_topology(),
                |pmu| json!({ "name": pmu.name, "cpus": pmu.cpus.to_string() }),
            ),
        ),
        (
            "numa_nodes",
            list(
                metadata.numa_nodes(),
                |node| json!({ "id": node.id, "cpus": node.cpus.to_string(), "total_kib": node.total_kib }),
            ),
        ),
        (
            "pmus",
            list(
                metadata.pmu_mappings(),
                |pmu| json!({ "name": pmu.name, "type": pmu.event_type }),
            ),
        ),
        ("clock", json!(clock)),
        (
            "sample_times",
            json!(
                metadata
                    .sample_times()
                    .map(|times| [*times.start(), *times.end()])
            ),
        ),
        (
            "compression_level",
            json!(metadata.compression().map(|used| used.level)),
        ),
        (
            "events",
            metadata
                .events()
                .iter()
                .map(|each| event(each, metadata))
                .collect(),
        ),
        (
            "groups",
            list(
                metadata.groups(),
                |group| json!({ "name": group.name, "leader": group.events.start, "members": group.events.len() }),
            ),
        ),
        (
            "build_ids",
            metadata.build_ids().iter().map(build_id).collect(),
        ),
        (
            "simpleperf",
            list(
                simpleperf,
                |(name, value)| json!({ "name": name, "value": value }),
            ),
        ),
        (
            "features",
            metadata
                .features()
                .map(|(feature, _)| feature.to_string())
                .collect(),
        ),
    ]
}

fn event(event: &Event, metadata: &Metadata) -> Value {
    let fields = metadata
        .tracepoint_format(event)
        .map(|format| format.fields());
    let fields = list(fields, |field| json!(field.name()));
    json!({ "name": event.name(), "attr": event.attr(), "ids": event.ids(), "fields": fields })
}

fn build_id(build_id: &BuildId) -> Value {
    let hex: String = build_id
        .id()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    json!({ "id": hex, "path": String::from_utf8_lossy(build_id.path()) })
}

fn topology(topology: CpuTopology) -> Value {
    let lists = |lists: &[CpuList]| lists.iter().map(ToString::to_string).collect::<Value>();
    json!({
        "sockets": lists(&topology.sockets),
        "dies": lists(&topology.dies),
        "cores": lists(&topology.cores),
    })
}

//! One line for each record.

use std::io::{self, Write};

use perfev::record::tracepoint::Payload;
use perfev::record::{ParseError, Record};
use perfev_data::{Entry, Event};
use serde::Serialize;

use super::kind_name;
use crate::terminal;

pub fn print_text(entry: &Entry<'_>, out: &mut impl Write) -> io::Result<()> {
    let event = terminal::escape(entry.event().map_or("-", Event::name));
    write!(out, "{:#x} {event} ", entry.offset())?;
    match ToolRecord::of(entry) {
        None => write!(out, "{}", entry.record())?,
        Some(ToolRecord {
            kind,
            size,
            trace_size,
        }) => {
            write!(out, "{kind} size={size}")?;
            trace_size.map_or(Ok(()), |bytes| write!(out, " trace_size={bytes}"))?;
        }
    }
    match tracepoint_fields(entry) {
        None => writeln!(out),
        Some(Ok(fields)) => writeln!(out, " fields={{{fields}}}"),
        Some(Err(cause)) => writeln!(out, " fields_error=\"{cause}\""),
    }
}

pub fn print_json(entry: &Entry<'_>, out: &mut impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        kernel_record: Option<Record<'a>>,
        #[serde(flatten)]
        tool_record: Option<ToolRecord>,
        #[serde(skip_serializing_if = "Option::is_none")]
        fields: Option<Payload<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        fields_error: Option<String>,
        event: Option<&'a str>,
        file_offset: u64,
    }

    let tool_record = ToolRecord::of(entry);
    let fields = tracepoint_fields(entry).transpose();
    let line = Line {
        kernel_record: tool_record.is_none().then(|| entry.record()),
        tool_record,
        fields_error: fields.as_ref().err().map(ToString::to_string),
        fields: fields.ok().flatten(),
        event: entry.event().map(Event::name),
        file_offset: entry.offset(),
    };
    serde_json::to_writer(&mut *out, &line)?;
    writeln!(out)
}

#[derive(Serialize)]
struct ToolRecord {
    #[serde(rename = "type")]
    kind: String,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_size: Option<u64>,
}

impl ToolRecord {
    fn of(entry: &Entry<'_>) -> Option<Self> {
        let raw = entry.record().raw();
        (!raw.kind().is_kernel()).then(|| Self {
            kind: kind_name(raw.kind()),
            size: raw.bytes().len(),
            trace_size: entry.aux_trace().map(|trace| trace.size),
        })
    }
}

fn tracepoint_fields<'a>(entry: &Entry<'a>) -> Option<Result<Payload<'a>, ParseError>> {
    let Record::Sample(sample) = entry.record() else {
        return None;
    };
    let data = sample.raw_data()?;
    Some(
        entry
            .tracepoint_format()?
            .decode(data, entry.metadata().endian()),
    )
}

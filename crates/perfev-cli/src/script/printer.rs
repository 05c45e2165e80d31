//! `perf script`'s default layout. Threads, events and locations are each formatted once.

use std::io::{self, Write};

use perfev_data::record::{Record, Sample, SampleFlag};
use perfev_data::{Entry, Event, Metadata};
use perfev_profile::{Frame, Location, ModuleKind, Symbolizer, TrackedSample, Tracker, Warning};

use crate::events::TYPE_TRACEPOINT;
use crate::report::filter::Filter;
use crate::terminal::escape;

/// One very long name must not lengthen every other event's.
const MAX_PADDED_WIDTH: usize = 256;

pub fn has_stacks(event: &Event) -> bool {
    event
        .layout()
        .sample_type()
        .intersects(SampleFlag::CALLCHAIN | SampleFlag::STACK_USER)
}

struct EventText {
    /// The name, aligned with the other events'.
    label: String,
    is_wanted: bool,
    is_tracepoint: bool,
    has_stacks: bool,
}

/// A thread's name and id, for samples without a stack and with one. `None` if it is filtered out.
type ThreadText = Option<[String; 2]>;

pub struct Printer<'a> {
    symbolizer: Symbolizer,
    filter: &'a Filter,
    wanted: Vec<bool>,
    events: Vec<EventText>,
    threads: Vec<Option<ThreadText>>,
    /// By location: its lines in a stack.
    in_stack: Vec<Option<Box<str>>>,
    /// By location: what follows the address of a sample without a stack.
    alone: Vec<Option<Box<str>>>,
    has_printed: bool,
}

impl<'a> Printer<'a> {
    pub fn new(symbolizer: Symbolizer, filter: &'a Filter, wanted: Vec<bool>) -> Self {
        let (events, threads, in_stack, alone) = Default::default();
        Self {
            symbolizer,
            filter,
            wanted,
            events,
            threads,
            in_stack,
            alone,
            has_printed: false,
        }
    }

    pub fn warnings(&self) -> &[Warning] {
        self.symbolizer.warnings()
    }

    pub fn has_printed(&self) -> bool {
        self.has_printed
    }

    /// Prints the samples that `entry` completed.
    pub fn print(
        &mut self,
        out: &mut impl Write,
        tracker: &Tracker,
        metadata: &Metadata,
        entry: Option<&Entry<'_>>,
    ) -> io::Result<()> {
        if self.events.len() != metadata.events().len() {
            self.describe_events(metadata);
        }
        for sample in tracker.samples() {
            if !self.print_heading(out, tracker, sample)? {
                continue;
            }
            self.has_printed = true;
            let event = &self.events[sample.event];
            if event.is_tracepoint
                && let Some(entry) = entry.filter(|entry| entry.event_index() == Some(sample.event))
            {
                print_fields(out, entry)?;
            }
            if event.has_stacks {
                out.write_all(b"\n")?;
                for location in tracker.stack(sample.stack) {
                    let text = cached(&mut self.in_stack, location.index(), || {
                        stack_lines(&mut self.symbolizer, location)
                    });
                    out.write_all(text.as_bytes())?;
                }
            } else if !event.is_tracepoint
                && let Some(ip) = entry.and_then(sample_of).and_then(|sample| sample.ip())
                && let Some(location) = tracker.stack(sample.stack).next()
            {
                let text = cached(&mut self.alone, location.index(), || {
                    outer_symbol(&mut self.symbolizer, location)
                });
                write!(out, " {ip:16x} {text}")?;
            }
            out.write_all(b"\n")?;
        }
        Ok(())
    }

    /// Prints up to the event's name, unless a filter leaves the sample out.
    fn print_heading(
        &mut self,
        out: &mut impl Write,
        tracker: &Tracker,
        sample: &TrackedSample,
    ) -> io::Result<bool> {
        let event = &self.events[sample.event];
        let thread = cached(&mut self.threads, sample.thread.index(), || {
            let thread = tracker.thread(sample.thread);
            let (name, tid) = (
                escape(thread.name()).to_string(),
                thread.tid().cast_signed(),
            );
            self.filter
                .keeps_thread(thread)
                .then(|| [format!("{name:>16} {tid:5} "), format!("{name} {tid:5} ")])
        });
        let Some(thread) = thread.as_ref().filter(|_| event.is_wanted) else {
            return Ok(false);
        };
        out.write_all(thread[usize::from(event.has_stacks)].as_bytes())?;
        if let Some(cpu) = sample.cpu {
            out.write_all(b"[")?;
            write_number(out, cpu.into(), (3, b'0'), b"] ")?;
        }
        if let Some(time) = sample.time {
            write_number(out, time / 1_000_000_000, (5, b' '), b".")?;
            write_number(out, time % 1_000_000_000 / 1000, (6, b'0'), b": ")?;
        }
        if !event.is_tracepoint {
            write_number(out, sample.period, (10, b' '), b" ")?;
        }
        out.write_all(event.label.as_bytes())?;
        Ok(true)
    }

    fn describe_events(&mut self, metadata: &Metadata) {
        let names: Vec<_> = metadata
            .events()
            .iter()
            .map(|event| escape(event.name()).to_string())
            .collect();
        let width = names
            .iter()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0)
            .min(MAX_PADDED_WIDTH);
        let events =
            metadata
                .events()
                .iter()
                .zip(names)
                .enumerate()
                .map(|(index, (event, name))| EventText {
                    label: format!("{name:>width$}: "),
                    is_wanted: self
                        .wanted
                        .get(index)
                        .copied()
                        .unwrap_or(self.filter.event.is_none()),
                    is_tracepoint: event.attr().event_type() == TYPE_TRACEPOINT,
                    has_stacks: has_stacks(event),
                });
        self.events = events.collect();
    }
}

/// As `write!` with a width and a fill, but several times as fast.
#[inline]
fn write_number(
    out: &mut impl Write,
    mut number: u64,
    (width, fill): (usize, u8),
    suffix: &[u8],
) -> io::Result<()> {
    let mut digits = [fill; 20];
    let mut start = digits.len();
    while number > 0 || start == digits.len() {
        start -= 1;
        digits[start] = b'0' + (number % 10) as u8;
        number /= 10;
    }
    out.write_all(&digits[start.min(digits.len() - width)..])?;
    out.write_all(suffix)
}

#[inline]
fn cached<T>(cache: &mut Vec<Option<T>>, index: usize, make: impl FnOnce() -> T) -> &T {
    if index >= cache.len() {
        cache.resize_with(index + 1, || None);
    }
    cache[index].get_or_insert_with(make)
}

fn sample_of<'a>(entry: &Entry<'a>) -> Option<Sample<'a>> {
    match entry.record() {
        Record::Sample(sample) => Some(sample),
        _ => None,
    }
}

fn print_fields(out: &mut impl Write, entry: &Entry<'_>) -> io::Result<()> {
    let Some(data) = sample_of(entry).and_then(|sample| sample.raw_data()) else {
        return Ok(());
    };
    match entry
        .tracepoint_format()
        .map(|format| format.decode(data, entry.metadata().endian()))
    {
        Some(Ok(fields)) => write!(out, "{fields}"),
        Some(Err(_)) => write!(out, "[{} bytes that do not fit the format]", data.len()),
        None => write!(out, "[{} bytes of unknown format]", data.len()),
    }
}

#[cold]
fn stack_lines(symbolizer: &mut Symbolizer, location: Location<'_>) -> Box<str> {
    let frames = symbolizer.frames(location);
    frames
        .iter()
        .map(|frame| format!("\t{:16x} {}\n", frame.offset(), symbol(frame)))
        .collect::<String>()
        .into()
}

#[cold]
fn outer_symbol(symbolizer: &mut Symbolizer, location: Location<'_>) -> Box<str> {
    symbolizer
        .frames(location)
        .last()
        .map(symbol)
        .unwrap_or_default()
        .into()
}

/// `name+0xOFFSET (module)`.
fn symbol(frame: &Frame) -> String {
    let module = match frame.module().kind() {
        ModuleKind::Marker => return format!("{} ([unknown])", frame.function()),
        _ if frame.is_inlined() => "inlined",
        _ => frame.module().path(),
    };
    match frame.function_offset() {
        Some(offset) => format!(
            "{}+{offset:#x} ({})",
            escape(frame.function()),
            escape(module)
        ),
        None => format!("[unknown] ({})", escape(module)),
    }
}

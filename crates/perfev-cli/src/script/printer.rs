//! `perf script`'s layout. Threads, events and locations are each formatted once.

use std::cell::OnceCell;
use std::io::{self, Write};

use perfev_data::record::{Record, Sample, SampleFlag};
use perfev_data::{Entry, Event, Metadata};
use perfev_profile::{
    Frame, Location, ModuleKind, StackId, Symbolizer, Thread, TracepointPrinter, TrackedSample,
    Tracker, Warning,
};

use super::Args;
use super::fields::{Field, Fields};
use crate::terminal::escape;

/// One very long name must not lengthen every other event's.
const MAX_PADDED_WIDTH: usize = 256;
const MAX_KEPT_BYTES: usize = 32 << 10;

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
    /// An index into [`Printer::styles`].
    style: usize,
    /// Made at the first hit, since a stream may give the format after the event.
    tracepoint: OnceCell<TracepointPrinter>,
}

/// How some events are printed, and the text made for them so far.
struct Style {
    fields: Fields,
    has_stacks: bool,
    /// By thread: its name and ids, or `None` if it is filtered out.
    threads: Vec<Option<Option<String>>>,
    /// By location: its lines in a stack, or what follows the address of a sample without one.
    locations: Vec<Option<Box<str>>>,
    /// By the low bits of its thread: the last stack, which often comes again, and its lines.
    last_stacks: [(Option<StackId>, String); 32],
}

pub struct Printer<'a> {
    symbolizer: Symbolizer,
    args: &'a Args,
    events: Vec<EventText>,
    styles: Vec<Style>,
    /// By location: whether the filters keep a sample in it, and one under it.
    kept: Vec<Option<(bool, bool)>>,
    has_printed: bool,
}

impl<'a> Printer<'a> {
    pub fn new(symbolizer: Symbolizer, args: &'a Args) -> Self {
        let (events, styles, kept) = Default::default();
        Self {
            symbolizer,
            args,
            events,
            styles,
            kept,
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
        tracker: &mut Tracker,
        metadata: &Metadata,
        entry: Option<&Entry<'_>>,
    ) -> io::Result<()> {
        if self.events.len() != metadata.events().len() {
            self.describe_events(metadata);
        }
        for index in 0..tracker.samples().len() {
            let sample = tracker.samples()[index];
            if self.keeps_code(tracker, &sample) && self.print_heading(out, tracker, &sample)? {
                self.has_printed = true;
                self.print_data(out, tracker, &sample, entry)?;
                self.print_code(out, tracker, &sample, entry)?;
                out.write_all(b"\n")?;
            }
        }
        Ok(())
    }

    fn keeps_code(&mut self, tracker: &Tracker, sample: &TrackedSample) -> bool {
        let filter = &self.args.filter;
        if !filter.narrows_innermost() && !filter.narrows_callers() {
            return true;
        }
        let mut kept = tracker.stack(sample.stack).map(|location| {
            *cached(&mut self.kept, location.index(), || {
                let frames = self.symbolizer.frames(location);
                let is_inside = frames.iter().any(|frame| filter.keeps_innermost(frame));
                (
                    is_inside,
                    frames.iter().any(|frame| filter.keeps_what_is_under(frame)),
                )
            })
        });
        kept.next().is_some_and(|(is_inside, is_under)| {
            is_inside && (is_under || kept.any(|(_, is_under)| is_under))
        })
    }

    /// Prints up to the event's name, unless a filter leaves the sample out.
    fn print_heading(
        &mut self,
        out: &mut impl Write,
        tracker: &Tracker,
        sample: &TrackedSample,
    ) -> io::Result<bool> {
        let event = &self.events[sample.event];
        let Style {
            fields,
            has_stacks,
            threads,
            ..
        } = &mut self.styles[event.style];
        let thread = cached(threads, sample.thread.index(), || {
            let thread = tracker.thread(sample.thread);
            (self.args.filter.keeps_thread(thread))
                .then(|| thread_text(thread, *fields, *has_stacks))
        });
        let Some(thread) = thread.as_ref().filter(|_| event.is_wanted) else {
            return Ok(false);
        };
        out.write_all(thread.as_bytes())?;
        if let Some(cpu) = sample.cpu.filter(|_| fields.has(Field::Cpu)) {
            out.write_all(b"[")?;
            write_number(out, cpu.into(), (3, b'0'), b"] ")?;
        }
        if let Some(time) = sample.time.filter(|_| fields.has(Field::Time)) {
            write_number(out, time / 1_000_000_000, (5, b' '), b".")?;
            match self.args.ns {
                true => write_number(out, time % 1_000_000_000, (9, b'0'), b": ")?,
                false => write_number(out, time % 1_000_000_000 / 1000, (6, b'0'), b": ")?,
            }
        }
        if fields.has(Field::Period) {
            write_number(out, sample.period, (10, b' '), b" ")?;
        }
        if fields.has(Field::Event) {
            out.write_all(event.label.as_bytes())?;
        }
        Ok(true)
    }

    /// A tracepoint's fields, the data address and the weight.
    fn print_data(
        &mut self,
        out: &mut impl Write,
        tracker: &mut Tracker,
        sample: &TrackedSample,
        entry: Option<&Entry<'_>>,
    ) -> io::Result<()> {
        let event = &self.events[sample.event];
        let fields = self.styles[event.style].fields;
        let is_wanted = [Field::Trace, Field::Addr, Field::Weight]
            .iter()
            .any(|&field| fields.has(field));
        let entry = entry.filter(|entry| is_wanted && entry.event_index() == Some(sample.event));
        let Some((entry, record)) = entry.and_then(|entry| Some((entry, sample_of(entry)?))) else {
            return Ok(());
        };
        if let Some(data) = record.raw_data().filter(|_| fields.has(Field::Trace)) {
            let format = entry.tracepoint_format();
            let payload = format.map(|format| format.decode(data, entry.metadata().endian()));
            match payload {
                Some(Ok(payload)) if self.args.raw_trace => write!(out, "{payload}")?,
                Some(Ok(payload)) => {
                    let printer =
                        (event.tracepoint).get_or_init(|| TracepointPrinter::new(payload.format()));
                    let name = |address| {
                        self.symbolizer
                            .frames(tracker.locate_in_kernel(address))
                            .pop()
                    };
                    out.write_all(printer.print(&payload, name).as_bytes())?;
                }
                Some(Err(_)) => write!(out, "[{} bytes that do not fit the format]", data.len())?,
                None => write!(out, "[{} bytes of unknown format]", data.len())?,
            }
        }
        if let Some(address) = record.addr().filter(|_| fields.has(Field::Addr)) {
            write!(out, "{address:16x}")?;
        }
        if let Some(weight) = record.weight().filter(|_| fields.has(Field::Weight)) {
            write!(out, "{:16}", weight.value())?;
        }
        Ok(())
    }

    fn print_code(
        &mut self,
        out: &mut impl Write,
        tracker: &Tracker,
        sample: &TrackedSample,
        entry: Option<&Entry<'_>>,
    ) -> io::Result<()> {
        let style = &mut self.styles[self.events[sample.event].style];
        let fields = style.fields;
        if !fields.has(Field::Ip) {
            return Ok(());
        }
        if style.has_stacks {
            let slot = sample.thread.index() % style.last_stacks.len();
            let (last, lines) = &mut style.last_stacks[slot];
            if last.replace(sample.stack) != Some(sample.stack) {
                lines.clear();
                lines.push('\n');
                for location in tracker.stack(sample.stack) {
                    lines.push_str(cached::<Box<str>>(
                        &mut style.locations,
                        location.index(),
                        || stack_lines(&mut self.symbolizer, location, fields),
                    ));
                    // A stack of very long names is not kept whole.
                    if lines.len() > MAX_KEPT_BYTES {
                        out.write_all(lines.as_bytes())?;
                        lines.clear();
                        *last = None;
                    }
                }
            }
            out.write_all(lines.as_bytes())?;
        } else if let Some(ip) = entry.and_then(sample_of).and_then(|sample| sample.ip())
            && let Some(location) = tracker.stack(sample.stack).next()
        {
            let text = cached(&mut style.locations, location.index(), || {
                let outer = self.symbolizer.frames(location).pop();
                outer
                    .map(|frame| symbol(&frame, fields))
                    .unwrap_or_default()
                    .into()
            });
            write!(out, " {ip:16x}{text}")?;
        }
        Ok(())
    }

    fn describe_events(&mut self, metadata: &Metadata) {
        let names: Vec<_> = metadata.events().iter().map(Event::name).collect();
        let wanted = self.args.filter.events(&names).unwrap_or_default();
        let widths = names.iter().map(|name| escape(name).chars().count());
        let width = widths.max().unwrap_or(0).min(MAX_PADDED_WIDTH);
        let events = metadata.events().iter().enumerate().map(|(index, event)| {
            let has_stacks = has_stacks(event) && !self.args.hide_call_graph;
            let fields = Fields::of(event, has_stacks, &self.args.fields);
            let is_same = |style: &Style| (style.fields, style.has_stacks) == (fields, has_stacks);
            let style = self.styles.iter().position(is_same).unwrap_or_else(|| {
                let (threads, locations, last_stacks) = Default::default();
                self.styles.push(Style {
                    fields,
                    has_stacks,
                    threads,
                    locations,
                    last_stacks,
                });
                self.styles.len() - 1
            });
            EventText {
                label: format!("{:>width$}: ", escape(event.name())),
                is_wanted: wanted.get(index) == Some(&true),
                style,
                tracepoint: OnceCell::new(),
            }
        });
        self.events = events.collect();
    }
}

fn thread_text(thread: &Thread, fields: Fields, has_stacks: bool) -> String {
    let (pid, tid) = (thread.pid().cast_signed(), thread.tid().cast_signed());
    let name = match fields.has(Field::Comm) {
        true if has_stacks && fields.has(Field::Ip) => format!("{} ", escape(thread.name())),
        true => format!("{:>16} ", escape(thread.name())),
        false => String::new(),
    };
    match (fields.has(Field::Pid), fields.has(Field::Tid)) {
        (true, true) => format!("{name}{pid:5}/{tid:<5} "),
        (true, false) => format!("{name}{pid:5} "),
        (false, true) => format!("{name}{tid:5} "),
        (false, false) => name,
    }
}

/// As `write!` with a width and a fill, but several times as fast.
#[inline(always)]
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

#[cold]
fn stack_lines(symbolizer: &mut Symbolizer, location: Location<'_>, fields: Fields) -> Box<str> {
    let frames = symbolizer.frames(location);
    let lines = frames
        .iter()
        .map(|frame| format!("\t{:16x}{}\n", frame.offset(), symbol(frame, fields)));
    lines.collect::<String>().into()
}

/// ` name+0xOFFSET (module)`, or the parts of it that are wanted.
fn symbol(frame: &Frame, fields: Fields) -> String {
    let is_marker = frame.module().kind() == ModuleKind::Marker;
    let name = match frame.function_offset() {
        _ if !fields.has(Field::Sym) => String::new(),
        Some(offset) if fields.has(Field::Symoff) => {
            format!(" {}+{offset:#x}", escape(frame.function()))
        }
        None if !is_marker => " [unknown]".to_owned(),
        _ => format!(" {}", escape(frame.function())),
    };
    match () {
        () if frame.is_inlined() => name + " (inlined)",
        () if !fields.has(Field::Dso) => name,
        () if is_marker => name + " ([unknown])",
        () => format!("{name} ({})", escape(frame.module().path())),
    }
}

//! One thread's tables, each written as columns.

use std::io::{self, Write};

use hashbrown::HashMap;
use serde_json::{Value, json};

use super::milliseconds;
use crate::intern::Interner;
use crate::limit::Limit;
use crate::module::{Module, ModuleKind};
use crate::profile::Profile;
use crate::symbols::Frame;
use crate::tally::Point;
use crate::text::Printable;
use crate::timeline::{State, Timeline};
use crate::track::stacks::StackId;

/// Names and colours. The viewer takes the grey one for the default.
pub(super) const CATEGORIES: [(&str, &str); 4] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
];
const RESOURCE_IS_LIBRARY: u32 = 1;
const MARKER_IS_INTERVAL: u32 = 1;
/// A frame's row takes about as much memory as this many nodes of the call tree.
const NODES_PER_FRAME: usize = 4;

/// What all threads share.
pub(super) struct Shared<'a> {
    profile: &'a Profile,
    /// The time that the profile calls zero.
    start: u64,
    pub libraries: Interner<&'a Module>,
    nodes: Limit,
    text: Limit,
}

impl<'a> Shared<'a> {
    pub fn new(profile: &'a Profile, start: u64) -> Self {
        Self {
            profile,
            start,
            libraries: Interner::default(),
            nodes: Limit::new(1 << 23, "nodes in the threads' call trees"),
            text: Limit::new(1 << 28, "bytes of the threads' function names"),
        }
    }
}

/// Numbers are rows of the thread's other tables, unless said otherwise.
struct FrameRow {
    function: u32,
    address: Option<u32>,
    inline_depth: u32,
    symbol: Option<u32>,
    line: Option<u32>,
    category: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct FunctionRow {
    name: u32,
    resource: Option<u32>,
    file: Option<u32>,
}

#[derive(PartialEq, Eq, Hash)]
struct SymbolRow {
    library: u32,
    address: u32,
    name: u32,
}

struct SampleRow {
    stack: u32,
    delay: u64,
    weight: u64,
    busy: u64,
}

struct WaitRow {
    name: u32,
    start: u64,
    end: u64,
    stack: Option<u32>,
}

#[derive(Default)]
pub(super) struct Track<'a> {
    /// The thread's last.
    pub name: &'a str,
    strings: Interner<&'a str>,
    /// A library and its name.
    resources: Interner<(u32, u32)>,
    symbols: Interner<SymbolRow>,
    functions: Interner<FunctionRow>,
    frames: Vec<FrameRow>,
    /// The caller's node plus 1, or 0 for none; and a frame.
    nodes: Interner<(u32, u32)>,
    samples: Vec<SampleRow>,
    waits: Vec<WaitRow>,
    /// The first row of each location's frames.
    row_of_location: HashMap<u32, u32>,
    node_of_stack: HashMap<StackId, u32>,
    time: u64,
}

impl<'a> Track<'a> {
    pub fn add_sample(
        &mut self,
        shared: &mut Shared<'a>,
        point: &Point,
        (weight, busy): (u64, u64),
    ) -> io::Result<()> {
        let time = point.time.saturating_sub(shared.start);
        let row = SampleRow {
            stack: self.node(shared, point.key.stack)?,
            delay: time - std::mem::replace(&mut self.time, time),
            weight,
            busy,
        };
        self.samples.push(row);
        Ok(())
    }

    pub fn add_waits(&mut self, shared: &mut Shared<'a>, timeline: &Timeline) -> io::Result<()> {
        let spans = timeline.spans();
        for (number, span) in (1..).zip(spans) {
            let is_open = number == spans.len() && timeline.still_waiting().is_some();
            let name = match span.state {
                State::Running => continue,
                State::Preempted => "Preempted",
                State::Blocked if is_open => "Blocked, still waiting",
                State::Blocked => "Blocked",
            };
            let start = span.start.saturating_sub(shared.start);
            let row = WaitRow {
                name: self.string(shared, name)?,
                start,
                end: start + span.duration.as_nanos() as u64,
                stack: span
                    .stack
                    .map(|stack| self.node(shared, stack))
                    .transpose()?,
            };
            self.waits.push(row);
        }
        Ok(())
    }

    fn node(&mut self, shared: &mut Shared<'a>, stack: StackId) -> io::Result<u32> {
        if let Some(&node) = self.node_of_stack.get(&stack) {
            return Ok(node);
        }
        let (profile, known, mut caller) = (shared.profile, self.nodes.values().len(), 0);
        for &location in profile.stacks.get(stack.0).iter().rev() {
            let frames = profile.frames.get(location);
            let first = match self.row_of_location.get(&location) {
                Some(&first) => first,
                None => self.add_location(shared, location, frames)?,
            };
            for row in first..first + frames.len() as u32 {
                caller = self.nodes.intern((caller, row)) + 1;
            }
        }
        shared.nodes.spend(self.nodes.values().len() - known)?;
        self.node_of_stack.insert(stack, caller - 1);
        Ok(caller - 1)
    }

    /// Adds a row for each frame at a location, outermost first, and returns the first.
    fn add_location(
        &mut self,
        shared: &mut Shared<'a>,
        location: u32,
        frames: &'a [Frame],
    ) -> io::Result<u32> {
        shared.nodes.spend(NODES_PER_FRAME * frames.len())?;
        let (first, outer) = (self.frames.len() as u32, &frames[frames.len() - 1]);
        let module = outer.module();
        let (category, is_library) = match module.kind() {
            ModuleKind::File | ModuleKind::Vdso => (1, true),
            ModuleKind::Kernel => (2, true),
            ModuleKind::KernelFunction => (2, false),
            ModuleKind::Jit => (3, false),
            ModuleKind::Unknown | ModuleKind::Marker => (0, false),
        };
        let (mut resource, mut address, mut symbol) = (None, None, None);
        if is_library {
            let library = shared.libraries.intern(module);
            let name = self.string(shared, module.name())?;
            resource = Some(self.resources.intern((library, name)));
            address = address_in_library(outer).and_then(|address| address.try_into().ok());
            let start =
                (address.zip(outer.function_offset())).and_then(|(address, offset): (u32, _)| {
                    address.checked_sub(offset.try_into().ok()?)
                });
            if let Some(address) = start {
                let name = self.string(shared, outer.function())?;
                symbol = Some(self.symbols.intern(SymbolRow {
                    library,
                    address,
                    name,
                }));
            }
        }
        // The format wants a caller's address inside its call instruction.
        let address = address.map(|address| address.saturating_sub(outer.is_return.into()));
        for (inline_depth, frame) in (0..).zip(frames.iter().rev()) {
            let function = FunctionRow {
                name: self.string(shared, frame.function())?,
                resource,
                file: frame
                    .file()
                    .map(|file| self.string(shared, file))
                    .transpose()?,
            };
            self.frames.push(FrameRow {
                function: self.functions.intern(function),
                address,
                inline_depth,
                symbol,
                line: frame.line(),
                category,
            });
        }
        self.row_of_location.insert(location, first);
        Ok(first)
    }

    fn string(&mut self, shared: &mut Shared<'a>, text: &'a str) -> io::Result<u32> {
        let known = self.strings.values().len();
        let index = self.strings.intern(text);
        if index as usize == known {
            shared.text.spend(text.len())?;
        }
        Ok(index)
    }

    pub fn write(
        &self,
        out: &mut impl Write,
        (pid, tid): (u32, u32),
        process: &str,
    ) -> io::Result<()> {
        let text = |text: &str| Value::from(Printable::new(text).to_string());
        let mut head = json!({
            "name": text(self.name),
            "processName": text(process),
            "pid": pid.to_string(),
            "tid": tid.to_string(),
            "isMainThread": pid == tid,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
        })
        .to_string();
        // The tables go inside its braces.
        head.pop();
        out.write_all(head.as_bytes())?;
        column(out, "stringArray", self.strings.values(), &|name| {
            text(name)
        })?;
        self.write_code(out)?;
        self.write_times(out)?;
        out.write_all(b"}")
    }

    fn write_code(&self, out: &mut impl Write) -> io::Result<()> {
        let or_minus_one = |index: Option<u32>| index.map_or(-1, i64::from).into();
        table(
            out,
            ("resourceTable", ""),
            self.resources.values(),
            &[
                ("lib", &|row| row.0.into()),
                ("name", &|row| row.1.into()),
                ("host", &|_| Value::Null),
                ("type", &|_| RESOURCE_IS_LIBRARY.into()),
            ],
        )?;
        table(
            out,
            ("nativeSymbols", ""),
            self.symbols.values(),
            &[
                ("libIndex", &|row| row.library.into()),
                ("address", &|row| row.address.into()),
                ("name", &|row| row.name.into()),
                ("functionSize", &|_| Value::Null),
            ],
        )?;
        table(
            out,
            ("funcTable", ""),
            self.functions.values(),
            &[
                ("name", &|row| row.name.into()),
                ("resource", &|row| or_minus_one(row.resource)),
                ("fileName", &|row| row.file.into()),
                ("isJS", &|_| false.into()),
                ("relevantForJS", &|_| false.into()),
                ("lineNumber", &|_| Value::Null),
                ("columnNumber", &|_| Value::Null),
            ],
        )?;
        table(
            out,
            ("frameTable", ""),
            &self.frames,
            &[
                ("func", &|row| row.function.into()),
                ("address", &|row| or_minus_one(row.address)),
                ("inlineDepth", &|row| row.inline_depth.into()),
                ("nativeSymbol", &|row| row.symbol.into()),
                ("line", &|row| row.line.into()),
                ("category", &|row| row.category.into()),
                ("subcategory", &|_| 0.into()),
                ("innerWindowID", &|_| 0.into()),
                ("column", &|_| Value::Null),
            ],
        )?;
        table(
            out,
            ("stackTable", ""),
            self.nodes.values(),
            &[
                ("prefix", &|row| row.0.checked_sub(1).into()),
                ("frame", &|row| row.1.into()),
            ],
        )
    }

    fn write_times(&self, out: &mut impl Write) -> io::Result<()> {
        table(
            out,
            ("samples", r#","weightType":"samples""#),
            &self.samples,
            &[
                ("stack", &|row| row.stack.into()),
                ("timeDeltas", &|row| milliseconds(row.delay).into()),
                ("weight", &|row| row.weight.into()),
                ("threadCPUDelta", &|row| (row.busy / 1000).into()),
            ],
        )?;
        table(
            out,
            ("markers", ""),
            &self.waits,
            &[
                ("name", &|row| row.name.into()),
                ("startTime", &|row| milliseconds(row.start).into()),
                ("endTime", &|row| milliseconds(row.end).into()),
                ("phase", &|_| MARKER_IS_INTERVAL.into()),
                ("category", &|_| 0.into()),
                ("data", &|row| match row.stack {
                    Some(stack) => json!({"type": "Wait", "cause": {"stack": stack}}),
                    None => json!({"type": "Wait"}),
                }),
            ],
        )
    }
}

/// As a symbol server expects it: counted from where the library is loaded.
fn address_in_library(frame: &Frame) -> Option<u64> {
    (frame.relative_address).or(frame.offset().checked_sub(frame.module().base))
}

type Cell<'a, R> = &'a dyn Fn(&R) -> Value;

/// Writes a value at a time, since a tree of them would take many times the table's memory.
fn table<R>(
    out: &mut impl Write,
    (name, more): (&str, &str),
    rows: &[R],
    columns: &[(&str, Cell<'_, R>)],
) -> io::Result<()> {
    write!(out, r#","{name}":{{"length":{}{more}"#, rows.len())?;
    for &(name, cell) in columns {
        column(out, name, rows, cell)?;
    }
    out.write_all(b"}")
}

fn column<R>(out: &mut impl Write, name: &str, rows: &[R], cell: Cell<'_, R>) -> io::Result<()> {
    write!(out, r#","{name}":["#)?;
    for (number, row) in rows.iter().enumerate() {
        out.write_all(if number == 0 { b"" } else { b"," })?;
        serde_json::to_writer(&mut *out, &cell(row))?;
    }
    out.write_all(b"]")
}

//! Self and total cost, by function or by other columns.

use std::cmp::Reverse;
use std::io::{self, Write};

use perfev_profile::{Cost, Frame, ModuleKind, Stack, Unit, View};

use super::grid::{self, Align, Room};
use super::sort::{Key, Sort};

/// What a row stands for. Parts that are not columns stay empty, and so split no rows.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Who<'a> {
    comm: &'a str,
    pid: u32,
    tid: u32,
    cpu: Option<u32>,
    pmu: Option<&'a str>,
    address: Option<u64>,
    mapping: Option<&'a str>,
    level: Option<&'a str>,
    /// The highest bit of the latency.
    latency: Option<u32>,
    is_still_waiting: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Place<'a> {
    function: &'a str,
    /// The path keeps two binaries of one name apart.
    module: (&'a str, &'a str),
    line: Option<(&'a str, u32)>,
}

type Figure<'a> = &'a dyn Fn(&Cost) -> String;

pub struct Table {
    pub sort: Sort,
    pub shows_inlined: bool,
    pub shows_total: bool,
    /// Every wait ends in the scheduler, so its caller says more.
    pub hides_scheduler: bool,
    pub least_percent: f64,
    pub room: Room,
}

impl Table {
    pub fn write(&self, out: &mut dyn Write, view: &View<'_>) -> io::Result<()> {
        let mut rows = view.group_stacks_by(|stack| self.who(stack), |frame| self.place(frame));
        let whole = view.weight();
        rows.retain(|(_, _, cost)| {
            let weight = if self.shows_total {
                cost.total
            } else {
                cost.own
            };
            (self.shows_total || cost.samples > 0)
                && weight as f64 * 100.0 >= whole as f64 * self.least_percent
        });
        let labels = |who: &Who<'_>, place: &Place<'_>| {
            let labels = self.sort.columns.iter().map(|&key| label(key, who, place));
            let mark = who.is_still_waiting.then(|| "still waiting".to_owned());
            labels.chain(mark).collect::<Vec<_>>()
        };
        match self.sort.order {
            Key::Total => rows.sort_by_key(|(_, _, cost)| Reverse(cost.total)),
            Key::Name => rows.sort_by_cached_key(|(who, place, _)| labels(who, place)),
            _ => {}
        }
        let amount = if view.unit() == Unit::Nanoseconds {
            "Self time"
        } else {
            "Self count"
        };
        let has_latency = rows
            .iter()
            .any(|(_, _, cost)| cost.mean_latency().is_some());
        let figures: [(_, _, Figure<'_>); 5] = [
            (true, "Self", &|cost| grid::percent(cost.own, whole)),
            (self.shows_total, "Total", &|cost| {
                grid::percent(cost.total, whole)
            }),
            (true, amount, &|cost| view.unit().format(cost.own)),
            (true, "Samples", &|cost| cost.samples.to_string()),
            (has_latency, "Mean latency", &|cost| {
                (cost.mean_latency()).map_or_else(|| "-".to_owned(), |mean| format!("{mean:.1}"))
            }),
        ];
        let figures = || figures.iter().filter(|(is_shown, ..)| *is_shown);
        let mut columns: Vec<_> = figures()
            .map(|&(_, title, _)| (title, Align::Right))
            .collect();
        columns.extend(self.sort.columns.iter().map(|&key| heading(key)));
        if rows.iter().any(|(who, ..)| who.is_still_waiting) {
            columns.push(("At the end", Align::Left));
        }
        // Most rows of a long table have the figures of the one above.
        let (mut above, mut texts) = (None, Vec::new());
        let rows = rows.iter().map(|(who, place, cost)| {
            if above.replace(cost) != Some(cost) {
                texts = figures().map(|(_, _, figure)| figure(cost)).collect();
            }
            let mut row: Vec<_> = texts.iter().cloned().chain(labels(who, place)).collect();
            row.resize(columns.len(), String::new());
            row
        });
        grid::write(out, &columns, rows, self.room)
    }

    fn who<'a>(&self, stack: Stack<'a>) -> Who<'a> {
        let (thread, event) = (stack.thread(), stack.event());
        Who {
            comm: self.part(Key::Comm, thread.name()),
            pid: self.part(Key::Pid, thread.pid()),
            tid: self.part(Key::Tid, thread.tid()),
            cpu: stack.cpu(),
            pmu: self.part(Key::Pmu, event.and_then(|event| event.pmu())),
            address: stack.data_address(),
            mapping: stack.data_mapping(),
            level: stack.memory_level(),
            latency: self.part(Key::Latency, stack.latency().and_then(u64::checked_ilog2)),
            is_still_waiting: stack.is_still_waiting(),
        }
    }

    fn place<'a>(&self, frame: &'a Frame) -> Option<Place<'a>> {
        let is_hidden = (frame.is_inlined() && !self.shows_inlined)
            || (self.hides_scheduler && is_scheduler(frame));
        (!is_hidden).then(|| Place {
            function: self.part(Key::Function, frame.function()),
            module: self.part(Key::Module, (frame.module().name(), frame.module().path())),
            line: self.part(Key::Line, frame.file().zip(frame.line())),
        })
    }

    fn part<T: Default>(&self, column: Key, value: T) -> T {
        if self.sort.has(column) {
            value
        } else {
            T::default()
        }
    }
}

fn is_scheduler(frame: &Frame) -> bool {
    frame.module().kind() == ModuleKind::Kernel
        && frame
            .function()
            .trim_start_matches('_')
            .starts_with("schedule")
}

fn heading(key: Key) -> (&'static str, Align) {
    match key {
        Key::Module => ("Module", Align::Left),
        Key::Line => ("Line", Align::Left),
        Key::Comm => ("Thread", Align::Left),
        Key::Pid => ("PID", Align::Right),
        Key::Tid => ("TID", Align::Right),
        Key::Cpu => ("CPU", Align::Right),
        Key::Pmu => ("PMU", Align::Left),
        Key::Address => ("Data address", Align::Right),
        Key::Mapping => ("Data mapping", Align::Left),
        Key::Level => ("Memory level", Align::Left),
        Key::Latency => ("Latency", Align::Right),
        _ => ("Function", Align::Name),
    }
}

fn label(key: Key, who: &Who<'_>, place: &Place<'_>) -> String {
    match key {
        Key::Module => place.module.0.to_owned(),
        Key::Line => place.line.map_or_else(
            || "[no line]".to_owned(),
            |(file, line)| format!("{file}:{line}"),
        ),
        Key::Comm => who.comm.to_owned(),
        Key::Pid => who.pid.cast_signed().to_string(),
        Key::Tid => who.tid.cast_signed().to_string(),
        Key::Cpu => or_unknown(who.cpu),
        Key::Pmu => or_unknown(who.pmu),
        Key::Address => or_unknown(who.address.map(|address| format!("{address:#x}"))),
        Key::Mapping => or_unknown(who.mapping),
        Key::Level => or_unknown(who.level),
        Key::Latency => or_unknown(
            who.latency
                .map(|bit| format!("{}-{}", 1_u64 << bit, u64::MAX >> (63 - bit))),
        ),
        _ => place.function.to_owned(),
    }
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "[unknown]".to_owned(), |value| value.to_string())
}

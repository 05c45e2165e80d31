//! Self and total cost, by function or by other columns.

use std::cmp::Reverse;
use std::io::{self, Write};

use perfev_profile::{Frame, ModuleKind, Thread, Unit, View};

use super::grid::{self, Align};
use super::sort::{Key, Sort};

/// What a row stands for. Parts that are not columns stay empty, and so split no rows.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Who<'a> {
    comm: &'a str,
    pid: u32,
    tid: u32,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Place<'a> {
    function: &'a str,
    /// The path keeps two binaries of one name apart.
    module: (&'a str, &'a str),
    line: Option<(&'a str, u32)>,
}

pub struct Table {
    pub sort: Sort,
    pub shows_inlined: bool,
    /// Every wait ends in the scheduler, so its caller says more.
    pub hides_scheduler: bool,
    pub limit: usize,
}

impl Table {
    pub fn write(&self, out: &mut impl Write, view: &View<'_>) -> io::Result<()> {
        let mut rows = view.group_by(|thread| self.who(thread), |frame| self.place(frame));
        let labels = |who: &Who<'_>, place: &Place<'_>| {
            self.sort
                .columns
                .iter()
                .map(|&key| label(key, who, place))
                .collect::<Vec<_>>()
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
        let mut columns = ["Self", "Total", amount, "Samples"]
            .map(|title| (title, Align::Right))
            .to_vec();
        columns.extend(self.sort.columns.iter().map(|&key| heading(key)));

        let whole = view.weight();
        let rows = rows.iter().map(|(who, place, cost)| {
            let shares = [
                grid::percent(cost.own, whole),
                grid::percent(cost.total, whole),
            ];
            let amounts = [
                grid::weight(cost.own, view.unit()),
                cost.samples.to_string(),
            ];
            shares
                .into_iter()
                .chain(amounts)
                .chain(labels(who, place))
                .collect()
        });
        grid::write(out, &columns, rows, self.limit)
    }

    fn who<'a>(&self, thread: &'a Thread) -> Who<'a> {
        Who {
            comm: self.part(Key::Comm, thread.name()),
            pid: self.part(Key::Pid, thread.pid()),
            tid: self.part(Key::Tid, thread.tid()),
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
        _ => ("Function", Align::Left),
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
        _ => place.function.to_owned(),
    }
}

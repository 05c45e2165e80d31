//! Which samples to show.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Result, ensure};
use perfev::CpuSet;
use perfev_data::record::SampleFlag;
use perfev_profile::{Event, Frame, FunctionPattern, Selection, Thread, View};

use super::source::Input;
use super::window::Window;
use crate::lists::{Ids, Names};
use crate::terminal::escape;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only this event, named with or without its modifiers
    #[arg(short, long, value_name = "EVENT")]
    pub event: Option<String>,
    /// Only these processes
    #[arg(short, long, value_name = "PIDS")]
    pid: Vec<Ids>,
    /// Only these threads
    #[arg(short, long, value_name = "TIDS")]
    tid: Vec<Ids>,
    /// Only threads with these names
    #[arg(short, long, alias = "comms", value_name = "NAMES")]
    comm: Vec<Names>,
    /// Only this time, in seconds as `script` prints them, or from the start: +1.5,+3
    #[arg(long, value_name = "FROM,TO")]
    time: Option<Window>,
    /// Only samples on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<CpuSet>,
    /// Only samples in these binaries, by name or path
    #[arg(short = 'd', long, alias = "dsos", value_name = "NAMES")]
    module: Vec<Names>,
    /// Only samples in these functions themselves
    #[arg(short = 'S', long, alias = "symbols", value_name = "FUNCTIONS")]
    function: Vec<Functions>,
    /// Only samples in these functions or in what they call
    #[arg(long, value_name = "FUNCTIONS")]
    under: Vec<Functions>,
}

#[derive(Clone, Debug)]
struct Functions(Vec<FunctionPattern>);

impl FromStr for Functions {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let functions: Vec<_> = FunctionPattern::list(text).collect();
        (!functions.is_empty())
            .then_some(Self(functions))
            .ok_or("the list is empty")
    }
}

fn has_function(lists: &[Functions], frame: &Frame) -> bool {
    let mut functions = lists.iter().flat_map(|list| &list.0);
    lists.is_empty() || functions.any(|function| function.matches(frame))
}

impl Filter {
    pub fn is_given(&self) -> bool {
        let by_code = self.narrows_innermost() || self.narrows_callers();
        self.event.is_some() || self.narrows_threads() || self.narrows_records() || by_code
    }

    fn narrows_threads(&self) -> bool {
        !(self.pid.is_empty() && self.tid.is_empty() && self.comm.is_empty())
    }

    pub fn narrows_records(&self) -> bool {
        self.time.is_some() || self.cpu.is_some()
    }

    pub fn narrows_innermost(&self) -> bool {
        !(self.module.is_empty() && self.function.is_empty())
    }

    pub fn narrows_callers(&self) -> bool {
        !self.under.is_empty()
    }

    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        (self.pid.is_empty() || Ids::all(&self.pid).any(|pid| pid == thread.pid()))
            && (self.tid.is_empty() || Ids::all(&self.tid).any(|tid| tid == thread.tid()))
            && (self.comm.is_empty()
                || Names::all(&self.comm).any(|name| name == thread.name().trim()))
    }

    pub fn keeps_innermost(&self, frame: &Frame) -> bool {
        let is_its = |name| name == frame.module().name() || name == frame.module().path();
        (self.module.is_empty() || Names::all(&self.module).any(is_its))
            && has_function(&self.function, frame)
    }

    pub fn keeps_what_is_under(&self, frame: &Frame) -> bool {
        has_function(&self.under, frame)
    }

    /// The function that the filters name, if they name only one.
    pub fn only_function(&self) -> Option<&FunctionPattern> {
        let mut functions = self
            .function
            .iter()
            .chain(&self.under)
            .flat_map(|list| &list.0);
        functions.next().filter(|_| functions.next().is_none())
    }

    /// The filters that apply while reading. Refuses those that the recording cannot answer.
    pub fn selection(&self, input: &Input) -> Result<Selection> {
        let events = input.metadata().events().iter();
        self.events(&events.map(|event| event.name()).collect::<Vec<_>>())?;
        let mut selection = Selection::new();
        if let Some(window) = self.time {
            input.require(SampleFlag::TIME, "--time")?;
            selection = window.narrow(selection);
        }
        if let Some(cpus) = &self.cpu {
            input.require(SampleFlag::CPU, "--cpu")?;
            selection = selection.cpus(cpus.iter());
        }
        Ok(selection)
    }

    /// The filters that apply afterwards.
    pub fn narrow<'a>(&self, mut view: View<'a>) -> View<'a> {
        if self.narrows_threads() {
            view = view.filter(|thread| self.keeps_thread(thread));
        }
        if self.narrows_innermost() {
            view = view.filter_inside(|frame| self.keeps_innermost(frame));
        }
        if self.narrows_callers() {
            view = view.filter_under(|frame| self.keeps_what_is_under(frame));
        }
        view
    }

    pub fn nothing_passes(&self, recorded: Option<RangeInclusive<u64>>) -> String {
        let hints = [
            (self.time.is_some(), &*Window::hint(recorded)),
            (
                self.narrows_threads(),
                "`report --sort pid,tid,comm` lists the threads",
            ),
            (self.cpu.is_some(), "`report --sort cpu` lists the CPUs"),
            (
                !self.module.is_empty(),
                "`report --sort module` lists the binaries",
            ),
            (
                !self.function.is_empty(),
                "--under also keeps the samples in what a function calls",
            ),
        ];
        let hints = hints
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, hint)| format!("; {hint}"));
        format!(
            "the recording has no samples that pass the filters{}",
            hints.collect::<String>()
        )
    }

    /// Whether each of these events is wanted. An exact name wins over the same name with modifiers.
    pub fn events(&self, names: &[&str]) -> Result<Vec<bool>> {
        let Some(wanted) = self.event.as_deref() else {
            return Ok(vec![true; names.len()]);
        };
        let is_named = |name: &str| name == wanted || Event::new(name).name_without_pmu() == wanted;
        let is_exact = names.iter().any(|name| is_named(name));
        let kept: Vec<_> = names
            .iter()
            .map(|&name| is_named(name) || (!is_exact && is_variant(name, wanted)))
            .collect();
        ensure!(
            kept.contains(&true),
            "the recording has no event `{wanted}`; it has {}",
            escape(&names.join(", "))
        );
        Ok(kept)
    }
}

/// Whether `name` is `wanted:u`, `wanted/period=1/` or `cpu_core/wanted/`.
fn is_variant(name: &str, wanted: &str) -> bool {
    let in_pmu = name.split_once('/').map(|(_, terms)| terms);
    [Some(name), in_pmu].into_iter().flatten().any(|name| {
        name.strip_prefix(wanted)
            .is_some_and(|rest| rest.starts_with([':', '/', ',']))
    })
}

#[cfg(test)]
mod tests {
    use super::is_variant;

    #[test]
    fn modifiers_and_pmus_do_not_hide_an_event() {
        for name in [
            "cycles:ppp",
            "cycles/period=9/",
            "cpu_atom/cycles/",
            "cpu_core/cycles:ppp/",
        ] {
            assert!(is_variant(name, "cycles"), "{name}");
        }
        assert!(!is_variant("ref-cycles:u", "cycles") && !is_variant("cycles-t", "cycles"));
    }
}

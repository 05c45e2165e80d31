//! `perfev report`: cost by function, call trees, waiting time, and the formats of other tools.

pub mod filter;
pub mod format;
pub mod grid;
pub mod output;
mod sched;
mod sort;
pub mod source;
mod table;
mod tree;
pub mod views;
mod window;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use perfev_profile::{Frame, FunctionPattern, Profile, Profiler, View};

use self::filter::Filter;
use self::format::{Encoding, Format};
use self::grid::Size;
use self::output::Output;
use self::sort::{Key, Sort};
use self::source::{Input, Source};
use self::table::Table;
use self::tree::{CallGraph, Tree};
use crate::exit;
use crate::terminal::escape;

const EXAMPLES: &str = "\
Examples:
  perfev report                          Cost by function, from perf.data
  perfev report --sort total --limit 20  The costliest functions, with all that they call
  perfev report --callers malloc         Who calls it
  perfev report --time +2,+3 --tree      The call tree of the third second
  perfev report -o flame.svg             A flame graph
  perfev report -o profile.pb.gz         For `go tool pprof`
  perfev report --sched                  Waiting time, after `perfev record --off-cpu`";

/// `-g` draws the trees of at most this many functions, unless `--limit` says otherwise.
const GRAPHS: usize = 30;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("trees").args(["tree", "callers", "callees"])
    .conflicts_with_all(["sort", "sched", "limit", "call_graph"]))]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
    /// What to write [default: by the output's extension, or else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Show who calls this function; its path and template arguments may be left out
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Show what this function calls
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,
    /// Show the whole call tree
    #[arg(long)]
    tree: bool,
    /// A table's order and columns, such as `total` or `comm,function`
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',', value_parser = sort::KeyParser)]
    sort: Vec<Key>,
    #[command(flatten)]
    size: Size,
    /// Leave out rows and branches below this share [default: 0; in trees 0.5]
    #[arg(long, value_name = "PERCENT", value_parser = tree::percentage)]
    percent_limit: Option<f64>,
    /// Show each thread's running, preempted and blocked time
    #[arg(long, conflicts_with_all = ["off_cpu", "sort", "event", "cpu", "module", "function", "under"])]
    sched: bool,
    /// Weigh stacks by the time that threads were blocked in them
    #[arg(long, conflicts_with_all = ["event", "cpu"])]
    off_cpu: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    perfs: PerfsFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "As in perf")]
struct PerfsFlags {
    /// Order by total cost
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Self cost only, which needs no unwinding
    #[arg(long)]
    no_children: bool,
    /// Follow the table with each function's tree: none, caller or callee, and a percentage
    #[arg(short = 'g', long, value_name = "HOW", num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<CallGraph>,
    /// perfev has no other interface
    #[arg(long, hide = true)]
    stdio: bool,
    /// The table always has that column
    #[arg(short = 'n', long, hide = true)]
    show_nr_samples: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = Report::new(args).map_err(exit::usage)?;
    let mut input = args.source.open()?;
    let profile = report.read(&mut input)?;
    let outcome = if args.sched {
        report.write_timelines(&profile, &input)
    } else {
        report.write_stacks(&profile, &input)
    };
    // Exiting frees it sooner.
    std::mem::forget(profile);
    input.finish(outcome)
}

/// The arguments, checked and with their defaults filled in.
struct Report<'a> {
    args: &'a Args,
    encoding: Encoding,
    table: Table,
    /// The function of `--callers` or `--callees`.
    root: Option<FunctionPattern>,
    graph: Option<CallGraph>,
}

impl<'a> Report<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let encoding = Encoding::choose(args.format, args.output.path())?;
        let is_text = encoding.format == Format::Table;
        let root = args.callers.as_ref().or(args.callees.as_ref());
        let graph = args.perfs.call_graph.filter(|graph| !graph.is_none);
        if !is_text {
            ensure!(
                !args.sched,
                "--sched writes only a table; --off-cpu gives waiting stacks in any format"
            );
            ensure!(
                args.sort.is_empty() && !args.size.is_given() && args.percent_limit.is_none(),
                "--sort, --limit, --width and --percent-limit apply only to --format table"
            );
            ensure!(
                root.is_none() && !args.tree && graph.is_none() && !args.source.header,
                "trees and --header are text; in other formats, --under FUNCTION keeps a function's stacks"
            );
        }
        ensure!(
            encoding.format != Format::Pprof || !args.output.is_terminal(),
            "pprof is a binary format; name a file with -o"
        );
        args.output.check(args.source.path())?;
        let order = if args.perfs.children {
            Key::Total
        } else {
            Key::Own
        };
        Ok(Self {
            args,
            encoding,
            table: Table {
                sort: Sort::new(&args.sort, order)?,
                shows_inlined: args.source.symbols.shows_inlined(!is_text),
                shows_total: !args.perfs.no_children,
                hides_scheduler: args.off_cpu,
                least_percent: args.percent_limit.unwrap_or(0.0),
                room: args.size.room(&args.output),
            },
            root: root.map(|name| FunctionPattern::new(name)),
            graph,
        })
    }

    fn read(&self, input: &mut Input) -> Result<Profile> {
        let (args, table) = (self.args, &self.table);
        let options = (args.source.symbols.options(input))
            .debug_info(table.shows_inlined || table.sort.has(Key::Line))
            .callers(self.needs_callers())
            .keep_samples(self.encoding.format == Format::Firefox);
        let mut profiler = Profiler::new(options);
        profiler.select(args.filter.selection(input)?);
        for (key, split, field) in table.sort.splits() {
            input.require(field, &format!("--sort {key}"))?;
            profiler.split_by(split);
        }
        if table.sort.is_about_data() {
            profiler.split_by(perfev_profile::Split::Latency);
        }
        if !self.needs_callers() {
            input.skip_stacks();
        }
        Ok(input.profile(profiler))
    }

    fn needs_callers(&self) -> bool {
        let args = self.args;
        let is_plain_table = self.encoding.format == Format::Table
            && !args.tree
            && self.root.is_none()
            && self.graph.is_none();
        let is_self_only = is_plain_table && !self.table.shows_total && !args.off_cpu;
        !args.sched && (!is_self_only || args.filter.narrows_callers())
    }

    fn write_text(
        &self,
        input: &Input,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.args.output.write(|out| {
            self.encoding.write(out, |out| {
                if self.args.source.header {
                    input.write_header(out)?;
                }
                text(out)
            })
        })
    }

    fn write_timelines(&self, profile: &Profile, input: &Input) -> Result<()> {
        ensure!(!profile.timelines().is_empty(), views::NO_SWITCHES);
        let filter = &self.args.filter;
        let timelines = profile.timelines().iter().filter(|timeline| {
            let time =
                timeline.running() + timeline.preempted().total() + timeline.blocked().total();
            filter.keeps_thread(timeline.thread()) && !(filter.narrows_records() && time.is_zero())
        });
        let timelines: Vec<_> = timelines.collect();
        ensure!(
            !timelines.is_empty(),
            filter.nothing_passes(profile.recorded_times())
        );
        self.write_text(input, |out| {
            sched::write(out, timelines, profile.loss(), self.table.room)
        })
    }

    fn write_stacks(&self, profile: &Profile, input: &Input) -> Result<()> {
        let args = self.args;
        args.source.symbols.print_warnings(profile.warnings());
        let views = views::choose(profile, &args.filter, args.off_cpu)?;
        if let Some(root) = &self.root {
            views::require_function(&views, root)?;
        }
        views::advise_on_cut_stacks(profile);
        if self.encoding.format == Format::Table {
            return self.write_text(input, |out| {
                for (number, view) in views.iter().enumerate() {
                    let gap = if number == 0 { "" } else { "\n" };
                    writeln!(out, "{gap}{}: {}", escape(view.name()), view.summary())?;
                    if let Some(shares) = views::shares_of_pmus(profile, view) {
                        writeln!(out, "{shares}; `--sort pmu,function` tells them apart")?;
                    }
                    writeln!(out)?;
                    self.write_view(out, view)?;
                }
                Ok(())
            });
        }
        views::note_omissions(profile, &views);
        args.output.write(|out| {
            self.encoding.write(out, |out| match self.encoding.format {
                Format::Folded => views[0].write_folded(out),
                Format::Pprof => views[0].write_pprof_uncompressed(out),
                Format::Firefox => views[0].write_firefox(out),
                _ => views[0].write_flame_graph(out),
            })
        })
    }

    fn write_view(&self, out: &mut dyn Write, view: &View<'_>) -> io::Result<()> {
        if let Some(root) = &self.root {
            let is_callers = self.args.callers.is_some();
            return self.write_tree_around(out, view, is_callers, |frame| root.matches(frame));
        }
        if self.args.tree {
            let nodes = view.call_tree(self.least(view.weight()))?;
            return self.tree(&nodes, view, true).write(out);
        }
        self.table.write(out, view)?;
        let Some(graph) = self.graph else {
            return Ok(());
        };
        let is_callers = !graph.is_from_caller.unwrap_or(self.table.shows_total);
        let mut functions = view.functions();
        let cost = |function: &perfev_profile::Function<'_>| match self.table.shows_total {
            true => function.cost.total,
            false => function.cost.own,
        };
        functions.retain(|function| cost(function) >= self.least(view.weight()).max(1));
        functions.sort_by_key(|function| std::cmp::Reverse(cost(function)));
        let shown = self
            .args
            .size
            .limit
            .map_or(GRAPHS, |_| self.table.room.rows);
        for function in functions.iter().take(shown) {
            let is_it = |frame: &Frame| {
                frame.function() == function.name && frame.module() == function.module
            };
            let stacks = match self.table.shows_total {
                true => view.clone(),
                false => view.clone().filter_inside(is_it),
            };
            let least = self.least(view.weight());
            let nodes = match is_callers {
                true => stacks.callers(is_it, least)?,
                false => stacks.callees(is_it, least)?,
            };
            writeln!(out)?;
            self.tree(&nodes, view, !is_callers).write(out)?;
        }
        Ok(())
    }

    /// Its threshold is a share of the function, so that a small one has branches too.
    fn write_tree_around(
        &self,
        out: &mut dyn Write,
        view: &View<'_>,
        is_callers: bool,
        is_root: impl Fn(&Frame) -> bool,
    ) -> io::Result<()> {
        let least = self.least(view.clone().filter_under(&is_root).weight());
        let (nodes, meaning) = match is_callers {
            true => (
                view.callers(is_root, least)?,
                "Below each function are its callers.",
            ),
            false => (
                view.callees(is_root, least)?,
                "Below each function is what it calls.",
            ),
        };
        writeln!(out, "{meaning}\n")?;
        self.tree(&nodes, view, !is_callers).write(out)
    }

    fn least(&self, whole: u64) -> u64 {
        let percent = self
            .graph
            .and_then(|graph| graph.threshold)
            .or(self.args.percent_limit);
        (whole as f64 * percent.unwrap_or(tree::THRESHOLD) / 100.0).ceil() as u64
    }

    fn tree<'t>(
        &self,
        nodes: &'t [perfev_profile::TreeNode<'t>],
        view: &View<'_>,
        has_self: bool,
    ) -> Tree<'t> {
        Tree {
            nodes,
            whole: view.weight(),
            has_self,
            width: self.args.size.width(&self.args.output, tree::WIDTH),
        }
    }
}

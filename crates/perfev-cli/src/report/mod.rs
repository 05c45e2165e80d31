//! `perfev report`: cost by function, waiting time, and the formats of other tools.

pub mod filter;
mod flamegraph;
mod grid;
pub mod output;
mod sched;
mod sort;
pub mod source;
mod table;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use perfev_profile::{Profile, Profiler, View};

use self::filter::Filter;
use self::output::Output;
use self::sort::{Key, Sort};
use self::source::{Input, News, Source};
use self::table::Table;
use crate::exit;
use crate::progress::Progress;
use crate::terminal::{escape, note, warning};

const EXAMPLES: &str = "\
Examples:
  perfev report                          Cost by function, from perf.data
  perfev report --sort total --limit 20  The costliest functions, with all that they call
  perfev report -o flame.svg             A flame graph
  perfev report -o profile.pb.gz         For `go tool pprof`
  perfev report --sched                  Waiting time, after `perfev record --off-cpu`";

const ROWS_ON_A_TERMINAL: usize = 30;
const NO_SWITCHES: &str =
    "the recording has no context switches; make it with `perfev record --off-cpu`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Self and total cost
    Table,
    /// One line for each stack (.folded)
    Folded,
    /// An interactive picture for a browser (.svg)
    #[value(alias = "svg")]
    Flamegraph,
    /// For `go tool pprof` (.pprof, .pb.gz)
    Pprof,
    /// For profiler.firefox.com (.json)
    Firefox,
}

impl Format {
    fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy();
        let endings = [
            (".folded", Self::Folded),
            (".svg", Self::Flamegraph),
            (".pprof", Self::Pprof),
            (".pb.gz", Self::Pprof),
            (".json", Self::Firefox),
        ];
        endings
            .into_iter()
            .find_map(|(ending, format)| name.ends_with(ending).then_some(format))
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
    /// What to write [default: by the output's extension, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// A table's order and columns, such as `total` or `comm,function`
    #[arg(short, long, value_enum, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<Key>,
    /// Rows for each table; 0 is all [default: 30 on a terminal, or else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show each thread's running, preempted and blocked time
    #[arg(long, conflicts_with_all = ["off_cpu", "sort", "event"])]
    sched: bool,
    /// Weigh stacks by the time that threads were blocked in them
    #[arg(long, conflicts_with = "event")]
    off_cpu: bool,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = Report::new(args).map_err(exit::usage)?;
    let mut input = args.source.open()?;
    let events = args.filter.events(input.metadata())?;
    let profile = report.read(&mut input)?;
    let outcome = if args.sched {
        report.write_timelines(&profile)
    } else {
        report.write_stacks(&profile, &events)
    };
    input.finish(outcome)
}

/// The arguments, checked and with their defaults filled in.
struct Report<'a> {
    args: &'a Args,
    format: Format,
    table: Table,
}

impl<'a> Report<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let format = args
            .format
            .or_else(|| Format::of_path(args.output.path()?))
            .unwrap_or(Format::Table);
        if format != Format::Table {
            ensure!(
                !args.sched,
                "--sched writes only a table; --off-cpu gives waiting stacks in any format"
            );
            ensure!(
                args.sort.is_empty() && args.limit.is_none(),
                "--sort and --limit apply only to --format table"
            );
        }
        ensure!(
            format != Format::Pprof || !args.output.is_terminal(),
            "pprof is a binary format; name a file with -o"
        );
        args.output.check(&args.source.input)?;
        let limit = match args.limit {
            None if args.output.is_terminal() => ROWS_ON_A_TERMINAL,
            None | Some(0) => usize::MAX,
            Some(rows) => rows,
        };
        let sort = Sort::new(&args.sort)?;
        let shows_inlined = args.source.shows_inlined(format != Format::Table);
        Ok(Self {
            args,
            format,
            table: Table {
                sort,
                shows_inlined,
                hides_scheduler: args.off_cpu,
                limit,
            },
        })
    }

    fn read(&self, input: &mut Input) -> Result<Profile> {
        let options = self.args.source.options(input.metadata());
        let needs_dwarf = self.table.shows_inlined || self.table.sort.has(Key::Line);
        let mut profiler = Profiler::new(
            options
                .debug_info(needs_dwarf)
                .keep_samples(self.format == Format::Firefox),
        );
        if input.samples_the_kernel() && !self.args.sched {
            profiler.preload_kernel_symbols();
        }
        input.read(
            &mut profiler,
            true,
            |profiler, news| match news {
                News::Event(event) => drop(profiler.add_event(event)),
                News::BuildId(build_id) => profiler.add_build_id(build_id.path(), build_id.id()),
            },
            |profiler, entry| {
                profiler.push(entry.event_index().unwrap_or(0), &entry.record());
                Ok(())
            },
        )?;
        let mut progress = Progress::start();
        Ok(thread::scope(|scope| {
            let (done, is_done) = mpsc::channel::<()>();
            // Large debug files take a while. Progress needs a thread, but the report does not.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while is_done.recv_timeout(Duration::from_millis(250))
                    == Err(RecvTimeoutError::Timeout)
                {
                    progress.update(|| "reading symbols".to_owned());
                }
            });
            let profile = profiler.finish();
            drop(done);
            profile
        }))
    }

    fn write_timelines(&self, profile: &Profile) -> Result<()> {
        ensure!(!profile.timelines().is_empty(), NO_SWITCHES);
        let timelines = profile
            .timelines()
            .iter()
            .filter(|timeline| self.args.filter.keeps_thread(timeline.thread()));
        let timelines: Vec<_> = timelines.collect();
        ensure!(
            !timelines.is_empty(),
            "no thread passes the filters; --sched alone lists them all"
        );
        self.args.output.write(|out| {
            Ok(sched::write(
                out,
                timelines,
                profile.loss(),
                self.table.limit,
            )?)
        })
    }

    fn write_stacks(&self, profile: &Profile, events: &[bool]) -> Result<()> {
        let views = self.views(profile, events)?;
        self.args.source.print_warnings(profile.warnings());
        let (first, others) = (&views[0], &views[1..]);
        if self.format != Format::Table {
            if !others.is_empty() {
                let names: Vec<_> = others.iter().map(View::name).collect();
                note(format_args!(
                    "showing {}; -e chooses another: {}",
                    escape(first.name()),
                    escape(&names.join(", "))
                ));
            }
            if !profile.loss().is_none() {
                warning(profile.loss());
            }
        }
        match self.format {
            Format::Table => self.args.output.write(|out| {
                for (number, view) in views.iter().enumerate() {
                    let gap = if number == 0 { "" } else { "\n" };
                    writeln!(
                        out,
                        "{gap}{}: {}\n",
                        escape(view.name()),
                        self.summary(view, profile)
                    )?;
                    self.table.write(out, view)?;
                }
                Ok(())
            }),
            Format::Flamegraph => {
                let svg =
                    flamegraph::draw(first, &self.summary(first, profile), self.args.off_cpu)?;
                self.args.output.write(|out| Ok(out.write_all(&svg)?))
            }
            Format::Folded => self.args.output.write(|out| Ok(first.write_folded(out)?)),
            Format::Pprof => self.args.output.write(|out| Ok(first.write_pprof(out)?)),
            Format::Firefox => self.args.output.write(|out| Ok(first.write_firefox(out)?)),
        }
    }

    /// The views that have samples, at least one, with the best default first.
    fn views<'p>(&self, profile: &'p Profile, events: &[bool]) -> Result<Vec<View<'p>>> {
        let filter = &self.args.filter;
        let mut views = if self.args.off_cpu {
            let view = profile.off_cpu().context(NO_SWITCHES)?;
            if !profile.events().any(|event| event.fires_at_switch()) {
                warning(
                    "the recording has no stacks at its context switches; these need root, CAP_PERFMON or kernel.perf_event_paranoid <= 1",
                );
            }
            vec![view]
        } else {
            // An event that a stream added late is in no filter's list.
            let is_wanted =
                |index: usize| events.get(index).copied().unwrap_or(filter.event.is_none());
            let mut wanted: Vec<_> = profile
                .events()
                .enumerate()
                .filter(|&(index, _)| is_wanted(index))
                .collect();
            wanted.sort_by_key(|(_, event)| event.fires_at_switch());
            wanted
                .into_iter()
                .map(|(index, _)| profile.view(index))
                .collect()
        };
        views.retain(|view| view.samples() > 0);
        match &filter.event {
            _ if !views.is_empty() => {}
            _ if self.args.off_cpu => bail!("no thread ever blocked ({})", profile.loss()),
            Some(event) => bail!(
                "the recording has no samples of {event} ({})",
                profile.loss()
            ),
            None if profile.timelines().is_empty() => {
                bail!("the recording has no samples ({})", profile.loss())
            }
            None => bail!(
                "the recording has no samples ({}); --sched shows its context switches",
                profile.loss()
            ),
        }
        if filter.narrows_threads() {
            let narrowed = views
                .into_iter()
                .map(|view| view.filter(|thread| filter.keeps_thread(thread)));
            views = narrowed.filter(|view| view.samples() > 0).collect();
            ensure!(
                !views.is_empty(),
                "no sample passes the filters; `--sort pid,tid,comm` lists the threads"
            );
        }
        Ok(views)
    }

    fn summary(&self, view: &View<'_>, profile: &Profile) -> String {
        let what = if self.args.off_cpu {
            "blocked span"
        } else {
            "sample"
        };
        let plural = if view.samples() == 1 { "" } else { "s" };
        let total = grid::weight(view.weight(), view.unit());
        let summary = format!(
            "{} {what}{plural}, {total} in total; {}",
            view.samples(),
            profile.loss()
        );
        match view
            .stacks()
            .filter(|stack| stack.is_cut())
            .map(|stack| stack.samples())
            .sum::<u64>()
        {
            0 => summary,
            cut => format!("{summary}; {cut} with a cut stack"),
        }
    }
}

//! `perfev diff`: what grew and shrank between two recordings.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use perfev_profile::{Cost, Diff, FunctionDiff, Growth, Profile, Profiler, Unit, View};

use crate::report::filter::Filter;
use crate::report::format::{Encoding, Format};
use crate::report::grid::{self, Align, Size};
use crate::report::output::Output;
use crate::report::source::{Input, Symbols};
use crate::report::views;
use crate::terminal::{escape, note};
use crate::{exit, recording};

const EXAMPLES: &str = "\
Examples:
  perfev diff                            The last two recordings
  perfev diff old.data new.data --total  With all that each function calls
  perfev diff a.data b.data --shares     Recordings of different lengths
  perfev diff -o change.svg              A flame graph, red where it grew";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording before the change
    #[arg(default_value = "perf.data.old")]
    old: PathBuf,
    /// The recording after it
    #[arg(default_value = "perf.data")]
    new: PathBuf,
    #[command(flatten)]
    output: Output,
    /// What to write: table, flamegraph or html [default: by the output's extension, or else table]
    #[arg(long, value_enum, ignore_case = true, hide_possible_values = true)]
    format: Option<Format>,
    /// Compare shares of each recording, and not amounts
    #[arg(long)]
    shares: bool,
    /// Compare total cost, and not self cost
    #[arg(long)]
    total: bool,
    /// Compare the time that threads were blocked
    #[arg(long, conflicts_with_all = ["event", "cpu"])]
    off_cpu: bool,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    symbols: Symbols,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let encoding = encoding(args).map_err(exit::usage)?;
    let mut inputs = [args.symbols.open(&args.old)?, args.symbols.open(&args.new)?];
    let is_text = encoding.format == Format::Table;
    let read = |input: &mut Input| -> Result<Profile> {
        let needs_callers = !is_text || args.total || args.off_cpu || args.filter.narrows_callers();
        let options = args.symbols.options(input).callers(needs_callers);
        let mut profiler = Profiler::new(options.debug_info(args.symbols.shows_inlined(!is_text)));
        profiler.select(args.filter.selection(input)?);
        if !needs_callers {
            input.skip_stacks();
        }
        let profile = input.profile(profiler);
        args.symbols.print_warnings(profile.warnings());
        Ok(profile)
    };
    let profiles = [read(&mut inputs[0])?, read(&mut inputs[1])?];
    let [old, new] = inputs;
    let outcome = old.finish(compare(args, encoding, &profiles));
    new.finish(outcome.map(drop))
}

fn encoding(args: &Args) -> Result<Encoding> {
    let encoding = Encoding::choose(args.format, args.output.path())?;
    ensure!(
        matches!(
            encoding.format,
            Format::Table | Format::Flamegraph | Format::Html
        ),
        "diff writes a table or a flame graph (.svg, .html)"
    );
    args.output.check(&args.old)?;
    args.output.check(&args.new)?;
    Ok(encoding)
}

/// One event in both recordings.
struct Pair<'a> {
    old: View<'a>,
    new: View<'a>,
    diff: Diff<'a>,
}

fn compare(args: &Args, encoding: Encoding, [old, new]: &[Profile; 2]) -> Result<()> {
    let [old, new] = [(old, &args.old), (new, &args.new)].map(|(profile, path)| {
        views::choose(profile, &args.filter, args.off_cpu).with_context(|| recording::name(path))
    });
    let pairs = pairs(&old?, &new?, args.shares)?;
    if encoding.format != Format::Table && pairs.len() > 1 {
        note(format_args!(
            "showing {}; -e chooses another",
            escape(pairs[0].new.name())
        ));
    }
    args.output.write(|out| {
        encoding.write(out, |out| {
            if encoding.format != Format::Table {
                return pairs[0].diff.write_flame_graph(out);
            }
            for (number, pair) in pairs.iter().enumerate() {
                out.write_all(if number == 0 { b"" } else { b"\n" })?;
                write_table(out, args, pair)?;
            }
            Ok(())
        })
    })
}

fn pairs<'a>(old: &[View<'a>], new: &[View<'a>], is_by_share: bool) -> Result<Vec<Pair<'a>>> {
    let pairs = new.iter().filter_map(|new| {
        let old = old
            .iter()
            .find(|old| modes(old.name()) == modes(new.name()))?;
        let diff = Diff::new(old.clone(), new.clone())?;
        Some(Pair {
            old: old.clone(),
            new: new.clone(),
            diff: if is_by_share { diff.by_share() } else { diff },
        })
    });
    let pairs: Vec<_> = pairs.collect();
    if pairs.is_empty() {
        let [old, new] =
            [old, new].map(|views| views.iter().map(View::name).collect::<Vec<_>>().join(", "));
        bail!(
            "the recordings share no event: the old has {old}, and the new {new}; record both with one -e"
        );
    }
    Ok(pairs)
}

/// An event's name without its precision, which changes nothing that is counted.
fn modes(name: &str) -> String {
    match name.rsplit_once(':') {
        Some((event, modifiers)) if modifiers.chars().all(|c| "ukhHGpP".contains(c)) => {
            format!("{event}:{}", modifiers.replace(['p', 'P'], ""))
        }
        _ => format!("{name}:"),
    }
}

fn write_table(
    out: &mut dyn Write,
    args: &Args,
    Pair { old, new, diff }: &Pair<'_>,
) -> io::Result<()> {
    let (unit, wholes) = (new.unit(), [old.weight(), new.weight()]);
    writeln!(out, "{}", escape(new.name()))?;
    writeln!(out, "  old: {}\n  new: {}", old.summary(), new.summary())?;
    if !args.shares {
        let whole = diff.whole();
        let noise = if whole.is_noise { ", within noise" } else { "" };
        writeln!(
            out,
            "  change: {}, {}{noise}",
            signed(whole.weight, unit),
            relative(whole, wholes[1])
        )?;
    }
    let cost = if args.total { "Total" } else { "Self" };
    writeln!(
        out,
        "\n{cost} cost by function; ~ marks a change that is within sampling noise\n"
    )?;

    let of = |cost: Cost| if args.total { cost.total } else { cost.own };
    let growth = |function: &FunctionDiff<'_>| {
        if args.total {
            function.total
        } else {
            function.own
        }
    };
    let mut functions = diff.functions();
    functions.retain(|function| of(function.old) > 0 || of(function.new) > 0);
    functions.sort_by(|a, b| {
        let [a, b] = [a, b].map(growth);
        (a.is_noise.cmp(&b.is_noise)).then(b.weight.abs().total_cmp(&a.weight.abs()))
    });
    let rows = functions.iter().map(|function| {
        let (growth, weights) = (growth(function), [function.old, function.new].map(of));
        let mut row = match args.shares {
            true => vec![
                grid::percent(weights[0], wholes[0]),
                grid::percent(weights[1], wholes[1]),
                format!("{:+.2}", growth.weight * 100.0 / wholes[1] as f64),
            ],
            false => vec![
                unit.format(weights[0]),
                unit.format(weights[1]),
                signed(growth.weight, unit),
            ],
        };
        row.extend([
            relative(growth, weights[1]),
            if growth.is_noise { "~" } else { "" }.to_owned(),
            function.module.name().to_owned(),
            function.name.to_owned(),
        ]);
        row
    });
    let mut columns = ["Old", "New", "Change", "By", ""]
        .map(|title| (title, Align::Right))
        .to_vec();
    columns.extend([("Module", Align::Left), ("Function", Align::Name)]);
    grid::write(out, &columns, rows, args.size.room(&args.output))
}

fn signed(weight: f64, unit: Unit) -> String {
    let sign = if weight < 0.0 { '-' } else { '+' };
    format!("{sign}{}", unit.format(weight.abs() as u64))
}

fn relative(growth: Growth, new: u64) -> String {
    match new as f64 - growth.weight {
        _ if new == 0 => "gone".to_owned(),
        old if old <= 0.0 => "new".to_owned(),
        old => format!("{:+.1}%", growth.weight * 100.0 / old),
    }
}

//! `perfev script`: every sample, in the layout of `perf script`.

mod fields;
mod printer;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use perfev_data::record::SampleFlag;
use perfev_profile::{Symbolizer, Tracker};

use self::fields::{Choice, Field};
use self::printer::Printer;
use crate::exit;
use crate::report::filter::Filter;
use crate::report::output::Output;
use crate::report::source::Source;
use crate::terminal::warning;

const EXAMPLES: &str = "\
Examples:
  perfev script | less
  perfev script -e page-faults -t 1234 --time +2,+2.5
  perfev script -F comm,pid,time,ip,sym --ns
  perfev script | inferno-collapse-perf";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
    /// What to print, of comm, pid, tid, cpu, time, period, event, trace, addr, weight, ip, sym,
    /// symoff and dso; +FIELD and -FIELD change the default
    #[arg(short = 'F', long, value_name = "FIELDS", allow_hyphen_values = true)]
    fields: Vec<Choice>,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Print only the sampled function, and not its callers
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print a tracepoint's fields as name=value, and not by its format
    #[arg(long)]
    raw_trace: bool,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let symbols = &args.source.symbols;
    args.output.check(args.source.path()).map_err(exit::usage)?;
    let mut input = args.source.open()?;
    for (field, flag, name) in [
        (Field::Cpu, SampleFlag::CPU, "-F cpu"),
        (Field::Addr, SampleFlag::ADDR, "-F addr"),
        (
            Field::Weight,
            SampleFlag::WEIGHT | SampleFlag::WEIGHT_STRUCT,
            "-F weight",
        ),
    ] {
        if args.fields.iter().any(|choice| choice.added.has(field)) {
            input.require(flag, name)?;
        }
    }
    let needs_callers = !args.hide_call_graph || args.filter.narrows_callers();
    if !needs_callers {
        input.skip_stacks();
    }
    let options = symbols.options(&input).callers(needs_callers);
    let has_stacks = input.metadata().events().iter().any(printer::has_stacks);
    let shows_inlined = has_stacks && symbols.shows_inlined(true);
    let mut printer = Printer::new(
        Symbolizer::new(options.clone().debug_info(shows_inlined)),
        args,
    );
    let mut tracker = Tracker::new(options);
    tracker.select(args.filter.selection(&input)?);

    args.output.write(|out| {
        if args.source.header {
            input.write_header(out)?;
        }
        // Progress would be drawn over the samples.
        input.stream(!args.output.is_terminal(), |entry| {
            tracker.push_entry(entry);
            Ok(printer.print(out, &mut tracker, entry.metadata(), Some(entry))?)
        })?;
        tracker.flush();
        Ok(printer.print(out, &mut tracker, input.metadata(), None)?)
    })?;

    symbols.print_warnings(printer.warnings());
    if !tracker.loss().is_none() {
        warning(tracker.loss());
    }
    input.finish(match (printer.has_printed(), args.filter.is_given()) {
        (true, _) => Ok(()),
        (false, true) => Err(anyhow!(args.filter.nothing_passes(tracker.times()))),
        (false, false) => Err(anyhow!(
            "the recording has no samples; `perfev dump` shows its other records"
        )),
    })
}

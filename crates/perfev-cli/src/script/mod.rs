//! `perfev script`: every sample, in the layout of `perf script`.

mod printer;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use perfev_profile::{Symbolizer, Tracker};

use self::printer::Printer;
use crate::exit;
use crate::report::filter::Filter;
use crate::report::output::Output;
use crate::report::source::{News, Source};
use crate::terminal::warning;

const EXAMPLES: &str = "\
Examples:
  perfev script | less
  perfev script -e page-faults -t 1234
  perfev script | inferno-collapse-perf";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.output.check(&args.source.input).map_err(exit::usage)?;
    let mut input = args.source.open()?;
    let events = args.filter.events(input.metadata())?;
    let options = args.source.options(input.metadata());
    let has_stacks = input.metadata().events().iter().any(printer::has_stacks);
    let symbolizer = Symbolizer::new(
        options
            .clone()
            .debug_info(has_stacks && args.source.shows_inlined(true)),
    );
    let mut printer = Printer::new(symbolizer, &args.filter, events);
    let mut tracker = Tracker::new(options);

    args.output.write(|out| {
        input.read(
            &mut tracker,
            // Progress would be drawn over the samples.
            !args.output.is_terminal(),
            |tracker, news| match news {
                News::Event(event) => drop(tracker.add_event(event)),
                News::BuildId(build_id) => tracker.add_build_id(build_id.path(), build_id.id()),
            },
            |tracker, entry| {
                tracker.push(entry.event_index().unwrap_or(0), &entry.record());
                Ok(printer.print(out, tracker, entry.metadata(), Some(entry))?)
            },
        )?;
        tracker.flush();
        Ok(printer.print(out, &tracker, input.metadata(), None)?)
    })?;

    args.source.print_warnings(printer.warnings());
    if !tracker.loss().is_none() {
        warning(tracker.loss());
    }
    let is_filtered = args.filter.event.is_some() || args.filter.narrows_threads();
    input.finish(match (printer.has_printed(), is_filtered) {
        (true, _) => Ok(()),
        (false, true) => Err(anyhow!(
            "the recording has no samples that pass the filters"
        )),
        (false, false) => Err(anyhow!(
            "the recording has no samples; `perfev dump` shows its other records"
        )),
    })
}

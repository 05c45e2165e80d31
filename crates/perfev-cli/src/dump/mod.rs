//! `perfev dump`: a recording's records, metadata or totals.

pub mod header;
mod records;
mod stats;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use perfev_data::{Entry, Mode, Order};

use crate::progress::Progress;
use crate::recording::{self, Recording};

const RECORDS_BETWEEN_PROGRESS: u32 = 8192;

const EXAMPLES: &str = "\
Examples:
  perfev dump                             Print the records of perf.data in time order
  perfev dump --json -i other.data        One JSON object for each record
  perfev dump --header                    The events, the machine and the build ids
  perfev dump --stats                     Count the records by type
  perf record -o - make | perfev dump -i -

A damaged recording prints what is whole, names the fault and exits with 1.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording, or - for standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,

    /// Print JSON: a line for each record, or one object for --header or --stats
    #[arg(short, long)]
    json: bool,

    /// Print the metadata instead of the records
    #[arg(long, conflicts_with_all = ["stats", "file_order", "all"])]
    header: bool,

    /// Print totals instead of the records
    #[arg(long, conflicts_with_all = ["file_order", "all"])]
    stats: bool,

    /// Print records as they lie in the file, not by time
    #[arg(long)]
    file_order: bool,

    /// Print the recording tool's own records too, not only the kernel's
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let needs_time_order = !(args.file_order || args.header || args.stats);
    let order = if needs_time_order {
        Order::Time
    } else {
        Order::File
    };
    let mut recording = recording::open(&args.input)?.with_order(order);
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());

    let ending;
    if args.header {
        // A sound file has all its metadata at hand. Otherwise some may lie among the records.
        let is_complete = recording.mode() == Mode::File && recording.known_fault().is_none();
        ending = if is_complete {
            Ok(())
        } else {
            visit(&mut recording, true, |_| Ok(()))?
        };
        header::print(&recording, args.json, &mut out)?;
    } else if args.stats {
        let mut totals = stats::Totals::default();
        ending = visit(&mut recording, true, |entry| {
            totals.add(entry);
            Ok(())
        })?;
        totals.print(recording.metadata(), args.json, &mut out)?;
    } else {
        let print = if args.json {
            records::print_json
        } else {
            records::print_text
        };
        ending = visit(&mut recording, !io::stdout().is_terminal(), |entry| {
            if args.all || entry.record().kind().is_kernel() {
                print(entry, &mut out)
            } else {
                Ok(())
            }
        })?;
    }
    out.flush()?;
    recording::show_warnings(&args.input, &recording);
    ending.with_context(|| recording::name(&args.input))?;
    Ok(ExitCode::SUCCESS)
}

/// Shows each record to `each`. The outer error is its own; the inner one is the recording's,
/// which should not keep what came before it from being printed.
fn visit(
    recording: &mut Recording,
    shows_progress: bool,
    mut each: impl FnMut(&Entry<'_>) -> io::Result<()>,
) -> io::Result<perfev_data::Result<()>> {
    let mut progress = Progress::start();
    loop {
        for _ in 0..RECORDS_BETWEEN_PROGRESS {
            match recording.next_entry() {
                Ok(Some(entry)) => each(&entry)?,
                Ok(None) => return Ok(Ok(())),
                Err(fault) => return Ok(Err(fault)),
            }
        }
        if shows_progress {
            recording::show_progress(&mut progress, recording);
        }
    }
}

fn kind_name(kind: perfev::record::RecordKind) -> String {
    perfev_data::kind::name(kind).map_or_else(|| kind.to_string(), str::to_owned)
}

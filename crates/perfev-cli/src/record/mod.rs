//! `perfev record`: samples a target into a perf.data file.

mod build_ids;
mod describe;
mod kernel;
mod open;
mod options;
mod output;
mod recorder;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use options::{CallGraph, Frequency};
use output::Destination;
use perfev::{Sampler, Wake};
use recorder::Recorder;

use crate::progress::Progress;
use crate::terminal;
use crate::workload::{Running, TargetArgs};

/// The longest time between two looks at the rings, the command and the signals.
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// With [`LOOK_EVERY`], this bounds what SIGKILL can cost.
const FLUSH_EVERY: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  perfev record -g -- make                   Sample a command, with call chains
  perfev record --call-graph dwarf -p 1234   A running process without frame pointers, until Ctrl-C
  perfev record -a -z -- sleep 10            Every CPU for ten seconds, compressed
  perfev record -e page-faults -c 1 -- ls    Every page fault
  perfev record --off-cpu -- ./server        Also where threads wait
  perfev record -o - -- make | perfev report -i -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Events to sample [default: cycles, or cpu-clock without a PMU]
    #[arg(short, long = "event", value_name = "EVENT,...")]
    events: Vec<String>,

    /// Samples a second, or max [default: 4000; every hit of a tracepoint or probe]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = options::frequency)]
    frequency: Option<Frequency>,

    /// Take a sample every N events; clocks count nanoseconds
    #[arg(
        short = 'c',
        long = "count",
        value_name = "N",
        conflicts_with = "frequency"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    period: Option<u64>,

    /// Record call chains by frame pointers
    #[arg(short = 'g')]
    call_chains: bool,

    /// Record call chains: fp[,FRAMES] by frame pointers, or dwarf[,BYTES] by copying the stack
    #[arg(long, value_name = "METHOD", value_parser = options::call_graph)]
    call_graph: Option<CallGraph>,

    /// Record context switches
    #[arg(long)]
    switch_events: bool,

    /// Record context switches and, where permitted, the stack at each; implies -g
    #[arg(long)]
    off_cpu: bool,

    /// Size of each CPU's ring, in pages or with a unit, as 8M [default: 512K to 4M, as limits allow]
    #[arg(short = 'm', long = "mmap-pages", value_name = "SIZE", value_parser = options::ring_bytes)]
    ring_bytes: Option<usize>,

    /// Compress with zstd, at level 1 unless given as -z=LEVEL (up to 22)
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "1", value_parser = clap::value_parser!(u8).range(1..=22))]
    compression_level: Option<u8>,

    /// The file to write, or - for standard output; an existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    fn call_graph(&self) -> Option<CallGraph> {
        let by_default = CallGraph::FramePointers { max_frames: None };
        self.call_graph
            .or((self.call_chains || self.off_cpu).then_some(by_default))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let events = open::parse_events(args)?;
    let mut destination = Destination::claim(&args.output)?;
    let workload = args.target.prepare()?;
    let mut opened = open::samplers(args, events, &workload.target()?)?;

    let metadata = describe::metadata(&opened)?;
    let cannot_write = format!("cannot write to {}", destination.name());
    let writer = destination
        .begin(metadata, args.compression_level)
        .context(cannot_write.clone())?;
    let mut recorder = Recorder::new(writer, cannot_write)?;

    let samplers = &mut opened.samplers;
    let first_caveats = samplers[0].caveats();
    first_caveats.iter().for_each(terminal::warning);
    if workload.needs_enable() {
        samplers.iter_mut().try_for_each(Sampler::enable)?;
    }
    let mut running = workload.start()?;
    destination.commit();
    if args.target.command.is_empty() {
        terminal::note("recording until Ctrl-C");
    }

    let followed = follow(samplers, &mut recorder, &mut running);
    // Even after a failure, what the rings hold is worth saving.
    let totals = recorder.finish(samplers);
    let caveats = samplers[0].caveats().into_iter();
    caveats
        .filter(|caveat| !first_caveats.contains(caveat))
        .for_each(terminal::warning);
    let outcome = followed
        .and(totals)
        .map(|totals| totals.show(&destination.name()));
    Ok(running.finish_after(outcome)?.into())
}

fn follow(samplers: &mut [Sampler], recorder: &mut Recorder, running: &mut Running) -> Result<()> {
    let mut progress = Progress::start();
    let mut next_flush = Instant::now() + FLUSH_EVERY;
    while !running.has_ended()? {
        if samplers[0].wait(Some(LOOK_EVERY))? == Wake::Ended {
            // The rings no longer block, but the command may take a moment to become a zombie.
            running.wait(Some(Instant::now() + LOOK_EVERY))?;
        }
        recorder.drain(samplers)?;
        if Instant::now() >= next_flush {
            recorder.flush()?;
            next_flush = Instant::now() + FLUSH_EVERY;
        }
        progress.update(|| format!("recording: {}", recorder.totals()));
    }
    Ok(())
}

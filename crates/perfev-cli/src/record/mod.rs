//! `perfev record`: samples a target into a perf.data file.

mod options;
mod output;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use output::{OutputArgs, RotationSignal};
use perfev::{Clock, SampleBranchFlag, SampleFlag, Wake};
use perfev_recorder::{CallGraph, Notice, Rate, Recorder, RecorderBuilder, Summary};

use crate::event_args::EventArgs;
use crate::progress::Progress;
use crate::workload::{Running, TargetArgs};
use crate::{exit, terminal};

/// The longest time between two looks at the command and the signals.
const LOOK_EVERY: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Examples:
  perfev record -g -- make                   Sample a command, with call chains
  perfev record --call-graph unwind -p 1234  A running process without frame pointers, until Ctrl-C
  perfev record -a -z -- sleep 10            Every CPU for ten seconds, compressed
  perfev record -e page-faults -c 1 -- ls    Every page fault
  perfev record --off-cpu -- ./server        Also where threads wait
  perfev record -g -p 1234 --switch-output=1h --switch-max-files 24
  perfev record -o - -- make | perfev report -i -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("event", |arg| arg.help("Events to sample [default: cycles, or cpu-clock without a PMU]")))]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    /// Samples a second, or max [default: 4000; every hit of a tracepoint or probe]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = options::frequency)]
    frequency: Option<Rate>,

    /// Take a sample every N events; clocks count nanoseconds
    #[arg(
        short = 'c',
        long = "count",
        value_name = "N",
        conflicts_with = "frequency"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    period: Option<u64>,

    /// Sample every event in user mode only
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,

    /// Sample every event in kernel mode only
    #[arg(long)]
    all_kernel: bool,

    /// Begin to sample this many milliseconds after the start
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    #[arg(value_parser = options::delay)]
    delay: Option<Duration>,

    /// Record call chains by frame pointers
    #[arg(short = 'g')]
    call_chains: bool,

    /// Record call chains: fp[,FRAMES] by frame pointers, dwarf[,BYTES] by copying the stack,
    /// unwind[,BYTES] by unwinding that copy at once, or lbr from an Intel CPU's branch records
    #[arg(long, value_name = "METHOD", value_parser = options::call_graph)]
    call_graph: Option<CallGraph>,

    /// Record each sample's data address, and where the data came from
    #[arg(short, long)]
    data: bool,

    /// Record each sample's cost, such as a load's latency
    #[arg(short = 'W', long)]
    weight: bool,

    /// Record the latest branches of any kind with each sample
    #[arg(short, long)]
    branch_any: bool,

    /// Record the latest branches of these kinds, such as any_call,u
    #[arg(
        short = 'j',
        long,
        value_name = "KIND,...",
        conflicts_with = "branch_any"
    )]
    #[arg(value_parser = options::branch_kinds)]
    branch_filter: Option<SampleBranchFlag>,

    /// Record each sample's CPU
    #[arg(long)]
    sample_cpu: bool,

    /// The clock of the times: monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = options::clock)]
    clockid: Option<Clock>,

    /// Record the count of each thread that the target starts, when it exits
    #[arg(short, long)]
    stat: bool,

    /// Record context switches
    #[arg(long)]
    switch_events: bool,

    /// Record context switches and, where permitted, the stack at each; implies -g
    #[arg(long)]
    off_cpu: bool,

    /// Size of each CPU's ring, in pages or with a unit, as 8M [default: 512K to 16M, as limits allow]
    #[arg(short = 'm', long = "mmap-pages", value_name = "SIZE", value_parser = options::ring_bytes)]
    ring_bytes: Option<usize>,

    /// Keep only the latest samples, and write them at the end and with each --switch-output
    #[arg(long)]
    overwrite: bool,

    /// Keep no copies of the sampled binaries [default: up to $PERFEV_CACHE_SIZE or 2G of them, in
    /// $PERFEV_CACHE_DIR or ~/.debug]
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,

    /// Print only errors
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    target: TargetArgs,
}

impl Args {
    /// Every setting but the target.
    fn settings(&self) -> Result<RecorderBuilder> {
        let mut settings = Recorder::builder();
        for (text, filter) in self.events.lists() {
            let events = crate::events::parse(&[text])?;
            match filter {
                None => settings.events(&events),
                Some(filter) => settings.filtered_events(&events, &filter),
            };
        }
        settings
            .inherit(!self.target.no_inherit)
            .delay(self.delay.unwrap_or_default())
            .data_addresses(self.data)
            .weights(self.weight)
            .thread_counts(self.stat)
            .switches(self.switch_events)
            .off_cpu(self.off_cpu)
            .overwrite(self.overwrite);
        if let Some(rate) = self.frequency.or(self.period.map(Rate::Period)) {
            settings.rate(rate);
        }
        if let Some(method) =
            (self.call_graph).or(self.call_chains.then_some(CallGraph::FRAME_POINTERS))
        {
            settings.call_graph(method);
        }
        if let Some(kinds) =
            (self.branch_filter).or(self.branch_any.then_some(SampleBranchFlag::ANY))
        {
            settings.branches(kinds);
        }
        if let Some(clock) = self.clockid {
            settings.clock(clock);
        }
        if let Some(bytes) = self.ring_bytes {
            settings.ring_bytes(bytes);
        }
        if !self.no_buildid_cache {
            settings.cache(options::cache().map_err(exit::usage)?);
        }
        if self.sample_cpu {
            settings.sample(SampleFlag::CPU);
        }
        if self.all_user {
            settings.only_user_mode();
        } else if self.all_kernel {
            settings.only_kernel_mode();
        }
        Ok(settings)
    }

    fn tell(&self, notices: &[Notice]) {
        for notice in notices.iter().filter(|_| !self.quiet) {
            match notice.is_warning() {
                true => terminal::warning(notice),
                false => terminal::note(notice),
            }
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut settings = args.settings()?;
    let output = args.output.claim()?;
    let destination = args.output.destination(&output);
    let workload = args.target.prepare()?;
    let signal = args.output.catch_signals()?;
    let started = settings.target(workload.target()?).start(output);
    let mut recorder = started.map_err(|error| match error {
        perfev_recorder::Error::Settings(_) => exit::usage(error),
        _ => error.into(),
    })?;
    args.tell(&recorder.take_notices());
    let mut running = workload.start()?;
    if args.target.command.is_empty() && !args.quiet {
        terminal::note("recording until Ctrl-C");
    }

    let followed = follow(args, &mut recorder, &mut running, &signal);
    // Even after a failure, what the rings hold is worth saving.
    let finished = recorder.finish();
    let outcome = followed.and_then(|()| {
        let summary = finished?;
        args.tell(summary.notices());
        if !args.quiet {
            show(&summary, &destination, args.overwrite);
        }
        Ok(())
    });
    Ok(running.finish_after(outcome)?.into())
}

fn follow(
    args: &Args,
    recorder: &mut Recorder<'_>,
    running: &mut Running,
    signal: &RotationSignal,
) -> Result<()> {
    let mut progress = (!args.quiet).then(Progress::start);
    while !running.has_ended()? {
        if recorder.poll(LOOK_EVERY)? == Wake::Ended {
            // The rings no longer block, but the command may take a moment to become a zombie.
            running.wait(Some(Instant::now() + LOOK_EVERY))?;
        }
        if signal.has_come() {
            recorder.rotate()?;
        }
        args.tell(&recorder.take_notices());
        if let Some(progress) = &mut progress {
            progress.update(|| format!("recording: {}", recorder.summary()));
        }
    }
    Ok(())
}

fn show(summary: &Summary, destination: &str, overwrites: bool) {
    if let lost @ 1.. = summary.lost() {
        // Rings that overwrite always have room, so larger ones would not help.
        let cause = match overwrites {
            true => {
                "came while the rings were being copied, or amid too many new tasks and mappings"
            }
            false => "did not fit the rings; raise -m, or take fewer samples with -F or -c",
        };
        terminal::warning(format_args!("{lost} records {cause}"));
    }
    if let discarded @ 1.. = summary.discarded() {
        terminal::warning(format_args!(
            "the PMU's driver discarded {discarded} samples that it could not attribute to an event"
        ));
    }
    if let times @ 1.. = summary.throttled() {
        terminal::warning(format_args!(
            "the kernel paused sampling {times} times for being too frequent; lower -F or raise -c"
        ));
    }
    terminal::note(format_args!("{summary}, written to {destination}"));
}

//! `perfev stat`.

mod args;
mod counters;
mod human;
mod machine;
mod output;
mod prometheus;
mod rows;
mod terms;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use args::Args;
use args::Assignment;
use counters::Counters;
use output::Output;
use rows::Tally;

use crate::exit;
use crate::progress::Progress;
use crate::workload::Running;

pub fn run(args: &Args) -> Result<ExitCode> {
    let args = &args.checked()?;
    let assignments = args.assignments()?;
    let mut output = Output::new(args);
    for remark in assignments
        .iter()
        .flat_map(|each| terms::remarks(&each.events))
    {
        output.warn(remark);
    }
    let code = match args.interval {
        Some(milliseconds) => {
            let interval = Duration::from_millis(milliseconds.into());
            count_intervals(args, &assignments, &mut output, interval)?
        }
        None => count_runs(args, &assignments, &mut output)?,
    };
    Ok(code.into())
}

/// The command starts last, so that a mistake in the flags does not run it for nothing.
fn start(
    args: &Args,
    assignments: &[Assignment],
    output: &mut Output<'_>,
) -> Result<(Counters, Running)> {
    let is_split = args.per_thread || args.per_cpu;
    let workload = match !is_split && assignments.iter().all(Assignment::is_inherited) {
        true => args.target.prepare_for_totals()?,
        false => args.target.prepare()?,
    };
    let mut counters = Counters::open(args, assignments, &workload)?;
    output.prepare(&counters)?;
    counters.enable()?;
    Ok((counters, workload.start()?))
}

fn count_runs(args: &Args, assignments: &[Assignment], output: &mut Output<'_>) -> Result<u8> {
    let mut tally = Tally::default();
    let mut code = 0;
    let mut progress = Progress::start();
    let mut count_all = || -> Result<Option<Running>> {
        for run in 1..=args.repeat {
            let (mut counters, mut running) = start(args, assignments, output)?;
            running.wait(None)?;
            counters.disable()?;
            // A run that was cut short would spoil the mean of the whole ones.
            if run == 1 || !running.is_interrupted() {
                let totals = counters.read()?;
                output.note_caveats_of(&totals);
                output.export(&counters, &totals)?;
                tally.add(counters.split(&totals)?)?;
            }
            if run == args.repeat || running.is_interrupted() {
                return Ok(Some(running));
            }
            code = last_failure(code, running.finish()?);
            progress.update(|| format!("{run} of {} runs ", args.repeat));
        }
        Ok(None)
    };
    let last = count_all();
    drop(progress);
    let printed = output.print(&tally, None);
    if let Some(running) = last? {
        code = last_failure(code, running.finish()?);
    }
    if tally.runs() < args.repeat {
        code = last_failure(exit::INTERRUPTED, code);
    }
    exit::unless_pipe_closed(printed).map(|()| code)
}

fn last_failure(earlier: u8, later: u8) -> u8 {
    if later == 0 { earlier } else { later }
}

fn count_intervals(
    args: &Args,
    assignments: &[Assignment],
    output: &mut Output<'_>,
    interval: Duration,
) -> Result<u8> {
    let (mut counters, mut running) = start(args, assignments, output)?;
    let printed = print_intervals(args, &mut counters, &mut running, output, interval);
    Ok(running.finish_after(printed)?)
}

fn print_intervals(
    args: &Args,
    counters: &mut Counters,
    running: &mut Running,
    output: &mut Output<'_>,
    interval: Duration,
) -> Result<()> {
    let mut deadline = Instant::now() + interval;
    let mut earlier = Vec::new();
    for number in 1u64.. {
        let is_last =
            running.wait(Some(deadline))? || args.interval_count.map(u64::from) == Some(number);
        if is_last {
            counters.disable()?;
        }
        let totals = counters.read()?;
        output.note_caveats_of(&totals);
        let mut latest = totals.clone();
        for (now, then) in latest.iter_mut().zip(&earlier) {
            *now = now.since(then)?;
        }
        let mut tally = Tally::default();
        tally.add(counters.split(&latest)?)?;
        output.print(&tally, Some(totals[0].elapsed()))?;
        if is_last {
            return output.export(counters, &totals);
        }
        output.export_or_warn(counters, &totals);
        earlier = totals;
        // After a pause, such as Ctrl-Z, the intervals that were missed become one long one.
        while deadline <= Instant::now() {
            deadline += interval;
        }
    }
    Ok(())
}

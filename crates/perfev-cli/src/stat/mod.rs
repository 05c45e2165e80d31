//! `perfev stat`.

mod args;
mod counters;
mod cpu_times;
mod human;
mod machine;
mod metrics;
mod output;
mod prometheus;
mod rows;
mod switching;
mod terms;
mod topology;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use args::Args;
use args::Assignment;
use counters::{Counters, Split};
use metrics::Metrics;
use output::Output;
use rows::Tally;
use switching::Switch;

use crate::progress::Progress;
use crate::workload::{self, Running};
use crate::{exit, terminal};

const NEVER_ENABLED: &str = "the events were never enabled; see -D and --control";

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut args = args.checked()?;
    let mut assignments = args.assignments()?;
    let metrics = Metrics::plan(&args, &mut assignments)?;
    args.repeat = (args.repeat).saturating_mul(metrics.as_ref().map_or(1, Metrics::runs));
    let args = &args;
    let mut session = Session {
        args,
        output: Output::new(args)?,
        switch: Switch::open(args)?,
        assignments,
        metrics,
    };
    for assignment in &session.assignments {
        terms::remarks(&assignment.events).for_each(|remark| session.output.warn(remark));
    }
    let code = match args.interval {
        Some(interval) => session.count_intervals(milliseconds(interval))?,
        None => session.count_runs()?,
    };
    Ok(code.into())
}

fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

/// What lasts from one run to the next.
struct Session<'a> {
    args: &'a Args,
    assignments: Vec<Assignment>,
    metrics: Option<Metrics>,
    output: Output<'a>,
    switch: Switch,
}

impl Session<'_> {
    /// The command starts last, so that a mistake in the flags does not run it for nothing.
    fn start(&mut self) -> Result<(Counters, Running)> {
        let args = self.args;
        if let Some(script) = &args.pre {
            let status = workload::run_in_shell(script)?;
            ensure!(status.success(), "the command of --pre failed ({status})");
        }
        let is_plain = args.split() == Split::None && !args.is_switched();
        let workload = match is_plain && self.assignments.iter().all(Assignment::is_inherited) {
            true => args.target.prepare_for_totals()?,
            false => args.target.prepare()?,
        };
        let mut counters = Counters::open(args, &self.assignments, &workload)?;
        self.output.prepare(&counters)?;
        if args.delay == 0 {
            counters.enable()?;
        }
        let mut running = workload.start()?;
        self.switch.begin(args, &mut counters, &mut running)?;
        Ok((counters, running))
    }

    fn after_run(&self) -> Result<()> {
        let status = self.args.post.as_deref().map(workload::run_in_shell);
        if let Some(status) = status.transpose()?.filter(|status| !status.success()) {
            terminal::warning(format_args!("the command of --post failed ({status})"));
        }
        Ok(())
    }

    /// Adds a run to the tally. After a signal its command may still be there.
    fn count_run(&mut self, tally: &mut Tally) -> Result<Running> {
        if let Some(metrics) = &self.metrics {
            metrics.assign(tally.runs(), &mut self.assignments);
        }
        let (mut counters, mut running) = self.start()?;
        let timeout = self.args.timeout.map(milliseconds);
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        self.switch.wait(&mut counters, &mut running, deadline)?;
        counters.disable()?;
        // A run that was cut short would spoil the mean of the whole ones.
        if tally.runs() == 0 || !running.is_interrupted() {
            let mut totals = counters.read()?;
            if totals[0].elapsed().is_zero() {
                self.output.warn(NEVER_ENABLED);
            }
            self.output.note_caveats_of(&totals);
            self.output.export(&counters, &totals)?;
            if let Some(metrics) = &mut self.metrics {
                metrics.take(&counters, &mut totals)?;
            }
            tally.add(counters.split(&totals)?)?;
            let target = &self.args.target;
            let times = running.cpu_times()?;
            let times = times.filter(|_| !target.is_attached() && !target.is_cpu_wide());
            times
                .into_iter()
                .for_each(|times| tally.add_cpu_times(times));
        }
        self.after_run()?;
        Ok(running)
    }

    fn count_runs(&mut self) -> Result<u8> {
        let repeat = self.args.repeat;
        let mut tally = Tally::default();
        let mut code = 0;
        let mut progress = Progress::start();
        let mut count_all = || -> Result<Option<Running>> {
            for run in 1..=repeat {
                let running = self.count_run(&mut tally)?;
                if run == repeat || running.is_interrupted() {
                    return Ok(Some(running));
                }
                code = last_failure(code, running.finish()?);
                progress.update(|| format!("{run} of {repeat} runs "));
            }
            Ok(None)
        };
        let last = count_all();
        drop(progress);
        if let Some(metrics) = &mut self.metrics {
            metrics.report(self.args, &mut self.output, None)?;
        }
        let printed = self.output.print(&tally, None);
        if let Some(running) = last? {
            code = last_failure(code, running.finish()?);
        }
        if tally.runs() < repeat {
            code = last_failure(exit::INTERRUPTED, code);
        }
        exit::unless_pipe_closed(printed).map(|()| code)
    }

    fn count_intervals(&mut self, interval: Duration) -> Result<u8> {
        let (mut counters, mut running) = self.start()?;
        let printed = self.print_intervals(&mut counters, &mut running, interval);
        let code = running.finish_after(printed)?;
        self.after_run().map(|()| code)
    }

    fn print_intervals(
        &mut self,
        counters: &mut Counters,
        running: &mut Running,
        interval: Duration,
    ) -> Result<()> {
        let (args, output) = (self.args, &mut self.output);
        let start = Instant::now();
        let mut deadline = start + interval;
        let mut earlier = Vec::new();
        for number in 1u64.. {
            let is_last = self.switch.wait(counters, running, Some(deadline))?
                || args.interval_count.map(u64::from) == Some(number);
            if is_last {
                counters.disable()?;
            }
            let totals = counters.read()?;
            output.note_caveats_of(&totals);
            let mut latest = totals.clone();
            for (now, then) in latest.iter_mut().zip(&earlier) {
                *now = now.since(then)?;
            }
            // The counts' own clock stands still while they are disabled.
            let time = if args.is_switched() {
                start.elapsed()
            } else {
                totals[0].elapsed()
            };
            if let Some(metrics) = &mut self.metrics {
                metrics.take(counters, &mut latest)?;
                metrics.report(args, output, Some(time))?;
            }
            let mut tally = Tally::default();
            tally.add(counters.split(&latest)?)?;
            output.print(&tally, Some(time))?;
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
}

fn last_failure(earlier: u8, later: u8) -> u8 {
    if later == 0 { earlier } else { later }
}

//! `perfev compare`.

use std::fs;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{ValueHint, value_parser};
use perfev_compare::{
    Baseline, CommandLine, CompareError, Comparison, Findings, NextRun, Obstacle,
};

use crate::progress::Progress;
use crate::workload::Signals;
use crate::{events, exit, terminal};

const EXAMPLES: &str = "\
Examples:
  perfev compare './old input' './new input'              Is the second worse than the first?
  perfev compare -e instructions,branch-misses ./a ./b    Other events
  perfev compare --save base.json './app input'           Store a baseline
  perfev compare --baseline base.json --max-increase 1 './app input'
  perfev compare --max-increase 0.5,wall-time=10 ./a ./b  Limit time too

The exit status is 3 if a limit is exceeded, and 1 if one cannot be checked.";

/// For those who write a command as they do for `stat`.
pub const QUOTE: &str = "put each command in quotes with its arguments, as in 'ls -l'";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The commands, each in quotes; the first is the reference, unless there is a baseline
    #[arg(required = true, value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    commands: Vec<String>,

    /// Events to count, in user mode [default: task-clock,page-faults,instructions,cycles]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,

    /// Name the commands, in order, for the output and the baseline
    #[arg(short, long = "name", alias = "command-name", value_name = "NAME")]
    names: Vec<String>,

    /// Exit 3 if an event grows by more; NAME=PERCENT is for one event, wall-time or peak-memory
    #[arg(long, value_name = "PERCENT,...", help_heading = "Gate")]
    max_increase: Vec<String>,

    /// Compare each command with its results in this file
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    baseline: Option<PathBuf>,

    /// Store the results in this file, beside those of other commands and machines
    #[arg(long, value_name = "FILE", help_heading = "Gate")]
    save: Option<PathBuf>,

    /// Only warn if this machine cannot count an event that has a limit
    #[arg(long, help_heading = "Gate")]
    skip_unavailable: bool,

    /// Only warn if the baseline is from another kind of machine
    #[arg(long, requires = "baseline", help_heading = "Gate")]
    accept_other_machines: bool,

    /// Run each command exactly N times
    #[arg(short, long, value_name = "N", value_parser = runs(), help_heading = "Runs")]
    #[arg(conflicts_with_all = ["min_runs", "max_runs", "time_limit"])]
    runs: Option<u32>,

    /// Run each at least N times [default: 10]
    #[arg(short, long, value_name = "N", value_parser = runs(), help_heading = "Runs")]
    min_runs: Option<u32>,

    /// Run each at most N times [default: 1000]
    #[arg(short = 'M', long, value_name = "N", value_parser = runs(), help_heading = "Runs")]
    max_runs: Option<u32>,

    /// Stop after this long, even if the answer is not clear
    #[arg(
        long,
        value_name = "SECONDS",
        default_value = "10",
        help_heading = "Runs"
    )]
    #[arg(value_parser = seconds)]
    time_limit: Duration,

    /// Run each N times first, unmeasured
    #[arg(
        short,
        long,
        value_name = "N",
        default_value_t = 1,
        help_heading = "Runs"
    )]
    warmup: u32,

    /// Run this before every run, unmeasured
    #[arg(short, long, value_name = "COMMAND", help_heading = "Runs")]
    prepare: Option<CommandLine>,

    /// Let the commands write to stderr, and do not discard their output
    #[arg(long, help_heading = "Output")]
    show_output: bool,

    /// Write JSON to this file, or with - to stdout in place of the table
    #[arg(
        long,
        alias = "export-json",
        value_name = "FILE",
        help_heading = "Output"
    )]
    json: Option<PathBuf>,

    /// Write Markdown to this file, or with - to stdout in place of the table
    #[arg(
        long,
        alias = "export-markdown",
        value_name = "FILE",
        help_heading = "Output"
    )]
    markdown: Option<PathBuf>,
}

fn runs() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(2..=Comparison::MAX_RUNS.into())
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').trim().parse().ok();
    let time = number.and_then(|number| Duration::try_from_secs_f64(number).ok());
    time.ok_or("give a number of seconds, such as 30 or 0.5")
}

impl Args {
    fn comparison(&self) -> Result<Comparison<'_>> {
        let most = self.runs.or(self.max_runs);
        let least = self.runs.or(self.min_runs);
        let least = least.unwrap_or(most.map_or(10, |most| most.min(10)));
        let mut comparison = Comparison::new()
            .runs(least, most.unwrap_or(least.max(1000)))
            .warm_up(self.warmup)
            .time_limit(self.time_limit);
        if !self.events.is_empty() {
            comparison = comparison.events(events::parse_as_typed(&self.events)?);
        }
        if !self.max_increase.is_empty() {
            let limits = self.max_increase.join(", ").parse().map_err(exit::usage)?;
            comparison = comparison.max_increase(limits);
        }
        if let Some(path) = &self.baseline {
            comparison = comparison.baseline(Baseline::open(path).map_err(explain)?);
        }
        if let Some(path) = &self.save {
            // A file that cannot be added to is found before the runs, not after them.
            if path.is_file() {
                Baseline::open(path)?;
            }
            comparison = comparison.for_baseline();
        }
        if self.skip_unavailable {
            comparison = comparison.skip_unavailable();
        }
        if self.accept_other_machines {
            comparison = comparison.accept_other_machines();
        }
        for (name, text) in self.subject_names()?.into_iter().zip(&self.commands) {
            let line: CommandLine = text.parse().map_err(exit::usage)?;
            if line.needs_shell() {
                terminal::note(format_args!(
                    "{name:?} is measured with the shell that it needs"
                ));
            }
            comparison = comparison.command(name, move || self.to_command(&line));
        }
        Ok(comparison)
    }

    /// A command that is given again gets a number.
    fn subject_names(&self) -> Result<Vec<String>> {
        if self.names.len() > self.commands.len() {
            return Err(exit::usage("there are more names than commands"));
        }
        let texts = self.names.iter().chain(&self.commands[self.names.len()..]);
        let texts: Vec<_> = texts.map(|text| text.trim()).collect();
        let name = |(index, text): (usize, &&str)| match texts[..index]
            .iter()
            .filter(|earlier| *earlier == text)
            .count()
        {
            0 => (*text).to_owned(),
            repeats => format!("{text} #{}", repeats + 1),
        };
        Ok(texts.iter().enumerate().map(name).collect())
    }

    fn to_command(&self, line: &CommandLine) -> Command {
        let mut command = line.to_command();
        if self.show_output {
            command.stdout(io::stderr()).stderr(Stdio::inherit());
        }
        command
    }

    fn prepare(&self) -> Result<()> {
        let Some(line) = &self.prepare else {
            return Ok(());
        };
        let status = self.to_command(line).status();
        let status = status.context("cannot run the command of --prepare")?;
        anyhow::ensure!(
            status.success(),
            "the command of --prepare failed ({status})"
        );
        Ok(())
    }
}

/// Gives the library's error its exit code, and the flag that its advice stands for.
fn explain(error: CompareError) -> anyhow::Error {
    match error.obstacle() {
        Obstacle::InvalidInput => exit::usage(error),
        Obstacle::CommandNotFound => {
            exit::with_code(exit::NOT_FOUND, format_args!("{error}, and {QUOTE}"))
        }
        Obstacle::CommandNotStarted => exit::with_code(exit::CANNOT_RUN, error),
        Obstacle::CommandFailed => anyhow!("{error}; --show-output shows what it said"),
        Obstacle::NoBaseline => anyhow!("{error}, with --save"),
        Obstacle::OtherMachine => anyhow!("{error} with --accept-other-machines"),
        _ => error.into(),
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let comparison = args.comparison()?;
    let signals = Signals::catch()?;
    let mut progress = Progress::start();
    let mut prepared = Ok(());
    let findings = comparison.run_with(|next: NextRun<'_>| {
        progress.update(|| match next.round() {
            0 => "warming up ".to_owned(),
            round => format!("round {round} "),
        });
        if signals.received().is_none() {
            prepared = args.prepare();
        }
        match prepared.is_ok() && signals.received().is_none() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    });
    drop(progress);
    if let Some(signal) = signals.received() {
        // Ctrl-C also ends the command that was running, which then counts as failed.
        if let Some(findings) = findings
            .as_ref()
            .map_or_else(CompareError::findings_so_far, Some)
        {
            exit::unless_pipe_closed(print(args, findings))?;
        }
        terminal::note("interrupted, so nothing is checked or saved");
        return Ok(ExitCode::from(128 + signal as u8));
    }
    prepared?;
    let findings = findings.map_err(explain)?;

    // The gate's answer matters even when nobody reads the table.
    let printed = exit::unless_pipe_closed(print(args, &findings));
    findings.notes().iter().for_each(terminal::warning);
    findings.regressions().for_each(terminal::error);
    let has_regressed = findings.regressions().next().is_some();
    if let Some(path) = &args.save {
        let is_the_baseline =
            |baseline: &PathBuf| fs::canonicalize(baseline).ok() == fs::canonicalize(path).ok();
        match has_regressed && args.baseline.as_ref().is_some_and(is_the_baseline) {
            true => terminal::note("the baseline stays as it was, or a second try would pass"),
            false => findings.save(path)?,
        }
    }
    printed?;
    Ok(ExitCode::from(if has_regressed {
        exit::REGRESSION
    } else {
        0
    }))
}

fn print(args: &Args, findings: &Findings) -> Result<()> {
    let exports = [
        args.json.as_deref().map(|path| (path, findings.to_json())),
        args.markdown
            .as_deref()
            .map(|path| (path, findings.to_markdown())),
    ];
    let mut for_stdout = String::new();
    let mut written = Ok(());
    for (path, text) in exports.into_iter().flatten() {
        if path == Path::new("-") {
            for_stdout += &text;
        } else {
            let result = fs::write(path, text);
            written =
                written.and(result.with_context(|| format!("cannot write {}", path.display())));
        }
    }
    if for_stdout.is_empty() {
        for_stdout = findings.to_string();
    }
    let shown = io::stdout().write_all(for_stdout.as_bytes());
    written.and(shown.context("cannot write the results"))
}

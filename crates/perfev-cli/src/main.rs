//! The `perfev` command. It knows the libraries' public APIs, and nothing of the system call.

#![forbid(unsafe_code)]

mod archive;
mod compare;
mod completions;
mod diff;
mod doctor;
mod dump;
mod event_args;
mod events;
mod exit;
mod habits;
mod list;
mod lists;
mod modes;
mod progress;
mod record;
mod recording;
mod report;
mod script;
mod stat;
mod tables;
mod terminal;
mod workload;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  perfev doctor               See what works on this machine
  perfev stat -- make         Count a command's events
  perfev compare ./old ./new  See whether the second costs more
  perfev record -g -- make    Sample it into perf.data
  perfev report               Show its hottest functions";

/// Count, record and report Linux performance events
#[derive(Debug, Parser)]
#[command(name = "perfev", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Building every command's flags would be a tenth of `perfev stat -- true`.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
enum Command {
    /// Count the events of a command, a process, CPUs or a cgroup
    Stat(Box<stat::Args>),
    /// Say whether a command costs more than another, or than its baseline
    Compare(Box<compare::Args>),
    /// List the events and metrics that this machine has
    List(list::Args),
    /// Show, add or remove the CPU vendor's tables of events and metrics
    Tables(tables::Args),
    /// Say what works on this machine, and how to fix the rest
    Doctor(doctor::Args),
    /// Sample a command, running tasks or CPUs into a perf.data file
    Record(record::Args),
    /// Print a recording's records, metadata or totals, as text or JSON
    Dump(dump::Args),
    /// Show where a recording's time went: by function, as a flame graph, or for other tools
    Report(report::Args),
    /// Show which functions grew and shrank between two recordings
    Diff(diff::Args),
    /// Print a recording's samples and stacks, in the layout of `perf script`
    Script(script::Args),
    /// Pack a recording with the binaries that name it, for another machine
    Archive(archive::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => match habits::answer(&error) {
            Some(answer) => return exit::report(&exit::usage(answer)),
            None => error.exit(),
        },
    };
    let outcome = match cli.command {
        Command::Stat(args) => stat::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::List(args) => list::run(&args),
        Command::Tables(args) => tables::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Record(args) => record::run(&args),
        Command::Dump(args) => dump::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Script(args) => script::run(&args),
        Command::Archive(args) => archive::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    outcome.unwrap_or_else(|error| exit::report(&error))
}

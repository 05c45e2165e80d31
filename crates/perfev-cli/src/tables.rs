//! `perfev tables`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueHint;
use perfev_metrics::{Machine, MetricList, MetricPlan, Tables};

use crate::terminal::{self, escape};

const EXAMPLES: &str = "\
Examples:
  perfev tables                         What is in use for this CPU
  perfev tables add perfmon             From a clone of github.com/intel/perfmon
  perfev tables add telemetry-solution  From a clone of Arm's telemetry-solution
  perfev tables add linux               From the kernel's source, for any vendor
  perf list -j | perfev tables add -    From perf itself

Tables add newer CPUs' and uncore events, descriptions, metrics, and the deeper levels of top-down.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Find this CPU's tables in a folder or file, and use them in place of any added before
    Add {
        /// A vendor's folder, the output of `perf list -j`, or - for that on stdin
        #[arg(value_hint = ValueHint::AnyPath)]
        path: PathBuf,
    },
    /// Go back to the built-in tables
    Remove,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (machine, folder) = (Machine::current()?, Tables::folder()?);
    match &args.action {
        Some(Action::Add { path }) => read(path, machine.clone())?.install(&folder)?,
        Some(Action::Remove) if !Tables::uninstall(&folder, &machine)? => {
            terminal::note("no tables were added for this CPU");
        }
        _ => {}
    }
    let text = summary(&Tables::installed(&folder, machine)?, &folder);
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path, machine: Machine) -> Result<Tables> {
    if path != Path::new("-") {
        return Ok(Tables::read(path, machine)?);
    }
    let mut json = Vec::new();
    let mut input = io::stdin().take(Tables::MAX_FILE as u64 + 1);
    input.read_to_end(&mut json).context("cannot read stdin")?;
    Ok(Tables::from_json(&json, "stdin", machine)?)
}

fn summary(tables: &Tables, folder: &Path) -> String {
    let machine = tables.machine();
    let added = match tables.source() {
        Some(source) => format!(
            "{} events and {} metrics from {source}\n           kept in {}",
            tables.added_events(),
            tables.added_metrics(),
            escape(&Tables::file(folder, machine).to_string_lossy()),
        ),
        None => "none; see `perfev tables --help`".to_owned(),
    };
    let plan = MetricPlan::new(MetricList::new().topdown_to(u32::MAX).counters(8), tables);
    let topdown = match plan.map(|plan| plan.topdown_depth()) {
        Ok(1) => "level 1".to_owned(),
        Ok(depth) => format!("levels 1 to {depth}"),
        Err(error) => error.to_string(),
    };
    let builtin = Tables::builtin(machine.clone());
    format!(
        "CPU        {machine}\nBuilt in   {} events and {} metrics that this machine can be asked for\n\
         Added      {added}\nTop-down   {topdown}\n",
        builtin.events().len(),
        builtin.metrics().len(),
    )
}

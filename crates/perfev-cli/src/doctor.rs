//! `perfev doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use perfev::doctor::{Report, Status};

use crate::terminal::{self, Colour};

const EXAMPLES: &str = "\
Examples:
  perfev doctor           Check as the user who will measure
  perfev doctor --json    The same, for a script

It changes nothing, and exits 0 whatever it finds.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = Report::gather();
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let colour = Colour::of(&out);
    for check in report.checks() {
        let style = match check.status() {
            Status::Ok => terminal::GREEN,
            Status::Limited => terminal::YELLOW,
            _ => terminal::RED,
        };
        let status = check.status().to_string();
        let painted = colour.paint(style, &status);
        writeln!(out, "{}", check.to_string().replacen(&status, &painted, 1))?;
    }
    Ok(ExitCode::SUCCESS)
}

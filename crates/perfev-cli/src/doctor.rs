//! `perfev doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use perfev::doctor::{Outcome, Report, Status, Verification};

use crate::exit;
use crate::terminal::{self, Colour};

const EXAMPLES: &str = "\
Examples:
  perfev doctor                   Check as the user who will measure
  perfev doctor --json            The same, for a script
  perfev doctor --verify          Test whether this machine counts right
  perfev doctor --verify --json   Both, for a bug report

It changes nothing, and exits 0 whatever it finds. With --verify it exits 1 if a count is wrong,
or if nothing could be counted.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,

    /// Count work of known size, and print what was expected beside what was measured
    #[arg(long)]
    verify: bool,
}

#[derive(serde::Serialize)]
struct Findings<'a> {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    verification: Option<&'a Verification>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let verification = args.verify.then(Verification::run);
    let verification = verification.as_ref();
    let mut out = io::stdout().lock();
    let colour = Colour::of(&out);
    let text = match verification {
        _ if args.json => serde_json::to_string(&Findings {
            report: Report::gather(),
            verification,
        })?,
        Some(verification) => paint_trials(verification, colour),
        None => paint_checks(&Report::gather(), colour),
    };
    let written = writeln!(out, "{text}");
    // The verdict stands even if nobody reads the table.
    if verification.is_some_and(|verification| !verification.passed()) {
        return Ok(exit::FAILURE.into());
    }
    written?;
    Ok(ExitCode::SUCCESS)
}

fn paint_checks(report: &Report, colour: Colour) -> String {
    let lines = report.checks().iter().map(|check| {
        let style = match check.status() {
            Status::Ok => terminal::GREEN,
            Status::Limited => terminal::YELLOW,
            _ => terminal::RED,
        };
        let status = check.status().to_string();
        check
            .to_string()
            .replacen(&status, &colour.paint(style, &status), 1)
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn paint_trials(verification: &Verification, colour: Colour) -> String {
    let mut table = verification.to_string();
    for (outcome, style) in [
        (Outcome::Right, terminal::GREEN),
        (Outcome::Skipped, terminal::YELLOW),
        (Outcome::Wrong, terminal::RED),
    ] {
        let painted = colour.paint(style, outcome);
        table = table.replace(&format!("\n{outcome}"), &format!("\n{painted}"));
    }
    table
}

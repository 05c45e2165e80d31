//! `perfev list`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use perfev::events::{self, Listed, Source};

use crate::terminal::{self, Colour, escape};

const EXAMPLES: &str = "\
Examples:
  perfev list              Every event that this machine has
  perfev list fault        Those whose name contains a word
  perfev list 'sched:*'    Those that match a wildcard
  perfev list sw           One kind: hw, sw, cache, pmu, tracepoint or tool";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Part of a name, a wildcard, or a kind of event
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    /// Print one JSON object per event
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let catalog = events::available();
    let mut chosen: Vec<&Listed> = match &args.patterns[..] {
        [] => catalog.events().iter().collect(),
        patterns => patterns.iter().flat_map(|p| catalog.matching(p)).collect(),
    };
    let mut seen = std::collections::HashSet::new();
    chosen.retain(|event| seen.insert(event.name()));

    let colour = Colour::of(&io::stdout());
    let mut out = BufWriter::new(io::stdout().lock());
    for event in &chosen {
        match args.json {
            true => writeln!(out, "{}", as_json(event))?,
            false => writeln!(out, "{}", as_text(event, colour))?,
        }
    }
    out.flush()?;
    if args.patterns.is_empty() || chosen.is_empty() {
        for gap in catalog.gaps() {
            terminal::note(format_args!("not listed: {gap}"));
        }
    }
    if chosen.is_empty() {
        bail!(
            "no event matches {:?}; `perfev list` shows all",
            args.patterns.join(" ")
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn as_text(event: &Listed, colour: Colour) -> String {
    let mut names = vec![event.name()];
    names.extend(event.aliases());
    let source = match event.unit() {
        "" => format!("[{}]", event.source()),
        unit => format!("[{}, in {}]", event.source(), escape(unit)),
    };
    let names = names.join(" OR ");
    format!(
        "  {:50} {}",
        escape(&names),
        colour.paint(terminal::DIM, source)
    )
}

fn as_json(event: &Listed) -> serde_json::Value {
    serde_json::json!({
        "name": event.name(),
        "aliases": event.aliases(),
        "kind": kind(event.source()),
        "unit": event.unit(),
    })
}

/// The word that chooses this source as a pattern.
fn kind(source: Source) -> &'static str {
    match source {
        Source::Hardware => "hw",
        Source::Software => "sw",
        Source::Cache => "cache",
        Source::Pmu => "pmu",
        Source::Tracepoint => "tracepoint",
        Source::Tool => "tool",
        _ => "other",
    }
}

//! The benchmark's command line.

use std::io::{self, Write};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Parser;
use perfev_bench::{Scale, WORKLOADS, child, guard, report, spans};

/// Measures perfev against the published crates and hand-written code.
///
/// Fails if a row cannot run or its contenders' checksums differ. A missed goal is reported, but is
/// no failure, since times depend on the machine's load.
#[derive(Parser)]
struct Arguments {
    /// Run only the rows whose names contain one of these
    rows: Vec<String>,
    /// Print a line of JSON for each row
    #[arg(long)]
    json: bool,
    /// Do just enough work to check that the contenders agree
    #[arg(long)]
    quick: bool,
    /// Name the rows
    #[arg(long)]
    list: bool,
    /// Fail if decoding allocates, or it or a span takes too many instructions (needs valgrind)
    #[arg(long, conflicts_with_all = ["rows", "json", "quick", "list"])]
    guard: bool,
    /// What --guard runs under callgrind
    #[arg(long, hide = true, value_name = "INPUT")]
    guard_child: Option<String>,
    /// Work for a row that needs a process of its own, on the one argument given
    #[arg(long, hide = true, requires = "rows")]
    job: Option<child::Job>,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let out = &mut io::stdout().lock();
    if let Some(input) = &arguments.guard_child {
        let decode = || guard::decode_without_allocating(input).map(drop);
        return spans::guarded(input)
            .unwrap_or_else(decode)
            .map(|()| ExitCode::SUCCESS);
    }
    if let Some(job) = arguments.job {
        writeln!(out, "{}", child::run(job, &arguments.rows[0])?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if arguments.guard {
        guard::run(out)?;
        return spans::guard(out).map(|()| ExitCode::SUCCESS);
    }

    for part in &arguments.rows {
        let known = WORKLOADS.iter().any(|(name, _)| name.contains(part));
        ensure!(known, "no row's name contains {part:?}; --list names them");
    }
    let chosen = |name: &str| {
        let is_row = |part: &str| WORKLOADS.iter().any(|(name, _)| *name == part);
        let matches = |part: &String| name == part || !is_row(part) && name.contains(part);
        arguments.rows.is_empty() || arguments.rows.iter().any(matches)
    };
    let workloads = WORKLOADS.iter().filter(|(name, _)| chosen(name));
    if arguments.list {
        for (name, _) in workloads {
            writeln!(out, "{name}")?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        arguments.quick || !cfg!(debug_assertions),
        "a debug build's times mean nothing; pass --release to cargo"
    );

    let scale = if arguments.quick {
        Scale::Quick
    } else {
        Scale::Full
    };
    let mut status = ExitCode::SUCCESS;
    let is_alone = workloads.clone().count() == 1;
    for (name, measure) in workloads {
        // A child's peak memory starts at its parent's, which an earlier row may have raised.
        if !is_alone {
            let flags = [("--json", arguments.json), ("--quick", arguments.quick)];
            let flags = flags.iter().filter(|flag| flag.1).map(|flag| flag.0);
            let mut row = Command::new(std::env::current_exe()?);
            if !row.arg(name).args(flags).status()?.success() {
                status = ExitCode::FAILURE;
            }
            continue;
        }
        match measure(scale) {
            Ok(row) if arguments.json => writeln!(out, "{}", report::to_json(name, &row))?,
            Ok(row) => report::write_table(out, name, &row)?,
            Err(error) => {
                eprintln!("error: {name}: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

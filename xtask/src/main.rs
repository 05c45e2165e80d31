//! Development tasks for the workspace: `cargo xtask help` lists them.

mod bindings;
mod debian;
mod system;

use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "\
Usage: cargo xtask TASK

  bindings [--check] [--header PATH]
      Regenerate perfev-sys from the kernel's header, or check that it is current.
";

fn run(args: &[String]) -> Result<ExitCode> {
    let (task, rest) = args
        .split_first()
        .map_or(("help", args), |(task, rest)| (task, rest));
    match task {
        "bindings" => bindings::run(rest),
        "help" | "--help" | "-h" => {
            print!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        other => bail!("there is no task `{other}`\n\n{USAGE}"),
    }
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    run(&args).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

//! `cargo xtask lab`: runs tests and programs on real kernels under QEMU.

mod compile;
mod emulator;
mod guest;
mod initrd;
mod journal;
mod kernel;
mod machine;
mod plan;
mod program;
mod report;
mod select;
mod suite;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::metadata::Workspace;
use crate::system;

#[derive(Default)]
struct Options {
    positional: Vec<String>,
    packages: Vec<String>,
    test_targets: Vec<String>,
    journal: Option<PathBuf>,
    companions: Vec<String>,
    cargo_flags: Vec<String>,
    all_tests: bool,
    no_doc: bool,
    nocapture: bool,
    time_limit: Duration,
    /// What follows `--`.
    command: Vec<String>,
}

impl Options {
    fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self {
            time_limit: Duration::from_secs(900),
            ..Self::default()
        };
        let mut args = args.iter().cloned();
        while let Some(arg) = args.next() {
            let mut value = || args.next().with_context(|| format!("{arg} needs a value"));
            match arg.as_str() {
                "-p" | "--package" => options.packages.push(value()?),
                "--test" => options.test_targets.push(value()?),
                "--journal" => options.journal = Some(value()?.into()),
                "--with" => options.companions.push(value()?),
                "--features" => options.cargo_flags.push(format!("--features={}", value()?)),
                "--release" | "--all-features" => options.cargo_flags.push(arg),
                "--all-tests" => options.all_tests = true,
                "--no-doc" => options.no_doc = true,
                "--nocapture" => options.nocapture = true,
                "--timeout" => {
                    let seconds: u32 = value()?.parse().context("--timeout takes whole seconds")?;
                    options.time_limit = Duration::from_secs(seconds.into());
                }
                "--" => options.command.extend(&mut args),
                _ if arg.starts_with('-') => bail!("`lab` has no option `{arg}`"),
                _ => options.positional.push(arg),
            }
        }
        Ok(options)
    }
}

pub fn run(args: &[String]) -> Result<ExitCode> {
    match args.first().map(String::as_str) {
        Some("guests") => {
            for guest in guest::GUESTS {
                println!("{}: {}", guest.name, guest.promised().join(" "));
            }
            Ok(ExitCode::SUCCESS)
        }
        Some("fetch") => {
            let guests = args.get(1).map(|name| guest::Guest::expect_named(name));
            let guests = guests.unwrap_or_else(|| Ok(guest::Guest::usual()))?;
            machine::require_programs(&guests)?;
            guests.into_iter().try_for_each(machine::fetch)?;
            Ok(ExitCode::SUCCESS)
        }
        Some("run") => program::run(&Options::parse(&args[1..])?),
        _ => suite::run(&Options::parse(args)?),
    }
}

/// This run's own directory, which is removed on drop.
struct Scratch(PathBuf);

impl Scratch {
    fn new(workspace: &Workspace) -> Result<Self> {
        let path = workspace
            .target_directory
            .join(format!("lab/{}", std::process::id()));
        system::recreate(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Whatever stays is under `target`, where `cargo clean` finds it.
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

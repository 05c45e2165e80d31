//! Every benchmark in one go: under both profiles, then the instruction counts in the lab.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::system;

/// Users' crates do not inherit our profiles, so measure cargo's default and what they might choose.
const PROFILES: [&str; 2] = ["release", "bench-lto"];

/// Parts of the names of the rows that the profile of the measuring program changes.
const IN_PROCESS: [&str; 5] = ["decode", "drain", "read-", "open-", "file-time"];

/// One guest for each driver.
const GUESTS: [&str; 3] = ["aarch64", "icelake", "zen4"];

pub fn run(args: &[String]) -> Result<ExitCode> {
    let is_json = args.iter().any(|arg| arg == "--json");
    let wants_all = args.iter().all(|arg| arg.starts_with('-'));
    let mut passed = true;
    for profile in PROFILES {
        let mut bench = system::cargo();
        bench
            .args([
                "run",
                "--quiet",
                "--package",
                "perfev-bench",
                "--profile",
                profile,
                "--",
            ])
            .args(args);
        if wants_all && profile != PROFILES[0] {
            bench.args(IN_PROCESS);
        }
        passed &= section(&mut bench, &[("profile", profile)], is_json)?;
    }
    for guest in GUESTS.into_iter().filter(|_| wants_all) {
        let mut lab = Command::new(std::env::current_exe()?);
        lab.args(["lab", "run", guest, "--release", "--", "overhead"])
            .args(is_json.then_some("--json"));
        passed &= section(
            &mut lab,
            &[("profile", "release"), ("guest", guest)],
            is_json,
        )?;
    }
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Runs one program, and marks its rows with `labels`. Returns whether it succeeded.
fn section(command: &mut Command, labels: &[(&str, &str)], is_json: bool) -> Result<bool> {
    if !is_json {
        let labels: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key} {value}"))
            .collect();
        println!("== {} ==\n", labels.join(", "));
        return Ok(command.status()?.success());
    }
    let output = command.stderr(std::process::Stdio::inherit()).output()?;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let mut row: serde_json::Map<_, _> =
            serde_json::from_str(line).with_context(|| format!("{line:?} is no row"))?;
        row.extend(
            labels
                .iter()
                .map(|&(key, value)| (key.into(), value.into())),
        );
        println!("{}", serde_json::Value::from(row));
    }
    Ok(output.status.success())
}

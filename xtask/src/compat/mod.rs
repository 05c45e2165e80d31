//! `cargo xtask compat`: what was written against the release still builds and runs.

mod examples;
mod interface;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use crate::metadata::Workspace;
use crate::system;

/// Version 0.1.0.
const RELEASE: &str = "d83434c";

pub fn run() -> Result<ExitCode> {
    if system::output(git().args(["cat-file", "-e", RELEASE])).is_err() {
        let shallow = system::output(git().args(["rev-parse", "--is-shallow-repository"]));
        ensure!(
            !shallow.is_ok_and(|answer| answer.trim() == "false"),
            "the history has lost the release, {RELEASE}"
        );
        println!("SKIPPED compat: needs {RELEASE} in the history; run `git fetch --unshallow`");
        return Ok(ExitCode::SUCCESS);
    }
    let today = Workspace::load()?;
    let root = system::cached(&format!("release-{RELEASE}"), check_out)?;
    let release = Workspace::load_from(&root)?;

    let results = [
        ("packages", packages_remain(&release, &today)),
        ("examples", examples::check(&release, &today)),
        ("interfaces", interface::check(&release, &today)),
    ];
    println!();
    let mut status = ExitCode::SUCCESS;
    for (subject, result) in results {
        let verdict = result.unwrap_or_else(|error| {
            status = ExitCode::FAILURE;
            format!("FAILED: {error:#}")
        });
        println!("{subject} of {RELEASE}: {verdict}");
    }
    Ok(status)
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(system::workspace());
    git
}

fn check_out(directory: &Path) -> Result<()> {
    let archive = system::filter(git().args(["archive", RELEASE]), &[])?;
    let mut unpack = Command::new("tar");
    system::filter(unpack.arg("-xC").arg(directory), &archive).map(drop)
}

/// Each published package keeps its folder, its features and its programs.
fn packages_remain(release: &Workspace, today: &Workspace) -> Result<String> {
    let parts = |workspace: &Workspace| {
        let mut parts = Vec::new();
        for package in workspace.published() {
            let name = &package.name;
            let folder = package.directory.strip_prefix(&workspace.root);
            parts.push(format!(
                "{name} in {}",
                folder.unwrap_or(&package.directory).display()
            ));
            parts.extend(
                package
                    .features
                    .iter()
                    .map(|f| format!("{name}'s feature {f}")),
            );
            let programs = package.targets.iter().filter(|target| target.kind == "bin");
            parts.extend(programs.map(|bin| format!("{name}'s program {}", bin.name)));
        }
        parts
    };
    let (mut gone, remaining) = (parts(release), parts(today));
    gone.retain(|part| !remaining.contains(part));
    ensure!(gone.is_empty(), "these are gone: {}", gone.join(", "));
    Ok("ok; every folder, feature and program remains".to_owned())
}

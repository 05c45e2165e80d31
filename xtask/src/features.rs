//! `cargo xtask features`: in a workspace build, one crate's features can hide that another needs
//! more than it declares.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::metadata::Workspace;
use crate::system;

/// Checks each published crate that has features with none of them, and with each alone.
pub fn run() -> Result<ExitCode> {
    let workspace = Workspace::load()?;
    let mut builds = 0;
    for package in workspace.published() {
        if package.features.is_empty() {
            continue;
        }
        let features = package.features.iter().map(String::as_str);
        for feature in features.filter(|&name| name != "default").chain([""]) {
            let mut cargo = system::cargo();
            cargo.args(["clippy", "--quiet", "--package", &package.name]);
            cargo.args(["--no-default-features", "--features", feature]);
            system::run(cargo.args(["--", "-D", "warnings"]))
                .with_context(|| format!("{} with the features [{feature}]", package.name))?;
            builds += 1;
        }
    }
    println!("{builds} builds with one feature or none pass");
    Ok(ExitCode::SUCCESS)
}

//! Builds tests and programs for a guest's architecture.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::guest::Architecture;
use crate::metadata::{self, Package, Target, Workspace};
use crate::system;
use crate::toolchain::{self, MINIMUM_RUST, Toolchain};

/// An executable that cargo built.
pub struct Artifact {
    pub executable: PathBuf,
    pub package_directory: PathBuf,
    pub target: Target,
    pub is_test: bool,
}

pub struct Compiler<'a> {
    workspace: &'a Workspace,
    architecture: Architecture,
    toolchain: Toolchain,
    /// The user's choice of profile and features.
    cargo_flags: &'a [String],
}

impl<'a> Compiler<'a> {
    pub fn new(
        workspace: &'a Workspace,
        architecture: Architecture,
        cargo_flags: &'a [String],
    ) -> Result<Self> {
        let toolchain = if architecture.is_native() {
            Toolchain::CURRENT
        } else {
            Toolchain::with_target(&architecture.rust_target(), MINIMUM_RUST)?
        };
        Ok(Self {
            workspace,
            architecture,
            toolchain,
            cargo_flags,
        })
    }

    /// The packages' tests, and the programs that those may start.
    pub fn tests(&self, packages: &[&Package], are_defaults: bool) -> Result<Vec<Artifact>> {
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        let mut cargo = self.cargo("test");
        cargo.arg("--no-run");
        // A plain `cargo test` has built these already; naming packages could change features.
        if !(are_defaults && self.architecture.is_native()) {
            cargo.arg("--tests");
            cargo.args(
                packages
                    .iter()
                    .flat_map(|package| ["--package", &package.name]),
            );
        }
        artifacts(&mut cargo)
    }

    /// The packages' doctests, as executables in `directory`.
    pub fn doctests(&self, packages: &[&Package], directory: &Path) -> Result<Vec<PathBuf>> {
        system::recreate(directory)?;
        let mut cargo = self.cargo("test");
        cargo.arg("--doc").args(
            packages
                .iter()
                .flat_map(|package| ["--package", &package.name]),
        );
        // rustdoc deletes each executable after running it, so its runner keeps a copy instead.
        let script = r#"cp "$1" "$(mktemp "$0/doctests-XXXXXX")""#;
        let runner = serde_json::to_string(&["sh", "-c", script, &directory.to_string_lossy()])?;
        cargo.args([
            "--config",
            &format!("target.{}.runner={runner}", self.architecture.rust_target()),
        ]);
        if self.toolchain.is_minimum() {
            // Stable from Rust 1.89.
            cargo
                .env("CARGO_UNSTABLE_DOCTEST_XCOMPILE", "true")
                .env("RUSTC_BOOTSTRAP", "1");
        }
        system::output(cargo.stderr(Stdio::inherit()))?;
        system::files_under(directory)
    }

    /// One example or binary.
    pub fn program(&self, package: &Package, target: &Target) -> Result<PathBuf> {
        let mut cargo = self.cargo("build");
        cargo.args([
            "--package",
            &package.name,
            &format!("--{}", target.kind),
            &target.name,
        ]);
        cargo.args(
            target
                .required_features
                .iter()
                .flat_map(|feature| ["--features", feature]),
        );
        let built = artifacts(&mut cargo)?
            .into_iter()
            .find(|built| built.target.name == target.name);
        Ok(built.context("cargo built no executable")?.executable)
    }

    /// What `CARGO_TARGET_TMPDIR` is in the tests.
    pub fn temporary_directory(&self) -> PathBuf {
        let mut directory = self
            .toolchain
            .target_directory(&self.workspace.target_directory);
        if !self.architecture.is_native() {
            directory.push(self.architecture.rust_target());
        }
        directory.join("tmp")
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = self.toolchain.cargo(&self.workspace.target_directory);
        cargo.arg(subcommand).args(self.cargo_flags);
        if !self.architecture.is_native() {
            let target = self.architecture.rust_target();
            toolchain::use_c_compiler(&mut cargo, &target, &self.architecture.c_compiler());
            cargo.args(["--target", &target]);
        }
        cargo
    }
}

fn artifacts(cargo: &mut Command) -> Result<Vec<Artifact>> {
    cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    let output = cargo.output().context("cannot start cargo")?;
    ensure!(output.status.success(), "the build failed");
    let stdout = String::from_utf8_lossy(&output.stdout);
    let messages = stdout
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut artifacts: Vec<_> = messages
        .filter_map(|message| {
            Some(Artifact {
                executable: message["executable"].as_str()?.into(),
                package_directory: metadata::manifest_directory(&message),
                target: Target::from(&message["target"]),
                is_test: message["profile"]["test"] == true,
            })
        })
        .collect();
    artifacts.sort_by(|a, b| a.target.source.cmp(&b.target.source));
    Ok(artifacts)
}

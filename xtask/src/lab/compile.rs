//! Builds tests and programs for a guest's architecture.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::guest::Architecture;
use super::{Options, journal};
use crate::metadata::{self, Package, Target, Workspace};
use crate::system;
use crate::toolchain::{self, MINIMUM_RUST, Toolchain};

/// An executable that cargo built.
pub struct Artifact {
    pub executable: PathBuf,
    pub package: String,
    pub target: Target,
    pub is_test: bool,
}

impl Artifact {
    pub fn crate_name(&self) -> String {
        self.target.name.replace('-', "_")
    }
}

pub struct Compiler<'a> {
    workspace: &'a Workspace,
    /// `None` for the host.
    foreign: Option<Architecture>,
    toolchain: Toolchain,
    options: &'a Options,
}

impl<'a> Compiler<'a> {
    pub fn for_host(workspace: &'a Workspace, options: &'a Options) -> Self {
        Self {
            workspace,
            foreign: None,
            toolchain: Toolchain::CURRENT,
            options,
        }
    }

    pub fn new(
        workspace: &'a Workspace,
        architecture: Architecture,
        options: &'a Options,
    ) -> Result<Self> {
        let mut compiler = Self::for_host(workspace, options);
        if !architecture.is_native() {
            compiler.foreign = Some(architecture);
            compiler.toolchain = Toolchain::with_target(&architecture.rust_target(), MINIMUM_RUST)?;
        }
        Ok(compiler)
    }

    /// The tests of `packages` or of the default ones, and the programs that those may start.
    pub fn tests(&self, packages: &[impl AsRef<str>]) -> Result<Vec<Artifact>> {
        self.artifacts(self.cargo_test(packages).arg("--no-run"))
    }

    /// Runs those tests, which record their needs in the directory `journal`.
    pub fn run_tests(&self, packages: &[String], journal: &Path) -> Result<()> {
        let mut cargo = self.cargo_test(packages);
        if self.options.no_doc && self.options.test_targets.is_empty() {
            cargo.args(["--tests", "--examples"]);
        }
        cargo.arg("--quiet").env(journal::VARIABLE, journal);
        system::run(&mut cargo).context("a test that fails here may not have named all its needs")
    }

    fn cargo_test(&self, packages: &[impl AsRef<str>]) -> Command {
        let mut cargo = self.cargo("test");
        for package in packages {
            cargo.args(["--package", package.as_ref()]);
        }
        for target in &self.options.test_targets {
            cargo.args(["--test", target]);
        }
        cargo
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
        let built = self
            .artifacts(&mut cargo)?
            .into_iter()
            .find(|built| built.target.name == target.name);
        Ok(built.context("cargo built no executable")?.executable)
    }

    /// What `CARGO_TARGET_TMPDIR` is in the tests.
    pub fn temporary_directory(&self) -> PathBuf {
        let mut directory = self
            .toolchain
            .target_directory(&self.workspace.target_directory);
        directory.extend(self.foreign.map(Architecture::rust_target));
        directory.join("tmp")
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = self.toolchain.cargo(&self.workspace.target_directory);
        cargo.arg(subcommand).args(&self.options.cargo_flags);
        if let Some(architecture) = self.foreign {
            let target = architecture.rust_target();
            toolchain::use_c_compiler(&mut cargo, &target, &architecture.c_compiler());
            cargo.args(["--target", &target]);
        }
        cargo
    }

    fn artifacts(&self, cargo: &mut Command) -> Result<Vec<Artifact>> {
        let mut artifacts: Vec<_> = metadata::build_messages(cargo)?
            .iter()
            .filter_map(|message| {
                let directory = metadata::manifest_directory(message);
                let mut packages = self.workspace.packages.iter();
                Some(Artifact {
                    executable: message["executable"].as_str()?.into(),
                    package: packages.find(|p| p.directory == directory)?.name.clone(),
                    target: Target::from(&message["target"]),
                    is_test: message["profile"]["test"] == true,
                })
            })
            .collect();
        artifacts.sort_by(|a, b| a.target.source.cmp(&b.target.source));
        Ok(artifacts)
    }
}

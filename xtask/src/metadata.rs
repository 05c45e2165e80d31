//! The workspace's packages, as `cargo metadata` describes them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::system;

pub struct Workspace {
    pub root: PathBuf,
    pub packages: Vec<Package>,
    pub target_directory: PathBuf,
}

#[derive(Default)]
pub struct Package {
    pub name: String,
    pub directory: PathBuf,
    pub is_published: bool,
    pub features: Vec<String>,
    pub dependencies: Vec<Dependency>,
    pub targets: Vec<Target>,
}

pub struct Dependency {
    pub name: String,
    pub is_optional: bool,
    pub is_for_tests: bool,
}

pub struct Target {
    pub name: String,
    /// `lib`, `bin`, `example`, `test`, `bench` or `custom-build`.
    pub kind: String,
    pub source: PathBuf,
    pub required_features: Vec<String>,
}

impl Workspace {
    pub fn load() -> Result<Self> {
        Self::load_from(&system::workspace())
    }

    pub fn load_from(root: &Path) -> Result<Self> {
        let arguments = ["metadata", "--format-version=1", "--no-deps"];
        let json = system::output(system::cargo().current_dir(root).args(arguments))?;
        let json: Value = serde_json::from_str(&json)?;
        let packages = list(&json["packages"]).iter().map(|package| Package {
            name: text(&package["name"]),
            directory: manifest_directory(package),
            is_published: package["publish"].is_null(),
            features: package["features"]
                .as_object()
                .map(|features| features.keys().cloned().collect())
                .unwrap_or_default(),
            dependencies: list(&package["dependencies"])
                .iter()
                .map(Dependency::from)
                .collect(),
            targets: list(&package["targets"]).iter().map(Target::from).collect(),
        });
        Ok(Self {
            root: text(&json["workspace_root"]).into(),
            packages: packages.collect(),
            target_directory: text(&json["target_directory"]).into(),
        })
    }

    pub fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_published)
    }

    pub fn package(&self, name: &str) -> Result<&Package> {
        let package = self.packages.iter().find(|package| package.name == name);
        package.with_context(|| format!("the workspace has no package `{name}`"))
    }
}

impl From<&Value> for Dependency {
    fn from(json: &Value) -> Self {
        Self {
            name: text(&json["name"]),
            is_optional: json["optional"] == true,
            is_for_tests: json["kind"] == "dev",
        }
    }
}

impl From<&Value> for Target {
    fn from(json: &Value) -> Self {
        Self {
            name: text(&json["name"]),
            kind: text(&json["kind"][0]),
            source: text(&json["src_path"]).into(),
            required_features: list(&json["required-features"]).iter().map(text).collect(),
        }
    }
}

/// Runs a cargo command that builds, and returns what it says of each artifact.
pub fn build_messages(cargo: &mut Command) -> Result<Vec<Value>> {
    cargo.arg("--message-format=json-render-diagnostics");
    let output = cargo
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "the build failed");
    let stdout = String::from_utf8_lossy(&output.stdout);
    Ok(stdout
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect())
}

/// The directory of the package that a piece of cargo's JSON describes.
pub fn manifest_directory(json: &Value) -> PathBuf {
    let mut directory = PathBuf::from(text(&json["manifest_path"]));
    directory.pop();
    directory
}

fn text(json: &Value) -> String {
    json.as_str().unwrap_or_default().to_owned()
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

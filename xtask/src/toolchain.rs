//! Finds a Rust toolchain for a target: the user's own if it can, or else conda-forge's.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::system;

/// The workspace's `rust-version`, in full.
pub const MINIMUM_RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

pub struct Toolchain {
    /// `None` for the toolchain that runs this task.
    other: Option<Installation>,
}

struct Installation {
    version: String,
    bin: PathBuf,
}

impl Toolchain {
    pub const CURRENT: Self = Self { other: None };

    /// A toolchain that has the standard library of `target`. `fallback` is the version to obtain.
    pub fn with_target(target: &str, fallback: &str) -> Result<Self> {
        if has_files(&["--print=target-libdir", "--target", target], "") {
            return Ok(Self::CURRENT);
        }
        let remedy = format!("rustup target add {target}");
        Self::from_conda_forge(fallback, &format!("rust-std-{target}"), &remedy)
    }

    /// A toolchain that can build the standard library from source.
    pub fn with_source() -> Result<Self> {
        if has_files(&["--print=sysroot"], "lib/rustlib/src/rust/library") {
            return Ok(Self::CURRENT);
        }
        Self::from_conda_forge(MINIMUM_RUST, "rust-src", "rustup component add rust-src")
    }

    /// The oldest supported toolchain.
    pub fn minimum() -> Result<Self> {
        let mut rustup = Command::new("rustup");
        rustup
            .args(["which", "cargo", "--toolchain", MINIMUM_RUST])
            .env("RUSTUP_AUTO_INSTALL", "0");
        if let Ok(cargo) = system::output(&mut rustup) {
            let bin = Path::new(cargo.trim()).with_file_name("");
            return Ok(Self {
                other: Some(Installation {
                    version: MINIMUM_RUST.into(),
                    bin,
                }),
            });
        }
        let remedy = format!("rustup toolchain install {MINIMUM_RUST}");
        Self::from_conda_forge(MINIMUM_RUST, "rust-src", &remedy)
    }

    /// One environment for each component: they share their files through hard links.
    fn from_conda_forge(version: &str, component: &str, remedy: &str) -> Result<Self> {
        let directory = system::cached(&format!("{component}-{version}"), |directory| {
            let conda = ["micromamba", "mamba", "conda"]
                .into_iter()
                .find_map(system::find);
            let conda = conda.with_context(|| {
                format!("run `{remedy}`, or install micromamba to use conda-forge's Rust")
            })?;
            let mut create = Command::new(conda);
            create.args([
                "create",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
            ]);
            create.arg("--prefix").arg(directory.join("env"));
            create.args([format!("rust={version}"), format!("{component}={version}")]);
            system::output(&mut create).map(drop)
        })?;
        let bin = directory.join("env/bin");
        Ok(Self {
            other: Some(Installation {
                version: version.into(),
                bin,
            }),
        })
    }

    /// Where this toolchain builds, given the workspace's usual directory.
    pub fn target_directory(&self, usual: &Path) -> PathBuf {
        match &self.other {
            Some(other) => usual.join(format!("rust-{}", other.version)),
            None => usual.to_owned(),
        }
    }

    pub fn cargo(&self, usual_target_directory: &Path) -> Command {
        let Some(Installation { bin, .. }) = &self.other else {
            return system::cargo();
        };
        let mut cargo = Command::new(bin.join("cargo"));
        system::in_workspace(&mut cargo);
        let mut path = OsString::from(bin);
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
        // Bare names keep cargo's fingerprints equal between environments of one version.
        cargo
            .env("PATH", path)
            .env("RUSTC", "rustc")
            .env("RUSTDOC", "rustdoc");
        cargo.env(
            "CARGO_TARGET_DIR",
            self.target_directory(usual_target_directory),
        );
        for inherited in ["CARGO", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH"] {
            cargo.env_remove(inherited);
        }
        cargo
    }
}

/// Tells cargo, and the build scripts that compile C, which compiler serves `target`.
pub fn use_c_compiler(cargo: &mut Command, target: &str, compiler: &str) {
    let target = target.replace('-', "_");
    cargo.env(
        format!("CARGO_TARGET_{}_LINKER", target.to_uppercase()),
        compiler,
    );
    cargo.env(format!("CC_{target}"), compiler);
}

/// Whether there are files in `below`, under the directory that rustc prints.
fn has_files(rustc_arguments: &[&str], below: &str) -> bool {
    let printed = system::output(Command::new("rustc").args(rustc_arguments));
    let entries = printed
        .ok()
        .and_then(|path| Path::new(path.trim()).join(below).read_dir().ok());
    entries.is_some_and(|mut entries| entries.next().is_some())
}

//! `cargo xtask cross` and `cargo xtask msrv`: other platforms, and the oldest supported Rust.

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use crate::metadata::Workspace;
use crate::system;
use crate::toolchain::{self, MINIMUM_RUST, Toolchain};

/// Where a target's standard library comes from.
enum Std {
    /// Installed, or else conda-forge's for this version of Rust.
    Prebuilt(&'static str),
    /// These crates, built from source.
    Built(&'static str),
}

struct Platform {
    target: &'static str,
    std: Std,
    /// The arguments of each cargo command to run.
    commands: &'static [&'static str],
}

const BASE: &str = "check -p perfev-sys -p perfev-core -p perfev-record -p perfev --all-features";
/// Without default features, since zstd would need each platform's C compiler.
const FILES: &str = "check -p perfev-data -p perfev-recorder --no-default-features";
const DATA: &str = "check -p perfev-data --no-default-features";
const ABOVE: &str = "check -p perfev-compare -p perfev-metrics -p perfev-tracing";
const LINUX_ONLY: &str = "check -p perfev-pfm -p perfev-profile";
const PROBE: &str = "check -p perfev-harness";
const RECORD: &str = "check -p perfev-record --all-features";
const BARE_RECORD: &str = "check -p perfev-record --no-default-features";
/// The crates above these need 64-bit atomics, which 32-bit PowerPC lacks.
const RECORD_TESTS: &str = "test -p perfev-sys -p perfev-record --all-features --tests";

const LINUX: &[&str] = &[BASE, FILES, ABOVE, LINUX_ONLY];
const ELSEWHERE: &[&str] = &[BASE, FILES, ABOVE, PROBE];
const BIG_ENDIAN: &str = "powerpc-unknown-linux-gnu";
/// conda-forge has no macOS library for the minimum version.
const MACOS_RUST: &str = "1.93.1";

const fn platform(target: &'static str, std: Std, commands: &'static [&'static str]) -> Platform {
    Platform {
        target,
        std,
        commands,
    }
}

#[rustfmt::skip]
const PLATFORMS: &[Platform] = &[
    platform("aarch64-linux-android", Std::Prebuilt(MINIMUM_RUST), LINUX),
    platform("x86_64-unknown-linux-musl", Std::Built("std"), LINUX),
    platform("armv7-unknown-linux-gnueabihf", Std::Built("std"), LINUX),
    platform("riscv64gc-unknown-linux-gnu", Std::Built("std"), LINUX),
    platform("powerpc64le-unknown-linux-gnu", Std::Built("std"), LINUX),
    platform("x86_64-pc-windows-msvc", Std::Prebuilt(MINIMUM_RUST), ELSEWHERE),
    platform("aarch64-apple-darwin", Std::Prebuilt(MACOS_RUST), ELSEWHERE),
    platform("wasm32-unknown-unknown", Std::Prebuilt(MINIMUM_RUST), &[RECORD, DATA]),
    platform("thumbv7em-none-eabihf", Std::Built("core,alloc"), &[BARE_RECORD]),
    platform(BIG_ENDIAN, Std::Built("std"), &[RECORD_TESTS]),
];

pub fn run(wanted: &[String]) -> Result<ExitCode> {
    for word in wanted {
        let targets: Vec<_> = PLATFORMS.iter().map(|platform| platform.target).collect();
        let is_known = targets.iter().any(|target| target.contains(word));
        ensure!(
            is_known,
            "no target contains `{word}`; there are {}",
            targets.join(", ")
        );
    }
    let workspace = Workspace::load()?;
    let mut results = Vec::new();
    for platform in PLATFORMS {
        if wanted.is_empty() || wanted.iter().any(|word| platform.target.contains(word)) {
            results.push((platform.target, platform.check(&workspace)));
        }
    }
    println!();
    for (target, result) in &results {
        match result {
            Ok(()) => println!("{target}: ok"),
            Err(error) => println!("{target}: FAILED: {error:#}"),
        }
    }
    let passed = results.iter().all(|(_, result)| result.is_ok());
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Platform {
    fn check(&self, workspace: &Workspace) -> Result<()> {
        let toolchain = match self.std {
            Std::Prebuilt(fallback) => Toolchain::with_target(self.target, fallback)?,
            Std::Built(_) => Toolchain::with_source()?,
        };
        let mut failed = Vec::new();
        for &arguments in self.commands {
            println!("== {}: cargo {arguments}", self.target);
            let mut cargo = toolchain.cargo(&workspace.target_directory);
            cargo
                .args(arguments.split(' '))
                .args(["--target", self.target]);
            if let Std::Built(crates) = self.std {
                cargo
                    .env("RUSTC_BOOTSTRAP", "1")
                    .arg(format!("-Zbuild-std={crates}"));
            }
            if self.target == BIG_ENDIAN {
                emulate_powerpc(&mut cargo)?;
            }
            if system::run(&mut cargo).is_err() {
                failed.push(arguments);
            }
        }
        ensure!(failed.is_empty(), "cargo {}", failed.join("; cargo "));
        Ok(())
    }
}

fn emulate_powerpc(cargo: &mut Command) -> Result<()> {
    const COMPILER: &str = "powerpc-linux-gnu-gcc";
    system::require(&[
        (COMPILER, "gcc-powerpc-linux-gnu libc6-dev-powerpc-cross"),
        ("qemu-ppc", "qemu-user"),
    ])?;
    toolchain::use_c_compiler(cargo, BIG_ENDIAN, COMPILER);
    cargo.env(
        "CARGO_TARGET_POWERPC_UNKNOWN_LINUX_GNU_RUNNER",
        "qemu-ppc -L /usr/powerpc-linux-gnu",
    );
    Ok(())
}

/// Checks every published crate, with all its features.
pub fn minimum_rust() -> Result<ExitCode> {
    let workspace = Workspace::load()?;
    let mut cargo = Toolchain::minimum()?.cargo(&workspace.target_directory);
    cargo.args(["check", "--all-features"]);
    for package in workspace.published() {
        cargo.args(["--package", &package.name]);
    }
    system::run(&mut cargo)?;
    println!("the published crates build with Rust {MINIMUM_RUST}");
    Ok(ExitCode::SUCCESS)
}

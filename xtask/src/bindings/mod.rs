//! `cargo xtask bindings`: regenerates perfev-sys from the kernel's uapi headers.

#[cfg(feature = "bindgen")]
mod emit;
#[cfg(feature = "bindgen")]
mod parse;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::debian::Archive;
use crate::system;

pub fn run(args: &[String]) -> Result<ExitCode> {
    let (mut check, mut print_header, mut header) = (false, false, None);
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--check" => check = true,
            "--print-header" => print_header = true,
            "--header" => header = Some(args.next().context("--header needs a path")?),
            other => bail!("`bindings` has no option `{other}`"),
        }
    }
    let header = match header {
        Some(path) => std::fs::canonicalize(path).with_context(|| format!("cannot read {path}"))?,
        None => debian_header()?,
    };
    if print_header {
        println!("{}", header.display());
    } else if !update(&header, check)? {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn debian_header() -> Result<PathBuf> {
    let package = system::cached("linux-libc-dev", |directory| {
        Archive::open(directory, "trixie-backports", "amd64")?.unpack("linux-libc-dev", directory)
    })?;
    Ok(package.join("usr/include/linux/perf_event.h"))
}

/// Starts this task again with bindgen, which the other tasks should not have to build.
#[cfg(not(feature = "bindgen"))]
fn update(header: &Path, check: bool) -> Result<bool> {
    let status = system::cargo()
        .args([
            "run",
            "--quiet",
            "--package",
            "xtask",
            "--features",
            "bindgen",
            "--",
        ])
        .args(["bindings", "--header"])
        .arg(header)
        .args(check.then_some("--check"))
        .status()?;
    Ok(status.success())
}

#[cfg(feature = "bindgen")]
fn update(header: &Path, check: bool) -> Result<bool> {
    const GENERATED: &str = "crates/perfev-sys/src/generated.rs";

    let fresh = emit::file(&parse::Uapi::read(header)?)?;
    let path = system::workspace().join(GENERATED);
    let committed = std::fs::read_to_string(&path).unwrap_or_default();
    if committed == fresh {
        println!("{GENERATED} is current");
    } else if check {
        let same = committed
            .lines()
            .zip(fresh.lines())
            .take_while(|(a, b)| a == b)
            .count();
        eprintln!(
            "error: {GENERATED} is stale from line {}; run `cargo xtask bindings`",
            same + 1
        );
        eprintln!("- {}", committed.lines().nth(same).unwrap_or_default());
        eprintln!("+ {}", fresh.lines().nth(same).unwrap_or_default());
        return Ok(false);
    } else {
        std::fs::write(&path, fresh)?;
        println!("wrote {GENERATED}");
    }
    Ok(true)
}

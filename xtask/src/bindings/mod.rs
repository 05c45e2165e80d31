//! `cargo xtask bindings`: regenerates perfev-sys from the kernel's uapi headers.

#[cfg(feature = "bindgen")]
mod emit;
#[cfg(feature = "bindgen")]
mod parse;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use crate::debian::{self, Archive};
use crate::metadata::Workspace;
use crate::system;

const GENERATED: &str = "crates/perfev-sys/src/generated.rs";
const HEADER: &str = "usr/include/linux/perf_event.h";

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
        None if check || print_header => {
            match recorded_header(&recorded("RELEASE")?, &recorded("SHA256")?) {
                Ok(header) => header,
                // What Debian ships today is no fault of the code that is being checked.
                Err(error) => {
                    eprintln!(
                        "SKIPPED: the bindings are not compared with their header: {error:#}"
                    );
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
        None => {
            let directory = Workspace::load()?.target_directory.join("linux-libc-dev");
            system::recreate(&directory)?;
            download(&directory)?
        }
    };
    if print_header {
        println!("{}", header.display());
    } else if !update(&header, check)? {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn recorded(fact: &str) -> Result<String> {
    let generated = std::fs::read_to_string(system::workspace().join(GENERATED))?;
    let value = generated.split_once(&format!("HEADER_{fact}: &str = \""));
    let value = value.and_then(|(_, rest)| rest.split('"').next());
    Ok(value
        .with_context(|| format!("the bindings lack HEADER_{fact}"))?
        .to_owned())
}

/// The header that perfev-sys was generated from. The cache keeps no other.
fn recorded_header(its_release: &str, checksum: &str) -> Result<PathBuf> {
    let name = format!("linux-libc-dev-{its_release}-{checksum:.16}");
    let package = system::cached(&name, |directory| {
        let header = download(directory)?;
        let shipped = release(&header)?;
        ensure!(
            shipped == its_release && system::sha256(&std::fs::read(header)?)? == checksum,
            "Debian ships another header now, of Linux {shipped}; `cargo xtask bindings` moves to it"
        );
        Ok(())
    })?;
    Ok(package.join(HEADER))
}

/// The Linux release that `header` was installed with.
fn release(header: &Path) -> Result<String> {
    let version_header = header.with_file_name("version.h");
    let text = std::fs::read_to_string(&version_header)
        .with_context(|| format!("cannot read {}", version_header.display()))?;
    let value = |name| {
        let definition = format!("#define LINUX_VERSION_{name} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&definition));
        value.context("version.h names no version")
    };
    Ok(format!("{}.{}", value("MAJOR")?, value("PATCHLEVEL")?))
}

/// Unpacks Debian's newest headers in `directory`.
fn download(directory: &Path) -> Result<PathBuf> {
    Archive::open(directory, debian::NEWEST, "amd64")?.unpack("linux-libc-dev", directory)?;
    Ok(directory.join(HEADER))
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

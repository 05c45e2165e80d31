//! `cargo xtask perf`: Debian's newest perf, which tests compare with, unpacked beside its libraries.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::debian::{self, Archive};
use crate::system;

pub fn print_path() -> Result<ExitCode> {
    let architecture = system::output(Command::new("dpkg").arg("--print-architecture"))?;
    println!("{}", obtain(architecture.trim())?.display());
    Ok(ExitCode::SUCCESS)
}

/// A script that runs perf, and needs only the files of its own directory.
pub fn obtain(architecture: &str) -> Result<PathBuf> {
    let directory = system::cached(&format!("linux-perf-{architecture}"), |directory| {
        system::require(&[("readelf", "binutils")])?;
        let packages = directory.join("packages");
        Archive::open(directory, debian::NEWEST, architecture)?
            .unpack_with_dependencies("linux-perf", &packages)?;
        let own = directory.join("lib");
        fs::create_dir(&own)?;
        let libraries = system::files_under(&packages.join("usr/lib"))?;
        copy_with_libraries(&packages.join("usr/bin/perf"), &libraries, &own)?;
        fs::remove_dir_all(packages)?;

        // The host's C library may be older than perf's, so perf starts through its own loader.
        let copied = system::files_under(&own)?;
        let is_loader = |path: &&PathBuf| path.to_string_lossy().contains("/ld-linux");
        let loader = copied
            .iter()
            .find(is_loader)
            .context("perf has no loader")?;
        let [loader, own] = [loader, &own].map(|path| system::quote(&path.to_string_lossy()));
        let script = directory.join("perf");
        let command = format!("exec {loader} --library-path {own} {own}/perf \"$@\"");
        fs::write(&script, format!("#!/bin/sh\n{command}\n"))?;
        Ok(fs::set_permissions(
            script,
            PermissionsExt::from_mode(0o755),
        )?)
    })?;
    Ok(directory.join("perf"))
}

fn copy_with_libraries(file: &Path, libraries: &[PathBuf], directory: &Path) -> Result<()> {
    let copy = directory.join(file.file_name().unwrap_or_default());
    if copy.exists() {
        return Ok(());
    }
    fs::copy(file, copy)?;
    let dynamic = system::output(Command::new("readelf").arg("--dynamic").arg(file))?;
    for line in dynamic.lines().filter(|line| line.contains("(NEEDED)")) {
        let name = line.split(['[', ']']).nth(1).unwrap_or_default();
        let library = libraries.iter().find(|path| path.ends_with(name));
        let library = library.with_context(|| format!("no package holds {name}"))?;
        copy_with_libraries(library, libraries, directory)?;
    }
    Ok(())
}

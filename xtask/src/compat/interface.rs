//! cargo-semver-checks on every library of the release.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::RELEASE;
use crate::metadata::Workspace;
use crate::system;

const CHECKER: &str = "cargo-semver-checks";
const AS_JSON: &str = "-Zunstable-options --output-format=json --document-private-items --document-hidden-items \
     --cap-lints=allow";

pub fn check(release: &Workspace, today: &Workspace) -> Result<String> {
    let own_copy = system::cache_root()?
        .join(CHECKER)
        .join("bin")
        .join(CHECKER);
    let Some(checker) = system::find(CHECKER).or(own_copy.exists().then_some(own_copy)) else {
        return Ok(format!(
            "SKIPPED, NOT CHECKED: {CHECKER} is missing; run `cargo install --locked {CHECKER}`"
        ));
    };
    let libraries = release.published().filter_map(|package| {
        let library = package
            .targets
            .iter()
            .find(|target| target.kind.ends_with("lib"))?;
        Some((package.name.as_str(), format!("{}.json", library.name)))
    });
    let libraries: Vec<_> = libraries.collect();

    // The files' format follows the compiler.
    let compiler = system::sha256(system::output(Command::new("rustc").arg("-V"))?.as_bytes())?;
    let baseline = system::cached(&format!("release-{RELEASE}-{compiler:.8}"), |directory| {
        let built = describe(&release.root, &today.target_directory, &libraries)?;
        for (_, file) in &libraries {
            fs::rename(built.join(file), directory.join(file))?;
        }
        Ok(())
    })?;
    let current = describe(&today.root, &today.target_directory, &libraries)?;

    let mut broken = Vec::new();
    for (package, file) in &libraries {
        let mut check = Command::new(&checker);
        check.args(["semver-checks", "--release-type", "minor"]);
        check.arg("--baseline-rustdoc").arg(baseline.join(file));
        check.arg("--current-rustdoc").arg(current.join(file));
        println!("Checking {package}");
        if system::run(&mut check).is_err() {
            broken.push(*package);
        }
    }
    ensure!(broken.is_empty(), "see above for {}", broken.join(", "));
    Ok(format!(
        "ok; {CHECKER} passes {} libraries",
        libraries.len()
    ))
}

/// Has rustdoc describe the libraries in one build, where the checker would make one for each.
fn describe(root: &Path, target: &Path, libraries: &[(&str, String)]) -> Result<PathBuf> {
    // Only rustdoc may see this variable: build scripts would start again for it.
    let rustdoc = target.join("unstable-rustdoc");
    fs::write(
        &rustdoc,
        "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc \"$@\"\n",
    )?;
    fs::set_permissions(&rustdoc, PermissionsExt::from_mode(0o755))?;

    let mut cargo = system::cargo();
    cargo.current_dir(root).env("CARGO_TARGET_DIR", target);
    cargo.env("RUSTDOC", rustdoc).env("RUSTDOCFLAGS", AS_JSON);
    cargo.args(["doc", "--quiet", "--lib", "--no-deps", "--all-features"]);
    for (_, file) in libraries {
        // A file from another build must not pass for this one's.
        let _ = fs::remove_file(target.join("doc").join(file));
    }
    system::run(&mut cargo)?;
    Ok(target.join("doc"))
}

//! The release's examples, and its test of them, against today's crates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::metadata::{self, Workspace};
use crate::system;

/// Beside those that the test runs, each with its argument. The rest need a PMU or privileges.
const PLAIN_RUNS: &[(&str, Option<&str>)] = &[
    ("decode_only", None),
    ("event_names", Some("{page-faults,cs}:u,task-clock")),
    (
        "read_recording",
        Some("crates/perfev-data/tests/data/stored/0.1.0/file-zstd.data"),
    ),
];

pub fn check(release: &Workspace, today: &Workspace) -> Result<String> {
    let package = release.package("perfev-examples")?;
    let libraries = todays_libraries()?;
    // The test finds the examples as cargo lays them out.
    let directory = today.target_directory.join("compat");
    let [examples, tests] = ["examples", "deps"].map(|name| directory.join(name));
    system::recreate(&examples)?;
    system::recreate(&tests)?;

    // Calling rustc spares a second build of every dependency.
    let compile = |source: &Path, output: &Path, flags: &[&str]| {
        let mut rustc = Command::new("rustc");
        rustc
            .args(["--edition=2024", "--cap-lints=allow"])
            .args(flags);
        rustc
            .arg("-L")
            .arg(today.target_directory.join("debug/deps"));
        for feature in &package.features {
            rustc.arg(format!("--cfg=feature=\"{feature}\""));
        }
        for dependency in &package.dependencies {
            let name = dependency.name.replace('-', "_");
            let library = libraries.get(&name);
            rustc.args(library.map(|path| format!("--extern={name}={}", path.display())));
        }
        system::run(rustc.arg(source).arg("-o").arg(output))
            .with_context(|| format!("{} no longer compiles", source.display()))
    };
    let of_kind = |kind| {
        package
            .targets
            .iter()
            .filter(move |target| target.kind == kind)
    };
    for example in of_kind("example") {
        compile(&example.source, &examples.join(&example.name), &[])?;
    }
    for test in of_kind("test") {
        let executable = tests.join(&test.name);
        compile(&test.source, &executable, &["--test"])?;
        system::run(&mut Command::new(executable))?;
    }
    for (name, argument) in PLAIN_RUNS {
        let mut example = Command::new(examples.join(name));
        system::output(example.args(argument).current_dir(&release.root))?;
    }
    let count = of_kind("example").count();
    Ok(format!(
        "ok; all {count} build, and those that need no PMU or privilege run"
    ))
}

/// Each library's file, by crate name, as `cargo test --all-features` builds it.
fn todays_libraries() -> Result<BTreeMap<String, PathBuf>> {
    let mut cargo = system::cargo();
    let messages = metadata::build_messages(cargo.args(["build", "--examples", "--all-features"]))?;
    let libraries = messages.iter().filter_map(|message| {
        let mut files = message["filenames"]
            .as_array()?
            .iter()
            .filter_map(|file| file.as_str());
        let library = files.find(|file| file.ends_with(".rlib"))?;
        Some((
            message["target"]["name"].as_str()?.to_owned(),
            library.into(),
        ))
    });
    Ok(libraries.collect())
}

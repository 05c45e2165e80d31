//! What the rows on commands and files need: the `perfev` program, and a recording made by perf.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::Scale;
use crate::child::{self, Job};

/// With their call chains, this many samples make a file of 300 MB even if perf loses some.
const LARGE_RECORDING_FAULTS: usize = 1_400_000;

/// Builds the `perfev` command: optimised at full scale, otherwise for debugging. The variable
/// `PERFEV_BIN` names one to use instead.
///
/// # Errors
///
/// If it does not build.
pub fn perfev(scale: Scale) -> Result<PathBuf> {
    if let Some(path) = env::var_os("PERFEV_BIN") {
        return Ok(path.into());
    }
    build_perfev(&["--profile", scale.pick("release", "dev")])
}

/// As [`perfev`], with full debug info, as a program to profile. Here the variable is
/// `PERFEV_DEBUG_BIN`.
///
/// # Errors
///
/// If it does not build.
pub fn perfev_with_debug_info(scale: Scale) -> Result<PathBuf> {
    match (env::var_os("PERFEV_DEBUG_BIN"), scale) {
        (Some(path), _) => Ok(path.into()),
        (None, Scale::Quick) => perfev(scale),
        (None, Scale::Full) => build_perfev(&[
            "--profile=profiling",
            "--config=profile.profiling.inherits='release'",
            "--config=profile.profiling.debug=true",
        ]),
    }
}

fn build_perfev(profile: &[&str]) -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args([
            "build",
            "--quiet",
            "--message-format=json",
            "--package=perfev-cli",
        ])
        .args(profile)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(built.status.success(), "perfev-cli does not build");
    let messages =
        serde_json::Deserializer::from_slice(&built.stdout).into_iter::<serde_json::Value>();
    let mut programs =
        messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    programs.next().context("cargo named no program")
}

/// A recording by `perf record -g` of page faults in four threads, about 300 MB at full scale.
/// It is kept beside this program until that is rebuilt.
///
/// # Errors
///
/// If perf is missing or fails.
pub fn recording(scale: Scale) -> Result<PathBuf> {
    let program = env::current_exe()?;
    let path = program.with_extension(scale.pick("full.data", "quick.data"));
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&path) < modified(&program) {
        let partial = path.with_extension("partial");
        let faults = scale.pick(LARGE_RECORDING_FAULTS, 4_000);
        let load = child::command(Job::Faults, faults.to_string())?;
        let mut perf = perf_record(&partial);
        perf.args(["-g", "-e", "page-faults", "-c", "1", "--"]);
        let status = perf
            .arg(load.get_program())
            .args(load.get_args())
            .stdout(Stdio::null())
            .status();
        ensure!(
            status.context("cannot run perf")?.success(),
            "{perf:?} failed"
        );
        fs::rename(&partial, &path)?;
    }
    Ok(path)
}

/// `perf record`, without the side jobs that make it slow to start and leave files in `~/.debug`.
#[must_use]
pub fn perf_record(output: &Path) -> Command {
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "--quiet",
        "--no-bpf-event",
        "--no-buildid-cache",
        "-o",
    ])
    .arg(output);
    perf
}

/// Times `command`, and returns what it printed.
///
/// # Errors
///
/// If it fails.
pub fn output_of(watch: &mut crate::Stopwatch, command: &mut Command) -> Result<String> {
    let output = tempfile::NamedTempFile::new()?;
    watch.run(command.stdout(File::create(&output)?))?;
    Ok(fs::read_to_string(&output)?)
}

//! Development tasks for the workspace: `cargo xtask help` lists them.

mod bench;
mod bindings;
mod compat;
mod cross;
mod debian;
mod features;
mod floors;
mod lab;
mod layers;
mod metadata;
mod names;
mod perf;
mod system;
mod toolchain;

use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "\
Usage: cargo xtask TASK

  bench [ROW]... [--json] [--quick]
      Measure against other crates and perf: every row, or those whose names contain a ROW.
  bindings [--check] [--header PATH] [--print-header]
      Regenerate perfev-sys from the kernel's header, or check that it is current.
  compat
      Check that what was written against the release still builds and runs.
  features
      Check that every feature builds alone.
  layers
      Check the crates' dependencies, the floors inside perfev, and where unsafe code is allowed.
  lab [GUEST] [FILTER] [-p PACKAGE]... [--test NAME]... [--all-tests] [--no-doc] [--nocapture]
      [--journal DIRECTORY]
      Run tests on real kernels under QEMU.
  lab run [GUEST] [--with PROGRAM]... -- PROGRAM [ARGUMENT]...
      Run an example, a binary, a file or a busybox command in a guest.
      Both forms take --release, --all-features, --features LIST and --timeout SECONDS.
  lab guests
      List the guests and what each supplies.
  lab fetch [GUEST]
      Download and build what the guests boot with.
  perf
      Unpack Debian's newest perf, and print its path.
  cross [TARGET]...
      Check other platforms, and test on big-endian PowerPC.
  names [--check]
      Regenerate the built-in event names from libpfm4, or check that they are current.
  msrv
      Check the workspace with the oldest supported Rust.
";

fn run(args: &[String]) -> Result<ExitCode> {
    let (task, rest) = args
        .split_first()
        .map_or(("help", args), |(task, rest)| (task, rest));
    let mut own_options = args.iter().take_while(|&arg| arg != "--");
    if task == "help" || own_options.any(|arg| arg == "--help" || arg == "-h") {
        print!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    }
    match task {
        "bench" => bench::run(rest),
        "bindings" => bindings::run(rest),
        "cross" => cross::run(rest),
        "lab" => lab::run(rest),
        "names" => names::run(rest),
        "compat" | "features" | "layers" | "msrv" | "perf" if !rest.is_empty() => {
            bail!("`{task}` takes no arguments")
        }
        "compat" => compat::run(),
        "features" => features::run(),
        "layers" => layers::run(),
        "msrv" => cross::minimum_rust(),
        "perf" => perf::print_path(),
        other => bail!("there is no task `{other}`\n\n{USAGE}"),
    }
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    run(&args).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

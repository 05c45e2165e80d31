//! `perfev archive`: packs a recording with the files that name it.

use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use perfev_profile::Archive;

use crate::report::source::Symbols;
use crate::{exit, terminal};

const EXAMPLES: &str = "\
Examples:
  perfev archive                       Pack perf.data as perf.data.tar.gz
  perfev report -i perf.data.tar.gz    Read that on any machine";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording, as with -i
    #[arg(value_name = "FILE", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The recording
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    input: PathBuf,
    /// The archive to write, or - for standard output [default: FILE.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    symbols: Symbols,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let path = args.file.as_ref().unwrap_or(&args.input);
    if path == Path::new("-") || (path.exists() && !path.is_file()) {
        return Err(exit::usage(
            "only a recording in a regular file can be packed",
        ));
    }
    let input = args.symbols.open(path)?;
    let options = args
        .symbols
        .options(&input)
        .debug_info(args.symbols.shows_inlined(true));
    let output = args.output.clone().unwrap_or_else(|| {
        let mut name = path.clone().into_os_string();
        name.push(".tar.gz");
        name.into()
    });
    let pack =
        |out: &mut dyn io::Write| Archive::pack(input.recording(), options, BufWriter::new(out));

    if output == Path::new("-") {
        if io::stdout().is_terminal() {
            return Err(exit::usage("an archive is binary; name a file with -o"));
        }
        args.symbols
            .print_warnings(&pack(&mut io::stdout().lock())?);
        return Ok(ExitCode::SUCCESS);
    }
    if output.canonicalize().ok() == Some(path.canonicalize()?) {
        return Err(exit::usage(
            "that is the recording itself; choose another output",
        ));
    }
    // As private as the recording, and never left half written.
    let write = || {
        if output.exists() && !output.is_file() {
            return pack(&mut std::fs::File::create(&output)?);
        }
        let output = output.canonicalize().unwrap_or_else(|_| output.clone());
        let mut file = tempfile::NamedTempFile::new_in(output.with_file_name("."))?;
        let warnings = pack(&mut file)?;
        file.persist(output)?;
        Ok(warnings)
    };
    let warnings = write().with_context(|| format!("cannot write {}", output.display()))?;
    args.symbols.print_warnings(&warnings);
    terminal::note(format_args!("written to {}", output.display()));
    Ok(ExitCode::SUCCESS)
}

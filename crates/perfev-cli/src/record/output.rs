//! The flags that say where a recording goes.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use perfev_recorder::Output;

use super::options::{self, Switch};
use crate::exit;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The file to write, or - for standard output; an existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,

    /// Compress with zstd, at level 1 unless given as -z=LEVEL (up to 22)
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "1", value_parser = clap::value_parser!(u8).range(1..=22))]
    compression_level: Option<u8>,

    /// Complete the file as FILE.TIME and begin another: on SIGUSR2, and with =SIZE or =TIME also
    /// at a size such as 100M or after a time such as 30s, 5m or 1h
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "signal", value_parser = options::switch)]
    switch_output: Option<Switch>,

    /// Keep only the latest N of those files
    #[arg(long, value_name = "N", requires = "switch_output")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    switch_max_files: Option<u32>,
}

/// SIGUSR2, where it asks for a new file.
#[derive(Debug, Default)]
pub struct RotationSignal(Arc<AtomicBool>);

impl RotationSignal {
    /// Whether it has come since the last call.
    pub fn has_come(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl OutputArgs {
    /// Call this before forking the command, which must not write into a stream of records, and
    /// while Ctrl-C still ends the wait for a named pipe's reader.
    pub fn claim(&self) -> Result<Output<'static>> {
        let path = &self.output;
        let is_standard_output = path == Path::new("-") || path == Path::new("/dev/stdout");
        let mut output = match self.switch_output {
            Some(_) if is_standard_output => {
                return Err(exit::usage("--switch-output needs files; use -o FILE"));
            }
            Some(Switch::OnSignal) => Output::series(path),
            Some(Switch::AtBytes(bytes)) => Output::series(path).rotate_at_bytes(bytes),
            Some(Switch::Every(interval)) => Output::series(path).rotate_every(interval),
            None if !is_standard_output => Output::file(path)?,
            None if io::stdout().is_terminal() => {
                return Err(exit::usage(
                    "standard output is a terminal; pipe it somewhere, or use -o FILE",
                ));
            }
            None => Output::stream(os::take_standard_output()?).named("standard output"),
        };
        if let Some(files) = self.switch_max_files {
            output = output.keep(files as usize);
        }
        if let Some(level) = self.compression_level {
            output = output.compression(level);
        }
        Ok(output)
    }

    /// Where the last line says that the records are.
    pub fn destination(&self, output: &Output<'_>) -> String {
        output.name() + self.switch_output.map_or("", |_| ".*")
    }

    /// Call this after forking the command, so that it inherits the dispositions that we did.
    pub fn catch_signals(&self) -> io::Result<RotationSignal> {
        let signal = RotationSignal::default();
        os::catch_signals(self.switch_output.map(|_| Arc::clone(&signal.0)))?;
        Ok(signal)
    }
}

#[cfg(unix)]
mod os {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;

    use signal_hook::consts::{SIGUSR2, SIGXFSZ};
    use signal_hook::flag::register;

    /// Leaves standard error in its place, for the command to inherit.
    pub fn take_standard_output() -> io::Result<File> {
        let taken = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(taken.into())
    }

    pub fn catch_signals(rotation: Option<Arc<AtomicBool>>) -> io::Result<()> {
        // This turns the signal for `ulimit -f` into an error that can be explained.
        register(SIGXFSZ, Arc::default())?;
        rotation.map_or(Ok(()), |flag| register(SIGUSR2, flag).map(drop))
    }
}

/// Elsewhere no event opens, so nothing is ever written.
#[cfg(not(unix))]
mod os {
    use std::fs::File;
    use std::io;
    use std::sync::Arc;
    use std::sync::atomic::AtomicBool;

    pub fn take_standard_output() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn catch_signals(_: Option<Arc<AtomicBool>>) -> io::Result<()> {
        Ok(())
    }
}

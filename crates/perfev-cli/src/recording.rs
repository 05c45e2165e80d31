//! Opening a recording for the commands that read one.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result};
use perfev_data::{Mode, Reader};

use crate::progress::Progress;
use crate::{exit, terminal};

/// Enough for [`Mode::detect`].
const DETECTION_BYTES: u64 = 16;

pub type Recording = Reader<Input>;

/// A file, or a stream with the bytes that were already taken from it.
#[derive(Debug)]
pub struct Input(io::Chain<Cursor<Vec<u8>>, File>);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Input {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().1.seek(to)
    }
}

/// How messages refer to the recording at `path`.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

/// Opens `path`, or standard input for `-`.
pub fn open(path: &Path) -> Result<Recording> {
    let file = if path == Path::new("-") {
        standard_input()?
    } else if path.is_dir() {
        // The library knows which of perf's directories can be read, and what to do about the rest.
        Reader::open(path).with_context(|| name(path))?;
        File::open(path.join("data"))?
    } else {
        File::open(path).with_context(|| {
            format!(
                "cannot open {}; name a recording with -i, or make one with `perfev record`",
                name(path)
            )
        })?
    };
    let input = with_metadata_in_reach(file).with_context(|| name(path))?;
    Reader::new(input).with_context(|| name(path))
}

fn standard_input() -> Result<File> {
    if io::stdin().is_terminal() {
        return Err(exit::usage(
            "standard input is a terminal; pipe a recording in, or use -i FILE",
        ));
    }
    #[cfg(not(windows))]
    let owned = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    Ok(owned?.into())
}

/// File mode keeps names and formats after the records, so a stream of it is stored first.
fn with_metadata_in_reach(mut file: File) -> Result<Input> {
    let mut taken = Vec::new();
    if file.stream_position().is_err() {
        (&mut file).take(DETECTION_BYTES).read_to_end(&mut taken)?;
    }
    if Mode::detect(&taken) == Some(Mode::File) {
        let start = Cursor::new(std::mem::take(&mut taken));
        file = store(start.chain(file))
            .context("cannot store the stream in a temporary file; set TMPDIR")?;
    }
    Ok(Input(Cursor::new(taken).chain(file)))
}

fn store(mut stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Shows how far reading has come. It reads the clock, so call it every few thousand records.
pub fn show_progress(progress: &mut Progress, recording: &Recording) {
    progress.update(|| match recording.input_len() {
        Some(len) => format!(
            "reading: {}%",
            u128::from(recording.position()) * 100 / u128::from(len.max(1))
        ),
        None => format!("reading: {} MiB", recording.position() >> 20),
    });
}

pub fn show_warnings(path: &Path, recording: &Recording) {
    for warning in recording.warnings() {
        terminal::warning(format_args!("{}: {warning}", name(path)));
    }
}

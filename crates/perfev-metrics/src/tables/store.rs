//! Installed tables: one file for each CPU, of JSON lines. A header comes first, then the events,
//! then the metrics.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use perfev::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Tables;
use crate::contents::Contents;
use crate::machine::Machine;
use crate::text::{failed, printable, shown};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    perfev_tables: u32,
    #[serde(default)]
    source: String,
    #[serde(default)]
    events: usize,
    #[serde(default)]
    metrics: usize,
}

/// The user's data folder, as the XDG specification has it.
pub(super) fn folder() -> Option<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let data = data.filter(|path| path.is_absolute());
    let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Some(data?.join("perfev/tables"))
}

pub(super) fn file(folder: &Path, machine: &Machine) -> PathBuf {
    folder.join(format!("{}.jsonl", machine.cpu_id()))
}

/// Whoever reads the file meanwhile gets all of the old one or all of the new.
pub(super) fn save(path: &Path, source: &str, contents: &Contents) -> Result<()> {
    fn line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut *out, value)?;
        out.write_all(b"\n")
    }
    let Contents { events, metrics } = contents;
    let header = Header {
        perfev_tables: VERSION,
        source: source.to_owned(),
        events: events.len(),
        metrics: metrics.len(),
    };
    let unfinished = path.with_extension(format!("{}.tmp", std::process::id()));
    let write = || {
        fs::create_dir_all(path.with_file_name(""))?;
        let mut out = BufWriter::new(File::create(&unfinished)?);
        line(&mut out, &header)?;
        events.iter().try_for_each(|event| line(&mut out, event))?;
        metrics
            .iter()
            .try_for_each(|metric| line(&mut out, metric))?;
        out.into_inner()?.sync_all()?;
        fs::rename(&unfinished, path)
    };
    write().map_err(|error| {
        // It may never have been made.
        let _ = fs::remove_file(&unfinished);
        failed("write", path, &error)
    })
}

/// Where the tables came from, and what they hold; `None` if there is no such file. With `only`,
/// just the events whose names start so.
pub(super) fn load(path: &Path, only: Option<&str>) -> Result<Option<(String, Contents)>> {
    let file = match File::open(path) {
        Ok(file) => file,
        // Under `sudo -u`, the home may be another user's.
        Err(_) if !path.exists() => return Ok(None),
        Err(error) => return Err(failed("read", path, &error)),
    };
    let mut lines = Lines {
        path,
        reader: BufReader::with_capacity(1 << 14, file.take(4 * Tables::MAX_FILE as u64)),
        line: Vec::new(),
        number: 0,
    };
    let header: Header = lines.advance()?.parse()?;
    if header.perfev_tables > VERSION {
        let (path, version) = (shown(path), header.perfev_tables);
        let cause = format!("{path} has format version {version}, and this perfev knows {VERSION}");
        return Err(Error::new(ErrorKind::Unsupported, cause)
            .with_hint("use a newer perfev, or add the tables again with this one"));
    }
    let mut contents = Contents::default();
    let start = format!("{{\"name\":\"{}", only.unwrap_or_default());
    for _ in 0..header.events {
        let line = &lines.advance()?.line;
        if line.starts_with(start.as_bytes()) || !line.starts_with(b"{\"name\":\"") {
            contents.events.push(lines.parse()?);
        } else if line.as_slice() > start.as_bytes() {
            break;
        }
    }
    for _ in 0..only.map_or(header.metrics, |_| 0) {
        contents.metrics.push(lines.advance()?.parse()?);
    }
    Ok(Some((printable(&header.source), contents)))
}

struct Lines<'a, R> {
    path: &'a Path,
    reader: R,
    line: Vec<u8>,
    number: usize,
}

impl<R: BufRead> Lines<'_, R> {
    /// Moves to the next line that is not blank.
    fn advance(&mut self) -> Result<&Self> {
        loop {
            self.line.clear();
            self.number += 1;
            match self.reader.read_until(b'\n', &mut self.line) {
                Err(error) => return Err(failed("read", self.path, &error)),
                Ok(0) => return Err(self.damaged("the file ends too early")),
                Ok(_) if self.line.trim_ascii().is_empty() => {}
                Ok(_) => return Ok(self),
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes());
        serde_json::from_slice(line.unwrap_or(&self.line))
            .map_err(|error| self.damaged(&format!("column {} is damaged", error.column())))
    }

    fn damaged(&self, cause: &str) -> Error {
        super::source::damaged(self.path, format!("line {}: {cause}", self.number))
            .with_hint("run `perfev tables add` again, or `perfev tables remove`")
    }
}

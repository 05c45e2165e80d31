//! Where a recording goes.

mod files;
mod os;
mod series;
mod sink;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use files::Files;
use perfev_data::{Metadata, Writer, WriterOptions};
use series::Series;
pub(crate) use sink::Sink;

use crate::{Error, Notice, Result};

/// Where a [`Recorder`](crate::Recorder) writes: a file, a series of files, or a stream.
///
/// ```no_run
/// use std::time::Duration;
///
/// let hourly = perfev_recorder::Output::series("service.data")
///     .rotate_every(Duration::from_secs(3600))
///     .keep(24)
///     .compression(3);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Output<'w> {
    place: Place<'w>,
    options: WriterOptions,
    every: Option<Duration>,
    at_bytes: Option<u64>,
    keep: Option<usize>,
}

#[derive(Debug)]
enum Place<'w> {
    Files(Files, Option<Series>),
    /// The sink is there until the writer takes it.
    Stream(String, Option<Sink<'w>>),
}

impl<'w> Output<'w> {
    fn new(place: Place<'w>) -> Self {
        Self {
            place,
            options: WriterOptions::new(),
            every: None,
            at_bytes: None,
            keep: None,
        }
    }

    /// A file that only its owner can read, since stacks hold secrets. Once recording has begun, a
    /// file that was there becomes `PATH.old`. A link stays, and what it points to is written.
    ///
    /// A named pipe or a device is opened at once, which may block, and is written as a
    /// [stream](Self::stream).
    ///
    /// # Errors
    ///
    /// [`Error::Output`] if such a pipe or device cannot be opened, or the path is a directory.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self::new(Place::Files(Files::new(path), None)));
        }
        let opened = File::options().write(true).open(path);
        let stream = opened.map_err(|cause| Error::cannot_begin(path.display(), cause))?;
        Ok(Self::stream(stream).named(&path.display().to_string()))
    }

    /// Files that each stand alone. The present one is at `path`. When it is complete it gets the
    /// time in UTC as a suffix, as in `perf.data.2026123123595999`, so these sort by age.
    pub fn series(path: impl AsRef<Path>) -> Self {
        Self::new(Place::Files(
            Files::new(path.as_ref()),
            Some(Series::default()),
        ))
    }

    /// Any writer, which needs no buffering. It gets a recording in perf's pipe mode.
    pub fn stream(writer: impl Write + Send + 'w) -> Self {
        let sink = Sink::stream(writer);
        Self::new(Place::Stream("the stream".to_owned(), Some(sink)))
    }

    /// What messages call a stream.
    pub fn named(mut self, name: &str) -> Self {
        if let Place::Stream(present, _) = &mut self.place {
            name.clone_into(present);
        }
        self
    }

    /// Compresses the records with zstd at `level`, from 1 (fastest) to 22.
    pub fn compression(mut self, level: u8) -> Self {
        self.options.compression(level);
        self
    }

    /// Makes a series begin a new file after this long.
    pub fn rotate_every(mut self, interval: Duration) -> Self {
        self.every = Some(interval);
        self
    }

    /// Makes a series begin a new file once the present one has this many bytes. A file can pass
    /// the mark by what the rings hold.
    pub fn rotate_at_bytes(mut self, bytes: u64) -> Self {
        self.at_bytes = Some(bytes);
        self
    }

    /// Makes a series remove the oldest of the files that it completed, to leave this many.
    pub fn keep(mut self, files: usize) -> Self {
        self.keep = Some(files);
        self
    }

    /// The path, or the stream's name.
    #[must_use]
    pub fn name(&self) -> String {
        match &self.place {
            Place::Files(files, _) => files.path().display().to_string(),
            Place::Stream(name, _) => name.clone(),
        }
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.place, Place::Files(..))
    }

    pub(crate) fn is_series(&self) -> bool {
        matches!(self.place, Place::Files(_, Some(_)))
    }

    pub(crate) fn check(&self, overwrites: bool) -> Result<()> {
        let rotates = self.every.is_some() || self.at_bytes.is_some() || self.keep.is_some();
        let is_special = |files: &Files| fs::metadata(files.path()).is_ok_and(|it| !it.is_file());
        let fault = match &self.place {
            Place::Files(files, Some(_)) if is_special(files) => {
                "is no regular file, so it cannot rotate"
            }
            _ if rotates && !self.is_series() => "is no series, so it cannot rotate",
            _ if self.keep == Some(0) => "would keep none of its files",
            _ if overwrites && self.at_bytes.is_some() => {
                "cannot rotate by size, since rings that overwrite are written only when it does"
            }
            _ => return Ok(()),
        };
        Err(Error::settings(format!("{} {fault}", self.name())))
    }

    pub(crate) fn is_due(&self, age: Duration, bytes: u64) -> bool {
        self.every.is_some_and(|interval| age >= interval)
            || self.at_bytes.is_some_and(|mark| bytes >= mark.max(1))
    }

    /// Fails as [`begin`](Self::begin) would for metadata that no stream can hold.
    pub(crate) fn rehearse(&self, metadata: &Metadata) -> Result<()> {
        let writer = self.options.pipe(io::sink(), metadata.clone());
        writer
            .map(drop)
            .map_err(|cause| Error::cannot_begin(self.name(), cause))
    }

    /// Writes the metadata of the next recording.
    pub(crate) fn begin(&mut self, metadata: Metadata) -> Result<Writer<Sink<'w>>> {
        let begin = || -> io::Result<_> {
            Ok(match &mut self.place {
                Place::Files(files, _) => {
                    self.options.file(Sink::file(files.create()?), metadata)?
                }
                Place::Stream(_, sink) => {
                    let sink = sink.take().ok_or(io::ErrorKind::NotConnected)?;
                    self.options.pipe(sink, metadata)?
                }
            })
        };
        begin().map_err(|cause| Error::cannot_begin(self.name(), cause))
    }

    /// Recording has begun, so there is no way back.
    pub(crate) fn commit(&mut self, notices: &mut Vec<Notice>) {
        if let Place::Files(files, _) = &mut self.place {
            notices.extend(files.commit());
        }
    }

    /// Gives the recording that has been finished its lasting path. A stream has an empty one.
    pub(crate) fn complete(&mut self, notices: &mut Vec<Notice>) -> Result<PathBuf> {
        match &mut self.place {
            Place::Stream(..) => Ok(PathBuf::new()),
            Place::Files(files, None) => Ok(files.path().to_owned()),
            Place::Files(files, Some(series)) => (series.add(files.path(), self.keep, notices))
                .map_err(|cause| Error::cannot_go_on(&self.name(), cause)),
        }
    }
}

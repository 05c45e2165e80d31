//! Stored results: sorted JSON, with a section for each kind of machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::{CompareError, Obstacle, Result, Statistics};

const VERSION: u64 = 1;
/// Room for over a hundred thousand quantities.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Contents {
    machines: Vec<Section>,
    version: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Section {
    #[serde(flatten)]
    machine: Machine,
    subjects: BTreeMap<String, Quantities>,
}

pub(crate) type Quantities = BTreeMap<String, Stored>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stored {
    /// The event as it was opened, with its terms and modes. Time and memory have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) event: Option<String>,
    #[serde(flatten)]
    pub(crate) statistics: Statistics,
}

/// Results that [`Findings::save`](crate::Findings::save) stored, to compare later ones with.
///
/// One file holds any number of subjects, for any number of kinds of machine.
#[derive(Clone, Debug)]
pub struct Baseline {
    path: PathBuf,
    contents: Contents,
}

impl Baseline {
    /// Reads the file.
    ///
    /// # Errors
    ///
    /// If there is none, it is no baseline or is above 64 MiB, or a later release wrote it in a
    /// newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let Some(contents) = read(path)? else {
            let cause = format!("there is no baseline {path:?}");
            return Err(Obstacle::NoBaseline.error(cause, Some(SAVE_ONE)));
        };
        Ok(Self {
            path: path.to_owned(),
            contents,
        })
    }

    /// The subject's results, with a note if they are another machine's.
    pub(crate) fn find(
        &self,
        subject: &str,
        here: &Machine,
        accepts_others: bool,
    ) -> Result<(Quantities, Option<String>)> {
        let path = &self.path;
        let sections = self.contents.machines.iter();
        let nearest = sections
            .clone()
            .filter_map(|section| Some((&section.machine, section.subjects.get(subject)?)))
            .min_by_key(|(there, _)| (*there != here, there.architecture != here.architecture));
        let Some((there, quantities)) = nearest else {
            let names = sections.flat_map(|section| section.subjects.keys());
            let names: Vec<_> = names.take(10).collect();
            let cause = format!("the baseline {path:?} lacks {subject:?}, and has {names:?}");
            return Err(Obstacle::NoBaseline.error(cause, Some(SAVE_ONE)));
        };
        let note = (there != here).then(|| {
            format!(
                "the baseline of {subject:?} is from another kind of machine: {there}, and this \
                 is {here}"
            )
        });
        match note {
            Some(cause) if !accepts_others => {
                let hint = "save one here too, or accept other machines' baselines";
                Err(Obstacle::OtherMachine.error(cause, Some(hint)))
            }
            note => Ok((quantities.clone(), note)),
        }
    }
}

const SAVE_ONE: &str = "save one first";

/// `None` if there is no such file.
fn read(path: &Path) -> Result<Option<Contents>> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(_) => parse(&text, path).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(malformed(path, error)),
        Err(error) => Err(failed("read", path, &error)),
    }
}

fn parse(text: &str, path: &Path) -> Result<Contents> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    if text.len() as u64 > MAX_BYTES {
        return Err(malformed(path, "it is larger than 64 MiB"));
    }
    let text = text.trim_start_matches('\u{feff}');
    // As `mktemp` and `touch` leave it.
    if text.trim().is_empty() {
        return Ok(Contents::empty());
    }
    let Versioned { version } = serde_json::from_str(text).map_err(|e| malformed(path, e))?;
    if version != VERSION {
        let cause = format!("the baseline {path:?} has format {version}, and this reads {VERSION}");
        return Err(Obstacle::Other.error(cause, Some("update perfev")));
    }
    let contents: Contents = serde_json::from_str(text).map_err(|error| malformed(path, error))?;
    let subjects = contents.machines.iter().flat_map(|each| &each.subjects);
    for (subject, quantities) in subjects {
        if let Some((name, _)) = quantities.iter().find(|(_, q)| !q.statistics.is_valid()) {
            let cause = format!("{name:?} of {subject:?} has impossible values");
            return Err(malformed(path, cause));
        }
    }
    Ok(contents)
}

impl Contents {
    fn empty() -> Self {
        Self {
            machines: Vec::new(),
            version: VERSION,
        }
    }
}

/// Replaces these subjects' results on this kind of machine, and keeps all others.
pub(crate) fn update(
    path: &Path,
    machine: &Machine,
    subjects: BTreeMap<String, Quantities>,
) -> Result<()> {
    let cannot_write = |error: io::Error| failed("write", path, &error);
    // The file that a link leads to is replaced, not the link.
    let file = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    let file = file.map_err(cannot_write)?;
    let old = fs::metadata(&file).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(cannot_write(io::Error::other("it is no regular file")));
    }
    let directory = file.parent().unwrap_or(&file);
    fs::create_dir_all(directory).map_err(cannot_write)?;
    let _lock = lock(directory).map_err(cannot_write)?;

    let mut contents = read(path)?.unwrap_or_else(Contents::empty);
    let sections = &mut contents.machines;
    match sections.iter_mut().find(|each| each.machine == *machine) {
        Some(section) => section.subjects.extend(subjects),
        None => sections.push(Section {
            machine: machine.clone(),
            subjects,
        }),
    }
    sections.sort_by(|a, b| a.machine.cmp(&b.machine));

    let replace = || {
        let create = |path: &Path| File::create_new(path);
        let mut new = tempfile::Builder::new().make_in(directory, create)?;
        if let Some(old) = old {
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all((serde_json::to_string_pretty(&contents)? + "\n").as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&file)?;
        Ok(())
    };
    replace().map_err(cannot_write)
}

/// The directory is locked, since the file is replaced and a lock file would stay behind.
fn lock(directory: &Path) -> io::Result<File> {
    let directory = File::open(directory)?;
    #[cfg(unix)]
    rustix::io::retry_on_intr(|| {
        rustix::fs::flock(&directory, rustix::fs::FlockOperation::LockExclusive)
    })?;
    Ok(directory)
}

fn malformed(path: &Path, cause: impl std::fmt::Display) -> CompareError {
    let hint = "repair it, or remove it and save a new one";
    Obstacle::Other.error(format!("{path:?} is no baseline: {cause}"), Some(hint))
}

fn failed(verb: &str, path: &Path, error: &io::Error) -> CompareError {
    Obstacle::Other.error(
        format!("cannot {verb} the baseline {path:?}: {error}"),
        None,
    )
}

//! Why some frames have no name, or a doubtful one.

use std::fmt;

use hashbrown::HashSet;
use perfev_record::Printable;

/// The cause of a [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// The file does not exist.
    Missing,
    /// The file cannot be read, is not a regular file, is too large or is damaged.
    Unreadable,
    /// What is here is not what was recorded, so it was not used.
    Mismatch,
    /// The file was used, but may not be the one that was recorded.
    Unverified,
    /// The binary has no name for some of the sampled addresses.
    Stripped,
    /// The recording has more distinct stacks than are kept whole. The module is `[cut]`.
    LimitExceeded,
}

/// A problem with one module. There is at most one for each path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    module: String,
    message: String,
}

impl Warning {
    pub(crate) fn new(module: &str, problem: Problem) -> Self {
        Self {
            kind: problem.kind,
            module: module.to_owned(),
            message: problem.message,
        }
    }

    /// The cause.
    #[must_use]
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The module's recorded path. It may hold any character.
    #[must_use]
    pub fn module(&self) -> &str {
        &self.module
    }
}

/// One line with the cause and the remedy. Control characters are escaped.
impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            Printable::new(&self.module),
            Printable::new(&self.message)
        )
    }
}

/// The first problem of each path.
#[derive(Debug, Default)]
pub(crate) struct Warnings {
    paths: HashSet<String>,
    pub list: Vec<Warning>,
}

impl Warnings {
    pub fn add(&mut self, path: &str, problem: Option<&Problem>) {
        if let Some(problem) = problem.filter(|_| !self.paths.contains(path)) {
            self.paths.insert(path.to_owned());
            self.list.push(Warning::new(path, problem.clone()));
        }
    }
}

/// A warning that is not yet tied to its module.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub kind: WarningKind,
    pub message: String,
}

impl WarningKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Problem {
        Problem {
            kind: self,
            message: message.into(),
        }
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => WarningKind::Missing
                .because("not found, so its frames have no names; restore it, or name a root directory that has it"),
            _ => WarningKind::Unreadable.because(format!("cannot be read, so its frames have no names: {error}")),
        }
    }
}

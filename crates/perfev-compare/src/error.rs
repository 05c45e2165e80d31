//! Why a comparison has no answer.

use std::{fmt, io};

use perfev::{Error, ErrorKind};

use crate::Findings;

/// The class of a [`CompareError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Obstacle {
    /// The comparison's options contradict each other, or a name in them is wrong.
    InvalidInput,
    /// A command's program does not exist.
    CommandNotFound,
    /// It exists, and cannot be started.
    CommandNotStarted,
    /// A command exited with a failure, or was killed.
    CommandFailed,
    /// The baseline's file is missing, or lacks a subject.
    NoBaseline,
    /// The baseline has a subject only for other kinds of machine.
    OtherMachine,
    /// A quantity with a limit is unavailable, estimated, or not in the baseline as it is counted.
    Unchecked,
    /// Anything else. Do not match on it: such errors may get classes of their own.
    Other,
}

impl Obstacle {
    pub(crate) fn error(self, cause: String, hint: Option<&str>) -> CompareError {
        let error = Error::new(ErrorKind::Other, cause);
        CompareError {
            obstacle: self,
            error: hint.into_iter().fold(error, Error::with_hint),
            so_far: None,
        }
    }
}

/// What went wrong, and how to fix it. It converts to [`perfev::Error`] and [`io::Error`].
#[derive(Clone, Debug)]
pub struct CompareError {
    obstacle: Obstacle,
    error: Error,
    so_far: Option<Box<Findings>>,
}

impl CompareError {
    /// Its class.
    #[must_use]
    pub fn obstacle(&self) -> Obstacle {
        self.obstacle
    }

    /// If a run failed, what the runs before it had found.
    #[must_use]
    pub fn findings_so_far(&self) -> Option<&Findings> {
        self.so_far.as_deref()
    }

    pub(crate) fn after(mut self, findings: Option<Findings>) -> Self {
        self.so_far = findings.map(Box::new);
        self
    }
}

impl fmt::Display for CompareError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for CompareError {}

impl From<Error> for CompareError {
    fn from(error: Error) -> Self {
        let obstacle = match error.kind() {
            ErrorKind::InvalidInput => Obstacle::InvalidInput,
            _ => Obstacle::Other,
        };
        Self {
            obstacle,
            error,
            so_far: None,
        }
    }
}

impl From<CompareError> for Error {
    fn from(error: CompareError) -> Self {
        error.error
    }
}

impl From<CompareError> for io::Error {
    fn from(error: CompareError) -> Self {
        error.error.into()
    }
}

pub(crate) fn invalid(cause: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, cause).with_hint(hint)
}

use std::io;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a recording could not begin, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings ask for something that cannot be recorded on any machine.
    #[error("{0}")]
    Settings(String),
    /// The events could not be opened, switched or read.
    #[error(transparent)]
    Events(#[from] perfev::Error),
    /// A process could not profile itself for want of a thread or of procfs, or after a fork.
    #[error(transparent)]
    Process(io::Error),
    /// The output failed. A file keeps the records that were written before.
    #[error("cannot write to {name}{}", if *has_begun { " any more; it keeps the records written so far" } else { "" })]
    #[non_exhaustive]
    Output {
        /// The file's path, or the stream's name.
        name: String,
        /// Whether recording had begun.
        has_begun: bool,
        /// The cause.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::Settings(message.into())
    }

    pub(crate) fn cannot_begin(name: impl ToString, cause: impl Into<io::Error>) -> Self {
        Self::Output {
            name: name.to_string(),
            has_begun: false,
            source: cause.into(),
        }
    }

    #[cold]
    pub(crate) fn cannot_go_on(name: &str, cause: impl Into<io::Error>) -> Self {
        Self::Output {
            name: name.to_owned(),
            has_begun: true,
            source: cause.into(),
        }
    }
}

impl From<perfev::events::ParseEventError> for Error {
    fn from(error: perfev::events::ParseEventError) -> Self {
        Self::Events(error.into())
    }
}

impl From<perfev::record::ParseError> for Error {
    fn from(error: perfev::record::ParseError) -> Self {
        Self::Events(error.into())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Settings(_) => Self::new(io::ErrorKind::InvalidInput, error),
            Error::Events(error) => error.into(),
            Error::Process(error) => error,
            Error::Output { ref source, .. } => Self::new(source.kind(), error),
        }
    }
}

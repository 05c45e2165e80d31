use std::{fmt, io};

use crate::Feature;

/// The result of reading or writing a recording.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a recording could not be read or written. The kind is stable; the message is not.
///
/// ```
/// use perfev_data::{ErrorKind, Reader};
///
/// let error = Reader::from_slice(b"PERFILE2").unwrap_err();
/// assert_eq!((error.kind(), error.offset()), (ErrorKind::Truncated, Some(8)));
/// ```
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    offset: Option<u64>,
    message: String,
    io: Option<io::Error>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The underlying reader or writer failed; see [`Error::io_error`].
    Io,
    /// The input has no bytes.
    Empty,
    /// The input is something else than a recording.
    NotPerfData,
    /// The input ends too early.
    Truncated,
    /// The recording program did not finish the recording, or is still writing it.
    Unfinished,
    /// The input contradicts the format or itself.
    Malformed,
    /// The input is valid, but this version or build cannot read it.
    Unsupported,
    /// One of the [`limits`](crate::limits) was reached.
    LimitExceeded,
    /// The format cannot hold what the caller gave.
    InvalidInput,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            offset: None,
            message: message.to_string(),
            io: None,
        }))
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn limit(what: &str, limit: impl fmt::Display) -> Self {
        let message = format!("more than {limit} {what}; make several smaller recordings");
        Self::new(ErrorKind::LimitExceeded, message)
    }

    /// Says where the fault lies, unless that is known already.
    pub(crate) fn at(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// The same complaint about bytes that came from a file, not from the caller.
    pub(crate) fn in_file_at(mut self, offset: u64) -> Self {
        if self.0.kind == ErrorKind::InvalidInput {
            self.0.kind = ErrorKind::Malformed;
        }
        self.at(offset)
    }

    /// What went wrong.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where in the input the fault lies. Inside compressed data, it is the offset of the
    /// compressed record.
    #[must_use]
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The cause of an error of kind [`ErrorKind::Io`].
    #[must_use]
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(offset) = self.0.offset {
            let state = match self.0.kind {
                ErrorKind::Truncated => "truncated",
                ErrorKind::Unfinished => "unfinished",
                ErrorKind::Malformed => "damaged",
                _ => "stopped",
            };
            write!(f, "{state} at offset {offset}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, &cause);
        error.0.io = Some(cause);
        error
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Empty | ErrorKind::Truncated => io::ErrorKind::UnexpectedEof,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            _ => error
                .io_error()
                .map_or(io::ErrorKind::InvalidData, io::Error::kind),
        };
        Self::new(kind, error)
    }
}

/// Something a user should hear of, although reading went on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// Text follows the last record of a pipe-mode recording.
    #[non_exhaustive]
    TrailingText {
        /// Where it begins.
        offset: u64,
        /// Its length.
        bytes: u64,
    },
    /// A feature was left out, as it exceeds [`METADATA_BYTES`](crate::limits::METADATA_BYTES).
    #[non_exhaustive]
    FeatureTooLarge {
        /// Which one.
        feature: Feature,
        /// Its length.
        bytes: u64,
    },
    /// In time order, records were yielded after others with a later time.
    #[non_exhaustive]
    LateRecords {
        /// How many.
        count: u64,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TrailingText { offset, bytes } => write!(
                f,
                "ignored {bytes} bytes of text after the last record, at offset {offset}; \
                 the recorder's messages probably went to the same file"
            ),
            Self::FeatureTooLarge { feature, bytes } => {
                write!(
                    f,
                    "left out the feature {feature}: its {bytes} bytes exceed the limit"
                )
            }
            Self::LateRecords { count } => {
                write!(
                    f,
                    "{count} records lie too far from their place to come in time order"
                )
            }
        }
    }
}

//! Why bytes could not be decoded.

use core::fmt;

use crate::RecordKind;

/// The class of a [`ParseError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParseErrorKind {
    /// The input ends early; more bytes would help.
    Truncated,
    /// A size field is impossible, so whatever follows cannot be found.
    BadSize,
    /// A record's contents do not fit its size or its layout. Later records are unaffected.
    Malformed,
    /// The attr asks for fields that are newer than this crate.
    Unsupported,
    /// The record cannot be matched to an event.
    UnknownEvent,
    /// The record and the layout were made with different byte orders.
    WrongByteOrder,
}

/// What went wrong; each has one number that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    CutHeader,
    CutRecord,
    CutAttr,
    CutValues,
    SizeBelowHeader,
    SizeMismatch,
    AttrSize,
    Overrun(Part),
    BuildIdLength,
    SampleBits,
    ReadBits,
    BranchBits,
    RegisterAbi,
    BothWeights,
    #[cfg(feature = "alloc")]
    UnknownId,
    #[cfg(feature = "alloc")]
    NoId,
    #[cfg(feature = "alloc")]
    NoEvents,
    #[cfg(feature = "alloc")]
    TracepointField,
    ByteOrder,
}

/// The part of a record that did not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Fixed,
    Values,
    Callchain,
    Raw,
    Branches,
    Registers,
    Stack,
    Aux,
    Namespaces,
    Code,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed fields",
            Self::Values => "counter values",
            Self::Callchain => "call chain",
            Self::Raw => "raw data",
            Self::Branches => "branch stack",
            Self::Registers => "registers",
            Self::Stack => "user stack",
            Self::Aux => "AUX data",
            Self::Namespaces => "namespaces",
            Self::Code => "old and new code",
        }
    }
}

/// Bytes that are not what their header or their event's attr promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseError {
    cause: Cause,
    /// Zero, which is no record's type, where there is no record.
    record: u32,
    number: u64,
}

impl ParseError {
    #[inline(always)]
    pub(crate) fn new(cause: Cause, number: u64) -> Self {
        Self::in_record(RecordKind(0), cause, number)
    }

    #[inline(always)]
    pub(crate) fn in_record(kind: RecordKind, cause: Cause, number: u64) -> Self {
        crate::error::unlikely();
        Self {
            cause,
            record: kind.0,
            number,
        }
    }

    #[inline(always)]
    pub(crate) fn overrun(kind: RecordKind, part: Part, record: &[u8]) -> Self {
        Self::in_record(kind, Cause::Overrun(part), record.len() as u64)
    }

    /// The class of error.
    #[must_use]
    pub fn kind(&self) -> ParseErrorKind {
        match self.cause {
            Cause::CutHeader | Cause::CutRecord | Cause::CutAttr | Cause::CutValues => {
                ParseErrorKind::Truncated
            }
            Cause::SizeBelowHeader | Cause::SizeMismatch | Cause::AttrSize => {
                ParseErrorKind::BadSize
            }
            Cause::Overrun(_) | Cause::BuildIdLength | Cause::BothWeights => {
                ParseErrorKind::Malformed
            }
            Cause::SampleBits | Cause::ReadBits | Cause::BranchBits | Cause::RegisterAbi => {
                ParseErrorKind::Unsupported
            }
            #[cfg(feature = "alloc")]
            Cause::UnknownId | Cause::NoId | Cause::NoEvents => ParseErrorKind::UnknownEvent,
            #[cfg(feature = "alloc")]
            Cause::TracepointField => ParseErrorKind::Malformed,
            Cause::ByteOrder => ParseErrorKind::WrongByteOrder,
        }
    }

    /// The type of the record at fault, if its header could be read.
    #[must_use]
    pub fn record_kind(&self) -> Option<RecordKind> {
        (self.record != 0).then_some(RecordKind(self.record))
    }
}

/// Marks the calling branch as rare. The call itself compiles to nothing.
#[cold]
#[inline]
pub(crate) fn unlikely() {}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAMAGED: &str = "the data is damaged, or in the other byte order";
        const NEWER: &str = "a newer perfev-record may know them";
        match self.record_kind() {
            Some(kind) if kind.name().is_some() => write!(f, "{kind} record: ")?,
            Some(kind) => write!(f, "record of type {kind}: ")?,
            None => {}
        }
        let n = self.number;
        match self.cause {
            Cause::CutHeader => write!(f, "the data ends {n} bytes into a record's 8-byte header"),
            Cause::CutRecord => write!(f, "the data ends {n} bytes before the record does"),
            Cause::CutAttr => write!(f, "an attr has at least 64 bytes, but there are only {n}"),
            Cause::CutValues => write!(f, "{n} bytes are too few for the counter values"),
            Cause::SizeBelowHeader => {
                write!(f, "a size of {n} is less than a record's header; {DAMAGED}")
            }
            Cause::SizeMismatch => write!(
                f,
                "{n} bytes follow the record; `RawRecords` splits a buffer that holds several"
            ),
            Cause::AttrSize => write!(f, "an attr cannot have a size of {n}; {DAMAGED}"),
            Cause::Overrun(part) => write!(
                f,
                "its {n} bytes cannot hold the {}; it is damaged, or belongs to another event",
                part.name()
            ),
            Cause::BuildIdLength => {
                write!(
                    f,
                    "a build id has at most 20 bytes, not {n}; the record is damaged"
                )
            }
            Cause::SampleBits => write!(f, "unknown sample_type bits {n:#x}; {NEWER}"),
            Cause::ReadBits => write!(f, "unknown read_format bits {n:#x}; {NEWER}"),
            Cause::BranchBits => write!(f, "unknown branch_sample_type bits {n:#x}; {NEWER}"),
            Cause::RegisterAbi => write!(f, "unknown register ABI bits {n:#x}; {NEWER}"),
            Cause::BothWeights => {
                f.write_str("WEIGHT and WEIGHT_STRUCT share one field; ask for only one of them")
            }
            #[cfg(feature = "alloc")]
            Cause::UnknownId => write!(f, "no known event has the id {n}"),
            #[cfg(feature = "alloc")]
            Cause::NoId => write!(
                f,
                "it has no id to tell which of {n} events wrote it; record with the IDENTIFIER field"
            ),
            #[cfg(feature = "alloc")]
            Cause::NoEvents => f.write_str("no event's attr is known yet, so it has no layout"),
            #[cfg(feature = "alloc")]
            Cause::TracepointField => write!(
                f,
                "the tracepoint's field at offset {n} reaches outside the payload; the format may be another tracepoint's or kernel's"
            ),
            Cause::ByteOrder => {
                f.write_str("it was framed in one byte order and parsed in another")
            }
        }
    }
}

impl core::error::Error for ParseError {}

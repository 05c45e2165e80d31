//! Why something could not be encoded.

use core::fmt;

use crate::RecordKind;

/// Something that the record format cannot hold. Nothing was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodeError(pub(super) Problem);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    TooLong(RecordKind, usize),
    NulInName,
    BuildIdLength(usize),
    RegisterCount { given: usize, expected: u8 },
    RegisterShape,
    ValueCount(usize),
    AttrSize { asked: u32, needed: u32 },
    AttrTooNew,
    UnknownKind(RecordKind),
    AmbiguousBranches,
}

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Problem::TooLong(kind, size) => {
                write!(
                    f,
                    "a {kind} record of {size} bytes is over the format's limit of 65535"
                )
            }
            Problem::NulInName => f.write_str("a name in a record cannot contain a NUL byte"),
            Problem::BuildIdLength(len) => write!(f, "a build id has at most 20 bytes, not {len}"),
            Problem::RegisterCount { given, expected } => {
                write!(
                    f,
                    "{given} registers were given, but the attr's mask selects {expected}"
                )
            }
            Problem::RegisterShape => f.write_str(
                "registers need a 32- or 64-bit ABI, and vector registers must all be of one size",
            ),
            Problem::ValueCount(given) => {
                write!(
                    f,
                    "{given} counter values were given, but the read format lacks GROUP"
                )
            }
            Problem::AttrSize { asked, needed } => {
                write!(
                    f,
                    "the attr's settings need {needed} bytes, and do not fit in {asked}"
                )
            }
            Problem::AttrTooNew => {
                f.write_str("the attr uses unknown fields, so its byte order cannot be changed")
            }
            Problem::UnknownKind(kind) => {
                write!(
                    f,
                    "records of type {kind} are unknown, so their byte order cannot be changed"
                )
            }
            Problem::AmbiguousBranches => f.write_str(
                "the sample's branch stack would be misread in the other byte order; keep its own",
            ),
        }
    }
}

impl core::error::Error for EncodeError {}

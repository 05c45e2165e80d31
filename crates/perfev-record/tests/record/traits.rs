//! Auto traits and sizes, which no signature shows.

use std::panic::{RefUnwindSafe, UnwindSafe};

use perfev_record::*;

fn plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Clone + std::fmt::Debug>() {}
fn error<T: std::error::Error + PartialEq + 'static>() {}
fn crosses_threads<T: Send + Sync + Unpin>() {}

// `Record` holds every type of side record.
const _: &[fn()] = &[
    plain::<(
        Record<'_>,
        RawRecord<'_>,
        RawRecords<'_>,
        OwnedRecord,
        SampleId<'_>,
    )>,
    plain::<(
        AttrView<'_>,
        Layout,
        Layouts,
        Endian,
        Arch,
        Text<'_>,
        Words<'_>,
    )>,
    plain::<(
        Callchain<'_>,
        Frame,
        BranchStack<'_>,
        Branch,
        ReadValues<'_>,
        ReadValue,
    )>,
    plain::<(
        Registers<'_>,
        SimdRegisters<'_>,
        UserStack<'_>,
        Inode,
        Namespace,
    )>,
    plain::<(EventType, MapsLine<'_>, Printable<'_>)>,
    plain::<(Weight, DataSource, Transaction)>,
    plain::<(
        ParseError,
        ParseErrorKind,
        EncodeError,
        tracepoint::FormatError,
    )>,
    plain::<(
        encode::AttrBuilder,
        encode::Mapping<'_>,
        encode::SampleFields<'_>,
    )>,
    plain::<(order::Queue<u32>, order::Released<'_, u32>)>,
    plain::<(
        tracepoint::Format,
        tracepoint::Field,
        tracepoint::Payload<'_>,
    )>,
    plain::<(tracepoint::Value<'_>, tracepoint::Array<'_>)>,
    crosses_threads::<(encode::Encoder<'_>, order::Release<'_, u32>)>,
    error::<ParseError>,
    error::<EncodeError>,
    error::<tracepoint::FormatError>,
];

#[test]
fn records_and_errors_are_small() {
    assert!(size_of::<ParseError>() <= 16);
    assert!(size_of::<Result<Record<'_>, ParseError>>() <= 48);
    assert!(size_of::<RawRecord<'_>>() <= 24);
}

//! From an event's attr to the positions of its records' fields.

use crate::error::{Cause, unlikely};
use crate::sample::sections::Sections;
use crate::{
    AttrFlag, AttrView, Endian, ParseError, RawRecord, ReadFormat, Record, RecordKind, Sample,
    SampleBranchFlag, SampleFlag, sideband,
};

/// A sample's first fields, one word each, in the kernel's order.
pub(crate) const HEAD_FIELDS: [SampleFlag; 9] = [
    SampleFlag::IDENTIFIER,
    SampleFlag::IP,
    SampleFlag::TID,
    SampleFlag::TIME,
    SampleFlag::ADDR,
    SampleFlag::ID,
    SampleFlag::STREAM_ID,
    SampleFlag::CPU,
    SampleFlag::PERIOD,
];

/// The fields that end a side record, one word each, in the kernel's order.
pub(crate) const TRAILER_FIELDS: [SampleFlag; 6] = [
    SampleFlag::TID,
    SampleFlag::TIME,
    SampleFlag::ID,
    SampleFlag::STREAM_ID,
    SampleFlag::CPU,
    SampleFlag::IDENTIFIER,
];

/// An index or size that no record reaches.
const NEVER: u32 = u32::MAX;

/// Where a sample has a one-word field.
///
/// At most one of the two indices is in range. So for a record in this machine's order, one bounds
/// check finds that the field exists, is inside the record and needs no swapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    native: u32,
    swapped: u32,
}

impl Slot {
    fn new(index: Option<u32>, endian: Endian) -> Self {
        let when = |order| index.filter(|_| endian == order).unwrap_or(NEVER);
        Self {
            native: when(Endian::NATIVE),
            swapped: when(Endian::NATIVE.swapped()),
        }
    }

    #[inline(always)]
    fn read<T>(&self, record: &[u8], decode: impl Fn(Endian, [u8; 8]) -> T) -> Option<T> {
        let words = record.as_chunks().0;
        if let Some(word) = words.get(self.native as usize) {
            return Some(decode(Endian::NATIVE, *word));
        }
        unlikely();
        let word = words.get(self.swapped as usize)?;
        Some(decode(Endian::NATIVE.swapped(), *word))
    }

    #[inline(always)]
    pub(crate) fn u64(&self, record: &[u8]) -> Option<u64> {
        self.read(record, Endian::u64)
    }

    #[inline(always)]
    pub(crate) fn first_u32(&self, record: &[u8]) -> Option<u32> {
        self.read(record, |endian, word| endian.u32_pair(word).0)
    }

    #[inline(always)]
    pub(crate) fn second_u32(&self, record: &[u8]) -> Option<u32> {
        self.read(record, |endian, word| endian.u32_pair(word).1)
    }
}

/// Where a side record has a one-word field, in bytes before its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TrailerSlot(u32);

impl TrailerSlot {
    #[inline(always)]
    pub(crate) fn word(self, record: &[u8]) -> Option<[u8; 8]> {
        let body = record.get(RawRecord::HEADER_SIZE..)?;
        body.get(body.len().checked_sub(self.0 as usize)?..)?
            .first_chunk()
            .copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) ip: Slot,
    pub(crate) task: Slot,
    pub(crate) time: Slot,
    pub(crate) addr: Slot,
    pub(crate) id: Slot,
    pub(crate) stream_id: Slot,
    pub(crate) cpu: Slot,
    pub(crate) period: Slot,
    /// In bytes, with the record's header.
    pub(crate) size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trailer {
    pub(crate) task: TrailerSlot,
    pub(crate) time: TrailerSlot,
    pub(crate) id: TrailerSlot,
    pub(crate) stream_id: TrailerSlot,
    pub(crate) cpu: TrailerSlot,
    size: u32,
}

/// A mask of registers, with its bits counted ahead of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RegisterSet {
    pub(crate) mask: u64,
    pub(crate) count: u8,
}

impl RegisterSet {
    fn new(mask: u64) -> Self {
        Self {
            mask,
            count: mask.count_ones() as u8,
        }
    }
}

/// How one event's records are laid out. It is computed once, from the event's attr.
///
/// ```
/// use perfev_record::{Endian, Layout, RawRecord};
///
/// let mut attr = [0; 64];
/// attr[24] = 1 << 2; // samples have a time, and nothing else
/// let layout = Layout::from_attr(&attr, Endian::Little)?;
///
/// let sample = [9, 0, 0, 0, 2, 0, 16, 0, 250, 0, 0, 0, 0, 0, 0, 0];
/// let record = layout.parse(RawRecord::new(&sample, Endian::Little)?)?;
/// assert_eq!((record.time(), record.cpu()), (Some(250), None));
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    endian: Endian,
    sample_type: SampleFlag,
    read_format: ReadFormat,
    branch_sample_type: SampleBranchFlag,
    sample_id_all: bool,
    fixed_period: Option<u64>,
    pub(crate) regs_user: RegisterSet,
    pub(crate) regs_intr: RegisterSet,
    pub(crate) head: Head,
    pub(crate) trailer: Trailer,
    /// The size of a native sample, if the head is all there is to it.
    plain_size: u32,
    /// The index of the call chain's length, if a native sample has only that after its head.
    lone_callchain: u32,
}

impl Layout {
    /// The layout of the event whose `perf_event_attr` is at the start of `bytes`.
    ///
    /// # Errors
    ///
    /// As [`AttrView::new`]; and `Unsupported` if the attr asks for sample fields that this crate
    /// does not know, since the positions of the others would then be guesses. `Malformed` if it
    /// asks for both `WEIGHT` and `WEIGHT_STRUCT`, as no kernel allows.
    pub fn from_attr(bytes: &[u8], endian: Endian) -> Result<Self, ParseError> {
        let attr = AttrView::new(bytes, endian)?;
        check_formats(&attr)?;
        let fields = attr.sample_type();
        let sample_id_all = attr.flags().contains(AttrFlag::SAMPLE_ID_ALL);
        let head = Head::new(fields, endian);
        let after_head = HEAD_FIELDS.into_iter().fold(fields, SampleFlag::difference);
        let native = endian == Endian::NATIVE;
        let lone_callchain = native && after_head == SampleFlag::CALLCHAIN;
        Ok(Self {
            endian,
            sample_type: fields,
            read_format: attr.read_format(),
            branch_sample_type: attr.branch_sample_type(),
            sample_id_all,
            fixed_period: attr.sample_period(),
            regs_user: RegisterSet::new(attr.sample_regs_user()),
            regs_intr: RegisterSet::new(attr.sample_regs_intr()),
            plain_size: if native && after_head.is_empty() {
                head.size
            } else {
                NEVER
            },
            lone_callchain: if lone_callchain { head.size / 8 } else { NEVER },
            head,
            trailer: Trailer::new(if sample_id_all {
                fields
            } else {
                SampleFlag::empty()
            }),
        })
    }

    /// Checks every length in a record and gives a typed view of it. Excess bytes at the end are
    /// tolerated, and a type that this crate does not know becomes [`Record::Unknown`].
    ///
    /// # Errors
    ///
    /// `Malformed` if a field does not fit in the record; `Unsupported` if its registers or counter
    /// values are in a form newer than this crate; and `WrongByteOrder` if `raw` was framed in
    /// another byte order than the layout's.
    // Always inlined, and the calls inside return no record: the caller's `match` then merges with
    // the one here, and the record stays in registers.
    #[inline(always)]
    pub fn parse<'a>(&'a self, raw: RawRecord<'a>) -> Result<Record<'a>, ParseError> {
        let record = raw.bytes();
        let sections = if self.is_simple_sample(raw) {
            Sections::default()
        } else {
            // Not rare, but this keeps the cost of the calls below off the path above.
            unlikely();
            if raw.endian() != self.endian {
                return Err(ParseError::in_record(raw.kind(), Cause::ByteOrder, 0));
            }
            if raw.kind() != RecordKind::SAMPLE {
                sideband::check(self, raw.kind(), record)?;
                return Ok(Record::side(raw, self));
            }
            Sections::locate(self, record)?
        };
        Ok(Record::Sample(Sample::new(record, self, sections)))
    }

    /// Whether this is a whole sample in this machine's byte order, with nothing after its head but
    /// perhaps a call chain.
    #[inline(always)]
    fn is_simple_sample(&self, raw: RawRecord<'_>) -> bool {
        raw.endian() == Endian::NATIVE
            && raw.kind() == RecordKind::SAMPLE
            && (raw.bytes().len() >= self.plain_size as usize
                || self.lone_callchain(raw.bytes()).is_some())
    }

    /// The call chain's entries, in the common case that finding them takes no search.
    #[inline(always)]
    pub(crate) fn lone_callchain<'a>(&self, record: &'a [u8]) -> Option<&'a [[u8; 8]]> {
        let (count, rest) = record
            .as_chunks()
            .0
            .get(self.lone_callchain as usize..)?
            .split_first()?;
        rest.get(..usize::try_from(u64::from_ne_bytes(*count)).ok()?)
    }

    /// A record's timestamp, from a sample or a trailer, without checking the rest of it.
    #[inline]
    #[must_use]
    pub fn time(&self, raw: RawRecord<'_>) -> Option<u64> {
        self.peek(raw, &self.head.time, self.trailer.time)
    }

    /// A record's event id, from a sample or a trailer, without checking the rest of it.
    #[inline]
    #[must_use]
    pub fn id(&self, raw: RawRecord<'_>) -> Option<u64> {
        self.peek(raw, &self.head.id, self.trailer.id)
    }

    #[inline(always)]
    fn peek(&self, raw: RawRecord<'_>, sample: &Slot, side: TrailerSlot) -> Option<u64> {
        match raw.kind() {
            RecordKind::SAMPLE => sample.u64(raw.bytes()),
            kind if kind.is_kernel() => side.word(raw.bytes()).map(|word| self.endian.u64(word)),
            _ => None,
        }
    }

    /// The byte order of the records.
    #[inline(always)]
    #[must_use]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// The fields of each sample.
    #[inline(always)]
    #[must_use]
    pub fn sample_type(&self) -> SampleFlag {
        self.sample_type
    }

    /// The format of counter values.
    #[inline]
    #[must_use]
    pub fn read_format(&self) -> ReadFormat {
        self.read_format
    }

    /// The format of branch stacks.
    #[inline]
    #[must_use]
    pub fn branch_sample_type(&self) -> SampleBranchFlag {
        self.branch_sample_type
    }

    /// Whether side records end with a [`SampleId`](crate::SampleId).
    #[inline]
    #[must_use]
    pub fn sample_id_all(&self) -> bool {
        self.sample_id_all
    }

    /// The size of that trailer in bytes.
    #[inline]
    #[must_use]
    pub fn trailer_size(&self) -> usize {
        self.trailer.size as usize
    }

    /// The period of samples that have no `PERIOD` field, if the event's is fixed.
    #[inline(always)]
    #[must_use]
    pub fn fixed_period(&self) -> Option<u64> {
        self.fixed_period
    }

    /// Follows a change to the period of an open event.
    pub fn set_fixed_period(&mut self, period: Option<u64>) {
        self.fixed_period = period;
    }
}

/// Refuses the format bits that could move fields.
fn check_formats(attr: &AttrView<'_>) -> Result<(), ParseError> {
    let fields = attr.sample_type();
    let unknown = fields.bits() & !SampleFlag::all().bits();
    if unknown != 0 {
        return Err(ParseError::new(Cause::SampleBits, unknown));
    }
    if fields.contains(SampleFlag::WEIGHT | SampleFlag::WEIGHT_STRUCT) {
        return Err(ParseError::new(Cause::BothWeights, 0));
    }
    // Without the field, only a READ record depends on this format, and it is checked then.
    if fields.contains(SampleFlag::READ) {
        attr.read_format().check()?;
    }
    let unknown = attr.branch_sample_type().bits() & !SampleBranchFlag::all().bits();
    if fields.contains(SampleFlag::BRANCH_STACK) && unknown != 0 {
        return Err(ParseError::new(Cause::BranchBits, unknown));
    }
    Ok(())
}

/// The index of `field` among those of `order` that are in `present`.
fn position(order: &[SampleFlag], present: SampleFlag, field: SampleFlag) -> Option<u32> {
    let mut stored = order.iter().filter(|&&flag| present.contains(flag));
    stored
        .position(|&flag| flag == field)
        .map(|index| index as u32)
}

fn count(order: &[SampleFlag], present: SampleFlag) -> u32 {
    order.iter().filter(|&&flag| present.contains(flag)).count() as u32
}

/// The field that holds the event's id; `IDENTIFIER` is in the same place for every event.
fn id_field(present: SampleFlag) -> SampleFlag {
    if present.contains(SampleFlag::IDENTIFIER) {
        SampleFlag::IDENTIFIER
    } else {
        SampleFlag::ID
    }
}

impl Head {
    fn new(present: SampleFlag, endian: Endian) -> Self {
        let slot = |field| {
            Slot::new(
                position(&HEAD_FIELDS, present, field).map(|i| i + 1),
                endian,
            )
        };
        Self {
            ip: slot(SampleFlag::IP),
            task: slot(SampleFlag::TID),
            time: slot(SampleFlag::TIME),
            addr: slot(SampleFlag::ADDR),
            id: slot(id_field(present)),
            stream_id: slot(SampleFlag::STREAM_ID),
            cpu: slot(SampleFlag::CPU),
            period: slot(SampleFlag::PERIOD),
            size: 8 * (1 + count(&HEAD_FIELDS, present)),
        }
    }
}

impl Trailer {
    fn new(present: SampleFlag) -> Self {
        let size = 8 * count(&TRAILER_FIELDS, present);
        let slot = |field| {
            TrailerSlot(position(&TRAILER_FIELDS, present, field).map_or(NEVER, |i| size - 8 * i))
        };
        Self {
            task: slot(SampleFlag::TID),
            time: slot(SampleFlag::TIME),
            id: slot(id_field(present)),
            stream_id: slot(SampleFlag::STREAM_ID),
            cpu: slot(SampleFlag::CPU),
            size,
        }
    }
}

impl core::fmt::Debug for Layout {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Layout")
            .field("endian", &self.endian)
            .field("sample_type", &self.sample_type)
            .field("read_format", &self.read_format)
            .field("branch_sample_type", &self.branch_sample_type)
            .field("sample_id_all", &self.sample_id_all)
            .field("fixed_period", &self.fixed_period)
            .finish_non_exhaustive()
    }
}

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::encode::{AttrBuilder, Encoder, SampleFields};

    /// Results are the same without the shortcut, so only this shows that it is taken.
    #[test]
    fn common_native_samples_need_no_search() {
        let (native, swapped) = (Endian::NATIVE, Endian::NATIVE.swapped());
        for (last, endian, simple) in [
            (SampleFlag::TIME, native, true),
            (SampleFlag::CALLCHAIN, native, true),
            (SampleFlag::RAW, native, false),
            (SampleFlag::CALLCHAIN, swapped, false),
        ] {
            let attr = AttrBuilder::new(1, 0).sample_type(SampleFlag::IP | last);
            let layout = attr.layout(endian).unwrap();
            let mut bytes = Vec::new();
            let fields = SampleFields::new().callchain(&[1, 2]);
            Encoder::new(&layout, &mut bytes).sample(&fields).unwrap();
            let raw = RawRecord::new(&bytes, endian).unwrap();
            assert_eq!(layout.is_simple_sample(raw), simple, "{last:?}");
        }
    }
}

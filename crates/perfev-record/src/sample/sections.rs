//! Finds and checks the parts of a sample whose positions vary from record to record.

use super::branch::BranchStack;
use super::registers::{ABI_KNOWN, Registers, UserStack};
use crate::cursor::Cursor;
use crate::error::{Cause, Part};
use crate::layout::RegisterSet;
use crate::{Endian, Layout, ParseError, ReadValues, RecordKind, SampleFlag};

/// The one-word fields between the user stack and the interrupt registers, in the kernel's order.
pub(crate) const ACCESS_FIELDS: [SampleFlag; 3] = [
    SampleFlag::WEIGHT.union(SampleFlag::WEIGHT_STRUCT),
    SampleFlag::DATA_SRC,
    SampleFlag::TRANSACTION,
];

/// The one-word fields between the interrupt registers and the AUX data, in the kernel's order.
pub(crate) const PLACE_FIELDS: [SampleFlag; 4] = [
    SampleFlag::PHYS_ADDR,
    SampleFlag::CGROUP,
    SampleFlag::DATA_PAGE_SIZE,
    SampleFlag::CODE_PAGE_SIZE,
];

/// Every field that comes after the user stack.
pub(super) const AFTER_STACK: SampleFlag = ACCESS_FIELDS[0]
    .union(ACCESS_FIELDS[1])
    .union(ACCESS_FIELDS[2])
    .union(SampleFlag::REGS_INTR)
    .union(PLACE_FIELDS[0])
    .union(PLACE_FIELDS[1])
    .union(PLACE_FIELDS[2])
    .union(PLACE_FIELDS[3])
    .union(SampleFlag::AUX);

/// Where each part starts, in bytes after the sample's head. Counter values come first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sections {
    pub(crate) callchain: u16,
    pub(crate) raw: u16,
    pub(crate) branches: u16,
    pub(crate) regs_user: u16,
    pub(crate) stack: u16,
    pub(crate) access: u16,
    pub(crate) regs_intr: u16,
    pub(crate) place: u16,
}

impl Sections {
    #[inline(never)]
    pub(crate) fn locate(layout: &Layout, record: &[u8]) -> Result<Self, ParseError> {
        if layout.sample_type().contains(SampleFlag::BRANCH_STACK) {
            return Self::locate_either_form(layout, record, layout.endian());
        }
        Self::walk(layout, record, layout.endian(), false).map(|(sections, _)| sections)
    }

    /// A branch stack has two forms (see [`BranchStack::read`]). The right one ends where the record
    /// does; failing that, the attr is believed.
    #[inline(never)]
    pub(crate) fn locate_either_form(
        layout: &Layout,
        record: &[u8],
        endian: Endian,
    ) -> Result<Self, ParseError> {
        let as_asked = Self::walk(layout, record, endian, false);
        if !matches!(as_asked, Ok((_, 0)))
            && let Ok((sections, 0)) = Self::walk(layout, record, endian, true)
        {
            return Ok(sections);
        }
        as_asked.map(|(sections, _)| sections)
    }

    /// Gives the sections and the number of bytes left over.
    #[inline(always)]
    fn walk(
        layout: &Layout,
        record: &[u8],
        endian: Endian,
        other_form: bool,
    ) -> Result<(Self, usize), ParseError> {
        let overrun = |part| ParseError::overrun(RecordKind::SAMPLE, part, record);
        let has = |field| layout.sample_type().intersects(field);
        let rest = record
            .get(layout.head.size as usize..)
            .ok_or_else(|| overrun(Part::Fixed))?;
        let cursor = &mut Cursor::new(rest, endian);
        // A record's size is a u16, so its offsets are too.
        let offset = |cursor: &Cursor<'_>| (rest.len() - cursor.remaining()) as u16;
        let mut sections = Self::default();

        if has(SampleFlag::READ) {
            ReadValues::read(cursor, layout.read_format()).ok_or_else(|| overrun(Part::Values))?;
        }
        if has(SampleFlag::CALLCHAIN) {
            sections.callchain = offset(cursor);
            cursor
                .counted_words()
                .ok_or_else(|| overrun(Part::Callchain))?;
        }
        if has(SampleFlag::RAW) {
            sections.raw = offset(cursor);
            read_raw(cursor).ok_or_else(|| overrun(Part::Raw))?;
        }
        if has(SampleFlag::BRANCH_STACK) {
            sections.branches = offset(cursor);
            BranchStack::read(cursor, layout.branch_sample_type(), other_form)
                .ok_or_else(|| overrun(Part::Branches))?;
        }
        // Always set, since it also marks the end of the branch stack.
        sections.regs_user = offset(cursor);
        if has(SampleFlag::REGS_USER) {
            skip_registers(cursor, layout.regs_user, record)?;
        }
        if has(SampleFlag::STACK_USER) {
            sections.stack = offset(cursor);
            let size = cursor.u64().ok_or_else(|| overrun(Part::Stack))?;
            if size != 0 {
                UserStack::read(cursor, size).ok_or_else(|| overrun(Part::Stack))?;
            }
        }
        if !has(AFTER_STACK) {
            sections.place = offset(cursor);
            return Ok((sections, cursor.remaining()));
        }
        sections.access = offset(cursor);
        cursor
            .words(words(&ACCESS_FIELDS, layout) as u64)
            .ok_or_else(|| overrun(Part::Fixed))?;
        if has(SampleFlag::REGS_INTR) {
            sections.regs_intr = offset(cursor);
            skip_registers(cursor, layout.regs_intr, record)?;
        }
        sections.place = offset(cursor);
        cursor
            .words(words(&PLACE_FIELDS, layout) as u64)
            .ok_or_else(|| overrun(Part::Fixed))?;
        if has(SampleFlag::AUX) {
            read_aux(cursor).ok_or_else(|| overrun(Part::Aux))?;
        }
        Ok((sections, cursor.remaining()))
    }
}

/// How many of these one-word fields the layout has.
#[inline(always)]
pub(crate) fn words(fields: &[SampleFlag], layout: &Layout) -> usize {
    fields
        .iter()
        .filter(|&&field| layout.sample_type().intersects(field))
        .count()
}

#[inline(always)]
pub(crate) fn read_raw<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = cursor.u32()?;
    cursor.bytes(size.into())
}

#[inline(always)]
pub(crate) fn read_aux<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = cursor.u64()?;
    cursor.bytes(size)
}

#[inline(always)]
fn skip_registers(
    cursor: &mut Cursor<'_>,
    set: RegisterSet,
    record: &[u8],
) -> Result<(), ParseError> {
    let overrun = || ParseError::overrun(RecordKind::SAMPLE, Part::Registers, record);
    let abi = cursor.u64().ok_or_else(overrun)?;
    if abi & !ABI_KNOWN != 0 {
        return Err(ParseError::in_record(
            RecordKind::SAMPLE,
            Cause::RegisterAbi,
            abi & !ABI_KNOWN,
        ));
    }
    if abi != 0 {
        Registers::read(cursor, abi, set.mask, set.count).ok_or_else(overrun)?;
    }
    Ok(())
}

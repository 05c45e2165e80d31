//! Writes samples.

use perfev_sys::bits;

use super::{EncodeError, Encoder, Problem, Writer};
use crate::layout::{HEAD_FIELDS, RegisterSet};
use crate::raw::misc;
use crate::sample::registers::ABI_SIMD;
use crate::sample::sections::{ACCESS_FIELDS, PLACE_FIELDS};
use crate::{
    Branch, Endian, Layout, ReadFormat, ReadValue, RecordKind, RegisterAbi, SampleBranchFlag,
    SampleFlag,
};

/// The contents of a sample, besides what the [`Encoder`] keeps.
///
/// Only the fields that the layout has are written. Those left unset are zero or empty.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct SampleFields<'a> {
    ip: u64,
    exact_ip: bool,
    addr: u64,
    period: u64,
    read: Values<'a>,
    callchain: &'a [u64],
    raw_data: &'a [u8],
    branch_stack: &'a [Branch],
    hardware_index: u64,
    regs_user: RegisterValues<'a>,
    stack_user: &'a [u8],
    stack_capacity: usize,
    weight: u64,
    data_source: u64,
    transaction: u64,
    regs_intr: RegisterValues<'a>,
    phys_addr: u64,
    cgroup: u64,
    data_page_size: u64,
    code_page_size: u64,
    aux: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Values<'a> {
    pub(super) enabled: u64,
    pub(super) running: u64,
    pub(super) values: &'a [ReadValue],
}

#[derive(Clone, Copy, Debug, Default)]
struct RegisterValues<'a> {
    abi: Option<RegisterAbi>,
    values: &'a [u64],
    /// The vectors and the predicates.
    simd: Option<[&'a [&'a [u64]]; 2]>,
}

impl<'a> SampleFields<'a> {
    /// A sample of zeros.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Sets the instruction pointer.
        ip: u64,
        /// Marks the instruction pointer as free of skid.
        exact_ip: bool,
        /// Sets the data address.
        addr: u64,
        /// Sets the period.
        period: u64,
        /// Sets the call chain's entries. A marker is the number inside a [`Context`](crate::Context).
        callchain: &'a [u64],
        /// Sets the event's own data, which is padded as the kernel pads it.
        raw_data: &'a [u8],
        /// Sets the branches, newest first.
        branch_stack: &'a [Branch],
        /// Sets the branch stack's hardware index.
        hardware_index: u64,
        /// Sets the copy of the user stack.
        stack_user: &'a [u8],
        /// Leaves at least this much room for the user stack, so that the copy need not fill it.
        stack_capacity: usize,
        /// Sets the weight, as [`Weight::bits`](crate::Weight::bits) gives it.
        weight: u64,
        /// Sets the bits of the data source.
        data_source: u64,
        /// Sets the bits of the transaction.
        transaction: u64,
        /// Sets the physical address.
        phys_addr: u64,
        /// Sets the cgroup's id.
        cgroup: u64,
        /// Sets the size of the data's page.
        data_page_size: u64,
        /// Sets the size of the code's page.
        code_page_size: u64,
        /// Sets the AUX snapshot, which is padded to a multiple of eight bytes.
        aux: &'a [u8],
    }

    /// Sets the counter values and their times.
    pub fn read(mut self, enabled: u64, running: u64, values: &'a [ReadValue]) -> Self {
        self.read = Values {
            enabled,
            running,
            values,
        };
        self
    }

    /// Sets the user registers: a value for each bit of the attr's mask, lowest first.
    pub fn regs_user(mut self, abi: RegisterAbi, values: &'a [u64]) -> Self {
        (self.regs_user.abi, self.regs_user.values) = (Some(abi), values);
        self
    }

    /// Sets the registers at the interrupt, likewise.
    pub fn regs_intr(mut self, abi: RegisterAbi, values: &'a [u64]) -> Self {
        (self.regs_intr.abi, self.regs_intr.values) = (Some(abi), values);
        self
    }

    /// Adds vector and predicate registers to the user registers.
    pub fn simd_user(mut self, vectors: &'a [&'a [u64]], predicates: &'a [&'a [u64]]) -> Self {
        self.regs_user.simd = Some([vectors, predicates]);
        self
    }

    /// Adds vector and predicate registers to the registers at the interrupt.
    pub fn simd_intr(mut self, vectors: &'a [&'a [u64]], predicates: &'a [&'a [u64]]) -> Self {
        self.regs_intr.simd = Some([vectors, predicates]);
        self
    }

    fn write(&self, writer: &mut Writer<'_>, layout: &Layout) -> Result<(), Problem> {
        let has = |field| layout.sample_type().intersects(field);
        for field in HEAD_FIELDS.into_iter().filter(|&field| has(field)) {
            match field {
                SampleFlag::IP => writer.u64(self.ip),
                SampleFlag::ADDR => writer.u64(self.addr),
                SampleFlag::PERIOD => writer.u64(self.period),
                _ => writer.origin_field(field),
            };
        }
        if has(SampleFlag::READ) {
            self.read.write(writer, layout.read_format())?;
        }
        if has(SampleFlag::CALLCHAIN) {
            writer
                .u64(self.callchain.len() as u64)
                .words(self.callchain);
        }
        if has(SampleFlag::RAW) {
            let size = (self.raw_data.len() + 4).next_multiple_of(8) - 4;
            writer.u32(size as u32).bytes(self.raw_data).pad();
        }
        if has(SampleFlag::BRANCH_STACK) {
            self.write_branches(writer, layout.branch_sample_type());
        }
        if has(SampleFlag::REGS_USER) {
            self.regs_user.write(writer, layout.regs_user)?;
        }
        if has(SampleFlag::STACK_USER) {
            self.write_stack(writer)?;
        }
        let access = [self.weight, self.data_source, self.transaction];
        for (_, value) in ACCESS_FIELDS
            .into_iter()
            .zip(access)
            .filter(|&(field, _)| has(field))
        {
            writer.u64(value);
        }
        if has(SampleFlag::REGS_INTR) {
            self.regs_intr.write(writer, layout.regs_intr)?;
        }
        let place = [
            self.phys_addr,
            self.cgroup,
            self.data_page_size,
            self.code_page_size,
        ];
        for (_, value) in PLACE_FIELDS
            .into_iter()
            .zip(place)
            .filter(|&(field, _)| has(field))
        {
            writer.u64(value);
        }
        if has(SampleFlag::AUX) {
            writer
                .u64(self.aux.len().next_multiple_of(8) as u64)
                .bytes(self.aux);
        }
        Ok(())
    }

    fn write_branches(&self, writer: &mut Writer<'_>, format: SampleBranchFlag) {
        writer.u64(self.branch_stack.len() as u64);
        if format.contains(SampleBranchFlag::HW_INDEX) {
            writer.u64(self.hardware_index);
        }
        for branch in self.branch_stack {
            let flags =
                Endian::Little.move_bitfields(branch.flag_bits(), writer.endian, bits::branch::ALL);
            writer.words(&[branch.from(), branch.to(), flags]);
        }
        if format.contains(SampleBranchFlag::COUNTERS) {
            for branch in self.branch_stack {
                writer.u64(branch.counters().unwrap_or(0));
            }
        }
    }

    fn write_stack(&self, writer: &mut Writer<'_>) -> Result<(), Problem> {
        let used = self.stack_user.len();
        let room = used.max(self.stack_capacity);
        if room > usize::from(u16::MAX) {
            return Err(Problem::TooLong(RecordKind::SAMPLE, room));
        }
        let room = room.next_multiple_of(8);
        writer.u64(room as u64);
        if room != 0 {
            writer
                .bytes(self.stack_user)
                .zeros(room - used)
                .u64(used as u64);
        }
        Ok(())
    }
}

impl Values<'_> {
    pub(super) fn write(&self, writer: &mut Writer<'_>, format: ReadFormat) -> Result<(), Problem> {
        let optional = |writer: &mut Writer<'_>, field, value| {
            if format.contains(field) {
                writer.u64(value);
            }
        };
        let times = |writer: &mut Writer<'_>| {
            optional(writer, ReadFormat::TOTAL_TIME_ENABLED, self.enabled);
            optional(writer, ReadFormat::TOTAL_TIME_RUNNING, self.running);
        };
        let extras = |writer: &mut Writer<'_>, value: &ReadValue| {
            optional(writer, ReadFormat::ID, value.id().unwrap_or(0));
            optional(writer, ReadFormat::LOST, value.lost().unwrap_or(0));
        };
        if format.contains(ReadFormat::GROUP) {
            times(writer.u64(self.values.len() as u64));
            for value in self.values {
                extras(writer.u64(value.value()), value);
            }
        } else if self.values.len() <= 1 {
            let value = self.values.first().copied().unwrap_or_default();
            times(writer.u64(value.value()));
            extras(writer, &value);
        } else {
            return Err(Problem::ValueCount(self.values.len()));
        }
        Ok(())
    }
}

impl RegisterValues<'_> {
    fn write(&self, writer: &mut Writer<'_>, set: RegisterSet) -> Result<(), Problem> {
        let abi = match (self.abi, self.simd) {
            (None, None) => {
                writer.u64(0);
                return Ok(());
            }
            (Some(abi @ (RegisterAbi::BITS_32 | RegisterAbi::BITS_64)), _) => abi,
            _ => return Err(Problem::RegisterShape),
        };
        if self.values.len() != usize::from(set.count) {
            return Err(Problem::RegisterCount {
                given: self.values.len(),
                expected: set.count,
            });
        }
        writer
            .u64(abi.0 | self.simd.map_or(0, |_| ABI_SIMD))
            .words(self.values);
        for bank in self.simd.iter().flatten() {
            let width = bank.first().map_or(0, |register| register.len());
            if bank.iter().any(|register| register.len() != width) {
                return Err(Problem::RegisterShape);
            }
            writer.words(&[bank.len() as u64, width as u64]);
        }
        for register in self.simd.into_iter().flatten().flatten() {
            writer.words(register);
        }
        Ok(())
    }
}

impl Encoder<'_> {
    /// Writes a sample.
    ///
    /// # Errors
    ///
    /// If the record would be too long, or the registers or counter values do not suit the layout.
    pub fn sample(&mut self, fields: &SampleFields<'_>) -> Result<(), EncodeError> {
        let layout = self.layout;
        let misc = if fields.exact_ip { misc::EXACT_IP } else { 0 };
        self.record(RecordKind::SAMPLE, misc, |writer| {
            fields.write(writer, layout)
        })
    }
}

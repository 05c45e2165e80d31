//! The branches that led to a sample.

use perfev_sys as sys;
use perfev_sys::bits::{ByteOrder, Field, branch};

use crate::cursor::Cursor;
use crate::describe::{Describe, Out, Value};
use crate::{Endian, SampleBranchFlag};

/// The kernel numbers its second set of kinds from zero again; [`BranchKind`] puts them here.
const EXTENDED_BASE: u8 = 16;

open_enum! {
    /// The kind of a branch.
    BranchKind(u8) {
        /// A conditional jump.
        CONDITIONAL = sys::PERF_BR_COND => "conditional",
        /// An unconditional jump.
        UNCONDITIONAL = sys::PERF_BR_UNCOND => "unconditional",
        /// An indirect jump.
        INDIRECT = sys::PERF_BR_IND => "indirect",
        /// A call.
        CALL = sys::PERF_BR_CALL => "call",
        /// An indirect call.
        INDIRECT_CALL = sys::PERF_BR_IND_CALL => "indirect_call",
        /// A return.
        RETURN = sys::PERF_BR_RET => "return",
        /// A system call.
        SYSCALL = sys::PERF_BR_SYSCALL => "syscall",
        /// A return from a system call.
        SYSCALL_RETURN = sys::PERF_BR_SYSRET => "syscall_return",
        /// A conditional call.
        CONDITIONAL_CALL = sys::PERF_BR_COND_CALL => "conditional_call",
        /// A conditional return.
        CONDITIONAL_RETURN = sys::PERF_BR_COND_RET => "conditional_return",
        /// A return from an exception.
        EXCEPTION_RETURN = sys::PERF_BR_ERET => "exception_return",
        /// An interrupt.
        INTERRUPT = sys::PERF_BR_IRQ => "interrupt",
        /// A system error.
        SYSTEM_ERROR = sys::PERF_BR_SERROR => "system_error",
        /// A branch outside any transaction.
        NO_TRANSACTION = sys::PERF_BR_NO_TX => "no_transaction",
        /// An alignment fault.
        ALIGNMENT_FAULT = EXTENDED_BASE + sys::PERF_BR_NEW_FAULT_ALGN => "alignment_fault",
        /// A fault on a data access.
        DATA_FAULT = EXTENDED_BASE + sys::PERF_BR_NEW_FAULT_DATA => "data_fault",
        /// A fault on an instruction fetch.
        INSTRUCTION_FAULT = EXTENDED_BASE + sys::PERF_BR_NEW_FAULT_INST => "instruction_fault",
        /// Defined by the architecture; a fast interrupt on AArch64.
        ARCH_1 = EXTENDED_BASE + sys::PERF_BR_NEW_ARCH_1 => "arch_1",
        /// Defined by the architecture; a debug halt on AArch64.
        ARCH_2 = EXTENDED_BASE + sys::PERF_BR_NEW_ARCH_2 => "arch_2",
        /// Defined by the architecture; a debug exit on AArch64.
        ARCH_3 = EXTENDED_BASE + sys::PERF_BR_NEW_ARCH_3 => "arch_3",
        /// Defined by the architecture; an instruction debug event on AArch64.
        ARCH_4 = EXTENDED_BASE + sys::PERF_BR_NEW_ARCH_4 => "arch_4",
        /// Defined by the architecture; a data debug event on AArch64.
        ARCH_5 = EXTENDED_BASE + sys::PERF_BR_NEW_ARCH_5 => "arch_5",
    }
}

open_enum! {
    /// Whether a branch ran speculatively, and rightly so.
    BranchSpeculation(u8) {
        /// Speculative, and discarded.
        WRONG_PATH = sys::PERF_BR_SPEC_WRONG_PATH => "wrong_path",
        /// Not speculative.
        NOT_SPECULATIVE = sys::PERF_BR_NON_SPEC_CORRECT_PATH => "not_speculative",
        /// Speculative, and kept.
        CORRECT_PATH = sys::PERF_BR_SPEC_CORRECT_PATH => "correct_path",
    }
}

open_enum! {
    /// The privilege level of a branch's target.
    BranchPrivilege(u8) {
        /// User mode.
        USER = sys::PERF_BR_PRIV_USER => "user",
        /// The kernel.
        KERNEL = sys::PERF_BR_PRIV_KERNEL => "kernel",
        /// The hypervisor.
        HYPERVISOR = sys::PERF_BR_PRIV_HV => "hypervisor",
    }
}

/// The most recent branches, newest first.
#[derive(Clone, Copy)]
pub struct BranchStack<'a> {
    hardware_index: Option<u64>,
    entries: &'a [[[u8; 8]; 3]],
    counters: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> BranchStack<'a> {
    /// Reads a branch stack, in the form that the attr asks for or in the `other` one.
    ///
    /// The kernel writes what the PMU supplied, and does not mark it: no index if there is no stack
    /// at all, and counters if any event of the group asks for them and the PMU has them.
    #[inline]
    pub(crate) fn read(
        cursor: &mut Cursor<'a>,
        format: SampleBranchFlag,
        other: bool,
    ) -> Option<Self> {
        let count = cursor.u64()?;
        let indexed = format.contains(SampleBranchFlag::HW_INDEX) && !(other && count == 0);
        let hardware_index = if indexed { Some(cursor.u64()?) } else { None };
        let entries = cursor.words(count.checked_mul(3)?)?.as_chunks().0;
        let counted = format.contains(SampleBranchFlag::COUNTERS) != other;
        let counters = if counted { cursor.words(count)? } else { &[] };
        Some(Self {
            hardware_index,
            entries,
            counters,
            endian: cursor.endian(),
        })
    }

    /// The number of branches.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no branches.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The slot of the newest branch in the hardware's own buffer; `u64::MAX` if it has no such order.
    #[inline]
    #[must_use]
    pub fn hardware_index(&self) -> Option<u64> {
        self.hardware_index
    }

    /// The branches, newest first.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Branch> + ExactSizeIterator + Clone + use<'a> {
        let Self {
            counters, endian, ..
        } = *self;
        self.entries
            .iter()
            .enumerate()
            .map(move |(index, &[from, to, flags])| Branch {
                from: endian.u64(from),
                to: endian.u64(to),
                flags: endian.move_bitfields(endian.u64(flags), Endian::Little, branch::ALL),
                counters: counters.get(index).map(|word| endian.u64(*word)),
            })
    }
}

/// One taken branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Branch {
    from: u64,
    to: u64,
    flags: u64,
    counters: Option<u64>,
}

impl Branch {
    /// A branch to encode. `flags` is as [`Self::flag_bits`] gives it.
    #[must_use]
    pub fn new(from: u64, to: u64, flags: u64, counters: Option<u64>) -> Self {
        Self {
            from,
            to,
            flags,
            counters,
        }
    }

    /// A field in which zero means that the PMU did not say.
    #[inline]
    fn stated(&self, field: Field) -> Option<u16> {
        Some(field.get_in(self.flags, ByteOrder::Little) as u16).filter(|&value| value != 0)
    }

    /// The address of the branch.
    #[inline]
    #[must_use]
    pub fn from(&self) -> u64 {
        self.from
    }

    /// The address of its target.
    #[inline]
    #[must_use]
    pub fn to(&self) -> u64 {
        self.to
    }

    /// All flags, unknown ones too, at the positions that they have on a little-endian machine.
    #[inline]
    #[must_use]
    pub fn flag_bits(&self) -> u64 {
        self.flags
    }

    /// Whether the prediction is known to have been wrong.
    #[inline]
    #[must_use]
    pub fn is_mispredicted(&self) -> bool {
        self.stated(branch::MISPRED).is_some()
    }

    /// Whether the prediction is known to have been right.
    #[inline]
    #[must_use]
    pub fn is_predicted(&self) -> bool {
        self.stated(branch::PREDICTED).is_some()
    }

    /// Whether it ran inside a memory transaction.
    #[inline]
    #[must_use]
    pub fn is_in_transaction(&self) -> bool {
        self.stated(branch::IN_TX).is_some()
    }

    /// Whether it was a transaction's abort.
    #[inline]
    #[must_use]
    pub fn is_abort(&self) -> bool {
        self.stated(branch::ABORT).is_some()
    }

    /// The cycles since the branch before, if the PMU counts them.
    #[inline]
    #[must_use]
    pub fn cycles(&self) -> Option<u16> {
        self.stated(branch::CYCLES)
    }

    /// The kind of branch, if `TYPE_SAVE` was asked for and the PMU knows it.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Option<BranchKind> {
        let kind = self.stated(branch::TYPE)? as u8;
        if kind != sys::PERF_BR_EXTEND_ABI {
            return Some(BranchKind(kind));
        }
        Some(BranchKind(
            EXTENDED_BASE + self.stated(branch::NEW_TYPE).unwrap_or(0) as u8,
        ))
    }

    /// The outcome of speculation, if the PMU says.
    #[inline]
    #[must_use]
    pub fn speculation(&self) -> Option<BranchSpeculation> {
        self.stated(branch::SPEC)
            .map(|value| BranchSpeculation(value as u8))
    }

    /// The privilege level, if `PRIV_SAVE` was asked for and the PMU knows it.
    #[inline]
    #[must_use]
    pub fn privilege(&self) -> Option<BranchPrivilege> {
        self.stated(branch::PRIV)
            .map(|value| BranchPrivilege(value as u8))
    }

    /// Events counted since the branch before, packed as the PMU's `branch_counter_nr` and
    /// `branch_counter_width` capabilities describe. They come if any event of the group asks.
    #[inline]
    #[must_use]
    pub fn counters(&self) -> Option<u64> {
        self.counters
    }
}

impl Describe for Branch {
    fn describe(&self, out: &mut Out<'_>) {
        out.put("from", Value::Hex(self.from));
        out.put("to", Value::Hex(self.to));
        out.put("mispredicted", Value::Bool(self.is_mispredicted()));
        out.put("predicted", Value::Bool(self.is_predicted()));
        out.put("in_transaction", Value::Bool(self.is_in_transaction()));
        out.put("abort", Value::Bool(self.is_abort()));
        out.optional("cycles", self.cycles());
        out.label("kind", self.kind());
        out.label("speculation", self.speculation());
        out.label("privilege", self.privilege());
        out.hex("counters", self.counters);
    }
}

impl Describe for BranchStack<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        if let Some(index) = self.hardware_index {
            out.put("hardware_index", Value::Int(index as i64));
        }
        out.maps("entries", self.iter());
    }
}

described!(Map: Branch, BranchStack<'_>);

//! Writes attrs.

use alloc::vec::Vec;

use perfev_sys::{bits, perf_event_attr};

use super::{EncodeError, Problem};
use crate::attr::{FIELDS, at};
use crate::cursor::Wire;
use crate::{
    AttrFlag, AttrView, Endian, Layout, ParseError, ReadFormat, SampleBranchFlag, SampleFlag,
};

/// The largest attr that perf 6.1 accepts in a file.
const BUILT_SIZE: usize = 128;

/// Makes the attr of an event that no kernel opened, for tests and converters.
#[derive(Clone, Debug)]
#[must_use]
pub struct AttrBuilder([u8; BUILT_SIZE]);

impl AttrBuilder {
    /// The event `config` of the PMU `event_type`, with no options set.
    pub fn new(event_type: u32, config: u64) -> Self {
        Self([0; BUILT_SIZE])
            .set(at::TYPE, event_type.to_le_bytes())
            .set(at::SIZE, (BUILT_SIZE as u32).to_le_bytes())
            .set(at::CONFIG, config.to_le_bytes())
    }

    fn set<const N: usize>(mut self, at: usize, bytes: [u8; N]) -> Self {
        self.0[at..at + N].copy_from_slice(&bytes);
        self
    }

    fn change_flags(self, change: impl FnOnce(u64) -> u64) -> Self {
        let flags = Wire::new(&self.0, Endian::Little).u64(at::FLAGS);
        self.set(at::FLAGS, change(flags).to_le_bytes())
    }

    /// Adds one-bit options.
    pub fn flags(self, flags: AttrFlag) -> Self {
        self.change_flags(|old| old | flags.bits())
    }

    /// Gives side records a trailer.
    pub fn sample_id_all(self) -> Self {
        self.flags(AttrFlag::SAMPLE_ID_ALL)
    }

    /// Sets the fields of each sample.
    pub fn sample_type(self, fields: SampleFlag) -> Self {
        self.set(at::SAMPLE_TYPE, fields.bits().to_le_bytes())
    }

    /// Sets the format of counter values.
    pub fn read_format(self, format: ReadFormat) -> Self {
        self.set(at::READ_FORMAT, format.bits().to_le_bytes())
    }

    /// Sets the format of branch stacks.
    pub fn branch_sample_type(self, format: SampleBranchFlag) -> Self {
        self.set(at::BRANCH_SAMPLE_TYPE, format.bits().to_le_bytes())
    }

    /// Samples once in `period` events.
    pub fn sample_period(self, period: u64) -> Self {
        self.change_flags(|old| old & !AttrFlag::FREQ.bits())
            .set(at::PERIOD, period.to_le_bytes())
    }

    /// Samples `frequency` times a second.
    pub fn sample_frequency(self, frequency: u64) -> Self {
        self.flags(AttrFlag::FREQ)
            .set(at::PERIOD, frequency.to_le_bytes())
    }

    /// Sets the mask of user registers.
    pub fn sample_regs_user(self, mask: u64) -> Self {
        self.set(at::REGS_USER, mask.to_le_bytes())
    }

    /// Sets the mask of registers at the interrupt.
    pub fn sample_regs_intr(self, mask: u64) -> Self {
        self.set(at::REGS_INTR, mask.to_le_bytes())
    }

    /// Sets the bytes of user stack to copy.
    pub fn sample_stack_user(self, size: u32) -> Self {
        self.set(at::STACK_USER, size.to_le_bytes())
    }

    /// Takes timestamps from the clock with this `CLOCK_*` number.
    pub fn clockid(self, clock: i32) -> Self {
        self.flags(AttrFlag::USE_CLOCKID)
            .set(at::CLOCKID, clock.to_le_bytes())
    }

    /// The attr's 128 bytes.
    #[must_use]
    pub fn to_bytes(&self, endian: Endian) -> Vec<u8> {
        let mut bytes = self.0.to_vec();
        if endian != Endian::Little {
            swap(&mut bytes, Endian::Little);
        }
        bytes
    }

    /// The layout of the event's records.
    ///
    /// # Errors
    ///
    /// As [`Layout::from_attr`].
    pub fn layout(&self, endian: Endian) -> Result<Layout, ParseError> {
        Layout::from_attr(&self.to_bytes(endian), endian)
    }
}

impl AttrView<'_> {
    /// Appends the attr to `out` in the given byte order, cut or extended to `size` bytes.
    ///
    /// # Errors
    ///
    /// If `size` is below [`min_size`](Self::min_size), or if the byte order must change and the
    /// attr uses fields that are newer than this crate.
    pub fn encode(&self, endian: Endian, size: u32, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let needed = self.min_size();
        if size < needed {
            return Err(EncodeError(Problem::AttrSize {
                asked: size,
                needed,
            }));
        }
        if endian != self.endian() && needed as usize > size_of::<perf_event_attr>() {
            return Err(EncodeError(Problem::AttrTooNew));
        }
        let start = out.len();
        out.extend_from_slice(self.bytes());
        out.resize(start + size as usize, 0);
        let attr = &mut out[start..];
        if endian != self.endian() {
            swap(attr, self.endian());
        }
        attr[at::SIZE..at::SIZE + 4].copy_from_slice(&endian.u32_bytes(size));
        Ok(())
    }
}

/// Turns an attr stored in the order `from` into the other.
fn swap(attr: &mut [u8], from: Endian) {
    let to = from.swapped();
    for &(start, width) in FIELDS {
        let Some(field) = attr.get_mut(start..start + width) else {
            return;
        };
        let old = Wire::new(field, from);
        match start {
            at::FLAGS => {
                let flags = from.move_bitfields(old.u64(0), to, bits::attr::ALL);
                field.copy_from_slice(&to.u64_bytes(flags));
            }
            at::AUX_ACTION => field.copy_from_slice(&to.u32_bytes(old.u32(0).reverse_bits())),
            _ => field.reverse(),
        }
    }
}

//! An event's attr, as it was stored.

use perfev_sys::bits::{self, ByteOrder};
use perfev_sys::perf_event_attr;

use crate::cursor::Wire;
use crate::describe::{Describe, Out, Value};
use crate::error::Cause;
use crate::{AttrFlag, Endian, ParseError, ReadFormat, SampleBranchFlag, SampleFlag};

/// Every size that a kernel release has given the attr.
const PUBLISHED_SIZES: [usize; 11] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144, 176];
const SMALLEST: usize = PUBLISHED_SIZES[0];

macro_rules! fields {
    ($($name:ident = $field:ident,)*) => {
        /// The offset of each field.
        pub(crate) mod at {
            $(pub(crate) const $name: usize = core::mem::offset_of!(super::perf_event_attr, $field);)*
        }

        /// The offset and the width of each field that is not reserved.
        #[cfg(feature = "alloc")]
        pub(crate) const FIELDS: &[(usize, usize)] =
            &[$((at::$name, size_of_val(&perf_event_attr::ZEROED.$field)),)*];
    };
}

fields! {
    TYPE = type_,
    SIZE = size,
    CONFIG = config,
    PERIOD = sample_period,
    SAMPLE_TYPE = sample_type,
    READ_FORMAT = read_format,
    FLAGS = flags,
    WAKEUP = wakeup_events,
    BP_TYPE = bp_type,
    CONFIG1 = bp_addr,
    CONFIG2 = bp_len,
    BRANCH_SAMPLE_TYPE = branch_sample_type,
    REGS_USER = sample_regs_user,
    STACK_USER = sample_stack_user,
    CLOCKID = clockid,
    REGS_INTR = sample_regs_intr,
    AUX_WATERMARK = aux_watermark,
    MAX_STACK = sample_max_stack,
    AUX_SAMPLE_SIZE = aux_sample_size,
    AUX_ACTION = aux_action,
    SIG_DATA = sig_data,
    CONFIG3 = config3,
    CONFIG4 = config4,
    SIMD_ENABLED = sample_simd_regs_enabled,
    SIMD_PRED_QWORDS = sample_simd_pred_reg_qwords,
    SIMD_VEC_QWORDS = sample_simd_vec_reg_qwords,
    SIMD_PRED_INTR = sample_simd_pred_reg_intr,
    SIMD_PRED_USER = sample_simd_pred_reg_user,
    SIMD_VEC_INTR = sample_simd_vec_reg_intr,
    SIMD_VEC_USER = sample_simd_vec_reg_user,
}

const _: () = assert!(
    size_of::<perf_event_attr>() == PUBLISHED_SIZES[PUBLISHED_SIZES.len() - 1],
    "the attr has grown: add its new fields here"
);

/// A read-only view of a `perf_event_attr` of any size and byte order.
///
/// Fields that the stored attr is too old to have read as zero, as they do for the kernel.
///
/// ```
/// use perfev_record::{AttrView, Endian};
///
/// let mut bytes = [0; 64];
/// bytes[3] = 1; // a software event
/// bytes[23] = 100; // its period
/// let attr = AttrView::new(&bytes, Endian::Big)?;
/// assert_eq!((attr.event_type(), attr.sample_period()), (1, Some(100)));
/// assert_eq!(attr.config3(), 0);
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
#[derive(Clone, Copy)]
pub struct AttrView<'a>(Wire<'a>);

impl<'a> AttrView<'a> {
    /// Views the attr at the start of `bytes`. It ends where its own size field says, or with
    /// `bytes` if that is sooner.
    ///
    /// # Errors
    ///
    /// `Truncated` if there are fewer than 64 bytes, the size of the first attr, and `BadSize` if
    /// the size field says so.
    pub fn new(bytes: &'a [u8], endian: Endian) -> Result<Self, ParseError> {
        if bytes.len() < SMALLEST {
            return Err(ParseError::new(Cause::CutAttr, bytes.len() as u64));
        }
        let size = Self(Wire::new(bytes, endian)).size();
        if (size as usize) < SMALLEST {
            return Err(ParseError::new(Cause::AttrSize, size.into()));
        }
        Ok(Self(Wire::new(
            bytes.get(..size as usize).unwrap_or(bytes),
            endian,
        )))
    }

    fn flag_word(&self) -> u64 {
        self.0
            .endian
            .move_bitfields(self.0.u64(at::FLAGS), Endian::Little, bits::attr::ALL)
    }

    fn has(&self, flag: AttrFlag) -> bool {
        self.flags().contains(flag)
    }

    /// The attr's bytes.
    #[must_use]
    pub fn bytes(&self) -> &'a [u8] {
        self.0.bytes
    }

    /// Their order.
    #[must_use]
    pub fn endian(&self) -> Endian {
        self.0.endian
    }

    /// The size that the attr states; a stored zero means 64.
    #[must_use]
    pub fn size(&self) -> u32 {
        match self.0.u32(at::SIZE) {
            0 => SMALLEST as u32,
            size => size,
        }
    }

    /// The smallest size of any kernel release that holds all of this attr's settings.
    #[must_use]
    pub fn min_size(&self) -> u32 {
        let used = self
            .0
            .bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1);
        let published = PUBLISHED_SIZES.into_iter().find(|&size| size >= used);
        published.unwrap_or(self.0.bytes.len()) as u32
    }

    /// The PMU's number: 0 for hardware, 1 for software, 2 for tracepoints, and so on.
    #[must_use]
    pub fn event_type(&self) -> u32 {
        self.0.u32(at::TYPE)
    }

    /// The event within its PMU.
    #[must_use]
    pub fn config(&self) -> u64 {
        self.0.u64(at::CONFIG)
    }

    /// More of the event's definition; a breakpoint's address.
    #[must_use]
    pub fn config1(&self) -> u64 {
        self.0.u64(at::CONFIG1)
    }

    /// More of the event's definition; a breakpoint's length, or a probe's offset.
    #[must_use]
    pub fn config2(&self) -> u64 {
        self.0.u64(at::CONFIG2)
    }

    /// More of the event's definition.
    #[must_use]
    pub fn config3(&self) -> u64 {
        self.0.u64(at::CONFIG3)
    }

    /// More of the event's definition.
    #[must_use]
    pub fn config4(&self) -> u64 {
        self.0.u64(at::CONFIG4)
    }

    /// The events per sample, if the event samples with a fixed period.
    #[must_use]
    pub fn sample_period(&self) -> Option<u64> {
        Some(self.0.u64(at::PERIOD)).filter(|&period| period != 0 && !self.has(AttrFlag::FREQ))
    }

    /// The samples per second, if the event samples by frequency.
    #[must_use]
    pub fn sample_frequency(&self) -> Option<u64> {
        self.has(AttrFlag::FREQ).then(|| self.0.u64(at::PERIOD))
    }

    /// The fields of each sample.
    #[must_use]
    pub fn sample_type(&self) -> SampleFlag {
        SampleFlag::from_bits_retain(self.0.u64(at::SAMPLE_TYPE))
    }

    /// What is read besides the count.
    #[must_use]
    pub fn read_format(&self) -> ReadFormat {
        ReadFormat::from_bits_retain(self.0.u64(at::READ_FORMAT))
    }

    /// Which branches are recorded.
    #[must_use]
    pub fn branch_sample_type(&self) -> SampleBranchFlag {
        SampleBranchFlag::from_bits_retain(self.0.u64(at::BRANCH_SAMPLE_TYPE))
    }

    /// The one-bit options.
    #[must_use]
    pub fn flags(&self) -> AttrFlag {
        AttrFlag::from_bits_retain(
            self.flag_word() & !bits::attr::PRECISE_IP.mask_in(ByteOrder::Little),
        )
    }

    /// How little skid was demanded, from 0 (any) to 3 (none).
    #[must_use]
    pub fn precise_ip(&self) -> u8 {
        bits::attr::PRECISE_IP.get_in(self.flag_word(), ByteOrder::Little) as u8
    }

    /// The samples between wakeups, unless wakeups go by bytes.
    #[must_use]
    pub fn wakeup_events(&self) -> Option<u32> {
        (!self.has(AttrFlag::WATERMARK)).then(|| self.0.u32(at::WAKEUP))
    }

    /// The bytes between wakeups, if wakeups go by bytes.
    #[must_use]
    pub fn wakeup_watermark(&self) -> Option<u32> {
        self.has(AttrFlag::WATERMARK)
            .then(|| self.0.u32(at::WAKEUP))
    }

    /// The accesses that a breakpoint watches.
    #[must_use]
    pub fn bp_type(&self) -> u32 {
        self.0.u32(at::BP_TYPE)
    }

    /// The `CLOCK_*` number of the timestamps, unless they are the scheduler's.
    #[must_use]
    pub fn clockid(&self) -> Option<i32> {
        self.has(AttrFlag::USE_CLOCKID)
            .then(|| self.0.u32(at::CLOCKID) as i32)
    }

    /// The mask of user registers to sample.
    #[must_use]
    pub fn sample_regs_user(&self) -> u64 {
        self.0.u64(at::REGS_USER)
    }

    /// The mask of registers to sample at the interrupt.
    #[must_use]
    pub fn sample_regs_intr(&self) -> u64 {
        self.0.u64(at::REGS_INTR)
    }

    /// The bytes of user stack to copy.
    #[must_use]
    pub fn sample_stack_user(&self) -> u32 {
        self.0.u32(at::STACK_USER)
    }

    /// The limit on a call chain's frames; zero for the system's.
    #[must_use]
    pub fn sample_max_stack(&self) -> u16 {
        self.0.u16(at::MAX_STACK)
    }

    /// The AUX bytes between wakeups.
    #[must_use]
    pub fn aux_watermark(&self) -> u32 {
        self.0.u32(at::AUX_WATERMARK)
    }

    /// The AUX bytes to copy into each sample.
    #[must_use]
    pub fn aux_sample_size(&self) -> u32 {
        self.0.u32(at::AUX_SAMPLE_SIZE)
    }

    /// Bit 0: tracing starts paused. Bits 1 and 2: an overflow pauses or resumes it.
    #[must_use]
    pub fn aux_action(&self) -> u32 {
        let stored = self.0.u32(at::AUX_ACTION);
        match self.0.endian {
            Endian::Little => stored,
            Endian::Big => stored.reverse_bits(),
        }
    }

    /// The value that comes with each `SIGTRAP`.
    #[must_use]
    pub fn sig_data(&self) -> u64 {
        self.0.u64(at::SIG_DATA)
    }

    /// Other than zero if sampled registers include [`SimdRegisters`](crate::SimdRegisters).
    #[must_use]
    pub fn sample_simd_regs_enabled(&self) -> u16 {
        self.0.u16(at::SIMD_ENABLED)
    }

    /// The 64-bit parts to sample of each predicate register.
    #[must_use]
    pub fn sample_simd_pred_reg_qwords(&self) -> u16 {
        self.0.u16(at::SIMD_PRED_QWORDS)
    }

    /// The 64-bit parts to sample of each vector register.
    #[must_use]
    pub fn sample_simd_vec_reg_qwords(&self) -> u16 {
        self.0.u16(at::SIMD_VEC_QWORDS)
    }

    /// The mask of predicate registers to sample at the interrupt.
    #[must_use]
    pub fn sample_simd_pred_reg_intr(&self) -> u32 {
        self.0.u32(at::SIMD_PRED_INTR)
    }

    /// The mask of user predicate registers to sample.
    #[must_use]
    pub fn sample_simd_pred_reg_user(&self) -> u32 {
        self.0.u32(at::SIMD_PRED_USER)
    }

    /// The mask of vector registers to sample at the interrupt.
    #[must_use]
    pub fn sample_simd_vec_reg_intr(&self) -> u64 {
        self.0.u64(at::SIMD_VEC_INTR)
    }

    /// The mask of user vector registers to sample.
    #[must_use]
    pub fn sample_simd_vec_reg_user(&self) -> u64 {
        self.0.u64(at::SIMD_VEC_USER)
    }
}

impl Describe for AttrView<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.uint("type", self.event_type());
        out.uint("size", self.size());
        out.put("config", Value::Hex(self.config()));
        out.optional("sample_period", self.sample_period());
        out.optional("sample_frequency", self.sample_frequency());
        out.put("sample_type", Value::List(&self.sample_type()));
        out.put("read_format", Value::List(&self.read_format()));
        out.put("flags", Value::List(&self.flags()));
        if !self.branch_sample_type().is_empty() {
            out.put(
                "branch_sample_type",
                Value::List(&self.branch_sample_type()),
            );
        }
        if let Some(clock) = self.clockid() {
            out.put("clockid", Value::Int(clock.into()));
        }
        let masks = [
            ("config1", self.config1()),
            ("config2", self.config2()),
            ("config3", self.config3()),
            ("config4", self.config4()),
            ("sample_regs_user", self.sample_regs_user()),
            ("sample_regs_intr", self.sample_regs_intr()),
            ("sig_data", self.sig_data()),
            (
                "sample_simd_pred_reg_intr",
                self.sample_simd_pred_reg_intr().into(),
            ),
            (
                "sample_simd_pred_reg_user",
                self.sample_simd_pred_reg_user().into(),
            ),
            ("sample_simd_vec_reg_intr", self.sample_simd_vec_reg_intr()),
            ("sample_simd_vec_reg_user", self.sample_simd_vec_reg_user()),
        ];
        for (key, value) in masks {
            out.hex(key, (value != 0).then_some(value));
        }
        let numbers = [
            ("precise_ip", self.precise_ip().into()),
            ("wakeup_events", self.wakeup_events().unwrap_or(0)),
            ("wakeup_watermark", self.wakeup_watermark().unwrap_or(0)),
            ("bp_type", self.bp_type()),
            ("sample_stack_user", self.sample_stack_user()),
            ("sample_max_stack", self.sample_max_stack().into()),
            ("aux_watermark", self.aux_watermark()),
            ("aux_sample_size", self.aux_sample_size()),
            ("aux_action", self.aux_action()),
            (
                "sample_simd_regs_enabled",
                self.sample_simd_regs_enabled().into(),
            ),
            (
                "sample_simd_pred_reg_qwords",
                self.sample_simd_pred_reg_qwords().into(),
            ),
            (
                "sample_simd_vec_reg_qwords",
                self.sample_simd_vec_reg_qwords().into(),
            ),
        ];
        for (key, value) in numbers {
            out.optional(key, (value != 0).then_some(value));
        }
    }
}
described!(Map: AttrView<'_>);

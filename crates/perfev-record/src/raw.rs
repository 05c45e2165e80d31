//! Headers and framing: records before their contents are decoded.

use core::iter::FusedIterator;

use perfev_sys as sys;

use crate::cursor::Wire;
use crate::error::{Cause, unlikely};
use crate::{Endian, ParseError};

open_enum! {
    /// A record's type. The kernel uses numbers below 64, and recording tools the rest.
    RecordKind(u32) {
        /// A new mapping.
        MMAP = sys::PERF_RECORD_MMAP => "MMAP",
        /// Records were dropped because the ring was full.
        LOST = sys::PERF_RECORD_LOST => "LOST",
        /// A thread's name changed.
        COMM = sys::PERF_RECORD_COMM => "COMM",
        /// A thread ended.
        EXIT = sys::PERF_RECORD_EXIT => "EXIT",
        /// The kernel paused an event that sampled too often.
        THROTTLE = sys::PERF_RECORD_THROTTLE => "THROTTLE",
        /// A paused event resumed.
        UNTHROTTLE = sys::PERF_RECORD_UNTHROTTLE => "UNTHROTTLE",
        /// A thread or process began.
        FORK = sys::PERF_RECORD_FORK => "FORK",
        /// An inherited counter's final value.
        READ = sys::PERF_RECORD_READ => "READ",
        /// A sample.
        SAMPLE = sys::PERF_RECORD_SAMPLE => "SAMPLE",
        /// A new mapping, with its file's identity.
        MMAP2 = sys::PERF_RECORD_MMAP2 => "MMAP2",
        /// New data in the AUX area.
        AUX = sys::PERF_RECORD_AUX => "AUX",
        /// Instruction tracing began.
        ITRACE_START = sys::PERF_RECORD_ITRACE_START => "ITRACE_START",
        /// Samples were dropped before they reached the ring.
        LOST_SAMPLES = sys::PERF_RECORD_LOST_SAMPLES => "LOST_SAMPLES",
        /// The watched thread left or got a CPU.
        SWITCH = sys::PERF_RECORD_SWITCH => "SWITCH",
        /// The watched CPU changed threads.
        SWITCH_CPU_WIDE = sys::PERF_RECORD_SWITCH_CPU_WIDE => "SWITCH_CPU_WIDE",
        /// A thread's namespaces.
        NAMESPACES = sys::PERF_RECORD_NAMESPACES => "NAMESPACES",
        /// A kernel symbol came or went.
        KSYMBOL = sys::PERF_RECORD_KSYMBOL => "KSYMBOL",
        /// A BPF program was loaded or unloaded.
        BPF_EVENT = sys::PERF_RECORD_BPF_EVENT => "BPF_EVENT",
        /// A new cgroup.
        CGROUP = sys::PERF_RECORD_CGROUP => "CGROUP",
        /// Kernel code changed.
        TEXT_POKE = sys::PERF_RECORD_TEXT_POKE => "TEXT_POKE",
        /// The hardware's id for an event that writes to the AUX area.
        AUX_OUTPUT_HW_ID = sys::PERF_RECORD_AUX_OUTPUT_HW_ID => "AUX_OUTPUT_HW_ID",
        /// The user call chain of earlier samples.
        CALLCHAIN_DEFERRED = sys::PERF_RECORD_CALLCHAIN_DEFERRED => "CALLCHAIN_DEFERRED",
    }
}

impl RecordKind {
    /// Whether the number is in the kernel's range, known to this crate or not.
    #[inline]
    #[must_use]
    pub const fn is_kernel(self) -> bool {
        self.0 < 64
    }
}

open_enum! {
    /// What the CPU was running when a record was made.
    CpuMode(u8) {
        /// Not stated.
        UNKNOWN = sys::PERF_RECORD_MISC_CPUMODE_UNKNOWN => "unknown",
        /// The kernel.
        KERNEL = sys::PERF_RECORD_MISC_KERNEL => "kernel",
        /// User code.
        USER = sys::PERF_RECORD_MISC_USER => "user",
        /// The hypervisor.
        HYPERVISOR = sys::PERF_RECORD_MISC_HYPERVISOR => "hypervisor",
        /// A guest's kernel.
        GUEST_KERNEL = sys::PERF_RECORD_MISC_GUEST_KERNEL => "guest_kernel",
        /// A guest's user code.
        GUEST_USER = sys::PERF_RECORD_MISC_GUEST_USER => "guest_user",
    }
}

/// The bits of a header's `misc` field. Their meaning depends on the record's type.
pub(crate) mod misc {
    use perfev_sys as sys;

    pub(crate) const CPUMODE_MASK: u16 = sys::PERF_RECORD_MISC_CPUMODE_MASK;
    pub(crate) const PROC_MAP_PARSE_TIMEOUT: u16 = sys::PERF_RECORD_MISC_PROC_MAP_PARSE_TIMEOUT;
    pub(crate) const MMAP_DATA: u16 = sys::PERF_RECORD_MISC_MMAP_DATA;
    pub(crate) const MMAP_BUILD_ID: u16 = sys::PERF_RECORD_MISC_MMAP_BUILD_ID;
    pub(crate) const COMM_EXEC: u16 = sys::PERF_RECORD_MISC_COMM_EXEC;
    pub(crate) const FORK_EXEC: u16 = sys::PERF_RECORD_MISC_FORK_EXEC;
    pub(crate) const SWITCH_OUT: u16 = sys::PERF_RECORD_MISC_SWITCH_OUT;
    pub(crate) const SWITCH_OUT_PREEMPT: u16 = sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    pub(crate) const EXACT_IP: u16 = sys::PERF_RECORD_MISC_EXACT_IP;
    /// Defined by the `perf` tool, not by the kernel.
    pub(crate) const LOST_SAMPLES_BPF: u16 = 0x8000;
}

/// One whole record whose header has been read. [`Layout::parse`](crate::Layout::parse) decodes the rest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RawRecord<'a> {
    bytes: &'a [u8],
    endian: Endian,
}

impl<'a> RawRecord<'a> {
    /// The size of the header that starts every record.
    pub const HEADER_SIZE: usize = 8;

    /// Wraps exactly one record, header included.
    ///
    /// # Errors
    ///
    /// `Truncated` if the header promises more bytes than there are, and `BadSize` if fewer.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Result<Self, ParseError> {
        let (kind, size) = read_header(bytes, endian)?;
        if size == bytes.len() {
            Ok(Self { bytes, endian })
        } else {
            Err(size_error(kind, size, bytes.len()))
        }
    }

    /// Splits `buffer` into its first record and the bytes after it.
    ///
    /// # Errors
    ///
    /// `Truncated` if the buffer ends inside the record, and `BadSize` if the record claims to be
    /// smaller than its header.
    #[inline(always)]
    pub fn split_first(buffer: &'a [u8], endian: Endian) -> Result<(Self, &'a [u8]), ParseError> {
        let (kind, size) = read_header(buffer, endian)?;
        match buffer.split_at_checked(size) {
            Some((bytes, rest)) if size >= Self::HEADER_SIZE => Ok((Self { bytes, endian }, rest)),
            _ => Err(size_error(kind, size, buffer.len())),
        }
    }

    /// Wraps bytes that were framed before.
    #[inline(always)]
    pub(crate) fn framed(bytes: &'a [u8], endian: Endian) -> Self {
        Self { bytes, endian }
    }

    /// The record's type.
    #[inline(always)]
    #[must_use]
    pub fn kind(&self) -> RecordKind {
        RecordKind(Wire::new(self.bytes, self.endian).u32(0))
    }

    /// The header's `misc` field, whose bits depend on the type.
    #[inline]
    #[must_use]
    pub fn misc(&self) -> u16 {
        Wire::new(self.bytes, self.endian).u16(4)
    }

    /// What the CPU was running.
    #[inline]
    #[must_use]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode((self.misc() & misc::CPUMODE_MASK) as u8)
    }

    /// The byte order of the record's integers.
    #[inline(always)]
    #[must_use]
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// The whole record, header included.
    #[inline(always)]
    #[must_use]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The bytes after the header.
    #[inline]
    #[must_use]
    pub fn body(&self) -> &'a [u8] {
        self.bytes.get(Self::HEADER_SIZE..).unwrap_or_default()
    }
}

#[inline(always)]
fn read_header(bytes: &[u8], endian: Endian) -> Result<(RecordKind, usize), ParseError> {
    match bytes.first_chunk() {
        Some(&[a, b, c, d, _, _, g, h]) => Ok((
            RecordKind(endian.u32([a, b, c, d])),
            endian.u16([g, h]).into(),
        )),
        None => Err(ParseError::new(Cause::CutHeader, bytes.len() as u64)),
    }
}

#[inline(always)]
fn size_error(kind: RecordKind, size: usize, available: usize) -> ParseError {
    let (cause, number) = if size < RawRecord::HEADER_SIZE {
        (Cause::SizeBelowHeader, size)
    } else if size > available {
        (Cause::CutRecord, size - available)
    } else {
        (Cause::SizeMismatch, available - size)
    };
    ParseError::in_record(kind, cause, number as u64)
}

/// The records in a buffer. A framing error is reported once and ends the iteration.
///
/// ```
/// use perfev_record::{Endian, ParseErrorKind, RawRecords, RecordKind};
///
/// let buffer = [14, 0, 0, 0, 0, 0, 8, 0, 9, 0, 0];
/// let mut records = RawRecords::new(&buffer, Endian::Little);
/// assert_eq!(records.next().unwrap()?.kind(), RecordKind::SWITCH);
/// assert_eq!(records.next().unwrap().unwrap_err().kind(), ParseErrorKind::Truncated);
/// assert_eq!(records.rest(), [9, 0, 0]);
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
#[derive(Clone)]
#[must_use = "iterators are lazy"]
pub struct RawRecords<'a> {
    rest: &'a [u8],
    /// What `rest` held when framing failed.
    abandoned: &'a [u8],
    endian: Endian,
}

impl<'a> RawRecords<'a> {
    /// Iterates over `buffer`, which starts with a record's header.
    #[inline]
    pub fn new(buffer: &'a [u8], endian: Endian) -> Self {
        Self {
            rest: buffer,
            abandoned: &[],
            endian,
        }
    }

    /// The bytes that have not been yielded. After an error, they start at the faulty record.
    #[inline]
    #[must_use]
    pub fn rest(&self) -> &'a [u8] {
        if self.abandoned.is_empty() {
            self.rest
        } else {
            self.abandoned
        }
    }
}

impl<'a> Iterator for RawRecords<'a> {
    type Item = Result<RawRecord<'a>, ParseError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if let Ok((_, size @ RawRecord::HEADER_SIZE..=SMALL_RECORD)) =
            read_header(self.rest, self.endian)
            && let Some((bytes, rest)) = self.rest.split_at_checked(size)
        {
            self.rest = rest;
            return Some(Ok(RawRecord::framed(bytes, self.endian)));
        }
        unlikely();
        match RawRecord::split_first(self.rest, self.endian) {
            Ok((record, rest)) => {
                read_ahead(record.bytes.len(), rest);
                self.rest = rest;
                Some(Ok(record))
            }
            Err(_) if self.rest.is_empty() => None,
            Err(error) => {
                self.abandoned = core::mem::take(&mut self.rest);
                Some(Err(error))
            }
        }
    }
}

/// Larger records usually hold a stack or other bytes that the reader steps over.
const SMALL_RECORD: usize = 512;

/// Starts to load the bytes a few records ahead.
///
/// Each length in a stream says where the next one is, and the processor stops prefetching when
/// the reader steps over bytes, so that every length would wait for memory in turn. For very large
/// records, loading what is never read would cost more than it saves.
#[inline(never)]
fn read_ahead(record_size: usize, rest: &[u8]) {
    const DISTANCE: usize = 2048;
    if record_size <= DISTANCE
        && let Some(ahead) = rest.get(DISTANCE..DISTANCE + 1024)
    {
        let cache_lines = ahead.as_chunks::<64>().0;
        core::hint::black_box(cache_lines.iter().fold(0, |all, line| all ^ line[0]));
    }
}

impl FusedIterator for RawRecords<'_> {}

impl core::fmt::Debug for RawRecords<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("RawRecords")
            .field("bytes_left", &self.rest().len())
            .field("endian", &self.endian)
            .finish()
    }
}

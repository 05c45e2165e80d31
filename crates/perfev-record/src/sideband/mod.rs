//! Side records: everything that the kernel writes besides samples.

use crate::cursor::{Cursor, Wire};
use crate::error::{Cause, Part};
use crate::layout::TrailerSlot;
use crate::raw::misc;
use crate::{Layout, ParseError, RawRecord, ReadValues, RecordKind, Text};

/// Declares the view of one type of side record, with the methods that all of them have.
macro_rules! side_record {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(pub(crate) Side<'a>);

        impl<'a> $name<'a> {
            /// The undecoded record.
            #[inline]
            #[must_use]
            pub fn raw(&self) -> $crate::RawRecord<'a> {
                self.0.raw()
            }

            /// The record's trailer.
            #[inline]
            #[must_use]
            pub fn sample_id(&self) -> $crate::SampleId<'a> {
                $crate::SampleId(self.0)
            }
        }

        impl $crate::describe::Describe for $name<'_> {
            fn describe(&self, out: &mut $crate::describe::Out<'_>) {
                $crate::Record::side(self.raw(), self.0.layout).describe(out);
            }
        }
        described!(Map: $name<'_>);
    };
}

/// The accessors of a record that starts with a pid and a tid.
macro_rules! leading_task {
    () => {
        /// The process.
        #[inline]
        #[must_use]
        pub fn pid(&self) -> u32 {
            self.0.body().u32(0)
        }

        /// The thread.
        #[inline]
        #[must_use]
        pub fn tid(&self) -> u32 {
            self.0.body().u32(4)
        }
    };
}

pub(crate) mod counting;
pub(crate) mod kernel;
pub(crate) mod mmap;
pub(crate) mod task;
pub(crate) mod trace;

/// A side record that has passed [`check`].
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) layout: &'a Layout,
}

impl<'a> Side<'a> {
    #[inline]
    pub(crate) fn raw(self) -> RawRecord<'a> {
        RawRecord::framed(self.bytes, self.layout.endian())
    }

    #[inline]
    fn has(self, misc_bit: u16) -> bool {
        self.raw().misc() & misc_bit != 0
    }

    /// Everything after the header.
    #[inline]
    fn body(self) -> Wire<'a> {
        Wire::new(self.raw().body(), self.layout.endian())
    }

    /// The bytes between the header and the trailer.
    #[inline]
    fn own_bytes(self) -> Option<&'a [u8]> {
        let end = self.bytes.len().checked_sub(self.layout.trailer_size())?;
        self.bytes.get(RawRecord::HEADER_SIZE..end)
    }

    #[inline]
    fn text(self, at: usize) -> Text<'a> {
        Text::new(
            self.own_bytes()
                .and_then(|own| own.get(at..))
                .unwrap_or_default(),
        )
    }
}

/// The size of the fields that every record of a type has, or `None` for an unknown type.
#[inline]
fn fixed_size(kind: RecordKind) -> Option<usize> {
    use RecordKind as K;
    Some(match kind {
        K::SWITCH => 0,
        K::COMM | K::READ | K::ITRACE_START | K::LOST_SAMPLES | K::SWITCH_CPU_WIDE => 8,
        K::CGROUP | K::AUX_OUTPUT_HW_ID => 8,
        K::TEXT_POKE => 12,
        K::LOST | K::NAMESPACES | K::KSYMBOL | K::BPF_EVENT | K::CALLCHAIN_DEFERRED => 16,
        K::EXIT | K::FORK | K::THROTTLE | K::UNTHROTTLE | K::AUX => 24,
        K::MMAP => mmap::IDENTITY,
        K::MMAP2 => mmap::MMAP2_NAME,
        _ => return None,
    })
}

/// Checks that a side record holds all its fields and its trailer.
#[inline(never)]
pub(crate) fn check(layout: &Layout, kind: RecordKind, bytes: &[u8]) -> Result<(), ParseError> {
    let Some(fixed) = fixed_size(kind) else {
        return Ok(());
    };
    let side = Side { bytes, layout };
    let require = |fits: bool, part| {
        if fits {
            Ok(())
        } else {
            Err(ParseError::overrun(kind, part, bytes))
        }
    };
    let Some(own) = side.own_bytes().filter(|own| own.len() >= fixed) else {
        return require(false, Part::Fixed);
    };
    let own = Wire::new(own, layout.endian());
    let list = || Cursor::new(own.rest(8), own.endian);
    match kind {
        RecordKind::MMAP2 if side.has(misc::MMAP_BUILD_ID) => match own.array(mmap::IDENTITY) {
            [len] if usize::from(len) <= mmap::MAX_BUILD_ID => Ok(()),
            [len] => Err(ParseError::in_record(
                kind,
                Cause::BuildIdLength,
                len.into(),
            )),
        },
        RecordKind::READ => {
            layout.read_format().check()?;
            require(
                ReadValues::read(&mut list(), layout.read_format()).is_some(),
                Part::Values,
            )
        }
        RecordKind::NAMESPACES => {
            require(task::namespace_pairs(list()).is_some(), Part::Namespaces)
        }
        RecordKind::CALLCHAIN_DEFERRED => {
            require(list().counted_words().is_some(), Part::Callchain)
        }
        RecordKind::TEXT_POKE => {
            let code = usize::from(own.u16(8)) + usize::from(own.u16(10));
            require(code <= own.rest(fixed).len(), Part::Code)
        }
        _ => Ok(()),
    }
}

/// The trailer of a side record: who was running, when and where, and which event wrote it.
///
/// It has the fields that the event's samples have, if the attr sets `sample_id_all`, and is
/// otherwise empty. Recording tools fill it with zeros in the records that they make up.
#[derive(Clone, Copy)]
pub struct SampleId<'a>(pub(crate) Side<'a>);

impl SampleId<'_> {
    #[inline(always)]
    fn u64(&self, slot: TrailerSlot) -> Option<u64> {
        slot.word(self.0.bytes)
            .map(|word| self.0.layout.endian().u64(word))
    }

    #[inline(always)]
    fn pair(&self, slot: TrailerSlot) -> Option<(u32, u32)> {
        slot.word(self.0.bytes)
            .map(|word| self.0.layout.endian().u32_pair(word))
    }

    /// The process that was running.
    #[inline]
    #[must_use]
    pub fn pid(&self) -> Option<u32> {
        Some(self.pair(self.0.layout.trailer.task)?.0)
    }

    /// The thread that was running.
    #[inline]
    #[must_use]
    pub fn tid(&self) -> Option<u32> {
        Some(self.pair(self.0.layout.trailer.task)?.1)
    }

    /// The time in nanoseconds, on the event's clock.
    #[inline]
    #[must_use]
    pub fn time(&self) -> Option<u64> {
        self.u64(self.0.layout.trailer.time)
    }

    /// The id of the opened event, from `IDENTIFIER` or `ID`.
    #[inline]
    #[must_use]
    pub fn id(&self) -> Option<u64> {
        self.u64(self.0.layout.trailer.id)
    }

    /// The id of the event's inherited copy.
    #[inline]
    #[must_use]
    pub fn stream_id(&self) -> Option<u64> {
        self.u64(self.0.layout.trailer.stream_id)
    }

    /// The CPU.
    #[inline]
    #[must_use]
    pub fn cpu(&self) -> Option<u32> {
        Some(self.pair(self.0.layout.trailer.cpu)?.0)
    }
}

//! Rewrites a decoded record in the other byte order.

use alloc::vec::Vec;

use perfev_sys::bits;

use super::{EncodeError, Problem};
use crate::layout::{HEAD_FIELDS, TRAILER_FIELDS};
use crate::raw::misc;
use crate::sample::sections::{PLACE_FIELDS, Sections, words};
use crate::{Endian, Layout, RawRecord, Record, RecordKind, Sample, SampleFlag};

impl Record<'_> {
    /// Appends the record to `out` in the given byte order.
    ///
    /// Opaque bytes stay as they are, since only their producer knows the integers in them: a
    /// sample's raw data, user stack and AUX data, and any excess at the end of a record.
    ///
    /// # Errors
    ///
    /// If the byte order must change and the record's type is unknown, or its branch stack would
    /// then be read differently.
    pub fn encode(&self, endian: Endian, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        let raw = self.raw();
        if endian != raw.endian() && matches!(self, Self::Unknown(_)) {
            return Err(EncodeError(Problem::UnknownKind(raw.kind())));
        }
        let start = out.len();
        out.extend_from_slice(raw.bytes());
        if endian != raw.endian() {
            let mut swapper = Swapper {
                record: &mut out[start..],
                at: 0,
                from: raw.endian(),
            };
            swapper.fields(&[4, 2, 2]);
            if let Self::Sample(sample) = self {
                swapper.sample(sample);
                // Opaque bytes read differently now, and may make the other form fit.
                if sample.branch_stack().is_some()
                    && Sections::locate_either_form(sample.layout(), &out[start..], endian)
                        != Ok(sample.sections)
                {
                    out.truncate(start);
                    return Err(EncodeError(Problem::AmbiguousBranches));
                }
            } else if let Some(trailer) = self.sample_id() {
                swapper.side(self, trailer.0.layout);
            }
        }
        Ok(())
    }
}

/// Steps through a copy of a checked record, reversing its integers.
struct Swapper<'a> {
    record: &'a mut [u8],
    at: usize,
    from: Endian,
}

impl Swapper<'_> {
    fn take(&mut self, len: usize) -> &mut [u8] {
        self.at += len;
        self.record
            .get_mut(self.at - len..self.at)
            .unwrap_or_default()
    }

    fn fields(&mut self, widths: &[usize]) -> &mut Self {
        for &width in widths {
            self.take(width).reverse();
        }
        self
    }

    fn words(&mut self, count: usize) -> &mut Self {
        self.take(8 * count).chunks_mut(8).for_each(<[u8]>::reverse);
        self
    }

    fn words_until(&mut self, end: usize) -> &mut Self {
        self.words(end.saturating_sub(self.at) / 8)
    }

    fn skip(&mut self, len: usize) -> &mut Self {
        self.at += len;
        self
    }

    /// One-word fields, of which two hold a pair of `u32`.
    fn identity(&mut self, order: &[SampleFlag], layout: &Layout) {
        for &field in order
            .iter()
            .filter(|&&field| layout.sample_type().contains(field))
        {
            let pair = field == SampleFlag::TID || field == SampleFlag::CPU;
            self.fields(if pair { &[4, 4] } else { &[8] });
        }
    }

    fn branch_flags(&mut self) {
        let (from, to) = (self.from, self.from.swapped());
        if let Some(word) = self.take(8).first_chunk_mut() {
            let flags = from.move_bitfields(from.u64(*word), to, bits::branch::ALL);
            *word = to.u64_bytes(flags);
        }
    }

    /// Everything after the head is whole words, except for the parts singled out here.
    fn sample(&mut self, sample: &Sample<'_>) {
        let (layout, sections) = (sample.layout(), sample.sections);
        let at = |section: u16| layout.head.size as usize + usize::from(section);
        self.identity(&HEAD_FIELDS, layout);
        if let Some(data) = sample.raw_data() {
            self.words_until(at(sections.raw))
                .fields(&[4])
                .skip(data.len());
        }
        if let Some(branches) = sample.branch_stack() {
            self.words_until(at(sections.branches));
            self.words(1 + usize::from(branches.hardware_index().is_some()));
            for _ in 0..branches.len() {
                self.words(2).branch_flags();
            }
        }
        if let Some(stack) = sample.stack_user() {
            self.words_until(at(sections.stack) + 8)
                .skip(stack.capacity());
        }
        if let Some(callchain) = sample.callchain() {
            // The shortcut for a lone call chain records no sections.
            self.words_until(at(sections.callchain) + 8 * (1 + callchain.len()));
        }
        self.words_until(at(sections.place))
            .words(words(&PLACE_FIELDS, layout));
        self.words(usize::from(sample.aux().is_some()));
    }

    fn side(&mut self, record: &Record<'_>, layout: &Layout) {
        let raw = record.raw();
        match record {
            Record::Mmap(_) => self.mmap(raw),
            Record::Switch(switch) if !switch.is_cpu_wide() => self,
            Record::Switch(_) | Record::Comm(_) | Record::ItraceStart(_) => self.fields(&[4, 4]),
            Record::Fork(_) | Record::Exit(_) => self.fields(&[4, 4, 4, 4, 8]),
            Record::LostSamples(_) | Record::Cgroup(_) | Record::AuxOutputHwId(_) => self.words(1),
            Record::Lost(_) => self.words(2),
            Record::Throttle(_) | Record::Unthrottle(_) | Record::Aux(_) => self.words(3),
            Record::Read(read) => self
                .fields(&[4, 4])
                .words(layout.read_format().size(read.values().len()) / 8),
            Record::Namespaces(list) => self.fields(&[4, 4, 8]).words(2 * list.iter().len()),
            Record::Ksymbol(_) => self.fields(&[8, 4, 2, 2]),
            Record::BpfEvent(_) => self.fields(&[2, 2, 4]),
            Record::TextPoke(_) => self.fields(&[8, 2, 2]),
            Record::CallchainDeferred(deferred) => self.words(2 + deferred.callchain().len()),
            Record::Sample(_) | Record::Unknown(_) => self,
        };
        if layout.sample_id_all() {
            self.at = raw.bytes().len() - layout.trailer_size();
            self.identity(&TRAILER_FIELDS, layout);
        }
    }

    fn mmap(&mut self, raw: RawRecord<'_>) -> &mut Self {
        self.fields(&[4, 4, 8, 8, 8]);
        match raw.kind() {
            RecordKind::MMAP => self,
            _ if raw.misc() & misc::MMAP_BUILD_ID != 0 => self.skip(24).fields(&[4, 4]),
            _ => self.fields(&[4, 4, 8, 8, 4, 4]),
        }
    }
}

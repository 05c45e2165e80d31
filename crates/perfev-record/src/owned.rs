//! Records that own their bytes.

use alloc::sync::Arc;
use core::fmt;

use bytes::Bytes;

use crate::encode::AttrBuilder;
use crate::error::Cause;
use crate::sample::sections::Sections;
use crate::{Layout, Layouts, ParseError, RawRecord, Record, RecordKind, Sample};

/// A checked record that keeps its bytes and its layout alive, so that it can be stored or sent to
/// another thread. Cloning it copies neither.
///
/// ```
/// use std::sync::Arc;
///
/// use perfev_record::encode::{AttrBuilder, Encoder};
/// use perfev_record::{Endian, OwnedRecord};
///
/// let layout = Arc::new(AttrBuilder::new(1, 0).layout(Endian::NATIVE)?);
/// let mut buffer = Vec::new();
/// Encoder::new(&layout, &mut buffer).task(7, 8).comm(b"worker", false)?;
///
/// let owned = OwnedRecord::split_from(&mut buffer.into(), &layout)?;
/// let tid = std::thread::spawn(move || owned.record().tid()).join().unwrap();
/// assert_eq!(tid, Some(8));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnedRecord {
    bytes: Bytes,
    layout: Arc<Layout>,
    sections: Sections,
}

fn sections(record: &Record<'_>) -> Sections {
    match record {
        Record::Sample(sample) => sample.sections,
        _ => Sections::default(),
    }
}

impl OwnedRecord {
    /// Checks exactly one record.
    ///
    /// # Errors
    ///
    /// As [`RawRecord::new`] and [`Layout::parse`].
    pub fn new(bytes: Bytes, layout: Arc<Layout>) -> Result<Self, ParseError> {
        let sections = sections(&layout.parse(RawRecord::new(&bytes, layout.endian())?)?);
        Ok(Self {
            bytes,
            layout,
            sections,
        })
    }

    /// Cuts the first record off `buffer` without copying it.
    ///
    /// # Errors
    ///
    /// As [`RawRecord::split_first`], which leaves the buffer as it was; and as [`Layout::parse`],
    /// after which the buffer starts at the next record.
    pub fn split_from(buffer: &mut Bytes, layout: &Arc<Layout>) -> Result<Self, ParseError> {
        let size = RawRecord::split_first(buffer, layout.endian())?
            .0
            .bytes()
            .len();
        Self::new(buffer.split_to(size), Arc::clone(layout))
    }

    /// The decoded record.
    #[inline(always)]
    #[must_use]
    pub fn record(&self) -> Record<'_> {
        let raw = self.raw();
        match raw.kind() {
            RecordKind::SAMPLE => {
                Record::Sample(Sample::new(&self.bytes, &self.layout, self.sections))
            }
            _ => Record::side(raw, &self.layout),
        }
    }

    /// The undecoded record.
    #[inline]
    #[must_use]
    pub fn raw(&self) -> RawRecord<'_> {
        RawRecord::framed(&self.bytes, self.layout.endian())
    }

    /// The record's bytes, header included.
    #[inline]
    #[must_use]
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The layout of the record's event.
    #[inline]
    #[must_use]
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }
}

impl Record<'_> {
    /// Copies the record and its layout. For many records, [`OwnedRecord::split_from`] and
    /// [`Layouts::parse_owned`] are cheaper, since they share both.
    #[must_use]
    pub fn to_owned_record(&self) -> OwnedRecord {
        let layout = self.either(
            |sample| sample.layout().clone(),
            |trailer| trailer.0.layout.clone(),
            |raw| {
                AttrBuilder::new(0, 0)
                    .layout(raw.endian())
                    .expect("a blank attr is valid")
            },
        );
        OwnedRecord {
            bytes: Bytes::copy_from_slice(self.raw().bytes()),
            layout: Arc::new(layout),
            sections: sections(self),
        }
    }
}

impl Layouts {
    /// As [`Self::parse`], for exactly one record that is to be kept.
    ///
    /// # Errors
    ///
    /// As [`RawRecord::new`] and [`Self::parse`].
    pub fn parse_owned(&self, bytes: Bytes) -> Result<(usize, OwnedRecord), ParseError> {
        let shared = |index| {
            self.shared(index)
                .ok_or_else(|| ParseError::new(Cause::NoEvents, 0))
        };
        let (index, _) = self.find(RawRecord::new(&bytes, shared(0)?.endian())?)?;
        Ok((index, OwnedRecord::new(bytes, Arc::clone(shared(index)?))?))
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.record(), f)
    }
}

impl fmt::Display for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.record(), f)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for OwnedRecord {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.record().serialize(serializer)
    }
}

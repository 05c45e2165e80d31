//! Counter values, in samples and from `read(2)`.

use crate::cursor::Cursor;
use crate::describe::{Describe, Out};
use crate::error::Cause;
use crate::{Endian, ParseError, ReadFormat};

impl ReadFormat {
    /// The bytes that `read(2)` returns for a group of `events`, or for one event without `GROUP`.
    #[inline]
    #[must_use]
    pub const fn size(self, events: usize) -> usize {
        let words = if self.contains(Self::GROUP) {
            events
                .saturating_mul(self.value_words())
                .saturating_add(1 + self.time_words())
        } else {
            self.value_words() + self.time_words()
        };
        words.saturating_mul(8)
    }

    #[inline(always)]
    const fn time_words(self) -> usize {
        self.contains(Self::TOTAL_TIME_ENABLED) as usize
            + self.contains(Self::TOTAL_TIME_RUNNING) as usize
    }

    #[inline(always)]
    const fn value_words(self) -> usize {
        1 + self.contains(Self::ID) as usize + self.contains(Self::LOST) as usize
    }

    #[inline(always)]
    pub(crate) fn check(self) -> Result<(), ParseError> {
        match self.bits() & !Self::all().bits() {
            0 => Ok(()),
            unknown => Err(ParseError::new(Cause::ReadBits, unknown)),
        }
    }
}

/// The value of one counter, or of each in a group, with their shared times.
///
/// ```
/// use perfev_record::{Endian, ReadFormat, ReadValues};
///
/// let format = ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED;
/// let buffer = [2_u64, 900, 10, 20].map(u64::to_ne_bytes).concat();
/// let values = ReadValues::parse(&buffer, format, Endian::NATIVE)?;
/// assert_eq!(values.time_enabled(), Some(900));
/// assert!(values.iter().map(|entry| entry.value()).eq([10, 20]));
/// # Ok::<(), perfev_record::ParseError>(())
/// ```
#[derive(Clone, Copy)]
pub struct ReadValues<'a> {
    /// A group's count or a lone event's value, then the times, then the rest.
    words: &'a [[u8; 8]],
    len: usize,
    format: ReadFormat,
    endian: Endian,
}

impl<'a> ReadValues<'a> {
    pub(crate) const EMPTY: Self = Self {
        words: &[],
        len: 0,
        format: ReadFormat::GROUP,
        endian: Endian::NATIVE,
    };

    /// Decodes what `read(2)` returned for an event opened with `format`. Excess bytes are ignored.
    ///
    /// # Errors
    ///
    /// `Truncated` if there are too few bytes; `Unsupported` if `format` has unknown bits.
    #[inline]
    pub fn parse(bytes: &'a [u8], format: ReadFormat, endian: Endian) -> Result<Self, ParseError> {
        format.check()?;
        Self::read(&mut Cursor::new(bytes, endian), format)
            .ok_or_else(|| ParseError::new(Cause::CutValues, bytes.len() as u64))
    }

    /// Like [`parse`](Self::parse), for the words that `read(2)` gave on this machine.
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse).
    #[inline]
    pub fn from_words(words: &'a [u64], format: ReadFormat) -> Result<Self, ParseError> {
        Self::parse(zerocopy::IntoBytes::as_bytes(words), format, Endian::NATIVE)
    }

    #[inline]
    pub(crate) fn read(cursor: &mut Cursor<'a>, format: ReadFormat) -> Option<Self> {
        let mut ahead = *cursor;
        let len = if format.contains(ReadFormat::GROUP) {
            usize::try_from(ahead.u64()?).ok()?
        } else {
            1
        };
        let words = cursor.words(format.size(len) as u64 / 8)?;
        Some(Self {
            words,
            len,
            format,
            endian: cursor.endian(),
        })
    }

    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self.words
            .get(index)
            .map_or(0, |word| self.endian.u64(*word))
    }

    /// The nanoseconds for which the events were enabled.
    #[inline]
    #[must_use]
    pub fn time_enabled(&self) -> Option<u64> {
        self.format
            .contains(ReadFormat::TOTAL_TIME_ENABLED)
            .then(|| self.word(1))
    }

    /// The nanoseconds for which the events were counting.
    #[inline]
    #[must_use]
    pub fn time_running(&self) -> Option<u64> {
        let present = self.format.contains(ReadFormat::TOTAL_TIME_RUNNING);
        present.then(|| self.word(self.format.time_words()))
    }

    /// Whether these are the values of a whole group.
    #[inline]
    #[must_use]
    pub fn is_group(&self) -> bool {
        self.format.contains(ReadFormat::GROUP)
    }

    /// The number of events.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no events, which the kernel never reports.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One event's value. The leader is at index 0.
    #[inline]
    #[must_use]
    pub fn get(&self, index: usize) -> Option<ReadValue> {
        (index < self.len).then(|| self.entry(index))
    }

    /// The value of the event with this id. Always `None` if the format lacks `ID`.
    #[inline]
    #[must_use]
    pub fn get_by_id(&self, id: u64) -> Option<ReadValue> {
        self.iter().find(|entry| entry.id == Some(id))
    }

    /// Every event's value, the leader's first.
    #[inline]
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = ReadValue> + ExactSizeIterator + Clone + use<'a> {
        let values = *self;
        (0..self.len).map(move |index| values.entry(index))
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> ReadValue {
        let after_times = 1 + self.format.time_words();
        let (value, extras) = if self.is_group() {
            let start = after_times + index * self.format.value_words();
            (start, start + 1)
        } else {
            (0, after_times)
        };
        let has_id = self.format.contains(ReadFormat::ID);
        ReadValue {
            value: self.word(value),
            id: has_id.then(|| self.word(extras)),
            lost: self
                .format
                .contains(ReadFormat::LOST)
                .then(|| self.word(extras + usize::from(has_id))),
        }
    }
}

/// One event's part of [`ReadValues`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ReadValue {
    value: u64,
    id: Option<u64>,
    lost: Option<u64>,
}

impl ReadValue {
    /// A value to encode.
    #[must_use]
    pub fn new(value: u64, id: Option<u64>, lost: Option<u64>) -> Self {
        Self { value, id, lost }
    }

    /// The count, not scaled for time-sharing.
    #[inline]
    #[must_use]
    pub fn value(&self) -> u64 {
        self.value
    }

    /// The event's id.
    #[inline]
    #[must_use]
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// How many of the event's records did not fit in the ring.
    #[inline]
    #[must_use]
    pub fn lost(&self) -> Option<u64> {
        self.lost
    }
}

impl Describe for ReadValue {
    fn describe(&self, out: &mut Out<'_>) {
        out.uint("value", self.value);
        out.optional("id", self.id);
        out.optional("lost", self.lost);
    }
}

impl Describe for ReadValues<'_> {
    fn describe(&self, out: &mut Out<'_>) {
        out.optional("time_enabled", self.time_enabled());
        out.optional("time_running", self.time_running());
        out.maps("values", self.iter());
    }
}

described!(Map: ReadValue, ReadValues<'_>);

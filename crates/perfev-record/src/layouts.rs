//! Several events that share one stream of records.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::error::Cause;
use crate::{Layout, ParseError, RawRecord, Record, RecordKind};

#[cfg(feature = "bytes")]
type Held = alloc::sync::Arc<Layout>;
// Not every target has the atomics that `Arc` needs.
#[cfg(not(feature = "bytes"))]
type Held = alloc::boxed::Box<Layout>;

/// The layouts of the events that write to one ring or file, found by the id in each record.
///
/// An event has an index, in the order of [`push`](Self::push), and an id for each descriptor.
///
/// ```
/// use perfev_record::encode::{AttrBuilder, Encoder, SampleFields};
/// use perfev_record::{Endian, Layouts, RawRecord, SampleFlag};
///
/// let layout = |fields| {
///     let attr = AttrBuilder::new(1, 0).sample_type(SampleFlag::IDENTIFIER | fields);
///     attr.layout(Endian::NATIVE)
/// };
/// let mut layouts = Layouts::new();
/// layouts.push(layout(SampleFlag::IP)?, [10, 11]);
/// layouts.push(layout(SampleFlag::TIME)?, [12, 13]);
///
/// let mut bytes = Vec::new();
/// Encoder::new(&layout(SampleFlag::TIME)?, &mut bytes)
///     .id(13)
///     .time(500)
///     .sample(&SampleFields::new())?;
/// let (event, record) = layouts.parse(RawRecord::new(&bytes, Endian::NATIVE)?)?;
/// assert_eq!((event, record.time()), (1, Some(500)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Layouts {
    events: Vec<Held>,
    ids: IdTable,
    /// An event for each place where ids are kept, besides the first event's. Well-made
    /// recordings have none.
    other_id_places: Vec<usize>,
    /// Whether some event keeps its timestamps elsewhere than the first does.
    times_differ: bool,
}

impl Layouts {
    /// No events yet.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event with its ids, and gives its index.
    pub fn push(&mut self, layout: Layout, ids: impl IntoIterator<Item = u64>) -> usize {
        let index = self.events.len();
        if let Some(first) = self.get(0) {
            let times_differ =
                first.head.time != layout.head.time || first.trailer.time != layout.trailer.time;
            if !self.id_places().any(|known| same_id_place(known, &layout)) {
                self.other_id_places.push(index);
            }
            self.times_differ |= times_differ;
        }
        self.events.push(Held::new(layout));
        for id in ids {
            self.add_id(index, id);
        }
        index
    }

    /// Gives one more id to the event at `index`. An id belongs to the last event that got it.
    ///
    /// # Panics
    ///
    /// If there is no event at `index`.
    pub fn add_id(&mut self, index: usize, id: u64) {
        assert!(index < self.len(), "no event at index {index}");
        self.ids.insert(id, index);
    }

    /// Follows a change to the period of the event at `index`; see [`Layout::set_fixed_period`].
    ///
    /// # Panics
    ///
    /// If there is no event at `index`.
    pub fn set_fixed_period(&mut self, index: usize, period: Option<u64>) {
        let mut layout = Layout::clone(&self.events[index]);
        layout.set_fixed_period(period);
        self.events[index] = layout.into();
    }

    /// The number of events.
    #[inline]
    #[must_use]
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Whether there are no events.
    #[inline]
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// The layout of the event at `index`.
    #[inline(always)]
    #[must_use]
    pub fn get(&self, index: usize) -> Option<&Layout> {
        self.events.get(index).map(|layout| &**layout)
    }

    /// The same, for an [`OwnedRecord`](crate::OwnedRecord) to hold.
    #[cfg(feature = "bytes")]
    #[inline]
    #[must_use]
    pub fn shared(&self, index: usize) -> Option<&alloc::sync::Arc<Layout>> {
        self.events.get(index)
    }

    /// The index of the event that has `id`.
    #[inline]
    #[must_use]
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        self.ids
            .cached(id)
            .or_else(|| self.ids.all.get(&id).copied())
    }

    /// The index and layout of the event that wrote a record.
    ///
    /// A lone event gets every record. Among several, the first gets what belongs to none: types
    /// that are not the kernel's, side records without an id, and id 0, which recording tools put
    /// in the records that they make up.
    ///
    /// # Errors
    ///
    /// `UnknownEvent` if no event has the record's id, or a sample has none.
    #[inline(always)]
    pub fn find(&self, raw: RawRecord<'_>) -> Result<(usize, &Layout), ParseError> {
        let index = match self.events.as_slice() {
            [only] => return Ok((0, only)),
            [first, ..] if self.other_id_places.is_empty() => {
                first.id(raw).and_then(|id| self.ids.cached(id))
            }
            _ => None,
        };
        let index = match index {
            Some(index) => index,
            None => self.search(raw.bytes(), raw.endian())?,
        };
        match self.get(index) {
            Some(layout) => Ok((index, layout)),
            None => Err(ParseError::in_record(raw.kind(), Cause::NoEvents, 0)),
        }
    }

    // Takes the record in parts, so that the caller's copy can stay in registers.
    #[cold]
    fn search(&self, bytes: &[u8], endian: crate::Endian) -> Result<usize, ParseError> {
        let raw = RawRecord::framed(bytes, endian);
        for place in self.id_places() {
            let index = place.id(raw).and_then(|id| self.index_of_id(id));
            if let Some(index) = index.filter(|&index| self.events[index].id(raw) == place.id(raw))
            {
                return Ok(index);
            }
        }
        let error = |cause, number| Err(ParseError::in_record(raw.kind(), cause, number));
        match self.get(0).map(|first| first.id(raw)) {
            None => error(Cause::NoEvents, 0),
            Some(None) if raw.kind() == RecordKind::SAMPLE => error(Cause::NoId, self.len() as u64),
            Some(None | Some(0)) => Ok(0),
            Some(Some(id)) => error(Cause::UnknownId, id),
        }
    }

    fn id_places(&self) -> impl Iterator<Item = &Layout> {
        [0].iter()
            .chain(&self.other_id_places)
            .filter_map(|&index| self.get(index))
    }

    /// Decodes a record with its own event's layout, and gives that event's index too.
    ///
    /// # Errors
    ///
    /// As [`Self::find`] and [`Layout::parse`].
    #[inline(always)]
    pub fn parse<'a>(&'a self, raw: RawRecord<'a>) -> Result<(usize, Record<'a>), ParseError> {
        let (index, layout) = self.find(raw)?;
        Ok((index, layout.parse(raw)?))
    }

    /// A record's timestamp, without checking the rest of it; see [`Layout::time`].
    #[inline]
    #[must_use]
    pub fn time(&self, raw: RawRecord<'_>) -> Option<u64> {
        let layout = if self.times_differ {
            self.find(raw).ok()?.1
        } else {
            self.get(0)?
        };
        layout.time(raw)
    }
}

fn same_id_place(a: &Layout, b: &Layout) -> bool {
    a.head.id == b.head.id && a.trailer.id == b.trailer.id
}

/// Maps ids to events. The kernel hands ids out in sequence, so a table indexed by their low bits
/// finds nearly all of them in one step; the tree bounds the cost of any others.
#[derive(Clone, Default)]
struct IdTable {
    cache: Vec<Option<(u64, u32)>>,
    all: BTreeMap<u64, usize>,
}

impl IdTable {
    #[inline(always)]
    fn slot(&self, id: u64) -> usize {
        id as usize & self.cache.len().wrapping_sub(1)
    }

    #[inline(always)]
    fn cached(&self, id: u64) -> Option<usize> {
        let (known, index) = (*self.cache.get(self.slot(id))?)?;
        (known == id).then_some(index as usize)
    }

    fn insert(&mut self, id: u64, index: usize) {
        self.all.insert(id, index);
        if self.all.len() * 2 <= self.cache.len() {
            return self.remember(id, index);
        }
        self.cache = alloc::vec![None; (self.all.len() * 2).next_power_of_two().max(64)];
        let all = core::mem::take(&mut self.all);
        for (&id, &index) in &all {
            self.remember(id, index);
        }
        self.all = all;
    }

    fn remember(&mut self, id: u64, index: usize) {
        let slot = self.slot(id);
        self.cache[slot] = u32::try_from(index).ok().map(|index| (id, index));
    }
}

impl core::fmt::Debug for IdTable {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.all.fmt(f)
    }
}

/// Results are the same without the shortcuts, so only these show that they are there.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::encode::AttrBuilder;
    use crate::{Endian, SampleFlag};

    #[test]
    fn ids_in_sequence_are_all_found_in_one_step() {
        let mut table = IdTable::default();
        (1000..1300).for_each(|id| table.insert(id, id as usize % 3));
        assert!((1000..1300).all(|id| table.cached(id) == Some(id as usize % 3)));
        assert_eq!(table.cache.len(), 1024);
    }

    #[test]
    fn events_with_identifiers_share_one_place_for_ids() {
        let mut layouts = Layouts::new();
        for field in [SampleFlag::IP, SampleFlag::CPU] {
            let attr = AttrBuilder::new(1, 0).sample_id_all();
            let attr = attr.sample_type(SampleFlag::IDENTIFIER | field);
            layouts.push(attr.layout(Endian::NATIVE).unwrap(), []);
        }
        assert!(layouts.other_id_places.is_empty() && !layouts.times_differ);
    }
}

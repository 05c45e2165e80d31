//! The side records that a flight recorder's samples need, in bounded memory.

use std::collections::VecDeque;

use perfev::record::{Endian, RawRecord, RawRecords};

/// About 100,000 mappings. Twice this is kept at most.
const CHAPTER_BYTES: usize = 16 << 20;

/// What existed at one moment, and every change since.
#[derive(Debug, Default)]
struct Chapter {
    opening: Vec<u8>,
    changes: Vec<u8>,
    /// The time of the last change before it. Older samples cannot be named from it.
    after: u64,
}

#[derive(Debug)]
pub(crate) struct History {
    chapters: VecDeque<Chapter>,
    latest: u64,
    lost: u64,
}

impl History {
    /// Its first changes describe what exists.
    pub(crate) fn new() -> Self {
        Self {
            chapters: VecDeque::from([Chapter::default()]),
            latest: 0,
            lost: 0,
        }
    }

    pub(crate) fn add(&mut self, raw: RawRecord<'_>, time: Option<u64>) {
        self.latest = self.latest.max(time.unwrap_or(0));
        if let Some(chapter) = self.chapters.back_mut() {
            chapter.changes.extend_from_slice(raw.bytes());
        }
    }

    /// Takes the total of side records that were lost, and tells whether it has grown.
    pub(crate) fn note_losses(&mut self, total: u64) -> bool {
        std::mem::replace(&mut self.lost, total) < total
    }

    pub(crate) fn is_chapter_full(&self) -> bool {
        (self.chapters.back()).is_some_and(|chapter| chapter.changes.len() >= CHAPTER_BYTES)
    }

    /// Begins a chapter with what exists now, and forgets the last but one.
    pub(crate) fn begin_chapter<'a>(&mut self, existing: impl Iterator<Item = RawRecord<'a>>) {
        if self.chapters.len() == 2 {
            self.chapters.pop_front();
        }
        self.chapters.push_back(Chapter {
            opening: existing.flat_map(|raw| raw.bytes()).copied().collect(),
            changes: Vec::new(),
            after: self.latest,
        });
    }

    /// Whether it reaches back to a sample of this time.
    pub(crate) fn covers(&self, time: u64) -> bool {
        time >= self.chapters[0].after
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = RawRecord<'_>> {
        let changes = self.chapters.iter().map(|chapter| &chapter.changes);
        let parts = [&self.chapters[0].opening].into_iter().chain(changes);
        parts.flat_map(|bytes| RawRecords::new(bytes, Endian::NATIVE).flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_chapter_leaves_the_second_ones_opening_and_the_later_changes() {
        let record = |kind: u32| [&kind.to_ne_bytes()[..], &[0, 0], &8_u16.to_ne_bytes()].concat();
        let records: Vec<_> = (0..5).map(record).collect();
        let raw = |kind: usize| RawRecord::new(&records[kind], Endian::NATIVE).unwrap();
        let kinds = |history: &History| Vec::from_iter(history.records().map(|raw| raw.kind().0));

        let mut history = History::new();
        history.add(raw(0), Some(10));
        history.begin_chapter([raw(1)].into_iter());
        history.add(raw(2), Some(20));
        assert_eq!((kinds(&history), history.covers(0)), (vec![0, 2], true));

        history.begin_chapter([raw(3)].into_iter());
        history.add(raw(4), Some(30));
        assert_eq!(kinds(&history), [1, 2, 4]);
        assert_eq!([9, 10].map(|time| history.covers(time)), [false, true]);
    }
}

//! Dense numbers for values and for slices.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

/// Numbers distinct values from 0, in order of arrival.
#[derive(Clone, Debug)]
pub(crate) struct Interner<T> {
    values: Vec<T>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            table: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        let Self {
            values,
            table,
            hasher,
        } = self;
        let hash = hasher.hash_one(&value);
        if let Some(&id) = table.find(hash, |&id| values[id as usize] == value) {
            return id;
        }
        let id = values.len() as u32;
        values.push(value);
        table.insert_unique(hash, id, |&id| hasher.hash_one(&values[id as usize]));
        id
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

/// Slices stored end to end.
#[derive(Clone, Debug)]
pub(crate) struct Slices<T> {
    items: Vec<T>,
    bounds: Vec<usize>,
    longest: usize,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            bounds: vec![0],
            longest: 0,
        }
    }
}

impl<T> Slices<T> {
    pub fn push(&mut self, slice: impl IntoIterator<Item = T>) -> u32 {
        self.items.extend(slice);
        self.bounds.push(self.items.len());
        let id = (self.len() - 1) as u32;
        self.longest = self.longest.max(self.range(id).len());
        id
    }

    pub fn push_slice(&mut self, slice: &[T]) -> u32
    where
        T: Copy,
    {
        self.items.extend_from_slice(slice);
        self.push([])
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[T] {
        &self.items[self.range(id)]
    }

    /// Where a slice lies in [`Self::items`].
    #[inline]
    pub fn range(&self, id: u32) -> std::ops::Range<usize> {
        self.bounds[id as usize]..self.bounds[id as usize + 1]
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [T] {
        &mut self.items
    }

    /// The length of the longest slice.
    pub fn longest(&self) -> usize {
        self.longest
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }
}

/// Numbers distinct slices from 0, in order of arrival.
#[derive(Clone, Debug, Default)]
pub(crate) struct SliceInterner<T> {
    slices: Slices<T>,
    /// Numbers, and half of each hash, so that growing need not read the slices again.
    table: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

impl<T: Hash + Eq + Copy> SliceInterner<T> {
    #[inline]
    pub fn intern(&mut self, slice: &[T]) -> u32 {
        let Self {
            slices,
            table,
            hasher,
        } = self;
        let half = hasher.hash_one(slice) as u32;
        let whole = |half: u32| u64::from(half) << 32 | u64::from(half);
        let is_it = |&(id, known): &(u32, u32)| known == half && slices.get(id) == slice;
        if let Some(&(id, _)) = table.find(whole(half), is_it) {
            return id;
        }
        let id = slices.push_slice(slice);
        table.insert_unique(whole(half), (id, half), |&(_, half)| whole(half));
        id
    }

    pub fn slices(&self) -> &Slices<T> {
        &self.slices
    }

    pub fn into_slices(self) -> Slices<T> {
        self.slices
    }

    pub fn clear(&mut self) {
        self.slices.items.clear();
        self.slices.bounds.truncate(1);
        self.slices.longest = 0;
        self.table.clear();
    }
}

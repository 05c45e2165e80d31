//! The counts of one open span, to which any thread adds.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use perfev::Error;

/// Relaxed order is enough, since the registry orders every use of a span before its closing.
#[derive(Debug)]
pub(crate) struct Tally {
    /// The registry gives it to another span in time.
    id: u64,
    is_closed: AtomicBool,
    /// Its own count of each event, and then its children's totals.
    counts: Box<[AtomicU64]>,
    own_failure: OnceLock<Error>,
    childs_failure: OnceLock<Error>,
}

/// A closed span's count of each event, or why they are not exact.
#[derive(Debug)]
pub(crate) struct Closed {
    pub(crate) own: Result<Vec<u64>, Error>,
    pub(crate) total: Result<Vec<u64>, Error>,
}

impl Tally {
    pub(crate) fn new(id: u64, events: usize) -> Self {
        Self {
            id,
            is_closed: AtomicBool::new(false),
            counts: (0..2 * events).map(|_| AtomicU64::new(0)).collect(),
            own_failure: OnceLock::new(),
            childs_failure: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn is_of(&self, id: u64) -> bool {
        self.id == id && !self.is_closed.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add_own(&self, counts: &[u64]) {
        add(&self.counts, counts);
    }

    #[cold]
    pub(crate) fn fail(&self, error: Error) {
        self.own_failure.get_or_init(|| error);
    }

    pub(crate) fn add_child(&self, child: &Closed) {
        match &child.total {
            Ok(total) => add(&self.counts[total.len()..], total),
            Err(error) => _ = self.childs_failure.get_or_init(|| error.clone()),
        }
    }

    pub(crate) fn close(&self) -> Closed {
        self.is_closed.store(true, Relaxed);
        let (own, childrens) = self.counts.split_at(self.counts.len() / 2);
        let own = own.iter().map(|count| count.load(Relaxed));
        let total = own.clone().zip(childrens);
        let total = total.map(|(own, childrens)| own.saturating_add(childrens.load(Relaxed)));
        let own_failure = self.own_failure.get();
        let any_failure = own_failure.or(self.childs_failure.get());
        Closed {
            own: own_failure.cloned().map_or_else(|| Ok(own.collect()), Err),
            total: any_failure
                .cloned()
                .map_or_else(|| Ok(total.collect()), Err),
        }
    }
}

#[inline]
fn add(sums: &[AtomicU64], counts: &[u64]) {
    for (at, &count) in counts.iter().enumerate() {
        // A short span often counts nothing, and an atomic addition is slow.
        if count != 0 {
            sums[at].fetch_add(count, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use perfev::ErrorKind;

    use super::*;

    #[test]
    fn a_childs_failure_spoils_the_total_and_not_the_own_count() {
        let [parent, child] = [1, 2].map(|id| Tally::new(id, 1));
        parent.add_own(&[5]);
        child.fail(Error::new(ErrorKind::TimeShared, "shared"));
        parent.add_child(&child.close());
        let closed = parent.close();
        assert_eq!(closed.own.unwrap(), [5]);
        assert_eq!(closed.total.unwrap_err().kind(), ErrorKind::TimeShared);
        assert!(!parent.is_of(1));
    }
}

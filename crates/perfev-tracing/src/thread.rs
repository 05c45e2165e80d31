//! What each thread keeps for each layer: its counters, its entered spans, and its closed ones' sums.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, Weak};

use perfev::{Mark, Meter};

use crate::span::Tally;
use crate::table::{Ledger, Sums};

/// How many spans a thread finds again without asking the registry, which costs more than the rest.
const REMEMBERED: usize = 64;

thread_local! {
    static LOCALS: RefCell<Vec<Local>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Local {
    ledger: Weak<Ledger>,
    /// The ledger's address, which is quicker to compare than to get from a `Weak`.
    key: *const Ledger,
    /// `None` until the events have opened on this thread.
    mark: Option<Mark>,
    entered: Vec<Arc<Tally>>,
    recent: [Option<Arc<Tally>>; REMEMBERED],
    pub(crate) sums: Arc<Mutex<Sums>>,
}

/// `None` while the thread exits, or inside another call, as from an allocator that makes spans.
#[inline]
pub(crate) fn with<T>(ledger: &Arc<Ledger>, work: impl FnOnce(&mut Local) -> T) -> Option<T> {
    let find = |locals: &RefCell<Vec<Local>>| {
        let mut locals = locals.try_borrow_mut().ok()?;
        // Most programs have one layer.
        Some(work(match locals.first_mut() {
            Some(local) if local.key == Arc::as_ptr(ledger) => local,
            _ => find_or_add(&mut locals, ledger),
        }))
    };
    LOCALS.try_with(find).ok().flatten()
}

#[inline(never)]
fn find_or_add<'a>(locals: &'a mut Vec<Local>, ledger: &Arc<Ledger>) -> &'a mut Local {
    let is_ours = |local: &Local| local.key == Arc::as_ptr(ledger);
    if let Some(index) = locals.iter().position(is_ours) {
        return &mut locals[index];
    }
    locals.retain(|local| local.ledger.strong_count() > 0);
    let index = locals.len();
    locals.push(Local {
        ledger: Arc::downgrade(ledger),
        key: Arc::as_ptr(ledger),
        mark: None,
        entered: Vec::with_capacity(16),
        recent: [const { None }; REMEMBERED],
        sums: ledger.add_thread(),
    });
    &mut locals[index]
}

impl Local {
    #[inline]
    pub(crate) fn remember(&mut self, id: u64, tally: Arc<Tally>) {
        self.recent[id as usize % REMEMBERED] = Some(tally);
    }

    #[inline]
    pub(crate) fn enter(
        &mut self,
        meter: &Meter,
        id: u64,
        find: impl FnOnce() -> Option<Arc<Tally>>,
    ) {
        let recent = &mut self.recent[id as usize % REMEMBERED];
        let remembered = recent.take().filter(|tally| tally.is_of(id));
        if let Some(tally) = remembered.or_else(find) {
            self.charge(meter);
            self.entered.push(tally);
        }
    }

    #[inline]
    pub(crate) fn exit(&mut self, meter: &Meter, id: u64) {
        self.charge(meter);
        let innermost = self.entered.pop_if(|tally| tally.is_of(id));
        if let Some(tally) = innermost.or_else(|| self.take_outer(id)) {
            self.remember(id, tally);
        }
    }

    /// Guards can be dropped in any order.
    #[cold]
    fn take_outer(&mut self, id: u64) -> Option<Arc<Tally>> {
        let index = self.entered.iter().rposition(|tally| tally.is_of(id))?;
        Some(self.entered.remove(index))
    }

    /// Gives the innermost span what has been counted since the last call.
    #[inline(always)]
    fn charge(&mut self, meter: &Meter) {
        let Some(mark) = &mut self.mark else {
            return self.open(meter);
        };
        let lap = mark.lap();
        if let Some(tally) = self.entered.last() {
            match lap {
                Ok(counts) => tally.add_own(counts),
                Err(error) => tally.fail(error),
            }
        }
    }

    /// An entered span has missed its start, so a thread that failed tries again outside them all.
    #[cold]
    fn open(&mut self, meter: &Meter) {
        match (meter.mark(), self.entered.last()) {
            (Ok(mark), None) => self.mark = Some(mark),
            (Err(_), None) => {}
            (Err(error), Some(tally)) => tally.fail(error),
            (Ok(_), Some(tally)) => tally.fail(perfev::Error::new(
                perfev::ErrorKind::Other,
                "its thread could not open the events when the span was entered",
            )),
        }
    }

    /// Until [`resume`](Self::resume), what the thread does counts for no span.
    pub(crate) fn pause(&mut self, meter: &Meter) -> Vec<Arc<Tally>> {
        if !self.entered.is_empty() {
            self.charge(meter);
            return std::mem::take(&mut self.entered);
        }
        Vec::new()
    }

    pub(crate) fn resume(&mut self, entered: Vec<Arc<Tally>>) {
        if !entered.is_empty() {
            let _discarded = self.mark.as_mut().map(Mark::lap);
            self.entered = entered;
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        if let Some(ledger) = self.ledger.upgrade() {
            ledger.retire_thread(&self.sums);
        }
    }
}

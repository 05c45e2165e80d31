//! Weights from the counters that a sample reads (`:S`).

use hashbrown::HashMap;
use perfev_record::{ReadValues, Sample};

use super::TrackedSample;
use crate::event::Event;

/// One of the kernel's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Counter {
    Id(u64),
    /// By its leader's id and its position in the group.
    Member(u64, usize),
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    event_of_id: HashMap<u64, usize>,
    /// The last value of each, where inherited by thread.
    last: HashMap<(Counter, u32), u64>,
    /// The first leader whose members' counts could not be told apart.
    pub unread_leader: Option<usize>,
}

impl Counters {
    pub fn add_event(&mut self, event: &Event, index: usize) {
        self.event_of_id
            .extend(event.ids.iter().map(|&id| (id, index)));
    }

    /// Makes a sample for each counter that grew. False if the record reads none that is known.
    #[inline(never)]
    pub fn weigh(
        &mut self,
        (sample, values): (&Sample<'_>, ReadValues<'_>),
        leader: TrackedSample,
        events: &[Event],
        ready: &mut Vec<TrackedSample>,
    ) -> bool {
        // Without ids, a group's values are those of its leader and the events after it.
        let group = sample
            .id()
            .filter(|_| values.is_group() && leader.event + values.len() <= events.len());
        let mut is_known = false;
        for (position, value) in values.iter().enumerate() {
            let found = match value.id() {
                Some(id) => (self.event_of_id.get(&id)).map(|&event| (Counter::Id(id), event)),
                None => group.map(|id| (Counter::Member(id, position), leader.event + position)),
            };
            let Some((counter, event)) = found else {
                if position > 0 {
                    self.unread_leader.get_or_insert(leader.event);
                }
                continue;
            };
            is_known = true;
            let owner = sample.tid().filter(|_| events[event].inherits).unwrap_or(0);
            let last = self.last.insert((counter, owner), value.value());
            // A smaller value is a new counter's: the thread id was reused.
            let period = (value.value().checked_sub(last.unwrap_or(0))).unwrap_or(value.value());
            if period != 0 {
                ready.push(TrackedSample {
                    event,
                    period,
                    ..leader
                });
            }
        }
        is_known
    }
}

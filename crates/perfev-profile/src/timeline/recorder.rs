//! Builds timelines from switch records.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use perfev_record::Record;

use super::{Span, State, Timeline, Times};
use crate::tally::{Point, Tally};
use crate::track::stacks::StackId;
use crate::track::tasks::{REMEMBERED_EXITS, ThreadId};
use crate::track::{TrackedSample, Tracker};

/// The span that a thread is in.
#[derive(Clone, Copy, Debug)]
struct Open {
    state: State,
    since: u64,
    /// The event that reported the switch.
    event: Option<usize>,
    /// Where it left the CPU.
    stack: Option<StackId>,
    /// How many losses had been seen when it began.
    losses: u64,
}

#[derive(Debug)]
struct Live {
    pid: u32,
    thread: ThreadId,
    open: Option<Open>,
    /// From the sample that the kernel takes just before it writes a switch record.
    leaving_at: Option<StackId>,
    has_switched: bool,
    times: Times,
}

/// The threads that exited lately. One goes on switching for a moment after its exit record.
#[derive(Debug, Default)]
struct Exited {
    newer: HashSet<u32>,
    older: HashSet<u32>,
}

impl Exited {
    fn insert(&mut self, tid: u32) {
        if self.newer.len() == REMEMBERED_EXITS {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(tid);
    }

    fn remove(&mut self, tid: u32) {
        self.newer.remove(&tid);
        self.older.remove(&tid);
    }

    fn contains(&self, tid: u32) -> bool {
        self.newer.contains(&tid) || self.older.contains(&tid)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Recorder {
    live: HashMap<u32, Live>,
    /// The process and thread ids of `live`.
    by_process: BTreeSet<(u32, u32)>,
    ended: Vec<Live>,
    exited: Exited,
    losses: u64,
    has_switches: bool,
    /// Blocked time by thread and stack.
    blocked: Tally,
}

impl Recorder {
    /// Notes a sample of an event that fires as its thread leaves the CPU.
    pub fn leaving(&mut self, sample: &TrackedSample, tracker: &Tracker) {
        let thread = tracker.thread(sample.thread);
        self.thread((thread.pid(), thread.tid()), sample.thread)
            .leaving_at = Some(sample.stack);
    }

    /// Takes any record but a sample, after the tracker has.
    pub fn push(&mut self, event: usize, record: &Record<'_>, tracker: &mut Tracker) {
        match record {
            Record::Switch(switch) => {
                let (Some(pid), Some(tid), Some(time)) =
                    (switch.pid(), switch.tid(), switch.time())
                else {
                    return;
                };
                self.has_switches = true;
                // 0 is every CPU's idle thread, and -1 one that has been reaped.
                if tid == 0 || tid == u32::MAX || self.exited.contains(tid) {
                    return;
                }
                let state = match (switch.is_in(), switch.is_preempted()) {
                    (true, _) => State::Running,
                    (false, true) => State::Preempted,
                    (false, false) => State::Blocked,
                };
                self.switch((pid, tid), Some(event), state, time, tracker);
            }
            Record::Comm(comm) => {
                if comm.is_exec() {
                    self.exited.remove(comm.tid());
                    self.end_other_threads((comm.pid(), comm.tid()), record.time(), tracker);
                }
                let is_running = self
                    .live
                    .get(&comm.tid())
                    .is_some_and(|live| live.open.is_some());
                match record.time() {
                    Some(time) if comm.is_exec() && !is_running => {
                        self.switch(
                            (comm.pid(), comm.tid()),
                            None,
                            State::Running,
                            time,
                            tracker,
                        );
                    }
                    _ => {
                        if let Some(live) = self.live.get_mut(&comm.tid()) {
                            live.thread = tracker.places.tasks.thread(comm.pid(), comm.tid());
                        }
                    }
                }
            }
            Record::Fork(task) => self.exited.remove(task.tid()),
            Record::Exit(task) => {
                self.exited.insert(task.tid());
                self.end(task.tid(), record.time().unwrap_or(task.time()), tracker);
            }
            Record::Lost(_) => self.losses += 1,
            _ => {}
        }
    }

    /// Closes every span at `time`. Gives the blocked time too, if there were switch records.
    pub fn finish(mut self, time: u64, tracker: &mut Tracker) -> (Vec<Timeline>, Option<Tally>) {
        while let Some(&(_, tid)) = self.by_process.first() {
            self.end(tid, time, tracker);
        }
        let timelines = self.ended.into_iter().map(|live| Timeline {
            thread: tracker.thread(live.thread).clone(),
            times: live.times,
        });
        let mut timelines: Vec<_> = timelines.collect();
        timelines.sort_by_key(|timeline| (timeline.thread.pid(), timeline.thread.tid()));
        (timelines, self.has_switches.then_some(self.blocked))
    }

    fn thread(&mut self, (pid, tid): (u32, u32), thread: ThreadId) -> &mut Live {
        self.live.entry(tid).or_insert_with(|| {
            self.by_process.insert((pid, tid));
            Live {
                pid,
                thread,
                open: None,
                leaving_at: None,
                has_switched: false,
                times: Times::default(),
            }
        })
    }

    fn switch(
        &mut self,
        (pid, tid): (u32, u32),
        event: Option<usize>,
        state: State,
        time: u64,
        tracker: &mut Tracker,
    ) {
        let losses = self.losses;
        let live = self.thread((pid, tid), tracker.places.tasks.thread(pid, tid));
        if let Some(open) = live.open
            && (open.state == State::Running) == (state == State::Running)
        {
            // Two events that both ask for switch records each get one.
            if open.event.is_some() && open.event != event {
                return;
            }
            live.times.gaps += 1;
            live.open = None;
        }
        let blocked = live.close(time, losses, tracker);
        live.open = Some(Open {
            state,
            since: time,
            event,
            stack: live.leaving_at.take(),
            losses,
        });
        live.has_switched |= event.is_some();
        self.note(blocked, tracker);
    }

    /// A thread that execs takes its leader's id, and its own gets no exit record.
    fn end_other_threads(
        &mut self,
        (pid, tid): (u32, u32),
        time: Option<u64>,
        tracker: &mut Tracker,
    ) {
        let Some(time) = time else { return };
        let threads = self.by_process.range((pid, 0)..=(pid, u32::MAX));
        let others: Vec<_> = threads
            .map(|&(_, other)| other)
            .filter(|&other| other != tid)
            .collect();
        for other in others {
            self.end(other, time, tracker);
        }
    }

    fn end(&mut self, tid: u32, time: u64, tracker: &mut Tracker) {
        let Some(mut live) = self.live.remove(&tid) else {
            return;
        };
        self.by_process.remove(&(live.pid, tid));
        // Without switch records, nothing says that a thread ran from its exec to its exit.
        if live.has_switched || (self.has_switches && live.open.is_some()) {
            let blocked = live.close(time, self.losses, tracker);
            self.note(blocked, tracker);
            self.ended.push(live);
        }
    }

    fn note(&mut self, blocked: Option<Point>, tracker: &Tracker) {
        if let Some(point) = blocked {
            self.blocked.add(point, tracker.options.keep_samples);
        }
    }
}

impl Live {
    /// Ends the open span, and returns it if it was a blocked one.
    fn close(&mut self, time: u64, losses: u64, tracker: &mut Tracker) -> Option<Point> {
        let open = self.open.take()?;
        // Across a loss, a pair of switches may be missing.
        let Some(length) = time
            .checked_sub(open.since)
            .filter(|_| open.losses == losses)
        else {
            self.times.gaps += 1;
            return None;
        };
        match open.state {
            State::Running => self.times.running = self.times.running.saturating_add(length),
            State::Preempted => self.times.preempted.add(length),
            State::Blocked => self.times.blocked.add(length),
        }
        if tracker.options.keep_samples {
            self.times.spans.push(Span {
                state: open.state,
                start: open.since,
                duration: Duration::from_nanos(length),
            });
        }
        (open.state == State::Blocked).then(|| Point {
            thread: self.thread,
            stack: open.stack.unwrap_or_else(|| tracker.stacks.no_stack()),
            time: open.since,
            weight: length,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recent_exits_are_remembered() {
        let mut exited = Exited::default();
        (0..100_000).for_each(|tid| exited.insert(tid));
        let known = (0..100_000).filter(|&tid| exited.contains(tid)).count();
        assert!(known <= 2 * REMEMBERED_EXITS);
        assert!((96_000..100_000).all(|tid| exited.contains(tid)));
    }
}

//! Builds timelines from switch records.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use perfev_record::{CpuMode, Record};

use super::{Span, State, Timeline, Times};
use crate::detail::{Detail, DetailId};
use crate::tally::{Key, Point, Tally};
use crate::track::stacks::{StackId, Stacks};
use crate::track::tasks::{REMEMBERED_EXITS, Thread, ThreadId};
use crate::track::{TrackedSample, Tracker};

/// What says that a thread is in a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    /// A switch record of this event.
    Switch(usize),
    /// A switch record that the recorder made up, as it found the thread. It marks those as
    /// kernel mode, where the kernel itself gives no mode.
    Found,
    Exec,
}

/// The span that a thread is in.
#[derive(Clone, Copy, Debug)]
struct Open {
    state: State,
    since: u64,
    source: Source,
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
    ended: Vec<(ThreadId, Times)>,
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
                let source = match record.cpu_mode() {
                    CpuMode::KERNEL => Source::Found,
                    _ => Source::Switch(event),
                };
                self.switch((pid, tid), source, state, time, tracker);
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
                            Source::Exec,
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

    /// Hands over everything up to `time`, with the blocked time if there were switch records.
    /// Open spans begin anew there.
    pub fn take(&mut self, time: u64, tracker: &mut Tracker) -> (Vec<Timeline>, Option<Tally>) {
        for &(_, tid) in &self.by_process {
            let Some(live) = self.live.get_mut(&tid) else {
                continue;
            };
            if !live.is_known(self.has_switches) {
                continue;
            }
            let open = live.open;
            if let Some(mut point) = live.close(time, self.losses, tracker) {
                live.times.still_waiting = Some(point.weight);
                point.key.detail = tracker.details.intern(Detail {
                    is_still_waiting: true,
                    ..Detail::default()
                });
                self.blocked.add(point, tracker.options.keep_samples);
            }
            live.open = open.map(|open| Open {
                since: time,
                ..open
            });
            self.ended
                .push((live.thread, std::mem::take(&mut live.times)));
        }
        let timelines = self.ended.drain(..).map(|(thread, times)| Timeline {
            thread: tracker.thread(thread).clone(),
            times,
        });
        let mut timelines: Vec<_> = timelines.collect();
        timelines.sort_by_key(|timeline| (timeline.thread.pid(), timeline.thread.tid()));
        let blocked = std::mem::take(&mut self.blocked);
        (timelines, self.has_switches.then_some(blocked))
    }

    /// Gives living threads and their stacks new ids, after the tracker has handed over its own.
    pub fn carry_over(&mut self, (threads, stacks): (&[Thread], &Stacks), tracker: &mut Tracker) {
        for live in self.live.values_mut() {
            let thread = threads[live.thread.index()].clone();
            live.thread = ThreadId(tracker.places.tasks.threads.intern(thread));
            let open = live.open.as_mut().and_then(|open| open.stack.as_mut());
            for stack in open.into_iter().chain(&mut live.leaving_at) {
                let old = stacks.stacks.slices().get(stack.0).iter();
                let places = old.map(|&location| stacks.locations.values()[location as usize]);
                let new = places.map(|place| tracker.stacks.locations.intern(place));
                let new: Vec<_> = new.collect();
                *stack = StackId(tracker.stacks.stacks.intern(&new));
            }
        }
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
        source: Source,
        state: State,
        time: u64,
        tracker: &mut Tracker,
    ) {
        let losses = self.losses;
        let live = self.thread((pid, tid), tracker.places.tasks.thread(pid, tid));
        if let Some(open) = &mut live.open {
            let is_repeat = (open.state == State::Running) == (state == State::Running);
            match (open.source, source) {
                (_, Source::Found) => return,
                _ if !is_repeat => {}
                // It could run when it was found, but had no CPU.
                (Source::Found, _) if state == State::Running => open.state = State::Preempted,
                // It was found asleep a moment after the recording had begun.
                (Source::Found, _) => live.open = None,
                // Two events that both ask for switch records each get one.
                (Source::Switch(_), _) if open.source != source => return,
                _ => {
                    live.times.gaps += 1;
                    live.open = None;
                }
            }
        }
        let blocked = live.close(time, losses, tracker);
        live.open = Some(Open {
            state,
            since: time,
            source,
            stack: live.leaving_at.take(),
            losses,
        });
        live.has_switched |= source != Source::Exec;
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
        if live.is_known(self.has_switches) {
            let blocked = live.close(time, self.losses, tracker);
            self.note(blocked, tracker);
            self.ended.push((live.thread, live.times));
        }
    }

    fn note(&mut self, blocked: Option<Point>, tracker: &Tracker) {
        if let Some(point) = blocked {
            self.blocked.add(point, tracker.options.keep_samples);
        }
    }
}

impl Live {
    /// Without switch records, nothing says that a thread ran from its exec to its exit.
    fn is_known(&self, has_switches: bool) -> bool {
        self.has_switched || (has_switches && self.open.is_some())
    }

    /// Ends the open span, and returns it if it was a blocked one.
    fn close(&mut self, time: u64, losses: u64, tracker: &mut Tracker) -> Option<Point> {
        let open = self.open.take()?;
        let window = tracker.window();
        if time < *window.start() || open.since > *window.end() {
            return None;
        }
        let (start, end) = (open.since.max(*window.start()), time.min(*window.end()));
        // Across a loss, a pair of switches may be missing.
        let Some(length) = end.checked_sub(start).filter(|_| open.losses == losses) else {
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
                start,
                duration: Duration::from_nanos(length),
                stack: open.stack,
            });
        }
        (open.state == State::Blocked).then(|| Point {
            key: Key {
                stack: open.stack.unwrap_or_else(|| tracker.stacks.no_stack()),
                thread: self.thread,
                detail: DetailId::default(),
            },
            time: start,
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

//! Processes and threads through fork, exec and exit.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use perfev_record::{CpuMode, Mmap};

use crate::intern::Interner;
use crate::module::ModuleId;
use crate::ranges::RangeMap;
use crate::text::{MAX_PATH_BYTES, at_most, short_name};

/// Exited threads stay known for this many further exits, since the kernel goes on sampling a
/// thread after its exit record.
pub(crate) const REMEMBERED_EXITS: usize = 4096;

/// A thread under one name. After an exec or a renaming it is another `Thread` with the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    pid: u32,
    tid: u32,
    name: Arc<str>,
}

impl Thread {
    /// The process id; `u32::MAX` if the records do not say.
    #[must_use]
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The thread id; `u32::MAX` if the records do not say.
    #[must_use]
    pub fn tid(&self) -> u32 {
        self.tid
    }

    /// Its name, or `:TID` if no record gave one. It may hold any character.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Names a [`Thread`] within one [`Tracker`](crate::Tracker).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub(crate) u32);

impl ThreadId {
    /// Threads are numbered from 0 without gaps, so this can index a cache.
    #[must_use]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What an executable address range holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mapping {
    /// An address plus `bias` is its offset in the module.
    Module {
        id: ModuleId,
        bias: u64,
    },
    Anonymous,
}

#[derive(Debug, Default)]
pub(crate) struct Process {
    pub mappings: RangeMap<Mapping>,
    /// Mappings of every kind, as indices into `Tasks::data_paths`. Empty unless asked for.
    data: RangeMap<u32>,
    /// Unique among all processes, and changed with `mappings`.
    version: u64,
    tasks: usize,
    has_exited: bool,
}

#[derive(Debug)]
struct Task {
    pid: u32,
    name: Option<Arc<str>>,
    /// Made on first use, so that threads without samples leave nothing behind.
    thread: Option<ThreadId>,
    has_exited: bool,
}

/// What a sample needs to know of its thread, valid while `Tasks::changes` stays the same.
#[derive(Clone, Copy, Debug)]
struct Recent {
    key: (u32, u32, u64),
    thread: ThreadId,
    version: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    /// By the low bits of the thread id. It saves most samples two hash lookups.
    recent: [Option<Recent>; 32],
    processes: HashMap<u32, Process>,
    tasks: HashMap<u32, Task>,
    exited: VecDeque<u32>,
    changes: u64,
    data_paths: Interner<Arc<str>>,
    pub threads: Interner<Thread>,
}

impl Tasks {
    pub fn process(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    /// A thread, and the version of its process's mappings.
    #[inline]
    pub fn sampled(&mut self, pid: u32, tid: u32) -> (ThreadId, u64) {
        let slot = tid as usize % self.recent.len();
        if let Some(recent) =
            self.recent[slot].filter(|recent| recent.key == (pid, tid, self.changes))
        {
            return (recent.thread, recent.version);
        }
        let (thread, version) = (self.thread(pid, tid), self.version(pid));
        self.recent[slot] = Some(Recent {
            key: (pid, tid, self.changes),
            thread,
            version,
        });
        (thread, version)
    }

    pub fn version(&self, pid: u32) -> u64 {
        self.process(pid).map_or(0, |process| process.version)
    }

    pub fn thread(&mut self, pid: u32, tid: u32) -> ThreadId {
        match self.tasks.get(&tid) {
            Some(&Task {
                pid: known,
                thread: Some(thread),
                ..
            }) if known == pid => thread,
            _ => self.new_thread(pid, tid),
        }
    }

    #[cold]
    fn new_thread(&mut self, pid: u32, tid: u32) -> ThreadId {
        let name = self
            .task(pid, tid)
            .name
            .clone()
            .unwrap_or_else(|| match tid {
                0 => "swapper".into(),
                _ => format!(":{}", tid.cast_signed()).into(),
            });
        let thread = ThreadId(self.threads.intern(Thread { pid, tid, name }));
        self.task(pid, tid).thread = Some(thread);
        thread
    }

    pub fn rename(&mut self, pid: u32, tid: u32, name: &[u8]) {
        let task = self.task(pid, tid);
        task.name = Some(short_name(name).into());
        task.thread = None;
    }

    pub fn exec(&mut self, pid: u32, tid: u32) {
        // A thread that execs takes over the id of its leader, which has just exited.
        self.task(pid, tid).has_exited = false;
        self.replace_mappings(pid, Default::default());
    }

    pub fn fork(&mut self, (pid, tid): (u32, u32), (ppid, ptid): (u32, u32)) {
        let name = self.tasks.get(&ptid).and_then(|parent| parent.name.clone());
        let task = self.task(pid, tid);
        *task = Task {
            pid,
            name,
            thread: None,
            has_exited: false,
        };
        if pid == tid {
            let inherited =
                (self.process(ppid)).map(|parent| (parent.mappings.clone(), parent.data.clone()));
            self.replace_mappings(pid, inherited.unwrap_or_default());
        }
    }

    pub fn exit(&mut self, pid: u32, tid: u32) {
        self.task(pid, tid).has_exited = true;
        if pid == tid {
            self.processes.entry(pid).or_default().has_exited = true;
        }
        self.exited.push_back(tid);
        if self.exited.len() > REMEMBERED_EXITS
            && let Some(oldest) = self.exited.pop_front()
            && self.tasks.get(&oldest).is_some_and(|task| task.has_exited)
        {
            self.forget(oldest);
        }
    }

    pub fn map(&mut self, pid: u32, range: Range<u64>, mapping: Mapping) {
        self.changed(pid).mappings.set(range, Some(mapping));
    }

    pub fn unmap(&mut self, pid: u32, range: &Range<u64>) {
        if self
            .process(pid)
            .is_some_and(|process| process.mappings.overlaps(range))
        {
            self.changed(pid).mappings.set(range.clone(), None);
        }
    }

    pub fn map_data(&mut self, mmap: &Mmap<'_>) {
        if mmap.cpu_mode() == CpuMode::USER {
            let path = at_most(mmap.filename().as_bytes(), MAX_PATH_BYTES);
            let path = self.data_paths.intern(String::from_utf8_lossy(path).into());
            let range = mmap.addr()..mmap.addr().saturating_add(mmap.len());
            let process = self.processes.entry(mmap.pid()).or_default();
            process.data.set(range, Some(path));
        }
    }

    pub fn data_mapping(&self, pid: u32, address: u64) -> Option<Arc<str>> {
        let path = self.process(pid)?.data.get(address)?;
        Some(Arc::clone(&self.data_paths.values()[path as usize]))
    }

    /// Hands over the threads so far. Their ids mean nothing afterwards.
    pub fn take_threads(&mut self) -> Vec<Thread> {
        self.changes += 1;
        self.tasks.values_mut().for_each(|task| task.thread = None);
        std::mem::take(&mut self.threads).into_values()
    }

    fn replace_mappings(&mut self, pid: u32, mappings: (RangeMap<Mapping>, RangeMap<u32>)) {
        let process = self.changed(pid);
        (process.mappings, process.data) = mappings;
        process.has_exited = false;
    }

    fn changed(&mut self, pid: u32) -> &mut Process {
        self.changes += 1;
        let process = self.processes.entry(pid).or_default();
        process.version = self.changes;
        process
    }

    fn task(&mut self, pid: u32, tid: u32) -> &mut Task {
        self.changes += 1;
        if self.tasks.get(&tid).is_some_and(|task| task.pid != pid) {
            self.forget(tid);
        }
        self.tasks.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().tasks += 1;
            Task {
                pid,
                name: None,
                thread: None,
                has_exited: false,
            }
        })
    }

    fn forget(&mut self, tid: u32) {
        if let Some(task) = self.tasks.remove(&tid)
            && let Some(process) = self.processes.get_mut(&task.pid)
        {
            process.tasks -= 1;
            if process.tasks == 0 && process.has_exited {
                self.processes.remove(&task.pid);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exited_processes_are_forgotten_but_not_one_that_outlives_its_leader() {
        let mut tasks = Tasks::default();
        tasks.map(1, 0..10, Mapping::Anonymous);
        tasks.fork((1, 2), (1, 1));
        tasks.exit(1, 1);
        for pid in 10..20_000 {
            tasks.fork((pid, pid), (1, 2));
            tasks.exit(pid, pid);
        }
        assert_eq!(tasks.processes.len(), REMEMBERED_EXITS + 1);
        assert_eq!(tasks.tasks.len(), REMEMBERED_EXITS + 1);
        assert!(tasks.process(1).unwrap().mappings.get(5).is_some());
    }
}

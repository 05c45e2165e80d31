//! Noticing that the kernel has ended a task's events at an `exec`.
//!
//! It does so for a program that gains privilege or cannot be read. The events stay readable and
//! look exact. Only side records tell: the task seems to exit between its `exec` and the first
//! mapping of the new program.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use perfev_core::{ForkMark, Ring, RingSize};
use perfev_record::{Endian, Layout, RawRecord, Record, SampleFlag};

use super::{Host, Scope, trial};
use crate::{Caveat, Error, ErrorKind, Result};

/// Each `fork` copies an event for every CPU, so with more than this only the tasks themselves are
/// watched, and not their descendants. It also bounds the number of those tasks.
const MAX_RINGS: usize = 32;
/// Holds the records of about fifty programs.
const RING_BYTES: usize = 32 << 10;
/// A ring with less room than this may have dropped a record with a long path.
const LARGEST_RECORD: usize = 4352;

#[derive(Debug)]
pub(crate) struct ExecWatch {
    roots: Vec<u32>,
    starts_at_exec: bool,
    layout: Layout,
    process: ForkMark,
    seen: Mutex<(Vec<Ring>, History)>,
}

/// When a task last did each of these, or 0.
#[derive(Clone, Copy, Debug, Default)]
struct Times {
    exec: u64,
    mapping: u64,
    exit: u64,
}

#[derive(Debug, Default)]
struct History {
    tasks: BTreeMap<u32, Times>,
    has_run_a_program: bool,
    has_lost_root: bool,
    has_lost_any: bool,
}

impl ExecWatch {
    /// Watches `threads`, or nothing if the machine has no room for it.
    pub(crate) fn open(
        host: &Host,
        threads: &[u32],
        with_children: bool,
        starts_at_exec: bool,
    ) -> Option<Self> {
        let online = with_children.then(|| host.online_cpus().ok()).flatten();
        let online = online.filter(|cpus| cpus.len() * threads.len() <= MAX_RINGS);
        let mut attr = trial::dummy();
        attr.set_disabled(starts_at_exec)
            .set_enable_on_exec(starts_at_exec)
            .set_inherit(online.is_some());
        attr.set_comm(true).set_mmap(true).set_sample_id_all(true);
        attr.set_sample_type((SampleFlag::TID | SampleFlag::TIME).bits());
        let cpus = online.map_or(vec![None], |cpus| cpus.iter().map(Some).collect());
        let (size, mut rings) = (RingSize::at_least(RING_BYTES)?, Vec::new());
        for &tid in threads.iter().take(MAX_RINGS) {
            for &cpu in &cpus {
                let scope = Scope {
                    cpu,
                    ..Scope::thread(tid)
                };
                let open = |_: Option<&_>| Ring::open(&attr, scope.into(), None, size);
                rings.push(host.open_in_core(None, open).ok()?);
            }
        }
        Some(Self {
            roots: threads.to_vec(),
            starts_at_exec,
            layout: Layout::from_attr(attr.as_bytes(), Endian::NATIVE).ok()?,
            process: ForkMark::new(),
            seen: Mutex::new((rings, History::default())),
        })
    }

    /// The caveat if a watched thread has lost its events, or `with_children` any descendant.
    pub(crate) fn caveat(&self, with_children: bool) -> Option<Caveat> {
        self.look(|seen| seen.has_lost_root || (with_children && seen.has_lost_any))
            .then_some(Caveat::EndedAtExec)
    }

    /// Fails if the events ended at the very `exec` that started them.
    pub(crate) fn check_start(&self) -> Result<()> {
        if !(self.starts_at_exec && self.look(|seen| seen.has_lost_any && !seen.has_run_a_program))
        {
            return Ok(());
        }
        let cause = "the kernel ended the events as the program started, as it does for one that \
                     is set-user-ID or set-group-ID, gains capabilities or cannot be read";
        Err(Error::new(ErrorKind::NeverRan, cause)
            .with_hint("run it as its owner and group, or count whole CPUs"))
    }

    fn look(&self, at: impl FnOnce(&History) -> bool) -> bool {
        if self.process.is_in_child() {
            return false;
        }
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let (rings, history) = &mut *seen;
        let mut whole_until = self.drain(rings, history);
        let exited = history.tasks.iter().filter(|(_, times)| times.exit > 0);
        let exited = Vec::from_iter(exited.map(|(&tid, times)| (tid, times.exit)));
        // What preceded those exits may be in a ring that was read before it was written.
        whole_until = whole_until.min(self.drain(rings, history));
        for (tid, exit) in exited {
            let times = history.tasks.remove(&tid).unwrap_or_default();
            if times.mapping < times.exec && times.exec < exit && exit <= whole_until {
                history.has_lost_any = true;
                history.has_lost_root |= self.roots.contains(&tid);
            } else if times.exec > exit {
                // The first thread exits when another execs, and leaves it its id.
                history.tasks.insert(tid, Times { exit: 0, ..times });
            }
        }
        if whole_until < u64::MAX {
            history.tasks.clear();
        }
        at(history)
    }

    /// Returns the time up to which no record can be missing.
    fn drain(&self, rings: &mut [Ring], history: &mut History) -> u64 {
        let mut whole_until = u64::MAX;
        for ring in rings {
            let (room, mut latest) = (ring.size().bytes() - ring.unread_bytes(), 0);
            for bytes in ring.batch().records().flatten() {
                let raw = RawRecord::new(bytes, Endian::NATIVE);
                let Ok(record) = raw.and_then(|raw| self.layout.parse(raw)) else {
                    continue;
                };
                if matches!(record, Record::Lost(_)) {
                    whole_until = whole_until.min(latest);
                }
                latest = record.time().unwrap_or(latest);
                let times = history.tasks.entry(record.tid().unwrap_or(0)).or_default();
                let time = match &record {
                    Record::Comm(comm) if comm.is_exec() => &mut times.exec,
                    Record::Mmap(_) => &mut times.mapping,
                    Record::Exit(_) => &mut times.exit,
                    _ => continue,
                };
                *time = latest.max(*time);
                history.has_run_a_program |= times.mapping > 0;
            }
            if room < LARGEST_RECORD {
                whole_until = whole_until.min(latest);
            }
        }
        whole_until
    }
}

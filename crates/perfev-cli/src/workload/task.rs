//! Noticing the end of a task that is not our child.

use std::fs;

#[derive(Debug)]
pub struct Task {
    id: u32,
    is_process: bool,
    /// Tells it from a later task with the same id.
    start_time: Option<u64>,
}

struct Status {
    is_dead: bool,
    threads: u64,
    start_time: u64,
}

impl Task {
    pub fn process(pid: u32) -> Self {
        Self {
            is_process: true,
            ..Self::thread(pid)
        }
    }

    pub fn thread(tid: u32) -> Self {
        Self {
            id: tid,
            is_process: false,
            start_time: status(tid).map(|status| status.start_time),
        }
    }

    pub fn is_alive(&self) -> bool {
        status(self.id).is_some_and(|now| {
            // A process outlives its first thread, which stays a zombie until the last has gone.
            let has_other_threads = self.is_process && now.threads > 1;
            Some(now.start_time) == self.start_time && (!now.is_dead || has_other_threads)
        })
    }
}

fn status(id: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{id}/task/{id}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name, in parentheses, may hold anything.
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    Some(Status {
        is_dead: matches!(*fields.first()?, "Z" | "X"),
        threads: fields.get(17)?.parse().ok()?,
        start_time: fields.get(19)?.parse().ok()?,
    })
}

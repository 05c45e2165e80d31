//! Noticing the end of a task that is not our child.

use std::time::Duration;

use anyhow::{Result, ensure};
use perfev::events::Software;
use perfev::{Builder, Sampler, Target, Wake};

use super::procfs;

#[derive(Debug)]
pub enum Task {
    /// An event that hangs up when the thread exits. It follows the thread through `exec`, which
    /// changes its id, and needs no procfs.
    Thread(Box<Sampler>),
    /// Found in procfs. The start time tells it from a later task with the same id.
    Listed {
        id: u32,
        is_process: bool,
        start_time: Option<u64>,
    },
}

struct Status {
    is_dead: bool,
    threads: u64,
    start_time: u64,
}

impl Task {
    pub fn process(pid: u32) -> Result<Self> {
        ensure!(
            procfs::has_our_ids(),
            "cannot find the threads of process {pid}: /proc is missing, or belongs to another PID \
             namespace; mount this one's, as `unshare --mount-proc` does, or name threads with -t"
        );
        Ok(Self::listed(pid, true))
    }

    fn listed(id: u32, is_process: bool) -> Self {
        Self::Listed {
            id,
            is_process,
            start_time: status(id).map(|status| status.start_time),
        }
    }

    pub fn thread(tid: u32) -> Result<Self> {
        let mut watch = Builder::new(Software::DUMMY);
        watch.target(Target::thread(tid)).sample_period(1);
        match watch.build_sampler(1) {
            Ok(watch) => Ok(Self::Thread(Box::new(watch))),
            // A ring is locked memory, which counting does not need. Any other cause is explained
            // when the user's events meet it.
            Err(_) if procfs::has_our_ids() => Ok(Self::listed(tid, false)),
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_alive(&mut self) -> bool {
        match self {
            Self::Thread(watch) => !matches!(watch.wait(Some(Duration::ZERO)), Ok(Wake::Ended)),
            Self::Listed {
                id,
                is_process,
                start_time,
            } => status(*id).is_some_and(|now| {
                // A process outlives its first thread, which stays a zombie until the last has gone.
                let has_other_threads = *is_process && now.threads > 1;
                Some(now.start_time) == *start_time && (!now.is_dead || has_other_threads)
            }),
        }
    }
}

fn status(id: u32) -> Option<Status> {
    let text = procfs::read(Some(id), "stat")?;
    // The name, in parentheses, may hold anything.
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    Some(Status {
        is_dead: matches!(*fields.first()?, "Z" | "X"),
        threads: fields.get(17)?.parse().ok()?,
        start_time: fields.get(19)?.parse().ok()?,
    })
}

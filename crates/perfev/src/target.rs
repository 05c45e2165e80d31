use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, process};

use perfev_core::Attr;

use crate::host::{ExecWatch, Host};
use crate::{CpuSet, Result};

/// What is measured: some tasks, on some CPUs.
///
/// ```
/// use perfev::Target;
///
/// let target = Target::process(42).with_children().on([0, 1]);
/// assert_eq!(target.to_string(), "process 42 and children, on CPUs 0-1");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Target {
    pub(crate) tasks: Tasks,
    pub(crate) cpus: Option<CpuSet>,
    pub(crate) children: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tasks {
    #[default]
    ThisThread,
    Threads(Vec<u32>),
    Processes(Vec<u32>),
    Command {
        pid: u32,
        hold: SameOne<Hold>,
    },
    Everything,
    CgroupPath(PathBuf),
    /// Duplicating the user's descriptor can fail, which is reported on opening.
    CgroupDirectory(SameOne<std::io::Result<File>>),
}

/// What a held command shares with its targets.
#[derive(Debug, Default)]
pub(crate) struct Hold {
    pub(crate) is_released: AtomicBool,
    execs: OnceLock<Option<Arc<ExecWatch>>>,
}

/// A shared value that equals only its own clones.
#[derive(Debug)]
pub(crate) struct SameOne<T>(pub(crate) Arc<T>);

impl<T> Clone for SameOne<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for SameOne<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for SameOne<T> {}

// A stored `io::Error` holds only an errno, so no panic can leave it half changed.
impl<T> std::panic::UnwindSafe for SameOne<T> {}
impl<T> std::panic::RefUnwindSafe for SameOne<T> {}

impl Target {
    pub(crate) fn of(tasks: Tasks) -> Self {
        Self {
            tasks,
            cpus: None,
            children: false,
        }
    }

    /// The thread that opens the event. This is the default.
    pub fn this_thread() -> Self {
        Self::of(Tasks::ThisThread)
    }

    /// One thread, by the kernel's id.
    pub fn thread(tid: u32) -> Self {
        Self::threads([tid])
    }

    /// Several threads.
    pub fn threads(tids: impl IntoIterator<Item = u32>) -> Self {
        Self::of(Tasks::Threads(distinct(tids)))
    }

    /// Every present and future thread of this process.
    pub fn this_process() -> Self {
        Self::process(process::id())
    }

    /// Every present and future thread of a running process, which is never stopped.
    ///
    /// If it keeps starting threads for the second that an attach may take, the result has
    /// [`Caveat::ThreadsMayBeMissing`](crate::Caveat::ThreadsMayBeMissing).
    pub fn process(pid: u32) -> Self {
        Self::processes([pid])
    }

    /// Several [processes](Self::process).
    pub fn processes(pids: impl IntoIterator<Item = u32>) -> Self {
        Self::of(Tasks::Processes(distinct(pids)))
    }

    /// Everything that runs, on every CPU that is online when the event opens.
    pub fn system() -> Self {
        Self::of(Tasks::Everything)
    }

    /// The tasks of a cgroup and of those below it.
    ///
    /// `path` is the cgroup's directory, or its name under the cgroup mount, such as
    /// `system.slice/nginx.service`.
    pub fn cgroup(path: impl Into<PathBuf>) -> Self {
        Self::of(Tasks::CgroupPath(path.into()))
    }

    /// Only while the tasks run on these CPUs. Readings can then be split
    /// [per CPU](crate::Snapshot::per_cpu).
    pub fn on(self, cpus: impl Into<CpuSet>) -> Self {
        Self {
            cpus: Some(cpus.into()),
            ..self
        }
    }

    /// For processes, also their present and future descendants. For threads, also the threads and
    /// processes that they start later.
    pub fn with_children(self) -> Self {
        Self {
            children: true,
            ..self
        }
    }

    /// The CPUs given to [`on`](Self::on).
    #[must_use]
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.cpus.as_ref()
    }

    /// Whether events watch CPUs, rather than follow tasks.
    #[must_use]
    pub fn is_cpu_wide(&self) -> bool {
        matches!(
            self.tasks,
            Tasks::Everything | Tasks::CgroupPath(_) | Tasks::CgroupDirectory(_)
        )
    }

    /// Whether it is a command that is still held. Its events switch on at `exec`, and no sooner.
    pub(crate) fn awaits_exec(&self) -> bool {
        matches!(&self.tasks, Tasks::Command { hold, .. } if !hold.0.is_released.load(Ordering::Acquire))
    }

    /// A command's one watch for an `exec` that ends its events.
    pub(crate) fn command_watch(&self, host: &Host) -> Option<Arc<ExecWatch>> {
        let Tasks::Command { pid, hold } = &self.tasks else {
            return None;
        };
        let open = || ExecWatch::open(host, &[*pid], true, true).map(Arc::new);
        hold.0.execs.get_or_init(open).clone()
    }

    /// The same for any tasks of other programs, if they are to count with `attr`. It takes
    /// descriptors and locked memory, so it is for what is opened once for a target.
    pub(crate) fn exec_watch(&self, attr: &Attr, host: &Host) -> Option<Arc<ExecWatch>> {
        let tids = match &self.tasks {
            Tasks::Command { .. } => return self.command_watch(host),
            Tasks::ThisThread if attr.enable_on_exec() => &[0][..],
            Tasks::Threads(ids) | Tasks::Processes(ids) if ids != &[process::id()] => ids,
            _ => return None,
        };
        let with_children = attr.inherit() && !attr.inherit_thread();
        ExecWatch::open(host, tids, with_children, attr.enable_on_exec()).map(Arc::new)
    }

    /// The one target of events that open together. Those left at the default adopt it.
    pub(crate) fn shared<'a>(targets: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let default = Self::default();
        let mut chosen = targets.into_iter().filter(|target| **target != default);
        let first = chosen.next().unwrap_or(&default);
        chosen.try_for_each(|other| first.admit(other))?;
        Ok(first.clone())
    }

    pub(crate) fn admit(&self, member: &Self) -> Result<()> {
        if member == self || *member == Self::default() {
            return Ok(());
        }
        Err(crate::Error::invalid(
            format!("events that open together share a target, but got {self} and {member}"),
            "set the target on the first event only",
        ))
    }
}

fn distinct(ids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut ids: Vec<_> = ids.into_iter().collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |one: &str, many: &str, ids: &[u32]| {
            let numbers: Vec<_> = ids.iter().map(u32::to_string).collect();
            format!(
                "{} {}",
                if ids.len() == 1 { one } else { many },
                numbers.join(",")
            )
        };
        let cpus = self.cpus.as_ref();
        let cpus = cpus.map(|cpus| format!("CPU{} {cpus}", if cpus.len() == 1 { "" } else { "s" }));
        match &self.tasks {
            Tasks::ThisThread => f.write_str("this thread"),
            Tasks::Threads(tids) => f.write_str(&list("thread", "threads", tids)),
            Tasks::Processes(pids) => f.write_str(&list("process", "processes", pids)),
            Tasks::Command { pid, .. } => write!(f, "the command with pid {pid}"),
            Tasks::Everything => return f.write_str(cpus.as_deref().unwrap_or("all CPUs")),
            Tasks::CgroupPath(path) => write!(f, "cgroup {path:?}"),
            Tasks::CgroupDirectory(_) => f.write_str("a cgroup"),
        }?;
        if self.children {
            f.write_str(" and children")?;
        }
        cpus.iter().try_for_each(|cpus| write!(f, ", on {cpus}"))
    }
}

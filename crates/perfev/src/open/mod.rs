//! Opening groups of events on a target: all of their descriptors, or none.

mod attach;
mod descriptors;
pub(crate) mod explain;
pub(crate) mod fallback;
mod hotplug;
pub(crate) mod plan;
mod probes;
pub(crate) mod quirks;
#[cfg(test)]
mod quirks_tests;
mod request;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use perfev_core::{Attr, current_thread_id};

use descriptors::{Attempt, Job, Planned};
pub(crate) use descriptors::{OpenGroup, Shape};
use hotplug::OpenedCpus;
use plan::Machine;
use quirks::Drivers;
pub(crate) use request::{MAX_GROUP, Request, TIMES, period_fault};

use crate::host::{Fd, Host, Refusal, Scope};
use crate::target::Tasks;
use crate::{Caveat, Error, ErrorKind, Result, Target};

/// Where a descriptor is about to open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site<'a> {
    pub(crate) request: &'a Request,
    pub(crate) host: &'a Host,
    pub(crate) scope: Scope<'a>,
    pub(crate) leader: Option<&'a Fd>,
}

/// Opens single descriptors. Mappings have to be made at that moment, so their owners take part.
pub(crate) trait Opener {
    fn open(&mut self, attr: &Attr, site: Site<'_>) -> Result<Fd, Refusal> {
        site.host.open(attr, site.scope, site.leader)
    }

    /// Everything opened so far is being closed.
    fn discard(&mut self) {}

    /// The size of each ring in bytes, if there are rings.
    fn ring_bytes(&self) -> Option<usize> {
        None
    }
}

/// Maps nothing.
pub(crate) struct Plain;

impl Opener for Plain {}

/// Opens `groups`, with their leaders disabled. A process is attached once for all of them.
pub(crate) fn groups(
    mut groups: Vec<Vec<Request>>,
    target: &Target,
    host: &Host,
    opener: &mut dyn Opener,
) -> Result<Vec<OpenGroup>> {
    loop {
        let mut job = prepare(groups, target, host, opener.ring_bytes().is_some())?;
        match attempt(&mut job, opener) {
            Ok(opened) => return Ok(job.finish(opened)),
            Err(error) if !fallback::relax(&mut job, &error) => return Err(error),
            Err(_) => groups = job.groups.into_iter().map(|group| group.requests).collect(),
        }
    }
}

fn attempt(job: &mut Job<'_>, opener: &mut dyn Opener) -> Result<Attempt> {
    let own_thread;
    let threads = match &job.target.tasks {
        Tasks::Processes(pids) => {
            let (opened, is_complete) = attach::attach(job, pids, opener)?;
            if !is_complete {
                job.groups
                    .iter_mut()
                    .for_each(|group| group.requests[0].caveats.push(Caveat::ThreadsMayBeMissing));
            }
            return Ok(opened);
        }
        Tasks::ThisThread => {
            own_thread = [current_thread_id()];
            &own_thread[..]
        }
        Tasks::Threads(tids) => tids,
        Tasks::Command { pid, .. } => std::slice::from_ref(pid),
        Tasks::Everything | Tasks::CgroupPath(_) | Tasks::CgroupDirectory(_) => &[],
    };
    job.open_all(threads, false, opener)
}

/// The commonest case without a plan: one plain event that follows the calling thread. Returns its
/// descriptor and the thread's id. Any other case, and any failure, is left to [`groups`].
pub(crate) fn alone(request: &Request, target: &Target, host: &Host) -> Option<(Fd, u32)> {
    let is_plain = *target == Target::this_thread()
        && request.read_format() == TIMES
        && request.event.instances.is_empty()
        && (request.is_software() || host.hybrid_kinds().ok()?.is_empty());
    let descriptor = is_plain
        .then(|| host.open(&request.attr, Scope::this_thread(), None))?
        .ok()?;
    Some((descriptor, current_thread_id()))
}

/// Adds a member to an open group in place. That takes an unchanged plan, and no inheritance: once
/// a child has a copy of the group, the kernel refuses to add to it or to read it.
pub(crate) fn try_extend(group: &mut OpenGroup, member: &Request, target: &Target) -> Result<bool> {
    if member.attr.inherit() {
        return Ok(false);
    }
    // Software members add nothing to the plan.
    let others = group.requests[1..].iter().filter(|r| !r.is_software());
    let deciding = [&group.requests[0]].into_iter().chain(others);
    let mut deciding = Vec::from_iter(deciding.chain([member]).cloned());
    let (host, last) = (group.host.clone(), deciding.len() - 1);
    let is_led = matches!(group.descriptors[0][0], Fd::Led(_));
    loop {
        let mut job = prepare(vec![deciding], target, &host, false)?;
        let Planned { plan, head, .. } = &job.groups[0];
        let keeps_leader = head
            .as_ref()
            .is_none_or(|head| is_led && head.moved != Some(last));
        if *plan != group.shape.plan || !keeps_leader {
            return Ok(false);
        }
        match job.extend(group) {
            Err(error) if fallback::relax(&mut job, &error) => {
                deciding = job.groups.remove(0).requests;
            }
            result => return result.map(|()| true),
        }
    }
}

fn prepare<'t>(
    mut groups: Vec<Vec<Request>>,
    target: &'t Target,
    host: &'t Host,
    has_rings: bool,
) -> Result<Job<'t>> {
    let requests = || groups.iter().flatten();
    let named = requests()
        .find(|request| !request.is_dummy())
        .unwrap_or(&groups[0][0]);
    let describe = |error| named.describe(error, target);
    check_target(target, host).map_err(describe)?;

    let core_kinds = if requests().all(Request::is_software) {
        Vec::new()
    } else {
        host.hybrid_kinds().map_err(describe)?
    };
    let is_one_thread = matches!(&target.tasks, Tasks::ThisThread)
        || matches!(&target.tasks, Tasks::Threads(tids) if tids.len() == 1);
    // A ring has one writer at a time. And every copy of an event that spans CPUs would write its
    // own side records.
    let per_cpu = has_rings
        && (!is_one_thread
            || !core_kinds.is_empty()
            || requests().any(|request| request.attr.inherit()));
    let needs_cpus = per_cpu
        || target.cpus.is_some()
        || target.is_cpu_wide()
        || !core_kinds.is_empty()
        || requests().any(|request| !request.event.instances.is_empty());
    let online = if needs_cpus {
        host.online_cpus().map_err(describe)?
    } else {
        Default::default()
    };
    let cpus = needs_cpus.then(|| Arc::new(OpenedCpus::note(host, target, &online)));
    let chosen = target.cpus.iter().flatten();
    let chosen = chosen.filter(|_| target.is_cpu_wide() && requests().any(Request::is_uncore));
    let machine = Machine {
        online,
        core_kinds,
        neighbours: chosen.map(|cpu| host.neighbours(cpu)).collect(),
    };
    let cgroup = open_cgroup(target, host).map_err(describe)?;
    let drivers = Drivers::of(host, requests());
    for request in groups.iter_mut().flatten() {
        drivers.adapt(&mut request.attr);
    }

    let plan = |mut requests: Vec<Request>| {
        let (plan, placements) = plan::plan(&requests, target, &machine, per_cpu)?;
        let is_whole = plan::is_whole(&plan, target, &machine);
        quirks::label(&mut requests, &plan, &placements, is_whole);
        let head = drivers.head(&requests, &placements);
        fallback::check_fit(&requests, target, host)?;
        probes::define(&mut requests, target, host)?;
        Ok(Planned {
            head: head.map_err(|error| error.with_target(target))?,
            requests,
            plan,
            placements,
        })
    };
    Ok(Job {
        groups: groups.into_iter().map(plan).collect::<Result<_>>()?,
        target,
        host,
        cgroup,
        cpus,
    })
}

fn check_target(target: &Target, host: &Host) -> Result<()> {
    if host.is_real() && !cfg!(any(target_os = "linux", target_os = "android")) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "perf events exist only on Linux and Android",
        ));
    }
    match &target.tasks {
        Tasks::Threads(ids) | Tasks::Processes(ids) if ids.is_empty() || ids.contains(&0) => {
            Err(Error::invalid(
                "the target needs at least one id, and 0 is none",
                "for the caller, use Target::this_thread or Target::this_process",
            ))
        }
        Tasks::Command { .. } if !target.awaits_exec() => Err(Error::invalid(
            "the command has been released, so its start is lost",
            "open events before the release, or attach with Target::process",
        )),
        _ => Ok(()),
    }
}

fn open_cgroup(target: &Target, host: &Host) -> Result<Option<File>> {
    match &target.tasks {
        Tasks::CgroupPath(path) => open_cgroup_path(path, host).map(Some),
        Tasks::CgroupDirectory(directory) => {
            let failed = |error: &io::Error| Error::io("keep the cgroup's directory open", error);
            let directory = directory.0.as_ref().as_ref().map_err(failed)?;
            directory.try_clone().map(Some).map_err(|e| failed(&e))
        }
        _ => Ok(None),
    }
}

fn open_cgroup_path(path: &Path, host: &Host) -> Result<File> {
    let root = host.cgroup_root();
    let root = root.map_err(|error| Error::io("read /proc/self/mounts", &error))?;
    let Some(root) = root else {
        return Err(
            Error::new(ErrorKind::TargetNotFound, "no cgroups are mounted")
                .with_hint("mount the cgroup2 file system"),
        );
    };
    // Names in /proc/PID/cgroup start with a slash, but are relative to the mount. The final dot
    // makes anything but a directory fail, where a FIFO would block.
    let open = |directory: &Path| File::open(directory.join("."));
    let directory = match open(&root.join(path.strip_prefix("/").unwrap_or(path))) {
        Err(_) if path.is_absolute() => open(path),
        under_the_mount => under_the_mount,
    };
    directory.map_err(|cause| {
        let error = Error::io("open the cgroup's directory", &cause);
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => error
                .with_kind(ErrorKind::TargetNotFound)
                .with_hint(format!("name a directory under {}", root.display())),
            _ => error,
        }
    })
}

//! Records for the threads and mappings that were there before sampling began, from procfs.

use std::collections::BTreeMap;
use std::{io, process};

use perfev_core::Attr;
use perfev_record::encode::{Encoder, Mapping};
use perfev_record::{Layout, Layouts, MapsLine};

use super::SampledEvent;
use crate::Target;
use crate::host::{Host, tasks};
use crate::target::Tasks;

#[derive(Clone, Copy)]
pub(super) enum Whom<'a> {
    /// The target with the descendants that it may watch, and these processes.
    TargetAnd(&'a [u32]),
    /// Only those descendants.
    Children,
}

/// The first event that asks for a kind of record, which that kind is then written for.
#[derive(Clone, Copy)]
struct Author<'a> {
    event: &'a SampledEvent,
    layout: &'a Layout,
}

impl Author<'_> {
    fn write(
        self,
        out: &mut Vec<u8>,
        pid: u32,
        tid: u32,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), perfev_record::EncodeError>,
    ) -> io::Result<()> {
        let id = self.event.ids()[0];
        write(
            Encoder::new(self.layout, out)
                .task(pid, tid)
                .id(id)
                .stream_id(id),
        )
        .map_err(io::Error::other)
    }
}

pub(super) fn describe(
    target: &Target,
    host: &Host,
    events: &[SampledEvent],
    layouts: &Layouts,
    whom: Whom<'_>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let author = |asks: fn(&Attr) -> bool| {
        let index = events.iter().position(|event| asks(event.attr()))?;
        Some(Author {
            event: &events[index],
            layout: layouts.get(index)?,
        })
    };
    let (code, data, names) = (
        author(Attr::mmap),
        author(Attr::mmap_data),
        author(Attr::comm),
    );
    // As in the kernel, asking for names or mappings brings forks too.
    let Some(forks) = author(Attr::task).or(names).or(code).or(data) else {
        return Ok(());
    };
    // Otherwise every task would seem to have exited, or be taken for a stranger with its id.
    if !host.has_own_procfs()? {
        let cause = "/proc is missing, or of another PID namespace";
        return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
    }
    for (pid, tids) in threads_by_process(target, host, events, whom)? {
        let parent = available(host.status_number(pid, "PPid"))?;
        for &tid in &tids {
            let name = available(host.read_bytes(format!("proc/{pid}/task/{tid}/comm")))?;
            let Some(name) = name.strip_suffix(b"\n") else {
                continue;
            };
            let parent = if tid == pid { parent } else { pid };
            forks.write(out, pid, tid, |encoder| {
                encoder.synthesized_fork(parent, parent)
            })?;
            names.map_or(Ok(()), |names| {
                names.write(out, pid, tid, |encoder| encoder.comm(name, false))
            })?;
        }
        if code.or(data).is_some() {
            describe_mappings(host, pid, &tids, code, data, out)?;
        }
    }
    Ok(())
}

/// A task may exit at any time, and when watching CPUs we may not be allowed to look into it.
fn available<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(T::default()),
        result => tasks::unless_gone(result),
    }
}

/// Each process to describe, with its threads.
fn threads_by_process(
    target: &Target,
    host: &Host,
    events: &[SampledEvent],
    whom: Whom<'_>,
) -> io::Result<BTreeMap<u32, Vec<u32>>> {
    let process_of = |tid| available(host.status_number(tid, "Tgid").map(Some));
    let mut inheriting = events.iter().filter(|event| event.attr.inherit());
    let has_copies = inheriting.clone().next().is_some();
    let has_children = target.children || inheriting.any(|event| !event.attr.inherit_thread());
    let mut processes = BTreeMap::<_, Vec<_>>::new();
    let roots = match &target.tasks {
        // Until its release it is a copy of us, and once it is reaped its id may be another's.
        Tasks::Command { pid, .. } => {
            let is_ours = available(host.status_number(*pid, "PPid"))? == process::id();
            Vec::from_iter((is_ours && !target.awaits_exec()).then_some(*pid))
        }
        Tasks::Processes(pids) => pids.clone(),
        Tasks::Everything | Tasks::CgroupPath(_) | Tasks::CgroupDirectory(_) => {
            host.all_processes()?
        }
        Tasks::ThisThread | Tasks::Threads(_) => {
            for tid in events[0].threads() {
                let pid = process_of(tid)?.into_iter();
                pid.for_each(|pid| processes.entry(pid).or_default().push(tid));
            }
            // Nothing shows which of the other threads have inherited the events.
            Vec::from_iter(processes.keys().copied().filter(|_| has_copies))
        }
    };
    let mut pids = match has_children && !target.is_cpu_wide() {
        true => host.with_descendants(&roots)?,
        false => roots.clone(),
    };
    match whom {
        Whom::TargetAnd(others) => pids.extend(others),
        Whom::Children => {
            processes.clear();
            pids.retain(|pid| !roots.contains(pid));
        }
    }
    for pid in pids {
        if let Some(pid) = process_of(pid)? {
            processes.insert(pid, available(host.threads(pid))?);
        }
    }
    Ok(processes)
}

fn describe_mappings(
    host: &Host,
    pid: u32,
    tids: &[u32],
    code: Option<Author<'_>>,
    data: Option<Author<'_>>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    // A first thread that has exited has no mappings, though its process does.
    let mut maps = Vec::new();
    for tid in tids {
        maps = available(host.read_bytes(format!("proc/{pid}/task/{tid}/maps")))?;
        if !maps.is_empty() {
            break;
        }
    }
    for line in MapsLine::all(&maps) {
        if let Some(author) = if line.is_executable() { code } else { data } {
            let path = line.path();
            let mapping = mapping(&line, &path);
            let is_long = author.event.attr().mmap2();
            author.write(out, pid, pid, |encoder| {
                if is_long {
                    encoder.mmap2(&mapping)
                } else {
                    encoder.mmap(&mapping)
                }
            })?;
        }
    }
    Ok(())
}

/// The mapping as the kernel would report it.
fn mapping<'a>(line: &MapsLine<'_>, path: &'a [u8]) -> Mapping<'a> {
    // Linux's numbers, which are the same on all of its architectures.
    const SHARED: u32 = 1;
    const PRIVATE: u32 = 2;
    /// What fits the kernel's buffer for a record's name. procfs has no such limit.
    const LONGEST_NAME: usize = 4096 - 8 - 1;

    let name: &[u8] = match path {
        _ if path.is_empty() || path.starts_with(b"[anon:") => b"//anon",
        _ if path.len() > LONGEST_NAME => b"//toolong",
        _ => path,
    };
    let protection = u32::from(line.is_readable())
        | u32::from(line.is_writable()) << 1
        | u32::from(line.is_executable()) << 2;
    let range = line.range();
    Mapping::new(
        range.start,
        range.end - range.start,
        line.file_offset(),
        name,
    )
    .prot(protection)
    .flags(if line.is_shared() { SHARED } else { PRIVATE })
    .inode(line.inode())
}

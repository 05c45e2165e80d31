//! Records for the threads and mappings that were there before sampling began, from procfs.

use std::collections::BTreeMap;
use std::{io, process, str};

use perfev_core::Attr;
use perfev_record::encode::{Encoder, Mapping};
use perfev_record::{Inode, Layout, Layouts};

use super::SampledEvent;
use crate::Target;
use crate::host::{Host, tasks};
use crate::target::Tasks;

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
    for (pid, tids) in threads_by_process(target, host, &events[0])? {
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

fn threads_by_process(
    target: &Target,
    host: &Host,
    event: &SampledEvent,
) -> io::Result<BTreeMap<u32, Vec<u32>>> {
    let process_of = |tid| available(host.status_number(tid, "Tgid").map(Some));
    let pids = match &target.tasks {
        // Until its release it is a copy of us, and once it is reaped its id may be another's.
        Tasks::Command { pid, .. } => {
            let is_ours = available(host.status_number(*pid, "PPid"))? == process::id();
            match is_ours && !target.awaits_exec() {
                true => host.with_descendants(&[*pid])?,
                false => Vec::new(),
            }
        }
        Tasks::Processes(pids) if target.children => host.with_descendants(pids)?,
        Tasks::Processes(pids) => pids.clone(),
        Tasks::Everything | Tasks::CgroupPath(_) | Tasks::CgroupDirectory(_) => {
            host.all_processes()?
        }
        Tasks::ThisThread | Tasks::Threads(_) => {
            let mut processes = BTreeMap::<_, Vec<_>>::new();
            for tid in event.threads() {
                process_of(tid)?
                    .into_iter()
                    .for_each(|pid| processes.entry(pid).or_default().push(tid));
            }
            return Ok(processes);
        }
    };
    let mut processes = BTreeMap::new();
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
    for line in maps.split(|&byte| byte == b'\n').map(with_line_breaks) {
        let Some((mapping, is_code)) = parse_mapping(&line) else {
            continue;
        };
        if let Some(author) = if is_code { code } else { data } {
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

/// procfs writes a line break in a file's name as `\012`.
fn with_line_breaks(mut escaped: &[u8]) -> Vec<u8> {
    let mut line = Vec::with_capacity(escaped.len());
    loop {
        let (byte, rest) = match escaped {
            [b'\\', b'0', b'1', b'2', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return line,
        };
        line.push(byte);
        escaped = rest;
    }
}

/// A line such as `7f00-7f80 r-xp 1000 fe:01 42    /usr/lib/libc.so.6`, and whether it is code.
fn parse_mapping(line: &[u8]) -> Option<(Mapping<'_>, bool)> {
    // Linux's numbers, which are the same on all of its architectures.
    const PROTECTION: [(char, u32); 3] = [('r', 1), ('w', 2), ('x', 4)];
    const SHARED: u32 = 1;
    const PRIVATE: u32 = 2;
    /// What fits the kernel's buffer for a record's name. procfs has no such limit.
    const LONGEST_NAME: usize = 4096 - 8 - 1;

    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let (start, end, access, offset) = (hex(start)?, hex(end)?, text()?, hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    let inode = Inode {
        major: hex(major)? as u32,
        minor: hex(minor)? as u32,
        number: text()?.parse().ok()?,
        generation: 0,
    };
    let name = match fields.next().unwrap_or_default().trim_ascii_start() {
        name if name.is_empty() || name.starts_with(b"[anon:") => &b"//anon"[..],
        name if name.len() > LONGEST_NAME => b"//toolong",
        name => name,
    };
    let protection = PROTECTION
        .iter()
        .filter(|(letter, _)| access.contains(*letter))
        .map(|(_, bit)| bit)
        .sum();
    let mapping = Mapping::new(start, end.checked_sub(start)?, offset, name)
        .prot(protection)
        .flags(if access.contains('s') {
            SHARED
        } else {
            PRIVATE
        })
        .inode(inode);
    Some((mapping, access.contains('x')))
}

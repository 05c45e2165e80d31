//! Finding tracefs, and the tracepoints in it.

use std::collections::BTreeMap;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::PathBuf;
use std::{fs, io};

use super::pmu::{find, list, malformed, unreadable};
use super::text::{cite, has_wildcard, matches};
use super::{Modes, Tracepoint};
use crate::host::Host;
use crate::{Error, ErrorKind, Result};

/// Where tracefs is mounted, by itself or inside debugfs.
///
/// # Errors
///
/// [`Unsupported`](ErrorKind::Unsupported) if it is not mounted, and
/// [`PermissionDenied`](ErrorKind::PermissionDenied) if this user cannot read it. The hint has the
/// command that fixes either.
pub fn tracefs() -> Result<PathBuf> {
    Ok(Tracefs::open(&Host::current())?.root)
}

/// It keeps what it has listed, since a list of events may name thousands of tracepoints.
#[derive(Debug)]
pub(crate) struct Tracefs {
    root: PathBuf,
    subsystems: Vec<String>,
    events: BTreeMap<String, Vec<String>>,
    /// The text of `uprobe_events`, once read.
    uprobes: Option<String>,
}

impl Tracefs {
    pub(crate) fn open(host: &Host) -> Result<Self> {
        let mut roots = vec![host.path("sys/kernel/tracing")];
        // A thread can have mounts of its own.
        for line in host
            .read("proc/thread-self/mounts")
            .unwrap_or_default()
            .lines()
        {
            let mut columns = line.split(' ').skip(1);
            let path = columns.next().unwrap_or_default().replace("\\040", " ");
            let path = host.path(path.trim_start_matches('/'));
            match columns.next() {
                Some("tracefs") => roots.insert(1, path),
                Some("debugfs") => roots.push(path.join("tracing")),
                _ => {}
            }
        }
        let mut refusal = None;
        for root in roots {
            match list(&root.join("events")) {
                Ok(mut subsystems) => {
                    subsystems.retain(|name| !is_control_file(name));
                    return Ok(Self {
                        root,
                        subsystems,
                        events: BTreeMap::new(),
                        uprobes: None,
                    });
                }
                Err(error) if error.kind() == NotFound => {}
                Err(error) => _ = refusal.get_or_insert_with(|| denied(&root, &error)),
            }
        }
        Err(refusal.unwrap_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                "tracefs, which names the tracepoints, is not mounted",
            )
            .with_hint("run `sudo mount -t tracefs tracefs /sys/kernel/tracing`")
        }))
    }

    pub(crate) fn has_subsystem(&self, pattern: &str) -> bool {
        !pick(&self.subsystems, pattern).is_empty()
    }

    /// The `subsystem:event` names that match, sorted. Wildcards skip what perf events cannot use.
    pub(crate) fn select(&mut self, subsystem: &str, event: &str) -> Result<Vec<String>> {
        let is_search = has_wildcard(subsystem) || has_wildcard(event);
        let mut names = Vec::new();
        for subsystem in pick(&self.subsystems, subsystem) {
            let directory = self.root.join("events").join(subsystem);
            if !self.events.contains_key(subsystem) {
                let mut events = match list(&directory) {
                    // A module has been unloaded since, or it is a file of a newer kernel.
                    Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Vec::new(),
                    events => events.map_err(|error| denied(&directory, &error))?,
                };
                events.retain(|name| !is_control_file(name));
                self.events.insert(subsystem.clone(), events);
            }
            for event in pick(&self.events[subsystem], event) {
                // These are the tracers' own records. Most have no id, and the rest need more setup.
                if !is_search || subsystem != "ftrace" {
                    names.push(format!("{subsystem}:{event}"));
                }
            }
        }
        Ok(names)
    }

    /// Every `subsystem:event`.
    pub(crate) fn all(&mut self) -> Result<Vec<String>> {
        self.select("*", "*")
    }

    /// A file of the tracepoint that [`select`](Self::select) calls `name`.
    pub(crate) fn read(&self, name: &str, file: &str) -> Result<String> {
        let path = self.path(name, file);
        fs::read_to_string(&path).map_err(|error| denied(&path, &error))
    }

    fn path(&self, name: &str, file: &str) -> PathBuf {
        self.root
            .join("events")
            .join(name.replacen(':', "/", 1))
            .join(file)
    }

    pub(crate) fn tracepoint(&mut self, name: String) -> Result<Tracepoint> {
        let id = self.read(&name, "id")?;
        let id = id
            .trim()
            .parse()
            .map_err(|_| malformed(&self.path(&name, "id"), &id))?;
        let uprobes = self.uprobes.get_or_insert_with(|| {
            fs::read_to_string(self.root.join("uprobe_events")).unwrap_or_default()
        });
        // Its lines start with `p:GROUP/NAME` or `r:GROUP/NAME`.
        let path = name.replacen(':', "/", 1);
        let is_uprobe = |line: &str| line.split([':', ' ']).nth(1) == Some(&path);
        // The kernel filters by the registers that a tracepoint passes. Only these pass the user's.
        let modes = if name.starts_with("syscalls:") || uprobes.lines().any(is_uprobe) {
            Modes::Separate
        } else {
            Modes::KernelOnly
        };
        Ok(Tracepoint {
            id,
            name: Some(name),
            modes,
        })
    }
}

pub(crate) fn unknown(name: &str) -> Error {
    let cause = format!("this kernel has no tracepoint {}", cite(name));
    Error::new(ErrorKind::UnsupportedEvent, cause)
}

fn pick<'a>(names: &'a [String], pattern: &str) -> Vec<&'a String> {
    if has_wildcard(pattern) {
        names.iter().filter(|name| matches(pattern, name)).collect()
    } else {
        Vec::from_iter(find(names, pattern))
    }
}

fn is_control_file(name: &str) -> bool {
    matches!(name, "enable" | "filter" | "header_event" | "header_page")
}

fn denied(path: &std::path::Path, error: &io::Error) -> Error {
    match unreadable(path, error) {
        error if error.kind() == ErrorKind::PermissionDenied => error.with_hint(
            "run as root, or give your group tracefs: \
             `sudo mount -o remount,gid=$(id -g),mode=750 /sys/kernel/tracing`",
        ),
        error => error,
    }
}

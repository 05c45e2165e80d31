//! Listing the threads and children of running processes, from procfs.

use std::collections::BTreeSet;
use std::{fs, io};

use super::Host;

/// Whether the error means that the task has exited.
pub(crate) fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

/// Treats a task that has exited as an empty one.
pub(crate) fn unless_gone<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if is_gone(&error) => Ok(T::default()),
        result => result,
    }
}

impl Host {
    /// The entries of a directory under /proc whose names are numbers.
    fn numbered(&self, directory: &str) -> io::Result<Vec<u32>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(self.path(directory))? {
            ids.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|name| name.parse::<u32>().ok()),
            );
        }
        Ok(ids)
    }

    pub(crate) fn all_processes(&self) -> io::Result<Vec<u32>> {
        self.numbered("proc")
    }

    /// A thread that exits during the listing can hide others from it.
    pub(crate) fn threads(&self, pid: u32) -> io::Result<Vec<u32>> {
        self.numbered(&format!("proc/{pid}/task"))
    }

    /// A field of a thread's `status` file. That of any thread gives its process's thread count.
    pub(crate) fn status(&self, tid: u32, key: &str) -> io::Result<String> {
        let text = self.read(format!("proc/{tid}/status"))?;
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        Ok(value.ok_or(io::ErrorKind::InvalidData)?.trim().to_owned())
    }

    pub(crate) fn status_number(&self, tid: u32, key: &str) -> io::Result<u32> {
        self.status(tid, key)?.parse().map_err(io::Error::other)
    }

    /// `roots` and the processes that descend from them.
    pub(crate) fn with_descendants(&self, roots: &[u32]) -> io::Result<Vec<u32>> {
        let mut found: BTreeSet<_> = roots.iter().copied().collect();
        let mut unvisited = roots.to_vec();
        let parents = if fs::exists(self.path("proc/thread-self/children"))? {
            None
        } else {
            Some(self.all_parents()?)
        };
        while let Some(pid) = unvisited.pop() {
            let children = match &parents {
                Some(parents) => parents
                    .range((pid, 0)..=(pid, u32::MAX))
                    .map(|&(_, child)| child)
                    .collect(),
                None => self.children(pid)?,
            };
            unvisited.extend(children.into_iter().filter(|&child| found.insert(child)));
        }
        Ok(found.into_iter().collect())
    }

    fn children(&self, pid: u32) -> io::Result<Vec<u32>> {
        let mut children = Vec::new();
        for tid in unless_gone(self.threads(pid))? {
            let list = unless_gone(self.read(format!("proc/{pid}/task/{tid}/children")))?;
            children.extend(
                list.split_whitespace()
                    .filter_map(|child| child.parse::<u32>().ok()),
            );
        }
        Ok(children)
    }

    /// Every (parent, child) pair, for kernels built without the `children` file.
    fn all_parents(&self) -> io::Result<BTreeSet<(u32, u32)>> {
        let pair = |pid| Some((self.status_number(pid, "PPid").ok()?, pid));
        Ok(self.all_processes()?.into_iter().filter_map(pair).collect())
    }
}

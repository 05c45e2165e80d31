//! Tasks' files in procfs, where its ids are the ones that we know.

use std::fs;
use std::sync::LazyLock;

/// Whether `/proc/N` is the task that we call N. After `unshare --pid` without `--mount-proc`, it
/// is some other task.
pub fn has_our_ids() -> bool {
    static HAS_OUR_IDS: LazyLock<bool> = LazyLock::new(|| {
        // This lists our id in each namespace, from that of procfs down to our own.
        let ids = status_field(None, "NSpid").or_else(|| status_field(None, "Pid"));
        ids == Some(std::process::id().to_string())
    });
    *HAS_OUR_IDS
}

/// A file of one thread, or of our own first one.
pub fn read(tid: Option<u32>, name: &str) -> Option<String> {
    let path = match tid {
        Some(tid) => has_our_ids().then(|| format!("/proc/{tid}/task/{tid}/{name}"))?,
        None => format!("/proc/self/{name}"),
    };
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

pub fn status_field(tid: Option<u32>, key: &str) -> Option<String> {
    let status = read(tid, "status")?;
    let mut lines = status.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

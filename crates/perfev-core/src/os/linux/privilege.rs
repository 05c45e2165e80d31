//! What a task is allowed to do.

use std::fs;

/// The effective capabilities of a thread, 0 being the caller, in the only user namespace that
/// counts for perf events. `None` if the thread does not exist.
pub(crate) fn capabilities(tid: u32) -> Option<u64> {
    const VERSION_3: u32 = 0x2008_0522;
    const FIRST_NAMESPACE: &str = "user:[4026531837]";
    let mut header = [VERSION_3, tid];
    // The effective, permitted and inheritable sets: their low halves, then their high ones.
    let mut sets = [[0u32; 3]; 2];
    // SAFETY: for this version the call reads the header and writes two rows of three.
    if unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) } != 0 {
        return None;
    }
    let namespace = match tid {
        0 => fs::read_link("/proc/thread-self/ns/user"),
        _ => fs::read_link(format!("/proc/{tid}/ns/user")),
    };
    Some(match namespace {
        Ok(namespace) if namespace.as_os_str() != FIRST_NAMESPACE => 0,
        _ => u64::from(sets[1][0]) << 32 | u64::from(sets[0][0]),
    })
}

/// `perf_event_paranoid`, or the kernel's default.
pub(crate) fn paranoid_level() -> i32 {
    let text = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    text.trim().parse().unwrap_or(2)
}

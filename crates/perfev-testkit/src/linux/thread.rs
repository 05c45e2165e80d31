//! Facts about the calling thread and its process.

use super::checked;

/// The kernel's id of the calling thread.
#[must_use]
pub fn gettid() -> u32 {
    // SAFETY: gettid has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether the effective user is root.
#[must_use]
pub fn is_root() -> bool {
    // SAFETY: geteuid has no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// The size of a page in bytes.
#[must_use]
pub fn page_size() -> usize {
    // SAFETY: sysconf touches no memory of ours.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How many descriptors this process has open. Other tests open some too, unless it is
/// [`isolated`](crate::isolated).
///
/// # Panics
///
/// If `/proc` is unreadable, or the descriptor table is full.
#[must_use]
pub fn open_descriptors() -> usize {
    // One of them is the directory's own.
    std::fs::read_dir("/proc/self/fd")
        .expect("cannot list descriptors")
        .count()
        - 1
}

/// The CPUs that the calling thread may run on, in ascending order.
///
/// # Panics
///
/// If the machine has more CPUs than `cpu_set_t` holds.
#[must_use]
pub fn allowed_cpus() -> Vec<u32> {
    // SAFETY: all zeroes is an empty set, the call gets its true size, and indices stay inside it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        checked(libc::sched_getaffinity(0, size_of_val(&set), &mut set)).expect("no affinity");
        let cpus = (0..8 * size_of_val(&set)).filter(|&cpu| libc::CPU_ISSET(cpu, &set));
        cpus.map(|cpu| cpu as u32).collect()
    }
}

/// Moves the calling thread to `cpu` and keeps it, and the threads that it starts, there.
///
/// # Panics
///
/// If the thread may not run there.
pub fn pin_to_cpu(cpu: u32) {
    // SAFETY: all zeroes is an empty set, CPU_SET checks its index, and the call gets the true size.
    let result = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    checked(result).unwrap_or_else(|error| panic!("cannot move to CPU {cpu}: {error}"));
}

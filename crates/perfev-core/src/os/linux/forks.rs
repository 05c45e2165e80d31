//! What has to change in a forked child, which has its parent's memory but no perf mapping.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

// Neither needs initialising or dropping, so the handler allocates nothing.
thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
    static USER_PAGES: ManuallyDrop<RefCell<Vec<usize>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Ordering::Relaxed);
    THREAD_ID.set(0);
    USER_PAGES.with(|pages| {
        for &page in pages.try_borrow().iter().flat_map(|pages| pages.iter()) {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let address = ptr::without_provenance_mut(page);
            // SAFETY: without `MAP_FIXED` the address is a hint, so nothing is replaced.
            unsafe { libc::mmap(address, 1, libc::PROT_READ, flags, -1, 0) };
        }
    });
}

fn is_watching() -> bool {
    static IS_WATCHING: OnceLock<bool> = OnceLock::new();
    // SAFETY: the handler takes no lock and does not allocate.
    *IS_WATCHING.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0)
}

/// How many forks lie between the first process that asked to `watch` and this one.
#[inline]
pub(crate) fn forks(watch: bool) -> u32 {
    if watch {
        is_watching();
    }
    FORKS.load(Ordering::Relaxed)
}

/// Remembered, since asking would add several percent to opening a counter.
pub(crate) fn thread_id() -> u32 {
    if THREAD_ID.get() != 0 {
        return THREAD_ID.get();
    }
    // SAFETY: takes no pointer.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) as u32 };
    if is_watching() {
        THREAD_ID.set(tid);
    }
    tid
}

/// Says whether a child of this thread gets a page of zeros at `page`. Zeros tell a reader that
/// there is no counter, so reading needs no check of its own.
pub(crate) fn blank_after_fork(page: usize, is_wanted: bool) {
    is_watching();
    USER_PAGES.with(|pages| {
        let mut pages = pages.borrow_mut();
        pages.retain(|&other| other != page);
        pages.extend(is_wanted.then_some(page));
        pages.shrink_to_fit();
    });
}

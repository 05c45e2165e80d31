//! The system allocator, keeping accounts for each thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub allocations: u64,
    pub peak_bytes: isize,
    bytes: isize,
}

thread_local!(static USAGE: Cell<Option<Usage>> = const { Cell::new(None) });

/// What the calling thread allocates during `work`.
pub fn usage_of(work: impl FnOnce()) -> Usage {
    USAGE.set(Some(Usage::default()));
    work();
    USAGE.take().unwrap()
}

fn book(bytes: isize) {
    if let Some(mut usage) = USAGE.get() {
        usage.allocations += u64::from(bytes > 0);
        usage.bytes += bytes;
        usage.peak_bytes = usage.peak_bytes.max(usage.bytes);
        USAGE.set(Some(usage));
    }
}

struct Accountant;

#[global_allocator]
static ALLOCATOR: Accountant = Accountant;

// SAFETY: `System` gets every call unchanged, and the accounts allocate nothing.
unsafe impl GlobalAlloc for Accountant {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        book(layout.size() as isize);
        // SAFETY: the caller has promised the same to us.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        book(-(layout.size() as isize));
        // SAFETY: the caller has promised the same to us.
        unsafe { System.dealloc(block, layout) }
    }
}

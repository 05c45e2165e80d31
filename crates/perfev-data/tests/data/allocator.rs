//! Watches the allocations of one thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    pub peak_bytes: isize,
    bytes: isize,
}

const NONE: Usage = Usage {
    allocations: 0,
    peak_bytes: 0,
    bytes: 0,
};

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(NONE) });

pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(NONE);
    (work(), USAGE.get())
}

fn note(change: isize) {
    let mut usage = USAGE.get();
    usage.allocations += usize::from(change > 0);
    usage.bytes += change;
    usage.peak_bytes = usage.peak_bytes.max(usage.bytes);
    USAGE.set(usage);
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size().cast_signed());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(-layout.size().cast_signed());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

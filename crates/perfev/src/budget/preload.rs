//! Takes beforehand the page faults that depend on what ran earlier, and not on the closure.

use std::collections::HashSet;
use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Once;

use perfev_record::MapsLine;

use crate::host::Host;

const STACK_BYTES: usize = 32 << 10;

/// Writes to the stack just below the caller, which may be new or shared with a forked child.
#[inline(never)]
pub(super) fn stack() {
    black_box(&mut [0u8; STACK_BYTES]);
}

/// Maps in the code and constants of the program and its libraries, the first time.
pub(super) fn code() {
    static ONCE: Once = Once::new();
    // Without procfs, loading code counts: a budget can only become stricter.
    ONCE.call_once(|| _ = read_own_code());
}

fn read_own_code() -> io::Result<()> {
    let host = Host::current();
    let maps = host.read_bytes("proc/self/maps")?;
    let files = || MapsLine::all(&maps).filter(|mapping| mapping.inode().number != 0);
    let programs: HashSet<_> = files()
        .filter(|mapping| mapping.is_executable() && !mapping.is_writable() && !mapping.is_shared())
        .map(|mapping| mapping.inode())
        .collect();
    // Reading this file fills the page tables, and cannot crash if a library has been unloaded.
    let mut memory = File::open(host.path("proc/self/mem"))?;
    for mapping in files().filter(|mapping| programs.contains(&mapping.inode())) {
        if mapping.is_readable() && !mapping.is_writable() {
            let Range { start, end } = mapping.range();
            memory.seek(SeekFrom::Start(start))?;
            _ = io::copy(&mut (&memory).take(end - start), &mut io::sink());
        }
    }
    Ok(())
}

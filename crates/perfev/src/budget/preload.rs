//! Takes beforehand the page faults that depend on what ran earlier, and not on the closure.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Once;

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
    let maps = fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let mappings = || maps.lines().filter_map(FileMapping::parse);
    let programs: HashSet<_> = mappings()
        .filter(|mapping| mapping.permissions == "r-xp")
        .map(|mapping| mapping.file)
        .collect();
    // Reading this file fills the page tables, and cannot crash if a library has been unloaded.
    let mut memory = File::open("/proc/self/mem")?;
    for mapping in mappings().filter(|mapping| programs.contains(&mapping.file)) {
        if mapping.permissions.starts_with("r-") {
            memory.seek(SeekFrom::Start(mapping.start))?;
            _ = io::copy(&mut (&memory).take(mapping.len), &mut io::sink());
        }
    }
    Ok(())
}

struct FileMapping<'a> {
    start: u64,
    len: u64,
    permissions: &'a str,
    /// Its device and inode.
    file: (&'a str, &'a str),
}

impl<'a> FileMapping<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
        let (permissions, device, inode) = (fields.next()?, fields.nth(1)?, fields.next()?);
        (inode != "0").then_some(Self {
            start: start?,
            len: end?.checked_sub(start?)?,
            permissions,
            file: (device, inode),
        })
    }
}

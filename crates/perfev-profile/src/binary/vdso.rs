//! This process's vDSO, which is every process's under the same kernel.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::track::procfs::executable_mapping;

pub(crate) fn addresses() -> io::Result<Range<u64>> {
    let maps = fs::read("/proc/self/maps")?;
    let mut mappings = maps
        .split(|&byte| byte == b'\n')
        .filter_map(executable_mapping);
    let vdso = mappings.find(|mapping| mapping.path == b"[vdso]");
    vdso.map(|mapping| mapping.range)
        .ok_or_else(|| io::Error::other("this process has no vDSO"))
}

pub(super) fn image() -> io::Result<Vec<u8>> {
    let addresses = addresses()?;
    let mut image = vec![0; (addresses.end - addresses.start) as usize];
    let mut memory = File::open("/proc/self/mem")?;
    memory.seek(SeekFrom::Start(addresses.start))?;
    memory.read_exact(&mut image)?;
    Ok(image)
}

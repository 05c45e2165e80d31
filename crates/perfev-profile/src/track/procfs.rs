//! The threads and mappings that a process had before sampling began.

use std::{fs, io};

use super::places::{Places, UserMapping};

pub(super) fn attach(places: &mut Places, pid: u32) -> io::Result<()> {
    let explain = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot read /proc/{pid}: {error}"))
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).map_err(explain)?;
    for mapping in maps
        .split(|&byte| byte == b'\n')
        .filter_map(executable_mapping)
    {
        places.map_user(pid, mapping);
    }
    // Threads may exit while they are listed.
    for task in fs::read_dir(format!("/proc/{pid}/task"))
        .map_err(explain)?
        .flatten()
    {
        if let Some(tid) = task.file_name().to_str().and_then(|name| name.parse().ok())
            && let Ok(name) = fs::read(task.path().join("comm"))
        {
            places
                .tasks
                .rename(pid, tid, name.strip_suffix(b"\n").unwrap_or(&name));
        }
    }
    Ok(())
}

/// Parses `start-end perms offset device inode path`.
pub(crate) fn executable_mapping(line: &[u8]) -> Option<UserMapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, permissions, offset, _device, inode) =
        (text()?, text()?, text()?, text()?, text()?);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = range.split_once('-')?;
    permissions.contains('x').then_some(UserMapping {
        range: hex(start)?..hex(end)?,
        file_offset: hex(offset)?,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
        build_id: None,
        inode: inode.parse().ok().filter(|&inode| inode != 0),
    })
}

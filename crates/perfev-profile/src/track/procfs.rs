//! The threads and mappings that a process had before sampling began.

use std::{fs, io};

use perfev_binary::{RunningProcess, has_inode, open_regular, path_from_bytes};
use perfev_record::MapsLine;

use super::places::{Places, UserMapping};
use super::tasks::Mapping;

pub(super) fn attach(places: &mut Places, pid: u32) -> io::Result<()> {
    let explain = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot read /proc/{pid}: {error}"))
    };
    // A kernel thread has no mappings, and CAP_PERFMON may read them but not follow `exe`.
    let process = RunningProcess::find(pid).ok();
    let maps = match &process {
        Some(process) => process.maps(),
        None if is_zombie(pid) => Err(io::Error::new(io::ErrorKind::NotFound, "it has exited")),
        None => fs::read(format!("/proc/{pid}/maps")),
    };
    for line in MapsLine::all(&maps.map_err(explain)?).filter(MapsLine::is_executable) {
        let build_id = process
            .as_ref()
            .and_then(|process| build_id(process, &line));
        let mapping = UserMapping {
            range: line.range(),
            file_offset: line.file_offset(),
            path: &line.path(),
            build_id: build_id.as_deref(),
            inode: Some(line.inode()),
            time: u64::MAX,
        };
        places.map_user(pid, mapping);
        // Without privilege, a library is within reach only until it is replaced.
        let (start, known) = (line.range().start, places.tasks.process(pid));
        if let Some(Mapping::Module { id, .. }) = known.and_then(|known| known.mappings.get(start))
        {
            places.sight(id, pid, start);
        }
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

fn is_zombie(pid: u32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let mut lines = status.split(|&byte| byte == b'\n');
    lines.any(|line| line.starts_with(b"State:\tZ"))
}

fn build_id(process: &RunningProcess, line: &MapsLine<'_>) -> Option<Vec<u8>> {
    let inode = Some(line.inode().number).filter(|&number| number != 0)?;
    let paths = process.paths_to(line.range().start, &path_from_bytes(&line.path()));
    let mut files = paths.filter_map(|path| open_regular(&path).ok());
    let file = files.find(|file| file.metadata().is_ok_and(|file| has_inode(&file, inode)))?;
    perfev_binary::build_id(file)
}

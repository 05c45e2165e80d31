//! What keeps a recording's names right after its programs have changed or gone: the ids of their
//! files, and copies of them.

mod cache;
mod copier;
pub(crate) mod ids;
mod jit;
mod store;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use perfev::record::{Mmap, RawRecord, Record, SampleFlag};
use perfev_binary::{RunningProcess, has_inode, is_same_id, open_regular, path_from_bytes};
use perfev_data::BuildId;

pub use self::cache::BinaryCache;
use self::copier::Copier;
use self::ids::{Id, Ids, Mapped, VDSO};
use self::jit::Jit;
use self::store::{Copy, Origin};
use crate::Notice;

/// A mapped file, which is kept once a process that has it is sampled.
#[derive(Debug)]
struct Wanted {
    id: Id,
    mapped: Mapped,
    inode: Option<u64>,
}

#[derive(Debug, Default)]
struct Process {
    is_sampled: bool,
    has_exited: bool,
    wanted: Vec<Arc<Wanted>>,
    jit: Jit,
}

#[derive(Debug)]
pub(crate) struct Binaries {
    ids: Ids,
    copier: Option<Copier>,
    processes: HashMap<u32, Process>,
    /// Where in a sample its process is.
    pid_offset: usize,
    last_sampled: Option<u32>,
    /// Rings are read one after another, so a round's news is acted on at its end.
    news: News,
    /// Those whose last samples may be a round late.
    exited_before: Vec<u32>,
    due: VecDeque<(u32, Arc<Wanted>)>,
    /// The files that this recording has asked the cache for.
    asked: HashSet<Id>,
    began: SystemTime,
    /// The ends of the last round but one, before which no unread record was made, and of the last.
    round_ends: [SystemTime; 2],
    /// Whether records wait for long before they come here, as a flight recorder's do.
    is_late: bool,
}

#[derive(Debug, Default)]
struct News {
    /// Children and their parents.
    forked: Vec<(u32, u32)>,
    /// Processes that were sampled for the first time, or mapped something.
    changed: Vec<u32>,
    exited: Vec<u32>,
}

impl Binaries {
    /// `fields` are those of any of the events, which all have `IP` and `TID`.
    pub fn new(cache: Option<BinaryCache>, fields: SampleFlag, is_late: bool) -> Self {
        let began = SystemTime::now();
        Self {
            ids: Ids::default(),
            copier: cache.map(Copier::new),
            processes: HashMap::new(),
            pid_offset: 8 + 8 * usize::from(fields.contains(SampleFlag::IDENTIFIER)),
            last_sampled: None,
            news: News::default(),
            exited_before: Vec::new(),
            due: VecDeque::new(),
            asked: HashSet::new(),
            began,
            round_ends: [began; 2],
            is_late,
        }
    }

    #[inline]
    pub fn note_sample(&mut self, raw: RawRecord<'_>) {
        let field = raw
            .body()
            .get(self.pid_offset..)
            .and_then(<[u8]>::first_chunk);
        let pid = field.copied().map(u32::from_ne_bytes);
        if let Some(pid) = pid.filter(|_| pid != self.last_sampled) {
            self.last_sampled = Some(pid);
            if !mem::replace(&mut self.processes.entry(pid).or_default().is_sampled, true) {
                self.news.changed.push(pid);
            }
        }
    }

    /// Returns what the recording has to say before this record.
    pub fn note(&mut self, record: &Record<'_>) -> Vec<BuildId> {
        let mut entries = Vec::new();
        match record {
            Record::Mmap(mapping) if mapping.is_executable() => self.map(mapping, &mut entries),
            Record::Fork(task) if task.pid() != task.ppid() && !task.is_exec() => {
                self.news.forked.push((task.pid(), task.ppid()));
            }
            Record::Exit(task) => {
                if let Some(process) = self.processes.get_mut(&task.pid()) {
                    process.has_exited |= task.pid() == task.tid();
                    self.news
                        .exited
                        .extend(process.has_exited.then(|| task.pid()));
                } else if task.pid() == task.tid() {
                    self.news.exited.push(task.pid());
                }
            }
            _ => {}
        }
        entries
    }

    fn map(&mut self, mapping: &Mmap<'_>, entries: &mut Vec<BuildId>) {
        let process = self.processes.entry(mapping.pid()).or_default();
        if process.is_sampled {
            self.news.changed.push(mapping.pid());
        }
        if !process.jit.note(mapping)
            && let Some(id) = self.ids.of_mapping(mapping, self.round_ends[0], entries)
            && self.copier.is_some()
            && !self.asked.contains(&id)
            && process.wanted.iter().all(|wanted| wanted.id != id)
        {
            process.wanted.push(Arc::new(Wanted {
                id,
                mapped: Mapped::new(mapping),
                inode: mapping.inode().map(|inode| inode.number),
            }));
        }
    }

    /// Acts on a round's records, and returns what the recording has to say after them.
    pub fn end_round(&mut self) -> Vec<BuildId> {
        let News {
            forked,
            mut changed,
            exited,
        } = mem::take(&mut self.news);
        for (child, parent) in forked {
            let parent = self.processes.entry(parent).or_default();
            parent
                .wanted
                .retain(|wanted| !self.asked.contains(&wanted.id));
            let (wanted, has_code) = (parent.wanted.clone(), parent.jit.has_code);
            let process = self.processes.entry(child).or_default();
            process.wanted.extend(wanted);
            process.jit.has_code |= has_code;
            changed.push(child);
        }
        changed.dedup();
        for pid in changed {
            if let Some(process) = self.processes.get_mut(&pid).filter(|it| it.is_sampled) {
                self.due
                    .extend(process.wanted.drain(..).map(|wanted| (pid, wanted)));
                process.jit.reach(pid, self.began);
            }
        }
        let mut entries = Vec::new();
        for pid in mem::replace(&mut self.exited_before, exited) {
            // Other threads may outlive the first, and another process may have its id by now.
            if RunningProcess::find(pid).is_err()
                && let Some(process) = self.processes.remove(&pid)
            {
                process.jit.keep(pid, self.copier.as_mut(), &mut entries);
                self.last_sampled = None;
            }
        }
        self.open_due_files();
        self.copier.iter_mut().for_each(Copier::go_on);
        if !self.is_late {
            self.round_ends = [self.round_ends[1], SystemTime::now()];
        }
        entries
    }

    /// Returns what a recording has to say last.
    pub fn end_file(&mut self) -> Vec<BuildId> {
        let mut entries = self.end_round();
        for (&pid, process) in &self.processes {
            process.jit.keep(pid, self.copier.as_mut(), &mut entries);
        }
        // The next file describes every mapping again, which marks its copy as still in use.
        self.asked.clear();
        self.ids.end_file();
        self.copier.iter_mut().for_each(Copier::end_file);
        entries
    }

    /// Makes the copies that are still to be made.
    pub fn finish(&mut self) {
        loop {
            self.open_due_files();
            self.copier.iter_mut().for_each(Copier::finish);
            if self.due.is_empty() {
                return;
            }
        }
    }

    pub fn take_notice(&mut self) -> Option<Notice> {
        self.copier.as_mut()?.take_notice()
    }

    /// While its process runs, a file is within reach wherever it is.
    fn open_due_files(&mut self) {
        while let Some(copier) = self.copier.as_mut().filter(|copier| copier.has_room())
            && let Some((pid, wanted)) = self.due.pop_front()
        {
            if !self.asked.contains(&wanted.id)
                && let Some(copies) = wanted.open(pid)
            {
                copies.into_iter().for_each(|copy| copier.add(copy));
                self.asked.insert(wanted.id.clone());
            }
        }
    }
}

impl Wanted {
    fn open(&self, pid: u32) -> Option<Vec<Copy>> {
        let copy = |name, origin| Copy {
            id: self.id.clone(),
            name,
            origin,
        };
        if self.mapped.path == VDSO {
            return Some(vec![copy("vdso", Origin::Vdso)]);
        }
        // A copy's content is checked as it is made.
        let is_it = |file: &File, metadata: &Metadata, _| match &self.id {
            Id::Build(id) => has_build_id(file, id),
            Id::Content(_) => self.inode.is_some_and(|inode| has_inode(metadata, inode)),
        };
        let (binary, _) = self.mapped.open(pid, is_it)?;
        let debug_file = self.debug_file(&binary, pid);
        let files = [("elf", Some(binary)), ("debug", debug_file)].into_iter();
        Some(
            files
                .filter_map(|(name, file)| Some(copy(name, Origin::Binary(file?))))
                .collect(),
        )
    }

    fn debug_file(&self, binary: &File, pid: u32) -> Option<File> {
        let id = perfev_binary::build_id(binary)?;
        let link = perfev_binary::debug_link(binary).map(|(name, _)| name);
        let root = RunningProcess::find(pid).map_or("/".into(), |process| process.root());
        let path = path_from_bytes(&self.mapped.path);
        let paths = perfev_binary::debug_file_paths(&root, &path, Some(&id), link.as_deref());
        // A link may have the binary's own name, for a file in another directory.
        let is_other = |found: &&std::path::PathBuf| **found != perfev_binary::below(&root, &path);
        let files = paths.iter().filter(is_other).map(Path::new);
        files
            .filter_map(|path| open_regular(path).ok())
            .find(|file| has_build_id(file, &id))
    }
}

fn has_build_id(file: &File, id: &[u8]) -> bool {
    perfev_binary::build_id(file).is_some_and(|found| is_same_id(&found, id))
}
